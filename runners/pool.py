"""Spread shards over lanes."""

import math
import os
import platform
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Protocol, Self

import psutil

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import CellResult, Shard, Target
from opmatrix.runners.arrays import cpu_model
from opmatrix.runners.identity.files import Stamps, find_changed_files, read_stamps
from opmatrix.runners.isolation.supervisor import DEFAULT_TIMEOUT
from opmatrix.runners.lane import Lane, TargetLost

# Each process that opens a GPU holds hundreds of megabytes of it, and they take turns anyway.
ACCELERATOR_LANES = 4


def default_jobs() -> int:
    """The cores that this process may use, within a container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):  # no control groups, or a quota of "max"
        return cores
    return min(cores, math.ceil(quota / period))


class Lanes(Protocol):
    """Where shards run: a Pool on this machine, or a Cluster."""

    def probe(self, specs: Sequence[str]) -> dict[str, Target | UsageError]: ...

    def has_changed(self, spec: str) -> bool:
        """Whether a probed backend may no longer be what `probe` returned."""

    def reload(self, spec: str) -> Target | UsageError:
        """Probe one backend again, while the others run shards or reload."""

    def run(self, work: Iterable[tuple[Shard, str]]) -> Iterator[CellResult]: ...

    def width(self, spec: str) -> int:
        """How many shards of a probed backend can run at once, as of now."""

    def hardware(self) -> dict[str, str]:
        """A few facts for people to read."""

    def complete(
        self, number: int, shard: Shard, spec: str, unwanted: threading.Event, run_id: int = 0
    ) -> list[CellResult]:
        """`Lane.complete`, for the one thread that has this `number`, below the width."""

    def close(self) -> None: ...


class Pool:
    """Up to `jobs` lanes, each with its thread. A lane that gets no work starts no process."""

    def __init__(self, jobs: int, timeout: float = DEFAULT_TIMEOUT) -> None:
        self._lanes = [Lane(timeout) for _ in range(jobs)]
        self._threads = ThreadPoolExecutor(jobs, thread_name_prefix="lane")
        self._probed: dict[str, Target | UsageError] = {}
        self._stamps: dict[str, Stamps] = {}  # by spec
        self._timeout = timeout
        self._reload_lanes: dict[str, Lane] = {}  # by spec, since one may hang while loading
        self._latest: dict[int, str] = {}  # by lane, the backend that it has warm
        self._taking = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def probe(self, specs: Sequence[str]) -> dict[str, Target | UsageError]:
        """Load the backends side by side: each one's target, or why there is none."""
        new = [spec for spec in specs if spec not in self._probed]
        self._reload_lanes |= {spec: Lane(self._timeout) for spec in new}
        width = min(len(self._lanes), ACCELERATOR_LANES, len(new))

        def probe_share(number: int) -> None:
            for spec in new[number::width]:
                try:
                    self._probed[spec] = self._lanes[number].probe(spec)
                    self._latest[number] = spec
                except UsageError as error:
                    self._probed[spec] = error
                self._stamps[spec] = self._lanes[number].stamps.get(spec, {})

        list(self._threads.map(probe_share, range(width)))
        return {spec: self._probed[spec] for spec in specs}

    def has_changed(self, spec: str) -> bool:
        return bool(find_changed_files(self._stamps[spec]))

    def reload(self, spec: str) -> Target | UsageError:
        """In a lane of its own, as the others may be busy. Each reloads before its next shard."""
        lane = self._reload_lanes[spec]
        lane.stamps[spec] = read_stamps(self._stamps[spec])  # if it is not reached
        try:
            self._probed[spec] = lane.probe(spec)
        except UsageError as error:
            self._probed[spec] = error
        finally:
            lane.end_processes()
        self._stamps[spec] = lane.stamps[spec]
        return self._probed[spec]

    def run(self, work: Iterable[tuple[Shard, str]]) -> Iterator[CellResult]:
        """The results of each (shard, spec), as they come. To stop early, close the pool."""
        waiting: dict[str, deque[Shard]] = {}
        for shard, spec in work:
            waiting.setdefault(spec, deque()).append(shard)
        self.probe(list(waiting))
        arrivals: SimpleQueue[CellResult | Future[None]] = SimpleQueue()

        def drain(number: int) -> None:
            while task := self._take(number, waiting):
                shard, spec = task
                probed = self._probed[spec]
                target = probed if isinstance(probed, Target) else None
                for result in self._lanes[number].run(shard, spec, target):
                    arrivals.put(result)

        working = min(len(self._lanes), sum(map(len, waiting.values())))
        for number in range(working):
            self._threads.submit(drain, number).add_done_callback(arrivals.put)
        while working:
            arrival = arrivals.get()
            if isinstance(arrival, Future):
                arrival.result()
                working -= 1
            else:
                yield arrival

    def width(self, spec: str) -> int:
        target = self._probed[spec]
        limited = isinstance(target, Target) and target.accelerator
        return min(len(self._lanes), ACCELERATOR_LANES) if limited else len(self._lanes)

    def hardware(self) -> dict[str, str]:
        return {
            "cpu": cpu_model(),
            "cores": str(default_jobs()),
            "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
            "system": platform.platform(),
        }

    def complete(
        self, number: int, shard: Shard, spec: str, unwanted: threading.Event, run_id: int = 0
    ) -> list[CellResult]:
        target = self._probed[spec]
        if isinstance(target, UsageError):
            raise TargetLost(f"{spec} no longer loads: {target}")
        lane = self._lanes[number]
        results = lane.complete(shard, spec, target, unwanted, run_id)
        self._stamps[spec] = lane.stamps[spec] | self._stamps[spec]  # with files that calls loaded
        return results

    def close(self) -> None:
        with ThreadPoolExecutor(len(self._lanes)) as closers:
            list(closers.map(Lane.close, [*self._lanes, *self._reload_lanes.values()]))
        self._threads.shutdown()

    def _take(self, number: int, waiting: dict[str, deque[Shard]]) -> tuple[Shard, str] | None:
        """Stay with one backend while it has work, since loading another takes seconds."""
        with self._taking:
            open_to_lane = [
                spec for spec, shards in waiting.items() if shards and number < self.width(spec)
            ]
            if not open_to_lane:
                return None
            if self._latest.get(number) not in open_to_lane:
                self._latest[number] = max(open_to_lane, key=lambda spec: len(waiting[spec]))
            spec = self._latest[number]
            return waiting[spec].popleft(), spec
