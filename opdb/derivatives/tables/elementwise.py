"""The slopes of elementwise operators, each by a formula that does not cancel."""

from collections.abc import Iterable, Iterator
from dataclasses import fields
from typing import Any

import numpy as np

from opmatrix.opdb import special
from opmatrix.opdb.derivatives.method import Method
from opmatrix.opdb.derivatives.pointwise import Memberwise, Planar, Pointwise, Stepped
from opmatrix.opdb.derivatives.tables import each
from opmatrix.opdb.drafts import Draft
from opmatrix.opdb.dtypes import INEXACT, Array, DType, is_complex
from opmatrix.opdb.families.activation import logsigmoid
from opmatrix.opdb.families.unary import sigmoid
from opmatrix.opdb.families.unary_special import ndtr
from opmatrix.opdb.special import pi
from opmatrix.opdb.special_gamma import digamma, polygamma

_BESSEL_SERIES_END = 30
_SINC_SERIES_END = 0.25


def step(x: Any) -> Any:
    return np.heaviside(x, 0.5)


def between(low: Any, x: Any, high: Any) -> Any:
    return step(x - low) * step(high - x)


def _log(number: int, like: Array) -> Any:
    return np.log(like.real.dtype.type(number))


def _gauss(x: Array) -> Any:
    """The slope of erf."""
    return 2 / np.sqrt(pi(x)) * np.exp(-x * x)


def _density(x: Array) -> Any:
    return np.exp(-x * x / 2) / np.sqrt(2 * pi(x))


def _bell(x: Array) -> Any:
    """The slope of sigmoid."""
    return sigmoid(x) * sigmoid(-x)


def _sech_squared(x: Array) -> Any:
    return 4 * _bell(2 * x)


def _over_root(x: Array) -> Any:
    """1 / sqrt(1 - x * x), on the principal branch."""
    return 1 / np.sqrt(1 - x) / np.sqrt(1 + x)


def _asinh(x: Array) -> Any:
    return _over_root(1j * x) if is_complex(x.dtype) else 1 / np.hypot(x, 1)


def _atan(x: Array) -> Any:
    return 1 / (1 + 1j * x) / (1 - 1j * x) if is_complex(x.dtype) else np.hypot(x, 1) ** -2


def _direction(x: Array) -> Any:
    return np.where(x == 0, 0, x / np.abs(x))


def _sgn(x: Array) -> Planar:
    turn = 1j * x / np.abs(x) if is_complex(x.dtype) else 0
    return Planar(*(turn * slope for slope in _angle(x)))


def _angle(x: Array) -> Planar:
    size = np.abs(x) if is_complex(x.dtype) else np.inf
    return Planar(-x.imag / size / size, x.real / size / size)


def _sinc(x: Array) -> Any:
    angle, series = pi(x.real) * x, np.zeros_like(x)
    for k in range(14, 0, -1):
        series = (series * -angle * angle + 2 * k) / (2 * k * (2 * k + 1))
    far = (np.cos(angle) - np.sin(angle) / angle) / x
    return np.where(np.abs(x) < _SINC_SERIES_END, -pi(x.real) * angle * series, far)


def _i0e(x: Array) -> Any:
    """exp(-|x|) (i1 - sign(x) i0), with the two asymptotic series subtracted term by term."""
    size = np.abs(x)
    near, series = np.minimum(size, _BESSEL_SERIES_END), np.ones_like(size)
    for k in range(56, 0, -1):
        series = 1 + series * near * near / (4 * k * (k + 1))
    zeroth, first, gap = np.ones_like(size), np.ones_like(size), np.zeros_like(size)
    for k in range(1, 27):
        zeroth = zeroth * (2 * k - 1) ** 2 / (8 * k * size)
        first = first * ((2 * k - 1) ** 2 - 4) / (8 * k * size)
        gap = gap + (first - zeroth)
    inner = np.exp(-near) * near / 2 * series - special.i0e(near)
    return np.sign(x) * np.where(size < _BESSEL_SERIES_END, inner, gap / np.sqrt(2 * pi(x) * size))


def _i1(x: Array) -> Any:
    small = x / 2 * np.polyval([1 / x.dtype.type(k) for k in (9216, 192, 8, 1)], x * x)
    far = (_i0e(x) + np.sign(x) * special.i0e(x)) * np.exp(np.abs(x) / 2) * np.exp(np.abs(x) / 2)
    return np.where(np.abs(x) < 2.0**-6, small, far)


def _hazard(x: Array) -> Any:
    """The slope of log_ndtr."""
    return np.sqrt(2 / pi(x)) / special.erfcx(-x * np.sqrt(x.dtype.type(0.5)))


