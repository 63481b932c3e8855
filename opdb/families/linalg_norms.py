"""Norms of vectors and matrices, and the cross product."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from opmatrix.opdb import spectra
from opmatrix.opdb.claims import Claim, Mask
from opmatrix.opdb.drafts import Draft, Tensor, full, laid_out, quick
from opmatrix.opdb.dtypes import FLOAT32, INEXACT, NUMBERS, Array, DType, is_complex, is_inexact
from opmatrix.opdb.families import distance
from opmatrix.opdb.families.along import BOX, Dims, Lean, each
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.matrix_cases import LAPACK, matrix
from opmatrix.opdb.families.reducing import ANY_DIMS, MOMENTS, with_or_without_dim
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT, VERY_LONG
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.backward import Iterative, as_number
from opmatrix.opdb.rules.base import Either, NotNegative
from opmatrix.opdb.rules.lengths import Length
from opmatrix.opdb.rules.propagated import Propagated

Order = float | str | None

_SPECTRAL: tuple[Order, ...] = (2, -2, "nuc")
_SUMMED: tuple[Order, ...] = (1, math.inf, -1, -math.inf)


def vector_norm(
    input: Array,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Any:
    if not isinstance(ord, int | float):
        raise ValueError("the order of a vector norm is a real number")
    return distance.norm(input, ord, dim, keepdim)


def _matrix_axes(input: Array, ord: Order, dim: Dims) -> tuple[int, ...]:
    """Those of the rows and the columns, or none if this is the norm of a vector."""
    count = np.size(dim) if dim is not None else 1 if ord is None else input.ndim
    if count not in (1, 2):
        raise ValueError("a norm is over one dimension or two")
    if count == 1:
        return ()
    along = normalize_axis_tuple((0, 1) if dim is None else dim, input.ndim)
    if ord not in (None, "fro", *_SPECTRAL, *_SUMMED):
        raise ValueError("there is no matrix norm of this order")
    return along


def norm(
    input: Any,
    ord: Order = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Any:
    along = _matrix_axes(input, ord, dim)
    if not along or ord in (None, "fro"):
        order: Any = 2 if along or ord is None else ord
        return vector_norm(input, order, dim, keepdim)
    if ord in _SPECTRAL:
        values = spectra.svd(np.moveaxis(input, along, (-2, -1)))[1]
        size = values.min(-1) if ord == -2 else values[..., : 1 if ord == 2 else None].sum(-1)
        return np.expand_dims(size, along) if keepdim else size
    assert isinstance(ord, int | float)
    summed, compared = along if abs(ord) == 1 else along[::-1]
    sums = distance.norm(input, 1, summed, keepdim=True)
    size = _extreme(sums, compared, ord)
    return size if keepdim else size.squeeze(along)


def older_norm(
    input: Any,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Any:
    """`torch.norm`, which takes a matrix for a vector unless `p` is "nuc"."""
    return (norm if p == "nuc" else distance.norm)(input, p, dim, keepdim)


def _extreme(sums: Any, axis: int, sign: float) -> Any:
    if sign > 0:
        return sums.max(axis, keepdims=True, initial=0)
    if not sums.shape[axis]:
        raise ValueError("this norm of nothing has no value")
    return -(-sums).max(axis, keepdims=True)


@dataclass(frozen=True)
class _Norm:
    """The rule of `torch.norm` for a vector, and the SVD's for the norms made of that."""

    of_matrices: bool

    def claims(self, problem: Problem) -> list[Claim]:
        input, ord, dim, keepdim, _ = problem.arguments.values()
        along = _matrix_axes(input, ord, dim) if self.of_matrices else ()
        if not along or ord in (None, "fro"):
            arguments = {"input": input, "p": ord, "dim": dim, "keepdim": keepdim}
            return Length().claims(replace(problem, reference=distance.norm, arguments=arguments))
        if ord in _SUMMED:
            wild = np.isinf(input).any(along, keepdims=keepdim) & is_complex(input.dtype)
            return [claim.waive(wild) for claim in NotNegative(Propagated()).claims(problem)]
        backward = Iterative(problem, np.moveaxis(input, along, (-2, -1)))
        count = backward.singular.shape[-1] if ord == "nuc" else 1

        def shaped(bound: Array) -> Array:
            return as_number(bound).reshape(problem.exact.shape)

        return [backward.claim(problem.exact, count * backward.radius, shaped=shaped)]

    def describe(self, profile: Profile) -> str:
        spectral = "; a singular value is that of a matrix within rounding"
        return Length().describe(profile) + spectral * self.of_matrices


