"""Reading a report one result at a time. Parsed whole, a full one would take over a gigabyte."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from pydantic import BaseModel, ValidationError

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import LARGEST_REPORT, MOST_BACKENDS
from opmatrix.opdb.records import CellResult, Report, refuse_newer_report
from opmatrix.service.errors import TooLarge
from opmatrix.service.interning import CellKey, key_of
from opmatrix.service.problems import invalid
from opmatrix.service.results import Packed, pack

LARGEST_VALUE = 8 * 2**20  # characters in one result, or in one of the report's other fields
MOST_RESULTS = 400_000
MOST_FIELDS = 100

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class Contents(NamedTuple):
    head: Report  # without its results
    results: dict[str, dict[CellKey, Packed]]  # by backend


def read_report(text: TextIO) -> Contents:
    stream = _Stream(text)
    fields: dict[str, str] = {}
    results: dict[str, dict[CellKey, Packed]] = {}
    for place in stream.entries("{", "}"):
        if place == MOST_FIELDS:
            raise TooLarge(f"a report has at most {MOST_FIELDS} fields")
        name = stream.value().strip('"')
        stream.take(":")
        if name == "results":
            results, fields[name] = _read_results(stream), "[]"
        elif (value := stream.value()) and name in Report.model_fields:
            fields[name] = value
            if name == "format":
                refuse_newer_report("the report", json.loads(value))
    if stream.peek():
        raise UsageError("the report goes on after its end; upload one at a time")
    head = ",".join(f'"{name}":{value}' for name, value in fields.items())
    return Contents(_parse(Report, f"{{{head}}}"), results)


def _read_results(stream: _Stream) -> dict[str, dict[CellKey, Packed]]:
    found: dict[str, dict[CellKey, Packed]] = defaultdict(dict)
    keys: dict[CellKey, CellKey] = {}  # so that all backends share one copy of each
    for place in stream.entries("[", "]"):
        if place == MOST_RESULTS or len(found) > MOST_BACKENDS:
            raise TooLarge(
                f"a report has at most {MOST_RESULTS:,} results, of {MOST_BACKENDS} backends"
            )
        result = _parse(CellResult, stream.value(), f"results.{place}.")
        key = keys.setdefault(key_of(result), key_of(result))
        if not (result.op + result.dtype).isprintable():
            raise UsageError(f"results.{place}: its op and dtype must each be one line of text")
        if key in found[result.backend]:
            raise UsageError(f"results.{place}: a second result for {key} on {result.backend!r}")
        found[result.backend][key] = pack(result)
    return dict(found)


def _parse[M: BaseModel](model: type[M], text: str, place: str = "") -> M:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        raise UsageError(
            f"this is no report of `opmatrix run --json`: {place}{invalid(error)}"
        ) from error


class _Stream:
    """The punctuation and the values of a JSON text, through a window."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._window = ""
        self._at = 0
        self._read = 0
        self._ended = False

    def entries(self, opening: str, closing: str) -> Iterator[int]:
        """Counts the entries of a list or an object, each of which the caller must read."""
        self.take(opening)
        if self.peek() == closing:
            self.take(closing)
            return
        yield (place := 0)
        while self.take("," + closing) == ",":
            yield (place := place + 1)

    def peek(self) -> str:
        """The next character but for spaces, or "" at the end."""
        while True:
            self._fill()
            start = self._at
            self._at = space.end() if (space := _SPACE.match(self._window, start)) else start
            if self._at == start:
                return self._window[start : start + 1]

    def take(self, marks: str) -> str:
        if not (mark := self.peek()) or mark not in marks:
            raise self._malformed(f"expected {' or '.join(map(repr, marks))}")
        self._at += 1
        return mark

    def value(self) -> str:
        self.peek()
        start = self._at
        try:
            _, self._at = _DECODER.raw_decode(self._window, start)
        except RecursionError:
            raise self._malformed("it is nested too deeply") from None
        except ValueError as error:
            if self._ended:
                raise self._malformed(getattr(error, "msg", "a number is too long")) from None
            raise self._malformed(f"a value is broken, or over {LARGEST_VALUE:,} long") from None
        if self._at - start > LARGEST_VALUE:
            raise TooLarge(
                f"one result or field of a report has at most {LARGEST_VALUE:,} characters"
            )
        return self._window[start : self._at]

    def _fill(self) -> None:
        if self._ended or len(self._window) - self._at >= LARGEST_VALUE:
            return
        more = self._text.read(LARGEST_VALUE)
        self._window, self._at = self._window[self._at :] + more, 0
        self._ended = len(more) < LARGEST_VALUE
        self._read += len(more)
        if self._read > LARGEST_REPORT:
            raise TooLarge(f"a report has at most {LARGEST_REPORT // 2**20} MiB, once decompressed")

    def _malformed(self, why: str) -> UsageError:
        place = self._read - len(self._window) + self._at
        return UsageError(f"the report is not a JSON object: {why}, from character {place:,}")
