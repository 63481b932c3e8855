"""Rules for operators that pick or rearrange elements by their order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Claim, holds
from opmatrix.opdb.dtypes import INT64, Array
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import EXACT_WITH_ANY_ZERO

Outputs = tuple[Array, ...]

RANK_ROUNDINGS = 3  # of q, of the count and of their product
BLEND_ROUNDINGS = 4  # (1 - w) a + w b is the longest of the usual formulas


def _tied(problem: Problem, first: Array, second: Array) -> Array:
    """Where no comparison that the backend can make tells them apart."""
    tied = (first == second) | (np.isnan(first) & np.isnan(second))
    if problem.flush:
        tied = tied | (np.maximum(np.abs(first), np.abs(second)) < problem.format.smallest_normal)
    return np.asarray(tied)


def _rows(problem: Problem) -> Array:
    return np.moveaxis(np.atleast_1d(problem.arguments["input"]), problem.arguments["dim"], -1)


def _at(problem: Problem, indices: Array) -> Array:
    """The elements that `indices` lead to, whether or not those keep the dimension."""
    source, dim = np.atleast_1d(problem.arguments["input"]), problem.arguments["dim"]
    kept = indices if indices.ndim == source.ndim else np.expand_dims(indices, dim)
    inside = np.clip(kept, 0, source.shape[dim] - 1)
    return np.take_along_axis(source, inside, dim).reshape(indices.shape)


@dataclass(frozen=True)
class Selection:
    """Exact values, each with the index of any element that has it.

    A `running` one may not look ahead.
    """

    running: bool = False

    def claims(self, problem: Problem) -> list[Claim]:
        exact = problem.exact
        values = Claim(exact, problem.dtype, only=exact, subject="values")
        if len(problem.outputs) == 1:
            return [replace(values, subject="result")]
        rows = _rows(problem)
        last: Any = rows.shape[-1] - 1
        if self.running:
            places = np.broadcast_to(np.arange(rows.shape[-1]), rows.shape)
            last = np.moveaxis(places, -1, problem.arguments["dim"]).reshape(exact.shape)
        return [
            values,
            holds("indices are in range", exact.shape, lambda x: (x[1] >= 0) & (x[1] <= last)),
            holds(
                "indices lead to the values",
                exact.shape,
                lambda outputs: _tied(problem, _at(problem, outputs[1]), outputs[0]),
            ),
        ]

    def describe(self, profile: Profile) -> str:
        return "exact values, and the index of any element that has each"


class MostFrequent:
    """Any of the commonest values. PyTorch does not say whether NaNs count as one value."""

    def claims(self, problem: Problem) -> list[Claim]:
        exact, rows = problem.exact, _rows(problem)

        def count(values: Array) -> Any:
            return _tied(problem, rows, values.reshape(*rows.shape[:-1], 1)).sum(-1)

        def as_good(outputs: Outputs) -> Array:
            common = (count(outputs[0]) >= count(exact)).reshape(exact.shape)
            return np.where(common, exact, outputs[0])

        values, *indices = Selection().claims(problem)
        invalid = np.asarray(np.isnan(rows).any(-1)).reshape(exact.shape)
        return [x.waive(invalid) for x in (replace(values, observe=as_good), *indices)]

    def describe(self, profile: Profile) -> str:
        return "any of the commonest values, and the index of any element that has it"


class SortingOrder:
    """Distinct indices that put the input in order. Ties may come in any order unless stable."""

    def claims(self, problem: Problem) -> list[Claim]:
        exact, dim = problem.exact, problem.arguments["dim"]
        if problem.arguments["stable"]:
            return [Claim(exact, INT64)]
        every = np.sort(np.atleast_1d(exact), dim)

        def as_good(outputs: Outputs) -> Array:
            tied = _tied(problem, _at(problem, outputs[0]), _at(problem, exact))
            return np.where(tied, exact, outputs[0])

        def distinct(outputs: Outputs) -> Any:
            return (np.sort(np.atleast_1d(outputs[0]), dim) == every).reshape(exact.shape)

        return [
            Claim(exact, INT64, observe=as_good),
            holds("indices are distinct and in range", exact.shape, distinct),
        ]

    def describe(self, profile: Profile) -> str:
        return "any distinct indices that put the input in order, unless the sort is stable"


class SortedColumns:
    """Exact values. Zeros may come in any order, but keep their signs."""

    def claims(self, problem: Problem) -> list[Claim]:
        claims = EXACT_WITH_ANY_ZERO.claims(problem)
        if problem.flush:
            return claims

        def minus_zeros(values: Array) -> Any:
            return np.atleast_1d((values == 0) & np.signbit(values)).sum(0)

        wanted = minus_zeros(problem.exact)
        kept = holds("zeros keep their signs", wanted.shape, lambda x: minus_zeros(x[0]) == wanted)
        return [*claims, kept]

    def describe(self, profile: Profile) -> str:
        return "exact values, with zeros of either sign in any order"


@dataclass(frozen=True)
class Quantile:
    """Any quantile at a rank that is right to rounding. `ranks(**arguments)` gives the exact."""

    ranks: Callable[..., Array]

    def claims(self, problem: Problem) -> list[Claim]:
        exact, fmt, arguments = problem.exact, problem.format, problem.arguments
        q, ranks = np.asarray(arguments["q"], exact.dtype), self.ranks(**arguments)
        held = (fmt.round(q) == q).reshape(q.shape + (1,) * (exact.ndim - q.ndim))
        unrounded = held & (fmt.round(ranks) == ranks)

        def shifted(roundings: int, **changes: Any) -> Array:
            near = np.minimum(q * (1 + roundings * q.dtype.type(fmt.unit)), 1)
            moved = problem.evaluate(q=near, **changes)
            return np.where(unrounded, problem.evaluate(**changes) if changes else exact, moved)

        most = RANK_ROUNDINGS
        allowed: Any = np.zeros(exact.shape)
        overflows: Any = False
        if arguments["interpolation"] in ("linear", "midpoint"):
            spans = [(shifted(-most), shifted(most))]
            below = shifted(-most, interpolation="lower")
            ends = np.abs(below) + np.abs(shifted(most, interpolation="higher"))
            allowed = BLEND_ROUNDINGS * (fmt.unit * ends + problem.underflow(fmt))
            # Beside an infinity, the limit and the defining formula disagree.
            allowed, overflows = np.where(np.isinf(ends), np.inf, allowed), ends > fmt.largest
        else:  # an element, and nothing between two
            spans = [(x, x) for x in map(shifted, range(-most, most + 1))]
            if problem.flush:  # subnormals may be sorted in any order
                allowed = 2 * fmt.smallest_normal * (np.abs(exact) < fmt.smallest_normal)
        allowed = np.where(np.isnan(allowed), 0, allowed)

        def observe(outputs: tuple[Array, ...]) -> Array:
            got = outputs[0]
            inside = [(low - allowed <= got) & (got <= high + allowed) for low, high in spans]
            at_a_near_rank = np.any(inside, 0) & (np.abs(got - exact) > allowed)
            return np.where(at_a_near_rank, exact, got)

        return [
            Claim(exact, problem.dtype, allowed, overflows=(overflows, overflows), observe=observe)
        ]

    def describe(self, profile: Profile) -> str:
        return f"the quantile at any rank within {RANK_ROUNDINGS} roundings of the exact one"
