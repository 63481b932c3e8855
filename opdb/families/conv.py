"""Convolutions, plain and transposed, in any number of dimensions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.dtypes import INEXACT, INT64, Array
from opmatrix.opdb.families.conv_cases import Convolutions, TransposedConvolutions
from opmatrix.opdb.families.windows import (
    Sizes,
    Slide,
    TransposedSlide,
    extent,
    members,
    per_axis,
    slide,
    unfold,
)
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.accumulated import Accumulated


@dataclass(frozen=True)
class Correlation:
    """The form of a convolution's sum. Kernels are (filters, channels of a group, *window)."""

    travels: tuple[Slide, ...]
    groups: int

    @cached_property
    def _indices(self) -> Array:
        return np.moveaxis(members(self.travels), -1, 0)

    def _matrices(self, images: Array, kernels: Array) -> tuple[Array, Array, tuple[int, ...]]:
        """For each group, a row for each filter and a column for each place of the window."""
        batch, counts = images.shape[: -len(self.travels) - 1], self._indices.shape[1:]
        depth = math.prod(kernels.shape[1:])
        columns = unfold(images, self._indices).reshape(
            *batch, self.groups, depth, math.prod(counts)
        )
        rows = kernels.reshape(self.groups, len(kernels) // self.groups, depth)
        return rows, columns, (*batch, len(kernels), *counts)

    def __call__(self, images: Array, kernels: Array) -> Array:
        rows, columns, shape = self._matrices(images, kernels)
        return np.asarray(rows @ columns).reshape(shape)

    def terms(self, images: Array, kernels: Array) -> Array:
        """Each output's products, along a last dimension."""
        rows, columns, shape = self._matrices(images, kernels)
        products = rows[..., None, :] * columns.mT[..., None, :, :]
        return np.asarray(products).reshape(*shape, rows.shape[-1])


def _correlated(form: Correlation, input: Array, weight: Array, bias: Array | None) -> Sum:
    rank, (filters, depth) = len(form.travels), weight.shape[:2]
    if form.groups < 1 or input.shape[-rank - 1] != depth * form.groups or filters % form.groups:
        raise ValueError("the channels of input and weight do not match the groups")
    if not filters or (bias is not None and bias.shape != (filters,)):
        raise ValueError("there must be an output channel, and one element of bias for each")
    if not depth:  # PyTorch then gives no channels either
        return Sum(form, (input, weight[:0]))
    addend = None if bias is None else bias.reshape(-1, *[1] * rank)
    return Sum(form, (input, weight), addend=addend)


def _sides(padding: Sizes | str, kernel: Sizes, dilation: Sizes, rank: int) -> tuple[Any, Any]:
    """The padding before and after each dimension."""
    if padding == "same":
        reach = np.multiply(per_axis(dilation, rank), np.subtract(kernel, 1))
        return (reach // 2).tolist(), (reach - reach // 2).tolist()
    if isinstance(padding, str) and padding != "valid":
        raise ValueError("padding is a number, `same` or `valid`")
    both = per_axis(0 if isinstance(padding, str) else padding, rank)
    return both, both


def _conv(rank: int) -> Callable[..., Sum]:
    def conv(
        input: Array,
        weight: Array,
        bias: Array | None = None,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Sum:
        kernel, steps = _window(weight, rank), per_axis(stride, rank)
        if padding == "same" and max(steps) > 1:
            raise ValueError("padding cannot be `same` with a stride")
        sides, gaps = _sides(padding, kernel, dilation, rank), per_axis(dilation, rank)
        travels = tuple(map(slide, extent(input, rank), kernel, steps, *sides, gaps))
        return _correlated(Correlation(travels, groups), input, weight, bias)

    return conv


def _window(weight: Array, rank: int) -> tuple[int, ...]:
    if weight.ndim != rank + 2:
        raise ValueError(f"weight needs {rank + 2} dimensions")
    return weight.shape[2:]


def _transposed_slide(
    size: int, kernel: int, stride: int, padding: int, dilation: int, output_padding: int
) -> Slide:
    if not 0 <= output_padding < max(stride, dilation):
        raise ValueError("output_padding must be below the stride or the dilation")
    count = (size - 1) * stride + dilation * (kernel - 1) + 1 - 2 * padding + output_padding
    return TransposedSlide(size, count, kernel, stride, padding, dilation)


def _conv_transpose(rank: int) -> Callable[..., Sum]:
    def conv_transpose(
        input: Array,
        weight: Array,
        bias: Array | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
    ) -> Sum:
        options = (per_axis(x, rank) for x in (stride, padding, dilation, output_padding))
        travels = map(_transposed_slide, extent(input, rank), _window(weight, rank), *options)
        form = Correlation(tuple(travels), groups)
        return _correlated(form, input, _by_filter(weight, groups), bias)

    return conv_transpose


def _by_filter(weight: Array, groups: int) -> Array:
    """A transposed convolution's weight is (channels, filters of a group, *window)."""
    if groups < 1 or len(weight) % groups:
        raise ValueError("the channels of weight do not match the groups")
    depth, filters, *window = len(weight) // groups, *weight.shape[1:]
    grouped = weight.reshape(groups, depth, filters, *window)
    return grouped.swapaxes(1, 2).reshape(groups * filters, depth, *window)


def _wild_filters(weight: Array) -> Mask:
    wild = ~np.isfinite(weight).all(tuple(range(1, weight.ndim)), keepdims=True)
    return np.asarray(wild)[:, 0] if weight.size else False


def _padding_meets_infinity(weight: Array, padding: Sizes | str, **rest: Any) -> Mask:
    """Multiplying the padding gives NaN, and skipping it does not."""
    padded = padding == "same" if isinstance(padding, str) else bool(np.any(padding))
    return padded and _wild_filters(weight)


def _gaps_meet_infinity(weight: Array, groups: int, **rest: Any) -> Mask:
    """The same for the zeros around and between the inputs, which a kernel may write out."""
    return _wild_filters(_by_filter(weight, groups))


_operator = partial(Operator, family="conv", rule=Accumulated(), dtypes=(INT64, *INEXACT))

OPERATORS = tuple(
    _operator(
        f"nn.functional.{name}{rank}d",
        reference=reference(rank),
        generators=cases(rank).generators,
        invalid=cases(rank).invalid,
        undefined=undefined,
    )
    for name, ranks, reference, cases, undefined in (
        ("conv", (1, 2, 3), _conv, Convolutions, _padding_meets_infinity),
        ("conv_transpose", (2, 3), _conv_transpose, TransposedConvolutions, _gaps_meet_infinity),
    )
    for rank in ranks
)
