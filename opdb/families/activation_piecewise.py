"""Activations made of straight pieces, and hardswish."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft
from opmatrix.opdb.dtypes import FLOATS, INTEGERS, REAL_NUMBERS, Array, DType, is_inexact
from opmatrix.opdb.families.activation import activation, at_minus_infinity, briefly
from opmatrix.opdb.families.binary import Lean
from opmatrix.opdb.families.elementwise import Pointwise, Variant, refusing
from opmatrix.opdb.formats import narrow
from opmatrix.opdb.operator import Generator
from opmatrix.opdb.rules.propagated import Propagated
from opmatrix.opdb.rules.thresholded import Thresholded


def leaky_relu(input: Any, negative_slope: float = 0.01) -> Any:
    return np.where(input > 0, input, input * negative_slope)


def _flat_at_minus_infinity(input: Array, negative_slope: float) -> Mask:
    return not negative_slope and at_minus_infinity(input)


def hardsigmoid(input: Any) -> Any:
    return np.maximum(np.minimum(input + 3, 6) / 6, 0)


def _textbook_hardsigmoid(input: Any) -> Any:
    return np.maximum(np.minimum(input / 6 + 0.5, 1), 0)


def hardswish(input: Any) -> Any:
    return input * hardsigmoid(input)


def softshrink(input: Any, lambd: float = 0.5) -> Any:
    if not lambd >= 0:
        raise ValueError("lambd cannot be negative")
    inside = input * 0  # which keeps a NaN
    return np.where(input > lambd, input - lambd, np.where(input < -lambd, input + lambd, inside))


def hardshrink(input: Array, lambd: float = 0.5) -> Array:
    return np.where(np.abs(input) <= lambd, 0, input)


def _held(number: float, dtype: DType) -> Array:
    """An integer dtype drops the fraction, and an unsigned one wraps a negative number."""
    if is_inexact(dtype):
        return narrow(number, dtype)
    limits = np.iinfo(dtype)
    if not (limits.min or -limits.max) <= number <= limits.max:
        raise ValueError(f"{dtype.name} cannot hold {number}")
    return narrow(int(number), dtype)


def hardtanh(input: Array, min_val: float = -1.0, max_val: float = 1.0) -> Any:
    if min_val > max_val:
        raise ValueError("min_val cannot be greater than max_val")
    return np.minimum(np.maximum(input, _held(min_val, input.dtype)), _held(max_val, input.dtype))


def _limits(dtype: DType) -> list[Variant]:
    pairs = ((0, 6), (-2.7, -0.3) if is_inexact(dtype) else (-7, -2))
    return [{"min_val": low, "max_val": high} for low, high in pairs]


def threshold(input: Array, threshold: float, value: float) -> Array:
    return np.where(input <= threshold, _held(value, input.dtype), input)


def _thresholds(dtype: DType) -> list[Variant]:
    """The first is the usual one."""
    if is_inexact(dtype):
        pairs = [(0.3, -2.7), (0, 0), (-1, -np.inf)]
    elif dtype.kind == "i":
        pairs = [(2, 7), (0, 0), (-3, -100)]
    else:
        pairs = [(2, 7), (0, 3), (9, 0)]  # (0, 0) would change nothing
    return [{"threshold": at, "value": value} for at, value in pairs]


class _Thresholds(Lean):
    """Its arguments have no defaults, so the cases that name none get the usual ones."""

    def drafts(self, generator: Generator, dtype: DType) -> Iterator[Draft]:
        usual = _thresholds(dtype)[0]
        for draft in super().drafts(generator, dtype):
            yield replace(draft, arguments={**usual, **draft.arguments})


_BRIEF = briefly()
_LIMITED = replace(_BRIEF, cases=Pointwise({"input": "ordinary"}, _limits))
_CUT = _Thresholds(
    Pointwise({"input": "ordinary"}, lambda dtype: _thresholds(dtype)[1:]), _BRIEF.costly
)
_SHRINKAGES = briefly({"lambd": 0.3}, {"lambd": 0})

OPERATORS = (
    activation(
        leaky_relu,
        Propagated(),
        cases=briefly({"negative_slope": 3}, {"negative_slope": -0.2}),
        undefined=_flat_at_minus_infinity,
    ),
    activation(hardsigmoid, Propagated(textbook=(_textbook_hardsigmoid,))),
    activation(
        hardswish,
        Propagated(textbook=(lambda input: input * _textbook_hardsigmoid(input),)),
        undefined=at_minus_infinity,
    ),
    activation(softshrink, Propagated(), cases=_SHRINKAGES, invalid=refusing({"lambd": -1.0})),
    activation(hardshrink, Thresholded(any_zero=lambda **arguments: True), cases=_SHRINKAGES),
    activation(
        hardtanh,
        Thresholded(lambda input, min_val, max_val: (input == 0) & (0 in (min_val, max_val))),
        dtypes=(*INTEGERS[1:], *FLOATS),
        cases=_LIMITED,
        invalid=refusing({"min_val": 2, "max_val": 1}),
    ),
    activation(
        threshold,
        Thresholded(lambda input, threshold, value: (input == 0) & (value == 0)),
        dtypes=REAL_NUMBERS,
        cases=_CUT,
    ),
)
