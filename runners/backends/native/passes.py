"""Calling a kernel on two settings of memory, and finding out why the results differ if they do.

A difference is no verdict, since a right kernel may add in another order when its data is aligned.
Both results go to the judge, and what is found here explains one that it refuses.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.dtypes import UINT8, Array
from opmatrix.runners.backend import Timed, Unsteady
from opmatrix.runners.backends.native.buffers import Region, Setting, poison
from opmatrix.runners.backends.native.calling import NativeKernel, Pass, run_pass
from opmatrix.runners.backends.native.memory import Extent
from opmatrix.runners.execution import Suspicion

_FIRST, _SECOND = Setting(), Setting(at_end=False, second=True)

Run = Callable[[Setting], Pass]


def call_kernel(kernel: NativeKernel, arguments: Mapping[str, Any]) -> Timed | Unsteady:
    run = partial(run_pass, kernel, arguments)
    first, second = run(_FIRST), run(_SECOND)
    if kernel.memory.stream is not None:
        run(Setting(blocks_stream=True))
    seconds = min(first.seconds, second.seconds)  # the first may load code
    if first.same_as(second) or kernel.op.result == "shape":
        return _deliver(first, seconds)
    results = partial(_deliver, first, seconds), partial(_deliver, second, seconds)
    if kernel.op.is_random:  # judging two draws would double the rate of false alarms
        return Unsteady(results[:1], _unwritten(run, first, second))
    return Unsteady(results, _unwritten(run, first, second) or _dependence(run, first))


def _deliver(done: Pass, seconds: float) -> Timed:
    for operand, values in done.updates:
        operand[...] = values
    outputs = tuple(done.outputs.values())
    return Timed(outputs[0] if len(outputs) == 1 else outputs or None, seconds)


def _holds(array: Array, byte: int) -> Array:
    found: Array = (array.reshape(-1).view(UINT8).reshape(-1, array.itemsize) == byte).all(axis=1)
    return found


def _unwritten(run: Run, first: Pass, second: Pass) -> Suspicion | None:
    """A right value can equal one poison, but not both."""
    for (label, one), other in zip(first.outputs.items(), second.outputs.values(), strict=False):
        if (one.dtype, one.shape) != (other.dtype, other.shape):
            continue
        kept = _holds(one, poison(one.dtype, False)) & _holds(other, poison(one.dtype, True))
        if not kept.any():
            continue
        # Both poisons also absorb what is added to them, which zero does not.
        zeroed = run(Setting(zeroed=True)).outputs.get(label)
        if zeroed is not None and zeroed.size == kept.size and _holds(zeroed, 0)[kept].all():
            offsets = np.flatnonzero(kept)
            where = f"{offsets.size} of {kept.size}, the first at offset {offsets[0]}"
            return Suspicion(Cause("unwritten_output", f"unwritten elements in {label}"), where)
    return None


def _dependence(run: Run, first: Pass) -> Suspicion | None:
    """Changes one thing at a time from the first pass."""
    if run(Setting(second=True)).same_as(first):
        what = Cause("alignment_dependent", "depends on alignment")
        return Suspicion(what, "the same values at other addresses are right", True)
    if not run(_FIRST).same_as(first):
        return None

    def matters(region: Region, size: int) -> bool:
        return not run(Setting(changed={region: size})).same_as(first)

    for region, extent in first.regions.items():
        band = extent.block.before if region.part == "before" else extent.block.after
        if matters(region, band):
            return _reading(region, extent, band, partial(matters, region))
    return None


def _reading(
    region: Region, extent: Extent, band: int, matters: Callable[[int], bool]
) -> Suspicion:
    if region.part == "contents":
        what = Cause("uninitialized_read", f"{region.label} is read before it is written")
        return Suspicion(what, "it holds garbage at first, not zeros")
    if region.part == "gaps":
        what = Cause("out_of_bounds_read", f"read between the elements of {region.label}")
        return Suspicion(what, "its strides skip those")
    nearest, block = bisect_left(range(1, band + 1), True, key=matters), extent.block
    before = region.part == "before"
    address = block.address - 1 - nearest if before else block.address + block.size + nearest
    return Suspicion(extent.outside("read", address), extent.locate(address))
