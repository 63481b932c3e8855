"""The checks of operators that move data, whose cases differ by shape and not by value."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from opmatrix.opdb.drafts import Draft, Tensor, laid_out, refilled
from opmatrix.opdb.dtypes import ALL, DType, is_inexact
from opmatrix.opdb.families.sizes import LONG, SHORT
from opmatrix.opdb.layouts import CONTIGUOUS
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Admission, Generator, Operator, any_layout
from opmatrix.opdb.parameters import parameter_of
from opmatrix.opdb.rules.base import EXACT

# A call's arguments in order, with a shape for the first, or a list of shapes.
Row = tuple[Any, ...]

BOX = (2, 3, 5, 19)  # it has every layout, and no two sizes alike
CUBE = (4, 4, 4)  # a wrong dimension gives the right shape

_USUAL_SIZES = ((5, SHORT), (257, 259))
_RARE_SIZES = (
    *((1, 1), (4, 8), (7, 16), (16, 17), (17, 32), (32, 31), (64, 64), (129, 4), (3, 1025)),
    *((2, LONG), (LONG, 2)),
)
_TILES = (65, SHORT)  # a strided copy of more than one tile each way
_FILLS = ("sprinkled", "binades", "huge")
_INEXACT_FILLS = (*_FILLS, "subnormal", "corners", "zeros", "payloads", "sprinkled.4")


def moving(values: Callable[[DType], Iterable[Draft]], *samples: Draft) -> dict[Check, Generator]:
    """`samples` run in every layout, and with values that a conversion on the way would spoil."""

    def extremes(dtype: DType) -> Iterator[Draft]:
        fills = ["sprinkled", "binades", "huge"]
        for fill in [*fills, "subnormal", "sprinkled.4"] if is_inexact(dtype) else fills:
            yield from (refilled(sample, others=fill) for sample in samples)

    return {"values": values, "extremes": extremes, "layout": lambda x: laid_out(x, *samples)}


@dataclass(frozen=True)
class Plan:
    """An operator's calls. `sized(height, width)` gives those that are tried at many sizes.

    `samples` also run in every layout and on special values; the first does at every depth.
    `rare` calls are for `--depth full`, and `extreme` ones have an argument at its limits.
    In a call, `...` leaves an argument out.
    """

    sized: Callable[[int, int], Sequence[Row]]
    samples: Sequence[Row]
    usual: Sequence[Row] = ()
    rare: Sequence[Row] = ()
    extreme: Sequence[Row] = ()


@dataclass(frozen=True)
class _Planned:
    parameters: Sequence[str]
    plan_for: Callable[[DType], Plan]
    admits: Admission

    def values(self, dtype: DType) -> Iterator[Draft]:
        plan = self.plan_for(dtype)
        usual = (row for size in _USUAL_SIZES for row in plan.sized(*size))
        rare = (row for size in _RARE_SIZES for row in plan.sized(*size))
        yield from self._drafts([*plan.samples, *plan.rare, *rare], quick=False)
        yield from self._drafts([*plan.usual, *usual], quick=True)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        for sample in self._samples(dtype):
            moved = [x for x in sample.tensors if parameter_of(x) == self.parameters[0]]
            for fill in _INEXACT_FILLS if is_inexact(dtype) else _FILLS:
                yield refilled(sample, **dict.fromkeys(moved, fill))
        yield from self._drafts(self.plan_for(dtype).extreme, quick=True)

    def layout(self, dtype: DType) -> Iterator[Draft]:
        for draft in laid_out(dtype, *self._samples(dtype)):
            input = draft.arguments.get("input")
            if self.admits(input.layout if input else CONTIGUOUS, draft.arguments):
                yield draft

    def _samples(self, dtype: DType) -> Iterator[Draft]:
        plan = self.plan_for(dtype)
        yield from self._drafts(plan.samples[:1], quick=True)
        yield from self._drafts([*plan.samples[1:], *plan.sized(*_TILES)], quick=False)

    def _drafts(self, rows: Iterable[Row], quick: bool) -> Iterator[Draft]:
        for shapes, *rest in rows:
            first = [Tensor(x) for x in shapes] if isinstance(shapes, list) else Tensor(shapes)
            named = zip(self.parameters, (first, *rest), strict=False)
            yield Draft({name: x for name, x in named if x is not ...}, quick)


def mover(
    family: str,
    reference: Callable[..., Any],
    plan: Plan | Callable[[DType], Plan],
    admits: Admission = any_layout,
    **declared: Any,
) -> Operator:
    """Unless `declared` says otherwise it is exact, has every dtype and its reference's name."""
    parameters = list(inspect.signature(reference).parameters)
    cases = _Planned(parameters, plan if callable(plan) else lambda dtype: plan, admits)
    generators: dict[Check, Generator] = {
        "values": cases.values,
        "extremes": cases.extremes,
        "layout": cases.layout,
    }
    facts: dict[str, Any] = {"name": reference.__name__, "rule": EXACT, "dtypes": ALL, **declared}
    return Operator(
        family=family, reference=reference, generators=generators, admits=admits, **facts
    )


def axis_of(dim: int, ndim: int) -> int:
    """PyTorch lets 0 and -1 name the axis of a 0-d tensor."""
    return int(normalize_axis_index(dim, max(ndim, 1)))


def axes_of(dims: int | Sequence[int], ndim: int) -> tuple[int, ...]:
    axes = tuple(axis_of(dim, ndim) for dim in listed(dims))
    demand(len(set(axes)) == len(axes), "a dimension is named twice")
    return axes


def listed(numbers: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(numbers) if isinstance(numbers, Sequence) else (numbers,)


def demand(condition: Any, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
