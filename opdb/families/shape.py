"""Reversing, rotating and repeating, and the diagonals and triangles of matrices."""

from collections.abc import Sequence

import numpy as np

from opmatrix.opdb.drafts import Tensor, quick
from opmatrix.opdb.dtypes import INT64, Array
from opmatrix.opdb.families.moving import BOX, CUBE, Plan, axes_of, axis_of, demand, listed, mover
from opmatrix.opdb.families.sizes import MEDIUM, SHORT
from opmatrix.opdb.operator import Counts

_INT32 = np.dtype(np.int32)


def flip(input: Array, dims: Sequence[int]) -> Array:
    return np.flip(np.atleast_1d(input), axes_of(dims, input.ndim)).reshape(input.shape)


def fliplr(input: Array) -> Array:
    return np.fliplr(input)


def flipud(input: Array) -> Array:
    return np.flipud(input)


def roll(
    input: Array, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None
) -> Array:
    """With no dimension, all the elements roll as one row."""
    axes = () if dims is None else listed(dims)
    demand(len(listed(shifts)) == max(len(axes), 1), "shifts and dims differ in length")
    rolled = input if axes else input.reshape(-1)
    for shift, axis in zip(listed(shifts), axes or (0,), strict=True):
        length = rolled.shape[axis_of(axis, rolled.ndim)]
        rolled = np.roll(rolled, shift % max(length, 1), axis)
    return rolled.reshape(input.shape)


def rot90(input: Array, k: int = 1, dims: Sequence[int] = (0, 1)) -> Array:
    first, second = axes_of(dims, input.ndim)
    return np.rot90(input, k, (first, second))


def tile(input: Array, dims: Sequence[int]) -> Array:
    demand(min(dims, default=0) >= 0, "a count is negative")
    return np.tile(input, dims)


def repeat(input: Array, repeats: Sequence[int]) -> Array:
    demand(len(repeats) >= input.ndim, "there are fewer counts than dimensions")
    return tile(input, repeats)


def repeat_interleave(input: Array, repeats: Counts, dim: int | None = None) -> Array:
    demand(not isinstance(repeats, Sequence), "repeats is a number or a tensor")
    counts = np.asarray(repeats)
    demand(counts.dtype in (_INT32, INT64), "the counts are not int32 or int64")
    # NumPy does not check their sum for overflow.
    demand(((counts >= 0) & (counts < 2**31)).all(), "a count is negative, or too large to judge")
    demand(dim is None or input.ndim, "input has no dimension")
    return np.repeat(input, counts, dim)


def _heights(input: Array) -> Array:
    """For each place in a matrix, how far above the main diagonal it lies."""
    demand(input.ndim >= 2, "input has fewer than two dimensions")
    return np.asarray(np.arange(input.shape[-1]) - np.arange(input.shape[-2])[:, None])


def tril(input: Array, diagonal: int = 0) -> Array:
    return np.where(_heights(input) <= diagonal, input, np.zeros((), input.dtype))


def triu(input: Array, diagonal: int = 0) -> Array:
    return np.where(_heights(input) >= diagonal, input, np.zeros((), input.dtype))


