"""A backend from C, C++ or CUDA source, or from a shared library. The built-in ones are too."""

import ctypes as c
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from opmatrix.opdb.checks.views import view_forms
from opmatrix.opdb.names import UsageError, split
from opmatrix.opdb.registry import find_form, find_operator
from opmatrix.runners.backend import Backend, BackendUnavailable
from opmatrix.runners.backends.native import abi
from opmatrix.runners.backends.native.cache import read_link_inputs
from opmatrix.runners.backends.native.calling import NativeKernel
from opmatrix.runners.backends.native.compiler import LANGUAGES, build, files_read, find_compiler
from opmatrix.runners.backends.native.cuda import cuda_memory
from opmatrix.runners.backends.native.guard_pages import host_memory
from opmatrix.runners.backends.native.memory import WIDEST_ALIGNMENT, Memory
from opmatrix.runners.backends.native.passes import call_kernel

_MEMORIES: dict[int, Callable[[], Memory]] = {abi.CPU: host_memory, abi.CUDA: cuda_memory}
_MANGLED_ENTRY_POINT = f"_Z{len(abi.ENTRY_POINT)}{abi.ENTRY_POINT}v"


def load_file(path: Path) -> Backend:
    is_source = path.suffix.casefold() in LANGUAGES
    try:
        return (load_source if is_source else load_library)(path.name, path)
    except OSError as error:
        raise BackendUnavailable(f"{error.filename} cannot be read: {error.strerror}") from None


def load_source(name: str, source: Path) -> Backend:
    """`name` is the backend's, unless the library has its own."""
    architecture = cuda_memory().architecture if source.suffix.casefold() == ".cu" else None
    compiler = find_compiler(source.suffix, architecture)
    source = source.absolute()
    versions = {"compiler": compiler.version, "flags": compiler.format_flags(source.parent)}
    files = files_read(source, compiler)
    library = build(source, compiler, files)
    backend = load_library(name, library, versions)
    backend.sources = [*files, *map(Path, read_link_inputs(library))]
    return backend


def load_library(name: str, path: Path, versions: Mapping[str, str] | None = None) -> Backend:
    table = _read_table(name, path)
    if table.device_type not in _MEMORIES:
        raise BackendUnavailable(f"the OM_DEVICE of {name} is neither OM_CPU nor OM_CUDA")
    memory = _MEMORIES[table.device_type]()
    # A runtime that cannot start would refuse every launch, and the kernels would take the blame.
    if complaint := table.launch_error and table.launch_error():
        raise BackendUnavailable(
            f"the CUDA runtime in {name} does not start: {_text(complaint)}; upgrade the driver, "
            "or build with an nvcc no newer than the CUDA version that nvidia-smi shows"
        )
    backend = Backend(
        _text(table.name) or name,
        device=memory.device_name,
        flush_subnormals=_text(table.flush_subnormals),
        versions={**memory.versions, **(versions or {})},
    )
    backend.sources = [path.absolute()]
    for place in range(table.kernel_count):
        entry = _read(
            name, abi.Kernel, table.kernels + place * table.kernel_size, table.kernel_size
        )
        try:
            _register(backend, entry, memory, table.launch_error or None)
        except UsageError as error:
            raise BackendUnavailable(f"entry {place} in the table of {name}: {error}") from None
    return backend


def _read_table(name: str, path: Path) -> abi.Library:
    try:
        library = c.CDLL(str(path.absolute()))
    except OSError as error:
        reason = str(error).removeprefix(f"{path.absolute()}: ")
        remedy = "; define it, or link what does" if "undefined symbol" in reason else ""
        raise BackendUnavailable(f"{name} cannot be loaded: {reason}{remedy}") from error
    if not hasattr(library, abi.ENTRY_POINT):
        if _MANGLED_ENTRY_POINT.encode() in path.read_bytes():
            raise BackendUnavailable(
                f'{name} defines {abi.ENTRY_POINT} in C++ without extern "C"; '
                "list the kernels with OM_LIBRARY from opmatrix.h, outside any namespace"
            )
        raise BackendUnavailable(
            f"{name} exports no table of kernels; list them with OM_LIBRARY from opmatrix.h, "
            "outside any namespace"
        )
    entry_point = library[abi.ENTRY_POINT]
    entry_point.restype = c.c_void_p
    if not (address := entry_point()):
        raise BackendUnavailable(f"{abi.ENTRY_POINT} of {name} returned NULL, not a table")
    head = abi.Library.from_address(address)
    if head.abi_version != abi.VERSION:
        raise BackendUnavailable(
            f"{name} was built for version {head.abi_version} of the kernel ABI, and this is "
            f"version {abi.VERSION}; rebuild it with the opmatrix.h in the folder that "
            "`opmatrix backends --include-dir` prints"
        )
    table = _read(name, abi.Library, address, head.size)
    if not (table.kernel_count and table.kernels):
        raise BackendUnavailable(f"the table of {name} lists no kernel")
    return table


def _read[Struct: c.Structure](name: str, kind: type[Struct], address: int, size: int) -> Struct:
    """An older header's struct is shorter. A newer one's is longer, and may not use the rest."""
    data = c.string_at(address, size).ljust(c.sizeof(kind), b"\0")
    if any(data[c.sizeof(kind) :]):
        raise BackendUnavailable(f"{name} uses a newer opmatrix.h than this; upgrade opmatrix")
    return kind.from_buffer_copy(data)


def _register(
    backend: Backend,
    entry: abi.Kernel,
    memory: Memory,
    launch_error: Callable[[], bytes | None] | None,
) -> None:
    if not (entry.op and entry.dtypes and entry.run):
        raise UsageError("it lacks its operator, dtypes or function")
    if entry.flags & ~abi.STRIDES:
        raise UsageError(f"its flags are {entry.flags}, and only OM_STRIDES is known")
    if entry.alignment and WIDEST_ALIGNMENT % entry.alignment:
        raise UsageError(f"its alignment must be a power of two up to {WIDEST_ALIGNMENT}")
    op = find_operator(_text(entry.op))
    served = find_form(op, _text(entry.form)) if entry.form else op
    if served.form == "prepacked":
        raise UsageError("a prepacked kernel returns a function, so it must be written in Python")
    native = NativeKernel(served, entry, memory, launch_error)
    # An output is new memory, so no kernel could return the view that PyTorch does.
    impossible = ["views" for _ in view_forms(op)]

    @backend.kernel(
        _text(entry.op),
        _text(entry.dtypes),
        strides=bool(entry.flags & abi.STRIDES),
        form=served.form or None,
        waive=[*split(_text(entry.waive)), *impossible],
    )
    def kernel(*args: Any, **kwargs: Any) -> Any:
        return call_kernel(native, served.signature.bind(*args, **kwargs).arguments)


def _text(text: bytes | None) -> str:
    return (text or b"").decode(errors="replace")
