"""`determinism` on kernels that vary, as they may and as they may not."""

import itertools

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.dtypes import FLOAT32
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import OPERATORS, checks_of, find_operator
from opmatrix.runners.examine import examine
from support.in_process import InProcess
from support.verdicts import judge_bounds


def examined(op, kernel):
    backend = opmatrix.Backend("mine")
    backend.kernel(op, ["float32"])(kernel)
    cell = Cell(op=find_operator(op).name, dtype="float32", check="determinism")
    return examine(cell, Settings(), InProcess(backend), shrink_seconds=0)


def in_turn(*kernels):
    turns = itertools.cycle(kernels)
    return lambda *args, **kwargs: next(turns)(*args, **kwargs)


def with_tail(body, tail):
    def kernel(x):
        return np.where(np.arange(x.size) < x.size // 8 * 8, body(x), tail(x)).astype(FLOAT32)

    return kernel


def test_every_operator_has_it_unless_it_is_random_or_uninitialised():
    for op in OPERATORS.values():
        exempt = op.is_random or op.result in ("shape", "strides") or op.family == "model"
        assert ("determinism" in checks_of(op)) != exempt, op.name


def test_a_sum_may_not_vary_even_within_its_bound():
    def forwards(input, dim=None, keepdim=False):
        return np.asarray(np.sum(input, dim, keepdims=keepdim))

    result = examined("sum", in_turn(forwards, OPERATORS["sum"].control))
    assert result.status == "fail"
    assert "the same call gives other bits" in result.cause


@pytest.mark.parametrize(("lost", "status"), [(0, "pass"), (1, "fail")])
def test_a_scan_may_vary_if_each_result_is_right(lost, status):
    def sequential(input, dim):
        result = np.cumsum(input, dim)
        result.flat[5] -= lost
        return result

    assert examined("cumsum", in_turn(sequential, OPERATORS["cumsum"].control)).status == status


def test_a_kernel_that_varies_may_not_hide_it_by_reusing_its_buffer():
    buffers, signs = {}, itertools.cycle([1, -1])

    def kernel(input):
        out = buffers.setdefault(input.shape, np.empty_like(input))
        return np.multiply(input, next(signs), out=out)

    assert examined("clone", kernel).status == "fail"


def test_a_tail_may_round_the_other_way():
    exact = OPERATORS["sin"].control

    def next_up(x):
        result = exact(x)
        return np.where(result == 0, result, np.nextafter(result, np.float32(2)))

    assert examined("sin", with_tail(exact, next_up)).status == "pass"


def test_a_steady_error_is_left_to_the_other_checks():
    assert examined("sin", np.cos).status == "pass"


def test_a_tail_may_not_differ_where_either_value_would_be_right():
    exact, x = OPERATORS["nn.functional.silu"].control, np.array([-np.inf], FLOAT32)

    def to_the_limit(x):
        return np.where(x == -np.inf, 0, exact(x))

    assert judge_bounds("silu", exact(x), (x,)) and judge_bounds("silu", to_the_limit(x), (x,))
    result = examined("silu", with_tail(exact, to_the_limit))
    assert result.status == "fail"
    assert "at (-inf) it is nan in a long vector, and 0 in a short one" in result.cause
