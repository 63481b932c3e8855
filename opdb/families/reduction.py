"""Sums, products and statistics."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, laid_out
from opmatrix.opdb.dtypes import (
    ALL,
    FLOATS,
    HALVES,
    INEXACT,
    NUMBERS,
    REALS,
    Array,
    DType,
    Shape,
    is_inexact,
)
from opmatrix.opdb.families.along import BOX, Dims, Lean, axes, each
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.reducing import (
    ANY_DIMS,
    MOMENTS,
    PRODUCTS,
    SUMS,
    WITH_HOLES,
    corrections,
    nothing_to_reduce,
    one_dim,
    reduction,
    several_dims,
    whole_tensor,
)
from opmatrix.opdb.families.sizes import LONG, SHORT, TILE_EDGES
from opmatrix.opdb.operator import Arguments, Operator, to_float, to_int64
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import NotNegative, if_complex
from opmatrix.opdb.rules.cancelling import ComplexLogSum
from opmatrix.opdb.rules.folded import Multiplied, WithMean, balanced
from opmatrix.opdb.rules.propagated import Propagated


def _count(input: Array, dim: Dims) -> int:
    return math.prod(input.shape[axis] for axis in axes(input, dim))


def sum(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Sum:
    return Sum(lambda x: x.sum(axes(input, dim), x.dtype, keepdims=keepdim), (input,))


def mean(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Sum:
    return Sum(sum(input, dim, keepdim).form, (input,), divisor=_count(input, dim))


def nansum(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Sum:
    return sum(np.where(np.isnan(input), 0, input), dim, keepdim)


def nanmean(
    input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Sum:
    total, count = nansum(input, dim, keepdim), sum(1 - np.isnan(input), dim, keepdim)
    return Sum(total.form, total.factors, divisor=count.value())


def sum_to_size(input: Array, size: int | Sequence[int]) -> Sum:
    shape = _as_shape(size)
    if np.broadcast_shapes(shape, input.shape) != input.shape:
        raise ValueError("size must broadcast to input's shape")
    along = summed_axes(input, shape)
    return Sum(lambda x: x.sum(along, x.dtype).reshape(shape), (input,))


def _as_shape(size: int | Sequence[int]) -> Shape:
    return tuple(size) if isinstance(size, Sequence) else (size,)


def summed_axes(input: Array, shape: Shape) -> tuple[int, ...]:
    padded = (1,) * (input.ndim - len(shape)) + shape
    return tuple(axis for axis, size in enumerate(padded) if size != input.shape[axis])


def _to_int64_if_summed(dtype: DType, arguments: Arguments) -> DType:
    """The input's own shape leaves it as it is, unless it is 0-d."""
    shape = _as_shape(arguments.get("size", ()))
    untouched = shape and shape == arguments["input"].shape
    return dtype if untouched else to_int64(dtype, arguments)


def trace(input: Array) -> Sum:
    if input.ndim != 2:
        raise ValueError("input must be a matrix")
    return sum(np.diagonal(input))


def prod(
    input: Array, dim: int | None = None, keepdim: bool = False, *, dtype: DType | None = None
) -> Any:
    if isinstance(dim, Sequence) or (keepdim and dim is None):
        raise ValueError("dim must be one dimension, and keepdim needs it")
    rows, axis = (input, dim) if input.ndim and dim is not None else (input.reshape(-1), 0)
    scaled, rescale = balanced(rows, axis)
    product = rescale(scaled.prod(axis, input.dtype, keepdims=True))
    return product if keepdim and input.ndim else product.squeeze(axis)


def var(input: Any, dim: Dims = None, *, correction: float = 1, keepdim: bool = False) -> Any:
    along, count = axes(input, dim), _count(input, dim)
    deviations = np.abs(input - input.sum(along, keepdims=True) / count)
    return np.square(deviations).sum(along, keepdims=keepdim) / max(count - correction, 0)


def std(input: Any, dim: Dims = None, *, correction: float = 1, keepdim: bool = False) -> Any:
    return np.power(var(input, dim, correction=correction, keepdim=keepdim), 0.5)


def var_mean(
    input: Array, dim: Dims = None, *, correction: float = 1, keepdim: bool = False
) -> tuple[Array, Array]:
    spread = var(input, dim, correction=correction, keepdim=keepdim)
    return spread, mean(input, dim, keepdim).value()


def std_mean(
    input: Array, dim: Dims = None, *, correction: float = 1, keepdim: bool = False
) -> tuple[Array, Array]:
    spread = std(input, dim, correction=correction, keepdim=keepdim)
    return spread, mean(input, dim, keepdim).value()


