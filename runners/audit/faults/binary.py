"""Slips in comparisons, integer functions, logarithms of sums and scalings."""

import math
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import (
    ALL,
    COMPLEXES,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INEXACT,
    INT64,
    INTEGERS,
    NUMBERS,
    Array,
    DType,
)
from opmatrix.opdb.formats import format_of, from_parts, narrow, widen
from opmatrix.runners.audit import witnesses as shown
from opmatrix.runners.audit.faults.elementwise import (
    FULL,
    SIGNED_REALS,
    WIDE_RANGE,
    at,
    rounded,
    wrong,
)
from opmatrix.runners.audit.mutants import Fault, Outputs, Site, on_operands, only_if
from opmatrix.runners.audit.witnesses import NANS, ZEROS, given

_SIGNED_INTEGERS = INTEGERS[1:]
_LOGICAL = "logical_and logical_or logical_xor"
_SUMS = "logaddexp logaddexp2"
_EITHER_SIDE = (*at([7], [-2]), *at([-7], [2]))
_EUCLID_STEPS = 32


def _beside_truths(*values: complex) -> tuple[shown.Witness, ...]:
    return at(values, [0]) + at(values, [1])


def _as(site: Site, function: Any) -> Any:
    return function(*site.operands.values())


def _instead(name: str, dtypes: tuple[DType, ...] = NUMBERS, **functions: Any) -> list[Fault]:
    """By operator, the function that its kernel computes in place of the right one."""
    witnesses = (*shown.GENERAL, *NANS, *_EITHER_SIDE, *at([1, 2], [2, 0, 1]))
    return [
        Fault(name, partial(_as, function=function), op, dtypes, witnesses)
        for op, function in functions.items()
    ]


def _by_difference(site: Site) -> Outputs:
    input, other = site.operands.values()
    return site.evaluate(input=np.asarray(input - other), other=np.zeros_like(other))


def _exchanged(site: Site) -> Outputs:
    input, other = site.operands.values()
    return site.evaluate(input=other, other=input)


def _scalar_in_float32(site: Site) -> Outputs:
    scalars = {name: x for name, x in site.wide.items() if isinstance(x, float)}
    return site.evaluate(**{name: float(np.float32(x)) for name, x in scalars.items()})


_COMPARISONS = (
    *_instead(
        "strict for inclusive, or the reverse", le=np.less, ge=np.greater, gt=np.greater_equal
    ),
    *_instead(
        "the opposite test, negated",
        FLOATS,
        le=lambda a, b: ~(a > b),
        ge=lambda a, b: ~(a < b),
        gt=lambda a, b: ~(a <= b),
    ),
    wrong("a < b or a > b", lambda input, other: np.abs(input - other) > 0, "ne", FLOATS, NANS),
    Fault("by the difference", _by_difference, "le gt ge", INTEGERS, (shown.LEAST,)),
    Fault("by the difference", _by_difference, "le ge ne", FLOATS, at([np.inf], [np.inf])),
    Fault(
        "imaginary parts ignored",
        lambda site: site.evaluate(**site.converted(np.real)),
        *(f"ne {_LOGICAL}", COMPLEXES, (*at([1j], [2j]), *_beside_truths(1j))),
    ),
    *_instead("NaN propagated", FLOATS, fmax=np.maximum, fmin=np.minimum),
    *_instead("NaN ignored", FLOATS, clamp_min=np.fmax, clamp_max=np.fmin),
    *_instead(
        "a plain comparison",
        FLOATS,
        **dict.fromkeys(("fmax", "clamp_min"), lambda a, b: np.where(a > b, a, b)),
        **dict.fromkeys(("fmin", "clamp_max"), lambda a, b: np.where(a < b, a, b)),
    ),
    Fault(
        "only the low byte tested",
        on_operands(lambda x, site: x & 255),
        *(_LOGICAL, INTEGERS[2:], _beside_truths(256)),
    ),
    Fault(
        "cast to an integer first",
        on_operands(lambda x, site: np.trunc(x)),
        *(_LOGICAL, FLOATS, _beside_truths(0.5)),
    ),
    Fault(
        "x > 0 for true",
        on_operands(lambda x, site: x > 0),
        *(_LOGICAL, SIGNED_REALS, _beside_truths(-1)),
    ),
    Fault(
        "-0 is true",
        on_operands(lambda x, site: (x != 0) | np.signbit(x)),
        *(_LOGICAL, FLOATS, ZEROS),
    ),
    wrong("a & b", lambda input, other: input & other != 0, "logical_and", INTEGERS, at([2], [1])),
    wrong("a != b", lambda input, other: input != other, "logical_xor", NUMBERS, at([2], [1])),
    wrong("a + b", lambda input, other: input + other != 0, "logical_or", SIGNED_REALS, at([-1])),
)


