"""Examining one cell: run its cases, judge them, and confirm and explain what fails."""

import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from opmatrix.opdb.cases import Case, cases_of, parse_case
from opmatrix.opdb.judge import Judgement
from opmatrix.opdb.model import Model
from opmatrix.opdb.names import BUILT_IN_BACKENDS, EXHAUSTIVE, OF_FAMILIES, UsageError
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.parameters import OWN_DTYPES, parameter_of
from opmatrix.opdb.records import LONGEST_TEXT, MOST_LAUNCHES, Cell, CellResult, Settings
from opmatrix.opdb.registry import LISTED, variants
from opmatrix.opdb.spread import ErrorSpread
from opmatrix.runners.cell_evidence import CellEvidence
from opmatrix.runners.earlier_calls import CallHistory
from opmatrix.runners.execution import Broke, Executor, Offer, Returned, Unsupported
from opmatrix.runners.failure_log import FailureLog
from opmatrix.runners.forms import offer_for
from opmatrix.runners.joined import SHORT, acquitted
from opmatrix.runners.trial import Bench, Trial

BATCH_ELEMENTS = 2**20
BATCH_CALLS = 128
SHRINK_SECONDS = 0.5
PLOTTED = ("values", "extremes")
MAX_FATAL_CASES = {"crash": 12, "timeout": 2}  # each costs a new process, so a cell stops there


def examine(
    cell: Cell,
    settings: Settings,
    executor: Executor,
    shrink_seconds: float = SHRINK_SECONDS,
    spec: str | None = None,
    tally: "Tally | None" = None,
    *,
    recheck_case_ids: Iterable[str] = (),
    history: CallHistory | None = None,
) -> CellResult:
    """A fault of our own gives the status `error`, and is never put down to the backend.

    With the `spec` that names the backend, a failure comes with a script. `history` carries the
    executor's calls from cell to cell, so that a failure can be traced to an earlier cell's call.
    """
    identity = {**cell.model_dump(), "backend": executor.target.backend}
    offered = offers_for(cell, executor)
    if not offered:
        undeclared = executor.offer(cell.op, cell.dtype) and "the kernel declares no such form"
        return CellResult(**identity, status="unsupported", cause=undeclared or None)
    offer = next(iter(offered.values()))
    if cell.check in offer.waived:
        return CellResult(**identity, status="unsupported", cause="the kernel waives this check")
    if cell.check == "layout" and not offer.strides:
        return CellResult(**identity, status="unsupported", cause="takes contiguous arrays only")
    tally, bench = tally or Tally(), Bench(executor, cell.dtype, settings.profile)
    tally.history = tally.history if history is None else history
    try:
        tally.recheck_case_ids = _select_case_ids(cell, recheck_case_ids)
        tally.gather(bench, cell, settings)
        verdict = tally.verdict(bench, cell, shrink_seconds, spec)
    except UsageError:
        raise
    except Exception:
        verdict = {"status": "error", "cause": f"a fault in opmatrix: {traceback.format_exc()}"}
    if executor.target.control and verdict["status"] in ("fail", "flaky", "crash"):
        cause = f"the control failed: {verdict['cause']}"
        verdict |= {"status": "error", "cause": cause, "cause_code": None, "failure_kinds": ()}
    if verdict.get("cause"):
        verdict["cause"] = verdict["cause"][:LONGEST_TEXT]
    return CellResult(**identity, **tally.figures(), **verdict, composed=offer.composed)


def offers_for(cell: Cell, executor: Executor) -> dict[Operator, Offer]:
    """The operator or its forms, as far as the check has cases of them and the backend a kernel."""
    op = LISTED[cell.op]
    having = (x for x in variants(op) if cell.check in x.generators)
    return {
        variant: offer
        for variant in ([op] if cell.check == EXHAUSTIVE else having)
        if (offer := offer_for(executor, variant, cell.dtype))
    }


def _has_dtypes(executor: Executor, case: Case) -> bool:
    """A kernel never meets an operand, or a `dtype=`, of a dtype that it is not registered for."""
    arguments = case.draft.arguments
    own = [x.dtype for k, x in case.draft.tensors.items() if parameter_of(k) not in OWN_DTYPES]
    named = (dtype for dtype in (*own, arguments.get("dtype")) if dtype is not None)
    return all(executor.offer(case.op.plain.name, dtype.name) for dtype in named)


