"""Joining, rearranging, cutting and padding."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from opmatrix.runners.backends.jax_adapters.routines import NO_AXIS, refuse


def cat(tensors: Sequence[Array], dim: int = 0) -> Array:
    refuse(
        len({tensor.ndim for tensor in tensors}) > 1,
        "JAX does not skip an empty vector among arrays of another rank",
    )
    return jnp.concatenate(tensors, axis=dim)


def permute(input: Array, dims: Sequence[int]) -> Array:
    return jnp.transpose(input, dims)


def transpose(input: Array, dim0: int, dim1: int) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return jnp.swapaxes(input, dim0, dim1)


def movedim(input: Array, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return jnp.moveaxis(input, source, destination)


def hstack(tensors: Sequence[Array]) -> Array:
    refuse(
        len({max(tensor.ndim, 1) for tensor in tensors}) > 1,
        "JAX does not skip an empty vector among arrays of another rank",
    )
    return jnp.hstack(tensors)


def pixel_shuffle(input: Array, upscale_factor: int) -> Array:
    batch = input.shape[:-3]
    channels = input.shape[-3] // upscale_factor**2
    size = (input.shape[-2] * upscale_factor, input.shape[-1] * upscale_factor)
    blocks = input.reshape((*batch, channels, upscale_factor, upscale_factor, *input.shape[-2:]))
    return jnp.moveaxis(blocks, (-4, -3), (-3, -1)).reshape((*batch, channels, *size))


def reshape_as(input: Array, other: Array) -> Array:
    return jnp.reshape(input, other.shape)


def flatten(input: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    if input.ndim == 0:
        return jnp.ravel(input)
    return lax.collapse(input, start_dim % input.ndim, end_dim % input.ndim + 1)


def squeeze(input: Array, dim: int | Sequence[int] | None = None) -> Array:
    if dim is None:
        return jnp.squeeze(input)
    refuse(input.ndim == 0, NO_AXIS)
    named = (dim,) if isinstance(dim, int) else dim
    return jnp.squeeze(input, tuple(axis for axis in named if input.shape[axis] == 1))


def expand(input: Array, size: Sequence[int]) -> Array:
    shape = tuple(input.shape[at - len(size)] if n == -1 else n for at, n in enumerate(size))
    return jnp.broadcast_to(input, shape)


def expand_as(input: Array, other: Array) -> Array:
    return jnp.broadcast_to(input, other.shape)


def broadcast_tensors(tensors: Sequence[Array]) -> Sequence[Array]:
    return jnp.broadcast_arrays(*tensors)


def meshgrid(tensors: Sequence[Array], indexing: str | None = None) -> Sequence[Array]:
    refuse(any(tensor.ndim == 0 for tensor in tensors), "JAX makes grids of vectors only")
    return jnp.meshgrid(*tensors, indexing=indexing or "ij")


def view_as_real(input: Array) -> Array:
    return jnp.expand_dims(input, -1).view(f"float{4 * input.dtype.itemsize}")


def view_as_complex(input: Array) -> Array:
    return jnp.squeeze(input.view(f"complex{16 * input.dtype.itemsize}"), -1)


def sliced(
    input: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Array:
    places = range(input.shape[dim])[start:end]
    return lax.slice_in_dim(input, places.start, places.start + len(places), step, axis=dim)


def narrow(input: Array, dim: int, start: int, length: int) -> Array:
    first = start + input.shape[dim] if start < 0 else start
    return lax.slice_in_dim(input, first, first + length, axis=dim)


def select(input: Array, dim: int, index: int) -> Array:
    return lax.index_in_dim(input, index, axis=dim % input.ndim, keepdims=False)


def split(
    tensor: Array, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> Sequence[Array]:
    each = split_size_or_sections
    if isinstance(each, int):
        return jnp.split(tensor, tuple(range(each, tensor.shape[dim], each or 1)), axis=dim)
    return lax.split(tensor, each, axis=dim)


def split_with_sizes(input: Array, split_sizes: Sequence[int], dim: int = 0) -> Sequence[Array]:
    return lax.split(input, split_sizes, axis=dim)


def chunk(input: Array, chunks: int, dim: int = 0) -> Sequence[Array]:
    each = -(-input.shape[dim] // chunks)
    cuts = tuple(range(each, input.shape[dim], each)) if each else chunks
    return jnp.split(input, cuts, axis=dim)


def tensor_split(
    input: Array, indices_or_sections: int | Sequence[int], dim: int = 0
) -> Sequence[Array]:
    cuts = indices_or_sections
    refuse(
        isinstance(cuts, tuple)
        and sorted(x for x in cuts if 0 <= x <= input.shape[dim]) != [*cuts],
        "JAX splits only at rising indices within the axis",
    )
    return jnp.array_split(input, indices_or_sections, axis=dim)


def unbind(input: Array, dim: int = 0) -> Sequence[Array]:
    return jnp.unstack(input, axis=dim)


def unfold(input: Array, dimension: int, size: int, step: int) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    axis = dimension % input.ndim
    starts = jnp.arange(0, input.shape[axis] - size + 1, step)
    windows = jnp.take(input, starts[:, None] + jnp.arange(size), axis=axis)
    return jnp.moveaxis(windows, axis + 1, -1)


def as_strided(
    input: Array, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Array:
    steps = jnp.tensordot(jnp.array(stride, int), jnp.indices(size, int), 1)
    return jnp.take(input, steps + (storage_offset or 0))


def flip(input: Array, dims: Sequence[int]) -> Array:
    refuse(input.ndim == 0 and dims, NO_AXIS)
    return jnp.flip(input, dims)


def roll(
    input: Array, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None
) -> Array:
    return jnp.roll(input, shifts, axis=None if dims == () else dims)


def rot90(input: Array, k: int = 1, dims: tuple[int, int] = (0, 1)) -> Array:
    return jnp.rot90(input, k, axes=dims)


def diagonal(input: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    return jnp.diagonal(input, offset, axis1=dim1, axis2=dim2)


def diag_embed(input: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    side = input.shape[-1] + abs(offset)
    places = jnp.arange(input.shape[-1])
    zeros = jnp.zeros((*input.shape[:-1], side, side), input.dtype)
    matrices = zeros.at[..., places + max(-offset, 0), places + max(offset, 0)].set(input)
    return jnp.moveaxis(matrices, (-2, -1), (dim1, dim2))


def constant_pad_nd(input: Array, pad: Sequence[int], value: complex = 0) -> Array:
    sides = [(pad[at], pad[at + 1], 0) for at in range(0, len(pad), 2)]
    config = [(0, 0, 0)] * (input.ndim - len(sides)) + sides[::-1]
    return lax.pad(input, jnp.array(value, input.dtype), config)


def pad(
    input: Array, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Array:
    refuse(min(pad, default=0) < 0, "jnp.pad does not crop")
    sides = [(pad[at], pad[at + 1]) for at in range(0, len(pad), 2)]
    widths = [(0, 0)] * (input.ndim - len(sides)) + sides[::-1]
    if mode == "constant":  # a 0-d input has no widths, which jnp.pad spells as 0
        return jnp.pad(input, widths or 0, constant_values=0 if value is None else value)
    return jnp.pad(input, widths, {"replicate": "edge", "circular": "wrap"}.get(mode, mode))
