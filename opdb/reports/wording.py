"""Results in words, the same in a terminal and in every export."""

import shlex
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from opmatrix.opdb.names import BUILT_IN_BACKENDS, FAILING, STATUSES
from opmatrix.opdb.records import (
    LONGEST_TEXT,
    Cell,
    CellResult,
    Element,
    Example,
    Failure,
    FailureKind,
    Peak,
    Report,
    Target,
)
from opmatrix.opdb.reports.gist import gist

KNOWN = "known failure"
LABEL_WIDTH = 9

_JUDGED = ("pass", "fallback", *FAILING)


def printable(text: str) -> str:
    """`text` with its control characters spelled out, but for line ends."""
    return "".join(c if c.isprintable() or c in "\n\xa0" else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def with_link(reason: str, link: str) -> str:
    return (f"{reason} ({link})" if link else reason)[:LONGEST_TEXT]


def grouped[Item, Key: Hashable](
    items: Iterable[Item], key: Callable[[Item], Key]
) -> dict[Key, list[Item]]:
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def is_offered(result: CellResult) -> bool:
    """Whether the backend has a kernel for the result's cell."""
    return result.status != "unsupported" or bool(result.cause)


def offered(results: Iterable[CellResult]) -> list[CellResult]:
    return list(filter(is_offered, results))


def unexpected(results: Iterable[CellResult]) -> list[CellResult]:
    return [result for result in results if result.failing and not result.known]


def get_leading_kind(result: CellResult) -> FailureKind:
    """The worst failure of a failing cell that is not known, or else its worst."""
    return min(result.kinds, key=lambda kind: bool(kind.known))


def alike(failures: Iterable[CellResult]) -> list[list[CellResult]]:
    """Worst first, in groups of one operator's cells that fail in the same words."""

    def get_key(result: CellResult) -> Hashable:
        causes = frozenset(gist(x.cause) for x in result.kinds if result.known or not x.known)
        return result.backend, result.op, result.status, causes

    worst_first = sorted(failures, key=lambda result: FAILING.index(result.status))
    return list(grouped(worst_first, get_key).values())


def by_check(results: Iterable[Cell], separator: str = "\n") -> str:
    checks = grouped(results, lambda result: result.check)
    return separator.join(f"{c} in {', '.join(r.dtype for r in own)}" for c, own in checks.items())


def headline(report: Report) -> str:
    failures = len(unexpected(report.results))
    verdict = count(failures, "unexpected failure") if failures else "no unexpected failure"
    if not report.complete:
        return f"the run did not finish; {verdict} so far"
    if not failures and find_evidence_gaps(report):
        return "inconclusive: too little was judged"
    inconclusive = sum(result.status == "inconclusive" for result in report.results)
    return f"{verdict}, {count(inconclusive, 'inconclusive cell')}" if inconclusive else verdict


def describe_evidence(result: CellResult) -> str:
    """Such as "12 of 50 cases judged"."""
    return describe_total_evidence([result])


def describe_total_evidence(results: Sequence[CellResult]) -> str:
    judged = sum(result.cases for result in results)
    others = {
        "unsupported": sum(result.unsupported_cases for result in results),
        "inconclusive": sum(result.inconclusive_cases for result in results),
        "not run": sum(result.skipped_cases for result in results),
    }
    if not any(others.values()):
        return f"{count(judged, 'case')} judged"
    details = "".join(f", {number:,} {word}" for word, number in others.items() if number)
    return f"{judged:,} of {count(judged + sum(others.values()), 'case')} judged{details}"


def find_evidence_gaps(report: Report) -> list[str]:
    """The backends and operators that were asked for, and of which too little was judged."""
    if not report.complete:  # which says more
        return []
    gaps = []
    columns = grouped(report.results, lambda result: result.backend)
    for target in report.targets:
        results = columns.get(target.backend, [])
        if not any(x.status in _JUDGED for x in results):
            gaps.append(f"nothing was judged on {target.backend}{_list_reasons(results)}")
            continue
        for op, row in grouped(results, lambda result: result.op).items():
            values = [x for x in row if x.check == "values"] or row
            statuses = {x.status for x in values}
            # A user's kernel is asked for by being registered. A built-in backend has them all.
            named = op in report.named_ops or target.backend not in BUILT_IN_BACKENDS
            if named and "inconclusive" in statuses and statuses.isdisjoint(_JUDGED):
                subject = f"{op} on {target.backend}"
                gaps.append(f"too little was judged of {subject}{_list_reasons(values)}")
            # A known failure must not excuse the cases that it keeps from being judged.
            hiding = (
                x for x in row if x.known and x.shortfall and x.backend not in BUILT_IN_BACKENDS
            )
            if cell := next(hiding, None):
                subject = f"{op} {cell.dtype} {cell.check} on {target.backend}"
                gaps.append(
                    f"too little was judged beside a failure of {subject} ({cell.shortfall})"
                )
    rows = grouped(report.results, lambda result: result.op)
    for op in report.named_ops:
        if all(x.status == "unsupported" for x in rows.get(op, [])):
            gaps.append(f"nothing was judged of {op}{_list_reasons(rows.get(op, []))}")
    return gaps


def _list_reasons(results: Sequence[CellResult]) -> str:
    inconclusive_first = sorted(results, key=lambda x: x.status != "inconclusive")
    reasons = list(dict.fromkeys(x.cause for x in inconclusive_first if x.cause))
    return f" ({'; '.join(reasons[:3]) or 'no kernel for the selected cells'})"


def tally(results: Iterable[CellResult]) -> dict[str, int]:
    """How many have each status, with known failures apart."""
    found = Counter(KNOWN if result.known else result.status for result in results)
    return {kind: found[kind] for kind in (*STATUSES, KNOWN) if found[kind]}


def target_facts(report: Report, target: Target) -> list[str]:
    facts = [f"{report.profile_of(target.backend)} profile"]
    facts += [f"{library} {version}" for library, version in target.versions.items()]
    if target.flush_subnormals:
        facts.append(f"flushes subnormals in {', '.join(target.flush_subnormals)}")
    return facts + ["the harness's control"] * target.control


def replays(report: Report) -> dict[str, list[str]]:
    """By backend, what `opmatrix repro` needs after a case id."""

    def words(target: Target) -> list[str]:
        used = report.profile_of(target.backend)
        spec = report.specs.get(target.backend, target.backend)
        return ["--backend", spec, *([] if used == target.profile else ["--profile", used])]

    return {target.backend: words(target) for target in report.targets}


def sweep_text(result: CellResult) -> str:
    """Such as "65,536 inputs, at worst 0.7 ULP, at input = 1.5"."""
    if not result.sweep:
        return ""
    worst, finite = result.sweep.worst, result.sweep.worst_finite
    text = count(result.sweep.inputs, "input")
    text += f", at worst {_peak(worst)}" if worst else ""
    return text + (f"; where finite, {_peak(finite)}" if finite and finite != worst else "")


def _peak(peak: Peak) -> str:
    inputs = ", ".join(f"{name} = {value}" for name, value in peak.at.items())
    return f"{peak.ulp:.5g} ULP, at {inputs}"


def failure_text(result: CellResult, replay: Sequence[str] | None = None) -> str:
    fields = failure_fields(result, replay)
    return "\n".join(f"  {label:<{LABEL_WIDTH}}{hang(text)}" for label, text in fields)


def failure_fields(
    result: CellResult, replay: Sequence[str] | None = None
) -> Iterator[tuple[str, str]]:
    """Each kind of failure, those that are not known first. Only the first has its example."""
    words = ["--backend", result.backend] if replay is None else replay
    if not result.kinds and result.cause:
        yield "cause", result.cause
    for index, kind in enumerate(sorted(result.kinds, key=lambda kind: bool(kind.known))):
        cause = result.cause if kind is result.kinds[0] and result.cause else kind.cause
        yield "also" if index else "cause", cause
        if kind.cause_code:
            extent = f", in {count(len(kind.cases), 'case')}" if result.kinds[1:] else ""
            yield "code", kind.cause_code + extent
        if kind.known:
            yield "known", kind.known
        if kind.failure and not index:
            yield from finding_fields(kind.failure)
        if kind.case_id:
            yield "repro", repro_command(kind.case_id, words, kind.after_case_id)
    if result.shortfall:
        yield "unjudged", result.shortfall


def repro_command(case_id: str, replay: Sequence[str], after_case_id: str | None = None) -> str:
    after = ["--after", after_case_id] if after_case_id else []
    return shlex.join(["opmatrix", "repro", case_id, *after, *replay])


def finding_fields(failure: Failure) -> Iterator[tuple[str, str]]:
    yield "call", failure.found.call
    if worst := failure.found.worst:
        yield "worst", _place(worst)
        yield "got", worst.got
        yield "exact", worst.exact
        yield "error", _error(worst)
    if failure.found.detail:
        yield "detail", failure.found.detail
    if failure.shrunk:
        yield "shrunk", "\n".join(_in_brief(failure.shrunk))


def _place(worst: Element) -> str:
    inputs = ", ".join(f"{name} = {value}" for name, value in worst.inputs.items())
    return (
        f"{_subject(worst)}{f' at {inputs}' if inputs else ''}; "
        f"{worst.wrong:,} of {count(worst.total, 'element')} wrong"
    )


def _subject(worst: Element) -> str:
    return f"{worst.subject}{list(worst.index) or ''}"


def _error(worst: Element) -> str:
    if worst.error <= worst.allowed:  # the fault is of another kind, such as the sign of a zero
        return f"{worst.error:.4g} in magnitude"
    ulp = "" if worst.ulp is None else f" ({worst.ulp:.4g} ULP)"
    return f"{worst.error:.4g}{ulp}, allowed {worst.allowed:.4g}"


def _in_brief(example: Example) -> Iterator[str]:
    yield example.call
    for name, values in example.operands.items():
        yield f"{name} = {' '.join(values.split())}"
    if worst := example.worst:
        yield f"{_subject(worst)}: got {worst.got}, exact {worst.exact}, error {_error(worst)}"


def hang(text: str) -> str:
    return text.rstrip().replace("\n", "\n" + " " * (LABEL_WIDTH + 2))
