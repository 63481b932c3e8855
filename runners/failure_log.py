"""The failing cases of one cell: grouped by cause, confirmed in a new process, and ranked."""

import math
from bisect import bisect
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import takewhile
from operator import is_not
from typing import NamedTuple

from opmatrix.opdb.cases import Case
from opmatrix.opdb.cause_codes import (
    CAUSE_CODES,
    FINITE_ERROR_CODES,
    GENERIC_CODES,
    Cause,
    CauseCode,
)
from opmatrix.opdb.evidence import classify_elements
from opmatrix.opdb.failure_size import FailureSize, add_sizes, measure_failure
from opmatrix.opdb.names import FAILING
from opmatrix.opdb.records import LONGEST_TEXT, MAX_GROWTH, FailingCase, FailureKind
from opmatrix.runners.earlier_calls import CallHistory, find_earlier_calls
from opmatrix.runners.execution import Returned
from opmatrix.runners.script import get_short_script
from opmatrix.runners.trial import Bench, Finding, Trial

MIN_AGREEING = 3  # diagnoses of like failures, after which the next ones take the same code
MAX_SPLITS = 3  # examples of one group that may fail to repeat before the rest count as flaky too
_WRONG_ELEMENT_CLASSES = (8, 64)
_PATTERN_CODES: tuple[CauseCode, ...] = (
    "wrong_tail",
    "truncation",
    "narrow_operands",
    "wrong_factor",
)


@dataclass
class _Group:
    """The cases with one cause code, and the one that serves as their example."""

    case: Case
    trial: Trial
    size: FailureSize
    sizes: dict[str, FailureSize] = field(default_factory=dict)  # by case id
    cases: dict[str, Case] = field(default_factory=dict)
    symptoms: set[object] = field(default_factory=set)

    def add_case(self, case: Case, size: FailureSize) -> None:
        self.cases[case.id] = case
        self.add_size(case.id, size)

    def add_size(self, case_id: str, size: FailureSize) -> None:
        earlier = self.sizes.get(case_id)
        self.sizes[case_id] = add_sizes(earlier, size) if earlier else size

    def absorb(self, other: "_Group") -> None:
        self.cases |= other.cases
        for case_id, size in other.sizes.items():
            self.add_size(case_id, size)

    def prefers(self, trial: Trial, size: FailureSize) -> bool:
        """Whether `trial` would be a better example."""
        return self._rank_example(trial, size) > self._rank_example(self.trial, self.size)

    def _rank_example(self, trial: Trial, size: FailureSize) -> tuple[float, bool, float]:
        # An empty or 0-d example would suggest that only such inputs fail.
        shapes = [array.shape for array in trial.question.call.arrays.values()]
        degenerate = any(0 in shape for shape in shapes) or not any(shapes)
        # A generic cause states the error, so it must state the largest.
        error = (size.error or 0) if self.trial.cause.code in GENERIC_CODES else 0
        return size.severity, not degenerate, error


class _Confirmed(NamedTuple):
    group: _Group
    finding: Finding
    after_case_id: str | None


