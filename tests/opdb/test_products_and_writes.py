"""What the rules for chained products and for writes by index accept, and what they do not."""

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.cases import parse_case
from opmatrix.opdb.dtypes import BFLOAT16, FLOAT32, FLOAT64, INT64
from opmatrix.opdb.judge import INVALID_CALL, Question
from opmatrix.opdb.shrink import shrink
from support.exact_errors import misses
from support.verdicts import judge_bounds

TINY = 1e-40  # a subnormal of float32


def f32(*values):
    return np.array(values, FLOAT32)


def f16(*values):
    return np.array(values, np.float16)


def ints(*values, dtype=INT64):
    return np.array(values, dtype)


def right(op, got, *args, profile="standard", flush=False, **kwargs):
    return judge_bounds(op, got, args, kwargs, profile, flush).ok


@pytest.mark.parametrize(
    ("first", "accepted"),
    [(1, True), (-0.0, True), (np.nan, True), (0.0, False), (9, False), (5, False)],
)
def test_a_place_may_hold_any_of_its_own_candidates(first, accepted):
    index, source = ints(0, 0, 0, 1), f32(1, -0.0, np.nan, 5)
    assert right("index_copy", f32(first, 5, 9), f32(9, 9, 9), 0, index, source) == accepted


def test_a_number_is_rounded_to_the_dtype_once_or_through_float32():
    value, mask = 1 + 2**-11 + 2**-30, np.array([True])
    results = [f16(1 + steps * 2**-10) for steps in range(3)]
    assert [right("masked_fill", x, f16(7), mask, value) for x in results] == [True, True, False]


def test_a_product_by_index_may_overflow_or_vanish_on_the_way_only_if_some_order_does():
    def accepted(got, *factors):
        index = ints(*[0] * len(factors))
        return right("scatter_reduce", f32(got), f32(1), 0, index, f32(*factors), "prod")

    assert accepted(np.inf, 1e30, 1e-30, 1e30) and accepted(0, 1e-30, 1e30, 1e-30)
    assert not accepted(np.inf, 1e10, 1e-10, 1e10) and not accepted(0, 1e-10, 1e10, 1e-10)


def test_a_mean_of_integers_is_floored_and_undefined_if_its_total_overflows():
    def accepted(got, *terms):
        arguments = ints(0, dtype=np.int8), 0, ints(0, 0), ints(*terms, dtype=np.int8), "mean"
        return right("scatter_reduce", ints(got, dtype=np.int8), *arguments, include_self=False)

    assert accepted(-2, -1, -2) and not accepted(-1, -1, -2)
    assert accepted(100, 100, 100) and accepted(-28, 100, 100)


@pytest.mark.parametrize("reduce", ["mean", "amax", "amin"])
@pytest.mark.parametrize("include_self", [False, True])
def test_the_reductions_that_not_every_dtype_has_match_their_definitions(reduce, include_self):
    call = "ordinary:3x6,dim=1,index=below.6:2x7,src=holes:3x8"
    options = f"reduce={reduce},include_self={include_self}"
    case = parse_case(f"v1/scatter_reduce/float32/values/{call},{options}/0")
    assert misses(Question(case.call(), "strict")) == []


def test_nonzero_may_leave_out_a_subnormal_only_if_flushing_is_declared():
    x, kept, flushed = f32(TINY, 0, 1), ints([0], [2]), ints([2])
    assert right("nonzero", kept, x) and right("nonzero", kept, x, flush=True)
    assert right("nonzero", flushed, x, flush=True) and not right("nonzero", flushed, x)
    assert not right("nonzero", ints([0]), x, flush=True)


def test_a_row_that_is_stored_may_keep_a_subnormal_that_would_not_get_it_stored():
    rows = np.stack([f32(TINY, 0), f32(TINY, 1)])
    for flush in (True, False):
        assert right("to_sparse", (ints([1]), rows[1:]), rows, sparse_dim=1, flush=flush) == flush
    assert not right("to_sparse", (ints([1]), rows[:1]), rows, sparse_dim=1, flush=True)


