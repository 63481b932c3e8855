"""Summaries for a pull request. All text of users and workers is inside code spans."""

from collections.abc import Iterable, Sequence

from opmatrix.opdb.names import FAILING
from opmatrix.opdb.records import CellResult, Report
from opmatrix.opdb.reports.comparison import SECTIONS, Change, Diff
from opmatrix.opdb.reports.streaming import Loader, build_loader, condense_report
from opmatrix.opdb.reports.wording import (
    KNOWN,
    alike,
    count,
    describe_total_evidence,
    find_evidence_gaps,
    get_leading_kind,
    headline,
    offered,
    printable,
    replays,
    repro_command,
    tally,
    unexpected,
)

MOST_BYTES = 60_000  # GitHub takes 65,536 characters in a comment; the rest is for the user
_TABLE_BYTES = 6_000  # for any table but the one that matters most
_LONGEST_SPAN = 300
_MAX_GAPS = 10
_UNSCORED = ("inconclusive", "fallback", "unsupported")


def report_markdown(report: Report, load: Loader | None = None) -> str:
    """With `load`, the results come from there."""
    load = load or build_loader(report)
    report, summaries = condense_report(report, load, _summarize_results, keep_findings=True)
    rows = [
        [_code(target.backend), _code(target.device), report.profile_of(target.backend), *summary]
        for target, summary in summaries
    ]
    heads = ("backend", "device", "profile", "pass", "failing", "known", *_UNSCORED, "cases")
    text = f"### opmatrix: {headline(report)}\n\n{_table(heads, rows, 3 * _TABLE_BYTES)}"
    text += f"Depth {report.settings.depth}, seed {report.settings.seed}.\n\n"
    if gaps := find_evidence_gaps(report):
        text += "".join(f"- {_code(gap)}\n" for gap in gaps[:_MAX_GAPS]) + "\n"
    if inconclusive := [x for x in report.results if x.status == "inconclusive"]:
        cells = [
            [_code(x.backend), _code(f"{x.op} {x.dtype} {x.check}"), _code(x.cause or "")]
            for x in inconclusive
        ]
        text += _table(("backend", "inconclusive cell", "why"), cells, _TABLE_BYTES)
    if groups := alike(unexpected(report.results)):
        words = replays(report)
        failures = [_failure(group, words[group[0].backend]) for group in groups]
        titles = ("status", "backend", "cell", "cause", "to reproduce")
        text += _table(titles, failures, MOST_BYTES - _size(text))
    return text


def diff_markdown(diff: Diff) -> str:
    start = f"### opmatrix: {diff.headline}\n\n"
    start += "".join(f"- {_code(doubt)}\n" for doubt in diff.doubts[:10]) + "\n" * bool(diff.doubts)
    facts = [
        [_code(text or "none") for text in (x.backend, x.name, x.base, x.head)]
        for x in diff.environment
    ]
    rest = ""
    sections = diff.sections()
    regressions = sections.pop("regressions", [])
    for name, changes in sections.items():
        rest += f"<details><summary>{SECTIONS[name]}: {len(changes):,}</summary>\n\n"
        rest += f"{_changes(changes, _TABLE_BYTES * 2 // 3)}</details>\n\n"
    if facts:
        rest += _table(("backend", "what changed", "base", "head"), facts, _TABLE_BYTES)
    first = _changes(regressions, MOST_BYTES - _size(start + rest)) if regressions else ""
    return start + first + rest


def _summarize_results(results: list[CellResult]) -> list[str]:
    results = offered(results)
    counts = tally(results)
    numbers = (
        counts.get("pass", 0),
        sum(counts.get(status, 0) for status in FAILING),
        *(counts.get(kind, 0) for kind in (KNOWN, *_UNSCORED)),
    )
    return [*(f"{number:,}" for number in numbers), describe_total_evidence(results)]


def _failure(group: list[CellResult], replay: Sequence[str]) -> list[str]:
    first, *others = group
    cell = _code(f"{first.op} {first.dtype} {first.check}")
    kind = get_leading_kind(first)
    command = repro_command(kind.case_id, replay, kind.after_case_id) if kind.case_id else ""
    causes = [x.cause for x in first.kinds if not x.known]
    return [
        first.status,
        _code(first.backend),
        cell + (f" and {len(others):,} alike" if others else ""),
        "; ".join(map(_code, causes)),
        _code(command) if len(command) <= _LONGEST_SPAN else "see the report",
    ]


def _changes(changes: list[Change], room: int) -> str:
    rows = [
        [
            _code(change.backend),
            _code(f"{change.op} {change.dtype} {change.check}"),
            change.statuses,
            _code(change.why),
        ]
        for change in changes
    ]
    return _table(("backend", "cell", "status", "why"), rows, room)


def _table(heads: Sequence[str], rows: Sequence[Iterable[str]], room: int) -> str:
    """As many rows as fit into `room` bytes, and then how many did not."""
    text = _row(heads) + _row("---" for _ in heads)
    room -= _size(text) + 100
    for shown, row in enumerate(map(_row, rows)):
        room -= _size(row)
        if room < 0:
            return f"{text}\n{count(len(rows) - shown, 'more row')} would not fit here.\n\n"
        text += row
    return f"{text}\n"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _size(text: str) -> int:
    return len(text.encode())


def _code(text: str) -> str:
    """A code span, in which GitHub finds no mention, link or markup."""
    line = " ".join(printable(text).split())
    line = line if len(line) <= _LONGEST_SPAN else line[: _LONGEST_SPAN - 1] + "…"
    # Look-alikes: a backtick would end the span, and a bar the table's cell.
    return f"`{line.translate({ord('`'): 0x27, ord('|'): 0xA6})}`" if line else ""
