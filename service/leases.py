"""Handing out shards, and taking them back from workers that fall silent.

Every lease raises the shard's attempt number, and a delivery counts only under the newest. Writers
lock rows in one order, so that they cannot deadlock: shards, runs, columns, the matrix, workers.
Statements on the path of every shard are built once, as building one costs more than running it.
"""

import logging
from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import Connection, and_, bindparam, exists, func, or_, select, update

from opmatrix.opdb.names import EXHAUSTIVE, Profile
from opmatrix.opdb.protocol import Claim, Fault, Lease
from opmatrix.opdb.records import LONGEST_TEXT, CellResult, Settings, Shard
from opmatrix.service.database import Database, log_after_commit
from opmatrix.service.deliveries import LOCKED_SHARDS, AnyRow, claimed, finish, lock_shards
from opmatrix.service.errors import Refusal
from opmatrix.service.interning import cell_keys, cell_of
from opmatrix.service.open_failures import load_open_failures, select_recheck_cases
from opmatrix.service.results import Packed, pack
from opmatrix.service.runs import OPEN
from opmatrix.service.tables import (
    environments,
    now,
    offers,
    run_columns,
    runs,
    shards,
    targets,
    workers,
)
from opmatrix.service.workers import Identity, admit, has_labels, identities

MOST_LOSSES = 3

log = logging.getLogger(__name__)

_next_position = (
    select(func.min(shards.c.position))
    .where(shards.c.column_id == run_columns.c.id, shards.c.state == "queued")
    .scalar_subquery()
)
_OPEN_COLUMNS = (
    select(
        *run_columns.c["id", "run_id", "backend", "profile", "environment_id"],
        *runs.c["depth", "seed", "worker_labels"],
        offers.c.environment_id.label("offered"),
        environments.c.target_id,
        offers.c.spec,
        _next_position.label("position"),
    )
    .select_from(
        offers.join(environments)
        .join(targets)
        .join(
            run_columns,
            and_(
                run_columns.c.backend == targets.c.backend,
                func.coalesce(run_columns.c.target_id, targets.c.id) == targets.c.id,
                func.coalesce(run_columns.c.environment_id, environments.c.id) == environments.c.id,
            ),
        )
        .join(runs)
    )
    .where(
        offers.c.worker_id == bindparam("worker"),
        # During an upgrade, an older service on the same database may still queue runs.
        runs.c.revision == bindparam("revision"),
        # As a subquery, it leads the plan, whatever the number of finished runs.
        run_columns.c.run_id.in_(
            select((_open := runs.alias()).c.id).where(or_(*(_open.c.state == s for s in OPEN)))
        ),
    )
    # Targets take turns, so the matrix fills row by row and not column by column.
    .order_by(runs.c.priority.desc(), runs.c.id, "position", run_columns.c.id)
)

_queued, _held = shards.alias(), shards.alias()
# A dying worker loses all its shards. It then gets only one of them at a time, so that a shard that
# kills workers cannot take the same others down with it again.
_holds_a_suspect = exists().where(
    _held.c.state == "leased", _held.c.worker_id == bindparam("worker"), _held.c.losses > 0
)
_LEASED = update(shards).values(
    state="leased",
    attempt=shards.c.attempt + 1,
    worker_id=bindparam("worker"),
    expires=bindparam("until"),
)
_GIVE = _LEASED.where(shards.c.id == bindparam("shard"))
_FRONT = (
    select(*shards.c["id", "attempt", "losses", "cell_ids", "piece"])
    .where(shards.c.column_id == bindparam("column"), shards.c.state == "queued")
    .order_by(shards.c.position)
    .limit(bindparam("count"))
    .with_for_update(skip_locked=True)
)
_OFFERS = select(*offers.c["worker_id", "environment_id"]).where(
    offers.c.worker_id.in_(bindparam("ids", expanding=True))
)
_TAKE = _LEASED.where(
    shards.c.id
    == select(_queued.c.id)
    .where(_queued.c.column_id == bindparam("column"), _queued.c.state == "queued")
    .where(or_(_queued.c.losses == 0, ~_holds_a_suspect))
    .order_by(_queued.c.position)
    .limit(1)
    .with_for_update(skip_locked=True)
    .scalar_subquery()
).returning(*shards.c["id", "attempt", "cell_ids", "piece"])


