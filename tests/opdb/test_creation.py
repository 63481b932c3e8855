"""Constants, ranges and windows against their definitions, and results without values."""

from fractions import Fraction

import numpy as np
import pytest
from mpmath import mp

import opmatrix
from opmatrix.opdb.calls import Call
from opmatrix.opdb.dtypes import FLOAT16, FLOAT32, FLOAT64, INT64
from opmatrix.opdb.judge import Question
from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.examine import examine
from support.exact import to_mp
from support.in_process import InProcess
from support.verdicts import judge_bounds

WINDOWS = {
    "hann_window": lambda x: mp.sin(mp.pi * x) ** 2,
    "hamming_window": lambda x: 0.54 - 0.46 * mp.cospi(2 * x),
    "blackman_window": lambda x: (21 - 25 * mp.cospi(2 * x) + 4 * mp.cospi(4 * x)) / 50,
    "bartlett_window": lambda x: 2 * min(x, 1 - x),
}
X = np.array([[np.nan, 2, np.inf]], FLOAT32)
GRID = [(row, column) for row in range(3) for column in range(4)]


def answer(op, **arguments):
    return Question(Call(op, arguments)).expected()[0]


def status(op, kernel):
    backend = opmatrix.Backend("mine")
    backend.kernel(op, ["float32"])(kernel)
    result = examine(Cell(op=op, dtype="float32", check="values"), Settings(), InProcess(backend))
    return result.status, result.cause


@pytest.mark.parametrize("periodic", [True, False])
@pytest.mark.parametrize("name", WINDOWS)
def test_a_window_is_far_closer_than_its_rule_demands(name, periodic):
    arguments = {"window_length": 37, "periodic": periodic, "dtype": FLOAT64}
    (claim,) = Question(Call(name, arguments), "strict").claims
    with mp.workprec(200):
        exact = [WINDOWS[name](mp.mpf(n) / (36 + periodic)) for n in range(37)]
        errors = [abs(to_mp(got) - right) for got, right in zip(claim.exact, exact, strict=True)]
    assert max(errors) < 2.0**-58
    assert claim.allowed.max() < 2.0**-47


@pytest.mark.parametrize(
    ("start", "end", "step", "count"), [(0.1, 7.25, 0.1, 72), (1.0, 1.3, 0.1, 4), (5, -2, -3.5, 2)]
)
def test_a_range_takes_whole_steps_from_its_start(start, end, step, count):
    arguments = {"start": start, "end": end, "step": step, "dtype": FLOAT64}
    got = Question(Call("arange", arguments)).problem.exact
    exact = [Fraction(start) + place * Fraction(step) for place in range(count)]
    errors = [Fraction(*x.as_integer_ratio()) - y for x, y in zip(got, exact, strict=True)]
    assert max(map(abs, errors)) < 2.0**-60


@pytest.mark.parametrize(
    ("op", "arguments", "dtype", "values"),
    [
        ("zeros", {"size": (1, 2)}, "float32", [[0, 0]]),
        ("ones", {"size": (), "dtype": INT64}, "int64", 1),
        ("full", {"size": (2,), "fill_value": True}, "bool", [True, True]),
        ("full", {"size": (1,), "fill_value": -2.7, "dtype": INT64}, "int64", [-2]),
        ("scalar_tensor", {"s": 2049, "dtype": FLOAT16}, "float16", 2048),
        ("zeros_like", {"input": X}, "float32", [[0, 0, 0]]),
        ("ones_like", {"input": X, "dtype": INT64}, "int64", [[1, 1, 1]]),
        ("full_like", {"input": X, "fill_value": 7}, "float32", [[7, 7, 7]]),
        ("fill", {"input": X, "value": 2**62 + 2**38 + 1}, "float32", [[2**62 + 2**39] * 3]),
        ("zero_", {"input": X}, "float32", [[0, 0, 0]]),
        ("eye", {"n": 3, "m": 2}, "float32", [[1, 0], [0, 1], [0, 0]]),
        ("arange", {"start": 2**62, "end": 2**62 + 2}, "int64", [2**62, 2**62 + 1]),
        ("_dim_arange", {"like": X, "dim": -1}, "int64", [0, 1, 2]),
    ],
)
def test_a_constant_has_its_dtype_and_values(op, arguments, dtype, values):
    got = answer(op, **arguments)
    assert (got.dtype.name, got.tolist()) == (dtype, values)


@pytest.mark.parametrize("offset", range(-4, 6))
def test_a_triangle_is_listed_by_rows(offset):
    lower, upper = (answer(f"tri{x}_indices", row=3, col=4, offset=offset).T.tolist() for x in "lu")
    assert lower == [[i, j] for i, j in GRID if j <= i + offset]
    assert upper == [[i, j] for i, j in GRID if j >= i + offset]


def test_an_uninitialised_result_passes_or_fails_by_shape_and_dtype():
    assert status("empty", lambda size, dtype=FLOAT32: np.full(size, np.nan, dtype))[0] == "pass"
    assert "wrong dtype" in status("empty", lambda size, dtype=None: np.zeros(size))[1]
    assert "wrong shape" in status("empty_like", lambda x, dtype=None: np.zeros_like(x.T, dtype))[1]


def test_strides_are_read_from_the_result():
    def strided(size, stride, dtype=FLOAT32):
        memory = np.zeros(2**17, dtype)
        return np.lib.stride_tricks.as_strided(memory, size, [4 * step for step in stride])

    assert status("empty_strided", strided)[0] == "pass"
    packed = status("empty_strided", lambda size, stride, dtype=FLOAT32: np.zeros(size, dtype))
    assert packed == ("fail", "wrong values in strides")


def test_a_failure_with_no_operand_is_explained_under_any_profile():
    got = np.arange(1, 9, dtype=FLOAT32)
    for profile in ("standard", "relaxed"):
        assert judge_bounds("arange", got - 1, (8.0,), profile=profile)
        assert judge_bounds("arange", got, (8.0,), profile=profile).cause
