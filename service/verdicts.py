"""Which result the matrix shows for each cell: the newest, unless an older failure is still open.

The choice is made when results or marks change, and is stored in `latest`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import batched

from sqlalchemy import (
    Connection,
    Insert,
    Table,
    bindparam,
    delete,
    func,
    literal,
    select,
    tuple_,
    update,
)

from opmatrix.opdb.names import FAILING, Profile
from opmatrix.opdb.reports.wording import grouped
from opmatrix.service.acceptances import apply_marks
from opmatrix.service.database import upsert_on
from opmatrix.service.interning import MOST_PARAMETERS
from opmatrix.service.open_failures import OpenFailure, load_open_failures, update_open_failures
from opmatrix.service.results import (
    ROWS_AT_ONCE,
    UNSUPPORTED_CASES_PREFIX,
    Filed,
    Origin,
    Packed,
    StoredResult,
    load_cell_results,
)
from opmatrix.service.tables import error_plots, latest, results, run_columns

_SELECT_NEWEST_RUNS = select(
    latest.c.cell_id, func.coalesce(latest.c.newer_run_id, latest.c.run_id)
).where(
    latest.c.profile == bindparam("profile"),
    latest.c.target_id == bindparam("target_id"),
    latest.c.cell_id.in_(bindparam("cell_ids", expanding=True)),
)
_UPDATE_VERDICT = (
    update(latest)
    .where(*(column == bindparam(f"key_{column.name}") for column in latest.primary_key))
    .values(
        run_id=bindparam("shown_run_id"),
        environment_id=select(run_columns.c.environment_id)
        .filter_by(run_id=bindparam("shown_run_id"), target_id=bindparam("key_target_id"))
        .scalar_subquery(),
    )
)


def update_matrix(db: Connection, filed: Sequence[Filed]) -> None:
    """Enter these stored results in the matrix."""
    ordered = sorted(filed, key=lambda each: (each[0].profile, each[0].target_id, each[1]))
    for chunk in batched(ordered, ROWS_AT_ONCE, strict=False):  # in the order of locking
        rows = [
            origin._asdict() | {"cell_id": i, "status": packed.status, "in_part": packed.in_part}
            for origin, i, packed in chunk
        ]
        db.execute(_build_upsert(db.dialect.name, latest), rows)
    _reconcile_results(db, filed)


def update_matrix_by_columns(db: Connection, filed: Sequence[Filed]) -> None:
    """The same for whole columns of one run, without sending each row again."""
    detail = func.coalesce(results.c.detail, "")
    declined = detail.startswith(UNSUPPORTED_CASES_PREFIX, autoescape=True)
    in_part = (results.c.status == "pass") & declined
    for origin in sorted({origin for origin, _, _ in filed}):
        fixed = (literal(value, latest.c[name].type) for name, value in origin._asdict().items())
        rows = (
            select(*fixed, results.c.cell_id, results.c.status, in_part)
            .where(results.c.run_id == origin.run_id, results.c.target_id == origin.target_id)
            .order_by(results.c.cell_id)
        )
        names = [*Origin._fields, "cell_id", "status", "in_part"]
        db.execute(_build_upsert(db.dialect.name, latest).from_select(names, rows))
    _reconcile_results(db, filed)


def lock_verdict(db: Connection, profile: Profile, target_id: int, cell_id: int) -> None:
    """To be called before the cell's mark is read for a change."""
    key = {"profile": profile, "target_id": target_id, "cell_id": cell_id}
    db.execute(select(latest.c.run_id).filter_by(**key).with_for_update()).all()


def load_current_results(
    db: Connection, profile: Profile, target_id: int, cell_id: int
) -> list[StoredResult]:
    """The cell's newest result, then the older ones that have open failures."""
    failures = load_open_failures(db, profile, target_id, [cell_id])
    return _load_candidates(db, profile, target_id, [cell_id], failures).get(cell_id, [])


def refresh_verdict(db: Connection, profile: Profile, target_id: int, cell_id: int) -> None:
    """To be called after the cell's mark has changed."""
    if candidates := load_current_results(db, profile, target_id, cell_id):
        _store_verdicts(db, profile, target_id, {cell_id: candidates})


def _reconcile_results(db: Connection, filed: Sequence[Filed]) -> None:
    """Only cells that fail, or have open failures, need more than the upsert."""
    for origin, entries in sorted(grouped(filed, lambda each: each[0]).items()):
        for chunk in batched(entries, MOST_PARAMETERS, strict=False):
            packed = {cell_id: result for _, cell_id, result in chunk}
            previous = load_open_failures(db, origin.profile, origin.target_id, packed)
            cell_ids = [i for i, x in packed.items() if x.status in FAILING or i in previous]
            displacing = {}
            if cell_ids:
                loaded = load_cell_results(db, origin.run_id, origin.target_id, cell_ids)
                failures = update_open_failures(db, origin, loaded, previous)
                column = origin.profile, origin.target_id
                candidates = _load_candidates(db, *column, cell_ids, failures, loaded)
                displacing = _store_verdicts(db, *column, candidates)
            _store_plots(db, origin, packed, displacing)


