"""Binary search in sorted rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, laid_out
from opmatrix.opdb.dtypes import INT64, REAL_NUMBERS, Array, DType, Shape, is_inexact
from opmatrix.opdb.families.sizes import BLOCK_EDGES, LONG, MEDIUM, SHORT, TILE_EDGES
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.base import Exact

_NEARLY_EMPTY: tuple[tuple[Shape, Shape], ...] = (
    *(((0,), (3,)), ((3, 0), (3, 2))),
    *(((5,), (0, 3)), ((5,), ())),
)


def _in_order(sorted_sequence: Array, sorter: Array | None) -> Array:
    if sorter is None:
        return sorted_sequence
    if sorter.shape != sorted_sequence.shape or (sorter < 0).any():
        raise ValueError("sorter must have the sequence's shape, and hold indices into it")
    return np.take_along_axis(sorted_sequence, sorter, -1)


def searchsorted(
    sorted_sequence: Array,
    values: Array,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Array | None = None,
) -> Array:
    if side not in (None, "left", "right") or (right and side == "left"):
        raise ValueError("side is 'left' or 'right', and must agree with right")
    batch = sorted_sequence.shape[:-1]
    if not sorted_sequence.ndim or (batch and values.shape[:-1] != batch):
        raise ValueError("a sequence is a vector, or has a row for each row of values")
    rows, found = _in_order(sorted_sequence, sorter), np.empty(values.shape, INT64)
    for at in np.ndindex(*batch):
        found[at] = rows[at].searchsorted(
            values[at], "right" if right or side == "right" else "left"
        )
    return found.astype(np.int32) if out_int32 else found


def _unordered(sorted_sequence: Array, values: Array, sorter: Array | None, **others: Any) -> Any:
    """PyTorch asks for rows that increase, and gives NaN no place in them."""
    rows = _in_order(sorted_sequence, sorter)
    spoiled: Any = np.isnan(rows).any(-1) | (rows[..., 1:] < rows[..., :-1]).any(-1)
    return np.isnan(values) | (spoiled[..., None] if rows.ndim > 1 else spoiled)


def _searches(
    sequence: Shape, values: Shape, fill: str, quick: bool = True, **options: Any
) -> Iterator[Draft]:
    """From both sides. Values in the shape of the sequence are its own elements."""
    rows = Tensor(sequence, f"sorted-{fill}", len(sequence) - 1)
    sought = rows if values == sequence else Tensor(values, fill)
    call = {"sorted_sequence": rows, "values": sought, **options}
    yield from (Draft(call, quick), Draft({**call, "right": True}, quick))


def _through_sorter(shape: Shape, values: Shape, quick: bool = True, **options: Any) -> Draft:
    axis = len(shape) - 1
    call = {
        "sorted_sequence": Tensor(shape, "shuffled-halves", axis),
        "values": Tensor(values, "halves"),
        "sorter": Tensor(shape, "unshuffling", axis),
    }
    return Draft({**call, **options}, quick)


def _values(dtype: DType) -> Iterator[Draft]:
    for sequence, values in (((17,), (9, 17)), ((2, 3, SHORT), (2, 3, 35)), ((MEDIUM,), (MEDIUM,))):
        yield from _searches(sequence, values, "halves")
        yield from _searches(sequence, values, "ordinary")
    yield from _searches((LONG,), (MEDIUM,), "halves", out_int32=True)
    yield from _searches((17,), (LONG,), "ordinary")
    rows, sought = Tensor((17,), "sorted-halves"), Tensor((9, 17), "halves")
    for options in ({"side": "right"}, {"side": "left"}, {"values": 3}):
        yield Draft({"sorted_sequence": rows, "values": sought, **options}, quick=True)
    yield _through_sorter((3, SHORT), (3, 35))
    yield _through_sorter((17,), (9, 17), side="right", out_int32=True)

    yield _through_sorter((LONG,), (MEDIUM,), False, right=True)
    yield from _searches((LONG,), (LONG,), "binades", False)
    yield from _searches((MEDIUM, 2), (MEDIUM, 3), "ordinary", False)
    for shapes in _NEARLY_EMPTY:
        yield from _searches(*shapes, "ordinary", False)
    for length in (*TILE_EDGES, *BLOCK_EDGES[:5]):
        yield from _searches((2, length), (2, length), "binades", False)


def _extremes(dtype: DType) -> Iterator[Draft]:
    fills = "special binades offset offset.80" + " subnormal offset.95" * is_inexact(dtype)
    for fill in fills.split():
        yield from _searches((2, 3, SHORT), (2, 3, 35), fill)
        yield from _searches((MEDIUM,), (MEDIUM,), fill, False)
    yield from _searches((SHORT,), (9, 17), "special")


def _layout(dtype: DType) -> Iterator[Draft]:
    batched, _ = _searches((2, 3, 5, 19), (2, 3, 5, 7), "halves")
    _, shared = _searches((SHORT,), (9, 17), "halves")
    return laid_out(dtype, batched, shared, _through_sorter((5, 19), (5, 7)))


OPERATORS = (
    Operator(
        *("searchsorted", "sort", searchsorted, Exact(undefined=_unordered), REAL_NUMBERS),
        {"values": _values, "extremes": _extremes, "layout": _layout},
    ),
)
