"""Where a rounded intermediate decides the side of a kink, so that either gradient is right.

A step of one element cannot always reach such a kink: the intermediate may sum many elements, or be
far larger than the operand. So the formula is run with its error bounds, which tell the kinks that
are in doubt, and then again with those turned, which tells the elements whose slopes they change.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import getitem
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opmatrix.opdb.derivatives.differenced import Smooth
from opmatrix.opdb.derivatives.method import Undecided, stage_of
from opmatrix.opdb.derivatives.point import Point, joined, largest, power_of_two
from opmatrix.opdb.derivatives.sparsity import Colouring
from opmatrix.opdb.dtypes import BOOL, Array, is_complex, is_inexact
from opmatrix.opdb.rules.bounded import Bounded
from opmatrix.opdb.rules.propagated import value_of

_STEP = 2.0**-10  # of an operand's largest element
_NOISE = 2.0**16  # wide roundings of the largest result
_UNDERFLOWS = 4  # the radius of a gap between two exact sides is no more

# From a kink's result, the gap between its sides, and how gaps add up to the result's shape.
Turn = Callable[[Any, Any, Callable[[Array], Array]], Any]


@dataclass(frozen=True, eq=False)
class _Watched(NDArrayOperatorsMixin):
    """An array of any kind, whose every kink goes through `turn`."""

    inner: Any
    turn: Turn

    def _call(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return _Watched(function(*map(_inner, args), **kwargs), self.turn)

    def __getitem__(self, index: Any) -> Any:
        return self._call(getitem, self, index)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.inner, name)
        if name in ("real", "imag", "mT"):
            return _Watched(found, self.turn)
        return partial(self._call, found) if callable(found) else found

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._call(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        first, *others = map(_inner, inputs)
        result = ufunc(first, *others)
        if ufunc is np.isfinite:  # it has no error, and a formula may count or index with it
            return result
        if is_inexact(self.dtype):
            if ufunc in (np.maximum, np.minimum, np.greater, np.less):
                result = self.turn(result, first - others[0], np.asarray)
            elif ufunc is np.absolute and not is_complex(self.dtype):
                result = self.turn(result, first, np.asarray)
        return _Watched(result, self.turn)

    def max(self, axis: Any = None, keepdims: bool = False, initial: float | None = None) -> Any:
        if not (self.size and is_inexact(self.dtype)):
            start = {} if initial is None else {"initial": initial}
            return self._call(self.inner.max, axis, keepdims=keepdims, **start)
        # With the winner's own radius, where `Bounded.max` has the widest of the row.
        values = value_of(self.inner)
        winners = np.where(values == values.max(axis, keepdims=True), self.inner, -np.inf)
        gaps = self.inner - winners.max(axis, keepdims=True)
        total: Callable[[Array], Any] = partial(np.sum, axis=axis, keepdims=keepdims)
        best = _Watched(self.turn(winners.max(axis, keepdims=keepdims), gaps, total), self.turn)
        return best if initial is None else np.maximum(best, initial)


def _inner(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return type(x)(map(_inner, x))
    return x.inner if isinstance(x, _Watched) else x


@dataclass(frozen=True)
class _Kink:
    gaps: Array
    shares: Array  # 0 unless a rounding can close the gap; unequal, so that no two cancel
    jumps: bool


def _run(point: Point, tensors: Mapping[str, Any], turn: Turn) -> Any:
    watched = {label: _Watched(x, turn) for label, x in tensors.items()}
    return _inner(point.problem.reference(**{**point.problem.arguments, **watched}))


def _tensors(point: Point) -> dict[str, Array]:
    """Those that get no gradient too, since they can choose a side as well."""
    given = {name: point.problem.arguments[name] for name in point.op.operand_names}
    return {k: x for k, x in given.items() if isinstance(x, np.ndarray) and is_inexact(x.dtype)}


def _kinks(point: Point) -> list[_Kink]:
    """In the formula's order. A tie of exact sides is left to the differences, which span it."""
    problem, found, random = point.problem, [], np.random.default_rng(0)
    least = _UNDERFLOWS * problem.underflow(stage_of(problem))

    def note(result: Any, gap: Any, total: Any) -> Any:
        gaps, radius = (gap.value, gap.radius) if isinstance(gap, Bounded) else (gap, 0)
        doubtful = np.isfinite(gaps) & (np.abs(gaps) <= radius) & ((gaps != 0) | (radius > least))
        shares = doubtful * (1 + random.random(np.shape(gaps)))
        found.append(_Kink(gaps, shares, result.dtype == BOOL))
        return result

    _run(point, {k: Bounded.given(x, problem) for k, x in _tensors(point).items()}, note)
    return found


def _turned(kinks: Iterator[_Kink], result: Any, gap: Any, total: Any) -> Any:
    """The other side of a comparison; elsewhere the same value, with a share of the other slope."""
    kink = next(kinks)
    if kink.jumps:
        return result ^ (kink.shares != 0)
    return result + total(np.where(kink.shares, kink.shares * (gap - kink.gaps), 0))


def _ways_to_turn(kinks: list[_Kink]) -> Iterator[list[_Kink]]:
    """All at once, and each comparison alone, since the two ends of a band undo each other."""
    yield kinks
    comparisons = [kink for kink in kinks if kink.jumps and kink.shares.any()]
    for alone in comparisons if comparisons[1:] else ():
        yield [x if x is alone or not x.jumps else replace(x, shares=0 * x.shares) for x in kinks]


def _reaching(point: Point, label: str, kinks: list[_Kink]) -> Undecided:
    """The elements of one operand, and the results, between which a turn changes the slope."""
    operand = point.operands[label]
    step = _STEP * power_of_two(largest(operand))
    amounts = sum(point.units) * step * (1 + np.random.default_rng(0).random(operand.shape))

    def differences(mask: Any) -> Array:
        moved = np.asarray(operand + mask * amounts)
        tensors, ways = {**_tensors(point), label: moved}, _ways_to_turn(kinks)
        turned = [np.ravel(_run(point, tensors, partial(_turned, iter(way)))) for way in ways]
        return np.asarray(turned - point.evaluate(label, moved))

    still = differences(False)
    noise = _NOISE * point.problem.wide_unit * max(largest(point.y), step)

    def changes(mask: Any) -> Array:
        return np.asarray((np.abs(differences(mask) - still) > noise).any(0))

    columns, rows = np.zeros(operand.size, bool), changes(True)
    if rows.any():
        colouring = Colouring(operand.shape, rows.size, changes)
        for colour in colouring.used:
            (owners,) = colouring.owners(np.array([colour]))
            if (owners >= 0).any():  # on which a result may depend, but need not
                columns[owners[(owners >= 0) & changes(colouring.mask(colour))]] = True
    return Undecided(columns, rows)


@dataclass(frozen=True, kw_only=True)
class Branching(Smooth):
    """For a reference that is a formula of `Bounded`'s steps, with maxima or comparisons in it."""

    def undecided(self, point: Point) -> Undecided:
        kinks = _kinks(point) if point.x.size and point.y.size else []
        if not any(kink.shares.any() for kink in kinks):
            return Undecided()
        columns, rows = zip(*(_reaching(point, x, kinks) for x in point.labels), strict=True)
        return Undecided(joined(columns), np.any(rows, 0))
