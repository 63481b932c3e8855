"""Whether a failure is one that was seen before: by an expectation, a mark or a diff's base."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opmatrix.opdb.cause_codes import FINITE_ERROR_CODES, UNSTABLE_CODES
from opmatrix.opdb.names import FATAL
from opmatrix.opdb.records import MAX_GROWTH, CellResult, FailingCase, FailureKind
from opmatrix.opdb.reports.gist import fits, gist
from opmatrix.opdb.reports.wording import count


class ErrorSize(NamedTuple):
    """What is recorded of one failing case. None sets no limit."""

    wrong_elements: int | None = None
    error: float | None = None


@dataclass(frozen=True, eq=False)
class Acceptance:
    """The failures that one entry or mark covers, within the cells that it applies to."""

    reason: str
    cause_code: str | None = None
    cause_pattern: str = ""  # see `fits`
    cases: Mapping[str, ErrorSize] | None = None  # by case id; None covers any case at any size

    def matches_cause(self, kind: FailureKind) -> bool:
        if kind.status == "error":  # a fault of the harness says nothing about the backend
            return False
        if self.cause_code and self.cause_code != kind.cause_code:
            return False
        if self.cause_pattern:
            return fits(kind.cause, self.cause_pattern)
        return bool(self.cause_code) or kind.status not in FATAL

    def covers_case(self, kind: FailureKind, case: FailingCase) -> bool:
        if self.cases is None:
            return self.matches_cause(kind)
        size = self.cases.get(case.case_id)
        if size is None or _describe_growth(case, size):
            return False
        # The same finite error in the same case is no new failure under another diagnosis.
        finite = size.error != math.inf
        renamed = finite and {self.cause_code, kind.cause_code} <= set(FINITE_ERROR_CODES)
        return renamed or self.matches_cause(kind)


def get_error_sizes(kind: FailureKind) -> dict[str, ErrorSize] | None:
    """None where `kind` identifies no repeatable cases."""
    if not kind.cases or kind.cause_code in UNSTABLE_CODES:
        return None
    return {x.case_id: ErrorSize(x.wrong_elements, x.error) for x in kind.cases}


def accept_kinds(kinds: Iterable[FailureKind], reason: str) -> list[Acceptance]:
    """Acceptances of exactly these failures. A kind from 0.1.0 has only its text to go by."""
    return [
        Acceptance(reason, kind.cause_code, cases=get_error_sizes(kind))
        if kind.cause_code
        else Acceptance(reason, cause_pattern=gist(kind.cause))
        for kind in kinds
    ]


def apply_acceptances[Result: CellResult](
    result: Result, acceptances: Sequence[Acceptance]
) -> Result:
    """`result`, with `known` set on each kind that is covered, and on itself if all are."""
    if not (result.failing and acceptances):
        return result
    reasons = [_find_reason(kind, acceptances) or kind.known for kind in result.kinds]
    kinds = tuple(
        kind.model_copy(update={"known": reason})
        for kind, reason in zip(result.failure_kinds, reasons, strict=False)
    )
    known = reasons[0] if all(reasons) else None
    return result.model_copy(update={"failure_kinds": kinds, "known": known})


def describe_excess(kind: FailureKind, acceptances: Sequence[Acceptance]) -> str | None:
    """How `kind` goes beyond `acceptances`, or None if they cover it."""
    matching = [x for x in acceptances if x.matches_cause(kind)]
    uncovered = find_uncovered_cases(kind, acceptances)
    if not matching and (uncovered or not kind.cases):
        return f"a new kind of failure: {kind.cause_code or kind.cause}"
    for case in uncovered:
        for acceptance in matching:
            if acceptance.cases and (size := acceptance.cases.get(case.case_id)):
                return f"{_describe_growth(case, size)} in {case.case_id}"
    if uncovered:
        return f"{count(len(uncovered), 'new failing case')}, such as {uncovered[0].case_id}"
    return None


def find_uncovered_cases(kind: FailureKind, acceptances: Sequence[Acceptance]) -> list[FailingCase]:
    return [x for x in kind.cases if not any(y.covers_case(kind, x) for y in acceptances)]


def _find_reason(kind: FailureKind, acceptances: Sequence[Acceptance]) -> str | None:
    if describe_excess(kind, acceptances):
        return None
    return next(
        acceptance.reason
        for acceptance in acceptances
        if (
            acceptance.covers_case(kind, kind.cases[0])
            if kind.cases
            else acceptance.matches_cause(kind)
        )
    )


def _describe_growth(case: FailingCase, size: ErrorSize) -> str | None:
    if size.error is not None and (case.error or 0) > MAX_GROWTH * size.error:
        return f"the error grew from {size.error:.3g} to {case.error:.3g}"
    # Elements near the bound come and go with the processor. One far beyond it does not.
    if size.wrong_elements is not None and (
        case.gross_elements > size.wrong_elements
        or case.wrong_elements > MAX_GROWTH * size.wrong_elements
    ):
        return f"the wrong elements grew from {size.wrong_elements:,} to {case.wrong_elements:,}"
    return None
