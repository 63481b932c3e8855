"""Products of matrices and vectors, alone and with a scaled addend."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, full, quick
from opmatrix.opdb.dtypes import ALL, NUMBERS, Array, DType, Shape, is_inexact
from opmatrix.opdb.families.binary import coefficients
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.product_cases import (
    LEAN,
    ODD,
    SMALL,
    THOROUGH,
    TILED,
    Products,
    addend_for,
    flipped,
    line,
)
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.accumulated import Accumulated

Make = Callable[..., Draft]  # `quick` or `full`


def matmul(input: Array, other: Array) -> Sum:
    return Sum(np.matmul, (input, other))


def _product(first: Array, second: Array, *ranks: int) -> Sum:
    if (first.ndim, second.ndim) != ranks or first.shape[:-2] != second.shape[:-2]:
        raise ValueError(f"the operands need {ranks[0]} and {ranks[1]} dimensions, and one batch")
    return matmul(first, second)


def mm(input: Array, mat2: Array) -> Sum:
    return _product(input, mat2, 2, 2)


def bmm(input: Array, mat2: Array) -> Sum:
    return _product(input, mat2, 3, 3)


def mv(input: Array, vec: Array) -> Sum:
    return _product(input, vec, 2, 1)


def dot(input: Array, tensor: Array) -> Sum:
    return _product(input, tensor, 1, 1)


def vdot(input: Array, other: Array) -> Sum:
    return dot(input.conj(), other)


def outer(input: Array, vec2: Array) -> Sum:
    if input.ndim != 1 or vec2.ndim != 1:
        raise ValueError("both operands must be vectors")
    return Sum(np.multiply, (input[:, None], vec2[None]))


def kron(input: Array, other: Array) -> Sum:
    """A batch of products of 1 by 1 matrices, in which the operands' dimensions alternate."""
    rank = max(input.ndim, other.ndim)
    left, right = (np.array(x, ndmin=rank) for x in (input, other))
    shape = [m * n for m, n in zip(left.shape, right.shape, strict=True)]
    left = np.expand_dims(left, tuple(range(1, 2 * rank, 2)))[..., None, None]
    right = np.expand_dims(right, tuple(range(0, 2 * rank, 2)))[..., None, None]
    return Sum(lambda left, right: (left * right).reshape(shape), (left, right))


def linear(input: Array, weight: Array, bias: Array | None = None) -> Sum:
    if weight.ndim > 2:
        raise ValueError("weight must be a matrix or a vector")
    shape = input.shape[:-1] + weight.shape[:-1]
    addend = None if bias is None else np.broadcast_to(bias, shape)
    return replace(matmul(input, weight.T), addend=addend)


def _added_to(input: Array, shape: Shape, total: Sum, beta: complex, alpha: complex) -> Sum:
    """With `beta` zero, `input` is ignored, NaN and all."""
    addend = np.broadcast_to(input, shape)
    addend = addend * np.asarray(beta).astype(input.dtype) if beta else np.zeros_like(addend)
    return replace(total, scale=alpha, addend=addend)


def addmm(input: Array, mat1: Array, mat2: Array, *, beta: complex = 1, alpha: complex = 1) -> Sum:
    return _added_to(input, (len(mat1), mat2.shape[-1]), mm(mat1, mat2), beta, alpha)


def addmv(input: Array, mat: Array, vec: Array, *, beta: complex = 1, alpha: complex = 1) -> Sum:
    return _added_to(input, mat.shape[:1], mv(mat, vec), beta, alpha)


def addr(input: Array, vec1: Array, vec2: Array, *, beta: complex = 1, alpha: complex = 1) -> Sum:
    return _added_to(input, vec1.shape + vec2.shape, outer(vec1, vec2), beta, alpha)


def baddbmm(
    input: Array, batch1: Array, batch2: Array, *, beta: complex = 1, alpha: complex = 1
) -> Sum:
    shape = batch1.shape[:2] + batch2.shape[2:]
    return _added_to(input, shape, bmm(batch1, batch2), beta, alpha)


def addbmm(
    input: Array, batch1: Array, batch2: Array, *, beta: complex = 1, alpha: complex = 1
) -> Sum:
    """One sum over the batch and the inner dimension."""
    if batch1.ndim != 3 or batch2.ndim != 3 or batch1.shape[::2] != batch2.shape[:2]:
        raise ValueError("the batches need 3 dimensions, the same length and one inner size")
    count, rows, depth = batch1.shape
    left = batch1.swapaxes(0, 1).reshape(rows, count * depth)
    right = batch2.reshape(count * depth, batch2.shape[2])
    return addmm(input, left, right, beta=beta, alpha=alpha)


def _skipped_product(input: Array, beta: complex, alpha: complex, **factors: Array) -> Mask:
    """With `alpha` zero, BLAS does not read the matrices, and a plain kernel does."""
    return alpha == 0 and not all(np.isfinite(factor).all() for factor in factors.values())


