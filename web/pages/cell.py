"""One cell: why it fails, how to make it fail again, and since when."""

import math
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from opmatrix.opdb.dtypes import BY_NAME
from opmatrix.opdb.names import CHECKS, FAILING, one_of
from opmatrix.opdb.records import Cell
from opmatrix.opdb.reports.acceptance import describe_excess
from opmatrix.opdb.reports.entries import Mark
from opmatrix.opdb.selection import all_checks_of
from opmatrix.service import runs
from opmatrix.service.acceptances import apply_marks, build_acceptances
from opmatrix.service.context import PathId
from opmatrix.service.errors import NotFound
from opmatrix.service.history import Past, cell_history
from opmatrix.service.marks import mark_of
from opmatrix.service.overview import Column, find_column, sources
from opmatrix.service.results import StoredResult, cell_results
from opmatrix.web.charts import Point
from opmatrix.web.pages.operator import Answer, dtype_of, operator_named
from opmatrix.web.rendering import AskedProfile, Page, QueryId

RUNS_IN_HISTORY = 30
OPEN_RUNS_SEARCHED = 20

router = APIRouter()


@router.get("/cells/{target_id}/{name}/{dtype}")
def cell_page(
    page: Page,
    target_id: PathId,
    name: str,
    dtype: str,
    profile: AskedProfile,
    check: str = "",
    run: QueryId = None,
) -> Response:
    """The check asked for, or else the worst; from the run asked for, or else the newest."""
    op = operator_named(name)
    dtype = dtype_of(op, dtype)
    asked = one_of("check", check, CHECKS) if check else None

    def load(db: Connection) -> dict[str, Any]:
        column = find_column(
            db, target_id, _part(db, run, target_id)[1].profile if run else profile
        )
        stored = cell_results(db, target_id, op.name, dtype, run or column.profile)
        marked = apply_marks(db, stored, {target_id: column.profile})
        answer = Answer.of(column, op, dtype, marked, sources(db, column, stored))
        shown = asked or next((x.check for x in answer.worst_first), answer.checks[0])
        checks = all_checks_of(op, BY_NAME[dtype])
        if shown not in checks:
            raise NotFound(f"{op.name} has no {shown} check in {dtype}")
        cell, result = Cell(op=op.name, dtype=dtype, check=shown), answer.results.get(shown)
        return {
            "op": op,
            "cell": cell,
            "siblings": [cell.model_copy(update={"check": other}) for other in checks],
            "answer": answer,
            "column": column,
            "pinned": run,
            "result": result,
            **(_evidence(db, column, result) if result else {}),
        }

    return page.live("cell.html", load, seconds=60)


def _part(db: Connection, run_id: int, target_id: int) -> tuple[runs.Run, runs.RunColumn]:
    run = runs.get_run(db, run_id)
    for column in run.columns:
        if column.target_id == target_id:
            return run, column
    raise NotFound(f"run {run_id} has no target {target_id}")


def _evidence(db: Connection, column: Column, result: StoredResult) -> dict[str, Any]:
    run, part = _part(db, result.run_id, column.id)
    history = cell_history(db, column.id, result, column.profile, RUNS_IN_HISTORY)
    mark = mark_of(db, column.profile, column.id, result.cell_id)
    return {
        "run": run,
        "part": part,
        "history": history,
        "points": [point for past in reversed(history) if (point := _get_point(past))],
        "mark": mark,
        "excesses": _describe_excesses(result, mark),
        "reruns": [
            other
            for other in runs.open_runs(db, OPEN_RUNS_SEARCHED)
            if other.rerun_of and other.id != run.id
            if (other.ops, other.dtypes) == ([result.op], [result.dtype])
            if result.check in other.checks and any(x.target_id == column.id for x in other.columns)
        ],
    }


def _get_point(past: Past) -> Point | None:
    """A failure that no ratio describes, such as a crash, is drawn as beyond any bound."""
    if past.status in FAILING:
        measured = past.budget_used if past.budget_used and past.budget_used > 1 else math.inf
        return Point(past.run_id, measured, failing=True)
    if past.budget_used is None or past.status == "inconclusive":
        return None
    return Point(past.run_id, past.budget_used, failing=False)


def _describe_excesses(result: StoredResult, mark: Mark | None) -> list[str | None]:
    """For each kind of failure that is not known, how it goes beyond `mark`."""
    acceptances = build_acceptances(mark.failure_kinds, mark.cause, mark.reason) if mark else []
    return [
        describe_excess(kind, acceptances) if mark and not kind.known else None
        for kind in result.kinds
    ]
