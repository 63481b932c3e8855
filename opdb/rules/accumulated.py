"""The rule for sums and sums of products, in whatever order they are added."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Claim, Mask
from opmatrix.opdb.dtypes import FLOAT32, FLOAT64, Array, is_complex
from opmatrix.opdb.formats import TF32, Format, format_of
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem, Sum
from opmatrix.opdb.rules.base import Numerical

STRICT_DEPTH = 4  # times log2(n): a tree over blocks that are summed in sequence


def additions(count: Any, profile: Profile) -> Any:
    """How many roundings one term may pass through in a sum of `count`."""
    if profile != "strict":
        return count
    return np.minimum(count, STRICT_DEPTH * np.log2(np.maximum(count, 2)))


@dataclass(frozen=True)
class Accumulated(Numerical):
    """`in_place` sums build up in the result's own dtype, as atomic additions must."""

    in_place: bool = False

    def bound(self, problem: Problem) -> Claim:
        exact, fmt, terms = problem.exact, problem.format, Terms(problem.returned)
        accumulator, roundings = self._accumulator(problem), self._roundings(problem, terms)
        relative = self.relative_error(problem, terms)
        staged = problem.rounds_each_step and terms.has_stages
        stage = fmt if staged else accumulator
        underflows = roundings * np.maximum(terms.coefficient, 1)
        allowed = relative * terms.magnitude + underflows * problem.underflow(accumulator)
        if terms.has_stages:
            allowed = allowed + terms.stage_underflow(stage, problem.underflow(stage))
        if problem.flush and terms.parts > 1:
            allowed = allowed + terms.flushed_sums_of_parts(fmt)
        if staged:
            allowed = allowed + terms.stage_roundings() * fmt.unit
        finite = np.isfinite(exact)
        final = 1 if problem.profile == "relaxed" or is_complex(exact.dtype) else 0.5
        allowed = np.where(finite, allowed + final * fmt.ulp(np.abs(exact) + allowed), 0)
        # The result of a first stage counts as a partial sum; the total before a mean does not.
        ceiling = stage if terms.sum.addend is not None else accumulator
        above, below = terms.overflows(ceiling, relative)
        spoiled = terms.factor_overflows(ceiling) | terms.factor_vanishes(stage, exact)
        return Claim(
            exact,
            problem.dtype,
            allowed,
            overflows=(above | spoiled, below | spoiled),
            scale=terms.magnitude / np.sqrt(np.maximum(terms.count, 1)),
        )

    def relative_error(self, problem: Problem, terms: "Terms") -> Any:
        """What the roundings may cost, as a share of the terms' magnitudes."""
        accumulator = self._accumulator(problem)
        relative = self._roundings(problem, terms) * (accumulator.unit + problem.wide_unit)
        if problem.profile != "relaxed" or not terms.multiplies:
            return np.where(terms.exact_in(accumulator), 0, relative)
        if problem.format == format_of(FLOAT32):
            return relative + 4 * TF32.unit  # two factors, each truncated
        return relative

    def _accumulator(self, problem: Problem) -> Format:
        in_place = self.in_place and problem.profile != "strict"
        return problem.format if in_place else problem.accumulator

    def _roundings(self, problem: Problem, terms: "Terms") -> Any:
        # Atomic additions cannot form a tree.
        roundings = terms.count if self.in_place else additions(terms.count, problem.profile)
        roundings = roundings + 2 * (terms.scaled + (terms.sum.addend is not None))
        if terms.multiplies and is_complex(problem.dtype):
            return 3 * (roundings + 3)  # enough for products by three multiplications
        if terms.multiplies and problem.format != problem.accumulator:
            return 2 * roundings  # matrix units truncate where adders round
        return roundings

    def describe(self, profile: Profile) -> str:
        count = f"{STRICT_DEPTH} log2(n)" if profile == "strict" and not self.in_place else "n"
        return f"within {count} roundings of the sum of the terms' magnitudes, in any order"


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


