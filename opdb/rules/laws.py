"""The distributions of the random operators: a valid draw, what is certain, and the quantiles."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Claim, holds
from opmatrix.opdb.dtypes import FLOAT32, HALVES, INT64, Array, DType, Shape, is_inexact
from opmatrix.opdb.formats import format_of, from_parts, narrow, widen
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.randomness import Quantiles
from opmatrix.opdb.special import scipy_special

FARTHEST = 10  # standard deviations; beyond them lies 1.5e-23 of a normal distribution
_GRAIN = 16  # roundings
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


class Law(ABC):
    """The joint distribution of one call's result."""

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """Of the uniform numbers that a draw takes."""

    @abstractmethod
    def draw(self, uniform: Array) -> Array:
        """The wide result that these numbers from [0, 1) stand for."""

    @abstractmethod
    def support(self, problem: Problem) -> Claim:
        """What holds of every draw."""

    @abstractmethod
    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        """`spare` is uniform too: it places a discrete draw, or stands in for a fixed element."""

    def variates(self, got: Array) -> Array:
        """One value for each uniform number."""
        return got

    def low_bits(self, got: Array) -> "tuple[Law, Array] | None":
        """The law and the values of a part of the draws that is too fine for their quantiles."""
        return None


def _grain(problem: Problem) -> float:
    """How far a generator's own resolution, and its functions, may move a quantile."""
    if problem.profile == "relaxed" and problem.dtype in HALVES:
        return 2 * problem.format.unit
    return _GRAIN * (problem.accumulator if is_inexact(problem.dtype) else format_of(FLOAT32)).unit


def _around(middle: Any, error: Any, random: Any, spare: Array) -> Quantiles:
    """Of a continuous draw, where `random`. A value stands for no more than its own interval."""
    middle = np.where(random, middle, spare).astype(np.float64)
    error = np.where(random, error, 0).astype(np.float64)
    atom = np.where(random, np.minimum(2 * error, 1), 1)
    return Quantiles(middle - error, middle + error, float(error.max(initial=0)), atom)


def _tossed(problem: Problem, p: Any, heads: Array, spare: Array) -> Quantiles:
    p, grain = np.asarray(p, np.float64), _grain(problem)
    middle = np.where(heads, p * spare, p + (1 - p) * spare)
    atom = np.minimum(np.maximum(p, 1 - p) + grain, 1)
    return Quantiles(middle - grain, middle + grain, grain, atom)


@dataclass(frozen=True, eq=False)
class Uniform(Law):
    size: Shape
    dtype: DType
    low: float = 0
    high: float = 1

    @property
    def shape(self) -> Shape:
        return self.size

    @property
    def _held_ends(self) -> Array:
        return widen(narrow([float(self.low), float(self.high)], self.dtype))

    def draw(self, uniform: Array) -> Array:
        values = widen(narrow(self.low + (self.high - self.low) * uniform, self.dtype))
        return np.where(values < self.high, values, self._held_ends[0])

    def support(self, problem: Problem) -> Claim:
        low = self._held_ends[0]

        def inside(outputs: tuple[Array, ...]) -> Any:
            got, flushed = outputs[0], problem.flush and abs(low) < problem.format.smallest_normal
            return (got >= self.low) & (got < self.high) | (got == low) | flushed & (got == 0)

        return holds(f"the draw lies in [{self.low}, {self.high})", self.size, inside)

    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        """A draw from [0, 1) may have one bit fewer than the dtype, and wrap from 1 to 0.

        Scaling it rounds the ends, the width, the product and the sum.
        """
        fmt, width = problem.format, self.high - self.low
        error = 2 * fmt.unit * width
        if (self.low, self.high) != (0, 1):
            moved = np.abs(self._held_ends - [self.low, self.high]).max()
            largest = max(abs(self.low), abs(self.high))
            error += moved + 2 * fmt.unit * width + 2 * fmt.unit * largest
            error += 2 * problem.underflow(fmt)
        scale = width or 1
        return _around((got - self.low) / scale, error / scale, error < width, spare)


