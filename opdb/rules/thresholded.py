"""The rule for operators that choose between an element and a scalar argument."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from opmatrix.opdb.claims import Claim, Mask
from opmatrix.opdb.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, is_inexact
from opmatrix.opdb.formats import narrow, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem


@dataclass(frozen=True)
class Thresholded:
    """Exact, for any way in which a kernel may hold the scalars. `any_zero` is as for `Exact`."""

    any_zero: Callable[..., Mask]

    def claims(self, problem: Problem) -> list[Claim]:
        def rounded(result: Array) -> Array:
            return widen(narrow(result, problem.dtype))

        exact = rounded(problem.exact)

        def observe(outputs: tuple[Array, ...]) -> Array:
            got = outputs[0]
            for scalars in _other_readings(problem) if (got != exact).any() else ():
                other = rounded(problem.evaluate(**scalars))
                got = np.where((got == other) & (other != exact), exact, got)
            return got

        any_zero = self.any_zero(**problem.arguments)
        return [Claim(exact, problem.dtype, only=exact, any_zero=any_zero, observe=observe)]

    def describe(self, profile: Profile) -> str:
        return "exact, with the scalars as given, or rounded to the dtype or to float32"


def _other_readings(problem: Problem) -> Iterator[dict[str, float]]:
    dtype = problem.dtype
    given = {name: x for name, x in problem.arguments.items() if name not in problem.operands}
    routes: list[tuple[DType, ...]] = [(FLOAT32,), (dtype,), (FLOAT32, dtype)]
    if not is_inexact(dtype):
        routes = [(INT64, dtype)]
    for route in routes if dtype != FLOAT64 else ():
        scalars = {name: _cast(x, route) for name, x in given.items()}
        if scalars != given:
            yield scalars


def _cast(number: float, route: tuple[DType, ...]) -> float:
    for dtype in route:
        number = widen(narrow(number, dtype)).item()
    return number
