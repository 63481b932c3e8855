"""The geometry that `window.wgsl` takes. A sequence is an image of one row."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opmatrix.opdb.dtypes import Shape
from opmatrix.runners.backends.vulkan.tensors import Tensor, expect

Sizes = int | Sequence[int]


def for_each(rank: int, sizes: Sizes) -> Shape:
    listed = tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)
    expect(len(listed) in (1, rank), f"{sizes} is neither one number nor {rank}")
    return listed if len(listed) == rank else listed * rank


def plane(input: Tensor, rank: int) -> Shape:
    expect(input.ndim - rank in (1, 2), f"input needs {rank + 1} or {rank + 2} dimensions")
    expect(all(input.shape[-rank:]), "an image cannot be empty")
    return input.shape[-rank:]


@dataclass(frozen=True)
class Window:
    kernel: Shape
    stride: Shape
    dilation: Shape
    before: Shape  # the padding

    def __post_init__(self) -> None:
        positive = min(*self.kernel, *self.stride, *self.dilation) > 0
        expect(positive, "the kernel's size, the stride and the dilation must be positive")
        expect(min(self.before) >= 0, "the padding cannot be negative")

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def spans(self) -> Shape:
        return tuple(gap * (n - 1) + 1 for n, gap in zip(self.kernel, self.dilation, strict=True))

    def stops(self, sizes: Shape, ceil_mode: bool = False) -> Shape:
        """With `ceil_mode` the last may hang over, if it starts before the far padding."""
        counts = []
        for size, span, stride, side in zip(
            sizes, self.spans, self.stride, self.before, strict=True
        ):
            whole, rest = divmod(size + 2 * side - span, stride)
            last = whole + (ceil_mode and rest > 0)
            counts.append(last + (not ceil_mode or last * stride < size + side))
        return tuple(counts)

    def numbers(self, sizes: Shape, counts: Shape) -> dict[str, Any]:
        expect(min(counts) > 0, f"the window does not fit an image of {sizes}")
        named = {"size": sizes, "count": counts, **vars(self)}
        return {name: (int(name != "before"), *pair)[-2:] for name, pair in named.items()}
