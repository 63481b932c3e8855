"""Reductions that round nothing: maxima, minima and tests of truth."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import ALL, BOOL, INT64, REAL_NUMBERS, REALS, UINT8, Array, DType
from opmatrix.opdb.families.along import BOX, Dims, axes, each
from opmatrix.opdb.families.reducing import (
    ANY_DIMS,
    MAXIMA,
    MINIMA,
    Swaps,
    nothing_to_reduce,
    one_dim,
    reduction,
    whole_tensor,
)
from opmatrix.opdb.rules.base import EXACT, EXACT_WITH_ANY_ZERO


def amax(input: Array, dim: Dims = (), keepdim: bool = False) -> Any:
    return input.max(axes(input, dim), keepdims=keepdim)  # type: ignore[call-overload]


def amin(input: Array, dim: Dims = (), keepdim: bool = False) -> Any:
    return input.min(axes(input, dim), keepdims=keepdim)  # type: ignore[call-overload]


def argmax(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    """The first of equal maxima, as PyTorch documents."""
    axis: Any = dim if input.ndim else None
    return input.argmax(axis, keepdims=keepdim).astype(np.int64)  # type: ignore[call-overload]


def argmin(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    axis: Any = dim if input.ndim else None
    return input.argmin(axis, keepdims=keepdim).astype(np.int64)  # type: ignore[call-overload]


def _with_index(
    value: Callable[..., Any], index: Callable[..., Any], input: Array, dim: Dims, keepdim: bool
) -> Any:
    if dim is not None:
        return value(input, dim, keepdim), index(input, dim, keepdim)
    if keepdim:
        raise ValueError("keepdim needs dim")
    return value(input)


def max(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    return _with_index(amax, argmax, input, dim, keepdim)


def min(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    return _with_index(amin, argmin, input, dim, keepdim)


def _truth(test: Callable[..., Any], input: Array, dim: Dims, keepdim: bool) -> Any:
    """Unlike a sum, this takes an empty `dim` for no dimension, and keeps uint8."""
    along = () if isinstance(dim, Sequence) and not dim else axes(input, dim)
    return test(input != 0, along, keepdims=keepdim).astype(UINT8 if input.dtype == UINT8 else BOOL)


def all(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return _truth(np.all, input, dim, keepdim)


def any(input: Array, dim: Dims = None, keepdim: bool = False) -> Any:
    return _truth(np.any, input, dim, keepdim)


def count_nonzero(input: Array, dim: Dims = None) -> Any:
    return (input != 0).sum(axes(input, dim), INT64)


def _no_dims(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {"dim": ()})
    yield from each(Tensor(BOX), {"dim": (), "keepdim": True}, {"keepdim": True}, quick=False)


def _counted_dims(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {"dim": (0, 2)}, {"dim": ()})
    yield from each(Tensor(BOX), {"dim": (-1, 1)}, {"dim": (0, 1, 2)}, quick=False)
    yield from each(Tensor((5, 3, 33, 35)), {"dim": (0, 2, 3)}, {"dim": (2, 3)}, quick=False)


def _truths(decisive: str, other: str) -> Swaps:
    swaps = {"ordinary": "patchy", "spike": decisive, "twin-peaks": other, "negative": ""}
    return {**MAXIMA, **swaps}


_TESTED = (*ANY_DIMS, _no_dims, nothing_to_reduce)

OPERATORS = (
    reduction(amax, EXACT_WITH_ANY_ZERO, REALS, *ANY_DIMS),
    reduction(amin, EXACT_WITH_ANY_ZERO, REALS, *ANY_DIMS, _no_dims, lean=MINIMA),
    reduction(argmax, EXACT, REAL_NUMBERS, one_dim, whole_tensor),
    reduction(argmin, EXACT, REAL_NUMBERS, one_dim, whole_tensor, lean=MINIMA),
    reduction(max, EXACT_WITH_ANY_ZERO, REALS, one_dim, whole_tensor, lean=MAXIMA),
    reduction(min, EXACT_WITH_ANY_ZERO, REALS, one_dim, whole_tensor, lean=MINIMA),
    reduction(all, EXACT, ALL, *_TESTED, lean=_truths("lone-false", "all-true")),
    reduction(any, EXACT, ALL, *_TESTED, lean=_truths("lone-true", "zeros")),
    reduction(
        *(count_nonzero, EXACT, ALL, _counted_dims, whole_tensor, nothing_to_reduce),
        lean=_truths("lone-false", "patchy"),
    ),
)
