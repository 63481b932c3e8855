"""Which failures of stored results the marks cover."""

from collections.abc import Iterable, Mapping, Sequence

from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from opmatrix.opdb.names import Profile
from opmatrix.opdb.records import FailureKind
from opmatrix.opdb.reports.acceptance import Acceptance, accept_kinds, apply_acceptances
from opmatrix.opdb.reports.gist import gist
from opmatrix.opdb.reports.wording import grouped, with_link
from opmatrix.service.interning import MOST_PARAMETERS
from opmatrix.service.results import StoredResult
from opmatrix.service.tables import marks

FAILURE_KINDS = TypeAdapter(tuple[FailureKind, ...])


def build_acceptances(kinds: Sequence[FailureKind], cause: str, reason: str) -> list[Acceptance]:
    """A mark of 0.1.0 has no `kinds`, and covers those whose cause fits its `cause`."""
    return accept_kinds(kinds, reason) or [Acceptance(reason, cause_pattern=gist(cause))]


def apply_marks(
    db: Connection, results: Iterable[StoredResult], profiles: Mapping[int, Profile]
) -> list[StoredResult]:
    """`results`, with `known` set on what a mark covers. `profiles` is by target id."""
    results = list(results)
    acceptances = {}
    failures = grouped((x for x in results if x.failing), lambda result: result.target_id)
    for target_id, own_failures in failures.items():
        query = select(marks).filter_by(profile=profiles[target_id], target_id=target_id)
        if len(own_failures) <= MOST_PARAMETERS:
            query = query.where(marks.c.cell_id.in_([x.cell_id for x in own_failures]))
        for mark in db.execute(query):
            kinds = FAILURE_KINDS.validate_json(mark.failure_kinds)
            reason = with_link(mark.reason, mark.link)
            acceptances[target_id, mark.cell_id] = build_acceptances(kinds, mark.cause, reason)
    return [apply_acceptances(x, acceptances.get((x.target_id, x.cell_id), ())) for x in results]
