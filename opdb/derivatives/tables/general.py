"""Movement, indexing, sums, products, order statistics and formulas over rows."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.derivatives.differenced import Linear, Ordered, Smooth
from opmatrix.opdb.derivatives.hinges import Branching
from opmatrix.opdb.derivatives.method import Depending, Method
from opmatrix.opdb.derivatives.point import largest
from opmatrix.opdb.derivatives.tables import each
from opmatrix.opdb.drafts import Draft, Tensor, refilled
from opmatrix.opdb.dtypes import BOOL, UINT8, Array, DType
from opmatrix.opdb.problem import Problem, Writes

SUMMED = Linear()
MOVED = Linear(in_place=True)
ORDERED = Ordered()
SMOOTH = Smooth()
HINGED = Branching(hinged=True)


def overwritten(problem: Problem) -> dict[str, Array]:
    """Any of the values that are written to one place may win, and so get the gradient."""
    given = problem.operands
    name = next((x for x in ("src", "source", "values") if x in given), "input")
    numbers = np.arange(given[name].size).reshape(given[name].shape)
    writes = problem.reference(**{**problem.arguments, name: numbers.astype(given[name].dtype)})
    if (
        not isinstance(writes, Writes)
        or writes.combine
        or problem.arguments.get("value") is not None
    ):
        return {}
    shared = np.bincount(writes.places)[writes.places] > 1
    return {name: np.isin(numbers, writes.values[shared].real)}


def _whole_sources(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """PyTorch documents a backward pass only for a `src` of the index's shape."""
    for draft in drafts:
        src, index = draft.arguments.get("src"), draft.arguments["index"]
        fitted = {"src": replace(src, shape=index.shape)} if src else {}
        yield replace(draft, arguments={**draft.arguments, **fitted})


