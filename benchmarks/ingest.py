"""How fast the service takes results from many workers, beside a bare FastAPI route.

    python benchmarks/ingest.py [--workers 200] [--databases sqlite postgresql] [--ops LIST]

The simulated workers post real results under the names of the cells that they lease. The bare route
parses the same bodies and makes one bulk insert for each, with no token, lease, count or matrix.
The two take turns, and the service's time includes its leases and heartbeats. Exits with 1 if a
request fails, a row is not stored exactly once, or the service is less than half as fast.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil
import sqlalchemy as sa
from fastapi import FastAPI

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from opmatrix.opdb.protocol import API, Delivery  # noqa: E402
from opmatrix.opdb.records import Settings, Shard  # noqa: E402
from opmatrix.opdb.selection import select  # noqa: E402
from opmatrix.runners.lane import Lane  # noqa: E402
from opmatrix.service import tables  # noqa: E402
from opmatrix.service.database import Database  # noqa: E402
from opmatrix.service.results import pack  # noqa: E402
from opmatrix.service.server import LOOPBACK, listen, serving, url_of  # noqa: E402
from opmatrix.service.tokens import create_token  # noqa: E402
from support.postgres import Postgres  # noqa: E402
from support.service import Api, Command, registration  # noqa: E402

BACKEND = "jax-cpu"
FAILING_SHARE = 20  # one cell in this many
BEAT_SECONDS = 5
TARGET = 0.5
IDENTITY = {"op", "dtype", "check", "backend"}

BARE = sa.Table(
    "bare",
    sa.MetaData(),
    sa.Column("shard", sa.Integer, primary_key=True),
    sa.Column("place", sa.Integer, primary_key=True),
    *(sa.Column(c.name, c.type) for c in tables.results.c if not c.primary_key),
    sa.Column("errors", sa.LargeBinary),
)


def serve_bare(location):
    database, app = Database(location), FastAPI()
    BARE.create(database.engine)

    @app.post(API + "/bare")
    def insert(delivery: Delivery) -> None:
        rows = [
            pack(result)._asdict() | {"shard": delivery.claim.shard, "place": place}
            for place, result in enumerate(delivery.results)
        ]
        with database.writing() as db:
            db.execute(sa.insert(BARE), rows)

    with listen(LOOPBACK, 0) as listener, serving(app, listener):
        print(url_of(listener), flush=True)
        sys.stdin.read()


class Bodies:
    """Deliveries, put together as text so that making the load costs little."""

    def __init__(self):
        def real(spec, op, check):
            shard = Shard(cells=select(op, "float32", check), settings=Settings())
            [result] = lane.run(shard, spec)
            return result.model_dump_json(exclude={*IDENTITY, "rechecked_case_ids"})[1:]

        with Lane() as lane:
            self._plotted = real("numpy", "exp", "values")
            self._plain = real("numpy", "exp", "layout")
            self._failing = real(str(ROOT / "examples/my_kernels.py"), "log1p", "extremes")
        self._made = 0

    def of(self, lease):
        results = []
        rechecked = list(dict.fromkeys(lease["shard"]["recheck_case_ids"]))
        for cell in lease["shard"]["cells"]:
            self._made += 1
            rest = self._plotted if cell["check"] in ("values", "extremes") else self._plain
            rest = rest if self._made % FAILING_SHARE else self._failing
            fields = cell | {"backend": BACKEND, "rechecked_case_ids": rechecked}
            results.append(f"{json.dumps(fields)[:-1]},{rest}")
        return f'{{"claim":{json.dumps(lease["claim"])},"results":[{",".join(results)}]}}'.encode()


class Connection:
    """HTTP/1.1 with keep-alive. A full client would cost more than the server that it measures."""

    def __init__(self, url, token, statuses):
        self._port, self._token, self._statuses = int(url.rpartition(":")[2]), token, statuses
        self._streams = None

    async def post(self, path, body):
        reader, writer = self._streams = self._streams or await asyncio.open_connection(
            LOOPBACK, self._port
        )
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        writer.write(
            f"POST {API}{path} HTTP/1.1\r\nHost: {LOOPBACK}\r\nContent-Type: application/json\r\n"
            f"Authorization: Bearer {self._token}\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            + body
        )
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        answer = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        status = int(head.split()[1])
        self._statuses[status] += 1
        return json.loads(answer) if status < 300 else None

    def close(self):
        if self._streams:
            self._streams[1].close()
        self._streams = None


class SimulatedWorker:
    def __init__(self, service, bare, bodies):
        self._service, self._bare, self._bodies = service, bare, bodies
        self._delivered = []

    async def register(self):
        body = registration(BACKEND).model_dump(mode="json")
        self._route = f"/workers/{(await self._service.post('/workers', body))['key']}"
        self._service.close()

    async def work(self):
        beaten = time.monotonic()
        while lease := await self._service.post(f"{self._route}/lease", {"backends": [BACKEND]}):
            if time.monotonic() - beaten > BEAT_SECONDS:
                await self._service.post(f"{self._route}/heartbeat", {"held": [lease["claim"]]})
                beaten = time.monotonic()
            self._delivered.append(self._bodies.of(lease))
            await self._service.post(f"{self._route}/results", self._delivered[-1])
        self._service.close()

    async def repeat_to_bare(self):
        while self._delivered:
            await self._bare.post("/bare", self._delivered.pop(0))
        self._bare.close()


def cpu_seconds(pids):
    roots = [psutil.Process(pid) for pid in pids]
    family = [process for root in roots for process in (root, *root.children(recursive=True))]
    return sum(sum(process.cpu_times()[:4]) for process in family)


async def timed(pids, jobs):
    """Seconds on the clock, and of the servers' CPU time."""
    wall, cpu = time.monotonic(), cpu_seconds(pids)
    await asyncio.gather(*jobs)
    return time.monotonic() - wall, cpu_seconds(pids) - cpu