def _unsigned(x: Array) -> Array:
    return x.astype(f"u{x.itemsize}")


def _few_steps(input: Array, other: Array) -> Array:
    a, b = np.abs(input), np.abs(other)
    for _ in range(_EUCLID_STEPS):
        a, b = np.where(b == 0, a, b), np.fmod(a, np.where(b == 0, 1, b))
    return a


def _greatest(dtype: DType) -> list[int]:
    return [np.iinfo(dtype).max]


def _product_first(input: Array, other: Array) -> Any:
    return np.abs(input * other) // np.maximum(np.gcd(input, other), 1)


_INTEGER = (
    *_instead("or for xor, or the reverse", bitwise_or=np.bitwise_xor, bitwise_xor=np.bitwise_or),
    wrong(
        "shifts in zeros",
        lambda input, other: (_unsigned(input) >> _unsigned(other)).astype(input.dtype),
        *("bitwise_right_shift", _SIGNED_INTEGERS, at([-7])),
    ),
    wrong(
        "shifts in the top bit",
        lambda input, other: (input.astype(np.int8) >> other).astype(input.dtype),
        *("bitwise_right_shift", INTEGERS[:1], at([200])),
    ),
    Fault(
        "five bits of the count",
        lambda site: site.evaluate(other=site.wide["other"] & 31),
        *("bitwise_left_shift bitwise_right_shift", (INT64,), at([2**20], [33])),
    ),
    Fault(
        "computed in 32 bits",
        on_operands(lambda x, site: x.astype(np.int32).astype(INT64)),
        "bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm fmod floor_divide",
        *((INT64,), at([3 * 2**40], [3, 7])),
    ),
    Fault(
        "keeps the sign",
        lambda site: site.right[0] * np.where(site.wide["other"] < 0, -1, 1),
        *("gcd lcm", _SIGNED_INTEGERS, _EITHER_SIDE),
    ),
    Fault(
        "1 for two zeros",
        lambda site: site.right[0] + ((site.wide["input"] | site.wide["other"]) == 0),
        *("gcd lcm", INTEGERS, at([0], [0])),
    ),
    wrong(
        f"at most {_EUCLID_STEPS} steps",
        *(_few_steps, "gcd", INTEGERS[-2:], at([1836311903], [1134903170])),
    ),
    wrong(
        "product before the division",
        _product_first,
        *("lcm", INTEGERS, at(_greatest, _greatest)),
    ),
)


def _truncated_quotient(site: Site) -> Any:
    input, other = site.operands.values()
    whole = input - np.fmod(input, other)
    return whole // other if site.dtype in INTEGERS else np.trunc(input / other)


def _unscaled_quotient(input: Array, tensor1: Array, tensor2: Array, value: complex) -> Any:
    product, size = tensor1 * tensor2.conj(), tensor2.real**2 + tensor2.imag**2
    return input + value * from_parts(product.real / size, product.imag / size)


def _in_float32(site: Site) -> Any:
    only_if(all(x.dtype != FLOAT64 for x in site.question.call.arrays.values()))
    return widen(narrow(site.question.problem.exact, FLOAT32))


_ARITHMETIC = (
    Fault("operands exchanged", _exchanged, "rsub", NUMBERS),
    wrong(
        "alpha on the other operand",
        lambda input, other, alpha: other * np.asarray(alpha).astype(other.dtype) - input,
        *("rsub", NUMBERS, given(alpha=3)),
    ),
    Fault(
        "scalar rounded to float32",
        _scalar_in_float32,
        "rsub addcdiv elu celu leaky_relu softshrink hardshrink hardtanh threshold",
        (FLOAT64,),
        (
            *(x for name in ("alpha", "value", "max_val") for x in given(**{name: 0.1})),
            *at([-1, 0.1 + 1e-12, 1], lambd=0.1),
            *at([-1]),
        ),
    ),
    Fault("truncates", _truncated_quotient, "floor_divide", SIGNED_REALS, _EITHER_SIDE),
    *_instead("the sign of the divisor", fmod=np.remainder),
    rounded(
        "a - b * trunc(a / b)",
        lambda input, other: input - other * np.trunc(input / other),
        *("fmod", FLOATS, at([60000.0], [0.0013])),
    ),
    Fault(
        "computed in float32", _in_float32, "float_power", (*INTEGERS, *FLOATS[:3]), at([7], [11])
    ),
    wrong(
        "value on the whole sum",
        lambda input, tensor1, tensor2, value: value * (input + tensor1 / tensor2),
        *("addcdiv", INEXACT, given(value=3)),
    ),
    wrong(
        "a guard against division by zero",
        lambda input, tensor1, tensor2, value: input + value * tensor1 / (tensor2 + 1e-12),
        *("addcdiv", WIDE_RANGE, at([0], [1e-12])),
    ),
    rounded(
        "unscaled division", _unscaled_quotient, "addcdiv", COMPLEXES, at([1], shown.HUGE.other)
    ),
    Fault(
        "real part of the weight alone",
        lambda site: site.evaluate(weight=site.wide["weight"].real),
        *("lerp", COMPLEXES),
    ),
)


