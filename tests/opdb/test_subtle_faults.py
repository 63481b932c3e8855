"""Faults that only one kind of case shows. Each has a twin without it, which must pass."""

import numpy as np
import pytest

from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import find_operator
from support.verdicts import judge_bounds


def attention_by_tiles(faulty, query, key, value):
    """For a query of zeros. The fault carries both sums from tile to tile in the dtype."""
    carried = value.dtype.type if faulty else np.float32
    total = count = carried(0)
    for tile in value.astype(np.float32).reshape(-1, 32):
        total, count = carried(total + tile.sum()), carried(count + np.float32(len(tile)))
    return np.full(query.shape, total / count, value.dtype)


def radix_two(faulty, input):
    """The fault makes each twiddle factor from the one before."""
    partial_sums = input[..., None, :]
    while (size := partial_sums.shape[-2]) < input.shape[-1]:
        twiddles = np.exp(-1j * np.pi * np.arange(size) / size).astype(input.dtype)
        if faulty:
            twiddles[1:] = np.cumprod(twiddles[1:2].repeat(size - 1))
        even, odd = np.split(partial_sums, 2, -1)
        odd = odd * twiddles[:, None]
        partial_sums = np.concatenate([even + odd, even - odd], -2)
    return partial_sums[..., 0]


def householder(faulty, input):
    """The fault reflects each column onto the nearer half of its axis."""
    basis, triangle = np.eye(len(input), dtype=input.dtype), input.copy()
    for j in range(len(input) - 1):
        normal = np.where(np.arange(len(input)) < j, 0, triangle[:, j])
        normal[j] += np.copysign(np.linalg.norm(normal), -normal[j] if faulty else normal[j])
        normal /= np.linalg.norm(normal)
        triangle -= 2 * np.outer(normal, normal @ triangle)
        basis -= 2 * np.outer(basis @ normal, normal)
    return basis, np.triu(triangle)


def solution(faulty, A, B):
    return np.linalg.inv(A) @ B if faulty else np.linalg.solve(A, B)


@pytest.mark.parametrize(
    ("op", "dtype", "check", "word", "kernel"),
    [
        ("sdpa", "bfloat16", "extremes", "value=constant", attention_by_tiles),
        ("fft.fft", "complex64", "values", "ordinary:3x4096", radix_two),
        ("linalg.qr", "float32", "extremes", "definite-slight", householder),
        ("linalg.solve", "float32", "extremes", "conditioned-alike", solution),
    ],
)
@pytest.mark.parametrize("faulty", [False, True])
def test_a_quick_case_tells_the_fault_from_its_twin(op, dtype, check, word, kernel, faulty):
    cell = Cell(op=find_operator(op).name, dtype=dtype, check=check)
    (call,) = [case.call() for case in cases_of(cell, Settings()) if word in case.id]
    verdict = judge_bounds(op, kernel(faulty, **call.arguments), kwargs=call.arguments)
    assert verdict.ok != faulty, verdict.cause
