"""Creating, describing and cancelling runs."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, insert, literal, select, true, update

from opmatrix.opdb.exhaustive.domain import pieces_of
from opmatrix.opdb.names import EXHAUSTIVE, Depth, Profile, Status
from opmatrix.opdb.records import Cell, Record, Target
from opmatrix.opdb.revision import revision
from opmatrix.service import sweeps
from opmatrix.service.database import log_after_commit
from opmatrix.service.errors import Conflict, NotFound
from opmatrix.service.interning import CellKey, intern_cells, key_of
from opmatrix.service.planning import Plan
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
from opmatrix.service.waiting import Fleet, Need
from opmatrix.service.workers import has_labels, is_online

State = Literal["queued", "running", "done", "cancelled"]
OPEN: tuple[State, ...] = ("queued", "running")

log = logging.getLogger(__name__)


class RunColumn(Record):
    """One target's part of a run."""

    backend: str
    target_id: int | None  # these three can be None while no worker has offered the backend
    device: str | None
    profile: Profile | None
    target: Target | None  # None until a worker takes the first shard
    spec: str | None  # what followed `--backend`, where that is known
    total: int
    completed: int
    counts: dict[Status, int]


class Run(Record):
    id: int
    state: State
    total: int  # cells, over all targets
    completed: int
    counts: dict[Status, int]
    pieces: sweeps.Pieces | None  # while it is open, and has cells that are cut in pieces
    waiting: list[str]  # why no worker can take a part of it
    note: str | None  # why the service cancelled it, or kept an upload out of the matrix
    backends: list[str]
    ops: list[str]
    named_ops: tuple[
        str, ...
    ] = ()  # those of `ops` that were not selected through a family or a glob
    dtypes: list[str]
    checks: list[str]
    depth: Depth
    profile: Profile | None  # None where each column has its backend's own
    seed: int
    priority: int
    labels: dict[str, str]
    worker_labels: dict[str, str]
    rerun_of: int | None
    uploaded: bool
    revision: str
    created: datetime
    started: datetime | None
    finished: datetime | None
    columns: list[RunColumn]


class Part(NamedTuple):
    """A column to be queued."""

    backend: str
    target_id: int | None
    profile: Profile | None
    batches: Sequence[Sequence[Cell]]


def create_run(db: Connection, plan: Plan) -> int:
    """A column for each device on which a matching worker offers a backend now.

    A backend that none offers gets one column, for the first matching worker that comes.
    """
    offered = _offered(db, plan.request.worker_labels)
    parts = [
        Part(backend, target_id, plan.profile or own_profile, plan.batches)
        for backend in plan.backends
        for target_id, own_profile in (offered.get(backend) or {None: None}).items()
    ]
    asked = plan.request.model_dump(include={"seed", "priority", "labels", "worker_labels"})
    return queue_run(
        db, parts, selection=plan.selection, depth=plan.depth, profile=plan.profile, **asked
    )


def queue_run(db: Connection, parts: Sequence[Part], **fields: Any) -> int:
    distinct = {id(part.batches): part.batches for part in parts}
    cell_ids = intern_cells(
        db, {key_of(cell) for batches in distinct.values() for batch in batches for cell in batch}
    )
    created = now()
    run_id: int = db.execute(
        insert(runs)
        .values(state="queued", revision=revision(), created=created, as_of=created, **fields)
        .returning(runs.c.id)
    ).scalar_one()
    first_with: dict[int, int] = {}
    for *column, batches in parts:
        column_id: int = db.execute(
            insert(run_columns)
            .values(dict(zip(Part._fields, column, strict=False)))
            .values(run_id=run_id, total=sum(map(len, batches)), completed=0, counts={})
            .returning(run_columns.c.id)
        ).scalar_one()
        first = first_with.setdefault(id(batches), column_id)
        if first == column_id:
            _add_shards(db, column_id, batches, cell_ids)
        else:
            _copy_shards(db, first, column_id)
    backends = ", ".join(part.backend for part in parts)
    log_after_commit(db, log, logging.INFO, "run %d is queued for %s", run_id, backends)
    return run_id


def get_run(db: Connection, run_id: int) -> Run:
    if found := _describe(db, runs.c.id == run_id, limit=1):
        return found[0]
    raise NotFound(f"there is no run {run_id}")


def list_runs(db: Connection, limit: int, before: int | None = None) -> list[Run]:
    """Newest first."""
    return _describe(db, runs.c.id < before if before else true(), limit)


