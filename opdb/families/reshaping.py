"""The same elements in another shape or type, and broadcasting. Aliasing is not judged here."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.dtypes import BOOL, COMPLEXES, FLOAT32, FLOAT64, Array, DType, Shape
from opmatrix.opdb.families.moving import BOX, CUBE, Plan, axes_of, axis_of, demand, mover
from opmatrix.opdb.families.sizes import SHORT
from opmatrix.opdb.formats import from_parts
from opmatrix.opdb.layouts import place
from opmatrix.opdb.operator import Arguments, Spread, Template


def clone(input: Array) -> Array:
    return input


def reshape(input: Array, shape: Sequence[int]) -> Array:
    demand(min(shape, default=0) >= -1, "a size is below -1")
    return input.reshape(shape)


def view(input: Array, size: Sequence[int]) -> Array:
    demand(isinstance(size, Sequence), "opmatrix has the view in another shape, not another dtype")
    return reshape(input, size)


def reshape_as(input: Array, other: Template) -> Array:
    return input.reshape(other.shape)


def _needs_no_copy(layout: str, arguments: Arguments) -> bool:
    """A view exists where the addresses step evenly along each of the new dimensions."""
    shape = arguments["size"] if "size" in arguments else arguments["other"].shape
    placed = place(np.zeros(arguments["input"].shape), layout)
    addresses = replace(placed, storage=np.arange(placed.storage.size)).view().reshape(shape)
    steps = (np.diff(addresses, axis=axis) for axis in range(addresses.ndim))
    return all(not step.size or np.ptp(step) == 0 for step in steps)


def ravel(input: Array) -> Array:
    return input.reshape(-1)


def flatten(input: Array, start_dim: int = 0, end_dim: int = -1) -> Array:
    start, stop = axis_of(start_dim, input.ndim), axis_of(end_dim, input.ndim) + 1
    demand(start < stop, "start_dim comes after end_dim")
    shape = input.shape
    return input.reshape(*shape[:start], math.prod(shape[start:stop]), *shape[stop:])


def squeeze(input: Array, dim: int | Sequence[int] | None = None) -> Array:
    """A dimension that is named stays if its size is not 1."""
    named = range(input.ndim) if dim is None else axes_of(dim, input.ndim)
    return input.reshape([n for axis, n in enumerate(input.shape) if n != 1 or axis not in named])


def unsqueeze(input: Array, dim: int) -> Array:
    return np.expand_dims(input, axis_of(dim, input.ndim + 1))


def expand(input: Array, size: Sequence[int]) -> Array:
    """-1 keeps the size of a dimension that the input has."""
    demand(len(size) >= input.ndim, "there are fewer sizes than dimensions")
    own = (-1,) * (len(size) - input.ndim) + input.shape
    return np.broadcast_to(input, [x if n == -1 else n for n, x in zip(size, own, strict=True)])


def expand_as(input: Array, other: Template) -> Array:
    return expand(input, other.shape)


def broadcast_tensors(tensors: Spread) -> tuple[Array, ...]:
    return tuple(np.broadcast_arrays(*tensors))


def meshgrid(tensors: Spread, indexing: str | None = None) -> tuple[Array, ...]:
    demand(all(x.ndim <= 1 for x in tensors), "a tensor has more than one dimension")
    demand(indexing in (None, "ij", "xy"), "indexing is 'ij' or 'xy'")
    return tuple(np.meshgrid(*tensors, indexing="xy" if indexing == "xy" else "ij", copy=False))


def _shared(dtype: DType, arguments: Arguments) -> DType:
    """Nothing is promoted, and a problem has one dtype."""
    same = all(x.dtype == dtype for x in arguments.get("tensors", ()))
    demand(same, "opmatrix has it for tensors of one dtype")
    return dtype


def real(input: Array) -> Array:
    return input.real


def imag(input: Array) -> Array:
    return input.imag


def view_as_real(input: Array) -> Array:
    return np.stack([input.real, input.imag], -1)


def view_as_complex(input: Array) -> Array:
    demand(input.shape[-1:] == (2,), "the last dimension must have size 2")
    return from_parts(input[..., 0], input[..., 1])


def _not_conjugate(layout: str, arguments: Arguments) -> bool:
    return layout != "conjugate"


def _in_aligned_pairs(layout: str, arguments: Arguments) -> bool:
    placed = place(np.zeros(arguments["input"].shape), layout)
    *outer, inner = placed.strides
    return inner == 1 and not any(step % 2 for step in (*outer, placed.offset))


def _like(shape: Shape, dtype: DType | None = None) -> Tensor:
    """Neither its values nor its dtype may reach the result."""
    return Tensor(shape, "holes", dtype=dtype)


_COPIES = Plan(lambda h, w: [((h, w),)], samples=[(BOX,)], usual=[((),), ((3, 0),)])
_PAIRS = Plan(
    lambda h, w: [((h, w, 2),)],
    samples=[((*BOX, 2),)],
    usual=[((2,),), ((2, 2),)],
    rare=[((0, 2),), ((3, 1, 2),)],
)
# Dimensions can be split in any layout, but merged only in some.
_REGROUPED = [((2, 6, 5, 19), (2, 3, 2, 5, 1, 19)), (BOX, (2, 3, 95)), (BOX, (19, 30))]
_SHAPES = Plan(
    lambda h, w: [((h, w), (-1, h))],
    samples=[*_REGROUPED, ((36,), (4, -1))],
    usual=[((2, 3, 4), (4, -1, 2)), ((1, 1), ())],
    rare=[((), (1, -1)), ((), ()), ((0, 3), (2, 0, 5)), ((3, 0), (-1, 2)), (CUBE, (-1,))],
)
_SHAPES_OF_OTHERS = Plan(
    lambda h, w: [((h, w), _like((w, h)))],
    samples=[(shape, _like(other)) for shape, other in _REGROUPED],
    usual=[((2, 3, 4), _like((4, 6), FLOAT64)), ((1, 1), _like(()))],
    rare=[((), _like((1, 1), FLOAT64)), ((0, 3), _like((2, 0))), (CUBE, _like((64,), BOOL))],
)
_FLATTENINGS = Plan(
    lambda h, w: [((h, w),)],
    samples=[(BOX, 1, 2), (BOX, 1)],
    usual=[(BOX, -3, -2), ((),)],
    rare=[(BOX, 0, 1), (BOX, 2, 2), (BOX, -1), ((2, 0, 3), 1), ((0, 2, 3), 1), ((), -1, 0)],
)
_UNITS = (1, 3, 1, 5, 1)
_SQUEEZES = Plan(
    lambda h, w: [((h, 1, w),)],
    samples=[((1, 15, 1, 19), 2), ((15, 1, 19, 1),)],
    usual=[(_UNITS, -1), (_UNITS, 1), (_UNITS, (0, 1, -3))],
    rare=[(_UNITS, 0), (_UNITS, (4, 0)), (_UNITS, ()), ((1, 1),), ((), 0), ((),), ((0, 1),)],
)
_UNSQUEEZES = Plan(
    lambda h, w: [((h, w), 1)],
    samples=[(BOX, 2)],
    usual=[((2, 3), -1), ((), 0)],
    rare=[*(((2, 3), dim) for dim in (-3, -2, 0, 2)), ((), -1), ((0, 3), 1)],
)
_EXPANSIONS = Plan(
    lambda h, w: [((h, 1), (h, w)), ((w,), (h, w))],
    samples=[((3, 1, 5, 19), (2, 3, 2, 5, 19)), ((9, 35, 1), (-1, -1, 3))],
    usual=[((4, 1, 4), (2, -1, 4, -1)), ((), (2, 3))],
    rare=[((1, 3), (0, 3)), ((0, 1), (-1, 4)), ((), ()), (CUBE, CUBE), ((1, 3, 1), (2, 3, 4))],
)
_EXPANSIONS_TO_OTHERS = Plan(
    lambda h, w: [((h, 1), _like((h, w))), ((w,), _like((h, w)))],
    samples=[((3, 1, 5, 19), _like((2, 3, 2, 5, 19)))],
    usual=[((4, 1, 4), _like((2, *CUBE), FLOAT64)), ((), _like((2, 3), BOOL))],
    rare=[((1, 3), _like((0, 3))), ((), _like(())), ((), _like((3,), FLOAT64))],
)
_BROADCASTS = Plan(
    lambda h, w: [([(h, 1), (w,)],)],
    samples=[([(3, 1, 5, 19), (2, 5, 1)],)],
    usual=[([(4, 1), (4, 1, 1), (), (4,)],), ([(2, 3)],)],
    rare=[([(1, 3), (0, 1)],), ([(), ()],), ([CUBE, CUBE],)],
)
_GRIDS = Plan(
    lambda h, w: [([(h,), (w,)], "ij")],
    samples=[([(SHORT,), (35,)], "xy")],
    usual=[([(4,)] * 3, "xy"), ([(3,), (3,)],)],
    rare=[
        *(([(2,), (), (3,), (4,)], indexing) for indexing in ("ij", "xy")),
        *(([(5,)], "xy"), ([()], "ij"), ([(0,), (3,)], "xy")),
    ],
)

OPERATORS = (
    mover("shape", clone, _COPIES),
    mover("shape", clone, _COPIES, name="contiguous"),
    mover("view", reshape, _SHAPES),
    mover("view", reshape_as, _SHAPES_OF_OTHERS),
    mover("view", view, _SHAPES, _needs_no_copy, aliases=("_unsafe_view",)),
    mover("view", reshape_as, _SHAPES_OF_OTHERS, _needs_no_copy, name="view_as"),
    mover("view", ravel, _COPIES),
    mover("view", flatten, _FLATTENINGS),
    mover("view", squeeze, _SQUEEZES),
    mover("view", unsqueeze, _UNSQUEEZES),
    mover("view", expand, _EXPANSIONS),
    mover("view", expand, _EXPANSIONS, name="broadcast_to"),
    mover("view", expand_as, _EXPANSIONS_TO_OTHERS),
    mover("view", broadcast_tensors, _BROADCASTS, promote=_shared),
    mover("view", meshgrid, _GRIDS, promote=_shared),
    mover("view", real, _COPIES),
    mover("view", imag, _COPIES, dtypes=COMPLEXES),
    mover("view", view_as_real, _COPIES, _not_conjugate, dtypes=COMPLEXES),
    mover("view", view_as_complex, _PAIRS, _in_aligned_pairs, dtypes=(FLOAT32, FLOAT64)),
)