def _load_candidates(
    db: Connection,
    profile: Profile,
    target_id: int,
    cell_ids: Collection[int],
    failures: Mapping[int, Sequence[OpenFailure]],
    loaded: Iterable[StoredResult] = (),
) -> dict[int, list[StoredResult]]:
    """By cell id, newest first. `loaded` are results that need not be read again."""
    parameters = {"profile": profile, "target_id": target_id, "cell_ids": list(cell_ids)}
    run_ids = {
        cell_id: dict.fromkeys([newest, *(x.run_id for x in reversed(failures.get(cell_id, ())))])
        for cell_id, newest in db.execute(_SELECT_NEWEST_RUNS, parameters)
    }
    by_key = {(result.run_id, result.cell_id): result for result in loaded}
    missing = defaultdict(list)
    for cell_id, own_run_ids in run_ids.items():
        for run_id in own_run_ids:
            if (run_id, cell_id) not in by_key:
                missing[run_id].append(cell_id)
    for run_id, missing_cell_ids in missing.items():
        for result in load_cell_results(db, run_id, target_id, missing_cell_ids):
            by_key[run_id, result.cell_id] = result
    return {
        cell_id: [by_key[run_id, cell_id] for run_id in own_run_ids]
        for cell_id, own_run_ids in run_ids.items()
    }


def _store_verdicts(
    db: Connection, profile: Profile, target_id: int, candidates: Mapping[int, list[StoredResult]]
) -> dict[int, int]:
    """Returns, by cell id, the run of each older failure that displaces the newest result."""
    flattened = (result for own in candidates.values() for result in own)
    marked = grouped(apply_marks(db, flattened, {target_id: profile}), lambda x: x.cell_id)
    rows, displacing = [], {}
    for cell_id, own in marked.items():
        newest, shown = own[0], _choose_result(own)
        if shown is not newest:
            displacing[cell_id] = shown.run_id
        rows.append(
            {
                "key_profile": profile,
                "key_target_id": target_id,
                "key_cell_id": cell_id,
                "shown_run_id": shown.run_id,
                "newer_run_id": None if shown is newest else newest.run_id,
                "status": shown.status,
                "in_part": shown.status == "pass" and shown.unsupported_cases > 0,
                "known": shown.failing and bool(shown.known),
            }
        )
    db.execute(_UPDATE_VERDICT, rows)
    return displacing


def _choose_result(candidates: Sequence[StoredResult]) -> StoredResult:
    """A cell is known only if every open failure is. `candidates` are newest first."""
    newest = candidates[0]
    if newest.status in ("unsupported", "inconclusive"):  # a withdrawn kernel can never pass
        return newest
    failures = [result for result in candidates if result.failing]
    return min(failures, key=lambda x: (bool(x.known), x.status == "error"), default=newest)


def _store_plots(
    db: Connection, origin: Origin, packed: Mapping[int, Packed], displacing: Mapping[int, int]
) -> None:
    """A displaced result must not replace the plots of the failure that the matrix shows."""
    column = {"profile": origin.profile, "target_id": origin.target_id}
    if late := [cell_id for cell_id, run_id in displacing.items() if run_id == origin.run_id]:
        db.execute(delete(error_plots).filter_by(**column).where(error_plots.c.cell_id.in_(late)))
    if rows := [
        column | {"cell_id": i, "run_id": origin.run_id, "as_of": origin.as_of, "errors": x.errors}
        for i, x in packed.items()
        if x.errors and displacing.get(i, origin.run_id) == origin.run_id
    ]:
        db.execute(_build_upsert(db.dialect.name, error_plots), rows)


@cache
def _build_upsert(dialect: str, table: Table) -> Insert:
    """It replaces only older rows: a run may finish late, and a report may be uploaded late."""
    statement = upsert_on(dialect, table)
    new = statement.excluded
    run_id = (
        func.coalesce(table.c.newer_run_id, table.c.run_id) if table is latest else table.c.run_id
    )
    return statement.on_conflict_do_update(
        index_elements=list(table.primary_key),
        set_={column.name: new[column.name] for column in table.c if not column.primary_key},
        where=tuple_(table.c.as_of, run_id) < tuple_(new.as_of, new.run_id),
    )
