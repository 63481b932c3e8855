"""Convolution, pooling, resampling, normalisation, attention and recurrent networks."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.derivatives.differenced import Linear, Smooth
from opmatrix.opdb.derivatives.method import Method, stage_of
from opmatrix.opdb.derivatives.point import largest
from opmatrix.opdb.derivatives.structures import first_result
from opmatrix.opdb.derivatives.tables import each
from opmatrix.opdb.derivatives.tables.general import HINGED, MOVED, ORDERED, SMOOTH, SUMMED, WRITTEN
from opmatrix.opdb.drafts import Draft
from opmatrix.opdb.dtypes import FLOAT32, Array, DType
from opmatrix.opdb.families.grid_sample import Sampling
from opmatrix.opdb.families.interpolate import NEAREST, Resizing
from opmatrix.opdb.families.norm_channels import RUNNING
from opmatrix.opdb.formats import format_of
from opmatrix.opdb.problem import Problem


def _extent(*results: Any, input: Array, **others: Any) -> int:
    return int(max(input.shape[2:]))


def _either_pixel(problem: Problem) -> tuple[str, ...]:
    """Where kernels may differ in which pixels they read."""
    resizing, unit = Resizing(**problem.arguments), format_of(FLOAT32).unit
    unsure = list(resizing.axes(shortcut=False)) != list(resizing.axes(shortcut=True))
    for axis in resizing.axes() if resizing.mode in NEAREST else ():
        places = axis.coordinates(NEAREST[resizing.mode])
        unsure |= bool((np.abs(places - np.rint(places)) < axis.doubt(places, unit)).any())
    return ("input",) * unsure


def _either_point(problem: Problem) -> tuple[str, ...]:
    sampling, fmt = Sampling(**problem.arguments), stage_of(problem)
    if np.any(sampling.lost(fmt)):
        return "input", "grid"
    located = (sampling.located(axis, fmt.unit) for axis in range(sampling.rank))
    halfway = any((np.abs(place % 1 - 0.5) <= doubt).any() for place, doubt in located)
    return ("input",) * (halfway and sampling.mode == "nearest")


def _statistics(input: Array, eps: float, **others: Any) -> tuple[Any, Any]:
    """The means and the spreads that a call normalises by."""
    if not others.get("training", others.get("use_input_stats", True)):
        return others["running_mean"], np.sqrt(others["running_var"] + eps)
    if "normalized_shape" in others:
        along = tuple(range(-np.size(others["normalized_shape"]), 0))
    elif "num_groups" in others:
        input, along = input.reshape(len(input), others["num_groups"], -1), (2,)
    else:
        along = (*[0] * ("training" in others), *range(2, input.ndim))
    return input.mean(along), np.sqrt(input.var(along) + eps)


def _inverse_spread(results: Any, weight: Any, **others: Any) -> Any:
    """A normalisation's terms, which cancel wholly in a row of two."""
    if not results[0].size:
        return 0
    return largest(1 if weight is None else weight) * largest(1 / _statistics(**others)[1])


def _offset(results: Any, **arguments: Any) -> Any:
    """A rounded mean shifts every normalised value, which no slope of `weight` curves to tell."""
    return np.divide(*_statistics(**arguments)) if results[0].size else 0


def _inverse_size(results: Any, input: Array, weight: Any, **others: Any) -> Any:
    """They cancel wholly in a row of one."""
    return np.where(input == 0, 0, results[0] / input)


def _score_terms(results: Any, query: Array, key: Array, value: Array, **others: Any) -> Any:
    """A saturated softmax leaves the difference of two rounded products with `value`."""
    scale = others["scale"] or max(query.shape[-1], 1) ** -0.5
    return abs(scale) * largest(value) * max(largest(query), largest(key)) / 2


def _dropping(problem: Problem) -> tuple[str, ...]:
    arguments = problem.arguments
    chance = arguments.get("dropout_p") or (arguments.get("train") and arguments["dropout"])
    return tuple(arguments) if chance and chance < 1 else ()


def _also_dropping_all(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    first, *others = drafts
    yield from (first, replace(first, arguments={**first.arguments, "dropout_p": 1.0}), *others)


_NORMALISED = Smooth(terms=_inverse_spread, gain=_offset, observed=first_result)

METHODS: dict[str, Method] = {
    **each(SUMMED, "conv1d conv2d conv3d conv_transpose2d conv_transpose3d"),
    **each(MOVED, "avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool2d adaptive_avg_pool3d"),
    **each(ORDERED, "max_pool1d max_pool2d max_pool3d"),
    **each(WRITTEN, "max_unpool2d max_unpool3d"),
    "interpolate": Linear(in_place=True, reach=_extent, undefined=_either_pixel),
    "grid_sample": Smooth(hinged=True, gain=_extent, undefined=_either_point),
    **each(_NORMALISED, "layer_norm native_layer_norm group_norm"),
    **each(replace(_NORMALISED, constant=RUNNING), "batch_norm instance_norm"),
    "rms_norm": replace(SMOOTH, terms=_inverse_size),
    "renorm": HINGED,
    "scaled_dot_product_attention": Smooth(
        terms=_score_terms, undefined=_dropping, cases=_also_dropping_all
    ),
    **each(Smooth(undefined=_dropping, most_quick=3), "gru lstm"),
}