def _vectors_and_batches(dtype: DType) -> Iterator[Draft]:
    common = [((19,), (19,)), ((7, 19), (19,)), ((19,), (19, 7)), ((2, 1, 3, 4), (3, 4, 5))]
    common += [((3, 5, 19), (19, 7))]
    rare = [((3, 4, 5), (5,)), ((5,), (3, 5, 4)), ((4, 5), (2, 5, 3)), ((0, 2, 3), (3, 4))]
    rare += [((1, 4, 5), (3, 5, 4)), ((3, 33, 35), (3, 35, 17)), ((LONG, 1, 2), (LONG, 2, 1))]
    for make, pairs in ((quick, common), (full, rare)):
        for left, right in pairs:
            yield make(input=Tensor(left), other=Tensor(right))
    for length, fill in product((MEDIUM, LONG), ("whole.1", "sparse")):
        yield full(input=Tensor((length,), fill), other=Tensor((length,), "whole.1"))


def _batches(dtype: DType) -> Iterator[Draft]:
    for make, batch in ((quick, 5), (full, 0), (full, 1), (full, 257), (full, LONG)):
        yield make(input=Tensor((batch, 2, 3)), mat2=Tensor((batch, 3, 2)))


def _dots(name: str) -> Products:
    def repeats(dtype: DType) -> Iterator[Draft]:
        """A call has one result, so it takes several to meet each place and each rounding."""
        for start, (length, fill) in product(range(1, 6), ((16, "ordinary"), (259, "sparse"))):
            left, right = Tensor((length,), fill, start=start), Tensor((length,), start=start)
            yield quick(input=left, **{name: right})

    def call(left: Tensor, right: Tensor) -> Variant:
        return {"input": line(left, 1), name: line(right, 0)}

    # Single products, so that a result of subnormal terms stays subnormal.
    ones = (
        quick(input=Tensor((1,), start=k), **{name: Tensor((1,), "near-one")}) for k in range(6)
    )
    return Products(call, repeats, faint=tuple(ones))


def _as_blocks(left: Tensor, right: Tensor) -> Variant:
    """Every pair of elements gives a result, so K is cut short."""
    (m, k), n = left.shape, right.shape[1]
    k = min(k, 3 if m * n < MEDIUM else 1)
    return {"input": Tensor((m, min(k, 2)), left.fill), "other": Tensor((k, n), right.fill)}


def _ranks(dtype: DType) -> Iterator[Draft]:
    yield quick(input=Tensor((2, 3, 4)), other=Tensor((3, 5)))
    for left, right in (((5,), (SHORT,)), ((3,), (2, 4, 5)), ((), (3, 4)), ((3, 4), ()), ((), ())):
        yield full(input=Tensor(left), other=Tensor(right))
    yield full(input=Tensor((2, 3, 2, 3)), other=Tensor((3, 2, 4, 2)))


def _as_layer(left: Tensor, right: Tensor) -> Variant:
    return {"bias": addend_for(left, right.shape[1]), "input": left, "weight": flipped(right)}


def _layers(dtype: DType) -> Iterator[Draft]:
    for make, (m, k, n) in ((quick, SMALL), (quick, ODD), (full, TILED), (full, (3, 0, 4))):
        yield make(input=Tensor((m, k)), weight=Tensor((n, k)))
    for fill in ("whole", "sparse"):
        yield quick(input=Tensor((6, MEDIUM), fill, 1), weight=Tensor((2, MEDIUM), "whole", 1))
    weight = Tensor((7, 19))
    for make, batch in ((quick, (3, 7)), (quick, ()), (full, (2, 1, 3, 2)), (full, (2, 0))):
        yield make(bias=Tensor((7,)), input=Tensor((*batch, 19)), weight=weight)
        yield full(input=Tensor((*batch, 19)), weight=weight)
    yield full(input=Tensor((3, 19)), weight=Tensor((19,)))
    yield full(bias=Tensor(()), input=Tensor((3, 19)), weight=weight)
    if is_inexact(dtype):
        yield quick(bias=Tensor((7,), "lone-nan"), input=Tensor((3, 7, 19)), weight=weight)


def _scaled(dtype: DType, make: Make, shape: Shape, **matrices: Tensor) -> Iterator[Draft]:
    """Each use of `beta` and `alpha`, and each way to broadcast to a result of `shape`."""
    fill = next(iter(matrices.values())).fill
    factors, addend = coefficients(dtype), Tensor(shape, fill)
    for factor in factors:
        yield make(input=addend, **matrices, alpha=factor)
        yield make(input=addend, **matrices, beta=factor)
    yield make(input=addend, **matrices, beta=2, alpha=factors[0])
    for smaller in dict.fromkeys((shape[1:], shape[-1:], (*shape[:-1], 1), ())):
        yield make(input=Tensor(smaller, fill), **matrices, beta=factors[0] or True)
    if is_inexact(dtype):
        yield make(input=Tensor(shape, "nan"), **matrices, beta=0)
        yield make(input=Tensor(shape, "lone-nan"), **matrices)


