"""`native-interp`: evaluates the definitions directly, a vector at a time, over padded buffers."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from opmatrix.opdb.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    Array,
    DType,
    Shape,
    is_inexact,
)
from opmatrix.runners.backend import Backend
from opmatrix.runners.backends.expressions.binding import DTYPES, Bound, kernel_of, served
from opmatrix.runners.backends.expressions.definition import Definition
from opmatrix.runners.backends.expressions.emitting import steps
from opmatrix.runners.backends.expressions.nodes import Expr, Type

_LANES = 8192
_PADDING = 64  # elements on each side
_WATERMARK = 0xFF  # NaN in every float type, so that a load from the padding shows in the result


def _divide(a: Array, b: Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """In float64, since NumPy's float32 routines differ in accuracy from one CPU to the next."""
    return lambda *args: function(*(x.astype(FLOAT64) for x in args)).astype(args[0].dtype)


_EVALUATE: dict[str, Callable[..., Any]] = {
    **{op: getattr(operator, op) for op in ("add", "sub", "mul", "neg", "abs")},
    **{op: getattr(np, op) for op in ("less", "less_equal", "equal", "isnan", "copysign")},
    **{op: getattr(np, op) for op in ("floor", "ceil", "trunc", "rint", "sqrt", "fmod")},
    **{op: _intrinsic(getattr(np, op)) for op in ("exp", "expm1", "sin", "cos", "tanh")},
    **{op: _intrinsic(getattr(np, op)) for op in ("log", "log2", "log10", "log1p")},
    **{op: _intrinsic(np.vectorize(getattr(math, op), [FLOAT64])) for op in ("erf", "erfc")},
    # Unlike `np.power`, this never takes a square root for an exponent of 0.5.
    "pow": _intrinsic(np.float_power),
    "div": _divide,
    "min": np.minimum,
    "max": np.maximum,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "select": np.where,
}


def evaluate(order: Sequence[Expr], loaded: Mapping[str, Array]) -> Array:
    """The value of the last of `steps`, given what each load reads."""
    values: dict[Expr, Array] = {}
    for node in order:
        args = [values[arg] for arg in node.args]
        match node.op:
            case "load":
                values[node] = loaded[node.name].astype(node.type.value)
            case "constant":
                values[node] = np.full(1, node.number, node.type.value)
            case "cast":
                values[node] = args[0].astype(node.type.value)
            case "bitcast":
                values[node] = args[0].view(node.type.value)
            case op:
                values[node] = _EVALUATE[op](*args)
    return values[order[-1]]


class PaddedBuffer:
    """Flat memory between two watermarks, which loads and stores reach by element number."""

    def __init__(self, size: int, dtype: DType) -> None:
        self._bytes = np.full((size + 2 * _PADDING) * dtype.itemsize, _WATERMARK, np.uint8)
        self._memory = self._bytes.view(dtype)
        self.elements = self._memory[_PADDING:-_PADDING]

    def load(self, indices: Array) -> Array:
        return np.asarray(self._memory[indices + _PADDING])

    def store(self, indices: Array, values: Array) -> None:
        self._memory[indices + _PADDING] = values

    def check(self) -> None:
        width = _PADDING * self._memory.itemsize
        for side, padding in (("before", self._bytes[:width]), ("after", self._bytes[-width:])):
            if (padding != _WATERMARK).any():
                raise IndexError(f"a store reached the padding {side} a buffer")


class _Operand:
    """An array's memory in a padded buffer, gaps and all, and the strides that broadcast it."""

    def __init__(self, array: Array, shape: Shape) -> None:
        self.strides = [x // array.itemsize for x in np.broadcast_to(array, shape).strides]
        reaches = [(size - 1) * x for size, x in zip(shape, self.strides, strict=True)]
        self.start = -sum(min(x, 0) for x in reaches)
        self.buffer = PaddedBuffer(sum(map(abs, reaches)) + 1, array.dtype)
        steps = [x * array.itemsize for x in self.strides]
        as_strided(self.buffer.elements[self.start :], shape, steps)[...] = array

    def load(self, coordinates: Sequence[Array]) -> Array:
        offsets = (x * stride for x, stride in zip(coordinates, self.strides, strict=True))
        return self.buffer.load(sum(offsets, np.full(1, self.start)))


@cache
def _steps(definition: Definition, type: Type) -> list[Expr]:
    return steps(definition.expression(type), {})


@np.errstate(all="ignore")
def _run(call: Bound) -> Array:
    kind = "float" if is_inexact(call.dtype) else "int"
    type = Type(f"{kind}{max(32, 8 * call.dtype.itemsize)}")
    order, size = _steps(call.definition, type), math.prod(call.shape)
    input = call.operands["input"]
    if call.definition.always_float32 and isinstance(input, np.ndarray) and input.dtype == FLOAT32:
        return input  # as in PyTorch, a conversion to the same dtype makes no copy
    result = PaddedBuffer(size, BOOL if order[-1].type is Type.BOOL else call.dtype)
    tensors = {
        name: _Operand(x, call.shape)
        for name, x in call.operands.items()
        if isinstance(x, np.ndarray) and size
    }
    loaded = {
        name: np.array([x])
        for name, x in (call.operands | call.scalars).items()
        if name not in tensors
    }
    for start in range(0, size, _LANES):
        indices = np.arange(start, min(start + _LANES, size))
        coordinates = np.unravel_index(indices, call.shape) if call.shape else ()
        loaded |= {name: x.load(coordinates).astype(call.dtype) for name, x in tensors.items()}
        result.store(indices, evaluate(order, loaded))
    for buffer in (result, *(x.buffer for x in tensors.values())):
        buffer.check()
    return result.elements.reshape(call.shape)


def load(name: str) -> Backend:
    backend = Backend(name)
    for op, dtypes in served(DTYPES).items():
        backend.kernel(op, dtypes)(kernel_of(op, _run))
    return backend
