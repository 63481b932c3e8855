"""Importing PyTorch or JAX in the fork server, so that a restart does not import it again.

Importing either opens no device. The backend does that, in the kernel process.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self

import numpy as np

_LIBRARIES = ("torch", "jax")


class ImportMonitor:
    """Finds the libraries that a backend imports just as the fork server would.

    That excludes one imported after a change to `os.environ` or a `dlopen`, which can configure it.
    """

    def __init__(self) -> None:
        self._origins = {name: spec.origin for name in _LIBRARIES if (spec := find_spec(name))}
        self._is_preloadable: dict[str, bool] = {}
        self._is_unconfigured = False

    def __enter__(self) -> Self:
        self._is_unconfigured = True
        sys.addaudithook(self._handle_event)
        sys.meta_path.insert(0, self)  # `import_module` raises no audit event
        return self

    def __exit__(self, *exception: object) -> None:
        self._is_unconfigured = False
        sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, *_: object) -> None:
        if name in self._origins:  # the last search is that of the import
            self._is_preloadable[name] = self._is_unconfigured

    def get_preloadable(self) -> tuple[str, ...]:
        return tuple(
            name
            for name, is_preloadable in self._is_preloadable.items()
            if is_preloadable
            and getattr(sys.modules.get(name), "__file__", None) == self._origins[name]
        )

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("ctypes.dlopen", "os.putenv", "os.unsetenv"):
            self._is_unconfigured = False


def preload_modules(names: Sequence[str]) -> None:
    for name in names:
        import_module(name)


def reseed_generators() -> None:
    """A new process seeds these from the system, but a fork would repeat its parent's numbers."""
    if "numpy.random" in sys.modules:
        np.random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
