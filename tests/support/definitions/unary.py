"""Functions of one operand."""

from mpmath import mp

_TINY = mp.ldexp(1, -100)  # below it, mpmath's logarithmic formulas cancel
_FAR = 10**6  # mpmath's erfc and besseli fail on much larger arguments


def _odd(function):
    return lambda x: x if abs(x) < _TINY else function(x)


def _from_above(function, sign):
    """On a cut along the real axis, the side of +0j, where the imaginary part has this sign."""

    def definition(x):
        value = function(x)
        return mp.mpc(value.real, sign * abs(value.imag)) if value.imag and not x.imag else value

    return definition


def _from_the_right(function):
    """On a cut along the imaginary axis, the side of +0."""

    def definition(x):
        value = function(x)
        return mp.mpc(abs(value.real), value.imag) if x.imag and not x.real else value

    return definition


def _asinh(x):
    """In the half plane where the logarithm's argument does not cancel."""
    return -mp.asinh(-x) if x.real < 0 else mp.asinh(x)


def _atan(x):
    return -1j * mp.atanh(1j * x) if x.imag else mp.atan(x)


def _trunc(x):
    return mp.sign(x) * mp.floor(abs(x))


def _round(input, decimals=0):
    with mp.workprec(1200):
        return mp.nint(input * mp.mpf(10) ** decimals) / mp.mpf(10) ** decimals


def _erfcx(x):
    if x > _FAR:
        return (1 - 1 / (2 * x**2) + 3 / (4 * x**4)) / (x * mp.sqrt(mp.pi))
    return mp.inf if x < -_FAR else mp.exp(x**2) * mp.erfc(x)


def _erfc(x):
    return mp.erfc(mp.sign(x) * mp.inf if abs(x) > _FAR else x)


def _erfinv(x):
    if abs(x) < _TINY:
        return x * mp.sqrt(mp.pi) / 2
    with mp.workprec(100):
        return mp.erfinv(x) if abs(x) <= 1 else mp.nan


def _ndtr(x):
    return _erfc(-x / mp.sqrt(2)) / 2


def _log_ndtr(x):
    return mp.log1p(-_ndtr(-x)) if x > 0 else mp.log(_erfcx(-x / mp.sqrt(2)) / 2) - x**2 / 2


def _i0e(x):
    x = abs(x)
    if x > _FAR**2:
        return (1 + 1 / (8 * x)) / mp.sqrt(2 * mp.pi * x)
    return mp.besseli(0, x) * mp.exp(-x)


def _is_pole(x):
    return x <= 0 and mp.isint(x)


def _lgamma(x):
    return mp.inf if _is_pole(x) else mp.loggamma(x).real


@mp.workprec(100)
def _polygamma(n, input):
    """By reflection below zero, as mpmath would count up to it."""
    n = int(n)
    if _is_pole(input):
        return mp.inf if n % 2 else mp.nan
    if input > 0:
        return mp.psi(n, input)
    c = mp.cospi(input) / mp.sinpi(input)
    slope = 1 + c**2  # the derivatives of the cotangent follow
    cotangent = (c, -slope, 2 * c * slope, -(2 + 6 * c**2) * slope, (16 + 24 * c**2) * c * slope)
    return (-1) ** n * mp.psi(n, 1 - input) - mp.pi ** (n + 1) * cotangent[n]


def _mvlgamma(input, p):
    gammas = (_lgamma(input + mp.mpf(1 - j) / 2) for j in range(1, int(p) + 1))
    return mp.log(mp.pi) * p * (p - 1) / 4 + mp.fsum(gammas)


def _logit(input, eps=None):
    if eps is not None:
        input = eps if input < eps else 1 - eps if input > 1 - eps else input
    return mp.inf if input == 1 else mp.log(input / (1 - input))


def _nan_to_num(input, nan=0, posinf=mp.inf, neginf=-mp.inf):
    """mpmath has no largest number, so an infinity stays unless its replacement is given."""

    def replaced(x):
        return nan if mp.isnan(x) else posinf if x == mp.inf else neginf if x == -mp.inf else x

    return mp.mpc(replaced(input.real), replaced(input.imag))


def _entr(x):
    return -mp.inf if x < 0 else -x * mp.log(x) if x else x


_FUNCTIONS = {
    "trunc": _trunc,
    "frac": lambda x: x - _trunc(x),
    "frexp": lambda x: mp.frexp(x)[0],
    "sgn": mp.sign,
    "signbit": lambda x: x < 0,
    "conj": mp.conj,
    "bitwise_not": lambda x: -1 - x,
    "logical_not": lambda x: x == 0,
    "isinf": mp.isinf,
    "isfinite": mp.isfinite,
    "log2": lambda x: mp.log(x) / mp.ln2,
    "log10": lambda x: mp.log(x) / mp.ln10,
    "square": lambda x: x * x,
    "deg2rad": mp.radians,
    "rad2deg": mp.degrees,
    "angle": mp.arg,
    "tan": mp.tan,
    "asin": _odd(_from_above(mp.asin, 1)),
    "acos": _from_above(mp.acos, -1),
    "atan": _odd(_from_the_right(_atan)),
    "cosh": mp.cosh,
    "asinh": _odd(_from_the_right(_asinh)),
    "acosh": lambda x: (-1j if x.imag < 0 else 1j) * _from_above(mp.acos, -1)(x),
    "atanh": _odd(_from_above(mp.atanh, 1)),
    "erfc": _erfc,
    "erfinv": _erfinv,
    "special.erfcx": _erfcx,
    "special.ndtr": _ndtr,
    "special.log_ndtr": _log_ndtr,
    "special.i0e": _i0e,
    "lgamma": _lgamma,
    "digamma": lambda x: _polygamma(0, x),
    "sinc": mp.sincpi,
    "special.entr": _entr,
}

ELEMENTWISE = {
    **{name: lambda input, f=f: f(input) for name, f in _FUNCTIONS.items()},
    "round": _round,
    "polygamma": _polygamma,
    "mvlgamma": _mvlgamma,
    "logit": _logit,
    "nan_to_num": _nan_to_num,
}
REQUIRED = {"polygamma": {"n": 1}, "mvlgamma": {"p": 2}}
VARIANTS = {
    "round": [{"decimals": 3}, {"decimals": -2}],
    "polygamma": [{"n": 2}, {"n": 4}],
    "mvlgamma": [{"p": 5}],
    "logit": [{"eps": 0.1}],
}
REORDERED = {"polygamma": lambda input, n: (n, input)}

LACKING_DTYPES = {"nn.functional.hardtanh": "uint8"}
DISAGREEMENTS = {
    "special.i0e": {"i0e(bfloat16[5])": "PyTorch's tail gives 0.1562, and its vectors 0.1582"}
}
