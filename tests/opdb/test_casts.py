"""Conversions against exact arithmetic, and the float8 dtypes."""

import math
from bisect import bisect_left
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT8_E4M3,
    FLOAT8_E5M2,
    FLOAT8S,
    FLOAT32,
    FLOAT64,
    HALVES,
    INT64,
    INTEGERS,
    find_dtype,
)
from opmatrix.opdb.formats import format_of
from opmatrix.opdb.judge import Question
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.selection import select
from support.verdicts import judge_bounds


def converted(x, dtype):
    return Question(Call("to", {"input": x, "dtype": dtype})).expected()[0]


@cache
def ladder(dtype):
    """Every finite value that is not negative, in the order of its bits, and the next step."""
    with np.errstate(invalid="ignore"):
        values = np.arange(2 ** (8 * dtype.itemsize - 1), dtype=f"u{dtype.itemsize}")
        values = values.view(dtype).astype(float)
    finite = values[np.isfinite(values)].tolist()
    return [*finite, 2 * finite[-1] - finite[-2]]


def nearest(number, dtype):
    """By a search among all values, with a tie going to the even bit pattern."""
    steps, size = ladder(dtype), abs(number)
    above = min(bisect_left(steps, size), len(steps) - 1)
    places = (max(above - 1, 0), above)
    best = min(places, key=lambda k: (abs(Fraction(steps[k]) - Fraction(size)), k % 2))
    overflow = math.nan if dtype == FLOAT8_E4M3 else math.inf
    return math.copysign(overflow if best == len(steps) - 1 else steps[best], number)


@pytest.mark.parametrize("target", [*FLOAT8S, *HALVES], ids=str)
@pytest.mark.parametrize("source", [FLOAT64, FLOAT32, *HALVES, *FLOAT8S, INT64], ids=str)
def test_a_float_is_rounded_once_to_the_nearest(source, target):
    fills = (f"midway.{format_of(target).precision}", "binades")
    x = np.concatenate([Tensor((120,), fill).build("input", source, 0) for fill in fills])
    x = x[np.isfinite(x)]
    numbers = x.tolist() if source == INT64 else x.astype(float).tolist()
    expected = [nearest(number, target) for number in numbers]
    np.testing.assert_array_equal(converted(x, target).astype(float), expected)


@pytest.mark.parametrize("method", ["byte", "char", "short", "int", "long"])
def test_a_float_truncates_and_an_integer_wraps(method):
    limits = np.iinfo(find_dtype(method))
    x = Tensor((200,), f"nearly-whole.{limits.max.bit_length()}").build("input", FLOAT64, 0)
    (claim,) = Question(Call(method, {"input": x})).claims
    whole = [math.trunc(number) for number in x.tolist()]
    assert claim.defined.tolist() == [limits.min <= n <= limits.max for n in whole]
    assert claim.exact[claim.defined].tolist() == [
        n for n in whole if limits.min <= n <= limits.max
    ]
    x = Tensor((200,), "binades").build("input", INT64, 0)
    wrapped = [(n - limits.min) % 2**limits.bits + limits.min for n in x.tolist()]
    assert Question(Call(method, {"input": x})).expected()[0].tolist() == wrapped


def test_a_complex_number_keeps_its_real_part_but_is_true_by_either():
    x = np.array([2.5 + 1j, 1j, 0])
    assert converted(x, FLOAT32).tolist() == [2.5, 0, 0]
    assert converted(x, BOOL).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("dtype", "source", "right", "wrong"),
    [
        (FLOAT8_E4M3, 464, [448], [math.nan, 416]),
        (FLOAT8_E4M3, -465, [-448, math.nan], [448, 0]),
        (FLOAT8_E4M3, math.inf, [448, math.nan], [-448]),
        (FLOAT8_E4M3, math.nan, [math.nan], [448]),
        (FLOAT8_E5M2, 61440, [math.inf], [57344, math.nan]),
        (BFLOAT16, 1 + 2**-8 + 2**-40, [1 + 2**-7, 1], [1 + 2**-6]),
        (BFLOAT16, 1 + 2**-8 + 2**-23, [1 + 2**-7], [1]),
        (BOOL, 1e-320, [True], [False]),
    ],
)
def test_the_answers_that_are_right(dtype, source, right, wrong):
    call = (np.array([source], FLOAT64), dtype)
    verdicts = [judge_bounds("to", np.array([x]).astype(dtype), call).ok for x in right + wrong]
    assert verdicts == [True] * len(right) + [False] * len(wrong)


def test_declared_flushing_covers_the_source():
    call = (np.array([1e-40], FLOAT32), BOOL)
    assert judge_bounds("to", np.array([False]), call, flush_subnormals=["float32"])
    assert not judge_bounds("to", np.array([False]), call, flush_subnormals=["float64"])


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_number_that_would_round_up_to_a_normal_one_may_be_flushed(dtype):
    call = (np.array([2.0**-126 * (1 - 2**-30)]), dtype)
    assert judge_bounds("to", np.zeros(1, dtype), call, flush_subnormals=["float32"])
    assert not judge_bounds("to", np.zeros(1, dtype), call)


def test_a_common_mistake_is_named():
    x = np.linspace(-9.25, -1.25, 9, dtype=FLOAT32)
    cause = judge_bounds("int", np.floor(x).astype(INTEGERS[-2]), (x,)).cause
    assert cause == "from float32 to int32: rounds down, not towards zero"


def test_item_is_a_python_number_of_the_right_kind():
    x = np.array([0.1], FLOAT32)
    assert judge_bounds("item", x.item(), (x,))
    assert not judge_bounds("item", 0.1, (x,))
    assert "wrong dtype" in judge_bounds("item", 3.0, (np.array(3),)).cause


def test_only_casts_and_the_scaled_product_have_float8():
    assert [find_dtype(x) for x in ("fp8e4m3", "torch.float8_e5m2")] == list(FLOAT8S)
    assert {cell.op for cell in select(dtypes="e5m2", checks="values")} == {
        *("to", "byte", "char", "short", "int", "long", "float", "item", "_scaled_mm")
    }
    with pytest.raises(UsageError, match="two dtypes"):
        find_dtype("fp8")
    with pytest.raises(UsageError, match="opmatrix has it for"):
        judge_bounds("exp", np.ones(2), (np.ones(2, FLOAT8_E5M2),))
