"""The routes for people and their scripts."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from opmatrix.opdb.names import FAILING, PROFILES, STATUSES, Check, Status, one_of, split
from opmatrix.opdb.protocol import LARGEST_ID
from opmatrix.opdb.records import Record
from opmatrix.opdb.registry import LISTED
from opmatrix.opdb.selection import summary
from opmatrix.service import reruns, runs
from opmatrix.service.context import PathId, Served, user_token
from opmatrix.service.matrix import Matrix, load_matrix
from opmatrix.service.planning import RunRequest, plan_run
from opmatrix.service.reruns import RerunRequest
from opmatrix.service.results import StoredResult, run_results
from opmatrix.service.runs import Run
from opmatrix.service.workers import Worker, known_backends, list_workers

router = APIRouter(tags=["Runs and results"])

Before = Annotated[int | None, Query(ge=1, le=LARGEST_ID, description="As set by `next`")]


class RunPage(Record):
    runs: list[Run]
    next: str | None


class ResultPage(Record):
    results: list[StoredResult]
    next: str | None


class MatrixPage(Matrix):
    next: str | None


class WorkerPage(Record):
    workers: list[Worker]
    next: str | None


class OperatorSummary(Record):
    name: str
    family: str
    aliases: list[str]
    dtypes: list[str]
    checks: list[Check]


@router.post("/runs", status_code=201, dependencies=[Depends(user_token)])
def create_run(service: Served, body: RunRequest, request: Request, response: Response) -> Run:
    """Starts a run on each device on which a matching worker offers one of the backends."""
    with service.database.reading() as db:
        backends = known_backends(db)
    plan = plan_run(body, backends)
    with service.database.writing() as db:
        run = runs.get_run(db, runs.create_run(db, plan))
    response.headers["Location"] = str(request.url_for("get_run", run_id=run.id))
    return run


@router.get("/runs")
def list_runs(
    service: Served,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    before: Before = None,
) -> RunPage:
    """Newest first."""
    with service.database.reading() as db:
        found = runs.list_runs(db, limit + 1, before)
    following = None
    if len(found) > limit:
        following = str(request.url.include_query_params(before=found[limit - 1].id))
    return RunPage(runs=found[:limit], next=following)


@router.get("/runs/{run_id}")
def get_run(service: Served, run_id: PathId) -> Run:
    """The run's state, and its counts by status for each target."""
    with service.database.reading() as db:
        return runs.get_run(db, run_id)


@router.post("/runs/{run_id}/cancel", dependencies=[Depends(user_token)])
def cancel_run(service: Served, run_id: PathId) -> Run:
    """Keeps the results so far. Answers 409 if the run is done."""
    with service.database.writing() as db:
        runs.cancel_run(db, run_id)
        return runs.get_run(db, run_id)


@router.post("/runs/{run_id}/rerun", status_code=201, dependencies=[Depends(user_token)])
def rerun(
    service: Served,
    run_id: PathId,
    request: Request,
    response: Response,
    body: RerunRequest | None = None,
) -> Run:
    """Starts a new run of the failed cells, or of those named. Answers 409 if none failed."""
    with service.database.writing() as db:
        run = runs.get_run(db, reruns.rerun(db, run_id, body or RerunRequest()))
    response.headers["Location"] = str(request.url_for("get_run", run_id=run.id))
    return run


@router.get("/runs/{run_id}/results")
def list_results(
    service: Served,
    request: Request,
    run_id: PathId,
    status: Annotated[str, Query(max_length=200, description="A comma list, or `failing`")] = "",
    limit: Annotated[int, Query(ge=1, le=5000)] = 1000,
    after: Annotated[str, Query(pattern=r"^[0-9]{1,9}-[0-9]{1,9}$")] = "0-0",
) -> ResultPage:
    """Only the newest result of each cell keeps its `errors`."""
    target_id, cell_id = map(int, after.split("-"))
    with service.database.reading() as db:
        runs.get_run(db, run_id)
        found = run_results(
            db,
            run_id,
            limit=limit + 1,
            after=(target_id, cell_id),
            statuses=_statuses(status),
            errors=True,
        )
    following = None
    if len(found) > limit:
        last = found[limit - 1]
        following = str(request.url.include_query_params(after=f"{last.target_id}-{last.cell_id}"))
    return ResultPage(results=found[:limit], next=following)


@router.get("/matrix")
def get_matrix(
    service: Served,
    request: Request,
    profile: Annotated[str | None, Query(description="By default, each target's own")] = None,
    limit: Annotated[int, Query(ge=1, le=32, description="Of targets")] = 16,
    after: Annotated[int, Query(ge=0, le=LARGEST_ID, description="As set by `next`")] = 0,
) -> MatrixPage:
    """The newest verdict for each cell on each target."""
    chosen = one_of("profile", profile, PROFILES) if profile else None
    with service.database.reading() as db:
        matrix = load_matrix(db, chosen, limit=limit + 1, after=after)
    ids = sorted(target.id for target in matrix.targets)
    following = None
    if len(ids) > limit:
        following = str(request.url.include_query_params(after=ids[limit - 1]))
    shown = [target for target in matrix.targets if target.id in ids[:limit]]
    return MatrixPage(profile=chosen, cells=matrix.cells, targets=shown, next=following)


@router.get("/ops")
def list_operators(
    request: Request,
    response: Response,
    limit: Annotated[int, Query(ge=1, le=5000)] = 5000,
    offset: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
) -> list[OperatorSummary]:
    """The list that `opmatrix ops --json` prints. The header `Link` names any next page."""
    if offset + limit < len(LISTED):
        following = request.url.include_query_params(offset=offset + limit)
        response.headers["Link"] = f'<{following}>; rel="next"'
    page = list(LISTED.values())[offset : offset + limit]
    return [OperatorSummary(**summary(op)) for op in page]


@router.get("/workers")
def get_workers(
    service: Served,
    request: Request,
    limit: Annotated[int, Query(ge=1, le=1000)] = 500,
    before: Before = None,
) -> WorkerPage:
    """Those seen in the last 7 days, newest first."""
    with service.database.reading() as db:
        found = list_workers(db, limit=limit + 1, before=before)
    following = None
    if len(found) > limit:
        following = str(request.url.include_query_params(before=found[limit - 1].id))
    return WorkerPage(workers=found[:limit], next=following)


def _statuses(typed: str) -> list[Status]:
    names = {one_of("status", name, (*STATUSES, "failing")) for name in split(typed)}
    return [s for s in STATUSES if s in names or ("failing" in names and s in FAILING)]
