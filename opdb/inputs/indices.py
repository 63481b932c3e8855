"""Fills for index tensors."""

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.inputs.fills import Fill


def around(draw: Draw) -> Array:
    """Indices from either end of a row as long as the parameter, with both extremes present."""
    count = draw.parameter or 1
    values = draw.integers(-count, count - 1)
    values.flat[:1], values.flat[1:2], values.flat[-1:] = count - 1, -count, -1
    return values


FILLS: tuple[Fill, ...] = (around,)
