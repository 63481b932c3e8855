"""Fills that go through the bit patterns of a type, as `every` does."""

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.inputs.draws import Draw


def _from_bits(draw: Draw, numbers: Array) -> Array:
    patterns = numbers.astype(f"u{draw.dtype.itemsize}")
    return patterns.view(draw.dtype) if draw.inexact else patterns


def spaced(draw: Draw) -> Array:
    """Patterns that are the parameter apart. After the last comes the first again."""
    return _from_bits(draw, draw.start + (draw.places() - draw.start) * (draw.parameter or 1))


def by_row(draw: Draw) -> Array:
    """One pattern for each row, in turn."""
    return _from_bits(draw, draw.start + np.indices(draw.shape)[0])


FILLS = (spaced, by_row)
