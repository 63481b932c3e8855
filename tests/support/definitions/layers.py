"""Convolution, pooling and normalisation."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor as T
from support.exact_loops import _each, _inside, _mean, _tabulate


def _conv_transpose(
    rank, input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    """Each input spreads a copy of its filters over the output."""
    step, side, more, gap = (
        np.array(_each(x, rank)) for x in (stride, padding, output_padding, dilation)
    )
    (channels, filters, *kernel), batch = weight.shape, input.shape[: -rank - 1]
    last = (np.array(input.shape[-rank:]) - 1) * step + (np.array(kernel) - 1) * gap
    sizes = last + 1 - 2 * side + more
    result = _tabulate(
        (*batch, filters * groups, *sizes), lambda *at: 0 if bias is None else bias[at[-rank - 1]]
    )
    for at in np.ndindex(*input.shape):
        *image, channel = at[:-rank]
        first = channel // (channels // groups) * filters
        for out, *tap in np.ndindex(filters, *kernel):
            place = step * at[-rank:] + gap * tap - side
            if _inside(place, sizes):
                result[(*image, first + out, *place)] += input[at] * weight[(channel, out, *tap)]
    return result


def adaptive_avg_pool(rank, input, output_size):
    sizes = input.shape[-rank:]
    counts = [count or size for count, size in zip(_each(output_size, rank), sizes, strict=True)]

    def element(*at):
        window = (
            slice(math.floor(i * Fraction(size, count)), math.ceil((i + 1) * Fraction(size, count)))
            for i, size, count in zip(at[-rank:], sizes, counts, strict=True)
        )
        return _mean(list(input[(*at[:-rank], *window)].flat))

    return _tabulate((*input.shape[:-rank], *counts), element)


def _max_unpool(rank, input, indices, kernel_size, stride=None, padding=0, output_size=None):
    last = (np.array(input.shape[-rank:]) - 1) * (stride or kernel_size)
    sizes = output_size[-rank:] if output_size else tuple(last + kernel_size - padding - padding)
    result = np.full((*input.shape[:-rank], *sizes), mp.zero)
    for at in np.ndindex(*input.shape):
        result[at[:-rank] + np.unravel_index(int(indices[at]), sizes)] = input[at]
    return result


LOOPS = {
    f"nn.functional.{name}{rank}d": partial(definition, rank)
    for name, definition in (
        ("conv_transpose", _conv_transpose),
        ("adaptive_avg_pool", adaptive_avg_pool),
        ("max_unpool", _max_unpool),
    )
    for rank in (2, 3)
}

_LINE, _PLANE, _VOLUME = T((2, 2, 7)), T((2, 2, 3)), T((1, 2, 3, 3, 4))
_PADDED = {"kernel_size": 3, "stride": 2, "padding": 1}
_OVERHANGING = _PADDED | {"ceil_mode": True}
_LINES = [{"input": T((2, 8)), **_OVERHANGING}, {"input": _LINE, "kernel_size": 2}]
_VOLUMES = [
    {"input": _VOLUME, **_OVERHANGING},
    {"input": T((2, 3, 4, 5)), "kernel_size": (1, 3, 2), "stride": (2, 1, 3), "padding": (0, 1, 1)},
]
_CALLS = {
    "conv1d": [
        {"input": _LINE, "weight": T((3, 2, 3)), "bias": T((3,)), "stride": 2, "padding": 1},
        {"input": T((2, 7)), "weight": T((4, 1, 2)), "groups": 2, "padding": "same", "dilation": 3},
    ],
    "conv3d": [
        {"input": _VOLUME, "weight": T((2, 2, 1, 2, 3)), "bias": T((2,)), "stride": (2, 1, 3)},
        {"input": _VOLUME, "weight": T((2, 1, 2, 1, 2)), "groups": 2, "padding": (0, 1, 2)},
        {"input": _VOLUME, "weight": T((1, 2, 2, 2, 1)), "padding": "same", "dilation": (1, 3, 2)},
    ],
    "conv_transpose2d": [
        {"input": _PLANE, "weight": T((2, 2, 2, 2)), "bias": T((2,)), "stride": (1, 3)},
        {"input": T((2, 4, 2, 3)), "weight": T((4, 3, 3, 2)), "groups": 2, "padding": (1, 0)},
        {"input": _PLANE, "weight": T((2, 1, 2, 3)), "dilation": (3, 2), "output_padding": (2, 1)},
    ],
    "conv_transpose3d": [
        {"input": T((2, 2, 1, 2)), "weight": T((2, 1, 1, 3, 2)), "stride": (2, 1, 3)},
        {"input": T((1, 2, 2, 2, 2)), "weight": T((2, 2, 2, 2, 3)), "groups": 2, "bias": T((4,))}
        | {"stride": 2, "padding": (0, 1, 2), "output_padding": (1, 0, 1), "dilation": (1, 2, 1)},
    ],
    "max_pool1d": [*_LINES, _LINES[0] | {"dilation": 2}],
    "max_pool3d": [*_VOLUMES, _VOLUMES[1] | {"dilation": (1, 2, 3)}],
    "avg_pool1d": [*_LINES, _LINES[0] | {"count_include_pad": False}],
    "avg_pool3d": [
        *_VOLUMES,
        *(_VOLUMES[0] | own for own in ({"count_include_pad": False}, {"divisor_override": -5})),
    ],
    "adaptive_avg_pool2d": [
        {"input": T((2, 5, 7)), "output_size": size} for size in ((3, 4), 1, (None, 9))
    ],
    "adaptive_avg_pool3d": [{"input": _VOLUME, "output_size": size} for size in (2, (1, None, 5))],
    "max_unpool2d": [
        {"input": _PLANE, "indices": T(_PLANE.shape, "distinct.12"), **window}
        for window in ({"kernel_size": 2}, _PADDED | {"output_size": (4, 4)})
    ],
    "max_unpool3d": [
        {"input": _VOLUME, "indices": T(_VOLUME.shape, "distinct.72"), "kernel_size": (1, 2, 1)}
    ],
}
CALLS = {f"nn.functional.{name}": calls for name, calls in _CALLS.items()}
SAMPLES = {name: calls[-2:] for name, calls in CALLS.items()} | {
    "nn.functional.adaptive_avg_pool2d": [{"input": T((2, 4, 6)), "output_size": (None, 2)}],
    "nn.functional.adaptive_avg_pool3d": [{"input": _VOLUME, "output_size": (1, 3, 2)}],
}

DISAGREEMENTS = {
    f"nn.functional.{name}": {"(bfloat16[": "PyTorch accumulates in 16 bits."}
    for name in ("conv_transpose2d", "conv_transpose3d", "adaptive_avg_pool3d")
}