def open_runs(db: Connection, limit: int) -> list[Run]:
    return _describe(db, runs.c.state.in_(OPEN), limit)


def cancel_run(db: Connection, run_id: int) -> None:
    """Results so far are kept. Cancelling twice is harmless."""
    _cancel(db, runs.c.id == run_id, note=None)
    if get_run(db, run_id).state == "done":
        raise Conflict(f"run {run_id} is already done")


def cancel_outdated_runs(db: Connection) -> None:
    """No worker that this service admits could finish these without mixing revisions."""
    note = "the operator database changed before this run finished; start a new run"
    _cancel(db, runs.c.revision != revision(), note)


def _offered(db: Connection, labels: Mapping[str, str]) -> dict[str, dict[Any, Any]]:
    """The own profile of each target that is online, by backend and target id."""
    found: dict[str, dict[int, Profile]] = defaultdict(dict)
    for own_labels, target_id, record in db.execute(
        select(workers.c.labels, *environments.c["target_id", "record"])
        .select_from(workers.join(offers).join(environments))
        .where(is_online())
        .order_by(environments.c.target_id, environments.c.id)
    ):
        if has_labels(own_labels, labels):
            found[record["backend"]][target_id] = record["profile"]
    return found


def _add_shards(
    db: Connection, column_id: int, batches: Iterable[Sequence[Cell]], ids: Mapping[CellKey, int]
) -> None:
    work = (
        {"cell_ids": [ids[key_of(cell)] for cell in batch], "piece": piece}
        for batch in batches
        for piece in pieces_of(batch[0])
    )
    db.execute(
        insert(shards).values(column_id=column_id, state="queued", attempt=0, losses=0),
        [{"position": position, **shard} for position, shard in enumerate(work)],
    )


def _copy_shards(db: Connection, source: int, column_id: int) -> None:
    """Inside the database, so that more targets hardly lengthen the transaction."""
    same = ("position", "cell_ids", "piece", "state", "attempt", "losses")
    rows = select(literal(column_id), *shards.c[same]).where(shards.c.column_id == source)
    db.execute(insert(shards).from_select(["column_id", *same], rows))


def _cancel(db: Connection, which: ColumnElement[bool], note: str | None) -> None:
    # Shards stay as they are: leases look at the run's state, and always lock shard before run.
    wanted = select(runs.c.id).where(which, runs.c.state.in_(OPEN)).order_by(runs.c.id)
    for run_id in db.scalars(wanted.with_for_update(key_share=True)).all():
        db.execute(
            update(runs).filter_by(id=run_id).values(state="cancelled", finished=now(), note=note)
        )
        log_after_commit(db, log, logging.INFO, "run %d is cancelled", run_id)


def _describe(db: Connection, which: ColumnElement[bool], limit: int) -> list[Run]:
    rows = db.execute(select(runs).where(which).order_by(runs.c.id.desc()).limit(limit)).all()
    columns, column_ids = defaultdict(list), defaultdict(list)
    for column in db.execute(
        select(run_columns, targets.c.device, environments.c.record.label("target"))
        .outerjoin(targets, targets.c.id == run_columns.c.target_id)
        .outerjoin(environments, environments.c.id == run_columns.c.environment_id)
        .where(run_columns.c.run_id.in_([row.id for row in rows]))
        .order_by(run_columns.c.id)
    ):
        columns[column.run_id].append(RunColumn.model_validate(column._asdict()))
        column_ids[column.run_id].append(column.id)
    fleet = Fleet(db)

    described = []
    for row in rows:
        own = columns[row.id]
        needs = [
            Need(c.backend, c.device, c.target, c.spec, row.worker_labels)
            for c in own
            if row.state in OPEN and c.completed < c.total
        ]
        sweeping = row.state in OPEN and EXHAUSTIVE in row.selection["checks"]
        summary = {
            "pieces": sweeps.progress(db, column_ids[row.id]) if sweeping else None,
            "columns": own,
            "backends": list(dict.fromkeys(column.backend for column in own)),
            "total": sum(column.total for column in own),
            "completed": sum(column.completed for column in own),
            "counts": sum((Counter(column.counts) for column in own), Counter()),
            "waiting": list(dict.fromkeys(filter(None, map(fleet.obstacle, needs)))),
            "uploaded": row.report_digest is not None,
        }
        described.append(Run.model_validate(row._asdict() | row.selection | summary))
    return described
