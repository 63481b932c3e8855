"""Reading at given indices."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, full, quick, refilled
from opmatrix.opdb.dtypes import ALL, Array, DType
from opmatrix.opdb.families.addressing import (
    SAMPLES,
    Access,
    accesses,
    addresses,
    checked,
    flat_index,
    index_along,
)
from opmatrix.opdb.families.moving import moving
from opmatrix.opdb.families.sizes import LONG, SHORT
from opmatrix.opdb.operator import Generator, Operator
from opmatrix.opdb.rules.base import EXACT


def gather(input: Array, dim: int, index: Array) -> Array:
    return np.atleast_1d(input)[addresses(input, dim, index)].reshape(index.shape)


def index_select(input: Array, dim: int, index: Array) -> Array:
    rows = np.atleast_1d(input)
    taken = rows.take(checked(index, rows.shape[dim]).reshape(index.shape[:1] or 1), dim)
    return taken if input.ndim else taken.reshape(())


def take(input: Array, index: Array) -> Array:
    return input.reshape(-1)[checked(index, input.size, from_end=True)]


def take_along_dim(input: Array, indices: Array, dim: int | None = None) -> Array:
    """Off `dim` the two broadcast. Without one, both are flattened."""
    if dim is None:
        return input.reshape(-1)[checked(indices, input.size).reshape(-1)]
    return np.take_along_axis(input, checked(indices, input.shape[dim], from_end=True), dim)


def _reads(access: Access, quick: bool = True) -> Draft:
    shape, dim, _ = access
    return Draft({"input": Tensor(shape), "dim": dim, "index": index_along(access)}, quick)


def _selects(access: Access, quick: bool = True) -> Draft:
    shape, dim, index = access
    return _reads((shape, dim, index and (index[dim],)), quick)


def _takes(access: Access, quick: bool = True) -> Draft:
    return Draft({"input": Tensor(access[0]), "index": flat_index(access)}, quick)


def _takes_along(access: Access, quick: bool = True) -> Draft:
    shape, dim, index = access
    if not shape:
        return Draft({"input": Tensor(()), "indices": index_along(access)}, quick)
    sizes = list(shape)
    sizes[dim] = index[dim]
    indices = index_along((shape, dim, tuple(sizes)))
    return Draft({"input": Tensor(shape), "indices": indices, "dim": dim}, quick)


def _readings(draft_of: Callable[..., Draft], own: Generator, dtype: DType) -> Iterator[Draft]:
    yield from (draft_of(*access) for access in accesses())
    # Indices that are all different invite shortcuts.
    yield refilled(draft_of(((SHORT,), 0, (SHORT,))), index="scrambled", indices="scrambled")
    yield from own(dtype)


def _broadcast_and_flat(dtype: DType) -> Iterator[Draft]:
    yield quick(input=Tensor((5, 7)), indices=Tensor((5, 9), "around.7"), dim=1)
    yield quick(input=Tensor((4, 1, 6)), indices=Tensor((1, 5, 7), "below.6"), dim=-1)
    yield quick(input=Tensor((5, 7)), indices=Tensor((5, 9), "below.35"))
    yield full(input=Tensor((5, 7)), indices=Tensor((3, 1), "below.5"), dim=0)
    yield full(input=Tensor((2, LONG)), indices=Tensor((SHORT,), f"below.{2 * LONG}"))


def _operator(
    reference: Callable[..., Array],
    draft_of: Callable[..., Draft],
    own: Generator = lambda dtype: (),
    *more: Draft,
) -> Operator:
    samples = [draft_of(*sample) for sample in SAMPLES]
    generators = moving(partial(_readings, draft_of, own), *samples, *more)
    return Operator(reference.__name__, "index", reference, EXACT, ALL, generators)


_FLATTENED = full(input=Tensor((5, 7)), indices=Tensor((4, 9), "below.35"))

OPERATORS = (
    _operator(gather, _reads),
    _operator(index_select, _selects),
    _operator(take, _takes),
    _operator(take_along_dim, _takes_along, _broadcast_and_flat, _FLATTENED),
)
