"""The whole application: the REST service, with pages and static files beside it."""

import re
from http import HTTPStatus
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from opmatrix.service.app import create_app, refuse
from opmatrix.service.context import Service, reader
from opmatrix.service.problems import EXPECTED, explain
from opmatrix.service.summaries import KnownCounter
from opmatrix.web.grid import Grids
from opmatrix.web.links import Visiting, visitor_of
from opmatrix.web.pages import cell, lab, matrix, operator, runs
from opmatrix.web.rendering import render

# Browsers take `//host` and `/\host` for other sites, and drop tabs and line ends first.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


class _Revalidated(StaticFiles):
    """After an upgrade, a cached script must not meet a new page."""

    def file_response(self, *args: Any, **kwargs: Any) -> Response:
        response = super().file_response(*args, **kwargs)
        response.headers["Cache-Control"] = "no-cache"
        return response


def create_site(service: Service) -> FastAPI:
    app = create_app(service)
    app.state.grids = Grids()
    app.state.known_counter = KnownCounter()
    for pages in (matrix, operator, cell, runs, lab):
        app.include_router(pages.router, include_in_schema=False, dependencies=[Depends(reader)])
    app.add_api_route("/login", _login_page, include_in_schema=False)
    app.mount("/static", _Revalidated(directory=Path(__file__).parent / "static"))
    for kind in EXPECTED:
        app.add_exception_handler(kind, _refuse_in_kind)
    return app


def _login_page(visitor: Visiting, then: str = "/") -> Response:
    then = then if _OWN_PATH.fullmatch(then) else "/"
    if visitor.may_write:
        return RedirectResponse(then, HTTPStatus.SEE_OTHER)
    return render("login.html", visitor, then=then)


def _refuse_in_kind(request: Request, error: Exception) -> Response:
    """A page for a browser, and JSON for everyone else."""
    if "text/html" not in request.headers.get("accept", ""):
        return refuse(request, error)
    problem = explain(error)
    if problem.status == HTTPStatus.UNAUTHORIZED:
        return RedirectResponse(visitor_of(request, True).login_url, HTTPStatus.SEE_OTHER)
    title = HTTPStatus(problem.status).phrase
    page = render("problem.html", visitor_of(request, False), title=title, detail=problem.detail)
    page.status_code = problem.status
    return page
