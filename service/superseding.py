"""Open runs whose backend has changed on its worker, so that their environment is gone."""

import logging
from collections.abc import Sequence

from sqlalchemy import Connection, exists, func, select, update

from opmatrix.service.database import log_after_commit
from opmatrix.service.deliveries import AnyRow
from opmatrix.service.runs import OPEN
from opmatrix.service.tables import environments, now, offers, run_columns, runs, shards, workers
from opmatrix.service.workers import is_online

_UNFINISHED = ("queued", "leased")
# Each move counts as an attempt at every shard of the column. A backend whose identity differs at
# each load would otherwise be moved for ever.
_MAX_ATTEMPTS = 10
_CHANGED_REASON = "changed during this run, so its remaining cells were not run; start a new run"
_UNSTABLE_REASON = (
    "changed repeatedly before its first result, so its cells were not run; "
    "check whether its files or versions differ each time it is loaded"
)

log = logging.getLogger(__name__)


def supersede_columns(db: Connection) -> None:
    """For each open column whose spec a worker now offers with other code or versions.

    A column without results moves to the new environment. One with results stops, since it must not
    mix the two. Either waits while its own environment is online, or another machine may return it.
    """
    old_offers, old_workers = offers.alias(), workers.alias()
    online_worker_ids = select(workers.c.id).where(is_online()).correlate(None)
    may_return = exists().where(
        old_offers.c.environment_id == run_columns.c.environment_id,
        old_offers.c.worker_id == old_workers.c.id,
        (old_workers.c.name != workers.c.name) | old_workers.c.id.in_(online_worker_ids),
    )
    columns = db.execute(
        select(*run_columns.c["id", "run_id", "backend"])
        .distinct()
        .select_from(run_columns.join(runs))
        .join(environments, environments.c.target_id == run_columns.c.target_id)
        .join(offers, offers.c.environment_id == environments.c.id)
        .join(workers, workers.c.id == offers.c.worker_id)
        .where(
            runs.c.state.in_(OPEN),
            is_online(),
            offers.c.spec == run_columns.c.spec,
            offers.c.environment_id != run_columns.c.environment_id,
            ~may_return,
            exists().where(shards.c.column_id == run_columns.c.id, shards.c.state.in_(_UNFINISHED)),
        )
        .order_by(run_columns.c.id)
    ).all()
    if columns:
        _release_columns(db, columns)
    _cancel_finished_runs(db)


def _release_columns(db: Connection, columns: Sequence[AnyRow]) -> None:
    is_superseded = shards.c.column_id.in_([column.id for column in columns])
    # Shards are locked before runs, as everywhere. Only a leased one can be being delivered.
    leased = select(shards.c.id).where(is_superseded, shards.c.state == "leased")
    db.execute(leased.order_by(shards.c.id).with_for_update()).all()
    started_column_ids = set(
        db.scalars(
            select(shards.c.column_id).where(is_superseded, ~shards.c.state.in_(_UNFINISHED))
        )
    )
    unstable_column_ids = db.scalars(
        select(shards.c.column_id)
        .where(is_superseded)
        .group_by(shards.c.column_id)
        .having(func.min(shards.c.attempt) >= _MAX_ATTEMPTS)
    )
    reasons = dict.fromkeys(unstable_column_ids, _UNSTABLE_REASON)
    reasons |= dict.fromkeys(started_column_ids, _CHANGED_REASON)
    for column in columns:
        state = "abandoned" if column.id in reasons else "queued"
        # A new attempt number refuses results that the old code has yet to deliver.
        db.execute(
            update(shards)
            .where(shards.c.column_id == column.id, shards.c.state.in_(_UNFINISHED))
            .values(state=state, attempt=shards.c.attempt + 1, losses=0)
        )
    for column in columns:
        if reason := reasons.get(column.id):
            note = f"{column.backend} {reason}"
            db.execute(update(runs).filter_by(id=column.run_id).values(note=note))
        else:
            db.execute(update(run_columns).filter_by(id=column.id).values(environment_id=None))


def _cancel_finished_runs(db: Connection) -> None:
    """A run with a stopped column ends, as cancelled, when its other columns have finished."""
    has_work = exists().where(
        run_columns.c.run_id == runs.c.id,
        shards.c.column_id == run_columns.c.id,
        shards.c.state.in_(_UNFINISHED),
    )
    for run_id in db.scalars(
        update(runs)
        .where(runs.c.state.in_(OPEN), runs.c.note.is_not(None), ~has_work)
        .values(state="cancelled", finished=now())
        .returning(runs.c.id)
    ):
        log_after_commit(db, log, logging.INFO, "run %d is cancelled: a backend changed", run_id)
