"""Rules for folds and scans that are no plain sum."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import FLOAT64, INT64, Array, is_complex, is_inexact
from opmatrix.opdb.formats import map_parts
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem, Sum
from opmatrix.opdb.rules.accumulated import Accumulated, additions
from opmatrix.opdb.rules.base import Numerical, Rule
from opmatrix.opdb.rules.bounded import MARGIN
from opmatrix.opdb.rules.limits import LIMITS
from opmatrix.opdb.rules.propagated import HALF_ULPS

COMPLEX_PRODUCT = 3  # roundings: sqrt(5) of them, normwise
_FARTHEST = 2**20  # an exponent past every format's range


def _log2_sizes(values: Array) -> Array:
    """Zero for what is zero or not finite."""
    fraction, exponent = np.frexp(np.abs(values))
    logarithm = np.log2(fraction.astype(FLOAT64)) + exponent
    return np.where(np.isfinite(logarithm), logarithm, 0)


def _times_power_of_two(values: Array, exponents: Array) -> Array:
    clipped = np.clip(exponents, -_FARTHEST, _FARTHEST).astype(np.intc)
    return map_parts(values, lambda part: np.ldexp(part, clipped))


def balanced(rows: Array, axis: int) -> tuple[Array, Callable[[Array], Array]]:
    """Factors whose running product stays near 1, and what restores its last values.

    So a reference's partial products do not overflow, even in the wide type.
    """
    if not (is_inexact(rows.dtype) and rows.size):
        return rows, lambda products: products
    running = np.rint(np.cumsum(_log2_sizes(rows), axis)).astype(INT64)

    def restore(products: Array) -> Array:
        return _times_power_of_two(products, running.take(range(-products.shape[axis], 0), axis))

    return _times_power_of_two(rows, -np.diff(running, axis=axis, prepend=0)), restore


def _totals(problem: Problem, adding: Callable[..., Sum], terms: Array) -> Array:
    """The sum of `terms` over the elements that each result depends on."""
    return adding(**{**problem.arguments, "input": np.asarray(terms, FLOAT64)}).value()


@dataclass(frozen=True)
class Multiplied(Numerical):
    """A product in any order. `adding` is the reference that sums where this one multiplies."""

    adding: Callable[..., Sum]

    def bound(self, problem: Problem) -> Claim:
        exact, fmt, accumulator = problem.exact, problem.format, problem.accumulator
        factors, in_parts = problem.arguments["input"], is_complex(problem.dtype)

        def total(terms: Array) -> Array:
            return _totals(problem, self.adding, terms)

        # However the products are grouped, each adds its rounding; but none by a power of two.
        rounds = (np.abs(np.frexp(factors.real)[0]) != 0.5) | (factors.imag != 0)
        roundings = total(rounds) * (COMPLEX_PRODUCT if in_parts else 1)
        relative = np.expm1(roundings * (accumulator.unit + problem.wide_unit))
        # The extreme partial products take every factor above 1, or every one below.
        sizes, slack = _log2_sizes(factors), np.log2(1 + relative) + in_parts + fmt.unit
        highest, lowest = total(np.maximum(sizes, 0)) + slack, total(np.minimum(sizes, 0)) - slack
        overflows = highest > accumulator.highest_exponent + 1
        underflows = lowest < accumulator.lowest_exponent + in_parts * accumulator.precision
        floor = np.log2(problem.underflow(accumulator)) + 2 * in_parts
        lost = total(sizes < 0) * np.exp2((floor + highest).astype(exact.real.dtype))
        allowed = relative * np.abs(exact) + np.where(underflows, lost, 0)
        final = 1 if problem.profile == "relaxed" or in_parts else 0.5
        settled = (total(factors == 0) > 0) | ~np.isfinite(exact)
        allowed = np.where(settled, 0, allowed + final * fmt.ulp(np.abs(exact) + allowed))
        infinite = total(np.isinf(factors)) > 0
        spoiled = overflows | (infinite & underflows)
        # Where no zero can meet it, a real overflow has the sign of the product.
        either = underflows | settled
        signs = [spoiled & (either | (sign * exact.real > 0)) for sign in (1, -1)]
        above, below = (spoiled, spoiled) if in_parts else signs
        claim = Claim(exact, problem.dtype, allowed, overflows=(above, below))
        invalid = total(np.isnan(factors)) > 0
        return claim.waive(~invalid & (infinite & in_parts | overflows & underflows))

    def describe(self, profile: Profile) -> str:
        return "within one rounding for each factor, in any order"


@dataclass(frozen=True)
class LogSummed(Numerical):
    """The logarithm of a sum of exponentials, by a shift or by `logaddexp` in any order."""

    adding: Callable[..., Sum]

    def bound(self, problem: Problem) -> Claim:
        exact, fmt, accumulator = problem.exact, problem.format, problem.accumulator
        count = np.maximum(_totals(problem, self.adding, problem.arguments["input"] > -np.inf), 1)
        one = np.ones(())
        functions = sum(
            LIMITS[name].allowed(accumulator, problem.profile, one, one) for name in ("exp", "log")
        )
        # A partial result z counts with the weight exp(z - y), and |z| exp(z - y) < |y| + 1.
        step = (accumulator.unit + problem.wide_unit) * (np.abs(exact) + 1) + MARGIN * functions
        allowed = additions(count, problem.profile) * step
        if problem.rounds_each_step:
            # The shift, the exponentials, their sum and its logarithm may each be held in 16 bits.
            allowed = allowed + 3 * fmt.unit * (1 + np.log(count))
        allowed = allowed + fmt.ulp(np.abs(exact) + allowed) / 2
        if problem.rounds_each_step:
            allowed = np.maximum(allowed, HALF_ULPS * fmt.ulp(exact))
        return Claim(exact, problem.dtype, np.where(np.isfinite(exact), allowed, 0))

    def describe(self, profile: Profile) -> str:
        return "one rounding of the result, one exp and one log for each element so far"


class Differenced(Numerical):
    """Differences of neighbours, taken `n` times over, each rounded to nearest."""

    def bound(self, problem: Problem) -> Claim:
        exact, fmt, arguments = problem.exact, problem.format, problem.arguments
        order, dim, in_parts = arguments["n"], arguments["dim"], is_complex(problem.dtype)
        if not (order and exact.size):
            return Claim(exact, problem.dtype, only=exact, any_zero=False)
        stage = fmt if problem.rounds_each_step else problem.accumulator
        ulps = 1 if problem.profile == "relaxed" or in_parts else 0.5
        level, carried = problem.evaluate(n=1), np.zeros(())
        overflowed: Any = False
        for _ in range(order - 1):
            size = np.abs(level) + carried
            error = carried + (ulps + problem.wide_unit / stage.unit) * stage.ulp(size)
            carried = _with_next(error + problem.flush * stage.smallest_normal, dim)
            overflowed = _with_next(overflowed | stage.overflows(size), dim)
            level = np.diff(level, axis=dim)
        last = (ulps + problem.wide_unit / fmt.unit) * fmt.ulp(np.abs(exact) + carried)
        allowed = np.where(np.isfinite(exact), carried + last, 0)
        any_zero = order > 1 or in_parts
        return Claim(exact, problem.dtype, allowed, None, any_zero, (overflowed, overflowed))

    def describe(self, profile: Profile) -> str:
        return "each of the n subtractions rounded to nearest"


def _with_next(values: Array, dim: int) -> Array:
    return np.asarray(np.delete(values, 0, dim) + np.delete(values, -1, dim))


@dataclass(frozen=True)
class WithMean:
    """A spread under its own rule, and beside it the mean, which may be a running one."""

    rule: Rule
    spread: Callable[..., Any]
    mean: Callable[..., Sum]

    def claims(self, problem: Problem) -> list[Claim]:
        arguments = {name: x for name, x in problem.arguments.items() if name != "correction"}
        averaging = replace(problem, reference=self.mean, arguments=arguments)
        mean = Accumulated().bound(averaging)
        # A running mean takes differences, which can overflow or be of two infinities.
        wild = ~(2 * np.abs(arguments["input"]) <= problem.accumulator.largest)
        spoiled = averaging.evaluate(input=wild * 1.0) > 0
        above, below = mean.overflows
        return [
            *self.rule.claims(replace(problem, reference=self.spread)),
            replace(
                mean,
                allowed=MARGIN * mean.allowed,
                overflows=(above | spoiled, below | spoiled),
                subject="mean",
                observe=itemgetter(1),
            ),
        ]

    def describe(self, profile: Profile) -> str:
        return f"{self.rule.describe(profile)}; the mean within twice the bound of `mean`"
