"""A real Dask scheduler and real Dask workers, on loopback."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import psutil
import pytest

from opmatrix.cli.main import main
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Settings, Target
from opmatrix.opdb.revision import revision
from opmatrix.opdb.selection import plan_shards, select
from opmatrix.runners.identity.files import compute_file_digest
from opmatrix.runners.lane import TargetLost, Unwanted
from support.cli import started, still_running, write_backend
from support.fleet import OPS, verdicts
from support.service import PATIENCE, Command, eventually, running_service

distributed = pytest.importorskip("distributed")

from opmatrix.runners.cluster import Cluster  # noqa: E402
from opmatrix.runners.cluster.client import _compare_sources  # noqa: E402
from opmatrix.runners.cluster.column import Column, Member  # noqa: E402

QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "false",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "1h",
}


class Dask:
    """Every process has a folder of its own as its working directory."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        self.file = folder / "scheduler.json"
        self._start("scheduler", "scheduler", "--port", "0")
        eventually(lambda: self.file.exists() and self.file.read_text().endswith("}"))
        self.address = json.loads(self.file.read_text())["address"]
        self.client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def add_workers(self, *names, options=(), **environment):
        words = ["--nthreads", "1", "--no-nanny", "--local-directory", ".", *options]
        workers = [self._start(name, "worker", *words, **environment) for name in names]
        before = len(self.client.nthreads())
        eventually(lambda: len(self.client.nthreads()) >= before + len(names))
        return workers

    def _start(self, name, kind, *words, **environment):
        (self._folder / name).mkdir()
        on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        command = [f"distributed.cli.dask_{kind}", f"--scheduler-file={self.file}", *on_loopback]
        with (self._folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", *command, *words],
                cwd=self._folder / name,
                env=os.environ | QUIET | environment,
                stdout=log,
                stderr=log,
            )
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return psutil.Process(process.pid)


@contextmanager
def running_dask(folder):
    with ExitStack() as stack:
        yield Dask(folder, stack)


def shards_of(*ops):
    return plan_shards(select(ops, ["float32"], ["values"]), Settings())


def test_a_run_that_loses_a_dask_worker_equals_a_local_run(tmp_path, gates, undisturbed):
    # To each process this path means its own folder, so the Dask workers cannot read the file.
    unshared = "/proc/self/cwd/gated.py"
    (tmp_path / "gated.py").write_bytes((gates.folder / "gated.py").read_bytes())
    selection = ["--ops", *OPS, "--dtypes", "float32,float64", "--checks", "values"]
    words = ["run", "--backend", unshared, "--timeout", 600, *selection, "--json", "report.json"]
    gates.shut("ceil", "round")
    with running_dask(tmp_path) as dask:
        workers = dask.add_workers("first", "second")
        with started(*words, "--scheduler", dask.address, cwd=tmp_path) as run:
            waiters = [gates.waiter("ceil"), gates.waiter("round")]
            victim, survivor = (next(w for w in workers if w in k.parents()) for k in waiters)
            assert victim != survivor
            victim.kill()
            eventually(lambda: not still_running(waiters[:1]))
            gates.open("ceil", "round")
            _, errors = run.communicate(timeout=PATIENCE)
        assert (run.returncode, errors) == (1, "")
        eventually(lambda: not still_running(survivor.children(recursive=True)))
    assert verdicts(json.loads((tmp_path / "report.json").read_text())["results"]) == undisturbed


def test_a_dask_worker_with_another_copy_of_a_module_is_left_out(tmp_path):
    (helper := tmp_path / "helper.py").write_text("older")
    digests = {str(helper): compute_file_digest(str(helper)), str(tmp_path / "only-there.py"): "a"}
    assert _compare_sources("target", digests) == "target"
    helper.write_text("newer")
    assert _compare_sources("target", digests).startswith(f"its {helper} differs")


