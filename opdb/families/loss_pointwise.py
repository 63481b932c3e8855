"""Losses that compare two tensors element by element."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, quick
from opmatrix.opdb.dtypes import INEXACT, REAL_NUMBERS, Shape, is_complex
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.losing import (
    NONE,
    SMALL,
    SUM,
    Flag,
    LossCases,
    alike,
    has_infinite_part,
    loss,
    only,
    reduced,
    reduction_of,
    rows,
    spread,
    without_label,
)
from opmatrix.opdb.families.moving import demand
from opmatrix.opdb.families.sizes import SHORT
from opmatrix.opdb.operator import Kept, Operand, to_float
from opmatrix.opdb.rules.propagated import Propagated, value_of
from opmatrix.opdb.rules.unwrapped import Unwrapped


def _weighted(losses: Any, input: Any, weight: Any, mode: str) -> Any:
    if weight is None:
        return reduced(losses, mode)
    demand(weight.shape == input.shape, "weight must have the shape of input")
    if is_complex(weight.dtype) and value_of(weight).size and not value_of(weight).imag.any():
        weight = weight.real  # it was real before promotion, and so is the result
    return reduced(weight * losses, mode, weight)


def l1_loss(
    input: Any,
    target: Operand,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Any:
    gap = input - target
    losses = np.hypot(gap.real, gap.imag) if is_complex(gap.dtype) else np.abs(gap)
    return _weighted(losses, input, weight, reduction_of(size_average, reduce, reduction))


def mse_loss(
    input: Any,
    target: Operand,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    weight: Any = None,
) -> Any:
    gap = input - target
    return _weighted(gap * gap, input, weight, reduction_of(size_average, reduce, reduction))


def smooth_l1_loss(
    input: Any,
    target: Operand,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Any:
    demand(beta >= 0, "beta must not be negative")
    losses = gap = np.abs(input - target)
    if beta:
        losses = np.where(gap < beta, gap * gap * 0.5 / beta, gap - beta / 2)
    return reduced(losses, reduction_of(size_average, reduce, reduction))


def hinge_embedding_loss(
    input: Any,
    target: Kept,
    margin: float = 1.0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Any:
    label = value_of(target)
    apart = np.where(label != 1, np.maximum(margin - input, 0), 0)
    losses = apart + np.where(label != -1, input, 0)
    return reduced(losses, reduction_of(size_average, reduce, reduction))


def margin_ranking_loss(
    input1: Any,
    input2: Any,
    target: Operand,
    margin: float = 0,
    size_average: Flag = None,
    reduce: Flag = None,
    reduction: str = "mean",
) -> Any:
    demand(input1.ndim == input2.ndim == target.ndim, "all three must have the same rank")
    losses = np.maximum(-target * (input1 - input2) + float(margin), 0)
    return reduced(losses, reduction_of(size_average, reduce, reduction))


def _complex_infinity(input: Any, target: Any, **arguments: Any) -> Mask:
    if not is_complex(input.dtype):
        return False
    return spread(np.isinf(input) | np.isinf(target) | has_infinite_part(input - target), arguments)


def _pair(shape: Shape) -> Variant:
    return {"input": rows(shape), "target": rows(shape)}


def _labelled(shape: Shape) -> Variant:
    return {"input": rows(shape), "target": Tensor(shape, "labels")}


def _ranked(shape: Shape) -> Variant:
    return {"input1": rows(shape), "input2": rows(shape), "target": Tensor(shape, "labels")}


def _lone_gap(length: int, start: int) -> Variant:
    return {"input": only(length, start), "target": Tensor((length,), "zeros")}


def _lone_similar(length: int, start: int) -> Variant:
    return {"input": only(length, start), "target": Tensor((length,), "constant.10")}


def _lone_misranked(length: int, start: int) -> Variant:
    return {
        "input1": Tensor((length,), "zeros"),
        "input2": only(length, start),
        "target": Tensor((length,), "constant.10"),
    }


def _broadcasts(fill: str = "ordinary") -> Iterator[Draft]:
    for first, second in ((SMALL, (5,)), ((4, 1), (3, 1, 5)), (SMALL, ())):
        pair = {"input": Tensor(first), "target": Tensor(second, fill)}
        yield from (quick(**pair, **mode) for mode in ({}, NONE))


def _each(name: str, *values: float) -> Sequence[Variant]:
    return [{name: value} for value in values]


_SCALES = ("subnormal", "small", "large", "huge", "binades", "offset", "twin", "zeros")
_UNFIT = Tensor((4, 3))

_GAPS = LossCases(
    _pair,
    lambda shape: [{"weight": Tensor(shape, "positive")}],
    _lone_gap,
    extreme=[
        *alike(*_SCALES),
        {"input": "special.0", "target": "special.1"},
        *({name: "lone-nan"} for name in ("input", "target", "weight")),
        {"input": "lone-inf"},
    ],
    own=[*_broadcasts(), quick(input=Tensor((SHORT,), "halves"), target=Tensor((SHORT,), "ties"))],
    refused=[{"target": _UNFIT}, {"weight": Tensor((5,), "positive")}],
)
_SMOOTH = replace(
    _GAPS,
    options=lambda shape: _each("beta", 0.0, 2.5, 0.3),
    refused=[{"target": _UNFIT}, {"beta": -1.0}],
)
_HINGES = LossCases(
    _labelled,
    lambda shape: _each("margin", -0.5, 0.0, 2.3),
    _lone_similar,
    extreme=alike(*_SCALES[:5], "near-one", "special", "lone-nan", "lone-inf", among=["input"]),
    own=list(_broadcasts("labels")),
    refused=[{"target": replace(_UNFIT, fill="labels")}],
)
_STRETCHED = {"input1": Tensor((4, 1)), "input2": Tensor(SMALL), "target": Tensor((1, 5), "labels")}
_RANKS = LossCases(
    _ranked,
    lambda shape: _each("margin", -0.5, 1.3),
    _lone_misranked,
    extreme=[
        *alike(*_SCALES, among=["input1", "input2"]),
        {"input1": "special.0", "input2": "special.1"},
        *({name: "lone-nan"} for name in ("input1", "input2", "target")),
    ],
    own=[
        *(quick(**_STRETCHED, **mode) for mode in ({}, NONE)),
        quick(**{**_ranked((5, SHORT)), "target": Tensor((5, SHORT))}, **SUM),
    ],
    refused=[{"input2": _UNFIT}, {"target": Tensor((5,), "labels")}],
    unsigned={"input2": "offset", "target": "constant.10"},
)

OPERATORS = (
    loss(l1_loss, Propagated(), _GAPS, INEXACT, undefined=_complex_infinity),
    loss(mse_loss, Propagated(), _GAPS),
    loss(smooth_l1_loss, Propagated(), _SMOOTH),
    loss(hinge_embedding_loss, Propagated(), _HINGES, undefined=without_label),
    loss(margin_ranking_loss, Unwrapped(Propagated()), _RANKS, REAL_NUMBERS, promote=to_float),
)
