"""Failures that people have marked as known. A mark holds for one cell, target and profile."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Annotated

from pydantic import AfterValidator, HttpUrl, StringConstraints, TypeAdapter
from sqlalchemy import ColumnElement, Connection, Table, and_, delete, insert, select, update

from opmatrix.opdb.names import FAILING, Profile
from opmatrix.opdb.protocol import Id, one_line
from opmatrix.opdb.records import FailureKind, Record, Settings
from opmatrix.opdb.reports.entries import Mark
from opmatrix.service.acceptances import FAILURE_KINDS, build_acceptances
from opmatrix.service.database import upsert
from opmatrix.service.errors import Conflict, NotFound
from opmatrix.service.open_failures import filter_untested_cases
from opmatrix.service.planning import Typed
from opmatrix.service.results import StoredResult, load_cell_results
from opmatrix.service.tables import (
    cells,
    environments,
    marks,
    now,
    removed_marks,
    run_columns,
    runs,
    tokens,
)
from opmatrix.service.verdicts import load_current_results, lock_verdict, refresh_verdict

LONGEST_REASON = 2000

_KEY = ("profile", "target_id", "cell_id")
_EXCUSABLE = [status for status in FAILING if status != "error"]
_URL = TypeAdapter(HttpUrl)


def _flowed(text: str) -> str:
    return one_line(" ".join(text.split()))


def _web_address(text: str) -> str:
    try:
        return text and str(_URL.validate_python(text))
    except ValueError:
        raise ValueError("a link is an address that starts with https:// or http://") from None


_Words = Annotated[str, StringConstraints(strip_whitespace=True, max_length=LONGEST_REASON)]


class MarkRequest(Typed):
    """The failure is named by the three ids that its result has."""

    run_id: Id
    target_id: Id
    cell_id: Id
    reason: Annotated[_Words, StringConstraints(min_length=1), AfterValidator(_flowed)]
    link: Annotated[_Words, AfterValidator(_web_address)] = ""


class Tightening(Record):
    tightened: int
    remaining: int  # marks that still match by text, as no result with cause codes fits them


def mark_known(db: Connection, request: MarkRequest, token_id: int | None) -> Mark:
    """This replaces the cell's earlier mark, and keeps its cases that the result did not run."""
    found = load_cell_results(db, request.run_id, request.target_id, [request.cell_id])
    if not found:
        raise NotFound(f"run {request.run_id} has no result for that target and cell")
    (result,) = found
    if result.status not in _EXCUSABLE:
        raise Conflict(f"only a backend's failure can be known, and this cell is {result.status}")
    column = db.execute(
        select(*run_columns.c["environment_id", "profile"], *runs.c["depth", "seed"])
        .join(runs)
        .where(runs.c.id == request.run_id, run_columns.c.target_id == request.target_id)
    ).one()
    key = column.profile, request.target_id, request.cell_id
    lock_verdict(db, *key)
    kinds, depth = list(result.kinds), column.depth
    if previous := mark_of(db, *key):
        settings = Settings(depth=column.depth, profile=column.profile, seed=column.seed)
        others = [x for x in load_current_results(db, *key) if x.run_id != result.run_id]
        kinds += _retain_kinds(previous, result, settings, others)
        if previous.depth == "quick":  # an exported entry of depth `full` skips quick runs
            depth = "quick"
        db.execute(delete(marks).filter_by(id=previous.id))  # a new id tells open pages to reload
    facts = {
        "environment_id": column.environment_id,
        "depth": depth,
        "status": result.status,
        "cause": result.cause or "",
        "failure_kinds": _encode_kinds(kinds),
        "reason": request.reason,
        "link": request.link,
        "token_id": token_id,
        "created": now(),
    }
    mark_id = db.scalar(
        upsert(db, marks)
        .values(**dict(zip(_KEY, key, strict=True)), **facts)
        .on_conflict_do_update(index_elements=_KEY, set_=facts)
        .returning(marks.c.id)
    )
    refresh_verdict(db, *key)
    return _load(db, marks.c.id == mark_id)[0]


def unmark(db: Connection, mark_id: int) -> None:
    """`restore_mark` undoes this."""
    key = _lock_cell(db, marks, mark_id)
    row = db.execute(delete(marks).filter_by(id=mark_id).returning(marks)).mappings().first()
    if not (key and row):
        raise NotFound(f"there is no mark {mark_id}")
    db.execute(insert(removed_marks).values(**row, removed=now()))
    refresh_verdict(db, *key)


