"""Rules for division with a whole quotient, and for its remainder."""

import numpy as np

from opmatrix.opdb.claims import Claim, Mask, holds
from opmatrix.opdb.dtypes import FLOAT64, Array, is_inexact
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import EXACT
from opmatrix.opdb.rules.limits import LIMITS, NEAREST, is_vulkan_divisor
from opmatrix.opdb.rules.ulp import Ulp


def _remainder_flushed(problem: Problem) -> Mask:
    """Where a backend that flushes cannot see that the division leaves anything over."""
    return problem.flush and problem.format.is_subnormal(np.fmod(*problem.operands.values()))


class Remainder(Ulp):
    def bound(self, problem: Problem) -> Claim:
        return super().bound(problem).waive(_remainder_flushed(problem))


class RoundedQuotient:
    """The floor or truncation of a quotient, which may fall on either side of a near integer."""

    def claims(self, problem: Problem) -> list[Claim]:
        if not is_inexact(problem.dtype):
            return EXACT.claims(problem)
        fmt, exact, limit = problem.format, problem.exact, LIMITS["div"]
        dividend, divisor = problem.operands.values()
        quotient = dividend / divisor
        floored = problem.arguments.get("rounding_mode", "floor") == "floor"
        to_integer = np.floor if floored else np.trunc
        # By way of the remainder, as Python does it, a quotient is rounded more than once.
        reach = limit.opencl * fmt.ulp(quotient) + problem.underflow(fmt)
        # 49 / 49 must be 1, whatever a division's limit is.
        rounds = limit.ulps(fmt, problem.profile) == NEAREST and problem.profile != "relaxed"
        divides = (np.fmod(dividend, divisor) == 0) & (fmt.round(quotient) == quotient)
        reach = np.where(divides & ((reach < 0.5) | rounds), 0, reach)
        low = to_integer(np.maximum(quotient - reach, np.where(quotient > 0, 0, -np.inf)))
        high = to_integer(np.minimum(quotient + reach, np.where(quotient < 0, 0, np.inf)))
        allowed = np.where(np.isfinite(quotient), np.maximum(high - exact, exact - low), 0)

        def is_candidate(outputs: tuple[Array, ...]) -> Array:
            got = outputs[0]
            return np.asarray(
                ~np.isfinite(got) | ((np.rint(got) == got) & (low <= got) & (got <= high))
            )

        # Python's floor division, which PyTorch follows, and floor(a / b) disagree on infinities.
        undefined = floored & (np.isinf(dividend) | np.isinf(divisor) | _remainder_flushed(problem))
        if problem.profile == "relaxed" and problem.dtype != FLOAT64:
            undefined = undefined | ~is_vulkan_divisor(fmt, divisor)
        whole = holds(
            "the result is a whole number next to the quotient", exact.shape, is_candidate
        )
        return [
            Claim(exact, problem.dtype, allowed).waive(undefined),
            whole.waive(undefined | ~np.isfinite(quotient)),
        ]

    def describe(self, profile: Profile) -> str:
        return "the integer part of a quotient within 2.5 ULP, and exact where it divides evenly"
