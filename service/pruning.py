"""Deleting old runs. One with a current verdict or an open failure stays, and stays whole."""

import logging
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select

from opmatrix.service.database import Database
from opmatrix.service.runs import OPEN
from opmatrix.service.tables import (
    error_plots,
    latest,
    now,
    open_failures,
    pieces,
    removed_marks,
    results,
    run_columns,
    runs,
    sessions,
    shards,
    workers,
)
from opmatrix.service.workers import REMEMBERED, forget

RESTORE_PERIOD = timedelta(days=30)  # for which a removed mark is kept

log = logging.getLogger(__name__)


def prunable_runs(db: Connection, before: datetime) -> list[int]:
    """A finished run never enters the matrix again, so this answer cannot go stale."""
    references = latest.c.run_id, latest.c.newer_run_id, open_failures.c.run_id
    shown = {run_id for column in references for run_id in db.scalars(select(column).distinct())}
    old = select(runs.c.id).where(
        runs.c.state.not_in(OPEN), runs.c.created < before, runs.c.finished < before
    )
    return [run_id for run_id in db.scalars(old.order_by(runs.c.id)) if run_id not in shown]


def delete_run(database: Database, run_id: int) -> None:
    columns = select(run_columns.c.id).filter_by(run_id=run_id)
    own_shards = shards.c.column_id.in_(columns)
    with database.writing() as db:
        # Locks are taken in the order that leases take them.
        db.scalars(select(shards.c.id).where(own_shards).order_by("id").with_for_update()).all()
        if db.scalar(select(runs.c.id).filter_by(id=run_id).with_for_update()) is None:
            return  # another service process was first
        db.execute(delete(shards).where(own_shards))
        db.execute(delete(pieces).where(pieces.c.column_id.in_(columns)))
        for table in (error_plots, results, run_columns):
            db.execute(delete(table).filter_by(run_id=run_id))
        db.execute(delete(runs).filter_by(id=run_id))
    log.info("run %d is pruned", run_id)


def forget_the_departed(db: Connection) -> None:
    """Workers that are no longer listed, and expired sessions and removed marks."""
    forget(db, workers.c.last_seen < now() - REMEMBERED)
    db.execute(delete(sessions).where(sessions.c.expires < now()))
    db.execute(delete(removed_marks).where(removed_marks.c.removed < now() - RESTORE_PERIOD))
