"""Running error analysis: arrays that carry a bound on what a kernel's value may differ by.

They answer to NumPy's functions, so that the formula which gives the reference also gives its
bound. Each step passes on its inputs' radius and adds the error which that step may have.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opmatrix.opdb import special
from opmatrix.opdb.dtypes import FLOAT32, HALVES, Array, DType, Shape, is_inexact, real_part
from opmatrix.opdb.formats import TF32, Format, accumulator_of, wide_type
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.accumulated import additions
from opmatrix.opdb.rules.limits import LIMITS, NEAREST

# Each step gets twice its own limit, which admits the usual rearrangements of a formula:
# multiplying by a reciprocal, exp2 for exp, rescaling an online maximum.
MARGIN = 2


def _toward_zero(x: Array, radius: Array) -> Any:
    return np.maximum(np.abs(x) - radius, 0)


def _erf_moves(x: Array, radius: Array, value: Array) -> Any:
    return radius * 2 / math.sqrt(math.pi) * np.exp(-(_toward_zero(x, radius) ** 2))


# Each function's row of LIMITS, and the most that its value moves when x moves by the radius.
_FUNCTIONS: dict[Any, tuple[str, Callable[[Array, Array, Array], Any]]] = {
    np.exp: ("exp", lambda x, radius, value: np.exp(x + radius) * np.minimum(radius, 1)),
    np.expm1: ("expm1", lambda x, radius, value: np.exp(x + radius) * np.minimum(radius, 1)),
    np.log: ("log", lambda x, radius, value: radius / _toward_zero(x, radius)),
    np.log1p: ("log1p", lambda x, radius, value: radius / _toward_zero(1 + x, radius)),
    np.sqrt: ("sqrt", lambda x, radius, value: radius / (value + np.sqrt(_toward_zero(x, radius)))),
    np.sin: ("sin", lambda x, radius, value: np.fmin(radius * (np.abs(np.cos(x)) + radius), 2)),
    np.tanh: ("tanh", lambda x, radius, value: radius / np.cosh(_toward_zero(x, radius)) ** 2),
    special.erf: ("erf", _erf_moves),
    special.erfc: ("erfc", _erf_moves),
}


@dataclass(frozen=True, eq=False)
class Bounded(NDArrayOperatorsMixin):
    value: Array
    radius: Array
    overflowed: Array  # a partial sum or product on the way here may have left the finite range
    problem: Problem

    @classmethod
    def given(cls, value: Array, problem: Problem) -> "Bounded":
        return cls(value, np.zeros(value.shape), np.zeros(value.shape, bool), problem)

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def ndim(self) -> int:
        return self.value.ndim

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def real(self) -> "Bounded":
        return replace(self, value=self.value.real)

    @property
    def imag(self) -> "Bounded":
        return replace(self, value=self.value.imag)

    @property
    def size(self) -> int:
        return self.value.size

    @property
    def mT(self) -> "Bounded":
        return self.swapaxes(-1, -2)

    def moved(self, move: Callable[[Array], Array]) -> "Bounded":
        """After a step that only moves data."""
        return Bounded(move(self.value), move(self.radius), move(self.overflowed), self.problem)

    def __getitem__(self, index: Any) -> "Bounded":
        return self.moved(lambda array: array[index])

    def reshape(self, *shape: Any) -> "Bounded":
        return self.moved(lambda array: array.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> "Bounded":
        return self.moved(lambda array: array.swapaxes(first, second))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        operands = [self._lift(operand) for operand in inputs]
        if ufunc in _FUNCTIONS:
            return self.through(ufunc)
        return _STEPS[ufunc](*operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.stack, np.concatenate):
            fields = ((x.value, x.radius, x.overflowed) for x in map(self._lift, args[0]))
            value, radius, overflowed = (
                function(arrays, *args[1:], **kwargs) for arrays in zip(*fields, strict=True)
            )
            return Bounded(value, radius, overflowed, self.problem)
        if function is not np.where:
            return NotImplemented
        return _where(*map(self._lift, args))

    def sum(self, axis: Any = None, keepdims: bool = False) -> "Bounded":
        total = partial(np.sum, axis=axis, keepdims=keepdims)
        accumulator, value = self.problem.accumulator, np.asarray(total(self.value))
        count = self.value.size // max(value.size, 1)
        unit = accumulator.unit + self.problem.wide_unit
        magnitude = total(np.abs(_finite(self.value)) + self.radius)
        radius = total(self.radius) + additions(count, self.problem.profile) * unit * magnitude
        # A running mean can underflow at each step, and the sum is `count` times the mean.
        radius = radius + count * count / 2 * self.problem.underflow(accumulator)
        overflowed = (total(self.overflowed) > 0) | (magnitude + radius > accumulator.largest)
        return self._stepped(value, radius, overflowed, "arithmetic")

    def max(self, axis: Any = None, keepdims: bool = False, initial: float = -np.inf) -> "Bounded":
        value, radius, overflowed = (
            np.asarray(np.maximum.reduce(array, axis, keepdims=keepdims, initial=start))
            for array, start in ((self.value, initial), (self.radius, 0), (self.overflowed, False))
        )
        return Bounded(value, radius, overflowed, self.problem)

    def squeeze(self, axis: Any) -> "Bounded":
        return self.moved(lambda array: array.squeeze(axis))

    def through(self, function: Callable[[Array], Any]) -> "Bounded":
        value, (name, moves) = function(self.value), _FUNCTIONS[function]
        moved = np.where(self.radius == 0, 0, moves(self.value, self.radius, value))
        problem, overflowed = self.problem, self.overflowed
        if function is np.exp and problem.profile != "strict":
            # As in 1 / (1 + exp(-x)), which overflows where exp(x) would be subnormal.
            moved = moved + np.where(value < problem.accumulator.smallest_normal, value, 0)
        if overflowed.any():  # harmless where the function has levelled off
            low, high = function(np.array([-np.inf, np.inf]))
            gap = np.abs(np.where(self.value < 0, low, high) - value)
            overflowed = overflowed & ~(gap < problem.format.smallest_subnormal)
        return self._stepped(value, moved, overflowed, name, self.value)

    def _lift(self, operand: Any) -> "Bounded":
        """A constant, which a kernel can hold only rounded."""
        if isinstance(operand, Bounded):
            return operand
        # Beside the result of a comparison, or a count of those, it keeps its fraction.
        dtype = self.dtype if is_inexact(self.dtype) else wide_type(self.problem.dtype)
        constant = Bounded.given(np.asarray(operand, real_part(dtype)), self.problem)
        fmt, value = self._storage, constant.value
        error = np.maximum(fmt.unit * np.abs(value), fmt.smallest_subnormal)
        return replace(constant, radius=np.where(fmt.round(value) == value, 0, error))

    @property
    def _storage(self) -> Format:
        problem = self.problem
        return problem.format if problem.rounds_each_step else problem.accumulator

    def _stepped(
        self, value: Any, moved: Any, overflowed: Any, name: str, *inputs: Any
    ) -> "Bounded":
        problem, limit = self.problem, LIMITS[name]
        size, computing = np.abs(value) + moved, accumulator_of(problem.format)
        ulps = limit.ulps(computing, problem.profile)
        error = MARGIN * ulps * 2 * (computing.unit + problem.wide_unit) * size
        if self._storage != computing:
            error = error + (1 if limit.half == NEAREST else 2) * self._storage.unit * size
        if problem.profile == "relaxed":
            error = error + limit.allowed(problem.format, "relaxed", value, *inputs)
        radius = np.asarray(moved + error + problem.underflow(self._storage))
        if not np.isfinite(radius).all():  # as where the value is not
            radius = np.where(np.isfinite(value), np.where(np.isnan(radius), np.inf, radius), 0)
        overflowed = np.broadcast_to(overflowed, radius.shape)
        return Bounded(np.asarray(value), radius, overflowed, problem)


for _function in (special.erf, special.erfc):
    _function.register(Bounded, partial(Bounded.through, function=_function))


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0)


def _partial_result(a: Bounded, b: Bounded, value: Array, moved: Any) -> Any:
    overflows = np.isfinite(value) & a._storage.overflows(np.abs(value) + moved)
    return a._stepped(value, moved, a.overflowed | b.overflowed | overflows, "arithmetic")


def _added(ufunc: Any, a: Bounded, b: Bounded) -> Any:
    return _partial_result(a, b, ufunc(a.value, b.value), a.radius + b.radius)


def _product_radius(a: Bounded, b: Bounded) -> Any:
    return np.abs(a.value) * b.radius + (np.abs(b.value) + b.radius) * a.radius


def _is_power_of_two(x: Bounded) -> bool:
    return not x.ndim and not x.radius and abs(math.frexp(abs(x.value))[0]) == 0.5


def _multiplied(a: Bounded, b: Bounded) -> Any:
    moved = _product_radius(a, b)
    product = _partial_result(a, b, a.value * b.value, moved)
    if (infinite := np.isinf(product.value)).any():  # the other factor may have become zero
        vanishes = (np.abs(a.value) <= a.radius) | (np.abs(b.value) <= b.radius)
        product = replace(product, overflowed=product.overflowed | (infinite & vanishes))
    if _is_power_of_two(a) or _is_power_of_two(b):
        underflows = np.abs(product.value) < a._storage.smallest_normal + _finite(moved)
        radius = _finite(moved) + underflows * a.problem.underflow(a._storage)
        return replace(product, radius=np.where(np.isinf(product.radius), np.inf, radius))
    return product


def dot_product_error(count: Any, problem: Problem) -> Any:
    """Of a real sum of `count` products, as a share of their magnitudes."""
    roundings = additions(count, problem.profile)
    if problem.dtype in HALVES:  # matrix units truncate where adders round
        roundings = 2 * roundings
    operands = 4 * TF32.unit if (problem.profile, problem.dtype) == ("relaxed", FLOAT32) else 0
    return roundings * (problem.accumulator.unit + problem.wide_unit) + operands


def _matrix_product(a: Bounded, b: Bounded) -> Any:
    """A partial sum that overflows can end with either sign, and then nothing bounds the result."""
    problem, count, value = a.problem, a.shape[-1], a.value @ b.value
    left, right = np.abs(_finite(a.value)), np.abs(_finite(b.value))
    widest = right + b.radius
    moved = a.radius @ widest + (left @ b.radius if b.radius.any() else 0)
    magnitude = left @ right + moved
    moved = moved + dot_product_error(count, problem) * magnitude
    moved = moved + count * problem.underflow(problem.accumulator)
    overflows = problem.accumulator.overflows(magnitude + moved)
    overflows = overflows | a._storage.overflows(np.abs(_finite(value)) + moved)
    if a.overflowed.any() or b.overflowed.any():
        overflows = overflows | (a.overflowed @ np.ones(b.shape, bool))
        overflows = overflows | (np.ones(a.shape, bool) @ b.overflowed)
    return a._stepped(value, np.where(overflows, np.inf, moved), overflows, "arithmetic")


def _squared(a: Bounded) -> Any:
    """Squares feed a sum, so they have the accumulator's range.

    Welford's update squares the distance between two elements: up to twice that from the mean.
    """
    value, moved = a.value * a.value, _product_radius(a, a)
    overflows = np.isfinite(value) & a.problem.accumulator.overflows(4 * (value + moved))
    return a._stepped(value, moved, a.overflowed | overflows, "arithmetic")


def _raised(a: Bounded, b: Bounded) -> Any:
    """A constant power. Like a square, it has the accumulator's range."""
    if b.size != 1:
        raise ValueError("an exponent must be a constant; write exp(y * log(x))")
    value, base = np.power(a.value, b.value), np.abs(a.value)
    size = np.abs(value)
    ends = (_toward_zero(base, a.radius), base + a.radius) if a.radius.any() else ()
    moved: Any = 0
    for end in ends:
        moved = np.fmax(moved, np.abs(np.power(end, b.value) - size))
    if b.radius:
        moved = moved + (size + moved) * np.expm1(b.radius * np.abs(_finite(np.log(base))))
    if b.value < 0:
        moved = np.where(a.overflowed, np.maximum(moved, size), moved)  # as for x / inf
    overflows = np.isfinite(value) & a.problem.accumulator.overflows(size + moved)
    name = "sqrt" if b.value == 0.5 else "pow"
    return a._stepped(value, moved, a.overflowed | overflows, name, a.value, b.value)


