"""Functions of two and three operands, and activations."""

import math
from functools import partial

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor
from support.exact_loops import greatest

_unrounded = mp.workprec(6600)  # holds the quotient and the remainder of any two float64 numbers
_FORMATS = ((11, -24), (8, -133), (24, -149), (53, -1074))  # precision, and the least exponent


def _least(values):
    return -greatest([-x for x in values])


def _ignoring_nan(choose):
    return lambda input, other: choose([x for x in (input, other) if not mp.isnan(x)] or [mp.nan])


def _fmod(input, other):
    return mp.sign(input) * (abs(input) - abs(other) * mp.floor(abs(input / other)))


def _log_of_sum(input, other, base=mp.e):
    """The larger term is taken out, since the precision would not hold the smaller beside it."""
    rest, peak = sorted((input, other), key=mp.re)
    total = peak + mp.log1p(mp.power(base, mp.fsub(rest, peak, exact=True))) / mp.log(base)
    return mp.mpc(total.real, mp.arg(mp.expj(total.imag))) if total.imag else total


def _elu(input, alpha=1):
    return input if input > 0 else alpha * mp.expm1(input)


def _selu(input):
    """The constants are those that keep the mean and the variance of a standard normal input."""
    tail, far_tail = mp.erfc(1 / mp.sqrt(2)) * mp.sqrt(mp.e), mp.erfc(mp.sqrt(2)) * mp.e**2
    alpha = mp.sqrt(2 / mp.pi) / (1 - tail)
    return _elu(input, alpha) * mp.sqrt(2 / (1 + alpha**2 * (far_tail - 2 * tail + 1)))


def _hardsigmoid(input):
    return 0 if input <= -3 else 1 if input >= 3 else input / 6 + mp.mpf(0.5)


def _softshrink(input, lambd=0.5):
    return 0 if abs(input) <= lambd else input - mp.sign(input) * lambd


def _hardtanh(input, min_val=-1, max_val=1):
    return _least([greatest([input, mp.mpf(min_val)]), mp.mpf(max_val)])


_ACTIVATIONS = {
    "logsigmoid": lambda input: -mp.log1p(mp.exp(-input)),
    "mish": lambda input: input * mp.tanh(mp.log1p(mp.exp(input))),
    "elu": _elu,
    "celu": lambda input, alpha=1: input if input > 0 else alpha * mp.expm1(input / alpha),
    "selu": _selu,
    "leaky_relu": lambda input, negative_slope=0.01: input * (1 if input >= 0 else negative_slope),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda input: input * _hardsigmoid(input),
    "softshrink": _softshrink,
    "hardshrink": lambda input, lambd=0.5: 0 if abs(input) <= lambd else input,
    "hardtanh": _hardtanh,
}

ELEMENTWISE = {
    **{f"nn.functional.{name}": definition for name, definition in _ACTIVATIONS.items()},
    "rsub": _unrounded(lambda input, other, alpha=1: other - alpha * input),
    "fmod": _unrounded(_fmod),
    "fmax": _ignoring_nan(greatest),
    "fmin": _ignoring_nan(_least),
    "clamp_min": lambda input, min: greatest([input, min]),
    "clamp_max": lambda input, max: _least([input, max]),
    "ne": lambda input, other: input != other,
    "le": lambda input, other: input <= other,
    "gt": lambda input, other: input > other,
    "ge": lambda input, other: input >= other,
    "logical_and": lambda input, other: input != 0 and other != 0,
    "logical_or": lambda input, other: input != 0 or other != 0,
    "logical_xor": lambda input, other: (input != 0) != (other != 0),
    "bitwise_or": lambda input, other: int(input) | int(other),
    "bitwise_xor": lambda input, other: int(input) ^ int(other),
    "bitwise_left_shift": lambda input, other: mp.ldexp(input, int(other)),
    "bitwise_right_shift": lambda input, other: mp.floor(mp.ldexp(input, -int(other))),
    "gcd": lambda input, other: math.gcd(int(input), int(other)),
    "lcm": lambda input, other: math.lcm(int(input), int(other)),
    "logaddexp": _log_of_sum,
    "logaddexp2": partial(_log_of_sum, base=2),
    "xlogy": lambda input, other: input * mp.log(other) if input or mp.isnan(other) else 0,
    "ldexp": lambda input, other: input * mp.power(2, other),
}
VARIANTS = {
    "rsub": [{"alpha": 0.1}],
    "nn.functional.elu": [{"alpha": -0.3}],
    "nn.functional.celu": [{"alpha": 0.3}],
    "nn.functional.leaky_relu": [{"negative_slope": 2.7}],
    "nn.functional.softshrink": [{"lambd": 0.3}],
    "nn.functional.hardshrink": [{"lambd": 2}],
    "nn.functional.hardtanh": [{"min_val": 0.25, "max_val": 6}],
}


