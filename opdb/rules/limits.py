"""The error that each math-library function may have, by profile."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Array
from opmatrix.opdb.formats import Format, accumulator_of, format_of
from opmatrix.opdb.names import Profile

NEAREST = 0.5  # correctly rounded
_VULKAN_DIV = 2.5
_VULKAN_SQRT = 6.5  # from 1 / rsqrt(x)

# (format, exact result, *inputs) -> absolute error, infinite outside the domain Vulkan covers.
Relaxation = Callable[..., Any]


def _ulps(count: float) -> Relaxation:
    return lambda fmt, exact, *inputs: count * fmt.ulp(exact)


def _is_half(fmt: Format) -> bool:
    return fmt != accumulator_of(fmt)


def _inside(domain: Any, allowed: Any) -> Array:
    return np.where(domain, allowed, np.inf)


def _exp_ulps(fmt: Format, x: Array) -> Array:
    return np.asarray((1 if _is_half(fmt) else 3) + 2 * np.minimum(np.abs(x), 2000))


def _vulkan_exp(fmt: Format, exact: Array, x: Array) -> Any:
    return _exp_ulps(fmt, x) * fmt.ulp(exact)


def _vulkan_log(fmt: Format, exact: Array, x: Array) -> Array:
    absolute = 2.0**-7 if _is_half(fmt) else 2.0**-21
    return _inside(x > 0, np.where((x >= 0.5) & (x <= 2), absolute, 3 * fmt.ulp(exact)))


def _vulkan_sin(fmt: Format, exact: Array, x: Array) -> Array:
    return _inside(np.abs(x) <= np.pi, 2.0**-7 if _is_half(fmt) else 2.0**-11)


def is_vulkan_divisor(fmt: Format, divisor: Array) -> Array:
    """Where Vulkan bounds the error of a division: `divisor` and its reciprocal are normal."""
    size = np.abs(divisor)
    return np.asarray((size >= fmt.smallest_normal) & (size <= 1 / fmt.smallest_normal))


def _vulkan_div(fmt: Format, exact: Array, *inputs: Array) -> Array:
    return _inside(is_vulkan_divisor(fmt, inputs[-1]), _VULKAN_DIV * fmt.ulp(exact))


def _make_vulkan_remainder(to_integer: np.ufunc) -> Relaxation:
    """From x - y * to_integer(x / y), which Vulkan may also evaluate with y factored out.

    Where the quotient's error reaches an integer, the result may be off by a multiple of y.
    """

    def compute_bound(fmt: Format, exact: Array, x: Array, y: Array) -> Array:
        quotient = x / y
        flushed = np.where(fmt.is_subnormal(quotient), np.abs(quotient), 0)
        quotient_error = np.maximum(_VULKAN_DIV * fmt.ulp(quotient), flushed)
        low = to_integer(np.maximum(quotient - quotient_error, np.where(quotient < 0, -np.inf, 0)))
        high = to_integer(np.minimum(quotient + quotient_error, np.where(quotient > 0, np.inf, 0)))
        integer_error = np.maximum(np.abs(x - y * low - exact), np.abs(x - y * high - exact))
        largest_product = np.abs(y) * np.maximum(np.abs(low), np.abs(high))
        fraction = (np.abs(exact) + integer_error) / np.abs(y) + quotient_error
        factored_error = np.abs(y) * (quotient_error + fmt.ulp(fraction))
        error = integer_error + np.maximum(fmt.ulp(largest_product), factored_error)
        largest_step = np.maximum(np.abs(quotient) + quotient_error, largest_product)
        domain = is_vulkan_divisor(fmt, y) & (largest_step <= fmt.largest)
        return _inside(domain, error + fmt.ulp(np.abs(exact) + error))

    return compute_bound


def _compute_vulkan_degrees_bound(fmt: Format, exact: Array, x: Array) -> Any:
    """From x times a constant. Each of the two is rounded, in either direction."""
    constant_error = 2 * fmt.unit * np.abs(exact)
    return constant_error + fmt.ulp(np.abs(exact) + constant_error)


def _vulkan_sinh(fmt: Format, exact: Array, x: Array) -> Array:
    """From (exp(x) - exp(-x)) / 2, and likewise cosh."""
    relative = (_exp_ulps(fmt, x) + 1) * 2 * fmt.unit
    return _inside(np.exp(np.abs(x)) * (1 + relative) < fmt.largest, relative * np.cosh(x))


def _vulkan_tanh(fmt: Format, exact: Array, x: Array) -> Array:
    """From sinh(x) / cosh(x)."""
    domain = is_vulkan_divisor(fmt, np.cosh(x) + _vulkan_sinh(fmt, exact, x))
    return _inside(domain, (2 * (_exp_ulps(fmt, x) + 1) + _VULKAN_DIV) * 2 * fmt.unit)


def _vulkan_pow(fmt: Format, exact: Array, base: Array, exponent: Array) -> Array:
    """From exp2(exponent * log2(base))."""
    logarithm = np.log2(base)
    product = exponent * logarithm
    shift = np.abs(exponent) * _vulkan_log(fmt, logarithm, base) + fmt.ulp(product)
    spread = np.abs(exact) * np.expm1(np.log(2) * shift)
    return _inside(np.isfinite(spread), spread + _vulkan_exp(fmt, exact, product))


def _vulkan_atan(fmt: Format, exact: Array, *inputs: Array) -> Any:
    return (5 if _is_half(fmt) else 4096) * fmt.ulp(exact)


def _vulkan_atan2(fmt: Format, exact: Array, y: Array, x: Array) -> Array:
    return _inside((x != 0) | (y != 0), _vulkan_atan(fmt, exact))


def _vulkan_angle(fmt: Format, exact: Array, z: Array) -> Array:
    return _vulkan_atan2(fmt, exact, z.imag, z.real)


def _vulkan_log10(fmt: Format, exact: Array, x: Array) -> Any:
    """From log(x) times a rounded constant."""
    return _vulkan_log(fmt, np.log(x), x) / np.log(10) + 2 * fmt.ulp(exact)


def _vulkan_tan(fmt: Format, exact: Array, x: Array) -> Array:
    """From sin(x) / cos(x)."""
    error, cosine = _vulkan_sin(fmt, exact, x), np.abs(np.cos(x))
    moved = error * (1 + np.abs(exact)) / (cosine - error)
    return _inside(cosine > error, moved + _VULKAN_DIV * fmt.ulp(np.abs(exact) + moved))


def _root_error(fmt: Format, x: Array, radicand: Array) -> Any:
    """Of sqrt(radicand), which is the sum or difference of 1 and x * x."""
    error, root = 4 * fmt.unit * (1 + x * x), np.sqrt(radicand)
    return np.minimum(np.sqrt(error), error / root) + 2 * _VULKAN_SQRT * fmt.unit * root


def _vulkan_asin(fmt: Format, exact: Array, x: Array) -> Any:
    """From atan2 of x and sqrt(1 - x * x), in either order."""
    moved = np.abs(x) * _root_error(fmt, x, 1 - x * x)
    return moved + _vulkan_atan(fmt, np.abs(exact) + moved)


def _vulkan_area(sign: int) -> Relaxation:
    """asinh or acosh, from log(x + sqrt(x * x + sign))."""

    def allowed(fmt: Format, exact: Array, x: Array) -> Array:
        total = np.exp(exact)
        error = _root_error(fmt, x, x * x + sign) + fmt.ulp(total)
        domain = (x * x < fmt.largest) & (error < total)
        return _inside(domain, error / (total - error) + _vulkan_log(fmt, exact, total))

    return allowed


def _vulkan_atanh(fmt: Format, exact: Array, x: Array) -> Any:
    """From log((1 + x) / (1 - x)) / 2, whose quotient is within 4.5 ULP."""
    return (9 * fmt.unit + _vulkan_log(fmt, 2 * exact, np.exp(2 * exact))) / 2


@dataclass(frozen=True)
class Limit:
    """In ULP from the exact value. CUDA measures from the rounded one, so its columns have +0.5."""

    opencl: float
    cuda: float
    cuda_double: float
    vulkan: Relaxation | None = None
    half: float = 2  # 16-bit types under `standard`
    opencl_float16: float | None = None  # where that is more than `half`; OpenCL has no bfloat16
    opencl_double: float | None = None  # where that differs from float32

    def ulps(self, fmt: Format, profile: Profile) -> float:
        """The limit under `standard` or `strict`. `relaxed` can only widen the former."""
        wide = accumulator_of(fmt)
        if fmt == wide:
            opencl, cuda = self.opencl, self.cuda
            if fmt.precision > 24:
                opencl, cuda = self.opencl_double or opencl, self.cuda_double
            return cuda if profile == "strict" else max(opencl, cuda)
        if profile != "strict":
            return (self.opencl_float16 or self.half) if fmt == format_of(FLOAT16) else self.half
        if self.half == NEAREST:
            return NEAREST
        return NEAREST + self.ulps(wide, profile) * wide.unit / fmt.unit

    def tabulate_ulps(self, profile: Profile) -> dict[str, float]:
        """The limit by dtype name. The 16-bit types share an entry unless OpenCL's differs."""
        dtypes = {"float32": FLOAT32, "float64": FLOAT64}
        if self.opencl_float16 and profile != "strict":
            dtypes |= {"float16": FLOAT16, "bfloat16": BFLOAT16}
        else:
            dtypes["16-bit types"] = FLOAT16
        return {name: self.ulps(format_of(dtype), profile) for name, dtype in dtypes.items()}

    def allowed(self, fmt: Format, profile: Profile, exact: Array, *inputs: Array) -> Array:
        allowed = self.ulps(fmt, profile) * fmt.ulp(exact)
        # Vulkan asks of float64 only what it asks of float32; opmatrix keeps OpenCL's limit.
        if profile == "relaxed" and self.vulkan and fmt.precision <= 24:
            return np.asarray(np.fmax(allowed, self.vulkan(fmt, exact, *inputs)))
        return np.asarray(allowed)


