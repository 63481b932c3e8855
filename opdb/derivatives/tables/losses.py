"""Losses and embeddings."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.derivatives.differenced import Linear, Ordered, Smooth
from opmatrix.opdb.derivatives.method import Depending, Method
from opmatrix.opdb.derivatives.point import largest
from opmatrix.opdb.derivatives.structures import first_result
from opmatrix.opdb.derivatives.tables import each
from opmatrix.opdb.derivatives.tables.general import HINGED, SMOOTH, saturated
from opmatrix.opdb.drafts import Draft, refilled
from opmatrix.opdb.dtypes import Array, DType
from opmatrix.opdb.families.losing import mode_of
from opmatrix.opdb.families.loss_classes import class_dim
from opmatrix.opdb.problem import Problem

_WEIGHTS = ("weight", "pos_weight")


def _most(weights: Array | None) -> Any:
    return 1 if weights is None else largest(weights)


def _class_terms(results: Any, input: Array, target: Array, weight: Any, **options: Any) -> Any:
    """A probability near 1 cancels against its target's."""
    if mode_of(options) != "mean" or not input.size:
        return _most(weight)
    if target.shape == input.shape:
        return _most(weight) * input.shape[class_dim(input.shape)] / input.size
    counted = target[target != options["ignore_index"]]
    return _most(weight) / np.abs(counted.size if weight is None else weight[counted].sum())


def _logit_terms(results: Any, input: Array, weight: Any, pos_weight: Any, **options: Any) -> Any:
    count = max(input.size, 1) if mode_of(options) == "mean" else 1
    return _most(weight) * max(_most(pos_weight), 1) / count


def _angle_terms(results: Any, input1: Array, input2: Array, **options: Any) -> Any:
    """They cancel wholly where the two are parallel."""
    lengths = [np.linalg.norm(x, axis=-1) for x in (input1, input2)]
    count = max(options["target"].size, 1) if mode_of(options) == "mean" else 1
    return max(largest(1 / length) for length in lengths) / count


def _distance_terms(results: Any, anchor: Array, p: float, **options: Any) -> Any:
    """The two distances' slopes can cancel at the anchor. Each has one at least this steep."""
    *rows, width = np.broadcast(anchor, options["positive"], options["negative"]).shape or (1,)
    count = max(math.prod(rows), 1) if mode_of(options) == "mean" else 1
    return max(width, 1) ** (1 / max(p, 1) - 1) / count


def _row_factors(input: Array, weight: Array, scale_grad_by_freq: bool, **options: Any) -> Any:
    """The padding row gets no gradient, and by frequency a row gets the mean of its own."""
    if options["padding_idx"] is None and not scale_grad_by_freq:
        return {}
    counts = np.bincount(input.reshape(-1), minlength=len(weight)).astype(weight.real.dtype)
    factors = 1 / np.maximum(counts, 1) if scale_grad_by_freq else np.ones_like(counts)
    if options["padding_idx"] is not None:
        factors[options["padding_idx"]] = 0
    return {"weight": factors[:, None]}


def _rescaled(problem: Problem) -> tuple[str, ...]:
    """`max_norm` rewrites the table outside autograd."""
    return ("weight", "per_sample_weights") * (problem.arguments["max_norm"] is not None)


def _unscaled(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    for draft in drafts:
        if draft.arguments.get("max_norm") is None:
            yield draft
            if draft.arguments.get("mode") == "max":
                yield refilled(draft, weight="ties")


def _far_margins(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """A margin bears on the gradient only of a pair that it takes across the hinge."""
    first, *others = drafts
    for margin in (-0.95, 0.95):
        yield replace(first, arguments={**first.arguments, "margin": margin})
    yield from (first, *others)


_LOOKUP = Linear(
    in_place=True,
    weighted=_row_factors,
    undefined=_rescaled,
    observed=first_result,
    cases=_unscaled,
)

METHODS: dict[str, Method] = {
    **each(
        Smooth(constant=_WEIGHTS), "l1_loss mse_loss smooth_l1_loss binary_cross_entropy kl_div"
    ),
    "nll_loss": Smooth(constant=_WEIGHTS),
    "cross_entropy": Smooth(constant=_WEIGHTS, terms=_class_terms, cases=saturated),
    "binary_cross_entropy_with_logits": Smooth(
        constant=_WEIGHTS, terms=_logit_terms, cases=saturated
    ),
    "hinge_embedding_loss": HINGED,
    "triplet_margin_loss": Depending(
        usual=replace(HINGED, terms=_distance_terms),
        applies=lambda p, **others: not p,  # a count has jumps, and no kinks
        other=SMOOTH,
    ),
    "margin_ranking_loss": replace(HINGED, constant=("target",)),
    "cosine_embedding_loss": replace(HINGED, terms=_angle_terms, cases=_far_margins),
    "embedding": _LOOKUP,
    "embedding_bag": Depending(
        usual=_LOOKUP,
        applies=lambda mode, **others: mode == "max",
        other=Ordered(undefined=_rescaled),
        observed=first_result,
        cases=_unscaled,
    ),
}
