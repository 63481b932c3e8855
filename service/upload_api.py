"""The route that takes a report from a machine without a network."""

import gzip
import io
import zlib
from http import HTTPStatus
from typing import IO

from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import LARGEST_REPORT, Upload
from opmatrix.opdb.records import Report
from opmatrix.service.bodies import chunks, described_as, open_temporary_file
from opmatrix.service.context import Served, user_token
from opmatrix.service.database import Database
from opmatrix.service.report_reading import read_report
from opmatrix.service.uploads import store_report

router = APIRouter(tags=["Runs and results"])


@router.post(
    "/reports",
    status_code=201,
    dependencies=[Depends(user_token)],
    responses={200: {"model": Upload, "description": "The same report is already stored"}},
    openapi_extra=described_as(Report),
)
async def upload(service: Served, request: Request, response: Response) -> Upload:
    """Stores what `opmatrix run --json` wrote as a run. Takes `Content-Encoding: gzip`."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise UsageError("Content-Encoding must be gzip, or be left out")
    with open_temporary_file() as body:
        async for chunk in chunks(request, LARGEST_REPORT):
            body.write(chunk)
        body.seek(0)
        async with request.app.state.one_upload:  # which bounds the memory that uploads take
            answer = await run_in_threadpool(_store, service.database, body, encoding == "gzip")
    response.status_code = HTTPStatus.CREATED if answer.stored else HTTPStatus.OK
    response.headers["Location"] = str(request.url_for("get_run", run_id=answer.run_id))
    return answer


def _store(database: Database, body: IO[bytes], compressed: bool) -> Upload:
    plain = gzip.GzipFile(fileobj=body, mode="rb") if compressed else body
    try:
        with io.TextIOWrapper(plain, encoding="utf-8-sig") as text:
            contents = read_report(text)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UsageError(f"the body is not gzip: {error}") from error
    except UnicodeDecodeError as error:
        raise UsageError(
            "the report is not UTF-8; a compressed one needs `Content-Encoding: gzip`"
        ) from error
    return store_report(database, contents)
