"""Arrays of NumPy, PyTorch and JAX: built from placed operands, and read back."""

import os
import platform
import subprocess
import sys
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import (
    BFLOAT16,
    FLOAT8S,
    FLOAT32,
    FLOAT64,
    INT16,
    INT64,
    UINT8,
    Array,
    DType,
)
from opmatrix.opdb.layouts import LAZY_VIEWS, Strided
from opmatrix.opdb.operator import Result
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.isolation.tracebacks import one_line

ALIGNMENT = 64  # as PyTorch's allocator gives, so that only the `misaligned` layout is misaligned
# PyTorch exchanges these with NumPy only as integers.
_AS_BITS = {BFLOAT16: INT16, **dict.fromkeys(FLOAT8S, UINT8)}


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) or _is_tensor(value) or _is_jax(value)


def to_numpy(value: Any) -> Array:
    """The values of an array of any of the three libraries. It may share the array's memory."""
    if _is_tensor(value):
        torch = sys.modules["torch"]
        for dtype, bits in _AS_BITS.items():
            if value.dtype == getattr(torch, dtype.name):
                raw = value.detach().resolve_neg().view(getattr(torch, bits.name))
                return to_numpy(raw).view(dtype)
        value = value.numpy(force=True)
    array = np.asarray(value)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def observed(value: Any, result: Result) -> Any:
    """What a kernel returned, with a Python number, strides or sparse entries as arrays."""
    if result == "number" and type(value) in (bool, int, float, complex):
        return np.asarray(value)
    if result == "entries" and _is_tensor(value) and value.is_sparse:
        return value._indices(), value._values()
    if result == "strides" and _is_tensor(value):
        return value, np.array(value.stride(), INT64)
    if result == "strides" and isinstance(value, np.ndarray):
        return value, np.array(value.strides, INT64) // value.itemsize
    return value


def _is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _is_jax(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("jax"), "Array", ()))


@dataclass(frozen=True)
class Operand:
    value: Any  # what the kernel gets
    modified: Callable[[], bool]
    stored: Callable[[], Array] | None = None  # what its storage holds now, if that can change


def read_back(placed: Strided, operand: Operand) -> tuple[Array, bool]:
    """The values of an operand that was written to, and whether the gaps between them were too."""
    assert operand.stored
    after = replace(placed, storage=operand.stored().copy())
    values = np.array(after.view(), order="C")
    after.view()[...] = placed.view()
    if placed.layout in LAZY_VIEWS:
        values = np.asarray(LAZY_VIEWS[placed.layout](values))
    return values, _differ(after.storage, placed.storage)


