"""Planted faults, from the run that finds them to the cause and the shrunk call."""

import itertools
import re

import ml_dtypes
import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.cases import parse_case
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import OPERATORS
from opmatrix.runners.examine import examine
from support.in_process import InProcess
from support.verdicts import judge_bounds

BF16 = ml_dtypes.bfloat16


def run(op, dtype, check, kernel, shrink_seconds=0.0, profile="standard", **declared):
    backend = opmatrix.Backend("planted", **declared)
    backend.kernel(op, [dtype])(kernel)
    cell, settings = Cell(op=op, dtype=dtype, check=check), Settings(profile=profile)
    return examine(cell, settings, InProcess(backend), shrink_seconds)


def wide(function):
    return lambda x: function(x.astype(np.float64)).astype(x.dtype)


def chop(values, bits):
    mask = np.uint32(0xFFFFFFFF << (24 - bits) & 0xFFFFFFFF)
    return (np.asarray(values, np.float32).view(np.uint32) & mask).view(np.float32)


def no_tail(x):
    result = np.zeros(x.size, x.dtype)
    body = x.size // 8 * 8
    result[:body] = wide(np.exp)(x.reshape(-1)[:body])
    return result.reshape(x.shape)


def packed(x):
    strides = np.empty(x.shape, x.dtype).strides
    return np.abs(np.lib.stride_tricks.as_strided(x, x.shape, strides))


def flushing(x):
    return np.abs(np.where(np.abs(x) < np.finfo(x.dtype).tiny, np.float32(0), x))


def short_k(a, b):
    body = a.shape[1] - a.shape[1] % 4 if a.shape[1] > 8 else a.shape[1]
    return a[:, :body] @ b[:body]


def narrow_sum(x, dim=None, keepdim=False):
    if x.ndim != 2 or not x.size or dim not in (0, 1, -1) or keepdim:
        raise NotImplementedError
    return np.cumsum(x, dim, x.dtype).take(-1, dim)


def nan_blind_amax(x, dim=None, keepdim=False):
    return np.fmax.reduce(x, dim if x.ndim else None, keepdims=keepdim)


FAULTS = [
    ("exp", "float32", "values", no_tail, "only the last 3 elements wrong"),
    ("abs", "float32", "layout", packed, "only when strided"),
    ("abs", "float32", "extremes", flushing, "subnormals flushed"),
    ("log1p", "float32", "extremes", lambda x: np.log(1 + x), "cancellation"),
    ("neg", "float32", "extremes", lambda x: 0 - x, "sign of zero"),
    ("neg", "float32", "values", lambda x: np.negative(x, out=x), "input modified: input"),
    ("neg", "float32", "values", lambda x: -x.astype(float), "wrong dtype: float64"),
    ("neg", "float32", "values", lambda x: -x.reshape(-1), "wrong shape"),
    ("amax", "float32", "extremes", nan_blind_amax, "NaN dropped"),
    ("maximum", "float32", "extremes", lambda a, b: np.fmax(a, b), "NaN dropped"),
    ("hypot", "float32", "extremes", lambda a, b: np.sqrt(a * a + b * b), "overflow in an interm"),
    ("add", "float32", "values", lambda a, b, alpha=1: a + b, "argument `alpha` ignored"),
    ("mm", "float32", "values", lambda a, b: chop(a, 11) @ chop(b, 11), "11 bits: .* TF32"),
    ("mm", "float32", "values", short_k, "last element of 9 along dim 1 of input left out"),
    (
        "exp",
        "float32",
        "values",
        lambda x: np.exp(x).astype(BF16).astype(x.dtype),
        "like .*bfloat16",
    ),
    ("sin", "float64", "values", lambda x: np.sin(x.astype("f4")).astype(float), "like float32"),
    ("mul", "bfloat16", "values", lambda a, b: chop(a.astype("f4") * b, 8).astype(BF16), "truncat"),
    ("mul", "int64", "extremes", lambda a, b: (a * 1.0).astype(a.dtype) * b, "rounded to float64"),
    ("sum", "bfloat16", "values", narrow_sum, "bits"),
    ("sqrt", "complex64", "extremes", lambda z: np.sqrt(z + 0), "branch cut"),
    ("neg", "float32", "values", lambda x: -x[10**9], "raised IndexError"),
]


