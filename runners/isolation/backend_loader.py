"""Starts the kernel processes of one backend, all of them with the same code."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Target
from opmatrix.runners.execution import Offer
from opmatrix.runners.identity.files import Stamps, find_changed_files, read_stamps
from opmatrix.runners.identity.tracking import LoadedFile
from opmatrix.runners.identity.watching import FileWatcher
from opmatrix.runners.isolation.fork_client import ForkServer
from opmatrix.runners.isolation.launching import launch_fork_server
from opmatrix.runners.isolation.messages import Load, Loaded, LoadFailed
from opmatrix.runners.isolation.process import SHOW_STACK_AND_END, Child, ChildEnded
from opmatrix.runners.isolation.tracebacks import last_output


class Description(NamedTuple):
    target: Target
    declared_target: Target  # without the digests, which only a full load computes
    offers: dict[tuple[str, str], Offer]
    watcher: FileWatcher


class BackendLoader:
    def __init__(
        self, spec: str, timeout: float, environment: Mapping[str, str], launched: list[ForkServer]
    ) -> None:
        self.child: Child | None = None
        self._spec, self._timeout, self._environment = spec, timeout, dict(environment)
        self._launched = launched  # fork servers that no loader has used
        self._server: ForkServer | None = None
        self._preload: tuple[str, ...] = ()
        self._description: Description | None = None
        self._attempt_stamps: Stamps = {}  # of the last full load, whether or not it succeeded
        self._change_error: UsageError | None = None

    def get_description(self) -> Description:
        if not self._description:
            self.start_child()
        assert self._description
        return self._description

    def get_stamps(self) -> Stamps:
        """Of the backend's files, or of those that it had read when it failed to load."""
        return self._description.watcher.stamps if self._description else self._attempt_stamps

    def start_child(self) -> Child:
        """Raises UsageError if the backend does not load, or is no longer the one described."""
        try:
            if self._description:
                self._restart_child(self._description)
            else:
                self._description = self._load_fully()
        except BaseException:
            self.close()
            raise
        assert self.child
        return self.child

    def close_child(self) -> None:
        child, self.child = self.child, None
        if child:
            child.close()

    def close(self) -> None:
        server, self._server, self._preload = self._server, None, ()
        try:
            self.close_child()
        finally:
            if server:
                server.close()

    def refresh(self) -> None:
        """If a file has changed, the next child loads the backend as it is now."""
        if self._description and self._description.watcher.find_changed_files():
            self.close()
            self._description = self._change_error = None

    def reload(self) -> None:
        """Replace the child now. If it loads other code, the next description is of that code."""
        self.close_child()
        self.refresh()
        if self._description:
            try:
                self.start_child()
            except UsageError:
                self._description = self._change_error = None

    def add_file(self, file: LoadedFile) -> None:
        self.get_description().watcher.add_file(file)

    def check_added_files(self) -> None:
        """Raises UsageError if the last call loaded a file that changed after the backend did."""
        if changed_paths := self.get_description().watcher.commit_files():
            self.close()
            self._raise_changed(changed_paths)

    def _restart_child(self, expected: Description) -> None:
        find_changes = expected.watcher.find_changed_files
        if not find_changes() and self._load_again(expected) and not find_changes():
            return
        if self._change_error and not find_changed_files(self._attempt_stamps):
            raise self._change_error
        self.close()
        try:
            description = self._load_fully()
        except UsageError:
            self._raise_changed(find_changes())
        if description.target != expected.target:  # or else the files were only touched
            new_paths = expected.watcher.find_new_files(description.watcher.stamps)
            self._raise_changed(find_changes() or new_paths)
        self._description, self._change_error = description, None

    def _load_again(self, expected: Description) -> bool:
        """Whether a new child, with the libraries preloaded if that works, has that target."""
        if self._preload:
            with suppress(UsageError):
                if self._fork_and_compare(expected):
                    return True
            # A plug-in of the library may open its device on import, which no fork survives.
            self.close()
        return self._fork_and_compare(expected)

    def _fork_and_compare(self, expected: Description) -> bool:
        loaded = self._fork_and_load(expected.watcher.output_store)
        has_new_files = expected.watcher.find_new_files(loaded.input_paths)
        return loaded.target == expected.declared_target and not has_new_files

    def _load_fully(self) -> Description:
        self._attempt_stamps = read_stamps([str(Path(self._spec).absolute())])
        loaded = self._fork_and_load()
        # A load that builds or caches something reads other files than all later ones will.
        if loaded.snapshot and loaded.snapshot.has_outputs:
            self.close_child()
            loaded = self._fork_and_load()
        assert loaded.snapshot
        self._preload, self._attempt_stamps = loaded.preloadable, loaded.snapshot.stamps
        versions = loaded.target.versions | loaded.snapshot.digests
        target = Target.model_validate(loaded.target.model_dump() | {"versions": versions})
        return Description(target, loaded.target, loaded.offers, FileWatcher(loaded.snapshot))

    def _fork_and_load(self, output_store: Path | None = None) -> Loaded:
        if self._server and not self._server.process.is_running():
            self.close()
        self._server = self._server or (
            self._launched.pop() if self._launched else launch_fork_server(self._environment)
        )
        child = self._server.process  # whose output explains a failure to fork
        try:
            child = self.child = self._server.fork(self._timeout, self._preload)
            child.send(Load(self._spec, output_store))
            reply: Loaded | LoadFailed = child.receive(self._timeout)
        except ChildEnded as ending:
            problem = f"{ending} while it was being loaded"
        except TimeoutError:
            child.end_with(SHOW_STACK_AND_END, patience=1)
            problem = f"did not load within {self._timeout:g} s; a larger --timeout allows more"
        else:
            if isinstance(reply, LoadFailed):
                self._attempt_stamps = self._attempt_stamps | reply.stamps
                raise reply.error
            return reply
        raise UsageError(f"{self._spec} {problem}\n{last_output(child.output())}".rstrip())

    def _raise_changed(self, paths: Sequence[str]) -> NoReturn:
        detail = f" (in {paths[0]})" if paths else ""
        message = f"{self._spec} was changed while it was being tested{detail}; run again"
        self._change_error = UsageError(message)
        raise self._change_error