@contextmanager
def bare_server(location):
    words = [sys.executable, __file__, "--bare", location]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as bare:
        yield bare.pid, bare.stdout.readline().strip()


async def measure(kind, options, bodies, stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    locations, pids = [str(folder / "service.db"), str(folder / "bare.db")], []
    if kind == "postgresql":
        postgres = stack.enter_context(Postgres(durable=True))
        locations, pids = [postgres.url, postgres.new_database()], [postgres.process.pid]
    with Database(locations[0]) as database, database.writing() as db:
        token = create_token(db, "benchmark", "admin")
    words = ["serve", "--database", locations[0], "--port", 0, "--lease", 120]
    service = stack.enter_context(Command(folder, *words))
    api = stack.enter_context(Api(service.url(), token))
    bare_pid, bare_url = stack.enter_context(bare_server(locations[1]))
    pids += [service.process.pid, bare_pid]

    statuses, runs, ours, bare = Counter(), [], [], []
    workers = [
        SimulatedWorker(*(Connection(url, token, statuses) for url in (api.root, bare_url)), bodies)
        for _ in range(options.workers)
    ]
    await asyncio.gather(*(worker.register() for worker in workers))
    for _ in range(options.rounds):
        runs.append(api.start_run([BACKEND], ops=options.ops, dtypes=[], checks=[]))
        ours.append(await timed(pids, (worker.work() for worker in workers)))
        bare.append(await timed(pids, (worker.repeat_to_bare() for worker in workers)))

    rows = api.run(runs[0])["total"]
    failed = sum(count for status, count in statuses.items() if status >= 300)
    print(f"{kind}: {rows:,} rows a round, {statuses.total():,} requests, {failed} failed")
    ratios = []
    for place, unit in enumerate(("second", "CPU second")):
        rates = [[rows / taken[place] for taken in side] for side in (ours, bare)]
        ratios.append(median(rates[0]) / median(rates[1]))
        shown = (" ".join(f"{rate:6,.0f}" for rate in side) for side in rates)
        print("  rows a {:10}  service {}  bare {}".format(unit, *shown), end="")
        print(f"  ratio of medians {ratios[-1]:.2f}", flush=True)
    stored = {row_count(locations[0], tables.results), row_count(locations[1], BARE)}
    done = all(api.run(run)["state"] == "done" for run in runs)
    if not done or stored != {len(runs) * rows}:
        sys.exit("a row was not stored exactly once")
    return not failed and ratios[0] >= TARGET


def row_count(location, table):
    with Database(location) as database, database.reading() as db:
        return db.scalar(sa.select(sa.func.count()).select_from(table))


def main():
    kinds = ["sqlite", "postgresql"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--databases", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--ops", nargs="+", default=[], help="by default, all")
    parser.add_argument("--bare", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.bare:
        return serve_bare(options.bare)
    bodies, met = Bodies(), True
    for kind in options.databases:
        with ExitStack() as stack:
            met &= asyncio.run(measure(kind, options, bodies, stack))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
