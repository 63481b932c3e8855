"""The modules that source code names, including those that it imports only inside a call."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from opmatrix.runners.identity.locations import Location, get_location

# Parsing a large editable package would take minutes. A match inside a string does no harm.
_STATEMENT = re.compile(
    r"(?:^|[;:])[ \t]*(?:lazy[ \t]+)?(?:from[ \t]+([\w.]+)[ \t]+)?"
    r"import\b[ \t]*(\([^)]*|[\w., \t*]+)",
    re.MULTILINE,
)
_CALL = re.compile(r"""\b(?:import_module|__import__)\(\s*["']([\w.]+)["']""")


def find_imported_files(source_paths: Iterable[str]) -> set[str]:
    """The closure of `source_paths` under imports. It follows none out of an installed package."""
    found_paths = set(source_paths)
    pending_paths = list(found_paths)
    visited_imports: set[tuple[str, Path | None]] = set()
    while pending_paths:
        path = Path(pending_paths.pop())
        if path.suffix != ".py" or get_location(str(path)) is not Location.SOURCE:
            continue
        for name in _list_module_names(path):
            level = len(name) - len(name.lstrip("."))
            package = path.parents[min(level, len(path.parents)) - 1] if level else None
            if (name, package) not in visited_imports:
                visited_imports.add((name, package))
                new_paths = set(find_module_files(name[level:], package)) - found_paths
                found_paths |= new_paths
                pending_paths += new_paths
    return found_paths


def find_module_files(name: str, package: Path | None = None) -> Iterator[str]:
    """The files of the module `name` and of its parents. None of them is executed."""
    directories = [str(package)] if package else None
    for part in filter(None, name.split(".")):
        spec: ModuleSpec | None = None
        with suppress(ImportError, ValueError):  # a module without a spec, such as a kernel file
            spec = (
                find_spec(part) if directories is None else PathFinder.find_spec(part, directories)
            )
        if spec is None:
            return
        if spec.has_location and spec.origin:
            yield str(Path(spec.origin).absolute())
        directories = list(spec.submodule_search_locations or ())


def _list_module_names(path: Path) -> Iterator[str]:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace").replace("\\\n", " ")
    except OSError:
        return
    yield from _CALL.findall(text)
    for parent, names in _STATEMENT.findall(text):
        prefix = parent if parent.endswith(".") or not parent else f"{parent}."
        for name in re.findall(r"(?:^|[(,])\s*([\w.*]+)", re.sub("#.*", "", names)):
            yield prefix + name
