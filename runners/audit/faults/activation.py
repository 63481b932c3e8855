"""Shortcuts and slips in activations."""

from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import ALL, FLOAT64, FLOATS, Array
from opmatrix.opdb.formats import format_of
from opmatrix.runners.audit import witnesses as shown
from opmatrix.runners.audit.faults.elementwise import FULL, WIDE_RANGE, at, rounded, wrong
from opmatrix.runners.audit.mutants import Fault, Outputs, Site
from opmatrix.runners.audit.witnesses import NANS, SIGNED, given

_SELU = 1.0507009873554805, 1.6732632423543772


def _exp_minus_one(site: Site) -> Array:
    x, alpha = site.working["input"], site.working.get("alpha", _SELU[0] * _SELU[1])
    negative = alpha * (np.exp(x / alpha if site.name == "celu" else x) - 1)
    return np.where(x < 0, negative, site.right[0])


def _selu_with(scale: float, alpha: float) -> Any:
    return lambda input: scale * np.where(input > 0, input, alpha * np.expm1(input))


def _mish_by_squares(input: Array) -> Any:
    grown = np.exp(input) * (np.exp(input) + 2)
    return input * (grown / (grown + 2))


def _product_before_division(site: Site) -> Array:
    x = site.wide["input"]
    return np.where(format_of(site.dtype).overflows(6 * x), np.inf, site.question.problem.exact)


def _other_side_of_the_threshold(site: Site) -> Array:
    x = site.wide["input"]
    on_it = np.abs(x) == site.wide["lambd"] if "lambd" in site.wide else x == site.wide["threshold"]
    return np.where(on_it, x, site.right[0])


def _halves_exchanged(site: Site) -> Outputs:
    x, dim = site.wide["input"], site.wide["dim"]
    return site.evaluate(input=np.roll(x, x.shape[dim] // 2, dim))


def _interleaved(site: Site) -> Outputs:
    x, dim = site.wide["input"], site.wide["dim"]
    return site.evaluate(input=x.take(np.argsort(np.arange(x.shape[dim]) % 2, stable=True), dim))


def _gate_by_exp(input: Array, dim: int) -> Any:
    signal, gate = np.split(input, 2, dim)
    return signal * (np.exp(gate) / (1 + np.exp(gate)))


FAULTS = (
    Fault("exp(x) - 1", _exp_minus_one, "elu celu selu", WIDE_RANGE, at([-(2.0**-60)])),
    wrong(
        "x not divided by alpha",
        lambda input, alpha: np.where(input > 0, input, alpha * np.expm1(input)),
        *("celu", FLOATS, given(alpha=3)),
    ),
    wrong(
        "max(x, 0) + min(alpha * expm1(x), 0)",
        lambda input, alpha: np.maximum(input, 0) + np.minimum(alpha * np.expm1(input), 0),
        *("elu", FLOATS, given(alpha=-3)),
    ),
    wrong("constants of five digits", _selu_with(1.0507, 1.6733), "selu", FULL, (SIGNED,)),
    wrong(
        "constants in float32",
        _selu_with(*np.array(_SELU, np.float32).tolist()),
        *("selu", (FLOAT64,)),
    ),
    wrong(
        "max(x, slope * x)",
        lambda input, negative_slope: np.maximum(input, negative_slope * input),
        *("leaky_relu", FLOATS, given(negative_slope=2)),
    ),
    rounded(
        "log(sigmoid(x))",
        lambda input: np.log(1 / (1 + np.exp(-input))),
        *("logsigmoid", FLOATS, at([-1000.0])),
    ),
    rounded(
        "log(1 + exp(-|x|))",
        lambda input: np.minimum(input, 0) - np.log(1 + np.exp(-np.abs(input))),
        *("logsigmoid", WIDE_RANGE, at([40.0])),
    ),
    rounded(
        "tanh(log(1 + exp(x)))",
        lambda input: input * np.tanh(np.log(1 + np.exp(input))),
        *("mish", WIDE_RANGE, at([-40.0])),
    ),
    rounded("a quotient of squares", _mish_by_squares, "mish", FLOATS, at([1000.0])),
    wrong("a slope of 0.2", lambda input: np.clip(input / 5 + 0.5, 0, 1), "hardsigmoid"),
    wrong(
        "a slope of 0.1667",
        lambda input: np.clip(input + 3, 0, 6) * 0.1667,
        *("hardsigmoid", FULL),
    ),
    wrong(
        "no upper limit",
        lambda input: input * np.maximum(input + 3, 0) / 6,
        *("hardswish", FLOATS, at([4.0])),
    ),
    Fault("6 x overflows", _product_before_division, "hardswish", FLOATS, (shown.HUGE,)),
    Fault(
        "the threshold itself passes",
        _other_side_of_the_threshold,
        *("hardshrink threshold", ALL, (*at([0.5]), *at([1]))),
    ),
    wrong(
        "NaN replaced",
        lambda input, threshold, value: np.where(input > threshold, input, value),
        *("threshold", FLOATS, NANS),
    ),
    wrong(
        "blended by arithmetic",
        lambda input, threshold, value: (input > threshold) * input + (input <= threshold) * value,
        *("threshold", FLOATS, (shown.LEAST,)),
    ),
    wrong(
        "negative numbers zeroed",
        lambda input, lambd: np.where(input <= lambd, 0, input),
        *("hardshrink", FLOATS, (SIGNED,)),
    ),
    wrong(
        "lambd subtracted on both sides",
        lambda input, lambd: np.where(np.abs(input) <= lambd, 0, input - lambd),
        *("softshrink", FLOATS, (SIGNED,)),
    ),
    Fault(
        "limits taken for symmetric",
        lambda site: site.evaluate(min_val=-abs(site.wide["max_val"])),
        *("hardtanh", ALL, given(max_val=5)),
    ),
    Fault("halves exchanged", _halves_exchanged, "glu"),
    Fault("halves interleaved", _interleaved, "glu"),
    rounded("exp(x) / (1 + exp(x))", _gate_by_exp, "glu", FLOATS, at([1], [1000.0])),
)
