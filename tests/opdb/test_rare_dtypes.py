"""Integers in operators that are meant for floats, and complex sums that cancel."""

import numpy as np
import pytest

from support import needs_torch
from support.cells import not_passing, results
from support.verdicts import judge_bounds


def test_an_average_of_integers_is_rounded_toward_zero():
    x = np.array([[-3, 0, 3, 0]])
    assert judge_bounds("avg_pool1d", np.array([[-1, 1]]), (x, 2)).ok
    assert not judge_bounds("avg_pool1d", np.array([[-2, 1]]), (x, 2)).ok


@pytest.mark.parametrize(("got", "ok"), [((56, 2), True), ((200, 2), True), ((200, 3), False)])
def test_only_a_difference_that_wraps_around_may_give_any_distance(got, ok):
    x1, x2 = np.int8([[100], [3]]), np.int8([[-100], [5]])
    assert judge_bounds("pairwise_distance", np.float32(got), (x1, x2), {"eps": 0.0}).ok == ok


@pytest.mark.parametrize(("turns", "ok"), [(0, True), (-1, True), (0.5, False), (1e-4, False)])
def test_a_complex_logarithm_of_a_sum_may_lie_on_any_branch(turns, ok):
    x = np.complex64([1 + 5j, 2 + 4j])
    got = np.complex64(np.log(np.exp(x.astype(complex)).sum()) + 2j * np.pi * turns)
    assert judge_bounds("logsumexp", got, (x, 0)).ok == ok


def test_a_complex_mean_square_is_of_the_elements_and_not_their_moduli():
    x = np.complex64([1 + 1j, 2 - 3j])
    for squares, ok in ((x * x, True), (np.abs(x * x), False)):
        assert judge_bounds("rms_norm", x / np.sqrt(squares.mean()), (x, (2,))).ok == ok


@needs_torch
@pytest.mark.parametrize(
    ("ops", "dtype"),
    [
        ("conv1d, avg_pool1d", "int64"),
        ("margin_ranking_loss, triplet_margin_loss, pairwise_distance", "uint8"),
        ("rms_norm, logsumexp, logcumsumexp", "complex64"),
    ],
)
def test_pytorch_passes(ops, dtype):
    assert not_passing(results("torch-cpu", ops, dtype, "extremes")) == {}


@pytest.mark.parametrize(("real", "ok"), [(3e38, True), (1, False)])
def test_a_complex_difference_that_overflows_beside_a_nan_may_be_infinite(real, ok):
    x, y = np.complex64([complex(real, np.nan)]), np.complex64([-real])
    assert judge_bounds("l1_loss", np.float32([np.inf]), (x, y), {"reduction": "none"}).ok == ok
