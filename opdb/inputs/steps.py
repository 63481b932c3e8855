"""Fills for derivatives. The rows of a structured matrix's tangent lie along the last axis."""

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.inputs.fills import Fill, nonzero


def _squares(draw: Draw) -> Array:
    count = draw.rows // max(draw.length, 1)
    values = np.resize(nonzero(draw), (count + 1, draw.length, draw.length))
    return np.asarray(values)


def _rows(draw: Draw, squares: Array) -> Array:
    return np.asarray(np.concatenate(squares)[: draw.rows])


def hermitian_step(draw: Draw) -> Array:
    squares = _squares(draw)
    below = np.tril(squares, -1)
    return _rows(draw, below - below.mT if draw.part else np.tril(squares) + below.mT)


def lower_step(draw: Draw) -> Array:
    return _rows(draw, np.tril(_squares(draw)))


def upper_step(draw: Draw) -> Array:
    return _rows(draw, np.triu(_squares(draw)))


def fixed_counts(draw: Draw) -> Array:
    """From 0 to 3 in no short cycle, and the same for every seed."""
    return np.take([1, 2, 0, 3, 1, 0, 1], draw.places() % 7)


def majority(draw: Draw) -> Array:
    """Each row has one value at two of every three places, which differ from row to row."""
    values, turns = nonzero(draw), np.arange(draw.rows)[:, None] + np.arange(draw.length)
    return np.where((turns % 3 != 0) | (draw.length == 2), values[:, :1], values)


FILLS: tuple[Fill, ...] = (fixed_counts, majority, hermitian_step, lower_step, upper_step)
