"""`determinism`, and for random operators the part of `distribution` that takes several calls."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.checks.deriving import few_dtypes, form_of, signed
from opmatrix.opdb.drafts import Draft, Tensor, refilled
from opmatrix.opdb.dtypes import (
    BFLOAT16,
    COMPLEX64,
    FLOAT32,
    INT64,
    Array,
    DType,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.families.sizes import LONG
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Number, Operator, nothing
from opmatrix.opdb.parameters import parameter_of
from opmatrix.opdb.problem import Problem, as_outputs
from opmatrix.opdb.rules.agreement import Agreeing, SameBits, SameOrRight
from opmatrix.opdb.rules.base import Exact
from opmatrix.opdb.rules.drawn import Drawn, DrawnAfresh
from opmatrix.opdb.rules.several import Several

# PyTorch documents that these may vary from call to call, on some device: they accumulate with
# atomics, let the last of several writes win, break ties freely or choose among algorithms.
_VARYING = """
    conv1d conv2d conv3d conv_transpose2d conv_transpose3d
    scatter scatter_add scatter_reduce index_add index_copy index_put put
    max_unpool2d max_unpool3d bincount cumsum nll_loss cross_entropy
    median nanmedian kthvalue topk scaled_dot_product_attention
"""
FREE_TO_VARY = frozenset(_VARYING.split())
_PARALLEL = 2**16  # elements: twice what PyTorch gives one thread
_CALLS, _MANY_CALLS = 3, 44
_SPECIALS, _PAIRS = 37, 15**2  # how many elements hold each special value, or each pair of corners


class _Calls(Operator):
    """Several calls of an operator. The last parameter says how they are made."""

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        *_, own = self.annotations
        if not (isinstance(count := arguments.get(own), int) and 2 <= count <= 1000):
            raise ValueError(f"`{own}` is from 2 to 1000")
        first = self.plain.pose({k: x for k, x in arguments.items() if k != own}, profile, flush)
        shared = {field.name: getattr(first, field.name) for field in fields(Problem)}
        shared |= {"reference": self.reference, "arguments": {**first.arguments, own: count}}
        return Several(**shared, first=first)


def _form(op: Operator, name: str, reference: Callable[..., Any], **changes: Any) -> Operator:
    """It leaves its operands alone: its driver hands copies to a kernel that writes to them."""
    plain = {"undefined": None, "elementwise": False, "updates": nothing, "spoils": ()}
    changes |= {"invalid": None, "result": "values", "cause": changes["rule"].cause}
    return form_of(op, name, _Calls, reference=reference, **plain, **changes)


def _with(draft: Draft, quick: bool, **more: Any) -> Draft:
    return Draft({**draft.arguments, **more}, quick)


def _accumulates(op: Operator) -> bool:
    return not (op.elementwise or isinstance(op.rule, Exact))


def _large(op: Operator, dtype: DType) -> Iterator[Draft]:
    """The family's smallest calls that go parallel, on values whose sums depend on the order."""

    def inexact(label: str, tensor: Tensor) -> Tensor:
        tame = tensor.fill.startswith(("whole", "spike"))
        refill = tame and is_inexact(tensor.dtype_in(label, dtype))
        return replace(tensor, fill="ordinary", axis=None) if refill else tensor

    drafts = [
        replace(draft, arguments=map_leaves(draft.arguments, Tensor, inexact))
        for draft in op.generators["values"](dtype)
    ]
    usual = {label: tensor.fill for label, tensor in drafts[0].tensors.items()}
    if not usual and "extremes" in op.generators:  # with no operand, a great length is extreme
        drafts += op.generators["extremes"](dtype)

    def unfitness(draft: Draft) -> tuple[int, int, int]:
        operands = {k: x for k, x in draft.tensors.items() if parameter_of(k) in op.operand_names}
        staged = sum(x.fill != usual.get(label, "ordinary") for label, x in operands.items())
        with np.errstate(all="ignore"):
            size = draft.size if draft.tensors else op.pose(draft.arguments).exact.size
        return max(_PARALLEL - size, 0), staged, size

    by_shapes: dict[Any, Draft] = {}
    for draft in sorted(drafts, key=unfitness):
        shapes = tuple(tensor.shape for tensor in draft.tensors.values())
        by_shapes.setdefault(shapes, draft)
    rounds = _accumulates(op)
    for place, draft in enumerate(list(by_shapes.values())[: 4 if rounds else 2]):
        yield _with(draft, place < 1 + (rounds and dtype == FLOAT32), calls=_CALLS)


def _repeated(op: Operator) -> Iterator[Operator]:
    # A model is its steps, and the values of an uninitialised result are anyone's.
    if op.is_random or op.result in ("shape", "strides") or op.family == "model":
        return

    def reference(calls: int, **arguments: Any) -> tuple[Array, ...]:
        return as_outputs(op.reference(**arguments)) * calls

    free = op.short_name in FREE_TO_VARY
    # A 16-bit kernel has accumulators of its own, where it has any.
    halves = (BFLOAT16,) if _accumulates(op) and not free else ()
    yield _form(
        *(op, "repeated", signed(reference, op, calls=Number)),
        rule=SameOrRight(op) if free else SameBits(op),
        dtypes=few_dtypes(op, FLOAT32, *halves),
        generators={"determinism": partial(_large, op)},
    )


