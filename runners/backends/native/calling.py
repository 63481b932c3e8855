"""One pass of a native kernel: its arguments into guarded buffers and structs, and its outputs."""

import ctypes as c
import math
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.dtypes import UINT8, Array, DType
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.parameters import parameter_of
from opmatrix.runners.arrays import ALIGNMENT
from opmatrix.runners.backends.native import abi
from opmatrix.runners.backends.native.abi import Kind, Status
from opmatrix.runners.backends.native.buffers import Buffer, Fresh, Operand, Region, Setting, span
from opmatrix.runners.backends.native.memory import Block, Extent, Memory, fault
from opmatrix.runners.execution import Broke, KernelError, Uncallable

_MOST_AXES = 64  # NumPy's limit
_LARGEST_REQUEST = 1 << 31
_SCRATCH_ALIGNMENT = 16  # as from malloc


@dataclass(frozen=True)
class NativeKernel:
    op: Operator
    entry: abi.Kernel
    memory: Memory
    launch_error: Callable[[], bytes | None] | None


@dataclass(frozen=True)
class Pass:
    """What came of calling the kernel once."""

    outputs: dict[str, Array]  # by label
    updates: list[tuple[Array, Array]]  # each operand that is to be written to, and its new values
    seconds: float
    regions: dict[Region, Extent]

    def same_as(self, other: "Pass") -> bool:
        return self._bits() == other._bits()

    def _bits(self) -> list[object]:
        arrays = (*self.outputs.values(), *(values for _, values in self.updates))
        return [(x.dtype, x.shape, x.tobytes()) for x in arrays]


def run_pass(kernel: NativeKernel, arguments: Mapping[str, Any], setting: Setting) -> Pass:
    call = _Call(kernel, setting)
    try:
        return call.run(arguments)
    finally:
        for block in call.blocks:
            kernel.memory.give_back(block)


class _Call:
    def __init__(self, kernel: NativeKernel, setting: Setting) -> None:
        self._kernel, self._memory, self._setting = kernel, kernel.memory, setting
        self._device = abi.Device(kernel.memory.device_type)
        self.blocks: list[Block] = []
        self._operands: dict[int, Operand] = {}  # by identity, since `out` can be `input`
        self._outputs: list[Fresh] = []
        self._scratch: list[Fresh] = []
        self._tensors: list[abi.Tensor] = []
        self._refusal: BaseException | None = None
        self._own_seconds = 0.0

    @property
    def _buffers(self) -> list[Buffer]:
        return [*self._outputs, *self._scratch, *self._operands.values()]

    def run(self, arguments: Mapping[str, Any]) -> Pass:
        op, given = self._kernel.op, {k: x for k, x in arguments.items() if x is not None}
        described = map_leaves(given, np.ndarray, self._operand)
        encoded = {name.encode(): _encode(value) for name, value in described.items()}
        args = [abi.Arg(k, kind, len(x), c.addressof(x)) for k, (kind, x) in encoded.items()]
        call = abi.Call(c.sizeof(abi.Call), len(args), (abi.Arg * len(args))(*args))
        call.allocate = abi.Allocate(self._callback(self._allocate))
        call.scratch = abi.Scratch(self._callback(self._allocate_scratch))
        call.device, call.stream = self._device, self._memory.stream

        self._memory.wait()
        blocking = self._memory.block_stream() if self._setting.blocks_stream else nullcontext()
        watching = self._memory.watching(lambda: [buffer.extent for buffer in self._buffers])
        with blocking as is_blocked, watching:
            start = time.perf_counter()
            status = self._kernel.entry.run(call)
            if not isinstance(self._refusal, Uncallable):
                self._memory.wait()
            seconds = time.perf_counter() - start - self._own_seconds
            if is_blocked and not self._refusal:
                self._check_stream(is_blocked)
        launch_error = self._kernel.launch_error and self._kernel.launch_error()
        if self._refusal:
            raise self._refusal
        for buffer in self._buffers:
            buffer.check_bands()
        updated = {id(array) for array in op.updated(arguments, np.ndarray).values()}
        updates = []
        for identity, operand in self._operands.items():
            spoiled = parameter_of(operand.extent.label) in op.spoils
            values = operand.values(writable=spoiled or identity in updated)
            updates += [(operand.array, values)] if identity in updated else []
        _check_status(status, call.message, launch_error or None)
        if not (self._outputs or updates):
            summary = "returned OM_OK, but never asked call->allocate for an output"
            raise Uncallable(Broke("fail", summary, code="invalid_return"))
        outputs = {output.extent.label: output.values() for output in self._outputs}
        regions = {region: x.extent for x in self._buffers for region in x.regions}
        return Pass(outputs, updates, seconds, regions)

    def _check_stream(self, is_blocked: Callable[[], bool]) -> None:
        """Nothing on `call->stream` has run yet, so a write so far came from another stream."""
        tensors: list[Fresh | Operand] = [*self._outputs, *self._operands.values()]
        written = [x for x in tensors if x.is_written()]
        if written and is_blocked():
            what = Cause("wrong_stream", "ignores call->stream")
            raise fault(what, f"{written[0].extent.label} was written ahead of the stream's work")

    def _take(self, size: int, alignment: int, skew: int = 0) -> Block:
        alignment = max(alignment, self._kernel.entry.alignment)
        self.blocks.append(self._memory.take(size, alignment, skew, self._setting.at_end))
        return self.blocks[-1]

    def _operand(self, label: str, array: Array) -> abi.Tensor:
        if id(array) not in self._operands:
            entry = self._kernel.entry
            skew = array.ctypes.data % ALIGNMENT if entry.flags & abi.STRIDES else 0
            if entry.alignment and skew % entry.alignment:
                raise NotImplementedError(f"the kernel needs alignment to {entry.alignment} bytes")
            extent = Extent(label, self._take(span(array), array.itemsize, skew), array.itemsize)
            self._operands[id(array)] = Operand(self._memory, extent, self._setting, array)
        return abi.tensor(array, self._operands[id(array)].extent.block.address, self._device)

    def _callback(self, serve: Callable[..., int]) -> Callable[..., int | None]:
        def callback(call: int, *request: Any) -> int | None:
            start = time.perf_counter()
            try:
                self._memory.wait()  # for launches so far, which are the kernel's time
                start = time.perf_counter()
                address = serve(*request)
                self._memory.wait()
            except BaseException as error:  # which cannot cross the C frames above this one
                self._refusal = self._refusal or error
                return None
            finally:
                self._own_seconds += time.perf_counter() - start
            return address

        return callback

    def _allocate(self, described: abi.DataType, ndim: int, sizes: Any) -> int:
        try:
            if not 0 <= ndim <= _MOST_AXES or (ndim and not sizes):
                raise ValueError(f"no shape of {ndim} axes was given")
            dtype, shape = abi.numpy_dtype(described), sizes[:ndim]
            size = math.prod(shape) * dtype.itemsize
            if min(shape, default=0) < 0 or size > _LARGEST_REQUEST:
                raise ValueError(f"{dtype.name}{shape}")
            like = np.empty(shape, dtype)
        except ValueError as error:
            raise KernelError(f"asked for an impossible output: {error}") from None
        label = _numbered("result", len(self._outputs))
        extent = Extent(label, self._take(size, dtype.itemsize), dtype.itemsize)
        self._outputs.append(self._fresh(extent, dtype, shape))
        self._tensors.append(abi.tensor(like, extent.block.address, self._device))
        return c.addressof(self._tensors[-1])

    def _allocate_scratch(self, size: int) -> int:
        if size < 0:
            raise KernelError(f"asked for {size} bytes of scratch memory")
        if size > _LARGEST_REQUEST:
            raise NotImplementedError("the kernel asked for more than 2 GiB of scratch memory")
        label = _numbered("scratch memory", len(self._scratch))
        extent = Extent(label, self._take(size, _SCRATCH_ALIGNMENT), 1, "byte")
        self._scratch.append(self._fresh(extent, UINT8, [size]))
        return extent.block.address

    def _fresh(self, extent: Extent, dtype: DType, shape: list[int]) -> Fresh:
        return Fresh(self._memory, extent, self._setting, dtype, shape)