class Asker(NamedTuple):
    key: str
    token_id: int | None
    backends: list[str]


def lease_all(
    database: Database, batch: Sequence[Asker], term: timedelta
) -> list[Lease | Exception | None]:
    """For each asker: its lease, or None, or why it is refused. Those alike share a transaction."""
    with database.reading() as db:
        known = identities(db, {asker.key for asker in batch})
        offered = defaultdict(set)
        for worker_id, environment_id in db.execute(
            _OFFERS, {"ids": [w.id for w in known.values()]}
        ):
            offered[worker_id].add(environment_id)
    outcomes: list[Lease | Exception | None] = [None] * len(batch)
    alike: dict[tuple[frozenset[object], ...], dict[int, Identity]] = defaultdict(dict)
    for place, (key, token_id, backends) in enumerate(batch):
        try:
            worker = admit(known.get(key), token_id)
        except Refusal as refusal:
            outcomes[place] = refusal
        else:
            traits = backends, offered[worker.id], worker.labels.items()
            alike[tuple(map(frozenset, traits))][place] = worker
    for (wanted, *_), group in alike.items():
        with database.writing() as db:
            for place, found in _lease(db, group, wanted, term).items():
                outcomes[place] = found
    return outcomes


def _lease(
    db: Connection, group: Mapping[int, Identity], backends: Container[object], term: timedelta
) -> dict[int, Lease]:
    """The next shards for workers that are alike: by priority, then oldest run first."""
    waiting, leases = dict(group), {}
    worker = next(iter(group.values()))
    asking = {"worker": worker.id, "revision": worker.revision}
    for column in db.execute(_OPEN_COLUMNS, asking).all():
        if column.position is None or column.backend not in backends:
            continue
        if column.worker_labels and not has_labels(worker.labels, column.worker_labels):
            continue
        profile = column.profile if column.environment_id else _bind(db, column)
        if profile and (taken := _take(db, column.id, waiting, now() + term)):
            keys = cell_keys(db, {cell_id for _, row in taken.values() for cell_id in row.cell_ids})
            settings = Settings(depth=column.depth, profile=profile, seed=column.seed)
            # Every run of an `exhaustive` cell has the same inputs.
            sampled = [cell_id for cell_id, key in keys.items() if key[2] != EXHAUSTIVE]
            failures = load_open_failures(db, profile, column.target_id, sampled)
            for place, (claim, row) in taken.items():
                log_after_commit(
                    *(db, log, logging.DEBUG, "run %d, shard %d: attempt %d by worker %d"),
                    *(column.run_id, claim.shard, claim.attempt, waiting.pop(place).id),
                )
                own = tuple(cell_of(keys[i]) for i in row.cell_ids)
                case_ids = tuple(
                    case_id
                    for cell_id in row.cell_ids
                    for case_id in select_recheck_cases(failures.get(cell_id, ()))
                )
                work = Shard(
                    cells=own, settings=settings, piece=row.piece, recheck_case_ids=case_ids
                )
                leases[place] = Lease(
                    claim=claim, run=column.run_id, backend=column.backend, shard=work
                )
        # After binding, it may hold a lock on this run. Those still waiting will ask again.
        if not waiting or not column.environment_id:
            break
    return leases


