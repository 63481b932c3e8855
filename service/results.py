"""Storing results and reading them back unchanged."""

import json
import math
from collections.abc import Collection, Sequence
from compression import zstd
from datetime import datetime
from functools import cache
from itertools import batched
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, Table, and_, bindparam, insert, or_, select, tuple_

from opmatrix.opdb.names import Profile, Status
from opmatrix.opdb.records import CellResult
from opmatrix.service.tables import cells, error_plots, latest, results, targets

ROWS_AT_ONCE = 2000
# This count is the first field of a detail, unless it is 0. Elsewhere the name may be a user's key.
UNSUPPORTED_CASES_PREFIX = '{"unsupported_cases":'
INCONCLUSIVE_CASES_PREFIX = '{"inconclusive_cases":'  # the same for the second field
HAS_UNJUDGED_CASES = or_(
    results.c.detail.startswith(UNSUPPORTED_CASES_PREFIX, autoescape=True),
    results.c.detail.startswith(INCONCLUSIVE_CASES_PREFIX, autoescape=True),
)

_NUMBERS = ("worst_ulp", "budget_used", "kernel_seconds")
_NOT_DETAIL = {"backend", "op", "dtype", "check", "status", "cases", "elements", "errors"}
_FAILURE_DETAIL = {"failure", "failure_kinds", "rechecked_case_ids", "unjudged_case_ids"}
_INSERT = insert(results)


class StoredResult(CellResult):
    device: str
    run_id: int
    target_id: int
    cell_id: int


class Packed(NamedTuple):
    """A result as the tables hold it, at a small part of a record's size in memory."""

    status: Status
    cases: int
    elements: int
    worst_ulp: float | None
    budget_used: float | None
    kernel_seconds: float | None
    detail: str | None
    failure_detail: bytes | None
    errors: bytes | None

    @property
    def in_part(self) -> bool:
        return self.status == "pass" and (self.detail or "").startswith(UNSUPPORTED_CASES_PREFIX)


class Origin(NamedTuple):
    """The column of a run that results belong to."""

    profile: Profile
    target_id: int
    run_id: int
    as_of: datetime
    environment_id: int


Filed = tuple[Origin, int, Packed]  # with its cell's id


def pack(result: CellResult) -> Packed:
    # SQLite would turn a NaN into NULL, so a NaN stays in the detail, where it is spelled out.
    numbers = {
        name: number
        for name in _NUMBERS
        if (number := getattr(result, name)) is None or not math.isnan(number)
    }
    excluded = {*_NOT_DETAIL, *_FAILURE_DETAIL, *numbers}
    detail = result.model_dump_json(exclude=excluded, exclude_defaults=True)
    failure_detail = None
    if any(getattr(result, name) for name in _FAILURE_DETAIL):
        text = result.model_dump_json(include=_FAILURE_DETAIL, exclude_defaults=True)
        failure_detail = zstd.compress(text.encode())
    return Packed(
        result.status,
        result.cases,
        result.elements,
        numbers.get("worst_ulp"),
        numbers.get("budget_used"),
        numbers.get("kernel_seconds"),
        None if detail == "{}" else detail,
        failure_detail,
        zstd.compress(result.errors.model_dump_json().encode()) if result.errors else None,
    )


def unpack_details(
    detail: str | None, failure_detail: bytes | None, errors: bytes | None = None
) -> dict[str, Any]:
    """The fields of a result that `pack` has encoded."""
    fields: dict[str, Any] = json.loads(detail) if detail else {}
    if failure_detail:
        fields |= json.loads(zstd.decompress(failure_detail))
    if errors:
        fields["errors"] = json.loads(zstd.decompress(errors))
    return fields


def store_results(db: Connection, filed: Sequence[Filed]) -> None:
    for chunk in batched(filed, ROWS_AT_ONCE, strict=False):
        rows = [
            dict(zip(Packed._fields[:-1], packed, strict=False))
            | {"run_id": origin.run_id, "target_id": origin.target_id, "cell_id": cell_id}
            for origin, cell_id, packed in chunk
        ]
        db.execute(_INSERT, rows)


def run_results(
    db: Connection,
    run_id: int,
    *,
    limit: int,
    after: tuple[int, int] = (0, 0),
    statuses: Collection[Status] = (),
    errors: bool = False,
) -> list[StoredResult]:
    """A page of a run's results, ordered by target and cell, starting after that pair."""
    position = (results.c.target_id, results.c.cell_id)
    query = select_results(errors=errors).where(
        results.c.run_id == run_id, tuple_(*position) > after
    )
    if statuses:
        query = query.where(results.c.status.in_(statuses))
    return load_results(db, query.order_by(*position).limit(limit))


def cell_results(
    db: Connection, target_id: int, op: str, dtype: str, source: int | Profile
) -> list[StoredResult]:
    """Each check's result, from the run with that id or else the newest under that profile."""
    query = select_results(errors=True).where(results.c.target_id == target_id, cells.c.op == op)
    if isinstance(source, int):
        query = query.where(results.c.run_id == source)
    else:
        query = query.join(latest, and_(latest.c.profile == source, *_same_result(latest)))
    return load_results(db, query.where(cells.c.dtype == dtype).order_by(cells.c.id))


def select_results(*, errors: bool = False) -> Select[*tuple[Any, ...]]:
    """A query to narrow and give to `load_results`. Only a cell's newest `errors` are kept."""
    query = select(
        results, *cells.c["op", "dtype", "check"], *targets.c["backend", "device"]
    ).select_from(results.join(cells).join(targets))
    if not errors:
        return query
    return query.add_columns(error_plots.c.errors).outerjoin(
        error_plots, and_(*_same_result(error_plots))
    )


def load_results(
    db: Connection, query: Select[*tuple[Any, ...]], parameters: dict[str, Any] | None = None
) -> list[StoredResult]:
    return [
        StoredResult.model_validate(
            {**row, **unpack_details(row["detail"], row["failure_detail"], row.get("errors"))}
        )
        for row in db.execute(query, parameters).mappings()
    ]


def load_cell_results(
    db: Connection, run_id: int, target_id: int, cell_ids: Collection[int]
) -> list[StoredResult]:
    """Without their `errors`."""
    parameters = {"run_id": run_id, "target_id": target_id, "cell_ids": list(cell_ids)}
    return load_results(db, _build_cell_query(), parameters) if cell_ids else []


@cache
def _build_cell_query() -> Select[*tuple[Any, ...]]:
    return select_results().where(
        results.c.run_id == bindparam("run_id"),
        results.c.target_id == bindparam("target_id"),
        results.c.cell_id.in_(bindparam("cell_ids", expanding=True)),
    )


def _same_result(table: Table) -> list[Any]:
    return [table.c[name] == results.c[name] for name in ("run_id", "target_id", "cell_id")]
