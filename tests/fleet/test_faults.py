"""One run, during which everything that can fail does."""

import json
import signal
import threading
from collections import Counter
from contextlib import ExitStack

import httpx
from sqlalchemy import select

from opmatrix.service import tables
from opmatrix.service.database import Database
from opmatrix.service.tokens import create_token
from support.fleet import OPS, relaying, unsent, verdicts
from support.postgres import Postgres
from support.service import PATIENCE, Api, Command, eventually


class Mischief:
    """A proxy's rules. Every delivery is repeated, and the first of two operators is delayed."""

    def __init__(self, proxy):
        self.proxy = proxy
        self.answers = []  # to deliveries: the shard, the status, and whether it was stored
        self.delayed = {}
        self.orphans = []  # leases that no worker heard of
        self.leasing = True
        self.over = threading.Event()
        proxy.rules = {"results": self.results, "lease": self.lease}

    def results(self, post):
        op = post.json["results"][0]["op"]
        if op in ("abs", "neg") and self.delayed.setdefault(op, post) is post:
            if op == "abs":  # the worker goes on, so this arrives after the shard's next attempt
                return 200, {"stored": True}
            self.over.wait(PATIENCE)  # the worker waits, and is killed
            return 502, b""
        self.deliver(post)
        return self.deliver(post)

    def deliver(self, post):
        status, body = self.proxy.forward(post)
        stored = status == 200 and json.loads(body)["stored"]
        self.answers.append((post.json["claim"]["shard"], status, stored))
        return status, body

    def lease(self, post):
        if not self.leasing:
            return 200, None
        status, body = self.proxy.forward(post)
        lease = status == 200 and json.loads(body)
        if lease and lease["shard"]["cells"][0]["op"] == "floor" and not self.orphans:
            self.orphans.append(lease["claim"]["shard"])
            return self.proxy.forward(post)
        return status, body


def test_every_cell_is_stored_once_whatever_fails(tmp_path, gates, undisturbed):
    with ExitStack() as stack:
        postgres = stack.enter_context(Postgres())
        database = stack.enter_context(Database(postgres.url))
        with database.writing() as db:
            tokens = {role: create_token(db, role, role) for role in ("user", "worker")}

        def rows(table):
            with database.reading() as db:
                return db.execute(select(table)).all()

        def assert_mid_run():
            assert 0 < len(rows(tables.results)) < len(undisturbed)

        def start_service(port):
            words = ["serve", "--database", postgres.url, "--lease", 4, "--port", port]
            return stack.enter_context(Command(tmp_path, *words))

        def start_worker():
            words = ["worker", "--server", proxy.url, "--data", "data", "--jobs", 1, *gates.options]
            return stack.enter_context(Command(tmp_path, *words, OPMATRIX_TOKEN=tokens["worker"]))

        proxy = stack.enter_context(relaying())
        mischief = Mischief(proxy)
        stack.callback(mischief.over.set)
        gates.shut("round", "sqrt", "square")
        service, doomed = start_service(0), [start_worker(), start_worker()]
        stack.callback(gates.open, *OPS)
        api = stack.enter_context(Api(service.url(), tokens["user"]))
        proxy.upstream = api.root
        for worker in doomed:
            worker.says("registered")
        run_id = api.start_run(["gated"], ops=OPS, dtypes=["float32", "float64"])

        # One worker dies in a kernel, and the other with its results on the way.
        gates.waiter("round")
        eventually(lambda: len(mischief.delayed) == 2 and len(unsent(tmp_path / "data")) == 1)
        assert_mid_run()
        assert [worker.stop(signal.SIGKILL) for worker in doomed] == [-signal.SIGKILL] * 2
        gates.open("round")
        mischief.leasing = False
        survivor = start_worker()
        survivor.says("delivered the results kept on disk")
        eventually(lambda: all(shard.state != "leased" for shard in rows(tables.shards)))
        mischief.leasing = True

        gates.waiter("sqrt")
        assert mischief.deliver(mischief.delayed["abs"])[0] == 409
        assert json.loads(mischief.deliver(mischief.delayed["neg"])[1]) == {"stored": False}

        assert_mid_run()
        assert service.stop(signal.SIGKILL) == -signal.SIGKILL
        gates.open("sqrt")
        eventually(lambda: mischief.answers[-1][1] == 502)
        assert len(unsent(tmp_path / "data")) == 1
        service = start_service(httpx.URL(api.root).port)

        gates.waiter("square")
        assert_mid_run()
        postgres.stop()
        gates.open("square")
        eventually(lambda: mischief.answers[-1][1] == 503)
        postgres.start()
        assert "automatic recovery" in (postgres.folder / "log").read_text()

        eventually(lambda: api.get(f"/runs/{run_id}").json().get("state") == "done")
        assert verdicts(api.results(run_id)) == undisturbed
        assert len(rows(tables.results)) == len(undisturbed)
        assert api.run(run_id)["counts"] == Counter(result["status"] for result in undisturbed)
        assert (survivor.stop(), unsent(tmp_path / "data")) == (0, [])

        shards = rows(tables.shards)
        stored = Counter(shard for shard, _, stored in mischief.answers if stored)
        assert stored == {shard.id: 1 for shard in shards}
        reissued = {shard.id for shard in shards if shard.attempt > 1}
        assert len(reissued) >= 3  # of the late delivery, the killed kernel and the orphan
        assert mischief.orphans[0] in reissued
