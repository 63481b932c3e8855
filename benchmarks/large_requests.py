"""Do the largest requests hold up others, and how much memory do they take?

    python benchmarks/large_requests.py [--postgres]

Starts a run of every cell on 8 targets, uploads two reports of as many results that differ in each,
compares them and downloads one. Each request goes to a new service process, so that the peak memory
is its own. One client reads and a worker beats meanwhile.
Exits with 1 if the service grows past 500 MiB.
"""

import argparse
import gzip
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from opmatrix.opdb.records import Band, CellResult, Errors, Report, Settings, Target
from opmatrix.opdb.revision import revision
from opmatrix.opdb.selection import select
from opmatrix.service.database import Database
from opmatrix.service.interning import intern_environment
from opmatrix.service.tables import now
from opmatrix.service.tokens import create_token
from support.failures import build_failure, build_kind
from support.postgres import Postgres
from support.service import Api, Command, ScriptedWorker, peak_memory

BACKENDS = [f"backend-{number}" for number in range(8)]


def full_report(budget_used):
    """About 1 KB a result: a fifth have `errors`, and a twentieth fail in 20 cases."""
    lines = []
    for number, cell in enumerate(select()):
        outcome = {"status": "pass", "cases": 40, "worst_ulp": number / 7e3, "kernel_seconds": 0.01}
        outcome["budget_used"] = budget_used
        if number % 5 == 0:
            bands = [
                Band(low=k, high=k + 1, worst_ulp=number / (k + 7), allowed_ulp=k / 3)
                for k in range(30)
            ]
            outcome["errors"] = Errors(ulps={0: number}, magnitude_of="input", bands=bands)
        if number % 20 == 1:
            prefix = f"v1/{cell.op}/{cell.dtype}/{cell.check}"
            outcome |= build_failure(build_kind(*(f"{prefix}/ordinary:{n}/0" for n in range(20))))
        lines.append(CellResult(**dict(cell), backend="BACKEND", **outcome).model_dump_json())
    column = ",".join(lines)
    targets = [Target(backend=name, device="CPU", revision=revision()) for name in BACKENDS]
    head = Report(
        started=now(),
        finished=now(),
        complete=True,
        settings=Settings(),
        targets=targets,
        results=[],
    )
    results = ",".join(column.replace("BACKEND", name) for name in BACKENDS)
    text = json.dumps(head.model_dump(mode="json")).replace(
        '"results": []', f'"results": [{results}]'
    )
    print(f"the report has {len(lines) * len(BACKENDS):,} results in {len(text) / 2**20:.0f} MiB")
    return gzip.compress(text.encode(), 1)


def beside(large, small):
    """Run `large` once, and each of `small` over and over until it ends."""

    def longest_wait(request):
        longest = 0
        while not (longest and under_way.done()):
            began = time.perf_counter()
            request()
            longest = max(longest, time.perf_counter() - began)
            time.sleep(0.1)
        return longest

    with ThreadPoolExecutor() as pool:
        began = time.perf_counter()
        under_way = pool.submit(large)
        waits = pool.map(longest_wait, small.values())
        under_way.result().raise_for_status()
        took = time.perf_counter() - began
        beside_it = (f"{kind} {wait:.2f} s" for kind, wait in zip(small, waits, strict=True))
        return f"{took:.1f} s; beside it, the longest {', '.join(beside_it)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite")
    parser.add_argument("--exports", nargs="+", default=["json", "csv", "xml", "md", "html"])
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        location = f"{folder}/lab.db"
        if options.postgres:
            location = stack.enter_context(Postgres(durable=True)).url
        with Database(location) as database, database.writing() as db:
            token = create_token(db, "benchmark", "admin")
            for name in BACKENDS:  # a run can name only backends that have been offered
                intern_environment(db, Target(backend=name, device="CPU", revision=revision()))
        gzipped = {"Content-Encoding": "gzip"}
        requests = {
            "run": ("POST", "/runs", {"json": {"backends": BACKENDS}}),
            "first upload": (
                "POST",
                "/reports",
                {"content": full_report(0.25), "headers": gzipped},
            ),
            "second upload": (
                "POST",
                "/reports",
                {"content": full_report(0.26), "headers": gzipped},
            ),
            "diff": ("GET", "/diff?base=2&head=3", {}),
            **{form: ("GET", f"/runs/3/report.{form}", {}) for form in options.exports},
        }
        peaks = []
        for name, (method, path, arguments) in requests.items():
            words = ["serve", "--port", 0]
            with (
                Command(folder, *words, OPMATRIX_DATABASE=location) as service,
                Api(service.url(), token) as api,
            ):
                process, worker = psutil.Process(service.process.pid), ScriptedWorker(api, "other")
                small = {"read": partial(api.read, "/workers"), "heartbeat": worker.heartbeat}
                cpu, idle = sum(process.cpu_times()[:2]), peak_memory(process.pid)
                waits = beside(partial(api.request, method, path, timeout=None, **arguments), small)
                cpu = sum(process.cpu_times()[:2]) - cpu
                peaks.append(peak_memory(process.pid))
            memory = f"peak {peaks[-1]:.0f} MiB (idle {idle:.0f})"
            print(f"{name:13} {cpu:4.1f} s of CPU, {memory}, {waits}", flush=True)
    return 0 if max(peaks) < 500 else 1


if __name__ == "__main__":
    sys.exit(main())