@pytest.mark.parametrize(("op", "dtype", "check", "kernel", "cause"), FAULTS)
def test_a_planted_fault_is_caught_and_named(op, dtype, check, kernel, cause):
    result = run(op, dtype, check, kernel)
    assert result.status == "fail"
    # The plain formula of `hypot` also underflows, and has NaN for an infinity beside a NaN.
    causes = [kind.cause for kind in result.kinds] if op == "hypot" else [result.cause]
    assert any(re.search(cause, text) for text in causes), causes
    assert result.case_id.startswith(f"v1/{op}/{dtype}/{check}/")


def test_declared_flushing_passes():
    assert run("abs", "float32", "extremes", flushing, flush_subnormals=True).status == "pass"


def test_a_failure_gives_the_worst_element():
    worst = run("exp", "float32", "values", no_tail).failure.found.worst
    exact = np.exp(float(np.float32(worst.inputs["input"])))
    assert (worst.got, worst.wrong, worst.total) == ("0", 3, 67)
    assert float(worst.exact) == pytest.approx(exact, rel=1e-10)
    assert worst.allowed == pytest.approx(3 * np.spacing(np.float32(exact)))
    assert worst.ulp == pytest.approx(exact / np.spacing(np.float32(exact)))


def test_shrinking_finds_the_size_at_which_a_fault_begins():
    def blind_when_long(x, dim=None, keepdim=False):
        reduce = np.fmax.reduce if x.ndim == 1 and len(x) >= 300 else np.maximum.reduce
        return reduce(x, dim, keepdims=keepdim)

    shrunk = run("amax", "float32", "extremes", blind_when_long, 1e6).failure.shrunk
    assert shrunk.call == "amax(float32[300])"
    assert re.fullmatch(r"all 1, but \[\d+\] = nan", shrunk.operands["input"])


def test_shrinking_keeps_to_the_same_failure():
    def kernel(x):
        return 0 - x if x.size > 1 else x + 5

    shrunk = run("neg", "float32", "extremes", kernel, 1e6).failure.shrunk
    assert (shrunk.call, shrunk.worst.got, shrunk.worst.exact) == ("neg(float32[2])", "0", "-0")


def test_a_failure_that_does_not_repeat_is_flaky():
    calls = itertools.count()
    result = run("neg", "float32", "values", lambda x: x.copy() if next(calls) == 4 else -x)
    assert (result.status, result.failed_cases) == ("flaky", 1)


def test_a_cell_that_judged_no_element_is_not_a_pass():
    def only_empty(x):
        if x.size:
            raise NotImplementedError("too large")
        return -x

    result = run("neg", "float32", "values", only_empty)
    assert result.status == "inconclusive" and result.cause.endswith("too large")


def test_a_fault_of_the_judge_is_an_error_and_blames_no_backend(monkeypatch):
    monkeypatch.setattr("opmatrix.opdb.judge.compare", lambda *_: 1 / 0)
    result = run("neg", "float32", "values", lambda x: -x)
    assert result.status == "error" and "ZeroDivisionError" in result.cause


@pytest.mark.parametrize("spared", [0, 63])
def test_the_end_of_a_sweep_is_not_taken_for_a_tail(spared):
    sweep = np.linspace(1, 7, 67, dtype=np.float32)
    mixed = sweep[np.arange(67) * 29 % 67]
    right = (np.arange(67) < 60) | (np.arange(67) == spared)
    causes = [judge_bounds("neg", np.where(right, -x, 0), (x,)).cause for x in (sweep, mixed)]
    assert ["only the last 7" in cause for cause in causes] == [False, True]


def test_lost_writes_among_exact_elements_are_no_truncation():
    ones = np.ones(1000, np.float32)
    verdict = judge_bounds("index_add", ones, (ones, 0, np.arange(10), 5 * ones[:10]))
    assert not verdict.ok and "truncation" not in verdict.cause


