"""The logarithm of the gamma function and its derivatives, in float64 and in long double.

SciPy's polygamma takes a step for each unit of a negative argument, so float64 is here too.
"""

import math
from fractions import Fraction
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import Array, DType
from opmatrix.opdb.special import pi, piecewise, sin_pi

_ASYMPTOTIC_START = 12  # from there, the terms below reach long double's precision
_ASYMPTOTIC_TERMS = 10
_TAYLOR_TERMS = 32


def is_pole(x: Array) -> Array:
    return np.asarray((x <= 0) & (np.floor(x) == x))


def lgamma(input: Array) -> Array:
    def reflected(x: Array) -> Any:
        return np.log(pi(x)) - np.log(np.abs(sin_pi(x))) - _lgamma_positive(1 - x)

    x = np.asarray(input)
    finite = piecewise(x, x < 0, reflected, _lgamma_positive)
    return np.where(is_pole(x) | np.isinf(x), np.inf, finite)


def digamma(x: Array) -> Array:
    """NaN at the poles, but for zero, whose sign tells from which side it is met."""
    x = np.asarray(x)
    return np.where(x == 0, -1 / x, np.where(is_pole(x), np.nan, -_zeta(1, x)))


def polygamma(n: int, input: Array) -> Any:
    if n < 0:
        raise ValueError("n is not negative")
    if n == 0:
        return digamma(input)
    factorial = np.arange(1, n + 1, dtype=input.dtype).prod()
    return (-1) ** (n + 1) * factorial * np.where(is_pole(input), np.inf, _zeta(n + 1, input))


def mvlgamma(input: Array, p: int) -> Any:
    if p < 1:
        raise ValueError("p is at least 1")
    return sum(lgamma(input - k / 2) for k in range(p)) + p * (p - 1) / 4 * np.log(pi(input))


@cache
def _bernoulli(n: int) -> Fraction:
    earlier = (math.comb(n + 1, k) * _bernoulli(k) for k in range(n))
    return -sum(earlier, Fraction()) / (n + 1) if n else Fraction(1)


@cache
def _corrections(order: int, dtype: DType) -> Array:
    """Euler and Maclaurin's coefficients for a sum of (x + k)^-order, the last first.

    Order 0 gives those of Stirling's series.
    """
    evens = range(2 * _ASYMPTOTIC_TERMS, 0, -2)
    return np.array(
        [
            dtype.type(_bernoulli(k).numerator)
            / _bernoulli(k).denominator
            * np.arange(max(order, 1), order + k - 1, dtype=dtype).prod()
            / math.factorial(k)
            for k in evens
        ]
    )


def _zeta(order: int, x: Array) -> Array:
    """Hurwitz's: the sum of (x + k)^-order. For order 1 that diverges, and this is -digamma."""
    positive = partial(_zeta_positive, order)

    def negative(x: Array) -> Any:
        before_zero = positive(np.ceil(x) - x) - positive(1 - x)
        return positive(x - np.floor(x)) + (-1) ** order * before_zero

    return piecewise(x, x < 0, negative, positive)


def _zeta_positive(order: int, x: Array) -> Any:
    def power(base: Array) -> Any:
        return reduce(np.multiply, [base] * order)

    far = x + _ASYMPTOTIC_START
    inverse = 1 / far
    total = power(inverse) * (0.5 + inverse * np.polyval(_corrections(order, x.dtype), inverse**2))
    total += -np.log(far) if order == 1 else inverse ** (order - 1) / (order - 1)
    for k in reversed(range(_ASYMPTOTIC_START)):
        total += power(1 / (x + k))
    return total


def _lgamma_positive(x: Array) -> Array:
    def stirling(x: Array) -> Any:
        series = np.polyval(_corrections(0, x.dtype), 1 / (x * x)) / x
        return (x - 0.5) * (np.log(x) - 1) + (np.log(2 * pi(x)) - 1) / 2 + series

    return piecewise(x, x < _ASYMPTOTIC_START, _lgamma_from_two, stirling)


def _lgamma_from_two(x: Array) -> Any:
    """Taylor's series about 2 and the recurrence, which keep both zeros accurate."""
    whole = np.rint(x)
    offset, product = x - whole, np.ones_like(x)
    for k in range(2, _ASYMPTOTIC_START):
        product = np.where(k < whole, product * (k + offset), product)
    logarithm = np.log(np.where(whole == 0, x, product))
    steps = np.where(whole < 2, -np.log1p(offset) - logarithm, logarithm)
    return offset * np.polyval(_taylor(x.dtype), offset) + steps


@cache
def _taylor(dtype: DType) -> Array:
    two = np.array([2], dtype)
    orders = range(_TAYLOR_TERMS, 0, -1)
    return np.concatenate([(-1) ** k * _zeta_positive(k, two) / k for k in orders])
