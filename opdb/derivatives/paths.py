"""The slopes of a formula as they would be if none of their terms cancelled.

A kernel rounds those terms, so they set its error: in a saturated softmax, or a normalised row of
two, they far exceed the slope that they add up to.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from opmatrix.opdb.dtypes import BOOL, Array

_STEP = 2.0**-24


@dataclass(frozen=True, eq=False)
class Paths(NDArrayOperatorsMixin):
    """`slope` adds up, over each path from the moving elements, the magnitude of its slope."""

    value: Array
    slope: Array

    def _through(self, rising: Callable[[Any], Any]) -> Any:
        """A step that moves data, adds it or takes its maximum."""
        return _stepped(rising, self)

    def __getitem__(self, index: Any) -> Any:
        return self._through(itemgetter(index))

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.value, name)
        if name in ("real", "imag", "mT"):
            return self._through(lambda x: getattr(x, name))
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **kwargs: self._through(methodcaller(name, *args, **kwargs))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is not np.matmul:
            return _stepped(ufunc, *inputs)
        sizes = (
            Paths(np.abs(x.value), x.slope) if isinstance(x, Paths) else abs(x) for x in inputs
        )
        return Paths(ufunc(*map(_value, inputs)), _stepped(ufunc, *sizes).slope)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.stack, np.concatenate):
            return _stepped(lambda *parts: function(parts, *args[1:], **kwargs), *args[0])
        return _stepped(partial(function, **kwargs), *args)


def _value(x: Any) -> Any:
    return x.value if isinstance(x, Paths) else x


def _stepped(function: Callable[..., Any], *operands: Any) -> Any:
    values = list(map(_value, operands))
    result = np.asarray(function(*values))
    if result.dtype == BOOL:
        return result
    slope = np.zeros(result.shape)
    for place, operand in enumerate(operands):
        if isinstance(operand, Paths):
            moved = [*values[:place], operand.value + _STEP * operand.slope, *values[place + 1 :]]
            slope = slope + np.abs(function(*moved) - result) / _STEP
    return Paths(result, np.where(np.isfinite(slope), slope, 0))
