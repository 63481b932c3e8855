"""Order statistics: the k-th value, medians, modes and quantiles."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    REAL_NUMBERS,
    REALS,
    Array,
    DType,
    is_inexact,
)
from opmatrix.opdb.families.along import BOX, Lean, each
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.reducing import (
    MAXIMA,
    WITH_HOLES,
    one_dim,
    reduction,
    whole_tensor,
)
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.ordering import MostFrequent, Quantile, Selection

Place = Callable[[Array], Any]  # from sorted rows to the place in each that is wanted

_ROUNDINGS = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
_INTERPOLATIONS = ("linear", "midpoint", *_ROUNDINGS)


def _rows(input: Array, dim: int | None) -> Array:
    return input.reshape(-1) if dim is None else np.moveaxis(np.atleast_1d(input), dim, -1)


def _shape(input: Array, dim: int | None, keepdim: bool) -> tuple[int, ...]:
    gone = [dim is None or axis == dim % input.ndim for axis in range(input.ndim)]
    return tuple(1 if x else n for x, n in zip(gone, input.shape, strict=True) if keepdim or not x)


def _selected(place: Place, input: Array, dim: int | None, keepdim: bool) -> tuple[Array, Array]:
    rows, shape = _rows(input, dim), _shape(input, dim, keepdim)
    if not rows.shape[-1]:
        raise ValueError("there is no element to select")
    order = np.argsort(rows, -1, stable=True)
    places = np.broadcast_to(place(np.take_along_axis(rows, order, -1)), rows.shape[:-1])
    indices = np.take_along_axis(order, places[..., None], -1)
    values = np.take_along_axis(rows, indices, -1)
    return values.reshape(shape), indices.astype(INT64).reshape(shape)


def kthvalue(input: Array, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Array, Array]:
    if not 1 <= k <= _rows(input, dim).shape[-1]:
        raise ValueError("k is out of range")
    return _selected(lambda rows: k - 1, input, dim, keepdim)


def _median(place: Place, input: Array, dim: int | None, keepdim: bool) -> Any:
    if dim is not None:
        return _selected(place, input, dim, keepdim)
    if keepdim:
        raise ValueError("keepdim needs dim")
    if not input.size and is_inexact(input.dtype):
        return np.full((), np.nan, input.dtype)
    return _selected(place, input, None, False)[0]


def median(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle values, and NaN if there is one."""

    def place(rows: Array) -> Any:
        return np.where(np.isnan(rows[..., -1]), -1, (rows.shape[-1] - 1) // 2)

    return _median(place, input, dim, keepdim)


def nanmedian(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    return _median(lambda rows: ((~np.isnan(rows)).sum(-1) - 1) // 2, input, dim, keepdim)


def mode(input: Array, dim: int = -1, keepdim: bool = False) -> tuple[Array, Array]:
    def end_of_longest_run(rows: Array) -> Any:
        places = np.arange(rows.shape[-1])
        starts = np.maximum.accumulate((rows != np.roll(rows, 1, -1)) * places, -1)
        return (places - starts).argmax(-1)

    return _selected(end_of_longest_run, input, dim, keepdim)


def _ranks(input: Array, q: Any, dim: int | None, keepdim: bool, **others: Any) -> Array:
    """The places among each row's numbers, in the shape of the result."""
    fractions = np.asarray(q, input.dtype)
    if fractions.ndim > 1 or not ((fractions >= 0) & (fractions <= 1)).all() or not input.size:
        raise ValueError("q must be a number or a vector within [0, 1], and input not empty")
    counts = (~np.isnan(_rows(input, dim))).sum(-1).reshape(_shape(input, dim, keepdim))
    return np.asarray(np.multiply.outer(fractions, np.maximum(counts - 1, 0).astype(input.dtype)))


def nanquantile(
    input: Array,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Any:
    if interpolation not in _INTERPOLATIONS:
        raise ValueError(f"interpolation is one of {', '.join(_INTERPOLATIONS)}")
    ranks, rows = _ranks(input, q, dim, keepdim), np.sort(_rows(input, dim), -1)
    rows = rows.reshape(-1, rows.shape[-1])

    def at(rounding: Any) -> Any:
        places = rounding(ranks).astype(INT64).reshape(-1, len(rows))
        return rows[np.arange(len(rows)), places].reshape(ranks.shape)

    if interpolation in _ROUNDINGS:
        return at(_ROUNDINGS[interpolation])
    low, high = at(np.floor), at(np.ceil)
    weight = 0.5 if interpolation == "midpoint" else ranks - np.floor(ranks)
    return np.where(low == high, low, (1 - weight) * low + weight * high)


def quantile(
    input: Array,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Any:
    spoiled = np.isnan(input).any(dim if input.ndim else None, keepdims=True)
    return nanquantile(
        np.where(spoiled, np.nan, input), q, dim, keepdim, interpolation=interpolation
    )


def _middle_and_ends(tensor: Tensor, dim: int) -> list[Variant]:
    length = tensor.shape[dim] if tensor.shape else 1
    ks = {(length + 1) // 2} | ({1, length} if length in (2, 17, SHORT) else set())
    return [{"input": tensor, "k": k, "dim": dim} for k in sorted(ks)]


def _ks(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {"k": 2}, {"k": 4, "dim": 1, "keepdim": True})
    rows = Tensor((3, MEDIUM), "binades.6", 1)
    yield from each(rows, *({"k": k} for k in (1, 2, 33, 1025, MEDIUM)), quick=False)


def _no_median(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor((4, 6), "binades.6", 1), {"dim": 1}, {})
    if is_inexact(dtype):
        yield from each(Tensor((3, 0)), {})


def _votes(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {}, {"keepdim": True})
    for length in (SHORT, MEDIUM, LONG):
        yield from each(Tensor((length,), "late-majority"), {})


def _fractions(tensor: Tensor, dim: int) -> list[Variant]:
    if not math.prod(tensor.shape):
        return []
    call = {"input": tensor, "q": 0.5 if tensor.fill == "lone-median" else 0.37, "dim": dim}
    if tensor.shape not in ((9, 17), (SHORT, SHORT)):
        return [call]
    return [call, {**call, "q": 1.0, "interpolation": "lower"}, {**call, "q": 0.0}]


def _quantiles(dtype: DType) -> Iterator[Draft]:
    several = Tensor((5,), "fraction")
    yield from each(Tensor(BOX), {"q": 0.3}, {"q": 0.3, "keepdim": True}, {"q": several})
    yield from each(Tensor(BOX), {"q": several, "dim": 1, "keepdim": True})
    yield from each(Tensor(BOX), {"q": Tensor((), "fraction"), "dim": -1}, quick=False)
    yield from each(Tensor((3, MEDIUM)), {"q": Tensor((SHORT,), "fraction"), "dim": 1}, {"q": 0.9})
    # Of five elements, these are at rank 1, at two ranks halfway, and at two others.
    for interpolation in _INTERPOLATIONS:
        calls = ({"q": q, "dim": 1} for q in (0.25, 0.375, 0.625, 0.3, 0.7))
        yield from each(Tensor(BOX), *({**x, "interpolation": interpolation} for x in calls))


_MIDDLES = {**MAXIMA, "spike": "lone-median", "twin-peaks": "binades.6", "negative": "falling.4"}
_HOLED = {**_MIDDLES, **WITH_HOLES}
_CROWDED = {
    "ordinary": "ties",
    "spike": "close-vote",
    "twin-peaks": "halves",
    "negative": "ordinary",
}
_ranked = partial(reduction, family="sort")

OPERATORS = (
    Operator(
        *("kthvalue", "sort", kthvalue, Selection(), REAL_NUMBERS),
        Lean(_ks, _middle_and_ends, [{"keepdim": True}], _MIDDLES).generators,
    ),
    *(
        _ranked(reference, Selection(), REAL_NUMBERS, one_dim, whole_tensor, _no_median, lean=swaps)
        for reference, swaps in ((median, _MIDDLES), (nanmedian, _HOLED))
    ),
    _ranked(mode, MostFrequent(), REALS, one_dim, _votes, lean=_CROWDED),
    *(
        Operator(
            *(reference.__name__, "sort", reference, Quantile(_ranks), (FLOAT32, FLOAT64)),
            Lean(_quantiles, _fractions, swaps=swaps).generators,
        )
        for reference, swaps in ((quantile, _MIDDLES), (nanquantile, _HOLED))
    ),
)
