"""A user's calls to a service. The token comes from OPMATRIX_TOKEN."""

__lazy_modules__ = ["httpx", "opmatrix.runners.connection"]

import argparse
import os
from http import HTTPStatus
from typing import Any, Self

import httpx
from pydantic import BaseModel, ValidationError

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import API
from opmatrix.runners.connection import describe_request_error, open_http_client, server_url


class Unreachable(UsageError):
    """Trouble that may pass, such as a restart of the service."""


def add_server(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--server",
        default=os.environ.get("OPMATRIX_SERVER"),
        metavar="URL",
        help="the service's address (default: $OPMATRIX_SERVER)",
    )


class Remote:
    def __init__(self, typed: str | None) -> None:
        if not typed:
            raise UsageError("name the service with --server URL, or in OPMATRIX_SERVER")
        token = os.environ.get("OPMATRIX_TOKEN", "").strip()
        self._url = server_url(typed)
        self.address = str(self._url).rstrip("/")
        self._http = open_http_client(self._url, token, {}, httpx.Timeout(300, connect=10))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._http.close()

    def get[Answer: BaseModel](self, path: str, answer: type[Answer], **request: Any) -> Answer:
        return self._call("GET", path, answer, **request)

    def post[Answer: BaseModel](self, path: str, answer: type[Answer], **request: Any) -> Answer:
        """`request` holds httpx's arguments, such as `json`."""
        return self._call("POST", path, answer, **request)

    def _call[Answer: BaseModel](
        self, method: str, path: str, answer: type[Answer], **request: Any
    ) -> Answer:
        try:
            response = self._http.request(method, API + path, **request)
        except httpx.RequestError as error:
            why = describe_request_error(self._url, error)
            raise Unreachable(f"cannot reach {self.address}: {why}") from None
        if not response.is_success:
            raise self._refusal(response)
        try:
            return answer.model_validate_json(response.content)
        except ValidationError:
            raise UsageError(f"{self.address} does not answer as this opmatrix expects") from None

    def _refusal(self, response: httpx.Response) -> UsageError:
        status = response.status_code
        try:
            detail = str(response.json()["detail"])
        except (ValueError, LookupError, TypeError):
            detail = f"{response.reason_phrase}; is that the address of an opmatrix service?"
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            detail += "; put a user's token in OPMATRIX_TOKEN"
        passing = response.is_server_error or status == HTTPStatus.TOO_MANY_REQUESTS
        kind = Unreachable if passing else UsageError
        return kind(f"{self.address} answered {status}: {detail}")
