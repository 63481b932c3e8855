"""The rule for a complex logarithm whose branch PyTorch leaves open."""

from dataclasses import dataclass, replace

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.formats import from_parts
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import Rule
from opmatrix.opdb.special import pi


@dataclass(frozen=True)
class AnyBranch:
    """`rule`, once whole turns are taken out of the imaginary part.

    That part may grow only as far as the operands' own, or a wild value would pass by chance.
    """

    rule: Rule

    def claims(self, problem: Problem) -> list[Claim]:
        exact, turn = problem.exact.imag, 2 * pi(problem.exact.real)
        reach = turn + sum(np.abs(x.imag) for x in problem.operands.values())

        def nearest_branch(outputs: tuple[Array, ...]) -> Array:
            got = outputs[0]
            turns = np.where(np.abs(got.imag) <= reach, np.rint((got.imag - exact) / turn), 0)
            return from_parts(got.real, got.imag - np.nan_to_num(turns) * turn)

        return [replace(claim, observe=nearest_branch) for claim in self.rule.claims(problem)]

    def describe(self, profile: Profile) -> str:
        return f"{self.rule.describe(profile)}, on any branch"