@dataclass
class FailureLog:
    groups: dict[CauseCode, _Group] = field(default_factory=dict)
    diagnosed_codes: dict[Hashable, list[CauseCode]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def add(self, bench: Bench, case: Case, trial: Trial) -> None:
        """This may call the kernel again, so no batch should be in progress."""
        size = measure_failure(trial.judgement)
        signature = _get_signature(trial, size)
        codes = self.diagnosed_codes[signature] if signature else []
        if len(codes) >= MIN_AGREEING and len(set(codes[-MIN_AGREEING:])) == 1:
            group = self.groups[codes[-1]]
            if codes[-1] in FINITE_ERROR_CODES and not group.prefers(trial, size):
                group.add_case(case, size)
                return
        for part in bench.split_by_cause(trial):
            size = measure_failure(part.judgement)
            group = self.groups.setdefault(part.cause.code, _Group(case, part, size))
            if group.prefers(part, size):
                group.case, group.trial, group.size = case, part, size
            group.add_case(case, size)
            group.symptoms.add(part.symptom)
            codes.append(part.cause.code)

    def _merge_unexplained(self) -> None:
        """A pattern in most cases also explains like errors in those too small to show it."""
        generic = self.groups.get("inaccurate")
        for group in filter(None, map(self.groups.get, _PATTERN_CODES)):
            if generic and len(group.sizes) > len(generic.sizes):
                errors = [size.error or 0 for size in group.sizes.values()]
                low, high = min(errors) / MAX_GROWTH, max(errors) * MAX_GROWTH
                if all(low <= (size.error or 0) <= high for size in generic.sizes.values()):
                    group.absorb(self.groups.pop("inaccurate"))
                    return

    def set_totals(self, case_id: str, totals: Mapping[object, FailureSize]) -> None:
        """For a sweep, whose failing calls are too many to list. `totals` are by symptom."""
        for group in self.groups.values():
            sizes = [totals[symptom] for symptom in group.symptoms if symptom in totals]
            group.sizes = {case_id: reduce(add_sizes, sizes) if sizes else FailureSize()}

    def confirm(
        self, bench: Bench, history: CallHistory, shrink_seconds: float, spec: str | None
    ) -> tuple[FailureKind, ...]:
        """The worst first. With the `spec` that names the backend, each comes with a script."""
        confirmed: dict[CauseCode, _Confirmed] = {}
        for entry in self._confirm_groups(bench, history, shrink_seconds, MAX_SPLITS):
            first = confirmed.setdefault(entry.finding.cause.code, entry)
            if first is not entry:
                first.group.absorb(entry.group)
        if self.groups:
            bench.executor.restart()  # the experiments above are in no history
            history.clear()
        kinds = (_build_kind(*entry, bench.dtype, spec) for entry in confirmed.values())
        return tuple(sorted(kinds, key=lambda kind: FAILING.index(kind.status)))

    def _confirm_groups(
        self, bench: Bench, history: CallHistory, shrink_seconds: float, splits: int
    ) -> Iterator[_Confirmed]:
        self._merge_unexplained()
        for group in sorted(self.groups.values(), key=_rank_group):
            bench.executor.restart()
            finding, after_case_id = bench.investigate(group.trial, shrink_seconds), None
            if finding.status != "flaky":
                _drop_random_errors(bench, group)
                yield _Confirmed(group, finding, after_case_id)
                continue
            earlier = list(takewhile(partial(is_not, group.case), history))
            if cases := find_earlier_calls(bench, group.trial, earlier):
                finding = _attribute_to(cases, group.trial)
                after_case_id = cases[0].id if len(cases) == 1 else None
            repeating = _split_off_repeating(bench, group) if splits else FailureLog()
            yield _Confirmed(group, finding, after_case_id)
            yield from repeating._confirm_groups(bench, history, shrink_seconds, splits - 1)


def _split_off_repeating(bench: Bench, group: _Group) -> FailureLog:
    """The example does not fail alone, which says nothing of the group's other cases."""
    repeating = FailureLog()
    bench.executor.restart()
    for case in (x for x in group.cases.values() if x is not group.case and x.id in group.sizes):
        (trial,) = deque(bench.run_case(case), maxlen=1)
        if not trial.ok:
            repeating.add(bench, case, trial)
            del group.sizes[case.id]
    return repeating


def _drop_random_errors(bench: Bench, group: _Group) -> None:
    """Garbage that differs from call to call, as from uninitialised memory, has no stable size."""
    first = group.trial.outcome
    if (
        isinstance(first, Returned)
        and math.isinf(group.size.severity)
        and group.size.error
        and not group.trial.question.op.is_random
    ):
        again = measure_failure(bench.attempt(group.trial.question).judgement)
        whole = measure_failure(Trial(group.trial.question, first).judgement)
        if again.error != whole.error:
            group.sizes = {k: size._replace(error=None) for k, size in group.sizes.items()}


def _get_signature(trial: Trial, size: FailureSize) -> Hashable:
    """Equal for failures that seldom differ in their cause. None for one that must be diagnosed."""
    call, judgement = trial.question.call, trial.judgement
    if call.layouts or trial.modified or trial.suspicion or not (judgement and judgement.failed):
        return None
    if classify_elements(judgement.failed)[judgement.failed.wrong].any():  # not just finite errors
        return None
    magnitude = size.severity if math.isinf(size.severity) else int(math.log10(size.severity or 1))
    widespread = judgement.failed.wrong.mean() > 1 / 2
    abundance = bisect(_WRONG_ELEMENT_CLASSES, size.wrong_elements)  # a pattern needs enough
    subject = judgement.failed.claim.subject
    return call.op, tuple(call.arguments), subject, magnitude, widespread, abundance


def _rank_group(group: _Group) -> tuple[float, bool, int, int]:
    """Lower is worse. A generic cause precedes a specific one only with a clearly larger error."""
    code = group.trial.cause.code
    generic = code in GENERIC_CODES
    severity = group.size.severity / (MAX_GROWTH if generic else 1)
    return -severity, generic, -len(group.sizes), CAUSE_CODES.index(code)


def _attribute_to(cases: Sequence[Case], trial: Trial) -> Finding:
    if len(cases) == 1:
        calls = f"an earlier call of {cases[0].op.short_name}"
        details = cases[0].id
    else:
        names = ", ".join(dict.fromkeys(case.op.short_name for case in cases))
        calls = f"several earlier calls of {names}"
        details = f"the {len(cases):,} from {cases[0].id} to {cases[-1].id}"
    text = f"only after {calls}: {trial.cause.text}; it passes alone, and fails after {details}"
    return Finding.from_trial(trial, Cause("earlier_call", trial.located(text)))


def _build_kind(
    group: _Group, finding: Finding, after_case_id: str | None, dtype: str, spec: str | None
) -> FailureKind:
    failure = finding.failure
    if spec and finding.cause.code != "earlier_call":  # a script makes one call, which would pass
        script = get_short_script(spec, dtype, group.case, finding)
        failure = failure.model_copy(update={"script": script})
    budgets = (size.budget_used for size in group.sizes.values() if size.budget_used)
    return FailureKind(
        cause_code=finding.cause.code,
        status=finding.status,
        cause=finding.cause.text[:LONGEST_TEXT],
        case_id=group.case.id,
        after_case_id=after_case_id,
        budget_used=max(budgets, default=None),
        cases=tuple(
            FailingCase(
                case_id=case_id,
                wrong_elements=size.wrong_elements,
                gross_elements=size.gross_elements,
                error=size.error,
            )
            for case_id, size in group.sizes.items()
        ),
        failure=failure,
    )
