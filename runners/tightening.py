"""Confining the entries of an expectations file to the cases and sizes that a report shows."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

from opmatrix.opdb.names import UsageError, fold
from opmatrix.opdb.records import FailureKind
from opmatrix.opdb.reports.entries import format_cases
from opmatrix.opdb.reports.wording import grouped
from opmatrix.runners.expectations import Known


def tighten_entries(text: str, loose: Mapping[Known, Sequence[FailureKind]]) -> str:
    """`text`, with each of its `loose` entries once for each cause code. Comments stay."""
    newline = "\r\n" if "\r\n" in text else "\n"
    body = text.removeprefix("\ufeff")
    lines = body.replace("\r\n", "\n").split("\n")
    for entry in sorted(loose, key=_get_start, reverse=True):
        assert entry.line_range
        start, stop = entry.line_range.start, entry.line_range.stop
        while not lines[stop - 1].strip() or lines[stop - 1].lstrip().startswith("#"):
            stop -= 1  # these lead the next entry
        source = "\n".join([*lines[start:stop], ""])
        groups = grouped(loose[entry], lambda kind: kind.cause_code).values()
        lines[start:stop] = ["\n\n".join(_add_cases(source, kinds) for kinds in groups)]
    return text.removesuffix(body) + "\n".join(lines).replace("\n", newline)


def _get_start(entry: Known) -> int:
    if not entry.line_range:
        raise UsageError(f"{entry.place} is inline; start it with [[known]] to tighten it")
    return entry.line_range.start


def _add_cases(source: str, kinds: Sequence[FailureKind]) -> str:
    document: Any = tomlkit.parse(source)
    (table,) = document["known"]
    for key in [key for key in table if fold(key).removesuffix("s") in ("cause", "cause-code")]:
        del table[key]
    table["cause_code"] = kinds[0].cause_code
    return "\n".join([tomlkit.dumps(document).rstrip(), *format_cases(kinds)])
