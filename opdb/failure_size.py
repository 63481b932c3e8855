"""How large the wrong elements of a judgement are, to rank failures and to recognise them later."""

import math
from typing import NamedTuple

import numpy as np

from opmatrix.opdb.claims import Comparison
from opmatrix.opdb.judge import Judgement, quietly
from opmatrix.opdb.records import MAX_GROWTH

_TOTAL_LOSS = 1 / 16  # the relative error from which one wrong value is as bad as any other


class FailureSize(NamedTuple):
    """The first three are those of `FailingCase`. The defaults are for a call with no result."""

    wrong_elements: int = 0
    gross_elements: int = 0
    error: float | None = None
    budget_used: float | None = None
    severity: float = math.inf  # `budget_used`, but 0 for a zero's sign and inf for a total loss


def add_sizes(first: FailureSize, second: FailureSize) -> FailureSize:
    return FailureSize(
        wrong_elements=first.wrong_elements + second.wrong_elements,
        gross_elements=first.gross_elements + second.gross_elements,
        error=max(first.error or 0, second.error or 0),
        budget_used=max(first.budget_used or 0, second.budget_used or 0),
        severity=max(first.severity, second.severity),
    )


@quietly
def measure_failure(judgement: Judgement | None) -> FailureSize:
    comparisons = judgement.comparisons if judgement else ()
    size, *others = [_measure_comparison(x) for x in comparisons if x.wrong.any()] or [
        FailureSize()
    ]
    for other in others:
        size = add_sizes(size, other)
    return size


def _measure_comparison(comparison: Comparison) -> FailureSize:
    wrong = comparison.wrong
    errors = comparison.error if comparison.ulps is None else comparison.ulps
    budget, error, exact = (
        np.broadcast_to(x, wrong.shape)[wrong]
        for x in (comparison.budget, comparison.error, comparison.claim.exact)
    )
    gross = budget > MAX_GROWTH
    lost = gross & (error > 0) & ~(error < _TOTAL_LOSS * np.abs(exact))
    return FailureSize(
        wrong_elements=len(budget),
        gross_elements=int(np.count_nonzero(gross)),
        error=float(np.nan_to_num(errors[wrong], nan=np.inf, posinf=np.inf).max()),
        budget_used=float(budget.max()),
        severity=math.inf if lost.any() else float(np.where(error > 0, budget, 0).max()),
    )
