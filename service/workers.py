"""The workers that have registered, what they offer, and which are still there."""

import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, insert, select, update

from opmatrix.opdb.names import BUILT_IN_BACKENDS, UsageError, fold
from opmatrix.opdb.protocol import Registration
from opmatrix.opdb.records import Record, Target
from opmatrix.opdb.revision import revision
from opmatrix.service.errors import Conflict, Forbidden, Gone, Unauthenticated
from opmatrix.service.interning import cell_keys, intern_environment
from opmatrix.service.tables import (
    environments,
    now,
    offers,
    run_columns,
    shards,
    targets,
    tokens,
    workers,
)

SILENCE = timedelta(seconds=30)  # after which a worker counts as offline
REMEMBERED = timedelta(days=7)  # how long an offline worker stays listed

_BY_KEY = (
    select(*workers.c["key", "id", "labels", "token_id", "revision", "stopped"], tokens.c.revoked)
    .outerjoin(tokens)
    .where(workers.c.key.in_(bindparam("keys", expanding=True)))
)


class HeldShard(Record):
    id: int
    run: int
    backend: str
    op: str  # a shard has only one
    cells: int
    attempt: int


class Worker(Record):
    id: int
    name: str
    online: bool
    refused: str | None  # why the service gives it no work
    revision: str
    jobs: int
    hardware: dict[str, str]
    labels: dict[str, str]
    targets: list[Target]
    unavailable: dict[str, str]
    shards: list[HeldShard]
    registered: datetime
    last_seen: datetime


class Identity(NamedTuple):
    id: int
    labels: dict[str, str]
    token_id: int | None
    revision: str
    stopped: datetime | None
    revoked: datetime | None


def refusal(own_revision: str) -> str | None:
    if own_revision == revision():
        return None
    return (
        f"this worker has revision {own_revision!r} of the operator database and the service has "
        f"{revision()!r}; install the same opmatrix on both"
    )


def revision_of(registration: Registration) -> str:
    revisions = {offer.target.revision for offer in registration.offers}
    return min(revisions - {revision()}, default=revision())


def register(db: Connection, registration: Registration, token_id: int | None) -> tuple[int, str]:
    """The new worker's id and key. One of another revision is listed, and can do nothing."""
    own_revision = revision_of(registration)
    same = {"name": registration.name, "token_id": token_id, "revision": own_revision}
    if refusal(own_revision):  # its supervisor may start it again every few seconds
        forget(db, and_(*(workers.c[name] == value for name, value in same.items())))
    key = secrets.token_hex(16)
    worker_id: int = db.execute(
        insert(workers)
        .values(
            key=key,
            registered=now(),
            last_seen=now(),
            **same,
            **registration.model_dump(include={"jobs", "hardware", "labels", "unavailable"}),
        )
        .returning(workers.c.id)
    ).scalar_one()
    _insert_offers(db, worker_id, registration)
    return worker_id, key


def update_offers(db: Connection, worker_id: int, registration: Registration) -> None:
    if reason := refusal(revision_of(registration)):
        raise Conflict(reason)
    db.execute(update(workers).filter_by(id=worker_id).values(unavailable=registration.unavailable))
    db.execute(delete(offers).filter_by(worker_id=worker_id))
    _insert_offers(db, worker_id, registration)


def _insert_offers(db: Connection, worker_id: int, registration: Registration) -> None:
    if len({offer.target.backend for offer in registration.offers}) < len(registration.offers):
        raise UsageError("two of this worker's backends have the same name")
    for offer in sorted(registration.offers, key=lambda offer: offer.target.backend):
        _, environment_id = intern_environment(db, offer.target)
        db.execute(
            insert(offers).values(
                worker_id=worker_id, environment_id=environment_id, spec=offer.spec
            )
        )


def identities(db: Connection, keys: Collection[str]) -> dict[str, Identity]:
    return {key: Identity(*rest) for key, *rest in db.execute(_BY_KEY, {"keys": list(keys)})}


