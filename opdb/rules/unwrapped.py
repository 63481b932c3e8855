"""The rule for a formula of floats that also takes integers."""

from dataclasses import dataclass

import numpy as np

from opmatrix.opdb.claims import Claim, Mask
from opmatrix.opdb.dtypes import is_inexact
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem, as_outputs
from opmatrix.opdb.rules.base import Rule
from opmatrix.opdb.rules.propagated import Formula

_ALIKE = 2.0**-40  # far above the reference's own error, and far below float32's


@dataclass(frozen=True)
class Unwrapped:
    """PyTorch subtracts and multiplies integers in their own type, and converts them later.

    Where that wraps around or otherwise changes the result, any value is right. If two steps
    can wrap alike and cancel, `telltale` is a formula in which they add up.
    """

    rule: Rule
    telltale: Formula | None = None

    def claims(self, problem: Problem) -> list[Claim]:
        claims, given = self.rule.claims(problem), problem.given
        whole = {k: given[k] for k in problem.operands if not is_inexact(given[k].dtype)}
        if not whole:
            return claims
        alike: Mask = True
        for formula in filter(None, (problem.reference, self.telltale)):
            late, early = (
                as_outputs(formula(**{**problem.arguments, **x}))[0] for x in (whole, {})
            )
            alike = alike & np.isclose(late, early, _ALIKE, 0, equal_nan=True)
        return [claim.waive(np.logical_not(alike)) for claim in claims]

    def describe(self, profile: Profile) -> str:
        return f"{self.rule.describe(profile)}; any value where integer steps wrap around"
