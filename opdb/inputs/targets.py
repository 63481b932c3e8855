"""Fills for the targets of losses, and for the offsets of bags."""

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.inputs.fills import Fill, below
from opmatrix.opdb.inputs.rows import marked

IGNORED = -100  # the default `ignore_index`


def labels(draw: Draw) -> Array:
    """1 and -1, with both present."""
    values = draw.signs()
    values.flat[:1], values.flat[1:2] = 1, -1
    return values


def chances(draw: Draw) -> Array:
    """Probabilities that keep away from 0 and 1."""
    return np.asarray(0.0625 + 0.875 * draw.uniform())


def certainties(draw: Draw) -> Array:
    """0, 1, and probabilities at every distance from them that the dtype can hold."""
    fmt = draw.format
    faint = np.abs(draw.scaled(fmt.lowest_exponent - fmt.precision + 1, -1))
    slight = np.abs(draw.scaled(-fmt.precision - 4, -1))
    return np.choose(draw.integers(0, 4), [0.0, 1.0, faint, slight, 1 - slight])


def shares(draw: Draw) -> Array:
    """Rows that add up to 1, but for rounding."""
    parts = draw.integers(2**26, 2**30)
    return np.asarray(parts / parts.sum(1, keepdims=True))


def single(draw: Draw) -> Array:
    """Zeros, and one probability in each row, which for integers is 1."""
    return np.where(marked(draw), 0.5 + draw.uniform() / 4 if draw.inexact else 1, 0)


def single_label(draw: Draw) -> Array:
    return np.where(marked(draw), 1, -1)


def single_class(draw: Draw) -> Array:
    """One target is class 1, and the rest are ignored."""
    return np.where(marked(draw), 1, IGNORED)


def some_ignored(draw: Draw) -> Array:
    """Classes below the parameter, of which every third is ignored."""
    return np.where(draw.places() % 3 == 1, IGNORED, below(draw))


def bag_starts(draw: Draw) -> Array:
    """Rising from 0 to at most the parameter. Of five or more bags, the third is empty."""
    starts = np.sort(draw.integers(0, draw.parameter or 0), 1)
    starts[:, :1] = 0
    if draw.length > 4:
        starts[:, 2] = starts[:, 3]
    return starts


def bag_edges(draw: Draw) -> Array:
    """The same, ending at the parameter."""
    edges = bag_starts(draw)
    edges[:, -1:] = draw.parameter or 0
    return edges


FILLS: tuple[Fill, ...] = (
    *(labels, chances, certainties, shares, single, single_label, single_class, some_ignored),
    *(bag_starts, bag_edges),
)
