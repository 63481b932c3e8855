"""Functions of one operand."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb import special
from opmatrix.opdb.dtypes import (
    ALL,
    BOOL,
    FLOATS,
    HALVES,
    INT64,
    INTEGRAL,
    NUMBERS,
    REAL_NUMBERS,
    REALS,
    Array,
    DType,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.families.elementwise import Pointwise, Sparing, Variant
from opmatrix.opdb.formats import from_parts
from opmatrix.opdb.operator import Arguments, Operator, Promotion, keep, to_float
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import EXACT, EXACT_WITH_ANY_ZERO, Either, Exact, Rule, if_complex
from opmatrix.opdb.rules.conditioned import CONDITIONED, Conditioned
from opmatrix.opdb.rules.propagated import Propagated
from opmatrix.opdb.rules.ulp import Ulp
from opmatrix.opdb.rules.unary import MantissaAndExponent, ToDecimals


def unary(
    name: str,
    function: Callable[[Any], Any],
    rule: Rule,
    dtypes: tuple[DType, ...] = ALL,
    *aliases: str,
    domain: str = "ordinary",
    promote: Promotion = to_float,
    cases: type[Pointwise] = Pointwise,
) -> Operator:
    generators = cases({"input": domain}).generators

    def reference(input: Array) -> Any:
        return function(input)

    return Operator(
        name, "unary", reference, rule, dtypes, generators, promote, aliases, elementwise=True
    )


def with_arguments(
    name: str,
    reference: Callable[..., Any],
    rule: Rule,
    dtypes: tuple[DType, ...],
    cases: Pointwise,
    promote: Promotion = to_float,
    kind: type[Operator] = Operator,
) -> Operator:
    return kind(name, "unary", reference, rule, dtypes, cases.generators, promote, elementwise=True)


def if_inexact(*variants: Variant) -> Callable[[DType], tuple[Variant, ...]]:
    return lambda dtype: variants if is_inexact(dtype) else ()


def periodic(real: Rule, angle: Callable[[Array], Array] = np.imag) -> Rule:
    return if_complex(real, Conditioned(angle=lambda input: angle(input)))


def sign(x: Array) -> Array:
    """Unlike NumPy's, zero for NaN."""
    return np.asarray((x > 0).astype(int) - (x < 0), x.dtype)


