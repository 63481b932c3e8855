"""Other formulas for functions of two and three operands, and for activations."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import COMPLEXES, FLOAT32, FLOATS, HALVES, INEXACT, Array, DType
from opmatrix.opdb.families.activation import celu
from opmatrix.opdb.formats import from_parts
from opmatrix.runners.audit.mutants import Alternative, Kernel, Site, in_working, only_if

_SMOOTH = "logsigmoid mish elu celu selu glu"
_PIECEWISE = "leaky_relu hardsigmoid hardswish softshrink"


def _unless_strict(kernel: Kernel) -> Kernel:
    def textbook(site: Site) -> Any:
        only_if(site.question.profile != "strict")
        return kernel(site)

    return textbook


def _celu(input: Array, alpha: float = 1.0) -> Any:
    """With alpha between -1 and 0, the exponential overflows before the result does."""
    plain, root = celu(input, alpha), np.exp(input / alpha / 2)
    return np.where(np.isinf(plain) & (input < 0), alpha * root * root, plain)


def _formula(site: Site) -> Callable[..., Any]:
    return _celu if site.name == "celu" else site.question.op.reference


def _own_formula(site: Site) -> Any:
    return _formula(site)(**site.working)


def _in_16_bits(site: Site) -> Any:
    """Each step is rounded, and so is each scalar, which NumPy would not do for bfloat16."""
    scalars = {name: site.dtype.type(x) for name, x in site.wide.items() if isinstance(x, float)}
    return _formula(site)(**site.converted(lambda x: x.astype(site.dtype)) | scalars)


def _scalars_in(site: Site, dtype: DType) -> Any:
    scalars = {name: x for name, x in site.wide.items() if isinstance(x, float)}
    return site.evaluate(**{name: float(dtype.type(x)) for name, x in scalars.items()})


def _exchanged(site: Site) -> Any:
    """Where the operands are zeros of both signs, that gives the other."""
    return site.question.op.reference(*reversed(site.operands.values()))


def _any_count(site: Site) -> Any:
    """As x86 does, which reads only the low bits of the count."""
    return site.evaluate(other=site.wide["other"] & (8 * site.dtype.itemsize - 1))


def _by_pow(site: Site) -> Any:
    input, other = site.working.values()
    only_if((np.abs(other) < 14).all())
    return input * np.power(2, other)


def _by_base_2(input: Array, other: Array) -> Any:
    return np.where((input == 0) & ~np.isnan(other), 0, input * (np.log2(other) * math.log(2)))


def _mish_without_tanh(input: Array) -> Any:
    grown = np.exp(np.minimum(input, 20))
    grown = grown * (grown + 2)
    return input * (grown / (grown + 2))


def _sixth_and_a_half(site: Site) -> Any:
    x = site.working["input"]
    return np.clip(x * (1 / 6) + 0.5, 0, 1) * (x if site.name == "hardswish" else 1)


def _textbook_glu(input: Array, dim: int) -> Any:
    signal, gate = np.split(input, 2, dim)
    return signal / (1 + np.exp(-gate))


def _another_branch(site: Site) -> Array:
    exact = site.question.problem.exact
    turn = 8 * np.arctan(exact.real.dtype.type(1))
    input, other = site.operands.values()
    lead = np.where(input.real > other.real, input, other)
    return from_parts(exact.real, exact.imag + turn * np.rint((lead.imag - exact.imag) / turn))


ALTERNATIVES = (
    Alternative(
        "the formula in the working precision",
        _own_formula,
        f"{_SMOOTH} {_PIECEWISE} logaddexp logaddexp2 xlogy addcdiv polar fmod floor_divide",
        FLOATS,
    ),
    Alternative(
        "each step in 16 bits",
        _unless_strict(_in_16_bits),
        *(f"logsigmoid mish elu celu glu {_PIECEWISE} logaddexp xlogy addcdiv", HALVES),
    ),
    Alternative("operands exchanged", _exchanged, "fmax fmin clamp_min clamp_max"),
    Alternative(
        "count taken modulo the width", _any_count, "bitwise_left_shift bitwise_right_shift"
    ),
    Alternative(
        "alpha * input first",
        in_working(lambda input, other, alpha: other - alpha * input),
        *("rsub", FLOATS),
    ),
    Alternative(
        "by the remainder", in_working(lambda input, other: input // other), "floor_divide"
    ),
    Alternative("times a small power", _by_pow, "ldexp", INEXACT),
    Alternative(
        "NumPy's own",
        in_working(lambda input, other: np.logaddexp(input, other)),
        "logaddexp",
        FLOATS,
    ),
    Alternative(
        "NumPy's own", in_working(lambda input, other: np.logaddexp2(input, other)), "logaddexp2"
    ),
    Alternative("the branch of the larger operand", _another_branch, "logaddexp", COMPLEXES),
    Alternative("by log2", in_working(_by_base_2), "xlogy"),
    Alternative(
        "quotient first",
        in_working(lambda input, tensor1, tensor2, value: input + value * (tensor1 / tensor2)),
        *("addcdiv", FLOATS),
    ),
    Alternative("without tanh", in_working(_mish_without_tanh), "mish"),
    Alternative("x / 6 + 0.5", _unless_strict(_sixth_and_a_half), "hardsigmoid hardswish"),
    Alternative("textbook formula", _unless_strict(in_working(_textbook_glu)), "glu"),
    Alternative(
        "x - clamp(x)",
        in_working(lambda input, lambd: input - np.clip(input, -lambd, lambd)),
        "softshrink",
    ),
    Alternative(
        "times a mask",
        in_working(lambda input, lambd: input * (np.abs(input) > lambd)),
        "hardshrink",
    ),
    Alternative(
        "scalars in the dtype",
        lambda site: _scalars_in(site, site.dtype),
        *("hardshrink hardtanh threshold", FLOATS),
    ),
    Alternative(
        "scalars in float32",
        lambda site: _scalars_in(site, FLOAT32),
        *("hardshrink hardtanh threshold", HALVES),
    ),
)
