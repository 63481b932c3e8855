"""The round trip of one call: operands up, shaders, results back."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.checks.calling import Prepacked
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.operator import Operator
from opmatrix.runners.backend import Timed
from opmatrix.runners.backends.vulkan.device import Device
from opmatrix.runners.backends.vulkan.guards import Finished, execute
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.tensors import Tensor

Record = Callable[..., Any]  # takes a program and tensors, and gives the tensors that it will fill


def kernel_of(device: Device, op: Operator, record: Record) -> Callable[..., Any]:
    """A function for `Backend.kernel`."""
    if isinstance(op, Prepacked):
        return _packing(device, op, record)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        arrays, seconds = _round_trip(device, record, op.signature.bind(*args, **kwargs).arguments)
        return _timed(device, arrays[0].item() if op.result == "number" else arrays, seconds)

    return kernel


def _packing(device: Device, op: Prepacked, pack: Record) -> Callable[..., Any]:
    """The packed weights stay on the device for as long as the function that uses them lives."""

    def kernel(*weights: Any, **options: Any) -> Any:
        names = (name for name in op.signature.parameters if name not in op.unpacked)
        program, run = _recorded(device, pack, dict(zip(names, weights, strict=False), **options))

        def packed(*operands: Any) -> Any:
            named = dict(zip(op.unpacked, operands, strict=True))
            return _timed(device, *_round_trip(device, run, named))

        return _timed(device, packed, execute(program).seconds)

    return kernel


def _timed(device: Device, result: Any, seconds: Mapping[str, float]) -> Any:
    return Timed(result, sum(seconds.values()), seconds) if device.has_timestamps else result


def _recorded(device: Device, record: Record, arguments: Mapping[str, Any]) -> tuple[Program, Any]:
    program = Program(device)
    return program, record(program, **map_leaves(arguments, np.ndarray, program.upload))


def _round_trip(
    device: Device, record: Record, arguments: Mapping[str, Any]
) -> tuple[tuple[Array, ...], Mapping[str, float]]:
    program, recorded = _recorded(device, record, arguments)
    tensors = recorded if isinstance(recorded, tuple) else (recorded,)
    results = [tensor for tensor in tensors if not tensor.buffer.updated]
    for place, buffer in enumerate(dict.fromkeys(tensor.buffer for tensor in results)):
        assert buffer.host is None, "a result must come from a shader"
        buffer.name = f"result {place}" if place else "result"
    finished = execute(program)
    for buffer in program.buffers:
        if buffer.updated and buffer.host is not None:
            buffer.host[:] = finished.contents(buffer)
    return tuple(_downloaded(finished, tensor) for tensor in results), finished.seconds


def _downloaded(finished: Finished, tensor: Tensor) -> Array:
    assert tensor.is_dense
    elements = finished.contents(tensor.buffer).view(tensor.dtype)
    return elements[tensor.offset :][: tensor.size].reshape(tensor.shape)
