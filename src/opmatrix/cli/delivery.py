"""What `run`, `submit` and `export` do with a report: write it, print it and judge it."""

import argparse
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from rich.console import Console

from opmatrix.cli.output_files import check_distinct, make_folder, write_whole
from opmatrix.cli.run_summary import print_report
from opmatrix.cli.terminal import count, open_console, say
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Report
from opmatrix.opdb.reports.badge import badge_svg
from opmatrix.opdb.reports.exports import FORMATS
from opmatrix.opdb.reports.wording import find_evidence_gaps, grouped, tally, unexpected
from opmatrix.runners.expectations import SHIPPED, Expectations, Known


def add_expect(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="FILE",
        help=f"a TOML file of known failures, or `{SHIPPED}` for those of the built-in backends",
    )


def add_outputs(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("files to write")
    for name, form in FORMATS.items():
        group.add_argument(f"--{name}", type=Path, metavar="FILE", help=form.summary)
    group.add_argument("--badges", type=Path, metavar="DIR", help="an SVG badge per backend")


def wants_files(options: argparse.Namespace) -> bool:
    return bool(_files(options) or options.badges)


def check_outputs(options: argparse.Namespace, inputs: Iterable[str] = ()) -> None:
    check_distinct(_files(options).values(), [*inputs, *options.expect])
    if options.badges:
        make_folder(options.badges)


def write_outputs(report: Report, options: argparse.Namespace) -> None:
    """Write every file that can be written, then raise one UsageError for all the others."""
    errors = []
    for path, render in _plan_outputs(report, options):
        try:
            write_whole(path, render())
        except UsageError as error:
            errors.append(str(error))
        except Exception as error:  # a fault in one exporter must not cost the other files
            errors.append(f"cannot write {path}: its exporter raised {error!r}")
    if errors:
        raise UsageError("; ".join(errors))


def _plan_outputs(
    report: Report, options: argparse.Namespace
) -> Iterator[tuple[Path, Callable[[], str]]]:
    for name, path in _files(options).items():
        yield path, partial(FORMATS[name].render, report)
    taken: set[str] = set()
    for target in report.targets if options.badges else ():
        name = re.sub(r"[^\w.-]+", "-", target.backend).strip(".-")[:50] or "backend"
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        yield options.badges / f"{name}.svg", partial(_render_badge, report, target.backend)


def _render_badge(report: Report, backend: str) -> str:
    found = tally(result for result in report.results if result.backend == backend)
    return badge_svg(backend, report.profile_of(backend), found, report.complete)


def deliver(report: Report, entries: Sequence[Known], options: argparse.Namespace) -> None:
    """Files first, since a pager may block the output; but print in any case."""
    console = open_console()
    try:
        write_outputs(report, options)
    finally:
        print_summary(console, report, entries)


def print_summary(console: Console, report: Report, entries: Sequence[Known]) -> None:
    print_report(console, report)
    _print_near_misses(console, report, entries)
    _print_loose_entries(console, report, entries)
    print_now_passing(console, report, entries)


def _print_near_misses(console: Console, report: Report, entries: Sequence[Known]) -> None:
    near_miss = Expectations.of(entries, report).near_miss
    for why, (first, *others) in grouped(unexpected(report.results), near_miss).items():
        if why:
            more = f" and {count(len(others), 'more cell')}" if others else ""
            cells = f" {first.op} {first.dtype} {first.check}{more}: "
            say(console, ("NOT EXCUSED", "yellow"), cells, why)


def _print_loose_entries(console: Console, report: Report, entries: Sequence[Known]) -> None:
    used = Expectations.of(entries, report).find_loose_entries(report.results)
    if own := [entry for entry in used if not entry.shipped]:
        more = f" and {len(own) - 1:,} more" if own[1:] else ""
        note = (
            f" {own[0].place}{more}: without `cases`, an entry also excuses new failing cases and "
            "larger errors; run `opmatrix expect REPORT.json --tighten`"
        )
        say(console, ("LOOSE", "yellow"), note)


def print_now_passing(console: Console, report: Report, entries: Sequence[Known]) -> None:
    if not report.complete:  # the failing cell may be among those that did not run
        return
    passing = Expectations.of(entries, report).now_passing(report.results, report.settings.depth)
    for clause, cells in passing.items():
        note = f" {clause.place}: no failure in the {count(len(cells), 'cell')} that ran: "
        say(console, ("NOW PASSES", "green"), note, " ".join(clause.entry.reason.split()))


def exit_status(report: Report) -> int:
    """Of a run that finished."""
    if unexpected(report.results):
        return 1
    if gaps := find_evidence_gaps(report):
        raise UsageError("\n".join(gaps))
    return 0


def _files(options: argparse.Namespace) -> dict[str, Path]:
    return {name: path for name in FORMATS if (path := getattr(options, name))}
