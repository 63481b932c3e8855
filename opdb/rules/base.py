"""The interface of a rule, the exact rule, and the choice between rules."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from opmatrix.opdb.claims import Claim, Mask, holds
from opmatrix.opdb.dtypes import Array, is_complex, is_inexact
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem


class Rule(Protocol):
    def claims(self, problem: Problem) -> list[Claim]:
        """What must hold of the outputs. The first claim is about the main result."""

    def describe(self, profile: Profile) -> str: ...


@dataclass(frozen=True)
class Exact:
    """The same bits, and any NaN for a NaN. `any_zero(**arguments)` marks ties between zeros."""

    any_zero: Callable[..., Mask] = lambda **arguments: False
    undefined: Callable[..., Mask] = lambda **arguments: False

    def claims(self, problem: Problem) -> list[Claim]:
        any_zero, several = self.any_zero(**problem.arguments), len(problem.outputs) > 1
        return [
            Claim(
                *(exact, problem.dtype_of(exact)),
                only=exact,
                any_zero=any_zero,
                subject=f"result {place}" if several else "result",
                observe=itemgetter(place),
            ).waive(self.undefined(**problem.arguments))
            for place, exact in enumerate(problem.outputs)
        ]

    def describe(self, profile: Profile) -> str:
        return "exact: the same bits, and any NaN for a NaN"


EXACT = Exact()
EXACT_WITH_ANY_ZERO = Exact(any_zero=lambda **arguments: True)


class Numerical:
    """A rule that bounds rounding errors. Integers have none, so they must be exact."""

    def claims(self, problem: Problem) -> list[Claim]:
        return [self.bound(problem)] if is_inexact(problem.dtype) else EXACT.claims(problem)

    def bound(self, problem: Problem) -> Claim:
        raise NotImplementedError


@dataclass(frozen=True)
class Either:
    """`usual`, or `other` for the calls where `applies`; `when` says that in words."""

    usual: Rule
    when: str
    applies: Callable[[Problem], bool]
    other: Rule
    by_values: bool = False  # `applies` reads elements, so one can change the rule of the others

    def claims(self, problem: Problem) -> list[Claim]:
        return (self.other if self.applies(problem) else self.usual).claims(problem)

    def describe(self, profile: Profile) -> str:
        usual, other = self.usual.describe(profile), self.other.describe(profile)
        return usual if usual == other else f"{usual}; {self.when}, {other}"


@dataclass(frozen=True)
class NotNegative:
    """For a sum of squares, whose bound may be larger than itself."""

    rule: Rule

    def claims(self, problem: Problem) -> list[Claim]:
        def not_negative(outputs: tuple[Array, ...]) -> Any:
            # An overflow is the other rule's to judge.
            return ~(outputs[0] < 0) | np.isinf(outputs[0])

        sign = holds("the result is not negative", problem.exact.shape, not_negative)
        return [*self.rule.claims(problem), sign]

    def describe(self, profile: Profile) -> str:
        return f"{self.rule.describe(profile)}, and not negative"


def if_complex(usual: Rule, other: Rule) -> Rule:
    return Either(usual, "if complex", lambda problem: is_complex(problem.dtype), other)
