"""The routes of the daily loop: diffs, history, exports, badges and known failures."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, Annotated

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from opmatrix.opdb.dtypes import find_dtype
from opmatrix.opdb.names import CHECKS, PROFILES, choose, one_of
from opmatrix.opdb.protocol import LARGEST_ID, Line
from opmatrix.opdb.records import Cell, Record
from opmatrix.opdb.registry import find_operator
from opmatrix.opdb.reports.badge import badge_svg
from opmatrix.opdb.reports.comparison import Diff
from opmatrix.opdb.reports.entries import Mark, entries_toml
from opmatrix.opdb.reports.exports import FORMATS
from opmatrix.service import marks
from opmatrix.service.bodies import open_temporary_file
from opmatrix.service.context import PathId, Served, user_token
from opmatrix.service.errors import NotFound
from opmatrix.service.history import Past, cell_history
from opmatrix.service.reports import diff_runs, previous_run, write_report
from opmatrix.service.runs import get_run
from opmatrix.service.standing import standing

router = APIRouter()

QueryId = Annotated[int, Query(ge=0, le=LARGEST_ID)]
Token = Annotated[int | None, Depends(user_token)]


class History(Record):
    history: list[Past]
    next: str | None


class MarkList(Record):
    known: list[Mark]
    next: str | None


@router.get("/diff")
def get_diff(service: Served, head: QueryId, base: QueryId | None = None) -> Diff:
    """`base` defaults to the run that `head` repeats, or else to the last run like it."""
    with service.database.reading() as db:
        if base is None:
            if not (previous := previous_run(db, get_run(db, head))):
                raise NotFound(f"run {head} has no earlier run to compare with; specify `base`")
            base = previous.id
        return diff_runs(db, base, head)


@router.get("/history")
def get_history(
    service: Served,
    request: Request,
    target_id: QueryId,
    op: Line,
    dtype: Line,
    check: Line,
    profile: Line | None = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 30,
    before: QueryId | None = None,
) -> History:
    """One cell's results, newest first."""
    cell = Cell(
        op=find_operator(op).name,
        dtype=find_dtype(dtype).name,
        check=one_of("check", check, CHECKS),
    )
    chosen = one_of("profile", profile, PROFILES) if profile else None
    with service.database.reading() as db:
        found = cell_history(db, target_id, cell, chosen, limit, before)
    following = None
    if len(found) == limit:
        following = str(request.url.include_query_params(before=min(x.run_id for x in found)))
    return History(history=found, next=following)


@router.get(
    "/runs/{run_id}/report.{suffix}",
    response_class=Response,
    responses={200: {"content": {form.media_type: {} for form in FORMATS.values()}}},
)
async def get_report(service: Served, request: Request, run_id: PathId, suffix: Line) -> Response:
    """The run as a file: json, xml (JUnit), csv, md or html."""
    form = choose("suffix", suffix, {form.suffix: form for form in FORMATS.values()})

    def write(file: IO[bytes]) -> None:
        with service.database.reading() as db:
            write_report(db, run_id, form, file)

    # Through a file, so that a slow reader holds neither memory nor a connection to the database.
    with ExitStack() as stack:
        file = stack.enter_context(open_temporary_file())
        async with request.app.state.one_export:
            await run_in_threadpool(write, file)
        file.seek(0)  # flushes, which must fail before the response has begun
        cleanup = stack.pop_all()
    name = f"opmatrix-run-{run_id}.{form.suffix}"
    return StreamingResponse(
        _read(file, cleanup), media_type=form.media_type, headers=_saved_as(name)
    )


@router.get(
    "/badge.svg", response_class=Response, responses={200: {"content": {"image/svg+xml": {}}}}
)
def get_badge(
    service: Served, backend: Line, device: Line | None = None, profile: Line | None = None
) -> Response:
    """The newest verdicts of one target. `device` is needed where a backend has several."""
    chosen = one_of("profile", profile, PROFILES) if profile else None
    with service.database.reading() as db:
        image = badge_svg(*standing(db, backend, device, chosen))
    return Response(image, media_type="image/svg+xml", headers={"Cache-Control": "no-cache"})


@router.get("/known")
def list_known(
    service: Served,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=5000)] = 1000,
    after: QueryId = 0,
) -> MarkList:
    """The marks of known failures, oldest first."""
    with service.database.reading() as db:
        found = marks.list_marks(db, limit + 1, after)
    following = None
    if len(found) > limit:
        following = str(request.url.include_query_params(after=found[limit - 1].id))
    return MarkList(known=found[:limit], next=following)


@router.get(
    "/known.toml", response_class=Response, responses={200: {"content": {"application/toml": {}}}}
)
def export_known(service: Served) -> Response:
    """The marks as a file for `--expect`."""
    with service.database.reading() as db:
        text = entries_toml(marks.list_marks(db))
    return Response(text, media_type="application/toml", headers=_saved_as("known.toml"))


@router.post("/known", status_code=201)
def mark_known(service: Served, body: marks.MarkRequest, token_id: Token) -> Mark:
    """Marks one result's failures as known, in place of the cell's earlier mark."""
    with service.database.writing() as db:
        return marks.mark_known(db, body, token_id)


@router.post("/known/tighten", dependencies=[Depends(user_token)])
def tighten_known(service: Served) -> marks.Tightening:
    """Gives each mark of 0.1.0 the matching kinds of failure of its cell's newest result."""
    with service.database.writing() as db:
        return marks.tighten_marks(db)


@router.delete("/known/{mark_id}", status_code=204, dependencies=[Depends(user_token)])
def unmark_known(service: Served, mark_id: PathId) -> None:
    """The mark can be restored for 30 days."""
    with service.database.writing() as db:
        marks.unmark(db, mark_id)


@router.post("/known/{mark_id}/restore", dependencies=[Depends(user_token)])
def restore_known(service: Served, mark_id: PathId) -> Mark:
    """Undoes the removal of a mark. Answers 409 if its cell has been marked again."""
    with service.database.writing() as db:
        return marks.restore_mark(db, mark_id)


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _read(file: IO[bytes], cleanup: ExitStack) -> Iterator[bytes]:
    with cleanup:
        while chunk := file.read(2**18):
            yield chunk
