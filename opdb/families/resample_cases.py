"""The cases of `interpolate` and `grid_sample`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from opmatrix.opdb.drafts import Draft, Tensor, deep, laid_out, quick
from opmatrix.opdb.dtypes import DType, Shape, is_inexact
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.spatial_cases import VAST, Spatial

_TINY, _IMAGE = (2, 2, 3, 4, 5), (2, 3, 3, 10, 13)
_LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}
_WILD = (
    "lone-nan",
    "lone-inf",
    "sprinkled.5",
    "huge",
    "binades.12",
    "subnormal",
    "offset",
    "zeros",
)


@dataclass(frozen=True)
class _Resizer(Spatial):
    """The cases for one mode and rank. Only the `usual` ones try every size at quick depth."""

    options: Variant
    usual: bool

    def draft(self, shape: Shape, fill: str, **arguments: Any) -> Draft:
        return self.call(input=self.image(shape, fill), **self.options, **arguments)

    def values(self, dtype: DType) -> Iterator[Draft]:
        fill = _plain(dtype)
        yield self.draft(_TINY, fill, size=(2, 7, 3))
        yield self.draft(_TINY, fill, scale_factor=(1.5, 0.6, 1.7))
        others = [
            self.draft(_TINY, fill, scale_factor=1.7, recompute_scale_factor=True),
            self.draft(_IMAGE, fill, scale_factor=2),
            self.draft(_IMAGE, fill, scale_factor=0.5, recompute_scale_factor=False),
            self.draft((1, 2, 2, 5, 67), fill, size=(3, 2, 35)),
        ]
        yield from others if self.usual else deep(others)
        if self.usual:
            yield from deep(self._more_values(fill))

    def _more_values(self, fill: str) -> Iterator[Draft]:
        for size in (1, _IMAGE[2:], (5, 10, 41), (1, 23, 13), (2, 3, 2)):
            yield self.draft(_IMAGE, fill, size=size)
        # The last two leave a size as it is, and double one, although their factors do not.
        for factor in (3, (1.0, 1.05, 1.05), (1.0, 2.05, 2.05)):
            yield self.draft(_TINY, fill, scale_factor=factor)
        for shape in ((1, 3, 1, 1, 1), (1, 35, 2, 3, 4), (0, 3, 2, 3, 4)):
            yield self.draft(shape, fill, size=(3, 5, 7))
        # Past the whole numbers of bfloat16 and of float16, and a window of many pixels.
        yield self.draft((1, 1, 1, 2, 2100), fill, size=(1, 3, 2311))
        yield self.draft((1, 1, 1, 331, 259), fill, size=(1, 2, 3))

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        for fill in _WILD if is_inexact(dtype) else ("huge", "sprinkled.1"):
            yield replace(self.draft(_IMAGE, fill, size=(4, 7, 22)), quick=self.usual)
            if self.usual:
                yield from deep([self.draft(_IMAGE, fill, scale_factor=(1.0, 2.0, 0.5))])

    def layout(self, dtype: DType) -> Iterator[Draft]:
        fill = _plain(dtype)
        drafts = [self.draft((2, 3, 2, 5, 7), fill, size=(3, 4, 10))]
        # Libraries pick a kernel for channels-last by the number of channels and the size.
        many = self.draft((2, 35, 2, 5, 7), fill, size=(3, 4, 10)).arguments["input"]
        if self.rank > 1:
            arguments = {**drafts[0].arguments, "input": replace(many, layout="channels-last")}
            yield Draft(arguments, self.usual)
        yield from laid_out(dtype, *drafts) if self.usual else ()


def _plain(dtype: DType) -> str:
    return "ordinary" if is_inexact(dtype) else "below.256"


def _resizers(dtype: DType) -> Iterator[_Resizer]:
    for rank in (1, 2, 3):
        yield _Resizer(rank, {}, True)
        yield _Resizer(rank, {"mode": "nearest-exact"}, rank == 2)
        if is_inexact(dtype):
            yield _Resizer(rank, {"mode": "area"}, rank == 2)
        if is_inexact(dtype) or rank == 2:
            yield _Resizer(rank, {"mode": _LINEAR[rank]}, True)
            yield _Resizer(rank, {"mode": _LINEAR[rank], "align_corners": True}, rank == 2)
    for corners in (False, True):
        yield _Resizer(2, {"mode": "bicubic", "align_corners": corners}, not corners)
    for mode in ("bilinear", "bicubic", "lanczos"):
        yield _Resizer(2, {"mode": mode, "antialias": True}, True)
    for mode in ("bilinear", "bicubic"):
        yield _Resizer(2, {"mode": mode, "align_corners": True, "antialias": True}, False)


class Resizings(Spatial):
    def __init__(self) -> None:
        super().__init__(2)

    def values(self, dtype: DType) -> Iterator[Draft]:
        for resizer in _resizers(dtype):
            yield from resizer.values(dtype)
        for mode in ("nearest", "bilinear"):
            image = Tensor((1, 2, 67, 131), _plain(dtype))
            yield quick(input=image, size=VAST[2][1:], mode=mode)
            yield quick(input=replace(image, shape=(1, 1, *VAST[2][1:])), size=35, mode=mode)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        return (draft for resizer in _resizers(dtype) for draft in resizer.extremes(dtype))

    def layout(self, dtype: DType) -> Iterator[Draft]:
        return (draft for resizer in _resizers(dtype) for draft in resizer.layout(dtype))

    def invalid(self, dtype: DType) -> Iterator[Draft]:
        mistakes: list[Variant] = [
            *({}, {"size": 3, "scale_factor": 2.0}, {"size": (3,)}, {"size": 0}),
            *({"scale_factor": -1.0}, {"size": 3, "recompute_scale_factor": True}),
            *({"size": 3, "align_corners": False}, {"size": 3, "antialias": True}),
            *({"size": 3, "mode": mode} for mode in ("linear", "cubic", "lanczos")),
        ]
        yield from (quick(input=self.image(_TINY), **mistake) for mistake in mistakes)
        yield quick(input=Tensor((4, 5)), size=3)


_PADDINGS = ("zeros", "border", "reflection")
_MODES = {2: ("bilinear", "nearest", "bicubic"), 3: ("bilinear", "nearest")}


def _sampling(
    image: Shape, points: Shape, fill: str = "ordinary", grid: str = "ordinary", **options: Any
) -> Draft:
    """An ordinary grid has about two in three of its coordinates inside the image."""
    coordinates = Tensor((image[0], *points, len(points)), grid)
    return quick(input=Tensor(image, fill), grid=coordinates, **options)


def _samplers() -> Iterator[tuple[int, Variant]]:
    for rank, modes in _MODES.items():
        for mode, padding, corners in product(modes, _PADDINGS, (False, True)):
            yield rank, {"mode": mode, "padding_mode": padding, "align_corners": corners}


class Samplings(Spatial):
    def __init__(self) -> None:
        super().__init__(2)

    def values(self, dtype: DType) -> Iterator[Draft]:
        yield _sampling((2, 2, 4, 5), (3, 7))
        for rank, options in _samplers():
            cut = Spatial(rank).shape
            yield _sampling(cut(_TINY), cut((2, 3, 4)), **options)
            more = [
                _sampling(cut(_TINY), cut((2, 5, 35)), grid="lattice.20", **options),
                _sampling(cut(_TINY), cut((2, 5, 7)), grid="sweep.3", **options),
                _sampling(cut((1, 3, 2, 1, 2)), cut((1, 3, 9)), **options),
                # A lone pixel shows a weight that the neighbours' share of the bound would hide.
                _sampling(cut((1, 9, 2, 3, 3)), cut((1, 5, 9)), "sparse", "ordinary.-1", **options),
            ]
            yield from deep(more)
        for mode in _MODES[2]:
            usual: Variant = {"mode": mode, "align_corners": False}
            yield _sampling((1, 2, 5, 7), (5, 35), grid="ordinary.-1", **usual)
            yield from deep(
                _sampling(image, points, grid="ordinary.-1", **usual)
                for image, points in (
                    *(((1, 35, 4, 5), (3, 7)), ((1, 1, *VAST[2][1:]), (3, 67))),
                    *(((0, 2, 4, 5), (3, 7)), ((1, 2, 4, 5), (0, 7))),
                )
            )
        yield _sampling((1, 9, 4, 5), (67, 131), align_corners=True)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        for rank, options in _samplers():
            cut, usual = Spatial(rank).shape, not options["align_corners"]
            image, points = cut((2, 2, 3, 5, 7)), cut((2, 3, 17))
            # Whatever a wild coordinate gives, it must not crash the kernel or spoil other points.
            yield replace(_sampling(image, points, grid="sprinkled.3", **options), quick=usual)
            yield replace(_sampling(image, points, "sprinkled.5", **options), quick=usual)
            if usual:
                yield from deep([_sampling(image, points, grid="binades.12", **options)])
            if usual and options["padding_mode"] == "zeros":
                for fill in (*_WILD, "lowest"):
                    yield replace(_sampling(image, points, fill, **options), quick=rank == 2)

    def layout(self, dtype: DType) -> Iterator[Draft]:
        for rank, modes in _MODES.items():
            cut = Spatial(rank).shape
            for mode in modes:
                draft = _sampling(cut(_TINY), cut((2, 3, 9)), mode=mode, align_corners=False)
                yield from laid_out(dtype, replace(draft, quick=mode == "bilinear"))

    def invalid(self, dtype: DType) -> Iterator[Draft]:
        image = Tensor((2, 2, 4, 5))
        for shape in ((2, 3, 4, 3), (3, 3, 4, 2), (2, 3, 2)):
            yield quick(input=image, grid=Tensor(shape), align_corners=False)
        yield _sampling((2, 2, 4, 5), (3, 4), mode="linear")
        yield _sampling((2, 2, 4, 5), (3, 4), padding_mode="circular")
        yield _sampling((2, 2, 0, 5), (3, 4), align_corners=False)
        yield _sampling((2, 2, 5), (3,), align_corners=False)
