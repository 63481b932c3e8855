"""A worker with real kernels, against a mock service or a real one behind a faulty proxy."""

import logging
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from opmatrix.cli.options import labels_from
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import Claim, Delivery
from opmatrix.opdb.records import CellResult
from opmatrix.runners import worker as worker_module
from opmatrix.runners import worker_client
from opmatrix.runners.connection import server_url
from opmatrix.runners.pool import Pool
from opmatrix.runners.spool import KEPT_SECONDS, Parcel, Spool
from opmatrix.runners.survey import survey
from opmatrix.runners.worker import Worker
from opmatrix.runners.worker_client import Client
from support.cli import still_running, write_backend
from support.fleet import BAD_GATEWAY, relaying, unsent
from support.service import PATIENCE, Command, eventually, running_service


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(worker_client, "FIRST_PAUSE", 0.001)


@contextmanager
def working(url, pool, spec, folder):
    """A worker in a thread, which leaving the block drains. Yields the future of its end."""
    client = Client(server_url(url), None, survey(pool, [spec], optional=False))
    worker = Worker(client, pool, Spool(folder, url))
    with ThreadPoolExecutor() as threads:
        ended = threads.submit(worker.run)
        ended.drain = worker.drain
        try:
            yield ended
        finally:
            worker.drain()


@contextmanager
def mock_service(*leases, key="k"):
    """It hands out `leases`, each some fields of a lease and of its one cell."""
    waiting = list(enumerate(leases, 1))

    def lease(_):
        if not waiting:
            return 200, None
        number, fields = waiting.pop(0)
        cell = {"op": "neg", "dtype": "float32", "check": "values"} | fields
        shard = {"cells": [cell], "settings": {}} | fields
        usual = {"claim": {"shard": number, "attempt": 1}, "run": 7, "backend": "gated"}
        return 200, usual | {"shard": shard} | fields

    with relaying() as mock:
        mock.rules = {
            "workers": lambda _: (201, {"worker": 1, "key": key, "lease_seconds": 1}),
            "lease": lease,
            "heartbeat": lambda _: (200, {"lost": []}),
            "results": lambda _: (200, {"stored": True}),
            "*": lambda _: (200, None),
        }
        yield mock


def parcel(shard=1, cause=None):
    result = CellResult(
        op="neg", dtype="float32", check="values", backend="gated", status="fail", cause=cause
    )
    delivery = Delivery(claim=Claim(shard=shard, attempt=1), results=[result])
    return Parcel(key=f"old-{shard}", run=7, delivery=delivery)


@pytest.mark.usefixtures("impatient")
def test_a_worker_outlasts_a_proxy_with_no_service_behind_it(tmp_path, pool, gates, caplog):
    caplog.set_level(logging.INFO, "opmatrix")
    with running_service(tmp_path / "service.db") as api, relaying(api.root) as proxy:
        proxy.rules = {"*": lambda _: BAD_GATEWAY}
        with working(proxy.url, pool, gates.spec, tmp_path) as ended:
            eventually(lambda: len(proxy.seen["workers"]) > 2)
            answers = [BAD_GATEWAY, (404, b"no route"), (503, b"")]
            proxy.rules = {"results": lambda p: answers.pop() if answers else proxy.forward(p)}
            eventually(lambda: api.read("/workers")["workers"])
            [result] = api.finished(api.start_run(["gated"], ops=["neg"]))
        ended.result()
    assert (result["status"], len(proxy.seen["results"]), unsent(tmp_path)) == ("pass", 4, [])
    assert "run 1, shard 1: delivered" in caplog.text


def test_pauses_grow_to_a_limit_and_differ_between_workers(pool, gates):
    class Clock(threading.Event):
        def wait(self, seconds):
            pauses.append(seconds)
            if len(pauses) % 10 == 0:
                self.set()

    pauses = []
    with mock_service() as mock:
        mock.rules["workers"] = lambda _: BAD_GATEWAY
        for _ in range(2):
            client = Client(server_url(mock.url), None, survey(pool, [gates.spec], optional=False))
            client.stopping = Clock()
            with pytest.raises(worker_client.Stopped):
                client.admission()
            client.close()
    assert pauses[:6] == sorted(pauses[:6])
    assert all(5 <= pause <= 10 for pause in pauses[6:10])
    assert len(set(pauses)) == 20


