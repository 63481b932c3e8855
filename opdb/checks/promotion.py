"""`promotion`: operands of other dtypes, 0-d ones and Python numbers, and `dtype=`.

A kernel is registered for its operands' common dtype, so that is the cell's dtype in every case.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import permutations
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.checks.deriving import form_of, representatives
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import (
    ALL,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HALVES,
    INT64,
    UINT8,
    DType,
    is_complex,
    is_inexact,
    promote_types,
    result_type,
)
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.parameters import parameter_of

_LARGEST = 700  # elements
_EITHER_SIDE = "add sub mul div remainder floor_divide pow float_power xlogy where"
_EITHER_SIDE += " bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
_RIGHT_SIDE = "rsub fmod copysign eq ne lt le gt ge clamp clamp_min clamp_max"
_TENSORS_ONLY = "atan2 hypot maximum minimum fmax fmin logical_and logical_or logical_xor gcd lcm"
_TENSORS_ONLY += " nextafter addcmul addcdiv logaddexp logaddexp2 ldexp"
_OF_OTHER_SHAPES = "cat stack hstack vstack dstack outer kron"
# The operators that promote, and the first operand that can be a Python number.
_PROMOTING = {
    **dict.fromkeys(_EITHER_SIDE.split(), 0),
    **dict.fromkeys(_RIGHT_SIDE.split(), 1),
    **dict.fromkeys(f"{_TENSORS_ONLY} {_OF_OTHER_SHAPES}".split()),
}
_WITH_HOST_OPERANDS = ("add", "sub", "mul", "div", "eq", "ne", "lt", "le", "gt", "ge")
_NUMBERS = (True, 3, 1.7, 0.5 - 2j)
# Where other libraries' rules differ most: an integer that is wider than a float, unsigned
# beside signed, and the two 16-bit floats.
_QUICK = (INT64, UINT8, FLOAT16, FLOAT32)


@cache
def _sample(op: Operator, dtype: DType) -> Draft:
    """A small call with at least two operands, if the operator has such, and few arguments."""

    def unfitness(draft: Draft) -> tuple[bool, bool, int]:
        shapes = [draft.tensors[label].shape for label in _labels(op, draft)]
        return len(shapes) < 2, not all(shapes), len(draft.arguments)

    return min(representatives(op, dtype, _LARGEST), key=unfitness)


def _labels(op: Operator, draft: Draft) -> list[str]:
    return [label for label in draft.tensors if parameter_of(label) in op.operand_names]


def _typed(op: Operator, draft: Draft, label: str, dtype: DType) -> Tensor:
    """With the fill that the operand has in that dtype, which keeps it in the operator's domain."""
    fill = _sample(op, dtype).tensors.get(label, draft.tensors[label]).fill
    return replace(draft.tensors[label], fill=fill, dtype=dtype)


def _with(draft: Draft, changes: dict[str, Any], quick: bool) -> Draft:
    return Draft(map_leaves(draft.arguments, Tensor, lambda k, x: changes.get(k, x)), quick)


def _common(dtype: DType, *operands: Any) -> bool:
    stand_ins = [
        np.empty((0,) * len(x.shape), x.dtype) if isinstance(x, Tensor) else x for x in operands
    ]
    return result_type(stand_ins) == dtype and not _gives_complex32(stand_ins)


def _gives_complex32(operands: list[Any]) -> bool:
    """In PyTorch, a 16-bit float with a complex 0-d tensor or scalar gives complex32 or bcomplex32.

    opmatrix has neither dtype.
    """
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    strongest = [x for x in arrays if x.ndim] or arrays
    return is_complex(result_type(operands)) and result_type(strongest) in HALVES


def _mixed(op: Operator, dtype: DType) -> Iterator[Draft]:
    draft = _sample(op, dtype)
    labels, dtypes = _labels(op, draft), [x for x in op.dtypes if x in ALL]

    def call(odd: str, value: Any, usual: DType, quick: bool) -> Iterator[Draft]:
        operands = {label: _typed(op, draft, label, usual) for label in labels} | {odd: value}
        if _common(dtype, *operands.values()):
            yield _with(draft, operands, quick)

    for odd in dict.fromkeys((labels[0], labels[-1])):
        last = odd == labels[-1]
        for usual, other in permutations(dtypes, 2):
            tensor = _typed(op, draft, odd, other)
            yield from call(odd, tensor, usual, other in _QUICK or (last and other == dtypes[0]))
            if op.elementwise:
                quick = last and other in (INT64, FLOAT64) and usual in (dtype, *_QUICK)
                yield from call(odd, replace(tensor, shape=()), usual, quick)
        first = _PROMOTING[op.name]
        for number in _NUMBERS if first is not None and labels.index(odd) >= first else ():
            for usual in dtypes if result_type([number]) in op.dtypes else ():
                yield from call(odd, number, usual, usual in (dtype, INT64))


def _converted(op: Operator, dtype: DType) -> Iterator[Draft]:
    """`dtype=` converts the input first, to a narrower type too."""
    draft = _sample(op, dtype)
    for wanted in op.dtypes:
        # Dropping an imaginary part draws a warning, and a negative float has no unsigned value.
        lossy = is_inexact(dtype) and not is_inexact(wanted)
        lossy = lossy or (is_complex(dtype) and not is_complex(wanted))
        if op.name.endswith("norm"):  # these refuse to narrow, and to make real numbers complex
            lossy = promote_types(dtype, wanted) != wanted or is_complex(wanted) > is_complex(dtype)
        if wanted != BOOL and not lossy:
            yield Draft({**draft.arguments, "dtype": wanted}, wanted in (*_QUICK, FLOAT64, dtype))


def _with_0d(op: Operator, dtype: DType) -> Iterator[Draft]:
    draft = _sample(op, dtype)
    for label in _labels(op, draft):
        yield _with(draft, {label: replace(draft.tensors[label], shape=())}, quick=True)


def _promotions(op: Operator) -> Iterator[Operator]:
    if op.name in _WITH_HOST_OPERANDS:
        dtypes = tuple(dtype for dtype in op.dtypes if dtype != BOOL)
        cases = {"promotion": partial(_with_0d, op)}
        yield form_of(op, "host", Operator, dtypes=dtypes, generators=cases)
    if op.name in _PROMOTING:
        dtypes = tuple(dtype for dtype in op.dtypes if dtype != BOOL)
        yield replace(op, dtypes=dtypes, generators={"promotion": partial(_mixed, op)})
    elif "dtype" in op.defaults and op.family in ("reduction", "scan", "activation", "linalg"):
        yield replace(op, generators={"promotion": partial(_converted, op)})


DERIVATIONS = (_promotions,)
