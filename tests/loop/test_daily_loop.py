"""A kernel gets worse, and the command line and the service both say so."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from opmatrix.runners.expectations import read_entries
from opmatrix.service.tokens import create_token
from support.cli import write_backend
from support.reports import WRONG, ops, report, result, saved, stored
from support.service import Command, ScriptedWorker, eventually, running_service

KERNELS = """
def rounded(function, factor=1):
    return lambda x: (function(x.astype(np.float64)) * factor).astype(x.dtype)

backend.kernel("sqrt", "float32")(rounded(np.sqrt))
backend.kernel("sin", "float32")(rounded(np.sin, {sin}))
backend.kernel("tanh", "float32")(rounded(np.tanh, {tanh}))
"""
GOOD = KERNELS.format(sin=1, tanh=1)
WORSE = KERNELS.format(sin="1 + 1e-7", tanh="1 + 1e-4")
CELLS = ["--ops", "sqrt,sin,tanh", "--dtypes", "f32", "--checks", "values"]
ONE_CELL = ["--backend", "jax-cpu", "--ops", "exp", "--dtypes", "f32", "--checks", "values"]


@pytest.fixture
def api(tmp_path, cli, monkeypatch):
    with running_service(tmp_path / "service.db") as api:
        monkeypatch.setenv("OPMATRIX_SERVER", api.root)
        yield api


@contextmanager
def meanwhile(action):
    """`action`, again and again, while the block waits in `submit`."""
    over = threading.Event()

    def repeat():
        while not over.wait(0.05):
            action()

    with ThreadPoolExecutor(1) as threads:
        repeating = threads.submit(repeat)
        try:
            yield
        finally:
            over.set()
        repeating.result()


def test_a_worse_kernel_is_a_regression_and_a_slightly_worse_one_drift(cli, tmp_path):
    for name, kernels, status in (("base", GOOD, 0), ("head", WORSE, 1)):
        write_backend(tmp_path / "k.py", kernels)
        ran = cli("run", "--backend", "k.py", *CELLS, "-j", 1, "--json", f"{name}.json")
        assert ran.status == status
    ran = cli("diff", "base.json", "head.json", "--json", "diff.json", "--markdown", "diff.md")
    diff = json.loads(Path("diff.json").read_text())
    assert (ran.status, ops(diff["regressions"]), ops(diff["drift"])) == (1, ["tanh"], ["sin"])
    assert "opmatrix repro v1/tanh/" in ran.out
    assert "1 regression, drift in 1 cell" in Path("diff.md").read_text()
    assert cli("diff", "head.json", "base.json").status == 0

    assert cli("expect", "head.json").status == 0
    accepting = "diff", "base.json", "head.json", "--expect", "known.toml"
    assert (cli(*accepting).status, cli(*accepting, "--fail-on-drift").status) == (0, 1)


@pytest.mark.sweep
def test_the_same_through_a_service_and_a_real_worker(cli, api, tmp_path):
    for kernels, status in ((GOOD, 0), (WORSE, 1)):
        write_backend(tmp_path / "k.py", kernels)
        with Command(tmp_path, "worker", "--server", api.root, "--backend", "k.py", "-j", 1):
            eventually(lambda: any(worker["online"] for worker in api.read("/workers")["workers"]))
            assert cli("submit", "--backend", "mine", *CELLS, "--wait").status == status
    assert cli("expect", 2).status == 0
    for seed, status in ((0, 0), (5, 1)):  # another seed has other failing cases
        options = "-j", 1, "--seed", seed, "--expect", "known.toml"
        assert cli("run", "--backend", "k.py", *CELLS, *options).status == status
    diff = api.read("/diff", base=1, head=2)
    assert (ops(diff["regressions"]), ops(diff["drift"])) == (["tanh"], ["sin"])


def test_a_part_is_compared_only_when_it_is_named(cli, tmp_path):
    base = saved(tmp_path / "base.json", report(result(), result("sin"), result(backend="b")))
    head = saved(tmp_path / "head.json", report(result()))
    assert cli("diff", base, head).status == 2
    assert cli("diff", base, head, "--ops", "exp", "--backend", "Mine").status == 0
    assert cli("diff", base, head, "--ops", "cos").status == 2


def test_a_backend_on_two_devices_is_compared_device_by_device(cli, api):
    first = ScriptedWorker(api, device="A", accelerator=True)
    base = stored(api, first)
    second = ScriptedWorker(api, device="B", accelerator=True)
    head = stored(api, first, **WRONG)
    second.drain(**WRONG)
    diff = api.read("/diff", base=base, head=head)
    assert [[x["head"]["device"] for x in diff[k]] for k in ("regressions", "added")] == [
        ["A"],
        ["B"],
    ]
    assert cli("diff", base, head).status == 1
    cli("expect", head)
    assert [(x.backends, x.devices) for x in read_entries("known.toml")] == [
        (("jax-cpu",), (device,)) for device in "AB"
    ]
    assert cli("diff", base, head, "--expect", "known.toml").status == 0
    assert "A; B" in api.get("/badge.svg?backend=jax-cpu").json()["detail"]
    assert "1 fail" in api.get("/badge.svg?backend=jax-cpu&device=b").text


@pytest.mark.parametrize(
    ("outcome", "status"), [({}, 0), (WRONG, 1), ({"status": "unsupported"}, 2)]
)
def test_submit_waits_for_the_verdict(cli, api, outcome, status):
    worker = ScriptedWorker(api)
    with meanwhile(lambda: worker.drain(**outcome)):
        words = ["--wait", "--priority", 5, "--label", "commit=a=b", "--json", "r.json"]
        assert cli("submit", *ONE_CELL, *words).status == status
    assert (api.run(1)["priority"], api.run(1)["labels"]) == (5, {"commit": "a=b"})
    assert json.loads(Path("r.json").read_text())["complete"]


def test_submit_takes_expectations(cli, api):
    Path("known.toml").write_text('[[known]]\nops = "exp"\nreason = "why"')
    worker = ScriptedWorker(api)
    with meanwhile(lambda: worker.drain(**WRONG)):
        assert cli("submit", *ONE_CELL, "--wait", "--expect", "known.toml").status == 0
    with meanwhile(lambda: worker.drain(status="crash")):
        ran = cli("submit", *ONE_CELL, "--wait", "--expect", "known.toml")
    assert (ran.status, "NOT EXCUSED exp float32 values: known.toml" in ran.out) == (1, True)


def test_a_run_that_nobody_takes_is_cancelled_at_the_time_limit(cli, api):
    ran = cli("submit", *ONE_CELL, "--wait", "--time-limit", "0.2s", "--junit", "r.xml")
    assert (ran.status, api.run(1)["state"]) == (2, "cancelled")
    assert "no worker offers jax-cpu" in ran.err
    assert 'errors="1"' in Path("r.xml").read_text()


def test_a_run_that_is_cancelled_half_way_does_not_pass(cli, api):
    worker = ScriptedWorker(api)

    def pass_one_and_cancel():
        if lease := worker.lease():
            worker.deliver(lease)
            api.post(f"/runs/{lease.run}/cancel")

    with meanwhile(pass_one_and_cancel):
        ran = cli("submit", *ONE_CELL, "--ops", "sin", "--wait")
    assert (ran.status, "with 1 of 2 cells done" in ran.err) == (2, True)
    assert cli("diff", 1, 1).status == 2


@pytest.mark.sweep
def test_submit_outlasts_a_restart_of_the_service(cli, tmp_path, caplog):
    caplog.set_level("INFO", "httpx")
    with ExitStack() as running, ThreadPoolExecutor(1) as threads:
        api = running.enter_context(running_service(tmp_path / "service.db"))

        def restart():
            eventually(lambda: "/runs/1 " in caplog.text)  # `submit` has begun to wait
            running.close()
            time.sleep(1)
            port = api.base_url.port
            again = running.enter_context(running_service(tmp_path / "service.db", port=port))
            ScriptedWorker(again).drain()

        restarting = threads.submit(restart)
        ran = cli("submit", "--server", api.root, *ONE_CELL, "--wait", "--time-limit", "5m")
        restarting.result()
    assert ran.status == 0


def test_writing_needs_the_token(cli, tmp_path, monkeypatch):
    with running_service(tmp_path / "service.db", local=False) as api:
        refused = cli("submit", "--server", api.root, *ONE_CELL)
        assert (refused.status, "OPMATRIX_TOKEN" in refused.err) == (2, True)
        assert api.post("/known", json={}).status_code == api.delete("/known/1").status_code == 401
        with api.database.writing() as db:
            monkeypatch.setenv("OPMATRIX_TOKEN", create_token(db, "ci", "user"))
        accepted = cli("submit", "--server", api.root, *ONE_CELL)
        assert (accepted.status, accepted.out) == (0, "1\n")
    gone = cli("diff", 1, 1, "--server", api.root)
    assert (gone.status, "cannot reach" in gone.err) == (2, True)
