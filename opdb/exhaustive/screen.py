"""Clears the float32 results that the judge is certain to accept, at a small part of its cost.

The screen never blames. What it cannot clear goes to the judge. It rests on three facts about the
rules, to which a test holds every operator:

- A result that equals the reference is right under any rule.
- Under a `Numerical` rule, so is the reference rounded to nearest.
- Under `Ulp`, so is a result within the limit, unless the exact value is zero.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from opmatrix.opdb.dtypes import FLOAT32, FLOAT64, Array
from opmatrix.opdb.formats import format_of
from opmatrix.opdb.judge import Question, quietly
from opmatrix.opdb.problem import as_outputs
from opmatrix.opdb.rules.base import Either, Numerical
from opmatrix.opdb.rules.limits import LIMITS, NEAREST
from opmatrix.opdb.rules.ulp import Ulp

BLOCK = 2**16  # elements, so that a block's few float64 arrays stay in a core's own cache

_FORMAT = format_of(FLOAT32)
_SMALLEST, _LARGEST, _UNIT = _FORMAT.smallest_normal, _FORMAT.largest, _FORMAT.unit
_NONE = np.zeros(0, np.intp)


@dataclass
class Sifted:
    doubtful: Array = field(default_factory=_NONE.copy)  # the places that were not cleared
    worst: int = -1  # of those that were, the place of the largest error
    worst_ulp: float = -1.0
    above: Counter[int] = field(default_factory=Counter)  # half an ULP, by key of `Errors.ulps`

    def note(self, worst: int, worst_ulp: float, errors: Array, spacing: float) -> None:
        """The errors of a block's cleared results."""
        if worst_ulp > self.worst_ulp:
            self.worst, self.worst_ulp = worst, worst_ulp
        key = 0
        while worst_ulp > 2.0 ** (key - 1):
            beyond = int(np.count_nonzero(errors > spacing * 2.0 ** (key - 1)))
            self.above.update({key: beyond, key - 1: -beyond} if key else {key: beyond})
            key += 1


