"""The results of a local run, on disk from their arrival until its report is written.

Each run writes a file of its own for each backend, and holds a lock on it. The first line has the
conditions of the run, and each other line one result.
"""

import errno
import fcntl
import logging
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path

from pydantic import ValidationError

from opmatrix.opdb.records import CellResult, Record
from opmatrix.runners.state import compute_digest, get_absolute_spec, get_state_directory

MAX_TOTAL_BYTES = 256 * 2**20  # of the journals that are not in use
MAX_AGE_SECONDS = 7 * 24 * 3600

log = logging.getLogger(__name__)


class JournalEntry(Record):
    """The result of a cell, or of one piece of an `exhaustive` cell."""

    result: CellResult
    piece: int | None = None
    fingerprint: str | None = None  # of a piece's cell


class _Header(Record):
    conditions: dict[str, str]


class Journal:
    """Of one backend. `conditions` has, by name, everything that the results depend on.

    A write error is logged once, and stops nothing.
    """

    def __init__(self, spec: str, conditions: Mapping[str, str]) -> None:
        directory, prefix = get_state_directory("journals"), compute_digest(get_absolute_spec(spec))
        # Digests, because the value of an environment variable may be a secret.
        self._header = _Header(conditions={k: compute_digest(v) for k, v in conditions.items()})
        self._path = directory / f"{prefix}-{uuid.uuid4().hex}.jsonl"
        self._file: FileIO | None = None
        self._has_warned = False
        changes = {
            path: self._find_changed_conditions(header)
            for path, _ in _list_journals(directory, f"{prefix}-*")
            if (header := _read_header(path))
        }
        self._matching_paths = [path for path, names in changes.items() if not names]
        # Against the most similar interrupted run of this backend. Empty if there is none.
        self.changed_conditions: list[str] = min(changes.values(), key=len, default=[])

    def read_entries(self) -> Iterator[JournalEntry]:
        """Those of the interrupted runs under the same conditions, the newest run first."""
        for path in self._matching_paths:
            with suppress(OSError), path.open("rb") as file:
                for line in file:
                    with suppress(ValidationError):  # the header, or a truncated line
                        yield JournalEntry.model_validate_json(line)

    def append_entry(self, entry: JournalEntry) -> None:
        try:
            self._file = self._file or self._create_file()
            # The newline comes first, so that it also terminates a truncated line.
            _write_text(self._file, "\n" + entry.model_dump_json(exclude_defaults=True))
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "cannot write to %s: %s; --resume will repeat the cells not journalled",
                    self._path.parent,
                    error.strerror,
                )

    def has_file(self) -> bool:
        return any(map(os.path.exists, [self._path, *self._matching_paths]))

    def close(self) -> None:
        if self._file:
            with suppress(OSError):  # NFS can report a write error here
                self._file.close()

    def delete_files(self) -> None:
        """A journal is no cache: after a finished run, the same command runs every cell again."""
        self.close()
        for path in (self._path, *self._matching_paths):
            _delete_unless_locked(path)

    def _find_changed_conditions(self, header: _Header) -> list[str]:
        current, earlier = self._header.conditions, header.conditions
        return [name for name in current | earlier if current.get(name) != earlier.get(name)]

    def _create_file(self) -> FileIO:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._evict_old_journals()
        file = FileIO(self._path, "w")
        try:
            fcntl.flock(file, fcntl.LOCK_EX)
            _write_text(file, self._header.model_dump_json())
        except OSError:
            file.close()
            self._path.unlink()
            raise
        return file

    def _evict_old_journals(self) -> None:
        total_bytes, oldest_time = 0, time.time() - MAX_AGE_SECONDS
        for path, status in _list_journals(self._path.parent, "*"):
            if path not in self._matching_paths:
                total_bytes += status.st_size
                if total_bytes > MAX_TOTAL_BYTES or status.st_mtime < oldest_time:
                    _delete_unless_locked(path)


def _list_journals(directory: Path, pattern: str) -> list[tuple[Path, os.stat_result]]:
    """The newest first."""
    journals = []
    for path in directory.glob(f"{pattern}.jsonl"):
        with suppress(OSError):  # another run has deleted it
            journals.append((path, path.stat()))
    return sorted(journals, key=lambda journal: -journal[1].st_mtime)


def _read_header(path: Path) -> _Header | None:
    with suppress(OSError, ValidationError), path.open("rb") as file:
        return _Header.model_validate_json(file.readline())
    return None


def _write_text(file: FileIO, text: str) -> None:
    data = text.encode()
    if file.write(data) < len(data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _delete_unless_locked(path: Path) -> None:
    with suppress(OSError), path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        path.unlink()
