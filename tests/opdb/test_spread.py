import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.dtypes import FLOAT32
from opmatrix.opdb.exhaustive.merge import merged
from opmatrix.opdb.explain import example
from opmatrix.opdb.judge import Question
from opmatrix.opdb.records import EXCERPT, MOST_BANDS
from opmatrix.opdb.spread import ErrorSpread
from support.reports import result


def judged(op, got, **arguments):
    return Question(Call(op, arguments)).judge((np.asarray(got, np.float32),))


def spread_of(*judgements):
    spread = ErrorSpread()
    for judgement in judgements:
        spread.add(judgement)
    return spread.record()


def test_an_error_is_counted_by_its_size_and_placed_by_its_input():
    squares = np.float32([0, 1, 4, 4, 64])
    errors = spread_of(
        judged("sqrt", [0, 1, 2 + 6 * 2**-22, 2, 8], input=squares),
        judged("sqrt", [0, 1, 2 + 2**-22, 2, np.nan], input=squares),
    )
    assert errors.ulps == {-1: 7, 0: 1, 3: 1, 64: 1}
    assert errors.magnitude_of == "input"
    bands = [(x.low, x.high, x.worst_ulp, x.allowed_ulp) for x in errors.bands]
    assert bands == [(0, 1, 0, 3), (2, 3, 6, 3), (6, 7, np.inf, 3)]


def test_many_binades_are_merged_and_keep_the_worst_error():
    values = np.ldexp(np.float32(1), np.arange(-149, 128))
    got = -values
    got[200] *= 1 + 2**-20
    errors = spread_of(judged("neg", got, input=values))
    assert len(errors.bands) <= MOST_BANDS
    (wrong,) = [band for band in errors.bands if band.worst_ulp]
    assert wrong.low <= 200 - 149 < wrong.high
    assert wrong.worst_ulp == 8


def test_a_reduction_is_placed_by_its_result():
    errors = spread_of(judged("sum", 16, input=np.ones(16, np.float32)))
    assert (errors.magnitude_of, errors.bands[0].low) == ("result", 4)


def test_the_excerpt_marks_the_wrong_tail():
    values = np.arange(1, 41, dtype=np.float32).reshape(2, 20)
    got = -values
    got[1, 18:] = 0
    judgement = judged("neg", got, input=values)
    excerpt = example(judgement.question.call, judgement).excerpt
    assert len(excerpt) == EXCERPT
    wrong = [(x.index, x.got, x.exact) for x in excerpt if x.wrong]
    assert wrong == [((1, 18), "0", "-39"), ((1, 19), "0", "-40")]


def get_wrong_special_values(errors):
    return [name for name, error in errors.special_values.items() if error.is_wrong]


def test_wrong_elements_without_a_magnitude_are_recorded():
    dropped_nan = spread_of(judged("amax", 1, input=np.float32([1, np.nan])))
    assert (get_wrong_special_values(dropped_nan), dropped_nan.ulps) == (["nan"], {64: 1})
    values = np.float32([0, np.inf, np.nan, 1])
    wrong_sign = spread_of(judged("neg", [0, -np.inf, np.nan, -1], input=values))
    assert (get_wrong_special_values(wrong_sign), wrong_sign.ulps) == (["zero"], {-1: 3, 64: 1})
    assert wrong_sign.special_values.keys() == {"zero", "infinity", "nan"}


def test_a_wrong_sign_of_zero_is_wrong_in_the_band_of_its_input():
    (band,) = spread_of(judged("ceil", [0], input=np.float32([-0.5]))).bands
    assert (band.low, band.worst_ulp, band.is_wrong) == (-1, 0, True)


def test_the_largest_error_is_recorded_although_another_uses_more_of_its_bound():
    rows = np.float32([[1.1, 2**-40], [4097.5, -4096.25]])
    got = rows.sum(axis=1) + np.float32([2**-23, 2**-16])
    errors = spread_of(judged("sum", got, input=rows, dim=1))
    assert [band.worst_ulp for band in errors.bands] == [1]
    assert (errors.largest.worst_ulp, errors.largest.is_wrong) == (128, False)


def test_merged_pieces_keep_the_special_values_and_the_largest_error():
    values = np.float32([0, 4])
    pieces = [
        result(check="exhaustive", elements=2, errors=spread_of(judged("sqrt", got, input=values)))
        for got in ([-0.0, 2 + 2**-22], [0, 2 + 2**-21])
    ]
    for ordered in (pieces, pieces[::-1]):
        errors = merged(ordered).errors
        assert (get_wrong_special_values(errors), errors.largest.worst_ulp) == (["zero"], 2)


def test_a_declared_flush_to_zero_uses_none_of_the_bound():
    subnormal = np.float32([2 * 2.0**-149])
    call, zeros = Call("log1p", {"input": subnormal}), (np.float32([0]),)
    flushed, undeclared = (Question(call, flush=flush).judge(zeros) for flush in ((FLOAT32,), ()))
    assert (flushed.ok, flushed.budget_used, flushed.worst_ulp) == (True, 0, 0)
    assert (undeclared.ok, undeclared.worst_ulp) == (True, 2)
    terms = Call("sum", {"input": np.float32([0.9, 0.9]) * np.float32(2**-126)})
    assert Question(terms, flush=(FLOAT32,)).judge((np.zeros((), np.float32),)).budget_used == 0


def test_a_flushed_part_leaves_the_error_of_the_other_part():
    question = Question(
        Call("log1p", {"input": np.complex64([1 + 1j * 2.0**-140])}), flush=(FLOAT32,)
    )
    (expected,) = question.expected()
    nearest, flushed = (
        question.judge((x,)) for x in (expected, expected.real.astype(np.complex64))
    )
    assert flushed.ok
    assert flushed.worst_ulp == pytest.approx(nearest.worst_ulp) and flushed.worst_ulp > 0
