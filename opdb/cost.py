"""The cost of a case's reference, estimated from shapes and arguments before anything is computed.

An operator needs an entry in `_ESTIMATORS` if its result or its work can far exceed its operands.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import FLOAT64, Array, DType, Shape, real_part
from opmatrix.opdb.operator import Operator

# In multiply-adds of a matrix product, the cost of one step on one element outside such a product,
# and that of one iteration of a Python loop.
_ELEMENT_STEP = 32
_LOOP_STEP = 2**16
_LONG_DOUBLE_STEP = 8  # the reference of float64 has no BLAS
# The parameters whose values, and not only whose shapes, decide the size of the result.
_SIZING_TENSORS = {"repeat_interleave": "repeats", "bincount": "input", "one_hot": "input"}


class Cost(NamedTuple):
    elements: int  # of the largest array: a result or an intermediate
    operations: int = 0  # multiply-adds, or their equivalent


type _Arguments = SimpleNamespace
type _Estimator = Callable[[_Arguments], Cost]


def estimate_cost(op: Operator, draft: Draft, dtype: DType, seed: int) -> Cost:
    """Raises what a reference would, or returns any cost, for a call that is not valid."""
    given, name = draft.arguments, op.plain.short_name
    batched = {k: given[k] for k in given.get("batched", ())}
    slice_counts = [1]
    map_leaves(batched, Tensor, lambda _, tensor: slice_counts.append(tensor.shape[0]))

    def make_stand_in(label: str, tensor: Tensor) -> Array:
        if label == _SIZING_TENSORS.get(name):
            return tensor.build(label, dtype, seed)
        shape = tensor.shape[1:] if label.partition("[")[0] in batched else tensor.shape
        return np.broadcast_to(np.zeros((), tensor.dtype_in(label, dtype)), shape)

    own = {k: x for k, x in given.items() if k in op.plain.signature.parameters}
    arguments = SimpleNamespace(**{**op.plain.defaults, **map_leaves(own, Tensor, make_stand_in)})
    estimate = _ESTIMATORS.get(name) or _ESTIMATORS.get(f"family:{op.plain.family}")
    estimate = estimate or (_estimate_broadcast if op.plain.elementwise else lambda _: Cost(1))
    elements, operations = estimate(arguments)
    # An empty operand can have a large result, as when it is summed over its empty dimension.
    elements = max(elements, sum(_multiply_sizes(x.shape) for x in _list_arrays(arguments)))
    call_count = max(slice_counts) * _multiply_sizes(given.get("calls", 1))
    operations *= _LONG_DOUBLE_STEP if real_part(dtype) == FLOAT64 else 1
    return Cost(call_count * elements, call_count * (operations + _LOOP_STEP))


def _multiply_sizes(sizes: Any) -> int:
    """The product of one or more sizes, in which a size below 1 counts as 1."""
    return math.prod(max(int(size or 1), 1) for size in _expand_to_rank(sizes, 1))


def _expand_to_rank(value: Any, rank: int) -> list[Any]:
    values = list(value) if isinstance(value, list | tuple) else [value]
    return values * rank if len(values) == 1 else values


def _list_arrays(arguments: _Arguments) -> list[Array]:
    arrays: list[Array] = []
    map_leaves(vars(arguments), np.ndarray, lambda _, array: arrays.append(array))
    return arrays


def _count_broadcast(shapes: Iterable[Shape]) -> int:
    return _multiply_sizes(
        [max(sizes) for sizes in zip_longest(*map(reversed, shapes), fillvalue=1)]
    )


def _count_slices(array: Array, dim: int | None) -> int:
    """How many 1-D slices run along `dim`."""
    return (
        1
        if dim is None or not array.ndim
        else _multiply_sizes(array.shape) // _multiply_sizes(array.shape[dim])
    )


def _estimate_broadcast(a: _Arguments) -> Cost:
    return Cost(
        max(
            _count_broadcast(x.shape for x in _list_arrays(a)), _multiply_sizes(vars(a).get("size"))
        )
    )


def _estimate_series(array: Array, term_count: int) -> Cost:
    return Cost(1, _multiply_sizes(term_count) * (array.size * _ELEMENT_STEP + _LOOP_STEP))


def _estimate_matmul(left: Array, right: Array) -> Cost:
    batch = _count_broadcast([left.shape[:-2], right.shape[:-2]])
    elements = (
        batch
        * _multiply_sizes(left.shape[-2:-1])
        * (_multiply_sizes(right.shape[-1]) if right.ndim > 1 else 1)
    )
    return Cost(elements, elements * _multiply_sizes(left.shape[-1]))


def _estimate_contraction(left: Array, right: Array, summed_sizes: Shape) -> Cost:
    operations = (
        _multiply_sizes(left.shape) * _multiply_sizes(right.shape) // _multiply_sizes(summed_sizes)
    )
    return Cost(operations // _multiply_sizes(summed_sizes), operations)


def _estimate_tensordot(a: _Arguments) -> Cost:
    dims = range(-a.dims, 0) if isinstance(a.dims, int) else _expand_to_rank(a.dims[0], 1)
    return _estimate_contraction(a.a, a.b, tuple(a.a.shape[dim] for dim in dims))


def _estimate_einsum(a: _Arguments) -> Cost:
    inputs, arrow, output = a.equation.replace(" ", "").partition("->")
    sizes: dict[str, int] = {}
    batch_shapes = []
    for term, operand in zip(inputs.split(","), a.operands, strict=True):
        head, _, tail = term.partition("...")
        end = operand.ndim - len(tail)
        batch_shapes.append(operand.shape[len(head) : end])
        named_sizes = (*operand.shape[: len(head)], *operand.shape[end:])
        for label, size in zip(head + tail, named_sizes, strict=True):
            sizes[label] = max(size, sizes.get(label, 1))
    kept = [size for k, size in sizes.items() if (k in output if arrow else inputs.count(k) == 1)]
    batch = _count_broadcast(batch_shapes)
    return Cost(batch * _multiply_sizes(kept), batch * _multiply_sizes(list(sizes.values())))


def _estimate_chain(a: _Arguments) -> Cost:
    first, *others = a.tensors
    rows = _multiply_sizes(first.shape[:-1])
    elements = max(rows * _multiply_sizes(x.shape[1:]) for x in others)
    return Cost(elements, sum(rows * _multiply_sizes(x.shape) for x in others))


def _measure_windows(a: _Arguments, kernel: Sequence[int]) -> tuple[int, int]:
    """For one channel, the number of padded elements and the number of windows."""
    rank, padding = len(kernel), a.padding
    dilations = _expand_to_rank(vars(a).get("dilation", 1), rank)
    spans = [dilation * (size - 1) + 1 for dilation, size in zip(dilations, kernel, strict=True)]
    pads = {"same": [span // 2 for span in spans], "valid": 0}.get(padding, padding)
    padded = [
        n + 2 * p for n, p in zip(a.input.shape[-rank:], _expand_to_rank(pads, rank), strict=True)
    ]
    steps = zip(padded, spans, _expand_to_rank(a.stride or kernel, rank), strict=True)
    ceil_mode = bool(vars(a).get("ceil_mode"))
    windows = (max((n - span) // step + 1 + ceil_mode, 0) for n, span, step in steps)
    return _multiply_sizes(padded), math.prod(windows)


def _estimate_convolution(a: _Arguments) -> Cost:
    rank = a.weight.ndim - 2
    padded, windows = _measure_windows(a, a.weight.shape[2:])
    batch = _multiply_sizes(a.input.shape[: -rank - 1])
    unfolded = _multiply_sizes(a.input.shape[:-rank]) * max(
        padded, windows * _multiply_sizes(a.weight.shape[2:])
    )
    return Cost(max(unfolded, batch * len(a.weight) * windows), batch * windows * a.weight.size)


def _count_spread(a: _Arguments, kernel: Sequence[int]) -> int:
    """The elements of one channel of a transposed convolution or an unpooling, before cropping."""
    rank = len(kernel)
    options = (a.stride or kernel, vars(a).get("dilation", 1), vars(a).get("output_padding", 0))
    axes = zip(
        a.input.shape[-rank:], kernel, *(_expand_to_rank(x, rank) for x in options), strict=True
    )
    return _multiply_sizes(
        [(n - 1) * step + gap * (k - 1) + 1 + extra for n, k, step, gap, extra in axes]
    )


def _estimate_transposed_convolution(a: _Arguments) -> Cost:
    """The reference unfolds a window for each element of the result."""
    kernel = a.weight.shape[2:]
    positions = _multiply_sizes(a.input.shape[: -len(kernel) - 1]) * _count_spread(a, kernel)
    channels = max(len(a.weight) * _multiply_sizes(kernel), a.weight.shape[1] * a.groups)
    return Cost(positions * channels, positions * a.weight.size)


def _make_pool_estimators(rank: int) -> dict[str, _Estimator]:
    def estimate_pool(a: _Arguments) -> Cost:
        kernel = _expand_to_rank(a.kernel_size, rank)
        padded, windows = _measure_windows(a, kernel)
        return Cost(
            _multiply_sizes(a.input.shape[:-rank]) * max(padded, windows * _multiply_sizes(kernel))
        )

    def estimate_unpool(a: _Arguments) -> Cost:
        size = _multiply_sizes(_expand_to_rank(a.output_size, 1)[-rank:])
        spread = _count_spread(a, _expand_to_rank(a.kernel_size, rank))
        return Cost(_multiply_sizes(a.input.shape[:-rank]) * max(size, spread))

    return {
        f"max_pool{rank}d": estimate_pool,
        f"avg_pool{rank}d": estimate_pool,
        f"max_unpool{rank}d": estimate_unpool,
        f"adaptive_avg_pool{rank}d": lambda a: _estimate_resize(
            a.input, _expand_to_rank(a.output_size, rank)
        ),
        f"conv{rank}d": _estimate_convolution,
        f"conv_transpose{rank}d": _estimate_transposed_convolution,
    }


def _estimate_resize(array: Array, sizes: Sequence[float | None]) -> Cost:
    """Each of the last dimensions is resampled in turn, by a matrix of weights."""
    axes = [
        (n, _multiply_sizes(k or n)) for n, k in zip(array.shape[-len(sizes) :], sizes, strict=True)
    ]
    elements = _multiply_sizes(array.shape[: -len(sizes)]) * _multiply_sizes(
        [max(axis) for axis in axes]
    )
    return Cost(max(elements, *map(_multiply_sizes, axes)), elements * max(map(min, axes)))


def _estimate_interpolate(a: _Arguments) -> Cost:
    shape = a.input.shape[2:]
    if a.size is not None:
        return _estimate_resize(a.input, _expand_to_rank(a.size, len(shape)))
    factors = zip(shape, _expand_to_rank(a.scale_factor, len(shape)), strict=True)
    return _estimate_resize(a.input, [size * factor for size, factor in factors])


def _estimate_attention(a: _Arguments) -> Cost:
    rows = _count_broadcast(x.shape[:-2] for x in _list_arrays(a)) * _multiply_sizes(
        a.query.shape[-2]
    )
    key_count, width = _multiply_sizes(a.key.shape[-2]), max(a.query.shape[-1], a.value.shape[-1])
    return Cost(rows * max(key_count, width), 2 * rows * key_count * width)


def _estimate_recurrence(a: _Arguments) -> Cost:
    rows, step_count = _multiply_sizes(a.input.shape[:-1]), a.input.shape[bool(a.batch_first)]
    operations = sum(rows * x.size + step_count * _LOOP_STEP for x in a.params)
    return Cost(rows * max(map(len, a.params)), operations)


def _estimate_factorisation(a: _Arguments) -> Cost:
    matrices = [x for x in _list_arrays(a) if x.ndim > 1]
    batch = _count_broadcast(x.shape[:-2] for x in matrices)
    shape = max((x.shape[-2:] for x in matrices), key=_multiply_sizes)
    short, long = sorted(map(_multiply_sizes, shape))
    options = vars(a)
    is_complete = options.get("full_matrices") or options.get("mode") == "complete"
    is_complete = is_complete or options.get("some") is False or "pivot" in options
    columns = max([long if is_complete else short, *(x.shape[-1] for x in matrices[1:])])
    elements = batch * max(long * short, columns * (long if is_complete else short))
    if "b" in options:  # a least-squares solution has a row for each column
        elements = max(elements, batch * _multiply_sizes(matrices[0].shape[-1]) * columns)
    return Cost(elements, elements * short * _ELEMENT_STEP)


def _estimate_fft(a: _Arguments) -> Cost:
    shape = list(a.input.shape)
    sizes = _expand_to_rank(vars(a).get("s") or vars(a).get("n") or (), 1)
    dims = range(-len(sizes), 0) if a.dim is None else _expand_to_rank(a.dim, 1)
    for dim, size in zip(dims, sizes, strict=False):
        shape[dim] = max(shape[dim], size)
    return Cost(_multiply_sizes(shape))


def _estimate_subscript(a: _Arguments) -> Cost:
    entries = [x for x in _expand_to_rank(a.indices, 1) if x is not None or "values" in vars(a)]
    ranks = [x.ndim if _is_mask(x) else int(not isinstance(x, bool)) for x in entries]
    shape, index_shapes, kept = list(a.input.shape), [], 1
    for entry, rank in zip(entries, ranks, strict=True):
        rank = a.input.ndim - sum(ranks) + 1 if entry is ... else rank
        sizes, shape = shape[:rank], shape[rank:]
        if isinstance(entry, np.ndarray):
            index_shapes.append((entry.size,) if _is_mask(entry) else entry.shape)
        elif not isinstance(entry, int):
            kept *= _multiply_sizes(sizes)
    return Cost(kept * _multiply_sizes(shape) * _count_broadcast(index_shapes))


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, np.ndarray) and entry.dtype in (np.bool_, np.uint8)


def _estimate_padding(a: _Arguments) -> Cost:
    shape = list(a.input.shape)
    for index, width in enumerate(a.pad):
        shape[-1 - index // 2] += max(width, 0)
    return Cost(_multiply_sizes(shape))


def _estimate_diagonal(batch_shape: Shape, length: int, offset: int) -> Cost:
    return Cost(_multiply_sizes(batch_shape) * (length + abs(offset)) ** 2)


def _estimate_expand(a: _Arguments) -> Cost:
    return Cost(_count_broadcast([a.input.shape, tuple(_expand_to_rank(a.size, 1))]))


def _estimate_strided(a: _Arguments) -> Cost:
    steps = zip(_expand_to_rank(a.size, 1), _expand_to_rank(a.stride, 1), strict=True)
    return Cost(max(_multiply_sizes(a.size), sum((size - 1) * step for size, step in steps)))


def _estimate_unfold(a: _Arguments) -> Cost:
    length = a.input.shape[a.dimension] if a.input.ndim else 1
    windows = (length - a.size) // a.step + 1
    return Cost(_count_slices(a.input, a.dimension) * _multiply_sizes((windows, a.size)))


def _estimate_model(a: _Arguments) -> Cost:
    """An upper bound: attention among the rows of a sequence, and square weights."""
    shape = a.input.shape
    elements = (
        _multiply_sizes(shape[:-2]) * _multiply_sizes(vars(a).get("heads")) * max(shape[-2:]) ** 2
    )
    return Cost(elements, elements * max(shape[-2:]))


def _count_classes(values: Array, minimum: int) -> int:
    return max(int(values.max(initial=0)) + 1, minimum)


def _assign_estimator(names: str, estimate: _Estimator) -> dict[str, _Estimator]:
    return dict.fromkeys(names.split(), estimate)


_ESTIMATORS: Mapping[str, _Estimator] = {
    **_assign_estimator(
        "family:loss dist pairwise_distance cosine_similarity cross masked_fill masked_select "
        "take_along_dim broadcast_tensors normal zeros ones full empty rand resize_",
        _estimate_broadcast,
    ),
    **_assign_estimator("nll_loss cross_entropy vector_norm linalg.norm", lambda a: Cost(1)),
    "masked_scatter": lambda a: Cost(_count_broadcast([a.input.shape, a.mask.shape])),
    "cosine_embedding_loss": lambda a: Cost(
        _count_broadcast([a.input1.shape, a.input2.shape, (*a.target.shape, 1)])
    ),
    "polygamma": lambda a: _estimate_series(a.input, a.n),
    "mvlgamma": lambda a: _estimate_series(a.input, a.p),
    "diff": lambda a: _estimate_series(a.input, a.n),
    # Products
    **_assign_estimator("mm bmm _scaled_mm", lambda a: _estimate_matmul(a.input, a.mat2)),
    **_assign_estimator("baddbmm addbmm", lambda a: _estimate_matmul(a.batch1, a.batch2)),
    "matmul": lambda a: _estimate_matmul(a.input, a.other),
    "addmm": lambda a: _estimate_matmul(a.mat1, a.mat2),
    "linear": lambda a: _estimate_matmul(a.input, a.weight.T),
    "inner": lambda a: _estimate_contraction(
        a.input, a.other, min(a.input.shape[-1:], a.other.shape[-1:])
    ),
    "outer": lambda a: _estimate_contraction(a.input, a.vec2, ()),
    "addr": lambda a: _estimate_contraction(a.vec1, a.vec2, ()),
    "kron": lambda a: _estimate_contraction(a.input, a.other, ()),
    "bilinear": lambda a: Cost(
        _count_slices(a.input1, -1) * len(a.weight), _count_slices(a.input1, -1) * a.weight.size
    ),
    "tensordot": _estimate_tensordot,
    "einsum": _estimate_einsum,
    "multi_dot": _estimate_chain,
    "cdist": lambda a: Cost(_estimate_matmul(a.x1, a.x2.mT).operations),
    "family:attention": _estimate_attention,
    "family:rnn": _estimate_recurrence,
    "family:linalg": _estimate_factorisation,
    "family:fft": _estimate_fft,
    "family:model": _estimate_model,
    # Windows and resampling
    **{name: x for rank in (1, 2, 3) for name, x in _make_pool_estimators(rank).items()},
    "interpolate": _estimate_interpolate,
    "grid_sample": lambda a: Cost(_multiply_sizes((a.input.shape[1], *a.grid.shape[:-1]))),
    "unfold": _estimate_unfold,
    "family:pad": _estimate_padding,
    # Indexing
    **_assign_estimator("__getitem__ index_put", _estimate_subscript),
    **_assign_estimator(
        "index_select index_fill", lambda a: Cost(_count_slices(a.input, a.dim) * a.index.size)
    ),
    "embedding": lambda a: Cost(_multiply_sizes((a.input.size, *a.weight.shape[1:]))),
    "embedding_bag": lambda a: Cost(
        _multiply_sizes((max(a.input.size, np.size(a.offsets)), *a.weight.shape[1:]))
    ),
    "one_hot": lambda a: Cost(
        _multiply_sizes((a.input.size, _count_classes(a.input, a.num_classes)))
    ),
    "bincount": lambda a: Cost(_count_classes(a.input, a.minlength)),
    **_assign_estimator(
        "quantile nanquantile", lambda a: Cost(_count_slices(a.input, a.dim) * np.size(a.q))
    ),
    # Repetition
    "repeat": lambda a: Cost(_multiply_sizes(a.input.shape) * _multiply_sizes(a.repeats)),
    "tile": lambda a: Cost(_multiply_sizes(a.input.shape) * _multiply_sizes(a.dims)),
    "repeat_interleave": lambda a: Cost(
        int(np.mean(a.repeats if np.size(a.repeats) else 0) * _multiply_sizes(a.input.shape)) + 1
    ),
    **_assign_estimator("expand broadcast_to", _estimate_expand),
    **_assign_estimator("as_strided empty_strided", _estimate_strided),
    "meshgrid": lambda a: Cost(_multiply_sizes([x.size for x in a.tensors])),
    "diag": lambda a: (
        _estimate_diagonal((), a.input.size, a.diagonal) if a.input.ndim == 1 else Cost(1)
    ),
    "diagflat": lambda a: _estimate_diagonal((), a.input.size, a.offset),
    "diag_embed": lambda a: _estimate_diagonal(a.input.shape[:-1], a.input.shape[-1], a.offset),
    # Many results
    "unbind": lambda a: Cost(1, a.input.shape[a.dim] * _LOOP_STEP),
    "chunk": lambda a: Cost(1, min(a.chunks, a.input.shape[a.dim] or a.chunks) * _LOOP_STEP),
    "split": lambda a: Cost(
        1, a.tensor.shape[a.dim] // _multiply_sizes(a.split_size_or_sections) * _LOOP_STEP
    ),
    "tensor_split": lambda a: Cost(
        1, a.indices_or_sections * _LOOP_STEP if isinstance(a.indices_or_sections, int) else 0
    ),
    # Creation
    "arange": lambda a: Cost(_multiply_sizes(math.ceil((a.end - a.start) / a.step))),
    "eye": lambda a: Cost(_multiply_sizes((a.n, a.n if a.m is None else a.m))),
    "randperm": lambda a: Cost(_multiply_sizes(a.n)),
    **_assign_estimator(
        "tril_indices triu_indices", lambda a: Cost(_multiply_sizes((a.row, a.col)))
    ),
    **_assign_estimator(
        "hann_window hamming_window blackman_window bartlett_window",
        lambda a: Cost(_multiply_sizes(a.window_length)),
    ),
}