class Library(ABC):
    """One array library on one device."""

    name: str
    device_name: str
    accelerator: bool
    versions: dict[str, str]
    flushes: tuple[DType, ...] = ()
    strides = True
    lazy_views = False
    mutable = True

    @abstractmethod
    def build(self, placed: Strided) -> Operand:
        """An array in memory of its own, so that `placed` stays as it is."""

    def dtype(self, dtype: DType) -> Any:
        return dtype

    def calling(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def synchronize(self, result: Any = None) -> None:
        """Wait until the device has computed `result`."""
        if jax := sys.modules.get("jax"):
            for part in result if isinstance(result, tuple | list) else (result,):
                if isinstance(part, jax.Array):
                    part.block_until_ready()

    def check_device(self) -> None:
        """Raise if an earlier fault has left the device unusable in this process."""
        self.synchronize()


class _NumPy(Library):
    name = "numpy"

    def __init__(self, device: Any) -> None:
        self.accelerator = device is not None and str(device).casefold() != "cpu"
        self.device_name = str(device) if self.accelerator else cpu_model()
        self.versions = {"numpy": np.__version__}

    def build(self, placed: Strided) -> Operand:
        storage = _aligned_copy(placed.storage)
        view = replace(placed, storage=storage).view()

        def modified() -> bool:
            return view.shape != placed.shape or _differ(storage, placed.storage)

        return Operand(view, modified, lambda: storage)

    def calling(self) -> AbstractContextManager[Any]:
        return np.errstate(all="ignore")  # overflow and NaN are what the cases ask for


class _Torch(Library):
    name = "torch"
    lazy_views = True

    def __init__(self, device: Any) -> None:
        torch = self._torch = _require("torch", "PyTorch", "pip install torch")
        try:
            self._device = torch.device("cpu" if device is None else device)
            torch.zeros(1, device=self._device).cpu()
            self._module = torch.get_device_module(self._device)
        except Exception as error:  # its type depends on the device and on the build
            raise BackendUnavailable(
                f"PyTorch {torch.__version__} cannot use the device {device!r} "
                f"({one_line(str(error))}); check the driver, and install a build of PyTorch for it"
            ) from None
        self.accelerator = self._device.type != "cpu"
        self.versions = {"torch": str(torch.__version__)}
        if self._device.type == "cuda" and torch.version.cuda:
            self.versions["cuda"] = torch.version.cuda
        if hasattr(self._module, "get_device_name"):
            self.device_name = self._module.get_device_name(self._device)
        else:
            self.device_name = self._device.type if self.accelerator else cpu_model()

    def build(self, placed: Strided) -> Operand:
        host = placed.storage.copy()
        storage = self._torch.from_numpy(host.view(_AS_BITS.get(host.dtype, host.dtype)))
        # Memory that belongs to NumPy could not be resized.
        storage = storage.to(self._device, copy=True).view(self.dtype(host.dtype))
        view = storage.as_strided(placed.shape, placed.strides, placed.offset)
        if placed.layout == "conjugate":
            view = view.conj()
        elif placed.layout == "negated":
            view = self._torch._neg_view(view)

        def modified() -> bool:
            moved = (view.shape, view.stride()) != (placed.shape, placed.strides)
            return moved or _differ(to_numpy(storage), placed.storage)

        return Operand(view, modified, lambda: to_numpy(storage))

    def dtype(self, dtype: DType) -> Any:
        return getattr(self._torch, dtype.name)

    def calling(self) -> AbstractContextManager[Any]:
        # So that an operator with no operand creates its result on the device.
        return self._device if self.accelerator else nullcontext()

    def synchronize(self, result: Any = None) -> None:
        if self._device.index is not None:
            self._module.synchronize(self._device)
        elif self.accelerator:
            self._module.synchronize()


class _Jax(Library):
    name = "jax"
    strides = False
    mutable = False

    def __init__(self, device: Any) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        jax = self._jax = _require("jax", "JAX", "pip install jax")
        jax.config.update("jax_enable_x64", True)
        if device is None or isinstance(device, str):
            platform_name, _, number = (device or "").casefold().partition(":")
            try:
                device = jax.devices(platform_name or None)[int(number or 0)]
            except (RuntimeError, IndexError, ValueError) as error:
                raise BackendUnavailable(
                    f"JAX {jax.__version__} cannot use the device {device!r} "
                    f"({one_line(str(error))}); check the driver, and install JAX's plugin for "
                    "it, as in pip install 'jax[cuda13]'"
                ) from None
        self._device = device
        self.accelerator = device.platform != "cpu"
        self.device_name = device.device_kind if self.accelerator else cpu_model()
        self.versions = {"jax": jax.__version__, "jaxlib": import_module("jaxlib").__version__}
        # XLA runs its CPU code with flush-to-zero set, and computes float16 in float32.
        self.flushes = () if self.accelerator else (BFLOAT16, FLOAT32, FLOAT64)

    def build(self, placed: Strided) -> Operand:
        values = placed.view()
        # On a CPU, JAX makes a second copy of memory that is not aligned.
        own = _aligned_copy(values.reshape(-1)).reshape(values.shape)
        array = self._jax.device_put(own, self._device)
        # A kernel that donates its operand has destroyed it.
        return Operand(array, lambda: array.is_deleted() or _differ(np.asarray(array), values))

    def calling(self) -> AbstractContextManager[Any]:
        context: AbstractContextManager[Any] = self._jax.default_device(self._device)
        return context

    def check_device(self) -> None:
        np.asarray(self._jax.device_put(np.zeros(1), self._device))


@cache
def open_library(arrays: str, device: Any) -> Library:
    """Raises BackendUnavailable if the library or the device is missing."""
    kinds: dict[str, Callable[[Any], Library]] = {"numpy": _NumPy, "torch": _Torch, "jax": _Jax}
    return kinds[arrays](device)


@cache
def cpu_model() -> str:
    with suppress(OSError):
        if sys.platform == "darwin":
            return subprocess.getoutput("/usr/sbin/sysctl -n machdep.cpu.brand_string")
        return parse_cpu_model(Path("/proc/cpuinfo").read_text())
    return platform.processor() or f"{platform.machine()} CPU"


def parse_cpu_model(cpuinfo: str) -> str:
    """The processor's name, from the text of /proc/cpuinfo."""
    values: defaultdict[str, list[str]] = defaultdict(list)
    for line in cpuinfo.splitlines():
        key, _, value = line.partition(":")
        if value.strip():
            values[key.strip()].append(" ".join(value.split()))
    # Arm has an ID for each kind of core, and no model name or one that all models share.
    cores = set(zip(values["CPU implementer"], values["CPU part"], strict=False))
    if cores:
        return f"{platform.machine()} CPU {' + '.join(sorted(map(':'.join, cores)))}"
    names = [*values["model name"], *values["cpu"], *values["uarch"]]  # x86, POWER, RISC-V
    return names[0] if names else f"{platform.machine()} CPU"


def _require(module: str, title: str, remedy: str) -> Any:
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise BackendUnavailable(f"{title} cannot be imported ({error}); run {remedy}") from None


def _aligned_copy(storage: Array) -> Array:
    block = np.empty(storage.nbytes + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    copy = block[start : start + storage.nbytes].view(storage.dtype)
    copy[...] = storage
    return copy


def _differ(first: Array, second: Array) -> bool:
    bits = f"u{min(first.itemsize, 8)}"
    return not np.array_equal(first.ravel().view(bits), second.ravel().view(bits))
