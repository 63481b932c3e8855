"""Unary operators on each member of a list. The cases aim at the list more than at the values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, full, laid_out, quick
from opmatrix.opdb.dtypes import FLOAT32, FLOAT64, Array, DType, Shape, is_complex, is_inexact
from opmatrix.opdb.families import unary, unary_special
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.formats import widen
from opmatrix.opdb.inputs.landmarks import landmarks
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.opdb.rules.foreach import Listwise

_MEMBERS = (
    "abs acos asin atan ceil cos cosh erf erfc exp expm1 floor frac log log10 log1p log2 neg "
    "reciprocal round sigmoid sin sinh sqrt tan tanh trunc"
)
# PyTorch's fused kernels take up to 110 members in a launch, and cut them into chunks.
_MANY, _CHUNK = 131, 2**16
_EMPTY = (0, 3)


@dataclass(frozen=True)
class _Lists:
    member: Operator

    def values(self, dtype: DType) -> Iterator[Draft]:
        yield quick(self=self._of(dtype, (SHORT,)))
        yield quick(self=self._of(dtype, (SHORT,), (), (4, 8, 32), (3,), (SHORT,)))
        yield quick(self=self._of(dtype, _EMPTY, (SHORT,), _EMPTY, _EMPTY, (3,), _EMPTY))
        yield quick(self=self._of(dtype, _EMPTY, _EMPTY))
        yield quick(self=self._of(dtype, *[(3,)] * _MANY))
        yield quick(self=self._of(dtype, (LONG,), (3,), (MEDIUM,)))
        if dtype == FLOAT32:  # kernels share their chunking among dtypes
            yield full(self=self._of(dtype, *[(_CHUNK + step,) for step in (-1, 0, 1, _CHUNK)]))
            yield full(self=self._of(dtype, *[(3,), _EMPTY] * (_MANY // 2), (LONG,), _EMPTY))

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        kinds = ["special", "binades", "huge", "sprinkled"]
        # The sweeps reach the overflow and underflow of exp, in float32 and in float64.
        kinds += ["subnormal", "near-one.1", "sweep.7", "sweep.10"] if is_inexact(dtype) else []
        kinds += ["axes"] if is_complex(dtype) else []
        yield from (quick(self=[Tensor((MEDIUM,), x), Tensor((SHORT,), x)]) for x in kinds)
        yield quick(self=[Tensor((3,), "special", start=start) for start in range(0, 37, 3)])
        if dtype.itemsize <= 2:
            yield quick(self=[Tensor((LONG,), "every")])
        elif dtype in (FLOAT32, FLOAT64):
            yield full(self=[Tensor((len(landmarks(dtype)),), "landmark")])

    def layout(self, dtype: DType) -> Iterator[Draft]:
        return laid_out(dtype, quick(self=self._of(dtype, (2, 3, 5, 19), (5, 19))))

    def _of(self, dtype: DType, *shapes: Shape) -> list[Tensor]:
        """Members with the values that the operator's own first case has."""
        first = next(iter(self.member.generators["values"](dtype)))
        return [Tensor(shape, first.tensors["input"].fill) for shape in shapes]


def _foreach(member: Operator) -> Operator:
    def result(x: Array) -> Any:
        if x.dtype == np.longdouble:  # to be rounded once, where the rule asks for that
            return widen(np.asarray(member.control(x.astype(FLOAT64))))
        return member.reference(x)

    def reference(self: list[Array]) -> tuple[Any, ...]:
        return tuple(map(result, self))

    def promote(dtype: DType, arguments: Arguments) -> DType:
        members = arguments.get("self", [])
        if not isinstance(members, list | tuple) or any(x.dtype != dtype for x in members):
            raise ValueError("opmatrix takes a list whose members have one dtype")
        return member.promote(dtype, arguments)

    lists = _Lists(member)
    return Operator(
        *(f"_foreach_{member.name}", "foreach", reference, Listwise(member), member.dtypes),
        {"values": lists.values, "extremes": lists.extremes, "layout": lists.layout},
        promote,
    )


OPERATORS = tuple(
    _foreach(op)
    for op in (*unary.OPERATORS, *unary_special.OPERATORS)
    if op.name in _MEMBERS.split()
)