def _logit(x: Array, eps: float | None) -> Any:
    inside = 1 if eps is None else between(eps, x, 1 - x.dtype.type(eps))
    return np.where(inside == 0, 0, inside / x / (1 - x))


def _gamma_terms(order: int, x: Array) -> Any:
    """The usual methods recur down from further out, and reflect a negative argument."""
    reflected = np.abs(polygamma(order, np.asarray(x - np.floor(x)))) * (x < 0)
    return np.abs(polygamma(order, np.asarray(np.abs(x) + 10))) + np.nan_to_num(reflected)


def _cubic(x: Array) -> tuple[Any, Any]:
    """Twice the argument of gelu's tanh, and its slope."""
    scale, weight = 2 * np.sqrt(2 / pi(x)), x.dtype.type("0.044715")
    return scale * x * (1 + weight * x * x), scale * (1 + 3 * weight * x * x)


def _gelu(x: Array, approximate: str) -> Any:
    if approximate == "none":
        return ndtr(x) + x * _density(x)
    inner, slope = _cubic(x)
    return sigmoid(inner) + x * slope * _bell(inner)


def _saturating(x: Array, gain: Any, tail: Array) -> Any:
    """The rounding of a gate near 1, times `gain`.

    Once the gate is 1 in every format, only `tail` is lost, which is counted in float64's ULP.
    """
    return np.abs(gain) * np.where(np.abs(tail) > 2.0**-60, 1, np.abs(tail) * 2.0**52)


def _gelu_terms(y: Array, x: Array, approximate: str) -> Any:
    """1 + erf and 1 + tanh cancel, and so does 1 - tanh * tanh."""
    inner, slope = _cubic(x)
    return 0.5 + (approximate == "tanh") * _saturating(x, x * slope / 8, _bell(inner))


def _mish(x: Array) -> Any:
    soft = -logsigmoid(-x)
    return np.tanh(soft) + x * _sech_squared(soft) * sigmoid(x)


def _softplus(x: Array, beta: float, threshold: float) -> Any:
    return np.where(x * beta > threshold, 1, sigmoid(x * beta))


def _elu(x: Array, gain: Any, rate: Any = 1) -> Any:
    return step(x) + step(-x) * gain * np.exp(np.minimum(x, 0) * rate)


def _selu(x: Array) -> Any:
    scale, alpha = map(x.dtype.type, ("1.0507009873554804934193", "1.6732632423543772848170"))
    return scale * _elu(x, alpha)


def _powers(x: Array, y: Array) -> tuple[Any, ...]:
    return tuple(
        np.exp(k * np.log(x)) if is_complex(x.dtype) else np.power(x, k) for k in (y - 1, y)
    )


def _pow(x: Array, y: Array) -> tuple[Any, Any]:
    lower, power = _powers(x, y)
    return np.where(y == 0, 0, y * lower), power * np.log(x)


def _div(x: Array, y: Array, rounding_mode: str | None) -> tuple[Any, Any]:
    return (0, 0) if rounding_mode else (1 / y, -x / y / y)


def _atan2(y: Array, x: Array) -> tuple[Any, Any]:
    radius = np.hypot(x, y)
    return x / radius / radius, -y / radius / radius


def _clamp(x: Array, low: Any, high: Any) -> tuple[Any, Any, Any]:
    low, high = (-np.inf if low is None else low), (np.inf if high is None else high)
    shares = between(low, x, high), between(x, low, high), step(np.maximum(x, low) - high)
    first, second, third = (np.where((x == low) & (x == high), 0.5, share) for share in shares)
    return first, second, third


def _larger(x: Array, y: Array) -> tuple[Any, Any]:
    return step(x - y), step(y - x)


def _of_result(y: Array, *arguments: Any) -> Any:
    return y


def _unwrapped(result: Array, x: Array, y: Array) -> Any:
    """For exp(x - result): a complex result has lost the whole turns of the larger operand."""
    return np.abs(result) + np.abs(np.where(x.real > y.real, x.imag, y.imag))


def _result_squared(y: Array, *arguments: Any) -> Any:
    return y * y


def _result_below_zero(y: Array, x: Array, *others: Any) -> Any:
    """The slope there is the result plus a constant."""
    return y * (x < 0)


