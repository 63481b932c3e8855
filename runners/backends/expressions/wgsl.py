"""The language as WGSL, which has float32, int32 and bool."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from opmatrix.runners.backends.expressions.emitting import Substitutes, emit
from opmatrix.runners.backends.expressions.nodes import Expr, Type, apply, equal, select
from opmatrix.runners.backends.expressions.portable import BITWISE, FLOAT32_FUNCTIONS

# WGSL refuses an infinity or a NaN that it can work out while compiling, but not one from a call.
PRELUDE = "fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }"

_TYPES = {Type.BOOL: "bool", Type.INT32: "i32", Type.FLOAT32: "f32"}
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|"}
_INFIX |= {"less": "<", "less_equal": "<=", "equal": "=="}
_BUILT_IN = ("floor", "ceil", "trunc", "sqrt", "exp", "log", "log2", "sin", "cos", "tanh")
_SPELLINGS = {
    **{op: f"{{0}} {symbol} {{1}}" for op, symbol in _INFIX.items()},
    **{op: f"{op}({{0}})" for op in _BUILT_IN},
    "neg": "-{0}",
    "not": "~{0}",
    "shift_left": "{0} << u32({1})",
    "shift_right": "{0} >> u32({1})",
    "rint": "round({0})",  # which takes a tie to the even neighbour
    "pow": "pow({0}, {1})",
    "fmod": "{0} % {1}",  # only as accurate as x - y trunc(x / y)
    "select": "select({2}, {1}, {0})",
    "cast": "{type}({0})",
    "bitcast": "bitcast<{type}>({0})",
    "load": "{type}(arg_{name})",
}


def _to_whole(how: str, x: Expr) -> Expr:
    """A division may be 2.5 ULP off, and 49 / 49 must not round down to 0 for that."""
    if x.op == "div":
        (dividend, divisor), nearest = x.args, apply("rint", x)
        x = select(equal(nearest * divisor, dividend), nearest, x)
    return apply(how, x)


class _Wgsl:
    @property
    def substitutes(self) -> Substitutes:
        roundings = {how: partial(_to_whole, how) for how in ("floor", "trunc")}
        return {**BITWISE, **FLOAT32_FUNCTIONS, **roundings}

    def assign(self, variable: str, node: Expr, args: Sequence[str]) -> str:
        if node.type not in _TYPES:
            raise TypeError(f"WGSL has no {node.type.value}")
        if node.op == "constant":
            value = _literal(node)
        elif (node.op, node.type) == ("not", Type.BOOL):
            value = f"!{args[0]}"
        else:
            value = _SPELLINGS[node.op].format(*args, type=_TYPES[node.type], name=node.name)
        return f"let {variable} = {value};"


def _literal(node: Expr) -> str:
    if node.type is Type.FLOAT32:
        return f"from_bits({int(np.float32(node.number).view(np.uint32)):#010x}u)"
    return f"{_TYPES[node.type]}({int(node.number)})"


def statements(expression: Expr) -> tuple[list[str], str]:
    """With the variable that holds the result. They need PRELUDE, and load `x` from `arg_x`."""
    return emit(expression, _Wgsl())
