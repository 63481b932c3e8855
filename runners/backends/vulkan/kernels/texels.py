"""Four channels to a texel, as mobile GPUs keep images, and weights in blocks to match."""

import math

from opmatrix.opdb.dtypes import DType, Shape
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor


def slices_of(channels: int) -> int:
    return -(-channels // 4)


def pack(gpu: Program, input: Tensor, axis: int) -> Tensor:
    outer, (channels, *inner) = input.shape[:axis], input.shape[axis:]
    packed = gpu.new((*outer, slices_of(channels), *inner), input.dtype, lanes=4)
    reads, area = {"x": gpu.dense(input)}, math.prod(inner)
    gpu.dispatch("pack", packed.size, reads, {"y": packed}, channels=channels, inner=area)
    return packed


def unpack(
    gpu: Program, packed: Tensor, axis: int, channels: int, dtype: DType | None = None
) -> Tensor:
    outer, inner = packed.shape[:axis], packed.shape[axis:][1:]
    result = gpu.new((*outer, channels, *inner), packed.dtype if dtype is None else dtype)
    area = math.prod(inner)
    gpu.dispatch("unpack", result.size, {"x": packed}, {"y": result}, channels=channels, inner=area)
    return result


def pack_weights(gpu: Program, weights: Tensor, groups: Shape) -> Tensor:
    """From (group, filter, channel, tap). The result's first dimension is split into `groups`."""
    _, filters, channels, taps = weights.shape
    shape = (*groups, slices_of(filters), taps, 4 * slices_of(channels))
    packed = gpu.new(shape, weights.dtype, lanes=4)
    gpu.dispatch(
        *("pack_weights", packed.size, {"x": weights}, {"y": packed}),
        filters=filters,
        channels=channels,
        taps=taps,
        strides=weights.strides,
    )
    return packed
