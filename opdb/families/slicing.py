"""Parts of a tensor: slices, pieces and windows."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opmatrix.opdb.dtypes import INT64, Array
from opmatrix.opdb.families.moving import BOX, CUBE, Plan, axis_of, demand, mover
from opmatrix.opdb.families.sizes import SHORT
from opmatrix.opdb.layouts import CONTIGUOUS, LAZY_VIEWS
from opmatrix.opdb.operator import Arguments, Counts

Pieces = tuple[Array, ...]


def _length(input: Array, dim: int) -> int:
    demand(input.ndim, "input has no dimension")
    return int(input.shape[axis_of(dim, input.ndim)])


def sliced(
    input: Array, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Array:
    demand(step > 0, "step must be positive")
    return input[(slice(None),) * axis_of(dim, input.ndim) + (slice(start, end, step),)]


def narrow(input: Array, dim: int, start: int, length: int) -> Array:
    size = _length(input, dim)
    first = start + size if start < 0 else start
    demand(0 <= first <= first + length <= size, "the range leaves the dimension")
    return sliced(input, dim, first, first + length)


def select(input: Array, dim: int, index: int) -> Array:
    return narrow(input, dim, index, 1).squeeze(dim)


def _between(input: Array, dim: int, bounds: Iterable[int]) -> Pieces:
    pieces = tuple(sliced(input, dim, start, end) for start, end in pairwise(bounds))
    demand(pieces, "it has no result to judge")
    return pieces


def split_with_sizes(input: Array, split_sizes: Sequence[int], dim: int = 0) -> Pieces:
    demand(min(split_sizes, default=0) >= 0, "a size is negative")
    demand(sum(split_sizes) == _length(input, dim), "the sizes do not add up to the dimension's")
    return _between(input, dim, accumulate(split_sizes, initial=0))


def split(tensor: Array, split_size_or_sections: int | Sequence[int], dim: int = 0) -> Pieces:
    if isinstance(split_size_or_sections, Sequence):
        return split_with_sizes(tensor, split_size_or_sections, dim)
    each, length = split_size_or_sections, _length(tensor, dim)
    demand(each > 0 or each == length, "the size must be positive")
    return _between(tensor, dim, [*range(0, length, each), length]) if length else (tensor,)


def chunk(input: Array, chunks: int, dim: int = 0) -> Pieces:
    """All but the last have one size, so there may be fewer than `chunks`."""
    demand(chunks > 0, "chunks must be positive")
    length = _length(input, dim)
    return split(input, -(-length // chunks), dim) if length else (input,) * chunks


def tensor_split(input: Array, indices_or_sections: Counts, dim: int = 0) -> Pieces:
    cuts, length = np.asarray(indices_or_sections), _length(input, dim)
    demand(cuts.ndim <= 1 and (cuts.dtype == INT64 or not cuts.size), "it needs int64 indices")
    if cuts.ndim:
        return _between(input, dim, [0, *cuts.tolist(), length])
    demand(cuts > 0, "the number of sections must be positive")
    each, longer = divmod(length, int(cuts))
    return split_with_sizes(input, [each + (place < longer) for place in range(int(cuts))], dim)


def unbind(input: Array, dim: int = 0) -> Pieces:
    return tuple(x.squeeze(dim) for x in _between(input, dim, range(_length(input, dim) + 1)))


def unfold(input: Array, dimension: int, size: int, step: int) -> Array:
    axis = axis_of(dimension, input.ndim)
    windows = sliced(sliding_window_view(np.atleast_1d(input), size, axis), axis, step=step)
    return windows if input.ndim else windows[0]


def as_strided(
    input: Array, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Array:
    """`input` is the whole storage, in row-major order."""
    demand(len(size) == len(stride), "size and stride differ in length")
    demand(min((*size, *stride, storage_offset or 0)) >= 0, "an argument is negative")
    steps = (x * step for x, step in zip(np.indices(size, sparse=True), stride, strict=True))
    addresses = sum(steps, np.full(size, storage_offset or 0))
    demand(np.all(addresses < input.size), "the view leaves the storage")
    return np.asarray(input.reshape(-1)[addresses])


def _packed(layout: str, arguments: Arguments) -> bool:
    """An explicit offset counts from the storage's start, and the default from the input's."""
    shifted = layout == "misaligned" and arguments.get("storage_offset") is None
    return shifted or layout in (CONTIGUOUS, *LAZY_VIEWS)


_FAR = 2**63 - 1  # the `end` that PyTorch itself passes for `x[1:]`
_SLICES = Plan(
    lambda h, w: [((h + 1, w), 0, 1), ((h, w + 2), 1, 1, -1), ((h, w), 1, None, None, 2)],
    samples=[((2, 3, 5, 39), -1, 2, -1, 2), ((5, 7, 19), 1, 1, 6)],
    usual=[((9, 9, 2), -2, -8, 99, 3), ((9, 3), 0, -99, 4)],
    rare=[
        *((CUBE,), (CUBE, 1, 3, 1), (CUBE, 2, 4), (CUBE, 2, 9), (CUBE, 0, None, 0)),
        *((CUBE, 1, 0, -9), (CUBE, 1, 1, None, 9), ((0, 3), 1, 1), ((0, 3), 0, 1, 5, 2)),
    ],
    extreme=[((3, 9), 1, 2, _FAR), ((3, 9), 1, -_FAR, 2**32 + 1, 2)],
)
_NARROWINGS = Plan(
    lambda h, w: [((h + 1, w), 0, 1, h), ((h, w + 3), 1, 2, w)],
    samples=[((2, 3, 7, 19), 2, 1, 5), ((15, 25), -1, -22, 21)],
    usual=[(CUBE, -2, -3, 2), (CUBE, 2, -2, 2)],
    rare=[(CUBE, 1, 0, 4), (CUBE, 0, 2, 0), (CUBE, 1, 4, 0), ((5,), 0, -5, 1), ((0, 3), 1, 1, 2)],
)
_SELECTIONS = Plan(
    lambda h, w: [((2, h, w), 0, 1), ((h, w), 1, w - 1)],
    samples=[((3, 4, 5, 19), 1, 2), ((15, 19, 3), -1, 1)],
    usual=[(CUBE, -2, -3), ((5,), 0, -1)],
    rare=[(CUBE, 0, -4), (CUBE, 2, 0), ((0, 3), 1, 1), ((3, 1, 2), 1, 0), ((300, 9), 0, 257)],
)
_MANY = 35  # pieces
_SIZED_PIECES = Plan(
    lambda h, w: [((h + 1, w), (h, 1)), ((h, w + 3), (w, 1, 2), 1)],
    samples=[((2, 3, 7, 19), (4, 1, 2), 2)],
    usual=[((3, 9, 2), (2, 0, 3, 4), -2), (CUBE, (4,))],
    rare=[(CUBE, (0, 4, 0), 2), ((0, 3), (1, 2), 1), ((0,), (0, 0)), ((_MANY, 2), (1,) * _MANY)],
)
_EVEN_PIECES = Plan(
    lambda h, w: [((h + 1, w), h), ((h, w + 1), w, 1)],
    samples=[((2, 3, 9, 19), 4, 2), *_SIZED_PIECES.samples],
    usual=[(CUBE, 2, -1), (CUBE, 9), _SIZED_PIECES.usual[0]],
    rare=[((_MANY, 2), 1), ((0, 3), 2), ((0, 3), 2, 1), ((0,), 0), *_SIZED_PIECES.rare[:3]],
)
_CHUNKS = Plan(
    lambda h, w: [((2 * h - 1, w), 2), ((h, w), 3, 1)],
    samples=[((2, 3, 10, 19), 3, 2)],
    usual=[((6, 3), 4), ((2, 13, 3), 6, -2)],
    rare=[(CUBE, 1), (CUBE, 2, -1), (CUBE, 9, 1), ((0, 3), 3), ((0, 4), 2, 1), ((SHORT,), _MANY)],
)
_SECTIONS = Plan(
    _CHUNKS.sized,
    samples=[*_CHUNKS.samples, ((2, 3, 7, 19), (4, 5), 2)],
    usual=[*_CHUNKS.usual, ((3, 9), (2, 2, 7), -1)],
    rare=[*_CHUNKS.rare, ((9,), (-7, -2)), ((9,), (0, 4, 12)), ((9,), (6, 2)), (CUBE, ())],
)
_UNBINDINGS = Plan(
    lambda h, w: [((2, h, w),), ((h, w, 2), -1)],
    samples=[((3, 4, 5, 19), 1)],
    usual=[(CUBE, -2), ((5,),)],
    rare=[((1, 3),), ((3, 0),), ((2, _MANY), 1)],
)
_WINDOWS = Plan(
    lambda h, w: [((h + w - 1,), 0, w, 1), ((h, w + 1), 1, 2, 2)],
    samples=[((2, 3, 8, 19), 2, 3, 2), ((9, 35), -1, 5, 3)],
    usual=[((7, 3, 3), 0, 3, 2), ((3, 12), -1, 2, 5)],
    rare=[(CUBE, 1, 4, 9), (CUBE, -2, 1, 1), (CUBE, 0, 0, 1), ((), 0, 1, 1), ((0, 5), 1, 2, 1)],
)
_STRIDINGS = Plan(
    lambda h, w: [((h, w), (w, h), (1, w)), ((h + w + 1,), (h, w), (1, 1), 2)],
    samples=[(BOX, (3, 2, 7, 11), (100, 0, 3, 19)), (BOX, (15, 19), (35, 2), 7)],
    usual=[((3, 3), (2, 2), (1, 2), 1), (CUBE, (3, 3, 2), (0, 17, 5))],
    rare=[(CUBE, (), (), 9), ((), (3,), (0,)), (CUBE, (0, 3), (1, 2)), (CUBE, (1, 4), (99, 1), 0)],
)

OPERATORS = (
    mover("view", sliced, _SLICES, name="slice"),
    mover("view", narrow, _NARROWINGS),
    mover("shape", narrow, _NARROWINGS, name="narrow_copy"),
    mover("view", select, _SELECTIONS),
    mover("view", split, _EVEN_PIECES),
    mover("view", split_with_sizes, _SIZED_PIECES),
    mover("view", chunk, _CHUNKS),
    mover("view", tensor_split, _SECTIONS),
    mover("view", unbind, _UNBINDINGS),
    mover("view", unfold, _WINDOWS),
    mover("view", as_strided, _STRIDINGS, _packed),
)
