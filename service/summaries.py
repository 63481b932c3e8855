"""Counts and lists for the pages, beyond what a run's counts by status say."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import Connection, and_, exists, func, or_, select

from opmatrix.opdb.names import FAILING, Status
from opmatrix.service.acceptances import apply_marks
from opmatrix.service.matrix import JUDGED
from opmatrix.service.results import HAS_UNJUDGED_CASES, load_results, select_results
from opmatrix.service.runs import Run
from opmatrix.service.tables import cells, latest, marks, results, targets

# The statuses that say whether a kernel's results are right.
CONCLUSIVE: tuple[Status, ...] = (*JUDGED, "fallback")

KnownCounts = Counter[tuple[int, Status]]  # by target id and status


class TargetName(NamedTuple):
    id: int
    backend: str
    device: str


class KnownCounter:
    """Counts a run's known failures. That loads each, so counts are cached until a mark changes."""

    def __init__(self) -> None:
        self._cache: dict[int, tuple[object, KnownCounts]] = {}

    def count_failures(self, db: Connection, runs: list[Run]) -> dict[int, KnownCounts]:
        """By run id."""
        facts = func.count(), func.sum(marks.c.id), func.sum(func.length(marks.c.failure_kinds))
        marks_stamp = tuple(db.execute(select(*facts)).one())
        for run in runs:
            stamp = marks_stamp, run.created, run.counts
            if run.id not in self._cache or self._cache[run.id][0] != stamp:
                self._cache[run.id] = stamp, _count_known_failures(db, run)
        return {run.id: self._cache[run.id][1] for run in runs}


def list_targets(db: Connection) -> list[TargetName]:
    rows = db.execute(select(*targets.c[TargetName._fields]).order_by(targets.c.id))
    return [TargetName(*row) for row in rows]


def get_marked_verdicts(db: Connection) -> dict[int, tuple[Status, bool]]:
    """By mark id, the current status of the mark's cell, and whether it is a known failure."""
    same_cell = and_(*(latest.c[x] == marks.c[x] for x in ("profile", "target_id", "cell_id")))
    rows = db.execute(select(marks.c.id, *latest.c["status", "known"]).join(latest, same_cell))
    return {mark_id: (status, known) for mark_id, status, known in rows}


def count_partial_passes(db: Connection, run_id: int) -> Counter[int]:
    """By target id, the passes with unsupported or inconclusive cases."""
    rows = db.execute(
        select(results.c.target_id, func.count())
        .where(results.c.run_id == run_id, results.c.status == "pass", HAS_UNJUDGED_CASES)
        .group_by(results.c.target_id)
    )
    return Counter(dict(rows.all()))


def list_unjudged_operators(db: Connection, run: Run) -> list[str]:
    """Those that `run` selects, and of which no target has a conclusive cell."""
    if not run.ops:
        return []
    query = select(cells.c.op).distinct().join(results)
    judged = set(
        db.scalars(query.where(results.c.run_id == run.id, results.c.status.in_(CONCLUSIVE)))
    )
    return [op for op in run.ops if op not in judged]


def _count_known_failures(db: Connection, run: Run) -> KnownCounts:
    if not any(run.counts.get(status) for status in FAILING):
        return Counter()
    is_marked = exists().where(*(marks.c[x] == results.c[x] for x in ("target_id", "cell_id")))
    candidates = select_results().where(
        results.c.run_id == run.id,
        results.c.status.in_(FAILING),
        or_(is_marked, results.c.detail.contains('"known":')),  # as an uploaded report can say
    )
    profiles = {x.target_id: x.profile for x in run.columns if x.target_id and x.profile}
    failures = apply_marks(db, load_results(db, candidates), profiles)
    return Counter((result.target_id, result.status) for result in failures if result.known)
