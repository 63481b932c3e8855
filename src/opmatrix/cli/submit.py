"""`opmatrix submit`: start a run on a service and, if asked, wait for its verdict."""

import argparse
import re
import time
from collections.abc import Iterable
from typing import Any

from opmatrix.cli.delivery import (
    add_expect,
    add_outputs,
    check_outputs,
    deliver,
    exit_status,
    wants_files,
)
from opmatrix.cli.interrupts import interrupted_once
from opmatrix.cli.main import INTERRUPTED
from opmatrix.cli.options import add_labels, add_selection, labels_from, name_list
from opmatrix.cli.remote import Remote, Unreachable, add_server
from opmatrix.cli.sources import fetch_report
from opmatrix.cli.terminal import open_console, say
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import insert_server
from opmatrix.opdb.records import Record
from opmatrix.runners.expectations import read_entries, with_expectations

DEFAULT_LIMIT = "4h"

_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
_LONGEST_PAUSE = 2.0
_REQUEST_SECONDS = 10
_PROGRESS_SECONDS = 30


class _Run(Record):
    id: int
    state: str
    total: int
    completed: int
    pieces: dict[str, int] | None = None
    waiting: list[str]
    note: str | None


def configure(parser: argparse.ArgumentParser) -> None:
    add_server(parser)
    parser.add_argument(
        *("--backend", "--backends"),
        dest="backends",
        action=name_list(_not_blank),
        nargs="+",
        default=[],
        required=True,
        metavar="B",
        help="the name of a backend that a worker offers",
    )
    add_selection(parser)
    parser.add_argument("--priority", type=int, metavar="N", help="higher runs first (default: 0)")
    add_labels(parser, "--label", "kept with the run, such as commit=1a2b3c; repeatable")
    add_labels(parser, "--worker-label", "only workers with this label take the run; repeatable")
    parser.add_argument("--wait", action="store_true", help="wait, then report and exit as `run`")
    parser.add_argument(
        "--time-limit",
        type=_duration,
        metavar="TIME",
        help=f"such as 90s or 20m; after it --wait cancels the run (default: {DEFAULT_LIMIT})",
    )
    add_expect(parser)
    add_outputs(parser)
    parser.epilog = (
        "The token comes from OPMATRIX_TOKEN. Without --wait, it prints the run's number."
    )


def main(options: argparse.Namespace) -> int:
    if not options.wait and (options.expect or options.time_limit or wants_files(options)):
        raise UsageError("--expect, --time-limit and files to write need --wait")
    entries = read_entries(*options.expect)
    check_outputs(options)
    with Remote(options.server) as remote, interrupted_once():
        run = remote.post("/runs", _Run, json=_request(options))
        _note(f"Run {run.id} has {run.total:,} cells: {remote.address}/runs/{run.id}")
        if not options.wait:
            for reason in run.waiting:
                _note(f"Waiting: {insert_server(reason, remote.address)}")
            print(run.id)
            return 0
        limit, interrupted = options.time_limit or _duration(DEFAULT_LIMIT), False
        try:
            run = _wait(remote, run, time.monotonic() + limit)
        except KeyboardInterrupt:
            interrupted = True
        ended = run.state in ("done", "cancelled")
        if not ended:
            _cancel(remote, run.id)
        report = with_expectations(fetch_report(remote, run.id), entries)
        deliver(report, entries, options)
    if report.complete and not interrupted:
        return exit_status(report)
    progress = f"with {len(report.results):,} of {run.total:,} cells done"
    if interrupted:
        _note(f"Interrupted; run {run.id} was cancelled {progress}.")
        return INTERRUPTED
    why = run.note if ended else "; ".join([f"it took over {limit:g} s", *run.waiting])
    raise UsageError(f"run {run.id} was cancelled {progress}{f': {why}' if why else ''}")


def _request(options: argparse.Namespace) -> dict[str, Any]:
    names = ("backends", "ops", "dtypes", "checks", "depth", "profile", "seed", "priority")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    return given | {
        "labels": labels_from(options.label),
        "worker_labels": labels_from(options.worker_label),
    }


def _wait(remote: Remote, run: _Run, deadline: float) -> _Run:
    """The run as it ended, or as it was last seen. A restart of the service does not end this."""
    pause, told, next_progress = 0.1, set(), time.monotonic() + _PROGRESS_SECONDS
    while run.state not in ("done", "cancelled") and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(1.5 * pause, _LONGEST_PAUSE)
        try:
            run = remote.get(f"/runs/{run.id}", _Run, timeout=_REQUEST_SECONDS)
            obstacles = [insert_server(reason, remote.address) for reason in run.waiting]
        except Unreachable as trouble:
            obstacles = [str(trouble)]
        for reason in obstacles:
            if reason not in told:
                told.add(reason)
                _note(f"Waiting: {reason}")
        if time.monotonic() >= next_progress:  # CI systems end a job that stays silent
            next_progress = time.monotonic() + _PROGRESS_SECONDS
            pieces = run.pieces and " and {completed:,} of {total:,} exhaustive pieces".format(
                **run.pieces
            )
            _note(f"{run.completed:,} of {run.total:,} cells{pieces or ''} done")
    return run


def _cancel(remote: Remote, run_id: int) -> None:
    """Nobody is left to read the verdict, and the next job needs the workers."""
    try:
        remote.post(f"/runs/{run_id}/cancel", _Run, timeout=_REQUEST_SECONDS)
    except Unreachable as trouble:
        raise UsageError(f"gave up on run {run_id}, and could not cancel it: {trouble}") from None
    except UsageError as refusal:  # as when it has just finished
        _note(str(refusal))


def _note(text: str) -> None:
    say(open_console(stderr=True), text)


def _not_blank(typed: Iterable[str]) -> list[str]:
    """The service splits lists, since only it knows which names have a comma in them."""
    return [text.strip() for text in typed if text.strip(", ")]


def _duration(typed: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([a-z]*)", typed.strip().casefold())
    if not (found and found[2] in _UNITS and float(found[1]) > 0):
        raise argparse.ArgumentTypeError(f"{typed!r} is no time such as 90s, 20m or 2h")
    return float(found[1]) * _UNITS[found[2]]
