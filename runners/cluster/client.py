"""Spread shards over the workers of a Dask cluster, which may come and go meanwhile."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import CellResult, Shard, Target
from opmatrix.runners.cluster import remote
from opmatrix.runners.cluster.column import GPU, Column, Member, Members
from opmatrix.runners.identity.files import (
    Stamps,
    compute_file_digest,
    find_changed_files,
    read_stamps,
)
from opmatrix.runners.lane import LaneClosed, TargetLost, Unwanted, as_error
from opmatrix.runners.loading import backend_names

LARGEST_FILE = 64 << 20
MOST_ATTEMPTS = 3
PATIENCE = 60.0  # for a first Dask worker, and for another once the last has gone
CONNECT_SECONDS = 10.0
GLANCE_SECONDS = 0.5
PARTING_SECONDS = 5.0

log = logging.getLogger(__name__)


class ShardFailed(Exception):
    """The cluster could not run a shard, for no fault that is known to be the backend's."""


class Cluster:
    """`Lanes` on Dask, for up to `jobs` shards at once. Its threads are daemons, since a call to a
    scheduler that has gone may never return."""

    def __init__(self, address: str, jobs: int, timeout: float, patience: float = PATIENCE) -> None:
        self._address = address.strip()
        self._client: Any = _connect(self._address)
        self._jobs, self._timeout, self._patience = jobs, timeout, patience
        self._session = uuid4().hex
        self._members: Members = {}
        self._columns: dict[str, Column] = {}
        self._probed: dict[str, Target | UsageError] = {}
        self._stamps: dict[str, Stamps] = {}  # by spec
        self._changed = threading.Condition()  # guards the members and the columns
        self._closed = threading.Event()
        _in_background(self._watch)

    def probe(self, specs: Sequence[str]) -> dict[str, Target | UsageError]:
        self._probe_anew([spec for spec in specs if spec not in self._probed])
        return {spec: self._probed[spec] for spec in specs}

    def has_changed(self, spec: str) -> bool:
        """Only the file itself is watched here. A Dask worker checks the others for each shard."""
        return bool(find_changed_files(self._stamps[spec]))

    def reload(self, spec: str) -> Target | UsageError:
        try:
            self._probe_anew([spec])
        except UsageError as error:
            self._probed[spec] = error
        return self._probed[spec]

    def _probe_anew(self, specs: Sequence[str]) -> None:
        for spec in specs:
            self._stamps[spec] = read_stamps([] if spec in backend_names() else [spec])
        new = {spec: self._column(spec) for spec in specs}
        with self._changed:
            self._columns |= new
            while new and not self._all_answered(new.values()):
                self._wait_for_a_member()
                self._changed.wait(GLANCE_SECONDS)
            for spec, column in new.items():
                self._probed[spec] = column.choose(spec, self._members)
                if column.target is None:
                    del self._columns[spec]
                for address in self._members:
                    self._note_objection(column, address)

    def run(self, work: Iterable[tuple[Shard, str]]) -> Iterator[CellResult]:
        """The results of each (shard, spec), as they come. To stop early, close the cluster."""
        waiting = deque(work)
        for found in self.probe(list({spec: None for _, spec in waiting})).values():
            if isinstance(found, UsageError):
                raise found
        arrivals: SimpleQueue[list[CellResult]] = SimpleQueue()

        def attend(shard: Shard, spec: str) -> None:
            try:
                arrivals.put(self.complete(0, shard, spec, threading.Event()))
            except Exception as error:
                backend = self._target(spec).backend
                arrivals.put([as_error(cell, backend, error) for cell in shard.cells])

        running = 0
        while waiting or running:
            while waiting and running < max(1, self._width(waiting[0][1])):
                _in_background(attend, *waiting.popleft())
                running += 1
            with suppress(Empty):
                yield from arrivals.get(timeout=GLANCE_SECONDS)
                running -= 1

    def width(self, spec: str) -> int:
        if self._client.status == "closed":
            raise UsageError(f"the Dask scheduler at {self._address} has gone")
        return self._width(spec)

    def hardware(self) -> dict[str, str]:
        members = self._members.values()
        return {
            "dask scheduler": self._address,
            "dask workers": str(len(members)),
            "threads": str(sum(member.threads for member in members)),
            "gpus": str(sum(member.gpus for member in members)),
        }

    def complete(
        self, number: int, shard: Shard, spec: str, unwanted: threading.Event, run_id: int = 0
    ) -> list[CellResult]:
        column, losses = self._columns.get(spec), 0
        if not (column and column.target):
            raise TargetLost(f"{spec} is being reloaded, or no longer loads")
        while True:
            try:
                address, outcome = self._attempt(shard, column, column.target, unwanted, run_id)
            except KilledWorker as error:  # Dask has already tried it on several
                deaths = error.allowed_failures + 1
                raise ShardFailed(f"{deaths} Dask workers died while running this shard") from None
            except CancelledError:
                address, outcome = "", "the Dask workers that it was sent to have gone"
            if isinstance(outcome, list):
                return outcome
            with self._changed:
                column.answers.pop(address, None)  # so it is asked again what it has
                column.lost_on.add(address)
            losses += 1
            if losses == MOST_ATTEMPTS:
                raise ShardFailed(f"given up after {losses} attempts; in the last, {outcome}")

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._tell(remote.end_session, self._session)
            self._client.close(timeout=PARTING_SECONDS)

    def _attempt(
        self, shard: Shard, column: Column, target: Target, unwanted: threading.Event, run_id: int
    ) -> tuple[str, list[CellResult] | str]:
        while not (fit := self._fit(column)):
            if reason := self._find_change(column):
                raise TargetLost(f"{target.backend} has changed on the Dask workers: {reason}")
            if column.deserted and time.monotonic() > column.deserted + self._patience:
                raise ShardFailed(f"no Dask worker that can run {target.backend} is left")
            self._check_wanted(unwanted)
            time.sleep(GLANCE_SECONDS)
        self._check_wanted(unwanted)
        ticket = uuid4().hex
        future = self._client.submit(
            *(remote.run_shard, column.source, target, shard, ticket, run_id),
            key=f"opmatrix-{ticket}",
            workers=list(fit),
            resources={GPU: 1} if target.accelerator else None,
        )
        try:
            # Dask itself moves the task among these workers, but would wait for ever for the last.
            while future.done() or not self._members.keys().isdisjoint(fit):
                with suppress(TimeoutError):
                    answer: tuple[str, list[CellResult] | str] = future.result(GLANCE_SECONDS)
                    return answer
                self._check_wanted(unwanted)
            raise CancelledError
        except Unwanted:
            self._tell(remote.stop_shard, ticket)
            raise
        finally:
            future.release()

    def _find_change(self, column: Column) -> str | None:
        """Why a Dask worker that had the column's target has lost it, once all have answered."""
        with self._changed:
            if column not in self._columns.values():
                return "it was reloaded"
            if not self._all_answered([column]):
                return None
            reasons = (
                column.objection(x, self._members) for x in column.lost_on & {*self._members}
            )
            return next(filter(None, reasons), None)

    def _check_wanted(self, unwanted: threading.Event) -> None:
        if self._closed.is_set():
            raise LaneClosed
        if unwanted.is_set():
            raise Unwanted

    def _tell(self, function: Callable[[str], object], argument: str) -> None:
        """Every Dask worker that still answers."""
        with suppress(Exception):
            self._client.run(
                function, argument, on_error="ignore", callback_timeout=PARTING_SECONDS
            )

    def _target(self, spec: str) -> Target:
        target = self._columns[spec].target
        assert target
        return target

    def _fit(self, column: Column) -> dict[str, int]:
        with self._changed:
            fit = column.fit(self._members)
            loading = None in column.answers.values()
            column.deserted = None if fit or loading else column.deserted or time.monotonic()
            return fit

    def _width(self, spec: str) -> int:
        column = self._columns.get(spec)
        return min(self._jobs, sum(self._fit(column).values())) if column else 0

    def _column(self, spec: str) -> Column:
        variables = tuple((k, v) for k, v in os.environ.items() if k in remote.NANNY_VARIABLES)
        build_source = partial(remote.Source, self._session, self._timeout, variables)
        if spec in backend_names():
            return Column(build_source(spec), b"")
        path = Path(spec).absolute()
        try:
            with path.open("rb") as file:
                content = file.read(LARGEST_FILE + 1)
        except OSError as error:
            raise UsageError(f"cannot read {spec}: {error.strerror}") from None
        if len(content) > LARGEST_FILE:
            raise UsageError(
                f"{spec} is over {LARGEST_FILE >> 20} MiB, too large to send to Dask workers; "
                "install it there as a package with an `opmatrix.backends` entry point"
            )
        digest = remote.digest_of(content)
        return Column(build_source(str(path), digest), content)

    def _wait_for_a_member(self) -> None:
        if self._changed.wait_for(lambda: self._members, min(2.0, self._patience)):
            return
        log.warning("waiting up to %g s for a Dask worker to join", self._patience)
        if not self._changed.wait_for(lambda: self._members, self._patience):
            raise UsageError(
                f"the Dask scheduler at {self._address} has no workers; "
                "start one with `dask worker ADDRESS`"
            )

    def _all_answered(self, columns: Iterable[Column]) -> bool:
        answers = (column.answers.get(address) for column in columns for address in self._members)
        return bool(self._members) and None not in answers

    def _watch(self) -> None:
        """Keep the members up to date, and ask each new one what it has."""
        while True:
            members = self._list_members()
            with self._changed:
                self._members = members
                for column in self._columns.values():
                    for address in column.answers.keys() - members.keys():
                        del column.answers[address]
                    for address in members.keys() - column.answers.keys():
                        column.answers[address] = None
                        _in_background(self._survey, column, address)
                self._changed.notify_all()
            if self._closed.wait(GLANCE_SECONDS):
                return

    def _list_members(self) -> Members:
        try:
            listed = self._client.scheduler_info(n_workers=-1)["workers"]
        except Exception:  # the scheduler is away, and Dask's client is trying to get it back
            return {}
        return {
            address: Member(facts["nthreads"], int(facts["resources"].get(GPU, 0)))
            for address, facts in listed.items()
        }

    def _survey(self, column: Column, address: str) -> None:
        try:
            answers = self._client.run(
                remote.survey, column.source, column.content, workers=[address]
            )
            answer = _compare_sources(*answers[address])
        except ImportError as error:
            answer = f"it lacks this opmatrix with its `dask` extra ({error})"
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"
        with self._changed:
            if address in self._members:
                column.answers[address] = answer
                self._note_objection(column, address)
            self._changed.notify_all()

    def _note_objection(self, column: Column, address: str) -> None:
        reason = column.objection(address, self._members)
        if reason and column.target and not self._closed.is_set():
            backend = column.target.backend
            log.warning("leaving Dask worker %s out of %s: %r", address, backend, reason)


def _compare_sources(
    answer: Target | str, source_digests: Mapping[str, str | None]
) -> Target | str:
    """A directory that is copied to each machine, and not shared, may hold an older module."""
    for path, digest in source_digests.items():
        if digest and compute_file_digest(path) not in (None, digest):
            return f"its {path} differs from this machine's; copy that file to it"
    return answer


def _connect(address: str) -> Any:
    is_file = address.casefold().endswith(".json")
    if not address or (is_file and not Path(address).expanduser().is_file()):
        raise UsageError(f"--scheduler takes tcp://HOST:PORT or a scheduler file, not {address!r}")
    where = {"scheduler_file": str(Path(address).expanduser())} if is_file else {"address": address}
    connect: Any = Client
    try:
        return connect(**where, timeout=CONNECT_SECONDS, set_as_default=False, name="opmatrix")
    except Exception as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from None


def _in_background(function: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()
