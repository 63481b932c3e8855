"""What the commands that run until they are stopped have in common."""

import argparse
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

DATA = Path(".opmatrix")
DATABASE_FILE = "opmatrix.db"
PORT = 8000


def add_port(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--port", type=int, default=PORT, metavar="N", help=f"default {PORT}; 0 takes any free port"
    )


def add_database(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--database",
        default=argparse.SUPPRESS,  # so that a subcommand's default cannot hide an earlier value
        metavar="URL",
        help=f"a URL or a SQLite file (default: $OPMATRIX_DATABASE, or {DATA / DATABASE_FILE})",
    )


def database_location(options: argparse.Namespace) -> str | Path:
    typed = getattr(options, "database", None) or os.environ.get("OPMATRIX_DATABASE")
    return typed or DATA / DATABASE_FILE


@contextmanager
def until_stopped() -> Iterator[None]:
    """Log to standard error, and let Ctrl-C, SIGTERM or a hangup end the block cleanly."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("opmatrix").setLevel(logging.INFO)
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signals.append(signal.SIGHUP)

    def stop(*_: object) -> None:
        for number in signals:  # a second signal must not cut the clean-up short
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in signals:
        signal.signal(number, stop)
    with suppress(KeyboardInterrupt):
        yield
