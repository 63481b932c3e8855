"""Singular values and eigenvalues, by LAPACK in float64.

For a long double operand, one step of first-order perturbation theory then refines the result.
The vectors of values that nearly coincide stay as LAPACK mixed them.
"""

from collections.abc import Iterator

import numpy as np

from opmatrix.opdb.dtypes import COMPLEX128, FLOAT64, Array, is_complex
from opmatrix.opdb.factorisations import adjoint, diagonal, identity, inverse, lengths

_FIRST_ORDER = 2.0**-32  # the largest correction whose square long double cannot see
_TAYLOR_TERMS = 22  # enough for long double, at a norm of 1


def finite(matrix: Array) -> Array:
    return np.where(np.isfinite(matrix), matrix, 0)


def is_long(matrix: Array) -> bool:
    """Whether `matrix` has more precision than LAPACK's float64."""
    return bool(matrix.real.itemsize > FLOAT64.itemsize)


def _for_lapack(matrix: Array) -> tuple[Array, Array]:
    """Finite and near 1, and the power of two that was taken out."""
    matrix = finite(matrix)
    largest = np.abs(matrix).max((-2, -1), keepdims=True, initial=0)
    scale = np.ldexp(np.ones_like(largest), np.frexp(largest)[1] - 1)
    scaled = matrix.real / scale
    if is_complex(matrix.dtype):
        return (scaled + 1j * (matrix.imag / scale)).astype(COMPLEX128), scale[..., 0]
    return scaled.astype(FLOAT64), scale[..., 0]


def singular_values(matrix: Array) -> Array:
    """Unrefined, which is good enough for a bound."""
    scaled, scale = _for_lapack(matrix)
    return np.asarray(np.linalg.svd(scaled, compute_uv=False) * scale)


def spectral_norm(matrix: Array) -> Array:
    """With both dimensions kept, and infinite unless the matrix is finite."""
    largest = singular_values(matrix).max(-1, initial=0)
    return np.where(np.isfinite(matrix).all((-2, -1)), largest, np.inf)[..., None, None]


def _correction(coupling: Array, gap: Array) -> Array:
    small = np.abs(coupling) < _FIRST_ORDER * np.abs(gap)
    return np.where(small, coupling, 0) / np.where(small, gap, 1)


def _gaps(values: Array) -> Array:
    return np.asarray(values[..., None, :] - values[..., :, None])


def _orthonormal(columns: Array) -> Array:
    return np.asarray(1.5 * columns - columns @ (adjoint(columns) @ columns) / 2)


def svd(matrix: Array, full: bool = False) -> tuple[Array, Array, Array]:
    """U, S and Vh. An element that is not finite counts as zero."""
    if matrix.shape[-2] < matrix.shape[-1]:
        left, values, right = svd(adjoint(matrix), full)
        return adjoint(right), values, adjoint(left)
    scaled, scale = _for_lapack(matrix)
    left, values, right = np.linalg.svd(scaled, full)
    left, right = left.astype(matrix.dtype), adjoint(right.astype(matrix.dtype))
    if not is_long(matrix):
        return left, values * scale, adjoint(right)
    left, rest = np.split(left, [matrix.shape[-1]], -1)
    left, right = _orthonormal(left), _orthonormal(right)
    image = finite(matrix) @ right
    core = adjoint(left) @ image
    values = diagonal(core).real
    alike = _correction((core + adjoint(core)) / 2, _gaps(values))
    opposed = _correction((core - adjoint(core)) / 2, values[..., None, :] + values[..., :, None])
    outside = _correction(image - left @ core, values[..., None, :])
    left = left + left @ (alike + opposed - adjoint(left) @ outside) + outside
    right = right + right @ (alike - opposed)
    left = np.concatenate([left, rest - left @ (adjoint(left) @ rest)], -1)
    return left, np.minimum.accumulate(np.abs(values), -1), adjoint(right)


def eigh(hermitian: Array) -> tuple[Array, Array]:
    scaled, scale = _for_lapack(hermitian)
    values, vectors = np.linalg.eigh(scaled)
    if not is_long(hermitian):
        return values * scale, vectors
    vectors = _orthonormal(vectors.astype(hermitian.dtype))
    core = adjoint(vectors) @ finite(hermitian) @ vectors
    values = diagonal(core).real
    turn = _correction((core + adjoint(core)) / 2, _gaps(values))
    return np.maximum.accumulate(values, -1), vectors + vectors @ turn


def eig(matrix: Array) -> tuple[Array, Array]:
    """In an order that a small change keeps: along a slanted line, which parts conjugates."""
    scaled, scale = _for_lapack(matrix)
    values, vectors = np.linalg.eig(scaled)
    wide = np.result_type(matrix.dtype, COMPLEX128)
    values, vectors = values.astype(wide) * scale, vectors.astype(wide)
    if is_long(matrix):
        values, vectors = _refined(matrix, values, vectors)
    order = np.argsort(values.real + values.imag / np.pi, -1)
    vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return np.take_along_axis(values, order, -1), vectors


def _refined(matrix: Array, values: Array, vectors: Array) -> tuple[Array, Array]:
    """A matrix that is nearly defective keeps LAPACK's answer, which has a small residual."""
    residual = matrix @ vectors - vectors * values[..., None, :]
    coupling = inverse(vectors) @ residual
    better = values + diagonal(coupling)
    turned = vectors + vectors @ _correction(coupling, _gaps(better))
    turned = turned / lengths(turned, -2)
    before, after = (
        np.abs(x).max((-2, -1), keepdims=True, initial=0)
        for x in (residual, matrix @ turned - turned * better[..., None, :])
    )
    improved = after <= before
    return np.where(improved[..., 0], better, values), np.where(improved, turned, vectors)


def squarings(matrix: Array) -> Iterator[tuple[Array, Array]]:
    """`exp(A / 2^s)` and its squares up to `exp(A)`, with the matrices that each step changed."""
    norm = np.abs(finite(matrix)).sum(-2, keepdims=True).max(-1, keepdims=True, initial=0)
    steps = np.maximum(np.frexp(norm)[1], 0)
    small, one = matrix * np.ldexp(np.ones_like(norm), -steps), identity(matrix)
    power = one
    for term in range(_TAYLOR_TERMS, 0, -1):
        power = one + small @ power / term
    yield power, steps >= 0
    for step in range(steps.max(initial=0)):
        power = np.where(step < steps, power @ power, power)
        yield power, step < steps
