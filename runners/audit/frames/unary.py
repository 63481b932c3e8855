"""Functions of one operand, and their forms for lists."""

import numpy as np

from opmatrix.opdb.dtypes import Array, is_inexact
from opmatrix.runners.audit.frame import Frames


def _every_third(rows: Array, value: float) -> Array:
    """So that a test which is false of plain numbers has both answers."""
    marked = rows.copy()
    marked.flat[::3] = value
    return marked


FRAMES: Frames = {
    "logical_not": lambda f: {"input": _every_third(f.rows, 0)},
    "isinf": lambda f: {"input": _every_third(f.rows, np.inf if is_inexact(f.rows.dtype) else 0)},
    "polygamma": lambda f: {"n": 1},
    "mvlgamma": lambda f: {"p": 2},
    "family:foreach": lambda f: {"self": [f.rows, f.filled(3, 7)]},
}
