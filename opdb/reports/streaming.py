"""Reading a report's results one target at a time, for runs that are too large to hold whole."""

from collections.abc import Callable, Hashable, Iterable, Iterator

from opmatrix.opdb.records import CellResult, Report, Target
from opmatrix.opdb.reports.gist import gist
from opmatrix.opdb.reports.wording import grouped

Loader = Callable[[str], Iterable[CellResult]]  # gives the results of the target with this name


def build_loader(report: Report) -> Loader:
    results = grouped(report.results, lambda result: result.backend)
    return lambda name: results.get(name, [])


def condense_report[Summary](
    report: Report,
    load: Loader,
    summarize: Callable[[list[CellResult]], Summary],
    *,
    keep_findings: bool,
) -> tuple[Report, list[tuple[Target, Summary]]]:
    """`report` with enough results for `find_evidence_gaps`, and a summary of each target.

    With `keep_findings`, it also has every failing or inconclusive result. Of failures that are
    `alike`, the first keeps its examples and cases.
    """
    retained: list[CellResult] = []

    def read_target(target: Target) -> Summary:
        results = list(load(target.backend))
        retained.extend(_select_representatives(results, keep_findings))
        return summarize(results)

    summaries = [(target, read_target(target)) for target in report.targets]
    return report.model_copy(update={"results": retained}), summaries


def _select_representatives(results: list[CellResult], keep_findings: bool) -> Iterator[CellResult]:
    seen: set[Hashable] = set()
    for result in results:
        kinds = tuple((gist(kind.cause), bool(kind.known)) for kind in result.kinds)
        causes = kinds or result.cause
        flags = result.check == "values", bool(result.known), bool(result.shortfall)
        key = result.op, result.status, flags, causes
        if key not in seen:
            seen.add(key)
            yield result if keep_findings else _strip_examples(result)
        elif keep_findings and (result.failing or result.status == "inconclusive"):
            yield _strip_examples(result)


def _strip_examples(result: CellResult) -> CellResult:
    kinds = tuple(x.model_copy(update={"failure": None, "cases": ()}) for x in result.failure_kinds)
    return result.model_copy(update={"failure": None, "failure_kinds": kinds}) if kinds else result
