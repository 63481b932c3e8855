"""Functions of three operands that broadcast."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.dtypes import (
    ALL,
    INEXACT,
    NUMBERS,
    REAL_NUMBERS,
    Array,
    DType,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.families.binary import Lean, coefficients
from opmatrix.opdb.families.elementwise import Elementwise, Fills, Variant
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import EXACT, Exact, Rule
from opmatrix.opdb.rules.propagated import Propagated, partial_quotient


def ternary(
    reference: Callable[..., Any],
    rule: Rule,
    dtypes: tuple[DType, ...],
    cases: Elementwise | Lean,
    **rest: Any,
) -> Operator:
    name, generators = reference.__name__, cases.generators
    return Operator(name, "ternary", reference, rule, dtypes, generators, elementwise=True, **rest)


def where(condition: Array, input: Array, other: Array) -> Array:
    return np.where(condition, input, other)


_CHOICES = Elementwise(
    {"condition": "ordinary", "input": "ordinary", "other": "ordinary"},
    adapt=lambda dtype, variant, operand, fill: "ordinary" if operand == "condition" else fill,
)


def clamp(input: Array, min: Array | None = None, max: Array | None = None) -> Array:
    if min is None and max is None:
        raise ValueError("clamp needs min or max")
    raised = input if min is None else np.maximum(input, min)
    return np.asarray(raised if max is None else np.minimum(raised, max))


def _zeros_tie(input: Array, min: Array | None, max: Array | None) -> Mask:
    return np.asarray(sum(x == 0 for x in (input, min, max) if x is not None) > 1)


def _bounds(dtype: DType) -> list[Variant]:
    low, high = (-0.75, 1.5) if is_inexact(dtype) else (2, 7)
    scalars = [(low, high), (low, None), (None, high), (high, low), (0, high), (None, 0)]
    return [*({"min": min, "max": max} for min, max in scalars), {"min": None}, {"max": None}]


_CLAMPS = Elementwise({"input": "ordinary", "min": "ordinary", "max": "positive"}, _bounds)


def lerp(input: Any, end: Any, weight: Any) -> Any:
    """From the nearer end, so that a weight of 0 or 1 loses nothing."""
    span = end - input
    return np.where(weight > 0.5, end - span * (1 - weight), input + span * weight)


_INTERPOLATION = Propagated(
    also=(
        lambda input, end, weight: input + (end - input) * weight,
        lambda input, end, weight: np.where(
            np.abs(weight) > 0.4, end - (end - input) * (1 - weight), 0
        ),
        lambda input, end, weight: input * (1 - weight) + end * weight,
    )
)
_BLENDS = Elementwise(
    {"input": "ordinary", "end": "ordinary", "weight": "fraction"},
    variants=lambda dtype: [{"weight": weight} for weight in (0.25, 0.875, 0, 1, -1.5)],
    more={"values": lambda dtype: [("binades.6", "binades.6", "ordinary")]},
)


def _any_infinite(input: Array, end: Array, weight: Array) -> Mask:
    """The formulas for `lerp` disagree on whether an infinity survives or becomes NaN."""
    return np.asarray(np.isinf(input) | np.isinf(end) | np.isinf(weight))


def addcmul(input: Array, tensor1: Array, tensor2: Array, *, value: complex = 1) -> Sum:
    return Sum(np.multiply, (tensor1, tensor2), scale=value, addend=input)


_PRODUCTS = Elementwise(
    {"input": "ordinary", "tensor1": "ordinary", "tensor2": "ordinary"},
    variants=lambda dtype: [{"value": value} for value in coefficients(dtype)],
)


def addcdiv(input: Any, tensor1: Any, tensor2: Any, *, value: complex = 1) -> Any:
    return input + value * tensor1 / tensor2


_SCALED_QUOTIENT = Propagated(
    also=(
        lambda input, tensor1, tensor2, value: input + partial_quotient(value * tensor1, tensor2),
        lambda input, tensor1, tensor2, value: input + value * partial_quotient(tensor1, tensor2),
    )
)


def _extreme_quotients(dtype: DType) -> list[Fills]:
    """With nothing added, so that a small quotient shows."""
    return [("zeros", "binades", "binades"), ("zeros", "subnormal", "nonzero")]


_QUOTIENTS = Elementwise(
    {"input": "ordinary", "tensor1": "ordinary", "tensor2": "nonzero"},
    variants=lambda dtype: [{"value": -0.1}, {"value": 0.5 - 2j if is_complex(dtype) else 3}],
    more={"extremes": _extreme_quotients},
)


def _complex_infinity(input: Array, tensor1: Array, tensor2: Array, value: complex) -> Mask:
    return is_complex(input.dtype) and _any_infinite(input, tensor1, tensor2)


OPERATORS = (
    ternary(where, EXACT, ALL, _CHOICES),
    ternary(clamp, Exact(any_zero=_zeros_tie), REAL_NUMBERS, _CLAMPS, aliases=("clip",)),
    ternary(lerp, _INTERPOLATION, INEXACT, Lean(_BLENDS), undefined=_any_infinite),
    ternary(addcmul, Accumulated(), NUMBERS, _PRODUCTS),
    ternary(addcdiv, _SCALED_QUOTIENT, INEXACT, Lean(_QUOTIENTS), undefined=_complex_infinity),
)
