"""Joining tensors, and rearranging their dimensions."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import permutations

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, full, quick
from opmatrix.opdb.dtypes import ALL, Array, DType, Shape, promote_types
from opmatrix.opdb.families.moving import BOX, CUBE, Plan, axis_of, demand, mover, moving
from opmatrix.opdb.families.sizes import LONG, SHORT
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.opdb.rules.base import EXACT


def cat(tensors: list[Array], dim: int = 0) -> Array:
    """An empty vector joins anything."""
    return np.concatenate([x for x in tensors if x.shape != (0,)] or tensors, dim)


def _pieces(shape: Shape, dim: int, *lengths: int) -> list[Tensor]:
    dim %= len(shape)
    return [Tensor((*shape[:dim], length, *shape[dim + 1 :])) for length in lengths]


def _joins(dtype: DType) -> Iterator[Draft]:
    yield quick(tensors=_pieces((0, 5), 0, 2, 3))
    yield quick(tensors=_pieces((5, 5), 1, 5, 5), dim=1)
    yield quick(tensors=_pieces((3, 4, 5), -2, 3, 0, 1, 6), dim=-2)
    yield quick(tensors=_pieces((3, 4), 1, SHORT, 1, 32, 17), dim=-1)
    yield quick(tensors=_pieces((1,), 0, LONG, 3, SHORT))
    yield quick(tensors=_pieces((3, 4), 0, 3))
    yield full(tensors=_pieces((0, 4), 1, 2, 3), dim=1)
    yield full(tensors=_pieces((3, 4), 1, 0, 2, 0), dim=1)
    yield full(tensors=_pieces((2, 1), 1, *[1, 2, 3] * 44), dim=1)
    yield full(tensors=_pieces((257, 1), 1, 129, 130), dim=1)
    for dim in range(4):
        yield full(tensors=_pieces((2, 3, 4, 8), dim, 4, 8, 3), dim=dim)


def permute(input: Array, dims: Sequence[int]) -> Array:
    return input.transpose(dims)


def _permutations(dtype: DType) -> Iterator[Draft]:
    yield quick(input=Tensor((33, 35)), dims=(1, 0))
    yield quick(input=Tensor((4, 4, 4)), dims=(1, 2, 0))
    yield quick(input=Tensor((2, 3, 4, 5)), dims=(0, -1, 1, -2))
    yield quick(input=Tensor((257, 259)), dims=(1, 0))
    yield quick(input=Tensor(()), dims=())
    yield quick(input=Tensor((0, 3)), dims=(1, 0))
    for dims in permutations(range(3)):
        yield full(input=Tensor((3, 17, 34)), dims=dims)
    yield full(input=Tensor((64, 64)), dims=(1, 0))
    yield full(input=Tensor((SHORT,)), dims=(0,))
    yield full(input=Tensor((2, 1, 3, 1, 4)), dims=(3, 4, 1, 0, 2))
    yield full(input=Tensor((2, 3, 2, 3, 2, 5)), dims=(5, 0, 3, 1, 4, 2))
    yield full(input=Tensor((2, 35, 9, 8)), dims=(0, 2, 3, 1))


def stack(tensors: list[Array], dim: int = 0) -> Array:
    return np.stack(tensors, dim)


def hstack(tensors: list[Array]) -> Array:
    pieces = [np.atleast_1d(x) for x in tensors]
    return cat(pieces, 0 if pieces[0].ndim == 1 else 1)


def vstack(tensors: list[Array]) -> Array:
    return np.vstack(tensors)


def dstack(tensors: list[Array]) -> Array:
    return np.dstack(tensors)


def _of_all_ranks(dtype: DType, arguments: Arguments) -> DType:
    """A 0-d tensor gets its dimensions first, and so counts in full."""
    return reduce(promote_types, (x.dtype for x in arguments.get("tensors", ())), dtype)


def transpose(input: Array, dim0: int, dim1: int) -> Array:
    first, second = axis_of(dim0, input.ndim), axis_of(dim1, input.ndim)
    return input if first == second else input.swapaxes(first, second)


def t(input: Array) -> Array:
    demand(input.ndim <= 2, "input has more than two dimensions")
    return input.T


def movedim(input: Array, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    alike = np.shape(source) == np.shape(destination)
    demand(alike, "source and destination differ in length")
    if input.ndim:
        return np.moveaxis(input, source, destination)
    demand(np.isin((source, destination), (0, -1)).all(), "a dimension is out of range")
    return input


def pixel_shuffle(input: Array, upscale_factor: int) -> Array:
    demand(input.ndim >= 3 and upscale_factor > 0, "it needs three dimensions and a factor above 0")
    *batch, depth, height, width = input.shape
    channels, factor = depth // upscale_factor**2, upscale_factor
    demand(channels * factor**2 == depth, "the factor's square does not divide the channels")
    blocks = input.reshape(*batch, channels, factor, factor, height, width)
    woven = np.moveaxis(blocks, (-4, -3), (-3, -1))
    return woven.reshape(*batch, channels, height * factor, width * factor)


_JOINS = moving(
    _joins,
    quick(tensors=_pieces((2, 3, 5, 19), 1, 3, 2), dim=1),
    full(tensors=_pieces((9, 9), 0, 9, 9)),
    full(tensors=_pieces((9, 9), 1, 9, 4), dim=1),
)
_PERMUTATIONS = moving(
    _permutations,
    quick(input=Tensor((2, 3, 5, 19)), dims=(2, 0, 3, 1)),
    full(input=Tensor((33, 33)), dims=(1, 0)),
)
_MANY = 131  # more tensors than fit in the arguments of one GPU launch
_STACKS = Plan(
    lambda h, w: [([(h, w)] * 2,), ([(h, w)] * 2, -1)],
    samples=[([BOX] * 3, 2)],
    usual=[([(3, 3)] * 3, -2), ([()] * 3,)],
    rare=[
        *(([(2, 3, 4)] * 2, dim) for dim in (-4, 1, 2, 3)),
        *(([(3, 4)], 1), ([(0, 3)] * 2, 1), ([(0,)] * 2,), ([()] * 2, -1), ([(9,)] * _MANY, 1)),
    ],
)
_SIDE_BY_SIDE = Plan(
    lambda h, w: [([(h, w), (h, 3)],)],
    samples=[([BOX, (2, 1, 5, 19)],)],
    usual=[([(SHORT,), (), (3,)],), ([CUBE, CUBE],)],
    rare=[([(3, 2), (3, 0), (3, 1)],), ([(0,), (2,)],), ([()],), ([(9, 1)] * _MANY,)],
)
_ON_TOP = Plan(
    lambda h, w: [([(h, w), (1, w)],)],
    samples=[([BOX, (1, 3, 5, 19)],)],
    usual=[([(SHORT,), (2, SHORT), (SHORT,)],), ([CUBE, CUBE],)],
    rare=[([(2, 3), (0, 3), (1, 3)],), ([(0,), (0,)],), ([(), ()],), ([(9,)] * _MANY,)],
)
_BEHIND = Plan(
    lambda h, w: [([(h, w), (h, w)],)],
    samples=[([BOX, (2, 3, 1, 19)],)],
    usual=[([(5,)] * 3,), ([(3, 4, SHORT), (3, 4), (3, 4, 2)],)],
    rare=[([(2, 3, 0), (2, 3, 2)],), ([(0,), (0,)],), ([(), ()],), ([(9,)] * _MANY,)],
)
_EXCHANGES = Plan(
    lambda h, w: [((h, w), 0, 1)],
    samples=[(BOX, 1, -1), ((2, 33, 35), -2, -1)],
    usual=[(CUBE, 2, 0), ((3, 33, 35), -1, -2)],
    rare=[(CUBE, 0, 1), (CUBE, 1, -2), (BOX, 1, 2), ((), 0, -1), ((5,), 0, 0), ((0, 3), 1, 0)],
)
_MATRICES = Plan(
    lambda h, w: [((h, w),)],
    samples=[((33, 35),)],
    usual=[((4, 4),), ((SHORT,),)],
    rare=[((),), ((0, 3),), ((1, 5),)],
)
_MOVES = Plan(
    lambda h, w: [((h, w), 0, 1)],
    samples=[(BOX, 1, -1), (BOX, (0, 3), (2, 0))],
    usual=[(CUBE, 0, 2), ((3, 3, 3, 3), (-1, 0), (1, 2))],
    rare=[
        *((CUBE, -1, 0), (CUBE, 1, 1), (CUBE, (0, 1, 2), (1, 2, 0)), (CUBE, (), ())),
        *(((), 0, -1), ((0, 3, 2), 0, 2), ((2, 3, 2, 3, 5), (4, 1), (0, -1))),
    ],
)
_SHUFFLES = Plan(
    lambda h, w: [((4, (h + 1) // 2, (w + 1) // 2), 2)],
    samples=[((2, 8, 5, 7), 2)],
    usual=[((2, 18, 3, 4), 3)],
    rare=[((2, 3, 4, 5), 1), ((2, 2, 32, 2, 3), 4), ((1, 132, 2, 3), 2), ((0, 4, 2, 3), 2)],
)

OPERATORS = (
    Operator("cat", "shape", cat, EXACT, ALL, _JOINS, aliases=("concat", "concatenate")),
    Operator("permute", "view", permute, EXACT, ALL, _PERMUTATIONS),
    mover("shape", stack, _STACKS),
    mover("shape", hstack, _SIDE_BY_SIDE, promote=_of_all_ranks),
    mover("shape", vstack, _ON_TOP, promote=_of_all_ranks, aliases=("row_stack",)),
    mover("shape", dstack, _BEHIND, promote=_of_all_ranks),
    mover("shape", pixel_shuffle, _SHUFFLES, name="nn.functional.pixel_shuffle"),
    mover("view", transpose, _EXCHANGES, aliases=("swapaxes", "swapdims")),
    mover("view", t, _MATRICES),
    mover("view", movedim, _MOVES, aliases=("moveaxis",)),
)