def _ln_base(site: Site) -> float:
    return math.log(2) if site.name == "logaddexp2" else 1


def _unshifted(site: Site) -> Any:
    """Right where nothing overflows or vanishes."""
    input, other = (np.exp(x * _ln_base(site)) for x in site.working.values())
    total = input + other
    return np.where(np.isinf(total) | (total == 0), np.log(total), site.question.problem.exact)


def _log_of_one_plus(site: Site) -> Any:
    input, other = site.working.values()
    gap, scale = np.nan_to_num(np.abs(input - other)), _ln_base(site)
    return np.maximum(input, other) + np.log(1 + np.exp(-gap * scale)) / scale


def _zero_first(input: Array, other: Array) -> Array:
    return np.where(input == 0, 0, input * np.log(other))


_LOGARITHMS = (
    Fault("no shift by the maximum", _unshifted, _SUMS, FLOATS, at([2000.0])),
    Fault("log(1 + exp(gap))", _log_of_one_plus, _SUMS, WIDE_RANGE, at([0], [-60])),
    Fault(
        "NaN for equal infinities",
        lambda site: np.where(np.isnan(_as(site, np.subtract)), np.nan, site.right[0]),
        *(_SUMS, FLOATS, at([-np.inf], [-np.inf])),
    ),
    wrong("base e", lambda input, other: np.logaddexp(input, other), "logaddexp2"),
    wrong(
        "no case for zero", lambda input, other: input * np.log(other), "xlogy", ALL, at([0], [0])
    ),
    wrong("zero before NaN", _zero_first, "xlogy", FLOATS, NANS),
    Fault(
        "argument clamped above zero",
        lambda site: site.evaluate(other=np.maximum(site.wide["other"], 1e-30)),
        *("xlogy", ALL, at([1], [0])),
    ),
)


def _by_a_power(site: Site) -> Any:
    """Right where the power itself is a finite number other than zero."""
    power = widen(narrow(np.exp2(site.wide["other"]), site.dtype))
    lost = np.isinf(power) | (power == 0)
    return np.where(lost, site.wide["input"] * power, site.question.problem.exact)


def _past_the_top(dtype: DType) -> list[int]:
    return [format_of(dtype).highest_exponent + 2]


def _by_exponent_bits(site: Site) -> Array:
    """Adding to the exponent's field takes zero for half of the smallest normal number."""
    input, half = site.wide["input"], format_of(site.dtype).smallest_normal / 2
    return site.evaluate(input=np.where(input == 0, half, input))[0]


def _by_spacing(site: Site) -> Array:
    input, other = site.operands.values()
    stepped = input + np.sign(other - input) * format_of(site.dtype).ulp(input)
    return np.where(
        np.isfinite(stepped) & (stepped != 0) & (input != other), stepped, site.right[0]
    )


def _reduced_in_its_dtype(site: Site) -> Outputs:
    turn = widen(narrow(2 * np.pi, site.dtype))
    return site.evaluate(angle=np.fmod(site.wide["angle"], turn))


_REPRESENTATION = (
    Fault("times 2 ** n", _by_a_power, "ldexp", FLOATS, at([0.125], _past_the_top)),
    Fault("added to the exponent's bits", _by_exponent_bits, "ldexp", FLOATS, at([0], [5])),
    Fault(
        "exponent truncated",
        lambda site: site.evaluate(other=np.trunc(site.wide["other"])),
        *("ldexp", FLOATS),
    ),
    Fault("one spacing on both sides", _by_spacing, "nextafter", FLOATS, at([2], [0])),
    Fault(
        "keeps its own zero",
        lambda site: np.where(_as(site, np.equal), site.wide["input"], site.right[0]),
        *("nextafter", FLOATS, ZEROS),
    ),
    wrong(
        "real + 1j * imag", lambda real, imag: real + 1j * imag, "complex", FULL, at([1], [np.inf])
    ),
    wrong("parts exchanged", lambda real, imag: imag + 1j * real, "complex"),
    Fault("conjugated", lambda site: site.right[0].conj(), "polar complex"),
    Fault("angle reduced by a rounded 2 pi", _reduced_in_its_dtype, "polar", FULL, at([1], [1e5])),
)

FAULTS = (*_COMPARISONS, *_INTEGER, *_ARITHMETIC, *_LOGARITHMS, *_REPRESENTATION)
