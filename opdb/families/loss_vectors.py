"""Losses on the angles and distances between vectors."""

from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Tensor, quick
from opmatrix.opdb.dtypes import FLOAT16, NUMBERS, REALS, Array, Shape
from opmatrix.opdb.families.distance import norm
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.losing import (
    NONE,
    SMALL,
    Flag,
    LossCases,
    alike,
    has_infinite_part,
    hinge,
    loss,
    mode_of,
    only,
    reduced,
    reduction_of,
    rows,
    spread,
    without_label,
)
from opmatrix.opdb.families.moving import demand
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.operator import Kept, Operand, to_float
from opmatrix.opdb.rules.base import Either
from opmatrix.opdb.rules.bounded import Bounded
from opmatrix.opdb.rules.propagated import Propagated, value_of
from opmatrix.opdb.rules.unwrapped import Unwrapped

COSINE_EPS = float(np.float32(1e-12))  # PyTorch adds it to each squared length, in float64 too


def lengths(vectors: Any, p: float) -> Any:
    """Along the last dimension, as a step of a formula."""
    if p:
        return norm(vectors, p, -1)
    counts = norm(value_of(vectors), 0, -1).value()
    return Bounded.given(counts, vectors.problem) if isinstance(vectors, Bounded) else counts


def _squared_length(vectors: Any) -> Any:
    total = np.square(vectors).sum(-1) + COSINE_EPS
    if not isinstance(total, Bounded):
        return total
    return replace(total, radius=total.radius + abs(COSINE_EPS - 1e-12))  # a kernel may use either


def _moments(input1: Any, input2: Any) -> tuple[Any, Any, Any]:
    return (input1 * input2).sum(-1), _squared_length(input1), _squared_length(input2)


def from_cosines(cosines: Any, target: Any, margin: float, mode: str) -> Any:
    label = value_of(target)
    apart = np.where(label == -1, hinge(cosines - margin), 0)
    return reduced(np.where(label == 1, 1 - cosines, apart), mode)


