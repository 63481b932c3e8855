"""Reading and writing by index."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from opmatrix.runners.backends.jax_adapters import geometry
from opmatrix.runners.backends.jax_adapters.routines import NO_AXIS, refuse

_NO_SUM_OF_BOOL = "JAX has no scatter-add of bool"


def gather(input: Array, dim: int, index: Array) -> Array:
    refuse(input.ndim == 0 or index.ndim == 0, NO_AXIS)
    region = geometry.gathered_region(input.shape, index.shape, dim)
    if region == input.shape:
        return jnp.take_along_axis(input, index, axis=dim)
    return jnp.take_along_axis(lax.slice(input, (0,) * input.ndim, region), index, axis=dim)


def scatter_add(input: Array, dim: int, index: Array, src: Array) -> Array:
    refuse(input.ndim == 0 or index.ndim == 0, NO_AXIS)
    refuse(input.dtype == bool, _NO_SUM_OF_BOOL)
    if src.shape != index.shape:
        src = lax.slice(src, (0,) * src.ndim, index.shape)
    axis = dim % input.ndim
    grid = jnp.indices(index.shape, sparse=True)
    return input.at[*grid[:axis], index, *grid[axis + 1 :]].add(src)


def index_select(input: Array, dim: int, index: Array) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return jnp.take(input, index if index.ndim else index[None], axis=dim)


def take_along_dim(input: Array, indices: Array, dim: int | None = None) -> Array:
    return jnp.take_along_axis(input, jnp.ravel(indices) if dim is None else indices, axis=dim)


def masked_fill(input: Array, mask: Array, value: Any) -> Array:
    return jnp.where(mask, jnp.asarray(value, input.dtype), input)


def masked_select(input: Array, mask: Array) -> Array:
    if input.shape != mask.shape:
        input, mask = jnp.broadcast_arrays(input, mask)
    return input[mask]


def masked_scatter(input: Array, mask: Array, source: Array) -> Array:
    refuse(0 in source.shape, "JAX places nothing from an empty array")
    if input.shape != mask.shape:
        input, mask = jnp.broadcast_arrays(input, mask)
    return jnp.place(input, mask, source, inplace=False)


def nonzero(input: Array, as_tuple: bool = False) -> Any:
    refuse(as_tuple and input.ndim == 0, NO_AXIS)
    return jnp.nonzero(input) if as_tuple else jnp.argwhere(input)


def bincount(input: Array, weights: Array | None = None, minlength: int = 0) -> Array:
    bins = input if weights is None else jnp.astype(input, jnp.int64)
    return jnp.bincount(bins, weights, minlength)


def scatter(
    input: Array,
    dim: int,
    index: Array,
    src: Any = None,
    value: Any = None,
    reduce: str | None = None,
) -> Array:
    refuse(input.ndim == 0 or index.ndim == 0, NO_AXIS)
    refuse(reduce is not None and input.dtype == bool, "JAX has no arithmetic scatter of bool")
    if src is None:
        src = jnp.asarray(value, input.dtype)
    elif src.shape != index.shape:
        src = lax.slice(src, (0,) * src.ndim, index.shape)
    axis = dim % input.ndim
    grid = jnp.indices(index.shape, sparse=True)
    places = input.at[*grid[:axis], index, *grid[axis + 1 :]]
    if reduce is None:
        return places.set(src)
    return places.add(src) if reduce == "add" else places.multiply(src)


def scatter_reduce(
    input: Array, dim: int, index: Array, src: Array, reduce: str, include_self: bool = True
) -> Array:
    refuse(input.ndim == 0 or index.ndim == 0, NO_AXIS)
    refuse(
        reduce in ("sum", "prod") and input.dtype == bool, "JAX has no arithmetic scatter of bool"
    )
    if src.shape != index.shape:
        src = lax.slice(src, (0,) * src.ndim, index.shape)
    axis = dim % input.ndim
    grid = jnp.indices(index.shape, sparse=True)
    key = (*grid[:axis], index, *grid[axis + 1 :])
    if reduce in ("amax", "amin"):
        start = input if include_self else input.at[key].set(src)
        return start.at[key].max(src) if reduce == "amax" else start.at[key].min(src)
    start = input if include_self else input.at[key].set(1 if reduce == "prod" else 0)
    if reduce != "mean":
        return start.at[key].multiply(src) if reduce == "prod" else start.at[key].add(src)
    count = jnp.maximum(jnp.full(input.shape, int(include_self), jnp.int64).at[key].add(1), 1)
    total = start.at[key].add(src)
    return jnp.astype(
        total // count if geometry.integral(input.dtype) else total / count, input.dtype
    )


def index_add(input: Array, dim: int, index: Array, source: Array, alpha: complex = 1) -> Array:
    refuse(input.ndim == 0 or index.ndim == 0, NO_AXIS)
    refuse(input.dtype == bool, _NO_SUM_OF_BOOL)
    terms = source if alpha == 1 else alpha * source
    return input.at[*[slice(None)] * (dim % input.ndim), index].add(terms)


def index_copy(input: Array, dim: int, index: Array, source: Array) -> Array:
    refuse(input.ndim == 0 or index.ndim == 0, NO_AXIS)
    return input.at[*[slice(None)] * (dim % input.ndim), index].set(source)


def index_fill(input: Array, dim: int, index: Array, value: Any) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return input.at[*[slice(None)] * (dim % input.ndim), index].set(jnp.asarray(value, input.dtype))


def index_put(input: Array, indices: list[Array], values: Array, accumulate: bool = False) -> Array:
    refuse(accumulate and input.dtype == bool, _NO_SUM_OF_BOOL)
    return input.at[*indices].add(values) if accumulate else input.at[*indices].set(values)


def put(input: Array, index: Array, source: Array, accumulate: bool = False) -> Array:
    refuse(accumulate and input.dtype == bool, _NO_SUM_OF_BOOL)
    if not accumulate:
        return jnp.put(input, index, source, inplace=False)
    total = jnp.ravel(input).at[jnp.ravel(index)].add(jnp.ravel(source))
    return jnp.reshape(total, input.shape)
