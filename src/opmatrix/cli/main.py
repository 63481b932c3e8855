"""Dispatch to a subcommand, importing only the one that was asked for.

A subcommand's module has `configure(parser)` and `main(options) -> exit status`.
"""

__lazy_modules__ = ["opmatrix.runners.isolation.launching"]

import argparse
import errno
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module

from opmatrix.cli.streams import guard_standard_streams
from opmatrix.opdb.names import UsageError, choose
from opmatrix.runners.isolation.launching import early_judge, uncollected

COMMANDS = {
    "up": "start the service and a local worker, and fill the matrix",
    "run": "run operators on backends here, with no service",
    "submit": "start a run on a service, and wait for its verdict",
    "diff": "compare two runs or reports: regressions, fixes and drift",
    "expect": "write a run's failures to a file of known failures",
    "export": "write a run or report as JUnit, CSV, Markdown, HTML or badges",
    "ops": "list the operators",
    "backends": "list the backends, and why any is unavailable",
    "judge": "run a backend on your own input and judge the result",
    "repro": "run one case again, explain it and write a stand-alone script",
    "audit": "plant faults and report which the suite catches",
    "serve": "start the service alone",
    "worker": "lease shards from a service, run them and post the results",
    "upload": "store a report from `run --json` in a service",
    "token": "create, list and revoke the service's tokens",
}
USAGE = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    with guard_standard_streams() as stdout:
        status = _run_command(words)
        stdout.flush()
        if stdout.error is None or status == INTERRUPTED:
            return status
        if isinstance(stdout.error, BrokenPipeError):  # as in `opmatrix ops | head`
            return status or 1
        return _print_error(f"cannot write to standard output: {stdout.error.strerror}")


def _run_command(words: list[str]) -> int:
    try:
        return _dispatch(words)
    except UsageError as error:
        return _print_error(str(error))
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        return _print_error(
            f"cannot write {error.filename or 'a temporary file'}: {error.strerror}"
        )


def _print_error(message: str) -> int:
    # Slow to import, and `--help` has no use for it.
    from opmatrix.cli.terminal import printable

    print(f"opmatrix: {printable(message)}", file=sys.stderr)
    return USAGE


def _dispatch(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="opmatrix",
        description="Does this backend compute this operator correctly, on this hardware?",
        epilog="Exit status: 0 conforming, 1 unexpected failures, 2 wrong usage or no evidence.",
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    parsers = {
        name: subparsers.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        for name, summary in COMMANDS.items()
    }
    if not words or words[0].startswith("-"):
        if parser.parse_args(words).version:
            print("opmatrix", import_module("importlib.metadata").version("opmatrix"))
            return 0
        parser.print_help(sys.stderr)
        return USAGE
    name = choose("command", words[0], {name: name for name in COMMANDS})
    with early_judge() if name == "run" else nullcontext():
        with uncollected():
            command = import_module(f"opmatrix.cli.{name}")
        command.configure(parsers[name])
        status: int = command.main(parsers[name].parse_args(words[1:]))
    return status
