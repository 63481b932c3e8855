"""Do the matrix, a diff and a cell's history cost the same at 4 million results as at 400,000?

    python benchmarks/long_history.py [--postgres]

Fills two databases by bulk SQL, starts `opmatrix serve` on each, and asks them in turn. Exits with
1 if a query takes over 1.5 times as long on the larger, or a service grows past 500 MiB.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path

import psutil
from sqlalchemy import case, false, func, insert, literal, select

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from opmatrix.opdb.records import CellResult, Example, Failure, Target
from opmatrix.opdb.revision import revision
from opmatrix.service.database import Database
from opmatrix.service.interning import existing_cells, intern_cells, intern_environment
from opmatrix.service.results import pack
from opmatrix.service.tables import cells, latest, now, results, run_columns, runs
from support.postgres import Postgres
from support.service import Api, Command, peak_memory

SIZES = (400_000, 4_000_000)
TARGETS = 8
ROUNDS = 5
FAILURE = CellResult(
    op="exp",
    dtype="float32",
    check="values",
    backend="any",
    status="fail",
    cause="wrong by 65 ULP",
    failure=Failure(found=Example(call="exp(float32[17])", operands={"input": "0.5, " * 100})),
)


def add_run(db, environments):
    """Every cell on these targets. A fiftieth always fail, and a hundredth more now and then."""
    times = dict.fromkeys(("created", "as_of", "started", "finished"), now())
    fixed = {"state": "done", "priority": 0, "depth": "quick", "seed": 0, "revision": revision()}
    lists = {
        "selection": {"ops": [], "dtypes": [], "checks": []},
        "labels": {},
        "worker_labels": {},
    }
    run_id = db.scalar(insert(runs).values(**times, **fixed, **lists).returning(runs.c.id))
    failing = (cells.c.id % 50 == 0) | (cells.c.id % 100 == 1 + 2 * (run_id > 1))
    for target_id, environment_id in environments:
        place = {"run_id": run_id, "target_id": target_id}
        numbers = {"cases": 40, "elements": 9000, "worst_ulp": 0.7, "budget_used": 0.2}
        row = {name: literal(value) for name, value in (place | numbers).items()} | {
            "cell_id": cells.c.id,
            "status": case((failing, "fail"), else_="pass"),
            "kernel_seconds": literal(0.01),
            "detail": case((failing, pack(FAILURE).detail)),
            "failure_detail": case((failing, pack(FAILURE).failure_detail)),
        }
        db.execute(
            insert(results).from_select(list(row), select(*row.values()).order_by(cells.c.id))
        )
        by_status = select(results.c.status, func.count()).filter_by(**place).group_by("status")
        counts = dict(db.execute(by_status).all())
        db.execute(
            insert(run_columns).values(
                backend=f"backend-{target_id}",
                profile="standard",
                environment_id=environment_id,
                counts=counts,
                **dict.fromkeys(("total", "completed"), sum(counts.values())),
                **place,
            )
        )
    return run_id


def fill(location, size):
    """The first and the last run have every target, and each between them has one."""
    with Database(location) as database:
        with database.writing() as db:
            if db.dialect.name == "postgresql":  # checking foreign keys would take minutes
                db.exec_driver_sql("SET LOCAL session_replication_role = replica")
            intern_cells(db, existing_cells())
            environments = [
                intern_environment(
                    db, Target(backend=f"backend-{n}", device="CPU", revision=revision())
                )
                for n in range(1, TARGETS + 1)
            ]
            [index] = results.indexes
            index.drop(db)
            add_run(db, environments)
            between = -(-size // len(existing_cells())) - 2 * TARGETS
            for environment in islice(cycle(environments), between):
                add_run(db, [environment])
            last = add_run(db, environments)
            index.create(db)
            newest = (
                select(
                    *results.c["run_id", "target_id", "cell_id", "status"],
                    *run_columns.c["profile", "environment_id"],
                    runs.c.as_of,
                    false().label("in_part"),
                )
                .select_from(results.join(runs).join(run_columns))
                .where(results.c.run_id == last, run_columns.c.target_id == results.c.target_id)
            )
            db.execute(insert(latest).from_select(newest.selected_columns.keys(), newest))
            stored = db.scalar(select(func.count()).select_from(results))
        if database.engine.dialect.name == "postgresql":  # as autovacuum would, mid-measurement
            with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
                db.exec_driver_sql("VACUUM ANALYZE")
    return stored, last


def cpu_seconds(pids):
    """Of these processes and all their children, ended ones included."""
    roots = list(map(psutil.Process, pids))
    family = roots + [child for root in roots for child in root.children()]
    return sum(sum(process.cpu_times()[:4]) for process in family)


def measure(api, pids, path, times):
    """A request's seconds at its best on the clock, and on average of CPU, which comes in ticks."""
    walls, cpu = [], cpu_seconds(pids)
    for _ in range(times):
        began = time.perf_counter()
        api.get(path).raise_for_status()
        walls.append(time.perf_counter() - began)
    return min(walls), (cpu_seconds(pids) - cpu) / times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--postgres", action="store_true", help="instead of SQLite")
    queries = {
        "matrix": ("/matrix", 1),
        "badge": ("/badge.svg?backend=backend-1", 5),
        "diff": ("/diff?base=1&head={last}", 1),
        "history": ("/history?target_id=1&op=exp&dtype=float32&check=values&limit=3", 100),
    }
    with ExitStack() as stack:
        postgres = parser.parse_args().postgres and stack.enter_context(Postgres(durable=True))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        labs = []
        for size in SIZES:
            location = postgres.new_database() if postgres else f"{folder}/{size}.db"
            stored, last = fill(location, size)
            print(f"{stored:,} results in {last} runs", flush=True)
            words = ["serve", "--port", 0]
            service = stack.enter_context(Command(folder, *words, OPMATRIX_DATABASE=location))
            pids = [service.process.pid, *([postgres.process.pid] if postgres else [])]
            labs.append((stack.enter_context(Api(service.url())), pids, last))

        met = True
        print(f"best of {ROUNDS}, in ms       small    large  ratio")
        for name, (path, times) in queries.items():
            samples = [
                [measure(api, pids, path.format(last=last), times) for api, pids, last in labs]
                for _ in range(ROUNDS)
            ]
            for place, clock in enumerate(("wall", "CPU")):
                small, large = (min(s[place] for s in lab) for lab in zip(*samples, strict=True))
                met &= large <= 1.5 * small
                figures = f"{small * 1e3:10.1f} {large * 1e3:8.1f} {large / small:6.2f}"
                print(f"{name:8} {clock:10} {figures}", flush=True)
        peaks = [peak_memory(pids[0]) for _, pids, _ in labs]
        print("peak memory, MiB    {:10.0f} {:8.0f}".format(*peaks))
    return 0 if met and max(peaks) < 500 else 1


if __name__ == "__main__":
    sys.exit(main())
