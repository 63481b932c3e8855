"""Rules for the outputs of several calls that should agree, which follow one another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.claims import Claim, holds
from opmatrix.opdb.dtypes import Array, is_complex, is_inexact
from opmatrix.opdb.explain import spell
from opmatrix.opdb.formats import format_of, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.several import one_call

Outputs = tuple[Array, ...]


def _by_call(outputs: Sequence[Array], calls: int) -> list[Outputs]:
    each = len(outputs) // calls
    return [tuple(outputs[call * each : (call + 1) * each]) for call in range(calls)]


def _same(first: Array, second: Array) -> Array:
    """The same bits, and any NaN for a NaN."""
    if is_complex(first.dtype):
        return np.asarray(_same(first.real, second.real) & _same(first.imag, second.imag))
    equal = (first == second) & (np.signbit(first) == np.signbit(second))
    return np.asarray(equal | np.isnan(first) & np.isnan(second))


def _claims_of(op: Operator, problem: Problem) -> list[Claim]:
    claims = op.rule.claims(problem)
    return [x.waive(op.undefined(**problem.arguments)) for x in claims] if op.undefined else claims


def _unless(agree: Callable[[Outputs], Any], claim: Claim, call: int, calls: int) -> Claim:
    """`claim` of one call, which need not hold where the calls agree."""
    right = claim.nearest
    if claim.only is None and is_inexact(claim.dtype):  # so that it counts as no error
        right = np.where(np.isfinite(right), claim.exact, right)

    def observe(outputs: Outputs) -> Array:
        if np.all(agreed := agree(outputs)):
            return right
        return np.where(agreed, right, claim.observe(_by_call(outputs, calls)[call]))

    return replace(claim, observe=observe)


def _first_difference(outputs: Outputs, calls: int) -> str | None:
    first, *later = _by_call(outputs, calls)
    for call, again in enumerate(later, 2):
        for place, (before, after) in enumerate(zip(first, again, strict=True)):
            if (differs := ~_same(widen(before), widen(after))).any():
                which = f" of result {place}" if len(first) > 1 else ""
                return (
                    f"the same call gives other bits: call {call} differs from the first in "
                    f"{np.count_nonzero(differs):,} of {differs.size:,} elements{which}, as "
                    f"{spell(after[differs][0], after.dtype)} from "
                    f"{spell(before[differs][0], before.dtype)}"
                )
    return None


@dataclass(frozen=True)
class SameBits:
    """Every call gives what the first does, but for elements that nothing was to write."""

    op: Operator

    def claims(self, problem: Problem) -> list[Claim]:
        calls = problem.arguments["calls"]

        def repeats(place: int, outputs: Outputs) -> Any:
            first, *later = (results[place] for results in _by_call(outputs, calls))
            same = np.all([_same(first, again) for again in later], 0)
            if place or same.all():
                return same
            defined = _claims_of(self.op, one_call(problem))[0].defined
            return same | ~defined if defined.shape == first.shape else same

        return [
            holds("each call gives the same bits", output.shape, partial(repeats, place))
            for place, output in enumerate(_by_call(problem.outputs, calls)[0])
        ]

    def cause(self, judgement: Any) -> Cause | None:
        text = _first_difference(judgement.outputs, judgement.question.call.arguments["calls"])
        return Cause("nondeterministic", text) if text else None

    def describe(self, profile: Profile) -> str:
        return "the same bits from each call"


class SameOrRight(SameBits):
    """For an operator that is documented to vary: calls that differ must each be right."""

    def claims(self, problem: Problem) -> list[Claim]:
        calls = problem.arguments["calls"]

        def agree(outputs: Outputs) -> bool:
            first, *later = _by_call(outputs, calls)
            return all(_same(*pair).all() for x in later for pair in zip(first, x, strict=True))

        claims = _claims_of(self.op, one_call(problem))
        return [_unless(agree, claim, call, calls) for call in range(calls) for claim in claims]

    def cause(self, judgement: Any) -> Cause | None:
        cause = super().cause(judgement)
        return cause and cause.add_context(suffix="; they may, but not all of them are right")

    def describe(self, profile: Profile) -> str:
        return "the same bits from each call, or else a right result from each"


@dataclass(frozen=True)
class Agreeing:
    """Two results for the same elements are both right, or no further apart than right ones.

    Where any value is right, they are of one class and share half of their digits.
    """

    op: Operator

    def claims(self, problem: Problem) -> list[Claim]:
        claims = _claims_of(self.op, one_call(problem))
        main, may_differ = claims[0], claims[0].defined
        for operand in problem.operands.values() if problem.flush else ():
            for part in (operand.real, operand.imag):  # one of the two may have read it as zero
                may_differ = may_differ | problem.format.is_subnormal(part)

        def agree(outputs: Outputs) -> Any:
            (body, *more_body), (tail, *more_tail) = _by_call(outputs, 2)
            rest = [_same(*pair) for pair in zip(more_body, more_tail, strict=True)]
            return np.all([_same(body, tail) | _near(main, body, tail), *rest], 0)

        def settled(outputs: Outputs) -> Any:
            return agree(outputs) | may_differ

        undefined = holds("the two results agree", main.exact.shape, settled)
        return [undefined, *(_unless(agree, x, call, 2) for call in (0, 1) for x in claims)]

    def cause(self, judgement: Any) -> Cause | None:
        at, call = np.argmax(judgement.failed.wrong), judgement.question.call

        def shown(arrays: Sequence[Array]) -> str:
            return ", ".join(spell(x.flat[at], x.dtype) for x in arrays)

        body, tail = map(shown, _by_call(judgement.outputs, 2))
        return Cause(
            "nondeterministic",
            f"the result depends on the position: at ({shown(list(call.arrays.values()))}) it is "
            f"{body} in a long vector, and {tail} in a short one",
        )

    def describe(self, profile: Profile) -> str:
        return "equal elements get agreeing results at every position"


def _near(claim: Claim, first: Array, second: Array) -> Any:
    if not is_inexact(claim.dtype):
        return False
    gap, finite = np.abs(first - second), np.isfinite(first) & np.isfinite(second)
    digits = format_of(claim.dtype).unit ** 0.5 * np.maximum(np.abs(first), np.abs(second))
    # Two zeros that differ are left to the claim, which knows whether their sign counts.
    bounded = claim.only is None and (gap > 0) & (gap <= 2 * claim.allowed)
    near = finite & np.where(claim.defined, bounded, gap <= digits)
    if is_complex(claim.dtype):  # C99 has one complex infinity, and one NaN
        infinite = np.isinf(first) & np.isinf(second)
        invalid = np.isnan(first) & np.isnan(second) & ~np.isinf(first) & ~np.isinf(second)
        return near | infinite | invalid
    return near
