"""The judge: whether outputs are a right answer to a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from opmatrix.opdb import readings
from opmatrix.opdb.calls import Call, map_leaves
from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.claims import Claim, Comparison, Mask, compare
from opmatrix.opdb.dtypes import (
    FLOAT32,
    FLOAT64,
    FLOATS,
    HALVES,
    Array,
    DType,
    Shape,
    is_complex,
    is_inexact,
    real_part,
)
from opmatrix.opdb.formats import LONG_DOUBLE_PRECISION, format_of, narrow, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.registry import operator_named

# NaN, overflow and division by zero are the judge's everyday material.
quietly = np.errstate(all="ignore")

# What a reference raises for arguments that its operator does not accept.
INVALID_CALL = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)

_MAX_SAFE_EXPONENT = 255  # a product of four such factors is a normal float64


def _has_extreme_exponent(operand: Array) -> Mask:
    """Where a reference in float64 itself may overflow or underflow, and a kernel need not."""
    if not is_inexact(operand.dtype):
        return False
    real, imaginary = (np.abs(np.frexp(part)[1]) for part in (operand.real, operand.imag))
    return np.asarray(np.maximum(real, imaginary) > _MAX_SAFE_EXPONENT)


@dataclass(frozen=True, eq=False)
class Judgement:
    question: "Question"
    outputs: tuple[Array, ...]
    malformed: Cause | None = None  # the wrong number, dtype or shape of outputs
    comparisons: Sequence[Comparison] = ()

    @cached_property
    def failed(self) -> Comparison | None:
        """The first claim that does not hold."""
        return next((x for x in self.comparisons if x.wrong.any()), None)

    @property
    def ok(self) -> bool:
        return self.malformed is None and self.failed is None

    @property
    def conclusive(self) -> bool:
        return not self.ok or self.question.conclusive

    @property
    def elements(self) -> int:
        if self.comparisons and self.question.op.result == "shape":
            return int(self.comparisons[0].wrong.size)
        return int(np.count_nonzero(self.comparisons[0].claim.defined)) if self.comparisons else 0

    @property
    @quietly
    def budget_used(self) -> float | None:
        return max((float(x.budget.max(initial=0)) for x in self.comparisons), default=None)

    @property
    @quietly
    def worst_ulp(self) -> float | None:
        ulps = self.comparisons[0].ulps if self.comparisons else None
        return None if ulps is None else float(ulps.max(initial=0))


@dataclass(frozen=True, eq=False)
class Question:
    """A call under a profile. The reference and the bounds are computed once, on first need."""

    call: Call
    profile: Profile = "standard"
    flush: tuple[DType, ...] = ()  # the dtypes whose subnormals the backend may take for zero

    @property
    def op(self) -> Operator:
        return operator_named(self.call.op)

    @cached_property
    @quietly
    def problem(self) -> Problem:
        return self.op.pose(self.call.arguments, self.profile, self.flush)

    @cached_property
    @quietly
    def signature(self) -> list[tuple[DType, Shape]]:
        """The dtype and shape of each output."""
        return [(self.problem.dtype_of(x), x.shape) for x in self.problem.outputs]

    @cached_property
    def claims(self) -> list[Claim]:
        return self._claims(self.problem)

    @cached_property
    @quietly
    def conclusive(self) -> bool:
        return self.op.result == "shape" or self.claims[0].is_conclusive(self.problem.flush)

    @quietly
    def expected(self) -> tuple[Array, ...]:
        """One right answer."""
        outputs = zip(self.problem.outputs, self.signature, strict=True)
        rounded = [narrow(output, dtype) for output, (dtype, _) in outputs]
        if self.op.elementwise:
            rounded[0] = narrow(self.claims[0].nearest, rounded[0].dtype)
        return tuple(rounded)

    @quietly
    def judge(self, outputs: tuple[Array, ...]) -> Judgement:
        if malformed := self._malformed(outputs):
            return self._shaped_by_flushing(outputs) or Judgement(self, outputs, malformed)
        wide, flush = tuple(map(widen, outputs)), self.problem.flush
        comparisons = [compare(claim, wide, flush) for claim in self.claims]
        if any(comparison.wrong.any() for comparison in comparisons):
            comparisons = [x.forgive(self._tied_with_zero(x)) for x in comparisons]
            for claims in self._other_readings:
                comparisons = [
                    comparison.forgive(~compare(claim, wide, flush).wrong)
                    for comparison, claim in zip(comparisons, claims, strict=True)
                ]
        return Judgement(self, outputs, None, comparisons)

    def _shaped_by_flushing(self, outputs: tuple[Array, ...]) -> Judgement | None:
        """A result's shape may depend on which elements are zero, and so on what is flushed."""
        flush = FLOATS if self.profile == "relaxed" else self.flush
        for problem in readings.flushed(self.problem, self.op.operands(self.call.arguments), flush):
            if (
                [x.shape for x in problem.outputs]
                == [x.shape for x in outputs]
                != [shape for _, shape in self.signature]
            ):
                operands = {k: narrow(x, problem.dtype) for k, x in problem.operands.items()}
                call = replace(self.call, arguments={**self.call.arguments, **operands})
                # An element that was compared as zero may still have been moved as it is.
                zeroed = tuple(readings.zeroed_subnormals(x, flush) for x in outputs)
                return replace(self, call=call).judge(zeroed)
        return None

    def _malformed(self, outputs: tuple[Array, ...]) -> Cause | None:
        if len(outputs) != len(self.signature):
            text = f"wrong number of results: {len(outputs)}, expected {len(self.signature)}"
            return Cause("wrong_output_count", text)
        for place, (output, (dtype, shape)) in enumerate(zip(outputs, self.signature, strict=True)):
            which = f" of result {place}" if len(outputs) > 1 else ""
            if output.dtype != dtype and not self.problem.may_return(place, output.dtype):
                text = f"wrong dtype{which}: {output.dtype.name}, expected {dtype.name}"
                return Cause("wrong_dtype", text)
            if output.shape != shape:
                text = f"wrong shape{which}: {list(output.shape)}, expected {list(shape)}"
                return Cause("wrong_shape", text)
        return None

    @quietly
    def _claims(self, problem: Problem) -> list[Claim]:
        claims = [self._named(claim) for claim in self.op.rule.claims(problem)]
        if self.op.undefined:
            claims = [claim.waive(self.op.undefined(**problem.arguments)) for claim in claims]
        if self.profile == "relaxed" and is_inexact(problem.dtype):
            claims = [self._under_fast_math(claim, problem) for claim in claims]
        if LONG_DOUBLE_PRECISION == 53 and real_part(problem.dtype) == FLOAT64:
            extreme = self._find_affected_elements(problem, _has_extreme_exponent)
            claims = [claim.waive(claim.only is None and extreme) for claim in claims]
        return claims

    def _named(self, claim: Claim) -> Claim:
        """An output that is the new value of an operand goes by that operand's name."""
        if self.op.form or not claim.subject.startswith("result "):
            return claim
        labels = self.op.updated(self.call.arguments, np.ndarray)
        first = len(self.problem.outputs) - len(labels)
        names = {f"result {place}": label for place, label in enumerate(labels, first)}
        return replace(claim, subject=names.get(claim.subject, claim.subject))

    def _under_fast_math(self, claim: Claim, problem: Problem) -> Claim:
        """Fast math assumes finite operands and results, and ignores the sign of zero."""
        undefined = self._find_affected_elements(problem, lambda x: ~np.isfinite(x))
        return replace(claim, any_zero=True).waive(undefined | ~np.isfinite(claim.nearest))

    def _find_affected_elements(self, problem: Problem, select: Callable[[Array], Mask]) -> Mask:
        """The elements of the result that may depend on an operand's element in `select`."""
        masks: list[Mask] = [False]
        map_leaves(problem.arguments, np.ndarray, lambda _, x: masks.append(select(x)))
        if self.op.elementwise:
            return reduce(np.logical_or, masks)
        return any(np.any(mask) for mask in masks)

    @cached_property
    def _other_readings(self) -> list[list[Claim]]:
        """The claims for other values that a right kernel may have seen in the operands."""
        if not is_inexact(self.problem.dtype):
            return []
        problem, arguments = self.problem, self.op.operands(self.call.arguments)
        flush = FLOATS if self.profile == "relaxed" else self.flush
        recast = (
            *readings.flushed(problem, arguments, flush),
            *readings.cast_twice(problem, arguments),
        )
        shapes = [x.shape for x in problem.outputs]  # which flushing can change, as in `unique`
        recast = tuple(x for x in recast if [y.shape for y in x.outputs] == shapes)
        finer = map(self._claims, readings.finer_scalars(problem, arguments))
        return [*map(self._claims, recast), *([self._rounded_twice(x) for x in c] for c in finer)]

    def _rounded_twice(self, claim: Claim) -> Claim:
        """With a finer scalar, a result passes through a wider type, perhaps by a reciprocal."""
        if claim.only is None or not np.any(claim.allowed):
            return claim
        half = self.problem.dtype in HALVES
        slack = 3 * format_of(FLOAT32).unit if half else self.problem.wide_unit
        return replace(claim, only=None, allowed=claim.allowed + slack * np.abs(claim.exact))

    def _tied_with_zero(self, comparison: Comparison) -> Mask:
        """Flushed, all subnormals compare equal, so a maximum or a sort may pick any of them."""
        claim, problem = comparison.claim, self.problem
        if not problem.flush or claim.only is None or is_complex(claim.dtype):
            return False
        operands = [x[problem.format.is_subnormal(x)] for x in problem.operands.values()]
        picked = np.isin(comparison.got, np.concatenate([np.zeros(0), *operands]))
        tiny = np.abs(claim.exact) < problem.format.smallest_normal
        return np.asarray(picked & tiny & (claim.allowed == 0))
