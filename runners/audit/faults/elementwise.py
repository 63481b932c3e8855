"""Shortcuts and slips in elementwise kernels."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb import dtypes as types
from opmatrix.opdb.dtypes import COMPLEXES, FLOATS, HALVES, INEXACT, INTEGERS, Array, DType
from opmatrix.opdb.formats import format_of, from_parts
from opmatrix.runners.audit import witnesses as shown
from opmatrix.runners.audit.faults.general import beyond_bound
from opmatrix.runners.audit.mutants import Fault, Outputs, Site, in_wide, in_working, only_if
from opmatrix.runners.audit.witnesses import NANS, SIGNED, ZEROS, Values, Witness, given

FULL = (types.FLOAT32, types.FLOAT64)
WIDE_RANGE = (types.BFLOAT16, *FULL)
SIGNED_REALS = (*INTEGERS[1:], *FLOATS)
_POINTWISE = (
    "family:unary relu gelu silu softplus logsigmoid mish elu celu selu leaky_relu"
    " hardsigmoid hardswish hardtanh hardshrink softshrink threshold"
)
# Stretches of the input where one piece of an approximation could be off.
_BANDS = ((2.0**-13, 2.0**-12), (0.625, 0.63), (-9.0, -8.9), (40.0, 41.0), (1024.0, 1100.0))


def at(values: Values, other: Values = (1,), **arguments: Any) -> tuple[Witness, ...]:
    return (Witness(values, other, arguments=arguments),)


def _near_zero(dtype: DType) -> list[float]:
    return [2.0**-10 / 3, 2.0**-22 * 3, 2.0**-60 * 3]


def _near_overflow(dtype: DType) -> list[float]:
    """Arguments whose exponentials are just inside the range, and just outside."""
    return [math.log(format_of(dtype).largest) + step for step in (-0.3, 0.3)]


def rounded(name: str, formula: Callable[..., Any], ops: str, *rest: Any) -> Fault:
    """A formula that is right on paper, and not in the working precision."""
    return Fault(name, in_working(formula), ops, *rest)


def wrong(name: str, formula: Callable[..., Any], ops: str, *rest: Any) -> Fault:
    return Fault(name, in_wide(formula), ops, *rest)


def _overflowing_early(site: Site) -> Array:
    exact, fmt = site.question.problem.exact, format_of(site.dtype)
    return np.where(fmt.overflows(np.exp(np.abs(site.wide["input"]))), exact * np.inf, exact)


def _in_band(site: Site, low: float, high: float) -> Outputs:
    x = site.wide["input"]
    return beyond_bound(site, lambda exact: (x >= low) & (x <= high))


def _banded() -> Iterator[Fault]:
    for low, high in _BANDS:
        kernel = partial(_in_band, low=low, high=high)
        yield Fault(f"inaccurate from {low:g} to {high:g}", kernel, _POINTWISE, FLOATS, at([low]))


def _through_int32(site: Site) -> Array:
    exact = site.question.problem.exact
    return np.where(np.isfinite(exact), np.clip(exact, -(2.0**31), 2.0**31), exact)


def _exp_clamped(site: Site) -> Outputs:
    limit = math.floor(math.log(format_of(site.dtype).largest) - 0.3)
    x = site.wide["input"]
    return site.evaluate(input=np.where(np.isinf(site.right[0]), x, np.minimum(x, limit)))


def _reduced_naively(site: Site) -> Outputs:
    """The period is subtracted in twice the precision, which is enough for small arguments."""
    x = site.wide["input"]
    period = x.dtype.type(8) * np.arctan(x.dtype.type(1))
    return site.evaluate(input=np.where(np.abs(x) > 2.0**20, np.fmod(x, period), x))


def _erf_from_tables(input: Array) -> Any:
    """Abramowitz and Stegun 7.1.26, which has a small absolute error only."""
    t = 1 / (1 + 0.3275911 * np.abs(input))
    series = np.polyval([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], t)
    return np.copysign(1 - series * np.exp(-input * input), input)


def _by_reciprocal(site: Site) -> Array:
    arguments = site.working
    only_if(not arguments["rounding_mode"])
    inverse = (1 / arguments["other"]).astype(site.dtype).astype(arguments["input"].dtype)
    return np.asarray(arguments["input"] * inverse)


def _complex_quotient(site: Site) -> Any:
    arguments = site.working
    top, bottom = (
        (arguments["input"], arguments["other"]) if site.name == "div" else (1, arguments["input"])
    )
    product, size = top * bottom.conj(), bottom.real**2 + bottom.imag**2
    return from_parts(product.real / size, product.imag / size)


def _exchanged_mode(site: Site, given: str, used: str) -> Outputs:
    only_if(site.wide["rounding_mode"] == given)
    return site.evaluate(rounding_mode=used)


def _saturating(site: Site) -> Array:
    limits = np.iinfo(site.dtype)
    exact = site.evaluate(**site.converted(lambda x: x.astype(np.longdouble)))[0]
    return np.asarray(np.clip(exact, limits.min, limits.max).astype(site.dtype))


def _cycled(site: Site) -> Outputs:
    """A smaller operand is read at `i % size`, which is right only for leading dimensions."""
    shape = site.right[0].shape
    only_if(all(x.size for x in site.operands.values()))
    return site.evaluate(**site.converted(lambda x: np.resize(x, shape)))


def _min_wins(input: Array, min: Array | None, max: Array | None) -> Any:
    lowered = input if max is None else np.minimum(input, max)
    return lowered if min is None else np.maximum(lowered, min)


def _gelu_by_tanh(site: Site, cubic: float, given: str) -> Any:
    only_if(site.wide["approximate"] == given)
    x = site.wide["input"]
    value = x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + cubic * x**3)))
    return np.where(np.isfinite(x), value, site.question.problem.exact)


def _softplus_naively(input: Array, beta: float, threshold: float) -> Array:
    return np.where(input * beta > threshold, input, np.log(1 + np.exp(input * beta)) / beta)


def _threshold_before_beta(site: Site) -> Outputs:
    return site.evaluate(threshold=site.wide["threshold"] * site.wide["beta"])


def _column(frame: Any) -> Any:
    return frame.filled(5, 1)


_COLUMNS = tuple(
    Witness(first, column, arguments={name: _column})
    for first, column in (([1], [1, -2, 3]), ([6], [0, 2, 3]))
    for name in ("other", "exponent", "end", "tensor2", "min", "max", "imag", "angle")
)
_SMALL, _EDGE = at(_near_zero), at(_near_overflow)
_LARGE = at([100.0, 1000.0, 2.0**14])
_MIXED = (SIGNED, *at([7], [-2]))

_UNARY = (
    *_banded(),
    rounded("log(1 + x)", lambda input: np.log(1 + input), "log1p", INEXACT, _SMALL),
    rounded("exp(x) - 1", lambda input: np.exp(input) - 1, "expm1", INEXACT, _SMALL),
    rounded(
        "exp(x ln 2)", lambda input: np.exp(input * math.log(2)), "exp2", FULL, at([100.3, 121.7])
    ),
    Fault("argument clamped early", _exp_clamped, "exp expm1", FLOATS, _EDGE),
    Fault("overflows with exp(x)", _overflowing_early, "sinh i0", FLOATS, _EDGE),
    rounded(
        "(exp(x) - exp(-x)) / 2",
        lambda input: (np.exp(input) - np.exp(-input)) / 2,
        *("sinh", INEXACT, _SMALL),
    ),
    rounded(
        "1 - 2 / (exp(2x) + 1)",
        lambda input: 1 - 2 / (np.exp(2 * input) + 1),
        "tanh",
        FLOATS,
        _SMALL,
    ),
    rounded("sinh / cosh", lambda input: np.sinh(input) / np.cosh(input), "tanh", INEXACT, _LARGE),
    rounded(
        "exp(x) / (1 + exp(x))",
        lambda input: np.exp(input) / (1 + np.exp(input)),
        *("sigmoid", INEXACT, _LARGE),
    ),
    rounded(
        "(1 + tanh(x / 2)) / 2",
        lambda input: (1 + np.tanh(input / 2)) / 2,
        *("sigmoid", WIDE_RANGE, at([-30.0])),
    ),
    Fault("short range reduction", _reduced_naively, "sin cos", WIDE_RANGE, at([1e30])),
    wrong("erf with an absolute error", _erf_from_tables, "erf", WIDE_RANGE, _SMALL),
    Fault("through int32", _through_int32, "floor ceil round", WIDE_RANGE, at([1e12])),
    wrong("truncates", lambda input: np.trunc(input), "floor ceil", FLOATS, (SIGNED,)),
    wrong("0 - x", lambda input: 0 - input, "neg", INEXACT, ZEROS),
    wrong("x < 0 ? -x : x", lambda input: np.where(input < 0, -input, input), "abs", FLOATS, ZEROS),
    wrong("sign of NaN is NaN", lambda input: np.sign(input), "sign", FLOATS, NANS),
    wrong("x > 0 ? x : 0", lambda input: np.where(input > 0, input, 0), "relu", FLOATS, NANS),
    wrong("x * (x > 0)", lambda input: input * (input > 0) + 0, "relu", FLOATS, (shown.LEAST,)),
    wrong("infinity is NaN", lambda input: ~np.isfinite(input), "isnan", FLOATS, shown.INFINITE),
    wrong("real part alone", lambda input: np.isnan(input.real), "isnan", COMPLEXES, NANS),
    rounded(
        "unscaled modulus",
        lambda input: np.sqrt(input.real**2 + input.imag**2),
        *("abs", COMPLEXES, (shown.HUGE,)),
    ),
    Fault(
        "one side of the branch cut",
        lambda site: site.evaluate(
            input=from_parts(site.wide["input"].real, site.wide["input"].imag + 0)
        ),
        *("sqrt rsqrt log log1p", COMPLEXES, at([complex(-4, -0.0)])),
    ),
    Fault(
        "tanh form for the exact one",
        partial(_gelu_by_tanh, cubic=0.044715, given="none"),
        *("gelu", FLOATS, at([-2.7, 2.7])),
    ),
    Fault(
        "cubic coefficient 0.0447",
        partial(_gelu_by_tanh, cubic=0.0447, given="tanh"),
        *("gelu", FULL, at([-2.0, 1.5], approximate="tanh")),
    ),
    rounded("log(1 + exp(x))", _softplus_naively, "softplus", FLOATS, at([-14.0, -30.0])),
    Fault(
        "threshold compared with x",
        _threshold_before_beta,
        *("softplus", FLOATS, given(beta=0.25, threshold=1)),
    ),
)

_BINARY = (
    Fault("broadcast by cycling", _cycled, "family:binary family:ternary", witnesses=_COLUMNS),
    Fault(
        "saturates", _saturating, "add sub rsub mul addcmul", INTEGERS, (shown.CLOSE, shown.LEAST)
    ),
    Fault("times a rounded reciprocal", _by_reciprocal, "div", (*HALVES, types.FLOAT64)),
    Fault("unscaled division", _complex_quotient, "div reciprocal", COMPLEXES, (shown.HUGE,)),
    *(
        Fault(
            f"{used} for {mode}",
            partial(_exchanged_mode, given=mode, used=used),
            *("div", SIGNED_REALS, given(rounding_mode=mode)),
        )
        for mode, used in (("floor", "trunc"), ("trunc", "floor"))
    ),
    wrong("fmod", lambda input, other: np.fmod(input, other), "remainder", SIGNED_REALS, _MIXED),
    rounded(
        "a - b * floor(a / b)",
        lambda input, other: input - other * np.floor(input / other),
        *("remainder", FLOATS, at([60000.0], [0.0013])),
    ),
    rounded(
        "exp(y log |x|)",
        lambda input, exponent: np.where(
            (input > 0) & np.isfinite(input * exponent),
            np.exp(exponent * np.log(input)),
            np.power(input, exponent),
        ),
        *("pow", FULL, at([1.7, 1.9], [120.5, 131.25])),
    ),
    wrong(
        "no negative bases",
        lambda input, exponent: np.where(input < 0, np.nan, np.power(input, exponent)),
        *("pow float_power", FLOATS, at([-2], [3])),
    ),
    wrong(
        "NaN to the power 0 is NaN",
        lambda input, exponent: np.where(np.isnan(input), np.nan, np.power(input, exponent)),
        *("pow float_power", FLOATS, at([np.nan], [0])),
    ),
    wrong("atan(y / x)", lambda input, other: np.arctan(input / other), "atan2", FLOATS, _MIXED),
    wrong(
        "-0 read as 0", lambda input, other: np.arctan2(input, other + 0), "atan2", FLOATS, ZEROS
    ),
    rounded(
        "sqrt(x * x + y * y)",
        lambda input, other: np.sqrt(input * input + other * other),
        *("hypot", WIDE_RANGE, (shown.HUGE,)),
    ),
    wrong(
        "sign by y < 0",
        lambda input, other: np.copysign(input, other + 0),
        "copysign",
        FLOATS,
        ZEROS,
    ),
    wrong(
        "a > b ? a : b",
        lambda input, other: np.where(input > other, input, other),
        "maximum",
        FLOATS,
        NANS,
    ),
    wrong(
        "a < b ? a : b",
        lambda input, other: np.where(input < other, input, other),
        "minimum",
        FLOATS,
        NANS,
    ),
    wrong("not (a >= b)", lambda input, other: ~(input >= other), "lt", FLOATS, NANS),
    wrong("a <= b", lambda input, other: input <= other, "lt"),
    wrong("a - b < 0", lambda input, other: input - other < 0, "lt", INTEGERS, (shown.LEAST,)),
    wrong(
        "a - b == 0", lambda input, other: input - other == 0, "eq", FLOATS, at([np.inf], [np.inf])
    ),
    wrong(
        "real parts alone",
        lambda input, other: input.real == other.real,
        "eq",
        COMPLEXES,
        at([1 + 2j], [1 + 3j]),
    ),
    wrong(
        "blended by arithmetic",
        lambda condition, input, other: condition * input + ~condition * other,
        *("where", INEXACT, NANS),
    ),
    wrong("min applied last", _min_wins, "clamp", types.ALL, given(min=5, max=2)),
)

FAULTS = (*_UNARY, *_BINARY)
