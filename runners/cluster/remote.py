"""What runs on a Dask worker: the same lanes as anywhere, kept warm from one task to the next."""

import asyncio
import hashlib
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from distributed import Worker, get_worker

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import CellResult, Shard, Target
from opmatrix.runners.identity.files import compute_file_digest
from opmatrix.runners.identity.locations import Location, get_location
from opmatrix.runners.lane import Lane, LaneClosed, TargetLost, Unwanted

IDLE_SECONDS = 120.0  # after which a lane ends, since its client may have been killed
# Dask's nanny sets these for its own tasks. With one thread, no parallel path would be tested.
NANNY_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"),
)

# The backend's target here or why there is none, and the digests of its source files by path.
type Survey = tuple[Target | str, dict[str, str | None]]


@dataclass(frozen=True)
class Source:
    """A backend, as one client means it."""

    session: str  # lanes are not shared between clients, whose files may differ
    timeout: float
    variables: tuple[tuple[str, str], ...]  # the client's values of NANNY_VARIABLES
    spec: str  # a name, or a file's absolute path on the client
    digest: str | None = None  # of the file

    def copy_on(self, worker: Worker) -> Path:
        return Path(worker.local_directory, f"opmatrix-{self.digest}", Path(self.spec).name)

    def spec_on(self, worker: Worker) -> str:
        """The file itself where the folder is shared, so that it finds the files beside it."""
        with suppress(OSError):
            if self.digest is None or digest_of(Path(self.spec).read_bytes()) == self.digest:
                return self.spec
        return str(self.copy_on(worker))


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class _Shelf:
    """This process's lanes, each with the session that it belongs to."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[Lane, str] = {}
        self._idle: dict[Lane, threading.Timer] = {}

    @contextmanager
    def borrow(self, source: Source) -> Iterator[Lane]:
        with self._lock:
            own = (lane for lane in self._idle if self._sessions[lane] == source.session)
            if lane := next(own, None):
                self._idle.pop(lane).cancel()
            else:
                inherited = {k: v for k, v in os.environ.items() if k not in NANNY_VARIABLES}
                lane = Lane(source.timeout, inherited | dict(source.variables))
                self._sessions[lane] = source.session
        try:
            yield lane
        except BaseException:
            self._end(lane)
            raise
        with self._lock:
            if lane in self._sessions:
                timer = self._idle[lane] = threading.Timer(IDLE_SECONDS, self._expire, [lane])
                timer.daemon = True
                timer.start()

    def end_session(self, session: str) -> None:
        with self._lock:
            own = [lane for lane, owner in self._sessions.items() if owner == session]
        for lane in own:
            self._end(lane)

    def _expire(self, lane: Lane) -> None:
        with self._lock:
            still_idle = self._idle.pop(lane, None)
        if still_idle:
            self._end(lane)

    def _end(self, lane: Lane) -> None:
        with self._lock:
            self._sessions.pop(lane, None)
            if timer := self._idle.pop(lane, None):
                timer.cancel()
        lane.close()


_shelf = _Shelf()
_unwanted: dict[str, threading.Event] = {}  # by the ticket of each running shard


async def survey(source: Source, content: bytes, dask_worker: Worker) -> Survey:
    """It does not wait for a free thread."""
    return await asyncio.to_thread(_survey, source, content, dask_worker)


def _survey(source: Source, content: bytes, worker: Worker) -> Survey:
    spec = source.spec_on(worker)
    if spec != source.spec:
        Path(spec).parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=Path(spec).parent, delete=False) as draft:
            draft.write(content)
        Path(draft.name).replace(spec)  # another session may be loading it
    try:
        with _shelf.borrow(source) as lane:
            target = lane.probe(spec)
            paths = (path for path in lane.stamps[spec] if get_location(path) is Location.SOURCE)
            return target, {path: compute_file_digest(path) for path in paths}
    except (UsageError, LaneClosed) as error:
        if spec == source.spec:
            return str(error), {}
        return (
            f"{str(error).replace(spec, source.spec)}\n"
            "That file is not on this Dask worker, so it was sent alone. If it needs others, put "
            "its folder at the same path on every machine, or install them there."
        ), {}


def run_shard(
    source: Source, target: Target, shard: Shard, ticket: str, run_id: int
) -> tuple[str, list[CellResult] | str]:
    """This Dask worker's address, with the results or else why it could not give them."""
    worker = get_worker()
    unwanted = _unwanted[ticket] = threading.Event()
    try:
        with _shelf.borrow(source) as lane:
            spec = source.spec_on(worker)
            return worker.address, lane.complete(shard, spec, target, unwanted, run_id)
    except TargetLost as error:
        return worker.address, str(error)
    except (Unwanted, LaneClosed):
        return worker.address, "the shard was stopped"
    finally:
        _unwanted.pop(ticket, None)


def stop_shard(ticket: str) -> None:
    """Dask cannot stop a task that has begun."""
    if unwanted := _unwanted.get(ticket):
        unwanted.set()


async def end_session(session: str) -> None:
    await asyncio.to_thread(_shelf.end_session, session)
