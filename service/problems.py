"""Every refusal as a status and one sentence, whatever raised it."""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from sqlalchemy.exc import InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as NoConnectionFree
from starlette.exceptions import HTTPException

from opmatrix.opdb.names import LONGEST_NAME, UsageError
from opmatrix.service.errors import Refusal, StorageFailure, Unauthenticated

UNAVAILABLE = (OperationalError, InterfaceError, NoConnectionFree, StorageFailure)
EXPECTED = (Refusal, UsageError, RequestValidationError, HTTPException, *UNAVAILABLE)
MOST_MISTAKES = 5

log = logging.getLogger(__name__)


class Problem(NamedTuple):
    status: int
    detail: str
    headers: Mapping[str, str] | None = None


def explain(error: Exception) -> Problem:
    match error:
        case Unauthenticated():
            return Problem(error.status, str(error), {"WWW-Authenticate": "Bearer"})
        case StorageFailure():
            log.error("%s", error)
            return Problem(error.status, str(error), {"Retry-After": "10"})
        case Refusal():
            return Problem(error.status, str(error))
        case HTTPException():
            return Problem(error.status_code, error.detail, error.headers)
        case UsageError():
            return Problem(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        case RequestValidationError():
            # FastAPI's own answer echoes the input, which may be huge or not encodable.
            return Problem(HTTPStatus.UNPROCESSABLE_ENTITY, _mistakes(error.errors(), skip=1))
    if isinstance(error, UNAVAILABLE):
        log.error("the database failed: %s", getattr(error, "orig", error))
        detail = "the database is unavailable; try again"
        return Problem(HTTPStatus.SERVICE_UNAVAILABLE, detail, {"Retry-After": "1"})
    raise error


def invalid(error: ValidationError) -> str:
    if error.error_count() > 1000:  # listing them would take far more memory than the body did
        return f"body: it has {error.error_count():,} mistakes"
    return _mistakes(error.errors(), skip=0)


def _mistakes(errors: Sequence[Mapping[str, Any]], skip: int) -> str:
    """Pydantic's first few findings, each with its place but for the first `skip` parts of it."""
    texts = []
    for error in errors[:MOST_MISTAKES]:
        parts = error["loc"][skip:] or error["loc"] or ["body"]
        place = ".".join(str(part)[:LONGEST_NAME] for part in parts)
        texts.append(f"{place}: {error['msg'].removeprefix('Value error, ')}")
    return "; ".join(texts).encode(errors="backslashreplace").decode()
