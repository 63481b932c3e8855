"""Jacobians of operators that pick elements by a test of equality, which any step would undo."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from opmatrix.opdb.derivatives.differenced import Linear
from opmatrix.opdb.derivatives.method import Slopes
from opmatrix.opdb.derivatives.point import Point
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.problem import Problem


@dataclass(frozen=True, kw_only=True)
class Gathered(Linear):
    """`places(problem)` gives the flat place in `input` of each element of the result.

    Where equal elements `share`, any of them may have been picked.
    """

    places: Callable[[Problem], Array]
    share: bool = False

    def slopes(self, point: Point) -> Iterator[Slopes]:
        columns = self.places(point.problem).reshape(-1)
        ones = np.ones(columns.shape, point.x.real.dtype)
        for unit in point.units:
            yield Slopes(np.arange(columns.size), columns, unit, unit * ones, 0 * ones, ones)

    def ties(self, point: Point) -> Array | None:
        return np.unique(point.x, return_inverse=True)[1] if self.share else None

    def describe(self) -> str:
        shared = "; equal elements may share their total in any way" * self.share
        return f"each result passes its derivative to the element that it came from{shared}"
