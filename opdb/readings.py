"""Other values that a right kernel may have seen in a call's operands."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.dtypes import FLOAT32, HALVES, Array, DType, is_inexact, real_part
from opmatrix.opdb.formats import format_of, map_parts, narrow, widen
from opmatrix.opdb.operator import Arguments
from opmatrix.opdb.problem import Problem


def _changed(problem: Problem, operands: Arguments) -> Problem:
    return replace(problem, arguments={**problem.arguments, **operands})


def _arrays(arguments: Arguments) -> dict[str, Array]:
    return {name: x for name, x in arguments.items() if isinstance(x, np.ndarray)}


def zeroed_subnormals(array: Array, flush: tuple[DType, ...]) -> Array:
    if not is_inexact(array.dtype) or real_part(array.dtype) not in flush:
        return array
    fmt = format_of(array.dtype)
    zeroed = map_parts(widen(array), lambda x: np.where(fmt.is_subnormal(x), x * 0, x))
    return narrow(zeroed, array.dtype)


def flushed(problem: Problem, arguments: Arguments, flush: tuple[DType, ...]) -> Iterator[Problem]:
    """Each subset of the operands with its subnormals as zero, before or after promotion."""
    without_subnormals = partial(zeroed_subnormals, flush=flush)
    changed: dict[str, Any] = {}
    for name, operand in problem.operands.items():
        given = without_subnormals(_arrays(arguments).get(name, operand))
        zeroed = widen(without_subnormals(narrow(given, problem.dtype)))
        if not np.array_equal(zeroed, operand, equal_nan=True):
            changed[name] = zeroed
    for name in (name for name, x in arguments.items() if isinstance(x, list)):
        members = [narrow(x, problem.dtype) for x in problem.arguments[name]]
        if not all(np.array_equal(without_subnormals(x), x, equal_nan=True) for x in members):
            changed[name] = [widen(without_subnormals(x)) for x in members]
    for count in range(1, len(changed) + 1):
        for names in combinations(changed, count):
            yield _changed(problem, {name: changed[name] for name in names})


def cast_twice(problem: Problem, arguments: Arguments) -> Iterator[Problem]:
    """A cast from a wide type to 16 bits may go by way of float32."""
    wide = {name: x for name, x in _arrays(arguments).items() if x.itemsize >= 4}
    if problem.dtype in HALVES and wide:

        def cast(label: str, array: Array) -> Array:
            return widen(narrow(narrow(array, FLOAT32), problem.dtype))

        yield _changed(problem, map_leaves(wide, np.ndarray, cast))


def finer_scalars(problem: Problem, arguments: Arguments) -> Iterator[Problem]:
    """JAX rounds a scalar operand to the dtype, PyTorch to float32, and C keeps a double."""
    scalars = {
        name: np.asarray(value, np.float64)
        for name, value in arguments.items()
        if _is_real_scalar(value)
    }
    rounded = any(value != problem.arguments[name] for name, value in scalars.items())
    if rounded and problem.dtype in (*HALVES, FLOAT32):
        yield _changed(problem, scalars)
        yield _changed(problem, {name: format_of(FLOAT32).round(x) for name, x in scalars.items()})


def _is_real_scalar(value: Any) -> bool:
    return not isinstance(value, list | None) and not np.ndim(value) and np.isrealobj(value)
