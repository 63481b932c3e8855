"""Reductions, scans and normalisations: a team of threads for each row, and a tree."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from opmatrix.opdb.dtypes import FLOAT32, DType, Shape
from opmatrix.runners.backends.vulkan.bindings import WORKGROUP, Number
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect

Dims = int | Sequence[int] | None
_SHARE = 8  # elements for each member, until a team is a whole workgroup
_PASSES = {"sum": 1, "moments": 2, "cumsum": 2, "softmax": 3}  # of each shader over its row


def _length(input: Tensor, axes: Shape) -> int:
    return math.prod(input.shape[axis] for axis in axes)


def _over_rows(
    gpu: Program, shader: str, input: Tensor, axes: Shape, writes: dict[str, Tensor], **own: Number
) -> None:
    """Axes that are not neighbours are first moved to the end."""
    kept = tuple(axis for axis in range(input.ndim) if axis not in axes)
    rows, length = _length(input, kept), _length(input, axes)
    inner = math.prod(input.shape[max(axes, default=0) + 1 :])
    if axes and max(axes) - min(axes) >= len(axes):
        input, inner = input.permuted(*kept, *axes), 1
    team = min(1 << (length // _SHARE).bit_length(), WORKGROUP)
    gpu.dispatch(
        *(shader, team * rows, {"x": gpu.dense(input)}, writes),
        steps=_PASSES[shader] * length // team,
        team=team,
        length=length,
        inner=inner,
        **own,
    )


def _reduced(input: Tensor, dim: Dims, keepdim: bool) -> tuple[Shape, Shape]:
    """The axes, of which none means all, and the result's shape."""
    axes = input.axes(() if dim is None else dim) or tuple(range(input.ndim))
    sizes = enumerate(input.shape)
    return axes, tuple(1 if at in axes else n for at, n in sizes if keepdim or at not in axes)


def total(
    gpu: Program,
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: DType | None = None,
    averaged: bool = False,
) -> Tensor:
    input = gpu.dense(input, dtype)
    axes, shape = _reduced(input, dim, keepdim)
    result, divisor = gpu.new(shape, input.dtype), _length(input, axes) if averaged else 1
    _over_rows(gpu, "sum", input, axes, {"y": result}, divisor=float(divisor))
    return result


def _moments(
    gpu: Program, input: Tensor, dim: Dims, keepdim: bool = True, correction: float = 0
) -> tuple[Tensor, Tensor]:
    """The mean and the variance, in float32."""
    axes, shape = _reduced(input, dim, keepdim)
    mean, variance = gpu.new(shape, FLOAT32), gpu.new(shape, FLOAT32)
    divisor = float(max(_length(input, axes) - correction, 0))
    _over_rows(gpu, "moments", input, axes, {"mean": mean, "variance": variance}, divisor=divisor)
    return mean, variance


def var(
    gpu: Program, input: Tensor, dim: Dims = None, *, correction: float = 1, keepdim: bool = False
) -> Tensor:
    return gpu.dense(_moments(gpu, input, dim, keepdim, correction)[1], input.dtype)


def _along(
    shader: str, gpu: Program, input: Tensor, dim: int, dtype: DType | None = None, **own: Number
) -> Tensor:
    input = gpu.dense(input, dtype)
    result = gpu.new(input.shape, input.dtype)
    _over_rows(gpu, shader, input, input.axes(dim), {"y": result}, **own)
    return result


def _normalized(
    gpu: Program,
    input: Tensor,
    moments: tuple[Tensor, Tensor],
    affine: tuple[Tensor | None, Tensor | None],
    runs: tuple[int, int],
    eps: float,
) -> Tensor:
    """`runs` are how many elements in a row share their moments, and their weight and bias."""
    mean, variance = map(gpu.dense, moments)
    weight, bias = (
        gpu.constant(neutral, input.dtype) if given is None else gpu.dense(given)
        for given, neutral in zip(affine, (1, 0), strict=True)
    )
    result = gpu.new(input.shape, input.dtype)
    reads = {"x": input, "mean": mean, "variance": variance, "weight": weight, "bias": bias}
    gpu.dispatch(
        *("normalize", result.size, reads, {"y": result}),
        of_moments=(runs[0], mean.size),
        of_weight=(runs[1], weight.size),
        of_bias=(runs[1], bias.size),
        eps=float(eps),
    )
    return result


def _layer_norm(
    gpu: Program,
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """With the mean and the variance."""
    shape = (normalized_shape,) if isinstance(normalized_shape, int) else tuple(normalized_shape)
    others = {input.shape[-len(shape) :], *(x.shape for x in (weight, bias) if x)}
    expect(shape and others == {shape}, f"input must end in {shape}, and the weights have it")
    input = gpu.dense(input)
    moments = _moments(gpu, input, range(-len(shape), 0))
    return _normalized(gpu, input, moments, (weight, bias), (math.prod(shape), 1), eps), *moments


def native_layer_norm(
    gpu: Program,
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    result, mean, variance = _layer_norm(gpu, input, normalized_shape, weight, bias, eps)
    rstd = gpu.new(variance.shape, FLOAT32)
    gpu.dispatch("rstd", rstd.size, {"variance": variance}, {"y": rstd}, eps=float(eps))
    return result, mean, rstd


def layer_norm(
    gpu: Program,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Callable[..., Tensor]:
    weight, bias = (x and gpu.dense(x, FLOAT32) for x in (weight, bias))
    return lambda gpu, input: _layer_norm(gpu, input, normalized_shape, weight, bias, eps)[0]


def batch_norm(
    gpu: Program,
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    expect(eps > 0 if training else eps >= 0, "eps must be positive, or outside training zero")
    if not input.size:
        return gpu.clone(input)
    vectors = [x for x in (running_mean, running_var, weight, bias) if x]
    expect(input.ndim >= 2, "input needs a batch and channels")
    expect(all(x.shape == input.shape[1:2] for x in vectors), "each vector needs one per channel")
    running = (running_mean, running_var) if running_mean and running_var else None
    expect(running or (training and running_mean is running_var), "a running statistic is missing")
    input, count = gpu.dense(input), input.size // input.shape[1]
    if running and not training:
        moments = running
    else:
        expect(count > 1, "training needs more than one value for each channel")
        moments = _moments(gpu, input, (0, *range(2, input.ndim)))
        for old, new, unbias in zip(running or (), moments, (1, count / (count - 1)), strict=False):
            gpu.dispatch(
                *("track", old.size, {"x": new}, {"running": gpu.updating(old)}),
                stride=old.strides[0],
                kept=float(1 - momentum),
                taken=float(momentum * unbias),
            )
    area = math.prod(input.shape[2:])
    return _normalized(gpu, input, moments, (weight, bias), (area, area), eps)


mean = partial(total, averaged=True)

KERNELS: dict[str, Callable[..., Any]] = {
    "sum": total,
    "mean": mean,
    "var": var,
    "cumsum": partial(_along, "cumsum"),
    "softmax": partial(_along, "softmax", logarithm=False),
    "log_softmax": partial(_along, "softmax", logarithm=True),
    "native_layer_norm": native_layer_norm,
    "nn.functional.batch_norm": batch_norm,
}
PREPACKED = {"nn.functional.layer_norm": layer_norm}