def _batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    batch: list[Case] = []
    elements = 0
    for case in cases:
        if batch and (elements + case.size > BATCH_ELEMENTS or len(batch) == BATCH_CALLS):
            yield batch
            batch, elements = [], 0
        batch.append(case)
        elements += case.size
    if batch:
        yield batch


def _select_case_ids(cell: Cell, case_ids: Iterable[str]) -> list[str]:
    def is_of_cell(case_id: str) -> bool:
        op, *others = case_id.split("/")[1:4] or [""]
        return [op.partition("@")[0], *others] == [cell.op, cell.dtype, cell.check]

    return list(dict.fromkeys(filter(is_of_cell, case_ids)))


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)
    fallbacks: Counter[str] = field(default_factory=Counter)
    maxima: dict[str, float] = field(default_factory=dict)
    spread: ErrorSpread = field(default_factory=ErrorSpread)
    seconds: float = 0.0
    launches: dict[str, float] = field(default_factory=dict)
    inapplicable: str = ""  # why some case asks nothing of this backend
    unfinished: bool = False  # a model stopped at a step that the backend does not take
    evidence: CellEvidence = field(default_factory=CellEvidence)
    failures: FailureLog = field(default_factory=FailureLog)
    history: CallHistory = field(default_factory=CallHistory)
    recheck_case_ids: list[str] = field(default_factory=list)
    unjudged_cases: list[Case] = field(default_factory=list)
    skipped_cases: list[Case] = field(default_factory=list)  # after the cell stopped early

    def gather(self, bench: Bench, cell: Cell, settings: Settings) -> None:
        offers = offers_for(cell, bench.executor)
        cases = cases_of(cell, settings, offers.get)
        generated_ids = {case.id for case in cases} if self.recheck_case_ids else set()
        for case_id in (x for x in self.recheck_case_ids if x not in generated_ids):
            with suppress(UsageError):  # this revision cannot generate it
                case = parse_case(case_id)
                cases += [case] * (case.op in offers)
        self._run_cases(bench, cell, cases)
        declines_some = self.counts["unsupported_cases"] and self.evidence.judged_count
        if declines_some and not self.skipped_cases and self.evidence.needs_cases(cell.check):
            done = {case.id for case in cases}
            deeper = cases_of(cell, settings.model_copy(update={"depth": "full"}), offers.get)
            self._run_cases(bench, cell, [case for case in deeper if case.id not in done])

    def _run_cases(self, bench: Bench, cell: Cell, cases: list[Case]) -> None:
        if cell.check == "promotion":
            cases = [case for case in cases if _has_dtypes(bench.executor, case)]
            if not (cases or self.counts):
                self.reasons["takes no other dtype"] += 1
        fatal_counts: Counter[str] = Counter()
        while cases:
            batch = next(_batches(cases))
            self.history.extend(batch)
            failed, fatal = [], None
            for case, trial in self._unsettled(bench, batch):
                self.add(case, trial)
                failed += [] if trial.ok else [(case, trial)]
                if trial.fatal and isinstance(trial.outcome, Broke):
                    fatal, batch = trial.outcome.status, batch[: batch.index(case) + 1]
                    break
            for case, trial in failed:
                self.failures.add(bench, case, trial)
            cases = cases[len(batch) :]
            if fatal:
                fatal_counts[fatal] += 1
                if fatal_counts[fatal] == MAX_FATAL_CASES[fatal]:
                    self.skipped_cases = cases
                    return
                # Cases of the same size are the likeliest to end alike, so they go last.
                size = batch[-1].size
                cases = [x for x in cases if x.size != size] + [x for x in cases if x.size == size]

    def _unsettled(self, bench: Bench, batch: Sequence[Case]) -> Iterable[tuple[Case, Trial]]:
        """The batch's trials, but for the short ones that are right together, which it counts."""
        op, check = batch[0].op, batch[0].check
        if isinstance(op, Model):
            return ((case, trial) for case in batch for trial in bench.walk(case.call()))
        pairs = zip(batch, bench.run([case.call() for case in batch]), strict=False)
        short = sum(op.elementwise and case.size <= SHORT for case in batch)
        cases = {trial: case for case, trial in islice(pairs, short)}
        for trials, judgement in acquitted(list(cases)):
            for trial in trials:
                self.note_outcome(trial)
                self.evidence.add_case(cases.pop(trial), judged=True)
            self.counts["cases"] += len(trials)
            self.counts["elements"] += judgement.elements
            self.note_errors(judgement)
            if check in PLOTTED:
                self.spread.add(judgement)
        return chain(((case, trial) for trial, case in cases.items()), pairs)

    def note_outcome(self, trial: Trial) -> bool:
        """False if the kernel did not take the call."""
        if isinstance(trial.outcome, Unsupported):
            if trial.outcome.applies:
                self.counts["unsupported_cases"] += 1
                self.reasons[trial.located(trial.outcome.reason)] += 1
                if trial.outcome.unintended:
                    self.evidence.unintended_refusal = trial.outcome.reason
            else:
                self.inapplicable = trial.outcome.reason
            self.unfinished |= bool(trial.step)
            return False
        if isinstance(trial.outcome, Returned):
            self.seconds += trial.outcome.seconds
            for name, seconds in trial.outcome.launches.items():
                self.launches[name] = self.launches.get(name, 0.0) + seconds
        return True

    def note_errors(self, judgement: Judgement) -> None:
        for name in ("worst_ulp", "budget_used"):
            if (figure := getattr(judgement, name)) is not None:
                self.maxima[name] = max(figure, self.maxima.get(name, 0))

    def add(self, case: Case, trial: Trial) -> None:
        if not self.note_outcome(trial):
            if isinstance(trial.outcome, Unsupported) and trial.outcome.applies:
                self.evidence.add_case(case, judged=False)
                self.unjudged_cases.append(case)
            return
        judgement = trial.judgement
        if judgement and trial.ok and not judgement.conclusive:
            self.evidence.add_case(case, judged=False)
            self.unjudged_cases.append(case)
            self.counts["inconclusive_cases"] += 1
            return
        self.counts["cases"] += 1
        if not trial.ok or (judgement and judgement.elements):  # an empty result shows nothing
            self.evidence.add_case(case, judged=True)
        if judgement:
            self.counts["elements"] += judgement.elements
            self.note_errors(judgement)
            if case.check in PLOTTED and not trial.step:
                self.spread.add(judgement)
            if trial.fallback and judgement.elements:
                self.fallbacks[trial.fallback] += 1
        if not trial.ok:
            self.counts["failed_cases"] += 1

    def figures(self) -> dict[str, Any]:
        skipped = {case.id for case in self.skipped_cases}
        unjudged = {case.id for case in self.unjudged_cases} if self.recheck_case_ids else ()
        return {
            **self.counts,
            "skipped_cases": len(skipped),
            **self.maxima,
            "kernel_seconds": self.seconds,
            "launches": dict(islice(self.launches.items(), MOST_LAUNCHES)),
            "errors": self.spread.record(),
            "rechecked_case_ids": tuple(x for x in self.recheck_case_ids if x not in skipped),
            "unjudged_case_ids": tuple(x for x in self.recheck_case_ids if x in unjudged),
        }

    def verdict(
        self, bench: Bench, cell: Cell, shrink_seconds: float, spec: str | None
    ) -> dict[str, Any]:
        if kinds := self.failures.confirm(bench, self.history, shrink_seconds, spec):
            worst = kinds[0]
            shared = {x: getattr(worst, x) for x in ("status", "cause_code", "case_id", "failure")}
            shortfall = None
            if skipped := len(self.skipped_cases):
                shortfall = f"the cell stopped with {skipped:,} of its cases left"
            elif cell.check in OF_FAMILIES and not self.unfinished:
                shortfall = self.evidence.describe_shortfall(cell.check)
            return shared | {"cause": worst.cause, "failure_kinds": kinds, "shortfall": shortfall}
        if self.fallbacks and not self.unfinished:
            ((reason, _),) = self.fallbacks.most_common(1)
            share = f"{self.fallbacks.total():,} of {self.counts['cases']:,} cases fell back"
            return {"status": "fallback", "cause": f"{reason}; {share}"}
        reasons = "; ".join(reason for reason, _ in self.reasons.most_common(3)) or None
        # A built-in adapter registers every dtype, and leaves it to its library to decline one.
        claimed = cell.check == "values" and bench.executor.target.backend not in BUILT_IN_BACKENDS
        judged = self.counts["cases"] + self.counts["inconclusive_cases"]
        if self.unfinished or not (judged or claimed or self.evidence.unintended_refusal):
            return {"status": "unsupported", "cause": reasons or self.inapplicable or "no case"}
        if shortfall := self.evidence.describe_shortfall(cell.check):
            wide = "the bound is too wide to reject zeros" * bool(self.counts["inconclusive_cases"])
            parts = dict.fromkeys(filter(None, [shortfall, *(reasons or "").split("; "), wide]))
            return {"status": "inconclusive", "cause": "; ".join(parts)}
        return {"status": "pass", "cause": reasons}
