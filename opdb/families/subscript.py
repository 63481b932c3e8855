"""`input[indices]`.

PyTorch applies integers, slices and None first, and tensors then. So unlike in NumPy, an integer
or an Ellipsis that stands for nothing does not move the tensors' dimensions to the front.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from opmatrix.opdb.calls import Subscript
from opmatrix.opdb.drafts import Draft, Tensor, full, quick
from opmatrix.opdb.dtypes import ALL, BOOL, UINT8, Array, DType, Shape
from opmatrix.opdb.families.embedding_cases import INT32
from opmatrix.opdb.families.moving import demand, moving
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT, TILE_EDGES
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.base import EXACT

_ALL = slice(None)


def entries_of(indices: Subscript) -> list[Any]:
    """With each mask as an array of bool, and each 0-d tensor of integers as a number."""

    def plain(entry: Any) -> Any:
        if isinstance(entry, bool | np.ndarray):
            entry = np.asarray(entry)
            if entry.dtype in (BOOL, UINT8):
                return entry.astype(BOOL)
            wide_enough = entry.itemsize >= 4 or not entry.ndim
            demand(entry.dtype.kind == "i" and wide_enough, "an index is int32, int64 or a mask")
            return entry if entry.ndim else int(entry)
        known = entry is None or entry is ... or isinstance(entry, int | slice)
        demand(known, "an index is an integer, a slice, None, an Ellipsis or a tensor")
        return entry

    return [plain(entry) for entry in (indices if isinstance(indices, tuple) else [indices])]


def _is_mask(entry: Any) -> bool:
    return isinstance(entry, np.ndarray) and entry.dtype == BOOL


def dims_named(ndim: int, indices: Subscript) -> list[int]:
    """How many of the input's dimensions each entry stands for."""
    entries = entries_of(indices)
    counts = [x.ndim if _is_mask(x) else int(x is not None and x is not ...) for x in entries]
    demand(sum(counts) <= ndim, "there are more indices than dimensions")
    return [ndim - sum(counts) if x is ... else n for x, n in zip(entries, counts, strict=True)]


def staged(input: Array, indices: Subscript) -> tuple[Array, list[Any]]:
    """The view that the first stage gives, and for its leading dimensions a tensor or `:` each."""
    view, later = input, list[Any]()
    for entry, count in zip(entries_of(indices), dims_named(input.ndim, indices), strict=True):
        before = (_ALL,) * len(later)
        if entry is ...:
            later += [_ALL] * count
        elif not isinstance(entry, np.ndarray):
            backwards = isinstance(entry, slice) and entry.step is not None and entry.step < 1
            demand(not backwards, "a step must be positive")
            view = view[(*before, entry, ...)]
            later += [] if isinstance(entry, int) else [_ALL]
        elif _is_mask(entry):
            view, mask = (view, entry) if entry.ndim else (view[(*before, None)], entry[None])
            demand(view.shape[len(before) :][: mask.ndim] == mask.shape, "a mask does not fit")
            later += np.nonzero(mask)
        else:
            later.append(entry)
    return view, later[: view.ndim]


def __getitem__(input: Array, indices: Subscript) -> Array:
    view, later = staged(input, indices)
    if not view.size:  # PyTorch reads nothing, and then checks no index
        later = [x if x is _ALL else x * 0 for x in later]
    return view[(*later, ...)]


def _places(shape: Shape, size: int, dtype: DType | None = None) -> Tensor:
    return Tensor(shape, f"around.{size}", dtype=dtype)


def _mask(*shape: int, fill: str = "below.2", dtype: DType = BOOL) -> Tensor:
    return Tensor(shape, fill, dtype=dtype)


