"""The checks `grad`, `jvp` and `gradgrad`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.checks.deriving import form_of, signed
from opmatrix.opdb.custom import Custom
from opmatrix.opdb.derivatives.causes import cause
from opmatrix.opdb.derivatives.forms import DIRECTIONS, Derivative, Differentiating
from opmatrix.opdb.derivatives.tables import method_of
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import FLOATS, HALVES, INEXACT, DType, Shape
from opmatrix.opdb.judge import quietly
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Kept, Operator, nothing
from opmatrix.opdb.registry import operator_named

# How many values of each argument the quick cases try. A second derivative costs six gradients.
_VARIETY: dict[Check, int] = {"grad": 3, "jvp": 2, "gradgrad": 1}
_NANS = (1027,)


def _tensors(dtype: DType, found: list[tuple[DType, Shape, str]]) -> Any:
    tensors = [
        Tensor(shape, fill, None if fill == "nonzero" else -1, dtype=None if own == dtype else own)
        for own, shape, fill in found
    ]
    return tensors if tensors[1:] else tensors[0]


@quietly
def _directions(form: Derivative, dtype: DType, draft: Draft) -> dict[str, Any]:
    """The form's cotangent or tangent, unless there is nothing to differentiate."""
    built = map_leaves(draft.arguments, Tensor, lambda label, x: x.build(label, dtype, 0))
    point = form.point(built)
    arguments = point.problem.arguments
    if form.method.lacking(**arguments) or not (point.labels and point.results):
        return {}
    fills = {k: x.fill for k, x in form.method.chosen(arguments).structures(**arguments).items()}
    operands = form.differentiable(built, np.ndarray)
    directions = {
        "cotangent": [(point.problem.dtype_of(x), x.shape, "nonzero") for x in point.results],
        "tangent": [(x.dtype, x.shape, fills.get(k, "nonzero")) for k, x in operands.items()],
    }
    return {name: _tensors(dtype, directions[name]) for name in DIRECTIONS[form.form]}


def _directed(form: Derivative, dtype: DType, drafts: Iterable[Draft]) -> Iterator[Draft]:
    """Finding a shape takes a call of the reference, so drafts that differ in fills share one."""
    found: dict[str, dict[str, Any]] = {}
    for draft in drafts:
        outlines = {k: (x.shape, x.dtype) for k, x in draft.tensors.items()}
        key = repr({**draft.arguments, **outlines} if form.plain.elementwise else draft.arguments)
        if key not in found:
            found[key] = _directions(form, dtype, draft)
        if found[key]:
            yield replace(draft, arguments={**draft.arguments, **found[key]})


def _drafts(name: str, check: Check, dtype: DType) -> Iterator[Draft]:
    form = operator_named(name)
    assert isinstance(form, Derivative)
    drafts = form.method.cases(form.method.drafts(form.plain, dtype, _VARIETY[check]), dtype)
    spare = math.ceil(form.method.most_quick * _VARIETY[check] / _VARIETY["grad"])
    for place, draft in enumerate(_directed(form, dtype, drafts)):
        spare -= draft.quick
        yield replace(draft, quick=draft.quick and spare >= 0)
        if not place and form.elementwise and check == "grad" and dtype in FLOATS:
            # The longest of the quick cases, so that any other failure is reported before it.
            fills = {"input": "nan", "cotangent": "constant.10"}
            nans = {k: replace(draft.tensors[k], shape=_NANS, fill=x) for k, x in fills.items()}
            yield replace(draft, arguments={**draft.arguments, **nans})


def _forms(op: Operator) -> Iterator[Operator]:
    if (method := method_of(op)) is None:
        return
    for check in _VARIETY:

        def reference(**arguments: Any) -> Any:
            raise TypeError("a derivative's reference comes with its problem")

        dtypes = [x for x in op.dtypes if x in INEXACT and (check == "grad" or x not in HALVES)]
        yield form_of(
            *(op, check, Derivative),
            method=method,
            reference=signed(reference, op, **dict.fromkeys(DIRECTIONS[check], Kept)),
            rule=Differentiating(method),
            dtypes=tuple(dtypes),
            generators={check: partial(_drafts, f"{op.name}@{check}", check)},
            # A broadcast operand's gradient has a shape of its own.
            elementwise=op.elementwise and len(op.tensors) == 1 and not isinstance(op, Custom),
            undefined=None,
            updates=nothing,
            spoils=(*op.spoils, *(method.constant if op.updates is not nothing else ())),
            invalid=None,
            result="values",
            cause=cause,
        )


DERIVATIONS = (_forms,)
