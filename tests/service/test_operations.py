"""Outages, several processes, metrics, logs, pruning, backups and the reference page."""

import logging
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, select, update

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Errors
from opmatrix.service import tables
from opmatrix.service.database import CONNECTIONS, Database
from support.postgres import program
from support.service import SQLITE_IN_SWEEP, Command, ScriptedWorker, eventually, running_service

DOCS = (Path(__file__).parents[2] / "docs/service.md").read_text()


def test_the_service_outlasts_a_crash_of_postgresql(services, postgres, caplog):
    api = services("postgresql")
    worker = ScriptedWorker(api)
    run_id = api.start_run()
    lease = worker.lease()
    postgres.stop()
    try:
        answers = [api.get(api.root + "/healthz") for _ in range(CONNECTIONS + 1)]
        answers += [worker.deliver(lease), api.page("/runs")]
    finally:
        postgres.start()
    assert {answer.status_code for answer in answers} == {503}
    assert worker.deliver(lease).json() == {"stored": True}
    assert api.run(run_id)["state"] == "done"
    assert "the database failed" in caplog.text
    assert postgres.password not in caplog.text


@pytest.mark.parametrize(
    ("spelling", "reason"),
    [
        ("postgres://opmatrix:s3cret@{place}", "password authentication failed"),
        ("PostgreSQL://opmatrix@{place}?password=s3cret", "password authentication failed"),
        ("postgresql://opmatrix:x@s3cret@{place}", "%40"),
        ("postgresql://opmatrix:s3cret/lab", "a URL like"),
        ("host=127.0.0.1 password=s3cret", "a URL like"),
    ],
)
def test_no_error_shows_a_password(postgres, spelling, reason):
    with pytest.raises(UsageError, match=reason) as caught:
        Database(spelling.format(place=postgres.url.partition("@")[2]))
    assert "s3cret" not in str(caught.value)
    assert caught.value.__cause__ is None


@pytest.mark.sweep
def test_several_services_can_start_and_migrate_at_once(location, tmp_path):
    words = ["serve", "--port", 0, "--database", location]
    with (
        Command(tmp_path, *words) as a,
        Command(tmp_path, *words) as b,
        Command(tmp_path, *words) as c,
    ):
        assert len({service.url() for service in (a, b, c)}) == 3