class Screen:
    """For calls that differ from `question`'s only in the values and length of their operand."""

    def __init__(self, question: Question) -> None:
        self._problem = problem = question.problem
        (self._operand,) = question.call.arrays
        self._dtypes = [dtype for dtype, _ in question.signature]
        rule = question.op.rule
        while isinstance(rule, Either):
            rule = rule.other if rule.applies(problem) else rule.usual
        self._rounds = isinstance(rule, Numerical) and self._dtypes == [FLOAT32]
        self._limit = 0.0
        # An undefined result has no error, so only the judge may count one above half an ULP.
        if type(rule) is Ulp and problem.profile != "relaxed" and not question.op.undefined:
            limit = LIMITS[rule.limit].ulps(_FORMAT, problem.profile)
            self._limit = limit if limit > NEAREST else 0.0
        self._wide, self._errors = np.empty((2, BLOCK))

    @quietly
    def sift(self, inputs: Array, outputs: tuple[Array, ...]) -> Sifted | None:
        """None where the judge has to see the call whole."""
        expected = [(dtype, inputs.shape) for dtype in self._dtypes]
        if self._problem.dtype != FLOAT32 or [(x.dtype, x.shape) for x in outputs] != expected:
            return None
        if not self._rounds:
            # Under an exact rule, what is excused can depend on the other elements.
            return Sifted(worst=0, worst_ulp=0.0) if self._are_equal(inputs, outputs) else None
        (got,) = outputs
        if sifted := self._constant(inputs, got):
            return sifted
        sifted = Sifted()
        doubtful = [
            block.start + self._sift(exact, got[block], block.start, sifted)
            for block, (exact,) in self._references(inputs)
        ]
        return replace(sifted, doubtful=np.concatenate(doubtful))

    def _references(self, inputs: Array) -> Iterator[tuple[slice, tuple[Array, ...]]]:
        for start in range(0, len(inputs), BLOCK):
            block, wide = slice(start, start + BLOCK), self._wide[: len(inputs) - start]
            wide[...] = inputs[block]
            arguments = {**self._problem.arguments, self._operand: wide}
            yield block, as_outputs(self._problem.reference(**arguments))

    def _are_equal(self, inputs: Array, outputs: tuple[Array, ...]) -> bool:
        def equal(got: Array, exact: Array) -> bool:
            if exact.dtype != FLOAT64:
                return np.array_equal(got, exact)
            wide = self._errors[: len(got)]
            wide[...] = got
            return bool((_bits(wide) == _bits(exact)).all() or _identical(wide, exact).all())

        return all(
            equal(got[block], exact)
            for block, references in self._references(inputs)
            for got, exact in zip(outputs, references, strict=True)
        )

    def _constant(self, inputs: Array, got: Array) -> Sifted | None:
        """Most functions give one value on most of the range. Rounding is monotonic, so that is the
        nearest to each exact value if it is to the least and to the greatest."""
        bits = _bits(got)
        if bits[0] != bits[-1] or bits.min() != bits.max():
            return None
        ends = {
            block.start + place: exact.item(place)
            for block, (exact,) in self._references(inputs)
            for place in _ends(exact)
        }
        exact = np.array(list(ends.values()))
        nearest = exact.astype(FLOAT32)
        if np.ptp(_bits(exact) >> 63) or not _identical(nearest, got[:1]).all():
            return None
        ulps = np.abs(nearest - exact) / _FORMAT.ulp(exact)
        worst = int(np.nan_to_num(ulps, copy=False, posinf=0).argmax())
        return Sifted(worst=list(ends)[worst], worst_ulp=ulps.item(worst))

    def _sift(self, exact: Array, got: Array, start: int, sifted: Sifted) -> Array:
        """The block's doubtful places."""
        errors = self._errors[: len(got)]
        errors[...] = got
        np.abs(np.subtract(errors, exact, out=errors), out=errors)
        if spacing := _common_spacing(*map(exact.item, _ends(exact))):
            worst = int(errors.argmax())  # or the first NaN
            ulp = errors.item(worst) / spacing
            if ulp < NEAREST or ulp <= self._limit:
                sifted.note(start + worst, ulp, errors, spacing)
                return _NONE
        ulps = np.divide(errors, spacing or _FORMAT.ulp(exact), out=errors)
        cleared = _identical(got, exact.astype(FLOAT32))
        if self._limit:
            # A zero result may be flushed, and then only the judge knows its error.
            cleared |= (ulps <= self._limit) & (exact != 0) & (got != 0)
        # An infinity or a NaN that is due has no error.
        np.putmask(ulps, ~(cleared & np.isfinite(ulps)), 0)
        worst = int(ulps.argmax() or cleared.argmax())
        if cleared[worst]:
            sifted.note(start + worst, ulps.item(worst), ulps, 1.0)
        return np.flatnonzero(~cleared)


def _ends(values: Array) -> tuple[int, int]:
    """Among values of one sign, the order of the bits is that of the magnitudes, with NaN last."""
    bits = _bits(values)
    return int(bits.argmin()), int(bits.argmax())


def _bits(values: Array) -> Array:
    return values.view(np.uint64 if values.itemsize == 8 else np.uint32)


def _identical(got: Array, wanted: Array) -> Array:
    return np.asarray((_bits(got) == _bits(wanted)) | (np.isnan(got) & np.isnan(wanted)))


def _common_spacing(low: float, high: float) -> float | None:
    """That of all values between, if they have one sign and lie in one binade of normal numbers."""
    if abs(low) >= _SMALLEST and abs(high) <= _LARGEST and (low < 0) == (high < 0):
        binade = math.frexp(low)[1]
        return math.ldexp(_UNIT, binade) if binade == math.frexp(high)[1] else None
    return None
