"""What the checks share: making a form of an operator, and borrowing its family's cases."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from itertools import islice
from typing import Any

from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import FLOAT32, DType
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Operator

_MOST_BORROWED = 24


def form_of[Kind: Operator](op: Operator, form: str, kind: type[Kind], **changes: Any) -> Kind:
    """`op@form`: like `op`, but for `changes`, which give it `generators` of its own."""
    kind = type(op) if isinstance(op, kind) else kind  # so that a `pose` of its own is kept
    shared = type(op) if isinstance(op, kind) else Operator
    inherited = {field.name: getattr(op, field.name) for field in fields(shared)}
    inherited |= {"name": f"{op.name}@{form}", "base": op, "aliases": ()}
    return kind(**inherited | changes)


def signed[Function: Callable[..., Any]](function: Function, op: Operator, **more: Any) -> Function:
    """Give a function of `**arguments` the parameters of `op`, and `more` by their annotations."""
    parameters = list(inspect.signature(op.reference).parameters.values())
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in more.items()
    ]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function


def representatives(
    op: Operator, dtype: DType, largest: int, check: Check = "values"
) -> Iterator[Draft]:
    """For each way to call `op`, a small case with no empty operand and, if it can, no thin one.

    A way is a set of arguments, their values if they are no tensors, and the ranks of the rest.
    The ways that `quick` has come first. None has more than `largest` elements.
    """
    drafts = sorted(op.generators[check](dtype), key=lambda x: (not x.quick, _is_thin(x), x.size))
    seen = set()
    for draft in drafts:
        if draft.size <= largest and (way := _way(draft)) not in seen and not _is_empty(draft):
            seen.add(way)
            yield draft


def _is_empty(draft: Draft) -> bool:
    return any(0 in tensor.shape for tensor in draft.tensors.values())


def _is_thin(draft: Draft) -> bool:
    """Its first tensor has too few elements, or too few in some dimension, to show a mix-up."""
    shape = next((tensor.shape for tensor in draft.tensors.values()), ())
    return max(shape, default=0) < 3 or (len(shape) < 4 and 1 in shape)


def _way(draft: Draft) -> str:
    def outline(value: Any) -> Any:
        if isinstance(value, list):
            return [outline(item) for item in value]
        return f"rank {len(value.shape)}" if isinstance(value, Tensor) else value

    return repr({name: outline(draft.arguments[name]) for name in sorted(draft.arguments)})


def few_dtypes(op: Operator, *wanted: DType) -> tuple[DType, ...]:
    """Those of `wanted` that `op` has, or else its widest, for a check that more add nothing to."""
    return tuple(dtype for dtype in op.dtypes if dtype in wanted) or op.dtypes[-1:]


def borrowed(op: Operator, dtype: DType, largest: int) -> Iterator[Draft]:
    """Representatives for a check in which each call is costly: a few are quick, spread evenly."""
    ways = representatives(op, dtype, largest)
    pure = (draft for draft in ways if not op.updates({**op.defaults, **draft.arguments}))
    drafts = list(islice(pure, _MOST_BORROWED))
    usual = max(sum(draft.quick for draft in drafts), 1)
    quick = {0, usual // 2, usual - 1} if dtype == FLOAT32 else {usual // 2}
    return (replace(draft, quick=place in quick) for place, draft in enumerate(drafts))


def is_pure(op: Operator) -> bool:
    """Whether its results follow from tensors that it is given, and it need change none."""
    in_place = op.name.endswith("_") and not op.name.startswith("__")
    return bool(op.tensors) and not (in_place or op.is_random or op.result in ("shape", "strides"))
