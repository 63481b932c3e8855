"""The newest results as the pages read them: by operator, by target, and how wrong they are."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, and_, func, or_, select

from opmatrix.opdb.names import FAILING, Depth, Profile
from opmatrix.opdb.records import Target
from opmatrix.service.acceptances import apply_marks
from opmatrix.service.errors import NotFound
from opmatrix.service.interning import CellKey
from opmatrix.service.matrix import (
    MatrixColumn,
    build_outdated_condition,
    change_stamp,
    newest_environment,
    own_profiles,
)
from opmatrix.service.results import HAS_UNJUDGED_CASES, StoredResult, load_results, select_results
from opmatrix.service.tables import cells, environments, latest, marks, results, run_columns, runs

_NEWEST = and_(*(latest.c[x] == results.c[x] for x in ("run_id", "target_id", "cell_id")))


class Column(NamedTuple):
    """A target, with the profile under which its verdicts are shown."""

    id: int
    target: Target
    profile: Profile

    @property
    def name(self) -> str:
        return f"{self.target.backend} ({self.target.device})"

    @property
    def source(self) -> Profile | None:
        """The profile, if an address has to name it."""
        return None if self.profile == self.target.profile else self.profile


class Remarks(NamedTuple):
    """What a cell's status does not say."""

    budget_used: float | None
    known: bool
    in_part: bool  # it passes, but has unsupported or inconclusive cases
    outdated: bool  # it dates from other versions than the target's newest


class Source(NamedTuple):
    """A run that verdicts come from."""

    run_id: int
    depth: Depth
    as_of: datetime
    target: Target
    outdated: bool


def page_stamp(db: Connection) -> str:
    """Like `change_stamp`, but it also changes when a mark is replaced."""
    return f"{change_stamp(db)} {db.scalar(select(func.max(marks.c.created)))}"


def as_column(column: MatrixColumn) -> Column:
    return Column(column.id, column, column.shown_profile)


def find_column(db: Connection, target_id: int, profile: Profile | None) -> Column:
    newest = select(environments.c.record).filter_by(target_id=target_id)
    record = db.scalar(newest.order_by(environments.c.id.desc()).limit(1))
    if record is None:
        raise NotFound(f"there is no target {target_id}")
    return Column(target_id, Target(**record), profile or own_profiles(db)[target_id])


def operator_results(
    db: Connection, op: str, profile: Profile | None
) -> list[tuple[Column, list[StoredResult]]]:
    """For each target that has any, in the matrix's order. They come without their `errors`."""
    own = latest.c.cell_id.in_(db.scalars(select(cells.c.id).filter_by(op=op)).all())
    found = []
    for target_id, usual in sorted(own_profiles(db).items()):
        shown = profile or usual
        which = and_(latest.c.profile == shown, latest.c.target_id == target_id, own)
        newest = select(environments.c.record).select_from(latest.join(environments)).where(which)
        if record := db.scalar(newest.order_by(latest.c.as_of.desc()).limit(1)):
            stored = load_results(db, _newest(which))
            column = Column(target_id, Target(**record), shown)
            found.append((column, apply_marks(db, stored, {target_id: shown})))
    return sorted(found, key=lambda pair: not pair[0].target.control)


def newest_failures(db: Connection, column: Column, limit: int) -> list[StoredResult]:
    """Known failures come last, so that `limit` cuts off no other while it admits one of them."""
    query = _newest(_failing(column)).order_by(latest.c.known, latest.c.cell_id).limit(limit)
    return apply_marks(db, load_results(db, query), {column.id: column.profile})


def load_failures_below(db: Connection, column: Column, budget: float) -> list[StoredResult]:
    """Those whose largest measured error is under `budget` times its bound, without marks."""
    return load_results(db, _newest(_failing(column) & (results.c.budget_used < budget)))


def remarks(db: Connection, column: Column) -> dict[CellKey, Remarks]:
    """For the cells that have any. An uploaded report can say itself that a failure is known."""
    # With a join, PostgreSQL may choose to read the target's whole history.
    budget_used = select(results.c.budget_used).where(_NEWEST).scalar_subquery()
    outdated = build_outdated_condition(db, newest_environment(db, column.profile, column.id))
    unjudged = select(HAS_UNJUDGED_CASES).where(_NEWEST).scalar_subquery()
    in_part = and_(latest.c.status == "pass", unjudged)
    rows: Iterable[Any] = db.execute(
        select(*cells.c["op", "dtype", "check"], budget_used, latest.c.known, in_part, outdated)
        .select_from(latest.join(cells))
        .where(latest.c.profile == column.profile, latest.c.target_id == column.id)
        .where(or_(latest.c.status.in_(FAILING), in_part, outdated))
    )
    return {
        (op, dtype, check): Remarks(used, bool(known), bool(partial), bool(old))
        for op, dtype, check, used, known, partial, old in rows
    }


def sources(db: Connection, column: Column, found: Iterable[StoredResult]) -> list[Source]:
    """Newest first."""
    newest = newest_environment(db, column.profile, column.id)
    outdated = build_outdated_condition(db, newest, environments.c.id)
    rows = db.execute(
        select(runs.c.id, runs.c.depth, runs.c.as_of, environments.c.record, outdated)
        .select_from(runs.join(run_columns).join(environments))
        .where(runs.c.id.in_({x.run_id for x in found}), run_columns.c.target_id == column.id)
        .order_by(runs.c.as_of.desc())
    )
    return [
        Source(run_id, depth, as_of, Target(**record), bool(is_outdated))
        for run_id, depth, as_of, record, is_outdated in rows
    ]


def _failing(column: Column) -> ColumnElement[bool]:
    own = latest.c.profile == column.profile, latest.c.target_id == column.id
    return and_(*own, latest.c.status.in_(FAILING))


def _newest(which: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    return select_results().join(latest, _NEWEST).where(which)
