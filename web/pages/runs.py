"""Runs: starting one, watching it, and what changed between two."""

from collections import Counter
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from opmatrix.opdb.names import FAILING
from opmatrix.opdb.reports.comparison import SECTIONS, Reading
from opmatrix.opdb.reports.exports import FORMATS
from opmatrix.service import runs
from opmatrix.service.acceptances import apply_marks
from opmatrix.service.context import PathId
from opmatrix.service.reports import diff_runs, previous_run
from opmatrix.service.results import run_results
from opmatrix.service.summaries import KnownCounts, count_partial_passes, list_unjudged_operators
from opmatrix.service.workers import get_load_errors, known_backends
from opmatrix.web.looks import by_cause
from opmatrix.web.pages.matrix import FAILURES_LISTED, online_backends
from opmatrix.web.rendering import Page, QueryId, render

RUNS_PER_PAGE = 50
RUNS_TO_PICK = 200
CHANGES_LISTED = 500  # of each kind

router = APIRouter()


@router.get("/runs")
def runs_page(page: Page, before: QueryId = None) -> Response:
    def load(db: Connection) -> dict[str, Any]:
        found = runs.list_runs(db, RUNS_PER_PAGE + 1, before)
        load_errors = get_load_errors(db)
        online = [*online_backends(db), *load_errors]  # a run waits until the file loads again
        return {
            "load_errors": load_errors,
            "runs": found[:RUNS_PER_PAGE],
            "known": page.request.app.state.known_counter.count_failures(db, found),
            "more": len(found) > RUNS_PER_PAGE,
            "online": online,
            "offline": [backend for backend in known_backends(db) if backend not in online],
        }

    return page.live("runs.html", load, seconds=60)


@router.get("/runs/{run_id}")
def run_page(page: Page, run_id: PathId) -> Response:
    def load(db: Connection) -> dict[str, Any]:
        run = runs.get_run(db, run_id)
        profiles = {x.target_id: x.profile for x in run.columns if x.target_id and x.profile}
        failures = run_results(db, run_id, limit=FAILURES_LISTED, statuses=FAILING)
        inconclusive = run_results(db, run_id, limit=FAILURES_LISTED, statuses=["inconclusive"])
        known = page.request.app.state.known_counter.count_failures(db, [run])[run.id]
        partial = count_partial_passes(db, run_id)
        return {
            "run": run,
            "tallies": [_count_looks(column, known, partial) for column in run.columns],
            "unjudged_ops": list_unjudged_operators(db, run) if run.state == "done" else [],
            "inconclusive": by_cause(inconclusive),
            "listed": len(failures),
            "groups": by_cause(apply_marks(db, failures, profiles)),
            "formats": FORMATS.values(),
        }

    return page.live("run.html", load)


@router.get("/diff")
def diff_page(page: Page, base: QueryId = None, head: QueryId = None) -> Response:
    """By default, the newest finished run against the one that it repeats, or the last like it."""
    with page.service.database.reading() as db:
        recent = runs.list_runs(db, RUNS_TO_PICK)
        newest = next((run for run in recent if run.state == "done"), None)
        after = runs.get_run(db, head) if head else newest
        before = runs.get_run(db, base) if base else after and previous_run(db, after)
        diff = diff_runs(db, before.id, after.id) if before and after else None
        backends = online_backends(db)
    return render(
        "diff.html",
        page.visitor,
        base=before,
        head=after,
        diff=diff,
        choices={run.id: run for run in (*recent, before, after) if run}.values(),
        backends=backends,
        sections=SECTIONS,
        most=CHANGES_LISTED,
        target_of=_target_of,
    )


def _target_of(run: runs.Run, reading: Reading) -> int | None:
    own = reading.backend, reading.device
    return next(x.target_id for x in run.columns if (x.backend, x.device) == own)


def _count_looks(column: runs.RunColumn, known: KnownCounts, partial: Counter[int]) -> Counter[str]:
    """The column's counts by status, with known failures and passes in part counted apart."""
    own = Counter[str]({status: n for (i, status), n in known.items() if i == column.target_id})
    partial_count = partial[column.target_id or 0]
    counts = Counter[str]({**column.counts}) - own - Counter({"pass": partial_count})
    return counts + Counter({"known": own.total(), "in-part": partial_count})
