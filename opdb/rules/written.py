"""The rule for values that are written by index, in whatever order they arrive."""

from dataclasses import replace

import numpy as np

from opmatrix.opdb.claims import Claim, compare
from opmatrix.opdb.dtypes import FLOAT32, HALVES, Array, is_complex, is_inexact
from opmatrix.opdb.formats import narrow, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem, Sum, Writes
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import EXACT_WITH_ANY_ZERO

_ADDED = Accumulated(in_place=True)
_COMPLEX_PRODUCT = 12  # roundings: what the accumulated rule gives a single one


class Written:
    """The reference returns `Writes`, or a `Sum` if the values are added."""

    def claims(self, problem: Problem) -> list[Claim]:
        writes = problem.returned
        if isinstance(writes, Sum):
            return _ADDED.claims(problem)
        if writes.combine is None:
            return [_any_candidate(problem, writes)]
        if writes.combine is np.multiply and is_inexact(problem.dtype):
            return [_any_order_of_factors(problem, writes)]
        return EXACT_WITH_ANY_ZERO.claims(problem)

    def describe(self, profile: Profile) -> str:
        return (
            "the same bits, of any one of the values for a place; "
            "where they are added or multiplied, within n roundings, in any order"
        )


def _any_candidate(problem: Problem, writes: Writes) -> Claim:
    """The dtype may not hold a scalar, which is then rounded, to 16 bits perhaps twice."""
    dtype = problem.dtype
    exact = widen(narrow(problem.exact, dtype))
    sources = (
        [writes.values, narrow(writes.values, FLOAT32)] if dtype in HALVES else [writes.values]
    )
    rounded = (widen(narrow(values, dtype)) for values in sources)
    candidates = [Claim(x, dtype, only=x, any_zero=problem.profile == "relaxed") for x in rounded]

    def observe(outputs: tuple[Array, ...]) -> Array:
        """Any candidate stands for the last one."""
        written, matched = outputs[0].reshape(-1)[writes.places], np.zeros(exact.size, bool)
        for claim in candidates:
            matched[writes.places[~compare(claim, (written,), problem.flush).wrong]] = True
        return np.where(matched.reshape(exact.shape), exact, outputs[0])

    return Claim(exact, dtype, only=exact, any_zero=False, observe=observe)


def _any_order_of_factors(problem: Problem, writes: Writes) -> Claim:
    exact, fmt = problem.exact, problem.format
    accumulator = problem.accumulator if problem.profile == "strict" else fmt
    count = np.bincount(writes.places, minlength=exact.size).reshape(exact.shape)
    held = np.array_equal(widen(narrow(writes.values, problem.dtype)), writes.values, True)
    each = (_COMPLEX_PRODUCT if is_complex(problem.dtype) else 1) + (not held)
    unit = accumulator.unit * (2 if problem.profile == "relaxed" else 1)
    growth = np.expm1(count * each * (unit + problem.wide_unit))

    def product(limit: np.ufunc) -> Array:
        base, values = (
            limit(np.where(np.isfinite(x), np.abs(x), 1), 1) for x in (writes.base, writes.values)
        )
        return replace(writes, base=np.asarray(base), values=values).value()

    # Between them lies every partial product.
    largest, least = product(np.maximum) * (1 + growth), product(np.minimum)
    lost = count * each * problem.underflow(accumulator) * largest
    allowed = growth * np.abs(exact) + np.where(least < accumulator.smallest_normal / unit, lost, 0)
    allowed = np.where(np.isfinite(exact), allowed + fmt.ulp(np.abs(exact) + allowed) / 2, 0)
    spoiled = (count > 0) & (largest * (1 + is_complex(problem.dtype)) > accumulator.largest)
    spoiled |= np.isinf(exact) & (least < accumulator.smallest_normal)  # zero times infinity
    claim = Claim(exact, problem.dtype, allowed, overflows=(spoiled, spoiled))
    return claim.waive(np.isinf(largest))  # the reference may have overflowed too