def _between_floats(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """Autograd has no float8."""
    return (draft for draft in drafts if draft.arguments.get("dtype", dtype) in INEXACT)


def _scalars(name: str, *values: float) -> list[dict[str, float]]:
    return [{name: value} for value in values]


def _constant(*slopes: Any) -> Pointwise:
    return Pointwise(lambda *arguments: slopes if slopes[1:] else slopes[0], direct=True)


_STAIRS = Pointwise(lambda *arguments: 0)
_POWER = Pointwise(
    _pow,
    factor=lambda result, x, y: _powers(x, y),
    variants=_scalars("exponent", 2, 3, 0.5, -1, -0.5, 0, 1.7),
)
_LENGTHS = ("large", "small")
_LARGER = Pointwise(_larger, share=True)
_SMALLER = Pointwise(lambda x, y: _larger(y, x), share=True)

_UNARY: dict[str, Method] = {
    **each(_STAIRS, "sign floor ceil round trunc"),
    "frac": Pointwise(lambda x: 1),
    "frexp": Stepped(lambda x: np.ldexp(np.ones_like(x), -np.frexp(x)[1])),
    "neg": _constant(-1),
    **each(_constant(0), "fill zero_"),
    **each(Pointwise(lambda x, *options: 1, direct=True, cases=_between_floats), "to float"),
    "conj": _constant(Planar(1, -1j)),
    "nan_to_num": _constant(1),
    "deg2rad": Pointwise(lambda x: pi(x) / 180, direct=True),
    "rad2deg": Pointwise(lambda x: 180 / pi(x), direct=True),
    "abs": Pointwise(lambda x: Planar(_direction(x).real, _direction(x).imag)),
    "sgn": Pointwise(_sgn, lambda y, x: is_complex(x.dtype) and 1 / x),
    "angle": Pointwise(_angle),
    "exp": Pointwise(np.exp, direct=True),
    "exp2": Pointwise(lambda x: np.exp2(x) * _log(2, x)),
    "expm1": Pointwise(np.exp, _of_result, direct=True),
    "log": Pointwise(lambda x: 1 / x),
    "log2": Pointwise(lambda x: 1 / x / _log(2, x)),
    "log10": Pointwise(lambda x: 1 / x / _log(10, x)),
    "log1p": Pointwise(lambda x: 1 / (1 + x)),
    "sqrt": Pointwise(lambda x: 0.5 / np.sqrt(x)),
    "rsqrt": Pointwise(lambda x: -0.5 / np.sqrt(x) / x, gain=lambda y, x: 1),
    "reciprocal": Pointwise(lambda x: -1 / x / x),
    "square": Pointwise(lambda x: 2 * x, direct=True),
    "sin": Pointwise(np.cos, direct=True),
    "cos": Pointwise(lambda x: -np.sin(x), direct=True),
    "tan": Pointwise(
        lambda x: _sech_squared(1j * x) if is_complex(x.dtype) else np.cos(x) ** -2, _result_squared
    ),
    "asin": Pointwise(_over_root),
    "acos": Pointwise(lambda x: -_over_root(x)),
    "atan": Pointwise(_atan),
    "sinh": Pointwise(np.cosh, direct=True),
    "cosh": Pointwise(np.sinh, direct=True),
    "tanh": Pointwise(_sech_squared, _result_squared),
    "asinh": Pointwise(_asinh),
    "acosh": Pointwise(lambda x: 1 / np.sqrt(x - 1) / np.sqrt(x + 1)),
    "atanh": Pointwise(lambda x: 1 / (1 - x) / (1 + x)),
    "sigmoid": Pointwise(_bell, _result_squared),
    "erf": Pointwise(_gauss),
    "erfc": Pointwise(lambda x: -_gauss(x)),
    "erfinv": Pointwise(lambda x: 1 / _gauss(special.erfinv(x)), gain=_result_squared),
    "erfcx": Pointwise(lambda x: 2 * x * special.erfcx(x) - _gauss(x * 0), lambda y, x: 2 * x * y),
    "ndtr": Pointwise(_density),
    "log_ndtr": Pointwise(_hazard, gain=_of_result),
    "i0": Pointwise(_i1),
    "i0e": Pointwise(_i0e, _of_result),
    "lgamma": Pointwise(digamma, lambda y, x: _gamma_terms(0, x)),
    "digamma": Pointwise(lambda x: polygamma(1, x)),
    "polygamma": Pointwise(
        lambda n, x: polygamma(n + 1, x), lambda y, n, x: _gamma_terms(n + 1, x)
    ),
    "mvlgamma": Pointwise(
        lambda x, p: sum(digamma(x - k / 2) for k in range(p)),
        lambda y, x, p: sum(np.abs(digamma(x - k / 2)) + 1 for k in range(p)),
    ),
    "sinc": Pointwise(_sinc, lambda y, x: np.abs(y / x) + 3, lambda y, x: np.pi * x),
    "entr": Pointwise(lambda x: -1 - np.log(x), lambda y, x: 1),
    "logit": Pointwise(_logit),
}
_ACTIVATIONS: dict[str, Method] = {
    "relu": Pointwise(step),
    "leaky_relu": Pointwise(lambda x, slope: step(x) + slope * step(-x)),
    "threshold": Pointwise(lambda x, threshold, value: step(x - threshold)),
    "hardtanh": Pointwise(lambda x, low, high: between(low, x, high)),
    **each(Pointwise(lambda x, lambd: step(np.abs(x) - lambd)), "hardshrink softshrink"),
    "hardsigmoid": Pointwise(lambda x: between(-3, x, 3) / 6),
    "hardswish": Pointwise(lambda x: between(-3, x, 3) * (x / 3 + 0.5) + step(x - 3)),
    "gelu": Pointwise(_gelu, _gelu_terms),
    "silu": Pointwise(
        lambda x: sigmoid(x) + x * _bell(x),
        lambda y, x: np.abs(sigmoid(x)) + _saturating(x, y * sigmoid(x), _bell(x)),
        factor=lambda y, x: sigmoid(x),
    ),
    "mish": Pointwise(
        _mish,
        lambda y, x: sigmoid(x) + _saturating(x, y * sigmoid(x), _bell(2 * x)),
        factor=lambda y, x: sigmoid(x),
    ),
    "softplus": Pointwise(_softplus),
    "logsigmoid": Pointwise(lambda x: sigmoid(-x)),
    "elu": Pointwise(_elu, _result_below_zero),
    "celu": Pointwise(
        lambda x, alpha: _elu(x, 1, 1 / x.dtype.type(alpha)),
        lambda y, x, alpha: y / alpha * (x < 0),
    ),
    "selu": Pointwise(_selu, _result_below_zero),
}
_SEVERAL: dict[str, Method] = {
    "add": Pointwise(lambda x, y, alpha: (1, alpha), direct=True, variants=_scalars("other", 2.5)),
    "sub": Pointwise(lambda x, y, alpha: (1, -alpha), direct=True),
    "rsub": Pointwise(lambda x, y, alpha: (-alpha, 1), direct=True),
    "mul": Pointwise(lambda x, y: (y, x), direct=True, variants=_scalars("other", -2.5)),
    "div": Pointwise(_div, variants=_scalars("other", 3)),
    "floor_divide": Pointwise(lambda x, y: (0, 0)),
    "remainder": Stepped(lambda x, y: (1, -np.floor(x / y))),
    "fmod": Stepped(lambda x, y: (1, -np.trunc(x / y))),
    **each(_POWER, "pow float_power"),
    "atan2": Pointwise(_atan2, fills=_LENGTHS),
    "hypot": Pointwise(lambda x, y: (x / np.hypot(x, y), y / np.hypot(x, y)), fills=_LENGTHS),
    "copysign": Pointwise(lambda x, y: (np.sign(x) * np.copysign(1, y), 0)),
    **each(_LARGER, "maximum fmax clamp_min"),
    **each(_SMALLER, "minimum fmin clamp_max"),
    "logaddexp": Pointwise(
        lambda x, y: (sigmoid(x - y), sigmoid(y - x)), gain=_unwrapped, fills=["ordinary.6"]
    ),
    "logaddexp2": Pointwise(
        lambda x, y: (sigmoid((x - y) * _log(2, x)), sigmoid((y - x) * _log(2, x))),
        gain=_of_result,
        fills=["ordinary.6"],
    ),
    "xlogy": Pointwise(lambda x, y: (np.log(y), x / y)),
    "complex": _constant(1, 1j),
    "polar": Pointwise(lambda r, angle: (np.exp(1j * angle), 1j * r * np.exp(1j * angle))),
    "ldexp": Pointwise(lambda x, n: (np.exp2(n), x * np.exp2(n) * _log(2, x))),
    "nextafter": Pointwise(lambda x, y: (np.where(x == y, np.nan, 1), 0), direct=True),
    "where": Pointwise(lambda condition, x, y: (condition * 1.0, ~condition * 1.0), direct=True),
    "clamp": Pointwise(_clamp),
    "lerp": Pointwise(lambda start, end, weight: (1 - weight, weight, end - start)),
    "addcmul": Pointwise(lambda x, a, b, value: (1, value * b, value * a), direct=True),
    "addcdiv": Pointwise(lambda x, a, b, value: (1, value / b, -value * a / b / b)),
}
_LISTS: dict[str, Method] = {
    f"_foreach_{name}": Memberwise(**{x.name: getattr(method, x.name) for x in fields(method)})
    for name, method in _UNARY.items()
}

METHODS = _UNARY | _ACTIVATIONS | _SEVERAL | _LISTS
