"""Normalisation with a weight and a bias for each channel: by batch, by instance and by group."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, deep, laid_out, quick, refilled
from opmatrix.opdb.dtypes import FLOATS, Array, DType, Shape
from opmatrix.opdb.families.autocast import Layer
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.norm import affine, moments
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.layouts import CONTIGUOUS
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Arguments, Generator, Operand
from opmatrix.opdb.rules.bounded import Bounded
from opmatrix.opdb.rules.moments import WithMoments
from opmatrix.opdb.rules.propagated import constant, value_of

RUNNING = ("running_mean", "running_var")
_ABSENT: Variant = dict.fromkeys(RUNNING)
_IMAGE: Shape = (2, 6, 3, 4)
_LONE = ("lone-nan", "lone-inf", "lone-minus-inf")


def _per_channel(input: Any, *vectors: Any) -> list[Any]:
    if input.ndim < 2 or any(x is not None and x.shape != input.shape[1:2] for x in vectors):
        raise ValueError("input must be (N, C, ...), and each other tensor a vector of C elements")
    shape = (input.shape[1], *[1] * (input.ndim - 2))
    return [x if x is None else x.reshape(shape) for x in vectors]


def _by_running_statistics(input: Any, vectors: Sequence[Any], eps: float) -> Any:
    mean, variance, weight, bias = _per_channel(input, *vectors)
    if mean is None or variance is None:
        raise ValueError("running_mean and running_var are needed outside training")
    return affine((input - mean) / np.sqrt(variance + eps), weight, bias)


def _by_own_statistics(
    input: Any, along: tuple[int, ...], vectors: Sequence[Any], momentum: float, eps: float
) -> Any:
    *_, weight, bias = _per_channel(input, *vectors)
    running, count = vectors[:2], math.prod(input.shape[axis] for axis in along)
    if count == 1:
        raise ValueError("a variance needs more than one value")
    if (running[0] is None) != (running[1] is None):
        raise ValueError("give both running_mean and running_var, or neither")
    mean, centred, variance = moments(input, along)
    result = affine(centred / np.sqrt(variance + eps), weight, bias)
    if running[0] is None:
        return result
    if not input.size:
        return result, *running

    def updated(old: Any, new: Any) -> Any:
        share = constant(momentum, old)
        new = new if new.shape[0] == 1 else new.sum(0) / new.shape[0]
        return (1 - share) * old + share * new.reshape(old.shape)

    unbiased = variance * (input.dtype.type(count) / (count - 1))
    return result, updated(running[0], mean), updated(running[1], unbiased)


def batch_norm(
    input: Any,
    running_mean: Operand,
    running_var: Operand,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if eps < 0 or (training and eps == 0):
        raise ValueError("eps must not be negative, nor zero in training")
    vectors = (running_mean, running_var, weight, bias)
    if not input.size:  # PyTorch then checks no shape
        recorded = training and running_mean is not None and running_var is not None
        return (input, running_mean, running_var) if recorded else input
    if not training:
        return _by_running_statistics(input, vectors, eps)
    return _by_own_statistics(input, (0, *range(2, input.ndim)), vectors, momentum, eps)


def instance_norm(
    input: Any,
    running_mean: Operand = None,
    running_var: Operand = None,
    weight: Any = None,
    bias: Any = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    vectors = (running_mean, running_var, weight, bias)
    if not use_input_stats:
        return _by_running_statistics(input, vectors, eps)
    return _by_own_statistics(input, tuple(range(2, input.ndim)), vectors, momentum, eps)


def _in_groups(input: Any, count: int) -> Any:
    return input.reshape(input.shape[0], count, math.prod(input.shape[1:]) // count)


def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    weight, bias = _per_channel(input, weight, bias)
    if num_groups < 1 or input.shape[1] % num_groups:
        raise ValueError("num_groups must be positive, and divide the number of channels")
    if input.size == num_groups:
        raise ValueError("a variance needs more than one value")
    _, centred, variance = moments(_in_groups(input, num_groups), (2,))
    return affine((centred / np.sqrt(variance + eps)).reshape(input.shape), weight, bias)


def _measures(arguments: Arguments) -> bool:
    """Whether the statistics are the input's own."""
    return bool(arguments.get("training", arguments.get("use_input_stats")))


def _running(arguments: Arguments) -> tuple[str, ...]:
    given = all(arguments[name] is not None for name in RUNNING)
    return RUNNING if given and _measures(arguments) else ()


