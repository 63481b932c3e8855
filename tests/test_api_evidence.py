"""`opmatrix.judge` accepts a result only if enough of it was judged."""

import numpy as np
import pytest

import opmatrix


def assert_inconclusive(message, *call, **options):
    verdict = opmatrix.judge(*call, **options)
    assert (bool(verdict), verdict.ok, verdict.conclusive) == (False, False, False)
    with pytest.raises(AssertionError, match=f"inconclusive: .*{message}"):
        opmatrix.assert_conforms(*call, **options)


def test_a_zero_for_a_long_sum_is_inconclusive():
    x = np.random.default_rng(0).standard_normal(65_536, np.float32)
    x[0] += 10 - x.sum()
    assert_inconclusive("all zeros would pass", "sum", np.float32(0), (x,))


def test_an_empty_result_is_evidence_only_for_nonempty_operands():
    empty = np.zeros((0, 3), np.float32)
    assert_inconclusive("no element was judged", "exp", empty, (empty,))
    assert opmatrix.judge("exp", empty.T, (empty,)).cause.startswith("wrong shape")
    assert opmatrix.judge("nonzero", np.zeros((0, 1), np.int64), (np.zeros(4),))
    assert opmatrix.judge("sum", np.float32(0), (empty,))


@pytest.mark.parametrize("finite_count", [0, 1, 49])
def test_a_mostly_undefined_result_is_inconclusive(finite_count):
    x = np.where(np.arange(100) < finite_count, 4, np.nan).astype(np.float32)
    got = np.full(100, 2, np.float32)
    assert_inconclusive(f"only {finite_count} of the 100", "sqrt", got, (x,), profile="relaxed")
    x[:50] = 4
    assert opmatrix.judge("sqrt", got, (x,), profile="relaxed")


def test_omitted_updated_operands_are_named():
    x, mean, variance = np.float32([[1], [3]]), np.float32([0]), np.float32([1])
    arguments = (x, mean, variance), {"training": True, "momentum": 0.5, "eps": 3.0}
    result = np.float32([[-0.5], [0.5]])
    assert_inconclusive("updates running_mean, running_var", "batch_norm", result, *arguments)
    assert opmatrix.judge("batch_norm", (result, mean + 1, variance + 0.5), *arguments)
    wrong = opmatrix.judge("batch_norm", -result, *arguments)
    assert wrong.conclusive and not wrong.ok


def test_every_gradient_needs_evidence():
    x, scalar, cotangent = (
        np.ones(3, np.float32),
        np.ones(1, np.float32),
        np.float32([1e8, 1, -1e8]),
    )
    got = cotangent, np.zeros(1, np.float32)
    assert_inconclusive("gradient of other", "add", got, (x, scalar), cotangent=cotangent)
    omitted = opmatrix.judge("add", (cotangent, None), (x, scalar), cotangent=cotangent)
    assert omitted.cause.startswith("wrong number of results")


def test_a_wide_bound_is_conclusive_if_another_claim_rejects_zeros():
    x, cotangent = np.float32([1, 2, 1, 3]), np.float32(4)
    assert opmatrix.judge("mode", np.float32([2, 0, 2, 0]), (x,), cotangent=cotangent)
