"""Spacing, rounding and overflow, against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.opdb.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS, HALVES, INT64
from opmatrix.opdb.formats import format_of, from_parts, narrow, wide_type, widen

TWO = Fraction(2)
# Bits of the significand, and the exponents of the least and the greatest normal binade.
IEEE = {
    FLOAT16: (11, -14, 15),
    BFLOAT16: (8, -126, 127),
    FLOAT32: (24, -126, 127),
    FLOAT64: (53, -1022, 1023),
}
each_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
repeatably = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def exactly(value):
    value = np.asarray(value).astype(np.longdouble)[()]
    return Fraction(*value.as_integer_ratio()) if np.isfinite(value) else float(value)


def spacing(number, dtype):
    bits, lowest, highest = IEEE[dtype]
    # A dyadic fraction's denominator is a power of two.
    exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()
    return TWO ** (min(max(exponent if number else lowest, lowest), highest) - bits + 1)


def nearest(number, dtype, to_integer=round):
    rounded = to_integer(number / spacing(number, dtype)) * spacing(number, dtype)
    if abs(rounded) >= TWO ** (IEEE[dtype][2] + 1):
        return math.inf if number > 0 else -math.inf
    return rounded


@st.composite
def wide_values(draw, dtype):
    """On the numbers of `dtype` and on the ties between them, or a hair to either side."""
    (bits, lowest, highest), wide = IEEE[dtype], wide_type(dtype).type
    ends = [lowest - bits, lowest - bits + 1, lowest - 1, lowest, highest, highest + 1]
    exponent = draw(st.sampled_from(ends) | st.integers(lowest - bits - 2, highest + 2))
    least, most = 2**bits, 2 ** (bits + 1) - 1
    half_steps = draw(st.sampled_from([least, most]) | st.integers(least, most))
    hair = draw(st.sampled_from([0, 1, -1])) * 2.0 ** -draw(
        st.integers(1, np.finfo(wide).nmant - bits)
    )
    value = np.ldexp(wide(half_steps) + wide(hair), exponent - bits)
    return np.asarray(value * draw(st.sampled_from([1, -1])))


@each_float
def test_constants_are_those_of_ieee_754(dtype):
    (bits, lowest, highest), fmt = IEEE[dtype], format_of(dtype)
    assert fmt.unit == TWO**-bits
    assert fmt.largest == (2**bits - 1) * TWO ** (highest - bits + 1)
    assert fmt.smallest_normal == TWO**lowest
    assert fmt.smallest_subnormal == TWO ** (lowest - bits + 1)


@each_float
@repeatably
@given(data=st.data())
def test_spacing_rounding_and_overflow_match_exact_arithmetic(dtype, data):
    value, fmt = data.draw(wide_values(dtype)), format_of(dtype)
    number = exactly(value)
    assert exactly(fmt.ulp(value)) == spacing(number, dtype)
    assert exactly(fmt.round(value)) == nearest(number, dtype)
    assert exactly(fmt.round(value, np.trunc)) == nearest(number, dtype, math.trunc)
    assert exactly(widen(narrow(value, dtype))) == nearest(number, dtype)
    assert fmt.overflows(np.abs(value)) == (nearest(abs(number), dtype) == math.inf)


@each_float
def test_overflow_begins_half_a_step_past_the_largest_number(dtype):
    fmt, wide = format_of(dtype), wide_type(dtype).type
    threshold = wide(fmt.largest) + wide(spacing(Fraction(fmt.largest), dtype) / 2)
    values = np.array([np.nextafter(threshold, 0), threshold])
    assert fmt.overflows(values).tolist() == [False, True]
    assert widen(narrow(values, dtype)).tolist() == [fmt.largest, math.inf]


@each_float
def test_spacing_is_that_of_the_lower_binade_just_below_a_power_of_two(dtype):
    values = np.nextafter(np.array([1, -1024], wide_type(dtype)), 0)
    assert format_of(dtype).ulp(values).tolist() == [x * 2.0 ** -IEEE[dtype][0] for x in (1, 1024)]


@each_float
def test_zeros_infinities_and_nan_survive_rounding(dtype):
    fmt = format_of(dtype)
    values = np.array(
        [0.0, -0.0, np.inf, -np.inf, np.nan, -fmt.smallest_subnormal], wide_type(dtype)
    )
    values[-1] /= 2
    for rounded in (fmt.round(values), widen(narrow(values, dtype))):
        assert [repr(float(x)) for x in rounded] == ["0.0", "-0.0", "inf", "-inf", "nan", "-0.0"]


@pytest.mark.parametrize("wide", [np.float64, np.longdouble])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_a_hair_beside_any_tie_of_a_16_bit_type_is_not_rounded_twice(dtype, wide):
    infinity = int(np.array(np.inf, dtype).view(np.uint16))
    numbers = np.arange(infinity, dtype=np.uint16).view(dtype).astype(wide)
    below, above = numbers[:-1], numbers[1:]
    ties = (below + above) / 2
    assert (narrow(np.nextafter(ties, 0), dtype).astype(wide) == below).all()
    assert (narrow(np.nextafter(ties, np.inf), dtype).astype(wide) == above).all()
    assert not (narrow(ties, dtype).view(np.uint16) & 1).any()


@pytest.mark.parametrize(
    ("dtype", "bits"), [(BFLOAT16, 30), (BFLOAT16, 60), (FLOAT32, 60)], ids=str
)
def test_an_integer_just_past_a_tie_is_not_rounded_twice(dtype, bits):
    number = 2**bits + 2 ** (bits - IEEE[dtype][0]) + 1
    assert exactly(widen(narrow(np.array(number, INT64), dtype))) == nearest(
        Fraction(number), dtype
    )


def test_integers_wrap():
    assert narrow(np.array([128, -129, 256]), np.dtype(np.int8)).tolist() == [-128, 127, 0]


def test_complex_numbers_keep_their_parts_and_take_the_spacing_of_their_modulus():
    joined = from_parts(np.array([-0.0, 1.0, 3.0]), np.array([np.inf, -0.0, 3.0]))
    assert list(map(repr, joined.tolist())) == ["(-0+infj)", "(1-0j)", "(3+3j)"]
    assert format_of(FLOAT32).ulp(joined[2:]).tolist() == [4 * 2.0**-23]
