"""The screen and the judge together must say of each element what the judge alone says."""

from collections import Counter

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.dtypes import FLOAT32
from opmatrix.opdb.exhaustive import screen
from opmatrix.opdb.exhaustive.domain import sample_through
from opmatrix.opdb.judge import Question, quietly
from opmatrix.opdb.names import PROFILES
from opmatrix.opdb.registry import LISTED
from opmatrix.opdb.selection import select

CALL = 16  # elements
OPS = [cell.op for cell in select((), "float32", "exhaustive")]
# Zeros, subnormals, where results round to 1, underflow and overflow, infinities and NaN.
NEAR = [0, 1e-42, 1.2e-38, 1e-20, 3e-8, 1e-3, 0.5, 0.7, 1, 3, 9.4, 88.72284, 103, 1e7, 3e38, np.inf]


def calls_of_inputs(rng):
    """Runs of neighbours, as in a sweep, and two calls from anywhere."""
    middles = np.float32([*NEAR, *np.negative(NEAR), np.nan]).view(np.uint32)
    runs = middles[:, None] + np.arange(CALL, dtype=np.uint32) - rng.choice([0, 8], (33, 1))
    return np.append(runs, rng.integers(0, 2**32, 2 * CALL)).astype(np.uint32).view(FLOAT32)


def spoiled(right, rng):
    """By call: untouched, moved by up to a few ULP, or with an element or two replaced."""
    got = right.copy().reshape(-1, CALL)
    for block in got:
        places, kind = rng.integers(0, CALL, 2), rng.integers(0, 5)
        if got.dtype != FLOAT32:
            block[places] = block[places] if kind else np.logical_not(block[places])
        elif kind in (1, 2):
            reach = rng.choice([1, 2, 3, 5, 17])
            block.view(np.uint32)[:] += rng.integers(-reach, reach + 1, CALL).astype(np.uint32)
        elif kind == 3:
            odd = [0, -0.0, np.nan, np.inf, 3.4028235e38, 1e-45, -block[places[0]]]
            block[places[0]] = rng.choice(np.float32(odd))
    return got.reshape(-1)


@pytest.mark.parametrize("profile", PROFILES)
@quietly
def test_what_is_cleared_is_right_and_is_measured_as_by_the_judge(profile, monkeypatch):
    monkeypatch.setattr(screen, "BLOCK", CALL // 2)
    rng, seen = np.random.default_rng(PROFILES.index(profile)), Counter()
    for name in OPS if profile == "standard" else OPS[profile == "strict" :: 2]:
        inputs, flush = calls_of_inputs(rng), (FLOAT32,) * rng.integers(2)
        arguments = {**sample_through(LISTED[name], 0).draft.arguments, "input": inputs}
        question = Question(Call(name, arguments), profile, flush)
        first, *others = question.expected()
        outputs, sift = (spoiled(first, rng), *others), screen.Screen(question).sift
        comparisons = question.judge(outputs).comparisons
        wrong, ulps = np.any([x.wrong for x in comparisons], 0), comparisons[0].ulps
        doubtful = np.zeros(len(inputs), bool)
        for places in np.arange(len(inputs)).reshape(-1, CALL):
            sifted = sift(inputs[places], tuple(x[places] for x in outputs))
            if sifted is None:
                continue
            doubtful[places[sifted.doubtful]] = True
            cleared = np.delete(places, sifted.doubtful)
            assert not wrong[cleared].any(), (name, inputs[cleared], outputs[0][cleared])
            seen.update(cleared=len(cleared), wrong=wrong[places].sum())
            if ulps is not None and len(cleared):
                keys = Counter(np.ceil(np.log2([x for x in ulps[cleared] if x > 0.5])))
                assert +sifted.above == keys, name
                if comparisons[0].claim.defined[worst := places[sifted.worst]]:
                    assert sifted.worst_ulp == ulps[worst] == ulps[cleared].max(), name

        if doubtful.any():  # a verdict must not depend on the elements that the screen took away
            rest = Question(Call(name, {**arguments, "input": inputs[doubtful]}), profile, flush)
            (alone,) = rest.judge((outputs[0][doubtful],)).comparisons
            assert np.array_equal(alone.wrong, wrong[doubtful]), name
    assert seen["cleared"] > 10_000 and seen["wrong"] > 500


def test_a_result_of_another_dtype_or_shape_is_left_to_the_judge():
    inputs = np.float32([1, 2])
    sift = screen.Screen(Question(Call("sqrt", {"input": inputs}))).sift
    right = np.sqrt(inputs)
    assert not len(sift(inputs, (right,)).doubtful)
    for outputs in ((right.astype(float),), (right[:1],), (right, right)):
        assert sift(inputs, outputs) is None


@pytest.mark.parametrize(
    ("op", "inputs", "got"),
    [
        (
            "square",
            [1.25, 1 + 2**-12, 1.25],
            [1.5625, 1 + 2**-11 + 2**-23, 1.5625],
        ),  # a tie, to odd
        ("sin", [-0.0, 0.0, 1e-40], [-0.0, -0.0, 1e-40]),
        ("sin", [np.nan, -1, -np.nan], [np.nan] * 3),  # by their bits, the NaNs are the two ends
        ("sqrt", [0.999, 1, 1.001], [0.9994999, 1 + 4 * 2**-23, 1.0004998]),  # in two binades
    ],
)
def test_a_result_just_beyond_what_is_certain_is_not_cleared(op, inputs, got):
    inputs, outputs = np.float32(inputs), (np.float32(got),)
    question = Question(Call(op, {"input": inputs}))
    assert question.judge(outputs).failed.wrong.tolist() == [False, True, False]
    assert screen.Screen(question).sift(inputs, outputs).doubtful.tolist() == [1]