@dataclass(frozen=True, eq=False)
class Normal(Law):
    mean: Array  # in the shape of the result
    std: Array

    @property
    def shape(self) -> Shape:
        return self.mean.shape

    def draw(self, uniform: Array) -> Array:
        standard = scipy_special().ndtri(np.clip(uniform, 2**-53, 1 - 2**-53))
        return np.asarray(self.mean + self.std * standard)

    def _slack(self, problem: Problem) -> Any:
        """The part of a draw's rounding error that does not grow with its distance."""
        return 2 * problem.format.unit * np.abs(self.mean) + 2 * problem.underflow(problem.format)

    def _in_range(self, problem: Problem) -> Any:
        return ~problem.format.overflows(np.abs(self.mean) + 2 * FARTHEST * self.std)

    def support(self, problem: Problem) -> Claim:
        def near(outputs: tuple[Array, ...]) -> Any:
            got, mean = outputs[0], self.mean
            tiny = problem.underflow(problem.format) * problem.flush
            reach = np.where(self.std == 0, tiny, FARTHEST * self.std + self._slack(problem))
            same = (got == mean) | np.isnan(got) & np.isnan(mean)
            return same | np.isfinite(mean) & (np.abs(got - mean) <= reach)

        claim = holds(f"the draw is within {FARTHEST} std of the mean", self.shape, near)
        finite = replace(self, mean=np.where(np.isfinite(self.mean), self.mean, 0))
        return claim.waive(~finite._in_range(problem))

    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        """A standard draw is rounded, then scaled by a rounded `std`, then added to `mean`."""
        random = (self.std > 0) & np.isfinite(self.mean) & self._in_range(problem)
        std = np.where(random, self.std, 1)
        relative, grain = 5 * problem.format.unit, _grain(problem)
        standard = np.asarray((got - self.mean) / std, np.float64)
        slack = np.asarray(self._slack(problem) / std, np.float64)
        error = relative * np.abs(standard) + slack
        # The density is below 0.4, and below 0.25 over the distance from the mean.
        blur = (0.25 * relative + 0.4 * slack) / (1 - relative) + grain
        return Quantiles(
            np.where(random, scipy_special().ndtr(standard - error) - grain, spare),
            np.where(random, scipy_special().ndtr(standard + error) + grain, spare),
            float(np.where(random, blur, 0).max(initial=0)),
            np.where(random, np.minimum(2 * blur, 1), 1),
        )


@dataclass(frozen=True, eq=False)
class Complex(Law):
    """Independent real and imaginary parts, which lie along the last axis of `parts`."""

    parts: Law

    @property
    def shape(self) -> Shape:
        return self.parts.shape

    def draw(self, uniform: Array) -> Array:
        drawn = self.parts.draw(uniform)
        return from_parts(drawn[..., 0], drawn[..., 1])

    def variates(self, got: Array) -> Array:
        return np.stack([got.real, got.imag], -1)

    def support(self, problem: Problem) -> Claim:
        each = self.parts.support(problem)

        def both(outputs: tuple[Array, ...]) -> Any:
            return each.observe((self.variates(outputs[0]),)).all(-1)

        return holds(f"in both parts, {each.subject}", self.shape[:-1], both)

    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        return self.parts.quantiles(problem, self.variates(got), spare)


@dataclass(frozen=True, eq=False)
class Bernoulli(Law):
    p: Array  # in the shape of the result
    wide: DType

    @property
    def shape(self) -> Shape:
        return self.p.shape

    def draw(self, uniform: Array) -> Array:
        return np.asarray(uniform < self.p).astype(self.wide)

    def support(self, problem: Problem) -> Claim:
        def possible(outputs: tuple[Array, ...]) -> Any:
            return (outputs[0] == 0) & (self.p < 1) | (outputs[0] == 1) & (self.p > 0)

        return holds("the draw is 0 or 1, and p if that is either", self.shape, possible)

    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        return _tossed(problem, self.p, got != 0, spare)


@dataclass(frozen=True, eq=False)
class Dropout(Law):
    input: Array
    p: float

    @property
    def shape(self) -> Shape:
        return self.input.shape

    @property
    def _kept(self) -> Array:
        if self.p in (0, 1):
            return np.zeros_like(self.input) if self.p else self.input
        return np.asarray(self.input / (1 - self.input.dtype.type(self.p)))

    def draw(self, uniform: Array) -> Array:
        return np.where(uniform < self.p, np.zeros_like(self.input), self._kept)

    def support(self, problem: Problem) -> Claim:
        kept = self._kept
        if self.p == 0:
            return Claim(kept, problem.dtype, only=kept, any_zero=False)

        def as_if_kept(outputs: tuple[Array, ...]) -> Array:
            """A mask may be multiplied in, and zero times an infinity is NaN."""
            got = outputs[0]
            dropped = (got == 0) | np.isnan(got) & ~np.isfinite(self.input)
            return np.where(dropped, widen(narrow(kept, problem.dtype)), got)

        if self.p == 1:
            return Claim(kept, problem.dtype, only=kept, observe=as_if_kept)
        # The rounding of p grows in 1 - p, which is then rounded, inverted and multiplied in.
        relative = problem.accumulator.unit * (7 + 1 / (1 - self.p))
        relative += problem.format.unit * (3 if problem.rounds_each_step else 1)
        allowed = relative * np.abs(kept) + problem.underflow(problem.format)
        allowed = np.where(np.isfinite(kept), allowed, 0)
        return Claim(kept, problem.dtype, allowed, subject="kept element", observe=as_if_kept)

    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        shows: Any = False
        if 0 < self.p < 1:
            size = np.abs(self.input)
            shows = np.isfinite(size) & (size >= problem.format.smallest_normal)
        return _tossed(problem, np.where(shows, self.p, 0), shows & (got == 0), spare)


