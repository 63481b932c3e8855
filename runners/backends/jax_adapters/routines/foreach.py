"""Unary operators on lists."""

import jax.numpy as jnp
from jax import Array


def foreach_frac(self: list[Array]) -> tuple[Array, ...]:
    return tuple(jnp.modf(member)[0] for member in self)
