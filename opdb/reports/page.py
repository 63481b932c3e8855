"""A report as one HTML file that needs nothing else: no script, no font and no network."""

__lazy_modules__ = ["jinja2"]

from collections.abc import Iterator
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from opmatrix.opdb.dtypes import BY_NAME, short_name
from opmatrix.opdb.names import FAILING
from opmatrix.opdb.records import CellResult, Report
from opmatrix.opdb.reports import wording
from opmatrix.opdb.reports.streaming import Loader, condense_report
from opmatrix.opdb.reports.wording import KNOWN, alike, grouped, offered, unexpected

_WORST_FIRST = (*FAILING, KNOWN, "inconclusive", "fallback", "pass", "unsupported")
_MARKS = dict(zip(_WORST_FIRST, "CT\u2715?Ekib\u2713\u2013", strict=True))


def generate_html(report: Report, load: Loader) -> Iterator[str]:
    """The results are read twice, since the grids link to the failures of every target."""
    report, _ = condense_report(report, load, len, keep_findings=True)
    groups = alike(unexpected(report.results))
    known = alike(result for result in report.results if result.known)
    anchors = {_get_key(cell): n for n, group in enumerate(groups + known, 1) for cell in group}
    return _template().generate(
        report=report,
        sections={"Unexpected failures": groups, "Known failures": known},
        columns=((target, offered(load(target.backend))) for target in report.targets),
        replays=wording.replays(report),
        anchor=lambda result: anchors.get(_get_key(result)),
    )


def _get_key(result: CellResult) -> tuple[str, ...]:
    return result.backend, result.op, result.dtype, result.check


def _kind(result: CellResult) -> str:
    return KNOWN if result.known else result.status


def _grid(results: list[CellResult]) -> dict[str, dict[str, list[CellResult]]]:
    """By operator and dtype, with the worst check first."""
    ranked = {
        op: sorted(row, key=lambda result: _WORST_FIRST.index(_kind(result)))
        for op, row in grouped(results, lambda result: result.op).items()
    }
    return {op: grouped(row, lambda result: result.dtype) for op, row in ranked.items()}


def _dtypes(results: list[CellResult]) -> dict[str, str]:
    present = dict.fromkeys(result.dtype for result in results)
    usual = {name: short_name(dtype) for name, dtype in BY_NAME.items() if name in present}
    return usual | {name: name for name in present if name not in usual}


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("opmatrix.opdb.reports", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.globals |= {"words": wording, "marks": _MARKS, "kind": _kind}
    environment.globals |= {"grid": _grid, "dtypes": _dtypes}
    return environment.get_template("page.html")
