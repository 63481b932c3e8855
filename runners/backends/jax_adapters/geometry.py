"""PyTorch's arguments in JAX's terms. Nothing here sees an element, so a script can fold it."""

import math
from collections.abc import Sequence

import numpy as np

from opmatrix.opdb.dtypes import DType, Shape, is_inexact

type Ints = int | Sequence[int]
type Padding = tuple[tuple[int, int], ...]


def axes(ndim: int, dim: Ints | None) -> int | Shape | None:
    """PyTorch takes an empty `dim` for all of them, and lets one name the axis of a 0-d array."""
    if dim is None or ndim == 0:
        return None
    return dim if isinstance(dim, int) else tuple(dim) or None


def last_axes(shape: Ints) -> Shape:
    return tuple(range(-1 if isinstance(shape, int) else -len(shape), 0))


def per_axis(value: Ints, rank: int) -> Shape:
    values = (value,) if isinstance(value, int) else tuple(value)
    return values * rank if len(values) == 1 else values


def spatial(ndim: int, value: Ints, rank: int) -> Shape:
    """A window's size, stride or dilation, along every axis."""
    return (1,) * (ndim - rank) + per_axis(value, rank)


def conv_padding(padding: Ints | str, rank: int) -> Padding | str:
    if isinstance(padding, str):
        return padding.upper()
    return tuple((side, side) for side in per_axis(padding, rank))


def transposed_padding(
    kernel: Shape, padding: Ints, output_padding: Ints, dilation: Ints
) -> Padding:
    """Around the spread-out input, for the plain convolution that gives a transposed one."""
    options = (per_axis(x, len(kernel)) for x in (padding, output_padding, dilation))
    return tuple(
        (gap * (size - 1) - side, gap * (size - 1) - side + more)
        for size, side, more, gap in zip(kernel, *options, strict=True)
    )


def pool_padding(
    shape: Shape,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    ceil_mode: bool,
    rank: int = 2,
) -> Padding:
    """Along every axis. `ceil_mode` becomes more padding at the far end, for one more window."""
    sides = [(0, 0)] * (len(shape) - rank)
    options = (per_axis(x, rank) for x in (kernel_size, stride, padding, dilation))
    for size, kernel, step, side, gap in zip(shape[-rank:], *options, strict=True):
        room = size + 2 * side - (gap * (kernel - 1) + 1)
        overhang = -room % step
        starts_in_padding = room + overhang >= size + side
        sides.append((side, side + (overhang if ceil_mode and not starts_in_padding else 0)))
    return tuple(sides)


def counted_region(
    shape: Shape, sides: Padding, count_include_pad: bool, rank: int
) -> tuple[Shape, Padding]:
    """The shape of what an average counts, and what is left of the padding around that."""
    leading = (1,) * (len(shape) - rank)
    if not count_include_pad:
        return leading + shape[-rank:], sides
    padded = (size + 2 * low for size, (low, _) in zip(shape[-rank:], sides[-rank:], strict=True))
    return (*leading, *padded), tuple((0, high - low) for low, high in sides)


def even_windows(shape: Shape, output_size: int | Sequence[int | None], rank: int) -> Shape | None:
    """The shape with each pooled axis split into outputs and a window, if they divide it."""
    counts = (output_size,) * rank if isinstance(output_size, int) else output_size
    split = list(shape[:-rank])
    for size, count in zip(shape[-rank:], counts, strict=True):
        if count == 0 or size % (count or size):
            return None
        split += [count or size, size // (count or size)]
    return tuple(split)


def window_axes(rank: int) -> Shape:
    return tuple(range(1 - 2 * rank, 0, 2))


def unpooled_shape(
    shape: Shape,
    kernel_size: Ints,
    stride: Ints,
    padding: Ints,
    output_size: Sequence[int] | None,
    rank: int,
) -> Shape:
    options = (per_axis(x, rank) for x in (kernel_size, stride, padding))
    axes = zip(shape[-rank:], *options, strict=True)
    usual = [(size - 1) * step + kernel - 2 * side for size, kernel, step, side in axes]
    return *shape[:-rank], *(output_size or usual)[-rank:]


def flat_channels(shape: Shape, rank: int) -> Shape:
    return *shape[:-rank], math.prod(shape[-rank:])


def integral(dtype: DType) -> bool:
    return not is_inexact(dtype)


def lowest(dtype: DType) -> float:
    return int(np.iinfo(dtype).min) if integral(dtype) else -math.inf


def gathered_region(shape: Shape, index_shape: Shape, dim: int) -> Shape:
    """Off `dim`, PyTorch reads only as far as the index reaches, where JAX would broadcast it."""
    region = list(index_shape)
    region[dim] = shape[dim]
    return tuple(region)


def reduction(size_average: bool | None, reduce: bool | None, name: str) -> str:
    """A loss's two deprecated flags override the name."""
    if size_average is None and reduce is None:
        return name
    return "none" if reduce is False else "sum" if size_average is False else "mean"


def resized(shape: Shape, size: Ints | None, scale_factor: float | Sequence[float] | None) -> Shape:
    if size is not None:
        return *shape[:2], *per_axis(size, len(shape) - 2)
    return *shape[:2], *(int(x) for x in np.multiply(shape[2:], scale_factor or 1))


def scales_evenly(shape: Shape, scale_factor: float | Sequence[float] | None) -> bool:
    """Whether the factors are the ratios of the sizes, which is what JAX samples by."""
    return not (np.multiply(shape[2:], scale_factor or 1) % 1).any()
