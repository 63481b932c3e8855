"""The ways in which one logical array can lie in memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opmatrix.opdb.dtypes import BOOL, Array, Shape, is_inexact

CONTIGUOUS = "contiguous"
# Views that PyTorch marks with a bit and resolves on reading. Other libraries have no such thing.
LAZY_VIEWS = {"conjugate": np.conjugate, "negated": np.negative}


@dataclass(frozen=True)
class Strided:
    """An array as a kernel meets it. Strides and offset count elements of the flat `storage`."""

    storage: Array
    shape: Shape
    strides: Shape
    offset: int
    layout: str

    def view(self) -> Array:
        """The stored elements, without a copy, and before any lazy conjugation or negation."""
        strides = [stride * self.storage.itemsize for stride in self.strides]
        # `as_strided` goes through the array interface, which cannot describe bfloat16.
        raw = self.storage[self.offset :].view(f"V{self.storage.itemsize}")
        return as_strided(raw, self.shape, strides).view(self.storage.dtype)


def _packed(shape: Sequence[int], slowest_first: Sequence[int] | None = None) -> Shape:
    order = range(len(shape)) if slowest_first is None else slowest_first
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * max(shape[axis], 1)
    return tuple(strides)


def _transposed(shape: Shape) -> tuple[Shape, int]:
    return _packed(shape, range(len(shape))[::-1]), 0


def _channels_last(shape: Shape) -> tuple[Shape, int]:
    axes = list(range(len(shape)))
    return _packed(shape, [*axes[:1], *axes[2:], *axes[1:2]]), 0


def _sliced(shape: Shape) -> tuple[Shape, int]:
    return tuple(2 * stride for stride in _packed([2 * size + 1 for size in shape])), 3


def _padded(shape: Shape) -> tuple[Shape, int]:
    return _packed([size + 3 for size in shape]), 0


def _expanded(shape: Shape) -> tuple[Shape, int]:
    return (0, *_packed(shape[1:]))[: len(shape)], 0


_ADDRESSING: dict[str, Callable[[Shape], tuple[Shape, int]]] = {
    CONTIGUOUS: lambda shape: (_packed(shape), 0),
    "transposed": _transposed,
    "sliced": _sliced,
    "padded": _padded,
    "expanded": _expanded,
    "overlapping": lambda shape: ((1,) * len(shape), 0),
    "misaligned": lambda shape: (_packed(shape), 1),
    "channels-last": _channels_last,
}
LAYOUTS = (*_ADDRESSING, *LAZY_VIEWS)


def place(array: Array, layout: str = CONTIGUOUS) -> Strided:
    """Lay `array` out. The gaps hold NaN or a large integer, so that reading one shows."""
    if layout in LAZY_VIEWS:
        array = np.asarray(LAZY_VIEWS[layout](array))
    if layout == CONTIGUOUS or layout in LAZY_VIEWS or not array.size:
        return Strided(array.reshape(-1), array.shape, _packed(array.shape), 0, layout)
    strides, offset = _ADDRESSING[layout](array.shape)
    span = 1 + sum((size - 1) * stride for size, stride in zip(array.shape, strides, strict=True))
    # Never shorter than the packed array: a kernel that ignores strides is wrong, but in bounds.
    storage = np.full(offset + max(span, array.size), _poison(array), array.dtype)
    placed = Strided(storage, array.shape, strides, offset, layout)
    placed.view()[...] = array
    return placed


def conform(array: Array, layout: str) -> Array:
    """The values that `array` has once laid out: elements that share an address become equal."""
    if layout not in ("expanded", "overlapping") or not array.size:
        return array
    return array.reshape(-1)[_first_at_each_address(array.shape, layout)].reshape(array.shape)


@lru_cache(16)
def _first_at_each_address(shape: Shape, layout: str) -> Array:
    strides, _ = _ADDRESSING[layout](shape)
    addresses = np.tensordot(np.array(strides, np.int64), np.indices(shape), 1).reshape(-1)
    _, first, sharing = np.unique(addresses, return_index=True, return_inverse=True)
    return np.asarray(first[sharing])


def _poison(array: Array) -> float:
    if is_inexact(array.dtype):
        return math.nan
    return 1 if array.dtype == BOOL else np.iinfo(array.dtype).max // 3
