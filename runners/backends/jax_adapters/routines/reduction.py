"""Reductions, scans, softmaxes and sorts."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from opmatrix.opdb.dtypes import Shape
from opmatrix.runners.backends.jax_adapters import geometry
from opmatrix.runners.backends.jax_adapters.geometry import Ints
from opmatrix.runners.backends.jax_adapters.routines import NO_AXIS, refuse

_FLOATING = "JAX takes the quantiles of integers in floating point"
_NOT_EMPTY = "JAX takes no quantile of an empty array"


def softmax(input: Array, dim: int) -> Array:
    return jax.nn.softmax(input, axis=geometry.axes(input.ndim, dim))


def log_softmax(input: Array, dim: int) -> Array:
    return jax.nn.log_softmax(input, axis=geometry.axes(input.ndim, dim))


def total(input: Array, dim: Ints | None = None, keepdim: bool = False) -> Array:
    axis = geometry.axes(input.ndim, dim)
    if geometry.integral(input.dtype):
        return jnp.sum(input, axis=axis, keepdims=keepdim, dtype=input.dtype)
    return jnp.sum(input, axis=axis, keepdims=keepdim)


def mean(input: Array, dim: Ints | None = None, keepdim: bool = False) -> Array:
    return jnp.mean(input, axis=geometry.axes(input.ndim, dim), keepdims=keepdim)


def amax(input: Array, dim: Ints | None = None, keepdim: bool = False) -> Array:
    return jnp.max(input, axis=geometry.axes(input.ndim, dim), keepdims=keepdim)


def argmax(input: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    return jnp.argmax(input, axis=dim if input.ndim else None, keepdims=keepdim)


def var(
    input: Array, dim: Ints | None = None, correction: float | None = None, keepdim: bool = False
) -> Array:
    axis = geometry.axes(input.ndim, dim)
    correction = 1 if correction is None else correction
    return jnp.var(input, axis=axis, correction=correction, keepdims=keepdim)


def logsumexp(input: Array, dim: Ints, keepdim: bool = False) -> Array:
    return jax.nn.logsumexp(input, axis=geometry.axes(input.ndim, dim), keepdims=keepdim)


def cumsum(input: Array, dim: int) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return jnp.cumsum(input, axis=dim)


def sort(
    input: Array, dim: int = -1, descending: bool = False, stable: bool = False
) -> tuple[Array, Array]:
    # JAX's default sort is stable, which answers both settings of `stable`.
    refuse(input.ndim == 0, NO_AXIS)
    values = jnp.sort(input, axis=dim, descending=descending)
    return values, jnp.argsort(input, axis=dim, descending=descending)


def topk(
    input: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Array, Array]:
    refuse(input.ndim == 0, NO_AXIS)
    refuse(not largest, "lax.top_k finds only the largest elements")
    values, indices = lax.top_k(input, k, axis=dim)
    return values, indices.astype(jnp.int64)


def amin(input: Array, dim: Ints | None = None, keepdim: bool = False) -> Array:
    return jnp.min(input, axis=geometry.axes(input.ndim, dim), keepdims=keepdim)


def argmin(input: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    return jnp.argmin(input, axis=dim if input.ndim else None, keepdims=keepdim)


def greatest(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    axis = dim if input.ndim else None
    values = jnp.max(input, axis=axis, keepdims=keepdim)
    return values if dim is None else (values, jnp.argmax(input, axis=axis, keepdims=keepdim))


def least(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    axis = dim if input.ndim else None
    values = jnp.min(input, axis=axis, keepdims=keepdim)
    return values if dim is None else (values, jnp.argmin(input, axis=axis, keepdims=keepdim))


def every(input: Array, dim: Ints | None = None, keepdim: bool = False) -> Array:
    found = jnp.all(input, axis=dim if input.ndim else None, keepdims=keepdim)
    return found.astype(input.dtype) if input.dtype == "uint8" else found


def some(input: Array, dim: Ints | None = None, keepdim: bool = False) -> Array:
    found = jnp.any(input, axis=dim if input.ndim else None, keepdims=keepdim)
    return found.astype(input.dtype) if input.dtype == "uint8" else found


def count_nonzero(input: Array, dim: Ints | None = None) -> Array:
    return jnp.count_nonzero(input, axis=geometry.axes(input.ndim, dim))


def nansum(input: Array, dim: Ints | None = None, keepdim: bool = False) -> Array:
    axis = geometry.axes(input.ndim, dim)
    if geometry.integral(input.dtype):
        return jnp.nansum(input, axis=axis, keepdims=keepdim, dtype=input.dtype)
    return jnp.nansum(input, axis=axis, keepdims=keepdim)


def nanmean(input: Array, dim: Ints | None = None, keepdim: bool = False) -> Array:
    return jnp.nanmean(input, axis=geometry.axes(input.ndim, dim), keepdims=keepdim)


def sum_to_size(input: Array, size: Shape) -> Array:
    if size == input.shape:
        return input
    padded = (1,) * (input.ndim - len(size)) + size
    axis = tuple(
        d for d, (old, new) in enumerate(zip(input.shape, padded, strict=True)) if old != new
    )
    return jnp.sum(input, axis=axis).reshape(size)


def trace(input: Array) -> Array:
    return jnp.trace(input)


def prod(input: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    axis = geometry.axes(input.ndim, dim)
    if geometry.integral(input.dtype):
        return jnp.prod(input, axis=axis, keepdims=keepdim, dtype=input.dtype)
    return jnp.prod(input, axis=axis, keepdims=keepdim)


def std(
    input: Array, dim: Ints | None = None, correction: float = 1, keepdim: bool = False
) -> Array:
    axis = geometry.axes(input.ndim, dim)
    return jnp.std(input, axis=axis, correction=correction, keepdims=keepdim)


def var_mean(
    input: Array, dim: Ints | None = None, correction: float = 1, keepdim: bool = False
) -> tuple[Array, Array]:
    axis = geometry.axes(input.ndim, dim)
    spread = jnp.var(input, axis=axis, correction=correction, keepdims=keepdim)
    return spread, jnp.mean(input, axis=axis, keepdims=keepdim)


def std_mean(
    input: Array, dim: Ints | None = None, correction: float = 1, keepdim: bool = False
) -> tuple[Array, Array]:
    axis = geometry.axes(input.ndim, dim)
    spread = jnp.std(input, axis=axis, correction=correction, keepdims=keepdim)
    return spread, jnp.mean(input, axis=axis, keepdims=keepdim)


def norm(input: Array, p: Any = "fro", dim: Ints | None = None, keepdim: bool = False) -> Array:
    axis = geometry.axes(input.ndim, dim)
    return jnp.linalg.vector_norm(input, axis=axis, keepdims=keepdim, ord=2 if p == "fro" else p)


def dist(input: Array, other: Array, p: Any = 2) -> Array:
    return jnp.linalg.vector_norm(input - other, ord=p)


def pairwise_distance(
    x1: Array, x2: Array, p: Any = 2, eps: float = 1e-6, keepdim: bool = False
) -> Array:
    axis = -1 if x1.ndim or x2.ndim else None
    return jnp.linalg.vector_norm(x1 - x2 + eps, axis=axis, keepdims=keepdim, ord=p)


def cdist(x1: Array, x2: Array, p: Any = 2, compute_mode: str = "") -> Array:
    # Differences answer every `compute_mode`, which only permits a less accurate way.
    differences = jnp.expand_dims(x1, -2) - jnp.expand_dims(x2, -3)
    return jnp.linalg.vector_norm(differences, axis=-1, ord=p)


def cosine_similarity(x1: Array, x2: Array, dim: int = 1, eps: float = 1e-8) -> Array:
    axis = dim if x1.ndim or x2.ndim else None
    left, right = jnp.broadcast_arrays(x1, x2)
    left = left / jnp.maximum(jnp.linalg.vector_norm(left, axis=axis, keepdims=True), eps)
    right = right / jnp.maximum(jnp.linalg.vector_norm(right, axis=axis, keepdims=True), eps)
    return jnp.sum(left * right, axis=axis)


def cumprod(input: Array, dim: int) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return jnp.cumprod(input, axis=dim)


def cummax(input: Array, dim: int) -> tuple[Array, Array]:
    refuse(input.ndim == 0, NO_AXIS)
    refuse(input.dtype == "bool", "lax.cummax takes only numbers")
    axis = dim % input.ndim
    values = lax.cummax(input, axis)
    places = lax.broadcasted_iota(jnp.int64, input.shape, axis)
    return values, lax.cummax(jnp.where((input == values) | jnp.isnan(input), places, 0), axis)


def cummin(input: Array, dim: int) -> tuple[Array, Array]:
    refuse(input.ndim == 0, NO_AXIS)
    refuse(input.dtype == "bool", "lax.cummin takes only numbers")
    axis = dim % input.ndim
    values = lax.cummin(input, axis)
    places = lax.broadcasted_iota(jnp.int64, input.shape, axis)
    return values, lax.cummax(jnp.where((input == values) | jnp.isnan(input), places, 0), axis)


def logcumsumexp(input: Array, dim: int) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return lax.cumlogsumexp(input, dim % input.ndim)


def diff(
    input: Array,
    n: int = 1,
    dim: int = -1,
    prepend: Array | None = None,
    append: Array | None = None,
) -> Array:
    return jnp.diff(input, n, axis=dim, prepend=prepend, append=append)


def argsort(input: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return jnp.argsort(input, axis=dim, descending=descending)


def msort(input: Array) -> Array:
    refuse(input.ndim == 0, NO_AXIS)
    return jnp.sort(input, axis=0)


def kthvalue(input: Array, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Array, Array]:
    refuse(input.ndim == 0, NO_AXIS)
    values = lax.index_in_dim(jnp.sort(input, axis=dim), k - 1, dim, keepdim)
    return values, lax.index_in_dim(jnp.argsort(input, axis=dim), k - 1, dim, keepdim)


def median(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    refuse(geometry.integral(input.dtype), _FLOATING)
    refuse(input.ndim == 0 and dim is not None, NO_AXIS)
    refuse(0 in input.shape, _NOT_EMPTY)
    if dim is None:
        return jnp.quantile(input, 0.5, method="lower")
    values = jnp.quantile(input, 0.5, axis=dim, method="lower", keepdims=True)
    indices = jnp.argmax((input == values) | jnp.isnan(input), axis=dim, keepdims=keepdim)
    return values.reshape(indices.shape), indices


def nanmedian(input: Array, dim: int | None = None, keepdim: bool = False) -> Any:
    refuse(geometry.integral(input.dtype), _FLOATING)
    refuse(input.ndim == 0 and dim is not None, NO_AXIS)
    refuse(0 in input.shape, _NOT_EMPTY)
    if dim is None:
        return jnp.nanquantile(input, 0.5, method="lower")
    values = jnp.nanquantile(input, 0.5, axis=dim, method="lower", keepdims=True)
    indices = jnp.argmax(input == values, axis=dim, keepdims=keepdim)
    return values.reshape(indices.shape), indices


def mode(input: Array, dim: int = -1, keepdim: bool = False) -> tuple[Array, Array]:
    refuse(input.ndim == 0, NO_AXIS)
    refuse(0 in input.shape, "JAX gives an empty array a mode of NaN, in floating point")
    values = jax.scipy.stats.mode(input, axis=dim % input.ndim, keepdims=True).mode
    indices = jnp.argmax(input == values, axis=dim, keepdims=keepdim)
    return values.reshape(indices.shape), indices


def quantile(
    input: Array,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Array:
    axis = dim if input.ndim else None
    return jnp.quantile(input, q, axis=axis, method=interpolation, keepdims=keepdim)


def nanquantile(
    input: Array,
    q: Any,
    dim: int | None = None,
    keepdim: bool = False,
    interpolation: str = "linear",
) -> Array:
    axis = dim if input.ndim else None
    return jnp.nanquantile(input, q, axis=axis, method=interpolation, keepdims=keepdim)


def searchsorted(
    sorted_sequence: Array,
    values: Array,
    out_int32: bool = False,
    right: bool = False,
    side: str = "left",
    sorter: Array | None = None,
) -> Array:
    refuse(sorted_sequence.ndim > 1, "jnp.searchsorted takes one sequence, and no batch of them")
    found = jnp.searchsorted(sorted_sequence, values, "right" if right else side, sorter)
    return found.astype(jnp.int32 if out_int32 else jnp.int64)
