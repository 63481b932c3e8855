"""Pooling and its inverse, in any number of dimensions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.dtypes import FLOATS, INT64, REAL_NUMBERS, Array, Shape, is_inexact
from opmatrix.opdb.families import pool_cases
from opmatrix.opdb.families.windows import (
    Sizes,
    Slide,
    Stretch,
    Travel,
    extent,
    flattened,
    members,
    per_axis,
    slide,
    unfold,
)
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import Sum, Writes
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import Rule
from opmatrix.opdb.rules.properties import WindowMaximum
from opmatrix.opdb.rules.written import Written


@dataclass(frozen=True)
class WindowSum:
    """The form of an average's sum."""

    travels: tuple[Travel, ...]

    @cached_property
    def indices(self) -> Array:
        return members(self.travels)

    def __call__(self, images: Array) -> Array:
        return np.asarray(self.terms(images).sum(-1))

    def terms(self, images: Array) -> Array:
        return unfold(images, self.indices)


class _Average(Sum):
    """That of integers is rounded toward zero."""

    def value(self) -> Array:
        if is_inexact(self.factors[0].dtype):
            return super().value()
        total = self.form(*self.factors)
        return np.asarray((total - np.fmod(total, np.asarray(self.divisor))) // self.divisor)


def slides(
    rank: int,
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    dilation: Sizes = 1,
    **rest: Any,
) -> tuple[Slide, ...]:
    stride = kernel_size if stride is None or stride in ((), []) else stride
    options = (per_axis(x, rank) for x in (kernel_size, stride, padding, padding, dilation))
    found = tuple(map(partial(slide, ceil_mode=ceil_mode), extent(input, rank), *options))
    if not input.shape[-rank - 1] or any(2 * x.padding > x.kernel for x in found):
        raise ValueError("pooling needs a channel, and padding of at most half the window")
    return found


def _members(rank: int, **arguments: Any) -> Array:
    return members(slides(rank, **arguments))


def _only_padding(rank: int, dilation: Sizes, **arguments: Any) -> Mask:
    """A dilated window can step over the whole input."""
    dilated = max(per_axis(dilation, rank)) > 1
    return dilated and np.asarray((_members(rank, dilation=dilation, **arguments) < 0).all(-1))


def _max_pool(rank: int) -> Callable[..., Any]:
    def max_pool(
        input: Array,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Array | tuple[Array, Array]:
        indices = members(slides(rank, input, kernel_size, stride, padding, ceil_mode, dilation))
        # Padding stands for another member of the same window, so that it never wins.
        indices = np.where(indices < 0, indices.max(-1, keepdims=True), indices)
        lowest = -np.inf if is_inexact(input.dtype) else np.iinfo(input.dtype).min
        windows = unfold(input, indices, lowest)
        maxima = np.asarray(windows.max(-1))
        if not return_indices:
            return maxima
        first = windows.argmax(-1, keepdims=True)
        chosen = np.take_along_axis(np.broadcast_to(indices, windows.shape), first, -1)
        return maxima, chosen[..., 0].astype(INT64)

    return max_pool


def _avg_pool(rank: int) -> Callable[..., Sum]:
    def avg_pool(
        input: Array,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Sum:
        travels = slides(rank, input, kernel_size, stride, padding, ceil_mode)
        if divisor_override == 0:
            raise ValueError("divisor_override must not be zero")
        if rank == 3 and any(x.kernel > x.size for x in travels):
            raise ValueError("in three dimensions the window must fit without its padding")
        form = WindowSum(travels)
        if count_include_pad:  # but never the overhang that `ceil_mode` adds past the padding
            counts = ((x.places < x.size + x.padding).sum(-1) for x in travels)
            counted = reduce(np.multiply.outer, counts)
        else:
            counted = (form.indices >= 0).sum(-1)
        return _Average(form, (input,), divisor=divisor_override or counted)

    return avg_pool


def avg_pool1d(
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Sum:
    return _avg_pool(1)(input, kernel_size, stride, padding, ceil_mode, count_include_pad)


def _total_wraps(rank: int, input: Array, **arguments: Any) -> Mask:
    if is_inexact(input.dtype):
        return False
    totals = WindowSum(slides(rank, input, **arguments))(np.abs(input.astype(float)))
    return np.asarray(totals >= 2.0**63)


def adaptive_average(input: Array, counts: Shape) -> Sum:
    rank = len(counts)
    # PyTorch takes a single output for a plain mean, of an input of any rank.
    sizes = input.shape[-rank:] if set(counts) == {1} else extent(input, rank)
    if min(counts) < 0 or len(sizes) != rank:
        raise ValueError("output_size must not be negative, nor longer than the input's shape")
    form = WindowSum(tuple(map(Stretch, sizes, counts)))
    return Sum(form, (input,), divisor=(form.indices >= 0).sum(-1))


def _adaptive_avg_pool(rank: int) -> Callable[..., Sum]:
    def adaptive_avg_pool(input: Array, output_size: int | Sequence[int | None]) -> Sum:
        if not isinstance(output_size, Sequence):
            return adaptive_average(input, per_axis(output_size, rank))
        if len(output_size) != rank or input.ndim <= rank:
            raise ValueError(f"output_size needs {rank} sizes, and the input more dimensions")
        sizes = zip(output_size, input.shape[-rank:], strict=True)
        counts = [size if count is None else count for count, size in sizes]
        return adaptive_average(input, per_axis(counts, rank))

    return adaptive_avg_pool


def unpooled_extent(
    rank: int,
    input: Array,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    output_size: Sequence[int] | None,
    **rest: Any,
) -> Shape:
    options = (kernel_size, kernel_size if stride is None else stride, padding)
    kernel, step, side = (np.array(per_axis(x, rank)) for x in options)
    sizes = (np.array(extent(input, rank)) - 1) * step + kernel - 2 * side
    if output_size is not None:
        wanted = np.array(output_size[2:] if len(output_size) == rank + 2 else output_size)
        if wanted.shape != (rank,) or (np.abs(wanted - sizes) >= step).any():
            raise ValueError("output_size must be less than a stride from the default size")
        sizes = wanted
    if sizes.min() < 0 or (rank == 3 and step.min() < 1):
        raise ValueError("the output's size must not be negative, and the stride must be positive")
    return tuple(sizes.tolist())


def _max_unpool(rank: int) -> Callable[..., Writes]:
    def max_unpool(
        input: Array,
        indices: Array,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Writes:
        sizes = unpooled_extent(rank, input, kernel_size, stride, padding, output_size)
        room, channels = math.prod(sizes), input.shape[:-rank]
        if indices.dtype != INT64 or indices.shape != input.shape or 0 in input.shape[1:]:
            raise ValueError("indices must be int64, in the shape of an input that has channels")
        if ((indices < 0) | (indices >= room)).any():
            raise ValueError("an index lies outside the output")
        starts = room * np.arange(math.prod(channels)).reshape(*channels, 1)
        places = starts + flattened(indices, rank)
        return Writes(np.zeros(channels + sizes, input.dtype), places.ravel(), input.ravel())

    return max_unpool


def _operator(
    name: str, cases: Any, reference: Any, rule: Rule, dtypes: Any, **options: Any
) -> Operator:
    name = f"nn.functional.{name}{cases.rank}d"
    return Operator(
        name, "pool", reference, rule, dtypes, cases.generators, invalid=cases.invalid, **options
    )


OPERATORS = (
    *(
        _operator(
            *("max_pool", pool_cases.Maxima(rank), _max_pool(rank)),
            *(WindowMaximum(partial(_members, rank)), dtypes),
            aliases=(f"max_pool{rank}d_with_indices",),
            undefined=partial(_only_padding, rank),
        )
        for rank, dtypes in ((1, FLOATS), (2, REAL_NUMBERS), (3, REAL_NUMBERS))
    ),
    *(
        _operator(
            *("avg_pool", pool_cases.Averages(rank), reference, Accumulated(), (INT64, *FLOATS)),
            undefined=partial(_total_wraps, rank),
        )
        for rank, reference in ((1, avg_pool1d), (2, _avg_pool(2)), (3, _avg_pool(3)))
    ),
    *(
        _operator(name, cases(rank), reference(rank), rule, FLOATS)
        for name, cases, reference, rule in (
            ("adaptive_avg_pool", pool_cases.AdaptiveAverages, _adaptive_avg_pool, Accumulated()),
            ("max_unpool", pool_cases.Unpooling, _max_unpool, Written()),
        )
        for rank in (2, 3)
    ),
)
