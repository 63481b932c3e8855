"""Each shard is stored exactly once, whatever its workers do."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import update

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import Claim, Delivery
from opmatrix.opdb.records import CellResult
from opmatrix.opdb.selection import select
from opmatrix.service import tables
from opmatrix.service.batching import Batcher
from opmatrix.service.deliveries import Posted, deliver, lock_shards
from opmatrix.service.errors import Conflict, Gone
from opmatrix.service.heartbeats import Beat, renew
from opmatrix.service.leases import MOST_LOSSES, Asker, expire_leases, lease_all
from support.service import ScriptedWorker, eventually, registration, running_service


def run_out_leases(api):
    with api.database.writing() as db:
        db.execute(update(tables.shards).values(expires=tables.now()))


def sweep(api):
    with api.database.writing() as db:
        expire_leases(db, timedelta(0))


def test_a_run_goes_from_queued_to_done(api):
    worker = ScriptedWorker(api)
    run_id = api.start_run(seed=7, depth="full")
    assert api.run(run_id)["state"] == "queued"
    lease = worker.lease()
    assert (lease.shard.settings.seed, lease.shard.settings.depth) == (7, "full")
    assert api.run(run_id)["state"] == "running"
    assert worker.lease() is None
    worker.deliver(lease)
    run = api.run(run_id)
    assert (run["state"], run["completed"], run["counts"]) == ("done", 1, {"pass": 1})
    assert api.post(f"/runs/{run_id}/cancel").status_code == 409


def test_backends_take_turns_and_open_with_single_cells(api):
    backends = ["numpy", "jax-cpu", "native-cpu"]
    worker = ScriptedWorker(api, *backends)
    api.start_run(backends, ops=["abs", "add", "exp"], dtypes=[], checks=[])
    leases = [worker.lease() for _ in range(6)]
    assert [lease.backend for lease in leases] == backends * 2
    assert {len(lease.shard.cells) for lease in leases} == {1}


def test_a_worker_gets_only_the_backends_it_has_room_for(api):
    worker = ScriptedWorker(api, "jax-gpu", "jax-cpu")
    api.start_run(["jax-gpu", "jax-cpu", "numpy"])
    worker.backends = ["jax-cpu", "numpy"]
    assert worker.lease().backend == "jax-cpu"
    assert worker.lease() is None


def test_a_repeated_delivery_is_stored_once(api):
    worker = ScriptedWorker(api)
    run_id = api.start_run()
    lease = worker.lease()
    assert worker.deliver(lease).json() == {"stored": True}
    assert worker.deliver(lease, status="fail").json() == {"stored": False}
    assert api.run(run_id)["counts"] == {"pass": 1}


def test_only_the_newest_attempt_counts(api):
    slow, other = ScriptedWorker(api), ScriptedWorker(api)
    run_id = api.start_run()
    stale = slow.lease()
    run_out_leases(api)
    sweep(api)
    fresh = other.lease()
    assert (fresh.claim.shard, fresh.claim.attempt) == (stale.claim.shard, 2)
    assert slow.heartbeat(stale) == [stale.claim.model_dump()]
    assert slow.deliver(stale, status="fail").status_code == 409
    assert slow.deliver(fresh, status="fail").status_code == 409
    assert other.deliver(stale, status="fail").status_code == 409
    assert other.deliver(fresh).status_code == 200
    assert [result["status"] for result in api.results(run_id)] == ["pass"]


def test_a_heartbeat_renews_only_the_leases_it_names(api):
    worker = ScriptedWorker(api)
    api.start_run(ops=["exp", "add"])
    kept, dropped = worker.lease(), worker.lease()
    run_out_leases(api)
    assert worker.heartbeat(kept) == []
    sweep(api)
    assert worker.lease().claim.shard == dropped.claim.shard
    assert worker.lease() is None


def test_heartbeats_in_one_transaction_renew_only_each_workers_own(api):
    one, other = ScriptedWorker(api), ScriptedWorker(api)
    api.start_run(ops=["exp", "add", "mul"])
    ones, others, unnamed = one.lease().claim, other.lease().claim, other.lease().claim
    pruned = Claim(shard=999, attempt=1)
    run_out_leases(api)
    batch = [
        Beat(one.key, None, [ones, unnamed, pruned]),
        Beat("0", None, [unnamed]),
        Beat(other.key, None, [others]),
    ]
    with api.database.writing() as db:
        first, refused, last = renew(db, batch, timedelta(minutes=5))
    assert (first.lost, type(refused), last.lost) == ([unnamed, pruned], Gone, [])
    sweep(api)
    assert [lease.claim.shard for lease in iter(one.lease, None)] == [unnamed.shard]


@pytest.mark.parametrize("kind", ["postgresql"])
def test_a_heartbeat_does_not_wait_for_a_delivery_that_is_held_up(api):
    worker = ScriptedWorker(api)
    api.start_run(ops=["exp", "add"])
    delivered, running = worker.lease(), worker.lease()
    run_out_leases(api)
    with api.database.writing() as db:
        lock_shards(db, [delivered.claim.shard])
        assert worker.heartbeat(delivered, running) == []
        sweep(api)
    assert worker.lease() is None


def test_late_results_count_if_nobody_took_over(api):
    worker = ScriptedWorker(api)
    run_id = api.start_run()
    lease = worker.lease()
    run_out_leases(api)
    sweep(api)
    assert worker.deliver(lease).json() == {"stored": True}
    assert api.run(run_id)["state"] == "done"


def test_a_shard_that_keeps_losing_its_lease_ends_as_error(location):
    with running_service(location, lease_seconds=0.05) as api:
        worker = ScriptedWorker(api)
        run_id = api.start_run()
        leases = [eventually(worker.lease) for _ in range(MOST_LOSSES)]
        [result] = api.finished(run_id)
        assert result["status"] == "error"
        assert "stopped renewing" in result["cause"]
        assert worker.deliver(leases[-1]).status_code == 409


def test_a_reported_fault_becomes_the_cause(api):
    worker = ScriptedWorker(api)
    run_id = api.start_run()
    for _ in range(MOST_LOSSES):
        fault = {"claim": worker.lease().claim.model_dump(), "reason": "the disk is full"}
        worker.call("fault", fault).raise_for_status()
        worker.call("fault", fault)  # as when the first answer is lost
    assert "the disk is full" in api.results(run_id)[0]["cause"]


def test_leaving_hands_shards_back_without_blame(api):
    run_id = api.start_run()
    for _ in range(MOST_LOSSES + 1):
        worker = ScriptedWorker(api)
        assert worker.lease()
        worker.call("leave").raise_for_status()
    assert worker.call("heartbeat", {}).status_code == 410
    assert not any(listed["online"] for listed in api.read("/workers")["workers"])
    ScriptedWorker(api).drain()
    assert api.run(run_id)["counts"] == {"pass": 1}


@pytest.mark.parametrize("wrong", [{"op": "sin"}, {"backend": "numpy"}])
def test_results_for_other_cells_are_refused(api, wrong):
    worker = ScriptedWorker(api)
    run_id = api.start_run()
    assert worker.deliver(worker.lease(), **wrong).status_code == 422
    assert api.results(run_id) == []


def test_cancelling_keeps_results_and_stops_the_rest(api):
    worker = ScriptedWorker(api)
    run_id = api.start_run(ops=["exp", "add", "mul"])
    worker.deliver(worker.lease())
    lease = worker.lease()
    for _ in range(2):
        assert api.post(f"/runs/{run_id}/cancel").json()["state"] == "cancelled"
    assert worker.lease() is None
    assert worker.heartbeat(lease) == [lease.claim.model_dump()]
    assert worker.deliver(lease).status_code == 409
    assert len(api.results(run_id)) == 1


def test_a_column_never_mixes_versions(api):
    old = ScriptedWorker(api, versions={"jax": "0.10"})
    new = ScriptedWorker(api, versions={"jax": "0.11"})
    run_id = api.start_run(ops=["exp", "add"])
    old.deliver(old.lease())
    assert new.lease() is None
    assert api.run(run_id)["waiting"] == []
    old.call("leave")
    [reason] = api.run(run_id)["waiting"]
    assert "jax 0.10" in reason and "jax 0.11" in reason
    ScriptedWorker(api, versions={"jax": "0.10"}).drain()
    assert api.run(run_id)["state"] == "done"


def test_a_run_that_no_worker_can_take_says_why(api):
    ScriptedWorker(api, "numpy", unavailable={"native-cpu": "no C compiler"})
    missing, unavailable = api.run(api.start_run(["numpy", "jax-gpu", "native-cpu"]))["waiting"]
    assert "--backend jax-gpu" in missing
    assert "no C compiler" in unavailable


def test_a_worker_with_another_revision_is_told_so(api):
    body = registration("jax-cpu", revision="0123456789ab").model_dump(mode="json")
    response = api.post("/workers", json=body)
    assert response.status_code == 409
    assert "0123456789ab" in response.json()["detail"]
    api.post("/workers", json=body)
    [listed] = api.read("/workers")["workers"]
    assert (listed["online"], listed["refused"]) == (False, response.json()["detail"])
    assert api.columns() == {}
    assert "0123456789ab" in api.run(api.start_run())["waiting"][0]


def test_a_run_of_another_revision_is_not_leased_and_is_cancelled_at_start(api):
    outdated, current = api.start_run(), api.start_run()
    with api.database.writing() as db:
        db.execute(update(tables.runs).filter_by(id=outdated).values(revision="earlier"))
    assert [lease.run for lease in iter(ScriptedWorker(api).lease, None)] == [current]
    with running_service(api.location):
        assert "operator database changed" in api.run(outdated)["note"]
        assert [api.run(run)["state"] for run in (outdated, current)] == ["cancelled", "running"]


def test_racing_workers_and_two_services_store_each_cell_once(api, twin):
    def work(worker):
        stored = 0
        while lease := worker.lease():
            receipts = [worker.deliver(lease).raise_for_status().json() for _ in range(2)]
            stored += len(lease.shard.cells) * sum(receipt["stored"] for receipt in receipts)
        return stored

    with ThreadPoolExecutor(8) as pool:
        run_id = api.start_run(ops=["log*"], checks=[])
        stored = sum(pool.map(work, [ScriptedWorker(each) for each in (api, twin) * 4]))
        found = [(r["op"], r["dtype"], r["check"]) for r in api.results(run_id, limit=37)]
        assert sorted(found) == sorted((c.op, c.dtype, c.check) for c in select("log*", "float32"))
        assert stored == len(found) == api.run(run_id)["completed"]
        assert api.run(run_id)["state"] == "done"


def test_deliveries_in_one_transaction_do_not_affect_each_other(api):
    worker = ScriptedWorker(api)
    kept, cancelled = api.start_run(ops=["exp", "add"]), api.start_run()
    exp, add, late = worker.lease(), worker.lease(), worker.lease()
    api.post(f"/runs/{cancelled}/cancel")

    def posted(lease, cells_of=None, key=worker.key):
        [cell] = (cells_of or lease).shard.cells
        result = CellResult(**dict(cell), backend="jax-cpu", status="pass")
        return Posted.of(key, None, Delivery(claim=lease.claim, results=[result]))

    batch = [
        posted(exp),
        posted(add, exp),
        posted(exp),
        posted(late),
        posted(add, key="0"),
        posted(add),
    ]
    with api.database.writing() as db:
        outcomes = [x if isinstance(x, bool) else type(x) for x in deliver(db, batch)]
    assert outcomes == [True, UsageError, False, Conflict, Gone, True]
    assert (len(api.finished(kept)), api.results(cancelled)) == (2, [])


def test_waiting_items_share_a_batch_and_one_that_breaks_it_fails_alone():
    batches = []

    def invert(numbers):
        batches.append(numbers)
        return [1 / number for number in numbers]

    async def submit(*numbers):
        return await asyncio.gather(*map(Batcher(invert).submit, numbers), return_exceptions=True)

    half, broken, quarter = asyncio.run(submit(2, 0, 4))
    assert (half, type(broken), quarter, batches[0]) == (0.5, ZeroDivisionError, 0.25, [2, 0, 4])


def test_leases_asked_for_together_go_each_to_a_worker_that_can_take_it(api):
    alike = [ScriptedWorker(api, labels={"rack": "7"}) for _ in range(4)]
    others = [ScriptedWorker(api), ScriptedWorker(api, "numpy", labels={"rack": "7"})]
    api.start_run(ops=["exp", "add", "mul"], worker_labels={"rack": "7"})
    keys = [worker.key for worker in others + alike] + ["0" * 32]
    batch = [Asker(key, None, ["jax-cpu"]) for key in keys]
    outcomes = lease_all(api.database, batch, timedelta(minutes=5))
    assert [outcomes[place] for place in (0, 1, 5)] == [None] * 3
    assert isinstance(outcomes[6], Gone)
    for worker, lease in zip(alike, outcomes[2:5], strict=False):
        assert worker.deliver(lease).json() == {"stored": True}
    assert api.run(1)["state"] == "done"
