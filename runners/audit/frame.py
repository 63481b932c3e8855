"""How a witness's matrix of values becomes a valid call of an operator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import INT64, Array
from opmatrix.opdb.operator import Operator


@dataclass(frozen=True)
class Frame:
    op: Operator
    rows: Array
    other: Array

    @property
    def columns(self) -> int:
        """Of a product: it is square where the matrix is."""
        height, width = self.rows.shape
        return int(width) if height == width else 3

    @property
    def twice(self) -> Array:
        return np.stack([self.rows, self.rows])

    def filled(self, *shape: int) -> Array:
        return np.resize(self.other, shape)

    def arguments(self) -> dict[str, Any]:
        required = [name for name in self.op.signature.parameters if name not in self.op.defaults]
        known = self.by_name()
        arguments = {name: known[name] for name in required if name in known}
        if self.op.elementwise:
            rest = [name for name in required if name not in known]
            other = self.filled(*self.rows.shape)
            arguments |= {name: np.roll(other, place) for place, name in enumerate(rest)}
        elif "dim" in self.op.defaults:
            arguments["dim"] = 1
        return arguments

    def by_name(self) -> dict[str, Any]:
        rows, (height, width) = self.rows, self.rows.shape
        places = np.arange(rows.size, dtype=INT64).reshape(rows.shape)
        return {
            **dict.fromkeys(("input", "A", "mat1"), rows),
            **dict.fromkeys(
                () if self.op.elementwise else ("other", "mat2"), self.filled(width, self.columns)
            ),
            "tensors": [rows, self.filled(height, width)],
            "condition": places % 3 != 1,
            "index": width - 1 - places % width // 2 * 2,  # each twice, the last place among them
            "src": rows,
            "dim": 1,
            "dims": (1, 0),
            "k": min(width, 4),
            "normalized_shape": (width,),
            "kernel_size": (2, max(2, width - 8)),
        }


# By short name or `family:NAME`: the arguments that parameter names alone do not give.
Frames = Mapping[str, Callable[[Frame], Mapping[str, Any]]]
