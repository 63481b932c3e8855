"""Pooling and resizing, on texels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from opmatrix.opdb.dtypes import FLOAT32, INT64, Shape
from opmatrix.runners.backends.vulkan.bindings import INT32
from opmatrix.runners.backends.vulkan.kernels.rows import mean
from opmatrix.runners.backends.vulkan.kernels.texels import pack, unpack
from opmatrix.runners.backends.vulkan.kernels.windows import Sizes, Window, for_each, plane
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect

_NEAREST, _LINEAR, _CUBIC, _AREA = range(4)  # as `resample.wgsl` numbers them
_PICKS = {"nearest": 0.0, "nearest-exact": 0.5}  # where in an output pixel each looks
_BLENDS = {
    ("linear", 1): _LINEAR,
    ("bilinear", 2): _LINEAR,
    ("trilinear", 3): _LINEAR,
    ("bicubic", 2): _CUBIC,
}


def _pooling(
    gpu: Program, input: Tensor, ceil_mode: bool, kernel: Sizes, stride: Sizes | None, *rest: Sizes
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """The packed input, room for the result, and the window. `rest` is dilation and padding."""
    stride = kernel if stride is None or stride in ((), []) else stride
    window, sizes = Window(*(for_each(2, x) for x in (kernel, stride, *rest))), plane(input, 2)
    expect(input.shape[-3], "input needs a channel")
    fits = all(2 * side <= size for side, size in zip(window.before, window.kernel, strict=True))
    expect(fits, "the padding is at most half the kernel's size")
    counts = window.stops(sizes, ceil_mode)
    numbers, x = window.numbers(sizes, counts) | {"steps": window.taps}, pack(gpu, input, -3)
    return x, gpu.new((*x.shape[:-2], *counts), x.dtype, lanes=4), numbers


def max_pool2d(
    gpu: Program,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    x, y, numbers = _pooling(gpu, input, ceil_mode, kernel_size, stride, dilation, padding)
    indices, channels = gpu.new(y.shape, INT32, lanes=4), input.shape[-3]
    gpu.dispatch("max_pool", y.size, {"x": x}, {"y": y, "indices": indices}, **numbers)
    maxima = unpack(gpu, y, -3, channels)
    return (maxima, unpack(gpu, indices, -3, channels, INT64)) if return_indices else maxima


def avg_pool2d(
    gpu: Program,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    expect(divisor_override != 0, "divisor_override cannot be zero")
    x, y, numbers = _pooling(gpu, input, ceil_mode, kernel_size, stride, 1, padding)
    numbers["margin"] = numbers["before"] if count_include_pad else (0, 0)
    gpu.dispatch("avg_pool", y.size, {"x": x}, {"y": y}, divisor=divisor_override or 0, **numbers)
    return unpack(gpu, y, -3, input.shape[-3])


def _resampled(
    gpu: Program,
    input: Tensor,
    counts: Shape,
    mode: int,
    steps: Sequence[float] | None = None,
    shift: float = 0.0,
    back: float = 0.0,
) -> Tensor:
    """One pass for each dimension, from the last, with float32 between them."""
    rank = len(counts)
    x = pack(gpu, input, -rank - 1)
    for axis in range(-1, -rank - 1, -1):
        (size, *inner), count = x.shape[axis:], counts[axis]
        y = gpu.new((*x.shape[:axis], count, *inner), FLOAT32, lanes=4)
        if mode == _AREA and count and count * (size % count + 1) >= 2**31:
            raise NotImplementedError("the shader finds a window's borders in 32 bits")
        gpu.dispatch(
            *("resample", y.size, {"x": x}, {"y": y}),
            steps=size // max(count, 1) if mode == _AREA else 0,
            size=size,
            count=count,
            inner=math.prod(inner),
            mode=mode,
            step=steps[axis] if steps else 0.0,
            shift=shift,
            back=back,
        )
        x = y
    return unpack(gpu, x, -rank - 1, input.shape[-rank - 1], input.dtype)


def _averaged(gpu: Program, input: Tensor, counts: Shape) -> Tensor:
    if set(counts) == {1}:  # a plain mean, as in PyTorch, whose tree suits so long a window
        return mean(gpu, input, range(-len(counts), 0), keepdim=True)
    plane(input, len(counts))
    return _resampled(gpu, input, counts, _AREA)


def adaptive_avg_pool2d(
    gpu: Program, input: Tensor, output_size: int | Sequence[int | None]
) -> Tensor:
    if isinstance(output_size, int):
        return _averaged(gpu, input, (output_size, output_size))
    expect(len(output_size) == 2 < input.ndim, "it takes two sizes, and an input with channels")
    pairs = zip(output_size, input.shape[-2:], strict=True)
    return _averaged(gpu, input, tuple(own if new is None else new for new, own in pairs))


def interpolate(
    gpu: Program,
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    sizes = input.shape[2:]
    expect(1 <= len(sizes) <= 3, "input needs 3, 4 or 5 dimensions")
    expect((size is None) != (scale_factor is None), "give either size or scale_factor")
    expect(size is None or not recompute_scale_factor, "there is no scale_factor to recompute")
    given: Any = scale_factor if size is None else size
    given = tuple(given) if isinstance(given, Sequence) else (given,) * len(sizes)
    expect(len(given) == len(sizes), f"it takes one size or factor, or {len(sizes)}")
    counts = tuple(int(n * x) for n, x in zip(sizes, given, strict=True)) if size is None else given
    if mode in (*_PICKS, "area"):
        expect(align_corners is None and not antialias, f"{mode} has no corners and no antialias")
    elif antialias:
        filtered = mode in ("bilinear", "bicubic") or (mode == "lanczos" and not align_corners)
        expect(filtered and len(sizes) == 2, f"{mode} cannot antialias this input")
    else:
        expect((mode, len(sizes)) in _BLENDS, f"there is no mode {mode!r} for this input")
    if mode == "area":
        return _averaged(gpu, input, counts)
    expect(min(*input.shape[1:], *counts) > 0, "only the batch may be empty")
    if antialias:
        raise NotImplementedError("no shader antialiases")
    pairs = list(zip(sizes, counts, strict=True))
    if align_corners:
        steps = [(n - 1) / max(count - 1, 1) for n, count in pairs]
        return _resampled(gpu, input, counts, _BLENDS[mode, len(sizes)], steps)
    scaled = size is None and not recompute_scale_factor
    steps = [1 / factor for factor in given] if scaled else [n / count for n, count in pairs]
    if mode in _PICKS:
        return _resampled(gpu, input, counts, _NEAREST, steps, _PICKS[mode])
    return _resampled(gpu, input, counts, _BLENDS[mode, len(sizes)], steps, 0.5, 0.5)


KERNELS: dict[str, Callable[..., Any]] = {
    f"nn.functional.{x.__name__}": x
    for x in (max_pool2d, avg_pool2d, adaptive_avg_pool2d, interpolate)
}
