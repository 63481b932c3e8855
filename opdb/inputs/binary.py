"""Fills for operands that count something: bits, exponents and factors."""

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.inputs.fills import Fill


def shift_counts(draw: Draw) -> Array:
    """From 0 up to the width of the dtype."""
    return draw.integers(0, 8 * draw.dtype.itemsize - 1)


def exponents(draw: Draw) -> Array:
    """Whole numbers of either sign up to the parameter, as far as the dtype holds them."""
    reach = draw.parameter or 1
    low, high = (-reach, reach) if draw.inexact else draw.limits
    return draw.integers(max(low, -reach), min(high, reach))


def common_multiples(draw: Draw) -> Array:
    """Up to five times a factor of any size, which the other operand has too.

    The least common multiple fits the dtype, where the product seldom does.
    """
    shared, width = draw.shared(), max(8 * draw.dtype.itemsize - 6, 1)
    bits = (shared.bits() >> np.uint64(64 - width)).astype(np.int64)
    dropped = shared.integers(0, width - 1)
    factor = (bits >> dropped | 1) << dropped * shared.integers(0, 1)
    return np.asarray(factor * draw.integers(max(draw.limits[0], -5), 5))


def fibonacci(draw: Draw) -> Array:
    """With parameters 0 and 1, neighbours in the sequence: the longest runs of Euclid's method."""
    numbers = [1, 1]
    while sum(numbers[-2:]) <= draw.limits[1]:
        numbers.append(sum(numbers[-2:]))
    return np.asarray(np.array(numbers)[(draw.places() + (draw.parameter or 0)) % len(numbers)])


FILLS: tuple[Fill, ...] = (shift_counts, exponents, common_multiples, fibonacci)
