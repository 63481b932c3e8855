"""The `forms` case in which `out` has no elements, and is given the result's shape."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.checks import spellings
from opmatrix.opdb.checks.calling import plain_cause, sparingly, ways
from opmatrix.opdb.checks.deriving import few_dtypes, form_of, signed
from opmatrix.opdb.checks.targets import changed, whole, with_out, with_rows
from opmatrix.opdb.drafts import Draft
from opmatrix.opdb.dtypes import FLOAT32, DType
from opmatrix.opdb.families.moving import demand
from opmatrix.opdb.judge import Judgement
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Kept, Operator
from opmatrix.opdb.problem import Problem


def _plain(arguments: Arguments) -> dict[str, Any]:
    return {name: x for name, x in arguments.items() if name != "out"}


class _Resizing(Operator):
    """Its results are what `out` holds afterwards."""

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        demand(spellings.takes(self.plain, "out", arguments), "it lacks such an overload")
        problem = self.plain.pose(_plain(arguments), profile, flush)
        out = arguments["out"]
        found = [(x.dtype, x.size) for x in (out if isinstance(out, list | tuple) else [out])]
        wanted = [(problem.dtype_of(x), 0) for x in problem.outputs]
        demand(found == wanted, "out must have no elements, and the result's dtype")
        return problem


def _drafts(op: Operator, dtype: DType) -> Iterator[Draft]:
    calls = [whole(op, draft) for draft in ways(op, "out", dtype)]
    drafts = [with_out(op, dtype, draft) for draft in sparingly(op, dtype, calls) if draft.quick]
    if not any(len(x.shape) > 1 for k, x in drafts[0].tensors.items() if k.startswith("out")):
        drafts.append(with_rows(map(partial(with_out, op, dtype), calls), "out"))
    for draft in drafts:
        yield replace(changed(draft, "out", shape=(0,), fill="ordinary"), quick=True)


def _cause(judgement: Judgement) -> Cause:
    cause = plain_cause(judgement, _plain(judgement.question.call.arguments))
    return cause.add_context("with an empty out: ")


def _resizing(op: Operator) -> Iterator[Operator]:
    if op.name in spellings.OUT:
        yield form_of(
            *(op, "out-empty", _Resizing),
            reference=signed(partial(op.reference), op, out=Kept),
            dtypes=few_dtypes(op, FLOAT32),
            generators={"forms": partial(_drafts, op)},
            spoils=("out",),
            elementwise=False,  # `out` does not broadcast with the operands
            cause=_cause,
        )


DERIVATIONS = (_resizing,)
