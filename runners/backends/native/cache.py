"""Compiled libraries, kept by key in the user's cache directory."""

__lazy_modules__ = ["filelock"]

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.identity.files import compute_file_digest

LIMIT = 1 << 28  # bytes
_IN_USE_SECONDS = 60  # another process may be about to load what it has just been given


def cached(key: str, make: Callable[[Path], None]) -> Path:
    """The library for a hexadecimal `key`, which `make` writes unless it is there and current.

    `make` may call `write_link_inputs`. A library is current while those files are unchanged.
    """
    cache = user_cache_path("opmatrix") / "native"
    # Keys share a few locks and workplaces, so that neither piles up.
    workplace = cache / "building" / key[:2]
    try:
        workplace.parent.mkdir(parents=True, exist_ok=True)
        # Every child of a run arrives here at once: one compiles, and the others wait for it.
        with FileLock(workplace.with_suffix(".lock")):
            for library in cache.glob(f"{key[:32]}-*.so"):
                # Loading one that a power cut left short would end the process with SIGBUS.
                with suppress(FileNotFoundError):  # evicted just now
                    os.utime(library)
                    if library.name != _name(key, library):
                        _delete_library(library)
                    elif _has_current_inputs(library):
                        return library
            workplace.mkdir(exist_ok=True)
            try:
                write_link_inputs(built := workplace / "library.so", {})
                make(built)
                library = cache / _name(key, built)
                built.with_suffix(".json").replace(library.with_suffix(".json"))
                built.replace(library)
            finally:
                shutil.rmtree(workplace)
        _evict(cache)
    except OSError as error:
        raise BackendUnavailable(
            f"cannot keep compiled kernels in {cache} ({error.strerror}); "
            "set XDG_CACHE_HOME to a writable directory"
        ) from error
    return library


def write_link_inputs(library: Path, digests: Mapping[str, str | None]) -> None:
    """`digests` is by path. None is for a missing file, which the linker would have preferred."""
    library.with_suffix(".json").write_text(json.dumps(digests))


def read_link_inputs(library: Path) -> dict[str, str | None]:
    digests: dict[str, str | None] = json.loads(library.with_suffix(".json").read_text())
    return digests


def _has_current_inputs(library: Path) -> bool:
    with suppress(FileNotFoundError, ValueError):
        inputs = read_link_inputs(library).items()
        return all(compute_file_digest(str(Path(x).absolute())) == digest for x, digest in inputs)
    return False


def _delete_library(library: Path) -> None:
    library.unlink()
    library.with_suffix(".json").unlink(missing_ok=True)


def _name(key: str, library: Path) -> str:
    return f"{key[:32]}-{hashlib.sha256(library.read_bytes()).hexdigest()[:16]}.so"


def _evict(cache: Path) -> None:
    """The least recently used go first."""
    total = 0
    with suppress(FileNotFoundError):  # another process is at it
        libraries = {path: path.stat() for path in cache.glob("*.so")}
        for path, status in sorted(libraries.items(), key=lambda pair: -pair[1].st_mtime):
            total += status.st_size
            if total > LIMIT and status.st_mtime < time.time() - _IN_USE_SECONDS:
                _delete_library(path)
