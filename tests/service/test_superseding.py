"""A run whose backend changes on its worker neither mixes two edits nor waits for ever."""

from opmatrix.service.superseding import supersede_columns
from support.service import ScriptedWorker, registration

SELECTION = {"ops": ["neg", "abs", "exp"], "dtypes": ["float32"], "checks": ["values"]}


def publish_edit(worker, backend, source):
    unchanged = registration(*worker.backends, versions={"source": "first"})
    [edited] = registration(backend, versions={"source": source}).offers
    offers = [edited if x.target.backend == backend else x for x in unchanged.offers]
    body = unchanged.model_copy(update={"offers": offers}).model_dump(mode="json")
    worker.call("offers", body).raise_for_status()


def test_a_column_without_results_moves_to_the_new_code(api):
    worker = ScriptedWorker(api, "mine", versions={"source": "first"})
    run_id = api.start_run(["mine"], **SELECTION)
    lease = worker.lease()
    publish_edit(worker, "mine", "second")
    assert worker.deliver(lease).status_code == 409
    worker.drain()
    run = api.run(run_id)
    assert (run["state"], run["columns"][0]["target"]["versions"]) == ("done", {"source": "second"})
    assert len(api.read("/workers")["workers"]) == 1


def test_a_column_with_results_stops_and_the_others_finish(api):
    worker = ScriptedWorker(api, "mine", "other", versions={"source": "first"})
    run_id = api.start_run(["mine", "other"], **SELECTION)
    worker.deliver(lease := worker.lease())
    publish_edit(worker, lease.backend, "second")
    assert api.run(run_id)["state"] == "running"
    worker.drain()
    with api.database.writing() as db:
        supersede_columns(db)
    run = api.run(run_id)
    assert (run["state"], [x["completed"] for x in run["columns"]]) == ("cancelled", [1, 3])
    assert run["note"].startswith(f"{lease.backend} changed during this run")


def test_a_column_goes_on_while_another_worker_has_its_code(api):
    edited, other = (ScriptedWorker(api, "mine", versions={"source": "first"}) for _ in range(2))
    run_id = api.start_run(["mine"], **SELECTION)
    edited.deliver(edited.lease())
    publish_edit(edited, "mine", "second")
    assert edited.lease() is None
    other.drain()
    assert api.run(run_id)["state"] == "done"


def test_a_column_whose_backend_changes_at_each_load_stops(api):
    worker = ScriptedWorker(api, "mine", versions={"source": "first"})
    run_id = api.start_run(["mine"], **SELECTION)
    for edit_index in range(20):
        if worker.lease() is None:
            break
        publish_edit(worker, "mine", str(edit_index))
    run = api.run(run_id)
    assert run["state"] == "cancelled"
    assert run["note"].startswith("mine changed repeatedly")
