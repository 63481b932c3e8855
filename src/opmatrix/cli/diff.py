"""`opmatrix diff`: what changed between two runs, with an exit status for a gate."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from opmatrix.cli.delivery import add_expect
from opmatrix.cli.main import USAGE
from opmatrix.cli.options import name_list
from opmatrix.cli.output_files import check_distinct, write_whole
from opmatrix.cli.remote import add_server
from opmatrix.cli.sources import SOURCE_HELP, load_report
from opmatrix.cli.terminal import count, open_console, say
from opmatrix.opdb.names import CHECKS, one_of, split
from opmatrix.opdb.records import Report
from opmatrix.opdb.reports.columns import as_offered
from opmatrix.opdb.reports.comparison import SECTIONS, Change, Diff, compare
from opmatrix.opdb.reports.markdown import diff_markdown
from opmatrix.opdb.reports.wording import by_check, grouped, replays, repro_command
from opmatrix.opdb.selection import select
from opmatrix.runners.expectations import read_entries, with_expectations

_STYLES = {"regressions": "bold red", "fixes": "bold green"}
_STYLES |= dict.fromkeys(("unjudged", "drift"), "bold yellow")
_MOST_REGRESSIONS = 100
_MOST_OTHERS = 15


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", help=SOURCE_HELP)
    parser.add_argument("head", metavar="HEAD", help="the later run, likewise")
    add_server(parser)
    only = parser.add_argument_group("compare only", "Lists take commas, as for `run`.")
    for name in ("backend", "op", "dtype", "check"):
        only.add_argument(
            *(f"--{name}s", f"--{name}"),
            action=name_list(_at_commas if name == "backend" else split),
            default=[],
            nargs=1,
            metavar="LIST",
        )
    add_expect(parser)
    parser.add_argument("--fail-on-drift", action="store_true", help="exit with 1 on drift too")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write every change")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write a summary")
    parser.epilog = "Exit status: 0 no regression, 1 a regression, 2 wrong usage or inconclusive."


def main(options: argparse.Namespace) -> int:
    entries = read_entries(*options.expect)
    outputs = filter(None, (options.json, options.markdown))
    check_distinct(outputs, [options.base, options.head, *options.expect])
    base, head = _narrowed(
        [load_report(source, options.server) for source in (options.base, options.head)], options
    )
    diff = compare(base, with_expectations(head, entries))
    if options.json:
        write_whole(options.json, diff.model_dump_json(indent=1) + "\n")
    if options.markdown:
        write_whole(options.markdown, diff_markdown(diff))
    _print_diff(open_console(), diff, replays(head))
    if diff.regressions or (options.fail_on_drift and diff.drift):
        return 1
    return USAGE if diff.doubts else 0


def _at_commas(typed: Iterable[str]) -> list[str]:
    return [name.strip() for text in typed for name in text.split(",") if name.strip()]


def _narrowed(reports: list[Report], options: argparse.Namespace) -> list[Report]:
    present = [as_offered(target).backend for report in reports for target in report.targets]
    backends = {one_of("backend", name, present) for name in options.backends} or set(present)
    lists = options.ops, options.dtypes, options.checks
    chosen = select(*lists[:2], options.checks or CHECKS) if any(lists) else ()
    cells = {(cell.op, cell.dtype, cell.check) for cell in chosen} or None

    def narrow(report: Report) -> Report:
        targets = [x for x in report.targets if as_offered(x).backend in backends]
        names = {target.backend for target in targets}
        results = [
            result
            for result in report.results
            if result.backend in names
            and (cells is None or (result.op, result.dtype, result.check) in cells)
        ]
        return report.model_copy(update={"targets": targets, "results": results})

    return list(map(narrow, reports))


def _print_diff(console: Console, diff: Diff, words: dict[str, list[str]]) -> None:
    if diff.environment:
        say(console, ("What changed around the kernels", "bold"))
        for fact in diff.environment:
            values = f"{fact.base or 'none'} → {fact.head or 'none'}"
            say(console, f"  {fact.backend}: {fact.name} {values}")
        say(console)
    for name, changes in diff.sections().items():
        say(console, (f"{SECTIONS[name]}: {len(changes):,}", _STYLES.get(name, "bold")))
        groups = list(grouped(changes, lambda x: (x.backend, x.op, x.statuses)).values())
        most = _MOST_REGRESSIONS if name == "regressions" else _MOST_OTHERS
        for group in groups[:most]:
            _print_group(console, group, words if name in ("regressions", "unjudged") else {})
        if rest := sum(map(len, groups[most:])):
            say(console, (f"  and {count(rest, 'more cell')}; --json has all", "dim"))
        say(console)
    for doubt in diff.doubts:
        say(console, ("INCONCLUSIVE", "yellow"), f" {doubt}")
    if diff.removed and diff.doubts:
        say(
            console,
            ("To compare a part, name it with --backends, --ops, --dtypes or --checks.", "dim"),
        )
    say(console, (diff.headline[0].upper() + diff.headline[1:], "bold"))


def _print_group(console: Console, group: list[Change], words: dict[str, list[str]]) -> None:
    first, *others = group
    cell = f"  {first.op} {first.dtype} {first.check}"
    lines = [first.statuses, " ".join(first.why.split())]
    if first.base and first.head and first.base.status == first.head.status == "pass":
        del lines[0]
    say(console, (cell, "bold"), f" on {first.backend}: {lines.pop(0)}")
    if words and first.head and first.head.case_id:
        head = first.head
        lines.append(repro_command(first.head.case_id, words[first.backend], head.after_case_id))
    if others:
        lines.append(f"also {by_check(others, '; ')}")
    for line in filter(None, lines):
        say(console, f"    {line}")
