"""`views`: writes show through a view in both directions, and never through a copy.

A call of `op@view` takes two views of its input, and then
1. reads the first;
2. negates the input, and reads the view again;
3. writes the first reading back through it, and reads its sibling and the input.

`write` is `all` for every element of the last result, `one` for the last element of the first,
or absent. With `nested`, the operator is applied again to its own last result.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.checks.deriving import few_dtypes, form_of, representatives, signed
from opmatrix.opdb.checks.spellings import names
from opmatrix.opdb.checks.targets import changed, valid
from opmatrix.opdb.claims import Claim
from opmatrix.opdb.drafts import Draft, refilled
from opmatrix.opdb.dtypes import BFLOAT16, COMPLEX64, FLOAT32, INT64, Array, DType, is_complex
from opmatrix.opdb.families.moving import demand
from opmatrix.opdb.families.subscript import entries_of
from opmatrix.opdb.formats import from_parts, widen
from opmatrix.opdb.judge import Judgement
from opmatrix.opdb.layouts import CONTIGUOUS
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Number, Operator
from opmatrix.opdb.problem import Problem, as_outputs
from opmatrix.opdb.rules.base import EXACT

DTYPES = (INT64, BFLOAT16, FLOAT32, COMPLEX64)
# PyTorch's manual says not to rely on which of the two these give. NumPy has no lazy conjugate.
VIEW_OR_COPY = names("reshape reshape_as flatten ravel conj")
VIEW_IF_PACKED = names("contiguous")
# These give a view of some calls only: see `_View.pose`.
_SOMETIMES = names("__getitem__ resize_ resize_as_ to byte char short int long float")

_LARGEST = 2500  # elements
_MOST_WAYS = 10
# By what is read. The first that is wrong explains the rest.
_CAUSES = {
    "view": "the view shows the wrong elements",
    "view after a write to its base": "a write to the base does not show in the view as it should",
    "base after a write to the view": "a write to the view reaches the wrong elements, or none",
    "sibling after a write to the view": "a write to one view does not show in its sibling",
}

Outputs = tuple[Array, ...]


def base_of(op: Operator) -> str:
    """The parameter whose memory the results share."""
    return next(iter(op.plain.signature.parameters))


def bases(op: Operator, arguments: Arguments) -> list[Any]:
    given = arguments[base_of(op)]
    return given if isinstance(given, list) else [given]


def _results(op: Operator, arguments: Arguments, given: list[Array], nested: bool) -> Outputs:
    first = given if isinstance(arguments[base_of(op)], list) else given[0]
    results = as_outputs(op.reference(**{**arguments, base_of(op): first}))
    if nested:
        demand(first is given[0] and results[-1].dtype == given[0].dtype, "it does not nest")
        return _results(op, arguments, [results[-1]], nested=False)
    return results


def _parts(array: Array) -> Array:
    """Real numbers, since `imag` and the like share only a part of each element."""
    return np.stack([array.real, array.imag], -1) if is_complex(array.dtype) else array[..., None]


def _joined(parts: Array, like: Array) -> Array:
    parts = parts.reshape(*like.shape, 1 + is_complex(like.dtype))
    return from_parts(parts[..., 0], parts[..., 1]) if is_complex(like.dtype) else parts[..., 0]


def _cut(flat: Array, like: list[Array]) -> list[Array]:
    ends = np.cumsum([_parts(x).size for x in like])
    return list(map(_joined, np.split(flat, ends[:-1]), like))


def _story(op: Operator, shared: bool, /, nested: Any, write: Any, **arguments: Any) -> Outputs:
    """The three readings of each result, and then the bases."""
    demand(write in (None, "one", "all"), "write is 'one' or 'all'")
    results = partial(_results, op, arguments, nested=bool(nested))
    before = bases(op, arguments)
    negated = [np.asarray(-x) for x in before]
    if not shared:
        return *results(before) * 3, *negated
    memory = np.concatenate([_parts(x).reshape(-1) for x in negated])
    if write:
        places = results(_cut(np.arange(memory.size, dtype=float), before))
        piece = places[-1 if write == "all" else 0]
        # PyTorch leaves it undefined what a write to a view that overlaps itself does.
        demand(0 < piece.size == len(np.unique(piece)), "the view is empty, or overlaps itself")
        reached = _parts(piece if write == "all" else piece.reshape(-1)[-1:])
        reached = np.abs(reached).astype(INT64).reshape(-1)  # a conjugate negates its places
        memory[reached] = -memory[reached]
    after = _cut(memory, before)
    return *results(before), *results(negated), *results(after), *after


def _all_equal(got: Iterable[Array], wanted: Iterable[Array]) -> bool:
    return all(np.array_equal(x, y, equal_nan=True) for x, y in zip(got, wanted, strict=True))


def _if_copied(op: Operator, problem: Problem) -> Outputs:
    return _story(op, False, **problem.arguments)


@dataclass(frozen=True)
class _Shared:
    op: Operator

    def claims(self, problem: Problem) -> list[Claim]:
        def observe(place: int, outputs: Outputs) -> Array:
            excused = self.op.name in VIEW_OR_COPY and _all_equal(outputs, copied)
            return (problem.outputs if excused else outputs)[place]

        copied, subjects = _if_copied(self.op, problem), self._subjects(problem)
        return [
            replace(claim, subject=subjects[place], observe=partial(observe, place))
            for place, claim in enumerate(EXACT.claims(problem))
        ]

    def _subjects(self, problem: Problem) -> list[str]:
        count = len(bases(self.op, problem.arguments))
        view, changed_view, base, sibling = _CAUSES
        each = (len(problem.outputs) - count) // 3
        return [view] * each + [changed_view] * each + [sibling] * each + [base] * count

    def describe(self, profile: Profile) -> str:
        return "exact, and shares its input's memory"


def _cause(judgement: Judgement) -> Cause:
    problem, op = judgement.question.problem, judgement.question.op.plain
    nested = "nested: " if problem.arguments["nested"] else ""
    if _all_equal(map(widen, judgement.outputs), _if_copied(op, problem)):
        return Cause("wrong_aliasing", f"{nested}returned a copy, not a view")
    wrong = {x.claim.subject for x in judgement.comparisons if x.wrong.any()}
    subject = next(subject for subject in _CAUSES if subject in wrong)
    return Cause("wrong_view" if subject == "view" else "wrong_aliasing", nested + _CAUSES[subject])


@dataclass(frozen=True, eq=False)
class _View(Operator):
    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        problem = super().pose(arguments, profile, flush)
        given, plain = bases(self, arguments), self.plain
        demand(problem.dtype == given[0].dtype and not arguments.get("copy"), "a cast copies")
        if "indices" in arguments:
            entries = entries_of(arguments["indices"])
            demand(not any(isinstance(x, np.ndarray) for x in entries), "a tensor or mask copies")
        if plain.undefined:
            own = {name: problem.arguments[name] for name in plain.signature.parameters}
            demand(not np.any(plain.undefined(**own)), "a tensor that grows may move")
        return problem


def _writing(form: Operator, dtype: DType, draft: Draft, **more: Any) -> Iterator[Draft]:
    """With a write through the view, if it takes one."""
    calls = ({**draft.arguments, **more, **write} for write in ({"write": "all"}, {}))
    return islice(valid(form, dtype, (replace(draft, arguments=x) for x in calls)), 1)


def _admits(op: Operator, layout: str, arguments: Arguments) -> bool:
    packed = layout in (CONTIGUOUS, "misaligned")
    return (packed or op.name not in VIEW_IF_PACKED) and op.admits(layout, arguments)


def _is_tiny(draft: Draft) -> bool:
    return all(max(tensor.shape, default=1) == 1 for tensor in draft.tensors.values())


def _calls(form: Operator, dtype: DType) -> Iterator[Draft]:
    # Zero is its own negative, and so would hide a write.
    ways = valid(form, dtype, representatives(form.plain, dtype, _LARGEST))
    drafts = [refilled(draft, others="nonzero") for draft in ways]
    drafts.sort(key=lambda draft: (-len(draft.tensors), _is_tiny(draft)))
    thorough = dtype in few_dtypes(form, FLOAT32)

    def laid_out(layout: str, quick: int, **more: Any) -> Iterator[Draft]:
        admitted = (x for x in drafts if form.admits(layout, x.arguments))
        strided = (changed(x, base_of(form), layout=layout) for x in admitted)
        calls = (call for x in strided for call in _writing(form, dtype, x, **more))
        for place, call in enumerate(islice(calls, _MOST_WAYS if thorough else 1)):
            yield replace(call, quick=place < quick)

    yield from laid_out(CONTIGUOUS, 3)
    for layout in ("misaligned", "transposed", "sliced"):
        yield from laid_out(layout, 2)
    # A kernel that takes no strides could not take its own view. The layout spares it.
    yield from laid_out("sliced", 2, nested=True)
    for write in ({}, {"write": "one"}, {"write": "all"}):
        calls = (Draft({**draft.arguments, **write}, quick=True) for draft in drafts)
        yield from islice(valid(form, dtype, calls), 1)


def view_forms(op: Operator) -> Iterator[Operator]:
    if op.family != "view" and op.name not in VIEW_OR_COPY | VIEW_IF_PACKED | _SOMETIMES:
        return
    converts = op.family == "cast" and op.name != "to"
    form: Operator = form_of(
        *(op, "view", _View),
        reference=signed(partial(_story, op, True), op, nested=Number, write=Number),
        rule=_Shared(op),
        dtypes=(op.promote(FLOAT32, {}),) if converts else few_dtypes(op, *DTYPES),
        generators={"views": lambda dtype: _calls(form, dtype)},
        elementwise=False,
        undefined=None,
        admits=partial(_admits, op),
        updates=lambda arguments: (base_of(op),),
        spoils=(),
        cause=_cause,
    )
    yield form


DERIVATIONS = (view_forms,)