def to_integer(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def expm1(x: Array) -> Any:
    if not is_complex(x.dtype):
        return np.expm1(x)
    # NumPy's multiplies an overflowed exponential by zero on the real axis.
    real = np.expm1(x.real) * np.cos(x.imag) - 2 * np.sin(x.imag / 2) ** 2
    return np.where(x.real < 1, from_parts(real, np.exp(x).imag), np.exp(x) - 1)


def log1p(x: Array) -> Any:
    if not is_complex(x.dtype):
        return np.log1p(x)
    # NumPy's forms 1 + x, and so loses the real part near zero.
    far = np.log(from_parts(1 + x.real, x.imag))
    near = np.log1p(x.real * (2 + x.real) + x.imag**2) / 2
    return np.where(np.abs(x) < 0.5, from_parts(near, far.imag), far)


def sigmoid(x: Any) -> Any:
    if is_complex(x.dtype):
        decay = np.exp(np.where(x.real > 0, -x, x))
        return np.where(x.real > 0, 1, decay) / (1 + decay)
    decay = np.exp(-np.abs(x))
    return np.where(x > 0, 1, decay) / (1 + decay)


def rounded(input: Array, decimals: int = 0) -> Any:
    if not decimals:
        return to_integer(np.rint)(input)
    if not is_inexact(input.dtype):
        raise ValueError("`decimals` is for floating-point numbers")
    scale = input.dtype.type(10) ** abs(decimals)
    if decimals < 0:
        return np.rint(input / scale) * scale
    return np.where(np.isinf(input * scale), input, np.rint(input * scale) / scale)


def sgn(x: Array) -> Any:
    if not is_complex(x.dtype):
        return sign(x)
    return np.where(x == 0, 0, from_parts(x.real / np.abs(x), x.imag / np.abs(x)))


def angle(x: Array) -> Any:
    """Unlike NumPy's, zero for a real -0."""
    return np.angle(x if is_complex(x.dtype) else x + 0)


def nan_to_num(
    input: Array, nan: float | None = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Any:
    return np.nan_to_num(input, nan=nan or 0.0, posinf=posinf, neginf=neginf)


class _Replacing(Operator):
    """The replacements are numbers of the dtype, which a wide operand no longer tells."""

    def pose(self, *args: Any, **kwargs: Any) -> Problem:
        problem = super().pose(*args, **kwargs)
        if not is_inexact(problem.dtype):
            return problem
        fmt, arguments = problem.format, dict(problem.arguments)
        for name, usual in (("nan", 0), ("posinf", fmt.largest), ("neginf", -fmt.largest)):
            value = usual if arguments[name] is None else arguments[name]
            arguments[name] = float(fmt.round(np.asarray(value, float)))
        return replace(problem, arguments=arguments)


def _bool_to_int64(dtype: DType, arguments: Arguments) -> DType:
    return INT64 if dtype == BOOL else dtype


_exact = partial(unary, promote=keep, cases=Sparing)
_SIGN_BIT = Either(
    EXACT,
    "in 16 bits, where a NaN's sign need not survive a conversion",
    lambda problem: problem.dtype in HALVES,
    Exact(undefined=lambda input: np.isnan(input)),
)
_DECIMALS = Sparing(
    {"input": "ordinary"}, if_inexact({"decimals": 1}, {"decimals": 3}, {"decimals": -1}), dense=ALL
)
_REPLACEMENTS = Sparing(
    {"input": "non-finite"},
    if_inexact(
        {"nan": 0.1, "neginf": 7},
        {"posinf": 0},
        {"nan": np.inf, "posinf": -np.inf, "neginf": -2.5},
    ),
)

OPERATORS = (
    unary("abs", np.abs, if_complex(EXACT, Ulp("hypot")), NUMBERS, "absolute", promote=keep),
    unary("neg", np.negative, EXACT, NUMBERS, "negative", promote=keep),
    unary("sign", sign, EXACT_WITH_ANY_ZERO, REALS, promote=keep),
    unary("floor", to_integer(np.floor), EXACT, REAL_NUMBERS, promote=keep),
    unary("ceil", to_integer(np.ceil), EXACT, REAL_NUMBERS, promote=keep),
    with_arguments("round", rounded, ToDecimals(), REAL_NUMBERS, _DECIMALS, keep),
    _exact("trunc", to_integer(np.trunc), EXACT, REAL_NUMBERS, "fix"),
    _exact("frac", lambda x: x - np.trunc(x), EXACT_WITH_ANY_ZERO, FLOATS),
    _exact("frexp", np.frexp, MantissaAndExponent(), FLOATS),
    _exact("sgn", sgn, if_complex(EXACT_WITH_ANY_ZERO, CONDITIONED)),
    _exact("signbit", np.signbit, _SIGN_BIT, REALS),
    _exact("conj", lambda x: np.conj(x) if is_complex(x.dtype) else x, EXACT),
    _exact("bitwise_not", np.invert, EXACT, INTEGRAL),
    _exact("logical_not", lambda x: x == 0, EXACT, domain="half-zero"),
    with_arguments("nan_to_num", nan_to_num, EXACT, ALL, _REPLACEMENTS, keep, _Replacing),
    _exact("isinf", np.isinf, EXACT, domain="non-finite"),
    _exact("isfinite", np.isfinite, EXACT, domain="non-finite"),
    unary("isnan", np.isnan, EXACT, domain="holes", promote=keep),
    unary("exp", np.exp, periodic(Ulp("exp"))),
    unary("exp2", np.exp2, periodic(Ulp("exp")), ALL, "special.exp2"),
    unary("expm1", expm1, periodic(Ulp("expm1")), ALL, "special.expm1"),
    unary("log", np.log, Ulp("log", any_zero=True), domain="positive"),
    unary("log2", np.log2, Ulp("log", any_zero=True), domain="positive"),
    unary("log10", np.log10, Ulp("log10", any_zero=True), domain="positive"),
    unary("log1p", log1p, Ulp("log1p"), ALL, "special.log1p", domain="positive"),
    unary("sqrt", np.sqrt, Ulp("sqrt"), domain="positive"),
    unary("rsqrt", lambda x: 1 / np.sqrt(x), Ulp("rsqrt"), domain="positive"),
    unary("reciprocal", lambda x: 1 / x, Ulp("div"), domain="nonzero"),
    unary("square", lambda x: x * x, Ulp("arithmetic"), promote=_bool_to_int64, cases=Sparing),
    unary("deg2rad", lambda x: x * (special.pi(x) / 180), Ulp("degrees"), REALS, cases=Sparing),
    unary("rad2deg", lambda x: x * (180 / special.pi(x)), Ulp("degrees"), REALS, cases=Sparing),
    unary("angle", angle, if_complex(Ulp("arithmetic", True), Ulp("angle")), cases=Sparing),
    unary("sin", np.sin, periodic(Ulp("sin"), np.real)),
    unary("cos", np.cos, periodic(Ulp("sin"), np.real)),
    unary("tan", np.tan, periodic(Ulp("tan"), np.real)),
    unary("asin", np.arcsin, Ulp("asin"), ALL, "arcsin", domain="within-one"),
    unary("acos", np.arccos, Ulp("asin", any_zero=True), ALL, "arccos", domain="within-one"),
    unary("atan", np.arctan, Ulp("atan"), ALL, "arctan"),
    unary("sinh", np.sinh, periodic(Ulp("sinh"))),
    unary("cosh", np.cosh, periodic(Ulp("cosh"))),
    unary("tanh", np.tanh, periodic(Ulp("tanh"))),
    unary("asinh", np.arcsinh, Ulp("asinh"), ALL, "arcsinh"),
    unary("acosh", np.arccosh, Ulp("acosh", any_zero=True), ALL, "arccosh", domain="above-one"),
    unary("atanh", np.arctanh, Ulp("atanh"), ALL, "arctanh", domain="within-one"),
    unary("sigmoid", sigmoid, periodic(Propagated()), ALL, "special.expit"),
)
