"""`forms` that only call an operator another way: as a method, `x + y`, an alias or prepacked."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from opmatrix.opdb.calls import Call
from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.causes import diagnose
from opmatrix.opdb.checks import spellings
from opmatrix.opdb.checks.deriving import few_dtypes, form_of, representatives
from opmatrix.opdb.drafts import Draft, Tensor, refilled
from opmatrix.opdb.dtypes import BOOL, FLOAT32, INT64, DType, is_inexact
from opmatrix.opdb.judge import Judgement
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.opdb.problem import Problem

_LARGEST = 1500  # elements
_LEAST = 16  # in fewer, a wrong result is too often right by luck
_MOST_WAYS = 12


def _is_slight(draft: Draft) -> bool:
    return any(math.prod(x.shape) < _LEAST for x in islice(draft.tensors.values(), 1))


def _certain_first(drafts: Iterable[Draft]) -> list[Draft]:
    """One draw of `bernoulli` can be judged only where it is certain."""
    filled = (refilled(draft, input="below.2") for draft in drafts)
    return sorted(filled, key=lambda draft: 0 < draft.arguments.get("p", 1) < 1)


@lru_cache(maxsize=4)
def _ways(op: Operator, dtype: DType) -> list[Draft]:
    drafts = representatives(op, dtype, _LARGEST)
    return sorted(_certain_first(drafts) if op.name == "bernoulli" else drafts, key=_is_slight)


def ways(op: Operator, form: str, dtype: DType) -> Iterator[Draft]:
    return (draft for draft in _ways(op, dtype) if spellings.takes(op, form, draft.arguments))


def sparingly(op: Operator, dtype: DType, drafts: Iterable[Draft]) -> Iterator[Draft]:
    """Those that bring in an argument, or a number for a tensor, and at full depth a few more.

    Dtypes share the code that passes arguments on, so most have one quick call. In bool, one call
    is too often right by luck.
    """
    thorough = dtype == BOOL or dtype in few_dtypes(op, FLOAT32, INT64)
    seen: set[tuple[str, bool]] = set()
    rest = []
    for draft in drafts:
        given = {
            (name, isinstance(value, Tensor))
            for name, value in draft.arguments.items()
            if repr(value) != repr(op.defaults.get(name, ...))
        }
        if given - seen or not seen:
            yield replace(draft, quick=thorough or not seen)
        else:
            rest.append(replace(draft, quick=False))
        seen |= given
    yield from rest[: _MOST_WAYS if thorough else 0]


def plain_cause(judgement: Judgement, arguments: Arguments) -> Cause:
    """What the cause would be, had the plain operator given these outputs."""
    question = replace(judgement.question, call=Call(judgement.question.op.plain.name, arguments))
    return diagnose(question.judge(judgement.outputs))


def _cause(how: str, judgement: Judgement) -> Cause:
    return plain_cause(judgement, judgement.question.call.arguments).add_context(f"{how}: ")


def _same_calls(op: Operator, form: str, dtype: DType) -> Iterator[Draft]:
    return sparingly(op, dtype, ways(op, form, dtype))


def _operator_calls(op: Operator, form: str, dtype: DType) -> Iterator[Draft]:
    """With a number on either side too. On the left it calls the reflected method."""
    drafts = list(_same_calls(op, form, dtype))
    yield from drafts
    left, *others = drafts[0].arguments
    for right in others if op.elementwise else ():
        number, tensor = 2.5 if is_inexact(dtype) else 3, drafts[0].arguments[right]
        yield Draft({**drafts[0].arguments, right: number}, quick=True)
        yield Draft({left: number, right: tensor}, quick=True)


def _form(
    op: Operator,
    form: str,
    how: str,
    drafts: Callable[[Operator, str, DType], Iterable[Draft]] = _same_calls,
) -> Operator:
    return form_of(
        *(op, form, Operator),
        dtypes=few_dtypes(op, FLOAT32, INT64),
        generators={"forms": partial(drafts, op, form)},
        cause=partial(_cause, how),
    )


@dataclass(frozen=True, eq=False)
class Prepacked(Operator):
    """Its kernel takes the weights and options, and returns a function of the other arguments."""

    @property
    def unpacked(self) -> tuple[str, ...]:
        return spellings.PREPACKED[self.plain.name]

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        return self.plain.pose(arguments, profile, flush)

    def split(
        self, arguments: Arguments, spread: bool = True
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        leading, rest = super().split({**dict.fromkeys(self.unpacked), **arguments}, spread)
        return leading[len(self.unpacked) :], rest

    def control(self, /, *args: Any, **kwargs: Any) -> Any:
        return lambda *unpacked: self.plain.control(*unpacked, *args, **kwargs)


def other_calls(op: Operator) -> Iterator[Operator]:
    if op.name in spellings.METHODS:
        yield _form(op, "method", "as a method")
    if op.name in spellings.PYTHON_OPERATORS:
        yield _form(op, "operator", "as a Python operator", _operator_calls)
    for alias, name in spellings.ALIASES.items():
        if name == op.name:
            yield _form(op, alias, f"as {alias}")


def _prepacked(op: Operator) -> Iterator[Operator]:
    if op.name in spellings.PREPACKED:
        generators = {"forms": partial(_same_calls, op, "prepacked")}
        cause = partial(_cause, "with prepacked weights")
        yield form_of(op, "prepacked", Prepacked, generators=generators, cause=cause)


DERIVATIONS = (other_calls, _prepacked)
