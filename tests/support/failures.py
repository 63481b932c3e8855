"""Results with kinds of failure, for tests of the service."""

from datetime import UTC, datetime, timedelta

from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.records import Cell, Example, FailingCase, Failure, FailureKind, Settings
from opmatrix.opdb.revision import revision
from support.reports import report, result

CELL = Cell(op="exp", dtype="float32", check="values")
QUICK_CASE, OTHER_QUICK_CASE, *_ = _QUICK = [x.id for x in cases_of(CELL, Settings())]
FULL_CASE = next(x.id for x in cases_of(CELL, Settings(depth="full")) if x.id not in _QUICK)


def build_kind(*case_ids, cause_code="inaccurate", cause="error of 17 ULP", error=17.0):
    return FailureKind(
        cause_code=cause_code,
        status="fail",
        cause=cause,
        case_id=case_ids[0],
        cases=[FailingCase(case_id=x, wrong_elements=1, error=error) for x in case_ids],
        failure=Failure(found=Example(call="exp(float32[3])")),
    )


def build_failure(*kinds):
    """The fields of a result that fails with `kinds`."""
    names = ("status", "cause", "cause_code", "case_id", "failure")
    return {name: getattr(kinds[0], name) for name in names} | {"failure_kinds": kinds}


def upload_result(api, *, age_minutes=0, depth="quick", seed=0, versions=None, **fields):
    """Uploads one result of jax-cpu, by default for `CELL`, and returns the response's body."""
    cell_result = result(**{"backend": "jax-cpu"} | fields)
    body = report(cell_result, depth=depth, seed=seed, revision=revision(), versions=versions or {})
    started = datetime.now(UTC) - timedelta(minutes=age_minutes)
    body = body.model_copy(update={"started": started, "finished": started})
    return api.post("/reports", content=body.model_dump_json()).raise_for_status().json()


def mark_result(api, run_id):
    key = {name: api.results(run_id)[0][name] for name in ("run_id", "target_id", "cell_id")}
    return api.post("/known", json=key | {"reason": "Reported."}).raise_for_status().json()


def get_verdict(api):
    """The status of `CELL` in the matrix, or "known" if the badge counts it as known."""
    status = api.columns()["jax-cpu"]["statuses"][CELL.op][CELL.dtype][CELL.check]
    return "known" if "1 known" in api.get("/badge.svg?backend=jax-cpu").text else status
