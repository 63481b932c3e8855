"""Random layers, in the modes in which they draw nothing."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.derivatives.pointwise import Pointwise
from opmatrix.opdb.derivatives.tables.elementwise import step
from opmatrix.opdb.drafts import Draft
from opmatrix.opdb.dtypes import Array, DType


def _dropout(input: Any, p: float = 0.5, training: bool = True) -> float:
    chance = p if training else 0
    return 1 - chance if chance in (0, 1) else np.nan


def _rrelu(x: Array, lower: float, upper: float, training: bool) -> Any:
    slope = np.nan if training and lower != upper else (x.dtype.type(lower) + upper) / 2
    return np.where(x > 0, 1, step(x) + slope * step(-x))


def _only(wanted: Callable[..., bool], drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    return (draft for draft in drafts if wanted(**draft.arguments))


METHODS = {
    "dropout": Pointwise(
        _dropout, direct=True, cases=partial(_only, lambda **x: not np.isnan(_dropout(**x)))
    ),
    "rrelu": Pointwise(_rrelu, lambda y, x, lower, upper, training: (upper - lower) * (x <= 0)),
}
WITHOUT = {
    "normal": "its derivative by `std` is the draw itself, which the reference cannot know",
    "bernoulli": "a draw has no derivative",
    "unique": "PyTorch defines no derivative",
    **dict.fromkeys(
        ("_amp_foreach_non_finite_check_and_unscale_", "_amp_update_scale_"),
        "it updates an optimiser's state, outside autograd",
    ),
}
