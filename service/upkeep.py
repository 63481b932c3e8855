"""What a service does beside answering. Any number of processes can do it at once."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI

from opmatrix.service import pruning
from opmatrix.service.context import Service
from opmatrix.service.leases import expire_leases
from opmatrix.service.runs import cancel_outdated_runs
from opmatrix.service.superseding import supersede_columns
from opmatrix.service.tables import now

PRUNING_SECONDS = 3600

log = logging.getLogger(__name__)


@asynccontextmanager
async def upkeep(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    with service.database.writing() as db:
        cancel_outdated_runs(db)
    chores = [asyncio.create_task(chore(service)) for chore in (_sweep, _prune)]
    yield
    for chore in chores:
        chore.cancel()


async def _sweep(service: Service) -> None:
    """After an outage, leases have run out through no fault of their holders: let them renew."""
    term = service.lease_term
    calm_since = time.monotonic()

    def expire(due: float) -> bool:
        """False if this sweep was itself held up, as heartbeats will have been."""
        if service.database.get_recent_write_failure():  # heartbeats may have failed too
            return False
        with service.database.writing() as db:
            if time.monotonic() - due > max(term.total_seconds() / 2, 1):
                return False
            if due - calm_since > term.total_seconds():
                expire_leases(db, term)
        # After an outage, every worker looks offline until its next heartbeat.
        if due - calm_since > term.total_seconds():
            with service.database.writing() as db:
                supersede_columns(db)
        return True

    while True:
        due = time.monotonic() + term.total_seconds() / 10
        await asyncio.sleep(term.total_seconds() / 10)
        try:
            if await asyncio.to_thread(expire, due):
                continue
        except Exception as error:
            log.error("could not expire leases; trying again: %s", error)
        calm_since = time.monotonic()


async def _prune(service: Service) -> None:
    def find() -> list[int]:
        with service.database.writing() as db:
            pruning.forget_the_departed(db)
        with service.database.reading() as db:
            return pruning.prunable_runs(db, now() - service.keep) if service.keep else []

    while True:
        try:
            for run_id in await asyncio.to_thread(find):
                await asyncio.to_thread(pruning.delete_run, service.database, run_id)
                await asyncio.sleep(1)  # on SQLite, other writers have been waiting
        except Exception as error:
            log.error("could not prune; trying again in an hour: %s", error)
        await asyncio.sleep(PRUNING_SECONDS)
