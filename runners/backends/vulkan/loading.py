"""The backend: which kernel serves which operator and form."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from typing import Any

from opmatrix.opdb.checks.spellings import PREPACKED
from opmatrix.opdb.registry import find_form, find_operator
from opmatrix.runners.backend import Backend
from opmatrix.runners.backends.vulkan.calling import Record, kernel_of
from opmatrix.runners.backends.vulkan.device import Device, open_device
from opmatrix.runners.backends.vulkan.kernels import (
    convolution,
    elementwise,
    movement,
    pooling,
    products,
    recurrent,
    rows,
    sampling,
)
from opmatrix.runners.backends.vulkan.program import Program


def load(name: str) -> Backend:
    return backend_on(open_device(), name)


def backend_on(device: Device, name: str) -> Backend:
    versions = {"wgpu": version("wgpu"), "driver": device.driver}
    backend = Backend(name, device=device.name, versions=versions, profile="relaxed")
    for op_name, form, record in _kernels():
        op = find_operator(op_name)
        # Every result comes back to the host as a copy.
        waived = ["views"] if op_name in movement.VIEWS else []
        register = backend.kernel(op_name, device.dtypes, form=form, waive=waived)
        register(kernel_of(device, find_form(op, form) if form else op, record))
    return backend


def _kernels() -> Iterator[tuple[str, str | None, Record]]:
    for plain in (elementwise, movement, pooling, products, rows, sampling):
        yield from ((op, None, record) for op, record in plain.KERNELS.items())
    yield from ((op, "inplace", record) for op, record in elementwise.IN_PLACE.items())
    for layers in (convolution, products, recurrent, rows):
        for op, pack in layers.PREPACKED.items():
            yield op, None, partial(_pack_and_run, pack, PREPACKED.get(op, ("input",)))
            if op in PREPACKED:
                yield op, "prepacked", pack


def _pack_and_run(
    pack: Record, unpacked: tuple[str, ...], gpu: Program, /, **arguments: Any
) -> Any:
    operands = {name: arguments.pop(name) for name in unpacked}
    return pack(gpu, **arguments)(gpu, **operands)
