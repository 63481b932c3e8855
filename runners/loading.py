"""From what a user types after `--backend` to a Backend.

`resolve` runs no backend code. `load` does, so only a kernel process calls it.
"""

import re
import site
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from itertools import takewhile
from pathlib import Path
from types import ModuleType

from opmatrix.opdb.names import BUILT_IN_BACKENDS, UsageError, fold, split, unknown
from opmatrix.runners.backend import Backend, BackendUnavailable
from opmatrix.runners.backends.native.compiler import LANGUAGES
from opmatrix.runners.isolation.tracebacks import user_traceback

CONTROL = "numpy"

_LIBRARY = re.compile(r".*\.(so(\.\d+)*|dylib)", re.IGNORECASE | re.DOTALL)
_PARTS_OF_LIBRARIES = (".h", ".hpp", ".cuh", ".o", ".a", ".ptx", ".cubin", ".fatbin")


def backend_names() -> list[str]:
    """The built-in backends, then those of installed packages."""
    return list(dict.fromkeys([*BUILT_IN_BACKENDS, *sorted(_plugins())]))


def resolve_all(typed: Iterable[str]) -> list[str]:
    """The specs in one or more comma lists. A file's name may hold commas and spaces."""

    def parts(text: str) -> list[str]:
        if is_file(text):
            return [text]
        return [
            word
            for part in map(str.strip, text.split(","))
            for word in ([part] if is_file(part) or "/" in part else split(part))
        ]

    return list(dict.fromkeys(resolve(part) for text in typed for part in parts(text)))


def resolve(typed: str) -> str:
    """A backend's usual name, or the path of a file, or else a UsageError."""
    for name in BUILT_IN_BACKENDS:
        if fold(name) == fold(typed):
            return name
    for name in _plugins():
        if fold(name) == fold(typed):
            return name
    suffix = Path(typed).suffix.casefold()
    if suffix in _PARTS_OF_LIBRARIES:
        raise UsageError(f"{typed} cannot be a backend; name a .py, .c, .cpp, .cu or .so file")
    if is_file(typed):
        return str(Path(typed).expanduser()) if typed.startswith("~") else typed
    if is_file(f"{typed}.py"):
        return resolve(f"{typed}.py")
    if suffix == ".py" or is_native(typed) or "/" in typed:
        raise UsageError(f"there is no file {typed}")
    raise unknown("backend", typed, backend_names())


def load(spec: str) -> Backend:
    """The backend for a resolved spec."""
    if spec in BUILT_IN_BACKENDS:
        from opmatrix.runners.backends import load_built_in

        return load_built_in(spec)
    if spec in _plugins():
        return _as_backend(spec, lambda: _load_plugin(_plugins()[spec]))
    if is_native(spec):
        from opmatrix.runners.backends.native.loading import load_file

        return load_file(Path(spec))
    return _as_backend(spec, lambda: _import_file(Path(spec).absolute()))


def get_entry_point_module(spec: str) -> str | None:
    return _plugins()[spec].module if spec in _plugins() else None


@cache
def _plugins() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="opmatrix.backends")}


def is_native(spec: str) -> bool:
    return Path(spec).suffix.casefold() in LANGUAGES or bool(_LIBRARY.fullmatch(spec))


def is_file(typed: str) -> bool:
    try:
        return Path(typed).expanduser().is_file()
    except (OSError, RuntimeError):  # too long for a path, or an unknown user's home
        return False


def _as_backend(spec: str, run_user_code: Callable[[], object]) -> Backend:
    try:
        found = run_user_code()
    except BackendUnavailable:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"{spec} failed to import:\n{user_traceback(error)}") from None
    if isinstance(found, ModuleType):
        if not hasattr(found, "backend"):
            others = [name for name, value in vars(found).items() if isinstance(value, Backend)]
            remedy = f"backend = {others[0] if others else 'opmatrix.Backend(NAME)'}"
            raise UsageError(f"{spec} does not define `backend`; add `{remedy}`")
        found = found.backend
    if not isinstance(found, Backend):
        raise UsageError(f"`backend` in {spec} is a {type(found).__name__}, not opmatrix.Backend")
    return found


def _load_plugin(point: EntryPoint) -> object:
    found = point.load()
    return found() if callable(found) else found


def _import_file(path: Path) -> ModuleType:
    packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
    _make_importable([path.parent, *(package.parent for package in packages[-1:])])
    module = ModuleType(path.stem if path.stem not in sys.modules else f"{path.stem}_backend")
    module.__file__ = str(path)
    module.__package__ = ".".join(package.name for package in reversed(packages))
    sys.modules[module.__name__] = module
    # From the source: cached bytecode misses an edit of equal length within the same second.
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _make_importable(folders: list[Path]) -> None:
    """Ahead of installed packages, which may hold an older copy, but behind Python's own."""
    installed = {*site.getsitepackages(), site.getusersitepackages()}
    place = next((n for n, entry in enumerate(sys.path) if entry in installed), len(sys.path))
    sys.path[place:place] = map(str, folders)