def test_results_are_delivered_after_a_restart(tmp_path, pool, gates, monkeypatch):
    monkeypatch.setattr(worker_module, "PARTING_SECONDS", 0.1)
    with running_service(tmp_path / "service.db") as api, relaying(api.root) as proxy:
        proxy.rules = dict.fromkeys(["results", "leave"], lambda _: BAD_GATEWAY)
        with working(proxy.url, pool, gates.spec, tmp_path):
            eventually(lambda: api.read("/workers")["workers"])
            run_id = api.start_run(["gated"], ops=["round"])
            eventually(lambda: proxy.seen["results"])
        assert (len(unsent(tmp_path)), api.results(run_id)) == (1, [])

        proxy.rules = {"lease": lambda _: (200, None)}  # so that nothing is computed again
        with working(proxy.url, pool, gates.spec, tmp_path):
            assert [result["status"] for result in api.finished(run_id)] == ["fail"]
            eventually(lambda: not unsent(tmp_path))


def test_what_is_on_disk_is_dropped_only_when_it_is_of_no_use(tmp_path, pool, gates):
    with mock_service() as mock:
        spool = Spool(tmp_path, mock.url)
        statuses = {1: 200, 2: 409, 3: 410, 4: 403}
        paths = {shard: spool.keep(parcel(shard)) for shard in (*statuses, 5, 6, 7)}
        paths[5].write_bytes(paths[5].read_bytes()[:50])
        drafts = [paths[n].rename(paths[n].with_suffix(".draft")) for n in (6, 7)]
        os.utime(drafts[1], (0, drafts[1].stat().st_mtime - KEPT_SECONDS - 1))
        foreign = Spool(tmp_path, "http://another").keep(parcel(8))
        mock.rules["results"] = lambda p: (statuses[p.json["claim"]["shard"]], {"stored": True})
        with working(mock.url, pool, gates.spec, tmp_path):
            eventually(lambda: mock.seen["lease"])
    assert sorted(post.path.split("/")[-2] for post in mock.seen["results"]) == [
        f"old-{shard}" for shard in statuses
    ]
    assert unsent(tmp_path) == sorted([paths[4], drafts[0], foreign])
    assert paths[4].stat().st_mode & 0o077 == 0


def test_two_workers_can_share_a_folder(tmp_path):
    first, second = Spool(tmp_path, "lab"), Spool(tmp_path, "lab")
    assert first.keep(parcel()) != second.keep(parcel())
    reading = first.left_over()
    next(reading)
    for path, found in second.left_over():
        assert found == parcel()
        second.discard(path)
    assert list(reading) == []


