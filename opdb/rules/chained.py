"""The rule for sums of products whose partial results are stored, and then multiplied further."""

from dataclasses import dataclass, replace

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem, Sum
from opmatrix.opdb.rules.accumulated import Accumulated, Terms


@dataclass(frozen=True)
class Chained(Accumulated):
    """The operands may be paired in any order. No sum on the way has more terms than the whole."""

    def bound(self, problem: Problem) -> Claim:
        claim, terms = super().bound(problem), Terms(problem.returned)
        stages = terms.sum.intermediates
        if not stages:
            return claim
        stage = problem.format if problem.rounds_each_step else problem.accumulator
        summing = self.relative_error(problem, terms)
        storing = np.where(terms.exact_in(stage), 0, stage.unit * problem.rounds_each_step)
        growth = (1 + summing) * np.expm1(stages * (np.log1p(summing) + np.log1p(storing)))
        # No intermediate is larger than this, nor are all the factors that it has still to meet.
        reach = terms.sum.form(*(np.maximum(np.abs(factor), 1) for factor in terms.factors))
        underflows = 2 * terms.parts**2 * stages * reach  # in each product and each addition
        extra = growth * terms.magnitude + underflows * problem.underflow(stage)
        spoiled = terms.parts ** (stages + 1) * reach * (1 + summing + growth) > stage.largest
        infinite = _meets_infinity(terms.sum)

        def observe(outputs: tuple[Array, ...]) -> Array:
            """Infinity times a sum is not the sum of its products: either may be NaN."""
            return np.where(infinite & ~np.isfinite(outputs[0]), claim.exact, outputs[0])

        return replace(
            claim,
            allowed=np.where(np.isfinite(claim.exact), claim.allowed + extra, 0),
            overflows=(claim.overflows[0] | spoiled, claim.overflows[1] | spoiled),
            observe=observe,
        )

    def describe(self, profile: Profile) -> str:
        return f"{super().describe(profile)}, and as much again for each intermediate product"


def _meets_infinity(total: Sum) -> Array:
    """Where some term has an infinite factor, and none has a NaN."""
    every, finite, numbers = (
        total.form(*(np.asarray(counts(factor), float) for factor in total.factors))
        for counts in (lambda x: np.ones(x.shape), np.isfinite, lambda x: ~np.isnan(x))
    )
    return np.asarray((finite < every) & (numbers == every))
