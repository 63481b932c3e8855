"""`views` for operators that copy: the result has memory of its own, even if it equals an input.

A call of `op@copy` overwrites the operands and then the results. It gives two truth values: the
results outlast the first write, and the operands the second.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.checks.deriving import few_dtypes, form_of, representatives
from opmatrix.opdb.checks.spellings import names
from opmatrix.opdb.checks.targets import valid
from opmatrix.opdb.checks.views import DTYPES, VIEW_IF_PACKED
from opmatrix.opdb.claims import Claim, holds
from opmatrix.opdb.drafts import Draft, Tensor, quick
from opmatrix.opdb.dtypes import BOOL, INT64, DType
from opmatrix.opdb.judge import Judgement
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.opdb.problem import Problem

_LARGEST = 1500  # elements


def _tensor(*shape: int, fill: str = "positive") -> Tensor:
    return Tensor(shape, fill)


def _each(text: str, *calls: Arguments) -> dict[str, tuple[Arguments, ...]]:
    return dict.fromkeys(names(text), calls)


def _on(input: Tensor, **arguments: Any) -> Arguments:
    return {"input": input, **arguments}


_X, _COLUMN, _ROW = _tensor(3, 5), _tensor(5, 1), _tensor(1, 5)
_ZEROS, _ONES = _tensor(3, 5, fill="constant.0"), _tensor(3, 5, fill="constant.10")
_NOWHERE = Tensor((0,), "constant.0", dtype=INT64)
_FIRST = Tensor((1,), "constant.0", dtype=INT64)
_NO_ROWS = _tensor(0, 5)

# Calls whose result is an operand over again, or a part of one, which invites a shortcut.
_IDLE = {
    **_each("clone abs ceil floor round trunc nan_to_num F.relu", _on(_ONES)),
    **_each("fliplr flipud", _on(_COLUMN), _on(_ROW)),
    **_each("contiguous", *(_on(replace(_X, layout=x)) for x in ("transposed", "sliced"))),
    **_each("add sub", _on(_X, other=0), _on(_X, other=_ZEROS), _on(_X, other=_X, alpha=0)),
    **_each("mul div floor_divide", _on(_ONES, other=1), _on(_ONES, other=_ONES)),
    **_each("bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", _on(_X, other=0)),
    **_each("maximum fmax", _on(_X, other=_ZEROS)),
    **_each("pow", _on(_X, exponent=1)),
    **_each("clamp clamp_min", _on(_X, min=0)),
    **_each("lerp", _on(_X, end=_X, weight=0.0), _on(_X, end=_X, weight=1.0)),
    **_each("where", _on(_X, condition=_ONES, other=_X), _on(_X, condition=_ZEROS, other=_X)),
    **_each(
        "sum nansum mean nanmean prod amax amin max min median logsumexp",
        *(_on(_COLUMN, dim=1), _on(_COLUMN, dim=1, keepdim=True), _on(_tensor())),
    ),
    **_each("cumsum cumprod cummax cummin sort", _on(_COLUMN, dim=1), _on(_tensor(), dim=0)),
    **_each("topk kthvalue", _on(_COLUMN, k=1)),
    **_each("diff", _on(_X, n=0)),
    **_each("cat", {"tensors": [_X]}, {"tensors": [_X, _NO_ROWS]}),
    **_each("stack hstack vstack dstack", {"tensors": [_X]}),
    **_each("flip", _on(_X, dims=()), _on(_ROW, dims=(0,))),
    **_each("roll", _on(_X, shifts=0, dims=1), _on(_X, shifts=15)),
    **_each("rot90", _on(_X, k=0), _on(_X, k=2)),
    **_each("repeat", _on(_X, repeats=(1, 1)), _on(_ROW, repeats=(3, 1))),
    **_each("tile", _on(_X, dims=(1, 1)), _on(_ROW, dims=(3, 1))),
    **_each("repeat_interleave", _on(_X, repeats=1), _on(_ROW, repeats=3, dim=0)),
    **_each("tril", _on(_X, diagonal=9)),
    **_each("triu", _on(_X, diagonal=-9)),
    **_each("diag", _on(_X), _on(_tensor(1))),
    **_each("diag_embed diagflat", _on(_tensor(1))),
    **_each("narrow_copy", _on(_X, dim=0, start=0, length=3)),
    **_each("F.pixel_shuffle", _on(_tensor(2, 3, 5), upscale_factor=1)),
    **_each("constant_pad_nd", _on(_X, pad=(0, 0)), _on(_X, pad=(-1, 0))),
    **_each("F.pad", *(_on(_X, pad=(0, 0), mode=x) for x in ("constant", "reflect", "circular"))),
    **_each("F.max_pool2d F.avg_pool2d", _on(_tensor(2, 3, 5), kernel_size=1)),
    **_each("F.max_pool1d F.avg_pool1d", _on(_X, kernel_size=1)),
    **_each("F.max_pool3d F.avg_pool3d", _on(_tensor(1, 2, 3, 5), kernel_size=1)),
    **_each("F.adaptive_avg_pool2d", _on(_tensor(2, 3, 5), output_size=(3, 5))),
    **_each("F.interpolate", _on(_tensor(1, 2, 3, 5), size=(3, 5))),
    **_each("renorm", _on(_X, p=2, dim=0, maxnorm=99.0)),
    **_each("linalg.matrix_power", _on(_tensor(3, 3), n=1)),
    **_each("to", _on(_X, copy=True)),
    **_each("__getitem__", _on(_ROW, indices=_FIRST), _on(_X, indices=True)),
    **_each("index_select", _on(_ROW, dim=0, index=_FIRST)),
    **_each("masked_fill", _on(_X, mask=_ZEROS, value=2)),
    **_each("masked_select", _on(_X, mask=_ONES)),
    **_each("index_fill", _on(_X, dim=0, index=_NOWHERE, value=2)),
    **_each("index_add index_copy", _on(_X, dim=0, index=_NOWHERE, source=_NO_ROWS)),
    **_each("scatter scatter_add", _on(_tensor(5), dim=0, index=_NOWHERE, src=_tensor(5))),
}


class _Independent:
    def claims(self, problem: Problem) -> list[Claim]:
        return [
            holds("the result outlasts a write to the operands", (), lambda outputs: outputs[0]),
            holds("the operands outlast a write to the result", (), lambda outputs: outputs[1]),
        ]

    def describe(self, profile: Profile) -> str:
        return "shares no memory with its operands"


@dataclass(frozen=True, eq=False)
class _Copy(Operator):
    # Its calls are small, and with an argument less `to` need not copy.
    shrinkable: ClassVar[bool] = False

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        if not self.plain.pose(arguments).exact.size:
            raise ValueError("an empty result has no memory to share")
        return Problem(lambda: (np.True_, np.True_), {}, BOOL, profile, flush=False)


def _cause(judgement: Judgement) -> Cause:
    effect = (
        "the result changed an operand" if judgement.outputs[0] else "an operand changed the result"
    )
    return Cause("wrong_aliasing", f"returned a view, not a copy: a write to {effect}")


def _calls(op: Operator, dtype: DType) -> Iterator[Draft]:
    yield from valid(op, dtype, (quick(**call) for call in _IDLE[op.name]))
    if op.family in ("shape", "pad") and op.name not in VIEW_IF_PACKED:
        yield replace(next(representatives(op, dtype, _LARGEST)), quick=True)


def copy_forms(op: Operator) -> Iterator[Operator]:
    if op.name in _IDLE:
        yield form_of(
            *(op, "copy", _Copy),
            rule=_Independent(),
            dtypes=few_dtypes(op, *DTYPES),
            generators={"views": partial(_calls, op)},
            elementwise=False,
            undefined=None,
            spoils=tuple(op.tensors),
            cause=_cause,
        )


DERIVATIONS = (copy_forms,)
