"""The formats in which a report can be written, by the command line and by the service."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from pydantic import TypeAdapter

from opmatrix.opdb.records import CellResult, Report
from opmatrix.opdb.reports.junit import generate_junit
from opmatrix.opdb.reports.markdown import report_markdown
from opmatrix.opdb.reports.page import generate_html
from opmatrix.opdb.reports.spreadsheet import generate_csv
from opmatrix.opdb.reports.streaming import Loader, build_loader

_RESULT = TypeAdapter(CellResult)  # leaves out the fields of a subclass


class Format(NamedTuple):
    suffix: str
    media_type: str
    summary: str
    generate: Callable[[Report, Loader], Iterator[str]]  # takes the results from the loader

    def render(self, report: Report) -> str:
        if self.suffix == "json":  # indented, and with the results in their own order
            return report.model_dump_json(indent=1) + "\n"
        return "".join(self.generate(report, build_loader(report)))


def _generate_json(report: Report, load: Loader) -> Iterator[str]:
    yield report.model_dump_json(exclude={"results"}).removesuffix("}") + ',"results":['
    results = (result for target in report.targets for result in load(target.backend))
    for index, result in enumerate(results):
        yield (",\n" if index else "\n") + _RESULT.dump_json(result).decode()
    yield "\n]}\n"


def _generate_markdown(report: Report, load: Loader) -> Iterator[str]:
    yield report_markdown(report, load)


FORMATS = {
    "json": Format("json", "application/json", "the full report", _generate_json),
    "junit": Format("xml", "application/xml", "JUnit XML, for CI", generate_junit),
    "csv": Format("csv", "text/csv", "a row per cell", generate_csv),
    "markdown": Format("md", "text/markdown", "a summary for a pull request", _generate_markdown),
    "html": Format("html", "text/html", "one page that needs no other file", generate_html),
}
