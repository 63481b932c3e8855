"""The files that this process loads: modules, shared libraries and whatever Python opens."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from opmatrix.runners.identity.files import Stamp, compute_file_digest, read_stamp
from opmatrix.runners.identity.late_files import record_first_digest
from opmatrix.runners.identity.locations import Location, get_location

# Private and executable. Other mappings are data, caches or channels.
_MAPPED_CODE = re.compile(rb"^\S+ r.xp \S+ \S+ \S+ +(/.*?)(?: \(deleted\))?$", re.MULTILINE)
_COMPILER_INPUT = re.compile(r".*\.(c|cc|cpp|cxx|cu|cl|hip|rs|py|sh|ptx|mlir|ll|wgsl|glsl|comp)")
_MAPPING_SCAN_SECONDS = 1.0
_MAX_STORED_OUTPUTS = 256  # of files not yet read, since each call may write one with a new name
_EVENTS = frozenset(("open", "os.rename", "import", "ctypes.dlopen", "subprocess.Popen"))


@dataclass(frozen=True)
class LoadedFile:
    path: str
    location: Location
    stamp: Stamp | None
    digest: str | None  # of a source file, as it was when it was opened
    is_output: bool  # the backend wrote it, so it changes with no change to the backend


class FileTracker:
    """Tracks for the rest of the process's life. `on_file` gets each new entry of `files`."""

    def __init__(self) -> None:
        self.files: dict[str, LoadedFile] = {}
        self.on_file: Callable[[LoadedFile], None] = lambda _: None
        self._written_paths: set[str] = set()
        self._output_store: Path | None = None
        self._stored_paths: set[str] = set()
        self._visited_paths: set[str] = set()
        self._phase_start_ns = time.time_ns()
        self._next_scan_time = 0.0
        self._paused_threads: set[int] = set()
        sys.addaudithook(self._handle_event)

    def begin_phase(self) -> None:
        """A file that changes between now and its first use counts as an output."""
        self._phase_start_ns = time.time_ns()

    def store_outputs(self, store_path: Path) -> None:
        """From now on, record each file before it is written, so no lane takes that for an edit."""
        self._output_store = store_path

    @contextmanager
    def pause_tracking(self) -> Iterator[None]:
        """For the files that this thread reads to compute digests."""
        self._paused_threads.add(threading.get_ident())
        try:
            yield
        finally:
            self._paused_threads.discard(threading.get_ident())

    def exclude_paths(self, paths: Iterator[str]) -> None:
        self._visited_paths.update(paths)

    def add_input(self, path: str) -> None:
        """Track `path` as code of the backend, whenever it was written."""
        known = self.files.get(path) or _describe_file(path, get_location(path), is_output=False)
        self.files[path] = LoadedFile(path, known.location, known.stamp, known.digest, False)

    def add_module(self, path: str) -> None:
        """As `add_input`, unless this process generated `path`."""
        if path in self._written_paths:
            self.files[path] = _describe_file(path, get_location(path), is_output=True)
        else:
            self.add_input(path)

    def scan_mappings(self, *, force: bool = False) -> None:
        """Find the libraries that C code has loaded. Without `force`, at most once a second."""
        if force or time.monotonic() >= self._next_scan_time:
            for path in list_mapped_libraries():
                self._track_read(path)
            self._next_scan_time = time.monotonic() + _MAPPING_SCAN_SECONDS

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS:
            return
        if threading.get_ident() not in self._paused_threads:
            # An exception here would abort the backend's own call.
            with self.pause_tracking(), suppress(OSError, TypeError, ValueError):
                self._track_event(event, arguments)

    def _track_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        match event, arguments:
            case "open", (path, _, flags) if flags & os.O_ACCMODE:
                self._track_write(_normalize_path(path))
            case "os.rename", (_, path, _, -1):  # also `os.replace`; -1 is for no `dst_dir_fd`
                self._track_write(_normalize_path(path))
            case "open", (path, _, _):
                path = _normalize_path(path)
                self._track_read(source_from_cache(path) if path.endswith(".pyc") else path)
            case ("import", (_, str(path), *_)) | ("ctypes.dlopen", (path,)):
                self._next_scan_time = 0.0  # for the libraries that this one depends on
                if "/" in os.fsdecode(path):
                    self._track_read(_normalize_path(path))
            case "subprocess.Popen", (_, words, directory, _):
                for word in filter(_COMPILER_INPUT.fullmatch, map(os.fsdecode, words)):
                    self._track_read(_normalize_path(Path(os.fsdecode(directory or ""), word)))

    def _track_read(self, path: str) -> None:
        if path in self._visited_paths:
            return
        location = get_location(path)
        if location is Location.IGNORED:
            self._visited_paths.add(path)
        elif Path(path).is_file() and (stamp := read_stamp(path)):
            self._visited_paths.add(path)
            is_output = path in self._written_paths or stamp.ctime_ns >= self._phase_start_ns
            self._add_file(_describe_file(path, location, is_output=is_output))

    def _track_write(self, path: str) -> None:
        self._written_paths.add(path)
        if self._output_store and path not in self._stored_paths:
            self._store_output(self._output_store, path)
        if (known := self.files.get(path)) and not known.is_output:
            self._add_file(LoadedFile(path, known.location, known.stamp, known.digest, True))

    def _store_output(self, store_path: Path, path: str) -> None:
        if path.endswith(".py") or get_location(path) is not Location.SOURCE:
            return
        known = self.files.get(path)
        if known or len(self._stored_paths) < _MAX_STORED_OUTPUTS:
            self._stored_paths.add(path)
            record_first_digest(store_path, path, known.digest if known else None)

    def _add_file(self, file: LoadedFile) -> None:
        self.files[file.path] = file
        self.on_file(file)


def list_mapped_libraries() -> list[str]:
    with suppress(FileNotFoundError):  # no procfs
        paths = _MAPPED_CODE.findall(Path("/proc/self/maps").read_bytes())
        return list(map(os.fsdecode, dict.fromkeys(paths)))
    return []


def list_module_files() -> list[str]:
    # `object.__getattribute__`, because any other access would load a lazy module.
    modules = [x for x in list(sys.modules.values()) if issubclass(type(x), type(sys))]
    paths = (object.__getattribute__(module, "__dict__").get("__file__") for module in modules)
    return [path for path in paths if isinstance(path, str) and path.startswith("/")]


def _describe_file(path: str, location: Location, *, is_output: bool) -> LoadedFile:
    stamp = read_stamp(path)  # before the digest, so that an edit in between makes it stale
    digest = compute_file_digest(path) if location is Location.SOURCE else None
    return LoadedFile(path, location, stamp, digest, is_output)


def _normalize_path(path: Any) -> str:
    """Symbolic links are kept, so that a link to another file counts as a change."""
    absolute = Path(os.fsdecode(path)).absolute()
    return str(absolute.resolve() if ".." in absolute.parts else absolute)