def admit(worker: Identity | None, token_id: int | None, *, even_if_left: bool = False) -> Identity:
    """The worker, if it registered with this token and may still act."""
    if worker is None or worker.revision != revision() or (worker.stopped and not even_if_left):
        raise Gone("this worker is not registered; register again")
    if worker.token_id != token_id:
        raise Forbidden(f"worker {worker.id} registered with another token")
    if worker.revoked:
        raise Unauthenticated("the token was revoked")
    return worker


def retire(db: Connection, worker_id: int) -> None:
    """End a registration. Its shards go back to the queue at once, and are not blamed."""
    held = select(shards.c.id).filter_by(state="leased", worker_id=worker_id).order_by(shards.c.id)
    locked = db.scalars(held.with_for_update()).all()
    db.execute(update(shards).where(shards.c.id.in_(locked)).values(state="queued"))
    db.execute(update(workers).filter_by(id=worker_id).values(stopped=now()))


def retire_all(db: Connection) -> None:
    for worker_id in db.scalars(select(workers.c.id).filter_by(stopped=None)).all():
        retire(db, worker_id)


def forget(db: Connection, which: ColumnElement[bool]) -> None:
    db.execute(delete(offers).where(offers.c.worker_id.in_(select(workers.c.id).where(which))))
    db.execute(delete(workers).where(which))


def is_online() -> ColumnElement[bool]:
    return and_(
        workers.c.stopped.is_(None),
        workers.c.last_seen > now() - SILENCE,
        workers.c.revision == revision(),
    )


def has_labels(own: Mapping[str, str], wanted: Mapping[str, str]) -> bool:
    """A wanted label with no value matches any value."""
    folded = {fold(name): fold(value) for name, value in own.items()}
    return all(
        fold(name) in folded and fold(value) in ("", folded[fold(name)])
        for name, value in wanted.items()
    )


def list_workers(
    db: Connection,
    *,
    online_only: bool = False,
    limit: int | None = None,
    before: int | None = None,
) -> list[Worker]:
    """Newest first."""
    listed = is_online() if online_only else workers.c.last_seen > now() - REMEMBERED
    if before:
        listed &= workers.c.id < before
    rows = db.execute(
        select(workers, is_online().label("online"))
        .where(listed)
        .order_by(workers.c.id.desc())
        .limit(limit)
    ).all()
    if not rows:
        return []
    offered = defaultdict(list)
    for worker_id, record in db.execute(
        select(workers.c.id, environments.c.record)
        .select_from(workers.join(offers).join(environments))
        .where(listed, workers.c.id >= rows[-1].id)
        .order_by(environments.c.target_id)
    ):
        offered[worker_id].append(record)
    held = _held_shards(db)
    return [
        Worker.model_validate(
            row._asdict()
            | {"targets": offered[row.id], "shards": held[row.id], "refused": refusal(row.revision)}
        )
        for row in rows
    ]


def get_load_errors(db: Connection) -> dict[str, str]:
    """By name, why users' backends do not load on online workers, where none offers them."""
    reported = select(workers.c.unavailable).where(is_online()).order_by(workers.c.id)
    errors = {
        name: error
        for unavailable in db.scalars(reported).all()
        for name, error in unavailable.items()
        if name not in BUILT_IN_BACKENDS
    }
    if not errors:
        return {}
    offering = workers.join(offers).join(environments).join(targets)
    offered = set(db.scalars(select(targets.c.backend).select_from(offering).where(is_online())))
    return {name: error for name, error in errors.items() if name not in offered}


def known_backends(db: Connection) -> list[str]:
    """The built-in names, and every name that a worker has ever offered."""
    return list(dict.fromkeys([*BUILT_IN_BACKENDS, *db.scalars(select(targets.c.backend))]))


def _held_shards(db: Connection) -> defaultdict[int, list[HeldShard]]:
    rows = db.execute(
        select(shards, run_columns.c.run_id.label("run"), run_columns.c.backend)
        .join(run_columns)
        .where(shards.c.state == "leased")
        .order_by(shards.c.id)
    ).all()
    first_cells = cell_keys(db, {row.cell_ids[0] for row in rows})
    held = defaultdict(list)
    for row in rows:
        work = {"op": first_cells[row.cell_ids[0]][0], "cells": len(row.cell_ids)}
        held[row.worker_id].append(HeldShard.model_validate(row._asdict() | work))
    return held
