"""Functions of two operands that broadcast."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, quick
from opmatrix.opdb.dtypes import (
    ALL,
    BOOL,
    COMPLEX128,
    FLOAT64,
    FLOATS,
    HALVES,
    NUMBERS,
    REAL_NUMBERS,
    REALS,
    Array,
    DType,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.families.elementwise import Elementwise, Fills, Variant
from opmatrix.opdb.families.sizes import MEDIUM
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Arguments, Generator, Operator, to_float
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import EXACT, Either, Exact, Rule, if_complex
from opmatrix.opdb.rules.conditioned import Conditioned
from opmatrix.opdb.rules.division import Remainder, RoundedQuotient
from opmatrix.opdb.rules.ulp import Ulp


def _paired_values(dtype: DType) -> list[Fills]:
    pairs: list[Fills] = [("twin", "twin"), ("twin.1", "twin.1"), ("ties", "ties")]
    return (
        [*pairs, ("binades.6", "binades.6"), ("halves", "halves")] if is_inexact(dtype) else pairs
    )


def paired_extremes(dtype: DType) -> list[Fills]:
    if not is_inexact(dtype):
        return [("offset", "offset"), ("binades", "ordinary")]
    return [("binades.30", "binades.30"), ("binades", "ordinary"), ("subnormal", "ordinary")]


PAIRS = Elementwise(
    {"input": "ordinary", "other": "ordinary"},
    more={"values": _paired_values, "extremes": paired_extremes},
)
_BITS = replace(PAIRS, fills={"input": "below.2", "other": "below.2"})


@dataclass(frozen=True)
class Lean:
    """`cases` without the long ones of full depth where `costly(dtype, draft)`."""

    cases: Elementwise
    costly: Callable[[DType, Draft], bool] = lambda dtype, draft: is_complex(dtype)

    @property
    def generators(self) -> dict[Check, Generator]:
        return {check: partial(self.drafts, x) for check, x in self.cases.generators.items()}

    def drafts(self, generator: Generator, dtype: DType) -> Iterator[Draft]:
        for draft in generator(dtype):
            long = draft.size > 4 * MEDIUM * len(draft.tensors)
            if draft.quick or not (long and self.costly(dtype, draft)):
                yield draft


def binary(
    name: str,
    function: Callable[..., Any],
    rule: Rule,
    dtypes: tuple[DType, ...] = ALL,
    *aliases: str,
    cases: Elementwise | Lean = PAIRS,
    **rest: Any,
) -> Operator:
    reference = function
    if isinstance(function, np.ufunc):

        def reference(input: Array, other: Array) -> Any:
            return function(input, other)

    return Operator(
        name,
        "binary",
        reference,
        rule,
        dtypes,
        cases.generators,
        aliases=aliases,
        elementwise=True,
        **rest,
    )


def add(input: Array, other: Array, *, alpha: complex = 1) -> Sum:
    return Sum(np.asarray, (other,), scale=alpha, addend=input)


def sub(input: Array, other: Array, *, alpha: complex = 1) -> Sum:
    return Sum(np.asarray, (other,), scale=-alpha, addend=input)


def rsub(input: Array, other: Array, alpha: complex = 1) -> Sum:
    return sub(other, input, alpha=alpha)


def coefficients(dtype: DType) -> tuple[complex, ...]:
    """Scalar factors. A tenth shows one that was rounded to float32 on the way."""
    if is_inexact(dtype):
        return (-2.5, 0.1, 0, *([0.5 - 2j] if is_complex(dtype) else []))
    return (False,) if dtype == BOOL else (3,)


_SCALED = replace(PAIRS, variants=lambda dtype: [{"alpha": x} for x in coefficients(dtype)])
_REVERSED = replace(PAIRS, variants=lambda dtype: [*_SCALED.variants(dtype), {"other": 1}])
_ADDITION = Either(
    Ulp("arithmetic"),
    "with alpha or if complex",
    lambda problem: problem.arguments["alpha"] != 1 or is_complex(problem.dtype),
    Accumulated(),
)


def div(input: Array, other: Array, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return input / other
    if input.dtype == BOOL or is_complex(input.dtype):
        raise ValueError("a rounding mode needs real numbers")
    if rounding_mode not in ("floor", "trunc"):
        raise ValueError("rounding_mode is None, 'floor' or 'trunc'")
    to_integer = np.floor if rounding_mode == "floor" else np.trunc
    if is_inexact(input.dtype):
        return to_integer(input / other)
    return (input - np.fmod(input, other) if to_integer is np.trunc else input) // other


def floor_divide(input: Array, other: Array) -> Any:
    return div(input, other, rounding_mode="floor")


def _unless_rounded(dtype: DType, arguments: Arguments) -> DType:
    return dtype if arguments["rounding_mode"] else to_float(dtype, arguments)


def _no_integer_quotient(input: Array, other: Array, **rest: Any) -> Mask:
    if is_inexact(input.dtype):
        return False
    return np.asarray((other == 0) | ((other == -1) & (input == np.iinfo(input.dtype).min)))


def _never_zero(dtype: DType, variant: Variant, operand: str, fill: str) -> str:
    """An integer division by zero is an invalid call, and by -1 has its own case."""
    if is_inexact(dtype) or operand != "other" or fill == "nonzero":
        return fill
    return "special-divisors.1" if fill.startswith(("special", "corners")) else "divisors"


def _rounding_modes(dtype: DType) -> list[Variant]:
    modes = ("floor", "trunc") if dtype in REAL_NUMBERS else ()
    return [{"rounding_mode": mode} for mode in modes]


class _Division(Elementwise):
    def extremes(self, dtype: DType) -> Iterator[Draft]:
        yield from super().extremes(dtype)
        if dtype.kind == "i":  # the one quotient that overflows, which traps on x86
            for variant in self.variants(dtype) or [{}]:
                divisor = Tensor((MEDIUM,), "constant.-10")
                yield quick(input=Tensor((MEDIUM,), "special"), other=divisor, **variant)


def _quotients(dtype: DType) -> list[Fills]:
    pairs = [("twin.1", "twin.1"), ("whole.200", "whole.60"), ("halves", "whole.7")]
    return [*pairs, ("binades.6", "binades.6")] if is_inexact(dtype) else [("binades", "nonzero")]


_DIVISION = _Division(
    {"input": "ordinary", "other": "nonzero"},
    more={"values": _quotients, "extremes": paired_extremes},
    adapt=_never_zero,
)
_QUOTIENT = Either(
    Ulp("div"),
    "with a rounding mode",
    lambda problem: bool(problem.arguments["rounding_mode"]),
    RoundedQuotient(),
)


def pow(input: Array, exponent: Array) -> Any:
    if is_complex(input.dtype):
        # NumPy multiplies out small whole exponents, and overflows on the way.
        return np.exp(exponent * np.log(input))
    if not is_inexact(input.dtype):
        return np.power(input, np.maximum(exponent, 0))
    # For a broadcast 0.5 NumPy takes the square root, which differs at -0 and -inf.
    unsigned = (exponent == 0.5) & ((input == 0) | np.isinf(input))
    return np.power(np.where(unsigned, np.abs(input), input), exponent)


def _no_power(input: Array, exponent: Array) -> Mask:
    if is_complex(input.dtype):
        return np.asarray((input == 0) | np.isnan(input) | np.isnan(exponent))
    return np.asarray(exponent < 0) & (not is_inexact(input.dtype))


def _powers(dtype: DType) -> list[Fills]:
    if not is_inexact(dtype):
        return [("ties", "below.70")]
    return [("nonzero", "ties"), ("nonzero", "whole.9"), ("magnitudes.4", "halves")]


def _extreme_powers(dtype: DType) -> list[Fills]:
    if not is_inexact(dtype):
        return [("ordinary", "below.20")]
    return [
        *(("near-one", "binades.24"), ("magnitudes", "sweep.0"), ("positive", "sweep.7")),
        *(("magnitudes.12", "sweep.4"), ("negative", "whole.200"), ("constant.-10", "binades.60")),
    ]


def _whole_exponents(dtype: DType, variant: Variant, operand: str, fill: str) -> str:
    """Negative exponents have no integer result."""
    if is_inexact(dtype) or operand != "exponent" or fill.startswith("below"):
        return fill
    return "below.4" if fill == "ordinary" else "below.64"


_POWER = if_complex(Ulp("pow"), Conditioned(angle=lambda input, exponent: exponent * np.log(input)))
_POWERS = Elementwise(
    {"input": "positive", "exponent": "ordinary"},
    more={"values": _powers, "extremes": _extreme_powers},
    adapt=_whole_exponents,
)


def _to_double(dtype: DType, arguments: Arguments) -> DType:
    return COMPLEX128 if is_complex(dtype) else FLOAT64


# Every dtype has the slow reference of float64.
_FLOAT_POWERS = Lean(Elementwise(_POWERS.fills, more=_POWERS.more), lambda dtype, draft: True)

_SIGNS = replace(
    PAIRS, more={"extremes": lambda dtype: [("ordinary", "payloads")] * (dtype in FLOATS)}
)
# A conversion from 16 bits need not keep the sign of a NaN.
_SIGN_COPY = Either(
    EXACT,
    "in 16 bits",
    lambda problem: problem.dtype in HALVES,
    Exact(undefined=lambda input, other: np.isnan(other)),
)
_TIES = Exact(any_zero=lambda input, other: (input == 0) & (other == 0))


def clamp_min(input: Array, min: Array) -> Any:
    return np.maximum(input, min)


def clamp_max(input: Array, max: Array) -> Any:
    return np.minimum(input, max)


def _clamp(reference: Callable[..., Any], bound: str) -> Operator:
    def scalars(dtype: DType) -> list[Variant]:
        numbers = (0, -0.7) if is_inexact(dtype) else (2,) if dtype != BOOL else ()
        return [{bound: number} for number in numbers]

    rule = Exact(any_zero=lambda input, **rest: (input == 0) & (rest[bound] == 0))
    cases = replace(PAIRS, fills={"input": "ordinary", bound: "ordinary"}, variants=scalars)
    return binary(reference.__name__, reference, rule, REALS, cases=cases)


OPERATORS = (
    binary("add", add, _ADDITION, ALL, "__add__", "__radd__", cases=_SCALED),
    binary("sub", sub, _ADDITION, NUMBERS, "subtract", cases=_SCALED),
    binary("rsub", rsub, _ADDITION, NUMBERS, "__rsub__", cases=Lean(_REVERSED)),
    binary("mul", np.multiply, Ulp("arithmetic"), ALL, "multiply", "__mul__", "__rmul__"),
    binary(
        *("div", div, _QUOTIENT, ALL, "divide", "true_divide", "__rdiv__"),
        cases=replace(_DIVISION, variants=_rounding_modes),
        promote=_unless_rounded,
        undefined=_no_integer_quotient,
    ),
    binary(
        *("remainder", np.remainder, Remainder("remainder", any_zero=True), REAL_NUMBERS),
        cases=_DIVISION,
        undefined=_no_integer_quotient,
    ),
    *(
        binary(name, function, rule, REAL_NUMBERS, cases=_DIVISION, undefined=_no_integer_quotient)
        for name, function, rule in (
            ("floor_divide", floor_divide, RoundedQuotient()),
            ("fmod", np.fmod, Ulp("fmod")),
        )
    ),
    binary("pow", pow, _POWER, NUMBERS, "__rpow__", cases=_POWERS, undefined=_no_power),
    binary(
        "float_power", pow, _POWER, cases=_FLOAT_POWERS, promote=_to_double, undefined=_no_power
    ),
    binary("atan2", np.arctan2, Ulp("atan2"), REALS, "arctan2", promote=to_float),
    binary("hypot", np.hypot, Ulp("hypot"), FLOATS),
    binary("copysign", np.copysign, _SIGN_COPY, REALS, promote=to_float, cases=_SIGNS),
    binary("maximum", np.maximum, _TIES, REALS),
    binary("minimum", np.minimum, _TIES, REALS),
    binary("fmax", np.fmax, _TIES, REALS),
    binary("fmin", np.fmin, _TIES, REALS),
    _clamp(clamp_min, "min"),
    _clamp(clamp_max, "max"),
    binary("eq", np.equal, EXACT, cases=_BITS),
    binary("ne", np.not_equal, EXACT, ALL, "not_equal", cases=_BITS),
    binary("lt", np.less, EXACT, REALS, "less"),
    binary("le", np.less_equal, EXACT, REALS, "less_equal"),
    binary("gt", np.greater, EXACT, REALS, "greater"),
    binary("ge", np.greater_equal, EXACT, REALS, "greater_equal"),
    binary("logical_and", np.logical_and, EXACT, cases=_BITS),
    binary("logical_or", np.logical_or, EXACT, cases=_BITS),
    binary("logical_xor", np.logical_xor, EXACT, cases=_BITS),
)
