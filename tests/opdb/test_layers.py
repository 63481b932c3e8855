"""What the generic tests leave out of layers: later results, mixed precision and masks."""

import numpy as np
import pytest

from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from opmatrix.opdb.judge import Question
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import OPERATORS, find_operator
from opmatrix.opdb.rules.bounded import Bounded
from support.verdicts import judge_bounds

RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=FLOAT32):
    return RANDOM.standard_normal(shape).astype(dtype)


def f32(*values):
    return np.array(values, FLOAT32)


def test_training_records_the_unbiased_variance():
    x, running = f32([1], [3]), (f32(10), f32(4))
    options = {"training": True, "momentum": 0.25, "eps": 3}

    def right(*statistics):
        got = (f32([-0.5], [0.5]), *statistics)
        return judge_bounds("batch_norm", got, (x, *running), options).ok

    assert right(f32(8), f32(3.5))
    assert not right(f32(8), f32(3.25))
    assert not right(*running)


def test_instances_record_the_mean_of_their_variances():
    x, mean, variance = f32([[1, 3]], [[10, 14]]), f32(0), f32(1)
    find_operator("instance_norm").control(x, mean, variance, momentum=0.5)
    assert (mean[0], variance[0]) == (3.5, 3)


def test_a_16_bit_input_keeps_its_dtype_beside_float32_parameters():
    x, weight = normal(4, 9, dtype=BFLOAT16), normal(9)
    exact = find_operator("layer_norm").control(x.astype(FLOAT32), (9,), weight)
    verdict = judge_bounds("layer_norm", exact.astype(BFLOAT16), (x, 9, weight), profile="strict")
    assert verdict.ok and verdict.conclusive
    assert "wrong dtype" in judge_bounds("layer_norm", exact, (x, 9, weight)).cause


@pytest.mark.parametrize(("dtype", "ok"), [(FLOAT16, True), (FLOAT32, True), (FLOAT64, False)])
def test_the_statistics_of_a_16_bit_input_may_be_float32(dtype, ok):
    x = np.array([[1, 3]], FLOAT16)
    got = (x / 2 - 1, np.array([[2]], dtype), np.array([[0.5]], dtype))
    assert judge_bounds("native_layer_norm", got, (x, 2, None, None, 3)).ok is ok


@pytest.mark.parametrize(("dtype", "bits"), [(BFLOAT16, 23), (FLOAT32, 23), (FLOAT64, 52)])
def test_rms_norm_adds_the_epsilon_of_its_accumulator(dtype, bits):
    x = np.array([2.0**-12], dtype)
    right = (x.astype(FLOAT64) / np.sqrt(2.0**-24 + 2.0**-bits)).astype(dtype)
    assert judge_bounds("rms_norm", right, (x, 1)).ok
    assert not judge_bounds("rms_norm", right, (x, 1), {"eps": 1e-5}).ok


def test_a_hidden_nan_may_be_skipped_and_a_seen_one_may_not():
    query, key, value = f32([1], [1]), f32([1], [np.nan]), f32([5], [7])

    def right(*column):
        arguments = (query, key, value), {"is_causal": True}
        return judge_bounds("sdpa", f32(*column)[:, None], *arguments).ok

    assert right(5, np.nan) and right(np.nan, np.nan)
    assert not right(6, np.nan)
    assert not right(5, 5)


def test_large_scores_leave_attention_a_tight_bound():
    query, key, value = (np.array(x, BFLOAT16) for x in ([[64]], [[64], [1]], [[3], [100]]))
    assert judge_bounds("sdpa", value[:1], (query, key, value)).ok
    assert not judge_bounds("sdpa", np.array([[3.25]], BFLOAT16), (query, key, value)).ok


def test_a_constant_that_a_comparison_selects_keeps_its_value():
    problem = OPERATORS["neg"].pose({"input": f32(1)})
    x = Bounded.given(np.array([-1.0, 1.0]), problem)
    assert np.where(x > 0, x, 100).value.tolist() == [100, 1]
    assert ((x > 0) * 0.25).value.tolist() == [0, 0.25]
    assert ((x > 0).sum() * 0.25).value == 0.25


def test_a_matrix_product_bounds_what_its_factors_radii_can_do():
    left, right = normal(3, 7, dtype=FLOAT64), normal(7, 2, dtype=FLOAT64)
    problem = OPERATORS["neg"].pose({"input": f32(1)})
    first, second = (
        Bounded(x, np.full(x.shape, 0.01), np.zeros(x.shape, bool), problem) for x in (left, right)
    )
    product = first @ second
    worst = (np.abs(left) + 0.01) @ (np.abs(right) + 0.01) - np.abs(left) @ np.abs(right)
    assert (worst < product.radius).all() and (product.radius < 1.001 * worst).all()


@pytest.mark.parametrize("name", ["gru", "lstm"])
def test_every_result_of_a_recurrent_case_has_a_useful_bound(name):
    cases = cases_of(Cell(op=name, dtype="float32", check="values"), Settings())
    for case in (case for case in cases if case.size < 2000):
        for claim in Question(case.call()).claims:
            assert np.max(claim.allowed, initial=0) < 1e-3, case.id
