"""Fills for the domains of functions of one operand."""

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.inputs.fills import ordinary


def within_one(draw: Draw) -> Array:
    return 2 * draw.uniform() - 1 if draw.inexact else draw.integers(max(draw.limits[0], -1), 1)


def probability(draw: Draw) -> Array:
    return draw.uniform() if draw.inexact else draw.integers(0, 1)


def above_one(draw: Draw) -> Array:
    """From 1 up, with a spread near 1 or 2^parameter."""
    return np.asarray(1 + np.abs(ordinary(draw)))


def half_zero(draw: Draw) -> Array:
    return np.asarray(ordinary(draw) * draw.integers(0, 1))


def non_finite(draw: Draw) -> Array:
    """Half NaN and infinities, where the dtype has them."""
    if not draw.inexact:
        return ordinary(draw)
    wild = np.array([np.nan, np.inf, -np.inf])[draw.integers(0, 2)]
    return np.where(draw.integers(0, 1), wild, ordinary(draw))


FILLS = (within_one, probability, above_one, half_zero, non_finite)
