"""The run with which a diff compares a run, and the cells on which it does."""

from support.reports import WRONG, ops, stored
from support.service import ScriptedWorker


def rerun_failures(api, worker, run_id, **outcome):
    rerun_id = api.post(f"/runs/{run_id}/rerun").raise_for_status().json()["id"]
    worker.drain(**outcome)
    return rerun_id


def test_a_rerun_is_compared_with_its_original_on_the_repeated_cells(api):
    worker = ScriptedWorker(api)
    original = api.start_run(ops=["exp", "add", "mul"])
    worker.deliver(worker.lease(), **WRONG).raise_for_status()
    worker.deliver(worker.lease()).raise_for_status()
    api.post(f"/runs/{original}/cancel").raise_for_status()
    unrelated = api.start_run(ops=["exp", "add"])
    worker.drain()

    failing = rerun_failures(api, worker, original, **WRONG)
    assert api.read("/diff", head=failing) == api.read("/diff", base=original, head=failing)
    fixed = rerun_failures(api, worker, failing)
    for base in ({}, {"base": original}):
        diff = api.read("/diff", head=fixed, **base)
        assert (diff["outcome"], ops(diff["fixes"]), diff["removed"]) == ("clean", ["exp"], [])
    assert api.read("/diff", base=unrelated, head=fixed)["outcome"] == "inconclusive"


def test_a_run_without_verdicts_is_not_the_default_base(any_api):
    worker = ScriptedWorker(any_api)
    first = stored(any_api, worker)
    assert any_api.get("/diff", params={"head": first}).status_code == 404
    stored(any_api, worker, status="inconclusive")
    (change,) = any_api.read("/diff", head=stored(any_api, worker, **WRONG))["regressions"]
    assert change["base"]["status"] == "pass"