def cosine_embedding_loss(
    input1: Any,
    input2: Any,
    target: Kept,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Any:
    fitting = input1.ndim == input2.ndim == target.ndim + 1 <= 2
    demand(fitting, "the inputs are vectors or matrices, and target has one dimension fewer")
    product, first, second = _moments(input1, input2)
    cosines = product / np.sqrt(first) / np.sqrt(second)
    return from_cosines(cosines, target, margin, reduction_of(size_average, reduce, reduction))


def by_one_root(input1: Any, input2: Any, target: Any, margin: float, **options: Any) -> Any:
    product, first, second = _moments(input1, input2)
    return from_cosines(product / np.sqrt(first * second), target, margin, mode_of(options))


def triplet_margin_loss(
    anchor: Operand,
    positive: Operand,
    negative: Operand,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Any:
    demand(anchor.ndim == positive.ndim == negative.ndim, "all three must have the same rank")
    demand(margin > 0, "margin must be positive")
    near, far = (lengths(anchor - other + float(eps), p) for other in (positive, negative))
    if swap:
        far = np.minimum(far, lengths(positive - negative + float(eps), p))
    return reduced(hinge(margin + near - far), reduction_of(size_average, reduce, reduction))


def _all_gaps(anchor: Array, positive: Array, negative: Array, **arguments: Any) -> Any:
    pairs = [(anchor, positive), (anchor, negative), *[(positive, negative)] * arguments["swap"]]
    return reduced(sum(lengths(a - b + 0.0, 1) for a, b in pairs), mode_of(arguments))


def _out_of_reach(anchor: Array, positive: Array, negative: Array, **arguments: Any) -> Mask:
    """Where the reference's own powers overflow, or a complex number is not finite."""
    wild: Any = False
    for first, second in ((anchor, positive), (anchor, negative), (positive, negative)):
        gaps = np.atleast_1d(first - second)
        finite = np.isfinite(gaps).all(-1)
        wild = wild | (finite & np.isinf(lengths(gaps, arguments["p"])))
        wild = wild | np.any(np.broadcast_to(has_infinite_part(gaps), gaps.shape), -1)
    return spread(wild, arguments)


def _angled(shape: Shape) -> dict[str, Any]:
    return {"input1": rows(shape), "input2": rows(shape), "target": Tensor(shape[:-1], "labels")}


def _lone_pair(length: int, start: int) -> Variant:
    """No cosine exceeds the margin."""
    return {**_angled((length, 2)), "target": only(length, start, "single-label"), "margin": 1.5}


def _triplets(shape: Shape) -> dict[str, Any]:
    return dict.fromkeys(_THREE, rows(shape))


def _lone_triplet(length: int, start: int) -> Variant:
    return {
        "anchor": Tensor((length, 1), "zeros"),
        "positive": Tensor((length, 1), "single", start=start),
        "negative": Tensor((length, 1), "constant.1"),
        "margin": 0.0625,
    }


def _triplet_options(shape: Shape) -> list[Variant]:
    orders: list[Variant] = [{"p": p} for p in (1, 3, 0.5, np.inf)]
    together = {"margin": 2.3, "p": 1, "eps": 0.125, "swap": True}
    return [*orders, {"margin": 0.3}, {"eps": 0.5}, {"swap": True}, together]


_TWO, _THREE = ("input1", "input2"), ("anchor", "positive", "negative")
_SCALES = ("subnormal", "small", "large", "huge", "zeros", "twin", "offset", "ordinary.-20")
_ROWS = [(SHORT, SHORT), (12, MEDIUM), (2, LONG)]

_ANGLES = LossCases(
    _angled,
    lambda shape: [{"margin": 0.3}, {"margin": -0.4}],
    _lone_pair,
    extreme=[
        *alike(*_SCALES, "ordinary.3", among=_TWO),
        *({name: fill} for name in _TWO for fill in ("lone-nan", "lone-inf", "zeros", "subnormal")),
    ],
    own=[
        *(
            quick(**_angled(shape) | dict.fromkeys(_TWO, rows(shape, fill)), **NONE)
            for shape in _ROWS
            for fill in ("single", "positive")
        ),
        quick(**_angled(SMALL) | {"input2": Tensor((1, 5))}, **NONE),
        quick(**_angled(SMALL) | {"target": Tensor((1,), "labels")}),
        quick(**_angled((3, 0)), **NONE),
    ],
    refused=[{"input2": Tensor((4, 3))}, {"target": Tensor(SMALL, "labels")}],
    other_ranks=[(5,)],
    laid=(5, 19),
    unsigned={"target": "constant.10"},
)
_DISTANCES = LossCases(
    *(_triplets, _triplet_options, _lone_triplet),
    extreme=[
        *alike(*_SCALES, among=_THREE),
        *({name: fill} for name in _THREE for fill in ("lone-nan", "lone-inf")),
    ],
    own=[
        *(
            quick(**dict.fromkeys(_THREE, Tensor(shape, "zeros")) | {"positive": lone}, **NONE)
            for shape in _ROWS
            for lone in [rows(shape, "single")]
        ),
        quick(**_triplets(SMALL) | {"negative": Tensor((1, 5))}, **NONE),
        quick(**_triplets((3, 0)), **NONE),
        quick(**dict.fromkeys(_THREE, Tensor((SHORT, 5), "ties")), p=0, eps=0.0, **NONE),
    ],
    refused=[{"positive": Tensor((4, 3))}, {"negative": Tensor((5,))}, {"margin": 0.0}],
    other_ranks=[(), (5,), (2, 3, 4)],
    unsigned={"anchor": "offset", "positive": "below.2"},
)
# A product of two ordinary squared lengths leaves float16's range, so a kernel may not store it.
_COSINE = Either(
    Propagated((by_one_root,)), "in float16", lambda x: x.dtype == FLOAT16, Propagated()
)

OPERATORS = (
    loss(
        cosine_embedding_loss,
        Unwrapped(_COSINE),
        _ANGLES,
        REALS,
        promote=to_float,
        undefined=without_label,
    ),
    loss(
        triplet_margin_loss,
        Unwrapped(Propagated(), _all_gaps),
        _DISTANCES,
        NUMBERS,
        promote=to_float,
        undefined=_out_of_reach,
    ),
)
