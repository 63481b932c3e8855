"""Convolutions on texels. Each group's channels are packed apart, unless it is depthwise."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from opmatrix.opdb.dtypes import Shape
from opmatrix.runners.backends.vulkan.kernels.texels import pack, pack_weights, slices_of, unpack
from opmatrix.runners.backends.vulkan.kernels.windows import Sizes, Window, for_each, plane
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect


def _grouped(gpu: Program, weight: Tensor, rank: int, groups: int) -> Tensor:
    """With the first dimension split by group, and the window flat."""
    expect(weight.ndim == rank + 2, f"weight needs {rank + 2} dimensions")
    first, second, *window = weight.shape
    expect(groups > 0 and first % groups == 0, f"{first} do not split into {groups} groups")
    return gpu.dense(weight).reshaped(groups, first // groups, second, math.prod(window))


def _prepack(
    gpu: Program,
    weights: Tensor,
    bias: Tensor | None,
    window: Window,
    stops: Callable[[Shape], Shape],
    transposed: bool = False,
) -> Callable[..., Tensor]:
    """`weights` are (group, filter, channel, tap), and `stops` gives the result's sizes."""
    groups, filters, channels, taps = weights.shape
    rank, outputs = len(window.kernel), groups * filters
    expect(filters, "there must be an output channel")
    expect(not bias or bias.shape == (outputs,), f"bias needs {outputs} elements")
    biases = gpu.dense(bias) if bias else gpu.fill(gpu.new((outputs,), weights.dtype), 0)
    own: dict[str, Any]
    if filters == channels == 1 and not transposed:
        groups, filters, channels = 1, groups, groups
        shader, own = "depthwise", {"steps": taps}
        w = pack(gpu, weights.reshaped(channels, taps), 0)
    else:
        depth = slices_of(channels)
        shader, own = "convolve", {"depth": depth, "groups": groups, "transposed": transposed}
        own["steps"] = taps * (depth + 2)
        w = pack_weights(gpu, weights, (groups,))
    biases = pack(gpu, biases.reshaped(groups, filters), 1)

    def run(gpu: Program, input: Tensor) -> Tensor:
        sizes = plane(input, rank)
        *batch, found = input.shape[:-rank]
        expect(found == groups * channels, f"input needs {groups * channels} channels, not {found}")
        counts, images = stops(sizes), math.prod(batch) * groups
        numbers = window.numbers(sizes, counts) | own
        if not channels:  # PyTorch's result then has none either
            return gpu.new((*batch, 0, *counts), input.dtype)
        x = pack(gpu, gpu.dense(input).reshaped(images, channels, *sizes), 1)
        y = gpu.new((images, slices_of(filters), *counts), input.dtype, lanes=4)
        reads = {"x": x, "w": w, "bias": biases}
        gpu.dispatch(shader, y.size, reads, {"y": y}, slices=slices_of(filters), **numbers)
        return unpack(gpu, y, 1, filters).reshaped(*batch, outputs, *counts)

    return run


def conv(
    rank: int,
    gpu: Program,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Callable[..., Tensor]:
    weights, kernel = _grouped(gpu, weight, rank, groups), weight.shape[2:]
    steps, gaps = for_each(rank, stride), for_each(rank, dilation)
    if padding == "same":
        expect(max(steps) == 1, "padding cannot be `same` with a stride")
        halves = tuple(gap * (size - 1) // 2 for size, gap in zip(kernel, gaps, strict=True))
        return _prepack(gpu, weights, bias, Window(kernel, steps, gaps, halves), tuple)
    if isinstance(padding, str):
        expect(padding == "valid", f"there is no padding {padding!r}")
        padding = 0
    window = Window(kernel, steps, gaps, for_each(rank, padding))
    return _prepack(gpu, weights, bias, window, window.stops)


def conv_transpose2d(
    gpu: Program,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Callable[..., Tensor]:
    weights, extras = _grouped(gpu, weight, 2, groups).swapped(1, 2), for_each(2, output_padding)
    window = Window(weight.shape[2:], *(for_each(2, x) for x in (stride, dilation, padding)))
    for extra, step, gap in zip(extras, window.stride, window.dilation, strict=True):
        expect(0 <= extra < max(step, gap), "output_padding must be below stride or dilation")

    def stops(sizes: Shape) -> Shape:
        axes = zip(sizes, window.stride, window.spans, window.before, extras, strict=True)
        return tuple(
            (n - 1) * step + span - 2 * side + extra for n, step, span, side, extra in axes
        )

    return _prepack(gpu, weights, bias, window, stops, transposed=True)


PREPACKED: dict[str, Callable[..., Any]] = {
    "nn.functional.conv1d": partial(conv, 1),
    "nn.functional.conv2d": partial(conv, 2),
    "nn.functional.conv_transpose2d": conv_transpose2d,
}
