"""Every operator, written again from its definition in mpmath. It shares no code with opdb."""

import math
from fractions import Fraction

import numpy as np
from mpmath import mp

from support import exact_loops
from support.definitions import declared
from support.exact_loops import greatest

PRECISION = 320
_NO_ROUNDING = 6600  # bits that hold a sum of products of any three float64 numbers
_FAR_TAIL = 10**6  # mpmath's erfc fails on much larger arguments


def to_mp(number):
    """A Python or NumPy number of any width, without rounding."""
    with mp.workprec(PRECISION):
        if np.iscomplexobj(number):
            return mp.mpc(to_mp(number.real), to_mp(number.imag))
        if isinstance(number, int | np.integer | np.bool_):
            return mp.mpf(int(number))
        if not np.isfinite(number):
            return mp.mpf(float(number))
        wide = number if isinstance(number, np.longdouble) else float(number)
        numerator, denominator = wide.as_integer_ratio()
        return mp.ldexp(numerator, 1 - denominator.bit_length())


def to_objects(values):
    array = np.asarray(values)
    return np.array([to_mp(x) for x in array.flat], object).reshape(array.shape)


def _fraction(x):
    return int(mp.sign(x)) * x.man * Fraction(2) ** x.exp


def _unrounded(definition):
    return mp.workprec(_NO_ROUNDING)(definition)


def _div(input, other, rounding_mode=None):
    if rounding_mode is None:
        return input / other
    to_integer = {"floor": math.floor, "trunc": math.trunc}[rounding_mode]
    return mp.mpf(to_integer(_fraction(input) / _fraction(other)))


def _least(values):
    return -greatest([-x for x in values])


def _clamp(input, min=None, max=None):
    raised = input if min is None else greatest([input, min])
    return raised if max is None else _least([raised, max])


def _erfc(x):
    return mp.erfc(mp.sign(x) * mp.inf if abs(x) > _FAR_TAIL else x)


def _sigmoid(input):
    return 1 / (1 + mp.exp(-input))


def _gelu(input, approximate="none"):
    if approximate == "none":
        return input * _erfc(-input / mp.sqrt(2)) / 2
    # (1 + tanh(t)) / 2 is sigmoid(2 t), which does not cancel.
    return input * _sigmoid(2 * mp.sqrt(2 / mp.pi) * (input + mp.mpf("0.044715") * input**3))


def _softplus(input, beta=1, threshold=20):
    return input if input * beta > threshold else mp.log1p(mp.exp(input * beta)) / beta


_UNARY = {
    "abs": abs,
    "neg": lambda x: -x,
    "sign": lambda x: mp.mpf((x > 0) - (x < 0)),
    "floor": mp.floor,
    "ceil": mp.ceil,
    "isnan": mp.isnan,
    "exp": mp.exp,
    "exp2": lambda x: mp.exp(_unrounded(lambda: x * mp.ln2)()),
    "expm1": mp.expm1,
    "log": mp.log,
    "log1p": mp.log1p,
    "sqrt": mp.sqrt,
    "rsqrt": lambda x: 1 / mp.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "sin": mp.sin,
    "cos": mp.cos,
    "sinh": mp.sinh,
    "tanh": mp.tanh,
    "erf": lambda x: mp.erf(x) if abs(x) < 2 else 1 - _erfc(x),
    "sigmoid": _sigmoid,
    "i0": lambda x: mp.besseli(0, abs(x)) if not abs(x) > _FAR_TAIL else mp.inf,
    "nn.functional.relu": lambda x: greatest([x, mp.zero]),
    "nn.functional.silu": lambda x: x * _sigmoid(x),
}

ELEMENTWISE = {
    **{name: lambda input, f=f: f(input) for name, f in _UNARY.items()},
    "add": _unrounded(lambda input, other, alpha=1: input + alpha * other),
    "sub": _unrounded(lambda input, other, alpha=1: input - alpha * other),
    "mul": _unrounded(lambda input, other: input * other),
    "div": _div,
    "remainder": _unrounded(lambda input, other: input - other * _div(input, other, "floor")),
    "pow": lambda input, exponent: mp.power(input, exponent),
    "atan2": lambda input, other: mp.atan2(input, other),
    "hypot": lambda input, other: mp.sqrt(input**2 + other**2),
    "copysign": lambda input, other: -abs(input) if other < 0 else abs(input),
    "maximum": lambda input, other: greatest([input, other]),
    "minimum": lambda input, other: _least([input, other]),
    "eq": lambda input, other: input == other,
    "lt": lambda input, other: input < other,
    "bitwise_and": lambda input, other: int(input) & int(other),
    "where": lambda condition, input, other: input if condition else other,
    "clamp": _clamp,
    "lerp": _unrounded(lambda input, end, weight: input + weight * (end - input)),
    "addcmul": _unrounded(
        lambda input, tensor1, tensor2, value=1: input + value * tensor1 * tensor2
    ),
    "nn.functional.gelu": _gelu,
    "nn.functional.softplus": _softplus,
    **declared("ELEMENTWISE"),
}
LOOPS = exact_loops.LOOPS | declared("LOOPS")

DEFINED = frozenset({*ELEMENTWISE, *LOOPS})

# mpmath has one zero. These see the sign of one, so -0 stands in as a number below every format.
_SIGNED = {"atan2": {"input": -40_000, "other": -20_000}, "copysign": {"other": -20_000}}


def _element(op_name, numbers, options):
    operands = {name: to_mp(x) for name, x in numbers.items()}
    for name, exponent in _SIGNED.get(op_name, {}).items():
        if numbers[name] == 0:
            operands[name] = mp.ldexp(math.copysign(1, numbers[name]), exponent)
    # mpmath takes a branch cut from above. Below it, f(z) is the conjugate of f(conj(z)).
    first = numbers["input"]
    below = np.iscomplexobj(first) and first.imag == 0 and np.signbit(first.imag)
    mirror = mp.conj if below else mp.convert
    try:
        value = ELEMENTWISE[op_name](**{k: mirror(x) for k, x in operands.items()}, **options)
    except ZeroDivisionError:
        return mp.nan
    value = mirror(mp.convert(value))
    all_real = not any(map(np.iscomplexobj, numbers.values()))
    return (mp.nan if value.imag else value.real) if all_real else value


def exact_value(op_name, arguments):
    """The first output of a call, as an object array of mpmath numbers.

    `arguments` go by PyTorch's names, as in `Call.arguments`. Scalars are not rounded to the dtype,
    integers do not wrap, and `dtype=` is ignored. The result is NaN outside a real function's
    domain and for a division by zero. For `linalg.svd` it is the singular values.
    """
    given = {k: x for k, x in arguments.items() if x is not None and k != "dtype"}
    with mp.workprec(PRECISION):
        if op_name in LOOPS:
            return np.asarray(LOOPS[op_name](**{k: _loaded(x) for k, x in given.items()}), object)
        options = {k: x for k, x in given.items() if isinstance(x, str)}
        names = [name for name in given if name not in options]
        together = np.broadcast(*(given[name] for name in names))
        rows = zip(*together.iters, strict=True)
        values = [_element(op_name, dict(zip(names, row, strict=True)), options) for row in rows]
        return np.array(values, object).reshape(together.shape)


def _loaded(value):
    if isinstance(value, list):
        return [_loaded(item) for item in value]
    return to_objects(value) if isinstance(value, np.ndarray) else value
