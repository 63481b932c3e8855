"""Sampling an image at given coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.dtypes import FLOATS, Array
from opmatrix.opdb.families import resample_cases
from opmatrix.opdb.families.filters import LINEAR, Blend, Filter, Pass, Pick, Taps, cubic
from opmatrix.opdb.families.windows import flattened
from opmatrix.opdb.formats import Format
from opmatrix.opdb.operator import Operand, Operator
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.resampled import Resampled, storage_of

FILTERS = {"bilinear": LINEAR, "bicubic": cubic(-0.75)}
_MARGIN = 3  # pixels outside the image, beyond which no filter reaches it
_MOST_DOUBT = 0.5  # pixels


@dataclass(frozen=True, eq=False)
class Sampling:
    input: Array
    grid: Array
    mode: str
    padding_mode: str
    align_corners: bool | None

    def __post_init__(self) -> None:
        input, grid = self.input, self.grid
        if self.mode not in ("nearest", *FILTERS):
            raise ValueError("mode is `bilinear`, `nearest` or `bicubic`")
        if self.padding_mode not in ("zeros", "border", "reflection"):
            raise ValueError("padding_mode is `zeros`, `border` or `reflection`")
        if input.ndim not in (4, 5):
            raise ValueError(f"input must have 4 or 5 dimensions, got {input.ndim}")
        if (grid.ndim, *grid.shape[:1], *grid.shape[-1:]) != (input.ndim, len(input), self.rank):
            raise ValueError(
                "grid needs the input's rank and batch, and a coordinate for each axis"
            )
        if 0 in input.shape[2:]:
            raise ValueError("the image is empty")

    @property
    def rank(self) -> int:
        return self.input.ndim - 2

    @property
    def filter(self) -> Filter:
        return FILTERS[self.mode]

    def located(self, axis: int, unit: float) -> tuple[Array, Array]:
        """The coordinates along an axis of the image, in pixels, and how far each may be off."""
        size, given = self.input.shape[2 + axis], self.grid[:, None, ..., self.rank - 1 - axis]
        given = np.where(np.isfinite(given), given, -1)
        span = size - bool(self.align_corners)
        place = given * span / 2 + (size - 1) / 2
        # As `((x + 1) span - 1) / 2` or as above: the sum, the span, their product and the shift.
        doubt = unit * (1.5 * span * np.maximum(np.abs(given), np.abs(given + 1)) + np.abs(place))
        if self.padding_mode == "reflection":
            edge = 0 if self.align_corners else 0.5
            # The shift to the edge, the span again, the multiple of it, the mirror, the way back.
            doubt = doubt + unit * (3 * np.abs(place + edge) + 2 * size)
            place = span - np.abs(np.abs(place + edge) % max(2 * span, 1) - span) - edge
        clamps = self.padding_mode != "zeros" and self.mode != "bicubic"
        margin = 0 if clamps else _MARGIN
        low, place, high = (
            np.clip(x, -margin, size - 1 + margin) for x in (place - doubt, place, place + doubt)
        )
        return place, np.maximum(high - place, place - low)

    def inward(self, places: Array, size: int) -> Array:
        """The pixel that stands for each place, or -1 for a zero."""
        if self.padding_mode == "zeros":
            return np.where((places >= 0) & (places < size), places, -1)
        if self.padding_mode == "border" or size == 1:
            return np.asarray(np.clip(places, 0, size - 1))
        last = 2 * size - 1 - bool(self.align_corners)  # the mirror image of place 0
        folded = places % (last + (not self.align_corners))
        return np.where(folded < size, folded, last - folded)

    def read(self, *places: Array) -> Array:
        """`places` have the batch first, and then 1 for the channels."""
        flat, outside = np.asarray(0), np.asarray(False)
        for size, along in zip(self.input.shape[2:], places, strict=True):
            pixel = self.inward(along, size)
            flat, outside = flat * size + pixel, outside | (pixel < 0)
        indices = flattened(np.where(outside, 0, flat), flat.ndim - 2)
        taken = np.take_along_axis(flattened(self.input, self.rank), indices, -1)
        return np.where(outside, 0, taken.reshape(*self.input.shape[:2], *flat.shape[2:]))

    def plan(self, unit: float = 0) -> Blend | Pick:
        located = [self.located(axis, unit) for axis in range(self.rank)]
        located = [(place, np.minimum(doubt, _MOST_DOUBT)) for place, doubt in located]
        if self.mode == "nearest":
            return Pick(self.read, np.rint, *zip(*located, strict=True))
        taps = [Taps(self.filter, *along) for along in located]
        places = (_spread(x.places, axis, self.rank - 1 - axis) for axis, x in enumerate(taps))
        passes = [_over_patches(x, axis) for axis, x in enumerate(taps)]
        return Blend(self.read(*places), tuple(passes[::-1]))

    def lost(self, fmt: Format) -> Mask:
        """Where the format cannot tell a point's pixel. PyTorch's kernels disagree on a NaN."""
        doubts = [self.located(axis, fmt.unit)[1] for axis in range(self.rank)]
        wild = ~((np.abs(self.grid) + 1) * self.input.shape[:1:-1] < fmt.largest).all(-1)
        return np.asarray(wild[:, None] | ~(np.maximum.reduce(doubts) < _MOST_DOUBT))


def _spread(by_tap: Array, before: int, after: int) -> Array:
    return by_tap.reshape(*by_tap.shape[:-1], *[1] * before, by_tap.shape[-1], *[1] * after)


def _over_patches(taps: Taps, axis: int) -> Pass:
    """Each point has a patch of pixels in the last dimensions, and a pass sums over the last."""
    return Pass(taps, np.asarray, spread=lambda by_tap: _spread(by_tap, axis, 0))


def grid_sample(
    input: Array,
    grid: Operand,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Array:
    return Sampling(input, grid, mode, padding_mode, align_corners).plan().value()


def _plans(problem: Problem) -> list[Blend | Pick]:
    return [Sampling(**problem.arguments).plan(storage_of(problem).unit + 2 * problem.wide_unit)]


def _lost(problem: Problem) -> Any:
    return Sampling(**problem.arguments).lost(storage_of(problem))


_CASES = resample_cases.Samplings()

OPERATORS = (
    Operator(
        *("nn.functional.grid_sample", "resample", grid_sample),
        *(Resampled(_plans, storage_of, _lost), FLOATS, _CASES.generators),
        invalid=_CASES.invalid,
    ),
)
