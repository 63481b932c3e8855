"""The REST application."""

import asyncio
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST

from opmatrix.opdb.protocol import API
from opmatrix.opdb.records import Record
from opmatrix.opdb.revision import revision
from opmatrix.service import api, openapi, reports_api, session_api, upload_api, worker_api
from opmatrix.service.context import Served, Service, reader
from opmatrix.service.guards import JsonBodies, LocalOnly
from opmatrix.service.metrics import Requests, Timing, exposition
from opmatrix.service.problems import EXPECTED, explain
from opmatrix.service.upkeep import upkeep


class Health(Record):
    status: str
    revision: str  # of the operator database


def create_app(service: Service) -> FastAPI:
    app = openapi.Described(
        title="opmatrix",
        description=(
            'Tokens go in `Authorization: Bearer`. A refusal is {"detail": "one sentence"}. '
            'NaN and the infinities are the strings "nan", "inf" and "-inf".'
        ),
        version=version("opmatrix"),
        lifespan=upkeep,
        openapi_url=f"{API}/openapi.json",
        docs_url=None,  # both viewers load from a CDN
        redoc_url=None,
        responses=openapi.REFUSALS,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.desks = worker_api.Desks(service)
    app.state.one_upload = asyncio.Lock()
    app.state.one_export = asyncio.Lock()
    app.state.requests = Requests()
    readers = [Depends(reader)]
    app.include_router(worker_api.router, prefix=API)  # first, as it has most of the requests
    for router in (api.router, reports_api.router):
        app.include_router(router, prefix=API, dependencies=readers)
    for router in (upload_api.router, session_api.router):
        app.include_router(router, prefix=API)
    app.include_router(openapi.router)
    app.add_api_route("/healthz", health)
    app.add_api_route("/healthz", health, methods=["HEAD"], include_in_schema=False)
    app.add_api_route("/metrics", metrics, dependencies=readers, response_class=PlainTextResponse)
    for kind in EXPECTED:
        app.add_exception_handler(kind, refuse)
    app.add_middleware(GZipMiddleware, compresslevel=4)
    app.add_middleware(JsonBodies)
    if service.local:
        app.add_middleware(LocalOnly)
    app.add_middleware(Timing, requests=app.state.requests)
    return app


def health(service: Served) -> Health:
    """Answers 200 while the database is reachable and has disk space. It never needs a token."""
    service.database.check_health()
    return Health(status="ok", revision=revision())


def metrics(service: Served, request: Request) -> Response:
    """For Prometheus."""
    with service.database.reading() as db:
        return Response(exposition(db, request.app.state.requests), media_type=CONTENT_TYPE_LATEST)


def refuse(request: Request, error: Exception) -> Response:
    problem = explain(error)
    return JSONResponse({"detail": problem.detail}, problem.status, problem.headers)
