"""The cases of convolutions."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from opmatrix.opdb.drafts import Draft, Tensor, deep, laid_out, refilled
from opmatrix.opdb.dtypes import DType, Shape, is_complex, is_inexact
from opmatrix.opdb.families.spatial_cases import VAST, Spatial

_IMAGE, _KERNEL, _GROUPED = (2, 4, 3, 9, 11), (6, 4, 2, 3, 2), (6, 2, 2, 3, 2)
_TINY, _TINY_KERNEL = (2, 2, 3, 4, 4), (3, 2, 2, 2, 3)


class Convolutions(Spatial):
    def draft(
        self, image: Shape, kernel: Shape, fills: str = "ordinary", **arguments: Any
    ) -> Draft:
        """`fills` is `input*weight`, or one fill for both. `bias=True` adds one."""
        first, _, second = fills.partition("*")
        if arguments.pop("bias", False):
            arguments["bias"] = Tensor(kernel[:1], "whole" if first == "whole" else "ordinary")
        weight = self.image(self.stored(kernel, arguments.get("groups", 1)), second or first)
        return self.call(input=self.image(image, first), weight=weight, **arguments)

    def stored(self, kernel: Shape, groups: int) -> Shape:
        """The weight's shape, from (filters, channels of a group, *window)."""
        return kernel

    def values(self, dtype: DType) -> Iterator[Draft]:
        draft = self.draft
        yield draft(_TINY, _TINY_KERNEL, bias=True)
        yield draft(_TINY, _TINY_KERNEL, stride=(2, 3, 2), padding=(1, 2, 1), dilation=(2, 1, 2))
        yield draft((4, 2, 3, 5), (6, 2, 2, 2, 2), groups=2, bias=True, stride=2, padding=1)
        yield draft(_IMAGE, _KERNEL)
        yield draft(_IMAGE, _KERNEL, bias=True)
        yield draft(_IMAGE, _KERNEL, stride=(1, 2, 3))
        yield draft(_IMAGE, _KERNEL, padding=(0, 2, 1))
        yield draft(_IMAGE, _KERNEL, dilation=(1, 2, 3))
        yield draft(_IMAGE, _GROUPED, groups=2, bias=True)
        yield draft(
            _IMAGE, _GROUPED, groups=2, stride=(1, 3, 2), padding=(1, 1, 2), dilation=(2, 2, 3)
        )
        yield draft(_IMAGE, (4, 1, 3, 3, 3), groups=4, padding=1, stride=2)
        yield draft(_IMAGE, (5, 4, 1, 1, 1), bias=True)
        yield draft(_IMAGE[1:], _KERNEL)
        yield draft((1, 67, 1, 5, 35), (35, 67, 1, 3, 3), "whole", padding=(0, 1, 1), bias=True)
        yield draft((1, 2, *VAST[self.rank]), (2, 2, 1, 3, 3), padding=(0, 1, 1))
        yield from self.own_values()
        yield from deep(self._more_values())

    def own_values(self) -> Iterator[Draft]:
        yield self.draft(_TINY, (3, 2, 2, 3, 2), padding="same", dilation=(1, 2, 3))
        yield self.draft(_TINY, _TINY_KERNEL, padding="valid")
        yield self.draft(_IMAGE, _KERNEL, padding="same")
        windows = ((1, 1, 5), (3, 5, 1), (2, 2, 2), (1, 4, 4))
        yield from deep(self.draft(_IMAGE, (3, 4, *x), padding="same") for x in windows)
        yield from deep([self.draft(_IMAGE, _KERNEL, padding="same", dilation=(3, 2, 3))])

    def _more_values(self) -> Iterator[Draft]:
        draft, flat = self.draft, (0, 1, 1)
        for stride, padding, gap in product((1, 2, (2, 1, 3)), (0, 1, (1, 3, 0)), (1, 2)):
            arguments: dict[str, Any] = {"stride": stride, "padding": padding, "dilation": gap}
            yield draft((2, 3, 3, 10, 13), (4, 3, 2, 3, 3), **arguments, bias=stride == 2)
        for channels in (1, 7, 8, 16, 17, 32, 33, 64, 129, 257):
            yield draft((1, channels, 2, 5, 6), (3, channels, 2, 3, 3), "whole")
            yield draft((1, 3, 2, 5, 6), (channels, 3, 2, 3, 3), bias=True)
        for width in (3, 10, 18, 19, 34, 67, 131, 259):
            yield draft((1, 2, 2, 4, width), (3, 2, 2, 3, 3))
            yield draft((1, 2, 2, width, 4), (3, 2, 2, 3, 3), padding=flat)
        yield draft((1, 2, 35, 3, 4), (3, 2, 3, 3, 3), padding=1)
        for window in ((1, 5, 5), (1, 7, 7), (3, 9, 11)):
            yield draft(_IMAGE[1:], (2, 4, *window))
        yield draft(_IMAGE, (8, 1, 3, 3, 3), groups=4, bias=True)
        yield draft((1, 35, 3, 7, 7), (35, 1, 3, 3, 3), groups=35, padding=2, dilation=2, bias=True)
        yield draft(_IMAGE, (6, 2, 1, 1, 1), groups=2)
        yield draft(_IMAGE, (5, 4, 1, 1, 1), stride=2, bias=True)
        yield draft(_IMAGE, (5, 4, 1, 1, 1), padding=1, bias=True)
        yield draft(_IMAGE, _KERNEL, stride=(3, 4, 5), padding=(2, 4, 3), bias=True)
        yield draft((1, 3, 2, 2, 2), (2, 3, 5, 5, 5), padding=2)
        yield draft((0, *_IMAGE[1:]), _KERNEL)
        yield draft((1, 3, 1, 35, 35), (8, 3, 1, 7, 7), stride=2, padding=(0, 3, 3))
        # Libraries switch to Winograd's method, often in lower precision, for many channels of 3x3.
        yield draft((1, 16, 2, 8, 8), (16, 16, 3, 3, 3), padding=1, bias=True)
        yield draft((1, 64, 1, 8, 8), (64, 64, 1, 3, 3), "sparse*ordinary", padding=flat)
        yield draft((9, 3, 3, 6, 6), (4, 3, 3, 3, 3))
        yield draft((2, 64, 1, 16, 16), (64, 64, 1, 1, 1))
        yield draft((1, 1025, 1, 3, 3), (4, 1025, 1, 3, 3), "whole.1")
        yield draft((2, 64, 1, 12, 12), (32, 64, 1, 3, 3), "whole", padding=flat)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        draft = self.draft
        if not is_inexact(dtype):
            for pair in ("huge*ordinary", "binades", "offset*ordinary", "zeros*ordinary"):
                yield draft(_IMAGE, _KERNEL, pair, padding=(1, 2, 1))
                yield from deep([draft(_IMAGE, _GROUPED, pair, groups=2, bias=True)])
            return
        fills = "lone-nan*nonzero sprinkled.6*nonzero large small huge*ordinary subnormal*large"
        fills += " binades.12 offset*ordinary zeros*ordinary"
        fills += "" if is_complex(dtype) else " lone-inf*nonzero"
        for pair_of_fills in fills.split():
            yield draft(_IMAGE, _KERNEL, pair_of_fills, padding=(1, 2, 1))
            yield from deep([draft(_IMAGE, _GROUPED, pair_of_fills, groups=2, bias=True)])
        small = (x for x in self.values(dtype) if x.size < 2000)
        yield from deep(refilled(x, input="sprinkled.6", weight="nonzero") for x in small)
        # A NaN between the taps of a dilated or strided kernel must not reach the result.
        yield draft(_IMAGE, _KERNEL, "sprinkled.5*nonzero", dilation=(2, 2, 3))
        yield draft(_IMAGE[1:], _KERNEL, "sprinkled.5*nonzero", stride=(3, 4, 5))
        yield draft(_IMAGE, _KERNEL, "sparse*lone-nan")
        yield refilled(draft(_TINY, _TINY_KERNEL, bias=True), bias="lone-nan")
        yield draft((1, 1025, 1, 3, 3), (4, 1025, 1, 3, 3), "constant.10*constant.1")

    def layout(self, dtype: DType) -> Iterator[Draft]:
        image = (2, 4, 2, 9, 11)
        others = [self.draft(image, (4, 1, 2, 3, 3), groups=4), self.draft(image, (5, 4, 1, 1, 1))]
        return laid_out(
            dtype, self.draft(image, _KERNEL, bias=True, padding=(0, 2, 1)), *deep(others)
        )

    def invalid(self, dtype: DType) -> Iterator[Draft]:
        valid = self.draft(_TINY, _TINY_KERNEL)
        changes: list[dict[str, Any]] = [
            {"input": self.image((2, 5, 3, 4, 4))},
            {"input": self.image((2, *_TINY))},
            {"weight": self.image(_TINY_KERNEL[1:])},
            {"bias": Tensor((4,))},
            *({"stride": 0}, {"stride": (1,) * 4}, {"padding": -1}, {"groups": 0}, {"groups": 3}),
            *self.own_mistakes(),
        ]
        return (replace(valid, arguments={**valid.arguments, **change}) for change in changes)

    def own_mistakes(self) -> list[dict[str, Any]]:
        return [{"dilation": 2}, {"padding": "full"}, {"padding": "same", "stride": 2}]


class TransposedConvolutions(Convolutions):
    def stored(self, kernel: Shape, groups: int) -> Shape:
        filters, depth, *window = kernel
        return depth * groups, filters // groups, *window

    def own_values(self) -> Iterator[Draft]:
        draft = self.draft
        yield draft(_TINY, _TINY_KERNEL, stride=(2, 2, 3), output_padding=(0, 1, 2), bias=True)
        yield draft(_TINY, _TINY_KERNEL, stride=2, padding=1, output_padding=(1, 0, 1))
        yield draft(_TINY, _TINY_KERNEL, dilation=(2, 3, 2), output_padding=(1, 2, 0), padding=1)
        yield draft(_IMAGE, _GROUPED, groups=2, stride=2, dilation=2, output_padding=1, bias=True)
        # The usual ways to double an image.
        for size, padding, more in ((2, 0, 0), (3, 1, 1), (4, 1, 0)):
            image, kernel = (1, 16, 2, 5, 6), (8, 16, size, size, size)
            yield from deep([draft(image, kernel, stride=2, padding=padding, output_padding=more)])

    def own_mistakes(self) -> list[dict[str, Any]]:
        return [{"output_padding": 1}, {"output_padding": -1}, {"padding": 4}]
