"""A failing case stands until a later result has run that very case."""

from collections.abc import Iterable

from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.names import EXHAUSTIVE
from opmatrix.opdb.records import CellResult, Settings
from opmatrix.opdb.selection import is_cell


def get_failing_case_ids(result: CellResult) -> list[str]:
    """Without duplicates. An `error` is the harness's own failure, and has none."""
    kinds = (kind for kind in result.kinds if kind.status != "error")
    case_ids: list[str | None] = []
    for kind in kinds:
        case_ids += [case.case_id for case in kind.cases] if kind.cases else [kind.case_id]
    return list(dict.fromkeys(filter(None, case_ids)))


def find_untested_cases(
    case_ids: Iterable[str], result: CellResult, settings: Settings
) -> list[str]:
    """Those of `case_ids`, all of the cell of `result`, that the run behind it did not reach."""
    if result.check == EXHAUSTIVE:  # every run has the same inputs
        return []
    tested = {*result.rechecked_case_ids, *get_failing_case_ids(result)}
    untested = [case_id for case_id in case_ids if case_id not in tested]
    # With any other status no kernel may have been called, and 0.1.0 stopped at the first crash.
    called = result.status in ("pass", "fail", "fallback", "inconclusive") or result.failure_kinds
    finished = called and not result.skipped_cases
    if untested and finished and is_cell(result.op, result.dtype, result.check):
        tested = {case.id for case in cases_of(result, settings)}
    return [case_id for case_id in untested if case_id not in tested]


def find_unjudged_cases(case_ids: Iterable[str], result: CellResult) -> list[str]:
    """Those that the run may have reached and not judged. They too must run again."""
    if not (result.unsupported_cases or result.inconclusive_cases):
        return []
    judged = {*result.rechecked_case_ids} - {*result.unjudged_case_ids}
    judged.update(get_failing_case_ids(result))
    return [case_id for case_id in case_ids if case_id not in judged]