def _hypotenuse(a: Bounded, b: Bounded) -> Any:
    value = np.hypot(a.value, b.value)
    return a._stepped(value, a.radius + b.radius, a.overflowed | b.overflowed, "hypot")


def _divided(a: Bounded, b: Bounded) -> Any:
    value = a.value / b.value
    moved = (a.radius + np.abs(value) * b.radius) / np.maximum(np.abs(b.value) - b.radius, 0)
    moved = np.where(b.overflowed, np.maximum(moved, np.abs(value)), moved)  # x / inf is zero
    return a._stepped(value, moved, a.overflowed | b.overflowed, "div", b.value)


def _greater(a: Bounded, b: Bounded) -> Bounded:
    unsure = np.abs(a.value - b.value) < a.radius + b.radius
    return Bounded(a.value > b.value, unsure, np.zeros(unsure.shape, bool), a.problem)


def _where(condition: Bounded, a: Bounded, b: Bounded) -> Bounded:
    choose: Any = partial(np.where, condition.value)
    either = np.abs(a.value - b.value) + np.maximum(a.radius, b.radius)
    radius = np.where(condition.radius, either, choose(a.radius, b.radius))
    return Bounded(choose(a.value, b.value), radius, choose(a.overflowed, b.overflowed), a.problem)


def _maximum(a: Bounded, b: Bounded) -> Bounded:
    value = np.maximum(a.value, b.value)
    highest = np.maximum(a.value + a.radius, b.value + b.radius)
    overflowed = (a.overflowed & (a.value == value)) | (b.overflowed & (b.value == value))
    return Bounded(value, _finite(highest - value), overflowed, a.problem)


_STEPS: dict[Any, Callable[..., Any]] = {
    np.add: partial(_added, np.add),
    np.subtract: partial(_added, np.subtract),
    np.multiply: _multiplied,
    np.matmul: _matrix_product,
    np.square: _squared,
    np.power: _raised,
    np.hypot: _hypotenuse,
    np.divide: _divided,
    np.greater: _greater,
    np.less: lambda a, b: _greater(b, a),
    np.maximum: _maximum,
    np.minimum: lambda a, b: -_maximum(-a, -b),
    np.negative: lambda a: replace(a, value=-a.value),
    np.absolute: lambda a: replace(a, value=np.abs(a.value)),
    np.isfinite: lambda a: np.isfinite(a.value),
}
