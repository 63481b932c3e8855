"""Rules for taking a number apart, and for rounding it to decimal places."""

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import EXACT
from opmatrix.opdb.rules.limits import LIMITS

_SCALING_ULPS = LIMITS["div"].opencl  # a quotient, or a product with a rounded constant


class MantissaAndExponent:
    def claims(self, problem: Problem) -> list[Claim]:
        mantissa, exponent = EXACT.claims(problem)
        return [mantissa, exponent.waive(~np.isfinite(problem.exact))]

    def describe(self, profile: Profile) -> str:
        return f"{EXACT.describe(profile)}; any exponent for an infinity or a NaN"


class ToDecimals:
    """PyTorch documents its method: scale, round and scale back, inexactly and with overflow."""

    def claims(self, problem: Problem) -> list[Claim]:
        x, decimals = problem.arguments["input"], problem.arguments["decimals"]
        if not decimals:
            return EXACT.claims(problem)
        exact, fmt = problem.exact, problem.format
        steps = fmt if problem.rounds_each_step else problem.accumulator
        power = x.dtype.type(10) ** abs(decimals)
        scale = power if decimals > 0 else 1 / power
        scaled = np.abs(x) * scale
        # Where the scaling is exact, a half goes to the even neighbour.
        unrounded = (steps.round(scale) == scale) & (steps.round(scaled) == scaled)
        reach = np.where(unrounded, 0, _SCALING_ULPS * steps.ulp(scaled))
        low, middle, high = (np.rint(scaled + side * reach) for side in (-1, 0, 1))
        gap = np.maximum(high - middle, middle - low) / scale
        largest = np.abs(exact) + gap
        allowed = gap + _SCALING_ULPS * steps.ulp(largest) + fmt.ulp(largest) / 2
        allowed = np.where(np.isfinite(allowed) & (largest > 0), allowed, 0)
        overflows = fmt.overflows(scaled + reach)
        either_way = overflows & (x > 0), overflows & (x < 0)
        claim = Claim(exact, problem.dtype, allowed, any_zero=False, overflows=either_way)
        return [claim.waive(fmt.overflows(power))]

    def describe(self, profile: Profile) -> str:
        scaled = f"the rounding of a number that is scaled within {_SCALING_ULPS} ULP"
        return f"{EXACT.describe(profile)}; with `decimals`, {scaled}"
