"""Where a report comes from: a file, or a run that a service has stored."""

import gzip
import io
import reprlib
import zlib
from pathlib import Path

from pydantic import ValidationError

from opmatrix.cli.remote import Remote
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Report, refuse_newer_report

SOURCE_HELP = "a file from `run --json`, plain or gzipped, or the number of a run on --server"
LARGEST_REPORT = 2**30

_GZIP_SIGNATURE = b"\x1f\x8b"


def load_report(source: str, server: str | None) -> Report:
    number = source.strip().removeprefix("#")
    if number.isascii() and number.isdecimal():
        with Remote(server) as remote:
            return fetch_report(remote, number)
    return read_report(Path(source))


def fetch_report(remote: Remote, run_id: int | str) -> Report:
    return remote.get(f"/runs/{run_id}/report.json", Report)


def read_report(path: Path) -> Report:
    try:
        with path.expanduser().open("rb") as file:
            is_compressed = file.peek(2).startswith(_GZIP_SIGNATURE)
            stream = gzip.GzipFile(fileobj=file) if is_compressed else file
            text = io.TextIOWrapper(stream, encoding="utf-8-sig").read(LARGEST_REPORT + 1)
        if len(text) > LARGEST_REPORT:
            raise UsageError(f"{path} is larger than {LARGEST_REPORT >> 30} GiB")
        report = Report.model_validate_json(text)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is a truncated or corrupt gzip file: {error}") from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text, as a report is; save it as UTF-8") from None
    except ValidationError as error:
        mistake = error.errors()[0]
        if mistake["loc"] == ("format",):
            refuse_newer_report(str(path), mistake["input"])
        if mistake["type"] == "json_invalid" and "EOF while parsing" in mistake["msg"]:
            state = "cut off" if text.strip() else "empty"
            raise UsageError(f"{path} is {state}; copy it again, or repeat its run") from None
        place = "".join(f"{part}: " for part in [".".join(map(str, mistake["loc"]))] if part)
        is_value = place and isinstance(mistake["input"], str | int | float | None)
        value = f", got {reprlib.repr(mistake['input'])}" if is_value else ""
        raise UsageError(
            f"{path} is no report from `opmatrix run --json`: {place}{mistake['msg']}{value}"
        ) from None
    backends = {target.backend for target in report.targets}
    cells = {(x.backend, x.op, x.dtype, x.check) for x in report.results}
    if strangers := {result.backend for result in report.results} - backends:
        raise UsageError(f"{path} has results of {min(strangers)}, which is none of its targets")
    if len(backends) < len(report.targets) or len(cells) < len(report.results):
        raise UsageError(f"{path} lists a target or a cell twice")
    return report
