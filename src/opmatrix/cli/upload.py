"""`opmatrix upload`: store a report from a machine that cannot reach the service."""

import argparse
import gzip
from pathlib import Path

from opmatrix.cli.remote import Remote, add_server
from opmatrix.cli.sources import read_report
from opmatrix.cli.terminal import count, open_console, say
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.protocol import LARGEST_REPORT, Upload

HEADERS = {"Content-Type": "application/json", "Content-Encoding": "gzip"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("report", type=Path, metavar="REPORT", help="a file from `run --json`")
    add_server(parser)
    parser.epilog = "The token comes from OPMATRIX_TOKEN. Uploading a report again stores nothing."


def main(options: argparse.Namespace) -> int:
    with Remote(options.server) as remote:
        report = read_report(options.report)
        body = report.model_dump_json().encode()
        if len(body) > LARGEST_REPORT:
            raise UsageError(
                f"{options.report} holds more than the {LARGEST_REPORT >> 20} MiB that a service "
                "takes at once; write a report for each backend"
            )
        upload = remote.post("/reports", Upload, content=gzip.compress(body, 3), headers=HEADERS)
    console = open_console()
    stored = f"Stored {count(len(report.results), 'result')}" if upload.stored else "Already stored"
    say(console, f"{stored} as run {upload.run_id}: {remote.address}/runs/{upload.run_id}")
    if upload.note:
        say(console, (upload.note, "yellow"))
    return 0
