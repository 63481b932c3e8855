"""`opmatrix worker`: run shards for a service, on the backends that this command line names."""

import argparse
import os
from pathlib import Path

import httpx
from platformdirs import user_state_path

from opmatrix.cli import daemon
from opmatrix.cli.interrupts import first_sigterm
from opmatrix.cli.options import (
    add_backends,
    add_labels,
    add_limits,
    add_scheduler,
    labels_from,
    open_pool,
)
from opmatrix.cli.remote import add_server
from opmatrix.opdb.names import BUILT_IN_BACKENDS, UsageError
from opmatrix.runners.connection import open_http_client, server_url
from opmatrix.runners.spool import Spool
from opmatrix.runners.survey import survey
from opmatrix.runners.worker import Worker
from opmatrix.runners.worker_client import Client


def configure(parser: argparse.ArgumentParser) -> None:
    add_server(parser)
    add_backends(parser, required=False)
    add_labels(parser, "--label", "such as rack=7, for runs that ask for workers with it")
    parser.add_argument(
        "--data",
        type=Path,
        default=user_state_path("opmatrix"),
        metavar="DIR",
        help="where unsent results are kept (default: %(default)s)",
    )
    add_limits(parser)
    add_scheduler(parser)
    parser.epilog = (
        "The token comes from OPMATRIX_TOKEN. Without --backend, the worker offers every built-in "
        "backend that is available here. On SIGTERM it finishes the shards in hand; on Ctrl-C or a "
        "second SIGTERM it hands them back."
    )


def main(options: argparse.Namespace) -> int:
    if not options.server:
        raise UsageError("name the service with --server URL, or in OPMATRIX_SERVER")
    server = server_url(options.server)
    token = os.environ.pop("OPMATRIX_TOKEN", "").strip()  # kernels have no use for it
    labels = labels_from(options.label)
    spool = Spool(options.data.expanduser(), str(server))
    specs = options.backends or BUILT_IN_BACKENDS
    open_http_client(server, token, {}, httpx.Timeout(None)).close()  # fail before a slow load
    with daemon.until_stopped(), open_pool(options) as lanes:
        registration = survey(lanes, specs, optional=not options.backends, labels=labels)
        worker = Worker(Client(server, token, registration), lanes, spool)
        with first_sigterm(worker.drain):
            worker.run()
    return 0
