"""Lease shards from a service, run them and post the results."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from queue import Empty, SimpleQueue

from opmatrix.opdb.dtypes import BY_NAME
from opmatrix.opdb.protocol import MOST_JOBS, Delivery, Fault, Lease, Offer
from opmatrix.opdb.records import LONGEST_TEXT
from opmatrix.opdb.registry import LISTED
from opmatrix.runners.lane import TargetLost, Unwanted
from opmatrix.runners.pool import Lanes
from opmatrix.runners.reloading import Reloader
from opmatrix.runners.spool import Parcel, Spool
from opmatrix.runners.worker_client import Client, Refused, Stopped

FIRST_IDLE_PAUSE = 0.05
LONGEST_IDLE_PAUSE = 1.0
GLANCE_SECONDS = 0.2
WATCH_SECONDS = 0.5
PARTING_SECONDS = 10.0
BEATS_PER_LEASE = 6
UNWANTED = (HTTPStatus.CONFLICT, HTTPStatus.GONE)
UNSTORABLE = (
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_ENTITY,
    HTTPStatus.INTERNAL_SERVER_ERROR,
)

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Holding:
    key: str  # of the registration that took the lease
    lease: Lease
    offer: Offer | None  # the only way from a name that the service sends to code that is loaded
    lost: threading.Event = field(default_factory=threading.Event)
    kept: float | None = None  # when its results reached the disk

    def note(self, news: str, level: int = logging.INFO) -> None:
        log.log(level, "run %d, shard %d: %s", self.lease.run, self.lease.claim.shard, news)


class Worker:
    """Without a spool, as beside a service in the same process, results wait in memory only."""

    def __init__(self, client: Client, lanes: Lanes, spool: Spool | None = None) -> None:
        self._client, self._lanes, self._spool = client, lanes, spool
        self._reloader = Reloader(lanes, client.registration, client.update_registration)
        self._held: set[_Holding] = set()
        # Idle lanes with the same backends queue on one lock, so that only one of them polls.
        self._polling: dict[tuple[str, ...], threading.Lock] = defaultdict(threading.Lock)
        self._events: SimpleQueue[Exception | None] = SimpleQueue()  # None asks for a drain
        self._ready = threading.Event()
        self._draining = threading.Event()
        self._drain_began = 0.0

    def drain(self) -> None:
        """Make `run` return once the shards in hand are posted. A signal handler may call this."""
        self._events.put(None)

    def run(self) -> None:
        """Work until drained, interrupted or refused. Unfinished shards are handed back."""
        threads: list[threading.Thread] = []
        try:
            self._start(self._keep_in_touch)
            for spec in self._reloader.get_specs():
                self._start(self._watch_backend, spec)
            while not (self._drained(threads) and self._events.empty()):
                if self._ready.is_set() and not self._draining.is_set():
                    width = min(MOST_JOBS, max(map(self._lanes.width, self._reloader.get_specs())))
                    threads += [self._start(self._work, n) for n in range(len(threads), width)]
                with suppress(Empty):
                    if error := self._events.get(timeout=GLANCE_SECONDS):
                        raise error
                    self._drain_began = time.monotonic()
                    self._draining.set()
                    log.info("draining; a second signal hands back the shards in hand at once")
        finally:
            self._draining.set()
            self._client.close()
            for holding in self._held.copy():
                fate = "results kept for the next start" if holding.kept else "handed back"
                holding.note(fate)

    def _watch_backend(self, spec: str) -> None:
        self._ready.wait()
        while not self._draining.wait(WATCH_SECONDS):
            self._reloader.reload_if_changed(spec)

    def _start(self, function: Callable[..., None], *arguments: object) -> threading.Thread:
        def guarded() -> None:
            try:
                function(*arguments)
            except Stopped:
                pass
            except Exception as error:
                self._events.put(error)

        # A daemon, so that one stuck in a call to the service cannot hold up the exit.
        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _drained(self, threads: list[threading.Thread]) -> bool:
        """An absent service is waited for only briefly, if all that it lacks is on disk."""
        if not self._draining.is_set():
            return False
        kept = [holding.kept or time.monotonic() for holding in self._held.copy()]
        waited = time.monotonic() - max([self._drain_began, *kept])
        return waited > PARTING_SECONDS or not any(t.is_alive() for t in threads)

    def _keep_in_touch(self) -> None:
        self._deliver_left_overs()  # before leasing, or their shards could be run again here
        self._client.admission()
        self._ready.set()
        while True:
            held = self._held.copy()
            lost = self._client.heartbeat([holding.lease.claim for holding in held])
            for holding in held:
                if holding.lease.claim in lost:
                    holding.lost.set()
            if self._spool:
                self._spool.mark_alive()
            if self._client.stopping.wait(self._client.lease_seconds / BEATS_PER_LEASE):
                return

    def _deliver_left_overs(self) -> None:
        for path, parcel in self._spool.left_over() if self._spool else ():
            try:
                self._client.deliver(parcel.key, parcel.delivery)
                news = "delivered the results kept on disk"
            except Refused as refusal:
                if refusal.status == HTTPStatus.FORBIDDEN:
                    continue  # they belong to a worker with another token
                if refusal.status not in UNWANTED + UNSTORABLE:
                    raise
                news = "the results kept on disk are no longer wanted"
            self._discard(path)
            log.info("run %d, shard %d: %s", parcel.run, parcel.delivery.claim.shard, news)

    def _work(self, number: int) -> None:
        while holding := self._next_lease(number):
            self._held.add(holding)
            try:
                self._complete(number, holding)
            except (Refused, Unwanted) as error:
                if isinstance(error, Refused) and error.status not in UNWANTED:
                    raise
                holding.note("no longer wanted")
            self._held.remove(holding)

    def _next_lease(self, number: int) -> _Holding | None:
        """None once the worker is draining."""
        pause = FIRST_IDLE_PAUSE
        while not self._draining.is_set():
            specs = tuple(x for x in self._reloader.get_specs() if number < self._lanes.width(x))
            with self._polling[specs]:
                # Checked just before asking, so that a run submitted after an edit gets the edit.
                current = self._reloader.get_current_offers()
                if offers := {name: x for name, x in current.items() if x.spec in specs}:
                    key, lease = self._client.lease(list(offers), until=self._draining)
                    if lease:
                        return _Holding(key, lease, offers.get(lease.backend))
                self._draining.wait(pause)
            pause = min(2 * pause, LONGEST_IDLE_PAUSE)
        return None

    def _complete(self, number: int, holding: _Holding) -> None:
        lease = holding.lease
        if not (offer := holding.offer):
            return self._give_up(holding, f"this worker does not offer {lease.backend!r}")
        for cell in lease.shard.cells:
            if cell.op not in LISTED or cell.dtype not in BY_NAME:
                return self._give_up(holding, f"this worker does not know {cell!r}")
        holding.note(f"running {len(lease.shard.cells)} cells on {lease.backend}")
        try:
            results = self._lanes.complete(number, lease.shard, offer.spec, holding.lost, lease.run)
            if self._lanes.probe([offer.spec])[offer.spec] != offer.target:
                raise TargetLost(f"{lease.backend} was reloaded during this shard")
            delivery = Delivery(claim=lease.claim, results=results)
        except Unwanted:
            raise
        except TargetLost as error:
            self._reloader.request_reload(offer)
            return self._give_up(holding, str(error))
        except Exception as error:
            return self._give_up(holding, f"{type(error).__name__}: {error}")
        return self._deliver(holding, delivery)

    def _deliver(self, holding: _Holding, delivery: Delivery) -> None:
        path = None
        if self._spool:
            try:
                parcel = Parcel(key=holding.key, run=holding.lease.run, delivery=delivery)
                path, holding.kept = self._spool.keep(parcel), time.monotonic()
            except OSError as error:
                holding.note(f"results are in memory only: {error.strerror}", logging.WARNING)
        try:
            self._client.deliver(holding.key, delivery)
        except Refused as refusal:
            if refusal.status not in UNWANTED + UNSTORABLE:
                raise
            self._discard(path)
            if refusal.status in UNWANTED:
                raise
            self._give_up(holding, str(refusal))
        else:
            self._discard(path)
            holding.note("delivered")

    def _discard(self, path: Path | None) -> None:
        if self._spool and path:
            self._spool.discard(path)

    def _give_up(self, holding: _Holding, reason: str) -> None:
        if not self._client.stopping.is_set():  # stopping closes the lanes, which is no fault
            holding.note(repr(reason), logging.WARNING)
            readable = reason.encode(errors="backslashreplace").decode()[:LONGEST_TEXT]
            self._client.report(holding.key, Fault(claim=holding.lease.claim, reason=readable))
