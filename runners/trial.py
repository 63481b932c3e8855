"""Trying calls on a backend, and the experiments that turn a failure into a finding."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Self

from opmatrix.opdb.calls import Call
from opmatrix.opdb.cases import Case
from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.causes import Diagnosis, diagnose, diagnose_all
from opmatrix.opdb.dtypes import Shape, find_dtype
from opmatrix.opdb.evidence import symptom
from opmatrix.opdb.explain import example, worst_index
from opmatrix.opdb.judge import INVALID_CALL, Judgement, Question
from opmatrix.opdb.layouts import LAZY_VIEWS
from opmatrix.opdb.model import Model
from opmatrix.opdb.names import Profile, Status
from opmatrix.opdb.records import Example, Failure
from opmatrix.opdb.registry import operator_named
from opmatrix.opdb.shrink import shrink
from opmatrix.runners.execution import Broke, Executor, Outcome, Returned, Suspicion

# A failure that comes half the time passes for a steady one in 1 of 2^REPEATS cells.
REPEATS = 6
REPEATS_OF_LARGE = 2
LARGE = 100_000  # elements


@dataclass(frozen=True, eq=False)
class Trial:
    question: Question
    outcome: Outcome
    layout_cause: Cause | None = None  # where the same values pass when contiguous
    step: str = ""  # in a model, such as "step 5, block1.depthwise.norm"
    diagnosis: Diagnosis | None = None  # where this stands for one of the call's several failures

    @cached_property
    def _judgements(self) -> list[Judgement]:
        if not isinstance(self.outcome, Returned):
            return []
        results = self.outcome.outputs, self.outcome.other_outputs
        return [self.question.judge(outputs) for outputs in results if outputs is not None]

    @cached_property
    def judgement(self) -> Judgement | None:
        if self.diagnosis:
            return self.diagnosis.judgement
        return min(self._judgements, key=lambda judgement: judgement.ok, default=None)

    @cached_property
    def suspicion(self) -> Suspicion | None:
        """What the kernel did with its memory, where that explains wrong values."""
        found = self.outcome.suspicion if isinstance(self.outcome, Returned) else None
        if not (found and self.judgement and self.judgement.failed):
            return None
        unexplained = found.if_either_is_right and not any(x.ok for x in self._judgements)
        return None if unexplained else found

    @property
    def modified(self) -> tuple[str, ...]:
        return self.outcome.modified if isinstance(self.outcome, Returned) else ()

    @property
    def fallback(self) -> str | None:
        return self.outcome.fallback if isinstance(self.outcome, Returned) else None

    @property
    def ok(self) -> bool:
        """Also true of an unsupported call."""
        if isinstance(self.outcome, Broke) or self.modified:
            return False
        return self.judgement is None or self.judgement.ok

    @property
    def fatal(self) -> bool:
        return isinstance(self.outcome, Broke) and self.outcome.status != "fail"

    @cached_property
    def _observed_cause(self) -> Cause | None:
        """One that was seen directly, and needs no diagnosis of the values."""
        if isinstance(self.outcome, Broke):
            status = self.outcome.status
            return Cause(self.outcome.code if status == "fail" else status, self.outcome.summary)
        if self.modified:
            return Cause("input_modified", f"input modified: {', '.join(self.modified)}")
        if self.suspicion:
            return self.suspicion.what.add_context(suffix=f": {self.suspicion.where}")
        return None

    @cached_property
    def cause(self) -> Cause:
        if self.diagnosis:
            return self.diagnosis.cause
        if cause := self.layout_cause or self._observed_cause:
            return cause
        assert self.judgement
        return diagnose(self.judgement)

    def split_by_cause(self) -> list["Trial"]:
        """This failed trial, once for each way in which its elements are wrong, worst first."""
        if self.layout_cause or self.suspicion or not self.judgement:
            return [self]
        parts = [replace(self, diagnosis=diagnosis) for diagnosis in diagnose_all(self.judgement)]
        return [self, *parts] if self.modified else parts

    @cached_property
    def symptom(self) -> object:
        if isinstance(self.outcome, Broke):
            summary = self.outcome.symptom or self.outcome.summary
            return "".join(letter for letter in summary if not letter.isdigit())
        if self.suspicion:
            return self.suspicion.what.text
        return self.modified or (self.judgement and symptom(self.judgement))

    @property
    def worst(self) -> Shape:
        failed = self.judgement and self.judgement.failed
        return worst_index(failed) if failed else ()

    def located(self, text: str) -> str:
        return f"{self.step} ({self.question.op.short_name}): {text}" if self.step else text

    def example(self) -> Example:
        detail = self.outcome.detail if isinstance(self.outcome, Broke) else ""
        return example(self.question.call, self.judgement, detail)


@dataclass(frozen=True)
class Finding:
    status: Status
    cause: Cause
    failure: Failure
    smallest: Trial

    @classmethod
    def from_trial(cls, trial: Trial, cause: Cause) -> Self:
        status: Status = trial.outcome.status if isinstance(trial.outcome, Broke) else "fail"
        return cls(status, cause, Failure(found=trial.example()), trial)


@dataclass(frozen=True)
class Bench:
    """The kernels of one backend for one dtype, under one profile."""

    executor: Executor
    dtype: str
    profile: Profile

    def ask(self, call: Call) -> Question:
        flush = tuple(map(find_dtype, self.executor.target.flush_subnormals))
        return Question(call, self.profile, flush)

    def run(self, calls: Sequence[Call]) -> Iterator[Trial]:
        for call, outcome in zip(calls, self.executor.run(self.dtype, calls), strict=False):
            yield Trial(self.ask(call), outcome)

    def attempt(self, question: Question) -> Trial:
        (outcome,) = self.executor.run(self.dtype, [question.call])
        return Trial(question, outcome)

    def run_case(self, case: Case) -> Iterator[Trial]:
        return self.walk(case.call()) if isinstance(case.op, Model) else self.run([case.call()])

    def walk(self, call: Call) -> Iterator[Trial]:
        """A model's steps, up to the first that has no right result to pass on."""
        steps, result = operator_named(call.op).reference(**call.arguments), None
        for number in count(1):
            try:
                step = steps.send(result)
            except StopIteration:
                return
            ordered = operator_named(step.op).signature.bind(**step.arguments).arguments
            trial = self.attempt(self.ask(Call(step.op, dict(ordered))))
            trial = replace(trial, step=f"step {number}, {step.layer}")
            yield trial
            if not (isinstance(trial.outcome, Returned) and trial.ok):
                return
            result = trial.outcome.outputs[0]

    def split_by_cause(self, trial: Trial) -> list[Trial]:
        """Like `Trial.split_by_cause`, but it first tries whether the layout alone is the cause."""
        call = trial.question.call
        timed_out = isinstance(trial.outcome, Broke) and trial.outcome.status == "timeout"
        if call.layouts and not timed_out and self.attempt(self.ask(replace(call, layouts={}))).ok:
            cause = _describe_layouts(call)
            # How misread values look says nothing, but what a form did to its operands does.
            if trial.question.op.form or trial.suspicion or not trial.judgement:
                cause = trial.cause.add_context(f"{cause.text}: ")
            trial = replace(trial, layout_cause=cause)
        return trial.split_by_cause()

    def investigate(self, trial: Trial, shrink_seconds: float) -> Finding:
        """Run a failed call again to confirm it, then shrink it."""
        cause = Cause(trial.cause.code, trial.located(trial.cause.text))
        finding = Finding.from_trial(trial, cause)
        if not self._repeats(trial):
            when = "when run alone" if trial.fatal else "when run again"
            cause = Cause("not_repeatable", f"{cause.text}; not {when}")
            return replace(finding, status="flaky", cause=cause)
        if finding.status == "timeout" or not trial.question.op.shrinkable:
            return finding
        smallest = self._shrink(trial, shrink_seconds)
        shrunk = None if smallest is trial else smallest.example()
        failure = Failure(found=finding.failure.found, shrunk=shrunk)
        return replace(finding, failure=failure, smallest=smallest)

    def _repeats(self, trial: Trial) -> bool:
        if trial.fatal:
            self.executor.restart()
            return not self.attempt(trial.question).ok
        if trial.judgement and trial.question.op.is_random:
            return True  # the next draw may be lucky, and a right kernel does not fail by chance
        repeats = REPEATS if trial.question.call.size <= LARGE else REPEATS_OF_LARGE
        return not any(self.attempt(trial.question).ok for _ in range(repeats))

    def _shrink(self, trial: Trial, seconds: float) -> Trial:
        smallest, deadline = trial, time.monotonic() + seconds

        def fails_alike(call: Call) -> Shape | None:
            nonlocal smallest
            question = self.ask(call)
            try:
                _ = question.signature
            except INVALID_CALL:
                return None
            candidate = self.attempt(question)
            if candidate.ok or candidate.symptom != trial.symptom:
                return None
            smallest = candidate
            return candidate.worst

        shrink(trial.question.call, trial.worst, fails_alike, lambda: time.monotonic() >= deadline)
        return smallest


def _describe_layouts(call: Call) -> Cause:
    layouts = ", ".join(dict.fromkeys(call.layouts.values()))
    if layouts in LAZY_VIEWS:
        return Cause("layout_dependent", f"only with a {layouts} view")
    if layouts == "misaligned":
        return Cause("alignment_dependent", "only when misaligned")
    return Cause("layout_dependent", f"only when strided ({layouts})")
