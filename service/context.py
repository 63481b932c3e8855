"""What a route is given: the service, its caller, and ids that fit the database."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Annotated

from fastapi import Depends, Path, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from opmatrix.opdb.protocol import LARGEST_ID
from opmatrix.service.database import Database
from opmatrix.service.errors import Forbidden, Unauthenticated
from opmatrix.service.tokens import Caller, Role, authorize, digest, session_holder, token_holder

COOKIE = "opmatrix_session"


@dataclass(frozen=True)
class Service:
    database: Database
    local: bool = False  # no log-in, and so only for this machine's own pages and programs
    lease_term: timedelta = timedelta(seconds=30)
    private: bool = False  # reading needs a token too
    keep: timedelta | None = None  # how long runs stay once the matrix no longer shows them
    worker_tokens: dict[str, int] = field(default_factory=dict)  # ids by digest, once verified


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
PathId = Annotated[int, Path(ge=0, le=LARGEST_ID)]


def who(service: Served, request: Request, bearer: Bearer) -> Caller | None:
    """Whose token or session the request has. None if it has neither, or no valid one."""
    session = request.cookies.get(COOKIE)
    if service.local or not (bearer or session):
        return None
    with service.database.reading() as db:
        return token_holder(db, bearer.credentials) if bearer else session_holder(db, session or "")


def user_token(service: Served, request: Request, bearer: Bearer) -> int | None:
    """The id of a token that may start runs. None where the service has no log-in."""
    if service.local:
        return None
    caller = who(service, request, bearer)
    if bearer is None:
        if caller is None:
            raise _no_token("user")
        if request.method not in ("GET", "HEAD") and not from_own_page(request):
            raise Forbidden("a browser's log-in counts only on this service's own pages")
    return authorize(caller, "user").id


async def reader(service: Served, request: Request, bearer: Bearer) -> None:
    if service.private:
        await run_in_threadpool(user_token, service, request, bearer)


async def worker_token(service: Served, bearer: Bearer) -> int | None:
    """It may have been revoked since it was verified: `workers.admit` looks, at no extra cost."""
    if bearer and (known := service.worker_tokens.get(digest(bearer.credentials))):
        return known
    return None if service.local else await run_in_threadpool(active_worker_token, service, bearer)


def active_worker_token(service: Served, bearer: Bearer) -> int | None:
    if service.local:
        return None
    if bearer is None:
        raise _no_token("worker")
    with service.database.reading() as db:
        token_id = authorize(token_holder(db, bearer.credentials), "worker").id
    service.worker_tokens[digest(bearer.credentials)] = token_id
    return token_id


def from_own_page(request: Request) -> bool:
    """SameSite alone would admit a page on another port, or on a sibling domain."""
    if site := request.headers.get("sec-fetch-site"):  # browsers send it on HTTPS and loopback
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.url.netloc


def _no_token(role: Role) -> Unauthenticated:
    return Unauthenticated(
        "this needs a token in the header `Authorization: Bearer TOKEN`; "
        f"make one with `opmatrix token create NAME --role {role}`"
    )
