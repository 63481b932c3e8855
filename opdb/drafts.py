"""Cases as families write them: calls in which each tensor is a shape and the name of a fill."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from threading import Lock
from typing import Any

import numpy as np
from cachetools import RRCache, cached

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.discovery import declared_in
from opmatrix.opdb.dtypes import (
    BOOL,
    INT64,
    UINT8,
    Array,
    DType,
    Shape,
    is_complex,
    is_inexact,
    real_part,
)
from opmatrix.opdb.formats import from_parts, narrow
from opmatrix.opdb.inputs.draws import Draw
from opmatrix.opdb.layouts import CONTIGUOUS, LAYOUTS, conform
from opmatrix.opdb.names import Check, choose
from opmatrix.opdb.parameters import OWN_DTYPES, parameter_of

FILLS = {
    fill.__name__.replace("_", "-"): fill
    for fills in declared_in("opmatrix.opdb.inputs", "FILLS")
    for fill in fills
}
_COMMON_LAYOUTS = ("transposed", "expanded", "channels-last")
_SIGNED_FILLS = ("ordinary", "labels")
_SMALL = 2500  # elements
_KEPT_BYTES = 2**27
_ENTRY_BYTES = 1000


@dataclass(frozen=True)
class Tensor:
    """`axis` is the one along which a fill sees rows; without it the whole tensor is one row.

    `start` gives other random numbers, and begins later in a fill's cycle of values or places.
    `dtype` is for a tensor that has neither the cell's nor the one that its parameter implies.
    """

    shape: Shape
    fill: str = "ordinary"
    axis: int | None = None
    start: int = 0
    layout: str = CONTIGUOUS
    dtype: DType | None = None

    def dtype_in(self, label: str, cell: DType) -> DType:
        return OWN_DTYPES.get(parameter_of(label), cell) if self.dtype is None else self.dtype

    def build(self, label: str, dtype: DType, seed: int) -> Array:
        packed = self if self.layout == CONTIGUOUS else replace(self, layout=CONTIGUOUS)
        values = packed._values(label, self.dtype_in(label, dtype), seed)
        return conform(values.copy(), self.layout)

    # Operators share inputs, in a cycle over the dtypes that would defeat a cache by recent use.
    @cached(RRCache(_KEPT_BYTES, getsizeof=lambda array: array.nbytes + _ENTRY_BYTES), lock=Lock())
    def _values(self, label: str, dtype: DType, seed: int) -> Array:
        name, _, parameter = self.fill.partition(".")
        size = math.prod(self.shape)
        length = size if self.axis is None else self.shape[self.axis]
        draw = Draw(
            real_part(dtype),
            rows=size // max(length, 1),
            length=length,
            parameter=int(parameter) if parameter else None,
            key=f"{seed} {dtype.name} {self.fill} {self.shape} {self.axis} {self.start}",
            operand=label,
            start=self.start,
        )
        fill = FILLS.get(name) or choose("fill", name, FILLS)
        with np.errstate(all="ignore"):
            if is_complex(dtype):
                parts = (narrow(fill(replace(draw, part=part)), draw.dtype) for part in (0, 1))
                rows = from_parts(*parts)
            else:
                rows = _held_in(dtype, fill(draw))
        if self.axis is None:
            return np.array(rows.reshape(self.shape), order="C")
        others = np.delete(np.array(self.shape), self.axis)
        return np.array(np.moveaxis(rows.reshape(*others, length), -1, self.axis), order="C")


def _held_in(dtype: DType, values: Array) -> Array:
    if is_inexact(dtype):
        return narrow(values, dtype)
    # By way of int64, because a float outside an integer's range converts differently by CPU.
    whole = values.astype(INT64)
    return (whole & 1 if dtype == BOOL else whole).astype(dtype)


@dataclass(frozen=True, eq=False)
class Draft:
    arguments: Mapping[str, Any]
    quick: bool

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:
        found: dict[str, Tensor] = {}
        map_leaves(self.arguments, Tensor, found.setdefault)
        return found

    @cached_property
    def size(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self.tensors.values())


def quick(**arguments: Any) -> Draft:
    """A case for every depth."""
    return Draft(arguments, quick=True)


def full(**arguments: Any) -> Draft:
    """A case for `--depth full` alone."""
    return Draft(arguments, quick=False)


def deep(drafts: Iterable[Draft]) -> Iterator[Draft]:
    return (replace(draft, quick=False) for draft in drafts)


def refilled(draft: Draft, **fills: str) -> Draft:
    """The same call on other values. `others` stands for each tensor not named, but for indices."""

    def refill(label: str, tensor: Tensor) -> Tensor:
        indexes = parameter_of(label) in OWN_DTYPES or tensor.dtype in (BOOL, INT64)
        usual = tensor.fill if indexes else fills.get("others", tensor.fill)
        return replace(tensor, fill=fills.get(label, usual))

    return replace(draft, arguments=map_leaves(draft.arguments, Tensor, refill))


def when_unsigned(
    generators: Mapping[Check, Callable[[DType], Iterable[Draft]]], **fills: str
) -> dict[Check, Callable[[DType], Iterable[Draft]]]:
    """In uint8 these fills replace the usual ones, whose differences would wrap around."""

    def drafts(check: Check, dtype: DType) -> Iterator[Draft]:
        for draft in generators[check](dtype):
            tensors = draft.tensors.items() if dtype == UINT8 else ()
            own = {k: fills[k] for k, x in tensors if k in fills and x.fill in _SIGNED_FILLS}
            yield refilled(draft, **own) if own else draft

    return {check: partial(drafts, check) for check in generators}


def laid_out(dtype: DType, *drafts: Draft) -> Iterator[Draft]:
    """Each draft in each layout, for all its tensors at once and for each alone.

    Of a quick draft the former are quick. Of any small one, so are the commonest layouts.
    """
    for draft in drafts:
        for layout in LAYOUTS:
            fitting = [k for k, tensor in draft.tensors.items() if _fits(layout, k, tensor, dtype)]
            common = layout in _COMMON_LAYOUTS and draft.size <= _SMALL
            if fitting:
                yield replace(_with_layout(draft, layout, fitting), quick=draft.quick or common)
            for label in fitting if len(fitting) > 1 else ():
                yield replace(_with_layout(draft, layout, [label]), quick=common)


def _fits(layout: str, label: str, tensor: Tensor, dtype: DType) -> bool:
    if layout in ("conjugate", "negated"):
        fits = is_complex if layout == "conjugate" else is_inexact
        return fits(tensor.dtype_in(label, dtype))
    least_rank = {"channels-last": 4, "transposed": 2, "padded": 2, "overlapping": 2}
    return layout != CONTIGUOUS and len(tensor.shape) >= least_rank.get(layout, 1)


def _with_layout(draft: Draft, layout: str, labels: list[str]) -> Draft:
    def change(label: str, tensor: Tensor) -> Tensor:
        return replace(tensor, layout=layout) if label in labels else tensor

    return replace(draft, arguments=map_leaves(draft.arguments, Tensor, change))