def diagonal(input: Array, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Array:
    matrices = np.moveaxis(input, (dim1, dim2), (-2, -1))
    return np.asarray(matrices[..., _heights(matrices) == offset])


def diag_embed(input: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    side = input.shape[-1] + abs(offset)
    matrices = np.zeros((*input.shape[:-1], side, side), input.dtype)
    matrices[..., _heights(matrices) == offset] = input
    return np.moveaxis(matrices, (-2, -1), (dim1, dim2))


def diagflat(input: Array, offset: int = 0) -> Array:
    return diag_embed(input.reshape(-1), offset)


def diag(input: Array, diagonal: int = 0) -> Array:
    demand(input.ndim in (1, 2), "input is neither a vector nor a matrix")
    return diagflat(input, diagonal) if input.ndim == 1 else input[_heights(input) == diagonal]


def _counts(length: int, below: int = 4) -> Tensor:
    return Tensor((length,), f"below.{below}", dtype=INT64)


def _side(length: int) -> int:
    """Of a square result, which passes 2^16 elements there."""
    return min(length, 259)


_PAST_32_BITS = 2**32 + 1
_FLIPS = Plan(
    lambda h, w: [((h, w), (0,)), ((h, w), (1,))],
    samples=[(BOX, (1, -1)), (BOX, (0,))],
    usual=[(CUBE, (-2,)), ((3, 4, 5), (2, 0))],
    rare=[
        *((BOX, (0, 1, 2, 3)), (BOX, (2, 3)), (CUBE, ()), ((), (0,)), ((3, 0), (0, 1))),
        *(((3, 1, 4), (1,)), ((5, SHORT, 3), (1,)), ((5, SHORT, 3), (2,)), ((MEDIUM,), (0,))),
    ],
)
_MIRRORS = Plan(
    lambda h, w: [((h, w),)], samples=[(BOX,)], usual=[(CUBE,)], rare=[((0, 3),), ((3, 0),)]
)
_ROLLS = Plan(
    lambda h, w: [((h, w), 1, 0), ((h, w), -(w // 3), 1)],
    samples=[(BOX, (1, -7), (1, -1)), (BOX, 23)],
    usual=[((5, 7), -9), ((5, 7), (17, -12), (1, -2)), ((5, 7), (1, 2), (1, 1))],
    rare=[
        *((CUBE, 0, 1), (CUBE, -4, 2), (CUBE, (1,), (-2,)), (CUBE, (1, 2, 3), (2, 0, 1))),
        *(((), 3), ((0, 3), 1, 0), ((0, 3), 2), ((3, 1), 5, 1)),
    ],
    extreme=[((3, 7), (_PAST_32_BITS, -_PAST_32_BITS), (0, 1))],
)
_ROTATIONS = Plan(
    lambda h, w: [((h, w),)],
    samples=[(BOX, 1, (1, 3)), ((15, 19), 2), ((15, 19), 3)],
    usual=[(CUBE, -1, (1, 2)), (CUBE, 5, (-1, 0))],
    rare=[*(((3, 4), k) for k in (-6, -4, -3, 0, 4, 7)), ((0, 3),), (CUBE,)],
)
_REPEATS = Plan(
    lambda h, w: [((h, w), (1, 2)), ((1, w), (h, 1))],
    samples=[(BOX, (2, 1, 3, 1))],
    usual=[((3, 4), (2, 3, 2)), ((), (2, 3))],
    rare=[((3,), (MEDIUM,)), ((2, 3), (0, 2)), ((0, 3), (2, 2)), ((), ()), (CUBE, (1, 1, 1))],
)
_TILES = Plan(
    _REPEATS.sized,
    samples=_REPEATS.samples,
    usual=[*_REPEATS.usual, (CUBE, (2, 3))],
    rare=[*_REPEATS.rare, (CUBE, ())],
)
_INTERLEAVINGS = Plan(
    lambda h, w: [((h, w), 2, 0), ((h, w), _counts(w, 3), 1)],
    samples=[(BOX, _counts(5), 2), (BOX, 2, -1), ((5, 19), _counts(95))],
    usual=[((3, 4), 3), (CUBE, _counts(1), -2)],
    rare=[
        *(((), 3), (CUBE, 0, 1), (CUBE, 1, 1), ((0, 3), 2, 1), ((3,), _counts(3, 300), 0)),
        (CUBE, Tensor((), "below.3", dtype=INT64), 1),
        ((SHORT, 2), Tensor((SHORT,), "below.3", dtype=_INT32), 0),
    ],
)
_TRIANGLES = Plan(
    lambda h, w: [((h, w), w // 3 - h // 3)],
    samples=[((2, 3, 17, 19), 1), ((19, 17),)],
    usual=[((3, 5, 5),), ((2, 9, 4), -2), ((5, SHORT), 64)],
    rare=[
        *(((4, 6), offset) for offset in (-9, -4, -3, -1, 5, 6, 9)),
        *(((0, 3),), ((0, 3, 3),), ((3, 1),), ((1, 3),), ((257, 259), -250), ((257, 259), 250)),
    ],
    extreme=[((3, 4), sign * far) for far in (_PAST_32_BITS, 2**63 - 1) for sign in (1, -1)],
)
_OFFSETS = [((4, 6), offset) for offset in (-9, -4, -3, -1, 3, 5, 6)]
_DIAGONALS = Plan(
    lambda h, w: [((h, w),), ((h, 2, w), w // 3 - h // 3, 0, 2)],
    samples=[((3, 19, 5, 21), 1, 1, -1), ((35, 37), -1)],
    usual=[(CUBE, 1, 2, 1), (CUBE, -2, -2, 0)],
    rare=[*_OFFSETS, (CUBE,), ((0, 3),), ((3, 3, 0),), ((2, 2, 2**15 + 1),)],
)
_EMBEDDINGS = Plan(
    lambda h, w: [((_side(w),),), ((h, 2), 1)],
    samples=[((2, 3, 5, 9), -1, 1, 3), ((9, 19),)],
    usual=[((4, 3), 1, 2, 0), ((2, 3), -2)],
    rare=[((4, 4), 0, 0, 1), ((3, 2), 1, -1, -2), ((0,), 2), ((0, 3),), ((2,), SHORT)],
)
_FLAT_EMBEDDINGS = Plan(
    lambda h, w: [((_side(w),),)],
    samples=[((2, 3, 2, 7), 1), ((5, 7),)],
    usual=[((3, 3), -2), ((),)],
    rare=[((), 1), ((0,), 2), ((0, 3),), ((2,), -SHORT)],
)
_EITHER_WAY = Plan(
    lambda h, w: [((h, w),), ((_side(w),),)],
    samples=[((SHORT, SHORT), 1), ((SHORT,), -1)],
    usual=[((3,), 2), ((6, 4), -1)],
    rare=[*_OFFSETS, ((0,), 2), ((0, 3),), ((1, 5),), ((5, 1),)],
)

OPERATORS = (
    mover("shape", flip, _FLIPS),
    mover("shape", fliplr, _MIRRORS),
    mover("shape", flipud, _MIRRORS, invalid=lambda dtype: [quick(input=Tensor(()))]),
    mover("shape", roll, _ROLLS),
    mover("shape", rot90, _ROTATIONS),
    mover("shape", repeat, _REPEATS),
    mover("shape", tile, _TILES),
    mover("shape", repeat_interleave, _INTERLEAVINGS),
    mover("shape", tril, _TRIANGLES),
    mover("shape", triu, _TRIANGLES),
    mover("shape", diag, _EITHER_WAY),
    mover("shape", diag_embed, _EMBEDDINGS),
    mover("shape", diagflat, _FLAT_EMBEDDINGS),
    mover("view", diagonal, _DIAGONALS),
)
