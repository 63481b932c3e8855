"""Vector norms, and the distances and similarities made of them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, when_unsigned
from opmatrix.opdb.dtypes import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INEXACT,
    NUMBERS,
    DType,
    Shape,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.families.along import BOX, Dims, Lean, axes, each
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.reducing import ANY_DIMS, MOMENTS, with_or_without_dim
from opmatrix.opdb.families.sizes import LONG, SHORT
from opmatrix.opdb.formats import TF32
from opmatrix.opdb.operator import Operator, to_float
from opmatrix.opdb.problem import Problem, Sum
from opmatrix.opdb.rules.base import Either
from opmatrix.opdb.rules.lengths import Length, order_of
from opmatrix.opdb.rules.propagated import Propagated
from opmatrix.opdb.rules.unwrapped import Unwrapped

_IF_NECESSARY = "use_mm_for_euclid_dist_if_necessary"
_ALWAYS, _NEVER = "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist"
_MOST_DIRECT = 25  # rows; PyTorch documents a matrix product for more


def norm(
    input: Any,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
) -> Any:
    order, along = order_of(p), axes(input, dim)
    if p == "fro" and dim and len(along) > 2:
        raise ValueError("the Frobenius norm takes one or two dimensions, or no dim")
    if not order:
        nonzero = np.asarray(input != 0, input.real.dtype)
        return Sum(lambda x: x.sum(along, keepdims=keepdim), (nonzero,))
    if not 0 < order < math.inf and not all(input.shape[axis] for axis in along):
        raise ValueError("this norm of nothing has no value")
    if order == 2:
        parts = (input.real, input.imag) if is_complex(input.dtype) else (input,)
        first, *others = (np.square(part).sum(along, keepdims=keepdim) for part in parts)
        return np.power(sum(others, first), 0.5)
    sizes = np.hypot(input.real, input.imag) if is_complex(input.dtype) else np.abs(input)
    if order == math.inf:
        return sizes.max(along, keepdims=keepdim)
    if order == -math.inf:
        return -(-sizes).max(along, keepdims=keepdim)
    if order == 1:
        return sizes.sum(along, keepdims=keepdim)
    total = np.power(sizes, order).sum(along, keepdims=keepdim)
    return np.power(total, 1 / sizes.dtype.type(order))


def dist(input: Any, other: Any, p: float = 2) -> Any:
    return norm(input - other, p)


def pairwise_distance(
    x1: Any, x2: Any, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Any:
    return norm(x1 - x2 + float(eps), p, -1, keepdim)


def _eps_first(x1: Any, x2: Any, p: float, eps: float, keepdim: bool) -> Any:
    return norm(x1 + eps - x2, p, -1, keepdim)


def cdist(x1: Any, x2: Any, p: float = 2.0, compute_mode: str = _IF_NECESSARY) -> Any:
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise ValueError("x1 and x2 must be matrices with rows of one length")
    if p < 0 or compute_mode not in (_IF_NECESSARY, _ALWAYS, _NEVER):
        raise ValueError("p must not be negative, and compute_mode must be one of PyTorch's")
    return norm(x1[..., :, None, :] - x2[..., None, :, :], p if x1.shape[-1] else 1, -1)


def may_multiply(problem: Problem) -> bool:
    x1, x2, p, mode = problem.arguments.values()
    many = max(x1.shape[-2], x2.shape[-2]) > _MOST_DIRECT
    return bool(p == 2 and (mode == _ALWAYS or (mode == _IF_NECESSARY and many)))


def _by_products(x1: Any, x2: Any, **options: Any) -> Any:
    """The squared lengths may be two more terms of the product, and so be rounded twice."""
    left, right = x1[..., :, None, :], x2[..., None, :, :]
    lengths = np.square(left).sum(-1) + np.square(right).sum(-1)
    squares = lengths - 2 * (left * right).sum(-1)
    radius, problem = 2 * squares.radius, squares.problem
    if problem.profile == "relaxed" and problem.dtype == FLOAT32:
        radius = radius + 8 * TF32.unit * lengths.value
    overflowed = squares.overflowed | np.isinf(lengths.value)
    squares = replace(squares, radius=radius, overflowed=overflowed)
    return replace(np.power(np.maximum(squares, 0), 0.5), overflowed=overflowed)


def with_lengths(x1: Any, x2: Any, dim: int, eps: float) -> Iterator[tuple[Any, Any]]:
    everywhere = np.ones(np.broadcast_shapes(x1.shape, x2.shape), bool)
    for vectors in (np.where(everywhere, x1, 0), np.where(everywhere, x2, 0)):
        yield vectors, np.maximum(norm(vectors, 2, dim, keepdim=True), eps)


def cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    if eps < 0:
        raise ValueError("eps must not be negative")
    first, second = (vectors / length for vectors, length in with_lengths(x1, x2, dim, eps))
    return (first * second).sum(axes(first, dim))


def product_first(x1: Any, x2: Any, dim: int, eps: float) -> Any:
    (first, length), (second, other_length) = with_lengths(x1, x2, dim, eps)
    along = axes(first, dim)
    return ((first * second).sum(along, keepdims=True) / (length * other_length)).squeeze(along)


def _with_orders(call: Variant, shape: Shape) -> list[Variant]:
    """Each of these has a kernel of its own. The commoner ones get longer rows too."""
    orders: Sequence[float] = ()
    if shape in ((9, 17), (SHORT, SHORT)):
        orders = (1, math.inf, 3, 0, -math.inf, 0.5, -1.5)[: 7 if shape == (9, 17) else 3]
    elif shape in ((12, 1025), (LONG,)):
        orders = (1, math.inf)
    return [call, *({**call, "p": p} for p in orders)]


def _norms(tensor: Tensor, dim: int) -> list[Variant]:
    return _with_orders(with_or_without_dim(tensor, dim)[-1], tensor.shape)


def _norm_arguments(dtype: DType) -> Iterator[Draft]:
    for cases in ANY_DIMS:
        for draft in cases(dtype):
            many = np.size(draft.arguments.get("dim", 0)) > 2
            yield replace(draft, arguments={**draft.arguments, "p": 2}) if many else draft
    yield from each(Tensor(BOX), {"p": 2}, {"p": 1, "dim": (0, 2)}, {"p": 2.5, "keepdim": True})
    yield from each(Tensor(BOX), {"p": "fro", "dim": (1, 2)}, {"p": -1, "dim": 0}, quick=False)
    yield from each(Tensor((3, 0)), {"dim": 1}, {"p": 0, "dim": 1})
    yield from each(Tensor((3, 1025), "ties"), *({"p": p, "dim": 1} for p in (0, 3, -math.inf)))


def _partners(tensor: Tensor) -> list[tuple[Tensor, Tensor]]:
    """A lone element stands in either operand. Other fills stand in both."""
    if not tensor.fill.startswith(("lone", "spike")):
        return [(tensor, tensor)]
    plain = replace(tensor, fill="ordinary.-4")
    return [(tensor, plain), (plain, tensor)][: 1 if tensor.fill == "spike" else 2]


def _differences(names: tuple[str, str], tensor: Tensor) -> list[Variant]:
    if tensor.shape and tensor.axis != len(tensor.shape) - 1:
        return []
    calls = (dict(zip(names, pair, strict=True)) for pair in _partners(tensor))
    return [x for call in calls for x in _with_orders(call, tensor.shape)]


def _dists(tensor: Tensor, dim: int) -> list[Variant]:
    return _differences(("input", "other"), tensor)


def _pairs(tensor: Tensor, dim: int) -> list[Variant]:
    return _differences(("x1", "x2"), tensor)


def _row_against_row(tensor: Tensor, dim: int) -> list[Variant]:
    calls: list[Variant] = []
    for call in _pairs(tensor, dim) if len(tensor.shape) > 1 else ():
        if call.get("p", 2) >= 0:
            few = (*tensor.shape[:-2], 2, tensor.shape[-1])
            calls.append({**call, "x2": replace(call["x2"], shape=few)})
    return calls


def _cosines(tensor: Tensor, dim: int) -> list[Variant]:
    return [{"x1": x1, "x2": x2, "dim": dim} for x1, x2 in _partners(tensor)]


def _two(first: Shape, second: Shape, *options: Variant, fill: str = "ordinary") -> Iterator[Draft]:
    operands = {"x1": Tensor(first, fill), "x2": Tensor(second, fill)}
    return (Draft({**operands, **x}, quick=True) for x in options or [{}])


def _broadcasts(*options: Variant) -> Iterator[Draft]:
    for first, second in ((BOX, (6,)), ((4, 1, 6), (5, 6)), (BOX, (4, 5, 1)), ((3, 0), (3, 0))):
        yield from _two(first, second, *options)


def _dist_arguments(dtype: DType) -> Iterator[Draft]:
    for draft in (*_broadcasts(), *_two(BOX, BOX, {"p": 0}, {"p": 2.5}, fill="ties")):
        renamed = {"x1": "input", "x2": "other"}
        yield Draft({renamed.get(k, k): x for k, x in draft.arguments.items()}, quick=True)


def _pairwise_arguments(dtype: DType) -> Iterator[Draft]:
    yield from _broadcasts()
    yield from _two(BOX, BOX, {"keepdim": True}, {"eps": 0.5}, {"p": 1, "eps": -0.25})
    yield from _two(BOX, BOX, {"p": 0, "eps": 0.0}, fill="ties")
    if not is_inexact(dtype):  # whose spike is too low to show beside a long row
        rows = {"x1": Tensor((4, LONG), "single", 1), "x2": Tensor((LONG,), "zeros")}
        yield Draft(rows, quick=True)
    # Differences near eps, where it matters how large eps is and where it is added.
    yield from _two(BOX, BOX, {}, {"eps": 0.0}, fill="ordinary.-19")


def _cdist_arguments(dtype: DType) -> Iterator[Draft]:
    modes: list[Variant] = [{}, {"compute_mode": _ALWAYS}, {"compute_mode": _NEVER}, {"p": 1}]
    for first, second in (((25, 6), (25, 6)), ((2, 33, 9), (2, SHORT, 9)), ((257, 2), (259, 2))):
        yield from _two(first, second, *modes)
    yield from _two((25, 6), (25, 6), {}, fill="twin")
    yield from _two((33, 6), (33, 6), *modes, fill="twin")
    long = {"x1": Tensor((2, LONG), "spike", 1), "x2": Tensor((2, LONG), "ordinary.-6")}
    yield from (Draft({**long, "p": p}, quick=p == 2) for p in (2, math.inf))
    yield from _two((2, 1, 3, 6), (4, 5, 6), {}, {"p": 0}, {"p": 2.5}, fill="ties")
    for first, second in (((3, 0), (2, 0)), ((0, 3), (2, 3)), ((0, 2, 3), (4, 3))):
        yield from _two(first, second, {}, {"p": math.inf})


def _cosine_arguments(dtype: DType) -> Iterator[Draft]:
    yield from _broadcasts({"dim": -1})
    yield from _two(BOX, BOX, {}, {"eps": 2.5})
    yield from _two(BOX, BOX, {}, fill="twin")
    # Lengths near eps, where it matters how large eps is and that each length is held to it.
    yield from _two(BOX, BOX, {}, fill="ordinary.-28")
    faint = {"x1": Tensor(BOX, "ordinary.-6"), "x2": Tensor(BOX, "ordinary.3"), "eps": 0.25}
    yield Draft(faint, quick=True)


_FAINT = {**MOMENTS, "negative": "graded"}
_CLOSE = {**MOMENTS, "negative": "twin"}
_ALIGNED = {**MOMENTS, "negative": "positive", "twin-peaks": "positive"}
_MULTIPLYING = Either(
    Length(), "where compute_mode admits a matrix product", may_multiply, Length((_by_products,))
)
# A product of two ordinary lengths leaves float16's range, so a kernel may not store it.
_COSINE = Either(
    Propagated((product_first,)), "in float16", lambda x: x.dtype == FLOAT16, Propagated()
)
NORM_CASES = Lean(_norm_arguments, _norms, swaps=_FAINT)

OPERATORS = (
    Operator(
        *("dist", "reduction", dist, Length(), INEXACT),
        Lean(_dist_arguments, _dists, swaps=_CLOSE).generators,
    ),
    Operator(
        *("cdist", "reduction", cdist, _MULTIPLYING, (FLOAT32, FLOAT64)),
        Lean(_cdist_arguments, _row_against_row, swaps=_CLOSE).generators,
    ),
    Operator(
        *("nn.functional.pairwise_distance", "reduction", pairwise_distance),
        *(Unwrapped(Length((_eps_first,))), NUMBERS),
        when_unsigned(Lean(_pairwise_arguments, _pairs, swaps=_CLOSE).generators, x1="offset"),
        promote=to_float,
    ),
    Operator(
        *("nn.functional.cosine_similarity", "reduction", cosine_similarity),
        *(_COSINE, FLOATS),
        Lean(_cosine_arguments, _cosines, swaps=_ALIGNED).generators,
    ),
)
