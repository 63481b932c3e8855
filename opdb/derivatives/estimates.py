"""Products of a Jacobian with a cotangent or a tangent, and how far a kernel's may lie from them.

A complex gradient is PyTorch's: the derivative of Re(sum(conj(cotangent) * result)) along an
element's real part, plus i times that along its imaginary part.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opmatrix.opdb.derivatives.differenced import five_point
from opmatrix.opdb.derivatives.method import Method, Sums
from opmatrix.opdb.derivatives.point import Point, joined, largest, power_of_two, spans
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.formats import REFERENCE_PRECISION
from opmatrix.opdb.parameters import parameter_of
from opmatrix.opdb.rules.conditioned import ROUNDINGS

_BEST_BITS = 2 * REFERENCE_PRECISION // 3 - 3  # what differences in long double give of a gradient


@dataclass(frozen=True)
class Estimate:
    """Flat. `doubt` is the reference's own error or a kink's leeway, and `rounding` a kernel's."""

    value: Array
    doubt: Array
    rounding: Array


def contract(method: Method, point: Point, weights: Array, reverse: bool) -> Sums:
    targets = list(point.operands.values()) if reverse else point.results
    value = np.zeros_like(point.x if reverse else point.y)
    doubt, size, bend = np.zeros((3, value.size), value.real.dtype)
    count, fan, scaled = np.zeros(value.size, int), np.zeros(weights.size, int), False
    for slopes in method.slopes(point):
        to, source = (slopes.columns, slopes.rows) if reverse else (slopes.rows, slopes.columns)
        weight = weights[source]
        if reverse:
            terms = slopes.unit * (weight.conj() * slopes.value).real
        else:
            weight = weight.real if slopes.unit == 1 else weight.imag
            terms = weight * slopes.value
        np.add.at(value, to, terms)
        for total, part in ((doubt, slopes.doubt), (size, slopes.size), (bend, slopes.bend)):
            np.add.at(total, to, np.abs(weight) * part)
        present = slopes.size != 0
        count += np.bincount(to[present], minlength=count.size)
        fan += np.bincount(source[present], minlength=fan.size)
        turns = slopes.value.real * slopes.value.imag != 0  # a root of unity has the size 1 too
        scaled = scaled or bool((present & ((slopes.size != 1) | turns)).any())
    return Sums(
        *(value, doubt, size, bend, count),
        fan=int(fan.max(initial=0)),
        weight=largest(weights),
        scaled=scaled,
        parts=spans(targets),
        reverse=reverse,
    )


def _factors(method: Method, point: Point) -> Any:
    """For each column: by what the gradient is defined to differ from the true one."""
    factors = method.weighted(**point.problem.arguments)
    if not factors:
        return 1
    return joined(np.broadcast_to(factors.get(k, 1), x.shape) for k, x in point.operands.items())


def _undefined(method: Method, point: Point) -> Array:
    found = method.undefined(point.problem)
    masks = found if isinstance(found, Mapping) else dict.fromkeys(found, True)
    operands = point.operands.items()
    return joined(np.broadcast_to(masks.get(parameter_of(k), False), x.shape) for k, x in operands)


def gradient(method: Method, point: Point, cotangent: Array) -> tuple[Estimate, Sums]:
    sums, factors = contract(method, point, cotangent, reverse=True), _factors(method, point)
    doubt = np.where(
        _undefined(method, point) | method.undecided(point).columns, np.inf, sums.doubt
    )
    if (ties := method.ties(point)) is not None:
        totals = np.zeros_like(sums.size)
        np.add.at(totals, ties, sums.size)
        doubt = doubt + np.where(_trades(point, ties), totals[ties], 0)
    rounding = method.rounding(point, sums)
    if np.ndim(factors):  # which are rounded, and so is each product with one
        rounding = rounding + 2 * point.problem.format.unit * sums.size * (factors != 1)
    return Estimate(sums.value * factors, doubt * factors, rounding * factors), sums


def _trades(point: Point, ties: Array) -> Array:
    """For each column, whether its group holds another element of the same value."""
    pairs = np.unique(point.x, return_inverse=True)[1] * point.x.size + ties
    _, inverse, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    return np.asarray(counts[inverse] > 1)


def directional(method: Method, point: Point, tangent: Array) -> Estimate:
    sums = contract(method, point, tangent, reverse=False)
    doubt = np.where(method.undecided(point).rows, np.inf, sums.doubt)
    if (undefined := _undefined(method, point)).any():
        reached = contract(method, point, undefined + 0 * tangent, reverse=False).size != 0
        doubt = np.where(reached | undefined.all(), np.inf, doubt)
    if (ties := method.ties(point)) is not None and (trades := _trades(point, ties)).any():
        # A tied element may stand in for any other of its group.
        high, low = np.full((2, ties.size), [[-np.inf], [np.inf]], tangent.dtype)
        np.maximum.at(high, ties, tangent)
        np.minimum.at(low, ties, tangent)
        spread = np.maximum(high[ties] - tangent, tangent - low[ties]) * trades
        leeway = contract(method, point, spread, reverse=False).size
        doubt = doubt + leeway * (1 + 8 * point.problem.format.unit)
    return Estimate(sums.value, doubt, method.rounding(point, sums))


def second(method: Method, point: Point, cotangent: Array, tangent: Array) -> list[Estimate]:
    """The gradients of Re(sum(conj(tangent) * gradient)): by the cotangent, and by the operands.

    The latter is the derivative of the gradient along `tangent`, which is differenced.
    """
    problem, first = point.problem, directional(method, point, tangent * _factors(method, point))
    if not method.curves(point):
        zeros = np.zeros(point.x.shape, point.x.real.dtype)
        return [first, Estimate(np.zeros_like(point.x), zeros, zeros)]
    bits = min(problem.format.precision + 6, _BEST_BITS)
    scale = min(power_of_two(largest(x)) for x in point.operands.values())
    step = 2.0 ** -(bits // 3) * scale / power_of_two(largest(tangent))

    def gradient_at(shift: Any) -> tuple[Estimate, Sums]:
        x = point.x + shift * tangent
        moved = {k: x[point.columns[k]].reshape(old.shape) for k, old in point.operands.items()}
        return gradient(method, point.at(moved), cotangent)

    estimates, sums = zip(*(gradient_at(k * step) for k in range(-2, 3)), strict=True)
    noise = np.max([estimate.doubt for estimate in estimates], 0)
    noise = noise + 16 * problem.wide_unit * sums[2].size
    # A p-norm's gradient leaves zero as an odd power, which the whole third covers from p = 2.3 on.
    value, doubt, _ = five_point([x.value for x in estimates], step, noise, of_third=1)
    # A second derivative has the terms of the first over a length, and some that the first lacks.
    rounding = estimates[2].rounding
    rounding = np.where(np.isfinite(rounding), rounding, 0)
    usual = joined(np.full(x.stop - x.start, _median(rounding[x])) for x in sums[2].parts)
    rates = method.rates(point, sums[2]) * largest(tangent)
    roundings = ROUNDINGS[problem.profile]
    own = 8 * roundings * problem.format.unit * np.abs(value)
    return [first, Estimate(value, doubt, roundings * (rounding + usual) * rates + own)]


def _median(values: Array) -> Any:
    return np.median(values) if values.size else 0
