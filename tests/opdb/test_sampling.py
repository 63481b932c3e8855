"""Random operators: right draws pass, and the verdict on wrong ones names what is wrong."""

import itertools

import numpy as np
import pytest
from scipy import stats

import opmatrix
from opmatrix.opdb.dtypes import BFLOAT16, FLOAT32, FLOAT64
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import OPERATORS
from opmatrix.opdb.rules import randomness
from opmatrix.runners.examine import examine
from support.in_process import InProcess
from support.verdicts import judge_bounds

SHAPE = (600, 67)
ONES = np.ones(SHAPE)


def uniform(seed=0):
    return np.random.default_rng(seed).random(SHAPE)


def rand_verdict(draws):
    return judge_bounds("rand", draws, (draws.shape,), {"dtype": draws.dtype})


@pytest.mark.parametrize(
    ("name", "arguments", "law"),
    [
        ("rand_like", {"input": ONES}, stats.uniform()),
        ("uniform", {"input": ONES, "from_": -2, "to": 3}, stats.uniform(-2, 5)),
        ("randn_like", {"input": ONES}, stats.norm()),
        ("randn_like", {"input": ONES + 0j}, stats.norm(0, 0.5**0.5)),
        ("normal", {"mean": 3 * ONES, "std": 0.25}, stats.norm(3, 0.25)),
        ("random_", {"input": ONES, "from_": -3, "to": 4}, stats.randint(-3, 4)),
        ("bernoulli", {"input": ONES * 0.3}, stats.bernoulli(0.3)),
        ("nn.functional.dropout", {"input": ONES * 0.75, "p": 0.25}, stats.bernoulli(0.75)),
        (
            "nn.functional.rrelu",
            {"input": -ONES, "training": True},
            stats.uniform(-1 / 3, 1 / 3 - 1 / 8),
        ),
    ],
)
def test_the_law_is_scipys(name, arguments, law):
    drawn = OPERATORS[name].pose(arguments).exact.real.astype(FLOAT64)
    places = np.quantile(drawn, np.linspace(0.01, 0.99, 25), method="nearest")
    assert np.abs((drawn.reshape(-1, 1) <= places).mean(0) - law.cdf(places)).max() < 0.01

    theirs = law.rvs((2, *SHAPE), random_state=1)
    got = theirs[0].astype(FLOAT64)
    if np.iscomplexobj(arguments.get("input")):
        got = theirs[0] + 1j * theirs[1]
    assert judge_bounds(name, got, (), arguments).ok


@pytest.mark.parametrize(
    ("draws", "words"),
    [
        (uniform() ** 1.15, "mean of the draws' quantiles|share of draws below"),
        ((uniform() + uniform(1)) / 2, "variance"),
        (uniform().ravel()[: 300 * 67].repeat(2).reshape(SHAPE), "correlation of neighbours"),
        (uniform()[:300].repeat(2, 0), "correlation of one row and the next"),
        (np.resize(uniform().ravel()[:9001], SHAPE), "draws 9,001 apart.*only 9,001 of 40,200"),
        (np.floor(uniform() * 2**24) / 2**24, "distinct"),
        (np.where(np.arange(67) == 66, uniform() / 2, uniform()), "column 66"),
        (np.zeros(9), "every draw is 0"),
        (np.array([0.5, 1.0]), r"must be in \[0, 1\)"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_names_the_statistic(draws, words):
    with pytest.raises(AssertionError, match=words):
        opmatrix.assert_conforms("rand", draws, (draws.shape,), {"dtype": FLOAT64})


def test_a_double_has_too_few_bits_for_the_widest_integers():
    got, blank = (uniform() * 2.0**63).astype(np.int64), np.zeros(SHAPE, np.int64)
    assert "lowest 8 bits" in judge_bounds("random_", got, (blank,)).cause
    drawn = OPERATORS["random_"].pose({"input": np.zeros(2**18, np.int64)}).exact
    assert judge_bounds("random_", drawn, (drawn,))


@pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT32], ids=str)
def test_the_limits_hold_at_a_rate_that_can_be_measured(dtype, monkeypatch):
    monkeypatch.setattr(randomness, "_SHARE", 0.1 / 20)
    samples = (np.floor(uniform(seed)[:130] * 2**24) / 2**24 for seed in range(40))
    rounded = (draws.astype(dtype) for draws in samples)
    alarms = [not rand_verdict(np.where(x < 1, x, x * 0).astype(dtype)) for x in rounded]
    assert np.mean(alarms) <= 0.1


def test_random_takes_its_range_as_pytorch_does():
    x, four = np.zeros(1, np.int8), np.array([4], np.int8)
    assert judge_bounds("random_", four, (x, 5))
    assert not judge_bounds("random_", four, (x, 5, None))
    assert not judge_bounds("random_", four, (x,), {"from": 0, "to": 4})


def test_a_dropped_infinity_may_be_nan_and_a_number_may_not():
    x = np.array([np.inf, 3], FLOAT32)
    assert judge_bounds("dropout", np.array([np.nan, 6], FLOAT32), (x,))
    assert not judge_bounds("dropout", np.array([0, np.nan], FLOAT32), (x,))
    assert not judge_bounds("dropout", x, (x,))


def distribution_of(kernel):
    backend = opmatrix.Backend("mine")
    backend.kernel("rand_like", ["float32"])(kernel)
    cell = Cell(op="rand_like", dtype="float32", check="distribution")
    return examine(cell, Settings(), InProcess(backend), shrink_seconds=0)


def test_a_kernel_that_seeds_itself_in_each_call_fails():
    result = distribution_of(lambda x: np.random.default_rng(0).random(x.shape, FLOAT32))
    assert (result.status, result.cause) == ("fail", "each call gives the same draws")


def test_each_of_many_short_calls_must_give_a_possible_draw():
    random, short_calls = np.random.default_rng(0), itertools.count()

    def kernel(x):
        draws = random.random(x.shape, FLOAT32)
        draws.flat[0] += x.size == 19 and next(short_calls) % 44 == 30
        return draws

    assert distribution_of(kernel).cause.startswith("an impossible result")


def test_a_failed_draw_is_not_flaky_because_the_next_one_passes():
    random, shares = np.random.default_rng(0), iter([0.5])

    def kernel(x):
        return random.random(x.shape, FLOAT32) * (next(shares, 1) if x.ndim > 1 else 1)

    assert distribution_of(kernel).status == "fail"
