"""The routes for workers. Each may be repeated when its answer is lost."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Request
from pydantic import ValidationError
from sqlalchemy import Connection

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import (
    Admission,
    Delivery,
    Fault,
    Heartbeat,
    Lease,
    LeaseRequest,
    Receipt,
    Registration,
    Renewal,
)
from opmatrix.service import deliveries, heartbeats, leases, workers
from opmatrix.service.batching import Batcher
from opmatrix.service.bodies import chunks, described_as
from opmatrix.service.context import Served, Service, active_worker_token, worker_token
from opmatrix.service.deliveries import Posted
from opmatrix.service.errors import Conflict
from opmatrix.service.heartbeats import Beat
from opmatrix.service.leases import Asker
from opmatrix.service.problems import invalid
from opmatrix.service.superseding import supersede_columns
from opmatrix.service.workers import Identity

LARGEST_DELIVERY = 96 * 2**20  # 12 cells, each as large as a result in a report may be

router = APIRouter(prefix="/workers", tags=["For workers"])
log = logging.getLogger(__name__)

TokenId = Annotated[int | None, Depends(worker_token)]
Key = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]


class Desks:
    """The frequent requests, each kind of which is answered in batches."""

    def __init__(self, service: Service) -> None:
        database, term = service.database, service.lease_term

        def store(batch: list[Posted]) -> list[bool | Exception]:
            with database.writing() as db:
                return deliveries.deliver(db, batch)

        def renew(batch: list[Beat]) -> list[Renewal | Exception]:
            with database.writing() as db:
                return heartbeats.renew(db, batch, term)

        self.deliveries = Batcher[Posted, bool](store)
        self.heartbeats = Batcher[Beat, Renewal](renew)
        self.leases = Batcher[Asker, Lease | None](partial(leases.lease_all, database, term=term))


def _desks(request: Request) -> Desks:
    desks: Desks = request.app.state.desks
    return desks


@contextmanager
def _acting_as(
    service: Service, key: str, token: int | None
) -> Iterator[tuple[Connection, Identity]]:
    with service.database.writing() as db:
        yield db, workers.admit(workers.identities(db, [key]).get(key), token)


@router.post("", status_code=201)
def register(
    service: Served,
    token: Annotated[int | None, Depends(active_worker_token)],
    registration: Registration,
) -> Admission:
    """Answers 409 to a worker with another revision of the operator database."""
    with service.database.writing() as db:
        worker_id, key = workers.register(db, registration, token)
    if refusal := workers.refusal(workers.revision_of(registration)):
        log.warning("worker %d (%s) is refused: %s", worker_id, registration.name, refusal)
        raise Conflict(refusal)
    offered = ", ".join(offer.target.backend for offer in registration.offers)
    log.info("worker %d (%s) offers %s", worker_id, registration.name, offered)
    return Admission(worker=worker_id, key=key, lease_seconds=service.lease_term.total_seconds())


@router.post("/{key}/offers", status_code=204)
def update_offers(service: Served, token: TokenId, key: Key, registration: Registration) -> None:
    """Replaces `offers` and `unavailable`, after a backend has changed or stopped loading."""
    with _acting_as(service, key, token) as (db, worker):
        workers.update_offers(db, worker.id, registration)
    with service.database.writing() as db:
        supersede_columns(db)


@router.post("/{key}/lease")
async def lease(request: Request, token: TokenId, key: Key, wanted: LeaseRequest) -> Lease | None:
    """The next shard, or null when there is none for this worker."""
    return await _desks(request).leases.submit(Asker(key, token, wanted.backends))


@router.post("/{key}/heartbeat")
async def heartbeat(request: Request, token: TokenId, key: Key, beat: Heartbeat) -> Renewal:
    """Keeps the worker online, and renews the leases that it names."""
    return await _desks(request).heartbeats.submit(Beat(key, token, beat.held))


@router.post("/{key}/results", openapi_extra=described_as(Delivery))
async def deliver(request: Request, token: TokenId, key: Key) -> Receipt:
    """Answers once the results are committed, or with 409 if the lease has passed to another."""
    body = b"".join([chunk async for chunk in chunks(request, LARGEST_DELIVERY)])
    try:
        posted = Posted.of(key, token, Delivery.model_validate_json(body))
    except ValidationError as error:
        raise UsageError(invalid(error)) from error
    return Receipt(stored=await _desks(request).deliveries.submit(posted))


@router.post("/{key}/fault", status_code=204)
def report_fault(service: Served, token: TokenId, key: Key, fault: Fault) -> None:
    """Gives up a lease, which counts as a lost attempt."""
    with _acting_as(service, key, token) as (db, worker):
        leases.report_fault(db, worker.id, fault)


@router.post("/{key}/leave", status_code=204)
def leave(service: Served, token: TokenId, key: Key) -> None:
    """Hands back every lease, which counts against none of the shards."""
    with _acting_as(service, key, token) as (db, worker):
        workers.retire(db, worker.id)
