"""`opmatrix up`: the service and one worker in one process, for one person on one machine."""

import argparse
import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import Connection

from opmatrix.cli import daemon
from opmatrix.cli.options import add_backends, add_limits
from opmatrix.opdb.names import BUILT_IN_BACKENDS, UsageError, split
from opmatrix.opdb.records import Target
from opmatrix.runners.connection import server_url
from opmatrix.runners.pool import Pool
from opmatrix.runners.survey import survey
from opmatrix.runners.worker import Worker
from opmatrix.runners.worker_client import Client
from opmatrix.service import runs, workers
from opmatrix.service.context import Service
from opmatrix.service.database import Database
from opmatrix.service.interning import intern_environment
from opmatrix.service.planning import RunRequest, plan_run
from opmatrix.service.server import LOOPBACK, listen, serving, url_of
from opmatrix.web.site import create_site

DEFAULT_BACKENDS = ("numpy", "jax-cpu", "native-cpu")
BEHIND_OTHER_RUNS = -1
# What a built-in backend runs first. All its cells take hours on JAX, which compiles each call.
SAMPLE = {
    "ops": split(
        "add mul div exp exp2 log tanh sigmoid sqrt relu gelu softmax sum mean amax cumsum "
        "mm conv2d layer_norm max_pool2d sort gather cat cross_entropy"
    ),
    "dtypes": ["bfloat16", "float32"],
    "checks": ["values", "extremes"],
}


def configure(parser: argparse.ArgumentParser) -> None:
    daemon.add_port(parser)
    parser.add_argument(
        "--data",
        type=Path,
        default=daemon.DATA,
        metavar="DIR",
        help=f"where the results are kept (default: {daemon.DATA})",
    )
    add_backends(parser, required=False)
    parser.add_argument(
        "--no-first-run", action="store_true", help="do not fill an empty matrix with a quick run"
    )
    add_limits(parser)
    parser.epilog = f"Without --backend: {', '.join(DEFAULT_BACKENDS)}, where they are available."


def main(options: argparse.Namespace) -> int:
    specs = options.backends or DEFAULT_BACKENDS
    with (
        daemon.until_stopped(),
        listen(LOOPBACK, options.port) as listener,
        _sole_use(options.data.expanduser()) as database,
        Pool(options.jobs, options.timeout) as lanes,
    ):
        registration = survey(lanes, specs, optional=not options.backends)
        targets = [offer.target for offer in registration.offers]
        url = url_of(listener)
        news = _prepare(database, targets, url, first_run=not options.no_first_run)
        with serving(create_site(Service(database, local=True)), listener):
            client = Client(server_url(url), None, registration)
            client.admission()
            print(f"opmatrix is up at {url}\n{news}\nCtrl-C stops.", flush=True)
            logging.getLogger(Worker.__module__).setLevel(logging.WARNING)  # not every shard
            Worker(client, lanes).run()
    return 0


@contextmanager
def _sole_use(data: Path) -> Iterator[Database]:
    """The database, with any leases that a killed predecessor left behind released."""
    with Database(data / daemon.DATABASE_FILE) as database:
        try:
            held = FileLock(data / "up.lock").acquire(blocking=False)
        except Timeout as error:
            raise UsageError(
                f"another `opmatrix up` is using {data}; stop it, or choose a folder with --data"
            ) from error
        with held:
            with database.writing() as db:
                workers.retire_all(db)
            yield database


def _prepare(database: Database, targets: list[Target], url: str, *, first_run: bool) -> str:
    """Do what the very first request may rely on, and say what the worker is about to do."""
    backends = [target.backend for target in targets]
    names = ", ".join(backends)
    with database.writing() as db:
        runs.cancel_outdated_runs(db)
        for target in targets:
            intern_environment(db, target)
        if first_run and not runs.list_runs(db, limit=1):
            return "\n".join(_start_first_runs(db, backends, url))
        if unfinished := runs.open_runs(db, limit=1):
            run = unfinished[0]
            orphaned = [
                column
                for column in run.columns
                if column.completed < column.total and column.target not in (None, *targets)
            ]
            if any(column.completed or column.backend not in backends for column in orphaned):
                return (
                    f"Run {run.id} began on other backends or versions than these, and cannot "
                    f"finish here. See {url}/runs/{run.id}"
                )
            return f"Resuming run {run.id}, at {run.completed:,} of {run.total:,} cells."
    return f"Ready for runs on {names}."


def _start_first_runs(db: Connection, backends: list[str], url: str) -> Iterator[str]:
    """A sample could miss every kernel of a user's own backend, so that gets all its cells."""

    def start(chosen: list[str], selection: dict[str, list[str]]) -> int:
        usual = {"backends": chosen, "priority": BEHIND_OTHER_RUNS, "labels": {"by": "opmatrix up"}}
        return runs.create_run(db, plan_run(RunRequest.model_validate(usual | selection), chosen))

    if own := [name for name in backends if name not in BUILT_IN_BACKENDS]:
        yield f"Run {start(own, {})} is a quick run of every kernel of {', '.join(own)}."
    if built_in := [name for name in backends if name in BUILT_IN_BACKENDS]:
        yield (
            f"Run {start(built_in, SAMPLE)} takes a few minutes to try {len(SAMPLE['ops'])} common "
            f"operators on {', '.join(built_in)}:\n"
            f"{' and '.join(SAMPLE['checks'])}, in {' and '.join(SAMPLE['dtypes'])}. "
            "For every operator, dtype and check, which can take hours:"
        )
        yield f"  opmatrix submit --server {url} --backend {shlex.quote(','.join(built_in))}"
