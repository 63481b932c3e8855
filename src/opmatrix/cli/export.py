"""`opmatrix export`: write a report or a stored run in other formats, or print it."""

import argparse

from opmatrix.cli.delivery import (
    add_expect,
    add_outputs,
    check_outputs,
    print_summary,
    wants_files,
    write_outputs,
)
from opmatrix.cli.remote import add_server
from opmatrix.cli.sources import SOURCE_HELP, load_report
from opmatrix.cli.terminal import open_console, say
from opmatrix.runners.expectations import read_entries, with_expectations


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="RUN", help=SOURCE_HELP)
    add_server(parser)
    add_expect(parser)
    add_outputs(parser)
    parser.epilog = (
        "With no file to write, it prints what `run` would. Failures do not make it fail."
    )


def main(options: argparse.Namespace) -> int:
    entries = read_entries(*options.expect)
    check_outputs(options, [options.source])
    report = with_expectations(load_report(options.source, options.server), entries)
    if wants_files(options):
        write_outputs(report, options)
    else:
        print_summary(open_console(), report, entries)
    if not report.complete:
        say(open_console(stderr=True), ("This run did not finish.", "yellow"))
    return 0
