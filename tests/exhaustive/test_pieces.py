"""Which inputs a cell has, what is made of a kernel's results on them, and how pieces merge."""

import pickle
from collections import Counter

import numpy as np
import pytest

from opmatrix import Backend
from opmatrix.opdb.cases import parse_case
from opmatrix.opdb.exhaustive import domain
from opmatrix.opdb.exhaustive.domain import CALL_SIZE, cases_in
from opmatrix.opdb.exhaustive.merge import merged
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import (
    MOST_BANDS,
    PIECES,
    Band,
    CellResult,
    Errors,
    Peak,
    Settings,
    Sweep,
)
from opmatrix.opdb.reports.wording import sweep_text
from opmatrix.opdb.selection import plan_shards, select
from opmatrix.opdb.spread import ErrorSpread
from opmatrix.runners.exhaustive.piece import _call_of, examine_sweep
from opmatrix.runners.trial import Bench
from support.cells import built_in
from support.in_process import InProcess


def cell_of(op, dtype="float32"):
    (cell,) = select(op, dtype, "exhaustive")
    return cell


def executor_of(op, kernel, **declared):
    backend = Backend("mine", **declared)
    backend.kernel(op)(kernel)
    return InProcess(backend)


def bits(value):
    return int(np.float32(value).view(np.uint32))


@pytest.fixture
def piece_at(monkeypatch):
    """Makes pieces of one call, and gives the number of that which holds a value."""
    monkeypatch.setattr(domain, "PIECE_SIZE", CALL_SIZE)
    monkeypatch.setattr("opmatrix.runners.exhaustive.piece.SHRINK_SECONDS", 0.02)
    return lambda value: bits(value) // CALL_SIZE


def test_it_runs_only_on_request_and_only_where_the_inputs_are_few_enough():
    assert "exhaustive" not in {cell.check for cell in select("exp,add")}
    found = {(x.op, x.dtype) for x in select("exp,add,addcmul,sum", (), "Exhaustive")}
    narrow = ("bool", "uint8", "int8")
    unary = (*narrow, "int16", "float16", "bfloat16", "float32")
    assert found == {("exp", x) for x in unary} | {("add", x) for x in narrow}
    with pytest.raises(UsageError, match="elementwise operators of one operand"):
        select("sum", (), "exhaustive")