_BOX, _CUBE = (3, 4, 5), (4, 4, 4, 4)
_S: Any = np.s_
_BASIC: list[Any] = [
    *(1, -1, _S[1:], _S[::2], None, ..., (), (2, -3, 4), _S[:, 1], _S[..., -2]),
    *(_S[1:, :-1, 1:4], _S[::2, 1::2, ::3], _S[-2:, -9:9, 1:-1:2], _S[None, 1, ..., None]),
    *(_S[:, None, 1:3], _S[0, ..., 1::2], _S[:, 3:1], _S[:, :, ::9], _S[:, :, :, ...]),
]
_PAIR = _places((3,), 4)
# On a cube, dimensions in the wrong order have the right shape.
_ADVANCED: list[tuple[Shape, Any]] = [
    (_BOX, _places((6,), 3)),
    (_BOX, _places((2, 3), 3, INT32)),
    (_BOX, _places((), 3)),
    (_BOX, (..., _places((2, 3), 5))),
    (_BOX, (_places((3, 1), 3), _places((2,), 4))),
    (_BOX, (_places((6,), 3), _places((6,), 4), _places((6,), 5))),
    (_BOX, (_S[1:], _PAIR, _places((3,), 5))),
    (_BOX, (_places((4,), 3), _ALL, _places((4,), 5))),
    (_BOX, (_places((3,), 3), None, _PAIR)),
    (_BOX, (1, _ALL, _places((4,), 5))),
    (_BOX, (_ALL, _PAIR, ..., _places((3,), 5))),
    (_BOX, (_ALL, _PAIR, -1)),
    (_BOX, (_S[::2], _places((0,), 4))),
    (_BOX, _mask(3)),
    (_BOX, _mask(*_BOX)),
    (_BOX, (_ALL, _mask(4, 5))),
    (_BOX, (_mask(3, 4), _S[1::2])),
    (_BOX, (..., _mask(5, dtype=UINT8))),
    (_BOX, (_mask(3), _ALL, _places((2, 1), 5))),
    (_BOX, (None, -1, _mask(4), _S[:3])),
    (_BOX, _mask(3, 4, fill="zeros")),
    *((_BOX, (_ALL, truth)) for truth in (True, False, _mask(fill="constant.10"))),
    (_CUBE, (_ALL, _places((4,), 4), _ALL, _places((4,), 4))),
    (_CUBE, (_ALL, _places((4,), 4), _places((4,), 4))),
    *(((), entry) for entry in (..., None, ())),
    ((0, 4), (_ALL, _PAIR)),
]
_LARGE: list[tuple[Shape, Any]] = [
    ((257, 259), _places((259,), 257)),
    ((257, 259), _mask(257, 259)),
    ((5, SHORT), _S[1:, 1:]),
    ((5, SHORT), (_ALL, _places((SHORT,), SHORT))),
    ((LONG,), _places((MEDIUM,), LONG)),
    ((LONG,), _S[3::7]),
]


def _subscripts(dtype: DType) -> Iterator[Draft]:
    for shape, indices in (*((_BOX, x) for x in _BASIC), *_ADVANCED, *_LARGE):
        yield quick(input=Tensor(shape), indices=indices)
    # Indices that are all different invite shortcuts.
    yield quick(input=Tensor((SHORT,)), indices=Tensor((SHORT,), "scrambled"))
    yield full(input=Tensor((2 * LONG,)), indices=_places((SHORT,), 2 * LONG))
    yield full(input=Tensor((LONG,)), indices=_mask(LONG, fill="constant.10"))
    yield full(input=Tensor(_BOX), indices=_S[-(2**62) : 2**62, :: 2**40])
    for size in TILE_EDGES:
        yield full(input=Tensor((5, size)), indices=_places((7,), 5))
        yield full(input=Tensor((3, 2 * size)), indices=_S[:, 1::2])


def _invalid(dtype: DType) -> Iterator[Draft]:
    refused: list[Any] = [3, -4, (0, 0, 0, 0), _S[::-1], _S[::0], _mask(4), (_ALL, _mask(4, 4))]
    refused += [(_places((2,), 3), _PAIR), Tensor((3,), "below.4"), Tensor((3,), "constant.-40")]
    return (quick(input=Tensor(_BOX), indices=indices) for indices in refused)


_LAID = Tensor((2, 3, 5, 19))
_GENERATORS = moving(
    _subscripts,
    quick(input=_LAID, indices=(_ALL, _places((4, 3), 3), _places((3,), 5))),
    quick(input=_LAID, indices=_S[..., 1:, ::2]),
    full(input=_LAID, indices=(..., _mask(5, 19))),
)

OPERATORS = (
    Operator(
        *("__getitem__", "index", __getitem__, EXACT, ALL, _GENERATORS),
        aliases=("index",),
        invalid=_invalid,
    ),
)
