"""Jacobians from differences of the wide reference, for operators that are not elementwise."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.derivatives.borrowing import borrowed
from opmatrix.opdb.derivatives.method import Method, Slopes, Sums, stage_of
from opmatrix.opdb.derivatives.point import Point, largest, power_of_two
from opmatrix.opdb.derivatives.sparsity import Colouring
from opmatrix.opdb.drafts import Draft, refilled
from opmatrix.opdb.dtypes import FLOAT32, Array, DType, is_complex
from opmatrix.opdb.formats import LONG_DOUBLE_PRECISION, TF32, accumulator_of
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.accumulated import additions
from opmatrix.opdb.rules.conditioned import ROUNDINGS

MOST_ENTRIES = 2**27  # of one operand's packed Jacobian
_BATCH = 2**17  # entries
_NOISE = 16  # wide roundings in one value of a reference
_SCALING = 4  # roundings of a coefficient and of its product
_FAR = 2.0 ** (LONG_DOUBLE_PRECISION + 6)  # a step this much larger than a sum absorbs it


def five_point(
    samples: Sequence[Array], step: Any, noise: Any, of_third: float = 0.5
) -> tuple[Array, Array, Array]:
    """From values at -2 to 2 steps, each within `noise`: the slope, its doubt, and the curvature.

    A quarter of the fourth difference and half of the third bound the formula's error, for a kink
    anywhere among the samples too. On a kink they span exactly the two one-sided slopes.
    """
    far_left, left, _, right, far_right = (x - samples[2] for x in samples)
    slope = (8 * (right - left) - (far_right - far_left)) / (12 * step)
    near, far = np.abs(right + left), np.abs(far_right + far_left)
    third = np.abs(far_right - far_left - 2 * (right - left))
    fourth = np.abs(far_right + far_left - 4 * (right + left))
    doubt = (fourth / 4 + of_third * third + 1.5 * noise) / step
    # A second difference doubles with the step at a kink, and grows less at a cusp, jump or pole.
    singular = (far < 1.9 * near) & (near > 128 * noise)
    # A slope that levels off within one step on both sides, as a normalised row of zeros does.
    rise = np.abs(right - left)
    levels = (np.abs(far_right - far_left) < 1.25 * rise) & (far < rise / 4) & (rise > 128 * noise)
    curvature = np.where(fourth <= near / 4, near / step / step, 0)
    return slope, np.where(singular | levels, np.inf, doubt), curvature


def _unit_of(problem: Problem) -> float:
    """Of a product, whose factors may be truncated to TF32 under `relaxed`."""
    relaxed = problem.profile == "relaxed" and problem.dtype == FLOAT32
    return TF32.unit if relaxed else stage_of(problem).unit


@dataclass(frozen=True, kw_only=True)
class Differenced(Method):
    def drafts(self, op: Operator, dtype: DType, variety: int) -> Iterable[Draft]:
        return borrowed(op, dtype, self.largest, variety)

    def slopes(self, point: Point) -> Iterator[Slopes]:
        spoiled = self._is_spoiled(point)
        for label, operand in point.operands.items():
            if operand.size and point.y.size:
                for slopes in self._of_operand(point, label):
                    lost = spoiled | self._is_lost(operand.reshape(-1)[slopes.columns])
                    columns = slopes.columns + point.columns[label].start
                    yield replace(
                        slopes, columns=columns, doubt=np.where(lost, np.inf, slopes.doubt)
                    )

    def _is_spoiled(self, point: Point) -> bool:
        """A result that is not finite hides what it depends on."""
        return not (np.isfinite(point.y).all() or np.isfinite(point.x).all())

    def _is_lost(self, values: Array) -> Any:
        return False

    def _of_operand(self, point: Point, label: str) -> Iterator[Slopes]:
        raise NotImplementedError

    def _moved(self, point: Point, label: str, change: Array) -> Array:
        if structure := self.structures(**point.problem.arguments).get(label):
            change = structure.project(change)
        return point.evaluate(label, point.operands[label] + change)

    def _batches(
        self, point: Point, label: str, steps: Sequence[Any]
    ) -> Iterator[tuple[list[Array], Array]]:
        """Masks of elements that can move together, and for each result the one that it sees."""
        operand, y = point.operands[label], point.y
        # Unequal, so that they do not cancel as a shift of a softmax's whole row would.
        random = np.random.default_rng(0)
        amounts = sum(unit * (1 + random.random(operand.shape)) for unit in point.units)
        blind = self._is_spoiled(point)

        def changes(mask: Array) -> Array:
            moved = (self._moved(point, label, mask * amounts * step) for step in steps)
            return np.asarray(np.any([blind | _differs(x, y) for x in moved], 0))

        colouring = Colouring(operand.shape, y.size, changes)
        if len(colouring.used) * y.size > MOST_ENTRIES:
            raise UsageError(
                f"differencing `{label}` would take over {MOST_ENTRIES:,} slopes; "
                "judge a smaller call"
            )
        count = max(_BATCH // y.size, 1)
        for start in range(0, len(colouring.used), count):
            colours = colouring.used[start : start + count]
            yield list(map(colouring.mask, colours)), colouring.owners(colours)


def _differs(first: Array, second: Array) -> Array:
    return np.asarray((first != second) & ((first == first) | (second == second)))


@dataclass(frozen=True, kw_only=True)
class Linear(Differenced):
    """For an operator that is linear in each operand, so that one long step gives each slope.

    Its derivative is a sum of products, and is bounded as one. `in_place` sums may build up in the
    dtype itself, as atomic additions do. Where the slopes are weights that come from a rounded
    coordinate, `reach(**arguments)` gives the largest coordinate.
    """

    in_place: bool = False
    reach: Callable[..., Any] = lambda **arguments: 0
    largest: int = 1200

    def _step(self, point: Point) -> Any:
        return _FAR * power_of_two(largest(point.x) + largest(point.y) + 1)

    def _of_operand(self, point: Point, label: str) -> Iterator[Slopes]:
        # With no negative factor, no term of a slope cancels another.
        positive = point
        if len(point.labels) > 1:
            positive = point.at({k: np.abs(x).astype(x.dtype) for k, x in point.operands.items()})
        return self._stepped(point, positive, label, self._step(positive))

    def _stepped(self, point: Point, positive: Point, label: str, step: Any) -> Iterator[Slopes]:
        for masks, owners in self._batches(positive, label, [step]):
            seen = np.nonzero(owners >= 0)

            def slopes(at: Point, unit: complex, masks: Any = masks, seen: Any = seen) -> Any:
                moved = np.array([self._moved(at, label, x * (unit * step)) for x in masks])[seen]
                return np.where(_differs(moved, at.y[seen[1]]), moved - at.y[seen[1]], 0) / step

            for unit in point.units:
                value = slopes(point, unit)
                size = np.abs(value)
                if positive is not point:
                    size = np.maximum(size, np.abs(slopes(positive, 1)))
                noise = size + (size > 0) * np.abs(point.y[seen[1]]) / step
                doubt = _NOISE * point.problem.wide_unit * noise
                yield Slopes(seen[1], owners[seen], unit, value, doubt, size)

    def rounding(self, point: Point, sums: Sums) -> Array:
        problem, accumulator = point.problem, point.problem.accumulator
        adds = np.maximum(sums.count - 1, 0)
        roundings = adds if self.in_place else additions(adds, problem.profile)
        stages = adds if self.in_place else np.minimum(adds, ROUNDINGS[problem.profile])
        if sums.scaled:  # a slope may itself be a sum, of no more terms than its result has
            roundings = roundings + _SCALING + additions(sums.fan, problem.profile)
            roundings = roundings * (3 if is_complex(problem.dtype) else 1)
            stages = stages + _SCALING
        relative = roundings * (accumulator.unit + problem.wide_unit)
        if (unit := _unit_of(problem)) > accumulator.unit:
            relative = relative + stages * unit
        floor = (sums.count > 0) * (sums.scaled | (adds > 0)) * problem.underflow(stage_of(problem))
        # A weight that is zero may then not be, on either side.
        shifted = _SCALING * accumulator.unit * self.reach(**problem.arguments) * (sums.count + 2)
        return np.asarray(
            shifted * sums.weight
            + relative * sums.size
            + floor * (sums.count + sums.size + sums.weight)
        )

    def rates(self, point: Point, sums: Sums) -> Any:
        return 1 / min(power_of_two(largest(x)) for x in point.operands.values())

    def curves(self, point: Point) -> bool:
        return len(point.labels) > 1

    def describe(self) -> str:
        return "exact differences, within the roundings of a sum of their terms in any order"


@dataclass(frozen=True, kw_only=True)
class Ordered(Linear):
    """For an operator that is linear once the order of its operands' elements is known.

    It has the same Jacobian at their ranks, where no tie is near. Equal elements may then share
    their gradients in any way that keeps the total.
    """

    in_place: bool = True

    def drafts(self, op: Operator, dtype: DType, variety: int) -> Iterable[Draft]:
        for draft in super().drafts(op, dtype, variety):
            yield draft
            kept = {name: x.fill for name, x in draft.tensors.items() if name in self.constant}
            yield from [refilled(draft, others="ties", **kept)] * (variety > 1)

    def slopes(self, point: Point) -> Iterator[Slopes]:
        ranks = np.argsort(np.argsort(point.x, stable=True)).astype(point.x.dtype)
        ranks = np.where(np.isnan(point.x), np.nan, ranks)
        ranked = {k: ranks[point.columns[k]].reshape(x.shape) for k, x in point.operands.items()}
        return super().slopes(point.at(ranked))

    def _of_operand(self, point: Point, label: str) -> Iterator[Slopes]:
        return self._stepped(point, point, label, point.x.dtype.type(0.25))

    def curves(self, point: Point) -> bool:
        return False

    def ties(self, point: Point) -> Array:
        flush = point.problem.flush & point.problem.format.is_subnormal(point.x)
        return np.asarray(np.unique(np.where(flush, 0, point.x), return_inverse=True)[1])

    def describe(self) -> str:
        return f"{super().describe()}; equal elements may share their total in any way"


@dataclass(frozen=True, kw_only=True)
class Smooth(Differenced):
    """For any other operator. The bound is relative to the largest element of each derivative.

    `terms(results, **arguments)` gives the size of terms that cancel within a slope, where that
    can exceed every slope, as in a saturated softmax. `gain` likewise gives by how much a rounded
    intermediate amplifies an error, where the slopes' curvature does not tell.
    An operator is `hinged` if a rounded
    intermediate decides the side of a kink; its steps are then longer than any such rounding.
    `reference_unit` is the unit roundoff of a reference that does not reach the wide type's.
    """

    terms: Callable[..., Any] = lambda results, **arguments: 0
    gain: Callable[..., Any] = lambda results, **arguments: 0
    hinged: bool = False
    reference_unit: float = 0.0

    def _is_spoiled(self, point: Point) -> bool:
        return not np.isfinite(point.y).all()

    def _is_lost(self, values: Array) -> Any:
        return ~np.isfinite(values)

    def _step(self, point: Point, label: str) -> tuple[Any, Any]:
        """The step that balances truncation and noise, and the noise of a result."""
        problem, scale = point.problem, power_of_two(largest(point.operands[label]))
        unit = max(problem.wide_unit, self.reference_unit)
        share = max(np.cbrt(unit), 8 * stage_of(problem).unit * self.hinged)
        return scale * power_of_two(share), _NOISE * unit * largest(point.y)

    def _of_operand(self, point: Point, label: str) -> Iterator[Slopes]:
        step, noise = self._step(point, label)
        sizes = np.abs(point.operands[label]).reshape(-1)
        for masks, owners in self._batches(point, label, [2 * step, -2 * step]):
            seen = np.nonzero(owners >= 0)
            terms = self._uncancelled(point, label, masks)
            for unit in point.units:
                moved = partial(self._moved, point, label)
                samples = [
                    np.array([moved(x * (k * unit * step)) for x in masks])[seen]
                    if k
                    else point.y[seen[1]]
                    for k in range(-2, 3)
                ]
                value, doubt, curvature = five_point(samples, step, noise)
                doubt, bend = doubt * (1 + self.hinged), curvature * sizes[owners[seen]]
                size = np.abs(value) if terms is None else np.maximum(np.abs(value), terms[seen])
                yield Slopes(seen[1], owners[seen], unit, value, doubt, size, bend)

    def _uncancelled(self, point: Point, label: str, masks: list[Array]) -> Array | None:
        """By mask and result, the size of each slope's terms, where `terms` does not give it."""
        return None

    def _scales(self, point: Point, sums: Sums) -> tuple[list[Any], Any]:
        """The size of each array's terms, and how much a relative change of an operand moves it."""
        declared = largest(self.terms(point.results, **point.problem.arguments))
        # What the slopes would be if each result were a plain sum of its operands.
        fan = sums.fan if sums.reverse else sums.count.max(initial=0)
        natural = largest(point.y) / max(fan, 1) / max(largest(point.x), 1)
        hidden = sums.weight * max(declared, natural) / 2
        scales = [max(largest(sums.size[part]), hidden) for part in sums.parts]
        bends = [largest(sums.bend[x]) / s for x, s in zip(sums.parts, scales, strict=True) if s]
        gain = largest(self.gain(point.results, **point.problem.arguments))
        return scales, max(bends, default=0) + gain

    def rounding(self, point: Point, sums: Sums) -> Array:
        problem, (scales, condition) = point.problem, self._scales(point, sums)
        roundings = ROUNDINGS[problem.profile]
        depth = additions(sums.count.max(initial=0) + sums.fan, problem.profile)
        staged = (roundings + 2 * condition) * _unit_of(problem)
        calls = 4 * roundings * accumulator_of(problem.format).unit
        summed = (depth * problem.accumulator.unit + calls) * (1 + condition)
        # A reference's own terms cancel too, and the step magnifies their roundings.
        noise = _NOISE * np.cbrt(max(problem.wide_unit, self.reference_unit)) ** 2
        relative = (staged + summed) * len(point.units) + noise * (1 + condition)
        sizes = np.repeat(scales, [part.stop - part.start for part in sums.parts])
        floor = roundings * problem.underflow(stage_of(problem)) * (1 + sums.weight)
        return np.asarray(relative * sizes + floor)

    def rates(self, point: Point, sums: Sums) -> Any:
        least = min(power_of_two(largest(x)) for x in point.operands.values())
        return (1 + self._scales(point, sums)[1]) / min(least, 1)

    def describe(self) -> str:
        return "five-point differences, within a few roundings of the largest sum of terms"
