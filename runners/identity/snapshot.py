"""The identity of a backend that this process has just loaded."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from opmatrix.opdb.names import BUILT_IN_BACKENDS
from opmatrix.runners.backend import Backend
from opmatrix.runners.identity.distributions import describe_installed_code
from opmatrix.runners.identity.files import Stamps, compute_file_digest, read_stamps
from opmatrix.runners.identity.imports import find_imported_files, find_module_files
from opmatrix.runners.identity.late_files import get_store_path, read_first_digests
from opmatrix.runners.identity.locations import Location, get_location
from opmatrix.runners.identity.tracking import (
    FileTracker,
    LoadedFile,
    list_mapped_libraries,
    list_module_files,
)
from opmatrix.runners.loading import get_entry_point_module, is_file
from opmatrix.runners.state import compute_digest

_ADAPTERS = Path(__file__).parents[1] / "backends"
# opmatrix has loaded these before the backend, but kernels compute with them too.
_SHARED_MODULES = ("numpy", "ml_dtypes")
_MATH_LIBRARY = re.compile(r"/libm(vec)?[.-][^/]*$")
_DIGEST_LENGTH = 12


@dataclass(frozen=True)
class Snapshot:
    """`digests` depend on names and contents of files, and never on their directories or times."""

    digests: dict[str, str]  # entries of the target's `versions`
    stamps: Stamps
    late_file_store: Path
    output_store: Path
    has_outputs: bool  # loading generated files, so a second load may use other ones


def start_tracking() -> FileTracker:
    """Call this before loading a backend."""
    tracker = FileTracker()
    tracker.exclude_paths(x for x in list_mapped_libraries() if not _MATH_LIBRARY.search(x))
    for path in list_module_files():
        if get_location(path) is Location.SOURCE:  # a package that declares operators
            tracker.add_input(path)
    return tracker


def get_input_stamps(tracker: FileTracker) -> Stamps:
    return {file.path: file.stamp for file in _list_inputs(tracker)}


def take_snapshot(tracker: FileTracker, spec: str, backend: Backend) -> Snapshot:
    tracker.scan_mappings(force=True)
    with tracker.pause_tracking():
        return _build_snapshot(tracker, spec, backend)


def _build_snapshot(tracker: FileTracker, spec: str, backend: Backend) -> Snapshot:
    for path in find_imported_files(_list_roots(tracker, spec)):
        tracker.add_module(path)
    declared_paths = {str(path.absolute()) for path in _list_declared_files(spec, backend)}
    for path in declared_paths:
        tracker.add_input(path)
    inputs = _list_inputs(tracker, declared_paths)
    # Other code has another store, since it may only read the files that this code writes.
    code = [
        file
        for file in inputs
        if file.path in declared_paths
        or (file.location is Location.SOURCE and file.path.endswith(".py"))
    ]
    output_store = get_store_path("outputs", spec, _list_digests(code))
    outputs = read_first_digests(output_store)
    inputs = [
        replace(file, digest=digest) if (digest := outputs.get(file.path)) else file
        for file in inputs
        if file.path not in outputs or outputs[file.path]
    ]
    by_location = {x: [file for file in inputs if file.location is x] for x in Location}
    installed = describe_installed_code({file.path for file in by_location[Location.PACKAGE]})
    libraries = installed.digests | _list_digests(by_location[Location.SYSTEM])
    sources = _list_digests([*by_location[Location.SOURCE], *by_location[Location.IGNORED]])
    digests = {"source": _combine_digests(sources), "libraries": _combine_digests(libraries)}
    stamps = installed.stamps | {file.path: file.stamp for file in inputs}

    store_path = get_store_path("late-files", spec, digests.items())
    first_digests = {
        path: digest
        for path, digest in read_first_digests(store_path).items()
        if path not in outputs
    }
    stamps |= read_stamps(first_digests)
    for path, first_digest in first_digests.items():
        if (digest := compute_file_digest(path)) not in (first_digest, None):
            sources.add((Path(path).name, digest))
    has_outputs = any(file.is_output for file in list(tracker.files.values()))
    digests["source"] = _combine_digests(sources)
    stamps = {path: stamp for path, stamp in stamps.items() if path not in outputs}
    return Snapshot(digests, stamps, store_path, output_store, has_outputs)


def _list_roots(tracker: FileTracker, spec: str) -> Iterator[str]:
    yield from (file.path for file in _list_inputs(tracker))
    for name in (*_SHARED_MODULES, get_entry_point_module(spec) or ""):
        yield from find_module_files(name)
    if spec not in BUILT_IN_BACKENDS and is_file(spec):
        yield str(Path(spec).absolute())


def _list_declared_files(spec: str, backend: Backend) -> Iterator[Path]:
    yield from backend.sources
    if spec in BUILT_IN_BACKENDS:
        yield from _ADAPTERS.rglob("*.py")
        yield from _ADAPTERS.rglob("*.wgsl")
    elif spec.endswith(".py") and is_file(spec):
        yield Path(spec)  # even if it writes to itself


def _list_inputs(tracker: FileTracker, declared_paths: Iterable[str] = ()) -> list[LoadedFile]:
    tracked_locations = (Location.SOURCE, Location.PACKAGE, Location.SYSTEM)
    return [
        file
        for file in list(tracker.files.values())
        if not file.is_output
        and (file.location in tracked_locations or file.path in declared_paths)
    ]


def _list_digests(files: Iterable[LoadedFile]) -> set[tuple[str, str | None]]:
    return {
        (Path(file.path).resolve().name, file.digest or compute_file_digest(file.path))
        for file in files
        if file.stamp  # a missing file is only watched
    }


def _combine_digests(digests: set[tuple[str, str | None]]) -> str:
    return compute_digest(sorted(digests, key=str))[:_DIGEST_LENGTH]
