"""Storing a report of `opmatrix run --json` as a finished run."""

import hashlib
import json
import logging
from collections import Counter
from datetime import UTC, datetime

from sqlalchemy import Connection, func, insert, select, update

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import Upload
from opmatrix.opdb.records import Report, Target
from opmatrix.opdb.reports.columns import as_offered
from opmatrix.opdb.reports.wording import count
from opmatrix.opdb.revision import revision
from opmatrix.service.database import Database, upsert
from opmatrix.service.interning import intern_cells, intern_environment
from opmatrix.service.planning import selection_of
from opmatrix.service.report_reading import Contents
from opmatrix.service.results import Filed, Origin, store_results, unpack_details
from opmatrix.service.tables import latest, now, run_columns, runs
from opmatrix.service.verdicts import update_matrix_by_columns

log = logging.getLogger(__name__)


def store_report(database: Database, contents: Contents) -> Upload:
    """All of it or nothing, and only once however often it is sent."""
    head, results = contents
    targets = _targets(contents)
    started, finished = _moment(head.started), _moment(head.finished)
    keys = {key for found in results.values() for key in found}
    profiles = {head.profile_of(target.backend) for target in targets}
    digest = _digest(contents)
    as_of = min(started, now())  # a clock that runs ahead must not outrank later runs
    run = {
        "state": "done" if head.complete else "cancelled",
        "priority": 0,
        "depth": head.settings.depth,
        "profile": profiles.pop() if len(profiles) == 1 else None,
        "seed": head.settings.seed,
        "revision": targets[0].revision,
        "selection": selection_of(keys) | {"named_ops": head.named_ops},
        "labels": {},
        "worker_labels": {},
        "report_digest": digest,
    }
    with database.writing() as db:
        run_id = db.scalar(
            upsert(db, runs)
            .values(created=now(), started=started, finished=finished, as_of=as_of, **run)
            .on_conflict_do_nothing()
            .returning(runs.c.id)
        )
        if run_id is None:
            same = db.execute(select(runs).filter_by(report_digest=digest)).one()
            return Upload(run_id=same.id, stored=False, note=same.note)
        cell_ids = intern_cells(db, keys)
        filed: list[Filed] = []
        for target in targets:
            target_id, environment_id = intern_environment(db, as_offered(target))
            origin = Origin(
                head.profile_of(target.backend), target_id, run_id, as_of, environment_id
            )
            found = results[target.backend]
            counts = Counter(packed.status for packed in found.values())
            db.execute(
                insert(run_columns).values(
                    backend=as_offered(target).backend,
                    spec=head.specs.get(target.backend),
                    total=len(found),
                    completed=len(found),
                    counts=counts,
                    **{name: value for name, value in origin._asdict().items() if name != "as_of"},
                )
            )
            filed += sorted((origin, cell_ids[key], packed) for key, packed in found.items())
        store_results(db, filed)
        note = "; ".join(_enter_matrix(db, head, targets[0].revision, filed)) or None
        db.execute(update(runs).filter_by(id=run_id).values(note=note))
    log.info("run %d is uploaded, with %d results", run_id, len(filed))
    return Upload(run_id=run_id, stored=True, note=note)


def _enter_matrix(db: Connection, head: Report, own_revision: str, filed: list[Filed]) -> list[str]:
    """Gives what the sender should know."""
    notes = [] if head.complete else ["the run was interrupted"]
    if own_revision != revision():
        return [
            *notes,
            f"it has revision {own_revision!r} of the operator database and the service has "
            f"{revision()!r}, so its verdicts are not in the matrix",
        ]
    update_matrix_by_columns(db, filed)
    run_id = filed[0][0].run_id
    shown, displaced = db.execute(
        select(
            func.count().filter(latest.c.run_id == run_id),
            func.count().filter(latest.c.newer_run_id == run_id),
        )
    ).one()
    if displaced:
        notes.append(
            f"the matrix keeps an earlier failure in {count(displaced, 'cell')}, because this "
            "report did not run the failing cases; a run through the service includes them"
        )
    if hidden := len(filed) - shown - displaced:
        notes.append(f"the matrix keeps newer verdicts for {hidden:,} of its {len(filed):,} cells")
    return notes


def _targets(contents: Contents) -> list[Target]:
    """Those that have results, in the order in which to intern them."""
    if not contents.results:
        raise UsageError("the report has no results")
    found = []
    for backend in contents.results:
        own = [target for target in contents.head.targets if target.backend == backend]
        if len(own) != 1:
            raise UsageError(f"the report has results of {backend!r}, and {len(own)} such targets")
        texts = as_offered(own[0]).backend, own[0].device, contents.head.specs.get(backend, backend)
        if not all(text and text.isprintable() for text in texts):
            raise UsageError(f"the name, device and spec of {backend!r} must each be one line")
        found += own
    if len({target.revision for target in found}) > 1:
        raise UsageError("the report mixes revisions of the operator database")
    columns = {(as_offered(target).backend, target.device): target for target in found}
    if len(columns) < len(found):
        raise UsageError("the report has one target under two names")
    return [columns[key] for key in sorted(columns)]


def _moment(time: datetime) -> datetime:
    if not 1900 < time.year < 9000:
        raise UsageError(f"the report is dated in the year {time.year}")
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _digest(contents: Contents) -> str:
    """The same however the file was laid out or ordered, and after a release adds a field."""
    head = contents.head.model_dump(mode="json", exclude_defaults=True)
    digest = hashlib.sha256(json.dumps(head, sort_keys=True).encode())
    for backend, found in sorted(contents.results.items()):
        for key, (*columns, detail, failure_detail, _) in sorted(found.items()):
            entry = backend, key, columns, unpack_details(detail, failure_detail)
            digest.update(json.dumps(entry, sort_keys=True).encode())
    return digest.hexdigest()
