"""Printing for people. Text from a backend never acts as markup or as a terminal escape."""

__lazy_modules__ = [
    "opmatrix.opdb.dtypes",
    "opmatrix.opdb.records",
    "opmatrix.opdb.reports.wording",
    "rich.console",
    "rich.text",
]

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from opmatrix.opdb.dtypes import BY_NAME, short_name
from opmatrix.opdb.records import CellResult
from opmatrix.opdb.reports.wording import LABEL_WIDTH, failure_fields, hang
from opmatrix.opdb.reports.wording import count as count
from opmatrix.opdb.reports.wording import finding_fields as finding_fields
from opmatrix.opdb.reports.wording import printable as printable

STYLES = {
    "pass": "green",
    "fail": "bold red",
    "crash": "bold magenta",
    "timeout": "bold magenta",
    "flaky": "bold yellow",
    "fallback": "cyan",
    "inconclusive": "yellow",
    "unsupported": "dim",
    "error": "bold reverse red",
}


def open_console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(console: Console, *parts: str | tuple[str, str]) -> None:
    """Print strings and (string, style) pairs on one line, unbroken so that it can be copied."""
    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    line = Text.assemble(*((printable(text), style) for text, style in styled))
    console.print(line, soft_wrap=True)


def short_dtype(name: str) -> str:
    return short_name(BY_NAME[name])


def print_failure(
    console: Console, result: CellResult, replay: Sequence[str] | None = None
) -> None:
    """Explain a failing cell. `replay` is what `opmatrix repro` needs after the case id."""
    share = f"  ({result.failed_cases:,} of {count(result.cases, 'case')})"
    say(
        console,
        (result.status.upper(), STYLES[result.status]),
        (f" {result.op} {result.dtype} {result.check}", "bold"),
        f" on {result.backend}",
        (share if result.failed_cases and result.cases > 1 else "", "dim"),
    )
    for label, text in failure_fields(result, replay):
        print_field(console, label, text)


def print_field(console: Console, label: str, text: str) -> None:
    say(console, (f"  {label:<{LABEL_WIDTH}}", "dim"), hang(text))
