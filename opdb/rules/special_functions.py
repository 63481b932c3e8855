"""Rules for the special functions, which OpenCL does not cover."""

from dataclasses import dataclass, replace

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import Either, Numerical, Rule
from opmatrix.opdb.rules.conditioned import CONDITIONED, ROUNDINGS
from opmatrix.opdb.rules.propagated import Formula, Propagated
from opmatrix.opdb.rules.ulp import Ulp
from opmatrix.opdb.special_gamma import lgamma

_RECURRENCE_STEPS = 10  # to where an asymptotic series reaches float64's precision
_STAGES = 4  # of mvlgamma: each argument, each term, the sum or the constant, and the result


@dataclass(frozen=True)
class Special(Numerical):
    """The wider of a limit in ULP and the conditioned bound."""

    ulp: Ulp

    def bound(self, problem: Problem) -> Claim:
        claim = self.ulp.bound(problem)
        return replace(claim, allowed=np.maximum(claim.allowed, CONDITIONED.bound(problem).allowed))

    def describe(self, profile: Profile) -> str:
        return f"{self.ulp.describe(profile)}, or {CONDITIONED.describe(profile)}"


SPECIAL = Special(Ulp("special", any_zero=True))


def as_in_cuda(limit: str) -> Rule:
    """For a function on whose whole range CUDA keeps a limit."""
    ulp = Ulp(limit)
    return Either(Special(ulp), "under strict", lambda problem: problem.profile == "strict", ulp)


class Gamma(Numerical):
    """For lgamma and its derivatives, which have a pole at each negative integer."""

    def bound(self, problem: Problem) -> Claim:
        claim, x = SPECIAL.bound(problem), problem.arguments["input"]
        reach = ROUNDINGS[problem.profile] * problem.accumulator.unit
        if problem.profile != "strict":
            # The usual methods cancel down from a value further out.
            start = np.abs(problem.evaluate(input=np.asarray(np.abs(x) + _RECURRENCE_STEPS)))
            claim = replace(claim, allowed=claim.allowed + reach * np.nan_to_num(start, posinf=0))
        distance = np.abs(x - np.rint(x))
        return claim.waive((x < 0) & (distance > 0) & (distance <= reach * np.abs(x)))

    def describe(self, profile: Profile) -> str:
        further = f", and as many roundings of the value at |x| + {_RECURRENCE_STEPS}"
        return SPECIAL.describe(profile) + ("" if profile == "strict" else further)


GAMMA = Gamma()


class SumOfGammas(Numerical):
    """For mvlgamma: the bound of each lgamma, and the roundings around them."""

    def bound(self, problem: Problem) -> Claim:
        exact, x, count = problem.exact, problem.arguments["input"], problem.arguments["p"]
        allowed, magnitude = np.zeros_like(exact), count * (count - 1) / 4 * np.log(np.pi)
        for k in range(count):
            shifted = np.asarray(x - k / 2)
            arguments = {"input": shifted}
            term = GAMMA.bound(replace(problem, reference=lgamma, arguments=arguments))
            allowed = allowed + term.allowed
            # x digamma(x), by which a rounded argument moves its term, is within 1 of x log(x).
            magnitude = magnitude + np.abs(term.exact) + np.abs(shifted * np.log(shifted)) + 1
        stage = problem.format if problem.rounds_each_step else problem.accumulator
        allowed = allowed + (count * problem.accumulator.unit + _STAGES * stage.unit) * magnitude
        return Claim(exact, problem.dtype, np.where(np.isfinite(allowed), allowed, 0))

    def describe(self, profile: Profile) -> str:
        return "the bound of lgamma for each term, and the roundings of their sum"


@dataclass(frozen=True)
class ByFormula(Numerical):
    """The propagated bound of `formula`, around a reference that is computed more carefully."""

    formula: Formula

    def bound(self, problem: Problem) -> Claim:
        claim = Propagated().bound(replace(problem, reference=self.formula))
        return replace(claim, exact=problem.exact)

    def describe(self, profile: Profile) -> str:
        return Propagated().describe(profile)
