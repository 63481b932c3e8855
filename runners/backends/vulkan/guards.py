"""Running a program between guard bands, on poisoned outputs, and naming what it did wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.dtypes import Array, is_inexact
from opmatrix.runners.backends.native.memory import Block, Extent, fault
from opmatrix.runners.backends.vulkan.program import Program
from opmatrix.runners.backends.vulkan.queue import submit
from opmatrix.runners.backends.vulkan.tensors import BAND, Buffer
from opmatrix.runners.execution import Uncallable

# Pairs of bytes, so that they serve float16 and float32 alike: first NaN, and then a number, which
# is small so that it absorbs nothing that is added to it.
_POISON = 0xFFFF, 0x2A2A
_BANDS = 0x7FC1, 0x3C01
_KINDS_OF_BAND = 62  # neighbouring buffers' bands differ, so that a copy of one to another shows

Bands = frozenset[tuple[Buffer, int]]  # 0 is the one before a buffer, and 1 the one after it


@dataclass(frozen=True)
class Finished:
    memory: dict[Buffer, Array]  # each buffer's bytes, with its bands
    seconds: dict[str, float]  # by shader

    def contents(self, buffer: Buffer) -> Array:
        return self.memory[buffer][BAND:][: buffer.nbytes]

    def poisoned(self, buffer: Buffer, second: bool) -> Array:
        pairs = self.contents(buffer).view(np.uint16).reshape(-1, buffer.dtype.itemsize // 2)
        return np.asarray((pairs == _POISON[second]).all(axis=1))

    def is_nan(self, buffer: Buffer) -> Array:
        return np.asarray(np.isnan(self.contents(buffer).view(buffer.dtype)))


def execute(program: Program) -> Finished:
    """Raises Uncallable for a fault. A NaN may be the right result, so it takes a second run."""
    first = _run(program, frozenset())
    written = [buffer for buffer in program.buffers if buffer.writer or buffer.host is None]
    if not any(_is_suspect(first, buffer) for buffer in written):
        return first
    every = frozenset((buffer, side) for buffer in program.buffers for side in (0, 1))
    second = _run(program, every, second_poison=True)
    for buffer in written:
        kept = first.poisoned(buffer, False) & second.poisoned(buffer, True)
        if (first.is_nan(buffer) & ~second.is_nan(buffer) & ~kept).any():
            raise next(_stray_reads(program, buffer, every, second), _blind_read(buffer))
        if kept.any():
            where = f"{kept.sum()} of {kept.size}, the first at offset {kept.argmax()}"
            what = Cause("unwritten_output", f"unwritten elements in {buffer.name}")
            raise _fault(what, where, buffer.writer)
    return first


def _is_suspect(run: Finished, buffer: Buffer) -> bool:
    odd = run.is_nan(buffer) if is_inexact(buffer.dtype) else run.poisoned(buffer, False)
    return bool(odd.any())


def _run(program: Program, numeric: Bands, second_poison: bool = False) -> Finished:
    """`numeric` are the bands that hold numbers in place of NaN."""
    images = []
    for number, buffer in enumerate(program.buffers):
        pairs = np.full(buffer.extent // 2, _POISON[second_poison], np.uint16)
        for side, band in enumerate((pairs[: BAND // 2], pairs[(BAND + buffer.nbytes) // 2 :])):
            band[:] = _BANDS[(buffer, side) in numeric] + number % _KINDS_OF_BAND
        images.append(pairs.view(np.uint8))
        if buffer.host is not None:
            images[-1][BAND:][: buffer.nbytes] = buffer.host
    after, seconds = submit(program, images)
    for buffer, sent, found in zip(program.buffers, images, after, strict=True):
        if buffer.writer:  # every other is bound for reading only
            _check_writes(buffer, sent != found)
    return Finished(dict(zip(program.buffers, after, strict=True)), seconds)


def _extent(buffer: Buffer) -> Extent:
    block = Block(BAND, buffer.nbytes, BAND, BAND, 0, buffer.extent)
    return Extent(buffer.name, block, buffer.dtype.itemsize)


def _check_writes(buffer: Buffer, changed: Array) -> None:
    extent, end = _extent(buffer), BAND + buffer.nbytes
    for strays in (end + np.flatnonzero(changed[end:]), np.flatnonzero(changed[:BAND])[::-1]):
        if strays.size:
            nearest = int(strays[0])
            raise _fault(extent.outside("write", nearest), extent.locate(nearest), buffer.writer)
    if buffer.host is not None and not buffer.updated and changed.any():
        where = extent.locate(int(changed.argmax()))
        raise _fault(
            Cause("input_modified", f"input modified: {buffer.name}"), where, buffer.writer
        )


def _stray_reads(
    program: Program, spoiled: Buffer, every: Bands, second: Finished
) -> Iterator[Uncallable]:
    """Each band in turn is the only one with NaN, to see whether that reaches `spoiled`."""
    rightly = second.is_nan(spoiled)
    for dispatch in (x for x in program.dispatches if spoiled in x.writes):
        for band in ((x, side) for x in dispatch.reads if (x, 0) in every for side in (1, 0)):
            reached = _run(program, every - {band}, second_poison=True).is_nan(spoiled) & ~rightly
            if reached.any():
                buffer, side = band
                what = _extent(buffer).outside("read", side * buffer.extent)
                where = f"it reaches offset {reached.argmax()} of {spoiled.name}"
                yield _fault(what, where, dispatch.name)


def _blind_read(buffer: Buffer) -> Uncallable:
    what = Cause("uninitialized_read", f"{buffer.name} is read before it is written")
    return _fault(what, "it holds garbage at first, not zeros", buffer.writer)


def _fault(what: Cause, where: str, shader: str) -> Uncallable:
    return fault(what, f"{where}, in the shader `{shader}`" if shader else where)
