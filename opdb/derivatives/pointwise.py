"""Jacobians of elementwise operators, from a formula for each slope."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from opmatrix.opdb.derivatives.method import Method, Slopes, Sums, stage_of
from opmatrix.opdb.derivatives.point import Point, spans
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import FLOAT16, Array, DType, Shape, is_inexact
from opmatrix.opdb.families.sizes import MEDIUM, SHORT
from opmatrix.opdb.formats import TF32, accumulator_of
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.accumulated import additions
from opmatrix.opdb.rules.conditioned import ROUNDINGS

_NUDGE = 4  # roundings, by which the arithmetic of a formula may in effect move its operand
_CALLS = 8  # times the profile's roundings: under `standard`, two library calls of 16 ULP
_DENSE = 515
_BROADCASTS: tuple[tuple[Shape, Shape], ...] = (((5, 6), (5, 1)), ((2, 1, 6), (5, 1)), ((7,), ()))
_RANGES = ("sweep.2", "sweep.4", "halves", "binades.12", "binades", "near-one.1", "special")
_MORE_RANGES = ("sweep.0", "sweep.7", "binades.30", "subnormal", "axes", "landmark")
_PAIRS = ("ties", "halves", "binades.3")


class Planar(NamedTuple):
    """The slopes of a function that is not holomorphic."""

    along_real: Any
    along_imaginary: Any


@dataclass(frozen=True)
class Pointwise(Method):
    """`formula` takes the arguments by position, and gives a slope for each that is an operand.

    On a kink it gives the middle of the two sides. `terms(result, *arguments)` gives the size of
    what cancels in the usual formulas, such as the square in 1 - y * y. `gain` gives that as a
    multiple of the slope, as for exp(x - y). `direct` says that they do no arithmetic on the
    operand. Operands that `share` may divide one gradient when they tie.
    `factor` is an exponential in the slope, or a tuple of one for each operand, which may vanish as
    it may in the operator itself.
    `variants` and `fills` are further arguments and values to try.
    """

    formula: Callable[..., Any]
    terms: Callable[..., Any] = lambda *values: 0
    gain: Callable[..., Any] = lambda *values: 0
    factor: Callable[..., Any] = lambda *values: np.inf
    direct: bool = False
    share: bool = False
    variants: Sequence[Mapping[str, Any]] = ()
    fills: Sequence[str] = ()

    def slopes(self, point: Point) -> Iterator[Slopes]:
        problem, shape = point.problem, point.results[0].shape
        stage, rows = stage_of(problem), np.arange(point.y.size)
        slopes = self._formula(point, problem.arguments)
        moves, jumps = self._nudged(point, slopes)
        values = point.results[0], *problem.arguments.values()
        terms, gain = np.abs(self.terms(*values)), 1 + np.abs(self.gain(*values))
        factors = self.factor(*values)
        undefined = jumps | _has_no_value(point)
        for (label, unit), slope in slopes.items():
            size = np.abs(slope) * gain + terms
            # A slope is a partial product, which may overflow, or vanish below the normal range.
            lost = undefined | stage.overflows(4 * size) | np.isnan(size)
            vanishes = np.abs(slope) < stage.smallest_normal + moves[label, unit]
            doubt = moves[label, unit] + vanishes * (size > 0) * stage.smallest_normal
            factor = factors[_operands(point).index(label)] if type(factors) is tuple else factors
            doubt = doubt + _share_lost(problem, np.abs(factor)) * np.abs(slope)
            operand = point.operands[label]
            columns = np.arange(operand.size).reshape(operand.shape) + point.columns[label].start
            flat = (
                np.broadcast_to(x, shape).reshape(-1)
                for x in (columns, np.where(lost, 0, slope), np.where(lost, np.inf, doubt), size)
            )
            yield Slopes(rows, next(flat), unit, *flat)

    def _formula(self, point: Point, arguments: Mapping[str, Any]) -> dict[Any, Array]:
        """By operand and unit."""
        found = self.formula(*arguments.values())
        names = _operands(point)
        slopes: dict[Any, Array] = {}
        for name, slope in zip(names, found if len(names) > 1 else [found], strict=True):
            if name in point.labels:
                pair = slope if isinstance(slope, Planar) else (slope, slope * 1j)
                slopes |= {(name, unit): x for unit, x in zip(point.units, pair, strict=False)}
        return slopes

    def _nudged(self, point: Point, slopes: dict[Any, Array]) -> tuple[dict[Any, Any], Any]:
        """How far each slope moves with a few roundings of an operand, and where the result jumps.

        That covers a formula's conditioning, and both sides of a kink or of a branch cut.
        """
        problem, y = point.problem, point.results[0]
        moves: dict[Any, Any] = dict.fromkeys(slopes, 0)
        jumps: Any = False
        for label, unit in () if self.direct else slopes:
            operand = point.operands[label]
            nudge = _NUDGE * problem.format.unit * np.abs(operand)
            nudge = nudge + problem.underflow(problem.format)
            for sign in (1, -1):
                near = point.at({label: operand + sign * unit * nudge})
                theirs = self._formula(near, near.problem.arguments)
                moves = {k: np.fmax(x, np.abs(theirs[k] - slopes[k])) for k, x in moves.items()}
                reach = 2 * nudge * (np.abs(slopes[label, unit]) + np.abs(theirs[label, unit]))
                noise = 64 * problem.wide_unit * np.abs(y)
                jumps = jumps | (np.abs(near.results[0] - y) > reach + noise)
        return moves, jumps

    def rounding(self, point: Point, sums: Sums) -> Array:
        problem, computing = point.problem, accumulator_of(point.problem.format)
        roundings, stage = ROUNDINGS[problem.profile], stage_of(problem)
        relative = _CALLS * roundings * len(point.units) * (computing.unit + problem.wide_unit)
        relative = relative + additions(sums.count, problem.profile) * problem.accumulator.unit
        if stage != computing:
            relative = relative + roundings * stage.unit
        allowed = relative * sums.size + roundings * sums.count * problem.underflow(stage)
        if problem.profile == "relaxed":  # Vulkan's limits are absolute, and reach 2^-11
            allowed = allowed + 4 * TF32.unit * (sums.size + sums.count * sums.weight)
        return np.asarray(allowed)

    def rates(self, point: Point, sums: Sums) -> Any:
        return 1 + np.where(point.x == 0, 0, 1 / np.abs(point.x))

    def ties(self, point: Point) -> Array | None:
        shapes = {x.shape for x in (*point.operands.values(), *point.results)}
        if not self.share or len(shapes) > 1 or len(point.labels) < len(point.op.operand_names):
            return None
        return np.tile(np.arange(point.y.size), len(point.labels))

    def drafts(self, op: Operator, dtype: DType, variety: int) -> Iterable[Draft]:
        ways: dict[str, Draft] = {}
        for draft in op.generators["values"](dtype):
            way = {
                name: x.dtype if name in draft.tensors else x for name, x in draft.arguments.items()
            }
            ways.setdefault(repr(way), draft)
        usual, *others = ways.values()
        others += [Draft({**usual.arguments, **variant}, True) for variant in self.variants]
        for draft in (usual, *others):
            yield _redrawn(draft, dtype, (SHORT,))
            if variety > 1:
                yield from self._ranges(draft, dtype, draft is usual)
        yield _redrawn(usual, dtype, (), quick=variety > 1)
        yield _redrawn(usual, dtype, (0, 3), quick=False)
        yield _redrawn(usual, dtype, (3, MEDIUM), quick=False)
        for odd in usual.tensors if len(usual.tensors) > 1 else ():
            for place, (shape, small) in enumerate(_BROADCASTS):
                draft = _redrawn(usual, dtype, shape, quick=not place)
                tensor = replace(draft.arguments[odd], shape=small)
                yield replace(draft, arguments={**draft.arguments, odd: tensor})

    def _ranges(self, draft: Draft, dtype: DType, is_usual: bool) -> Iterator[Draft]:
        common: Sequence[str] = _RANGES
        rare: Sequence[str] = _MORE_RANGES
        if len(draft.tensors) > 1:
            # Over wider ranges a product of three factors overflows in some orders only.
            common, rare = _PAIRS, () if dtype == FLOAT16 else ("binades.12",)
        for place, fill in enumerate((*common, *self.fills)):
            yield _redrawn(draft, dtype, (_DENSE,), fill, quick=is_usual or place < 3)
        for fill in (*common, *rare, *self.fills) if is_usual else ():
            yield _redrawn(draft, dtype, (4 * MEDIUM,), fill, quick=False)

    def describe(self) -> str:
        return "by formula, within a few roundings of its terms and of its operands"


def _operands(point: Point) -> list[str]:
    return [name for name in point.problem.arguments if name in point.op.operand_names]


def _share_lost(problem: Problem, factor: Array) -> Any:
    """Of a slope, if its `factor` underflows: alone, in one part, or times the (co)tangent."""
    if problem.profile == "strict":
        return 0
    accumulator = problem.accumulator
    share = ROUNDINGS[problem.profile] * problem.underflow(accumulator) / factor
    return np.where(factor < accumulator.smallest_normal, 1, np.fmin(share, 1))


def _has_no_value(point: Point) -> Any:
    """Where the operator itself is undefined, or meets a NaN or the end of the range."""
    problem, op = point.problem, point.op
    undefined = ~op.rule.claims(problem)[0].defined
    if op.undefined:
        undefined = undefined | op.undefined(**problem.arguments)
    for values in (*problem.operands.values(), point.results[0]):
        # Either may be multiplied by a cotangent or a constant first.
        undefined = undefined | np.isnan(values) | problem.format.overflows(4 * np.abs(values))
    return undefined


def _redrawn(draft: Draft, dtype: DType, shape: Shape, fill: str = "", quick: bool = True) -> Draft:
    def redraw(label: str, tensor: Tensor) -> Tensor:
        inexact = is_inexact(tensor.dtype_in(label, dtype))
        return replace(tensor, shape=shape, fill=fill if fill and inexact else tensor.fill)

    tensors = {label: redraw(label, tensor) for label, tensor in draft.tensors.items()}
    return Draft({**draft.arguments, **tensors}, quick)


class Stepped(Pointwise):
    """Its slopes are constant between jumps, which can lie too close for differences to see."""

    def curves(self, point: Point) -> bool:
        return False


@dataclass(frozen=True)
class Memberwise(Pointwise):
    """The same formula for each member of the list that a `_foreach_` operator takes."""

    def slopes(self, point: Point) -> Iterator[Slopes]:
        member: Operator = point.op.rule.member  # type: ignore[attr-defined]
        for operand, span in zip(point.operands.values(), spans(point.results), strict=True):
            alone: Problem = replace(
                point.problem,
                reference=member.reference,
                arguments={"input": operand, **member.defaults},
            )
            for x in super().slopes(Point(member, alone, ("input",), None)):
                yield replace(x, rows=x.rows + span.start, columns=x.columns + span.start)

    def drafts(self, op: Operator, dtype: DType, variety: int) -> Iterable[Draft]:
        return (x for x in op.generators["values"](dtype) if x.size < MEDIUM and len(x.tensors) < 9)
