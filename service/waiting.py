"""Why no worker can take a part of a run."""

import shlex
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, select

from opmatrix.opdb.names import fold
from opmatrix.opdb.protocol import SERVER_PLACEHOLDER
from opmatrix.opdb.records import Target
from opmatrix.opdb.revision import revision
from opmatrix.service.tables import environments, now, offers, run_columns, targets, workers
from opmatrix.service.workers import REMEMBERED, has_labels, is_online


class Need(NamedTuple):
    backend: str
    device: str | None
    target: Target | None  # the environment in which it began
    spec: str | None
    labels: Mapping[str, str]


class _Offer(NamedTuple):
    worker: str
    labels: dict[str, str]
    target: Target


class Fleet:
    """The workers' offers, read when they are first needed."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def obstacle(self, need: Need) -> str | None:
        """None if a worker can take it now."""
        found = [offer for offer in self._online if offer.target.backend == need.backend]
        if not found:
            return self._why_none_offers(need)
        what = need.backend
        if need.device:
            what += f" on {need.device}"
            if not (found := [offer for offer in found if offer.target.device == need.device]):
                return f"no worker offers {what} now; bring one back, or cancel this run"
        if not (found := [offer for offer in found if has_labels(offer.labels, need.labels)]):
            wanted = (f"{name}={value}" if value else name for name, value in need.labels.items())
            return f"no worker that offers {what} has the labels {', '.join(wanted)}"
        if need.target and all(offer.target != need.target for offer in found):
            return (
                f"{need.backend} began on {_in_words(need.target)}, but the workers now have "
                f"{_in_words(found[0].target)}; a run never mixes the two, so start another"
            )
        return None

    def _why_none_offers(self, need: Need) -> str:
        start = f"no worker offers {need.backend}"
        for worker, unavailable in self._unavailable:
            for name, reason in unavailable.items():
                if fold(name) == fold(need.backend):
                    return f"{start}; on {worker}: {reason}"
        for offer in self._refused:
            if offer.target.backend == need.backend:
                return (
                    f"{start}; {offer.worker} did, but has revision {offer.target.revision} of "
                    f"the operator database, and the service has {revision()}"
                )
        spec = shlex.quote(need.spec or self._find_last_spec(need.backend) or need.backend)
        return f"{start}; start one with `opmatrix worker {SERVER_PLACEHOLDER} --backend {spec}`"

    def _find_last_spec(self, backend: str) -> str | None:
        """A kernel file's backend is loaded by its path, and not by its name."""
        offered = select(offers.c.spec).select_from(offers.join(environments).join(targets))
        used = select(run_columns.c.spec).where(run_columns.c.spec.is_not(None))
        queries = (
            offered.where(targets.c.backend == backend).order_by(offers.c.worker_id.desc()),
            used.filter_by(backend=backend).order_by(run_columns.c.id.desc()),
        )
        return next(filter(None, (self._db.scalar(query.limit(1)) for query in queries)), None)

    @cached_property
    def _unavailable(self) -> list[tuple[str, dict[str, str]]]:
        query = select(*workers.c["name", "unavailable"]).where(is_online())
        return [(name, reasons) for name, reasons in self._db.execute(query)]

    @cached_property
    def _online(self) -> list[_Offer]:
        return self._offers(is_online())

    @cached_property
    def _refused(self) -> list[_Offer]:
        recent = workers.c.last_seen > now() - REMEMBERED
        return self._offers(recent & (workers.c.revision != revision()))

    def _offers(self, which: ColumnElement[bool]) -> list[_Offer]:
        rows = self._db.execute(
            select(*workers.c["name", "labels"], environments.c.record)
            .select_from(workers.join(offers).join(environments))
            .where(which)
            .order_by(workers.c.id.desc())
        )
        return [_Offer(row.name, row.labels, Target.model_validate(row.record)) for row in rows]


def _in_words(target: Target) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in target.versions.items())
    return f"{target.device} ({versions})" if versions else target.device
