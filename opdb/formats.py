"""Binary floating-point formats, and the wider type in which each one's reference is computed."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from opmatrix.opdb.dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX128,
    FLOAT8_E4M3,
    FLOAT8S,
    FLOAT32,
    FLOAT64,
    HALVES,
    INT64,
    Array,
    DType,
    is_complex,
    is_inexact,
    real_part,
)

_EXPONENT_BITS = np.uint64(0x7FF << 52)
_NARROW = (*HALVES, *FLOAT8S)


@dataclass(frozen=True)
class Format:
    name: str
    precision: int  # bits of the significand, the hidden one included
    lowest_exponent: int  # of a normal number
    highest_exponent: int
    has_infinity: bool = True  # without one, the last number of the top binade is the NaN

    @property
    def unit(self) -> float:
        """The unit roundoff: the largest relative error of rounding to nearest."""
        return 2.0**-self.precision

    @property
    def largest(self) -> float:
        return (2 - (2 if self.has_infinity else 4) * self.unit) * 2.0**self.highest_exponent

    @property
    def smallest_normal(self) -> float:
        return 2.0**self.lowest_exponent

    @property
    def smallest_subnormal(self) -> float:
        return 2.0 ** (self.lowest_exponent - self.precision + 1)

    def ulp(self, values: Array) -> Array:
        """The spacing of this format at each of the wide `values`; at the modulus if complex."""
        doubles = magnitude = np.asarray(values)
        if doubles.dtype != FLOAT64:
            magnitude = np.abs(values)
            with np.errstate(over="ignore"):
                doubles = np.asarray(magnitude, np.float64)
        binade = np.asarray(doubles.view(np.uint64) & _EXPONENT_BITS).view(np.float64)
        if magnitude.dtype == np.longdouble:  # it may have rounded up into the next binade
            binade = np.where(binade > magnitude, binade / 2, binade)
        binade.clip(self.smallest_normal, 2.0**self.highest_exponent, out=binade)
        binade *= 2 * self.unit
        return np.asarray(binade, magnitude.dtype)

    def overflows(self, magnitude: Array) -> Array:
        """Where a wide magnitude rounds to infinity."""
        half_ulp = self.unit * 2.0**self.highest_exponent
        return np.asarray(magnitude - half_ulp >= self.largest)

    def round(self, values: Array, to_integer: Any = np.rint) -> Array:
        """Real wide `values`, rounded once to this format and still in their wide type."""
        spacing = self.ulp(values)
        with np.errstate(all="ignore"):
            rounded: Array = to_integer(values / spacing) * spacing
            return np.where(np.abs(rounded) > self.largest, rounded * np.inf, rounded)

    def is_subnormal(self, values: Array) -> Array:
        return np.asarray((values != 0) & (np.abs(values) < self.smallest_normal))


TF32 = Format("TF32", 11, -126, 127)

# 64 on x86, 113 on Arm Linux, and 53 on Windows and on Arm macOS.
LONG_DOUBLE_PRECISION = int(np.finfo(np.longdouble).nmant) + 1
# The series and iterations of the references stop at 64 bits, however wide long double is.
REFERENCE_PRECISION = min(LONG_DOUBLE_PRECISION, 64)


@cache
def format_of(dtype: DType) -> Format:
    info = ml_dtypes.finfo(real_part(dtype))  # type: ignore[no-untyped-call]
    name, has_infinity = real_part(dtype).name, dtype != FLOAT8_E4M3
    return Format(name, info.nmant + 1, info.minexp, info.maxexp - 1, has_infinity)


def accumulator_of(fmt: Format) -> Format:
    return max(fmt, format_of(FLOAT32), key=lambda candidate: candidate.precision)


@cache
def wide_type(dtype: DType) -> DType:
    if not is_inexact(dtype):
        return dtype
    if real_part(dtype) == FLOAT64:
        return np.dtype(np.clongdouble if is_complex(dtype) else np.longdouble)
    return COMPLEX128 if is_complex(dtype) else FLOAT64


@np.errstate(invalid="ignore")  # a signalling NaN is an input like any other
def widen(array: Array) -> Array:
    return array.astype(wide_type(array.dtype), copy=False)


def narrow(values: Any, dtype: DType) -> Array:
    """`values` rounded once to `dtype`. Integers wrap, and an imaginary part may be dropped."""
    array = np.asarray(values)
    if array.dtype == dtype:
        return array
    if is_complex(array.dtype) and not is_complex(dtype) and dtype != BOOL:
        array = array.real
    with np.errstate(all="ignore"):
        # These casts go by way of float32 or float64, and so would round twice.
        if dtype in _NARROW and array.dtype in (INT64, np.longdouble):
            array = format_of(dtype).round(array.astype(np.longdouble))
        elif dtype in (BFLOAT16, *FLOAT8S):
            array = format_of(dtype).round(array.astype(FLOAT64))
        return array.astype(dtype, copy=False)


def from_parts(real: Array, imaginary: Array) -> Array:
    """Unlike `real + 1j * imaginary`, this keeps infinities and the sign of zero."""
    joined = np.empty(np.shape(real), np.result_type(real, np.complex64))
    joined.real, joined.imag = real, imaginary
    return joined


def map_parts(values: Array, convert: Any) -> Array:
    if is_complex(values.dtype):
        return from_parts(convert(values.real), convert(values.imag))
    return np.asarray(convert(values))
