"""What a file is to a backend, judging by its path."""

import os
import re
import sys
import sysconfig
from enum import Enum, auto
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

import opmatrix


class Location(Enum):
    SOURCE = auto()  # the user's own file, or one of an editable package
    PACKAGE = auto()  # in site-packages
    SYSTEM = auto()  # a header or a library of the system or of a toolkit
    JIT_CACHE = auto()  # derived from other files, and named after their contents
    IGNORED = auto()  # Python, opmatrix, and the machine's state and configuration


_SITE_DIRECTORY = re.compile(r".*/(?:site|dist)-packages/", re.DOTALL)
_METADATA = re.compile(r"\.(?:dist|egg)-info/|/__pycache__/")
_JIT_CACHE = re.compile(
    r"/(?:torchinductor_[^/]*|torch_extensions|\.cache/flashinfer|\.(?:triton|nv|cupy|tilelang))/"
)
_JIT_CACHE_VARIABLES = (
    *("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH"),
    *("NUMBA_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TILELANG_CACHE_DIR"),
)
_MACHINE_STATE = re.compile(
    r"/(?:proc|sys|dev(?!/shm/)|etc|run(?!/(?:media|user)/)|usr/share|usr/lib/locale)/"
    r"|/usr/lib/(?:os-release$|.*/gconv/)"
)
_SYSTEM = re.compile(r"(?:/usr(?:/local)?)?/(?:include|lib|lib32|lib64|cuda[^/]*)/")


def get_location(path: str) -> Location:
    if path.startswith(_get_own_directories()) or _METADATA.search(path):
        return Location.IGNORED
    if get_site_directory(path):
        return Location.PACKAGE
    if path.startswith(_get_python_directories()) or _MACHINE_STATE.match(path):
        return Location.IGNORED
    caches = filter(None, map(os.environ.get, _JIT_CACHE_VARIABLES))
    if _JIT_CACHE.search(path) or any(Path(path).is_relative_to(cache) for cache in caches):
        return Location.JIT_CACHE
    if _SYSTEM.match(path) or path.startswith(_get_prefix_directories()):
        return Location.SYSTEM
    return Location.SOURCE


def get_site_directory(path: str) -> str | None:
    """With a trailing slash."""
    return match[0] if (match := _SITE_DIRECTORY.match(path)) else None


@cache
def _get_own_directories() -> tuple[str, ...]:
    package = Path(opmatrix.__file__).parent
    # In a checkout, the subpackages are symbolic links.
    return _list_prefixes(package, *package.iterdir(), user_cache_path("opmatrix"))


@cache
def _get_python_directories() -> tuple[str, ...]:
    bytecode_directories = [Path(sys.pycache_prefix)] if sys.pycache_prefix else []
    return _list_prefixes(Path(sysconfig.get_path("stdlib")), *bytecode_directories)


@cache
def _get_prefix_directories() -> tuple[str, ...]:
    """Where conda, and Python's own build, keep native libraries."""
    prefixes = sys.prefix, sys.base_prefix
    return _list_prefixes(*(Path(x, name) for x in prefixes for name in ("lib", "include")))


def _list_prefixes(*directories: Path) -> tuple[str, ...]:
    return tuple({f"{x}/" for directory in directories for x in (directory, directory.resolve())})
