"""How a target stands by its newest verdicts, for its badge."""

from collections import Counter

from sqlalchemy import Connection, select

from opmatrix.opdb.names import Profile, Status, UsageError, fold
from opmatrix.opdb.reports.wording import KNOWN
from opmatrix.opdb.selection import is_cell
from opmatrix.service.errors import NotFound
from opmatrix.service.matrix import build_outdated_condition, newest_environment
from opmatrix.service.overview import find_column
from opmatrix.service.tables import cells, latest, targets


def standing(
    db: Connection, backend: str, device: str | None, profile: Profile | None
) -> tuple[str, Profile, Counter[str]]:
    """The backend's name, the profile (by default its own) and the cells of each status."""
    found = [
        row
        for row in db.execute(select(targets))
        if fold(row.backend) == fold(backend) and (not device or fold(row.device) == fold(device))
    ]
    found = [row for row in found if row.backend == backend] or found
    if not found:
        raise NotFound(f"there is no target {backend}{f' on {device}' if device else ''}")
    if len(found) > 1:
        raise UsageError(f"add `device`, one of: {'; '.join(row.device for row in found)}")
    (target,) = found
    column = find_column(db, target.id, profile)
    outdated = build_outdated_condition(db, newest_environment(db, column.profile, target.id))
    rows = db.execute(
        select(latest.c.status, latest.c.known, outdated, cells.c.op, cells.c.dtype, cells.c.check)
        .join(cells)
        .where(latest.c.profile == column.profile, latest.c.target_id == target.id)
    )
    counts = Counter(_classify_verdict(*row[:3]) for row in rows if is_cell(*row[3:]))
    return target.backend, column.profile, counts


def _classify_verdict(status: Status, is_known: bool, is_outdated: bool) -> str:
    """A failure stands, but a correct result of older code says nothing about today's."""
    if is_outdated and status in ("pass", "fallback"):
        return "outdated"
    return KNOWN if is_known else status
