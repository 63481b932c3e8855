"""The supervisor's record of the files behind a loaded backend."""

from collections.abc import Iterable

from opmatrix.runners.identity.files import find_changed_files
from opmatrix.runners.identity.late_files import read_first_digests, record_first_digest
from opmatrix.runners.identity.locations import Location
from opmatrix.runners.identity.snapshot import Snapshot
from opmatrix.runners.identity.tracking import LoadedFile


class FileWatcher:
    """The files of a snapshot, and those that calls have loaded since."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.stamps = dict(snapshot.stamps)
        self.output_store = snapshot.output_store
        self._store_path = snapshot.late_file_store
        self._pending_files: dict[str, LoadedFile] = {}

    def add_file(self, file: LoadedFile) -> None:
        self._pending_files[file.path] = file

    def commit_files(self) -> list[str]:
        """Watch the files of the call that has ended. Returns those that it found changed."""
        files, self._pending_files = self._pending_files, {}
        changed_paths = []
        for path, file in files.items():
            if file.is_output and not path.endswith(".py"):
                self.stamps.pop(path, None)
            elif path in self.stamps:
                if self.stamps[path] != file.stamp:
                    changed_paths.append(path)
            elif not file.is_output and file.location is not Location.JIT_CACHE:
                self.stamps[path] = file.stamp
                if file.digest and not record_first_digest(self._store_path, path, file.digest):
                    self.stamps[path] = None  # so that the backend is loaded again
                    changed_paths.append(path)
        return self._discard_outputs(changed_paths)

    def find_changed_files(self) -> list[str]:
        return self._discard_outputs(find_changed_files(self.stamps))

    def find_new_files(self, input_paths: Iterable[str]) -> list[str]:
        """Those that a restart loaded and the snapshot lacks, such as an optional import."""
        return self._discard_outputs([path for path in input_paths if path not in self.stamps])

    def _discard_outputs(self, paths: list[str]) -> list[str]:
        """Stop watching the files that a call wrote, in any lane. Returns the rest of `paths`."""
        outputs = read_first_digests(self.output_store) if paths else {}
        for path in outputs:
            self.stamps.pop(path, None)
        return [path for path in paths if path not in outputs]
