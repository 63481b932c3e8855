"""Reductions, distances, order statistics and searches."""

from typing import Any

import numpy as np

from opmatrix.runners.audit.frame import Frame, Frames

_WIDEST_DIAGONAL = 1100


def _two_sets(f: Frame) -> dict[str, Any]:
    return {"x1": f.rows, "x2": f.filled(*f.rows.shape)}


def _with_zeros(f: Frame, columns: slice) -> dict[str, Any]:
    """In every third row, or else all rows would have the same answer."""
    rows = f.rows.copy()
    rows[1::3, columns] = 0
    return {"input": rows}


def _on_diagonal(f: Frame) -> dict[str, Any]:
    """A witness of two equal rows means that row."""
    height, width = f.rows.shape
    return {"input": np.diag(f.rows[0])} if height == 2 < width < _WIDEST_DIAGONAL else {}


FRAMES: Frames = {
    "all": lambda f: _with_zeros(f, slice(1)),
    **dict.fromkeys(("any", "count_nonzero"), lambda f: _with_zeros(f, slice(None))),
    "trace": _on_diagonal,
    "sum_to_size": lambda f: {"size": (len(f.rows), 1)},
    "dist": lambda f: {"other": f.filled(*f.rows.shape)},
    **dict.fromkeys(("pairwise_distance", "cosine_similarity"), _two_sets),
    "cdist": lambda f: {"x1": f.rows, "x2": f.filled(f.columns, f.rows.shape[1])},
    "msort": lambda f: {"input": f.rows.T.copy()},
    "kthvalue": lambda f: {"k": (f.rows.shape[1] + 1) // 2},
    **dict.fromkeys(("quantile", "nanquantile"), lambda f: {"q": 0.5}),
    "searchsorted": lambda f: {"sorted_sequence": np.sort(f.rows), "values": f.rows},
}
