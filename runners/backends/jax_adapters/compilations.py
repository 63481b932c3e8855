"""What JAX keeps of its compilations, which are nearly all that a case costs."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import numpy as np
from platformdirs import user_cache_path

from opmatrix.runners.arrays import cpu_model

MOST_BYTES = 2**31
_SECONDS_BETWEEN_TRIMS = 3600


def keep_compilations(jax: ModuleType) -> None:
    """JAX's key covers the program, jaxlib and the flags. Ours adds the CPU, for shared homes."""
    if jax.config.jax_compilation_cache_dir or not jax.config.jax_enable_compilation_cache:
        return
    root = user_cache_path("opmatrix") / "jax"
    extensions = np.show_config(mode="dicts")["SIMD Extensions"]
    machine = hashlib.sha256(repr((cpu_model(), os.cpu_count(), extensions)).encode())
    with suppress(OSError):  # a home that cannot be written only makes runs slower
        root.mkdir(parents=True, exist_ok=True)
        trim(root)
        jax.config.update("jax_compilation_cache_dir", str(root / machine.hexdigest()[:16]))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def trim(root: Path, most_bytes: int = MOST_BYTES) -> None:
    """Remove the oldest entries. JAX's own limit would list the whole folder at every write."""
    stamp = root / "trimmed"
    if stamp.exists() and time.time() - stamp.stat().st_mtime < _SECONDS_BETWEEN_TRIMS:
        return
    stamp.touch()
    entries = [(path.stat(), path) for path in root.glob("*/*-cache")]
    for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        most_bytes -= stat.st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)
