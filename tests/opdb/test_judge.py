"""What the judge must tell apart, and what it must let pass."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import opmatrix
from support.verdicts import judge_bounds

BF16 = ml_dtypes.bfloat16
PROFILES = ("strict", "standard", "relaxed")
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def f32(*values):
    return np.array(values, np.float32)


def passing(op, got, *args, **kwargs):
    return [p for p in PROFILES if judge_bounds(op, got, args, kwargs, profile=p).ok]


def chop(values, bits):
    mask = np.uint32(0xFFFFFFFF << (24 - bits) & 0xFFFFFFFF)
    return (values.astype(np.float32).view(np.uint32) & mask).view(np.float32)


def in_sequence(terms):
    return np.cumsum(terms, dtype=terms.dtype)[-1]


def test_truncation_is_not_rounding_to_nearest():
    a, b = normal(500, dtype=BF16), normal(500, dtype=BF16, seed=1)
    product = a.astype(np.float32) * b.astype(np.float32)
    assert passing("mul", product.astype(BF16), a, b) == list(PROFILES)
    assert passing("mul", chop(product, 8).astype(BF16), a, b) == ["relaxed"]


def test_a_tie_must_round_to_even():
    a, b = np.array([2048], np.float16), np.array([1], np.float16)
    assert passing("add", np.array([2050], np.float16), a, b) == ["relaxed"]


def test_float64_arithmetic_is_not_rounded_twice():
    a, b = np.array([1.0]), np.array([2.0**-53 + 2.0**-70])
    assert judge_bounds("add", np.array([1 + 2.0**-52]), (a, b)).ok
    assert not judge_bounds("add", np.array([1.0]), (a, b)).ok


def test_float32_accuracy_fails_in_float64():
    x = normal(500, dtype=np.float64)
    assert passing("exp", np.exp(x.astype(np.float32)).astype(np.float64), x) == []


def test_tf32_passes_only_relaxed():
    a, b = normal(8, 16), normal(16, 8, seed=1)
    assert passing("mm", a @ b, a, b) == list(PROFILES)
    assert passing("mm", chop(a, 11) @ chop(b, 11), a, b) == ["relaxed"]


def test_a_16_bit_accumulator_passes_only_relaxed():
    x = np.abs(normal(300, dtype=np.float16))
    assert passing("sum", np.float16(x.sum(dtype=np.float32)), x) == list(PROFILES)
    assert passing("sum", in_sequence(x), x) == ["relaxed"]


def test_a_plain_loop_over_equal_terms_fails_only_strict():
    x = np.full(100_000, 0.1, np.float32)
    assert passing("sum", in_sequence(x), x) == ["standard", "relaxed"]
    assert passing("sum", x.sum(), x) == list(PROFILES)


def test_a_long_sum_of_whole_numbers_must_be_exact():
    x = np.ones(100_000, np.float32)
    assert not judge_bounds("sum", np.float32(99_999), (x,)).ok


@pytest.mark.parametrize(
    ("op", "args", "right"),
    [
        ("neg", ([0.0],), -0.0),
        ("abs", ([-0.0],), 0.0),
        ("sin", ([-0.0],), -0.0),
        ("ceil", ([-0.5],), -0.0),
        ("mul", ([-1.0], [0.0]), -0.0),
        ("add", ([-0.0], [-0.0]), -0.0),
        ("relu", ([-5.0],), 0.0),
    ],
)
def test_the_sign_of_zero_counts(op, args, right):
    args = [f32(*values) for values in args]
    assert passing(op, f32(right), *args) == list(PROFILES)
    assert passing(op, f32(-right), *args) == ["relaxed"]


@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_either_zero_is_right_in_ties_and_sums(zero):
    assert judge_bounds("maximum", f32(zero), (f32(0.0), f32(-0.0))).ok
    assert judge_bounds("relu", f32(zero), (f32(-0.0),)).ok
    assert judge_bounds("sum", np.float32(zero), (f32(-0.0, -0.0),)).ok


def test_overflow_is_right_only_where_an_order_of_summation_gives_it():
    big, inf = 3e38, np.float32(np.inf)
    assert judge_bounds("sum", inf, (f32(big, -big, big),)).ok
    assert not judge_bounds("sum", inf, (f32(big, -big, 1),)).ok
    half = np.array([60000, 60000, -60000], np.float16)
    assert not judge_bounds("sum", np.float16(np.inf), (half,)).ok
    assert not judge_bounds("hypot", f32(np.inf), (f32(1e30), f32(1e30))).ok


def test_a_scaled_factor_may_overflow_or_vanish():
    for first, second, value in ((3e38, 0, -2.5), (1e-45, np.inf, 0.1)):
        args = (f32(1), f32(first), f32(second))
        assert judge_bounds("addcmul", f32(np.nan), args, {"value": value}).ok
    assert not judge_bounds("addcmul", f32(np.nan), (f32(1), f32(3), f32(0)), {"value": 2}).ok


def test_flushing_is_right_only_where_declared():
    tiny, args = f32(1e-40), (f32(1e-40), f32(1e30))
    for declared, ok in ((False, False), (["float16"], False), (True, True), (["f32"], True)):
        assert judge_bounds("mul", f32(0), args, flush_subnormals=declared).ok == ok
        assert judge_bounds("abs", f32(0), (tiny,), flush_subnormals=declared).ok == ok
    assert not judge_bounds("abs", f32(0), (f32(2e-38),), flush_subnormals=True).ok


def test_any_tie_break_is_right_unless_the_sort_is_stable():
    x, values = f32(2, 1, 2), f32(1, 2, 2)
    assert judge_bounds("sort", (values, np.array([1, 2, 0])), (x,)).ok
    assert not judge_bounds("sort", (values, np.array([1, 2, 0])), (x,), {"stable": True}).ok
    assert not judge_bounds("sort", (values, np.array([1, 0, 0])), (x,)).ok
    assert judge_bounds("topk", (f32(2), np.array([2])), (x, 1)).ok
    assert not judge_bounds("topk", (f32(2), np.array([1])), (x, 1)).ok
    assert not judge_bounds("topk", (f32(2), np.array([-1])), (x, 1)).ok


def test_any_signs_are_right_in_an_svd_if_they_agree():
    a = normal(5, 5)
    u, s, vh = np.linalg.svd(a)
    signs = f32(1, -1, -1, 1, -1)
    assert judge_bounds("linalg.svd", (u * signs, s, vh * signs[:, None]), (a,)).ok
    assert not judge_bounds("linalg.svd", (u * signs, s, vh), (a,)).ok
    assert not judge_bounds("linalg.svd", (u[:, ::-1], s[::-1], vh[::-1]), (a,)).ok


def test_a_huge_complex_angle_has_no_wrong_answer():
    z = np.array([-1.1925531e-32 - 2.8915965e22j], np.complex64)
    assert judge_bounds("exp2", np.array([-0.68 + 0.73j], np.complex64), (z,)).ok


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32])
def test_a_scalar_may_be_rounded_first_or_not(dtype):
    x = normal(50_000, dtype=dtype)
    for scalar in (dtype(0.1), np.float32(0.1), np.float64(0.1)):
        assert judge_bounds("mul", (x.astype(scalar.dtype) * scalar).astype(dtype), (x, 0.1)).ok
    assert not judge_bounds("mul", (x * dtype(0.102)).astype(dtype), (x, 0.1)).ok


def test_a_bound_that_zeros_would_pass_is_inconclusive():
    x = f32(1e8, 1, -1e8)
    verdict = opmatrix.judge("sum", in_sequence(x), (x,))
    assert not verdict.ok and not verdict.conclusive and "inconclusive" in verdict.cause
    with pytest.raises(AssertionError, match="inconclusive"):
        opmatrix.assert_conforms("sum", in_sequence(x), (x,))
    assert not judge_bounds("sum", np.float32(1000), (x,)).ok


@seeded
@given(arrays(np.float32, st.integers(1, 60), elements=st.floats(width=32)), st.randoms())
def test_every_order_of_summation_is_right(x, random):
    terms = list(x)
    while len(terms) > 1:
        random.shuffle(terms)
        terms.append(terms.pop() + terms.pop())
    assert judge_bounds("sum", terms[0], (x,)).ok


@seeded
@given(arrays(np.float32, st.integers(1, 40), elements=st.floats(-1e4, 1e4, width=32)))
def test_online_softmax_and_welford_are_right(x):
    peak, total, mean, squares = x[0], np.float32(0), np.float32(0), np.float32(0)
    for count, value in enumerate(x, start=1):
        higher = max(peak, value)
        peak, total = higher, total * np.exp(peak - higher) + np.exp(value - higher)
        step = value - mean
        mean += step / np.float32(count)
        squares += step * (value - mean)
    assert judge_bounds("softmax", np.exp(x - peak) * (1 / total), (x, 0)).ok
    assert judge_bounds("var", squares / np.float32(len(x)), (x,), {"correction": 0}).ok


@seeded
@given(
    st.sampled_from(["exp", "tanh", "sin", "sqrt", "log1p"]),
    st.sampled_from([np.float16, np.float32, np.float64]),
    st.floats(2**-10, 8),
    st.integers(-12, 12),
)
def test_profiles_nest_and_the_budget_decides(op, dtype, x, steps):
    x = np.array([x], dtype)
    nearest = getattr(np, op)(x.astype(np.longdouble)).astype(dtype)
    got = nearest + steps * np.spacing(nearest)
    verdicts = [judge_bounds(op, got.astype(dtype), (x,), profile=p) for p in PROFILES]
    assert [v.ok for v in verdicts] == sorted(v.ok for v in verdicts)
    assert all(v.ok == (v.budget_used <= 1) for v in verdicts)
    assert verdicts[1].ok or steps
    assert not verdicts[1].ok or abs(steps) < 11


M = np.finfo(np.float32).max
FLOOR = {"rounding_mode": "floor"}


@pytest.mark.parametrize(
    ("op", "args", "kwargs", "right", "wrong"),
    [
        ("sum", [[M, M]], {"dim": 0, "keepdim": True}, [np.inf], [-np.inf]),
        ("sum", [[M, M]], {"dim": 0, "keepdim": True}, [np.inf], [np.nan]),
        ("sum", [[np.inf, -M, -M]], {"dim": 0, "keepdim": True}, [np.nan], [-np.inf]),
        ("div", [[4 - 2.0**-22], [1]], FLOOR, [4], [3.5]),
        ("div", [[4 - 2.0**-22], [1]], FLOOR, [3], [2]),
        ("div", [[1e-30], [1e30]], FLOOR, [0], [-1]),
        ("div", [[49], [49]], FLOOR, [1], [0]),
        ("log_softmax", [[M, -M]], {"dim": 0}, [0, -np.inf], [0, 7]),
        ("var", [[1e5] * 3], {"dim": 0, "keepdim": True}, [1e-3], [-1e-3]),
    ],
)
def test_a_wide_bound_admits_only_what_a_right_kernel_can_give(op, args, kwargs, right, wrong):
    args = [f32(*values) for values in args]
    assert judge_bounds(op, f32(*right), args, kwargs).ok
    assert not judge_bounds(op, f32(*wrong), args, kwargs).ok


def test_flushing_gives_zero_or_a_tied_operand_and_no_other_subnormal():
    def ok(op, got, *args):
        return judge_bounds(op, got, args, flush_subnormals=["float32"]).ok

    assert ok("maximum", f32(1e-40), f32(1e-40), f32(3e-40))
    assert not ok("maximum", f32(2e-40), f32(1e-40), f32(3e-40))
    assert not ok("mul", f32(1e-39), f32(0), f32(3))
    assert ok("mul", np.zeros(1), f32(1e-40), np.ones(1))


def test_a_cast_to_16_bits_may_go_through_float32():
    args = (np.zeros(1, BF16), np.array([2**30 + 2**22 + 1], np.int32))
    for value, ok in ((2**30, True), (2**30 + 2**23, True), (2**30 + 2**24, False)):
        assert judge_bounds("add", f32(value).astype(BF16), args).ok == ok


def test_a_large_real_part_or_an_unused_nan_excuses_nothing():
    seven = np.full(1, 7, np.complex64)
    assert not judge_bounds("exp", seven, (np.array([-3e6], np.complex64),)).ok
    assert not judge_bounds("rfft", seven.repeat(2), (f32(1, 2, np.nan), 2)).ok


def test_a_running_mean_of_subnormals_is_right():
    x = np.random.default_rng(0).integers(1, 2**20, 67) * 5e-324
    mean = 0.0
    for count, value in enumerate(x, start=1):
        mean += (value - mean) / count
    assert judge_bounds("layer_norm", (x - mean) / np.sqrt(1e-5), (x, [67])).ok


def test_welford_may_overflow_to_either_infinity():
    assert judge_bounds("var", np.float32(-np.inf), (f32(M, -0.75 * M),)).ok


def test_one_rounding_of_a_subnormal_operand_is_absolute():
    a, b = np.array([3.21e-321 + 6.89e-321j]), np.array([0.003 - 0.004j])
    assert judge_bounds("div", a / b, (a, b)).ok
    assert not judge_bounds("div", a / b * 1.1, (a, b)).ok


def test_flushing_may_take_one_part_of_a_scaled_complex_factor():
    args = [np.array([z], np.complex64) for z in (0, 1e-34 + 3e-38j, 1e34)]
    for declared in (True, False):
        got = np.array([0.1], np.complex64)
        assert (
            judge_bounds("addcmul", got, args, {"value": 0.1}, flush_subnormals=declared).ok
            == declared
        )
