"""Messages between a process and its child, by way of shared memory."""

import os
import pickle
import select
import struct
import tempfile
from typing import Any, NamedTuple

import numpy as np

_EXTENT = struct.Struct("QQ")  # offset, size
_SMALLEST_SEPARATE_BUFFER = 1 << 14
_LARGEST_IDLE_ARENA = 1 << 26


class Ends(NamedTuple):
    """The file descriptors of one side."""

    bell_in: int
    bell_out: int
    arena_in: int
    arena_out: int


def memory_file() -> int:
    """A file with no name, so that no crash can leak it and the size of /dev/shm is no limit."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("opmatrix")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def connected_ends() -> tuple[Ends, Ends]:
    (down_read, down_write), (up_read, up_write) = os.pipe(), os.pipe()
    down, up = memory_file(), memory_file()
    return Ends(up_read, down_write, up, down), Ends(down_read, up_write, os.dup(down), os.dup(up))


class Channel:
    """A message is written to an arena, and only its place goes down a pipe.

    So a peer that is stuck cannot block a send, and one that dies leaves no half message. The
    arenas are never mapped, which keeps them out of reach of a kernel's wild pointer.
    """

    def __init__(self, ends: Ends) -> None:
        self._ends = ends
        self._written = 0
        self._owner_pid = os.getpid()
        self._poll = select.poll()
        self._poll.register(ends.bell_in, select.POLLIN)

    def send(self, message: object) -> None:
        if os.getpid() != self._owner_pid:  # a kernel forked, and its child returned as well
            os._exit(0)
        extents = []

        def keep_inline(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes < _SMALLEST_SEPARATE_BUFFER:
                return True
            extents.append(self._write(buffer.raw()))
            return False

        payload = pickle.dumps(message, protocol=5, buffer_callback=keep_inline)
        envelope = self._write(memoryview(pickle.dumps((payload, extents))))
        os.write(self._ends.bell_out, _EXTENT.pack(*envelope))

    def rewind(self) -> None:
        """Reuse the arena. The peer must have received everything sent so far."""
        if self._written > _LARGEST_IDLE_ARENA:
            os.ftruncate(self._ends.arena_out, 0)
        self._written = 0

    def ready(self, seconds: float) -> bool:
        """Whether `receive` would return or raise at once, after waiting up to `seconds`."""
        return bool(self._poll.poll(seconds * 1000))

    def receive(self) -> Any:
        """The next message, or EOFError once the peer is gone."""
        bell = os.read(self._ends.bell_in, _EXTENT.size)
        if len(bell) < _EXTENT.size:
            raise EOFError
        payload, extents = pickle.loads(self._read(*_EXTENT.unpack(bell)))
        return pickle.loads(payload, buffers=[self._read(*extent) for extent in extents])

    def close(self) -> None:
        for descriptor in self._ends:
            os.close(descriptor)

    def _write(self, data: memoryview) -> tuple[int, int]:
        start, done = self._written, 0
        while done < data.nbytes:
            done += os.pwrite(self._ends.arena_out, data[done:], start + done)
        self._written += done
        return start, done

    def _read(self, offset: int, size: int) -> memoryview:
        data, done = np.empty(size, np.uint8).data, 0
        while done < size:
            count = os.preadv(self._ends.arena_in, [data[done:]], offset + done)
            if not count:
                raise EOFError
            done += count
        return data
