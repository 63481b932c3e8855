"""The audit of one operator in one dtype."""

import traceback
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from opmatrix.opdb.cases import Case, cases_of
from opmatrix.opdb.dtypes import FLOATS, find_dtype
from opmatrix.opdb.explain import worst_index
from opmatrix.opdb.judge import INVALID_CALL, Question, quietly
from opmatrix.opdb.records import Cell
from opmatrix.opdb.registry import operator_named
from opmatrix.runners.audit.alternatives import ALTERNATIVES
from opmatrix.runners.audit.faults import FAULTS
from opmatrix.runners.audit.mutants import Alternative, Fault, Mutant, Site, same_bits
from opmatrix.runners.audit.records import Fate, Task, Verdict
from opmatrix.runners.audit.witnesses import Witness, is_gross
from opmatrix.runners.execution import Returned
from opmatrix.runners.trial import Trial


def cases_for(task: Task) -> list[Case]:
    """The suite's own cases: the quick ones first, and of each kind the smallest first."""
    cells = (
        Cell(op=task.op.partition("@")[0], dtype=task.dtype, check=check) for check in task.checks
    )
    quick = task.settings.model_copy(update={"depth": "quick"})
    found: dict[str, Case] = {}
    for cell in cells:
        # A call that is drafted at both depths is quick, whichever draft comes last.
        for settings in (task.settings, quick):
            found |= {
                case.id: case for case in cases_of(cell, settings, lambda x: x.name == task.op)
            }
    return sorted(found.values(), key=lambda case: (not case.draft.quick, case.size))


@quietly
def audit(
    task: Task,
    mutants: Iterable[Mutant] = (*FAULTS, *ALTERNATIVES),
    cases: Sequence[Case] | None = None,
) -> list[Verdict]:
    """One verdict for each of the `mutants` that applies."""
    campaign = _Campaign(task)
    chosen = [mutant for mutant in mutants if mutant.applies(campaign.op, campaign.dtype)]
    for mutant in chosen:
        campaign.enlist(mutant)
    for case in cases_for(task) if cases is None else cases:
        campaign.attempt(case)
    return [campaign.verdict(mutant) for mutant in chosen]


class _Judge:
    """Judges the mutants on one call. Most give the reference's bits, which are judged once."""

    def __init__(self, question: Question) -> None:
        self.site = Site(question)

    @cached_property
    def _control(self) -> Trial:
        return Trial(self.site.question, Returned(self.site.right))

    def trial(self, mutant: Mutant) -> Trial:
        question, outcome = self.site.question, mutant.run(self.site)
        untouched = isinstance(outcome, Returned) and not outcome.modified
        if (
            untouched
            and isinstance(outcome, Returned)
            and same_bits(outcome.outputs, self.site.right)
        ):
            return self._control
        if isinstance(mutant, Alternative) and mutant.flushes:
            question = replace(question, flush=FLOATS)
        return Trial(question, outcome)

    def convicts(self, trial: Trial) -> bool:
        """A call that the reference itself fails says nothing about a fault."""
        return not trial.ok and self._control.ok


class _Campaign:
    def __init__(self, task: Task) -> None:
        self.op, self.dtype = operator_named(task.op), find_dtype(task.dtype)
        self._profile = task.settings.profile
        self._running: list[Mutant] = []
        self._facts: dict[Mutant, dict[str, Any]] = {}
        self._witnesses: dict[Witness, _Judge | None] = {}

    def enlist(self, mutant: Mutant) -> None:
        """Each starts with the fate that it will have if no case fails it."""
        self._running.append(mutant)
        self._facts[mutant] = {"fate": "accepted"}
        if not isinstance(mutant, Fault):
            return
        try:
            witness = next(filter(None, (self._shown(mutant, x) for x in mutant.witnesses)), None)
        except Exception:
            self._settle(mutant, "error", detail=traceback.format_exc())
            return
        self._facts[mutant] = {"fate": "survived", "witness": witness}
        if witness is None:
            self._settle(mutant, "no witness")

    def attempt(self, case: Case) -> None:
        if not self._running:
            return
        judge = _Judge(Question(case.call(), self._profile))
        where = {"case_id": case.id, "depth": "quick" if case.draft.quick else "full"}
        for mutant in list(self._running):
            try:
                trial = judge.trial(mutant)
                if isinstance(mutant, Fault):
                    if judge.convicts(trial):
                        self._settle(mutant, "caught", **where)
                elif not trial.ok:
                    self._settle(mutant, "blamed", **where, detail=_complaint(trial))
            except Exception:  # ours, so it must never pass for a catch
                self._settle(mutant, "error", **where, detail=traceback.format_exc())

    def verdict(self, mutant: Mutant) -> Verdict:
        facts = self._facts[mutant]
        return Verdict(op=self.op.name, dtype=self.dtype.name, kernel=mutant.name, **facts)

    def _settle(self, mutant: Mutant, fate: Fate, **facts: Any) -> None:
        self._running.remove(mutant)
        self._facts[mutant] |= {"fate": fate, **facts}

    def _shown(self, fault: Fault, witness: Witness) -> str | None:
        if witness not in self._witnesses:
            self._witnesses[witness] = self._pose(witness)
        if (judge := self._witnesses[witness]) is None:
            return None
        trial, site = judge.trial(fault), judge.site
        # Were the judge the only test, a blind one would leave no witness and so no survivor.
        # One draw is grossly unlike another, and as right.
        trusted = witness.tame and self._profile != "relaxed" and not self.op.is_random
        if judge.convicts(trial) or (
            trusted
            and isinstance(trial.outcome, Returned)
            and is_gross(trial.outcome.outputs, site.right)
        ):
            return str(site.question.call)
        return None

    def _pose(self, witness: Witness) -> _Judge | None:
        if (call := witness.call(self.op, self.dtype)) is None:
            return None
        question = Question(call, self._profile)
        try:
            _ = question.signature, question.claims
        except INVALID_CALL:  # written for another operator or dtype
            return None
        return _Judge(question)


def _complaint(trial: Trial) -> str:
    judgement = trial.judgement
    if judgement is None or (failed := judgement.failed) is None:
        return trial.cause.text
    claim, index = failed.claim, worst_index(failed)
    got, exact, allowed = (
        np.broadcast_to(x, failed.wrong.shape)[index]
        for x in (failed.got, claim.exact, claim.allowed)
    )
    return f"{claim.subject}{list(index) or ''}: got {got}, exact {exact}, allowed {allowed:.4g}"