def restore_mark(db: Connection, mark_id: int) -> Mark:
    """With its id, author and time. Restoring a mark that is in force changes nothing."""
    if key := _lock_cell(db, removed_marks, mark_id):
        if (current := mark_of(db, *key)) and current.id != mark_id:
            raise Conflict(f"the cell has the newer mark {current.id}; remove that one first")
        columns = removed_marks.c[tuple(marks.c.keys())]
        removal = delete(removed_marks).filter_by(id=mark_id).returning(*columns)
        if row := db.execute(removal).mappings().first():
            db.execute(insert(marks).values(**row))
            refresh_verdict(db, *key)
    if restored := _load(db, marks.c.id == mark_id):
        return restored[0]
    raise NotFound(f"there is no removed mark {mark_id}")


def tighten_marks(db: Connection) -> Tightening:
    """Replace each match by text with the kinds that it matches in the cell's current results."""
    tightened = remaining = 0
    loose = [(x.profile, x.target_id, x.cell_id) for x in list_marks(db) if _matches_by_text(x)]
    for key in sorted(loose):  # in the order of locking
        lock_verdict(db, *key)
        if not ((mark := mark_of(db, *key)) and _matches_by_text(mark)):
            continue  # another request has changed it
        matched = list(_match_unsized_kinds(mark, load_current_results(db, *key)))
        if not matched or not all(kind.cause_code for kind in matched):
            remaining += 1
            continue
        kinds = [*matched, *(kind for kind in mark.failure_kinds if kind.cause_code)]
        db.execute(update(marks).filter_by(id=mark.id).values(failure_kinds=_encode_kinds(kinds)))
        refresh_verdict(db, *key)
        tightened += 1
    return Tightening(tightened=tightened, remaining=remaining)


def list_marks(db: Connection, limit: int | None = None, after: int = 0) -> list[Mark]:
    return _load(db, marks.c.id > after, limit)


def mark_of(db: Connection, profile: Profile, target_id: int, cell_id: int) -> Mark | None:
    """The cell's mark, even if the cell now passes or fails for another cause."""
    place = zip(marks.c[_KEY], (profile, target_id, cell_id), strict=True)
    return next(iter(_load(db, and_(*(column == value for column, value in place)))), None)


def _lock_cell(db: Connection, table: Table, mark_id: int) -> tuple[Profile, int, int] | None:
    """The key of the mark's cell, or None if `table` has no such mark."""
    if row := db.execute(select(*table.c[_KEY]).filter_by(id=mark_id)).first():
        lock_verdict(db, *row)
        return row.profile, row.target_id, row.cell_id
    return None


def _retain_kinds(
    previous: Mark, result: StoredResult, settings: Settings, others: Sequence[StoredResult]
) -> Iterator[FailureKind]:
    """What `previous` covers that `result` did not run, or that fails in `others`."""
    case_ids = [case.case_id for kind in previous.failure_kinds for case in kind.cases]
    retained = set(filter_untested_cases(case_ids, result, settings))
    retained |= {case.case_id for other in others for kind in other.kinds for case in kind.cases}
    for kind in previous.failure_kinds:
        if cases := tuple(case for case in kind.cases if case.case_id in retained):
            yield kind.model_copy(update={"cases": cases})
    yield from _match_unsized_kinds(previous, others)


def _match_unsized_kinds(mark: Mark, results: Iterable[StoredResult]) -> Iterator[FailureKind]:
    """The kinds in `results` that `mark` covers whatever their cases and sizes."""
    acceptances = build_acceptances(mark.failure_kinds, mark.cause, mark.reason)
    unsized = [acceptance for acceptance in acceptances if acceptance.cases is None]
    for result in results:
        yield from (x for x in result.kinds if any(each.matches_cause(x) for each in unsized))


def _matches_by_text(mark: Mark) -> bool:
    return not (mark.failure_kinds and all(kind.cause_code for kind in mark.failure_kinds))


def _encode_kinds(kinds: Iterable[FailureKind]) -> str:
    unique = dict.fromkeys(x.model_copy(update={"failure": None, "known": None}) for x in kinds)
    return FAILURE_KINDS.dump_json(tuple(unique), exclude_defaults=True).decode()


def _load(db: Connection, which: ColumnElement[bool], limit: int | None = None) -> list[Mark]:
    rows = db.execute(
        select(
            marks,
            *cells.c["op", "dtype", "check"],
            environments.c.record.label("target"),
            tokens.c.name.label("author"),
        )
        .select_from(marks.join(cells).join(environments).outerjoin(tokens))
        .where(which)
        .order_by(marks.c.id)
        .limit(limit)
    )
    return [
        Mark.model_validate(
            row._asdict() | {"failure_kinds": FAILURE_KINDS.validate_json(row.failure_kinds)}
        )
        for row in rows
    ]