def _numbered(word: str, place: int) -> str:
    return f"{word} {place}" if place else word


def _check_status(status: int, message: bytes | None, launch_error: bytes | None) -> None:
    reason = (message or b"the kernel gave no reason").decode(errors="replace")
    if status == Status.UNSUPPORTED:
        raise NotImplementedError(reason)
    if status == Status.ERROR:
        raise KernelError(f"returned OM_ERROR: {reason}")
    if status != Status.OK:
        raise KernelError(f"returned the unknown status {status}")
    if launch_error:
        raise KernelError(f"a launch failed: {launch_error.decode(errors='replace')}")


def _encode(value: Any) -> "tuple[Kind, c.Array[Any]]":
    match value:
        case abi.Tensor():
            return Kind.TENSOR, _array(abi.Tensor, value)
        case np.dtype():
            return Kind.DTYPE, _array(abi.DataType, abi.data_type(value))
        case bool():
            return Kind.BOOL, _array(c.c_int64, value)
        case int() if _is_int64(value):
            return Kind.INT, _array(c.c_int64, value)
        case float():
            return Kind.FLOAT, _array(c.c_double, value)
        case complex():
            return Kind.COMPLEX, _array(c.c_double, value.real, value.imag)
        case str():
            return Kind.STRING, c.create_string_buffer(value.encode())
        case [*items] if all(map(_is_int64, items)):
            return Kind.INTS, _array(c.c_int64, *items)
        case [*items] if all(_is_int64(item) or isinstance(item, float) for item in items):
            return Kind.FLOATS, _array(c.c_double, *items)
        case [*items] if all(isinstance(item, abi.Tensor) for item in items):
            return Kind.TENSORS, _array(abi.Tensor, *items)
    what = "a list of mixed kinds" if isinstance(value, list | tuple) else repr(value)
    raise NotImplementedError(f"the C ABI cannot pass {what}")


def _is_int64(value: Any) -> bool:
    return isinstance(value, int) and -(2**63) <= value < 2**63


def _array(element: Any, *values: Any) -> "c.Array[Any]":
    array: c.Array[Any] = (element * len(values))(*values)
    return array
