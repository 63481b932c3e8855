"""Stamps, which show cheaply that a file has changed, and digests, which identify its contents."""

import base64
import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_cache_path

_MIN_CACHED_SIZE = 1 << 23  # bytes
_DIGEST_LENGTH = 43


class Stamp(NamedTuple):
    """Unlike the modification time, `ctime_ns` cannot be restored by `cp -p` or `touch`."""

    inode: int
    ctime_ns: int
    size: int


type Stamps = dict[str, Stamp | None]  # by absolute path; None for a missing file


def read_stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path would cost more than the call)
    except (OSError, ValueError):
        return None
    return Stamp(status.st_ino, status.st_ctime_ns, status.st_size)


def read_stamps(paths: Iterable[str]) -> Stamps:
    return {path: read_stamp(path) for path in paths}


def find_changed_files(stamps: Mapping[str, Stamp | None]) -> list[str]:
    return [path for path, stamp in stamps.items() if read_stamp(path) != stamp]


def compute_file_digest(path: str) -> str | None:
    """SHA-256, encoded as in a wheel's RECORD. None if `path` cannot be read."""
    if (stamp := read_stamp(path)) is None:
        return None
    if stamp.size < _MIN_CACHED_SIZE:
        return _hash_file(path)
    # CUDA's libraries take seconds to read. One entry for each path, so that few accumulate.
    entry = user_cache_path("opmatrix") / "digests" / hashlib.sha256(os.fsencode(path)).hexdigest()
    with suppress(OSError, ValueError):
        cached_stamp, _, cached_digest = entry.read_text().partition("\n")
        if cached_stamp == str(stamp) and len(cached_digest) == _DIGEST_LENGTH:
            return cached_digest
    if digest := _hash_file(path):
        with suppress(OSError):
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_text(f"{stamp}\n{digest}")
    return digest


def _hash_file(path: str) -> str | None:
    try:
        with Path(path).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return None
    return base64.urlsafe_b64encode(digest).decode().rstrip("=")
