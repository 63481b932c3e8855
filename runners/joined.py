"""Judging the short calls of an elementwise operator as one long call, which is much faster.

It can only acquit. Where any element needs a second look, each call is judged by itself.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np

from opmatrix.opdb.calls import Call
from opmatrix.opdb.claims import compare
from opmatrix.opdb.formats import widen
from opmatrix.opdb.judge import Judgement, Question, quietly
from opmatrix.opdb.rules.base import Either
from opmatrix.runners.execution import Returned
from opmatrix.runners.trial import Trial

SHORT = 2**14  # elements in all of a call's operands


def acquitted(trials: Sequence[Trial]) -> Iterator[tuple[list[Trial], Judgement]]:
    """Groups of trials that are all right and conclusive, with the judgement of each group."""
    groups = defaultdict(list)
    for trial in trials:
        groups[_kind(trial)].append(trial)
    for kind, group in groups.items():
        if kind and len(group) > 1 and (judgement := _acquittal(group)):
            yield group, judgement


def join(questions: Sequence[Question]) -> Question:
    first = questions[0]
    operands = {
        name: np.concatenate([question.call.arrays[name] for question in questions], axis=None)
        for name in first.call.arrays
    }
    call = Call(first.call.op, {**first.call.arguments, **operands})
    return Question(call, first.profile, first.flush)


def kind_of_call(question: Question) -> Hashable:
    """The same for calls that can be joined, and None for one that cannot."""
    op, call = question.op, question.call
    if not op.elementwise or op.form or op.is_random or op.result != "values":
        return None
    if isinstance(op.rule, Either) and op.rule.by_values:
        return None
    shapes = {array.shape for array in call.arrays.values()}
    # A 0-d operand has rules of its own, and one in a list has no name of its own.
    if len(shapes) != 1 or () in shapes or not call.size or call.arrays.keys() - call.arguments:
        return None
    return op.name, *(
        (name, value.dtype if name in call.arrays else repr(value))
        for name, value in call.arguments.items()
    )


def _kind(trial: Trial) -> Hashable:
    outcome, kind = trial.outcome, kind_of_call(trial.question)
    if not (kind and isinstance(outcome, Returned)):
        return None
    if outcome.modified or outcome.fallback or outcome.other_outputs is not None:
        return None
    shape = next(iter(trial.question.call.arrays.values())).shape
    if {output.shape for output in outcome.outputs} != {shape}:
        return None
    return kind, *(output.dtype for output in outcome.outputs)


@quietly
def _acquittal(group: Sequence[Trial]) -> Judgement | None:
    question = join([trial.question for trial in group])
    parts = [trial.outcome.outputs for trial in group if isinstance(trial.outcome, Returned)]
    outputs = tuple(np.concatenate(column, axis=None) for column in zip(*parts, strict=True))
    if [(output.dtype, output.shape) for output in outputs] != question.signature:
        return None
    wide, flush = tuple(map(widen, outputs)), question.problem.flush
    comparisons = [compare(claim, wide, flush) for claim in question.claims]
    judgement = Judgement(question, outputs, None, comparisons)
    starts = np.cumsum([0, *(part[0].size for part in parts[:-1])])
    in_each = partial(np.logical_or.reduceat, indices=starts)
    return judgement if judgement.ok and question.claims[0].settles(flush, in_each).all() else None
