"""What the losses share: their reductions, a few steps of their formulas, and their cases."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, full, laid_out, quick, refilled, when_unsigned
from opmatrix.opdb.dtypes import COMPLEX128, FLOATS, Array, DType, Shape, is_complex, is_inexact
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.moving import demand
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT, TILE_EDGES
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Generator, Operator
from opmatrix.opdb.rules.base import Rule
from opmatrix.opdb.rules.bounded import Bounded

Flag = bool | None
Fills = Mapping[str, str]

SMALL: Shape = (4, 5)
NONE: Variant = {"reduction": "none"}
SUM: Variant = {"reduction": "sum"}
REDUCTIONS: Sequence[Variant] = ({}, NONE, SUM)
_DEPRECATED: Sequence[Variant] = ({"size_average": False}, {"reduce": False})
_FEW: Shape = (9, 17)
_FOR_INTEGERS = {"zeros", "twin", "huge", "offset", "special.0", "special.1"}


def reduction_of(size_average: Flag, reduce: Flag, reduction: str) -> str:
    """The two deprecated flags override the name."""
    if size_average is None and reduce is None:
        return reduction
    return "none" if reduce is False else "sum" if size_average is False else "mean"


def mode_of(arguments: Mapping[str, Any]) -> str:
    return reduction_of(arguments["size_average"], arguments["reduce"], arguments["reduction"])


def reduced(losses: Any, mode: str, weights: Any = None) -> Any:
    """A mean is over the total of `weights`, or else over the number of losses."""
    demand(mode in ("none", "sum", "mean"), "reduction must be none, sum or mean")
    if mode == "none":
        return losses
    total = losses.sum(None)
    if mode == "sum":
        return total
    return total / (math.prod(losses.shape) if weights is None else weights.sum(None))


def spread(mask: Any, arguments: Mapping[str, Any]) -> Mask:
    """From the losses that are undefined, to the elements of the result that are."""
    return np.asarray(mask) if mode_of(arguments) == "none" else bool(np.any(mask))


def without_label(target: Array, **arguments: Any) -> Mask:
    """PyTorch documents a loss for 1 and -1 alone."""
    return spread((target != 1) & (target != -1), arguments)


def has_infinite_part(gap: Array) -> Mask:
    """A complex difference whose part overflows has an infinite modulus, even beside a NaN."""
    if not is_complex(gap.dtype):
        return False
    largest = np.finfo(np.float32 if gap.dtype == COMPLEX128 else np.float64).max
    overflows = np.fmax(np.abs(gap.real), np.abs(gap.imag)) > largest
    return np.asarray(np.isinf(gap) | (np.isnan(gap) & overflows))


def scaled(losses: Any, weight: Any) -> Any:
    if weight is None:
        return losses
    fits = np.broadcast_shapes(losses.shape, weight.shape) == losses.shape
    demand(fits, "a weight must broadcast to the shape of input")
    return losses * weight


def hinge(x: Any) -> Any:
    """`max(x, 0)`, where an overflow may have turned even a negative `x` into NaN."""
    clamped = np.maximum(x, 0)
    if not isinstance(x, Bounded):
        return clamped
    radius = np.where(np.isinf(x.radius), np.inf, clamped.radius)
    return replace(clamped, radius=radius, overflowed=x.overflowed)


def rows(shape: Shape, fill: str = "ordinary") -> Tensor:
    return Tensor(shape, fill, len(shape) - 1 if shape else None)


def only(length: int, start: int, fill: str = "single") -> Tensor:
    return Tensor((length,), fill, start=start)


@dataclass(frozen=True)
class LossCases:
    """`operands(shape)` are the tensors for a matrix of samples by classes or features.

    `options(shape)` are the other arguments, of which the last has them all. In
    `lone(length, start)` one sample has all the loss, so a long sum that skips it is far off.
    `extreme` holds the fills to try in place of the ordinary ones, and `refused` invalid calls.
    `unsigned` has fills that replace the usual ones in uint8.
    """

    operands: Callable[[Shape], Variant]
    options: Callable[[Shape], Sequence[Variant]]
    lone: Callable[[int, int], Variant]
    extreme: Sequence[Fills]
    own: Sequence[Draft] = ()
    refused: Sequence[Variant] = ()
    other_ranks: Sequence[Shape] = ((), (SHORT,), (2, 3, 4))
    laid: Shape = (2, 3, 5, 19)
    unsigned: Fills = field(default_factory=dict)

    def _calls(self, shape: Shape, modes: Iterable[Variant], every: bool = False) -> list[Variant]:
        options = self.options(shape)
        chosen = [{}, *(options if every else options[-1:])]
        return [{**self.operands(shape), **x, **mode} for x, mode in product(chosen, modes)]

    def values(self, dtype: DType) -> Iterator[Draft]:
        yield from (quick(**call) for call in self._calls(SMALL, REDUCTIONS, every=True))
        yield from (quick(**self.operands(SMALL), **flag) for flag in _DEPRECATED)
        yield full(**self.operands(SMALL), size_average=True, reduce=True, reduction="sum")
        for shape in (*self.other_ranks, (5, SHORT), (SHORT, 5), (0, 3)):
            yield from (quick(**call) for call in self._calls(shape, ({}, NONE)))
        yield from self.own
        yield quick(**self.operands((LONG, 2)), **NONE)
        yield quick(**self.operands((MEDIUM, 3)))
        yield quick(**self.operands((3, MEDIUM)), **NONE)
        for length, start in product((SHORT, MEDIUM), range(5)):
            yield Draft({**self.lone(length, start), **SUM}, quick=start < 2)
        yield from (Draft({**self.lone(LONG, start), **SUM}, not start) for start in range(4))

        yield from (full(**self.lone(length, 0)) for length in TILE_EDGES)
        for size in TILE_EDGES:
            yield full(**self.operands((3, size)), **NONE)
            yield full(**self._calls((size, 3), [SUM])[-1])
        yield full(**self.operands((0, 3)), **SUM)
        yield from (full(**call) for call in self._calls((MEDIUM, 3), REDUCTIONS))
        yield full(**self.operands((2, LONG)), **NONE)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        for fills in self.extreme:
            if is_complex(dtype) and any("inf" in fill for fill in fills.values()):
                continue
            if not is_inexact(dtype) and not _FOR_INTEGERS.issuperset(fills.values()):
                continue
            plain, mean, *with_options = self._calls(_FEW, (NONE, {}))
            yield from (refilled(quick(**call), **fills) for call in (plain, mean))
            yield from (
                refilled(Draft(call, "reduction" in call), **fills) for call in with_options
            )
            wide = any(fill.startswith(("special", "lone")) for fill in fills.values())
            yield refilled(Draft({**self.operands((SHORT, SHORT)), **NONE}, wide), **fills)
            yield refilled(full(**self.operands(SMALL), **SUM), **fills)
        # In float16 the total and the count are out of range, and the mean is not.
        yield from (Draft(call, not k) for k, call in enumerate(self._calls((LONG, 2), [{}])))

    def layout(self, dtype: DType) -> Iterator[Draft]:
        return laid_out(
            dtype,
            quick(**self._calls(self.laid, [NONE])[-1]),
            full(**self.operands((9, 9))),
        )

    def invalid(self, dtype: DType) -> Iterator[Draft]:
        for change in ({"reduction": "median"}, *self.refused):
            yield quick(**{**self.operands(SMALL), **change})


def loss(
    reference: Callable[..., Any],
    rule: Rule,
    cases: LossCases,
    dtypes: tuple[DType, ...] = FLOATS,
    **declared: Any,
) -> Operator:
    generators: dict[Check, Generator]
    generators = {"values": cases.values, "extremes": cases.extremes, "layout": cases.layout}
    return Operator(
        *(f"nn.functional.{reference.__name__}", "loss", reference, rule, dtypes),
        when_unsigned(generators, **cases.unsigned),
        invalid=cases.invalid,
        **declared,
    )


def alike(*fills: str, among: Sequence[str] = ("input", "target")) -> list[Fills]:
    return [dict.fromkeys(among, fill) for fill in fills]
