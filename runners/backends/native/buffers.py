"""The buffers of one call: what they hold before it, and what the kernel may do to them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.dtypes import BOOL, UINT8, Array, DType
from opmatrix.runners.backends.native.memory import Extent, Memory, fault

Part = Literal["contents", "gaps", "before", "after"]

# Bytes for the first pass and the second. As floats, the first are NaN or huge and the second
# huge. An operand's differ from an output's, so that copying one band to another shows.
_POISON = 0xFF, 0x7B
_BOOL_POISON = 1, 0
_ROUND_OPERANDS = 0xFF, 0xFB
_ROUND_OUTPUTS = 0xFE, 0x7A


class Region(NamedTuple):
    """Bytes that a right kernel's result does not depend on."""

    label: str
    part: Part


@dataclass(frozen=True)
class Setting:
    """How the memory of one pass is laid out and filled."""

    at_end: bool = True
    second: bool = False  # which fill everything has, but for...
    changed: Mapping[Region, int] = field(default_factory=dict)  # ...so many bytes of these
    zeroed: bool = False  # outputs start at zero
    blocks_stream: bool = False  # so that work on any other stream runs first


def poison(dtype: DType, second: bool) -> int:
    return (_BOOL_POISON if dtype == BOOL else _POISON)[second]


class Buffer:
    """A block, with its bands filled."""

    def __init__(
        self, memory: Memory, extent: Extent, setting: Setting, fills: tuple[int, int]
    ) -> None:
        self.extent, self._memory, self._setting = extent, memory, setting
        self._fills = fills
        block = extent.block
        self._bands = {
            block.address + block.size: self._band("after", block.after),
            block.address - block.before: self._band("before", block.before)[::-1].copy(),
        }
        for address, band in self._bands.items():
            memory.write(address, band)

    @property
    def regions(self) -> list[Region]:
        return [Region(self.extent.label, "after"), Region(self.extent.label, "before")]

    def check_bands(self) -> None:
        for start, band in self._bands.items():
            found = self._memory.read(start, band.size)
            if found.tobytes() != band.tobytes():
                written = start + np.flatnonzero(found != band)
                nearest = int(written[-1 if start < self.extent.block.address else 0])
                raise fault(self.extent.outside("write", nearest), self.extent.locate(nearest))

    def _band(self, part: Part, size: int) -> Array:
        """From the buffer outwards."""
        band = np.full(size, self._fills[self._setting.second], UINT8)
        band[: self._setting.changed.get(Region(self.extent.label, part), 0)] = self._fills[1]
        return band

    def _is_second(self, part: Part) -> bool:
        return self._setting.second or Region(self.extent.label, part) in self._setting.changed

    def _contents(self) -> Array:
        return self._memory.read(self.extent.block.address, self.extent.block.size)


class Fresh(Buffer):
    """An output, or scratch memory."""

    def __init__(
        self, memory: Memory, extent: Extent, setting: Setting, dtype: DType, shape: list[int]
    ) -> None:
        super().__init__(memory, extent, setting, _ROUND_OUTPUTS)
        self._dtype, self._shape = dtype, shape
        self._byte = 0 if setting.zeroed else poison(dtype, self._is_second("contents"))
        memory.fill(extent.block.address, self._byte, extent.block.size)

    def is_written(self) -> bool:
        return bool((self._contents() != self._byte).any())

    @property
    def regions(self) -> list[Region]:
        return [Region(self.extent.label, "contents"), *super().regions]

    def values(self) -> Array:
        return self._contents().view(self._dtype).reshape(self._shape)


def span(array: Array) -> int:
    """The bytes from the first element to the end of the last. No layout has a negative stride."""
    steps = ((size - 1) * step for size, step in zip(array.shape, array.strides, strict=True))
    return array.itemsize + sum(steps) if array.size else 0


class Operand(Buffer):
    """A copy of `array`, with its strides."""

    def __init__(self, memory: Memory, extent: Extent, setting: Setting, array: Array) -> None:
        super().__init__(memory, extent, setting, _ROUND_OPERANDS)
        self.array = array
        self._sent = np.full(extent.block.size, self._fills[self._is_second("gaps")], UINT8)
        self._view(self._sent)[...] = array
        memory.write(extent.block.address, self._sent)

    @property
    def regions(self) -> list[Region]:
        has_gaps = self.extent.block.size > self.array.nbytes
        return [*super().regions, *[Region(self.extent.label, "gaps")] * has_gaps]

    def is_written(self) -> bool:
        return not np.array_equal(self._contents(), self._sent)

    def values(self, writable: bool) -> Array:
        """Raises a `fault` if a byte has changed that may not."""
        found = self._contents()
        if not np.array_equal(found, self._sent):
            expected = self._sent.copy()
            self._view(expected)[...] = self._view(found)
            label = self.extent.label
            if (in_gaps := found != expected).any():
                what = Cause("out_of_bounds_write", f"write between the elements of {label}")
                raise fault(what, self._first(in_gaps))
            if not writable:
                where = f"{label}, at {self._first(found != self._sent)}"
                raise fault(Cause("input_modified", "input modified"), where)
        return self._view(found)

    def _first(self, changed: Array) -> str:
        return self.extent.locate(self.extent.block.address + int(changed.argmax()))

    def _view(self, storage: Array) -> Array:
        return np.ndarray(self.array.shape, self.array.dtype, storage, strides=self.array.strides)
