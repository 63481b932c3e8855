"""Products of matrices, vectors and tensors, term by term."""

import math
from functools import reduce
from itertools import product

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor as T
from support.exact_loops import _matmul, _tabulate


def _scaled(total, input, beta, alpha):
    return total * alpha + (input * beta if beta else 0)


def _outer(input, vec2):
    return _tabulate((len(input), len(vec2)), lambda i, j: input[i] * vec2[j])


def _addbmm(input, batch1, batch2, beta=1, alpha=1):
    return _scaled(_matmul(batch1, batch2).sum(0), input, beta, alpha)


def _kron(input, other):
    rank = max(input.ndim, other.ndim)
    left, right = (x[(None,) * (rank - x.ndim) + (...,)] for x in (input, other))

    def element(*at):
        block, inside = np.divmod(np.array(at, int), np.array(right.shape, int))
        return left[tuple(block)] * right[tuple(inside)]

    return _tabulate(np.multiply(left.shape, right.shape).astype(int), element)


def _tensordot(a, b, dims=2):
    mine, theirs = (range(-dims, 0), range(dims)) if isinstance(dims, int) else dims
    count = len(mine)
    left, right = np.moveaxis(a, mine, range(-count, 0)), np.moveaxis(b, theirs, range(count))
    free = left.ndim - count

    def element(*at):
        places = np.ndindex(*right.shape[:count])
        return mp.fsum(left[at[:free] + k] * right[k + at[free:]] for k in places)

    return _tabulate(left.shape[:free] + right.shape[count:], element)


def _inner(input, other):
    return _tensordot(input, other, ((-1,), (-1,)) if input.ndim and other.ndim else 0)


def _einsum(equation, operands):
    """A dimension under an ellipsis is labelled by its distance from the last one."""
    left, arrow, right = equation.partition("->")

    def labels(term, count):
        before, dots, after = term.partition("...")
        return [*before, *(range(-count, 0) if dots else ()), *after]

    pairs = zip(left.split(","), operands, strict=True)
    terms = [labels(term, x.ndim - len(term) + 3) for term, x in pairs]
    sizes = {}
    for term, operand in zip(terms, operands, strict=True):
        for label, size in zip(term, operand.shape, strict=True):
            sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
    once = "".join(x for x in sorted(left) if x.isalpha() and left.count(x) == 1)
    kept = labels(right if arrow else f"...{once}", sum(isinstance(x, int) for x in sizes))
    summed = [label for label in sizes if label not in kept]

    def term_at(places):
        at = dict(zip(kept + summed, places, strict=True))
        return math.prod(
            x[tuple(at[label] % size for label, size in zip(term, x.shape, strict=True))]
            for term, x in zip(terms, operands, strict=True)
        )

    def element(*at):
        return mp.fsum(term_at(at + k) for k in product(*(range(sizes[x]) for x in summed)))

    return _tabulate([sizes[label] for label in kept], element)


def _bilinear(input1, input2, weight, bias=0):
    def element(*at):
        *row, out = at
        places = np.ndindex(*weight.shape[1:])
        return mp.fsum(input1[*row, i] * weight[out, i, j] * input2[*row, j] for i, j in places)

    return _tabulate((*input1.shape[:-1], len(weight)), element) + bias


LOOPS = {
    "nn.functional.linear": lambda input, weight, bias=0: _matmul(input, weight.T) + bias,
    "mv": lambda input, vec: _matmul(input, vec),
    "dot": lambda input, tensor: mp.fdot(input, tensor),
    "vdot": lambda input, other: mp.fdot(map(mp.conj, input), other),
    "inner": _inner,
    "outer": _outer,
    "baddbmm": lambda input, batch1, batch2, beta=1, alpha=1: _scaled(
        _matmul(batch1, batch2), input, beta, alpha
    ),
    "addmv": lambda input, mat, vec, beta=1, alpha=1: _scaled(
        _matmul(mat, vec), input, beta, alpha
    ),
    "addbmm": _addbmm,
    "addr": lambda input, vec1, vec2, beta=1, alpha=1: _scaled(
        _outer(vec1, vec2), input, beta, alpha
    ),
    "kron": _kron,
    "tensordot": _tensordot,
    "einsum": _einsum,
    "nn.functional.bilinear": _bilinear,
    "linalg.multi_dot": lambda tensors: reduce(_matmul, tensors),
}


def _scalings(shape, **factors):
    return [
        {"input": T(shape), **factors, "beta": 3, "alpha": -2},
        {"input": T(shape[-1:]), **factors},
        {"input": T(()), **factors, "beta": 0},
    ]


def _pairs(*shapes):
    return [{"input": T(left), "other": T(right)} for left, right in shapes]


def _equation(equation, *shapes):
    return {"equation": equation, "operands": [T(shape) for shape in shapes]}


_BATCHES = {"batch1": T((2, 3, 4)), "batch2": T((2, 4, 2))}

CALLS = {
    "nn.functional.linear": [
        {"input": T((2, 2, 5)), "weight": T((3, 5)), "bias": T((3,))},
        {"input": T((2, 5)), "weight": T((5,))},
    ],
    "mv": [{"input": T((3, 9)), "vec": T((9,))}],
    "dot": [{"input": T((20,)), "tensor": T((20,))}],
    "vdot": _pairs(((20,), (20,))),
    "inner": _pairs(((2, 2, 4), (3, 4)), ((), (3,))),
    "outer": [{"input": T((3,)), "vec2": T((4,))}],
    "baddbmm": _scalings((2, 3, 2), **_BATCHES),
    "addmv": _scalings((3,), mat=T((3, 9)), vec=T((9,))),
    "addbmm": _scalings((3, 2), **_BATCHES),
    "addr": _scalings((3, 4), vec1=T((3,)), vec2=T((4,))),
    "kron": _pairs(((2, 3), (2, 2)), ((3,), (2, 1, 2)), ((), (3,))),
    "tensordot": [
        {"a": T((3, 2, 4)), "b": T((4, 2, 3)), "dims": ((-1, 0), (0, 2))},
        {"a": T((2, 3, 4)), "b": T((3, 4, 2))},
        {"a": T((2,)), "b": T((3,)), "dims": 0},
    ],
    "einsum": [
        _equation("ij,jk,kl->li", (2, 3), (3, 3), (3, 2)),
        _equation("...kj,...ji", (2, 1, 2, 3), (2, 3, 2)),
        _equation("iij,k->ik", (3, 3, 2), (2,)),
        _equation("i...->i", (2, 3, 2)),
    ],
    "nn.functional.bilinear": [
        {"input1": T((2, 3)), "input2": T((2, 4)), "weight": T((2, 3, 4)), "bias": T((2,))},
        {"input1": T((3,)), "input2": T((2,)), "weight": T((2, 3, 2))},
    ],
    "linalg.multi_dot": [
        {"tensors": [T((2, 3)), T((3, 4)), T((4, 2))]},
        {"tensors": [T((3,)), T((3, 2)), T((2, 2)), T((2,))]},
    ],
}

DISAGREEMENTS = {
    "addbmm": {"addbmm(bfloat16": "PyTorch rounds the running sum to 16 bits after each matrix"},
    "tensordot": {"a=bfloat16[2, 2, 1]": "over all dimensions, PyTorch rounds each product"},
}
REORDERED = {"einsum": lambda operands, equation: (equation, *operands)}
