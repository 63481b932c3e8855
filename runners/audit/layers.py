"""Layers of networks, written around the steps that a kernel may take otherwise."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.families.attention import heads_of
from opmatrix.opdb.families.norm import affine
from opmatrix.opdb.families.recurrent import NETWORKS, Network, Step
from opmatrix.runners.audit.mutants import Kernel, Site, only_if
from opmatrix.runners.audit.summation import Total, whole

# From rows, the mean of each and its mean squared deviation.
Moments = Callable[[Array], tuple[Array, Array]]

BY_CHANNEL = "batch_norm instance_norm group_norm"
CENTRING = f"{BY_CHANNEL} native_layer_norm"
ATTENTION = "family:attention"


def two_passes(rows: Array, total: Total = whole) -> tuple[Array, Array]:
    mean = total(rows) / rows.shape[-1]
    return mean, total((rows - mean) ** 2) / rows.shape[-1]


def mean_square(rows: Array, total: Total = whole) -> tuple[Array, Array]:
    """The moments of `rms_norm`, which takes the mean for zero."""
    return np.zeros_like(rows[:, :1]), total(rows**2) / rows.shape[-1]


def measures(site: Site) -> bool:
    return bool(site.wide.get("training", site.wide.get("use_input_stats", True)))


def eps_of(site: Site) -> float:
    return float(site.wide["eps"])


def _statistics(site: Site, input: Array, moments: Moments) -> tuple[list[Array], int]:
    """The moments in a shape that broadcasts to the input, and the length of a row."""
    arguments, ones = site.wide, [1] * (input.ndim - 2)
    if site.name == "batch_norm":
        rows = input.swapaxes(0, 1).reshape(input.shape[1], -1)
        return [x.reshape(1, -1, *ones) for x in moments(rows)], rows.shape[1]
    if "normalized_shape" in arguments:
        rank = len(arguments["normalized_shape"])
        rows = input.reshape(-1, math.prod(input.shape[-rank:]))
        return [x.reshape(*input.shape[:-rank], *[1] * rank) for x in moments(rows)], rows.shape[1]
    batch, channels = input.shape[:2]
    groups = arguments.get("num_groups", channels)
    rows = input.reshape(batch * groups, -1)
    found = (x.repeat(channels // groups).reshape(batch, channels, *ones) for x in moments(rows))
    return list(found), rows.shape[1]


def _inverse_spread(variance: Array, eps: float) -> Array:
    return np.asarray(1 / np.sqrt(variance + eps))


def normalising(
    moments: Moments = two_passes,
    inverse_spread: Callable[[Array, float], Array] = _inverse_spread,
    working: bool = True,
    folded: bool = False,
) -> Kernel:
    """A kernel for CENTRING and `rms_norm`. `folded` makes one product and one sum of each."""

    def kernel(site: Site) -> Any:
        arguments = site.working if working else site.wide
        input = arguments["input"]
        only_if(input.size)
        names = ("weight", "bias", "running_mean", "running_var")
        weight, bias, *running = (arguments.get(name) for name in names)

        def spread_out(x: Any) -> Any:
            by_channel = x is not None and "normalized_shape" not in arguments
            return x.reshape(-1, *[1] * (input.ndim - 2)) if by_channel else x

        given = ([spread_out(x) for x in running], 0)
        (mean, variance), count = _statistics(site, input, moments) if measures(site) else given
        scale = inverse_spread(variance, eps_of(site))
        if folded:
            factor = affine(scale, spread_out(weight), None)
            result = input * factor + affine(-mean, factor, spread_out(bias))
        else:
            result = affine((input - mean) * scale, spread_out(weight), spread_out(bias))
        if site.name == "native_layer_norm":
            return result, mean, scale
        if len(site.right) == 1:
            return result
        share, seen = arguments["momentum"], (mean, variance * (count / (count - 1)))
        pairs = zip(running, seen, strict=True)
        return result, *((1 - share) * old + share * new.mean(0).reshape(-1) for old, new in pairs)

    return kernel


def scores_and_values(site: Site, working: bool = True, **changes: Any) -> tuple[Array, Array]:
    """A hidden key's score is minus infinity."""
    only_if(site.right[0].size and not site.wide["dropout_p"] and site.wide["key"].shape[-2])
    heads = heads_of(**(site.working if working else site.wide) | changes)
    return heads.scores, heads.value


def online(
    scores: Array,
    value: Array,
    tile: int,
    rescales: bool = True,
    guarded: bool = True,
    stored: Callable[[Array], Array] = lambda weights: weights,
) -> Array:
    """Flash attention's softmax. Unless `guarded`, it shifts by a maximum of minus infinity."""
    peak = np.full_like(scores[..., :1], -np.inf)
    total: Any = 0
    result: Any = 0
    for start in range(0, scores.shape[-1], tile):
        block = scores[..., start : start + tile]
        higher = np.maximum(peak, block.max(-1, keepdims=True))
        shift = np.where(np.isneginf(higher) & guarded, 0, higher)
        weights, decay = np.exp(block - shift), np.exp(peak - shift)
        total, peak = total * decay + whole(weights), higher
        result = result * decay if rescales else result
        result = result + stored(weights) @ value[..., start : start + tile, :]
    return np.asarray(result * (1 / np.where(total == 0, 1, total)))


def with_step(site: Site, step: Step, arguments: dict[str, Any]) -> Any:
    """A recurrent network with another cell."""
    usual, (input, hx, *rest) = NETWORKS[site.name], arguments.values()
    network = Network(usual.gates, usual.states, step)
    return network.run(input, hx if isinstance(hx, list) else [hx], *rest)
