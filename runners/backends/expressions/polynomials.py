"""Fast float32 `exp`, `log`, `tanh` and `sigmoid`: no branch, no table and no library call.

float64 gets the target's intrinsics instead.
"""

import math
from collections.abc import Sequence

from opmatrix.runners.backends.expressions.nodes import (
    Expr,
    Type,
    apply,
    bitcast,
    cast,
    constant,
    equal,
    select,
)

# Minimax fits of the relative error, lowest power first, from tests/backends/fitting.py.
EXP = (0.5, 0.16666666, 0.041666485, 0.008333541, 0.0013933225, 0.00019766905)
LOG = (
    -0.49999988,
    0.33333325,
    -0.25001603,
    0.20001985,
    -0.16608617,
    0.14181626,
    -0.13246852,
    0.12905936,
    -0.07612755,
)
TANH = (-0.33333316, 0.1333272, -0.053894535, 0.021457793, -0.0076658125, 0.0017417567)
ERF = (1.1283791, -0.3761222, 0.11278998, -0.02666226, 0.004824888, -0.0004820924, -2.6667993e-05)
ERFC = (
    0.51079136,
    0.68716085,
    0.55894256,
    0.14574678,
    -0.17200632,
    -0.10301123,
    0.09717163,
    0.046878565,
    -0.06687993,
    0.010446259,
)

_LN2_HIGH = 0.693145751953125  # short enough for its product with an exponent to be exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROOT_HALF_BITS = 0x3F3504F3


def horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = constant(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def power_of_two(exponent: Expr) -> Expr:
    return bitcast((exponent + 127) << 23, Type.FLOAT32)


def reduced_exp(x: Expr) -> tuple[Expr, Expr]:
    """The integer `k` and the small `p` for which exp(x) = 2^k (1 + p). A NaN ends up in `p`."""
    x = select(x > 110, 110, select(x < -110, -110, x))
    # A cast truncates, which rounds down once the number is positive.
    k = cast(x * math.log2(math.e) + 256.5, Type.INT32) - 256
    r = x - cast(k, x.type) * _LN2_HIGH - cast(k, x.type) * _LN2_LOW
    return k, r + r * r * horner(r, EXP)


def fast_exp(x: Expr) -> Expr:
    if x.type is not Type.FLOAT32:
        return apply("exp", x)
    k, p = reduced_exp(x)
    # 2^k itself is out of range where the result is subnormal or nearly overflows.
    return (p + 1) * power_of_two(k >> 1) * power_of_two(k - (k >> 1))


def fast_log(x: Expr) -> Expr:
    """x = 2^e (1 + f), with 1 + f between the roots of a half and of two."""
    if x.type is not Type.FLOAT32:
        return apply("log", x)
    subnormal = x < 2.0**-126
    bits = bitcast(select(subnormal, x * 2.0**23, x), Type.INT32)
    exponent = (bits - _ROOT_HALF_BITS) >> 23
    f = bitcast(bits - (exponent << 23), x.type) - 1
    e = cast(select(subnormal, exponent - 23, exponent), x.type)
    finite = e * _LN2_HIGH + (f + (f * f * horner(f, LOG) + e * _LN2_LOW))
    special = select(equal(x, 0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), finite, special)


def fast_tanh(x: Expr) -> Expr:
    if x.type is not Type.FLOAT32:
        return apply("tanh", x)
    size, square = abs(x), x * x
    near = size + size * (square * horner(square, TANH))
    far = 1 - 2 / (fast_exp(size + size) + 1)
    return apply("copysign", select(size < 0.75, near, far), x)


def fast_sigmoid(x: Expr) -> Expr:
    decay = fast_exp(-abs(x))
    return select(x > 0, 1, decay) / (1 + decay)
