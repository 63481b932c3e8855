"""Operators that move data. A view is worked out on the host, and the `copy` shader reads it."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import FLOAT32, DType, promote_types
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect

_PADDINGS = ("constant", "reflect", "replicate", "circular")  # as `pad.wgsl` numbers them


def clone(gpu: Program, input: Tensor) -> Tensor:
    return gpu.clone(input)


def to(
    gpu: Program,
    input: Tensor,
    dtype: DType | None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor:
    return gpu.clone(input, dtype)


def item(gpu: Program, input: Tensor) -> Tensor:
    expect(input.size == 1, f"{input.size} elements are not one number")
    return gpu.clone(input.permuted())


def zeros(gpu: Program, size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    return gpu.fill(gpu.floats(tuple(size), FLOAT32 if dtype is None else dtype), 0)


def zero_(gpu: Program, input: Tensor) -> Tensor:
    return gpu.fill(gpu.updating(input), 0)


def reshape(gpu: Program, input: Tensor, shape: Sequence[int]) -> Tensor:
    known = math.prod(size for size in shape if size != -1)
    expect(min(shape, default=0) >= -1 and shape.count(-1) <= bool(known), f"{shape} is no shape")
    sizes = [input.size // known if size == -1 else size for size in shape]
    expect(math.prod(sizes) == input.size, f"{input.size} elements do not make {shape}")
    return gpu.clone(input).reshaped(*sizes)


def view(gpu: Program, input: Tensor, size: Sequence[int]) -> Tensor:
    return reshape(gpu, input, size)


def expand(gpu: Program, input: Tensor, size: Sequence[int]) -> Tensor:
    expect(len(size) >= input.ndim, f"{size} has fewer dimensions than {input.shape}")
    kept = [*size[: len(size) - input.ndim], *input.shape]
    shape = tuple(own if new == -1 else new for own, new in zip(kept, size, strict=True))
    return gpu.clone(input.broadcast(shape))


def expand_as(gpu: Program, input: Tensor, other: Tensor) -> Tensor:
    return gpu.clone(input.broadcast(other.shape))


def permute(gpu: Program, input: Tensor, dims: Sequence[int]) -> Tensor:
    expect(len(dims) == input.ndim, f"{dims} does not name {input.ndim} dimensions")
    return gpu.clone(input.permuted(*input.axes(dims)))


def transpose(gpu: Program, input: Tensor, dim0: int, dim1: int) -> Tensor:
    first, second = input.axis(dim0), input.axis(dim1)
    return gpu.clone(input if first == second else input.swapped(first, second))


def t(gpu: Program, input: Tensor) -> Tensor:
    expect(input.ndim <= 2, "t takes at most two dimensions")
    return transpose(gpu, input, 0, -1)


def _real_axis(input: Tensor, dim: int) -> int:
    expect(input.ndim, "a 0-d tensor has no dimension to take from")
    return input.axis(dim)


def select(gpu: Program, input: Tensor, dim: int, index: int) -> Tensor:
    size = input.shape[axis := _real_axis(input, dim)]
    expect(-size <= index < size, f"index {index} is outside a size of {size}")
    return gpu.clone(input.at(axis, index % size))


def slice_(
    gpu: Program,
    input: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    expect(step > 0, "step must be positive")
    return gpu.clone(input.sliced(_real_axis(input, dim), start, end, step))


def unbind(gpu: Program, input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """One dispatch puts the pieces one after another."""
    axis = _real_axis(input, dim)
    pieces = gpu.clone(input.permuted(axis, *(x for x in range(input.ndim) if x != axis)))
    return tuple(pieces.at(0, index) for index in range(pieces.shape[0]))


def _unsqueezed(input: Tensor, dim: int) -> Tensor:
    return input.with_axis(input.with_axis(0).axis(dim))


def unsqueeze(gpu: Program, input: Tensor, dim: int) -> Tensor:
    return gpu.clone(_unsqueezed(input, dim))


def flip(gpu: Program, input: Tensor, dims: Sequence[int]) -> Tensor:
    for axis in input.axes(dims):
        input = input.sliced(axis, None, None, -1)
    return gpu.clone(input)


def repeat(gpu: Program, input: Tensor, repeats: Sequence[int]) -> Tensor:
    """Each dimension gets one before it, with a stride of 0."""
    expect(len(repeats) >= input.ndim, f"{repeats} has fewer counts than {input.shape} has sizes")
    input = input.broadcast((1,) * (len(repeats) - input.ndim) + input.shape)
    pairs = list(zip(repeats, input.shape, strict=True))
    for axis in reversed(range(input.ndim)):
        input = input.with_axis(axis)
    copies = gpu.clone(input.broadcast(tuple(size for pair in pairs for size in pair)))
    return copies.reshaped(*map(math.prod, pairs))


def tile(gpu: Program, input: Tensor, dims: Sequence[int]) -> Tensor:
    return repeat(gpu, input, [*[1] * (input.ndim - len(dims)), *dims])


def cat(gpu: Program, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """One dispatch for each, so that no number of tensors outruns the device's bindings."""
    expect(tensors, "there is nothing to join")
    dtype = reduce(promote_types, (x.dtype for x in tensors))
    parts = [x for x in tensors if x.shape != (0,)] or tensors  # PyTorch skips an empty vector
    axis = _real_axis(parts[0], dim)
    before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
    alike = all(x.ndim > axis and x.shape == (*before, x.shape[axis], *after) for x in parts)
    expect(alike, f"the shapes differ outside dimension {axis}")
    joined = gpu.new((*before, sum(x.shape[axis] for x in parts), *after), dtype)
    start = 0
    for part in parts:
        gpu.copy(part, joined.sliced(axis, start, start := start + part.shape[axis]))
    return joined


