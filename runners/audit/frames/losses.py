"""Losses. Unless a witness says otherwise they are not reduced, so that each element shows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import INT64, Array, Shape
from opmatrix.runners.audit.frame import Frame, Frames


def _other(f: Frame) -> Array:
    return f.filled(*f.rows.shape)


def _labels(f: Frame, shape: Shape) -> Array:
    return np.resize(np.array([1, -1, -1]).astype(f.rows.dtype), shape)


def _chances(values: Array) -> Array:
    sizes = np.abs(values)
    return np.where(sizes > 1, 1 / np.maximum(sizes, 1), sizes).astype(values.dtype)


def _classified(f: Frame) -> dict[str, Any]:
    height, width = f.rows.shape
    return {"target": (4 + 3 * np.arange(height, dtype=INT64)) % width}


def _unreduced(operands: Callable[[Frame], dict[str, Any]]) -> Callable[[Frame], dict[str, Any]]:
    return lambda f: {**operands(f), "reduction": "none"}


_OPERANDS: dict[str, Callable[[Frame], dict[str, Any]]] = {
    "family:loss": lambda f: {"target": _other(f)},
    "hinge_embedding_loss": lambda f: {"target": _labels(f, f.rows.shape)},
    "margin_ranking_loss": lambda f: {
        "input1": f.rows,
        "input2": _other(f),
        "target": _labels(f, f.rows.shape),
    },
    "binary_cross_entropy": lambda f: {"input": _chances(f.rows), "target": _chances(_other(f))},
    "binary_cross_entropy_with_logits": lambda f: {"target": _chances(_other(f))},
    **dict.fromkeys(("nll_loss", "cross_entropy"), _classified),
    "cosine_embedding_loss": lambda f: {
        "input1": f.rows,
        "input2": _other(f),
        "target": _labels(f, f.rows.shape[:1]),
    },
    "triplet_margin_loss": lambda f: {
        "anchor": f.rows,
        "positive": _other(f),
        "negative": np.roll(_other(f), 1),
    },
}

FRAMES: Frames = {name: _unreduced(operands) for name, operands in _OPERANDS.items()}
