"""Small integers for cells and targets, so that a stored result takes tens of bytes.

New rows go in sorted, so that two writers that add the same ones cannot deadlock.
"""

import hashlib
import json
from collections.abc import Collection, Iterable
from functools import cache

from sqlalchemy import Connection, bindparam, select

from opmatrix.opdb import selection
from opmatrix.opdb.names import Check
from opmatrix.opdb.records import Cell, Target
from opmatrix.service.database import upsert
from opmatrix.service.tables import cells, environments, targets

CellKey = tuple[str, str, Check]  # far cheaper to hash and to keep than a `Cell`

MOST_PARAMETERS = 1000  # in one IN list

_BY_ID = select(cells).where(cells.c.id.in_(bindparam("ids", expanding=True)))


def key_of(cell: Cell) -> CellKey:
    return cell.op, cell.dtype, cell.check


@cache
def existing_cells() -> frozenset[CellKey]:
    """Those of this revision of the operator database."""
    return frozenset(map(key_of, selection.select()))


def stored_cells(db: Connection, wanted: Collection[CellKey]) -> dict[CellKey, int]:
    """The ids of those cells that have one, and perhaps of others."""
    ops = {op for op, _, _ in wanted}
    query = select(cells)
    if len(ops) <= MOST_PARAMETERS:
        query = query.where(cells.c.op.in_(ops))
    return {(op, dtype, check): cell_id for cell_id, op, dtype, check in db.execute(query).all()}


def intern_cells(db: Connection, wanted: Collection[CellKey]) -> dict[CellKey, int]:
    ids = stored_cells(db, wanted)
    if missing := sorted({key for key in wanted if key not in ids}):
        rows = [{"op": op, "dtype": dtype, "check": check} for op, dtype, check in missing]
        db.execute(upsert(db, cells).on_conflict_do_nothing(), rows)
        ids = stored_cells(db, wanted)
    return ids


def cell_keys(db: Connection, ids: Iterable[int]) -> dict[int, CellKey]:
    rows = db.execute(_BY_ID, {"ids": list(ids)}).all()
    return {cell_id: (op, dtype, check) for cell_id, op, dtype, check in rows}


def cell_of(key: CellKey) -> Cell:
    return Cell(op=key[0], dtype=key[1], check=key[2])


def intern_environment(db: Connection, target: Target) -> tuple[int, int]:
    """The ids of the target and of its environment. For several, call in order of backend."""
    column = {"backend": target.backend, "device": target.device}
    db.execute(upsert(db, targets).values(column).on_conflict_do_nothing())
    target_id: int = db.execute(select(targets.c.id).filter_by(**column)).scalar_one()

    # Without defaults, so that a field which a release adds makes no new environment.
    declared = target.model_dump(mode="json", exclude_defaults=True)
    digest = hashlib.sha256(json.dumps(declared, sort_keys=True).encode()).hexdigest()
    db.execute(
        upsert(db, environments)
        .values(target_id=target_id, digest=digest, record=target.model_dump(mode="json"))
        .on_conflict_do_nothing()
    )
    return target_id, db.execute(select(environments.c.id).filter_by(digest=digest)).scalar_one()
