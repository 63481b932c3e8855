"""Functions of two and three operands, and activations."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import Tracer
from jax.typing import ArrayLike

from opmatrix.runners.backends.jax_adapters import geometry
from opmatrix.runners.backends.jax_adapters.routines import refuse


def add(input: ArrayLike, other: ArrayLike, alpha: complex = 1) -> Array:
    if alpha == 1:
        return jnp.add(input, other)
    return jnp.add(input, jnp.multiply(alpha, other))


def sub(input: ArrayLike, other: ArrayLike, alpha: complex = 1) -> Array:
    if alpha == 1:
        return jnp.subtract(input, other)
    return jnp.subtract(input, jnp.multiply(alpha, other))


def rsub(input: ArrayLike, other: ArrayLike, alpha: complex = 1) -> Array:
    if alpha == 1:
        return jnp.subtract(other, input)
    return jnp.subtract(other, jnp.multiply(alpha, input))


def div(input: Any, other: Any, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return jnp.divide(input, other)
    if rounding_mode == "floor":
        return jnp.floor_divide(input, other)
    dtype = input.dtype if hasattr(input, "dtype") else other.dtype
    if geometry.integral(dtype):
        return lax.div(*jnp.broadcast_arrays(jnp.astype(input, dtype), jnp.astype(other, dtype)))
    return jnp.trunc(jnp.divide(input, other))


def power(input: ArrayLike, exponent: ArrayLike) -> Array:
    refuse(
        jnp.issubdtype(jnp.result_type(input, exponent), jnp.integer)
        and jnp.any(jnp.less(exponent, 0)),
        "JAX documents a negative integer power of an integer as invalid",
    )
    return jnp.power(input, exponent)


def ldexp(input: Array, other: Array) -> Array:
    refuse(jnp.iscomplexobj(input), "jnp.ldexp does not take complex numbers")
    refuse(jnp.any(other % 1 != 0), "jnp.ldexp takes whole exponents only")
    refuse(isinstance(other, Tracer), "JAX's exponent is an integer, which has no derivative")
    return jnp.ldexp(input, jnp.astype(other, jnp.int32))


def complex_from(real: Array, imag: Array) -> Array:
    return lax.complex(*jnp.broadcast_arrays(real, imag))


def polar(abs: Array, angle: Array) -> Array:
    return lax.complex(abs * jnp.cos(angle), abs * jnp.sin(angle))


def clamp(input: Array, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    return jnp.clip(input, min, max)


def lerp(input: Array, end: Array, weight: ArrayLike) -> Array:
    return input + weight * (end - input)


def addcmul(input: Array, tensor1: Array, tensor2: Array, value: complex = 1) -> Array:
    if value == 1:
        return input + tensor1 * tensor2
    return input + value * tensor1 * tensor2


def addcdiv(input: Array, tensor1: Array, tensor2: Array, value: complex = 1) -> Array:
    if value == 1:
        return input + tensor1 / tensor2
    return input + value * tensor1 / tensor2


def gelu(input: Array, approximate: str = "none") -> Array:
    return jax.nn.gelu(input, approximate=approximate == "tanh")


def softplus(input: Array, beta: float = 1, threshold: float = 20) -> Array:
    if beta == 1:
        return jnp.where(input > threshold, input, jax.nn.softplus(input))
    return jnp.where(input * beta > threshold, input, jax.nn.softplus(input * beta) / beta)


def hardtanh(input: Array, min_val: float = -1, max_val: float = 1) -> Array:
    if min_val == -1 and max_val == 1:
        return jax.nn.hard_tanh(input)
    return jnp.clip(input, jnp.astype(min_val, input.dtype), jnp.astype(max_val, input.dtype))


def hardshrink(input: Array, lambd: float = 0.5) -> Array:
    return jnp.where(jnp.abs(input) <= lambd, 0, input)


def softshrink(input: Array, lambd: float = 0.5) -> Array:
    return input - jnp.clip(input, -lambd, lambd)


def threshold(input: Array, threshold: float, value: float) -> Array:
    return jnp.where(input <= threshold, jnp.astype(value, input.dtype), input)
