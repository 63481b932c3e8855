"""Fills for minima, tests of truth, products, order statistics and searches."""

import math
from dataclasses import replace

import numpy as np

from opmatrix.opdb.dtypes import BOOL, INT64, Array
from opmatrix.opdb.inputs import fills
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.inputs.fills import Fill, nonzero, ordinary
from opmatrix.opdb.inputs.rows import marked, sparse, spike, twin_peaks


def _upside_down(draw: Draw, values: Array) -> Array:
    return -values if draw.inexact else sum(draw.limits) - values.astype(INT64)


def _row_numbers(draw: Draw) -> Array:
    return np.arange(draw.rows)[:, None] + draw.start


def dip(draw: Draw) -> Array:
    """One element decides each row's minimum."""
    return _upside_down(draw, spike(draw))


def twin_dips(draw: Draw) -> Array:
    return _upside_down(draw, twin_peaks(draw))


def highest(draw: Draw) -> Array:
    """What a minimum starts from: infinity, or the greatest integer."""
    return np.full(draw.shape, np.inf if draw.inexact else draw.limits[1])


def all_true(draw: Draw) -> Array:
    """Nonzero, though a cast to a narrower type or to a real one would often make it zero."""
    if not draw.inexact:
        bits = 8 * draw.dtype.itemsize if draw.limits[1] > 1 else 1
        return np.asarray(np.int64(1) << draw.integers(0, bits - 1))
    values = fills.binades(replace(draw, parameter=None))
    if draw.part is None:
        return values
    return np.where((draw.places() + _row_numbers(draw)) % 3 == draw.part, 0, values)


def lone_false(draw: Draw) -> Array:
    return all_true(draw) * ~marked(draw)


def lone_true(draw: Draw) -> Array:
    return np.where(marked(draw), all_true(draw), 0)


def patchy(draw: Draw) -> Array:
    """Rows with no zero, with nothing else, and with some; a lone row has some."""
    both_parts = replace(draw, part=None)
    kind = both_parts.integers(0, 2)[:, :1] if draw.rows > 1 else 2
    present = np.where(kind == 2, both_parts.integers(0, 1), kind)
    return np.where(present, nonzero(draw), 0)


def factors(draw: Draw) -> Array:
    """So near 1 or -1 that no order of multiplying a row leaves the range. Integers are odd."""
    if draw.dtype == BOOL:
        return patchy(draw)
    if not draw.inexact:
        return np.asarray(2 * ordinary(draw) + 1)
    spread = np.ldexp(2 * draw.uniform() - 1, -((draw.length.bit_length() + 1) // 2))
    return np.asarray(spread if draw.part else (1 + spread) * draw.signs())


def few_factors(draw: Draw) -> Array:
    """A few factors among ones, so that a long product has the tight bound of a short one."""
    if draw.dtype == BOOL:
        return lone_false(draw)
    chosen = sparse(replace(draw, part=None)) != 0
    if not draw.inexact:
        return np.where(chosen, 2 * nonzero(draw) + 1, 1)
    return np.where(chosen, (1.25 + draw.uniform() / 2) * draw.signs(), 0 if draw.part else 1)


def _turns(draw: Draw) -> Array:
    """The places of each row numbered at random, but for the marked one, which is first."""
    keys = np.where(marked(draw), 0, (draw.bits() >> np.uint64(1)) + np.uint64(1))
    return np.argsort(np.argsort(keys, axis=1, stable=True), axis=1, stable=True)


def lone_median(draw: Draw) -> Array:
    """The marked element, with as many below it as above, or one fewer."""
    turn, distance = _turns(draw), draw.integers(1, 9)
    return np.asarray(20 + np.sign(turn) * np.where(turn % 2, distance, -distance))


def close_vote(draw: Draw) -> Array:
    """Two values, of which the marked place makes one the mode."""
    rank = _turns(draw)
    high = (rank + _row_numbers(draw)) % 2 == 0
    spare = (rank == draw.length - 1) & (rank % 2 == 1)
    return np.where(spare, 9, np.where(high, 5, 2))


def late_majority(draw: Draw) -> Array:
    """One value and then another, which is the mode only if the row is read to its end."""
    row = np.where(np.arange(draw.length) < (draw.length - 1) // 2, 2, 5)
    return np.broadcast_to(row, draw.shape)


def diagonal_only(draw: Draw) -> Array:
    """Whole numbers on a matrix's diagonal, and NaN or large integers elsewhere."""
    on_diagonal = np.arange(draw.rows)[:, None] == np.arange(draw.length)
    return np.where(on_diagonal, fills.whole(draw), np.nan if draw.inexact else 100)


def _sorted(fill: Fill) -> Fill:
    """Operands of one shape get the same rows, so that a search meets every element."""

    def in_order(draw: Draw) -> Array:
        values = fill(draw.shared())
        if not draw.inexact:
            values = values.astype(INT64).astype(draw.dtype)
        return np.sort(np.where(np.isnan(values), 1, values), axis=1, stable=True)

    in_order.__name__ = f"sorted_{fill.__name__}"
    return in_order


def unshuffling(draw: Draw) -> Array:
    """The indices that sort `shuffled_halves` of the same shape."""
    steps = range(draw.length * 5 // 8 + 1, 0, -1)
    step = next(x for x in steps if math.gcd(x, draw.length) == 1)
    return (np.arange(draw.length) * step + _row_numbers(draw) + 1) % max(draw.length, 1)


def shuffled_halves(draw: Draw) -> Array:
    places = np.argsort(unshuffling(draw), axis=1, stable=True)
    return np.take_along_axis(_sorted(fills.halves)(draw), places, 1)


_SEARCHED = (ordinary, fills.halves, fills.binades, fills.offset, fills.special, fills.subnormal)

FILLS: tuple[Fill, ...] = (
    *(dip, twin_dips, highest, all_true, lone_false, lone_true, patchy, factors, few_factors),
    *(lone_median, close_vote, late_majority, diagonal_only, unshuffling, shuffled_halves),
    *map(_sorted, _SEARCHED),
)
