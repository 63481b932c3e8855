"""`native-cpu` and `native-cuda`: their source is written out, and then loaded as a user's is."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from opmatrix.runners.backend import Backend, BackendUnavailable
from opmatrix.runners.backends.native.kernels.source import c_source, cuda_source
from opmatrix.runners.backends.native.loading import load_source

_SOURCES = {"native-cpu": (c_source, ".c"), "native-cuda": (cuda_source, ".cu")}


def load(name: str) -> Backend:
    return load_source(name, source_file(name))


def source_file(name: str) -> Path:
    """Its path follows from its text, so that every process finds the same compiled library."""
    source, suffix = _SOURCES[name]
    text = source().encode()
    folder = user_cache_path("opmatrix") / "native" / "sources"
    path = folder / f"{name}-{hashlib.sha256(text).hexdigest()[:16]}{suffix}"
    try:
        if not (path.exists() and path.read_bytes() == text):
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=folder) as scratch:
                Path(scratch, path.name).write_bytes(text)
                Path(scratch, path.name).replace(path)
    except OSError as error:
        raise BackendUnavailable(
            f"cannot write the source of {name} to {folder} ({error.strerror}); "
            "set XDG_CACHE_HOME to a writable directory"
        ) from error
    return path