@SQLITE_IN_SWEEP
def test_migrations_can_race(location):
    # Alembic keeps its state in module globals, so a race needs processes: these are forked
    # from an interpreter that has already imported everything, and so start together.
    code = (
        "import os, sys; from opmatrix.service.database import Database\n"
        "children = [os.fork() or (Database(sys.argv[1]), os._exit(0)) for _ in range(4)]\n"
        "sys.exit(any([os.waitpid(child, 0)[1] for child in children]))"
    )
    done = subprocess.run([sys.executable, "-c", code, location], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@SQLITE_IN_SWEEP
def test_overlapping_runs_on_two_services_neither_deadlock_nor_lose_a_cell(api, twin):
    def work(worker):
        while lease := worker.lease():
            worker.deliver(lease, status=statuses[lease.run]).raise_for_status()
            worker.heartbeat(lease)

    with ThreadPoolExecutor(6) as pool:
        hire = [(each, str(n)) for n, each in enumerate((api, twin) * 3)]
        fleet = list(pool.map(lambda h: ScriptedWorker(h[0], labels={"n": h[1]}), hire))
        ask = {"ops": ["exp*"], "dtypes": ["float32"]}
        run_ids = list(pool.map(lambda h: h[0].start_run(worker_labels={"n": h[1]}, **ask), hire))
        distinct = ("pass", "fail", "crash", "timeout", "flaky", "fallback")
        statuses = dict(zip(run_ids, distinct, strict=True))
        list(pool.map(work, fleet))
    newest = max(map(api.run, run_ids), key=lambda run: run["started"])["id"]
    [(state, total)] = {(run["state"], run["completed"]) for run in map(api.run, run_ids)}
    assert (state, api.columns()["jax-cpu"]["counts"]) == ("done", {statuses[newest]: total})


def test_every_process_reports_the_same_lab_and_its_own_requests(api, twin):
    def scrape(service):
        families = text_string_to_metric_families(service.get(service.root + "/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        found = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
        own = {series: found.pop(series) for series in list(found) if "_request_" in series[0]}
        return found, own

    device = 'a "quoted" \\ name'
    worker = ScriptedWorker(api, device=device)
    api.start_run(ops=["exp", "add", "mul"])
    worker.deliver(worker.lease(), status="fail")
    worker.lease()
    (lab, own), (twins_lab, twins_own) = scrape(api), scrape(twin)
    assert lab == twins_lab
    assert own != twins_own
    assert lab["opmatrix_runs", "running"] == lab["opmatrix_workers", "online"] == 1
    assert lab["opmatrix_shards", "jax-cpu", "queued"] == 1
    assert lab["opmatrix_cells", "jax-cpu", device, "standard", "fail"] == 1
    assert any("deliver" in series for series in own)
    assert worker.key not in str(own)
    assert all(f"`{name}`" in DOCS for name, *_ in lab)


def test_logs_name_the_run_and_the_shard(api, caplog):
    caplog.set_level(logging.DEBUG, "opmatrix.service")
    run_id = api.start_run()
    worker = ScriptedWorker(api)
    worker.deliver(lease := worker.lease())
    place = f"run {run_id}, shard {lease.claim.shard}"
    assert f"{place}: attempt 1" in caplog.text and f"{place}: done" in caplog.text


def test_pruning_keeps_the_matrix_and_the_runs_that_it_shows(api):
    worker = ScriptedWorker(api)
    errors = Errors(ulps={0: 1}, magnitude_of="input", bands=[])
    ids = []
    for ops, plot in ((["exp"], errors), (["exp", "add"], None), (["exp"], None), (["exp"], None)):
        ids.append(api.start_run(ops=ops))
        worker.drain(errors=plot)
    superseded, partly_shown, recent, shown = ids
    waiting = api.start_run()
    long_ago = tables.now() - timedelta(days=31)
    with api.database.writing() as db:
        old = update(tables.runs).where(tables.runs.c.id != recent)
        db.execute(old.values(created=long_ago, finished=long_ago))
        db.execute(update(tables.workers).values(last_seen=long_ago))
    before = api.columns()

    with running_service(api.location, keep=timedelta(days=30)):
        eventually(lambda: api.get(f"/runs/{superseded}").status_code == 404)
    assert [run["id"] for run in api.read("/runs")["runs"]] == [
        waiting,
        shown,
        recent,
        partly_shown,
    ]
    assert (api.columns(), len(api.results(partly_shown))) == (before, 2)
    with api.database.reading() as db:
        assert db.scalar(select(func.count()).select_from(tables.workers)) == 0


def test_the_documented_backup_restores_a_run_that_is_under_way(api, kind, location, tmp_path):
    worker = ScriptedWorker(api)
    run_id = api.start_run(ops=["exp", "add"])
    worker.deliver(worker.lease(), status="fail", cause="a NUL \0")
    [commands] = [block for block in DOCS.split("```") if f"# {kind}\n" in block.lower()]
    path = [Path(sys.executable).parent, Path(program("pg_dump")).parent, os.environ["PATH"]]
    settings = {"OLD": api.location, "NEW": location, "PATH": ":".join(map(str, path))}
    script = commands.removeprefix("sh")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=settings, check=True)
    with running_service(location) as restored:
        assert restored.results(run_id) == api.results(run_id)
        worker.api = restored
        worker.drain()
        assert len(restored.finished(run_id)) == 2
        assert restored.start_run() == run_id + 1


def test_the_reference_shows_every_route_and_needs_nothing_from_elsewhere(services):
    api = services("sqlite")
    document, page = api.read("/openapi.json"), api.page("/docs").text
    assert all(path in page for path in document["paths"])
    assert not re.search("<script|<style|style=", page)
    for address in set(re.findall('(?:href|src)="([^"]*)"', page)):
        if address.startswith("#"):
            assert f'id="{address[1:]}"' in page
        else:
            assert re.match("/(?!/)", address) and api.page(address).status_code == 200
    assert "HTTPValidationError" not in document["components"]["schemas"]
