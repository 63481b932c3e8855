"""Scans, and the differences that undo one."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import ALL, INEXACT, INT64, REALS, Array, DType, is_complex
from opmatrix.opdb.families.along import BOX, Lean, each
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.reducing import (
    MAXIMA,
    MINIMA,
    PRODUCTS,
    nothing_to_reduce,
    reduction,
)
from opmatrix.opdb.families.sizes import MEDIUM, SHORT
from opmatrix.opdb.operator import Operator, to_int64
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import if_complex
from opmatrix.opdb.rules.cancelling import ComplexLogSum
from opmatrix.opdb.rules.folded import Differenced, LogSummed, Multiplied, balanced
from opmatrix.opdb.rules.ordering import Selection


def cumsum(input: Array, dim: int, *, dtype: DType | None = None) -> Sum:
    return Sum(lambda x: np.cumsum(np.atleast_1d(x), dim, x.dtype).reshape(x.shape), (input,))


def cumprod(input: Array, dim: int, *, dtype: DType | None = None) -> Array:
    scaled, rescale = balanced(np.atleast_1d(input), dim)
    return rescale(np.cumprod(scaled, dim, input.dtype)).reshape(input.shape)


def _running(extreme: np.ufunc, input: Array, dim: int) -> tuple[Array, Array]:
    rows = np.moveaxis(np.atleast_1d(input), dim, -1)
    values = extreme.accumulate(rows, -1)
    attained = (rows == values) | np.isnan(rows)
    indices = np.maximum.accumulate(attained * np.arange(rows.shape[-1], dtype=INT64), -1)
    values, indices = (np.moveaxis(x, -1, dim).reshape(input.shape) for x in (values, indices))
    return values, indices


def cummax(input: Array, dim: int) -> tuple[Array, Array]:
    return _running(np.maximum, input, dim)


def cummin(input: Array, dim: int) -> tuple[Array, Array]:
    return _running(np.minimum, input, dim)


def complex_logaddexp(first: Array, second: Array) -> Any:
    peak = np.maximum(first.real, second.real)
    return peak + np.log(np.exp(first - peak) + np.exp(second - peak))


def logcumsumexp(input: Array, dim: int) -> Any:
    if not is_complex(input.dtype):
        return np.logaddexp.accumulate(np.atleast_1d(input), dim).reshape(input.shape)
    rows = np.moveaxis(np.atleast_1d(input), dim, -1)
    rows = rows.real + np.log(np.exp(rows - rows.real))  # on the principal branch
    for step in (2**k for k in range(max(rows.shape[-1] - 1, 0).bit_length())):
        rows[..., step:] = complex_logaddexp(rows[..., :-step], rows[..., step:])
    return np.moveaxis(rows, -1, dim).reshape(input.shape)


def diff(
    input: Array,
    n: int = 1,
    dim: int = -1,
    prepend: Array | None = None,
    append: Array | None = None,
) -> Array:
    """With `n=0` nothing is joined to the input."""
    joined = np.concatenate([x for x in (prepend, input, append) if x is not None], dim)
    return np.diff(joined, min(n, joined.shape[dim]), dim) if n else input


def _with_ends(tensor: Tensor, dim: int) -> list[Variant]:
    if not tensor.shape:
        return []
    call: Variant = {"input": tensor, "dim": dim}
    if tensor.shape not in ((9, 17), (SHORT,), (2, 3, 5, 19)):
        return [call]
    shape = tuple(2 if axis == tensor.axis else n for axis, n in enumerate(tensor.shape))
    end = replace(tensor, shape=shape)
    return [call, {**call, "n": 2, "prepend": end, "append": end}]


def _orders_and_ends(dtype: DType) -> Iterator[Draft]:
    before, after = Tensor((4, 5, 1)), Tensor((4, 5, 3))
    yield from each(Tensor(BOX), {}, {"n": 0}, {"n": 3}, {"prepend": before}, {"append": after})
    yield from each(
        Tensor(BOX),
        *({"n": n} for n in (5, 6, 9)),
        {"n": 0, "prepend": before},
        {"n": 7, "prepend": before, "append": after},
        {"dim": 0, "prepend": Tensor((2, 5, 6)), "append": Tensor((0, 5, 6))},
        quick=False,
    )
    yield from each(Tensor((3, 0)), {"append": Tensor((3, 2))}, {}, quick=False)
    yield from each(Tensor((3, MEDIUM)), {"n": 3, "append": Tensor((3, 1))}, quick=False)


def _scan(reference: Any, *declared: Any, **options: Any) -> Operator:
    return reduction(reference, *declared, nothing_to_reduce, family="scan", **options)


# On a slope a running extreme changes all the time, or never.
_SLOPES = {"negative": "negative rising.4 falling.4"}
_STEEP = {
    "offset.30": "rising.8 falling.8 staggered.7",
    "lone-minus-inf": "lone-minus-inf masked",
}

OPERATORS = (
    _scan(cumsum, Accumulated(), ALL, promote=to_int64),
    _scan(cumprod, Multiplied(cumsum), ALL, promote=to_int64, lean=PRODUCTS),
    _scan(cummax, Selection(running=True), REALS, lean={**MAXIMA, "negative": "negative rising.4"}),
    _scan(
        cummin, Selection(running=True), REALS, lean={**MINIMA, "negative": "positive falling.4"}
    ),
    _scan(
        logcumsumexp,
        if_complex(LogSummed(cumsum), ComplexLogSum()),
        INEXACT,
        lean={**MAXIMA, **_SLOPES, **_STEEP},
    ),
    Operator(
        *("diff", "scan", diff, Differenced(), ALL),
        Lean(
            _orders_and_ends,
            _with_ends,
            swaps={"spike": "ordinary", "twin-peaks": "", "negative": ""},
        ).generators,
    ),
)
