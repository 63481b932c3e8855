"""`opmatrix serve`: the service alone. Writing needs a token, and with `--private` reading too."""

import argparse
import logging
import time
from datetime import timedelta

from opmatrix.cli import daemon
from opmatrix.opdb.names import UsageError
from opmatrix.service.context import Service
from opmatrix.service.database import Database
from opmatrix.service.server import LOOPBACK, listen, serving, url_of
from opmatrix.service.tokens import list_tokens
from opmatrix.web.site import create_site


def configure(parser: argparse.ArgumentParser) -> None:
    daemon.add_database(parser)
    parser.add_argument("--host", default=LOOPBACK, metavar="H", help=f"default {LOOPBACK}")
    daemon.add_port(parser)
    parser.add_argument("--private", action="store_true", help="reading needs a token too")
    parser.add_argument(
        "--lease",
        type=float,
        default=30,
        metavar="SECONDS",
        help="how long a silent worker keeps its shards (default 30)",
    )
    parser.add_argument(
        "--keep-days",
        type=float,
        metavar="N",
        help="delete older runs, except those that the matrix still shows (default: keep all)",
    )


def main(options: argparse.Namespace) -> int:
    # A worker beats six times in a lease, and must beat within 30 s to count as online.
    if not 0.1 <= options.lease <= 120:
        raise UsageError(f"--lease takes 0.1 to 120 seconds, not {options.lease:g}")
    if options.keep_days is not None and not 1 <= options.keep_days <= 36_500:
        raise UsageError(f"--keep-days takes 1 to 36500 days, not {options.keep_days:g}")
    keep = timedelta(days=options.keep_days) if options.keep_days else None
    lease_term = timedelta(seconds=options.lease)
    logging.getLogger("opmatrix.service").setLevel(logging.DEBUG)  # each lease and delivery
    with (
        daemon.until_stopped(),
        listen(options.host, options.port) as listener,
        Database(daemon.database_location(options)) as database,
        serving(
            create_site(
                Service(database, lease_term=lease_term, private=options.private, keep=keep)
            ),
            listener,
        ) as server,
    ):
        print(f"opmatrix is serving at {url_of(listener)}", flush=True)
        with database.reading() as db:
            if all(token.revoked for token in list_tokens(db)):
                advice = "opmatrix token create NAME --role admin"
                print(f"Writing needs a token. Make one in this database: {advice}", flush=True)
        while server.is_alive():
            time.sleep(1)  # an interrupted `join` would take the thread for finished
        return 1
    return 0
