"""The C emitter, which writes vectors, and the CUDA emitter, which writes one thread's scalars."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from opmatrix.runners.backends.expressions.emitting import Substitutes
from opmatrix.runners.backends.expressions.nodes import INTRINSICS, Expr, Type
from opmatrix.runners.backends.expressions.portable import BITWISE

_SCALARS = {
    Type.BOOL: "bool",
    Type.INT32: "int32_t",
    Type.INT64: "int64_t",
    Type.FLOAT32: "float",
    Type.FLOAT64: "double",
}
_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|"}
_INFIX |= {"shift_left": "<<", "shift_right": ">>", "less": "<", "less_equal": "<=", "equal": "=="}
_WRAPPING = ("add", "sub", "mul", "neg", "shift_left")  # so integers do them unsigned


def literal(number: float, type: Type) -> str:
    if not type.is_float:
        return f"({_SCALARS[type]}){int(number) % 2**64:#x}u" if number < 0 else str(int(number))
    if not math.isfinite(number):
        return "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
    return float(number).hex() + _suffix(type)


def _suffix(type: Type) -> str:
    return "f" if type is Type.FLOAT32 else ""


def _arithmetic(node: Expr, args: Sequence[str], own: str, unsigned: str) -> str:
    """What both write alike, given their names for the node's type and for its unsigned twin."""
    wraps = node.op in _WRAPPING and not node.type.is_float
    args = [f"({unsigned}){arg}" for arg in args] if wraps else args
    text = f" {_INFIX[node.op]} ".join(args) if node.op in _INFIX else f"-{args[0]}"
    return f"({own})({text})" if wraps else text


@dataclass(frozen=True)
class CEmitter:
    """GCC's and Clang's vectors of 16 bytes. A load reads `in[slot] + i`.

    A bool is a mask as wide as `type`. Intrinsics go to the math library, lane by lane.
    """

    type: Type
    slots: Sequence[str]

    @property
    def substitutes(self) -> Substitutes:
        return BITWISE

    @property
    def lanes(self) -> int:
        return 128 // self.type.bits

    def vector(self, type: Type) -> str:
        return f"{f'int{self.type.bits}' if type is Type.BOOL else type.value}x{self.lanes}"

    def typedefs(self) -> list[str]:
        """Their vectors may lie wherever their elements may."""
        elements = {x.value: (_SCALARS[x], x.bits) for x in Type if x is not Type.BOOL}
        elements |= {f"uint{bits}": (f"uint{bits}_t", bits) for bits in (32, 64)}
        return [
            f"typedef {scalar} {name}x{self.lanes} __attribute__(("
            f"vector_size({self.lanes * bits // 8}), aligned({bits // 8}), may_alias));"
            for name, (scalar, bits) in elements.items()
        ]

    def assign(self, variable: str, node: Expr, args: Sequence[str]) -> str:
        return f"{self.vector(node.type)} {variable} = {self._value(node, args)};"

    def _value(self, node: Expr, args: Sequence[str]) -> str:
        own, lanes = self.vector(node.type), range(self.lanes)
        match node.op:
            case "load":
                return f"*(const {own} *)(in[{self.slots.index(node.name)}] + i)"
            case "constant":
                number = -node.number if node.type is Type.BOOL else node.number
                type = Type.INT32 if node.type is Type.BOOL else node.type
                return _braced([literal(number, type)] * self.lanes)
            case "select":
                bits = self.vector(
                    Type(f"int{node.type.bits}" if node.type.is_float else node.type)
                )
                mask = f"__builtin_convertvector({args[0]}, {bits})"
                return f"({own})(({mask} & ({bits}){args[1]}) | (~{mask} & ({bits}){args[2]}))"
            case "cast":
                sign = "-" if node.args[0].type is Type.BOOL else ""
                return f"__builtin_convertvector({sign}{args[0]}, {own})"
            case "bitcast":
                return f"({own}){args[0]}"
            case "not":
                return f"~{args[0]}"
            case "less" | "less_equal" | "equal":
                return f"__builtin_convertvector({args[0]} {_INFIX[node.op]} {args[1]}, {own})"
            case op if op in INTRINSICS:
                each = (", ".join(f"{arg}[{lane}]" for arg in args) for lane in lanes)
                return _braced([f"{op}{_suffix(node.type)}({x})" for x in each])
        return _arithmetic(node, args, own, f"u{own}")


def _braced(items: Sequence[str]) -> str:
    return f"{{{', '.join(items)}}}"


@dataclass(frozen=True)
class CudaEmitter:
    """A load reads `in[slot]`. Products are never fused, so the bits are those of the C emitter."""

    slots: Sequence[str]

    @property
    def substitutes(self) -> Substitutes:
        return BITWISE

    def assign(self, variable: str, node: Expr, args: Sequence[str]) -> str:
        return f"{_SCALARS[node.type]} {variable} = {self._value(node, args)};"

    def _value(self, node: Expr, args: Sequence[str]) -> str:
        own = _SCALARS[node.type]
        match node.op:
            case "load":
                return f"({own})in[{self.slots.index(node.name)}]"
            case "constant":
                return literal(node.number, node.type)
            case "select":
                return f"{args[0]} ? {args[1]} : {args[2]}"
            case "cast":
                return f"({own}){args[0]}"
            case "bitcast":
                return f"{_REINTERPRET[node.type]}({args[0]})"
            case "not":
                return f"{'!' if node.type is Type.BOOL else '~'}{args[0]}"
            case "mul" if node.type.is_float:
                return f"__{own[0]}mul_rn({', '.join(args)})"
            case op if op in INTRINSICS:
                return f"{op}{_suffix(node.type)}({', '.join(args)})"
        return _arithmetic(node, args, own, f"u{own}")


_REINTERPRET = {
    Type.INT32: "__float_as_int",
    Type.INT64: "__double_as_longlong",
    Type.FLOAT32: "__int_as_float",
    Type.FLOAT64: "__longlong_as_double",
}
