"""The failing cases of each cell that no newer result has run.

The outcome does not depend on the order in which results arrive. A writer holds the lock on a
cell's row in `latest`, which also guards that cell's rows here.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, tuple_

from opmatrix.opdb.names import Profile
from opmatrix.opdb.recheck import find_unjudged_cases, find_untested_cases, get_failing_case_ids
from opmatrix.opdb.records import CellResult, Settings
from opmatrix.opdb.revision import revision
from opmatrix.service.results import Origin, StoredResult, load_cell_results
from opmatrix.service.tables import open_failures, run_columns, runs

# Per cell and lease. A failure that persists under ever new seeds must not lengthen every run.
MAX_RECHECK_CASES = 2000

_STATUSES_WITHOUT_VERDICT = ("unsupported", "inconclusive", "error")
_OF_CELLS = (
    open_failures.c.profile == bindparam("profile"),
    open_failures.c.target_id == bindparam("target_id"),
    open_failures.c.cell_id.in_(bindparam("cell_ids", expanding=True)),
)
_SELECT = (
    select(*open_failures.c["cell_id", "as_of", "run_id", "case_ids"])
    .where(*_OF_CELLS)
    .order_by(*open_failures.c["as_of", "run_id"])
)
_DELETE = delete(open_failures).where(*_OF_CELLS)
_INSERT = insert(open_failures)
_SELECT_RUNS_SINCE = (
    select(*runs.c["id", "depth", "seed"])
    .join(run_columns)
    .where(
        tuple_(runs.c.as_of, runs.c.id)
        >= tuple_(bindparam("as_of", type_=runs.c.as_of.type), bindparam("run_id")),
        # A report of another revision does not enter the matrix.
        (runs.c.revision == bindparam("revision")) | (runs.c.id == bindparam("run_id")),
        run_columns.c.profile == bindparam("profile"),
        run_columns.c.target_id == bindparam("target_id"),
    )
)


class OpenFailure(NamedTuple):
    """Those failing cases of one run's result that no newer result has run."""

    as_of: datetime
    run_id: int
    case_ids: list[str]


def load_open_failures(
    db: Connection, profile: Profile, target_id: int, cell_ids: Collection[int]
) -> dict[int, list[OpenFailure]]:
    """By cell id, oldest first."""
    failures = defaultdict(list)
    parameters = {"profile": profile, "target_id": target_id, "cell_ids": list(cell_ids)}
    for cell_id, *fields in db.execute(_SELECT, parameters):
        failures[cell_id].append(OpenFailure(*fields))
    return dict(failures)


def select_recheck_cases(failures: Iterable[OpenFailure]) -> list[str]:
    """Of one cell. Cases beyond the limit stay open, and are the oldest at its next run."""
    return list(islice(chain.from_iterable(x.case_ids for x in failures), MAX_RECHECK_CASES))


def filter_untested_cases(
    case_ids: Sequence[str], result: CellResult, settings: Settings
) -> list[str]:
    """Those of `case_ids` on which `result` has no verdict."""
    if result.status in _STATUSES_WITHOUT_VERDICT:
        return list(case_ids)
    return find_untested_cases(case_ids, result, settings)


def update_open_failures(
    db: Connection,
    origin: Origin,
    results: Sequence[StoredResult],
    previous: dict[int, list[OpenFailure]],
) -> dict[int, list[OpenFailure]]:
    """Close the older cases that `results` ran, and open those that fail in them."""
    column = {"profile": origin.profile, "target_id": origin.target_id}
    cell_ids = [result.cell_id for result in results]
    settings = {
        run_id: Settings(depth=depth, profile=origin.profile, seed=seed)
        for run_id, depth, seed in db.execute(
            _SELECT_RUNS_SINCE, origin._asdict() | {"revision": revision()}
        )
    }
    failing = {result.cell_id: get_failing_case_ids(result) for result in results}
    # A run can finish, or be uploaded, after a newer one.
    for run_id in settings.keys() - {origin.run_id}:
        pending = [cell_id for cell_id, case_ids in failing.items() if case_ids]
        for newer in load_cell_results(db, run_id, origin.target_id, pending):
            case_ids = failing[newer.cell_id]
            failing[newer.cell_id] = filter_untested_cases(case_ids, newer, settings[run_id])

    updated = {}
    for result in results:
        failures, unjudged = [], []
        for failure in previous.get(result.cell_id, ()):
            case_ids = failure.case_ids
            if (failure.as_of, failure.run_id) < (origin.as_of, origin.run_id):
                case_ids = filter_untested_cases(case_ids, result, settings[origin.run_id])
                unjudged += find_unjudged_cases(sorted({*failure.case_ids} - {*case_ids}), result)
            failures.append(failure._replace(case_ids=case_ids))
        # A declined case no longer shows as a failure, but each later run includes it.
        own_case_ids = list(dict.fromkeys(failing[result.cell_id] + unjudged))
        failures.append(OpenFailure(origin.as_of, origin.run_id, own_case_ids))
        updated[result.cell_id] = sorted(failure for failure in failures if failure.case_ids)
    if previous:
        db.execute(_DELETE, column | {"cell_ids": cell_ids})
    if rows := [
        column | {"cell_id": cell_id} | failure._asdict()
        for cell_id, failures in updated.items()
        for failure in failures
    ]:
        db.execute(_INSERT, rows)
    return updated
