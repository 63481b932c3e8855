"""The rule for single math-library functions."""

from dataclasses import dataclass

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import FLOAT64, Array, is_complex
from opmatrix.opdb.formats import narrow, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import Numerical
from opmatrix.opdb.rules.conditioned import CONDITIONED
from opmatrix.opdb.rules.limits import LIMITS, NEAREST

REFERENCE_ULPS = 16  # in the wide type; the tests hold every real reference under this rule to it


@dataclass(frozen=True)
class Ulp(Numerical):
    """Within a row of `LIMITS` from the exact value. No standard covers complex results."""

    limit: str
    any_zero: bool = False

    def bound(self, problem: Problem) -> Claim:
        exact, limit = problem.exact, LIMITS[self.limit]
        if is_complex(exact.dtype):
            return CONDITIONED.bound(problem)
        fmt, dtype = problem.format, problem.dtype_of(exact)
        allowed = limit.allowed(fmt, problem.profile, exact, *problem.operands.values())
        if problem.profile != "relaxed" and limit.ulps(fmt, problem.profile) == NEAREST:
            return Claim(exact, dtype, allowed, _correctly_rounded(problem), self.any_zero)
        allowed = allowed + REFERENCE_ULPS * problem.wide_unit / fmt.unit * fmt.ulp(exact)
        return Claim(exact, dtype, allowed, any_zero=self.any_zero)

    def describe(self, profile: Profile) -> str:
        limit = LIMITS[self.limit]
        if profile == "relaxed" and limit.vulkan:
            return f"Vulkan's limit and domain for {self.limit}"
        limits = limit.tabulate_ulps(profile)
        single = limits.pop("float32")
        others = [f", {_in_words(x)} in {name}" for name, x in limits.items() if x != single]
        return _in_words(single) + "".join(others)


def _in_words(ulps: float) -> str:
    return "correctly rounded" if ulps == NEAREST else f"within {ulps:.4g} ULP"


def _correctly_rounded(problem: Problem) -> Array:
    """Rounding twice is harmless from float64 to 24 bits or fewer, but not from long double."""
    if problem.dtype != FLOAT64:
        return widen(narrow(problem.exact, problem.dtype))
    native = {name: narrow(operand, FLOAT64) for name, operand in problem.operands.items()}
    return widen(problem.evaluate(**native))
