"""Rules for sums that are positive for real operands, and whose terms can cancel for complex ones.

Complex infinities and NaNs follow no agreed rules, so a result that meets one may be anything.
"""

import math
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.accumulated import additions
from opmatrix.opdb.rules.conditioned import ROUNDINGS
from opmatrix.opdb.rules.propagated import COMPLEX_FACTOR
from opmatrix.opdb.special import pi


def _unit(problem: Problem) -> float:
    return COMPLEX_FACTOR * (problem.format.unit + problem.wide_unit)


class ComplexLogSum:
    """The reference on real operands gives the number of terms, and bounds their sizes."""

    def claims(self, problem: Problem) -> list[Claim]:
        input, exact = problem.arguments["input"], problem.exact
        count = np.rint(np.exp(problem.evaluate(input=np.zeros_like(input.real))))
        magnitude = problem.evaluate(input=input.real)
        angle = problem.evaluate(input=np.where(np.isfinite(input), np.abs(input.imag), np.nan))
        # Each step of a fold rounds a partial result, and calls exp and log.
        step = np.abs(magnitude) + angle + math.pi + 2 * ROUNDINGS[problem.profile]
        error = additions(count, problem.profile) * step * _unit(problem)
        share = error * np.exp(magnitude - exact.real)
        turn = 2 * pi(exact.real)

        def unwound(outputs: tuple[Array, ...]) -> Any:
            turns = np.nan_to_num(np.rint((outputs[0].imag - exact.imag) / turn))
            return outputs[0] - 1j * turn * turns

        allowed = np.where(share < 1 / 2, share / (1 - share), np.where(count, np.inf, 0))
        return [Claim(exact, problem.dtype, allowed, observe=unwound)]

    def describe(self, profile: Profile) -> str:
        return "a few roundings for each element, times the sum's condition, on any branch of log"


class ComplexRootMeanSquare:
    """PyTorch squares the elements themselves, and not their moduli."""

    def claims(self, problem: Problem) -> list[Claim]:
        arguments, exact, fmt = problem.arguments, problem.exact, problem.format
        input, roundings = arguments["input"], ROUNDINGS[problem.profile]
        along = tuple(range(-np.size(arguments["normalized_shape"]), 0))
        count = math.prod(input.shape[axis] for axis in along)
        eps = 2 * fmt.unit if arguments["eps"] is None else arguments["eps"]
        total = np.square(np.abs(input)).sum(along, keepdims=True)
        mean = np.square(input).sum(along, keepdims=True) / count + eps
        steps = additions(count, problem.profile) + roundings
        moved = steps * (_unit(problem) * (total / count + abs(eps)) + problem.underflow(fmt))
        # The root changes sign across the negative axis.
        room = np.where(mean.real < 0, np.abs(mean.imag), np.abs(mean))
        weight = 1 if arguments["weight"] is None else np.abs(arguments["weight"])
        allowed = (moved / np.abs(mean) + 2 * roundings * _unit(problem)) * np.abs(exact)
        allowed = allowed + roundings * problem.underflow(fmt) * (1 + weight)
        sure = (2 * moved < room) & ~fmt.overflows(4 * total) & ~fmt.overflows(4 * np.abs(exact))
        return [Claim(exact, problem.dtype, np.where(sure & np.isfinite(exact), allowed, np.inf))]

    def describe(self, profile: Profile) -> str:
        return "the roundings of a sum of squares, over what is left of it once they cancel"
