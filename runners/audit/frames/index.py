"""Reading and writing by index or by mask."""

from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import Array, is_inexact
from opmatrix.runners.audit.frame import Frame, Frames


def _index(f: Frame) -> Array:
    index: Array = f.by_name()["index"]
    return index


def _flat(f: Frame) -> Array:
    """The same elements, by their flat places."""
    return np.asarray(_index(f) + np.arange(len(f.rows))[:, None] * f.rows.shape[1])


def _onto(f: Frame, **arguments: Any) -> dict[str, Any]:
    """The witness's own values are the ones written."""
    return {"input": f.filled(*f.rows.shape), **arguments}


def _mask(f: Frame) -> Array:
    mask: Array = f.by_name()["condition"]
    return mask


def _counted(f: Frame) -> dict[str, Array]:
    values = f.rows.reshape(-1)
    if is_inexact(values.dtype):
        return {"input": _flat(f).reshape(-1), "weights": values}
    return {"input": values % 100}


FRAMES: Frames = {
    "index_select": lambda f: {"index": _index(f)[0]},
    "take": lambda f: {"index": _flat(f)},
    "take_along_dim": lambda f: {"indices": _index(f)},
    "scatter_add": _onto,
    "scatter": lambda f: _onto(f, src=f.rows),
    "scatter_reduce": lambda f: _onto(f, reduce="sum"),
    "index_add": lambda f: _onto(f, index=_index(f)[0], source=f.rows),
    "index_copy": lambda f: _onto(f, index=_index(f)[0], source=f.rows),
    "index_fill": lambda f: {"index": _index(f)[0], "value": 17},
    "index_put": lambda f: _onto(
        f, indices=[np.arange(len(f.rows))[:, None], _index(f)], values=f.rows
    ),
    "put": lambda f: _onto(f, index=_flat(f), source=f.rows),
    "masked_fill": lambda f: {"mask": _mask(f), "value": 17},
    "masked_select": lambda f: {"mask": _mask(f)},
    "masked_scatter": lambda f: _onto(f, mask=_mask(f), source=f.rows),
    "nonzero": lambda f: {"input": np.where(_mask(f), f.rows, np.zeros_like(f.rows))},
    "bincount": _counted,
}
