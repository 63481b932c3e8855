"""The newest verdict for every cell on every target. A column never mixes profiles."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, func, select, true

from opmatrix.opdb.names import EXHAUSTIVE, Check, Profile, Status
from opmatrix.opdb.records import Record, Target
from opmatrix.opdb.revision import revision
from opmatrix.opdb.selection import is_cell
from opmatrix.service.interning import CellKey, existing_cells
from opmatrix.service.runs import OPEN
from opmatrix.service.tables import (
    cells,
    environments,
    latest,
    marks,
    offers,
    pieces,
    removed_marks,
    run_columns,
    runs,
    workers,
)
from opmatrix.service.workers import get_load_errors, is_online

Statuses = dict[str, dict[str, dict[Check, Status]]]  # by operator, dtype and check

# The verdicts on what the target itself computed. An `error` is the harness's own.
JUDGED: tuple[Status, ...] = ("pass", "fail", "crash", "timeout", "flaky")


class Scores(NamedTuple):
    score: float  # passes over all cells: the product of the other two, which skipping never raises
    coverage: float  # judged cells over all cells
    correctness: float | None  # passes over judged cells


class MatrixColumn(Target):
    """A target in its newest environment, with its verdicts."""

    id: int
    shown_profile: Profile  # that of the verdicts; `profile` is the backend's own
    score: float | None  # the control has none of these three
    coverage: float | None
    correctness: float | None
    counts: dict[Status, int]
    passes_in_part: int  # passes with unsupported cases, which the three figures leave out
    outdated: int  # verdicts from other versions than these, whose passes are in no figure
    load_error: str | None  # why online workers cannot load it, which outdates every verdict
    statuses: Statuses


class Matrix(Record):
    profile: Profile | None  # None where each target is under its own
    cells: int  # how many exist for each target
    targets: list[MatrixColumn]


def scores(counts: Mapping[Status, int], total: int) -> Scores:
    judged, passed = sum(counts.get(status, 0) for status in JUDGED), counts.get("pass", 0)
    return Scores(
        passed / max(total, 1), judged / max(total, 1), passed / judged if judged else None
    )


def own_profiles(db: Connection) -> dict[int, Profile]:
    """By target id, as its newest environment declares it, preferring this revision's."""
    rows = db.execute(select(environments).order_by(environments.c.id)).all()
    rows = sorted(rows, key=lambda row: row.record["revision"] == revision())
    return {row.target_id: row.record["profile"] for row in rows}


def load_matrix(
    db: Connection, profile: Profile | None = None, *, limit: int | None = None, after: int = 0
) -> Matrix:
    """Targets under `profile`, or else under their own: `limit` of those with ids over `after`."""
    existing = existing_cells()
    keys = {
        cell_id: (op, dtype, check)
        for cell_id, op, dtype, check in db.execute(select(cells)).all()
        if (op, dtype, check) in existing or is_cell(op, dtype, check)
    }
    columns: list[MatrixColumn] = []
    for target_id, own in sorted(own_profiles(db).items()):
        wanted = target_id > after and len(columns) != limit
        if wanted and (found := _column(db, target_id, profile or own, keys)):
            columns.append(found)
    columns.sort(key=lambda column: not column.control)
    return Matrix(profile=profile, cells=len(existing), targets=columns)


def change_stamp(db: Connection) -> str:
    """Text that changes whenever the matrix or a run does. It is far cheaper than either."""
    going = select(runs.c.id).where(runs.c.state.in_(OPEN))
    facts = (
        *(select(func.count(), func.max(table.c.id)) for table in (runs, marks)),
        select(func.sum(func.length(marks.c.failure_kinds))),  # tightening changes no id
        select(func.max(removed_marks.c.removed)),
        select(*run_columns.c["id", "environment_id", "completed"])
        .where(run_columns.c.run_id.in_(going))
        .order_by(run_columns.c.id),
        select(*workers.c["id", "unavailable"]).where(is_online()).order_by(workers.c.id),
        select(func.max(workers.c.id)),
        _select_online_offers().order_by(environments.c.id),
        select(func.count()).select_from(pieces),
    )
    state = repr([db.execute(query).all() for query in facts])
    return hashlib.sha256(state.encode()).hexdigest()[:16]