@dataclass(frozen=True, eq=False)
class Slopes(Law):
    """Each element that is not positive is scaled by a uniform number from `lower` to `upper`."""

    input: Array
    lower: Any
    upper: Any
    largest: float  # of the arguments that they come from

    @property
    def shape(self) -> Shape:
        return self.input.shape

    def draw(self, uniform: Array) -> Array:
        slope = self.lower + (self.upper - self.lower) * uniform.astype(self.input.dtype)
        return np.where(self.input > 0, self.input, self.input * slope)

    def _slope_error(self, problem: Problem) -> Any:
        """With its product. A drawn slope has the errors of `Uniform`; a fixed one is a mean."""
        unit, width = problem.format.unit, self.upper - self.lower
        if width:
            return unit * (4 * width + 4 * self.largest)
        own = unit * abs(self.lower) * (2 if problem.rounds_each_step else 1)
        return own + 2 * problem.accumulator.unit * self.largest

    def support(self, problem: Problem) -> Claim:
        middle, x = self.draw(np.asarray(0.5)), self.input
        spread = (self.upper - self.lower) / 2 + self._slope_error(problem)
        allowed = np.abs(x) * spread + problem.underflow(problem.format)
        claim = Claim(middle, problem.dtype, np.where(np.isfinite(x) & (x < 0), allowed, 0))
        return claim.waive((x == -np.inf) & (self.lower <= 0 <= self.upper))

    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        fmt, x, width = problem.format, self.input, self.upper - self.lower
        error = self._slope_error(problem) + problem.underflow(fmt) / np.abs(x)
        random = (x < -fmt.smallest_normal) & (-x * self.largest < fmt.largest / 2)
        # Where underflow adds much, one element would blur the whole sample.
        random &= error < np.minimum(width, 2 * self._slope_error(problem))
        return _around((got / x - self.lower) / width, error / (width or 1), random, spare)


@dataclass(frozen=True, eq=False)
class Integers(Law):
    """From `low` to `high`, both included."""

    size: Shape
    dtype: DType
    low: int
    high: int

    @property
    def shape(self) -> Shape:
        return self.size

    @property
    def _count(self) -> int:
        return self.high - self.low + 1

    @property
    def _all_held(self) -> bool:
        """PyTorch warns that a float beyond its consecutive integers is not uniform."""
        return not is_inexact(self.dtype) or (
            max(-self.low, self.high) <= 2 ** format_of(self.dtype).precision
        )

    def draw(self, uniform: Array) -> Array:
        steps = (uniform * float(self._count)).astype(np.uint64)
        if self._count > 2**53:  # a float has no room for the low bits, so they are a hash of it
            steps ^= (uniform * 2.0**53).astype(np.uint64) * _GOLDEN >> np.uint64(53)
        steps = np.minimum(steps, np.uint64(self._count - 1))
        values = np.asarray(steps + np.uint64(self.low % 2**64)).view(np.int64)
        return widen(narrow(values, self.dtype))

    def support(self, problem: Problem) -> Claim:
        def inside(outputs: tuple[Array, ...]) -> Any:
            got = outputs[0].astype(np.longdouble)
            low, high = np.array([self.low, self.high], np.int64)
            return (low <= got) & (got <= high) & (got == np.floor(got))

        subject = f"the draw is a whole number from {self.low} to {self.high}"
        return holds(subject, self.size, inside).waive(not self._all_held)

    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        if not self._all_held:
            return Quantiles(spare, spare, 0, 1)
        steps = got.astype(np.int64).view(np.uint64) - np.uint64(self.low % 2**64)
        middle, error = (steps + spare) / float(self._count), 2.0**-51
        return Quantiles(middle - error, middle + error, error, 1 / self._count)

    def low_bits(self, got: Array) -> tuple[Law, Array] | None:
        if self._count < 2**48 or not self._all_held:  # else they are uniform to 1 in 2^40
            return None
        return Integers(self.size, INT64, 0, 255), got.astype(np.int64) & 255


@dataclass(frozen=True, eq=False)
class Permutation(Law):
    count: int
    dtype: DType

    @property
    def shape(self) -> Shape:
        return (self.count,)

    def draw(self, uniform: Array) -> Array:
        return widen(narrow(np.argsort(uniform, kind="stable"), self.dtype))

    def support(self, problem: Problem) -> Claim:
        def occurs(outputs: tuple[Array, ...]) -> Any:
            return np.isin(np.arange(self.count), outputs[0].astype(np.float64))

        return holds("each number below n is in the result", self.shape, occurs)

    def quantiles(self, problem: Problem, got: Array, spare: Array) -> Quantiles:
        """Independent numbers that are sorted, and then fairly shuffled, are independent again."""
        shuffled = np.sort(spare)[np.argsort(np.argsort(got))]
        # Given the elements before it, each is one of those that are left.
        atom = 1 / np.arange(self.count, 0, -1)
        return Quantiles(shuffled, shuffled, 0, atom)
