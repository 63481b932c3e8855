"""Logging a browser in with a token, and out again."""

from fastapi import APIRouter, Request, Response

from opmatrix.opdb.records import Name
from opmatrix.service import tokens
from opmatrix.service.context import COOKIE, Served, from_own_page
from opmatrix.service.errors import Forbidden
from opmatrix.service.planning import Typed
from opmatrix.service.tokens import Caller

router = APIRouter(prefix="/session", tags=["Browsers"])


class LogIn(Typed):
    token: Name


@router.post("")
def log_in(service: Served, body: LogIn, request: Request, response: Response) -> Caller:
    """Sets a cookie that stands for a user's or an admin's token, for 30 days."""
    _refuse_other_sites(request)
    with service.database.reading() as db:
        caller = tokens.authorize(tokens.token_holder(db, body.token.strip()), "user")
    with service.database.writing() as db:
        secret = tokens.open_session(db, caller.id)
    response.set_cookie(
        COOKIE,
        secret,
        max_age=int(tokens.SESSION_TERM.total_seconds()),
        httponly=True,
        samesite="lax",  # so that a link from a pull request opens a private page
        secure=request.headers.get("origin", str(request.url)).startswith("https:"),
    )
    return caller


@router.delete("", status_code=204)
def log_out(service: Served, request: Request, response: Response) -> None:
    """Ends the session, and deletes its cookie."""
    _refuse_other_sites(request)
    if secret := request.cookies.get(COOKIE):
        with service.database.writing() as db:
            tokens.close_session(db, secret)
    response.delete_cookie(COOKIE, httponly=True)


def _refuse_other_sites(request: Request) -> None:
    if "origin" in request.headers and not from_own_page(request):
        raise Forbidden("only this service's own pages can log in and out")
