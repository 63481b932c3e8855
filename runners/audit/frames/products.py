"""Products of matrices, vectors and tensors."""

from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.runners.audit.frame import Frame, Frames


def _right(f: Frame, *batch: int) -> Array:
    return f.filled(*batch, f.rows.shape[1], f.columns)


def _turned(f: Frame) -> Array:
    return _right(f).T.copy()


def _vector(f: Frame) -> Array:
    return f.filled(f.rows.shape[1])


def _addend(f: Frame, *batch: int) -> Array:
    return np.resize(f.rows, (*batch, len(f.rows), f.columns))


def _column(f: Frame) -> Array:
    return np.resize(f.rows, len(f.rows))


def _batches(f: Frame, *batch: int) -> dict[str, Any]:
    return {"input": _addend(f, *batch), "batch1": f.twice, "batch2": _right(f, 2)}


FRAMES: Frames = {
    "addmm": lambda f: {"input": _addend(f)},
    "bmm": lambda f: {"input": f.twice, "mat2": _right(f, 2)},
    "linear": lambda f: {"weight": _turned(f)},
    "mv": lambda f: {"vec": _vector(f)},
    "dot": lambda f: {"input": f.rows[0], "tensor": _vector(f)},
    "vdot": lambda f: {"input": f.rows[0], "other": _vector(f)},
    "inner": lambda f: {"other": _turned(f)},
    "outer": lambda f: {"input": _column(f), "vec2": f.filled(f.columns)},
    "kron": lambda f: {"other": f.filled(2, 3)},
    "baddbmm": lambda f: _batches(f, 2),
    "addbmm": _batches,
    "addmv": lambda f: {"input": _column(f), "mat": f.rows, "vec": _vector(f)},
    "addr": lambda f: {"input": _addend(f), "vec1": _column(f), "vec2": f.filled(f.columns)},
    "tensordot": lambda f: {"a": f.rows, "b": _right(f), "dims": 1},
    "einsum": lambda f: {"equation": "ij,jk->ik", "operands": [f.rows, _right(f)]},
    "multi_dot": lambda f: {"tensors": [f.rows, _right(f)]},
    "bilinear": lambda f: {
        "input1": f.rows,
        "input2": f.filled(len(f.rows), 2),
        "weight": f.filled(f.columns, f.rows.shape[1], 2),
    },
}
