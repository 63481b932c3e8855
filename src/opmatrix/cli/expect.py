"""`opmatrix expect`: add a run's failures, or those marked on the dashboard, to a file."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from opmatrix.cli.delivery import add_expect, print_now_passing
from opmatrix.cli.output_files import check_distinct, write_whole
from opmatrix.cli.remote import Remote, add_server
from opmatrix.cli.sources import SOURCE_HELP, load_report
from opmatrix.cli.terminal import count, open_console, say
from opmatrix.opdb.cause_codes import UNSTABLE_CODES
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import CellResult, Record, Report
from opmatrix.opdb.reports.acceptance import describe_excess, find_uncovered_cases
from opmatrix.opdb.reports.columns import as_offered
from opmatrix.opdb.reports.entries import Accepted, Mark, entries_toml
from opmatrix.opdb.reports.wording import grouped
from opmatrix.runners.expectations import (
    Expectations,
    Known,
    parse_entries,
    read_entries,
    read_text,
)
from opmatrix.runners.tightening import tighten_entries

UNEXPLAINED = "Not yet explained."
_HEADING = "# Known failures, for `opmatrix run --expect`. `opmatrix expect` adds to this file.\n"


class _Marks(Record):
    known: list[Mark]
    next: str | None


class _TightenedMarks(Record):
    tightened: int
    remaining: int


def configure(parser: argparse.ArgumentParser) -> None:
    origin = parser.add_mutually_exclusive_group(required=True)
    origin.add_argument("source", nargs="?", metavar="RUN", help=SOURCE_HELP)
    origin.add_argument(
        "--marked", action="store_true", help="take what is marked known on the dashboard"
    )
    parser.add_argument(
        "--to", type=Path, default=Path("known.toml"), metavar="FILE", help="(default: %(default)s)"
    )
    parser.add_argument("--reason", default="", metavar="TEXT", help="for the new entries")
    parser.add_argument(
        "--tighten",
        action="store_true",
        help="first confine each entry without `cases` (with --marked, each such mark) to the "
        "cases and error sizes that it excuses now",
    )
    add_server(parser)
    add_expect(parser)
    parser.epilog = "What the file or --expect covers is not added."


def main(options: argparse.Namespace) -> int:
    path: Path = options.to.expanduser()
    check_distinct([path], [options.source] if options.source else [])
    before = read_text(path) if path.is_file() else _HEADING
    original, console, report = before, open_console(stderr=True), None
    if options.marked:
        if options.tighten:
            _tighten_marks(console, options.server)
        failures: Sequence[Accepted] = _marks(options.server)
    else:
        report = load_report(options.source, options.server)
        failures = _failures(report, options.reason.strip())
        if options.tighten:
            before = _tighten_file(console, before, path, report)
    own = parse_entries(before, path)
    entries = own + read_entries(*options.expect)
    new = _not_covered(failures, entries, report.specs if report else {})
    after = _appended(before, entries_toml(new))
    try:
        added = len(parse_entries(after, path)) - len(own)
    except UsageError as error:
        raise UsageError(f"nothing was added, since the result would be refused: {error}") from None
    if after != original or not path.is_file():
        write_whole(path, after)

    amount = f"{added:,} {'entry' if added == 1 else 'entries'} for {count(len(new), 'cell')}"
    say(console, f"Added {amount} to {path}." if new else f"Nothing to add to {path}.")
    if report is None:
        if options.tighten and any(x.cases is None and not x.cause_code for x in own):
            say(
                console,
                f"To tighten the entries of {path} too, run `opmatrix expect RUN --tighten`.",
            )
        return 0
    print_now_passing(console, report, own)
    if not report.complete:
        say(console, ("The run did not finish, so there may be more failures.", "yellow"))
    if errors := sum(result.status == "error" for result in report.results):
        say(console, (f"No entry can excuse the {count(errors, 'cell')} with `error`.", "yellow"))
    return int(errors > 0)


def _tighten_file(console: Console, text: str, path: Path, report: Report) -> str:
    if not report.complete:
        raise UsageError("--tighten needs a run that finished, or it would drop known cases")
    entries = parse_entries(text, path)
    loose = Expectations.of(entries, report).find_loose_entries(report.results)
    loose = {x: kinds for x, kinds in loose.items() if report.settings.depth in ("full", x.depth)}
    say(console, f"Tightened {len(loose):,} of the {len(entries):,} entries in {path}.")
    for entry in entries:
        if entry.cases is None and entry not in loose and entry.cause_code not in UNSTABLE_CODES:
            needed = "a full run" if entry.depth == "full" else "a run"
            say(
                console,
                ("LOOSE", "yellow"),
                f" {entry.place} needs {needed} that shows its failure",
            )
    return tighten_entries(text, loose)


def _tighten_marks(console: Console, server: str | None) -> None:
    with Remote(server) as remote:
        counts = remote.post("/known/tighten", _TightenedMarks)
    rest = f"; {counts.remaining:,} more need a new run of their cells" if counts.remaining else ""
    say(console, f"Tightened {count(counts.tightened, 'mark')}{rest}.")


def _marks(server: str | None) -> list[Mark]:
    with Remote(server) as remote:
        pages = [remote.get("/known", _Marks)]
        while pages[-1].next:
            pages.append(remote.get("/known", _Marks, params={"after": pages[-1].known[-1].id}))
    return [mark for page in pages for mark in page.known]


def _failures(report: Report, reason: str) -> list[Accepted]:
    targets = {target.backend: as_offered(target) for target in report.targets}
    return [
        Accepted(
            **result.model_dump(include={"op", "dtype", "check", "status"}),
            target=targets[result.backend],
            profile=report.profile_of(result.backend),
            depth=report.settings.depth,
            cause=result.cause or "",
            failure_kinds=result.failure_kinds,
            reason=result.known or reason or UNEXPLAINED,
        )
        for result in report.results
        if result.failing and result.status != "error"
    ]


def _not_covered(
    failures: Sequence[Accepted], entries: Sequence[Known], specs: dict[str, str]
) -> list[Accepted]:
    new: list[Accepted] = []
    for group in grouped(failures, lambda x: (x.target.model_dump_json(), x.profile)).values():
        target, backend = group[0].target, group[0].target.backend
        held = Expectations(
            entries, {specs.get(backend, backend): target}, {backend: group[0].profile}
        )
        new += filter(None, (_subtract_covered(failure, held) for failure in group))
    return new


def _subtract_covered(failure: Accepted, expectations: Expectations) -> Accepted | None:
    """`failure` with only the kinds and cases that no entry covers, or None if none is left."""
    fields = ("op", "dtype", "check", "status", "cause", "failure_kinds")
    result = CellResult(**{x: getattr(failure, x) for x in fields}, backend=failure.target.backend)
    acceptances = [entry.acceptance for entry in expectations.get_entries(result)]
    kinds = tuple(
        kind.model_copy(update={"cases": tuple(find_uncovered_cases(kind, acceptances))})
        for kind in result.kinds
        if describe_excess(kind, acceptances)
    )
    return failure.model_copy(update={"failure_kinds": kinds}) if kinds else None


def _appended(text: str, entries: str) -> str:
    if not entries:
        return text
    gap = "\n" if text.endswith("\n") else "\n\n"
    return text + (gap + entries.removesuffix("\n")).replace(
        "\n", "\r\n" if "\r\n" in text else "\n"
    )
