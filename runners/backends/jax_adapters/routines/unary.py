"""Functions of one operand."""

import jax
import jax.numpy as jnp
from jax import Array

from opmatrix.runners.backends.jax_adapters.routines import refuse


def sign(input: Array) -> Array:
    refuse(input.dtype == bool, "jnp.sign does not take bool")
    refuse(
        jnp.any(jnp.isnan(input) | ((input == 0) & jnp.signbit(input))),
        "JAX documents sign(nan) = nan and sign(-0) = -0, where PyTorch gives 0",
    )
    return jnp.sign(input)


def sgn(input: Array) -> Array:
    refuse(input.dtype == bool, "jnp.sign does not take bool")
    refuse(
        input.dtype.kind != "c" and jnp.any(jnp.isnan(input)),
        "JAX documents sign(nan) = nan, where PyTorch gives 0",
    )
    return jnp.sign(input)


def angle(input: Array) -> Array:
    refuse(
        input.dtype.kind != "c" and jnp.any((input == 0) & jnp.signbit(input)),
        "JAX follows NumPy, where the angle of a real -0 is pi; PyTorch gives 0",
    )
    return jnp.angle(input)


def frac(input: Array) -> Array:
    return jnp.modf(input)[0]


def nan_to_num(
    input: Array, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    return jnp.nan_to_num(input, nan=nan, posinf=posinf, neginf=neginf)


def logit(input: Array, eps: float | None = None) -> Array:
    return jax.scipy.special.logit(input if eps is None else jnp.clip(input, eps, 1 - eps))


def ndtr(input: Array) -> Array:
    refuse(input.dtype.itemsize == 2, "JAX's ndtr takes float32 and float64 only")
    return jax.scipy.special.ndtr(input)