@dataclass(frozen=True)
class Terms:
    """The sizes and number of a sum's finite terms, for each element of the result."""

    sum: Sum

    @cached_property
    def factors(self) -> list[Array]:
        return [_finite(factor) for factor in self.sum.factors]

    @cached_property
    def addend(self) -> Array:
        return _finite(np.asarray(0.0) if self.sum.addend is None else self.sum.addend)

    @property
    def multiplies(self) -> bool:
        return len(self.factors) > 1

    @property
    def parts(self) -> int:
        """A complex product by three multiplications adds up each factor's two parts first."""
        return 2 if self.multiplies and is_complex(self.factors[0].dtype) else 1

    @property
    def scaled(self) -> bool:
        return self.sum.scale not in (1, -1) or self.sum.divisor is not None

    @property
    def has_stages(self) -> bool:
        return self.scaled or self.sum.addend is not None

    @cached_property
    def coefficient(self) -> Any:
        return abs(self.sum.scale) / np.abs(1 if self.sum.divisor is None else self.sum.divisor)

    @cached_property
    def bare_total(self) -> Array:
        return np.asarray(self.sum.form(*self.factors))

    @cached_property
    def bare_magnitude(self) -> Array:
        return np.asarray(self.sum.form(*map(np.abs, self.factors)))

    @cached_property
    def magnitude(self) -> Array:
        return np.asarray(self.coefficient * self.bare_magnitude + np.abs(self.addend))

    @cached_property
    def count(self) -> Array:
        """Adding zero is exact, so zeros are not counted, except that a running mean rounds."""
        averaged = self.sum.divisor is not None
        present = [np.asarray((factor != 0) | averaged, FLOAT64) for factor in self.factors]
        return np.asarray(self.sum.form(*present))

    def exact_in(self, accumulator: Format) -> Mask:
        """Where the terms are whole numbers so small that no order of adding them can round."""
        numbers = [*self.factors, self.addend, np.asarray(self.sum.scale) * 1.0]
        if self.sum.divisor is not None or any((np.rint(x) != x).any() for x in numbers):
            return False
        # Complex products may be formed from sums of parts, by three multiplications.
        room = 2.0**accumulator.precision / (4 if is_complex(self.factors[0].dtype) else 1)
        return np.asarray(self.magnitude <= room)

    def stage_roundings(self) -> Array:
        """The magnitudes that get rounded when the sum, its scaling and the addend are steps."""
        # Scaling rounds the coefficient and the product.
        total = (3 if self.scaled else 1) * self.coefficient * np.abs(self.bare_total)
        return np.asarray(total + 2 * np.abs(self.addend))

    def stage_underflow(self, stage: Format, floor: float) -> Any:
        """What underflow costs before the scaling, or in a factor that is scaled first."""
        lost = 1 + self.coefficient
        if self.scaled and self.multiplies:
            magnitudes = [np.abs(factor) for factor in self.factors]
            if self.parts == 1:
                lost = lost + self._terms_with(stage.is_subnormal, magnitudes)
            else:  # any of four products of parts may underflow, which larger factors absorb
                faint = stage.smallest_normal / stage.unit
                lost = lost + 4 * self._terms_with(lambda x: np.abs(x) < faint, magnitudes)
        return floor * lost

    def flushed_sums_of_parts(self, fmt: Format) -> Any:
        """What three multiplications lose where a factor's normal parts nearly cancel."""

        def cancels(factor: Array) -> Array:
            real, imaginary = np.abs(factor.real), np.abs(factor.imag)
            normal = np.minimum(real, imaginary) >= fmt.smallest_normal
            return np.asarray(normal & fmt.is_subnormal(real - imaginary))

        others = self._terms_with(cancels, [np.abs(factor) for factor in self.factors], scale=1)
        return 2 * fmt.smallest_normal * self.coefficient * others  # it enters both parts

    def factor_vanishes(self, stage: Format, exact: Array) -> Mask:
        """Where a factor that is scaled first can underflow to zero, and then meet an infinity."""
        if not (self.scaled and self.multiplies):
            return False
        infinite = [np.isinf(factor) * 1.0 for factor in self.sum.factors]
        return np.asarray(np.isinf(exact) & (self._terms_with(stage.is_subnormal, infinite) > 0))

    def factor_overflows(self, ceiling: Format) -> Mask:
        """Where a factor can overflow when it is scaled first, or when its parts are added."""
        if not (self.multiplies and (self.scaled or self.parts > 1)):
            return False
        ones = [np.ones(factor.shape) for factor in self.factors]
        return np.asarray(
            self._terms_with(lambda x: self.parts * np.abs(x) > ceiling.largest, ones) > 0
        )

    def overflows(self, ceiling: Format, relative: Any) -> tuple[Mask, Mask]:
        """Where a partial sum can pass the largest number, and where its negative."""
        gain = np.maximum(self.coefficient, 1) * (1 + relative + ceiling.unit * self.has_stages)
        either = gain * self.parts * self.bare_magnitude + np.abs(self.addend) > ceiling.largest
        if is_complex(self.factors[0].dtype) or not self.sum.scale or not either.any():
            return either, either
        # The largest partial sum takes every term of one sign and none of the other.
        divisor = 1 if self.sum.divisor is None else self.sum.divisor
        total = self.bare_total * np.sign(self.sum.scale * divisor)
        above, below = (
            gain * (self.bare_magnitude + sign * total) / 2 + np.maximum(sign * self.addend, 0)
            for sign in (1, -1)
        )
        return above > ceiling.largest, below > ceiling.largest

    def _terms_with(
        self, affected: Callable[[Array], Any], weights: list[Array], scale: complex | None = None
    ) -> Any:
        """The other factors' `weights`, summed over the terms with a scaled factor `affected`."""
        total: Any = 0
        for place, factor in enumerate(self.factors):
            marked = affected((self.sum.scale if scale is None else scale) * factor)
            if marked.any():
                others = [marked * 1.0 if at == place else x for at, x in enumerate(weights)]
                total = total + self.sum.form(*others)
        return total
