"""Reporting on a single call, for `judge` and `repro`."""

from collections.abc import Callable

from rich.console import Console

from opmatrix.cli.terminal import STYLES, finding_fields, print_field, say
from opmatrix.opdb.explain import INCONCLUSIVE
from opmatrix.opdb.judge import Judgement
from opmatrix.runners.execution import Returned, Unsupported
from opmatrix.runners.trial import Bench, Finding, Trial

SHRINK_SECONDS = 10.0
CONFORMS, FAILS, NOTHING_RAN = 0, 1, 2


def investigate_worst(bench: Bench, trial: Trial) -> Finding | None:
    """The most severe failure of the call, or None if it has none."""
    return None if trial.ok else bench.investigate(bench.split_by_cause(trial)[0], SHRINK_SECONDS)


def report(
    console: Console,
    source: str,
    trial: Trial,
    finding: Finding | None,
    find_gap: Callable[[Judgement], str | None] = lambda x: None if x.conclusive else INCONCLUSIVE,
) -> int:
    """Print what came of the call, and give the exit status that it earns."""
    call, judgement = trial.question.call, trial.judgement
    unsupported = isinstance(trial.outcome, Unsupported)
    right = "fallback" if trial.fallback else "pass"
    status = finding.status if finding else "unsupported" if unsupported else right
    evidence_gap = find_gap(judgement) if judgement and trial.ok else None
    if evidence_gap:
        status = "inconclusive"
    say(console, (status.upper(), STYLES[status]), (f" {call.op}", "bold"), f" on {source}")
    fields = [("call", trial.located(str(call)))]
    if finding:
        fields = [("cause", finding.cause.text), ("code", finding.cause.code)]
        fields += finding_fields(finding.failure)
    elif isinstance(trial.outcome, Unsupported):
        fields.append(("cause", trial.outcome.reason))
    elif judgement:
        ulp = "" if judgement.worst_ulp is None else f"at most {judgement.worst_ulp:.3g} ULP, "
        fields.append(("error", f"{ulp}{judgement.budget_used:.0%} of the allowed"))
        fields += [("cause", evidence_gap)] if evidence_gap else []
    if trial.fallback:
        fields.append(("fallback", trial.fallback))
    if isinstance(trial.outcome, Returned) and (launches := trial.outcome.launches):
        times = (f"{name} {seconds * 1e6:,.0f} µs" for name, seconds in launches.items())
        fields.append(("shaders", ", ".join(times)))
    profile = trial.question.profile
    for label, text in (
        *fields,
        ("rule", f"{trial.question.op.rule.describe(profile)} ({profile})"),
    ):
        print_field(console, label, text)
    return (
        FAILS if finding else NOTHING_RAN if status in ("unsupported", "inconclusive") else CONFORMS
    )


def overall(statuses: list[int]) -> int:
    return FAILS if FAILS in statuses else max(statuses)