def _with_ties(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    for draft in _whole_sources(drafts, dtype):
        yield draft
        if draft.arguments["reduce"] in ("amax", "amin", "prod"):
            yield refilled(draft, others="ties")


def _of_fixed_shape(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """The shape of the cotangent is drafted, so the masks and counts behind it take no seed."""

    def fixed(label: str, tensor: Tensor) -> Tensor:
        counts = label == "repeats" or tensor.dtype_in(label, dtype) in (BOOL, UINT8)
        return replace(tensor, fill="fixed-counts") if counts else tensor

    return (replace(x, arguments=map_leaves(x.arguments, Tensor, fixed)) for x in drafts)


def _with_zeros(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """A zero factor needs a formula of its own."""
    for draft in drafts:
        yield draft
        yield refilled(draft, input="ties")


def saturated(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """Also rows so steep that their exponentials overflow unless they are shifted."""
    for place, draft in enumerate(drafts):
        yield draft
        if place < 2:
            yield refilled(draft, input="ordinary.6" if place else "ordinary.2")


def _in_any_order(problem: Problem) -> tuple[str, ...]:
    return () if problem.arguments["sorted"] else ("input",)


def _sorted(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    for draft in drafts:
        yield replace(draft, arguments={k: x for k, x in draft.arguments.items() if k != "sorted"})


def _has_kinks(p: Any, **arguments: Any) -> bool:
    return bool(p in (np.inf, -np.inf, 1))


def _inverse_lengths(results: Any, x1: Array, x2: Array, dim: int, eps: float) -> Any:
    lengths = (np.linalg.norm(np.atleast_1d(x), axis=dim) for x in np.broadcast_arrays(x1, x2))
    return max(largest(1 / np.maximum(length, eps)) for length in lengths)


def _of_result(results: list[Array], **arguments: Any) -> Array:
    return results[0]


def _ordinary(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    return (refilled(x, others="ordinary") for x in drafts if x.arguments["src"].dtype is None)


def _row_length(input: Array, dim: int | None, **others: Any) -> int:
    return int(input.size if dim is None or not input.ndim else input.shape[dim])


def _between_ranks(problem: Problem) -> tuple[str, ...]:
    """Without interpolation, a rounded rank may select either of two elements."""
    input, q, dim = (problem.arguments[name] for name in ("input", "q", "dim"))
    counts = (~np.isnan(input)).sum(dim if input.ndim else None)
    halves = 2 * np.multiply.outer(np.asarray(q, float), counts - 1).T
    near = np.abs(halves - np.rint(halves)) <= 4 * problem.format.unit * halves
    rounded = near & (np.asarray(q, float) * 256 % 1 != 0)
    return ("input",) * bool(problem.arguments["interpolation"] != "linear" and rounded.any())


WRITTEN = replace(MOVED, undefined=overwritten)
_MULTIPLIED = Smooth(cases=_with_zeros)
_DISTANCE = Depending(usual=SMOOTH, applies=_has_kinks, other=HINGED)

METHODS: dict[str, Method] = {
    **each(MOVED, "cat stack hstack vstack dstack pixel_shuffle clone contiguous flip fliplr"),
    **each(MOVED, "flipud roll rot90 repeat tile tril triu diag diag_embed"),
    **each(MOVED, "diagflat narrow_copy permute transpose t movedim reshape reshape_as view"),
    **each(MOVED, "view_as ravel flatten squeeze unsqueeze real view_as_complex diagonal slice"),
    **each(MOVED, "narrow select split split_with_sizes chunk tensor_split unbind unfold"),
    **each(MOVED, "as_strided constant_pad_nd pad gather index_select take take_along_dim"),
    **each(MOVED, "masked_fill masked_scatter index_add index_fill diff imag view_as_real"),
    **each(SUMMED, "expand broadcast_to expand_as broadcast_tensors meshgrid"),
    **each(SUMMED, "sum mean nansum nanmean sum_to_size trace cumsum"),
    **each(SUMMED, "matmul mm bmm addmm linear mv dot vdot outer kron baddbmm addbmm addmv addr"),
    **each(SUMMED, "inner tensordot einsum bilinear linalg.multi_dot"),
    **each(WRITTEN, "index_copy index_put put"),
    **each(replace(MOVED, cases=_of_fixed_shape), "masked_select repeat_interleave __getitem__"),
    "scatter_add": replace(MOVED, cases=_whole_sources),
    "scatter": Depending(
        usual=WRITTEN,
        applies=lambda reduce, **others: reduce == "multiply",
        other=SMOOTH,
        cases=_whole_sources,
    ),
    "scatter_reduce": Depending(
        usual=MOVED,
        applies=lambda reduce, **others: reduce not in ("sum", "mean"),
        other=Depending(
            usual=ORDERED, applies=lambda reduce, **others: reduce == "prod", other=SMOOTH
        ),
        cases=_with_ties,
    ),
    **each(ORDERED, "amax amin max min cummax cummin sort msort kthvalue median nanmedian"),
    "topk": Ordered(undefined=_in_any_order, cases=_sorted),
    "copy_": replace(SUMMED, cases=_ordinary),
    **each(
        Ordered(constant=("q",), reach=_row_length, undefined=_between_ranks),
        "quantile nanquantile",
    ),
    **each(_MULTIPLIED, "prod cumprod"),
    **each(SMOOTH, "var std var_mean std_mean norm glu"),
    **each(_DISTANCE, "dist cdist pairwise_distance"),
    "cosine_similarity": Branching(terms=_inverse_lengths),
    "softmax": Smooth(terms=_of_result, cases=saturated),
    "log_softmax": Smooth(terms=lambda results, **arguments: 1, cases=saturated),
    **each(Smooth(gain=_of_result, cases=saturated), "logsumexp logcumsumexp"),
    **each(SUMMED, "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft"),
    **each(SUMMED, "fft.fftn fft.ifftn fft.rfftn fft.irfftn"),
}
WITHOUT = {
    "bincount": "PyTorch defines no derivative for its weights",
    **dict.fromkeys(("resize_", "resize_as_"), "PyTorch cannot resize what needs a gradient"),
}
