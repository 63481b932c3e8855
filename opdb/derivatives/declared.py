"""The derivatives of an operator that a user declares by its formula."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.checks.refusal import complaint_about
from opmatrix.opdb.derivatives.hinges import Branching
from opmatrix.opdb.derivatives.method import Undecided
from opmatrix.opdb.derivatives.paths import Paths
from opmatrix.opdb.derivatives.point import Point
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import Array, DType
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.propagated import Propagated

_MOST_ELEMENTS = 2**13  # in a call's operands
_LONGEST = (64, 32, 16, 8, 4, 2)


@dataclass(frozen=True, kw_only=True)
class OfFormula(Branching):
    """A formula may hold a maximum of rounded values, and so counts as hinged."""

    hinged: bool = True

    def undecided(self, point: Point) -> Undecided:
        return super().undecided(point) if isinstance(point.op.rule, Propagated) else Undecided()

    def _uncancelled(self, point: Point, label: str, masks: list[Array]) -> Array | None:
        if not isinstance(point.op.rule, Propagated):
            return None
        problem, operand = point.problem, point.operands[label]
        moving = ({**problem.arguments, label: Paths(operand, 1.0 * mask)} for mask in masks)
        results = (problem.reference(**arguments) for arguments in moving)
        return np.array(
            [x.slope.ravel() if isinstance(x, Paths) else 0 * point.y.real for x in results]
        )

    def drafts(self, op: Operator, dtype: DType, variety: int) -> Iterable[Draft]:
        if op.elementwise:
            return super().drafts(op, dtype, variety)
        listed = op.generators["values"](dtype)
        return filter(None, (next(_affordable(op, dtype, draft), None) for draft in listed))


def _affordable(op: Operator, dtype: DType, draft: Draft) -> Iterator[Draft]:
    """A user's call has a model's sizes, and each element of a row costs four evaluations."""
    for longest in _LONGEST:
        cut = replace(draft, arguments=map_leaves(draft.arguments, Tensor, partial(_cut, longest)))
        if cut.size <= _MOST_ELEMENTS:
            built = map_leaves(cut.arguments, Tensor, lambda label, x: x.build(label, dtype, 0))
            if complaint_about(op, built) is None:
                yield cut
    if draft.size <= _MOST_ELEMENTS:  # its other arguments depend on its sizes
        yield draft


def _cut(longest: int, label: str, tensor: Tensor) -> Tensor:
    """Equal sizes stay equal, and each keeps its remainder, so that it has a tail as before."""
    sizes = (min(size, longest + size % longest) for size in tensor.shape)
    return replace(tensor, shape=tuple(sizes))
