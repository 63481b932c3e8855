"""Submitting a program to the device, and reading back its buffers and its timestamps."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.runners.backends.vulkan.device import Device
from opmatrix.runners.backends.vulkan.program import Dispatch, Program

_SLOT = 1024  # bytes for one dispatch's numbers; a multiple of every device's alignment
_PASSES = 128  # whose timestamps one query set holds
_STAMPS = 16  # bytes: a pass's beginning and its end


def submit(program: Program, images: Sequence[Array]) -> tuple[list[Array], dict[str, float]]:
    """Run it on buffers that start as `images`. What they hold after, and each shader's seconds."""
    device, gpu, dispatches = program.device, program.device.handle, program.dispatches
    *starts, end = accumulate((image.size for image in images), initial=0)
    total = end + _STAMPS * (len(dispatches) + 1)
    device.within("max-buffer-size", total)
    for buffer, image in zip(program.buffers, images, strict=True):
        buffer.handle = gpu.create_buffer(size=image.size, usage="STORAGE|COPY_SRC|COPY_DST")
        gpu.queue.write_buffer(buffer.handle, 0, image)
    staging = gpu.create_buffer(size=total, usage="MAP_READ|COPY_DST")
    encoder = gpu.create_command_encoder()
    for first in range(0, len(dispatches), _PASSES):
        _encode(
            device, encoder, dispatches[first : first + _PASSES], staging, end + _STAMPS * first
        )
    for buffer, start in zip(program.buffers, starts, strict=True):
        encoder.copy_buffer_to_buffer(buffer.handle, 0, staging, start, buffer.extent)
    gpu.queue.submit([encoder.finish()])
    staging.map_sync("READ")
    *after, stamps = np.split(np.frombuffer(staging.read_mapped(), np.uint8), [*starts, end][1:])
    staging.destroy()
    seconds: dict[str, float] = defaultdict(float)
    if device.has_timestamps:
        pairs = stamps.view(np.int64).reshape(-1, 2).tolist()
        for dispatch, (began, ended) in zip(dispatches, pairs, strict=False):
            seconds[dispatch.name] += max(ended - began, 0) * 1e-9  # a device's clock may reset
    return after, dict(seconds)


@cache
def _clock(device: Device) -> tuple[Any, Any]:
    """A query set, and the buffer that it resolves to."""
    return (
        device.handle.create_query_set(type="timestamp", count=2 * _PASSES),
        device.handle.create_buffer(size=_STAMPS * _PASSES, usage="QUERY_RESOLVE|COPY_SRC"),
    )


def _encode(
    device: Device, encoder: Any, dispatches: Sequence[Dispatch], staging: Any, stamps_at: int
) -> None:
    """Each has a pass of its own, since timestamps mark the ends of a pass."""
    gpu = device.handle
    numbers = gpu.create_buffer(size=_SLOT * len(dispatches), usage="UNIFORM|COPY_DST")
    gpu.queue.write_buffer(numbers, 0, b"".join(x.numbers.ljust(_SLOT, b"\0") for x in dispatches))
    for number, dispatch in enumerate(dispatches):
        reads, writes = dispatch.reads, dispatch.writes
        pipeline, layout = device.pipeline(dispatch.name, dispatch.source, len(reads), len(writes))
        # Whole buffers, bands and all: WebGPU clamps or drops any access outside a binding.
        bound = [
            (numbers, number * _SLOT, _SLOT),
            *((x.handle, 0, x.extent) for x in reads + writes),
        ]
        entries = [
            {"binding": binding, "resource": {"buffer": handle, "offset": offset, "size": size}}
            for binding, (handle, offset, size) in enumerate(bound)
        ]
        marks = device.has_timestamps and {
            "query_set": _clock(device)[0],
            "beginning_of_pass_write_index": 2 * number,
            "end_of_pass_write_index": 2 * number + 1,
        }
        compute = encoder.begin_compute_pass(label=dispatch.name, timestamp_writes=marks or None)
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, gpu.create_bind_group(layout=layout, entries=entries))
        compute.dispatch_workgroups(*dispatch.groups)
        compute.end()
    if device.has_timestamps:
        queries, resolved = _clock(device)
        encoder.resolve_query_set(queries, 0, 2 * len(dispatches), resolved, 0)
        encoder.copy_buffer_to_buffer(resolved, 0, staging, stamps_at, _STAMPS * len(dispatches))
