"""Fills whose elements do not depend on one another.

A fill returns float64 or int64 values, which are then rounded or wrapped to the dtype. Its
parameter, written `name.7`, is described with each.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.inputs.landmarks import landmarks, special_floats, special_integers

Fill = Callable[[Draw], Array]


def ordinary(draw: Draw) -> Array:
    """Bell-shaped, with a spread near 1 or 2^parameter, and every bit of the significand in use."""
    if not draw.inexact:
        low, high = draw.limits
        return draw.integers(max(low, -11), min(high, 11))
    bell = (draw.uniform() + draw.uniform() + draw.uniform() - 1.5) * (1.5 + draw.uniform())
    return np.asarray(np.ldexp(bell, draw.parameter or 0))


def positive(draw: Draw) -> Array:
    return np.asarray(np.abs(ordinary(draw)) + (0.125 if draw.inexact else 1))


def negative(draw: Draw) -> Array:
    return -positive(draw)


def nonzero(draw: Draw) -> Array:
    signed = draw.inexact or draw.limits[0] < 0
    return np.asarray(positive(draw) * (draw.signs() if signed else 1))


def fraction(draw: Draw) -> Array:
    return draw.uniform()


def sweep(draw: Draw) -> Array:
    """One value from each of many equal steps between -2^parameter and 2^parameter."""
    steps = (draw.places() - draw.start + draw.uniform()) / max(draw.rows * draw.length, 1)
    return np.asarray(np.ldexp(2 * steps - 1, draw.parameter or 0) * (1 + draw.uniform() * 2**-30))


def binades(draw: Draw) -> Array:
    """Every binade alike: those within 2^parameter of 1, or all normal ones."""
    if not draw.inexact:
        width = 8 * draw.dtype.itemsize
        shifts = 64 - width + draw.integers(0, width - 1) * draw.integers(0, 1)
        return np.asarray(draw.bits().view(np.int64) >> shifts)
    fmt = draw.format
    reach = draw.parameter or 2**20
    return draw.scaled(max(fmt.lowest_exponent, -reach), min(fmt.highest_exponent + 1, reach))


def magnitudes(draw: Draw) -> Array:
    return np.abs(binades(draw))


def divisors(draw: Draw) -> Array:
    """Integers of every size, without 0 and -1, by which a division can trap."""
    values = binades(draw)
    return np.where((values == -1) | (values.astype(draw.dtype) == 0), 3, values)


def subnormal(draw: Draw) -> Array:
    fmt = draw.format
    return draw.scaled(fmt.lowest_exponent - fmt.precision + 1, fmt.lowest_exponent + 2)


def deep_subnormal(draw: Draw) -> Array:
    """From 8 to 31 times the least subnormal, so that a sum of four is subnormal and not zero."""
    return np.asarray(draw.integers(8, 31) * draw.format.smallest_subnormal)


def small(draw: Draw) -> Array:
    """Numbers whose squares and products are subnormal, or nearly."""
    fmt = draw.format
    return draw.scaled((fmt.lowest_exponent - fmt.precision) // 2, fmt.lowest_exponent // 2 + 1)


def large(draw: Draw) -> Array:
    """Numbers whose squares and products overflow, or nearly."""
    if not draw.inexact:
        return binades(draw)
    middle = (draw.format.highest_exponent + 1) // 2
    return draw.scaled(middle - 2, middle + 1)


def huge(draw: Draw) -> Array:
    """Numbers near the ends of the range."""
    if not draw.inexact:
        low, high = draw.limits
        inward = draw.integers(0, min(high, 20))
        return np.where(draw.integers(0, 1), high - inward, low + inward)
    return draw.scaled(draw.format.highest_exponent - 2, draw.format.highest_exponent + 1)


def near_one(draw: Draw) -> Array:
    """With a parameter, near -1 too."""
    return np.asarray(
        (1 + draw.scaled(-draw.format.precision, -1)) * (draw.signs() if draw.parameter else 1)
    )


def halves(draw: Draw) -> Array:
    """Whole numbers and exact halves."""
    return draw.integers(-40, 40) / 2


def ties(draw: Draw) -> Array:
    return draw.integers(-2, 2)


def below(draw: Draw) -> Array:
    """Whole numbers from 0 up to the parameter, with both ends present: indices and exponents."""
    count = draw.parameter or 1
    values = draw.integers(0, count - 1)
    values.flat[:1], values.flat[-1:] = count - 1, 0
    return values


def whole(draw: Draw) -> Array:
    """Nonzero whole numbers up to the parameter, mostly positive: their sums are exact."""
    return np.asarray(draw.integers(1, draw.parameter or 3) * np.sign(draw.integers(0, 3) - 0.5))


def constant(draw: Draw) -> Array:
    """The parameter in tenths."""
    return np.full(draw.shape, (draw.parameter or 0) / 10)


def zeros(draw: Draw) -> Array:
    return np.asarray(draw.signs() * 0.0)


def minus_zero(draw: Draw) -> Array:
    return np.full(draw.shape, -0.0)


def nan(draw: Draw) -> Array:
    return np.full(draw.shape, np.nan)


def payloads(draw: Draw) -> Array:
    """NaNs of either sign, quiet and signalling, with one bit of payload each."""
    width, fraction_bits = 8 * draw.dtype.itemsize, draw.format.precision - 1
    exponent = np.uint64((1 << (width - 1)) - (1 << fraction_bits))
    payload = np.uint64(1) << draw.integers(0, fraction_bits - 1).astype(np.uint64)
    sign = draw.integers(0, 1).astype(np.uint64) << np.uint64(width - 1)
    return np.asarray(sign | exponent | payload).astype(f"u{draw.dtype.itemsize}").view(draw.dtype)


def holes(draw: Draw) -> Array:
    """Half NaN, where the dtype has one."""
    return np.where(draw.integers(0, 1) & draw.inexact, np.nan, ordinary(draw))


def lowest(draw: Draw) -> Array:
    """What a maximum starts from: minus infinity, or the least integer."""
    return np.full(draw.shape, -np.inf if draw.inexact else draw.limits[0])


def offset(draw: Draw) -> Array:
    """A small spread, far from zero: it takes the parameter's percentage of the precision."""
    percentage = draw.parameter or 50
    if not draw.inexact:
        return np.asarray(draw.limits[1] - draw.limits[1] // 4 + draw.integers(-9, 9))
    centre = np.ldexp(np.copysign(1.25, percentage), draw.format.precision * abs(percentage) // 100)
    return np.asarray(centre + ordinary(replace(draw, parameter=None)))


def twin(draw: Draw) -> Array:
    """Equal to the other operand's, or a step or two away; of opposite sign with a parameter."""
    values, steps = binades(replace(draw.shared(), parameter=12)), draw.integers(-2, 2)
    steps = steps * draw.integers(0, 1)
    values = values + (steps * draw.format.ulp(values) if draw.inexact else steps)
    return np.asarray(values * draw.signs() if draw.parameter else values)


def every(draw: Draw) -> Array:
    """Each bit pattern of an 8-bit or 16-bit type."""
    patterns = draw.places().astype(f"u{draw.dtype.itemsize}")
    return patterns.view(draw.dtype) if draw.inexact else patterns


def _cycle(draw: Draw, brief: bool) -> Array:
    if draw.inexact:
        values = special_floats(draw.format, brief or draw.part is not None)
    else:
        values = special_integers(*draw.limits, brief)
    pace = draw.parameter or 0
    if draw.part is not None:
        pace = 2 * pace + draw.part
    return np.asarray(values[draw.places() // len(values) ** min(pace, 5) % len(values)])


def special(draw: Draw) -> Array:
    """The special values in turn. Operands with parameters 0 and 1 meet in every pair."""
    return _cycle(draw, brief=False)


def corners(draw: Draw) -> Array:
    """Fewer special values, so that parameters 0, 1 and 2 meet in every triple."""
    return _cycle(draw, brief=True)


def special_divisors(draw: Draw) -> Array:
    values = special(draw)
    return np.where((values == 0) | (values == -1), 5, values)


def sprinkled(draw: Draw) -> Array:
    """Ordinary values, of which one in 2^parameter is special."""
    values = special_floats(draw.format) if draw.inexact else special_integers(*draw.limits)
    chosen = values[draw.integers(0, len(values) - 1)]
    rest = ordinary(replace(draw, parameter=None))
    return np.where(draw.integers(0, 2 ** (draw.parameter or 0) - 1) == 0, chosen, rest)


def landmark(draw: Draw) -> Array:
    """The landmarks in turn. Of a complex number, one part is a landmark and the other plain."""
    values = landmarks(draw.dtype)
    marks = values[draw.places() % len(values)]
    if draw.part is None or draw.part == (draw.parameter or 0):
        return np.asarray(marks)
    return np.asarray(draw.scaled(-6, 2) * draw.integers(0, 1))


def axes(draw: Draw) -> Array:
    """Complex numbers on the axes, where branch cuts lie, with either zero as the other part."""
    on_axis = draw.places() % 2 == (draw.part or 0)
    return np.where(on_axis, draw.scaled(-4, 5), zeros(draw))


FILLS: tuple[Fill, ...] = (
    *(ordinary, positive, negative, nonzero, fraction, sweep, binades, magnitudes, divisors),
    *(subnormal, small, large, huge, near_one, halves, ties, below, whole, constant, zeros),
    *(minus_zero, nan, payloads, holes, lowest, offset, twin, every, special, corners),
    *(special_divisors, sprinkled, landmark, axes, deep_subnormal),
)
