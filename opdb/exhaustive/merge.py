"""One cell from the results of its pieces. The order in which they come makes no difference."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

from opmatrix.opdb.names import FAILING, Status
from opmatrix.opdb.records import (
    LARGEST_COUNT,
    LONGEST_TEXT,
    MOST_BANDS,
    MOST_LAUNCHES,
    CellResult,
    ElementError,
    Errors,
    FailureKind,
    Peak,
    Sweep,
)
from opmatrix.opdb.reports.wording import grouped

# A piece that was refused or lost leaves inputs untried, so it outranks those that pass.
_WORST_FIRST: tuple[Status, ...] = (*FAILING, "unsupported", "inconclusive", "fallback", "pass")
_get_case_id = attrgetter("case_id")
_COUNTS = ("cases", "unsupported_cases", "failed_cases", "elements")


def gravity(budget: float | None, ulp: float | None) -> tuple[float, float]:
    """Which failure to show. The sign of a zero is beyond any bound, and yet matters least."""
    budget, ulp = budget or 0, ulp or 0
    return 1 if math.isinf(budget) and not math.isinf(ulp) else budget, ulp


def merged(pieces: Sequence[CellResult]) -> CellResult:
    """`pieces` must be all those of the cell."""
    status = min((piece.status for piece in pieces), key=_WORST_FIRST.index)
    shown = max(
        (piece for piece in pieces if piece.status == status),
        key=lambda x: (gravity(x.budget_used, x.worst_ulp), x.case_id or "", x.cause or ""),
    )
    figures: dict[str, Any] = {name: _sum(getattr(x, name) for x in pieces) for name in _COUNTS}
    for name in ("worst_ulp", "budget_used"):
        found = (getattr(piece, name) for piece in pieces)
        figures[name] = max((x for x in found if x is not None), default=None)
    launches = sorted({name for piece in pieces for name in piece.launches})[:MOST_LAUNCHES]
    if status == "pass" and not figures["elements"]:
        shown = shown.model_copy(update={"status": "inconclusive", "cause": "no result is defined"})
    if status == "unsupported" and figures["elements"]:
        shown = shown.model_copy(update={"status": "inconclusive"})
    whole = CellResult(
        **figures,
        **{name: getattr(shown, name) for name in ("op", "dtype", "check", "backend", "status")},
        kernel_seconds=sum(piece.kernel_seconds for piece in pieces),
        launches={name: sum(x.launches.get(name, 0) for x in pieces) for name in launches},
        composed=any(piece.composed for piece in pieces),
        cause_code=shown.cause_code,
        failure_kinds=_merge_kinds(shown, pieces),
        case_id=shown.case_id,
        failure=shown.failure,
        errors=_errors([piece.errors for piece in pieces if piece.errors]),
        sweep=_sweep(pieces),
    )
    return whole.model_copy(update={"cause": _cause(shown.cause, whole)})


def _merge_kinds(shown: CellResult, pieces: Sequence[CellResult]) -> tuple[FailureKind, ...]:
    """Those of `shown` first, and each with the example of its gravest piece."""
    if shown.status == "error":
        return ()
    others = sorted(
        (piece for piece in pieces if piece is not shown),
        key=lambda x: (gravity(x.budget_used, x.worst_ulp), x.case_id or ""),
        reverse=True,
    )
    kinds = (kind for piece in (shown, *others) for kind in piece.failure_kinds)
    return tuple(
        group[0].model_copy(
            update={"cases": tuple(sorted((x for k in group for x in k.cases), key=_get_case_id))}
        )
        for group in grouped(kinds, lambda kind: kind.cause_code).values()
    )


def _sum(counts: Iterable[int]) -> int:
    return min(sum(counts), LARGEST_COUNT)


def _sweep(pieces: Sequence[CellResult]) -> Sweep | None:
    found = [piece.sweep for piece in pieces if piece.sweep]
    if not found:
        return None
    return Sweep(
        inputs=_sum(sweep.inputs for sweep in found),
        wrong=_sum(sweep.wrong for sweep in found),
        worst=_highest(sweep.worst for sweep in found),
        worst_finite=_highest(sweep.worst_finite for sweep in found),
    )


def _highest(peaks: Iterable[Peak | None]) -> Peak | None:
    return max(filter(None, peaks), key=lambda x: (x.ulp, list(x.at.values())), default=None)


def _cause(cause: str | None, whole: CellResult) -> str | None:
    """After a semicolon, where it does not count when causes are compared."""
    sweep, extent = whole.sweep, ""
    if sweep and sweep.wrong:
        extent = f"; in all, {sweep.wrong:,} of the {sweep.inputs:,} inputs judged are wrong"
    elif sweep and sweep.inputs and whole.status == "inconclusive":
        extent = f"; the {sweep.inputs:,} inputs of the other calls are right"
    return cause and cause[: LONGEST_TEXT - len(extent)] + extent


def _errors(spreads: Sequence[Errors]) -> Errors | None:
    if not spreads:
        return None
    ulps = sum((Counter(spread.ulps) for spread in spreads), Counter[int]())
    bands = [band for spread in spreads for band in spread.bands]
    width = max((band.high - band.low for band in bands), default=1) or 1
    while len({band.low // width for band in bands}) > MOST_BANDS:
        width *= 2
    worst = {band.low // width: band for band in sorted(bands, key=_share_of_bound)}
    special_values = [item for spread in spreads for item in spread.special_values.items()]
    largest = [spread.largest for spread in spreads if spread.largest]
    return Errors(
        ulps={key: min(ulps[key], LARGEST_COUNT) for key in sorted(ulps)},
        magnitude_of=spreads[0].magnitude_of,
        bands=tuple(
            band.model_copy(update={"low": number * width, "high": (number + 1) * width})
            for number, band in sorted(worst.items())
        ),
        special_values=dict(sorted(special_values, key=lambda item: _share_of_bound(item[1]))),
        largest=max(largest, key=lambda x: (x.worst_ulp, _share_of_bound(x)), default=None),
    )


def _share_of_bound(error: ElementError) -> tuple[bool, float, float]:
    ulp, allowed = error.worst_ulp, error.allowed_ulp
    return error.is_wrong, ulp / allowed if allowed else ulp and math.inf, ulp
