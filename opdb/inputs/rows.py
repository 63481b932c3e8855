"""Fills that give each row along the reduced dimension a structure."""

from dataclasses import replace

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.inputs.fills import Fill, nonzero, ordinary, positive


def edges(length: int) -> list[int]:
    """The places in a row where blocked loops go wrong, the likeliest first."""
    places = [length - 1, 0, length // 2]
    blocks = [2**bits for bits in range(length.bit_length(), 0, -1) if 2**bits < length]
    for block in blocks:
        places += [block, block - 1]
    for block in blocks:
        places += [length - length % block, length - length % block - 1]
    return list(dict.fromkeys(place for place in places if 0 <= place < length))


def marked(draw: Draw) -> Array:
    """One place in each row: all in turn if there are rows enough, else the edges."""
    if not draw.length:
        return np.zeros(draw.shape, bool)
    places = np.array(range(draw.length) if draw.rows >= draw.length else edges(draw.length))
    chosen = places[(np.arange(draw.rows) + draw.start) % len(places)]
    return np.asarray(np.arange(draw.length) == chosen[:, None])


def _plain(draw: Draw) -> Draw:
    return replace(draw, parameter=None)


def spike(draw: Draw) -> Array:
    """One element decides each row's maximum, and outweighs the rest in its sum or softmax."""
    background = ordinary(_plain(draw))
    if draw.inexact:
        return np.where(marked(draw), 24 + background, background / 64)
    return np.where(marked(draw), min(draw.limits[1], 100), background * (draw.limits[1] > 1))


def lone_nan(draw: Draw) -> Array:
    # Both signs: a comparison by bits sends them to opposite ends.
    return np.where(marked(draw), np.copysign(np.nan, draw.signs()), ordinary(_plain(draw)))


def lone_inf(draw: Draw) -> Array:
    return np.where(marked(draw), np.inf, ordinary(_plain(draw)))


def lone_minus_inf(draw: Draw) -> Array:
    return np.where(marked(draw), -np.inf, ordinary(_plain(draw)))


def twin_peaks(draw: Draw) -> Array:
    """The maximum stands at the marked place and at a few random ones."""
    elsewhere = draw.integers(0, max(draw.length // 3, 1)) == 0
    peak = 12 if draw.inexact else min(draw.limits[1], 12)
    return np.where(marked(draw) | elsewhere, peak, ordinary(_plain(draw)) * (peak > 1))


def sparse(draw: Draw) -> Array:
    """A few terms among zeros, so that a long sum has the tight bound of a short one."""
    elsewhere = draw.integers(0, max(draw.length // 4, 1)) == 0
    return np.where(marked(draw) | elsewhere, nonzero(_plain(draw)), 0)


def cancelling(draw: Draw) -> Array:
    """A large term, 1, zeros and the large term negated: a partial sum in the dtype loses the 1."""
    place, large = np.arange(draw.length), 2.0 ** (draw.format.precision + 1)
    row = np.select([place == 0, place == 1, place == draw.length - 1], [large, 1, -large])
    return np.broadcast_to(row, draw.shape)


def masked(draw: Draw) -> Array:
    """Minus infinity before the marked place or after it, as under an attention mask."""
    place = marked(draw)
    before = np.cumsum(place, axis=1) == 0
    hidden = np.where(np.arange(draw.rows)[:, None] % 2, ~before & ~place, before)
    return np.where(hidden, -np.inf, ordinary(_plain(draw)))


def scrambled(draw: Draw) -> Array:
    """Each index once, in random order but for the ends: it looks like a plain range."""
    keys = draw.bits() >> np.uint64(1)
    keys[:, :1], keys[:, -1:] = 0, 2**63
    return np.argsort(keys, axis=1, stable=True)


def rising(draw: Draw) -> Array:
    """A climb by 2^parameter along the row, so that a running maximum changes all the time."""
    climb = np.ldexp((np.arange(draw.length) + draw.uniform()) / draw.length, draw.parameter or 0)
    return np.asarray(climb if draw.inexact else np.floor(climb))


def falling(draw: Draw) -> Array:
    return rising(draw)[:, ::-1]


def staggered(draw: Draw) -> Array:
    """Rows at very different levels, so that one row's maximum or mean is no use to another."""
    levels = (np.arange(draw.rows)[:, None] % 5 - 2) * 2.0 ** (draw.parameter or 0)
    return np.asarray(levels + ordinary(_plain(draw)))


def graded(draw: Draw) -> Array:
    """Rows of very different scales, so that an error cannot hide behind a larger row."""
    exponents = -(np.arange(draw.rows)[:, None] % 4) * (draw.format.precision // 4)
    return np.asarray(np.ldexp(ordinary(_plain(draw)), exponents))


def repeated(draw: Draw) -> Array:
    """Each row a multiple of the first, and the last one zero: a matrix of rank one."""
    return np.asarray(np.arange(draw.rows)[::-1, None] * np.rint(4 * positive(_plain(draw)))[:1])


FILLS: tuple[Fill, ...] = (
    *(spike, lone_nan, lone_inf, lone_minus_inf, twin_peaks, sparse, masked),
    *(scrambled, rising, falling, staggered, graded, repeated, cancelling),
)
