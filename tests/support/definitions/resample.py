"""Resampling, as a weight for every pixel of an image that is continued past its border."""

from itertools import product

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor as T
from support.definitions.layers import adaptive_avg_pool
from support.exact_loops import _each, _tabulate


def _keys(x, a):
    return mp.polyval([a + 2, -a - 3, 0, 1] if x < 1 else [a, -5 * a, 8 * a, -4 * a], x)


def _weights(mode, centre, width=1, a=-0.75):
    """By pixel, for those that have any."""
    support, weigh = {
        "bicubic": (2, lambda x: _keys(x, mp.mpf(a))),
        "lanczos": (3, lambda x: mp.sincpi(x) * mp.sincpi(x / 3)),
    }.get(mode, (1, lambda x: 1 - x))
    near = range(int(centre - support * width) - 1, int(centre + support * width) + 2)
    distances = {pixel: abs(pixel - centre) / width for pixel in near}
    return [(pixel, weigh(x)) for pixel, x in distances.items() if x < support]


def _blend(image, weights):
    """`weights` lists pixels and their weights for each axis."""
    return mp.fsum(
        image[tuple(pixel for pixel, _ in taps)] * mp.fprod(weight for _, weight in taps)
        for taps in product(*weights)
    )


def _interpolate(
    input,
    size=None,
    scale_factor=None,
    mode="nearest",
    align_corners=False,
    recompute_scale_factor=False,
    antialias=False,
):
    sizes = input.shape[2:]
    factors = _each(scale_factor, len(sizes))
    counts = _each(size or np.multiply(sizes, factors).astype(int), len(sizes))
    if mode == "area":
        return adaptive_avg_pool(len(sizes), input, counts)

    def weights(axis, at):
        old, new = sizes[axis], counts[axis]
        old_part, new_part = (old, new) if size or recompute_scale_factor else (1, factors[axis])
        if align_corners:
            old_part, new_part = (old - 1, new - 1) if new > 1 else (0, 1)
        corner, middle = (mp.mpf(x) * old_part / new_part for x in (at, at + 0.5))
        if mode.startswith("nearest"):
            return [(int(corner if mode == "nearest" else middle), 1)]
        if not antialias:
            found = _weights(mode, corner if align_corners else middle - 0.5)
            return [(min(max(pixel, 0), old - 1), weight) for pixel, weight in found]
        found = _weights(mode, middle - 0.5, max(mp.mpf(old_part) / new_part, 1), a=-0.5)
        inside = {pixel: weight for pixel, weight in found if 0 <= pixel < old}
        return [(pixel, weight / mp.fsum(inside.values())) for pixel, weight in inside.items()]

    tables = [[weights(axis, at) for at in range(new)] for axis, new in enumerate(counts)]
    return _tabulate(
        (*input.shape[:2], *counts),
        lambda n, c, *at: _blend(input[n, c], map(list.__getitem__, tables, at)),
    )


def _grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=False):
    def weights(x, size):
        low, high = (0, size - 1) if align_corners else (-0.5, size - 0.5)
        centre = low + (x + 1) / 2 * (high - low)
        if padding_mode != "reflection":  # all that lies so far out is alike
            centre = min(max(centre, -9), size + 9)
        found = [(int(mp.nint(centre)), 1)] if mode == "nearest" else _weights(mode, centre)
        for pixel, weight in found:
            while padding_mode == "reflection" and not low <= pixel <= high:
                pixel = int(2 * (low if pixel < low else high)) - pixel
            if padding_mode != "zeros" or 0 <= pixel < size:
                yield min(max(pixel, 0), size - 1), weight

    return _tabulate(
        (*input.shape[:2], *grid.shape[1:-1]),
        lambda n, c, *at: _blend(input[n, c], map(weights, grid[(n, *at)][::-1], input.shape[2:])),
    )


LOOPS = {"nn.functional.interpolate": _interpolate, "nn.functional.grid_sample": _grid_sample}

_LINE, _IMAGE, _VOLUME = T((2, 1, 7)), T((1, 2, 5, 3)), T((1, 1, 2, 3, 4))
_RESIZINGS = [
    {"input": _IMAGE, "size": (3, 5), "mode": "bicubic"},
    {"input": _LINE, "scale_factor": 1.7, "mode": "linear", "recompute_scale_factor": True},
    {"input": _VOLUME, "size": (3, 2, 5), "mode": "trilinear"},
    {"input": _IMAGE, "scale_factor": (3.0, 2.0), "mode": "nearest-exact"},
    *(
        {"input": _IMAGE, "size": (2, 4), "mode": mode, "antialias": True}
        for mode in ("bilinear", "bicubic", "lanczos")
    ),
]
_OTHER_RESIZINGS = [
    {"input": _VOLUME, "scale_factor": (1.5, 0.7, 1.7)},
    {"input": _LINE, "size": 21},
    {"input": _LINE, "scale_factor": 0.6, "mode": "area"},
    {"input": _IMAGE, "scale_factor": (0.7, 1.7), "mode": "bilinear"},
    {"input": _IMAGE, "size": (1, 4), "mode": "bicubic", "align_corners": True},
    {"input": _IMAGE, "size": (3, 4), "mode": "bilinear", "align_corners": True, "antialias": True},
]
_POINTS = {"input": T((2, 1, 3, 4)), "grid": T((2, 2, 3, 2), "ordinary.1")}
_SAMPLINGS = [
    {"input": T((2, 1, 2, 3, 4)), "grid": T((2, 1, 2, 3, 3))},
    _POINTS | {"mode": "nearest", "padding_mode": "border", "align_corners": True},
    *(_POINTS | {"padding_mode": "reflection", "align_corners": x} for x in (False, True)),
]
_CUBIC_SAMPLINGS = [
    _POINTS | {"mode": "bicubic", "padding_mode": padding, "align_corners": corners}
    for padding, corners in product(("zeros", "border", "reflection"), (False, True))
]
CALLS = {
    "nn.functional.interpolate": _RESIZINGS + _OTHER_RESIZINGS,
    "nn.functional.grid_sample": _SAMPLINGS + _CUBIC_SAMPLINGS,
}
SAMPLES = {"nn.functional.interpolate": _RESIZINGS, "nn.functional.grid_sample": _SAMPLINGS}
DISAGREEMENTS = {
    "nn.functional.interpolate": {
        "like a 16-bit accumulator": "In three dimensions, PyTorch sums `area` in 16 bits.",
        "no reference for mode='inter-area'": "opmatrix lacks this mode.",
    }
}