def stack(gpu: Program, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return cat(gpu, [_unsqueezed(x, dim) for x in tensors], dim)


def pad(
    gpu: Program,
    input: Tensor,
    pad: Sequence[int],
    mode: str = "constant",
    value: float | None = None,
) -> Tensor:
    """One dispatch for each padded dimension. A negative amount crops."""
    expect(mode in _PADDINGS, f"there is no padding mode {mode!r}")
    rank, value = len(pad) // 2, float(value or 0)
    expect(len(pad) == 2 * rank <= 2 * input.ndim, "pad needs a pair for each padded dimension")
    expect(not float(np.finfo(input.dtype).max) < abs(value) < math.inf, f"{value} overflows")
    if mode != "constant":
        expect(not value, f"{mode} padding takes no value")
        expect(1 <= rank <= 3 and input.ndim - rank in (1, 2), f"{mode} cannot pad {input.shape}")
        expect(mode == "circular" or all(input.shape[-rank - 1 :]), "only the batch may be empty")
    for back, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        input = _padded(gpu, input, input.ndim - back, before, after, mode, value)
    return input if rank else gpu.clone(input)


def _padded(
    gpu: Program, input: Tensor, axis: int, before: int, after: int, mode: str, value: float
) -> Tensor:
    size = input.shape[axis]
    count = before + size + after
    if mode in ("constant", "circular"):  # these crop first
        first, end = max(-before, 0), size + min(after, 0)
        expect(first <= end, "it crops more than there is")
        expect(mode == "constant" or max(before, after) <= end - first, "it wraps more than once")
        input, before = input.sliced(axis, first, end), max(before, 0)
    else:
        expect(count > 0, "it crops the whole dimension")
        expect(mode == "replicate" or max(before, after) < size, "it reflects more than there is")
    outer, inner = input.shape[:axis], input.shape[axis + 1 :]
    result = gpu.new((*outer, count, *inner), input.dtype)
    gpu.dispatch(
        *("pad", result.size, {"x": gpu.dense(input)}, {"y": result}),
        size=input.shape[axis],
        count=count,
        inner=math.prod(inner),
        before=before,
        mode=_PADDINGS.index(mode),
        value=value,
    )
    return result


VIEWS: dict[str, Callable[..., Any]] = {
    "slice": slice_,
    **{x.__name__: x for x in (expand, expand_as, permute, reshape, select, t, to, transpose)},
    **{x.__name__: x for x in (unbind, unsqueeze, view)},
}
KERNELS: dict[str, Callable[..., Any]] = {
    **VIEWS,
    **{x.__name__: x for x in (cat, clone, flip, item, repeat, stack, tile, zero_, zeros)},
    "empty": zeros,
    "nn.functional.pad": pad,
}
