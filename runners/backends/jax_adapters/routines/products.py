"""Matrix products, decompositions and transforms."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from opmatrix.runners.backends.jax_adapters.routines import refuse


def addmm(input: Array, mat1: Array, mat2: Array, beta: complex = 1, alpha: complex = 1) -> Array:
    product = jnp.matmul(mat1, mat2)
    if alpha != 1:
        product = alpha * product
    if beta == 0:  # PyTorch then ignores `input`, NaN included
        return product
    if beta == 1:
        return input + product
    return beta * input + product


def addmv(input: Array, mat: Array, vec: Array, beta: complex = 1, alpha: complex = 1) -> Array:
    product = jnp.matmul(mat, vec)
    if alpha != 1:
        product = alpha * product
    return product if beta == 0 else (input if beta == 1 else beta * input) + product


def addr(input: Array, vec1: Array, vec2: Array, beta: complex = 1, alpha: complex = 1) -> Array:
    refuse(input.dtype == bool and beta not in (0, 1), "JAX makes an integer of a scaled bool")
    product = jnp.outer(vec1, vec2)
    if alpha != 1:
        product = alpha * product
    return product if beta == 0 else (input if beta == 1 else beta * input) + product


def baddbmm(
    input: Array, batch1: Array, batch2: Array, beta: complex = 1, alpha: complex = 1
) -> Array:
    product = jnp.matmul(batch1, batch2)
    if alpha != 1:
        product = alpha * product
    return product if beta == 0 else (input if beta == 1 else beta * input) + product


def addbmm(
    input: Array, batch1: Array, batch2: Array, beta: complex = 1, alpha: complex = 1
) -> Array:
    product = jnp.tensordot(batch1, batch2, ((0, 2), (0, 1)))
    if alpha != 1:
        product = alpha * product
    return product if beta == 0 else (input if beta == 1 else beta * input) + product


def kron(input: Array, other: Array) -> Array:
    refuse(input.dtype == bool, "JAX has no Kronecker product of bool")
    return jnp.kron(input, other)


def linear(input: Array, weight: Array, bias: Array | None = None) -> Array:
    return jnp.inner(input, weight) if bias is None else jnp.inner(input, weight) + bias


def bilinear(input1: Array, input2: Array, weight: Array, bias: Array | None = None) -> Array:
    product = jnp.einsum("...i,oij,...j->...o", input1, weight, input2)
    return product if bias is None else product + bias


def tensordot(a: Array, b: Array, dims: Any = 2) -> Array:
    return jnp.tensordot(a, b, dims)


def einsum(equation: str, operands: list[Array]) -> Array:
    return jnp.einsum(equation, *operands)


def svd(A: Array, full_matrices: bool = True) -> Any:
    return jnp.linalg.svd(A, full_matrices=full_matrices)


def rfft(input: Array, n: int | None = None, dim: int = -1, norm: str | None = None) -> Array:
    return jnp.fft.rfft(input, n=n, axis=dim, norm=norm)
