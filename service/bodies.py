"""Large bodies, which their routes read themselves, once they know who sends them."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import IO, Any

from fastapi import Request
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from opmatrix.service.errors import Refusal, StorageFailure, TooLarge

SCHEMAS = "#/components/schemas/{model}"


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """The body, refused as soon as it is known to be over the limit."""
    too_large = TooLarge(f"the body is larger than the limit of {limit // 2**20} MiB")
    if int(request.headers.get("content-length", 0)) > limit:  # the server has checked its form
        raise too_large
    received = 0
    try:
        async for chunk in request.stream():
            if (received := received + len(chunk)) > limit:
                raise too_large
            yield chunk
    except ClientDisconnect:
        raise Refusal("the connection closed before the body ended") from None


@contextmanager
def open_temporary_file() -> Iterator[IO[bytes]]:
    """For the body of an upload or a download."""
    try:
        with TemporaryFile() as file:
            yield file
    except OSError as error:
        raise StorageFailure(
            f"the service cannot write a temporary file ({error.strerror}), so nothing was "
            "changed; free space in its TMPDIR and try again"
        ) from error


def described_as(model: type[BaseModel]) -> dict[str, Any]:
    """For a route's `openapi_extra`. `openapi.describe` adds the model's schema."""
    schema = {"$ref": SCHEMAS.format(model=model.__name__)}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