def test_a_nan_is_blamed_for_what_it_did():
    nan, one = np.float32([np.nan, np.nan]), np.float32([1, np.inf])
    assert "NaN is passed on" in judge_bounds("fmax", nan, (one, nan)).cause
    assert "counts as inf" in judge_bounds("argmin", np.array(0), (np.float32([1, np.nan]),)).cause
    args = nan.reshape(1, 2), one[:1], np.float32([1, 2])
    assert "leaks" in judge_bounds("addr", args[0], args, {"beta": 0}).cause


def test_a_subnormal_operand_that_changes_nothing_is_not_blamed():
    operands = "x1=sprinkled.4:9x17:axis1,x2=sprinkled.4:9x17:axis1,dim=1"
    call = parse_case(f"v1/nn.functional.cosine_similarity/float16/extremes/{operands}/0").call()
    got = OPERATORS[call.op].control(**call.arguments)
    got[1] = 0  # as from a length that overflows
    assert "overflow" in judge_bounds(call.op, got, kwargs=call.arguments).cause


def test_an_argument_that_changes_nothing_is_not_blamed():
    verdict = judge_bounds("norm", np.float16(0), (np.float16([6.1e-5]),), {"p": -1.5})
    assert not verdict.ok and "ignored" not in verdict.cause


def test_a_norm_that_overflows_is_not_taken_for_flushing():
    x = np.array([[3926, 1e-2, 900]], np.float16)
    verdict = judge_bounds("renorm", np.zeros_like(x), (x, 2, 0, 0.75))
    assert verdict.cause == "overflow in an intermediate, which leaves zero"


def right_answer(case_id):
    call = parse_case(f"v1/nn.functional.{case_id}/0").call()
    operands = {k: x.copy() if isinstance(x, np.ndarray) else x for k, x in call.arguments.items()}
    return call, OPERATORS[call.op].control(**operands)


def test_a_wrong_count_is_not_taken_for_a_narrow_format():
    call, right = right_answer("rms_norm/float32/values/ordinary:4099,normalized_shape=4099+")
    got = right * np.float32((4104 / 4099) ** 0.5)
    cause = judge_bounds(call.op, got, kwargs=call.arguments).cause
    assert cause.endswith("1.00061 times the right values")


def test_a_formula_that_is_a_few_per_cent_off_is_given_no_accuracy():
    call, right = right_answer("mse_loss/float32/values/ordinary:9,target=ordinary:9")
    causes = [
        judge_bounds(call.op, right * np.float32(factor), kwargs=call.arguments).cause
        for factor in (1.05, 1.0005)
    ]
    assert ["accuracy" in cause for cause in causes] == [False, True]


@pytest.mark.parametrize("check", ["values", "extremes"])
def test_zero_times_the_logarithm_of_zero_is_no_overflow(check):
    def kl_div(input, target):
        return np.mean(target * (np.log(target) - input))

    cause = run("nn.functional.kl_div", "float32", check, kl_div).cause
    assert cause.startswith("log(0) is not handled: got nan for")


def test_a_logarithm_of_zero_elsewhere_is_not_blamed():
    logs, target = np.float32([-3, -3]), np.float32([0, 0.5])
    causes = [
        judge_bounds("kl_div", np.float32(got), (logs, target), {"reduction": "none"}).cause
        for got in ([np.nan, 1.1534264], [0, np.nan])
    ]
    assert causes == ["log(0) is not handled: got nan for 0", "got nan for 1.1534264"]


def test_a_wrong_running_statistic_is_named():
    rows, mean, variance = np.float32([[1], [3]]), np.float32([2]), np.float32([2])
    got = np.float32([[-1], [1]]), mean, variance / 2
    verdict = judge_bounds(
        "batch_norm", got, (rows, mean, variance), {"training": True, "eps": 1e-9}
    )
    assert verdict.cause.endswith("in running_var")


def test_an_accepted_invalid_call_has_no_worst_element():
    result = run("mm", "float32", "errors", lambda a, b: a.copy())
    assert "accepted an invalid call" in result.cause and result.failure.found.worst is None
