"""What `opmatrix run` prints at the end: a matrix per backend, then the failures."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rich.console import Console

from opmatrix.cli.terminal import (
    STYLES,
    count,
    print_failure,
    print_field,
    say,
    short_dtype,
)
from opmatrix.opdb.dtypes import BY_NAME
from opmatrix.opdb.names import BUILT_IN_BACKENDS, CHECKS
from opmatrix.opdb.records import CellResult, Report, Target
from opmatrix.opdb.registry import LISTED
from opmatrix.opdb.reports.wording import (
    KNOWN,
    alike,
    by_check,
    describe_total_evidence,
    grouped,
    offered,
    replays,
    sweep_text,
    tally,
    target_facts,
    unexpected,
)

_PARTLY = "pass, some cases not judged"
_MARKS = {  # worst first
    "crash": "C",
    "timeout": "T",
    "fail": "F",
    "flaky": "?",
    "error": "E",
    KNOWN: "k",
    "inconclusive": "i",
    "fallback": "b",
    _PARTLY: "~",
    "pass": ".",
    "unsupported": "-",
}
_STYLES = STYLES | {_PARTLY: "green", KNOWN: "yellow"}
_OF_A_FRAMEWORK = {"errors", "promotion", "views"}  # often the job of what calls a kernel
_MOST_NAMES = 40
_MOST_ROWS = 25  # beyond this, operators without a failure share one paragraph
_MOST_IN_FULL = 20
_MOST_REASONS = 8


def print_report(console: Console, report: Report) -> None:
    columns = grouped(offered(report.results), lambda result: result.backend)
    for target in report.targets:
        _print_target(console, report, target)
        if results := columns.get(target.backend):
            _print_matrix(console, results)
            _print_inconclusive(console, results)
            _print_unsupported(console, results)
            _print_fallbacks(console, results)
            _print_sweeps(console, results)
        if absent := set(report.named_ops) - {result.op for result in results or ()}:
            say(
                console,
                ("  No kernel: " if report.complete else "  Not run: ", "dim"),
                ", ".join(sorted(absent)),
            )
        say(console)
    _print_failures(console, unexpected(report.results), replays(report))
    _print_waivable(console, report)
    _print_known(console, [result for result in report.results if result.known])
    for target in report.targets:
        _print_totals(console, target, columns.get(target.backend, []))


def _print_target(console: Console, report: Report, target: Target) -> None:
    details = f" ({', '.join(target_facts(report, target))})"
    say(console, (target.backend, "bold"), f" on {target.device}", (details, "dim"))


def _print_matrix(console: Console, results: list[CellResult]) -> None:
    rows = grouped(results, _short_name)
    folded = []
    if len(rows) > _MOST_ROWS:
        folded = [
            op
            for op, row in rows.items()
            if any(r.status == "pass" for r in row)
            if not any(map(_needs_attention, row))
        ]
    shown = {op: row for op, row in rows.items() if op not in folded}
    if shown:
        _print_rows(console, shown)
    if folded:
        names = ", ".join([*folded[:_MOST_NAMES], *["…"] * (len(folded) > _MOST_NAMES)])
        text = f"No failure in {count(len(folded), 'operator')}: {names}"
        say(
            console, textwrap.fill(text, console.width, initial_indent="  ", subsequent_indent="  ")
        )


def _print_rows(console: Console, rows: dict[str, list[CellResult]]) -> None:
    """For each dtype the worst verdict of its checks, and at the end the checks that fail."""
    kinds = {
        (op, dtype): min(map(_kind, cells), key=list(_MARKS).index)
        for op, row in rows.items()
        for dtype, cells in grouped(row, lambda result: result.dtype).items()
    }
    present = {dtype for _, dtype in kinds}
    headings = {dtype: f"{short_dtype(dtype)} " for dtype in BY_NAME if dtype in present}
    margin = max(map(len, rows)) + 2
    say(console, " " * (margin + 2), ("".join(headings.values()).rstrip(), "bold"))
    for op, row in rows.items():
        line = [(f"  {op:<{margin}}", "")]
        for dtype, heading in headings.items():
            kind = kinds.get((op, dtype))
            line.append((_MARKS[kind], _STYLES[kind]) if kind else (" ", ""))
            line.append((" " * (len(heading) - 1), ""))
        line.append((_checks(result for result in row if _needs_attention(result)), "dim"))
        while not line[-1][0].strip():
            line.pop()
        say(console, *line)
    legend = "  ".join(f"{mark} {kind}" for kind, mark in _MARKS.items() if kind in kinds.values())
    say(console, (f"  {legend}", "dim"))


def _checks(results: Iterable[CellResult]) -> str:
    present = {result.check for result in results}
    return ", ".join(check for check in CHECKS if check in present)


def _kind(result: CellResult) -> str:
    if result.known:
        return KNOWN
    partial = result.unsupported_cases or result.inconclusive_cases
    return _PARTLY if result.status == "pass" and partial else result.status


def _needs_attention(result: CellResult) -> bool:
    return result.failing or result.status == "inconclusive"


def _print_inconclusive(console: Console, results: list[CellResult]) -> None:
    rows = grouped((r for r in results if r.status == "inconclusive"), _short_name)
    for op, (first, *others) in list(rows.items())[:_MOST_REASONS]:
        more = f" and {count(len(others), 'more cell')}" if others else ""
        text = f"{op} {first.dtype} {first.check}{more}: {first.cause}"
        say(console, ("  Inconclusive: ", "yellow"), text)
    if rest := list(rows)[_MOST_REASONS:]:
        text = f"{count(len(rest), 'more operator')}; see --json"
        say(console, ("  Inconclusive: ", "yellow"), text)


def _print_unsupported(console: Console, results: list[CellResult]) -> None:
    skipping = [r for r in results if r.cause and _kind(r) in (_PARTLY, "unsupported")]
    reasons = grouped(skipping, lambda result: result.cause)
    largest_first = sorted(reasons.items(), key=lambda item: -len(item[1]))
    for reason, cells in largest_first[:_MOST_REASONS]:
        cases = sum(cell.unsupported_cases for cell in cells)
        amount = count(cases, "case") if cases else _checks(cells)
        say(console, ("  Unsupported: ", "dim"), f"{reason} ({amount} of {_some_ops(cells)})")
    if rest := largest_first[_MOST_REASONS:]:
        say(console, ("  Unsupported: ", "dim"), f"{count(len(rest), 'more reason')}; see --json")


def _print_fallbacks(console: Console, results: list[CellResult]) -> None:
    rows = grouped((r for r in results if r.status == "fallback"), _short_name)
    if len(rows) > _MOST_REASONS:
        say(console, ("  Fallback: ", "dim"), f"{', '.join(rows)}; --json has the reasons")
        return
    for op, (first, *_) in rows.items():
        say(console, ("  Fallback: ", "dim"), f"{op} {first.dtype} {first.check}: {first.cause}")


def _print_sweeps(console: Console, results: list[CellResult]) -> None:
    """Of many, only those that have an error to show."""
    swept = [result for result in results if result.sweep and result.sweep.inputs]
    for result in swept if len(swept) <= _MOST_ROWS else (x for x in swept if x.worst_ulp):
        text = f"{_short_name(result)} {result.dtype}: {sweep_text(result)}"
        say(console, ("  Exhaustive: ", "dim"), text)


def _print_failures(
    console: Console, failures: list[CellResult], words: Mapping[str, Sequence[str]]
) -> None:
    """Cells of one operator that fail in the same words share an explanation."""
    groups = alike(failures)
    # Every operator gets one full explanation before any gets a second.
    ranks = _rank_within_operator(groups)
    in_full = sorted(range(len(groups)), key=ranks.__getitem__)[:_MOST_IN_FULL]
    for number, (first, *others) in enumerate(groups):
        shown = first if number in in_full else _without_examples(first)
        print_failure(console, shown, words[first.backend])
        if others:
            print_field(console, "likewise", by_check(others))
        say(console)
    if len(groups) > _MOST_IN_FULL:
        say(console, ("Some failures are abridged: `repro` and --json give them in full.\n", "dim"))


def _without_examples(result: CellResult) -> CellResult:
    kinds = tuple(kind.model_copy(update={"failure": None}) for kind in result.failure_kinds)
    return result.model_copy(update={"failure": None, "failure_kinds": kinds})


def _rank_within_operator(groups: list[list[CellResult]]) -> list[int]:
    """For each group, how many earlier ones are of the same backend and operator."""
    seen: Counter[tuple[str, str]] = Counter()
    numbers = []
    for first, *_ in groups:
        numbers.append(seen[first.backend, first.op])
        seen[first.backend, first.op] += 1
    return numbers


def _print_waivable(console: Console, report: Report) -> None:
    failures = [r for r in unexpected(report.results) if r.backend not in BUILT_IN_BACKENDS]
    # A kernel whose values are wrong fails the other checks by that alone.
    wrong = {(r.backend, r.op) for r in report.results if r.failing and r.check == "values"}
    waivable = (
        r for r in failures if r.check in _OF_A_FRAMEWORK and (r.backend, r.op) not in wrong
    )
    for backend, cells in grouped(waivable, lambda result: result.backend).items():
        checks = sorted({cell.check for cell in cells})
        native = Path(report.specs.get(backend, "")).suffix.casefold() not in ("", ".py")
        words = f'.waive = "{",".join(checks)}"' if native else f"waive={json.dumps(checks)}"
        say(console, (f"If its caller sees to that, a kernel can say so with {words}.\n", "dim"))


def _print_known(console: Console, known: list[CellResult]) -> None:
    pairs = ((reason, r) for r in known for reason in dict.fromkeys(x.known for x in r.kinds))
    for (backend, reason), group in grouped(pairs, lambda x: (x[1].backend, x[0])).items():
        cells = [result for _, result in group]
        where = f" {_some_ops(cells)} on {backend}, {count(len(cells), 'cell')}: "
        say(console, ("KNOWN", "yellow"), where, " ".join(str(reason).split()))
    if known:
        say(console)


def _print_totals(console: Console, target: Target, results: list[CellResult]) -> None:
    parts = []
    for kind, number in tally(results).items():
        amount = count(number, kind) if kind == KNOWN else f"{number:,} {kind}"
        parts += [(amount, _STYLES[kind]), (", ", "")]
    ending = f" ({describe_total_evidence(results)})" if results else "no cell ran"
    say(console, (f"{target.backend}: ", "bold"), *parts[:-1], ending)


def _short_name(result: CellResult) -> str:
    op = LISTED.get(result.op)  # a report may come from a machine with more operators
    return op.short_name if op else result.op


def _some_ops(results: Iterable[CellResult]) -> str:
    names = list(dict.fromkeys(map(_short_name, results)))
    return ", ".join(names) if len(names) <= 5 else count(len(names), "operator")
