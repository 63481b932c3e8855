"""One call of an operator: its buffers, and the shaders to run on them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opmatrix.opdb.dtypes import BOOL, FLOAT32, Array, DType, Shape
from opmatrix.runners.backends.vulkan import bindings
from opmatrix.runners.backends.vulkan.bindings import WORKGROUP, Number, Shader, walk
from opmatrix.runners.backends.vulkan.device import Device
from opmatrix.runners.backends.vulkan.tensors import BAND, Buffer, Tensor, dense_strides, expect

_MOST_PLACES = 2**31 - 2**24  # shaders count in i32, and the last workgroups run past the end
_SHORT_LOOPS = 256  # passes that go on walks, trees and tails


@dataclass(frozen=True)
class Dispatch:
    name: str
    source: str
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]
    numbers: bytes
    groups: tuple[int, int]


@dataclass
class Program:
    """It only records. What the device cannot do is refused here, as NotImplementedError."""

    device: Device
    buffers: list[Buffer] = field(default_factory=list)
    dispatches: list[Dispatch] = field(default_factory=list)

    def upload(self, name: str, array: Array) -> Tensor:
        """The memory that the array spans goes up as it is, gaps and all."""
        strides = tuple(step // array.itemsize for step in array.strides)
        if array.dtype not in (*self.device.dtypes, BOOL):  # it can still lend its shape
            return Tensor(Buffer(name, array.dtype, 0, np.empty(0)), array.shape, strides)
        reaches = [(size - 1) * step for size, step in zip(array.shape, strides, strict=True)]
        backwards = tuple(axis for axis, step in enumerate(strides) if step < 0)
        lowest = np.flip(array, backwards) if backwards else array
        span = sum(map(abs, reaches)) + 1 if array.size else 0
        host = as_strided(lowest, (span,), (array.itemsize,)).view(np.uint8)
        offset = -sum(min(reach, 0) for reach in reaches)
        return Tensor(
            self._hold(Buffer(name, array.dtype, host.size, host)), array.shape, strides, offset
        )

    def constant(self, value: float, dtype: DType = FLOAT32) -> Tensor:
        return self.upload("a scalar", np.array(value, dtype))

    def operand(self, value: Tensor | float) -> Tensor:
        return value if isinstance(value, Tensor) else self.constant(value)

    def new(self, shape: Shape, dtype: DType, lanes: int = 1) -> Tensor:
        expect(min(shape, default=0) >= 0, f"a size in {shape} is negative")
        nbytes = math.prod(shape) * lanes * dtype.itemsize
        buffer = self._hold(Buffer("an intermediate", dtype, nbytes))
        return Tensor(buffer, shape, dense_strides(shape), lanes=lanes)

    def floats(self, shape: Shape, dtype: DType) -> Tensor:
        """For a dtype that the caller names."""
        self._supports(dtype)
        return self.new(shape, dtype)

    def updating(self, operand: Tensor) -> Tensor:
        """Shaders may write to this operand, and the caller's array then gets the same."""
        operand.buffer.updated = True
        return operand

    def dispatch(
        self,
        shader: str | Shader,
        threads: int,
        reads: Mapping[str, Tensor],
        writes: Mapping[str, Tensor],
        /,
        steps: int = 0,
        **numbers: Number,
    ) -> None:
        """`steps` is how many passes a thread makes through loops that grow with the shapes."""
        for tensor in (*reads.values(), *writes.values()):
            if tensor.buffer.host is not None and tensor.dtype != BOOL:
                self._supports(tensor.dtype)
        if not threads:
            return
        shader = bindings.shader(shader) if isinstance(shader, str) else shader
        if (most := self.device.most_steps) and steps + _SHORT_LOOPS > most:
            raise NotImplementedError(
                f"`{shader.name}` would loop {steps:,} times, and lavapipe stops at {most:,}"
            )
        slots, numbers["threads"] = [], threads
        for name, tensor in {**reads, **writes}.items():
            slots.append((name, tensor.dtype, tensor.lanes, name in writes))
            numbers[f"{name}_start"] = (
                BAND // (tensor.dtype.itemsize * tensor.lanes) + tensor.offset
            )
        for tensor in writes.values():
            tensor.buffer.writer = shader.name
        fields, data = bindings.laid_out(numbers)
        source = bindings.source(shader.body, tuple(slots), fields)
        read, written = (tuple(x.buffer for x in group.values()) for group in (reads, writes))
        self.dispatches.append(
            Dispatch(shader.name, source, read, written, data, self._grid(threads))
        )

    def copy(self, source: Tensor, target: Tensor) -> Tensor:
        places = walk(target.shape, source, target)
        self.dispatch("copy", target.size, {"x": source}, {"y": target}, **places)
        return target

    def clone(self, source: Tensor, dtype: DType | None = None) -> Tensor:
        return self.copy(
            source, self.floats(source.shape, source.dtype if dtype is None else dtype)
        )

    def dense(self, source: Tensor, dtype: DType | None = None) -> Tensor:
        """Packed in row-major order, by a copy only if need be."""
        same = dtype is None or dtype == source.dtype
        return source if same and source.is_dense else self.clone(source, dtype)

    def fill(self, target: Tensor, value: float) -> Tensor:
        places = walk(target.shape, target)
        self.dispatch("fill", target.size, {}, {"y": target}, value=float(value), **places)
        return target

    def _supports(self, dtype: DType) -> None:
        if dtype not in self.device.dtypes:
            names = " and ".join(own.name for own in self.device.dtypes)
            raise NotImplementedError(f"the device computes in {names} only")

    def _hold(self, buffer: Buffer) -> Buffer:
        self.device.within("max-storage-buffer-binding-size", buffer.extent)
        if buffer.extent > _MOST_PLACES:
            raise NotImplementedError("the shaders address less than 2 GiB a buffer")
        self.buffers.append(buffer)
        return buffer

    def _grid(self, threads: int) -> tuple[int, int]:
        """Workgroups spill into a second dimension, in rows as even as can be."""
        limit = "max-compute-workgroups-per-dimension"
        groups = -(-threads // WORKGROUP)
        rows = -(-groups // self.device.limits[limit])
        self.device.within(limit, rows)
        return -(-groups // rows), rows
