"""A stored run as the report that `opmatrix run` would have written, and two of them compared."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import IO

from sqlalchemy import ColumnElement, Connection, exists, func, select, true

from opmatrix.opdb.names import Profile, Status
from opmatrix.opdb.records import CellResult, Report, Settings
from opmatrix.opdb.reports.columns import column_name
from opmatrix.opdb.reports.comparison import Diff, compare
from opmatrix.opdb.reports.exports import Format
from opmatrix.service.acceptances import apply_marks
from opmatrix.service.matrix import JUDGED
from opmatrix.service.results import ROWS_AT_ONCE, load_results, select_results
from opmatrix.service.runs import Run, get_run, list_runs
from opmatrix.service.tables import now, results, runs

_LOOK_BACK = 200  # runs
_COMPARABLE: tuple[Status, ...] = (*JUDGED, "fallback")


class _Stored:
    """A run's report without its results, which are read a page at a time."""

    def __init__(self, db: Connection, run: Run, which: ColumnElement[bool]) -> None:
        self._db, self._run_id, self._which = db, run.id, which
        self._columns: dict[str, tuple[int, Profile]] = {}
        devices = Counter(column.backend for column in run.columns)
        targets, specs = [], {}
        for column in run.columns:
            if column.target and column.target_id and column.profile:
                name = column_name(column.target) if devices[column.backend] > 1 else column.backend
                targets.append(column.target.model_copy(update={"backend": name}))
                specs[name] = column.spec or column.backend
                self._columns[name] = column.target_id, column.profile
        profiles = {name: profile for name, (_, profile) in self._columns.items()}
        usual = run.profile or next(iter(profiles.values()), Settings().profile)
        self.outline = Report(
            started=run.started or run.created,
            finished=run.finished or now(),
            complete=run.state == "done" and run.completed == run.total,
            settings=Settings(depth=run.depth, profile=usual, seed=run.seed),
            targets=targets,
            results=[],
            profiles={name: profile for name, profile in profiles.items() if profile != usual},
            specs=specs,
            named_ops=run.named_ops,
        )

    def column(self, name: str, *, errors: bool = False) -> Iterator[CellResult]:
        """Its failures are `known` by today's marks."""
        target_id, profile = self._columns[name]
        query = (
            select_results(errors=errors)
            .where(results.c.run_id == self._run_id, results.c.target_id == target_id, self._which)
            .order_by(results.c.cell_id)
            .limit(ROWS_AT_ONCE)
        )
        last = 0
        while page := load_results(self._db, query.where(results.c.cell_id > last)):
            last = page[-1].cell_id
            for result in apply_marks(self._db, page, {target_id: profile}):
                same = result.backend == name
                yield result if same else result.model_copy(update={"backend": name})


def write_report(db: Connection, run_id: int, form: Format, file: IO[bytes]) -> None:
    """Held whole, a full run on eight targets would take over a gigabyte."""
    stored = _Stored(db, get_run(db, run_id), true())
    load = partial(stored.column, errors=form.suffix == "json")  # no other format shows them
    file.writelines(text.encode() for text in form.generate(stored.outline, load))


def diff_runs(db: Connection, base_id: int, head_id: int) -> Diff:
    """A rerun of `base_id` is compared on the cells that it repeats.

    Most cells have not changed at all, and the database only counts those.
    """
    base, head = get_run(db, base_id), get_run(db, head_id)
    unchanged = db.execute(
        select(func.count()).where(
            results.c.run_id == head.id, results.c.status != "unsupported", _just_so_in(base)
        )
    ).scalar_one()
    is_rerun = _repeats_run(db, head, base.id)
    base_cells = ~_just_so_in(head) & (_has_result_in(head) if is_rerun else true())
    before, after = _Stored(db, base, base_cells), _Stored(db, head, ~_just_so_in(base))
    outline = before.outline
    if is_rerun:  # the cells that a cancelled base lacks are not among those repeated
        outline = outline.model_copy(update={"complete": True})
    return compare(outline, after.outline, unchanged, (before.column, after.column))


def previous_run(db: Connection, run: Run) -> Run | None:
    """The run that `run` repeats; else the newest with verdicts that has its cells, or some."""
    if run.rerun_of is not None:
        is_stored = db.scalar(select(exists().where(runs.c.id == run.rerun_of)))
        return get_run(db, run.rerun_of) if is_stored else None
    earlier = [
        other
        for other in list_runs(db, _LOOK_BACK, before=run.id)
        if other.state == "done" and any(other.counts.get(status) for status in _COMPARABLE)
        if all(map(_overlap, _lists(other), _lists(run), strict=True))
    ]
    return min(
        earlier, key=lambda x: (_request(x) != _request(run), bool(x.rerun_of)), default=None
    )


def _repeats_run(db: Connection, run: Run, base_id: int) -> bool:
    """Directly, or through other reruns."""
    ancestor_id = run.rerun_of
    while ancestor_id is not None and ancestor_id != base_id:
        ancestor_id = db.scalar(select(runs.c.rerun_of).filter_by(id=ancestor_id))
    return ancestor_id is not None


def _has_result_in(run: Run) -> ColumnElement[bool]:
    twin = results.alias()
    same_cell = (twin.c[name] == results.c[name] for name in ("target_id", "cell_id"))
    return exists().where(twin.c.run_id == run.id, *same_cell)


def _lists(run: Run) -> tuple[list[str], ...]:
    return run.backends, run.ops, run.dtypes, run.checks


def _overlap(names: list[str], others: list[str]) -> bool:
    """An empty list selects all."""
    return not (names and others) or not set(names).isdisjoint(others)


def _request(run: Run) -> object:
    return run.depth, {column.profile for column in run.columns}, *map(sorted, _lists(run))


def _just_so_in(run: Run) -> ColumnElement[bool]:
    """Of a result that is no failure: `run` has the same for that target and cell."""
    twin = results.alias()
    return results.c.status.in_(("pass", "fallback", "unsupported")) & exists().where(
        twin.c.run_id == run.id,
        *(twin.c[name] == results.c[name] for name in ("target_id", "cell_id", "status")),
        *(twin.c[x].is_not_distinct_from(results.c[x]) for x in ("budget_used", "detail")),
    )