def _scaled_matrices(dtype: DType) -> Iterator[Draft]:
    sizes = ((quick, (7, 16, 7)), (full, ODD), (full, (3, 0, 4)), (full, THOROUGH.deep))
    for make, (m, k, n) in sizes:
        fill = "whole" if k > SHORT else "ordinary"
        yield from _scaled(
            dtype, make, (m, n), mat1=Tensor((m, k), fill), mat2=Tensor((k, n), fill)
        )


def _scaled_vectors(dtype: DType) -> Iterator[Draft]:
    for make, m, k in ((quick, 5, 16), (full, SHORT, SHORT), (full, 3, 0)):
        yield from _scaled(dtype, make, (m,), mat=Tensor((m, k)), vec=Tensor((k,)))


def _scaled_outers(dtype: DType) -> Iterator[Draft]:
    for make, m, n in ((quick, 7, 7), (full, 5, SHORT)):
        yield from _scaled(dtype, make, (m, n), vec1=Tensor((m,)), vec2=Tensor((n,)))


def _with_batches(kept: int, longest: int) -> Products:
    """`kept` is 1 if the result keeps the batch dimension, and 0 if that is summed."""

    def call(left: Tensor, right: Tensor) -> Variant:
        shape = (*left.shape[:kept], left.shape[1], right.shape[2])
        return {"input": addend_for(left, *shape), "batch1": left, "batch2": right}

    def own(dtype: DType) -> Iterator[Draft]:
        # Small and large products tend to have kernels of their own.
        for make, m, k, n in ((quick, 3, 8, 3), (full, 33, SHORT, 35), (full, 3, 0, 4)):
            left, right = Tensor((3, m, k)), Tensor((3, k, n))
            yield from _scaled(dtype, make, (*(3,) * kept, m, n), batch1=left, batch2=right)
        for batch in (0, 1, 257, longest):
            left, right = Tensor((batch, 2, 3), "whole"), Tensor((batch, 3, 2), "whole")
            yield full(**call(left, right), beta=2)

    return Products(call, own, (2,), LEAN)


def _as_mat2(left: Tensor, right: Tensor) -> Variant:
    return {"input": left, "mat2": right}


def _as_addmm(left: Tensor, right: Tensor) -> Variant:
    return {"input": addend_for(left, left.shape[0], right.shape[1]), "mat1": left, "mat2": right}


def _as_addmv(left: Tensor, right: Tensor) -> Variant:
    return {"input": addend_for(left, left.shape[0]), "mat": left, "vec": line(right, 0)}


def _as_addr(left: Tensor, right: Tensor) -> Variant:
    addend = addend_for(left, left.shape[0], right.shape[1])
    return {"input": addend, "vec1": line(left, 0), "vec2": line(right, 1)}


def _operator(
    reference: Callable[..., Sum],
    cases: Products,
    dtypes: tuple[DType, ...] = NUMBERS,
    prefix: str = "",
    **rest: Any,
) -> Operator:
    name = prefix + reference.__name__
    return Operator(name, "matmul", reference, Accumulated(), dtypes, cases.generators, **rest)


_STRIDED_LAYERS = (
    full(input=Tensor((9, 19)), weight=Tensor((7, 19))),
    full(input=Tensor((2, 3, 5, 9)), weight=Tensor((7, 9)), bias=Tensor((7,))),
)
_OUTERS = Products(lambda a, b: {"input": line(a, 0), "vec2": line(b, 1)}, reach=LEAN)

OPERATORS = (
    _operator(matmul, Products(lambda a, b: {"input": a, "other": b}, _vectors_and_batches)),
    _operator(mm, Products(_as_mat2)),
    _operator(bmm, Products(_as_mat2, _batches, batch=(2,))),
    _operator(addmm, Products(_as_addmm, _scaled_matrices), undefined=_skipped_product),
    _operator(
        linear, Products(_as_layer, _layers, strided=_STRIDED_LAYERS), prefix="nn.functional."
    ),
    _operator(mv, Products(lambda a, b: {"input": a, "vec": line(b, 0)})),
    _operator(dot, _dots("tensor")),
    _operator(vdot, _dots("other")),
    _operator(outer, _OUTERS, ALL, aliases=("ger",)),
    _operator(kron, Products(_as_blocks, _ranks, reach=LEAN), ALL),
    _operator(baddbmm, _with_batches(1, LONG), undefined=_skipped_product),
    _operator(addbmm, _with_batches(0, 1025), undefined=_skipped_product),
    _operator(addmv, Products(_as_addmv, _scaled_vectors), undefined=_skipped_product),
    _operator(
        addr, Products(_as_addr, _scaled_outers, reach=LEAN), ALL, undefined=_skipped_product
    ),
)
