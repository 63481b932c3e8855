"""One judge process with its kernel processes: the unit of parallel work."""

import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

from opmatrix.opdb import custom
from opmatrix.opdb.names import LONGEST_NAME, UsageError
from opmatrix.opdb.records import LONGEST_TEXT, Cell, CellResult, Shard, Target
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.identity.files import Stamps
from opmatrix.runners.isolation.launching import launch_judge_process
from opmatrix.runners.isolation.messages import Examine, Probe, Probed
from opmatrix.runners.isolation.process import Child, ChildEnded
from opmatrix.runners.isolation.supervisor import DEFAULT_TIMEOUT


class LaneClosed(Exception):
    """The lane was closed before, or while, it was asked to work."""


class Unwanted(Exception):
    """The caller no longer wants the work. The lane can be used again."""


class TargetLost(UsageError):
    """A backend no longer loads, or is no longer the one whose column is being filled."""


class _JudgeEnded(Exception):
    pass


def as_error(cell: Cell, backend: str, cause: object) -> CellResult:
    return CellResult(
        **cell.model_dump(), backend=backend, status="error", cause=str(cause)[:LONGEST_TEXT]
    )


def differences(found: Target, expected: Target) -> str:
    """Such as "torch 2.12 instead of 2.13"."""
    new, old = (t.model_dump(exclude={"versions"}) | t.versions for t in (found, expected))
    return ", ".join(
        f"{fact} {new.get(fact)} instead of {old.get(fact)}"
        for fact in old | new
        if new.get(fact) != old.get(fact)
    )


class Lane:
    """Runs shards, one at a time, for one thread. Its processes start on first use."""

    def __init__(
        self, timeout: float = DEFAULT_TIMEOUT, environment: Mapping[str, str] | None = None
    ) -> None:
        self._environment = environment  # by default, this process's
        self.stamps: dict[str, Stamps] = {}  # by spec, of its files as of the last probe
        self._timeout = timeout
        self._judge: Child | None = None
        self._targets: dict[str, Target] = {}
        self._run_ids: dict[str, int] = {}  # by spec, of the last shard
        self._busy = threading.Lock()
        self._closed = False
        self._unwanted = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def probe(self, spec: str, *, restart: bool = False) -> Target:
        """Load the backend. Raises UsageError, or BackendUnavailable, if that cannot be done."""
        try:
            probed: Probed = self._ask(Probe(spec, restart))
        except _JudgeEnded as ending:
            raise BackendUnavailable(f"{spec} could not be loaded: {ending}") from None
        self.stamps[spec] = probed.stamps
        if isinstance(probed.target, UsageError):
            raise probed.target
        previous, self._targets[spec] = self._targets.get(spec), probed.target
        if previous not in (None, probed.target) and custom.installed():
            self.end_processes()  # the judge may have imported the changed file for a reference
        return probed.target

    def run(self, shard: Shard, spec: str, target: Target | None = None) -> Iterator[CellResult]:
        """One result per cell, all from `target`, which is by default the one last probed.

        A fault of the harness, or a change of the backend, makes the cell an `error`.
        """
        for cell in shard.cells:
            try:
                target = target or self._targets.get(spec) or self.probe(spec)
                request = Examine(
                    spec, target, cell, shard.settings, shard.piece, shard.recheck_case_ids
                )
                result = self._ask(request)
            except (UsageError, _JudgeEnded) as error:
                result = as_error(cell, target.backend if target else spec[-LONGEST_NAME:], error)
            yield result

    def complete(
        self, shard: Shard, spec: str, target: Target, unwanted: threading.Event, run_id: int = 0
    ) -> list[CellResult]:
        """All of a shard's results, from `target` alone. Raises TargetLost or Unwanted.

        A lane that lives for days may load its backend again after an upgrade or a device's fault.
        Each run gets a new kernel process, which rereads even the files that no tracker can see.
        """
        self._unwanted = unwanted
        try:
            is_new_run = self._run_ids.get(spec, run_id) != run_id
            self._run_ids[spec] = run_id
            self._expect(spec, target, restart=is_new_run)
            results = list(self.run(shard, spec))
            if any(result.status == "error" for result in results):
                self.end_processes()  # so that the backend has to show that it still loads
            self._expect(spec, target)
            return results
        finally:
            self._unwanted = threading.Event()

    def close(self) -> None:
        """End the lane's processes. From another thread, this interrupts `run` and `probe`."""
        self._closed = True
        self.end_processes()

    def end_processes(self) -> None:
        """The next request starts new ones."""
        with self._busy:
            self._end_judge()

    def _expect(self, spec: str, target: Target, *, restart: bool = False) -> None:
        try:
            found = self.probe(spec, restart=restart)
        except UsageError as error:
            raise TargetLost(f"{target.backend} no longer loads: {error}") from None
        if found != target:
            raise TargetLost(f"{target.backend} now has {differences(found, target)}")

    def _ask(self, request: Probe | Examine) -> Any:
        with self._busy:
            try:
                reply = self._exchange(request)
            except BaseException:
                self._end_judge()  # or its late reply would answer the next request
                raise
        if isinstance(reply, UsageError):
            raise reply
        return reply

    def _exchange(self, request: Probe | Examine) -> Any:
        if self._closed:
            raise LaneClosed
        if self._judge:
            self._judge.channel.rewind()
        else:
            self._judge = launch_judge_process(self._environment)
            self._judge.send(self._timeout)
        self._judge.send(request)
        try:
            while not self._closed:
                if self._unwanted.is_set():
                    raise Unwanted
                with suppress(TimeoutError):
                    return self._judge.receive(0.1)
        except ChildEnded as ending:
            raise _JudgeEnded(f"the judge {ending}\n{self._judge.output()}".rstrip()) from None
        raise LaneClosed

    def _end_judge(self) -> None:
        judge, self._judge = self._judge, None
        if judge:
            try:
                judge.end_with(signal.SIGTERM, patience=1)
            finally:
                judge.close()
