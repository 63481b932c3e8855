"""Host memory between pages that cannot be reached, and a handler that says who reached them.

The handler opens the page and lets the kernel go on, so a fault costs no process and can be shrunk.
"""

import ctypes as c
import mmap
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.dtypes import Array
from opmatrix.runners.backends.native import abi
from opmatrix.runners.backends.native.memory import Extent, Memory, fault
from opmatrix.runners.backends.native.source_lines import interrupted_at, source_line
from opmatrix.runners.isolation.tracebacks import last_words

_GUARD = 1 << 24  # only address space, and wide enough for an overrun by whole rows
_MOST_OPENED_PAGES = 256
_PROT_NONE = 0
_READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE

_libc = c.CDLL(None, use_errno=True)
_libc.mmap.restype = c.c_ssize_t
_libc.mmap.argtypes = (c.c_void_p, c.c_size_t, c.c_int, c.c_int, c.c_int, c.c_long)
_libc.mprotect.argtypes = (c.c_void_p, c.c_size_t, c.c_int)
_libc.munmap.argtypes = (c.c_void_p, c.c_size_t)

# The next three follow Linux's <signal.h>.
_SA_SIGINFO, _SI_KERNEL = 4, 0x80


class _SignalInfo(c.Structure):
    _fields_ = (("number", c.c_int), ("errno", c.c_int), ("code", c.c_int), ("address", c.c_size_t))


_Handler = c.CFUNCTYPE(None, c.c_int, c.POINTER(_SignalInfo), c.c_void_p)


class _Action(c.Structure):
    _fields_ = (
        ("handler", _Handler),
        ("mask", c.c_uint8 * 128),
        ("flags", c.c_int),
        ("restorer", c.c_void_p),
    )


@dataclass
class _Touch:
    extent: Extent
    address: int
    instruction: int | None
    access: str = "read"

    @property
    def what(self) -> Cause:
        return self.extent.outside(self.access, self.address)

    @property
    def where(self) -> str:
        return self.extent.locate(self.address)


@dataclass
class _Watch:
    extents: Callable[[], Sequence[Extent]]
    previous: _Action = field(default_factory=_Action)
    opened: set[int] = field(default_factory=set)  # pages
    tried: set[tuple[int, int]] = field(default_factory=set)  # by page and thread
    touches: list[_Touch] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def worst(self) -> _Touch:
        """An overrun of the output mostly follows one of the input, and does more harm."""
        return next((x for x in self.touches if x.access == "write"), self.touches[0])

    def handle(self, info: _SignalInfo, context: int) -> None:
        address, instruction = info.address, interrupted_at(context)
        extent = next((x for x in self.extents() if _guards(x, address)), None)
        if not extent or len(self.opened) == _MOST_OPENED_PAGES:
            self._give_up(info, instruction)
            return
        page = address - address % mmap.PAGESIZE
        # A page is opened for reading first. Only a write faults there again.
        if (page, threading.get_ident()) in self.tried:
            self.touches.append(_Touch(extent, address, instruction, "write"))
            _libc.mprotect(page, mmap.PAGESIZE, _READ_WRITE)
            return
        self.tried.add((page, threading.get_ident()))
        self.touches.append(_Touch(extent, address, instruction))
        if page not in self.opened:
            self.opened.add(page)
            _libc.mprotect(page, mmap.PAGESIZE, mmap.PROT_READ)

    def _give_up(self, info: _SignalInfo, instruction: int | None) -> None:
        if self.touches:
            words, instruction = (
                f"{self.worst.what.text}: {self.worst.where}",
                self.worst.instruction,
            )
        elif info.code == _SI_KERNEL:
            words = (
                "a wild pointer, or an aligned vector instruction on an address that is not; "
                "a kernel that needs more than an element's alignment must declare `.alignment`"
            )
        elif info.address < mmap.PAGESIZE:
            words = (
                "an access through a null pointer, "
                "such as `om_tensor_arg` gives for an operand that is a scalar or absent"
            )
        else:
            words = "an access far from every tensor"
        last_words(words, source_line(instruction))
        _libc.sigaction(signal.SIGSEGV, c.byref(self.previous), None)
        os.kill(os.getpid(), signal.SIGSEGV)


def _guards(extent: Extent, address: int) -> bool:
    start = address - extent.block.base
    return -_GUARD <= start < 0 or 0 <= start - extent.block.capacity < _GUARD


class HostMemory(Memory):
    device_type = abi.CPU
    band = mmap.PAGESIZE

    def __init__(self) -> None:
        super().__init__()
        self.versions = {}
        self._watch = _Watch(tuple)
        self._action = _Action(_Handler(self._on_fault), flags=_SA_SIGINFO)

    def _reserve(self, capacity: int) -> int:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        start: int = _libc.mmap(None, capacity + 2 * _GUARD, _PROT_NONE, flags, -1, 0)
        if start == -1 or _libc.mprotect(start + _GUARD, capacity, _READ_WRITE):
            raise NotImplementedError(f"no memory for the tensors: {os.strerror(c.get_errno())}")
        return start + _GUARD

    def _release(self, base: int, capacity: int) -> None:
        _libc.munmap(base - _GUARD, capacity + 2 * _GUARD)

    def _start(self, size: int, capacity: int, alignment: int, skew: int, at_end: bool) -> int:
        return (capacity - size) // alignment * alignment if at_end else 0

    def fill(self, address: int, byte: int, size: int) -> None:
        c.memset(address, byte, size)

    def write(self, address: int, data: Array) -> None:
        c.memmove(address, data.ctypes.data, data.nbytes)

    def read(self, address: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        c.memmove(data.ctypes.data, address, size)
        return data

    def wait(self) -> None:
        """A host kernel is done when it returns."""

    @contextmanager
    def watching(self, extents: Callable[[], Sequence[Extent]]) -> Iterator[None]:
        if sys.platform != "linux":  # where a guard page gives a crash, with no name
            yield
            return
        watch = self._watch = _Watch(extents)
        _libc.sigaction(signal.SIGSEGV, c.byref(self._action), c.byref(watch.previous))
        try:
            yield
        finally:
            _libc.sigaction(signal.SIGSEGV, c.byref(watch.previous), None)
            for page in watch.opened:
                _libc.mprotect(page, mmap.PAGESIZE, _PROT_NONE)
        if watch.touches:
            raise fault(watch.worst.what, watch.worst.where, source_line(watch.worst.instruction))

    def _on_fault(self, number: int, info: "c._Pointer[_SignalInfo]", context: int) -> None:
        # Python can run here: the kernel itself raised the signal, which interrupts nothing else.
        with self._watch.lock:
            self._watch.handle(info.contents, context)


@cache
def host_memory() -> HostMemory:
    return HostMemory()