def test_a_write_that_runs_out_of_room_leaves_nothing(tmp_path):
    spool, limits = Spool(tmp_path, "lab"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            spool.keep(parcel(cause="x" * 20_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert unsent(tmp_path) == []


def test_results_that_cannot_be_written_are_still_delivered(tmp_path, pool, gates, caplog):
    gates.shut("neg")
    with mock_service({}) as mock, working(mock.url, pool, gates.spec, tmp_path / "data"):
        gates.waiter("neg")
        (tmp_path / "data").rename(tmp_path / "elsewhere")
        gates.open("neg")
        eventually(lambda: mock.seen["results"])
    assert "run 7, shard 1: results are in memory only" in caplog.text


@pytest.mark.usefixtures("impatient")
def test_a_delivery_that_the_service_cannot_store_becomes_a_fault(tmp_path, pool, gates):
    with mock_service({}) as mock:
        mock.rules["results"] = lambda _: (500, {"detail": "a bug"})
        with working(mock.url, pool, gates.spec, tmp_path):
            [fault] = eventually(lambda: mock.seen["fault"])
    assert "a bug" in fault.json["reason"]
    assert unsent(tmp_path) == []


def test_nothing_that_the_service_sends_is_loaded_or_opened(tmp_path, pool, gates):
    mark = tmp_path / "loaded"
    bait = write_backend(tmp_path / "bait.py", f"open({str(mark)!r}, 'w')", name="gated")
    os.mkfifo(pipe := tmp_path / "pipe.py")  # whoever opens it hangs
    leases = [
        *({"backend": name} for name in (bait, str(pipe), "numpy")),
        *({"op": name, "dtype": name} for name in (bait, str(pipe), "os.system")),
        {"dtype": bait},
        dict.fromkeys(["spec", "path", "backends", "scheduler", "data"], bait),
    ]
    with (
        mock_service(*leases, key="../../outside") as mock,
        working(mock.url, pool, gates.spec, tmp_path / "a" / "b" / "data"),
    ):
        eventually(lambda: len(mock.seen["fault"] + mock.seen["results"]) == len(leases))
    assert all("this worker does not" in post.json["reason"] for post in mock.seen["fault"])
    assert [post.json["results"][0]["status"] for post in mock.seen["results"]] == ["pass"]
    assert not mark.exists()
    assert not list(tmp_path.rglob("*outside*"))
    assert mock.seen["lease"][0].path == "/api/v1/workers/..%2F..%2Foutside/lease"


def test_a_cancelled_shard_is_stopped_in_mid_call(tmp_path, pool, gates):
    gates.shut("abs")
    with (
        running_service(tmp_path / "service.db", lease_seconds=2) as api,
        working(api.root, pool, gates.spec, tmp_path),
    ):
        eventually(lambda: api.read("/workers")["workers"])
        cancelled = api.start_run(["gated"], ops=["abs"])
        kernel = gates.waiter("abs")
        api.post(f"/runs/{cancelled}/cancel").raise_for_status()
        [result] = api.finished(api.start_run(["gated"], ops=["neg"]))
        assert (result["status"], api.results(cancelled)) == ("pass", [])
    assert still_running([kernel]) == []


def test_a_backend_that_is_no_longer_the_registered_one_gives_no_results(tmp_path, pool, gates):
    class Upgraded(Pool):
        def probe(self, specs):
            [target] = pool.probe(specs).values()
            self._lanes, self._stamps = pool._lanes, pool._stamps
            self._reload_lanes = pool._reload_lanes
            self._probed = {specs[0]: target.model_copy(update={"revision": "older"})}
            return self._probed

    with mock_service({}, {}) as mock, working(mock.url, Upgraded(1), gates.spec, tmp_path) as end:
        [update] = eventually(lambda: mock.seen["offers"])
    end.result(PATIENCE)
    assert [post.json["reason"][-16:] for post in mock.seen["fault"]] == ["instead of older"]
    assert (mock.seen["results"], update.json["offers"]) == ([], [])
    assert "operator database has changed" in update.json["unavailable"]["gated"]


def test_a_drain_finishes_what_is_held_and_takes_no_more(tmp_path, pool, gates, caplog):
    caplog.set_level(logging.INFO, "opmatrix")
    gates.shut("abs")
    with (
        mock_service({"op": "abs"}, {}) as mock,
        working(mock.url, pool, gates.spec, tmp_path) as end,
    ):
        gates.waiter("abs")
        end.drain()
        eventually(lambda: "draining" in caplog.text)
        beats = len(mock.seen["heartbeat"])
        eventually(lambda: len(mock.seen["heartbeat"]) > beats + 1)
        assert mock.seen["heartbeat"][-1].json["held"] == [{"shard": 1, "attempt": 1}]
        gates.open("abs")
        end.result(PATIENCE)
    assert [len(mock.seen[action]) for action in ("lease", "results", "leave")] == [1, 1, 1]


def test_sigterm_drains_and_a_second_hands_back(tmp_path, gates):
    gates.shut("abs")
    with running_service(tmp_path / "service.db") as api:
        words = ["worker", "--server", api.root, "--data", ".", "--jobs", 1, *gates.options]
        with Command(tmp_path, *words, "--label", "Rack=7", "--label", "night") as worker:
            worker.says("registered")
            api.start_run(["gated"], ops=["abs"], worker_labels={"rack": "7"})
            kernel = gates.waiter("abs")
            worker.process.terminate()
            worker.says("draining")
            [listed] = api.read("/workers")["workers"]
            assert (listed["labels"], len(listed["shards"])) == ({"Rack": "7", "night": ""}, 1)
            assert listed["hardware"]["cpu"] == listed["targets"][0]["device"]
            assert worker.stop(signal.SIGTERM) == 0
        assert "run 1, shard 1: handed back" in worker.output
        assert still_running([kernel]) == []
        [listed] = api.read("/workers")["workers"]
        assert (listed["online"], listed["shards"]) == (False, [])


def test_a_refused_token_ends_the_worker(tmp_path, pool, gates):
    with (
        running_service(tmp_path / "service.db", local=False) as api,
        working(api.root, pool, gates.spec, tmp_path) as ended,
    ):
        assert "OPMATRIX_TOKEN" in str(ended.exception(PATIENCE))


@pytest.mark.parametrize("typed", ["lab:8000", " http://lab:8000/", "http://lab:8000/api/v1/"])
def test_a_server_may_be_spelled_loosely(typed):
    assert str(server_url(typed)) == "http://lab:8000"


@pytest.mark.parametrize("typed", ["", "ftp://lab", "lab:port", "lab:99999", "http://\0"])
def test_a_server_that_is_no_url_is_refused(typed):
    with pytest.raises(UsageError, match="--server takes a URL"):
        server_url(typed)


def test_labels_may_be_typed_loosely():
    typed = [" rack = 7 ", "RACK=7", "night", "flags=-O2=x"]
    assert labels_from(typed) == {"rack": "7", "night": "", "flags": "-O2=x"}


@pytest.mark.parametrize(
    "typed", [[""], ["=7"], ["a\nb"], ["a=" + "b" * 201], ["a=1", "A=2"], list(map(str, range(33)))]
)
def test_bad_labels_are_refused(typed):
    with pytest.raises(UsageError, match="label"):
        labels_from(typed)
