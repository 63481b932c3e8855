"""The workers, and the failures that people have marked as known."""

from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection

from opmatrix.service.marks import list_marks
from opmatrix.service.summaries import get_marked_verdicts
from opmatrix.service.workers import list_workers
from opmatrix.web.rendering import Page

WORKERS_LISTED = 1000

router = APIRouter()


@router.get("/workers")
def workers_page(page: Page) -> Response:
    def load(db: Connection) -> dict[str, Any]:
        found = list_workers(db, limit=WORKERS_LISTED)
        return {"workers": sorted(found, key=lambda worker: (not worker.online, worker.name))}

    return page.live("workers.html", load, seconds=2)


@router.get("/known")
def known_page(page: Page) -> Response:
    def load(db: Connection) -> dict[str, Any]:
        verdicts = get_marked_verdicts(db)
        return {"marks": [(x, *verdicts.get(x.id, ("pending", False))) for x in list_marks(db)]}

    return page.live("known.html", load, seconds=60)
