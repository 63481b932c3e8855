"""Sorting and selection. NaN counts as the largest value."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import INT64, REAL_NUMBERS, REALS, Array, DType
from opmatrix.opdb.families.along import BOX, Along, Lean, each
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.sizes import MEDIUM, SHORT
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.ordering import SortedColumns, SortingOrder
from opmatrix.opdb.rules.properties import Ranking


def sort(
    input: Array, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> tuple[Array, Array]:
    rows = np.atleast_1d(input)
    if descending:  # negating would break the least integer, and reversing alone the ties
        backwards = np.argsort(np.flip(rows, dim), dim, stable=True)
        order = rows.shape[dim] - 1 - np.flip(backwards, dim)
    else:
        order = np.argsort(rows, dim, stable=True)
    values = np.take_along_axis(rows, order, dim)
    return values.reshape(input.shape), order.astype(INT64).reshape(input.shape)


def argsort(
    input: Array, dim: int = -1, descending: bool = False, *, stable: bool = False
) -> Array:
    return sort(input, dim, descending)[1]


def msort(input: Array) -> Array:
    """NumPy's unstable sort can change the signs of zeros."""
    return np.sort(np.atleast_1d(input), 0, stable=True).reshape(input.shape)


def topk(
    input: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    values, order = sort(input, dim, descending=largest)
    if not 0 <= k <= np.atleast_1d(input).shape[dim]:
        raise ValueError("k is out of range")
    if not input.ndim:
        return values, order
    return values.take(range(k), dim), order.take(range(k), dim)


def _both_directions(tensor: Tensor, dim: int) -> list[Variant]:
    call = {"input": tensor, "dim": dim}
    if tensor.fill in ("ties", "twin-peaks", "whole", "zeros"):
        call["stable"] = True
    return [call, {**call, "descending": True}] if _worth_both(tensor) else [call]


def _worth_both(tensor: Tensor) -> bool:
    return tensor.shape[-1:] in ((17,), (SHORT,), (2,)) or tensor.shape == (12, MEDIUM)


def _sort_arguments(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX, "ties"), {}, {"descending": True})
    yield from each(Tensor(BOX, "ties"), {"dim": 0, "descending": True, "stable": True})
    yield from each(Tensor((3, 0)), {})


def _along_first_dim(tensor: Tensor, dim: int) -> list[Variant]:
    if tensor.axis is None:
        return [{"input": tensor}]
    others = tensor.shape[: tensor.axis] + tensor.shape[tensor.axis + 1 :]
    return [{"input": replace(tensor, shape=(tensor.shape[dim], *others), axis=0)}]


def _both_ends(tensor: Tensor, dim: int) -> list[Variant]:
    call = {"input": tensor, "k": min(tensor.shape[dim] if tensor.shape else 1, 5), "dim": dim}
    return [call, {**call, "largest": False}] if _worth_both(tensor) else [call]


def _topk_arguments(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {"k": 1}, {"k": 6}, {"k": 0}, {"k": 3, "sorted": False})
    yield from each(Tensor(BOX, "ties"), {"k": 3, "dim": 0, "largest": False, "sorted": False})
    for fill in ("ordinary", "ties", "negative", "rising.4"):
        rows = Tensor((3, MEDIUM), fill, axis=1)
        yield from each(rows, {"k": 70})
        yield from each(rows, {"k": 1}, {"k": 33}, {"k": 1025}, {"k": MEDIUM}, quick=False)


_UNORDERED = {"spike": "ordinary", "negative": "falling.4"}

OPERATORS = (
    Operator(
        "sort", "sort", sort, Ranking(), REALS, Along(_sort_arguments, _both_directions).generators
    ),
    Operator(
        "topk", "sort", topk, Ranking(), REAL_NUMBERS, Along(_topk_arguments, _both_ends).generators
    ),
    Operator(
        *("argsort", "sort", argsort, SortingOrder(), REALS),
        Lean(_sort_arguments, _both_directions, swaps=_UNORDERED).generators,
    ),
    Operator(
        *("msort", "sort", msort, SortedColumns(), REALS),
        Lean(calls=_along_first_dim, swaps=_UNORDERED).generators,
    ),
)
