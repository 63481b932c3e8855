"""Device memory, and strided views of it. Nothing here touches an element."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.lib.array_utils import normalize_axis_index

from opmatrix.opdb.dtypes import Array, DType, Shape

BAND = 2048  # bytes on each side of a buffer's contents: a workgroup's worth of texels


def expect(holds: object, complaint: str) -> None:
    if not holds:
        raise ValueError(complaint)


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(eq=False)
class Buffer:
    """An operand mirrors the bytes of the caller's `host` memory. Shaders fill any other."""

    name: str
    dtype: DType
    nbytes: int
    host: Array | None = None
    updated: bool = False  # an operand that the operator is meant to write to
    writer: str = ""  # the last shader to do so
    handle: Any = None

    @property
    def extent(self) -> int:
        """With its guard bands, in whole texels."""
        return 2 * BAND + -(-self.nbytes // 16) * 16


@dataclass(frozen=True)
class Tensor:
    """With four `lanes` an element is a texel, and the strides and the offset count texels."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0
    lanes: int = 1

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        axes = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return not self.size or all(size == 1 or own == dense for size, own, dense in axes)

    def axis(self, dim: int) -> int:
        """As in PyTorch, a 0-d tensor has the dimensions 0 and -1."""
        return int(normalize_axis_index(dim, self.ndim or 1))

    def axes(self, dims: int | Sequence[int]) -> Shape:
        found = tuple(map(self.axis, dims if isinstance(dims, Sequence) else [dims]))
        expect(len(set(found)) == len(found), f"a dimension is repeated in {dims}")
        return found if self.ndim else ()

    def reshaped(self, *shape: int) -> Self:
        assert self.is_dense and math.prod(shape) == self.size
        return replace(self, shape=shape, strides=dense_strides(shape))

    def permuted(self, *axes: int) -> Self:
        """Leaving an axis out takes its first element."""
        shape, strides = (tuple(of[axis] for axis in axes) for of in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def swapped(self, first: int, second: int) -> Self:
        axes = list(range(self.ndim))
        axes[first], axes[second] = axes[second], axes[first]
        return self.permuted(*axes)

    def sliced(self, axis: int, *bounds: int | None) -> Self:
        kept = range(self.shape[axis])[slice(*bounds)]
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(kept), strides[axis] * (kept.step if kept[1:] else 1)
        offset = self.offset + self.strides[axis] * (kept.start if kept else 0)
        return replace(self, shape=tuple(shape), strides=tuple(strides), offset=offset)

    def at(self, axis: int, index: int) -> Self:
        others = (other for other in range(self.ndim) if other != axis)
        return self.sliced(axis, index, index + 1).permuted(*others)

    def with_axis(self, axis: int) -> Self:
        shape = (*self.shape[:axis], 1, *self.shape[axis:])
        return replace(self, shape=shape, strides=(*self.strides[:axis], 0, *self.strides[axis:]))

    def broadcast(self, shape: Shape) -> Self:
        extra = len(shape) - self.ndim
        pairs = list(zip(self.shape, shape[extra:], strict=False))
        fits = extra >= 0 and all(own in (1, size) for own, size in pairs)
        expect(fits and min(shape, default=0) >= 0, f"{self.shape} does not broadcast to {shape}")
        kept = (step * (own != 1) for own, step in zip(self.shape, self.strides, strict=True))
        return replace(self, shape=shape, strides=(*[0] * extra, *kept))
