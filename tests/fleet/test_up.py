"""`opmatrix up` as a real process, with real kernels."""

import os
import signal
import sys

import pytest

from opmatrix.cli.up import SAMPLE, _prepare, _start_first_runs
from opmatrix.service.interning import existing_cells
from support.cli import still_running
from support.service import Api, Command, ScriptedWorker, eventually, registration, running_service


@pytest.mark.sweep
def test_up_resumes_after_a_kill_and_stops_cleanly(tmp_path, gates):
    words = ["up", "--port", 0, "--jobs", 1, *gates.options]
    gates.shut("neg")
    with Command(tmp_path, *words) as up, Api(up.url()) as api:
        gates.waiter("neg")
        before = api.results(1)
        assert ("abs", "pass") in {(result["op"], result["status"]) for result in before}
        with Command(tmp_path, *words) as second:
            assert second.wait() == 2
            assert "--data" in second.output
        children = up.descendants()
        up.stop(signal.SIGKILL)
    eventually(lambda: not still_running(children))

    with Command(tmp_path, *words) as up, Api(up.url()) as api:
        up.says("Resuming run 1")
        assert [worker["online"] for worker in api.read("/workers")["workers"]] == [True, False]
        gates.waiter("neg")
        assert api.results(1) == before  # so the interrupted shard came first, with no wait
        assert len(api.read("/runs")["runs"]) == 1

        # A run of the user's own goes ahead of what is left of the first.
        own = api.start_run(["gated"], ops=["sqrt"])
        gates.shut("floor")
        gates.open("neg")
        assert [result["status"] for result in api.finished(own)] == ["pass"]

        assert api.get("/runs", headers={"Host": "rebound.example"}).status_code == 403
        children = up.descendants()
        assert children
        assert up.stop(signal.SIGINT) == 0
    assert still_running(children) == []
    assert "Traceback" not in up.output


def test_up_skips_a_default_backend_that_is_unavailable(tmp_path):
    missing = {"CC": str(tmp_path / "no-cc"), "PYTHONPATH": without_jax(tmp_path)}
    words = ["up", "--port", 0, "--jobs", 1, "--data", "kept/here"]
    with Command(tmp_path, *words, **missing) as up, Api(up.url()) as api:
        assert "skipping native-cpu" in up.output
        assert up.says(r"opmatrix submit .*").endswith(f"--server {api.root} --backend numpy")
        assert {result["status"] for result in eventually(lambda: api.results(1))} == {"pass"}
        assert "no-cc" in api.run(api.start_run(["native-cpu"]))["waiting"][0]
        assert up.stop() == 0
    assert (tmp_path / "kept/here/opmatrix.db").exists()


def without_jax(folder):
    (folder / "jax.py").write_text("raise ImportError('broken')")
    return os.pathsep.join([str(folder), *sys.path])


def test_a_run_is_resumed_only_on_the_versions_that_it_began_on(tmp_path):
    def news(source):
        [offer] = registration("mine", versions={"source": source}).offers
        return _prepare(api.database, [offer.target], api.root, first_run=True)

    with running_service(tmp_path / "service.db") as api:
        worker = ScriptedWorker(api, "mine", versions={"source": "a"})
        api.start_run(["mine"], ops=["neg", "abs"])
        worker.deliver(worker.lease())
        assert news("a").startswith("Resuming run 1")
        assert news("b").endswith(f"See {api.root}/runs/1")


def test_the_first_run_samples_libraries_and_covers_a_users_kernels(tmp_path):
    with running_service(tmp_path / "service.db") as api:
        with api.database.writing() as db:
            list(_start_first_runs(db, ["jax-cpu", "mine"], api.root))
        totals = {run["backends"][0]: run["total"] for run in api.read("/runs")["runs"]}
    assert totals == {"jax-cpu": 4 * len(SAMPLE["ops"]), "mine": len(existing_cells())}
