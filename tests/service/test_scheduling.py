"""Which worker gets which part of which run, and what is run again."""

from datetime import timedelta

from sqlalchemy import update

from opmatrix.service import tables
from opmatrix.service.leases import MOST_LOSSES, expire_leases
from support.service import ScriptedWorker

TERM = timedelta(seconds=300)


def expire(api, *, workers_silent):
    """Let a lease's whole term pass."""
    with api.database.writing() as db:
        db.execute(update(tables.shards).values(expires=tables.now()))
        if workers_silent:
            db.execute(update(tables.workers).values(last_seen=tables.now() - TERM))
        expire_leases(db, TERM)


def cells(api, run_id):
    return sorted((r["device"], r["op"], r["check"]) for r in api.results(run_id))


def test_a_run_fans_out_to_each_device_once(api):
    one, twin, other = (ScriptedWorker(api, device=name) for name in ("One", "One", "Other"))
    run_id = api.start_run(ops=["exp", "add"])
    run = api.run(run_id)
    assert (run["backends"], run["total"]) == (["jax-cpu"], 4)
    assert [column["device"] for column in run["columns"]] == ["One", "Other"]
    one.deliver(one.lease())
    twin.drain()
    other.call("leave")
    assert one.lease() is None
    assert "jax-cpu on Other" in api.run(run_id)["waiting"][0]
    ScriptedWorker(api, device="Other").drain()
    assert len(api.finished(run_id)) == 4


def test_worker_labels_select_and_the_runs_own_labels_do_not(api):
    plain = ScriptedWorker(api, device="One")
    elsewhere = ScriptedWorker(api, device="Other", labels={"rack": "b"})
    chosen = ScriptedWorker(api, device="One", labels={"rack": "a", "driver": "beta"})
    assert len(api.run(api.start_run(worker_labels=["rack"], priority=-1))["columns"]) == 2
    run_id = api.start_run(worker_labels={"Rack": "A"}, labels={"rack": "b"})
    assert [column["device"] for column in api.run(run_id)["columns"]] == ["One"]
    assert plain.lease() is None
    assert elsewhere.lease().run != run_id
    assert chosen.lease().run == run_id
    [reason] = api.run(api.start_run(worker_labels={"rack": "c"}))["waiting"]
    assert "labels rack=c" in reason


def test_priority_goes_before_age(api):
    worker = ScriptedWorker(api)
    low, old, new, high = (api.start_run(priority=priority) for priority in (-5, 0, 0, 9))
    assert [worker.lease().run for _ in range(4)] == [high, old, new, low]


def test_without_a_profile_each_backend_has_its_own(api):
    early = api.start_run(["vulkan"])
    assert api.run(early)["columns"][0]["profile"] is None
    loose, usual = ScriptedWorker(api, "vulkan", profile="relaxed"), ScriptedWorker(api)
    both = api.start_run(["vulkan", "jax-cpu"])
    api.start_run(["vulkan"], profile="strict")
    leases = [loose.lease() for _ in range(3)]
    assert [lease.shard.settings.profile for lease in leases] == ["relaxed", "relaxed", "strict"]
    for lease, status in zip(leases, ("pass", "pass", "fail"), strict=True):
        loose.deliver(lease, status=status)
    usual.drain()
    assert [column["profile"] for column in api.run(both)["columns"]] == ["relaxed", "standard"]

    def shown(**params):
        return [(c["shown_profile"], c["counts"]) for c in api.columns(**params).values()]

    assert shown() == [("relaxed", {"pass": 1}), ("standard", {"pass": 1})]
    assert shown(profile="strict") == [("strict", {"fail": 1}), ("strict", {})]


def test_a_rerun_takes_each_targets_own_failures_and_settings(api):
    one, other = ScriptedWorker(api, device="One"), ScriptedWorker(api, device="Other")
    first = api.start_run(ops=["exp", "add"], seed=7, depth="full", profile="strict")
    for worker, statuses in ((one, ("fail", "pass")), (other, ("pass", "crash"))):
        for status in statuses:
            worker.deliver(worker.lease(), status=status)

    again = api.post(f"/runs/{first}/rerun").raise_for_status().json()
    lease = one.lease()
    assert dict(lease.shard.settings) == {"seed": 7, "depth": "full", "profile": "strict"}
    one.deliver(lease)
    other.drain()
    assert cells(api, again["id"]) == [("One", "exp", "values"), ("Other", "add", "values")]
    assert again["rerun_of"] == first
    assert api.post(f"/runs/{again['id']}/rerun").status_code == 409

    cell = {"op": "torch.exp", "dtype": "fp32", "check": "extremes"}
    body = {"cells": [cell], "target_id": again["columns"][1]["target_id"]}
    single = api.post(f"/runs/{first}/rerun", json=body).json()["id"]
    assert one.lease() is None
    other.drain()
    assert cells(api, single) == [("Other", "exp", "extremes")]
    for wrong in ({"target_id": 999}, {"cells": [cell | {"check": "distribution"}]}, {"cell": 1}):
        assert api.post(f"/runs/{first}/rerun", json=wrong).status_code == 422


def test_a_shard_that_kills_workers_takes_no_other_down(api):
    run_id = api.start_run(ops=["exp", "add", "mul"])
    for _ in range(MOST_LOSSES):
        worker = ScriptedWorker(api)
        held = list(iter(worker.lease, None))
        assert "exp" in [lease.shard.cells[0].op for lease in held]
        expire(api, workers_silent=True)
    ScriptedWorker(api).drain()
    statuses = {result["op"]: result["status"] for result in api.finished(run_id)}
    assert statuses == {"exp": "error", "add": "pass", "mul": "pass"}


def test_a_lease_that_never_reached_its_worker_is_not_held_against_the_shard(api):
    worker = ScriptedWorker(api)
    run_id = api.start_run()
    for _ in range(MOST_LOSSES):
        assert worker.lease()
        worker.heartbeat()
        expire(api, workers_silent=False)
    worker.drain()
    assert api.run(run_id)["counts"] == {"pass": 1}


def test_a_lease_that_crossed_its_workers_leaving_is_not_held_against_the_shard(api):
    run_id = api.start_run()
    for _ in range(MOST_LOSSES):
        assert ScriptedWorker(api).lease()
        with api.database.writing() as db:
            db.execute(update(tables.workers).values(stopped=tables.now()))
        expire(api, workers_silent=True)
    assert api.run(run_id)["counts"] == {}


def test_kept_results_are_taken_after_their_worker_has_left(api):
    worker = ScriptedWorker(api)
    run_id = api.start_run()
    lease = worker.lease()
    worker.call("leave")
    assert worker.deliver(lease).json() == {"stored": True}
    assert api.run(run_id)["state"] == "done"


def test_workers_are_paged_and_show_their_shards(api):
    busy = ScriptedWorker(api, labels={"rack": "a"})
    ScriptedWorker(api)
    run_id = api.start_run()
    shard = busy.lease().claim.shard
    first = api.read("/workers", limit=1)
    [listed] = api.read(first["next"])["workers"]
    assert (first["workers"][0]["shards"], listed["labels"]) == ([], {"rack": "a"})
    assert listed["shards"] == [
        {"id": shard, "run": run_id, "backend": "jax-cpu", "op": "exp", "cells": 1, "attempt": 1}
    ]
