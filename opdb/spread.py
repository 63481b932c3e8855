"""How the errors of a cell's results are spread, by size and by the magnitude of the input."""

from typing import get_args

import numpy as np

from opmatrix.opdb.claims import Comparison
from opmatrix.opdb.dtypes import FLOAT64, Array, is_complex
from opmatrix.opdb.formats import format_of, widen
from opmatrix.opdb.judge import Judgement, quietly
from opmatrix.opdb.records import MOST_BANDS, Band, ElementError, Errors, SpecialValue

_LOWEST_KEY, _HIGHEST_KEY = -1, 64
_LOWEST, _HIGHEST = -1074, 1023  # the exponents of float64
_SUBNORMAL_BINADES = 52  # as many as its fraction has bits
_BINADE_COUNT = _HIGHEST - _LOWEST + 1
# The special values have their slots after those of the binades.
_SPECIAL_SLOTS: dict[SpecialValue, int] = {
    name: slot for slot, name in enumerate(get_args(SpecialValue), _BINADE_COUNT)
}
_ZERO_SLOT, _INFINITY_SLOT, _NAN_SLOT = _SPECIAL_SLOTS.values()


class ErrorSpread:
    """Gathers judgements. Zeros, infinities and NaN lie in no band, and have their own slots."""

    def __init__(self) -> None:
        self._counts = np.zeros(_HIGHEST_KEY - _LOWEST_KEY + 1, np.int64)
        # By slot, of the element that uses most of its bound; -1 where none was seen.
        self._budget, self._ulps, self._allowed = np.full((3, _NAN_SLOT + 1), -1.0)
        self._largest = (0.0, 0.0, 0.0)  # the largest finite error in ULP, its budget and its bound
        self._of_input = False

    @quietly
    def add(self, judgement: Judgement) -> None:
        comparison = judgement.comparisons[0] if judgement.comparisons else None
        if comparison is None or comparison.ulps is None or not comparison.ulps.size:
            return
        claim, question = comparison.claim, judgement.question
        self._of_input = question.op.elementwise and bool(question.call.arrays)
        if comparison.is_perfect and not np.any(claim.allowed):  # there is nothing to plot
            self._counts[0] += claim.exact.size
            return
        source = next(iter(question.call.arrays.values())) if self._of_input else claim.exact
        source = np.abs(widen(source)) if is_complex(source.dtype) else source
        ulps = comparison.ulps.reshape(-1)
        # A wrong element with no error in ULP, such as a zero of the other sign, is beyond all.
        sizes = np.where(comparison.wrong.reshape(-1) & ~(ulps > 0), np.inf, ulps)
        self._count(sizes.take(np.flatnonzero(sizes > 0.5)), int(np.count_nonzero(claim.defined)))
        source = np.broadcast_to(source.astype(FLOAT64, copy=False), claim.exact.shape)
        self._update_slots(comparison, source.reshape(-1), ulps)
        self._update_largest(comparison, ulps)

    def _count(self, large: Array, total: int) -> None:
        keys = np.minimum(np.ceil(np.log2(large)), _HIGHEST_KEY).astype(np.intp)
        self._counts += np.bincount(keys - _LOWEST_KEY, minlength=len(self._counts))
        self._counts[0] += total - len(large)

    def _update_slots(self, comparison: Comparison, sources: Array, ulps: Array) -> None:
        claim, budget = comparison.claim, comparison.budget.reshape(-1)
        # After the first few cases, hardly any element is worse than its slot's worst.
        normal = self._budget[_SUBNORMAL_BINADES:_BINADE_COUNT]
        by_exponent = np.concatenate(([-1], normal, [self._budget[_INFINITY_SLOT:].min()]))
        thresholds = by_exponent.take(sources.view(np.int64) >> _SUBNORMAL_BINADES & 0x7FF)
        thresholds[sources == 0] = self._budget[_ZERO_SLOT]
        worse = np.flatnonzero((budget > thresholds) & claim.defined.reshape(-1))
        if not worse.size:
            return
        slots = _get_slots(sources[worse])
        np.maximum.at(self._budget, slots, budget[worse])
        is_worst = budget[worse] == self._budget[slots]
        worst, slots = worse[is_worst], slots[is_worst]
        self._ulps[slots] = ulps[worst]
        self._allowed[slots] = _compute_allowed_ulps(comparison, worst)

    def _update_largest(self, comparison: Comparison, ulps: Array) -> None:
        largest = ulps.max()
        if not np.isfinite(largest):
            largest = ulps.max(where=np.isfinite(ulps), initial=0)
        if largest and largest >= self._largest[0]:
            indices, budget = np.flatnonzero(ulps == largest), comparison.budget.reshape(-1)
            index = indices[[budget[indices].argmax()]]
            allowed = _compute_allowed_ulps(comparison, index)
            self._largest = max(self._largest, (largest, budget[index].item(), allowed.item()))

    def record(self) -> Errors | None:
        if not self._counts.any():
            return None
        return Errors(
            ulps={key: int(n) for key, n in enumerate(self._counts, _LOWEST_KEY) if n},
            magnitude_of="input" if self._of_input else "result",
            bands=tuple(self._bands()),
            special_values={
                name: self._get_slot_error(slot)
                for name, slot in _SPECIAL_SLOTS.items()
                if self._budget[slot] >= 0
            },
            largest=_round_error(*self._largest) if self._largest[0] else None,
        )

    def _bands(self) -> list[Band]:
        seen = np.flatnonzero(self._budget[:_BINADE_COUNT] >= 0)
        width = 1
        while len(np.unique((seen + _LOWEST) // width)) > MOST_BANDS:
            width *= 2
        bands = []
        for number in np.unique((seen + _LOWEST) // width).tolist():
            members = seen[(seen + _LOWEST) // width == number]
            worst = self._get_slot_error(int(members[np.argmax(self._budget[members])]))
            bands.append(Band(low=number * width, high=(number + 1) * width, **dict(worst)))
        return bands

    def _get_slot_error(self, slot: int) -> ElementError:
        return _round_error(self._ulps[slot], self._budget[slot], self._allowed[slot])


def _get_slots(magnitudes: Array) -> Array:
    is_special = [magnitudes == 0, np.isinf(magnitudes), np.isnan(magnitudes)]
    binades = np.frexp(magnitudes)[1] - 1 - _LOWEST
    return np.select(is_special, list(_SPECIAL_SLOTS.values()), binades)


def _compute_allowed_ulps(comparison: Comparison, indices: Array) -> Array:
    claim = comparison.claim
    allowed = np.broadcast_to(claim.allowed, claim.exact.shape).flat[indices]
    return np.asarray(allowed / format_of(claim.dtype).ulp(claim.exact.flat[indices]), FLOAT64)


def _round_error(ulps: float, budget: float, allowed_ulps: float) -> ElementError:
    worst, allowed = (float(f"{number:.4g}") for number in (ulps, allowed_ulps))
    return ElementError(worst_ulp=worst, allowed_ulp=allowed, wrong=bool(budget > 1))