def test_operands_in_a_list_may_be_flushed_if_that_is_declared():
    arguments = "i,i", f32(TINY), f32(1e30)
    assert right("einsum", np.float32(0), *arguments, flush=True)
    assert not right("einsum", np.float32(0), *arguments)


def test_three_multiplications_may_flush_a_sum_of_normal_parts_if_that_is_declared():
    # (a + bi) c by Gauss's method is (a + b) c - b c + i ((a + b) c - a c).
    a, b, c = 3 * 2.0**-126, -2.5 * 2.0**-126, 2.0**60
    factors = [np.array([x], np.complex64) for x in (complex(a, b), c)]
    flushed = np.complex64(complex(-b * c, -a * c))
    assert right("dot", flushed, *factors, flush=True)
    assert not right("dot", flushed, *factors)
    apart = np.array([complex(a, b / 2)], np.complex64)
    nearly = np.complex64(complex((a - 2.0**-127) * c, b / 2 * c))
    assert not right("dot", nearly, apart, factors[1], flush=True)


def test_an_intermediate_may_be_stored_in_16_bits_unless_strict():
    chain = [np.array(x, BFLOAT16) for x in ([[1, 1]], [[256, 256], [1, 0]], [[1], [-1]])]
    stored = np.zeros((1, 1), BFLOAT16)  # 257 becomes 256, and cancels
    assert right("multi_dot", stored, chain)
    assert not right("multi_dot", stored, chain, profile="strict")


def test_infinity_times_a_sum_may_be_infinite_or_nan_but_not_finite():
    chain = [f32([np.inf]), f32([2, -1]), f32([1], [1])]
    verdicts = [right("multi_dot", f32([x]), chain) for x in (np.inf, np.nan, 0)]
    assert verdicts == [True, True, False]


@pytest.mark.parametrize(
    ("weights", "dtype"), [(None, INT64), (f32(1, 1), FLOAT32), (f16(1, 1), FLOAT64)]
)
def test_the_weights_decide_the_dtype_of_counts(weights, dtype):
    assert right("bincount", ints(0, 2, dtype=dtype), ints(1, 1, dtype=np.uint8), weights)


@pytest.mark.parametrize(
    ("op", "args"),
    [
        ("bincount", (f32(1),)),
        ("bincount", (ints(-1),)),
        ("index_add", (f32(1), 0, ints(-1), f32(1))),
        ("masked_fill", (ints(1, dtype=np.int8), np.array([True]), 300)),
        ("masked_scatter", (f32(1, 1), np.array([True, True]), f32(1))),
        ("scatter", (f32(1), 0, ints(0, 0), f32(1))),
        ("take_along_dim", (f32(1), np.array([False]))),
        ("einsum", ("ij,j", f32(1), f32(1))),
        ("tensordot", (f32([1]), f32([1]), ((0, 0), (0, 1)))),
    ],
)
def test_what_pytorch_refuses_is_no_valid_call(op, args):
    with pytest.raises(ValueError, match="not a valid call"):
        judge_bounds(op, f32(1), args)


@pytest.mark.parametrize(
    "text",
    [
        "take/float32/values/ordinary:9x8,index=around.72:30",
        "take_along_dim/float32/values/ordinary:9x8,indices=around.8:9x5,dim=1",
        "index_put/float32/values/ordinary:9x8,indices=around.9:5+around.8:5,values=ordinary:5",
        "index_fill/float32/values/ordinary:9x8,dim=1,index=around.8:5,value=ordinary:0d",
        "put/float32/values/ordinary:0d,index=around.1:5,source=ordinary:5",
    ],
)
def test_shrinking_keeps_indices_in_range(text):
    def valid(call: Call):
        try:
            _ = Question(call).signature
        except INVALID_CALL:
            return None
        return ()

    smallest = shrink(parse_case(f"v1/{text}/0").call(), (), valid, lambda: False)
    assert {array.size for array in smallest.arrays.values()} == {1}
