"""Results that the service has not yet taken, kept on disk across a restart of the worker.

A file appears whole or not at all, under a name of its own. Workers may share a folder without
locks, since the service stores a repeated delivery once.
"""

import hashlib
import logging
import os
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import Delivery
from opmatrix.opdb.records import Record

KEPT_SECONDS = 7 * 24 * 3600  # what nobody can deliver: a cut-off draft, a retired token's results

log = logging.getLogger(__name__)


class Parcel(Record):
    key: str  # of the registration that holds the lease
    run: int
    delivery: Delivery


class Spool:
    def __init__(self, folder: Path, server: str) -> None:
        self._folder = folder
        # A parcel holds a key, which must go to no other service.
        self._prefix = f"unsent-{hashlib.sha256(server.encode()).hexdigest()[:16]}-"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(
                f"cannot keep unsent results in {folder}: {error.strerror}; "
                "choose a folder with --data"
            ) from None

    def keep(self, parcel: Parcel) -> Path:
        """Raises OSError, and leaves nothing behind, if the disk is full."""
        descriptor, name = tempfile.mkstemp(".draft", self._prefix, self._folder)
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(parcel.model_dump_json().encode())
                file.flush()
                os.fsync(descriptor)
            return draft.replace(draft.with_suffix(".json"))
        finally:
            self.discard(draft)

    def discard(self, path: Path) -> None:
        with suppress(OSError):
            path.unlink()

    def left_over(self) -> Iterator[tuple[Path, Parcel]]:
        """This service's parcels. Once they have all been seen, files of a week ago are removed."""
        for path in sorted(self._folder.glob(f"{self._prefix}*.json")):
            try:
                parcel = Parcel.model_validate_json(path.read_bytes())
            except OSError:  # another worker has just delivered it, or is another user
                continue
            except ValidationError:
                log.warning("%s is damaged, so its shard will be run again", path)
                self.discard(path)
                continue
            yield path, parcel
        for path in (*self._folder.glob("unsent-*-*"), *self._folder.glob("alive-*")):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - KEPT_SECONDS:
                    path.unlink()

    def mark_alive(self) -> None:
        """For a health check, which reads the file's age."""
        with suppress(OSError):
            (self._folder / f"alive-{socket.gethostname()}").touch()
