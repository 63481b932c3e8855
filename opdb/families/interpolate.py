"""Resizing an image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import FLOATS, UINT8, Array, Shape, is_inexact
from opmatrix.opdb.families import resample_cases
from opmatrix.opdb.families.filters import LANCZOS, LINEAR, Blend, Filter, Pass, Pick, Taps, cubic
from opmatrix.opdb.families.pool import adaptive_average
from opmatrix.opdb.families.windows import per_axis
from opmatrix.opdb.formats import accumulator_of
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Problem, Sum
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import Either
from opmatrix.opdb.rules.resampled import Resampled

# By mode, rank and antialiasing. The latter follows Pillow, whose cubic is another one.
FILTERS: dict[tuple[str, int, bool], Filter] = {
    ("linear", 1, False): LINEAR,
    ("bilinear", 2, False): LINEAR,
    ("trilinear", 3, False): LINEAR,
    ("bicubic", 2, False): cubic(-0.75),
    ("bilinear", 2, True): LINEAR,
    ("bicubic", 2, True): cubic(-0.5),
    ("lanczos", 2, True): LANCZOS,
}
NEAREST = {"nearest": 0, "nearest-exact": 0.5}  # where in an output pixel each looks
_SINGLE = 2.0**-24
_ROUNDINGS = 4  # of a coordinate: two in the step, its product, and the shift by a half


@dataclass(frozen=True)
class Axis:
    """`size` elements become `count`, which lie `step` of the former apart."""

    size: int
    count: int
    step: Any

    def coordinates(self, shift: float) -> Array:
        return np.asarray((np.arange(self.count) + shift) * self.step)

    def doubt(self, magnitude: Array, unit: float) -> Array:
        """With a power of two for the step, no way to a coordinate rounds."""
        exact = np.frexp(self.step)[0] in (0, 0.5) and 4 * max(self.size, self.count) * unit < 1
        return np.asarray(_ROUNDINGS * unit * magnitude * (not exact))


@dataclass(frozen=True, eq=False)
class Resizing:
    input: Array
    size: int | Sequence[int] | None
    scale_factor: float | Sequence[float] | None
    mode: str
    align_corners: bool | None
    recompute_scale_factor: bool | None
    antialias: bool

    def __post_init__(self) -> None:
        if self.rank not in (1, 2, 3):
            raise ValueError("expected 3, 4 or 5 dimensions")
        if (self.size is None) == (self.scale_factor is None):
            raise ValueError("give either size or scale_factor")
        if self.size is not None and self.recompute_scale_factor:
            raise ValueError("recompute_scale_factor needs a scale_factor")
        given: Any = self.scale_factor if self.size is None else self.size
        if np.shape(given) not in ((), (self.rank,)):
            raise ValueError("size and scale_factor need one number, or one for each dimension")
        self._check_mode()
        if self.mode != "area" and min(*self.input.shape[1:], *self.counts) < 1:
            raise ValueError("only the batch may be empty")

    def _check_mode(self) -> None:
        if self.mode == "inter-area":
            raise ValueError("opmatrix has no reference for mode='inter-area'")
        if self.mode in (*NEAREST, "area"):
            if self.align_corners is not None or self.antialias:
                raise ValueError(f"`{self.mode}` takes neither align_corners nor antialias")
        elif (self.mode, self.rank, bool(self.antialias)) not in FILTERS:
            raise ValueError(f"no mode `{self.mode}` for this rank and this antialias")
        if self.mode == "lanczos" and self.align_corners:
            raise ValueError("`lanczos` cannot align corners")
        if not is_inexact(self.input.dtype) and self.mode in ("area", "linear", "trilinear"):
            raise ValueError(f"`{self.mode}` takes no integers")

    @property
    def rank(self) -> int:
        return self.input.ndim - 2

    @property
    def factors(self) -> list[float]:
        factors = np.broadcast_to(np.asarray(self.scale_factor, float), self.rank)
        if not np.isfinite(factors).all():
            raise ValueError("scale_factor must be finite")
        return list(map(float, factors))

    @property
    def counts(self) -> Shape:
        if self.size is not None:
            return per_axis(self.size, self.rank)
        return tuple(int(x * y) for x, y in zip(self.input.shape[2:], self.factors, strict=True))

    def axes(self, shortcut: bool = False) -> Iterator[Axis]:
        """A `shortcut` copies an axis whose size stays, and for `nearest` doubles one."""
        wide = np.result_type(self.input.dtype, float).type
        for at, (size, count) in enumerate(zip(self.input.shape[2:], self.counts, strict=True)):
            simple = count == size or (count == 2 * size and self.mode == "nearest")
            if shortcut and simple:
                yield Axis(size, count, wide(size) / count)
            elif self.align_corners:
                yield Axis(size, count, wide(size - 1) * (count > 1) / max(count - 1, 1))
            elif self.size is None and not self.recompute_scale_factor:
                yield Axis(size, count, 1 / wide(self.factors[at]))
            else:
                yield Axis(size, count, wide(size) / count)

    def plan(self, axes: Sequence[Axis], unit: float = 0) -> Blend | Pick:
        """`unit` is the roundoff of the arithmetic on coordinates."""
        if self.mode in NEAREST:
            coordinates = tuple(axis.coordinates(NEAREST[self.mode]) for axis in axes)
            # PyTorch finds a nearest index in float32, whatever the dtype.
            doubts = (a.doubt(x, _SINGLE) for a, x in zip(axes, coordinates, strict=True))
            return Pick(self._read, _floor, coordinates, tuple(doubts))
        passes = (_along(2 + at, self.taps(axis, unit)) for at, axis in enumerate(axes))
        return Blend(self.input, tuple(passes)[::-1])

    def _read(self, *places: Array) -> Array:
        result = self.input
        for axis, chosen in enumerate(places, 2):
            result = result.take(chosen, axis, mode="clip")
        return result

    def taps(self, axis: Axis, unit: float) -> Taps:
        filter = FILTERS[self.mode, self.rank, bool(self.antialias)]
        # With antialiasing, `align_corners` changes PyTorch's step and not its origin.
        aligned = self.align_corners and not self.antialias
        centres = axis.coordinates(0) if aligned else axis.coordinates(0.5) - 0.5
        if self.antialias:
            width = max(axis.step, 1)
            doubt = axis.doubt(np.abs(centres) + 1 + filter.support * width, unit)
            return Taps(filter, centres, doubt, width, axis.size)
        centres = np.maximum(centres, 0) if filter is LINEAR else centres
        return Taps(filter, centres, axis.doubt(np.abs(centres) + 1, unit))

    def value(self, plan: Blend | Pick) -> Array:
        values = plan.value()
        if values.dtype == self.input.dtype:
            return values
        return np.asarray(np.clip(np.rint(values), 0, 255), self.input.dtype)


def _floor(coordinates: Array) -> Array:
    """A whole coordinate stays so, although the reference has rounded its step."""
    return np.asarray(np.floor(coordinates * (1 + 4 * np.finfo(coordinates.dtype).eps)))


def _along(axis: int, taps: Taps) -> Pass:
    def take(values: Array) -> Array:
        return np.moveaxis(values, axis, -1).take(taps.places, -1, mode="clip")

    return Pass(taps, take, partial(np.moveaxis, source=-1, destination=axis))


def interpolate(
    input: Array,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array | Sum:
    resizing = Resizing(
        input, size, scale_factor, mode, align_corners, recompute_scale_factor, antialias
    )
    if mode == "area":
        return adaptive_average(input, resizing.counts)
    return resizing.value(resizing.plan(list(resizing.axes())))


def _plans(problem: Problem) -> list[Blend | Pick]:
    """PyTorch's own kernels differ in whether they take the shortcut, so both readings count."""
    resizing = Resizing(**problem.arguments)
    unit = accumulator_of(problem.format).unit if is_inexact(problem.dtype) else _SINGLE
    readings = dict.fromkeys(tuple(resizing.axes(shortcut)) for shortcut in (False, True))
    return [resizing.plan(axes, unit + np.finfo(axes[0].step).eps) for axes in readings]


_RULE = Either(
    Resampled(_plans), "for `area`", lambda x: x.arguments["mode"] == "area", Accumulated()
)
_KERNELS_OF_ONE_MODE = {f"upsample_{mode}2d": {"mode": mode} for mode in ("bilinear", "nearest")}
_CASES = resample_cases.Resizings()

OPERATORS = (
    Operator(
        *("nn.functional.interpolate", "resample", interpolate, _RULE, (UINT8, *FLOATS)),
        _CASES.generators,
        aliases=tuple(_KERNELS_OF_ONE_MODE),
        implied=_KERNELS_OF_ONE_MODE,
        invalid=_CASES.invalid,
    ),
)
