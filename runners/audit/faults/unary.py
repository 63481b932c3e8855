"""Shortcuts and slips in functions of one operand."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb import special
from opmatrix.opdb.dtypes import (
    BFLOAT16,
    COMPLEXES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INEXACT,
    INTEGERS,
    REALS,
    Array,
    DType,
)
from opmatrix.opdb.formats import format_of, from_parts
from opmatrix.runners.audit.faults import elementwise
from opmatrix.runners.audit.mutants import Fault, Kernel, Outputs, Site, only_if
from opmatrix.runners.audit.witnesses import HUGE, LEAST, NANS, SIGNED, SUBNORMAL, ZEROS, Witness

_FULL = (FLOAT32, FLOAT64)
_WIDE_RANGE = (BFLOAT16, *_FULL)
_SHARED = {fault.name: fault for fault in elementwise.FAULTS}


def _at(*values: complex, **arguments: Any) -> tuple[Witness, ...]:
    return (Witness(values, arguments=arguments),)


def _wide(formula: Callable[[Array], Any]) -> Kernel:
    """A fault of logic, in the calls that leave every argument at its default."""

    def kernel(site: Site) -> Any:
        only_if(len(site.question.call.arguments) == 1)
        return formula(site.wide["input"])

    return kernel


def _working(formula: Callable[[Array], Any]) -> Kernel:
    """A formula that is right on paper, and not in the working precision."""
    return lambda site: _wide(lambda x: formula(site.working["input"]))(site)


def _step(function: Callable[[Array], Any], x: Array) -> Any:
    """A special function, rounded to the precision of `x`."""
    return function(x.astype(np.longdouble if x.dtype == FLOAT64 else FLOAT64)).astype(x.dtype)


def _where(condition: Callable[..., Any], wrong: Callable[..., Any]) -> Kernel:
    """Wrong only where `condition(input, right)` holds, and there `wrong(input, right)`."""

    def kernel(site: Site) -> Array:
        x, right = site.wide["input"], site.question.problem.exact
        return np.where(condition(x, right), wrong(x, right), right)

    return kernel


def _instead(condition: Callable[[Array], Any], value: complex) -> Kernel:
    return _where(lambda x, right: condition(x), lambda x, right: value)


def _away_from_zero(x: Array) -> Array:
    return np.where(np.abs(x) % 1 == 0.5, x + np.sign(x) / 2, np.rint(x))


def _half_added(x: Array) -> Array:
    return np.where(np.abs(x) % 1 == 0.5, np.rint(x), np.copysign(np.floor(x + 0.5), x))


def _scaled(site: Site, to_integer: Callable[[Array], Any]) -> Any:
    only_if(site.wide["decimals"] > 0)
    scale = 10 ** site.wide["decimals"]
    return to_integer(site.wide["input"] * scale) / scale


def _below_half(dtype: DType) -> list[float]:
    return [0.5 - format_of(dtype).unit / 2, 0.5]


def _exponent_field(site: Site) -> Outputs:
    mantissa, exponent = site.evaluate()
    return mantissa, np.maximum(exponent, format_of(site.dtype).lowest_exponent)


def _replaced_in_turn(site: Site) -> Outputs:
    return site.evaluate(input=site.evaluate()[0])


def _zero_for_none(site: Site) -> Outputs:
    return site.evaluate(posinf=site.wide["posinf"] or format_of(site.dtype).largest)


def _cut_on_the_imaginary_axis(site: Site) -> Outputs:
    return site.evaluate(input=from_parts(site.wide["input"].real + 0, site.wide["input"].imag))


def _rough_erfinv(x: Array) -> Any:
    """Winitzki's approximation, without the steps of Newton's method that should follow."""
    logarithm = np.log1p(-x * x)
    middle = 2 / (0.147 * math.pi) + logarithm / 2
    size = np.sqrt(np.sqrt(middle**2 - logarithm / 0.147) - middle)
    return np.where(np.abs(x) > 0.1, np.copysign(size, x), special.erfinv(x))


def _series_too_early(site: Site) -> Any:
    """The asymptotic series, cut after one correction, from 6 on."""
    x = site.wide["input"]
    if site.name == "lgamma":
        series = (x - 0.5) * np.log(x) - x + math.log(2 * math.pi) / 2 + 1 / (12 * x)
    else:
        series = np.log(x) - 1 / (2 * x) - 1 / (12 * x * x)
    return np.where((x > 6) & (x < 100), series, site.question.problem.exact)


def _with_sign_of_odd_orders(site: Site) -> Any:
    only_if(site.wide["n"])
    return site.question.problem.exact * (-1) ** (site.wide["n"] + 1)


def _without_constant(site: Site) -> Any:
    p = site.wide["p"]
    return site.question.problem.exact - p * (p - 1) / 4 * math.log(math.pi)


def _clamped_below(site: Site) -> Outputs:
    only_if(site.wide["eps"])
    return site.evaluate(input=np.maximum(site.wide["input"], site.wide["eps"]), eps=None)


def _also(name: str, ops: str, **changes: Any) -> Fault:
    return replace(_SHARED[name], ops=ops, **changes)


_SMALL = _at(2.0**-10 / 3, 2.0**-22 * 3)
_NEAR_ONE = (Witness(lambda dtype: [1 - 2 * k * format_of(dtype).unit for k in (3, 1001, 70001)]),)

_EXACT = (
    Fault("halves away from zero", _wide(_away_from_zero), "round", FLOATS, _at(0.5, 2.5, -2.5)),
    Fault(
        "floor(x + 0.5), but for halves",
        *(_working(_half_added), "round", _FULL, (Witness(_below_half),)),
    ),
    Fault(
        "decimal halves away from zero",
        *(partial(_scaled, to_integer=_away_from_zero), "round", FLOATS, _at(0.25, decimals=1)),
    ),
    Fault(
        "decimals cut off",
        *(partial(_scaled, to_integer=np.trunc), "round", FLOATS, _at(0.38, decimals=1)),
    ),
    Fault(
        "negative decimals read as 0",
        lambda site: site.evaluate(decimals=max(site.wide["decimals"], 0)),
        *("round", FLOATS, _at(13, decimals=-1)),
    ),
    _also("through int32", "trunc"),
    Fault("floor", _wide(np.floor), "trunc", FLOATS, (SIGNED,)),
    Fault("x - floor(x)", _wide(lambda x: x - np.floor(x)), "frac", FLOATS, (SIGNED,)),
    Fault(
        "x - int32(x)",
        _wide(lambda x: x - np.clip(np.trunc(x), -(2.0**31), 2.0**31)),
        *("frac", _WIDE_RANGE, _at(1e12)),
    ),
    Fault(
        "mantissa from 1 to 2",
        *(_wide(lambda x: (2 * np.frexp(x)[0], np.frexp(x)[1] - 1)), "frexp"),
    ),
    Fault("exponent field of a subnormal", _exponent_field, "frexp", FLOATS, SUBNORMAL),
    Fault("x < 0", _wide(lambda x: x < 0), "signbit", FLOATS, ZEROS),
    Fault("no NaN is negative", _instead(np.isnan, False), "signbit", _FULL, _at(-math.nan)),
    Fault("not conjugated", _wide(lambda x: x), "conj", COMPLEXES),
    Fault(
        "0 - imaginary part",
        *(_wide(lambda x: from_parts(x.real, 0 - x.imag)), "conj", COMPLEXES, _at(1 + 0j)),
    ),
    Fault("logical for bitwise", _wide(lambda x: x == 0), "bitwise_not", INTEGERS),
    Fault("through an integer", _wide(lambda x: np.abs(x) < 1), "logical_not", INEXACT),
    Fault("low byte alone", _wide(lambda x: x & 0xFF == 0), "logical_not", INTEGERS[2:], _at(256)),
    Fault(
        "real part alone",
        lambda site: site.evaluate(input=site.wide["input"].real),
        *("logical_not isinf isfinite", COMPLEXES, _at(1j, complex(1, math.inf))),
    ),
    Fault("x == inf", _wide(lambda x: x == np.inf), "isinf", FLOATS, (LEAST,)),
    Fault("NaN is infinite", _wide(lambda x: ~np.isfinite(x)), "isinf", INEXACT, NANS),
    Fault("NaN is finite", _wide(lambda x: ~np.isinf(x)), "isfinite", INEXACT, NANS),
    Fault(
        "range of float32",
        lambda site: site.evaluate(input=site.wide["input"].astype(FLOAT32)),
        *("isinf isfinite logical_not", (FLOAT64,), _at(1e300, 1e-300)),
    ),
    Fault(
        "a replacement is replaced",
        *(_replaced_in_turn, "nan_to_num", INEXACT, _at(math.nan, nan=math.inf)),
    ),
    Fault("0 read as None", _zero_for_none, "nan_to_num", INEXACT, _at(math.inf, posinf=0)),
    Fault(
        "imaginary part kept",
        _where(lambda x, right: True, lambda x, right: from_parts(right.real, x.imag)),
        *("nan_to_num", COMPLEXES, NANS),
    ),
)

_ELEMENTARY = (
    _also("short range reduction", "tan"),
    _also("overflows with exp(x)", "cosh"),
    _also("one side of the branch cut", "log2 log10 asin acos acosh atanh angle"),
    Fault(
        "one side of the imaginary cut",
        *(_cut_on_the_imaginary_axis, "atan asinh", COMPLEXES, _at(complex(-0.0, 4))),
    ),
    Fault("0 / 0 at zero", _instead(lambda x: x == 0, np.nan), "sgn sinc entr", INEXACT, ZEROS),
    Fault(
        "unscaled modulus",
        *(_working(lambda x: x / np.sqrt(x.real**2 + x.imag**2)), "sgn", COMPLEXES, (HUGE,)),
    ),
    Fault(
        "atan(y / x)", _wide(lambda x: np.arctan(x.imag / x.real)), "angle", COMPLEXES, (SIGNED,)
    ),
    Fault("pi for -0", _wide(np.angle), "angle", FLOATS, ZEROS),
    Fault("square of the modulus", _wide(lambda x: x * x.conj()), "square", COMPLEXES),
    Fault(
        "a constant of six digits",
        _where(lambda x, right: True, lambda x, right: right * (3.14159 / math.pi)),
        *("deg2rad rad2deg log2 log10", _FULL),
    ),
    Fault(
        "x * 180 / pi", _working(lambda x: x * 180 / math.pi), "rad2deg", _FULL, _at(3e36, 2e306)
    ),
    Fault(
        "pi / 2 - asin(x)",
        *(_working(lambda x: math.pi / 2 - np.arcsin(x)), "acos", _FULL, _NEAR_ONE),
    ),
    Fault(
        "atan2(x, sqrt(1 - x * x))",
        _working(lambda x: np.arctan2(x, np.sqrt(1 - x * x))),
        *("asin", _FULL, _at(0.99987, 0.999931, 0.99979, 1 - 1e-8)),
    ),
    Fault(
        "log(x + sqrt(x * x + 1))",
        *(_working(lambda x: np.log(x + np.sqrt(x * x + 1))), "asinh", INEXACT, _SMALL),
    ),
    Fault(
        "x * x overflows",
        lambda site: np.where(np.isinf(site.working["input"] ** 2), np.inf, site.evaluate()[0]),
        *("asinh acosh", _WIDE_RANGE, (HUGE,)),
    ),
    Fault(
        "log(x + sqrt(x * x - 1))",
        _working(lambda x: np.where(x < 2, np.log(x + np.sqrt(x * x - 1)), _step(np.arccosh, x))),
        *("acosh", _FULL, _at(1.00013, 1.00029)),
    ),
    Fault(
        "log((1 + x) / (1 - x)) / 2",
        *(_working(lambda x: np.log((1 + x) / (1 - x)) / 2), "atanh", INEXACT, _SMALL),
    ),
)

_SPECIAL = (
    Fault("1 - erf(x)", _working(lambda x: 1 - _step(special.erf, x)), "erfc", FLOATS, _at(3.7, 5)),
    Fault("rough start alone", _wide(_rough_erfinv), "erfinv", _FULL),
    Fault(
        "exp(x * x) erfc(x)",
        *(_working(lambda x: np.exp(x * x) * _step(special.erfc, x)), "erfcx", _FULL, _at(30)),
    ),
    Fault(
        "logistic curve for the normal one",
        *(_wide(lambda x: 1 / (1 + np.exp(-1.702 * x))), "ndtr", _FULL),
    ),
    *(
        Fault(
            f"log(ndtr(x)) in the {side} tail",
            _where(
                lambda x, right, at=at: x * at > 0, lambda x, y: np.log(np.exp(y).astype(float))
            ),
            *("log_ndtr", _FULL, _at(at)),
        )
        for side, at in (("left", -40), ("right", 9))
    ),
    Fault(
        "exp(-x) i0(x)",
        *(_working(lambda x: np.exp(-np.abs(x)) * _step(special.i0, x)), "i0e", FLOATS, _at(800)),
    ),
    Fault(
        "log(gamma(x))",
        _where(lambda x, right: right > 710, lambda x, right: np.inf),
        *("lgamma", FLOATS, _at(200)),
    ),
    Fault(
        "no reflection",
        _where(lambda x, right: (x < 0) & np.isfinite(right), lambda x, right: np.nan),
        *("lgamma digamma polygamma", FLOATS, _at(-2.25)),
    ),
    Fault("series too early", _series_too_early, "lgamma digamma", (FLOAT64,), _at(6.5)),
    Fault("sign of the odd orders", _with_sign_of_odd_orders, "polygamma", REALS, _at(1, n=2)),
    Fault(
        "n - 1 factorial",
        lambda site: site.question.problem.exact / max(site.wide["n"], 1),
        *("polygamma", REALS, _at(1, n=3)),
    ),
    Fault("constant left out", _without_constant, "mvlgamma", REALS, _at(2, 3)),
    Fault("p ignored", lambda site: site.evaluate(p=2), "mvlgamma", REALS, _at(2, 3, p=3)),
    Fault(
        "sin(x) / x",
        *(lambda site: site.evaluate(input=site.wide["input"] / math.pi), "sinc"),
    ),
    Fault("NaN below zero", _instead(lambda x: x < 0, np.nan), "entr", FLOATS, (SIGNED,)),
    Fault("clamped from below alone", _clamped_below, "logit", REALS, _at(1, eps=0.25)),
)

FAULTS = (*_EXACT, *_ELEMENTARY, *_SPECIAL)
