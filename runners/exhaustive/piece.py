"""Examining every input of a cell, or of one of its pieces."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from opmatrix.opdb.calls import Call
from opmatrix.opdb.cases import Case
from opmatrix.opdb.causes import split_by_symptom
from opmatrix.opdb.dtypes import FLOAT32, Array
from opmatrix.opdb.evidence import symptom
from opmatrix.opdb.exhaustive.domain import CALL_SIZE, cases_in, pieces_of, sample_through
from opmatrix.opdb.exhaustive.merge import gravity, merged
from opmatrix.opdb.exhaustive.screen import BLOCK, Screen
from opmatrix.opdb.explain import spell, worst_index
from opmatrix.opdb.failure_size import FailureSize, add_sizes, measure_failure
from opmatrix.opdb.judge import Judgement, Question, quietly
from opmatrix.opdb.layouts import Strided, place
from opmatrix.opdb.records import Cell, CellResult, Peak, Settings, Sweep
from opmatrix.opdb.spread import ErrorSpread
from opmatrix.runners.examine import SHRINK_SECONDS, Tally, examine
from opmatrix.runners.execution import Executor, Returned
from opmatrix.runners.trial import Bench, Trial

_CALLS_AT_ONCE = 2  # so that the kernel can work on one while the other is judged
_KEPT_BYTES = 31 * 2**20


class PieceResult(CellResult):
    """No verdict on the cell: it counts only once it is merged with all the others."""

    piece: int


def examine_sweep(
    cell: Cell, settings: Settings, executor: Executor, piece: int | None, spec: str | None = None
) -> CellResult:
    """One piece, or with None the whole cell."""

    def one(number: int | None) -> CellResult:
        return examine(cell, settings, executor, SHRINK_SECONDS, spec, _Sweeping(piece=number))

    if piece is None:
        return merged([one(number) for number in pieces_of(cell)])
    return PieceResult(**dict(one(piece)), piece=piece)


@cache
def _offsets() -> Array:
    # Once glibc has had a block this large back, it keeps smaller ones for reuse (see mallopt).
    # Else each call's arrays would be faulted in anew, which takes longer than most kernels.
    np.empty(_KEPT_BYTES, np.uint8)
    return np.arange(CALL_SIZE, dtype=np.uint32)


def _consecutive(first: int) -> Array:
    return np.asarray(_offsets() + np.uint32(first)).view(FLOAT32)


def _placed_consecutive(first: int) -> Strided:
    return place(_consecutive(first))


class _Consecutive(Strided):
    """It crosses to the kernel's process as its first bit pattern, and is made again there."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _placed_consecutive, (int(self.storage.view(np.uint32)[0]),)


class _ConsecutiveCall(Call):
    def placed(self) -> dict[str, Any]:
        return {
            name: _Consecutive(**vars(value)) if isinstance(value, Strided) else value
            for name, value in super().placed().items()
        }


def _call_of(case: Case) -> Call:
    """The same as `case.call()`, for a case of a piece."""
    ((name, tensor),) = case.draft.tensors.items()
    arguments = {**case.draft.arguments, name: _consecutive(tensor.start)}
    return _ConsecutiveCall(case.op.name, dict(case.op.signature.bind(**arguments).arguments))


