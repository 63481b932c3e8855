"""Expressions, and the typed operations that build them.

Nothing converts by itself: the operands of an operation have one type, which a Python number takes.
16-bit floats and narrow integers are for storage only. A load widens them, and a store rounds.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

import numpy as np


class Type(Enum):
    BOOL = "bool"
    INT32 = "int32"
    INT64 = "int64"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    @property
    def is_float(self) -> bool:
        return self in _FLOATS

    @property
    def bits(self) -> int:
        return 8 * np.dtype(self.value).itemsize


_INTEGERS = (Type.INT32, Type.INT64)
_FLOATS = (Type.FLOAT32, Type.FLOAT64)
_NUMBERS = (*_INTEGERS, *_FLOATS)

# As in C's math library, by the same names. `rint` takes a tie to the even neighbour.
INTRINSICS = (
    *("floor", "ceil", "trunc", "rint", "sqrt", "exp", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tanh", "erf", "erfc", "pow", "fmod", "copysign"),
)
# The types that each operation takes. Integers wrap, and `shift_right` keeps the sign. Integer
# `div` truncates, and must not be given a divisor of 0 or -1. `min` and `max` pass a NaN on.
OPERATIONS: dict[str, tuple[Type, ...]] = {
    **dict.fromkeys(("add", "sub", "mul", "div", "neg", "abs", "min", "max"), _NUMBERS),
    **dict.fromkeys(("less", "less_equal", "equal"), _NUMBERS),
    **dict.fromkeys(("and", "or", "not"), (Type.BOOL, *_INTEGERS)),
    **dict.fromkeys(("shift_left", "shift_right"), _INTEGERS),
    **dict.fromkeys(("isnan", *INTRINSICS), _FLOATS),
}
_PREDICATES = ("less", "less_equal", "equal", "isnan")
_OF_TWO = {*OPERATIONS} - {"neg", "abs", "not", "isnan", *INTRINSICS} | {"pow", "fmod", "copysign"}

type Operand = Expr | float


def _operator(op: str, *, swapped: bool = False) -> "Callable[[Expr, Operand], Expr]":
    return lambda a, b: apply(op, b, a) if swapped else apply(op, a, b)


@dataclass(frozen=True, eq=False)
class Expr:
    """`op` is one of OPERATIONS, or `load`, `constant`, `select`, `cast` or `bitcast`."""

    op: str
    type: Type
    args: tuple["Expr", ...] = ()
    name: str = ""  # of the argument that a load reads
    number: float = 0  # that a constant holds, already rounded to its type

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swapped=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    __and__, __or__ = _operator("and"), _operator("or")
    __lshift__, __rshift__ = _operator("shift_left"), _operator("shift_right")

    def __neg__(self) -> "Expr":
        return apply("neg", self)

    def __abs__(self) -> "Expr":
        return apply("abs", self)

    def __invert__(self) -> "Expr":
        return apply("not", self)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value yet; use select, & and |")


def load(name: str, type: Type) -> Expr:
    """The current element of an operand, or a scalar argument."""
    return Expr("load", type, name=name)


def constant(number: float, type: Type) -> Expr:
    held = np.dtype(type.value).type(number).item()
    if not type.is_float and held != number:
        raise TypeError(f"{number} is no {type.value}")
    return Expr("constant", type, number=held)


def apply(op: str, *operands: Operand) -> Expr:
    args = _of_one_type(op, operands)
    if args[0].type not in OPERATIONS[op] or len(args) != 1 + (op in _OF_TWO):
        raise TypeError(f"there is no {op}({', '.join(arg.type.value for arg in args)})")
    return Expr(op, Type.BOOL if op in _PREDICATES else args[0].type, args)


def select(condition: Expr, chosen: Operand, otherwise: Operand) -> Expr:
    """Both sides are always evaluated."""
    if condition.type is not Type.BOOL:
        raise TypeError(f"a condition is a bool, not a {condition.type.value}")
    sides = _of_one_type("select", (chosen, otherwise))
    return Expr("select", sides[0].type, (condition, *sides))


def cast(x: Expr, type: Type) -> Expr:
    """A float loses its fraction, and gives any integer at all if it is NaN or out of range."""
    if type is Type.BOOL and x.type is not type:
        return ~equal(x, 0)
    return x if x.type is type else Expr("cast", type, (x,))


def bitcast(x: Expr, type: Type) -> Expr:
    if x.type.bits != type.bits or type is Type.BOOL:
        raise TypeError(f"the bits of a {x.type.value} make no {type.value}")
    return Expr("bitcast", type, (x,))


def equal(a: Operand, b: Operand) -> Expr:
    return apply("equal", a, b)


def minimum(a: Operand, b: Operand) -> Expr:
    return apply("min", a, b)


def maximum(a: Operand, b: Operand) -> Expr:
    return apply("max", a, b)


def _of_one_type(op: str, operands: tuple[Operand, ...]) -> tuple[Expr, ...]:
    types = {x.type for x in operands if isinstance(x, Expr)}
    if len(types) != 1:
        raise TypeError(f"{op} needs operands of one type, not {sorted(x.value for x in types)}")
    (type,) = types
    return tuple(x if isinstance(x, Expr) else constant(x, type) for x in operands)