@pytest.mark.sweep
def test_a_dask_worker_has_the_clients_threads_and_follows_an_edit(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    kernels = """
    from helper import negative
    backend.kernel("neg")(negative)
    backend.name = os.environ["OMP_NUM_THREADS"] + os.environ["MKL_NUM_THREADS"]
    """
    spec = write_backend(tmp_path / "mine.py", kernels)
    (tmp_path / "helper.py").write_text("negative = lambda input: -input")
    with running_dask(tmp_path) as dask, closing(Cluster(dask.address, 1, 600)) as cluster:
        dask.add_workers("first", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")  # as a nanny does
        assert cluster.probe([spec])[spec].backend == "23"
        (tmp_path / "helper.py").write_text("negative = lambda input: +input")
        with pytest.raises(TargetLost, match="it has source"):
            cluster.complete(0, *shards_of("neg"), spec, threading.Event())
        cluster.reload(spec)
        [result] = cluster.complete(0, *shards_of("neg"), spec, threading.Event())
        assert result.status == "fail"


@pytest.mark.sweep
def test_a_cluster_that_changes_under_a_run(tmp_path, gates, caplog):
    with (
        running_dask(tmp_path) as dask,
        closing(Cluster(str(dask.file), 8, 600, patience=1)) as cluster,
    ):
        with pytest.raises(UsageError, match="has no workers"):
            cluster.probe([gates.spec])
        [first] = dask.add_workers("first")
        assert cluster.probe([gates.spec])[gates.spec].versions["kernels"] == "1"

        gates.shut("abs")
        unwanted = threading.Event()
        with ThreadPoolExecutor() as threads:
            work = threads.submit(cluster.complete, 0, *shards_of("abs"), gates.spec, unwanted)
            kernel = gates.waiter("abs")
            unwanted.set()
            assert isinstance(work.exception(PATIENCE), Unwanted)
        eventually(lambda: not still_running([kernel]))

        dask.add_workers("newer", KERNELS_VERSION="2")
        eventually(lambda: "it has kernels 2 instead of 1" in caplog.text)
        assert cluster.width(gates.spec) == 1
        first.kill()
        [result] = cluster.run([(*shards_of("neg"), gates.spec)])
        assert result.status == "error"
        assert result.cause == "no Dask worker that can run gated is left"

        eventually(lambda: len(dask.client.nthreads()) == 1)
        dask.add_workers("late")
        eventually(lambda: cluster.width(gates.spec))
        assert [r.status for r in cluster.run([(*shards_of("neg"), gates.spec)])] == ["pass"]


# It claims a device that it does not have, which is all that the scheduling looks at.
ON_A_DEVICE = """
backend = opmatrix.Backend("mine", device="a card")

@backend.kernel("neg", dtypes=["float32"])
def neg(input):
    return -input if os.environ.get("HAS_DEVICE") else input
"""


@pytest.mark.sweep
def test_resources_and_files_decide_which_dask_workers_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    device = write_backend(tmp_path / "device.py", ON_A_DEVICE)
    (tmp_path / "neighbour.py").touch()
    shared = write_backend(tmp_path / "needy.py", "import neighbour")
    unshared = "/proc/self/cwd/needy.py"
    with running_dask(tmp_path) as dask:
        dask.add_workers("plain")
        with closing(Cluster(dask.address, 8, 600)) as cluster:
            found = cluster.probe([device, shared, unshared])
        assert "--resources GPU=1" in str(found[device])
        assert found[shared].backend == "mine"
        assert "No module named 'neighbour'" in str(found[unshared])
        assert "it was sent alone" in str(found[unshared])

        dask.add_workers("gpu", options=["--resources", "GPU=1", "--nthreads", "3"], HAS_DEVICE="1")
        with closing(Cluster(dask.address, 8, 600)) as cluster:
            results = list(cluster.run([(*shards_of("neg"), device)] * 4))
            assert cluster.width(device) == 1
        assert [result.status for result in results] == ["pass"] * 4


@pytest.mark.sweep
def test_a_worker_runs_its_shards_on_dask(tmp_path, gates, undisturbed):
    with running_dask(tmp_path) as dask, running_service(tmp_path / "service.db") as api:
        dask.add_workers("first")
        words = ["worker", "--server", api.root, "--data", ".", "--scheduler", dask.address]
        with Command(tmp_path, *words, *gates.options) as worker:
            worker.says("registered")
            gates.shut("abs", "neg")
            run_id = api.start_run(["gated"], ops=OPS, dtypes=["float32", "float64"])
            gates.waiter("abs")
            [second] = dask.add_workers("second")
            assert second in gates.waiter("neg").parents()
            assert worker.descendants() == []
            gates.open("abs", "neg")
            assert verdicts(api.finished(run_id)) == undisturbed
            assert worker.stop() == 0


def test_a_column_goes_to_the_target_that_most_of_the_cluster_has():
    usual = Target(backend="b", device="X", revision=revision(), versions={"torch": "2.13"})
    answers = {
        "a": usual.model_copy(update={"device": "Y"}),
        "b": usual,
        "c": usual,
        "d": usual.model_copy(update={"versions": {"torch": "2.12"}}),
        "e": usual.model_copy(update={"revision": "older"}),
        "f": "PyTorch is not installed",
    }
    members = {address: Member(threads=64 if address == "e" else 2, gpus=0) for address in answers}
    column = Column(None, b"", answers=answers)
    assert column.choose("b", members) == usual
    assert column.fit(members) == {"b": 2, "c": 2}
    assert column.objection("a", members) == "it has device Y instead of X"
    assert column.objection("d", members) == "it has torch 2.12 instead of 2.13"

    refusal = Column(None, b"", answers=answers).choose("b", {k: members[k] for k in "ef"})
    assert "e: it has revision older" in str(refusal)
    assert "f: PyTorch is not installed" in str(refusal)


def test_only_a_gpu_resource_makes_room_for_a_gpu_backend():
    target = Target(backend="b", device="X", revision=revision(), accelerator=True)
    members = {"cpu": Member(threads=8, gpus=0), "gpu": Member(threads=8, gpus=2)}
    column = Column(None, b"", answers=dict.fromkeys(members, target))
    assert "--resources GPU=1" in str(column.choose("b", {"cpu": members["cpu"]}))
    assert column.fit(members) == {"gpu": 2}


@pytest.mark.parametrize("address", ["", "missing.json", "carrier://127.0.0.1:1", "127.0.0.1:port"])
def test_a_bad_scheduler_address_gets_a_message(address, capsys):
    assert main(["run", "--backend", "numpy", "--ops", "neg", "--scheduler", address]) == 2
    assert "scheduler" in capsys.readouterr().err


@pytest.mark.sweep
def test_an_exhaustive_cell_is_the_same_from_dask_and_from_a_worker(tmp_path):
    kernels = """
    @backend.kernel("neg", "float32")
    def neg(input):
        if input[0] not in (1, -2, np.float32(1.0625)):
            raise NotImplementedError("too much work for a test")
        return np.where(input == 1.0625, input, -input)
    """
    spec, report = write_backend(tmp_path / "kernels.py", kernels), tmp_path / "report.json"
    words = ["--backend", spec, "--ops", "neg", "--dtypes", "f32", "--checks", "exhaustive"]
    with running_dask(tmp_path) as dask:
        dask.add_workers("first", "second")
        assert main(["run", *words, "--scheduler", dask.address, "--json", str(report)]) == 1
    (result,) = verdicts(json.loads(report.read_text())["results"])
    assert result["cause"].endswith("1 of the 2,097,152 inputs judged are wrong")

    with running_service(tmp_path / "service.db") as api:
        words = ["--server", api.root, "--backend", spec, "--jobs", 2, "--data", tmp_path]
        with Command(tmp_path, "worker", *words):
            eventually(api.columns)
            run = api.start_run(["mine"], ops=["neg"], checks=["exhaustive"])
            (stored,) = verdicts(api.finished(run))
    assert {**stored, "errors": None} == {**result, "errors": None}
