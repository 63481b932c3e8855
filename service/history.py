"""One cell's results on one target, over the runs."""

import json
from datetime import datetime

from sqlalchemy import Connection, and_, select

from opmatrix.opdb.names import Profile, Status
from opmatrix.opdb.records import Cell, Number, Settings, Target
from opmatrix.service.tables import cells, environments, results, run_columns, runs


class Past(Settings):
    run_id: int
    created: datetime  # when the run, or its report, was begun
    status: Status
    cases: int
    unsupported_cases: int = 0
    inconclusive_cases: int = 0
    worst_ulp: Number | None
    budget_used: Number | None
    kernel_seconds: Number | None
    cause: str | None = None
    target: Target  # with the versions of that time


def cell_history(
    db: Connection,
    target_id: int,
    cell: Cell,
    profile: Profile | None = None,
    limit: int = 30,
    before: int | None = None,
) -> list[Past]:
    """Newest first. An index leads to the cell's own rows, so other results cost nothing."""
    named = cell.model_dump(include=set(Cell.model_fields))
    cell_id = db.scalar(select(cells.c.id).filter_by(**named))
    column = and_(*(run_columns.c[name] == results.c[name] for name in ("run_id", "target_id")))
    query = (
        select(
            *results.c["run_id", "status", "worst_ulp", "budget_used", "kernel_seconds", "detail"],
            results.c.cases,
            *runs.c["depth", "seed"],
            runs.c.as_of.label("created"),
            run_columns.c.profile,
            environments.c.record.label("target"),
        )
        .select_from(results.join(runs).join(run_columns, column).join(environments))
        .where(results.c.target_id == target_id, results.c.cell_id == cell_id)
        .order_by(results.c.run_id.desc())
        .limit(limit)
    )
    if profile:
        query = query.where(run_columns.c.profile == profile)
    if before is not None:
        query = query.where(results.c.run_id < before)
    found = [Past(**json.loads(row.detail or "{}") | row._asdict()) for row in db.execute(query)]
    return sorted(found, key=lambda past: past.created, reverse=True)  # an upload may be old
