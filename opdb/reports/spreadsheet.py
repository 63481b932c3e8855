"""A report as CSV, with a row per cell that has a kernel."""

import csv
import io
from collections.abc import Iterable, Iterator

from opmatrix.opdb.records import Report
from opmatrix.opdb.reports.streaming import Loader
from opmatrix.opdb.reports.wording import is_offered, printable

_OF_A_RESULT = (
    *("op", "dtype", "check", "status", "cases", "failed_cases", "unsupported_cases", "elements"),
    *("worst_ulp", "budget_used", "kernel_seconds", "cause", "case_id", "known"),
    *("inconclusive_cases", "cause_code"),
)


def generate_csv(report: Report, load: Loader) -> Iterator[str]:
    yield _format_row(("backend", "device", "profile", *_OF_A_RESULT))
    for target in report.targets:
        column = target.backend, target.device, report.profile_of(target.backend)
        for result in filter(is_offered, load(target.backend)):
            yield _format_row((*column, *(getattr(result, name) for name in _OF_A_RESULT)))


def _format_row(values: Iterable[object]) -> str:
    text = io.StringIO()
    # A spreadsheet that splits at semicolons starts no new field inside quotes.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_inert, values))
    return text.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet takes text with one of these at its start for a formula."""
    if not isinstance(value, str):
        return value
    text = " ".join(printable(value).split("\n"))
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text