def _resized(draft: Draft, size: int) -> Draft:
    tensors = map_leaves(draft.arguments, Tensor, lambda _, x: replace(x, shape=(size,)))
    return replace(draft, arguments=tensors)


def _few_and_many(op: Operator, dtype: DType) -> Iterator[Draft]:
    """Two long calls show streams that overlap, and many short ones an element that is stuck."""
    drafts = list(op.generators["distribution"](dtype))
    # A stuck element shows only where each value is unlikely, and so at even odds.
    even = next((x for x in drafts if x.arguments.get("p") == 0.5), drafts[0])

    def of_size(size: int, usual: Draft = drafts[0]) -> Draft:
        if "n" in usual.arguments:
            return _with(usual, True, n=min(size, usual.arguments["n"]))
        if "size" in usual.arguments:
            return _with(usual, True, size=(size,))
        return _resized(usual, size)

    yield _with(of_size(LONG // 2), True, calls=2)
    yield _with(of_size(19, even), True, calls=_MANY_CALLS)
    yield _with(of_size(2), "n" in even.arguments, calls=_MANY_CALLS)
    yield _with(of_size(256), False, calls=_MANY_CALLS)


def _redrawn(op: Operator) -> Iterator[Operator]:
    if not isinstance(rule := op.rule, Drawn):
        return

    def reference(calls: int, **arguments: Any) -> tuple[Array, ...]:
        return tuple(rule.draw(call, **arguments) for call in range(calls))

    yield _form(
        *(op, "repeated", signed(reference, op, calls=Number)),
        rule=DrawnAfresh(rule.law, rule.certain),
        generators={"distribution": partial(_few_and_many, op)},
    )


def _is_row(draft: Draft) -> bool:
    shapes = {tensor.shape for tensor in draft.tensors.values()}
    return len(shapes) == 1 and len(shapes.pop()) == 1


def _special_row(draft: Draft, dtype: DType) -> Draft:
    """Each special value, or each pair of corners. Further operands and parts get them by lot."""
    real_pair = len(draft.tensors) > 1 and not is_complex(dtype)
    second = "corners.1" if real_pair else "sprinkled"
    fills = {"special.1": second, "corners.1": second, "corners.2": "sprinkled"}
    fills["every"] = "special"  # a short row of it has only the first bit patterns
    fills |= {"special.0": "corners.0"} if real_pair else {}
    size = _PAIRS if real_pair or is_complex(dtype) else _SPECIALS

    def refill(label: str, tensor: Tensor) -> Tensor:
        return replace(tensor, shape=(size,), fill=fills.get(tensor.fill, tensor.fill))

    # No piece is a whole vector, and there are few enough for a backend that compiles each call.
    piece = 3 if size == _SPECIALS else 7
    return Draft({**map_leaves(draft.arguments, Tensor, refill), "piece": piece}, draft.quick)


def _has_specials(draft: Draft) -> bool:
    return any(tensor.fill.startswith(("special", "corners")) for tensor in draft.tensors.values())


def _rows(op: Operator, dtype: DType) -> Iterator[Draft]:
    """Extreme values under each set of other arguments, and ordinary ones under the usual set."""
    extremes = op.generators["extremes"](dtype) if "extremes" in op.generators else ()
    by_options: dict[str, Draft] = {}
    for draft in sorted(filter(_is_row, extremes), key=lambda draft: not _has_specials(draft)):
        options = map_leaves(draft.arguments, Tensor, lambda _, tensor: tensor.dtype)
        by_options.setdefault(repr(options), replace(draft, quick=not by_options))
    rows = [_special_row(draft, dtype) for draft in by_options.values()]
    yield from rows
    if rows and is_complex(dtype) and len(rows[0].tensors) > 1:  # no lot gives two zero parts
        yield refilled(rows[0], **dict.fromkeys(list(rows[0].tensors)[1:], "zeros"))
    if usual := next(filter(_is_row, op.generators["values"](dtype)), None):
        yield _with(_resized(usual, 24), True, piece=3)


def _positions(op: Operator) -> Iterator[Operator]:
    """`op` on a row inside a long vector, and then on the same row cut into short pieces."""
    if not op.elementwise or op.result != "values" or op.updates is not nothing:
        return

    def reference(piece: int, **arguments: Any) -> tuple[Array, ...]:
        arrays: dict[str, Array] = {}
        map_leaves(arguments, np.ndarray, arrays.setdefault)
        shapes = {x.shape for x in arrays.values() if x.ndim}
        if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or not 0 < shape[0] <= 1000:
            raise ValueError("the tensors are rows of one length, from 1 to 1000")
        return as_outputs(op.reference(**arguments)) * 2

    # Integers that are converted first run the code of float32.
    integers = () if is_inexact(op.promote(INT64, op.defaults)) else (INT64,)
    yield _form(
        *(op, "positions", signed(reference, op, piece=Number)),
        rule=Agreeing(op),
        dtypes=few_dtypes(op, BFLOAT16, FLOAT32, COMPLEX64, *integers),
        generators={"determinism": partial(_rows, op)},
    )


DERIVATIONS = (_repeated, _redrawn, _positions)
