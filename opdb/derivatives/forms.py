"""The forms `grad`, `jvp` and `gradgrad`: their arguments, their results and the claims on those.

| form | further arguments | results |
| `grad` | `cotangent` | the gradient of each differentiable operand |
| `jvp` | `tangent` | the tangent of each inexact result |
| `gradgrad` | both | the gradient of each cotangent, and then of each differentiable operand |

A `cotangent` has one tensor for each inexact result, and a `tangent` for each differentiable
operand. Several come as a list.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.claims import Claim, holds
from opmatrix.opdb.derivatives import estimates
from opmatrix.opdb.derivatives.estimates import Estimate
from opmatrix.opdb.derivatives.method import Method
from opmatrix.opdb.derivatives.point import Point, joined, spans
from opmatrix.opdb.derivatives.structures import Structure
from opmatrix.opdb.dtypes import FLOAT32, HALVES, Array, DType, Shape, is_complex
from opmatrix.opdb.formats import format_of, narrow, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.opdb.problem import Problem

DIRECTIONS = {"grad": ("cotangent",), "jvp": ("tangent",), "gradgrad": ("cotangent", "tangent")}
TOTAL = "total gradient of equal elements"


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


@dataclass(frozen=True)
class Slot:
    """One result of a form."""

    subject: str
    dtype: DType
    shape: Shape
    structure: Structure | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Derivative(Operator):
    method: Method

    @property
    def skips_none(self) -> bool:
        return "cotangent" in DIRECTIONS[self.form]

    def forward(self, arguments: Arguments) -> dict[str, Any]:
        """The plain operator's arguments."""
        return {k: x for k, x in arguments.items() if k not in DIRECTIONS[self.form]}

    def differentiable(self, arguments: Arguments, kind: Any) -> dict[str, Any]:
        """By label, each `kind` that gets a gradient, in the order of the parameters."""
        operands, found = self.plain.operands(self.forward(arguments)), dict[str, Any]()
        names = [
            k for k in self.signature.parameters if k in operands.keys() - self.method.constant
        ]
        map_leaves({name: operands[name] for name in names}, kind, found.setdefault)
        return {label: x for label, x in found.items() if holds_inexact(x)}

    def point(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Point:
        labels = tuple(self.differentiable(arguments, np.ndarray))
        problem = self.plain.pose(self.forward(arguments), profile, flush)
        return Point(self.plain, problem, labels, self.method.observed)

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        point = self.point(arguments, profile, flush)
        if reason := self.method.lacking(**point.problem.arguments):
            raise ValueError(f"PyTorch defines no derivative {reason}")
        if not (point.labels and point.results):
            raise ValueError("it has no operand or no result of a floating-point dtype")
        plain, operands = point.problem, self.differentiable(arguments, np.ndarray)
        method = self.method.chosen(plain.arguments)
        structures = method.structures(**plain.arguments)
        gradients = [
            Slot(f"gradient of {label}", x.dtype, x.shape, structures.get(label))
            for label, x in operands.items()
        ]
        results = [Slot("", plain.dtype_of(x), x.shape) for x in point.results]
        wide = dict(plain.arguments)
        for name in DIRECTIONS[self.form]:
            given = _matching(
                name, arguments.get(name), gradients if name == "tangent" else results
            )
            cast = [widen(narrow(x, plain.dtype) if name == "tangent" else x) for x in given]
            wide[name] = cast if len(cast) > 1 else cast[0]
        slots = {
            "grad": gradients,
            "jvp": _named("tangent of the result", "tangent of result", results),
            "gradgrad": _named("gradient of the cotangent", "gradient of cotangent", results)
            + [replace(x, subject=f"second {x.subject}") for x in gradients],
        }[self.form]

        def reference(**changed: Any) -> tuple[Array, ...]:
            return replace(problem, arguments=changed).outputs

        problem: Problem = Differentiated(
            reference, wide, plain.dtype, profile, plain.flush, point, method, tuple(slots)
        )
        return problem


def holds_inexact(array: Any) -> bool:
    """For an array of any library."""
    return any(word in str(array.dtype) for word in ("float", "complex"))


def _named(alone: str, numbered: str, slots: list[Slot]) -> list[Slot]:
    names = [f"{numbered} {place}" for place in range(len(slots))] if slots[1:] else [alone]
    return [replace(slot, subject=name) for slot, name in zip(slots, names, strict=True)]


def _matching(name: str, value: Any, slots: Sequence[Slot]) -> list[Array]:
    given = listed(value)
    found = [(x.dtype, x.shape) if isinstance(x, np.ndarray) else None for x in given]
    if found != [(slot.dtype, slot.shape) for slot in slots]:
        wanted = ", ".join(f"{slot.dtype.name}{list(slot.shape)}" for slot in slots)
        raise ValueError(f"`{name}` must be {wanted}")
    return given


@dataclass(frozen=True, eq=False)
class Differentiated(Problem):
    origin: Point  # its arguments are the call's own, which `replace` may have changed since
    method: Method
    slots: tuple[Slot, ...]

    @cached_property
    def point(self) -> Point:
        plain = self.origin.problem
        arguments = {k: x for k, x in self.arguments.items() if k not in DIRECTIONS["gradgrad"]}
        if all(x is plain.arguments.get(name) for name, x in arguments.items()):
            return self.origin
        return replace(self.origin, problem=replace(plain, arguments=arguments))

    def direction(self, name: str) -> Array:
        like = self.point.x if name == "tangent" else self.point.y
        return joined(listed(self.arguments[name])).astype(like.dtype)

    @cached_property
    def estimate(self) -> Estimate:
        method, point = self.method, self.point
        if "tangent" not in self.arguments:
            return estimates.gradient(method, point, self.direction("cotangent"))[0]
        if "cotangent" not in self.arguments:
            return estimates.directional(method, point, self.direction("tangent"))
        both = estimates.second(method, point, *map(self.direction, DIRECTIONS["gradgrad"]))
        return Estimate(
            *map(joined, zip(*((x.value, x.doubt, x.rounding) for x in both), strict=True))
        )

    def split(self, flat: Array) -> list[Array]:
        parts = spans(np.empty(slot.shape, bool) for slot in self.slots)
        return [flat[x].reshape(slot.shape) for x, slot in zip(parts, self.slots, strict=True)]

    @cached_property
    def returned(self) -> tuple[Array, ...]:
        values = zip(self.split(self.estimate.value), self.slots, strict=True)
        return tuple(x + 0j if is_complex(slot.dtype) else x.real for x, slot in values)

    def dtype_of(self, output: Array) -> DType:
        """A gradient has its operand's dtype. What stands in for an output does for the first."""
        place = next((k for k, own in enumerate(self.outputs) if own is output), 0)
        return self.slots[place].dtype


@dataclass(frozen=True)
class Differentiating:
    method: Method

    def claims(self, problem: Problem) -> list[Claim]:
        assert isinstance(problem, Differentiated)
        estimate = problem.estimate
        bounds = problem.split(estimate.doubt + estimate.rounding)
        found = list(map(partial(_claim, problem), range(len(bounds)), bounds))
        if "tangent" in problem.arguments:
            return found
        # Where ties abound, only their totals can tell a right gradient from zeros.
        x, totals = problem.origin.x, _totals(problem)
        tied = totals and 2 * len(np.unique(x)) < x.size and not problem.origin.op.elementwise
        return [*totals, *found] if tied else [*found, *totals, *_uniformity(problem)]

    def describe(self, profile: Profile) -> str:
        return self.method.describe()


def _last_rounding(dtype: DType, size: Array) -> Array:
    fmt = format_of(dtype)
    ulps = 1 if is_complex(dtype) else 0.5
    if dtype in HALVES:  # a cast from float64 may go by way of float32
        ulps += 0.5 * format_of(FLOAT32).unit / fmt.unit
    return np.asarray(fmt.ulp(size) * ulps)


def _claim(problem: Differentiated, place: int, allowed: Array) -> Claim:
    exact, slot = problem.outputs[place], problem.slots[place]
    allowed = allowed + (allowed > 0) * _last_rounding(slot.dtype, np.abs(exact) + allowed)
    allowed = np.where(np.isfinite(exact) & ~np.isnan(allowed), allowed, np.inf)
    if (structure := slot.structure) is None:
        return Claim(exact, slot.dtype, allowed, subject=slot.subject, observe=itemgetter(place))
    return Claim(
        *(exact, slot.dtype, np.maximum(allowed, allowed.mT)),
        subject=f"{structure.name} part of the {slot.subject}",
        observe=lambda outputs: structure.project(outputs[place]),
    )


def _totals(problem: Differentiated) -> list[Claim]:
    """Each of two equal elements may get the whole gradient, but not both."""
    if (ties := problem.method.ties(problem.point)) is None:
        return []
    estimate, fmt = problem.estimate, problem.format

    def total(values: Array) -> Array:
        totals = np.zeros(ties.max(initial=-1) + 1, values.dtype)
        np.add.at(totals, ties, values)
        return totals

    exact, counts = total(estimate.value), np.bincount(ties)
    weights = np.abs(problem.direction("cotangent"))
    size = total(estimates.contract(problem.method, problem.point, weights, reverse=True).size)
    # A share is rounded twice, and the shares that reach one element are added up.
    allowed = total(estimate.rounding) + 8 * fmt.unit * size + counts * problem.underflow(fmt)
    allowed = np.where(np.isfinite(total(estimate.doubt) + allowed + exact), allowed, np.inf)
    return [
        Claim(
            *(exact, problem.dtype, allowed),
            subject=TOTAL,
            observe=lambda outputs: total(joined(outputs)),
        )
    ]


def _uniformity(problem: Differentiated) -> list[Claim]:
    """Any gradient is right at a NaN, but it must not depend on the element's position."""
    point = problem.point
    if not point.op.elementwise or len(problem.operands) != 2 or is_complex(problem.dtype):
        return []
    cotangent, shape = problem.direction("cotangent"), point.results[0].shape
    at_nan = np.isnan(point.x) if point.x.size == cotangent.size else np.zeros(cotangent.size, bool)
    first = at_nan.argmax() if at_nan.size else slice(0)
    alike = at_nan & (cotangent == cotangent[first])

    def agree(outputs: tuple[Array, ...]) -> Array:
        got = np.resize(outputs[0], alike.shape)
        same = (got == got[first]) | (np.isnan(got) & np.isnan(got[first]))
        return np.asarray(same | ~alike).reshape(shape)

    return [holds("every NaN gets the same gradient", shape, agree)]
