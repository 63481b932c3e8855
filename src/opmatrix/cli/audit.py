"""`opmatrix audit`: plant faults, and report which the suite catches."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from rich.console import Console

from opmatrix.cli.interrupts import interrupted_once
from opmatrix.cli.main import INTERRUPTED
from opmatrix.cli.options import add_jobs, add_selection, settings_from
from opmatrix.cli.output_files import check_writable, write_whole
from opmatrix.cli.progress import shown_progress
from opmatrix.cli.terminal import count, open_console, print_field, say, short_dtype
from opmatrix.opdb.names import EXHAUSTIVE, UsageError
from opmatrix.opdb.revision import revision
from opmatrix.opdb.selection import select
from opmatrix.runners.audit.records import UNSOUND, AuditReport, Verdict
from opmatrix.runners.audit.spread import plan, spread


def configure(parser: argparse.ArgumentParser) -> None:
    add_selection(parser, depth="full")
    add_jobs(parser)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every kernel's verdict")


@interrupted_once()
def main(options: argparse.Namespace) -> int:
    settings = settings_from(options)
    cells = select(options.ops, options.dtypes, options.checks)
    if any(cell.check == EXHAUSTIVE for cell in cells):
        raise UsageError("the audit tests the choice of inputs, and `exhaustive` makes none")
    tasks = plan(cells, settings)
    if options.json:
        check_writable(options.json)

    done: list[list[Verdict]] = []
    with (
        suppress(KeyboardInterrupt),
        shown_progress() as progress,
        closing(spread(tasks, options.jobs)) as arrivals,
    ):
        bar = progress.add_task("auditing", total=len(tasks), unit="operators and dtypes")
        for verdicts in arrivals:
            done.append(verdicts)
            progress.advance(bar)

    places = {(task.op, task.dtype): place for place, task in enumerate(tasks)}
    report = AuditReport(
        settings=settings,
        revision=revision(),
        complete=len(done) == len(tasks),
        verdicts=sorted((x for batch in done for x in batch), key=lambda x: places[x.op, x.dtype]),
    )
    if options.json:
        write_whole(options.json, report.model_dump_json(indent=1, exclude_none=True) + "\n")
    console = open_console()
    print_report(console, report)
    if not report.complete:
        say(console, f"Interrupted after {len(done):,} of {len(tasks):,} operators and dtypes.")
        return INTERRUPTED
    return exit_status(report)


def exit_status(report: AuditReport) -> int:
    return 1 if report.having(*UNSOUND) else 0


def print_report(console: Console, report: AuditReport) -> None:
    if unshown := report.having("no witness"):
        say(console, ("No witness", "bold"), " (not shown to be wrong there, so not counted)")
        by_kernel = defaultdict(list)
        for verdict in unshown:
            by_kernel[verdict.kernel].append(verdict)
        for kernel, verdicts in by_kernel.items():
            say(console, f"  {kernel}: ", (_places(verdicts), "dim"))
        say(console)

    alike = defaultdict(list)
    for verdict in report.having(*UNSOUND):
        alike[verdict.fate, verdict.op, verdict.kernel].append(verdict)
    for (fate, op, kernel), verdicts in alike.items():
        dtypes = " ".join(verdict.dtype for verdict in verdicts)
        say(console, (fate.upper(), "bold red"), (f" {op} {dtypes}", "bold"), f": {kernel}")
        first = verdicts[0]
        fields = {"witness": first.witness, "case": first.case_id, "detail": first.detail}
        for label, text in fields.items():
            if text:
                print_field(console, label, text)
    if alike:
        say(console)
    _print_totals(console, report)


def _places(verdicts: Sequence[Verdict], most: int = 6) -> str:
    dtypes = defaultdict(list)
    for verdict in verdicts:
        dtypes[verdict.op.rpartition(".")[2]].append(short_dtype(verdict.dtype))
    shown = [f"{op} ({' '.join(names)})" for op, names in dtypes.items()]
    more = f", and {count(len(shown) - most, 'other operator')}" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def _print_totals(console: Console, report: AuditReport) -> None:
    caught, survived = report.having("caught"), report.having("survived")
    planted, early = len(caught) + len(survived), sum(x.depth == "quick" for x in caught)
    share = f"; quick caught {early:,} ({early * 1000 // planted / 10:.1f}%)" if planted else ""
    say(
        console,
        f"{count(planted, 'fault')} with a witness: {len(caught):,} caught, ",
        (f"{len(survived):,} survived", "bold red" if survived else "green"),
        f"{share}. {len(report.having('no witness')):,} more had no witness.",
    )
    blamed = report.having("blamed")
    say(
        console,
        f"{count(len(report.having('accepted', 'blamed')), 'right kernel')}: ",
        (f"{len(blamed):,} wrongly blamed", "bold red" if blamed else "green"),
        ".",
    )
    if errors := report.having("error"):
        say(console, (f"{count(len(errors), 'error')} in the audit itself.", "bold red"))
