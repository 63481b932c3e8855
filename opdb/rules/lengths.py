"""The rule for vector norms and distances."""

from dataclasses import dataclass

import numpy as np

from opmatrix.opdb.claims import Claim, Mask
from opmatrix.opdb.dtypes import Array, is_complex
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import NotNegative
from opmatrix.opdb.rules.propagated import Formula, Propagated

_WIDE_RANGE = 0.9  # the share of the wide type's exponents that the reference's powers may use


def order_of(p: float | str | None) -> float:
    if isinstance(p, str) and p != "fro":
        raise ValueError("a vector's norm takes a number or 'fro' as its order")
    return 2 if p is None or isinstance(p, str) else p


@dataclass(frozen=True)
class Length:
    """A root of a sum of powers, or for `p=0` a count. `also` are other formulas for the former."""

    also: tuple[Formula, ...] = ()

    def claims(self, problem: Problem) -> list[Claim]:
        p = order_of(problem.arguments["p"])
        rule = NotNegative(Propagated(self.also) if p else Accumulated())
        undefined = self._undefined(problem, p)
        return [claim.waive(undefined) for claim in rule.claims(problem)]

    def _undefined(self, problem: Problem, p: float) -> Mask:
        operands, in_parts = problem.operands.values(), is_complex(problem.dtype)
        if not all(x.size for x in operands) or (p in (1, 2) and not in_parts):
            return False
        largest = problem.evaluate(p=np.inf)
        if not p:
            # Flushed, the difference of two faint numbers may be zero or not.
            faint = problem.format.smallest_normal / problem.format.unit
            unsure = any(((x != 0) & (np.abs(x) < faint)).any() for x in operands)
            return np.isnan(largest) | (problem.flush and len(operands) > 1 and unsure)
        decisive = largest if p > 0 else problem.evaluate(p=-np.inf)
        exponent = np.abs(p * np.log2(decisive))
        beyond = np.isfinite(exponent) & (exponent > _WIDE_RANGE * np.finfo(largest.dtype).maxexp)
        return np.asarray(beyond | (in_parts and self._has_infinite_part(problem, largest)))

    def _has_infinite_part(self, problem: Problem, largest: Array) -> Mask:
        """A difference that overflows has an infinite modulus, even if its other part is NaN."""
        hidden: Mask = np.isnan(largest)
        if np.any(hidden) and len(problem.operands) > 1:
            numbers = {name: np.nan_to_num(x) for name, x in problem.operands.items()}
            hidden = hidden & (problem.evaluate(p=np.inf, **numbers) > problem.format.largest)
            return np.asarray(hidden | np.isinf(largest))
        return np.asarray(np.isinf(largest))

    def describe(self, profile: Profile) -> str:
        return NotNegative(Propagated()).describe(profile)
