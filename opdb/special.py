"""Special functions for the references. SciPy has them in float64, but not in long double."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cache, singledispatch
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import FLOAT64, Array, DType

_ERF_SERIES_END = 0.5  # beyond it, 1 - erf(x) would lose more than a bit
_FRACTION_START = 2  # the continued fraction is slow below it
_I0_SERIES_END = 30


def pi(like: Any) -> Any:
    """Pi, to the precision of the array `like`."""
    return 4 * np.arctan(like.dtype.type(1))


def scipy_special() -> Any:
    import scipy.special  # slow to load, and most operators do without

    return scipy.special


def piecewise(x: Array, near: Array, inner: Callable[..., Array], outer: Any) -> Array:
    result = np.empty_like(x)
    result[near], result[~near] = inner(x[near]), outer(x[~near])
    return result


@singledispatch
def erf(x: Any) -> Any:
    x = np.asarray(x)
    if x.dtype == FLOAT64:
        return scipy_special().erf(x)
    return piecewise(
        x, np.abs(x) < _ERF_SERIES_END, _erf_series, lambda x: np.copysign(1 - _erfc_tail(x), x)
    )


@singledispatch
def erfc(x: Any) -> Any:
    x = np.asarray(x)
    if x.dtype == FLOAT64:
        return scipy_special().erfc(x)

    def tails(x: Array) -> Array:
        tail = _erfc_tail(x)
        return np.asarray(np.where(x < 0, 2 - tail, tail))

    return piecewise(x, np.abs(x) < _ERF_SERIES_END, lambda x: 1 - _erf_series(x), tails)


def erfcx(x: Array) -> Any:
    """exp(x^2) erfc(x)."""
    x = np.asarray(x)
    if x.dtype == FLOAT64:
        return scipy_special().erfcx(x)
    tail = piecewise(np.asarray(np.abs(x)), np.abs(x) < _FRACTION_START, _erfcx_near, _erfcx_far)
    return np.where(x < 0, 2 * _exp_of_square(x, 1) - tail, tail)


def erfinv(x: Array) -> Any:
    """SciPy's, and for long double one step of Newton's method from there."""
    x = np.asarray(x)
    if x.dtype == FLOAT64:
        return np.copysign(scipy_special().erfinv(x), x)  # SciPy's loses the sign of zero

    def refined(start: Array, residual: Callable[[Array], Array]) -> Array:
        y = start.astype(x.dtype)
        return np.where(np.isfinite(y), y - residual(y) * np.exp(y * y) * np.sqrt(pi(y)) / 2, y)

    def central(x: Array) -> Array:
        return refined(scipy_special().erfinv(x.astype(FLOAT64)), lambda y: erf(y) - x)

    def tail(x: Array) -> Array:
        return refined(
            scipy_special().erfcinv((1 - x).astype(FLOAT64)), lambda y: (1 - x) - erfc(y)
        )

    size = np.asarray(np.abs(x))
    return np.copysign(piecewise(size, size < 0.5, central, tail), x)


def _erf_series(x: Array) -> Array:
    """2/sqrt(pi) exp(-x^2) sum(2^k x^(2k+1) / (2k+1)!!), whose terms have one sign."""
    square, total = x * x, np.ones_like(x)
    for k in range(15, 0, -1):
        total = 1 + total * (2 * square) / (2 * k + 1)
    return np.asarray(2 / np.sqrt(pi(x)) * np.exp(-square) * total * x)


def _erfc_tail(x: Array) -> Any:
    """erfc(|x|)."""
    x = np.abs(x)
    return _exp_of_square(x, -1) * piecewise(x, x < _FRACTION_START, _erfcx_near, _erfcx_far)


def _exp_of_square(x: Array, sign: int) -> Any:
    x = np.minimum(np.abs(x), 200)
    head = np.rint(x * 2**20) / 2**20  # its square is exact, so exp gets an exact argument
    return np.exp(sign * head * head) * np.exp(sign * (x - head) * (x + head))


def _denominators(x: Any, depth: int) -> Iterator[Any]:
    """Those of Laplace's continued fraction for erfcx, from the deepest to the first."""
    denominator = x
    for k in range(depth, 0, -1):
        denominator = x + (k / 2) / denominator
        yield denominator


def _erfcx_far(x: Array) -> Array:
    """The continued fraction converges faster the larger x is."""
    denominator, place = np.empty_like(x), np.digitize(np.fmin(x, 99).astype(FLOAT64), [4, 16])
    for band, depth in enumerate((90, 32, 10)):
        denominator[place == band] = deque(_denominators(x[place == band], depth), 1)[0]
    return np.asarray(1 / (denominator * np.sqrt(pi(x))))


def _erfcx_near(x: Array) -> Any:
    return np.polyval(_erfcx_taylor(x.dtype), _FRACTION_START - x) / np.sqrt(pi(x))


@cache
def _erfcx_taylor(dtype: DType) -> Array:
    """Leftward from the fraction's start, each coefficient is the last over a denominator."""
    denominators = np.array(list(_denominators(dtype.type(_FRACTION_START), 400)))[::-1]
    return np.cumprod(1 / denominators[:52])[::-1]


def i0(x: Array) -> Array:
    x = np.abs(np.asarray(x))
    x = np.asarray(np.minimum(x, 20_000))  # past overflow even in long double
    if x.dtype == FLOAT64:
        return np.asarray(scipy_special().i0e(x) * np.exp(x / 2) * np.exp(x / 2))
    return piecewise(x, x < _I0_SERIES_END, _i0_series, lambda x: np.exp(x) * _i0e_asymptotic(x))


def i0e(x: Array) -> Any:
    """exp(-|x|) i0(x)."""
    x = np.asarray(np.abs(x))
    if x.dtype == FLOAT64:
        return scipy_special().i0e(x)
    return piecewise(x, x < _I0_SERIES_END, lambda x: np.exp(-x) * _i0_series(x), _i0e_asymptotic)


def _i0_series(x: Array) -> Array:
    quarter_square, total = x * x / 4, np.ones_like(x)
    for k in range(56, 0, -1):
        total = 1 + total * quarter_square / (k * k)
    return total


def _i0e_asymptotic(x: Array) -> Array:
    total = np.ones_like(x)
    for k in range(26, 0, -1):
        total = 1 + total * (2 * k - 1) ** 2 / (8 * k * x)
    return np.asarray(total / np.sqrt(2 * pi(x) * x))


def sin_pi(x: Array) -> Any:
    """sin(pi x), with whole turns taken out exactly."""
    whole = np.rint(x)
    return np.where(np.rint(whole / 2) * 2 == whole, 1, -1) * np.sin(pi(x) * (x - whole))
