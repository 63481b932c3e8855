"""A wrong result, and the experiments that can be made on it without calling the kernel."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opmatrix.opdb.calls import Call
from opmatrix.opdb.claims import Comparison
from opmatrix.opdb.dtypes import (
    Array,
    Shape,
    is_inexact,
)
from opmatrix.opdb.explain import spell, worst_index
from opmatrix.opdb.formats import Format, format_of
from opmatrix.opdb.judge import INVALID_CALL, Judgement, Question, quietly


def classify_elements(comparison: Comparison) -> Array:
    """For each element, a code for the way in which it would be wrong."""
    got, wanted = comparison.got, comparison.claim.nearest
    lost_nan = np.isnan(wanted) & ~np.isnan(got)
    conditions = [equal(got, wanted), lost_nan, ~np.isfinite(got), np.isinf(wanted)]
    return np.select(conditions, [1, 2, 3, 4], 0)


def equal(got: Array, wanted: Array) -> Array:
    """Equal but for the signs of zeros."""
    pairs = ((got.real, wanted.real), (got.imag, wanted.imag))
    real, imaginary = ((a == b) | (np.isnan(a) & np.isnan(b)) for a, b in pairs)
    return np.asarray(real & imaginary)


@quietly
def symptom(judgement: Judgement) -> object:
    """What two failures must share to count as the same."""
    if judgement.failed is None:
        return judgement.malformed and judgement.malformed.text.partition(":")[0]
    comparison = judgement.failed
    return comparison.claim.subject, int(classify_elements(comparison)[worst_index(comparison)])


@dataclass(frozen=True, eq=False)
class Evidence:
    judgement: Judgement
    comparison: Comparison
    focus_index: Shape | None = None  # of a wrong element; by default the worst

    @property
    def question(self) -> Question:
        return self.judgement.question

    @property
    def call(self) -> Call:
        return self.question.call

    @property
    def format(self) -> Format | None:
        dtype = self.comparison.claim.dtype
        return format_of(dtype) if is_inexact(dtype) else None

    @cached_property
    def focus(self) -> Array:
        """The elements that are wrong in the same way as the one at `focus_index`."""
        classes = classify_elements(self.comparison)
        index = worst_index(self.comparison) if self.focus_index is None else self.focus_index
        return np.asarray(self.comparison.wrong & (classes == classes[index]))

    def at_focus(self, array: Any) -> Array:
        return np.asarray(np.broadcast_to(array, self.focus.shape)[self.focus])

    @cached_property
    def got(self) -> Array:
        return self.at_focus(self.comparison.got)

    @cached_property
    def wanted(self) -> Array:
        return self.at_focus(self.comparison.claim.nearest)

    @cached_property
    def inputs(self) -> Array:
        """The operand values behind the focus; all of them unless the operator is elementwise."""
        pick = self.at_focus if self.question.op.elementwise else np.ravel
        operands = self.question.problem.operands.values()
        return np.concatenate([*map(pick, operands), np.zeros(0)])

    def explained_by(self, call: Call | None = None, **changes: Any) -> bool:
        """Whether the outputs would be right, at the focus, for this other question."""
        with suppress(*INVALID_CALL):
            other = replace(self.question, call=call or self.call, **changes)
            comparisons = other.judge(self.judgement.outputs).comparisons
            found = comparisons[self.place]
            unexplained = found.wrong & (self.focus | ~self.comparison.wrong)
            return not unexplained.any() and bool(self.at_focus(found.claim.defined).all())
        return False

    @property
    def place(self) -> int:
        return self.judgement.comparisons.index(self.comparison)

    @property
    def has_moderate_inputs(self) -> bool:
        """Whether elements fail even for inputs that can neither overflow nor underflow."""
        moderate = np.abs(self.inputs)
        return bool(self.question.op.elementwise and ((moderate > 0.1) & (moderate < 4)).any())

    def shown(self, values: Array) -> str:
        return spell(values[0], self.comparison.claim.dtype)

    def with_arguments(self, **changes: Any) -> Call:
        return replace(self.call, arguments={**self.call.arguments, **changes})
