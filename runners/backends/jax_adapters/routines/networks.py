"""Normalisation and attention."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from opmatrix.runners.backends.jax_adapters import geometry
from opmatrix.runners.backends.jax_adapters.geometry import Ints
from opmatrix.runners.backends.jax_adapters.routines import refuse


def native_layer_norm(
    input: Array, normalized_shape: Ints, weight: Array | None, bias: Array | None, eps: float
) -> Any:
    axes = geometry.last_axes(normalized_shape)
    mean = jnp.mean(input, axes, keepdims=True)
    rstd = lax.rsqrt(jnp.var(input, axes, keepdims=True) + eps)
    result = (input - mean) * rstd
    if weight is not None:
        result = result * weight
    return result if bias is None else result + bias, mean, rstd


def rms_norm(
    input: Array, normalized_shape: Ints, weight: Array | None = None, eps: float | None = None
) -> Array:
    if eps is None:
        eps = 2.0**-52 if input.dtype.name in ("float64", "complex128") else 2.0**-23
    squares = jnp.mean(jnp.square(input), geometry.last_axes(normalized_shape), keepdims=True)
    result = input * lax.rsqrt(squares + eps)
    return result if weight is None else result * weight


def renorm(input: Array, p: Any, dim: int, maxnorm: float) -> Array:
    axes = (*range(dim % input.ndim), *range(dim % input.ndim + 1, input.ndim))
    norm = jnp.linalg.vector_norm(input, axis=axes, keepdims=True, ord=p)
    return jnp.where(norm > maxnorm, input * (maxnorm / (norm + 1e-7)), input)


def batch_norm(
    input: Array,
    running_mean: Any,
    running_var: Any,
    weight: Array | None = None,
    bias: Array | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    axes = (0, *range(2, input.ndim))
    mean = jnp.mean(input, axes) if training else running_mean
    variance = jnp.var(input, axes) if training else running_var
    result = jax.nn.standardize(
        input, axes, jnp.expand_dims(mean, axes), jnp.expand_dims(variance, axes), eps
    )
    if weight is not None:
        result = result * jnp.expand_dims(weight, axes)
    if bias is not None:
        result = result + jnp.expand_dims(bias, axes)
    if not training or running_mean is None:
        return result
    if 0 in input.shape:
        return result, running_mean, running_var
    new_mean = (1 - momentum) * running_mean + momentum * mean
    return result, new_mean, (1 - momentum) * running_var + momentum * jnp.var(input, axes, ddof=1)


def instance_norm(
    input: Array,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Array | None = None,
    bias: Array | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    plane = tuple(range(2, input.ndim))
    mean = jnp.mean(input, plane) if use_input_stats else running_mean[None]
    variance = jnp.var(input, plane) if use_input_stats else running_var[None]
    result = jax.nn.standardize(
        input, plane, jnp.expand_dims(mean, plane), jnp.expand_dims(variance, plane), eps
    )
    if weight is not None:
        result = result * jnp.expand_dims(weight, (0, *plane))
    if bias is not None:
        result = result + jnp.expand_dims(bias, (0, *plane))
    if not use_input_stats or running_mean is None:
        return result
    if 0 in input.shape:
        return result, running_mean, running_var
    unbiased = jnp.mean(jnp.var(input, plane, ddof=1), 0)
    new_mean = (1 - momentum) * running_mean + momentum * jnp.mean(mean, 0)
    return result, new_mean, (1 - momentum) * running_var + momentum * unbiased


def group_norm(
    input: Array,
    num_groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    eps: float = 1e-5,
) -> Array:
    shape = (input.shape[0], num_groups, input.shape[1] // num_groups, *input.shape[2:])
    groups = jax.nn.standardize(input.reshape(shape), tuple(range(2, len(shape))), epsilon=eps)
    result = groups.reshape(input.shape)
    if weight is not None:
        result = result * jnp.expand_dims(weight, (0, *range(2, input.ndim)))
    return result if bias is None else result + jnp.expand_dims(bias, (0, *range(2, input.ndim)))


def attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Array:
    refuse(dropout_p > 0, "JAX's attention has no dropout")
    refuse(query.ndim not in (3, 4), "JAX's attention takes heads, and at most one batch dimension")
    refuse(key.shape != value.shape, "JAX's key and value have the same shape")
    refuse(query.shape[:-3] != key.shape[:-3], "JAX's attention does not broadcast the batch")
    refuse(0 in (*query.shape, *key.shape), "JAX's attention takes no empty array")
    hides = attn_mask is not None and attn_mask.dtype.kind == "b"
    result = jax.nn.dot_product_attention(
        jnp.swapaxes(query, -3, -2),
        jnp.swapaxes(key, -3, -2),
        jnp.swapaxes(value, -3, -2),
        bias=None if hides else attn_mask,
        mask=attn_mask if hides else None,
        scale=scale,
        is_causal=is_causal,
    )
    return jnp.swapaxes(result, -3, -2)
