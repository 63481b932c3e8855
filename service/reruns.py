"""A new run of some of a run's cells, on the same targets and with the same settings."""

from collections import defaultdict

from pydantic import Field
from sqlalchemy import Connection, select

from opmatrix.opdb.dtypes import find_dtype
from opmatrix.opdb.names import CHECKS, FAILING, USUAL_CHECKS, UsageError, one_of
from opmatrix.opdb.protocol import Id
from opmatrix.opdb.records import Name
from opmatrix.opdb.registry import find_operator
from opmatrix.opdb.selection import is_cell
from opmatrix.service.errors import Conflict
from opmatrix.service.interning import CellKey, cell_of
from opmatrix.service.planning import MOST_NAMES, Priority, Typed, in_batches, selection_of
from opmatrix.service.runs import Part, get_run, queue_run
from opmatrix.service.tables import cells, results


class NamedCell(Typed):
    op: Name
    dtype: Name
    check: Name | None = Field(default=None, description="By default, every check but `exhaustive`")


class RerunRequest(Typed):
    cells: list[NamedCell] | None = Field(
        default=None, min_length=1, max_length=MOST_NAMES, description="By default, all that failed"
    )
    target_id: Id | None = Field(default=None, description="By default, every target of the run")
    priority: Priority | None = Field(default=None, description="By default, that of the run")


def rerun(db: Connection, run_id: int, request: RerunRequest) -> int:
    run = get_run(db, run_id)
    columns = [column for column in run.columns if request.target_id in (None, column.target_id)]
    if not columns:
        raise UsageError(f"run {run_id} has no target {request.target_id}")
    named = sorted({key for cell in request.cells or () for key in _meant_by(cell)})
    failed = {} if named else _failed(db, run_id)
    parts, chosen = [], set()
    for column in columns:
        if keys := named or failed.get(column.target_id):
            chosen.update(keys)
            batches = in_batches([cell_of(key) for key in keys])
            parts.append(Part(column.backend, column.target_id, column.profile, batches))
    if not parts:
        raise Conflict(f"run {run_id} has no failed cell to run again")
    return queue_run(
        db,
        parts,
        rerun_of=run_id,
        selection=selection_of(chosen),
        priority=run.priority if request.priority is None else request.priority,
        **run.model_dump(include={"depth", "profile", "seed", "labels", "worker_labels"}),
    )


def _meant_by(cell: NamedCell) -> list[CellKey]:
    op, dtype = find_operator(cell.op).name, find_dtype(cell.dtype).name
    checks = [one_of("check", cell.check, CHECKS)] if cell.check else USUAL_CHECKS
    if keys := [(op, dtype, check) for check in checks if is_cell(op, dtype, check)]:
        return keys
    raise UsageError(f"{op} has no {cell.check or 'cell'} in {dtype}")


def _failed(db: Connection, run_id: int) -> dict[int | None, list[CellKey]]:
    """By target. A cell that the operator database has since dropped is left out."""
    found: dict[int | None, list[CellKey]] = defaultdict(list)
    for target_id, op, dtype, check in db.execute(
        select(results.c.target_id, *cells.c["op", "dtype", "check"])
        .join(cells)
        .where(results.c.run_id == run_id, results.c.status.in_(FAILING))
        .order_by(cells.c.op, cells.c.id)
    ):
        if is_cell(op, dtype, check):
            found[target_id].append((op, dtype, check))
    return found