def _statistics_used(arguments: Arguments) -> list[Any]:
    """The mean and the variance that a call normalises by, for each channel."""
    input = arguments["input"]
    if "num_groups" in arguments:
        count, (batch, channels, *rest) = arguments["num_groups"], input.shape
        mean, _, variance = moments(_in_groups(value_of(input), count), (2,))
        shape = (batch, channels, *[1] * len(rest))
        found = [x.repeat(channels // count, 1).reshape(shape) for x in (mean, variance)]
    elif _measures(arguments):
        along = (*[0] * ("training" in arguments), *range(2, input.ndim))
        found = list(moments(value_of(input), along)[::2])
    else:
        return _per_channel(input, *(arguments[name] for name in RUNNING))
    return [Bounded.given(x, input.problem) for x in found]


def _folded(**arguments: Any) -> Any:
    """One product and one sum for each element, which cancel where the mean is far from zero.

    The errors of the statistics are left to the reference's formula, since here both terms
    share them.
    """
    input = arguments["input"]
    if not input.size:
        return input
    mean, variance = _statistics_used(arguments)
    weight, bias = _per_channel(input, arguments["weight"], arguments["bias"])
    scale = affine(1 / np.sqrt(variance + arguments["eps"]), weight, None)
    return input * scale + affine(-mean, scale, bias)


def _unscalable(input: Array, weight: Any, eps: float, **others: Any) -> Mask:
    """An infinite scale or shift gives infinity or NaN by the order of the steps. An empty batch
    has no mean to record."""
    if not input.size:
        return not len(input) and "use_input_stats" in others
    wild = np.zeros(input.shape[1], bool) if weight is None else np.isinf(weight)
    if "num_groups" in others or _measures(others):
        return bool(wild.any())
    wild = wild | (others["running_var"] + eps == 0) | np.isinf(others["running_mean"])
    return np.asarray(_per_channel(input, wild)[0])


def _affine(channels: int) -> Variant:
    return {"weight": Tensor((channels,), "nonzero"), "bias": Tensor((channels,))}


def _statistics(channels: int) -> Variant:
    return {"running_mean": Tensor((channels,)), "running_var": Tensor((channels,), "positive")}


@dataclass(frozen=True)
class _Channels:
    """`modes(shape)` gives each way to normalise an input, the one by its own statistics first."""

    modes: Callable[[Shape], list[Variant]]
    least_rank: int = 2
    defaults: Variant = field(default_factory=dict)

    @property
    def generators(self) -> dict[Check, Generator]:
        return {"values": self.values, "extremes": self.extremes, "layout": self.layout}

    def _drafts(
        self, shapes: Sequence[Shape], fills: str, modes: int | None = 1, scaled: bool = False
    ) -> Iterator[Draft]:
        for shape, fill in product(shapes, fills.split()):
            if len(shape) >= self.least_rank:
                input = Tensor(shape, fill, len(shape) - 1 if shape[2:] else 0)
                for mode in self.modes(shape)[:modes]:
                    yield quick(input=input, **mode, **(_affine(shape[1]) if scaled else {}))

    def values(self, dtype: DType) -> Iterator[Draft]:
        drafts, vectors = self._drafts, _affine(_IMAGE[1])
        options = [{}, *({k: x} for k, x in vectors.items()), {"eps": 0.5, **vectors}]
        for draft, option in product(drafts([_IMAGE], "ordinary", None), options):
            yield quick(**draft.arguments, **option)
        for draft in drafts([_IMAGE], "ordinary"):
            for momentum in (0.75, 0.0, 1.0) if "running_mean" in draft.arguments else ():
                yield quick(**draft.arguments, momentum=momentum)
        # A variance near eps, where it matters how large eps is and where it is added.
        for draft in drafts([_IMAGE], "ordinary.-9", None):
            yield refilled(draft, running_mean="ordinary.-9", running_var="constant.0")
        shapes: list[Shape] = [(5, 6), (3, 4, 5), (2, 4, 2, 3, 2), (2, 1, 7), (2, 4, 0)]
        yield from drafts([*shapes, (2, 4, SHORT), (2, SHORT, 3)], "ordinary", None, True)
        yield from drafts([(2, 6, 17)], "graded staggered.2 ordinary.3")
        yield from drafts([(1, 12, MEDIUM)], "spike")

        wide: list[Shape] = [(SHORT, 35), (3, 1025), (4, 6, 1, 1), (1, 4, 2), (2, 32, 8, 8)]
        wide += [(2, 2, n) for n in (7, 8, 9, 16, 31, 32, 33, 64, 65, 128, 129, 257, 1024, 1025)]
        wide += [(2, n, 2, 3) for n in (8, 16, 17, 33, 64, 130)]
        yield from deep(drafts([*wide, (2, 6, 75, 75)], "ordinary", None, True))
        yield from deep(drafts([(1, 12, n) for n in (33, 257, 1025)], "spike sparse"))
        yield from deep(drafts([(1025, 6), (257, 2, 3), (1, 2, LONG)], "spike"))

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        drafts, few = self._drafts, [(2, 6, 17)]
        offsets = "offset.30 offset.50 offset.65 offset.-80 constant.1 constant.10000"
        scales = "subnormal small large huge binades zeros ordinary.6 sprinkled.5"
        yield from drafts(few, f"{offsets} {scales}", None)
        yield from drafts([(2, 6, SHORT)], "loud-channel", scaled=True)
        yield from drafts([(9, 6), (2, 4, 3, 3), (1, 2, 1025)], "offset.50 offset.65")
        # A special value in one channel must leave the others alone.
        for draft, fill in product(drafts([(2, 6, SHORT)], "ordinary", None, True), _LONE):
            yield quick(**{**draft.arguments, "input": Tensor((2, 6, SHORT), fill)})
        for draft in drafts(few, "ordinary", None, True):
            for name in list(draft.tensors)[1:]:
                yield refilled(draft, **{name: "lone-nan"})
            yield refilled(draft, weight="subnormal", bias="zeros")
            yield refilled(draft, weight="huge")
            if "running_mean" in draft.tensors:
                yield refilled(draft, input="offset.65", running_mean="offset.65")
                yield refilled(draft, running_var="magnitudes")
        yield from deep(drafts([(1, 2, LONG)], "constant.10 whole.1"))
        yield from deep(drafts([(SHORT, 6), (2, 2, 257)], f"{offsets} {scales} lone-nan"))

    def layout(self, dtype: DType) -> Iterator[Draft]:
        drafts = self._drafts
        usual = drafts([(2, 6, 3, 19)], "ordinary", None, True)
        rare = drafts([(SHORT, 6), (2, 34, 5, 7), (2, 4, 2, 3, 5)], "ordinary")
        bare = drafts([(2, 6, 19)], "ordinary", None)
        for draft in laid_out(dtype, *usual, *deep([*rare, *bare])):
            layouts = {x.layout for name, x in draft.tensors.items() if name in RUNNING}
            updated = _measures({**self.defaults, **draft.arguments})
            if not (updated and layouts & {"expanded", "overlapping"}):  # which share memory
                yield draft
        # Channels-last has kernels of its own, and they too must not cancel.
        far = drafts([(2, 4, 2, 3), (1, 18, 5, 7), (1, 2, 33, 35)], "offset.40 offset.50")
        for draft in laid_out(dtype, *far):
            if {x.layout for x in draft.tensors.values()} - {CONTIGUOUS} == {"channels-last"}:
                yield draft


def _batch_modes(shape: Shape) -> list[Variant]:
    running = _statistics(shape[1])
    return [{**running, "training": True}, running, {**_ABSENT, "training": True}]


def _instance_modes(shape: Shape) -> list[Variant]:
    running = _statistics(shape[1])
    given: Variant = {**running, "use_input_stats": False}
    return [given] if math.prod(shape[2:]) == 1 else [running, given, {}]


def _group_modes(shape: Shape) -> list[Variant]:
    if 0 in shape[2:]:  # PyTorch rejects an empty spatial dimension
        return []
    channels = shape[1]
    counts = (max(channels // 2, 1), 1, channels)
    return [{"num_groups": x} for x in dict.fromkeys(counts) if channels % x == 0]


def _invalid(valid: Variant, *changes: Variant) -> Generator:
    usual: list[Variant] = [{"weight": Tensor((5,))}, {"bias": Tensor((7,))}]
    usual.append({"input": Tensor((6,))})
    drafts = [quick(**{"input": Tensor(_IMAGE), **valid, **x}) for x in (*usual, *changes)]
    return lambda dtype: drafts


_RULE = WithMoments(textbook=(_folded,))

OPERATORS = (
    Layer(
        *("nn.functional.batch_norm", "norm", batch_norm, _RULE, FLOATS),
        _Channels(_batch_modes).generators,
        undefined=_unscalable,
        updates=_running,
        invalid=_invalid(
            *(_statistics(6), _statistics(5), _ABSENT, {"eps": -0.5}),
            {"input": Tensor((1, 6)), "training": True},
        ),
    ),
    Layer(
        *("nn.functional.instance_norm", "norm", instance_norm, _RULE, FLOATS),
        _Channels(_instance_modes, 3, {"use_input_stats": True}).generators,
        undefined=_unscalable,
        updates=_running,
        invalid=_invalid(
            {}, _statistics(5), {"use_input_stats": False}, {"input": Tensor((2, 6, 1))}
        ),
    ),
    Layer(
        *("nn.functional.group_norm", "norm", group_norm, _RULE, FLOATS),
        _Channels(_group_modes).generators,
        undefined=_unscalable,
        invalid=_invalid({"num_groups": 2}, {"num_groups": 4}, {"num_groups": -1}),
    ),
)
