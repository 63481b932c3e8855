"""Operations written in the language itself, for an emitter to choose as its `substitutes`."""

import math

from opmatrix.runners.backends.expressions.emitting import Substitutes
from opmatrix.runners.backends.expressions.nodes import (
    Expr,
    Type,
    apply,
    bitcast,
    constant,
    equal,
    select,
)
from opmatrix.runners.backends.expressions.polynomials import (
    ERF,
    ERFC,
    LOG,
    fast_exp,
    fast_log,
    horner,
    power_of_two,
    reduced_exp,
)


def _bits(x: Expr) -> Expr:
    return bitcast(x, Type(f"int{x.type.bits}"))


def _magnitude_bits(x: Expr) -> Expr:
    return _bits(x) & ((1 << x.type.bits - 1) - 1)


def _abs(x: Expr) -> Expr:
    return bitcast(_magnitude_bits(x), x.type) if x.type.is_float else select(x < 0, -x, x)


def _copysign(x: Expr, sign: Expr) -> Expr:
    return bitcast(_magnitude_bits(x) | (_bits(sign) & -(2 ** (x.type.bits - 1))), x.type)


def _isnan(x: Expr) -> Expr:
    """By its bits, since a shader compiler may take `x != x` for false."""
    return _magnitude_bits(x) > _bits(constant(math.inf, x.type))


def _first_if(wins: Expr, a: Expr, b: Expr) -> Expr:
    return select(wins | apply("isnan", a) if a.type.is_float else wins, a, b)


def _expm1(x: Expr) -> Expr:
    k, p = reduced_exp(x)
    scale = power_of_two(k)
    return _copysign(select(abs(x) < 16, scale * p + (scale - 1), fast_exp(x) - 1), x)


def _log1p(x: Expr) -> Expr:
    whole = 1 + x
    lost = select((whole > 0) & (whole < 2.0**24), (x - (whole - 1)) / whole, 0)
    near = x + x * x * horner(x, LOG)
    return select((x > -0.29) & (x < 0.41), near, fast_log(whole) + lost)


def _erfc(x: Expr) -> Expr:
    size = select(abs(x) > 11, 11, abs(x))
    t = 2 / (2 + size)
    # exp would magnify the rounding of the square, so a part with an exact square goes first.
    high = bitcast(_bits(size) & -4096, x.type)
    rest = t * horner(t - 0.5, ERFC) * fast_exp((high - size) * (high + size))
    tail = rest * fast_exp(-high * high)
    return select(x < 0, 2 - tail, tail)


def _erf(x: Expr) -> Expr:
    return select(abs(x) < 1, x * horner(x * x, ERF), _copysign(1 - _erfc(abs(x)), x))


def _pow(x: Expr, y: Expr) -> Expr:
    """From a `pow` that is defined only for a positive base."""
    whole = equal(apply("floor", y), y)
    odd = whole & ~equal(apply("floor", y * 0.5), y * 0.5)
    of_zero = select(y < 0, math.inf, select(y > 0, abs(x), y))
    size = select(equal(x, 0), of_zero, apply("pow", abs(x), y))
    rootless = (x < 0) & (x > -math.inf) & ~whole
    signed = select(rootless, math.nan, select(odd, _copysign(size, x), size))
    return select(equal(y, 0) | equal(x, 1), 1, signed)


# For every type. Each gives the exact result.
BITWISE: Substitutes = {
    "abs": _abs,
    "copysign": _copysign,
    "isnan": _isnan,
    "min": lambda a, b: _first_if(a < b, a, b),
    "max": lambda a, b: _first_if(a > b, a, b),
}
# For float32 only: what shading languages leave out of C's math library.
FLOAT32_FUNCTIONS: Substitutes = {
    "expm1": _expm1,
    "log1p": _log1p,
    "log10": lambda x: fast_log(x) * math.log10(math.e),
    "erf": _erf,
    "erfc": _erfc,
    "pow": _pow,
}