def _each(definition):
    """For what the elementwise tests cannot call: it has poles, or other parameters."""

    def loop(**arguments):
        def element(*values):
            try:
                return mp.convert(definition(**dict(zip(arguments, values, strict=True))))
            except ZeroDivisionError:
                return mp.nan

        return np.frompyfunc(element, len(arguments), 1)(*arguments.values())

    return loop


def _float_power(input, exponent):
    power = mp.power(input, exponent)
    return mp.nan if power.imag and isinstance(input, mp.mpf) else power


def _nextafter(input, other):
    """A definition is given no dtype, so this takes the first format that holds both operands."""
    numbers = [x for x in (*input.flat, *other.flat) if mp.isnormal(x)]
    precision, least = next(
        (bits, least)
        for bits, least in _FORMATS
        if all(x.bc <= bits and x.exp >= least for x in numbers)
    )

    def step(input, other):
        toward = mp.sign(other - input)
        exponent = mp.frexp(input + mp.ldexp(toward, least - 1))[1] if input else least
        return input + mp.ldexp(toward, max(exponent - precision, least))

    return _each(_unrounded(step))(input=input, other=other)


def _glu(input, dim=-1):
    signal, gate = np.split(input, 2, dim)
    return _each(lambda signal, gate: signal / (1 + mp.exp(-gate)))(signal=signal, gate=gate)


LOOPS = {
    "floor_divide": _each(_unrounded(lambda input, other: mp.floor(input / other))),
    "float_power": _each(_float_power),
    "nextafter": _nextafter,
    "complex": _each(mp.mpc),
    "polar": _each(lambda abs, angle: abs * mp.expj(angle)),
    "addcdiv": _each(lambda input, tensor1, tensor2, value=1: input + value * tensor1 / tensor2),
    "nn.functional.glu": _glu,
    "nn.functional.threshold": _each(
        lambda input, threshold, value: value if input <= threshold else input
    ),
}

_ROW, _NONZERO, _POSITIVE = (Tensor((24,), fill) for fill in ("ordinary", "nonzero", "positive"))
_QUOTIENT = {"input": _ROW, "tensor1": _ROW, "tensor2": _NONZERO}
CALLS = {
    "floor_divide": [{"input": _ROW, "other": _NONZERO}],
    "float_power": [{"input": _POSITIVE, "exponent": _ROW}],
    "nextafter": [{"input": _ROW, "other": _ROW}, {"input": Tensor((24,), "ties"), "other": _ROW}],
    "complex": [{"real": _ROW, "imag": Tensor((2, 1))}],
    "polar": [
        {"abs": _POSITIVE, "angle": _ROW},
        {"abs": _POSITIVE, "angle": Tensor((24,), "huge")},
    ],
    "addcdiv": [_QUOTIENT | {"value": -0.1}, _QUOTIENT],
    "nn.functional.glu": [{"input": Tensor((3, 16))}, {"input": Tensor((2, 4, 3)), "dim": -2}],
    "nn.functional.threshold": [{"input": _ROW, "threshold": 1, "value": -7}],
}

LACKING_DTYPES = {"complex": "float16", "polar": "float16"}  # the result is complex32
