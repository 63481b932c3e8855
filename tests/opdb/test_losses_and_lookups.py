"""Verdicts on losses, embeddings, subscripts and `unique` that the generic tests do not reach."""

import math

import numpy as np
import pytest

from opmatrix.opdb.cases import drafted, parse_case
from opmatrix.opdb.dtypes import FLOAT32
from opmatrix.opdb.judge import INVALID_CALL, Question
from opmatrix.opdb.records import Settings
from opmatrix.opdb.registry import OPERATORS
from opmatrix.opdb.shrink import shrink
from opmatrix.runners.script import write_script
from support import needs_torch
from support.verdicts import judge_bounds

NAN = math.nan


def floats(*values, dtype=FLOAT32):
    return np.array(values, dtype)


def ok(op, got, *args, profile="standard", **kwargs):
    return judge_bounds(op, got, args, kwargs, profile=profile).ok


def small_subscripts():
    cases = drafted(OPERATORS["__getitem__"], FLOAT32, "values", Settings(depth="full"))
    return [case for case in cases if case.size < 300]


def test_only_strict_demands_the_tail_of_a_logistic_loss():
    call = ("binary_cross_entropy_with_logits", floats(0), floats(-20), floats(0))
    assert ok(*call, reduction="none")
    assert not ok(*call, reduction="none", profile="strict")
    tail = floats(math.log1p(math.exp(-20)))
    assert ok(call[0], tail, *call[2:], reduction="none", profile="strict")


def test_a_mean_over_ignored_samples_alone_is_nan():
    call = (np.ones((2, 3), FLOAT32), np.array([-100, -100]))
    assert ok("cross_entropy", np.float32(NAN), *call)
    assert not ok("cross_entropy", np.float32(0), *call)


@pytest.mark.parametrize("eps", [1e-12, float(np.float32(1e-12))])
def test_the_epsilon_of_a_cosine_may_have_either_precision(eps):
    vector = np.array([1e-6, 0])
    square = vector @ vector
    call = (vector, vector, np.array(1.0))
    assert ok("cosine_embedding_loss", np.float64(1 - square / (square + eps)), *call)
    assert not ok("cosine_embedding_loss", np.float64(0), *call)


def test_real_weights_keep_the_loss_of_complex_numbers_real():
    gaps = np.array([3 + 4j], np.complex64)
    assert ok("l1_loss", floats(10), gaps, 0 * gaps, weight=floats(2), reduction="none")


def test_max_norm_shortens_only_the_rows_that_are_read():
    rows, table = np.array([0]), floats([3, 4], [6, 8])
    short = floats([0.6, 0.8])
    assert ok("embedding", (short, floats([0.6, 0.8], [6, 8])), rows, table, max_norm=1.0)
    assert not ok("embedding", (short, table), rows, table, max_norm=1.0)
    assert not ok("embedding", (short, short.repeat(2, 0)), rows, table, max_norm=1.0)
    assert not ok("embedding", table[:1], rows, table, max_norm=1.0)


def test_nans_are_distinct_and_may_be_numbered_in_any_order():
    x, values = floats(NAN, 1, NAN), floats(1, NAN, NAN)
    assert ok("unique", (values, np.array([2, 0, 1])), x, return_inverse=True)
    assert not ok("unique", (values, np.array([1, 0, 1])), x, return_inverse=True)
    assert not ok("unique", values[:2], x)


def test_counts_follow_the_order_that_a_kernel_chose():
    x, options = floats(1, 2, 2), {"sorted": False, "return_counts": True}
    assert ok("unique", (floats(2, 1), np.array([2, 1])), x, **options)
    assert not ok("unique", (floats(2, 1), np.array([1, 2])), x, **options)
    assert not ok("unique", floats(2, 1), x)


def test_an_integer_does_not_move_the_dimensions_of_a_tensor_index():
    x = np.arange(27.0).reshape(3, 3, 3)
    indices = (1, slice(None), [2, 0, 1])
    assert ok("__getitem__", x[1][:, [2, 0, 1]], x, indices)
    assert not ok("__getitem__", x[indices], x, indices)


def test_an_id_spells_a_subscript():
    case = parse_case("v1/__getitem__/int8/values/ordinary:9x2x3,indices=1..-2by3+...+None+../0")
    assert case.call().arguments["indices"] == (slice(1, -2, 3), ..., None, slice(None))


def test_none_in_an_id_is_a_word_where_the_parameter_is_one():
    case = parse_case("v1/l1_loss/float32/values/ties:3,target=ties:3,reduce=None,reduction=none/0")
    assert (case.draft.arguments["reduce"], case.draft.arguments["reduction"]) == (None, "none")


def test_every_subscript_reads_back_from_its_id():
    for case in small_subscripts():
        assert parse_case(case.id).draft.arguments == case.draft.arguments


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("spec", ["numpy", pytest.param("torch-cpu", marks=needs_torch)])
def test_a_script_makes_each_subscript(spec):
    for case in small_subscripts():
        call, names = case.call(), {}
        exec(write_script(spec, "float32", call, (), []), names)
        assert Question(call).judge((np.asarray(names["got"]),)).ok, case.id


@pytest.mark.parametrize(
    ("case_id", "most"),
    [
        ("__getitem__/float32/values/ordinary:5x99,indices=..+around.99:40", 2),
        ("nll_loss/float32/values/ordinary:40x99,target=constant.980:40:int64", 2),
        ("embedding/float32/values/constant.980:40:int64,weight=ordinary:99x5", 2),
    ],
)
def test_shrinking_keeps_indices_in_range(case_id, most):
    def fails_if_valid(call):
        try:
            _ = Question(call).signature
        except INVALID_CALL:
            return None
        return ()

    call = parse_case(f"v1/{case_id}/0").call()
    assert shrink(call, (), fails_if_valid, lambda: False).size <= most
