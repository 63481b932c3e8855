"""Functions of two and three operands, and activations."""

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.runners.audit.frame import Frame, Frames


def _with_zeros(frame: Frame) -> dict[str, Array]:
    """In patterns that no layout keeps, since a logical operator sees nothing else."""
    places = np.arange(frame.rows.size).reshape(frame.rows.shape)
    zero, other = np.zeros((), frame.rows.dtype), frame.filled(*frame.rows.shape)
    return {
        "input": np.where(places % 7 % 3 == 1, zero, frame.rows),
        "other": np.where(places % 13 % 4 == 2, zero, other),
    }


FRAMES: Frames = {
    "clamp": lambda f: {"min": np.minimum(f.filled(*f.rows.shape), f.other[-1])},
    **dict.fromkeys(("logical_and", "logical_or", "logical_xor"), _with_zeros),
    "complex": lambda f: {"real": f.rows},
    "polar": lambda f: {"abs": f.rows},
    "threshold": lambda f: {"threshold": 1, "value": 5},
    "glu": lambda f: {"input": np.tile(np.hstack([f.rows, f.filled(*f.rows.shape)]), (2, 1))},
}
