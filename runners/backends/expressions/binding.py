"""From a call to the definition that serves it, for the targets that Python drives."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import (
    FLOAT32,
    FLOATS,
    INT64,
    Array,
    DType,
    Shape,
    is_complex,
    is_inexact,
    result_type,
)
from opmatrix.opdb.registry import find_operator
from opmatrix.runners.backends.expressions.definition import CONDITION, Definition, Integers
from opmatrix.runners.backends.expressions.operators import DEFINITIONS

# Those that the native backends register kernels for.
DTYPES = (np.dtype(np.int32), INT64, *FLOATS)


@dataclass(frozen=True)
class Bound:
    definition: Definition
    dtype: DType  # that the operands are converted to; the result's too, unless that is a bool
    shape: Shape
    operands: dict[str, Array | float]  # as they were given: neither converted nor broadcast
    scalars: dict[str, float]


def bind(op: str, arguments: Mapping[str, Any]) -> Bound:
    """Raises ValueError for an invalid call, and NotImplementedError for one without a kernel."""
    given = {name: value for name, value in arguments.items() if value is not None}
    definition = _choose(op, given)
    operands = {name: given[name] for name in definition.operands}
    scalars: dict[str, Any] = {k: given.get(k, usual) for k, usual in definition.scalars.items()}
    if any(is_complex(np.asarray(x).dtype) for x in (*operands.values(), *scalars.values())):
        raise NotImplementedError("complex numbers have no kernel")
    dtype = result_type(x for name, x in operands.items() if name != CONDITION)
    if definition.always_float32:
        dtype = FLOAT32
    elif not is_inexact(dtype):
        if definition.integers is Integers.REFUSED:
            raise NotImplementedError("integers have no kernel")
        dtype = FLOAT32 if definition.integers is Integers.TO_FLOAT else dtype
    if not is_inexact(dtype) and any(x % 1 for x in scalars.values()):
        raise NotImplementedError("integer operands take whole scalars only")
    if definition.ascending and list(scalars.values()) != sorted(scalars.values()):
        raise ValueError("the lower limit exceeds the upper")
    shape = np.broadcast_shapes(*map(np.shape, operands.values()))
    return Bound(definition, dtype, shape, operands, scalars)


def kernel_of(op: str, run: Callable[[Bound], Array]) -> Callable[..., Array]:
    """A function for `Backend.kernel`, which takes the operator's arguments as PyTorch does."""
    signature = find_operator(op).signature
    return lambda *args, **kwargs: run(bind(op, signature.bind(*args, **kwargs).arguments))


def served(dtypes: Iterable[DType]) -> dict[str, list[DType]]:
    """Each operator, with those of `dtypes` that it has a kernel for."""
    wanted = list(dtypes)
    return {
        definition.op: [
            dtype
            for dtype in wanted
            if dtype in find_operator(definition.op).dtypes
            and (is_inexact(dtype) or definition.integers is not Integers.REFUSED)
        ]
        for definition in DEFINITIONS
    }


def _choose(op: str, given: Mapping[str, Any]) -> Definition:
    for definition in DEFINITIONS:
        if definition.op != op or not given.keys() >= set(definition.operands):
            continue
        option, value = definition.when or ("", None)
        if not isinstance(given.get(option) or "", str):
            raise NotImplementedError(f"`{option}` has no kernel")
        if (given.get(option) or None) == value:
            return definition
    raise ValueError("an operand is missing, or an option is unknown")
