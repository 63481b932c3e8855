"""Rules for an operand times a function: `ldexp`, `polar` and complex `silu`."""

from dataclasses import replace

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import Numerical
from opmatrix.opdb.rules.conditioned import Conditioned
from opmatrix.opdb.rules.limits import LIMITS
from opmatrix.opdb.rules.ulp import REFERENCE_ULPS, Ulp


class PowerOfTwo(Ulp):
    def bound(self, problem: Problem) -> Claim:
        claim, fmt = super().bound(problem), problem.format
        input, other = problem.operands.values()

        def as_zero(outputs: tuple[Array, ...]) -> Array:
            """A kernel that takes a subnormal for zero may hand it back as that zero."""
            got = outputs[0]
            return np.where((input == 0) & fmt.is_subnormal(got), got * 0, got)

        if problem.flush:
            claim = replace(claim, observe=as_zero)
        # An integer exponent arrives cast to the dtype, and bfloat16 rounds some that matter.
        span = fmt.highest_exponent - fmt.lowest_exponent + fmt.precision
        return claim.waive((np.abs(other) >= 1 / fmt.unit) & (np.abs(other) <= span + 1))


class Polar(Numerical):
    """The angle is exact, so a large one excuses nothing, as it would under `Conditioned`."""

    def bound(self, problem: Problem) -> Claim:
        exact, fmt, (radius, angle) = problem.exact, problem.format, problem.operands.values()
        cosine, sine = (
            LIMITS["sin"].allowed(fmt, problem.profile, part(angle), angle)
            for part in (np.cos, np.sin)
        )
        moved = np.abs(radius) * (np.hypot(cosine, sine) + 2 * REFERENCE_ULPS * problem.wide_unit)
        products = (2 if problem.profile == "relaxed" else 1) * fmt.ulp(np.abs(exact) + moved)
        return Claim(exact, problem.dtype_of(exact), np.where(np.isnan(exact), 0, moved + products))

    def describe(self, profile: Profile) -> str:
        return "the limit of sin and cos times the radius, and a rounding of each part"


class ComplexGate(Numerical):
    """For `x * sigmoid(x)`, where `x` magnifies what the sigmoid has lost to underflow."""

    _rule = Conditioned(angle=lambda input: input.imag)

    def bound(self, problem: Problem) -> Claim:
        claim, fmt = self._rule.bound(problem), problem.format
        gain = 2 * np.abs(problem.arguments["input"])  # for the sigmoid's two parts
        lost = gain * fmt.smallest_subnormal
        if problem.flush or problem.profile != "strict":  # a subnormal part may be zero
            lost = lost + np.minimum(gain * fmt.smallest_normal, np.abs(claim.exact))
        return replace(claim, allowed=claim.allowed + np.where(np.isfinite(lost), lost, 0))

    def describe(self, profile: Profile) -> str:
        return self._rule.describe(profile)
