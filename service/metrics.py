"""Prometheus metrics.

The lab's state is read from the database, so every service process reports the same. Requests are
counted by each process, under a label of its own, so that no series jumps behind a load balancer.
"""

import os
import socket
import time
from collections import Counter
from collections.abc import Iterable
from typing import Any, get_args

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest
from sqlalchemy import Connection, func, select
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opmatrix.opdb.names import STATUSES, Profile
from opmatrix.opdb.revision import revision
from opmatrix.service.matrix import build_outdated_condition, newest_environment
from opmatrix.service.runs import OPEN, State
from opmatrix.service.tables import latest, run_columns, runs, shards, targets, workers
from opmatrix.service.workers import is_online

METHODS = ("GET", "HEAD", "POST", "DELETE")


class Requests:
    """This process's own metrics."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.process = f"{socket.gethostname()}:{os.getpid()}"
        self.seconds = Histogram(
            "opmatrix_request_seconds",
            "Time to answer a request",
            ["process", "method", "route", "status"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=self.registry,
        )


class Timing:
    def __init__(self, app: ASGIApp, requests: Requests) -> None:
        self.app = app
        self.requests = requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self.app(scope, receive, note_status)
        finally:
            # Never the path: it may hold a worker's key, and clients could add series at will.
            route = getattr(scope.get("route"), "name", None) or "other"
            method = scope["method"] if scope["method"] in METHODS else "other"
            series = self.requests.seconds.labels(self.requests.process, method, route, status)
            series.observe(time.perf_counter() - began)


def _count_outdated_cells(db: Connection, profile: Profile, target_id: int) -> int:
    outdated = build_outdated_condition(db, newest_environment(db, profile, target_id))
    own = latest.c.profile == profile, latest.c.target_id == target_id
    return db.execute(select(func.count()).where(*own, outdated)).scalar_one()


def exposition(db: Connection, requests: Requests) -> bytes:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, labels: str, rows: Iterable[Iterable[Any]]) -> None:
        metric = Gauge(f"opmatrix_{name}", meaning, labels.split(), registry=registry)
        for *values, count in rows:
            metric.labels(*values).set(count)

    by_state = dict.fromkeys(get_args(State), 0)
    by_state.update(db.execute(select(runs.c.state, func.count()).group_by(runs.c.state)).all())
    gauge("runs", "Stored runs", "state", by_state.items())

    going = run_columns.c.run_id.in_(select(runs.c.id).where(runs.c.state.in_(OPEN)))
    per_shard = run_columns.c.backend, shards.c.state
    queue = select(*per_shard, func.count()).select_from(shards.join(run_columns)).where(going)
    gauge(
        "shards",
        "Shards of unfinished runs",
        "backend state",
        db.execute(queue.group_by(*per_shard)),
    )
    lost = queue.with_only_columns(run_columns.c.backend, func.sum(shards.c.losses))
    gauge(
        "lost_attempts",
        "Leases of unfinished runs that ended in a worker's death or fault",
        "backend",
        db.execute(lost.group_by(run_columns.c.backend)),
    )

    present = Counter(dict.fromkeys(("online", "offline", "refused"), 0))
    for online, own in db.execute(select(is_online(), workers.c.revision).filter_by(stopped=None)):
        present["online" if online else "offline" if own == revision() else "refused"] += 1
    gauge("workers", "Workers that have not left", "state", present.items())

    names = {row.id: (row.backend, row.device) for row in db.execute(select(targets))}
    per_column = latest.c["profile", "target_id"]
    by_status = (func.count().filter(latest.c.status == status) for status in STATUSES)
    verdicts = [
        (*names[target_id], profile, status, count)
        for profile, target_id, *counts in db.execute(
            select(*per_column, *by_status).group_by(*per_column)
        )
        for status, count in zip(STATUSES, counts, strict=True)
    ]
    gauge("cells", "Newest verdicts", "backend device profile status", verdicts)
    outdated = [
        (*names[target_id], profile, _count_outdated_cells(db, profile, target_id))
        for profile, target_id in db.execute(select(*per_column).distinct()).all()
    ]
    gauge("outdated_cells", "Verdicts of older code", "backend device profile", outdated)
    return generate_latest(registry) + generate_latest(requests.registry)