def test_the_shards_of_a_float32_cell_hold_each_bit_pattern_once():
    cell = cell_of("polygamma")
    cases = [x for shard in plan_shards([cell], Settings()) for x in cases_in(cell, shard.piece)]
    tensors = [case.draft.tensors["input"] for case in cases]
    assert [(x.start, *x.shape) for x in tensors] == [(x, 2**20) for x in range(0, 2**32, 2**20)]
    for case in (cases[0], cases[bits(np.inf) // CALL_SIZE], cases[-1]):
        start, call = case.draft.tensors["input"].start, _call_of(case)
        crossed = pickle.loads(pickle.dumps(call.placed()))
        assert crossed["n"] == call.arguments["n"] == 1
        for values in (crossed["input"].view(), parse_case(case.id).call().arguments["input"]):
            assert np.array_equal(values.view(np.uint32), np.arange(start, start + CALL_SIZE))


@pytest.mark.parametrize(
    ("op", "dtype", "seconds"),
    [
        ("mul", "int8", range(-128, 128)),
        ("div", "uint8", range(256)),
        ("bitwise_xor", "bool", range(2)),
        ("remainder", "int8", [*range(-128, 0), *range(1, 128)]),
        ("pow", "int8", range(128)),
    ],
)
def test_a_binary_cell_has_every_pair_whose_second_operand_can_give_a_result(op, dtype, seconds):
    calls = [parse_case(case.id).call() for case in cases_in(cell_of(op, dtype), None)]
    pairs = [zip(*(x.ravel().tolist() for x in c.arrays.values()), strict=True) for c in calls]
    firsts = {"int8": range(-128, 128), "uint8": range(256), "bool": range(2)}[dtype]
    assert sorted(pair for own in pairs for pair in own) == [
        (a, b) for a in firsts for b in seconds
    ]


def test_the_control_passes_every_cell_of_8_bits():
    for cell in select((), "bool,int8,e5m2", "exhaustive"):
        result = examine_sweep(cell, Settings(), built_in("numpy"), None)
        assert (result.status, result.sweep.wrong) == ("pass", 0), (cell, result.cause)


@pytest.mark.parametrize(
    ("op", "dtype", "kernel", "inputs", "at"),
    [
        ("mul", "int8", lambda a, b: a * b + ((a == -77) & (b == 91)), 2**16, ["-77", "91"]),
        ("neg", "float16", lambda x: np.where(x == 1.5, x, -x), 2**16, ["1.5"]),
    ],
)
def test_a_fault_on_one_narrow_input_is_caught(op, dtype, kernel, inputs, at):
    result = examine_sweep(cell_of(op, dtype), Settings(), executor_of(op, kernel), None)
    assert result.status == "fail"
    assert result.cause.endswith(f"; in all, 1 of the {inputs:,} inputs judged are wrong")
    assert list(result.failure.found.worst.inputs.values()) == at


def off_by(ulps, value, function):
    def kernel(input):
        result = function(input.astype(float)).astype(np.float32)
        result.view(np.int32)[input.view(np.uint32) == bits(value)] += ulps
        return result

    return kernel


@pytest.mark.parametrize(
    ("op", "value", "ulps", "function"),
    [
        ("exp", 1.2345678, 4, np.exp),
        ("exp", 1e-30, -7, np.exp),  # among results that are all 1
        ("exp", 1e30, -1, np.exp),  # the largest number for an infinity
        ("floor", 7.654321, 1, np.floor),
        ("square", 1e-30, -(2**31), np.square),  # the sign of an underflow
        ("sigmoid", 1e-30, 200, lambda x: 1 / (1 + np.exp(-x))),
    ],
)
def test_a_fault_on_one_float32_input_is_caught_and_its_case_fails_again(
    op, value, ulps, function, piece_at
):
    executor = executor_of(op, off_by(ulps, value, function))
    result = merged([examine_sweep(cell_of(op), Settings(), executor, piece_at(value))])
    assert (result.status, result.sweep.wrong, result.sweep.inputs) == ("fail", 1, CALL_SIZE)
    assert np.float32(result.failure.found.worst.inputs["input"]) == np.float32(value)
    assert result.case_id.endswith(f":65536:from{bits(value)}/0")
    bench = Bench(executor, "float32", "standard")
    assert not bench.attempt(bench.ask(parse_case(result.case_id).call())).ok


def test_an_infinite_error_does_not_hide_the_largest_finite_one(piece_at):
    def kernel(input):
        return np.where(input == 1, np.float32("nan"), off_by(2, 1.1, np.negative)(input))

    result = examine_sweep(cell_of("neg"), Settings(), executor_of("neg", kernel), piece_at(1))
    assert sweep_text(merged([result])) == (
        "1,048,576 inputs, at worst inf ULP, at input = 1; where finite, 2 ULP, at input = 1.1"
    )


def test_a_fault_that_needs_a_long_call_is_shown_in_that_call(piece_at):
    def kernel(input):
        return np.where(np.arange(len(input)) == 2**19, input, -input)

    result = examine_sweep(cell_of("neg"), Settings(), executor_of("neg", kernel), piece_at(1))
    assert (result.status, result.sweep.wrong) == ("fail", 1)
    assert result.case_id == f"v1/neg/float32/exhaustive/every:{CALL_SIZE}:from{bits(1)}/0"


def flushing(x):
    return np.where(np.abs(x) < 2**-126, x * 0, x)


@pytest.mark.parametrize(
    ("op", "value", "kernel", "profile"),
    [
        ("exp", 80, lambda x: np.exp2(x * np.float32(np.log2(np.e))), "standard"),
        ("exp", -87.3, lambda x: flushing(np.exp(x)), "strict"),
        ("exp", 1e-9, lambda x: np.ones_like(x), "standard"),
        ("sigmoid", 0.5, lambda x: 1 / (1 + np.exp(-x)), "standard"),
    ],
)
def test_the_figures_are_those_of_the_judge_on_the_whole_call(op, value, kernel, profile, piece_at):
    executor, cell = executor_of(op, kernel, flush_subnormals=True), cell_of(op)
    result = examine_sweep(cell, Settings(profile=profile), executor, piece_at(value))
    (case,), bench = cases_in(cell, piece_at(value)), Bench(executor, "float32", profile)
    whole, spread = bench.attempt(bench.ask(case.call())).judgement, ErrorSpread()
    spread.add(whole)
    comparison, inputs = whole.comparisons[0], whole.question.call.arguments["input"]
    assert (result.status == "pass", result.sweep.wrong) == (whole.ok, comparison.wrong.sum())
    assert (result.worst_ulp, result.budget_used) == (whole.worst_ulp, whole.budget_used)
    assert (result.elements, result.errors) == (whole.elements, spread.record())
    assert np.float32(result.sweep.worst.at["input"]) == inputs[comparison.ulps.argmax()]


def refusing(input):
    raise NotImplementedError("too large")


def clobbering(input):
    return np.negative(input, out=input)


@pytest.mark.parametrize(
    ("kernel", "status", "cause"),
    [
        (refusing, "unsupported", "too large"),
        (clobbering, "fail", "input modified"),
        (lambda x: -x.astype(float), "fail", "wrong dtype"),
        (lambda x: 1 // 0, "fail", "ZeroDivisionError"),
    ],
)
def test_a_call_without_a_proper_result_is_no_pass(kernel, status, cause, piece_at):
    result = examine_sweep(cell_of("neg"), Settings(), executor_of("neg", kernel), piece_at(1))
    assert result.status == status and cause in result.cause


def piece(number, status="pass", ulp=1.0, wrong=0, **rest):
    band = Band(low=8 * number, high=8 * number + 1, worst_ulp=ulp, allowed_ulp=3)
    return CellResult(
        **cell_of("exp").model_dump(),
        **{"budget_used": ulp / 3, "worst_ulp": ulp, "cases": 1, "elements": 10} | rest,
        backend="mine",
        status=status,
        errors=Errors(ulps={-1: 9, number % 2: 1}, magnitude_of="input", bands=(band,)),
        sweep=Sweep(inputs=10, wrong=wrong, worst=Peak(ulp=ulp, at={"input": str(number)})),
    )


def test_pieces_merge_in_any_order_into_the_worst_with_the_sums_of_all():
    pieces = [piece(number) for number in range(PIECES)]
    pieces[7] = piece(7, "fail", 0, 5, budget_used=np.inf, cause="wrong sign of zero")
    pieces[20] = piece(20, "fail", 68.5, 2, cause="error of 68.5 ULP", case_id="worst")
    pieces[30] = piece(30, "fail", 4, 1, cause="error of 4 ULP")
    whole = merged(pieces)
    assert whole == merged(pieces[::-1])
    assert (whole.status, whole.case_id, whole.worst_ulp) == ("fail", "worst", 68.5)
    assert whole.cause == "error of 68.5 ULP; in all, 8 of the 640 inputs judged are wrong"
    assert whole.sweep == Sweep(inputs=640, wrong=8, worst=Peak(ulp=68.5, at={"input": "20"}))
    assert Counter(whole.errors.ulps) == {-1: 576, 0: 32, 1: 32}
    assert len(whole.errors.bands) <= MOST_BANDS
    assert [x.worst_ulp for x in whole.errors.bands if x.low <= 160 < x.high] == [68.5]


@pytest.mark.parametrize("status", ["unsupported", "error", "timeout", "crash", "fallback"])
def test_one_piece_that_is_no_pass_keeps_the_cell_from_passing(status):
    pieces = [piece(number) for number in range(1, PIECES)]
    assert merged([piece(0), *pieces]).status == "pass"
    expected = "inconclusive" if status == "unsupported" else status  # the others were judged
    assert merged([piece(0, status, 0.5, cause="why"), *pieces]).status == expected