def logsumexp(input: Any, dim: Dims, keepdim: bool = False) -> Any:
    along = axes(input, dim)
    peak = input.real.max(along, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = peak + np.log(np.exp(input - peak).sum(along, keepdims=True))
    return total if keepdim else total.squeeze(along)


def _by_logaddexp(input: Any, dim: Dims, keepdim: bool) -> Any:
    """Folding with logaddexp rounds the running result at each element, as a mean of it would."""
    running = np.where(np.ones(input.shape, bool), logsumexp(input, dim, keepdim=True), 0)
    return running.sum(axes(input, dim), keepdims=keepdim) / _count(input, dim)


def _to_one_along(tensor: Tensor, dim: int) -> list[Variant]:
    size = tuple(1 if axis == tensor.axis else n for axis, n in enumerate(tensor.shape))
    return [{"input": tensor, "size": size}]


def _cancelling(dtype: DType, **arguments: Any) -> Iterator[Draft]:
    """Random rows show 16-bit partial sums only by luck. A longer row widens a mean's bound."""
    if dtype in HALVES:
        yield from each(Tensor((3, 1027), "cancelling", 1), arguments or {"dim": 1})


def _sizes(dtype: DType) -> Iterator[Draft]:
    yield from _cancelling(dtype, size=(3, 1))
    yield from each(Tensor(BOX), *({"size": x} for x in (BOX, (5, 1), (), (1, 5, 1))))
    yield from each(Tensor(BOX), {"size": (6,)}, {"size": (1,)}, {"size": (5, 6)}, quick=False)
    yield from each(Tensor((1, 6)), {"size": (6,)}, quick=False)
    yield from each(Tensor((3, 0)), {"size": (3, 1)})
    yield from each(Tensor((5, 3, 33, 35), "twin-peaks"), {"size": (3, 1, 1)}, quick=False)


def _matrices(shapes: Sequence[Shape], fills: str, quick: bool = True) -> Iterator[Draft]:
    return (Draft({"input": Tensor(x, fill, 1)}, quick) for x in shapes for fill in fills.split())


def _traces(dtype: DType) -> Iterator[Draft]:
    yield from _matrices([(5, 5), (3, 7), (7, 3), (1, 1), (0, 3), (SHORT, SHORT)], "ordinary whole")
    yield from _matrices([(259, 259)], "positive whole")
    yield from _matrices([(n, n) for n in TILE_EDGES], "whole", False)
    yield from _matrices([(1035, 1035), (3, LONG), (LONG, 3)], "whole", False)
    # Taken as one row, the matrix has its spike at the end of the diagonal.
    yield from each(Tensor((1035, 1035), "spike"), {}, quick=False)


def _extreme_traces(dtype: DType) -> Iterator[Draft]:
    yield from _matrices([(2, 2), (5, 5), (SHORT, SHORT)], "huge binades offset diagonal-only")
    if is_inexact(dtype):
        yield from _matrices([(2, 2), (5, 5)], "subnormal minus-zero lowest nan sprinkled.1")
        yield from _matrices([(3, 3)], "deep-subnormal")
        yield from _matrices([(SHORT, SHORT)], "holes sprinkled.3")
        # Taken as one row, the matrix has its NaN at the end of the diagonal.
        yield from each(Tensor((SHORT, SHORT), "lone-nan"), {})


def _trace_layouts(dtype: DType) -> Iterator[Draft]:
    return laid_out(
        dtype, *_matrices([(5, 19)], "ordinary"), *_matrices([(SHORT, 33)], "whole", False)
    )


_SUMMED = (*ANY_DIMS, nothing_to_reduce, _cancelling)
_SPREAD = (*ANY_DIMS, nothing_to_reduce, corrections)
_DEVIATIONS = NotNegative(Propagated())
_HOLED_SUMS = {**SUMS, **WITH_HOLES}

OPERATORS = (
    reduction(sum, Accumulated(), ALL, *_SUMMED, promote=to_int64),
    reduction(mean, Accumulated(), INEXACT, *_SUMMED),
    reduction(nansum, Accumulated(), REALS, *_SUMMED, promote=to_int64, lean=_HOLED_SUMS),
    reduction(nanmean, Accumulated(), FLOATS, *_SUMMED, lean=_HOLED_SUMS),
    Operator(
        *("sum_to_size", "reduction", sum_to_size, Accumulated(), ALL),
        Lean(_sizes, _to_one_along, swaps=SUMS).generators,
        _to_int64_if_summed,
    ),
    Operator(
        *("trace", "reduction", trace, Accumulated(), NUMBERS),
        {"values": _traces, "extremes": _extreme_traces, "layout": _trace_layouts},
        to_int64,
    ),
    reduction(
        *(prod, Multiplied(sum), ALL, one_dim, whole_tensor, nothing_to_reduce),
        promote=to_int64,
        lean=PRODUCTS,
    ),
    reduction(var, _DEVIATIONS, INEXACT, *ANY_DIMS, corrections),
    reduction(std, _DEVIATIONS, INEXACT, *_SPREAD, lean=MOMENTS),
    reduction(var_mean, WithMean(_DEVIATIONS, var, mean), INEXACT, *_SPREAD, lean=MOMENTS),
    reduction(std_mean, WithMean(_DEVIATIONS, std, mean), INEXACT, *_SPREAD, lean=MOMENTS),
    reduction(
        *(logsumexp, if_complex(Propagated(textbook=(_by_logaddexp,)), ComplexLogSum()), ALL),
        *(one_dim, several_dims, nothing_to_reduce),
        promote=to_float,
    ),
)
