"""Kernels for benchmarks/drift.py. They are right, but sum in a new order at each call, as atomic
additions do. With WORSE=N, the functions are N ULP further from zero at each inexact result.
"""

import os

import numpy as np
import scipy.special

import opmatrix

backend = opmatrix.Backend("drift")
chance = np.random.default_rng()
STEPS = int(os.environ.get("WORSE", "0"))


def function(reference):
    def kernel(input):
        exact = reference(input.astype(np.float64))
        result = exact.astype(input.dtype)
        inexact = (result != exact) & np.isfinite(result) & (result != 0)
        for _ in range(STEPS):
            result = np.where(inexact, np.nextafter(result, np.copysign(np.inf, result)), result)
        return np.asarray(result)

    return kernel


for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tan", "tanh", "sinh", "arctan"):
    backend.kernel(name, "float32")(function(getattr(np, name)))
backend.kernel("erf", "float32")(function(scipy.special.erf))
backend.kernel("sigmoid", "float32")(function(scipy.special.expit))


def shuffled_sum(terms, dim=None, keepdim=False):
    for axis in range(terms.ndim) if dim is None else np.atleast_1d(dim) if terms.ndim else ():
        terms = chance.permuted(terms, axis=axis)
    return np.asarray(np.sum(terms, dim if terms.ndim else None, keepdims=keepdim))


@backend.kernel("sum", "float32, float64")
def total(input, dim=None, keepdim=False):
    if dim == ():
        raise NotImplementedError
    return shuffled_sum(input, dim, keepdim)


@backend.kernel("dot", "float32, float64")
def dot(input, tensor):
    return shuffled_sum(input * tensor)


@backend.kernel("mv", "float32, float64")
def mv(input, vec):
    return shuffled_sum(input * vec, 1)


@backend.kernel("mm", "float32, float64")
def mm(input, mat2):
    order = chance.permutation(len(mat2))
    return input[:, order] @ mat2[order]


@backend.kernel("softmax", "float32, float64")
def softmax(input, dim):
    if not input.ndim:
        raise NotImplementedError
    powers = np.exp(input - input.max(dim, keepdims=True, initial=-np.inf))
    return powers / shuffled_sum(powers, dim, keepdim=True)
