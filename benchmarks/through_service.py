"""What does a run lose by going through `serve` and a `worker`, beside plain `opmatrix run`?

    python benchmarks/through_service.py [--backend torch-cpu] [--ops LIST] [--jobs 1]

The two sides run at the same time, so that both meet the same load; give each its own cores if you
raise --jobs. Each starts with its backend not yet loaded: the service stays up, and every round has
a new worker. Exits with 1 if the service is over 10% slower, or a verdict differs.
"""

import argparse
import json
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from opmatrix.service.database import Database
from opmatrix.service.tokens import create_token
from support.fleet import verdicts
from support.service import Api, Command

TARGET = 1.1
OPS = "exp tanh add div sum softmax mm"


def plain(folder, options):
    """Each side gives the time of day at which it had every result, and the results."""
    words = ["--backend", options.backend, "--jobs", options.jobs, "--ops", *options.ops]
    with Command(folder, "run", *words, "--json", "report.json") as run:
        assert run.process.wait() in (0, 1), run.output
    return time.time(), json.loads((folder / "report.json").read_text())["results"]


def served(folder, options, api, token):
    run_id = api.start_run([options.backend], ops=options.ops, dtypes=[], checks=[])
    words = ["--backend", options.backend, "--jobs", options.jobs, "--data", "."]
    with Command(folder, "worker", "--server", api.root, *words, OPMATRIX_TOKEN=token) as worker:
        while not (finished := api.run(run_id)["finished"]):
            assert worker.process.poll() is None, worker.output
            time.sleep(1)
    return datetime.fromisoformat(finished).timestamp(), api.results(run_id)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--backend", default="torch-cpu", help="a built-in one")
    parser.add_argument("--ops", nargs="+", default=OPS.split())
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with Database(folder / "lab.db") as database, database.writing() as db:
            token = create_token(db, "benchmark", "admin")
        service = stack.enter_context(Command(folder, "serve", "--database", "lab.db", "--port", 0))
        api = stack.enter_context(Api(service.url(), token))
        threads, ratios = stack.enter_context(ThreadPoolExecutor()), []
        for _ in range(options.rounds):
            began = time.time()
            alone = threads.submit(plain, folder, options)
            (ours, stored), (theirs, reported) = served(folder, options, api, token), alone.result()
            if verdicts(stored) != verdicts(reported):
                return "the two sides gave different results"
            ratios.append((ours - began) / (theirs - began))
            times = f"run {theirs - began:.1f} s, service {ours - began:.1f} s"
            print(f"{len(stored):,} cells: {times}, ratio {ratios[-1]:.2f}", flush=True)
    print(f"service over run, median of {options.rounds}: {median(ratios):.2f}")
    return int(median(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