def _cross_axis(input: Any, other: Any, dim: int | None) -> int:
    if input.ndim != other.ndim:
        raise ValueError("the operands must have as many dimensions")
    axis = normalize_axis_index(input.shape.index(3) if dim is None else dim, input.ndim)
    if input.shape[axis] != 3 or other.shape[axis] != 3:
        raise ValueError("the vectors must have three elements")
    return axis


def cross(input: Any, other: Any, dim: int | None = None) -> Any:
    before = (slice(None),) * _cross_axis(input, other, dim)
    following, preceding = (*before, [1, 2, 0]), (*before, [2, 0, 1])
    return input[following] * other[preceding] - input[preceding] * other[following]


def _complex_infinity(input: Array, other: Array, dim: int | None) -> Mask:
    infinite = (np.isinf(input) | np.isinf(other)) & is_complex(input.dtype)
    return np.asarray(infinite.any(_cross_axis(input, other, dim), keepdims=True))


def _vectors(tensor: Tensor, dim: int) -> list[Variant]:
    """Each of these orders has a kernel of its own. The commoner ones get longer rows too."""
    orders = (1, math.inf, 3, 0, -math.inf, 0.5, -1.5)
    count = {(9, 17): 7, (SHORT, SHORT): 3, (12, 1025): 2, (LONG,): 2}.get(tensor.shape, 0)
    call = with_or_without_dim(tensor, dim)[-1]
    return [call, *({**call, "ord": order} for order in orders[:count])]


def _vector_arguments(dtype: DType) -> Iterator[Draft]:
    yield from (draft for cases in ANY_DIMS for draft in cases(dtype))
    yield from each(Tensor(BOX), {"ord": 1, "dim": (0, 2)}, {"ord": 2.5, "keepdim": True})
    yield from each(Tensor(BOX), {"ord": -1, "dim": 0}, {"ord": -math.inf, "dim": (2, 1)})
    yield from each(Tensor((3, 0)), {"dim": 1}, {"ord": 0, "dim": 1}, {"ord": math.inf, "dim": 0})
    yield from each(Tensor((3, 1025), "ties"), *({"ord": p, "dim": 1} for p in (0, 3, -math.inf)))


_VECTORS = Lean(_vector_arguments, _vectors, swaps={**MOMENTS, "negative": "graded"})


def _vector_extremes(dtype: DType) -> Iterator[Draft]:
    yield from _VECTORS.extremes(dtype)
    if dtype == FLOAT32:  # equal terms, whose rounding errors all have one sign
        yield full(input=Tensor((VERY_LONG,), "constant.1"))


def _invalid_vectors(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {"dim": 3}, {"dim": (1, -2)})
    yield from each(Tensor((3, 0)), {"ord": math.inf, "dim": 1}, {"ord": -1, "dim": 1})


def _matrix_orders(dtype: DType) -> tuple[Order, ...]:
    return ("fro", *_SUMMED, *(_SPECTRAL if dtype in LAPACK else ()))


def _norm_values(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {}, {"dim": 1}, {"dim": (2, 0)}, {"keepdim": True})
    for shape in ((), (0,), (17,), (5, 7), (12, MEDIUM)):
        yield quick(input=Tensor(shape))
    order: Order
    for order in (2, 1, 0, 3, -1.5, math.inf, -math.inf):
        yield quick(input=Tensor((17,)), ord=order)
        yield quick(input=Tensor((5, 7)), ord=order, dim=(-2,), keepdim=True)
        yield full(input=Tensor((12, 1025), "spike", 1), ord=order, dim=1)
    yield quick(input=Tensor((SHORT, SHORT), "spike", 0), dim=0)
    for order in _matrix_orders(dtype):
        yield quick(input=matrix(5, 7), ord=order)
        yield from each(Tensor(BOX), {"ord": order, "dim": (2, 0), "keepdim": True})
        yield from each(Tensor((35, 3, 4)), {"ord": order, "dim": (-2, -1)})
        yield quick(input=Tensor((35, SHORT), "spike"), ord=order)
        yield full(input=Tensor((1, 1)), ord=order, keepdim=True)
        yield full(input=Tensor((0, 2, 3)), ord=order, dim=(1, 2))
        yield full(input=Tensor((MEDIUM, 3), "positive"), ord=order)
    for order in (x for x in _matrix_orders(dtype) if x not in (-1, -2, -math.inf)):
        yield from (full(input=Tensor(shape), ord=order) for shape in ((3, 0), (0, 3)))


