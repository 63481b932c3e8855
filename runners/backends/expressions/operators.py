"""The elementwise operators, each defined once."""

import math
from collections.abc import Callable
from functools import partial

from opmatrix.runners.backends.expressions.definition import Definition, Integers
from opmatrix.runners.backends.expressions.nodes import (
    Expr,
    Type,
    apply,
    cast,
    equal,
    maximum,
    minimum,
    select,
)
from opmatrix.runners.backends.expressions.polynomials import (
    fast_exp,
    fast_log,
    fast_sigmoid,
    fast_tanh,
)

_number = partial(Definition, integers=Integers.KEPT)


def _activation(name: str, formula: Callable[..., Expr]) -> Definition:
    return Definition(f"nn.functional.{name}", formula, Integers.REFUSED)


def _intrinsic(name: str) -> Definition:
    return Definition(name, lambda input: apply(name, input))


def _to_whole(how: str) -> Callable[[Expr], Expr]:
    return lambda input: apply(how, input) if input.type.is_float else input


def _truncated(input: Expr, other: Expr) -> Expr:
    if input.type.is_float:
        return apply("trunc", input / other)
    # A division by 0 traps, and so does that of the least integer by -1.
    negates = equal(other, -1)
    return select(negates, -input, input / select(negates | equal(other, 0), 1, other))


def _fmod(input: Expr, other: Expr) -> Expr:
    if input.type.is_float:
        return apply("fmod", input, other)
    return input - _truncated(input, other) * other


def _signs_differ(rest: Expr, other: Expr) -> Expr:
    return ((rest < 0) & (other > 0)) | ((rest > 0) & (other < 0))


def _floored(input: Expr, other: Expr) -> Expr:
    if input.type.is_float:
        return apply("floor", input / other)
    return _truncated(input, other) - cast(_signs_differ(_fmod(input, other), other), input.type)


def _remainder(input: Expr, other: Expr) -> Expr:
    rest = _fmod(input, other)
    return select(_signs_differ(rest, other), rest + other, rest)


def _lerp(input: Expr, end: Expr, weight: Expr) -> Expr:
    span = end - input
    return select(abs(weight) < 0.5, input + weight * span, end - span * (1 - weight))


def _gelu(input: Expr) -> Expr:
    return input * (0.5 * apply("erfc", input * -math.sqrt(0.5)))


def _tanh_gelu(input: Expr) -> Expr:
    """(1 + tanh z) / 2 is sigmoid(2z), which does not cancel in the negative tail."""
    cubic = input + 0.044715 * (input * input * input)
    return input * fast_sigmoid(math.sqrt(8 / math.pi) * cubic)


def _hardsigmoid(input: Expr) -> Expr:
    return minimum(maximum(input + 3, 0), 6) / 6


_UNARY = (
    _number("abs", lambda input: abs(input)),
    _number("neg", lambda input: -input),
    _number("sign", lambda input: cast(input > 0, input.type) - cast(input < 0, input.type)),
    *(_number(name, _to_whole(name)) for name in ("floor", "ceil", "trunc")),
    _number("round", _to_whole("rint"), when=("decimals", None)),
    Definition("float", lambda input: input, always_float32=True),
    Definition("reciprocal", lambda input: 1 / input),
    Definition("rsqrt", lambda input: 1 / apply("sqrt", input)),
    Definition("exp", lambda input: fast_exp(input)),
    Definition("log", lambda input: fast_log(input)),
    Definition("tanh", lambda input: fast_tanh(input)),
    Definition("sigmoid", lambda input: fast_sigmoid(input)),
    *map(_intrinsic, ("sqrt", "expm1", "log2", "log10", "log1p", "sin", "cos", "erf")),
)
_BINARY = (
    _number("add", lambda input, other, *, alpha=1: input + alpha * other),
    _number("sub", lambda input, other, *, alpha=1: input - alpha * other),
    _number("mul", lambda input, other: input * other),
    Definition("div", lambda input, other: input / other, when=("rounding_mode", None)),
    _number("div", _truncated, when=("rounding_mode", "trunc")),
    _number("div", _floored, when=("rounding_mode", "floor")),
    _number("floor_divide", _floored),
    _number("fmod", _fmod),
    _number("remainder", _remainder),
    Definition("pow", lambda input, exponent: apply("pow", input, exponent), Integers.REFUSED),
    _number("maximum", lambda input, other: maximum(input, other)),
    _number("minimum", lambda input, other: minimum(input, other)),
    _number("eq", lambda input, other: equal(input, other)),
    _number("ne", lambda input, other: ~equal(input, other)),
    _number("lt", lambda input, other: input < other),
    _number("le", lambda input, other: input <= other),
    _number("gt", lambda input, other: input > other),
    _number("ge", lambda input, other: input >= other),
)
_TERNARY = (
    _number(
        "where", lambda condition, input, other: select(cast(condition, Type.BOOL), input, other)
    ),
    _number("clamp", lambda input, min, max: minimum(maximum(input, min), max)),
    _number("clamp", lambda input, min: maximum(input, min)),
    _number("clamp", lambda input, max: minimum(input, max)),
    Definition("lerp", _lerp, Integers.REFUSED),
    _number(
        "addcmul", lambda input, tensor1, tensor2, *, value=1: input + value * tensor1 * tensor2
    ),
)
_ACTIVATIONS = (
    _number("nn.functional.relu", lambda input: maximum(input, 0)),
    Definition("nn.functional.gelu", _gelu, Integers.REFUSED, ("approximate", None)),
    Definition("nn.functional.gelu", _gelu, Integers.REFUSED, ("approximate", "none")),
    Definition("nn.functional.gelu", _tanh_gelu, Integers.REFUSED, ("approximate", "tanh")),
    _activation("silu", lambda input: input * fast_sigmoid(input)),
    _activation(
        "elu", lambda input, *, alpha=1: select(input > 0, input, alpha * apply("expm1", input))
    ),
    _activation(
        "leaky_relu",
        lambda input, *, negative_slope=0.01: select(input > 0, input, input * negative_slope),
    ),
    _activation("hardsigmoid", _hardsigmoid),
    _activation("hardswish", lambda input: input * _hardsigmoid(input)),
    _activation("hardshrink", lambda input, *, lambd=0.5: select(abs(input) <= lambd, 0, input)),
    _number(
        "nn.functional.hardtanh",
        lambda input, *, min_val=-1, max_val=1: minimum(maximum(input, min_val), max_val),
        ascending=True,
    ),
    _number(
        "nn.functional.threshold",
        lambda input, *, threshold, value: select(input <= threshold, value, input),
    ),
)

# Of an operator's definitions, the first whose option matches and whose operands are all given.
DEFINITIONS = (*_UNARY, *_BINARY, *_TERNARY, *_ACTIVATIONS)
