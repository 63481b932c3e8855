"""Functions of two integers: bits, shifts and common divisors."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.dtypes import INT64, INTEGERS, INTEGRAL, Array, DType
from opmatrix.opdb.families.binary import binary
from opmatrix.opdb.families.elementwise import Elementwise, Fills, Variant
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.base import EXACT


def _no_such_shift(input: Array, other: Array) -> Mask:
    return np.asarray((other < 0) | (other >= 8 * input.itemsize))


def _valid_counts(dtype: DType, variant: Variant, operand: str, fill: str) -> str:
    """The special values stay: such a count has no result, but must do no harm."""
    return fill if operand == "input" or fill.startswith("special") else "shift-counts"


_SHIFTS = Elementwise(
    {"input": "ordinary", "other": "shift-counts"},
    more={"values": lambda dtype: [("binades", "shift-counts")]},
    adapt=_valid_counts,
)


def _shift(name: str, function: Callable[..., Any], alias: str) -> Operator:
    return binary(name, function, EXACT, INTEGERS, alias, cases=_SHIFTS, undefined=_no_such_shift)


def _size(x: Array) -> Array:
    """Unsigned, so that the least integer has one."""
    return np.asarray(np.abs(x.astype(INT64))).astype(np.uint64)


def gcd(input: Array, other: Array) -> Any:
    return np.gcd(_size(input), _size(other)).astype(input.dtype)


def _gcd_overflows(input: Array, other: Array) -> Mask:
    return np.asarray(gcd(input, other) < 0)


def _cofactor(input: Array, other: Array) -> Any:
    return _size(input) // np.maximum(np.gcd(_size(input), _size(other)), 1)


def lcm(input: Array, other: Array) -> Any:
    return (_cofactor(input, other) * _size(other)).astype(input.dtype)


def _lcm_overflows(input: Array, other: Array) -> Mask:
    room = np.uint64(np.iinfo(input.dtype).max) // np.maximum(_size(other), 1)
    return np.asarray((other != 0) & (_cofactor(input, other) > room))


def _related(dtype: DType) -> list[Fills]:
    return [("common-multiples", "common-multiples"), ("fibonacci.0", "fibonacci.1")]


_DIVISORS = Elementwise({"input": "ordinary", "other": "ordinary"}, more={"values": _related})

OPERATORS = (
    binary("bitwise_and", np.bitwise_and, EXACT, INTEGRAL, "__and__"),
    binary("bitwise_or", np.bitwise_or, EXACT, INTEGRAL, "__or__"),
    binary("bitwise_xor", np.bitwise_xor, EXACT, INTEGRAL, "__xor__"),
    _shift("bitwise_left_shift", np.left_shift, "__lshift__"),
    _shift("bitwise_right_shift", np.right_shift, "__rshift__"),
    binary("gcd", gcd, EXACT, INTEGERS, cases=_DIVISORS, undefined=_gcd_overflows),
    binary("lcm", lcm, EXACT, INTEGERS, cases=_DIVISORS, undefined=_lcm_overflows),
)