def _norm_extremes(dtype: DType) -> Iterator[Draft]:
    scales = ("large", "small", "subnormal", "huge", "zeros", "offset")
    for order, fill in product((None, *_matrix_orders(dtype)), (*scales, "lone-nan", "lone-inf")):
        if fill in scales or order not in _SPECTRAL:
            call = {"input": Tensor((3, 5, 7), fill, 2), "dim": (1, 2)}
            common = order in (None, 1, 2)
            yield Draft(call if order is None else {**call, "ord": order}, common)
    yield from each(Tensor((SHORT, SHORT), "lone-nan", 1), {"dim": 1}, {"dim": 1, "ord": math.inf})
    yield quick(input=Tensor((3, SHORT), "lone-nan", start=1))
    yield quick(input=Tensor((MEDIUM, 2), "subnormal"), dim=1, ord=1)
    yield quick(input=Tensor((LONG,), "constant.10"))


def _norm_layout(dtype: DType) -> Iterator[Draft]:
    box = Tensor((2, 3, 5, 7))
    orders = (None, 1, *(("nuc",) if dtype in LAPACK else ()))
    matrices = (Draft({"input": box, "ord": x, "dim": (3, 1)}, x == 1) for x in orders)
    return laid_out(dtype, quick(input=box, dim=3), *matrices)


def _invalid_norms(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {"ord": 2}, {"dim": (0, 1, 2)}, {"dim": (1, -2)}, {"dim": 3})
    yield from each(Tensor((3, 4)), {"ord": 3}, {"ord": 0}, {"ord": "fro", "dim": 0})


def _crossed(shape: tuple[int, ...], *fills: str, **options: Any) -> Draft:
    first, second = (fills * 2 or ("ordinary",) * 2)[:2]
    return quick(input=Tensor(shape, first), other=Tensor(shape, second), **options)


def _cross_values(dtype: DType) -> Iterator[Draft]:
    # Without `dim`, the vectors lie along the first dimension of three, and not the last.
    for shape in ((3,), (5, 3), (3, 5), (3, 3), (2, 3, 4, 3), (0, 3), (3, SHORT), (MEDIUM, 3)):
        yield _crossed(shape)
    yield from (_crossed((3, 3, 3), dim=dim) for dim in (1, -1, -3))
    yield from (_crossed((SHORT, 3), fill) for fill in ("ties", "twin"))
    for first, second in (((1, 3), (5, 3)), ((4, 3, 1), (1, 3, 5)), ((3, 3), (1, 3))):
        yield quick(input=Tensor(first), other=Tensor(second), dim=1)
    yield replace(_crossed((LONG, 3)), quick=False)


def _cross_extremes(dtype: DType) -> Iterator[Draft]:
    inexact = ("large", "small", "sprinkled.3", "zeros", "offset") if is_inexact(dtype) else ()
    yield from (_crossed((SHORT, 3), fill) for fill in ("huge", "binades", *inexact))
    if is_inexact(dtype):
        for fill in ("subnormal", "holes"):
            yield from (
                _crossed((SHORT, 3), fill, "ordinary"),
                _crossed((SHORT, 3), "ordinary", fill),
            )


def _cross_layout(dtype: DType) -> Iterator[Draft]:
    return laid_out(dtype, _crossed((2, 3, 5, 3), dim=-1), _crossed((2, 3, 5, 4)))


def _invalid_crosses(dtype: DType) -> Iterator[Draft]:
    yield from (_crossed((2, 4)), _crossed((2, 3), dim=0), _crossed((2, 3), dim=2))
    for other in ((3,), (4, 3), (2, 1)):
        yield quick(input=Tensor((2, 3)), other=Tensor(other))


_OLDER_NORM = Either(
    Length(), "for p='nuc'", lambda x: x.arguments["p"] == "nuc", _Norm(of_matrices=True)
)

OPERATORS = (
    Operator("norm", "reduction", older_norm, _OLDER_NORM, INEXACT, distance.NORM_CASES.generators),
    Operator(
        *("linalg.vector_norm", "linalg", vector_norm, _Norm(of_matrices=False), INEXACT),
        {**_VECTORS.generators, "extremes": _vector_extremes},
        invalid=_invalid_vectors,
    ),
    Operator(
        *("linalg.norm", "linalg", norm, _Norm(of_matrices=True), INEXACT),
        {"values": _norm_values, "extremes": _norm_extremes, "layout": _norm_layout},
        aliases=("frobenius_norm", "nuclear_norm"),
        implied={"nuclear_norm": {"ord": "nuc"}},
        invalid=_invalid_norms,
    ),
    Operator(
        *("cross", "linalg", cross, Propagated(), NUMBERS),
        {"values": _cross_values, "extremes": _cross_extremes, "layout": _cross_layout},
        undefined=_complex_infinity,
        invalid=_invalid_crosses,
    ),
)
