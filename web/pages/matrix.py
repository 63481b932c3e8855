"""The matrix, and the page of one of its columns."""

from collections import Counter
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from opmatrix.service import runs
from opmatrix.service.context import PathId
from opmatrix.service.matrix import MatrixColumn, load_matrix
from opmatrix.service.overview import Remarks, as_column, find_column, newest_failures, remarks
from opmatrix.service.summaries import list_targets
from opmatrix.service.workers import list_workers
from opmatrix.web.filters import Choice, read_filters
from opmatrix.web.grid import FAMILIES
from opmatrix.web.looks import Verdict, by_cause
from opmatrix.web.rendering import AskedProfile, Page

RUNS_ON_MATRIX = 3
FAILURES_LISTED = 2000

router = APIRouter()


@router.get("/")
def matrix_page(page: Page, profile: AskedProfile) -> Response:
    def load(db: Connection) -> dict[str, Any]:
        _, standings, packed = page.request.app.state.grids.load(db, profile)
        columns = list(map(as_column, standings))
        filled = {target.backend for target in standings if target.counts}
        targets = [Choice(str(x.id), x.backend, x.device) for x in list_targets(db)]
        return {
            "profile": profile,
            "filters": read_filters(
                page.request.query_params, targets, {str(x.id) for x in columns}
            ),
            "columns": list(zip(columns, standings, strict=True)),
            "families": FAMILIES,
            "packed": packed,
            "open_runs": runs.open_runs(db, RUNS_ON_MATRIX),
            "unfilled": [backend for backend in online_backends(db) if backend not in filled],
        }

    return page.live("matrix.html", load)


@router.get("/targets/{target_id}")
def target_page(page: Page, target_id: PathId, profile: AskedProfile) -> Response:
    def load(db: Connection) -> dict[str, Any]:
        column = find_column(db, target_id, profile)
        matrix = load_matrix(db, column.profile, limit=1, after=target_id - 1)
        standing = next((x for x in matrix.targets if x.id == target_id), None)
        failures = newest_failures(db, column, FAILURES_LISTED)
        return {
            "column": as_column(standing) if standing else column,
            "standing": standing,
            "tally": _count_looks(db, standing) if standing else Counter(),
            "cells": matrix.cells,
            "listed": len(failures),
            "groups": by_cause(failures),
        }

    return page.live("target.html", load)


def online_backends(db: Connection) -> list[str]:
    online = list_workers(db, online_only=True)
    return list(dict.fromkeys(target.backend for worker in online for target in worker.targets))


def _count_looks(db: Connection, standing: MatrixColumn) -> Counter[str]:
    noted = remarks(db, as_column(standing))
    plain = Remarks(None, known=False, in_part=False, outdated=False)
    return Counter(
        Verdict.of(status, None, *noted.get((op, dtype, check), plain)[1:]).look
        for op, row in standing.statuses.items()
        for dtype, statuses in row.items()
        for check, status in statuses.items()
    )