def newest_environment(db: Connection, profile: Profile, target_id: int) -> int | None:
    """That of the newest result, unless online workers have replaced it with another."""
    offered = db.scalars(_select_online_offers().where(environments.c.target_id == target_id)).all()
    newest_run_id = (
        select(func.coalesce(latest.c.newer_run_id, latest.c.run_id))
        .filter_by(profile=profile, target_id=target_id)
        .order_by(latest.c.as_of.desc())
        .limit(1)
    )
    newest = db.execute(
        select(run_columns.c.environment_id, runs.c.report_digest)
        .join(runs)
        .where(runs.c.id == newest_run_id.scalar_subquery(), run_columns.c.target_id == target_id)
    ).first()
    if newest is None or (newest.report_digest is None and newest.environment_id not in offered):
        return max(offered, default=newest.environment_id if newest else None)
    # An uploaded report comes from another machine, so only a later environment replaces its own.
    environment_id: int = newest.environment_id
    return environment_id if environment_id in offered else max([environment_id, *offered])


def build_outdated_condition(
    db: Connection, environment_id: int | None, column: ColumnElement[int] = latest.c.environment_id
) -> ColumnElement[bool]:
    """Whether `column` differs from the target's newest environment, `environment_id`.

    After an upgrade of the operator database, every earlier verdict is outdated.
    So is every verdict of a backend that no longer loads.
    """
    record = db.scalar(select(environments.c.record).filter_by(id=environment_id))
    if not record or record["revision"] != revision() or record["backend"] in get_load_errors(db):
        return true()
    return column != environment_id


def _select_online_offers() -> Select[int]:
    online = workers.join(offers).join(environments)
    return select(environments.c.id).select_from(online).where(is_online()).distinct()


def _column(
    db: Connection,
    target_id: int,
    profile: Profile,
    keys: Mapping[int, CellKey],
) -> MatrixColumn | None:
    own = latest.c.profile == profile, latest.c.target_id == target_id
    # A target that is online has its column before it has results.
    if not (shown := newest_environment(db, profile, target_id)):
        return None
    statuses: Statuses = {}
    counts: Counter[Status] = Counter()
    sweeps: Counter[Status] = Counter()  # which are in no score
    outdated = in_part = unscored = 0
    outdated_condition = build_outdated_condition(db, shown)
    query = select(latest.c.cell_id, latest.c.status, latest.c.in_part, outdated_condition)
    for cell_id, status, declined, is_outdated in db.execute(query.where(*own)).all():
        if key := keys.get(cell_id):
            statuses.setdefault(key[0], {}).setdefault(key[1], {})[key[2]] = status
            (sweeps if key[2] == EXHAUSTIVE else counts)[status] += 1
            outdated += is_outdated
            if key[2] != EXHAUSTIVE and status == "pass":
                in_part += declined
                unscored += declined or is_outdated
    record = db.execute(select(environments.c.record).filter_by(id=shown)).scalar_one()
    # A kernel could earn a pass in part by declining the cases that it gets wrong: it has no score.
    # Nor has a pass by other code than today's, whereas its failures stand.
    figures = scores(counts - Counter({"pass": unscored}), len(existing_cells()))._asdict()
    return MatrixColumn(
        **record,
        **dict.fromkeys(figures) if record["control"] else figures,
        id=target_id,
        shown_profile=profile,
        counts=counts + sweeps,
        passes_in_part=in_part,
        outdated=outdated,
        load_error=get_load_errors(db).get(record["backend"]),
        statuses=statuses,
    )
