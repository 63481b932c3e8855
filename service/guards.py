"""Middleware that turns a request away before any route has to look at it."""

import re
from codecs import BOM_UTF8
from http import HTTPStatus

from pydantic_core import from_json
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import API
from opmatrix.service.bodies import chunks
from opmatrix.service.errors import Refusal
from opmatrix.service.problems import explain

LARGEST_BODY = 2**20

_LARGE = re.compile(rf"{API}/(reports|workers/[^/]+/results)")  # see `bodies`
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)


class LocalOnly:
    """Without log-in, any page in the user's browser could post here, or read by DNS rebinding."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self.app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            own_origin = f"http://{host}"
            if not _LOOPBACK.fullmatch(host) or headers.get("origin", own_origin) != own_origin:
                detail = (
                    "`opmatrix up` has no log-in, so it answers only as localhost and only to its "
                    "own pages; to share the service, use `opmatrix serve`"
                )
                answer = JSONResponse({"detail": detail}, HTTPStatus.FORBIDDEN)
        await answer(scope, receive, send)


class JsonBodies:
    """Holds a body to the limits, and reads it as JSON even when `curl -d` calls it a form."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] == "GET" or _LARGE.fullmatch(scope["path"]):
            return await self.app(scope, receive, send)
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        try:
            body = await _small_json(Request(scope, receive))
        except (Refusal, UsageError) as error:
            problem = explain(error)
            answer = JSONResponse({"detail": problem.detail}, problem.status)
            return await answer(scope, receive, send)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self.app(scope, replay, send)


async def _small_json(request: Request) -> bytes:
    body = b"".join([chunk async for chunk in chunks(request, LARGEST_BODY)]).removeprefix(BOM_UTF8)
    try:
        # Unlike FastAPI's parser, this one limits nesting and refuses lone surrogates.
        from_json(body or b"null")
    except ValueError as error:
        raise UsageError(f"the body is not JSON in UTF-8: {error}") from error
    return body
