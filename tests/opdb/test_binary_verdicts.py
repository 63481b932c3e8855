"""Verdicts that turn on a detail of a rule for two or three operands, or for an activation."""

import numpy as np
import pytest

from opmatrix.opdb.dtypes import BFLOAT16, HALVES
from support.verdicts import judge_bounds

inf, nan = np.inf, np.nan


def accepts(op, got, *args, dtype=np.float32, flush=False, **kwargs):
    """Lists are arrays of `dtype`."""
    got, *args = (np.array(x, dtype) if isinstance(x, list) else x for x in (got, *args))
    return judge_bounds(op, got, args, kwargs, flush_subnormals=flush).ok


@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_nextafter_steps_through_every_16_bit_number(dtype):
    infinity = np.array([inf], dtype)
    rising = np.arange(infinity.view(np.uint16)[0] + 1, dtype=np.uint16).view(dtype)
    assert accepts("nextafter", rising[1:], rising[:-1], infinity)
    assert accepts("nextafter", -rising[:-1], -rising[1:], infinity)
    assert not accepts("nextafter", rising[:-1], rising[:-1], infinity)


def test_a_threshold_may_be_rounded_or_not():
    """In float16, 0.3 rounds up, and so either passes the threshold or equals it."""
    verdicts = [accepts("threshold", [x], [0.3], 0.3, 5, dtype=np.float16) for x in (0.3, 5, 1)]
    assert verdicts == [True, True, False]
    assert not accepts("threshold", [5], [0.3003], 0.3, 5, dtype=np.float16)


def test_celu_is_finite_where_only_its_exponential_overflows():
    assert accepts("celu", [-2.24480640958717e38], [-44.5], -0.5)  # from mpmath
    assert not accepts("celu", [-inf], [-44.5], -0.5)


def test_integers_may_drop_the_fraction_of_a_threshold():
    assert accepts("threshold", [-1, 5], [-1, -2], -1.5, 5.7, dtype=np.int64)
    assert accepts("threshold", [5, 5], [-1, -2], -1.5, 5.7, dtype=np.int64)
    assert not accepts("threshold", [-1, -2], [-1, -2], -1.5, 5.7, dtype=np.int64)


def test_a_flushing_kernel_may_hand_back_a_subnormal_that_it_took_for_zero():
    for flush in (True, False):
        assert accepts("leaky_relu", [-1e-38], [-1e-38], 3, flush=flush) == flush
        assert accepts("ldexp", [1e-38], [1e-38], np.array([4]), flush=flush) == flush


def test_ldexp_is_exact_across_the_whole_range():
    assert accepts("ldexp", [2.0**100, 0], [2.0**-140, 0], np.array([240, 2**40]))
    assert not accepts("ldexp", [inf], [2.0**-140], np.array([240]))
    assert not accepts("ldexp", [4.0000005], [1], np.array([2]))


def test_ldexp_is_not_blamed_for_an_exponent_that_bfloat16_cannot_hold():
    assert accepts("ldexp", [2.0**127], [2.0**-132], np.array([259]), dtype=BFLOAT16)


def test_complex_logaddexp_may_be_on_another_branch_but_not_on_a_distant_one():
    verdicts = [
        accepts("logaddexp", [1 + phase * 1j], [1 + 10j], [-50], dtype=np.complex64)
        for phase in (10, 10 - 4 * np.pi, 10 - np.pi, 1e20)
    ]
    assert verdicts == [True, True, False, False]


def test_complex_silu_may_magnify_the_rounding_of_a_subnormal_sigmoid():
    tiny = np.finfo(np.float32).smallest_subnormal
    assert accepts("silu", [-104 * tiny], [-104], dtype=np.complex64)
    assert not accepts("silu", [-1e-40], [-104], dtype=np.complex64)


def test_addcdiv_may_overflow_in_either_order_but_not_otherwise():
    assert accepts("addcdiv", [inf], [0], [3e38], [8], value=2)
    assert accepts("addcdiv", [inf], [0], [3e38], [0.5], value=0.125)
    assert not accepts("addcdiv", [inf], [0], [3e38], [8], value=0.125)


def test_the_least_integer_has_a_gcd_wherever_that_fits():
    least = -(2**31)
    assert accepts("gcd", [4, 77], [least, least], [12, 0], dtype=np.int32)
    assert not accepts("gcd", [-4], [least], [12], dtype=np.int32)


def test_lcm_is_undefined_only_past_the_greatest_integer():
    assert accepts("lcm", [127, 0], [127, 64], [-127, 3], dtype=np.int8)
    assert not accepts("lcm", [0], [127], [-127], dtype=np.int8)


@pytest.mark.parametrize(
    ("op", "got", "args"),
    [
        ("logaddexp", [inf, -inf, inf, nan], ([inf, -inf, inf, nan], [inf, -inf, -inf, inf])),
        ("xlogy", [nan, 0, 0, -inf], ([0, 0, 0, 1], [nan, -1, 0, 0])),
        ("fmod", [-0.0, 1, nan, nan], ([-4, 1, inf, 1], [2, inf, 1, 0])),
        ("nextafter", [-0.0, 0.0, nan], ([0.0, -0.0, 1], [-0.0, 0.0, nan])),
        ("elu", [-1, inf, nan], ([-inf, inf, nan],)),
        ("logsigmoid", [-inf, 0, nan], ([-inf, inf, nan],)),
        ("hardsigmoid", [0, 1, nan], ([-inf, inf, nan],)),
        ("softshrink", [-inf, inf, nan], ([-inf, inf, nan],)),
    ],
)
def test_special_values_have_one_right_result(op, got, args):
    assert accepts(op, got, *args)
    for place in range(len(got)):
        assert not accepts(op, [*got[:place], 7, *got[place + 1 :]], *args)


@pytest.mark.parametrize(
    ("op", "args", "complaint"),
    [
        ("celu", (0,), "alpha"),
        ("softshrink", (-1,), "lambd"),
        ("hardtanh", (2, 1), "min_val"),
        ("glu", (), "even"),
    ],
)
def test_a_call_that_pytorch_refuses_is_refused(op, args, complaint):
    with pytest.raises(ValueError, match=complaint):
        accepts(op, [1], [1], *args)
