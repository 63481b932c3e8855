"""The gated linear unit: one half of a dimension, times the sigmoid of the other."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, deep, laid_out, quick
from opmatrix.opdb.dtypes import FLOATS, Array, DType
from opmatrix.opdb.families.along import BOX, Rows
from opmatrix.opdb.families.sizes import BLOCK_EDGES, LONG, MEDIUM, SHORT, TILE_EDGES
from opmatrix.opdb.families.unary import sigmoid
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.propagated import Propagated, rearranged

_ROWS: Rows = ((5, SHORT), 1)
_MANY: Rows = ((4, MEDIUM), 1)


def glu(input: Any, dim: int = -1) -> Any:
    if not input.ndim or input.shape[dim] % 2:
        raise ValueError("the dimension to halve must have an even size")
    signal = rearranged(input, lambda x: np.split(x, 2, dim)[0])
    gate = rearranged(input, lambda x: np.split(x, 2, dim)[1])
    return signal * sigmoid(gate)


def _infinity_gated_off(input: Array, dim: int) -> Mask:
    """The gate may underflow to zero, and then the product is NaN."""
    signal, gate = np.split(input, 2, dim)
    return np.asarray(np.isinf(signal) & (gate < 0))


def _giving(results: Iterable[Rows], fills: str = "ordinary") -> Iterator[Draft]:
    """The calls whose results have these shapes."""
    for (shape, dim), fill in product(results, fills.split()):
        doubled = list(shape)
        doubled[dim] *= 2
        yield quick(input=Tensor(tuple(doubled), fill), dim=dim)


def _values(dtype: DType) -> Iterator[Draft]:
    yield quick(input=Tensor((4, 6, 10)))
    yield from _giving([(BOX, 0), (BOX, 1), (BOX, -1), (BOX, -3), ((0, 3), 1), ((3, 0), 1)])
    yield from _giving([((1,), 0), ((SHORT, 1), 1), ((SHORT, 35), 0), ((8, 256), 1), ((LONG,), 0)])
    yield from _giving([_ROWS, _MANY], "ordinary ordinary.2 binades.4 ties")
    yield from deep(_giving(((3, size), 1) for size in (*TILE_EDGES, *BLOCK_EDGES)))
    yield from deep(_giving(((2, size, 35), 1) for size in (1, 16, 33, 257)))
    yield from deep(_giving([((LONG, 1), 1), ((1, LONG), 0), ((2, 3, 2, 3, 5), 2)]))


def _extremes(dtype: DType) -> Iterator[Draft]:
    fills = "sprinkled sprinkled.1 binades huge subnormal ordinary.4 ordinary.6 ordinary.9"
    yield from _giving([_ROWS, _MANY], fills)
    yield from deep(_giving([((MEDIUM, 3), 1), ((3, MEDIUM), 0)], fills))


def _layout(dtype: DType) -> Iterator[Draft]:
    shape = (2, 3, 5, 19)
    yield from laid_out(
        dtype,
        *_giving([(shape, 3), (shape, 1)]),
        *deep(_giving([(shape, 0), ((SHORT,), 0), ((SHORT, SHORT), 1), ((SHORT, SHORT), 0)])),
    )


OPERATORS = (
    Operator(
        *("nn.functional.glu", "activation", glu, Propagated(), FLOATS),
        {"values": _values, "extremes": _extremes, "layout": _layout},
        undefined=_infinity_gated_off,
    ),
)
