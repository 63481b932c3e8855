"""`forms` that write to a tensor which they are given: in place, `x += y` and `out=`.

The word `input` for a tensor, as in `other=input`, stands for the very same tensor.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from opmatrix.opdb import dtypes as types
from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.checks import spellings
from opmatrix.opdb.checks.calling import plain_cause, sparingly, ways
from opmatrix.opdb.checks.deriving import few_dtypes, form_of, signed
from opmatrix.opdb.checks.refusal import Refusal, complaint_about, refusal
from opmatrix.opdb.drafts import Draft, Tensor, refilled
from opmatrix.opdb.dtypes import BOOL, FLOAT32, FLOAT64, INT64, Array, DType, is_inexact
from opmatrix.opdb.families.moving import demand
from opmatrix.opdb.judge import Judgement, quietly
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Kept, Operator
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.stored import Stored, stored_as

_INPUT = "input"
_ROWS = (5, 19)
_SEARCHED = 5  # calls, for one whose target has rows
_INT32 = np.dtype(np.int32)
# By a result's dtype, another that may hold it, and one that may not.
_SAFE = {
    BOOL: FLOAT32,
    _INT32: INT64,
    INT64: FLOAT64,
    FLOAT32: FLOAT64,
    FLOAT64: FLOAT32,
    types.FLOAT16: FLOAT32,
    types.BFLOAT16: FLOAT32,
    types.COMPLEX64: types.COMPLEX128,
}
_UNSAFE = {
    **dict.fromkeys(types.INTEGERS, BOOL),
    **dict.fromkeys(types.FLOATS, INT64),
    **{dtype: types.real_part(dtype) for dtype in types.COMPLEXES},
}
# The shape of `out` is part of a case, and so must not change with the seed.
_FIXED_COUNTS = {"nonzero": {"input": "lone-true"}, "masked_select": {"mask": "lone-true"}}


def _kind(dtype: DType) -> int:
    """PyTorch casts a result to any size, but not to a lower kind."""
    return sum((dtype != BOOL, is_inexact(dtype), types.is_complex(dtype)))


def _target_of(op: Operator) -> str:
    return "self" if op.family == "foreach" else _INPUT


def _is_input(value: Any) -> bool:
    return isinstance(value, str) and value == _INPUT


def resolved(arguments: Arguments) -> dict[str, Any]:
    return {name: arguments[_INPUT] if _is_input(x) else x for name, x in arguments.items()}


def _plain(arguments: Arguments) -> dict[str, Any]:
    return {name: x for name, x in resolved(arguments).items() if name != "out"}


@dataclass(frozen=True, eq=False)
class Writing(Operator):
    """The plain operator, whose results are to be found in `target` afterwards."""

    target: str = _INPUT

    def operands(self, arguments: Arguments) -> dict[str, Any]:
        return self.plain.operands(_plain(arguments))

    def targets(self, arguments: Arguments) -> list[Array]:
        given = resolved(arguments)[self.target]
        return given if isinstance(given, list) else [given]

    def misfit(self, problem: Problem, arguments: Arguments) -> str | None:
        """Why the target cannot hold the result, or None if it can."""
        for result, target in zip(problem.outputs, self.targets(arguments), strict=True):
            if result.shape != target.shape:
                shapes = list(result.shape), self.target, list(target.shape)
                return "a result of shape {} does not fit {} of shape {}".format(*shapes)
            if _kind(dtype := problem.dtype_of(result)) > _kind(target.dtype):
                return f"a result in {dtype} cannot be cast to {self.target} in {target.dtype}"
        return None

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        demand(spellings.takes(self.plain, self.form, arguments), "it lacks such an overload")
        problem = self.plain.pose(_plain(arguments), profile, flush)
        if misfit := self.misfit(problem, arguments):
            raise ValueError(misfit)
        stored = [target.dtype for target in self.targets(arguments)]
        if stored == list(map(problem.dtype_of, problem.outputs)):
            return problem
        demand(spellings.casts(self.plain), "the target must have the result's dtype")
        return stored_as(stored[0], problem)

    def control(self, /, *args: Any, **kwargs: Any) -> Any:
        if isinstance(kwargs.get("out"), tuple):
            kwargs["out"] = list(kwargs["out"])
        return super().control(*args, **kwargs)


@dataclass(frozen=True, eq=False)
class _Misfit(Refusal):
    """A call that is valid, but for a target which cannot hold its result."""

    of: Writing = field(kw_only=True)

    @quietly
    def complaint(self, arguments: Arguments) -> str | None:
        if complaint_about(self.plain, _plain(arguments)):
            return None
        return self.of.misfit(self.plain.pose(_plain(arguments)), arguments)


def _cause(how: str, judgement: Judgement) -> Cause:
    op, arguments = judgement.question.op, judgement.question.call.arguments
    assert isinstance(op, Writing)
    targets = op.targets(arguments)
    if twice := [name for name, value in arguments.items() if _is_input(value)]:
        how += f", with input as {twice[0]} too"
    if all(x.tobytes() == y.tobytes() for x, y in zip(judgement.outputs, targets, strict=True)):
        return Cause("unwritten_output", f"{how}: nothing was written to {op.target}")
    problem = op.plain.pose(_plain(arguments))
    if (dtype := problem.dtype_of(problem.exact)) != targets[0].dtype:
        text = f"{how}: wrong values where a result in {dtype} is stored as {targets[0].dtype}"
        return Cause("wrong_conversion", text)
    return plain_cause(judgement, _plain(arguments)).add_context(f"{how}: ")


def _built(arguments: Arguments, dtype: DType) -> Arguments:
    return map_leaves(arguments, Tensor, lambda label, tensor: tensor.build(label, dtype, 0))


def valid(form: Operator, dtype: DType, drafts: Iterable[Draft]) -> Iterator[Draft]:
    return (x for x in drafts if complaint_about(form, _built(x.arguments, dtype)) is None)


def changed(draft: Draft, name: str, **changes: Any) -> Draft:
    """Each tensor of that argument."""
    one = {name: draft.arguments[name]}
    new = map_leaves(one, Tensor, lambda _, tensor: replace(tensor, **changes))
    return replace(draft, arguments={**draft.arguments, **new})


def with_rows(drafts: Iterable[Draft], target: str) -> Draft:
    def rank(draft: Draft) -> int:
        """Two dimensions are enough for the layouts to differ."""
        shapes = (x.shape for label, x in draft.tensors.items() if label.startswith(target))
        return min(max(sum(size > 1 for size in shape) for shape in shapes), 2)

    # With an alpha of 0, an in-place call that writes nothing is right.
    remaining = (draft for draft in drafts if draft.arguments.get("alpha", 1))
    draft = max(islice(remaining, _SEARCHED), key=lambda x: (rank(x), x.size))
    return draft if rank(draft) == 2 else max(chain([draft], remaining), key=rank)


def _strided(drafts: Iterable[Draft], target: str, dtype: DType) -> Iterator[Draft]:
    draft = with_rows(drafts, target)
    yield replace(changed(draft, target, layout="sliced"), quick=True)
    yield replace(changed(draft, target, layout="transposed"), quick=dtype == FLOAT32)
    for layout in ("padded", "misaligned", "channels-last") if dtype == FLOAT32 else ():
        yield replace(changed(draft, target, layout=layout), quick=False)


def _partners(op: Operator, draft: Draft) -> list[str]:
    """The other operands, if each element of the result comes from one of each."""
    others = (name for name in draft.tensors if name != _INPUT and name in op.operand_names)
    return list(others) if op.elementwise and _INPUT in draft.tensors else []


def whole(op: Operator, draft: Draft) -> Draft:
    """With no tensor broadcast, if `op` is elementwise."""
    for name in draft.tensors if op.elementwise else ():
        draft = changed(draft, name, shape=_ROWS)
    return draft


def _fullest(op: Operator, drafts: list[Draft]) -> Draft:
    return whole(op, replace(max(drafts, key=lambda x: len(x.tensors)), quick=True))


def _twice(op: Operator, draft: Draft) -> Iterator[Draft]:
    for name in _partners(op, draft):
        # Where only some values are valid, it is mostly the later operand that is restricted.
        fill = draft.tensors[name].fill
        once = draft if fill == "ordinary" else changed(draft, _INPUT, fill=fill)
        yield replace(once, arguments={**once.arguments, name: _INPUT})


def _in_place_calls(form: Writing, dtype: DType) -> Iterator[Draft]:
    op = form.plain
    drafts = list(sparingly(op, dtype, valid(form, dtype, ways(op, form.form, dtype))))
    yield from drafts
    if drafts:
        yield from _strided((whole(op, x) for x in drafts), form.target, dtype)
        fullest = _fullest(op, drafts)
        yield from valid(form, dtype, _twice(op, fullest))
        if dtype == FLOAT64 and _partners(op, fullest):
            yield from valid(form, dtype, [changed(fullest, _INPUT, dtype=FLOAT32)])


def _in_place_misfits(form: Writing, dtype: DType) -> Iterator[Draft]:
    """A target that would have to change its dtype, or its shape."""
    op = form.plain
    draft = _fullest(op, list(ways(op, form.form, dtype)))
    yield draft
    if _partners(op, draft) and dtype in _UNSAFE:
        yield changed(draft, _INPUT, dtype=_UNSAFE[dtype])
    if form.target == _INPUT and len(draft.tensors) > 1 and dtype in few_dtypes(form, FLOAT32):
        yield changed(draft, _INPUT, shape=(1,), axis=None)
        for name in _partners(op, draft)[:1]:
            yield changed(draft, name, shape=(1, *_ROWS))


@quietly
def with_out(op: Operator, dtype: DType, draft: Draft) -> Draft:
    """It holds NaN, so that a kernel which reads it shows."""
    if op.name in _FIXED_COUNTS:
        draft = refilled(draft, **_FIXED_COUNTS[op.name])
    problem = op.pose(_built(draft.arguments, dtype))

    def blank(result: Array) -> Tensor:
        own = problem.dtype_of(result)
        fill = "nan" if is_inexact(own) else "ordinary"
        return Tensor(result.shape, fill, dtype=None if own == dtype else own)

    blanks = list(map(blank, problem.outputs))
    out = blanks if len(blanks) > 1 else blanks[0]
    return replace(draft, arguments={**draft.arguments, "out": out})


def _recast(draft: Draft, dtype: DType, others: dict[DType, DType]) -> Iterator[Draft]:
    out = draft.arguments["out"]
    if isinstance(out, Tensor) and (own := out.dtype_in("out", dtype)) in others:
        yield changed(draft, "out", dtype=others[own], fill="ordinary")


def _out_calls(form: Writing, dtype: DType) -> Iterator[Draft]:
    op = form.plain
    plain = list(sparingly(op, dtype, ways(op, "out", dtype)))
    if not plain:
        return
    yield from (with_out(op, dtype, draft) for draft in plain)
    yield from _strided(map(partial(with_out, op, dtype), ways(op, "out", dtype)), "out", dtype)
    fullest = _fullest(op, plain)
    if spellings.casts(op):
        yield from _recast(with_out(op, dtype, fullest), dtype, _SAFE)
    if op.elementwise and _INPUT in fullest.tensors:
        yield from valid(form, dtype, [Draft({**fullest.arguments, "out": _INPUT}, quick=True)])


def _out_misfits(form: Writing, dtype: DType) -> Iterator[Draft]:
    op = form.plain
    if op.name not in spellings.COMPUTED_AS_OUT:
        for first in islice(sparingly(op, dtype, ways(op, "out", dtype)), 1):
            yield from _recast(with_out(op, dtype, first), dtype, _UNSAFE)


def _writing(
    op: Operator, form: str, how: str, drafts: Callable[..., Iterable[Draft]], **changes: Any
) -> Writing:
    def updates(arguments: Arguments) -> tuple[str, ...]:
        return (_INPUT if _is_input(arguments[writing.target]) else writing.target,)

    writing: Writing = form_of(
        *(op, form, Writing),
        rule=Stored(op.rule),
        generators={"forms": lambda dtype: drafts(writing, dtype)},
        updates=updates,
        cause=partial(_cause, how),
        **changes,
    )
    return writing


def _misfit(form: Writing, drafts: Callable[..., Iterable[Draft]]) -> Operator:
    def misfits(dtype: DType) -> Iterator[Draft]:
        return valid(invalid, dtype, drafts(form, dtype))

    invalid = refusal(
        *(form.plain, f"{form.form}-invalid", _Misfit),
        reference=form.reference,
        dtypes=form.dtypes,
        generators={"forms": misfits},
        spoils=(form.target,),
        of=form,
    )
    return invalid


def _restriding(op: Operator) -> Operator:
    """Its result is the target itself, whose elements stay where they are."""
    return form_of(
        *(op, "inplace", Operator),
        dtypes=few_dtypes(op, FLOAT32),
        generators={"forms": lambda dtype: sparingly(op, dtype, ways(op, "inplace", dtype))},
        spoils=(_INPUT,),
    )


def writing_forms(op: Operator) -> Iterator[Operator]:
    if op.name in spellings.RESTRIDING:
        yield _restriding(op)
    elif dtypes := spellings.in_place_dtypes(op):
        target = _target_of(op)
        yield _writing(op, "inplace", "in place", _in_place_calls, target=target, dtypes=dtypes)
    if op.name in spellings.BINARY_OPERATORS:
        dtypes = few_dtypes(op, FLOAT32, INT64)
        yield _writing(op, "augmented", "as augmented assignment", _in_place_calls, dtypes=dtypes)
    if op.name in spellings.OUT:
        reference = signed(partial(op.reference), op, out=Kept)
        yield _writing(op, "out", "with out=", _out_calls, target="out", reference=reference)


def _with_misfits(op: Operator) -> Iterator[Operator]:
    for form in writing_forms(op):
        yield form
        if isinstance(form, Writing) and form.form != "augmented":
            yield _misfit(form, _out_misfits if form.form == "out" else _in_place_misfits)


DERIVATIONS = (_with_misfits,)