@dataclass
class _Sweeping(Tally):
    """A bound so wide that zeros would pass leaves nothing out here: every input is to count."""

    piece: int | None = None
    inputs: int = 0
    wrong: int = 0
    peaks: dict[str, Peak] = field(default_factory=dict)  # by field of `Sweep`
    cleared: Counter[int] = field(default_factory=Counter)  # by key of `Errors.ulps`
    worst_cleared: list[tuple[Array, ...]] = field(default_factory=list)  # input and outputs
    counted_twice: ErrorSpread = field(default_factory=ErrorSpread)
    chosen: tuple[Case, Trial] | None = None
    totals: dict[object, FailureSize] = field(default_factory=dict)  # by symptom
    first_cases: dict[object, Case] = field(default_factory=dict)  # by symptom
    gravest: tuple[float, float] = (-1, -1)
    culprit: int | None = None  # the bit pattern of the gravest wrong input

    def gather(self, bench: Bench, cell: Cell, settings: Settings) -> None:
        cases = cases_in(cell, self.piece)
        if self.piece is None:
            self._take(bench, None, cases, [case.call() for case in cases])
        else:
            self._sweep_piece(bench, cases)
        if self.chosen:
            self.failures.add(bench, *self.chosen)
            for key, case in self.first_cases.items():
                if not any(key in group.symptoms for group in self.failures.groups.values()):
                    trial = bench.attempt(bench.ask(case.call()))
                    if not trial.ok:
                        self.failures.add(bench, case, trial)
            self.failures.set_totals(cases[0].id, self.totals)

    def _sweep_piece(self, bench: Bench, cases: list[Case]) -> None:
        question = bench.ask(_with_operand(_call_of(cases[0]), np.ones(1, FLOAT32)))
        screen = Screen(question)
        for start in range(0, len(cases), _CALLS_AT_ONCE):
            batch = cases[start : start + _CALLS_AT_ONCE]
            if not self._take(bench, screen, batch, list(map(_call_of, batch))):
                break
        else:
            self._choose_a_sample(bench)
        self._measure_the_cleared(question)

    def _take(
        self, bench: Bench, screen: Screen | None, cases: list[Case], calls: list[Call]
    ) -> bool:
        """False after a crash or timeout."""
        for case, trial in zip(cases, bench.run(calls), strict=False):
            if not self.note_outcome(trial):
                continue
            self.counts["cases"] += 1
            if trial.fallback:
                self.fallbacks[trial.fallback] += 1
            failures = [x for part in self._parts(screen, trial) if (x := self._count(part))]
            if failures or trial.modified or not isinstance(trial.outcome, Returned):
                self.counts["failed_cases"] += 1
                self.first_cases = dict.fromkeys(self.totals, case) | self.first_cases
                weight, culprit = max(failures, key=lambda x: x[0], default=((0, 0), None))
                if weight > self.gravest or trial.fatal:
                    # Without the reference and the claims that it may have come to hold.
                    bare = Trial(replace(trial.question), trial.outcome)
                    self.gravest, self.culprit, self.chosen = weight, culprit, (case, bare)
            if trial.fatal:
                return False
        return True

    def _parts(self, screen: Screen | None, trial: Trial) -> Iterator[Judgement]:
        """Judgements of what the screen leaves. What it clears is counted here."""
        call, outcome = trial.question.call, trial.outcome
        if not isinstance(outcome, Returned):
            return
        inputs, sifted = next(iter(call.arrays.values())), None
        # Whether a custom operator is defined at an infinity depends on the NaNs that follow it.
        if screen and outcome.other_outputs is None and not np.isinf(inputs[0]):
            sifted = screen.sift(inputs, outcome.outputs)
        if sifted is None:
            yield from filter(None, [trial.judgement])
            return

        doubtful = sifted.doubtful
        self.cleared += sifted.above
        self.cleared[-1] += len(inputs) - len(doubtful) - sifted.above.total()
        if sifted.worst >= 0:
            place = np.array([sifted.worst])
            self.worst_cleared.append((inputs[place], *(x[place] for x in outcome.outputs)))
            if sifted.worst_ulp:
                self._note_worst(sifted.worst_ulp, call, sifted.worst)
        for start in range(0, len(doubtful), BLOCK):
            places = doubtful[start : start + BLOCK]
            question = replace(trial.question, call=_with_operand(call, inputs[places]))
            yield question.judge(tuple(x[places] for x in outcome.outputs))

    def _note_worst(self, ulp: float, call: Call, place: int) -> None:
        for kind in ("worst", "worst_finite") if math.isfinite(ulp) else ("worst",):
            if ulp > (self.peaks[kind].ulp if kind in self.peaks else 0):
                at = {name: spell(x.flat[place], x.dtype) for name, x in call.arrays.items()}
                self.peaks[kind] = Peak(ulp=ulp, at=at)
        self.maxima["worst_ulp"] = max(ulp, self.maxima.get("worst_ulp", 0))

    def _measure_the_cleared(self, question: Question) -> None:
        """The worst of each call stands for the others in the share of the bound, and in bands."""
        if self.worst_cleared:
            inputs, *outputs = map(np.concatenate, zip(*self.worst_cleared, strict=True))
            question = replace(question, call=_with_operand(question.call, inputs))
            judgement = question.judge(tuple(outputs))
            assert judgement.ok, "the screen has cleared a wrong result"
            self.note_errors(judgement)
            self.spread.add(judgement)
            self.counted_twice.add(judgement)

    @quietly
    def _count(self, judgement: Judgement) -> tuple[tuple[float, float], int | None] | None:
        """If it fails: how gravely, and in float32 at which bit pattern."""
        if not judgement.comparisons:
            return (0, 0), None
        call, ulps = judgement.question.call, judgement.comparisons[0].ulps
        for errors in () if ulps is None else (ulps, np.where(ulps == np.inf, 0, ulps)):
            self._note_worst(float(errors.max()), call, int(errors.argmax()))
        self.note_errors(judgement)
        self.counts["elements"] += judgement.elements
        self.spread.add(judgement)
        self.inputs += judgement.outputs[0].size
        if not (failed := judgement.failed):
            return None
        self.wrong += int(np.count_nonzero(np.any([x.wrong for x in judgement.comparisons], 0)))
        for part in split_by_symptom(judgement):
            key, size = symptom(part), measure_failure(part)
            self.totals[key] = add_sizes(self.totals[key], size) if key in self.totals else size
        index, inputs = worst_index(failed), next(iter(call.arrays.values()))
        weight = gravity(failed.budget[index], None if failed.ulps is None else failed.ulps[index])
        return weight, int(inputs.view(np.uint32)[index]) if inputs.dtype == FLOAT32 else None

    def _choose_a_sample(self, bench: Bench) -> None:
        """Neighbouring inputs have alike errors, which would mimic many causes, and tell no range.

        So the failing case is a sample of all inputs, provided that the culprit fails there too.
        """
        if self.chosen and self.culprit is not None:
            case = sample_through(self.chosen[0].op, self.culprit)
            trial = bench.attempt(bench.ask(case.call()))
            if trial.judgement and any(x.wrong[0] for x in trial.judgement.comparisons):
                self.chosen = case, trial

    def figures(self) -> dict[str, Any]:
        figures, cleared = super().figures(), self.cleared.total()
        if errors := figures["errors"]:
            twice = self.counted_twice.record()
            ulps = Counter(errors.ulps) + self.cleared - Counter(twice.ulps if twice else {})
            figures["errors"] = errors.model_copy(update={"ulps": dict(sorted(ulps.items()))})
        figures["elements"] = self.counts["elements"] + cleared
        sweep = Sweep(inputs=self.inputs + cleared, wrong=self.wrong, **self.peaks)
        return figures | {"sweep": sweep}

    def verdict(
        self, bench: Bench, cell: Cell, shrink_seconds: float, spec: str | None
    ) -> dict[str, Any]:
        if self.chosen:
            return super().verdict(bench, cell, shrink_seconds, spec)
        # Counts would be those of one piece, so these causes have none.
        if self.reasons:
            return {"status": "unsupported", "cause": self.reasons.most_common(1)[0][0]}
        if self.fallbacks:
            return {"status": "fallback", "cause": self.fallbacks.most_common(1)[0][0]}
        return {"status": "pass"}


def _with_operand(call: Call, values: Array) -> Call:
    return Call(call.op, {**call.arguments, **dict.fromkeys(call.arrays, values)})
