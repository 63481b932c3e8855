"""A CUDA device, through the driver API. Names and types follow CUDA 13's `cuda.h`."""

import ctypes as c
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends.native import abi
from opmatrix.runners.backends.native.memory import Block, Memory
from opmatrix.runners.execution import Broke, Uncallable, Unsupported

DRIVER = "libcuda.so.1"
OUT_OF_MEMORY = 2
NOT_READY = 600
STREAM_NON_BLOCKING = 1
MAX_BLOCK_SECONDS = 0.02  # a kernel may wait for its own stream
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76

_Address = c.c_ulonglong
_HostFunction = c.CFUNCTYPE(None, c.c_void_p)
# `cuda.h` renames some functions to `_v2`. Their plain names take 32-bit addresses.
FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "cuInit": (c.c_uint,),
    "cuDriverGetVersion": (c.c_void_p,),
    "cuGetErrorName": (c.c_int, c.c_void_p),
    "cuGetErrorString": (c.c_int, c.c_void_p),
    "cuDeviceGet": (c.c_void_p, c.c_int),
    "cuDeviceGetName": (c.c_void_p, c.c_int, c.c_int),
    "cuDeviceGetAttribute": (c.c_void_p, c.c_int, c.c_int),
    "cuDevicePrimaryCtxRetain": (c.c_void_p, c.c_int),
    "cuCtxSetCurrent": (c.c_void_p,),
    "cuCtxSynchronize": (),
    "cuStreamCreate": (c.c_void_p, c.c_uint),
    "cuStreamQuery": (c.c_void_p,),
    "cuStreamSynchronize": (c.c_void_p,),
    "cuLaunchHostFunc": (c.c_void_p, _HostFunction, c.c_void_p),
    "cuMemAlloc_v2": (c.c_void_p, c.c_size_t),
    "cuMemFree_v2": (_Address,),
    "cuMemsetD8_v2": (_Address, c.c_ubyte, c.c_size_t),
    "cuMemcpyHtoD_v2": (_Address, c.c_void_p, c.c_size_t),
    "cuMemcpyDtoH_v2": (c.c_void_p, _Address, c.c_size_t),
}


class CudaMemory(Memory):
    """The first visible device, in its primary context, which is the one that the runtime uses."""

    device_type = abi.CUDA
    band = 1 << 14  # a block of 1024 threads with 16 bytes each

    def __init__(self) -> None:
        super().__init__()
        self._open = False
        try:
            driver = c.CDLL(DRIVER)
            self._functions = {name: driver[name] for name in FUNCTIONS}
        except (OSError, AttributeError) as error:
            raise BackendUnavailable(
                f"CUDA kernels need an NVIDIA GPU, and its driver cannot be loaded ({error}); "
                "install the driver or, in a container, pass the GPU in with --gpus all"
            ) from None
        for name, parameters in FUNCTIONS.items():
            self._functions[name].argtypes = parameters
        self._call("cuInit", 0)
        device, model = self._get(c.c_int, "cuDeviceGet", 0), c.create_string_buffer(256)
        self._call("cuDeviceGetName", model, len(model), device)
        self.device_name = model.value.decode(errors="replace")
        major, minor = (
            self._get(c.c_int, "cuDeviceGetAttribute", attribute, device)
            for attribute in (CAPABILITY_MAJOR, CAPABILITY_MINOR)
        )
        # From Hopper on, instructions such as `wgmma` need the architecture-specific target.
        self.architecture = f"sm_{major}{minor}" + "a" * (major >= 9)
        version = self._get(c.c_int, "cuDriverGetVersion")
        self.versions = {"cuda driver": f"{version // 1000}.{version % 1000 // 10}"}
        self._context = self._get(c.c_void_p, "cuDevicePrimaryCtxRetain", device)
        self._call("cuCtxSetCurrent", self._context)
        self.stream = self._get(c.c_void_p, "cuStreamCreate", STREAM_NON_BLOCKING)
        self._stream_is_blocked = False
        self._open = True

    def give_back(self, block: Block) -> None:
        if self._open:
            super().give_back(block)

    def _reserve(self, capacity: int) -> int:
        return self._get(_Address, "cuMemAlloc_v2", capacity)

    def _release(self, base: int, capacity: int) -> None:
        self._call("cuMemFree_v2", base)

    def _start(self, size: int, capacity: int, alignment: int, skew: int, at_end: bool) -> int:
        return self.band + skew

    def fill(self, address: int, byte: int, size: int) -> None:
        if size:
            self._call("cuMemsetD8_v2", address, byte, size)

    def write(self, address: int, data: Array) -> None:
        if data.nbytes:
            self._call("cuMemcpyHtoD_v2", address, data.ctypes.data, data.nbytes)

    def read(self, address: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        if size:
            self._call("cuMemcpyDtoH_v2", data.ctypes.data, address, size)
        return data

    def wait(self) -> None:
        # A context is current on one thread only, and a kernel may allocate from another.
        self._call("cuCtxSetCurrent", self._context)
        if self._stream_is_blocked:
            self._call("cuStreamSynchronize", None)  # the default stream
        else:
            self._call("cuCtxSynchronize")

    @contextmanager
    def block_stream(self) -> Iterator[Callable[[], bool]]:
        released, resumed = threading.Event(), threading.Event()

        def wait_for_release(_: object) -> None:
            released.wait(MAX_BLOCK_SECONDS)
            resumed.set()

        def is_blocked() -> bool:
            busy = self._functions["cuStreamQuery"](self.stream) == NOT_READY
            return busy and not resumed.is_set()

        host_function = _HostFunction(wait_for_release)
        self._call("cuLaunchHostFunc", self.stream, host_function, None)
        self._stream_is_blocked = True
        try:
            yield is_blocked
        finally:
            released.set()
            self._stream_is_blocked = False
            if self._open:
                self.wait()

    def _get(self, kind: Any, name: str, *arguments: Any) -> int:
        found = kind()
        self._call(name, c.byref(found), *arguments)
        return int(found.value)

    def _call(self, name: str, *arguments: Any) -> None:
        if not (status := self._functions[name](*arguments)):
            return
        texts = c.c_char_p(), c.c_char_p()
        for text, function in zip(texts, ("cuGetErrorName", "cuGetErrorString"), strict=True):
            self._functions[function](status, c.byref(text))
        code, meaning = ((text.value or b"error %d" % status).decode() for text in texts)
        if not self._open:
            raise BackendUnavailable(
                f"no CUDA device can be used: {meaning} ({code} from {name}); "
                "check nvidia-smi and CUDA_VISIBLE_DEVICES"
            )
        if status == OUT_OF_MEMORY:
            reason = f"the device is out of memory ({name}); is another process using it?"
            raise Uncallable(Unsupported(reason, unintended=True))
        # After a fault the context refuses everything. A crash gets a new process, and a new one.
        self._open = False
        raise Uncallable(Broke("crash", f"CUDA fault: {meaning} ({code})"))


@cache
def cuda_memory() -> CudaMemory:
    """Raises BackendUnavailable without a driver or a device."""
    return CudaMemory()
