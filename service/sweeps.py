"""The pieces of an `exhaustive` cell, which are kept apart until the last of them is in."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection, delete, func, insert, select

from opmatrix.opdb.exhaustive.merge import merged
from opmatrix.opdb.records import PIECES, CellResult, Record
from opmatrix.service.interning import cell_keys, cell_of
from opmatrix.service.results import Packed, pack, unpack_details
from opmatrix.service.tables import pieces, shards


class Pieces(Record):
    """Of a run's `exhaustive` cells in float32."""

    total: int
    completed: int


def gather(
    db: Connection, column_id: int, backend: str, piece: int, found: Mapping[int, Packed]
) -> dict[int, Packed]:
    """The whole cell by its id, if this piece is its last. The caller must have locked the run."""
    ((cell_id, packed),) = found.items()
    fields = packed._asdict() | unpack_details(packed.detail, packed.failure_detail, packed.errors)
    cell = cell_of(cell_keys(db, [cell_id])[cell_id])
    result = CellResult(**cell.model_dump(), backend=backend, **fields)
    own = {"column_id": column_id, "cell_id": cell_id}
    db.execute(insert(pieces).values(piece=piece, result=result.model_dump_json(), **own))
    if db.scalar(select(func.count()).select_from(pieces).filter_by(**own)) != PIECES:
        return {}
    stored = db.scalars(delete(pieces).filter_by(**own).returning(pieces.c.result))
    return {cell_id: pack(merged([CellResult.model_validate_json(text) for text in stored]))}


def progress(db: Connection, column_ids: Collection[int]) -> Pieces | None:
    counts = db.execute(
        select(shards.c.state, func.count())
        .where(shards.c.column_id.in_(column_ids), shards.c.piece.is_not(None))
        .group_by(shards.c.state)
    ).all()
    completed = sum(number for state, number in counts if state in ("done", "abandoned"))
    return Pieces(total=sum(n for _, n in counts), completed=completed) if counts else None
