"""Random operators. The host draws a key for each call, and each element's counter is its place."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import FLOAT32, DType
from opmatrix.runners.backends.vulkan.bindings import walk
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect


def _key() -> tuple[int, ...]:
    return tuple(random.getrandbits(32) - 2**31 for _ in range(2))


def _uniform(gpu: Program, target: Tensor, low: float, high: float) -> Tensor:
    held, largest = target.dtype.type, float(np.finfo(target.dtype).max)
    expect(-largest <= low <= high <= min(largest, low + largest), f"[{low}, {high}) is no range")
    most = held(high) if float(held(high)) < high else np.nextafter(held(high), held(-np.inf))
    gpu.dispatch(
        *("uniform", target.size, {}, {"y": target}),
        key=_key(),
        low=float(low),
        span=float(high - low),
        least=float(held(low)),
        most=float(max(most, held(low))),
        **walk(target.shape, target),
    )
    return target


def uniform(gpu: Program, input: Tensor, from_: float = 0, to: float = 1) -> Tensor:
    return _uniform(gpu, gpu.updating(input), from_, to)


def rand(gpu: Program, size: Sequence[int], *, dtype: DType | None = None) -> Tensor:
    return _uniform(gpu, gpu.floats(tuple(size), FLOAT32 if dtype is None else dtype), 0, 1)


def rand_like(gpu: Program, input: Tensor, *, dtype: DType | None = None) -> Tensor:
    return rand(gpu, input.shape, dtype=input.dtype if dtype is None else dtype)


def normal(
    gpu: Program,
    mean: Tensor | float,
    std: Tensor | float = 1.0,
    size: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
) -> Tensor:
    expect(isinstance(std, Tensor) or std >= 0, "std cannot be negative")
    if dtype is None:
        dtype = next((x.dtype for x in (mean, std) if isinstance(x, Tensor)), FLOAT32)
    mean, std = gpu.operand(mean), gpu.operand(std)
    shape = np.broadcast_shapes(mean.shape, std.shape) if size is None else tuple(size)
    result, reads = gpu.floats(shape, dtype), {"mean": mean.broadcast(shape)}
    reads["spread"] = std.broadcast(shape)
    places = walk(shape, *reads.values())
    gpu.dispatch("normal", result.size, reads, {"y": result}, key=_key(), **places)
    return result


def randn_like(gpu: Program, input: Tensor, *, dtype: DType | None = None) -> Tensor:
    return normal(gpu, 0, 1, input.shape, dtype=input.dtype if dtype is None else dtype)


KERNELS: dict[str, Callable[..., Any]] = {
    x.__name__: x for x in (uniform, rand, rand_like, normal, randn_like)
}