_CORRECTLY_ROUNDED = Limit(NEAREST, NEAREST, NEAREST, half=NEAREST, opencl_double=NEAREST)

# Sources: the OpenCL SPIR-V Environment Specification, "ULP Values for Math Instructions - Full
# Profile"; the CUDA C++ Programming Guide 13.0, "Mathematical Functions"; and the Vulkan
# Specification, "Precision and Operation of SPIR-V Instructions".
LIMITS = {
    "arithmetic": replace(_CORRECTLY_ROUNDED, vulkan=_ulps(1)),
    "fmod": replace(_CORRECTLY_ROUNDED, vulkan=_make_vulkan_remainder(np.trunc)),
    "remainder": replace(_CORRECTLY_ROUNDED, vulkan=_make_vulkan_remainder(np.floor)),
    "div": replace(_CORRECTLY_ROUNDED, opencl=2.5, opencl_float16=1, vulkan=_vulkan_div),
    "sqrt": replace(_CORRECTLY_ROUNDED, opencl=3, opencl_float16=1.5, vulkan=_ulps(_VULKAN_SQRT)),
    "rsqrt": Limit(2, 2.5, 1.5),
    "exp": Limit(3, 2.5, 1.5, _vulkan_exp),
    "expm1": Limit(3, 1.5, 1.5),
    "log": Limit(3, 1.5, 1.5, _vulkan_log),
    "log10": Limit(3, 2.5, 1.5, _vulkan_log10),
    "log1p": Limit(2, 1.5, 1.5),
    "sin": Limit(4, 2.5, 2.5, _vulkan_sin),
    "tan": Limit(5, 4.5, 2.5, _vulkan_tan, opencl_float16=2.5),
    "asin": Limit(4, 2.5, 2.5, _vulkan_asin),
    "atan": Limit(5, 2.5, 2.5, _vulkan_atan),
    "sinh": Limit(4, 3.5, 2.5, _vulkan_sinh),
    "cosh": Limit(4, 2.5, 1.5, _vulkan_sinh),
    "tanh": Limit(5, 2.5, 1.5, _vulkan_tanh),
    "asinh": Limit(4, 3.5, 3.5, _vulkan_area(1)),
    "acosh": Limit(4, 4.5, 3.5, _vulkan_area(-1)),
    "atanh": Limit(5, 3.5, 2.5, _vulkan_atanh),
    "atan2": Limit(6, 3.5, 2.5, _vulkan_atan2),
    "angle": Limit(6, 3.5, 2.5, _vulkan_angle),
    "degrees": Limit(2, 2, 2, _compute_vulkan_degrees_bound),  # not in CUDA
    "pow": Limit(16, 4.5, 2.5, _vulkan_pow, half=4),
    "hypot": Limit(4, 3.5, 2.5),
    "erf": Limit(16, 2.5, 2.5, opencl_float16=4),
    "erfc": Limit(16, 4.5, 5.5, opencl_float16=4),
    # OpenCL lacks these, and gives 16 to each special function that it has.
    "erfinv": Limit(16, 2.5, 5.5),
    "erfcx": Limit(16, 4.5, 4.5),
    "special": Limit(16, 6.5, 6.5),  # the larger of CUDA's limits for lgamma and i0
}