def _take(
    db: Connection, column_id: int, waiting: Mapping[int, Identity], until: datetime
) -> dict[int, tuple[Claim, AnyRow]]:
    """A claim and its shard, for as many of those waiting as the column has shards for."""
    if len(waiting) > 1:
        rows = db.execute(_FRONT, {"column": column_id, "count": len(waiting)}).all()
        if not any(row.losses for row in rows):
            given = dict(zip(waiting, rows, strict=False))
            if changes := [
                {"shard": row.id, "worker": waiting[place].id, "until": until}
                for place, row in given.items()
            ]:
                db.execute(_GIVE, changes)
            return {
                place: (Claim(shard=row.id, attempt=row.attempt + 1), row)
                for place, row in given.items()
            }
    return {
        place: (Claim(shard=shard.id, attempt=shard.attempt), shard)
        for place, worker in waiting.items()
        for shard in db.execute(_TAKE, {"column": column_id, "worker": worker.id, "until": until})
    }


def report_fault(db: Connection, worker_id: int, fault: Fault) -> None:
    shard = claimed(lock_shards(db, [fault.claim.shard]), worker_id, fault.claim)
    if shard.state == "leased":
        finish(db, _lose(db, shard, fault.reason), "abandoned")


def expire_leases(db: Connection, term: timedelta) -> None:
    expired = db.execute(
        LOCKED_SHARDS.add_columns(*workers.c["name", "last_seen", "stopped"])
        .outerjoin(workers, workers.c.id == shards.c.worker_id)
        .where(shards.c.state == "leased", shards.c.expires < now())
        .with_for_update(of=shards, skip_locked=True)
    ).all()
    abandoned = []
    for shard in expired:
        # A worker that went on beating without naming the lease never got it, or was told to stop.
        # One that has left was given it in the same moment.
        beating = shard.last_seen and shard.last_seen > shard.expires - term / 2
        if beating or shard.stopped or shard.run_state not in OPEN:
            message = "run %d, shard %d: its worker does not hold it"
            log_after_commit(db, log, logging.INFO, message, shard.run_id, shard.id)
            db.execute(update(shards).filter_by(id=shard.id).values(state="queued"))
        else:
            reason = f"worker {shard.worker_id} ({shard.name}) stopped renewing its lease"
            abandoned += _lose(db, shard, reason)
    finish(db, abandoned, "abandoned")


def _bind(db: Connection, column: AnyRow) -> Profile | None:
    """Tie a column to the worker's environment, and give its profile, unless another was first."""
    started = now()
    db.execute(
        update(runs)
        .filter_by(id=column.run_id, state="queued")
        # A run that waited in the queue tests newer code than those that overtook it.
        .values(state="running", started=started, as_of=started)
    )
    offered = db.execute(select(environments).filter_by(id=column.offered)).one()
    profile: Profile | None = db.scalar(
        update(run_columns)
        .filter_by(id=column.id)
        .where(func.coalesce(run_columns.c.environment_id, offered.id) == offered.id)
        .values(
            environment_id=offered.id,
            target_id=offered.target_id,
            spec=column.spec,
            profile=column.profile or offered.record["profile"],
        )
        .returning(run_columns.c.profile)
    )
    return profile


def _lose(db: Connection, shard: AnyRow, reason: str) -> list[tuple[AnyRow, dict[int, Packed]]]:
    """Count a lost attempt. After the last, give the shard with the results to close it with."""
    losses = shard.losses + 1
    message = "run %d, shard %d: attempt lost: %r"
    log_after_commit(db, log, logging.WARNING, message, shard.run_id, shard.id, reason)
    db.execute(update(shards).filter_by(id=shard.id).values(state="queued", losses=losses))
    if losses < MOST_LOSSES:
        return []
    cause = f"given up after {losses} attempts; in the last, {reason}"[:LONGEST_TEXT]
    errors = {
        cell_id: pack(
            CellResult(
                op=op, dtype=dtype, check=check, backend=shard.backend, status="error", cause=cause
            )
        )
        for cell_id, (op, dtype, check) in cell_keys(db, shard.cell_ids).items()
    }
    return [(shard, errors)]
