"""The Python interface: declare a backend, or judge a result that you already have."""

__lazy_modules__ = [
    "opmatrix.opdb.causes",
    "opmatrix.opdb.derivatives.forms",
    "opmatrix.opdb.explain",
    "opmatrix.opdb.judge",
    "opmatrix.runners.call_evidence",
    "opmatrix.runners.given",
]

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opmatrix.opdb.calls import Call
from opmatrix.opdb.causes import diagnose
from opmatrix.opdb.derivatives.forms import listed
from opmatrix.opdb.explain import describe, worst_element
from opmatrix.opdb.judge import Question
from opmatrix.opdb.names import PROFILES, UsageError, one_of
from opmatrix.opdb.records import Element
from opmatrix.opdb.registry import checks_of, find_operator, operator_named
from opmatrix.runners.arrays import is_array, to_numpy
from opmatrix.runners.backend import Backend, flushed_dtypes
from opmatrix.runners.call_evidence import find_evidence_gap
from opmatrix.runners.given import given_call, given_outputs

__all__ = ["Backend", "Verdict", "assert_conforms", "judge"]


@dataclass(frozen=True)
class Verdict:
    """True if the result is shown to be right. `str()` explains it.

    `conclusive` is false, and so is `ok`, if no element is wrong but too little was judged.
    `budget_used` is the largest error over its bound, so above 1 is wrong. It and `worst_ulp` are
    None where there is nothing to measure, as for a wrong shape. `worst` is a wrong element.
    """

    ok: bool
    conclusive: bool
    cause: str | None
    worst_ulp: float | None
    budget_used: float | None
    call: str
    worst: Element | None

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        summary = f"{self.call}: {self.cause or 'conforms'}"
        return f"{summary}\n{describe(self.worst)}" if self.worst else summary


def judge(
    op: str,
    got: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    profile: str = "standard",
    flush_subnormals: bool | Iterable[Any] = False,
    *,
    cotangent: Any = None,
) -> Verdict:
    """Judge `got` as the result of PyTorch's `op(*args, **kwargs)`, by the rule that a run uses.

    Arrays may be NumPy's, PyTorch's or JAX's. `flush_subnormals` is True or a list of dtypes.
    Raises ValueError if the call itself is not valid.

    With a `cotangent` for each floating-point result, `got` is judged as the gradient of each
    floating-point operand, in the order of the parameters. A None among those is skipped.
    """
    operator = find_operator(op)
    named = {**operator.implied_by(op), **(kwargs or {})}
    call = given_call(operator, (args,) if is_array(args) else args, named)
    if cotangent is not None:
        call, got = _gradient_call(call, cotangent), [x for x in listed(got) if x is not None]
    question = Question(
        call, one_of("profile", profile, PROFILES), flushed_dtypes(flush_subnormals)
    )
    outputs, omitted_operands = given_outputs(got, question)
    judgement = question.judge(outputs)
    evidence_gap = find_evidence_gap(judgement, omitted_operands) if judgement.ok else None
    return Verdict(
        ok=judgement.ok and not evidence_gap,
        conclusive=not evidence_gap,
        cause=evidence_gap if judgement.ok else diagnose(judgement).text,
        worst_ulp=judgement.worst_ulp,
        budget_used=judgement.budget_used,
        call=str(call),
        worst=worst_element(judgement),
    )


def _gradient_call(call: Call, cotangent: Any) -> Call:
    op = operator_named(call.op)
    if "grad" not in checks_of(op):
        raise UsageError(f"opmatrix has no gradient of {op.name}")
    given = listed(cotangent)
    if not (given and all(map(is_array, given))):
        raise UsageError("`cotangent` is a NumPy, PyTorch or JAX array, or a tuple of them")
    arrays = [np.asarray(to_numpy(x), order="C") for x in given]
    arguments = {**call.arguments, "cotangent": arrays if arrays[1:] else arrays[0]}
    gradient = Call(f"{op.name}@grad", arguments)
    try:
        _ = Question(gradient).problem
    except ValueError as error:
        raise UsageError(f"{call} has no such gradient: {error}") from None
    return gradient


def assert_conforms(
    op: str,
    got: Any,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    profile: str = "standard",
    flush_subnormals: bool | Iterable[Any] = False,
    *,
    cotangent: Any = None,
) -> None:
    """Raise AssertionError, with the explanation, if `got` is wrong or inconclusive."""
    __tracebackhide__ = True
    verdict = judge(op, got, args, kwargs, profile, flush_subnormals, cotangent=cotangent)
    if not verdict.ok:
        raise AssertionError(str(verdict))
