"""The particular numbers at which kernels break."""

import math
from functools import cache

import numpy as np

from opmatrix.opdb.dtypes import FLOAT16, FLOAT32, FLOAT64, Array, DType
from opmatrix.opdb.formats import Format, format_of

_LN2 = 0.6931471805599453
_HALF_PI = 1.5707963267948966
_NEIGHBOURS = 2


@cache
def special_floats(fmt: Format, brief: bool = False) -> Array:
    """Few enough that an operator can get every pair of them, or if `brief` every triple."""
    magnitudes = [0, 1, 2.5, math.inf, fmt.largest, fmt.smallest_subnormal, 0.5]
    if not brief:
        root = 2.0 ** ((fmt.highest_exponent + 1) // 2)
        magnitudes += [2, 3, fmt.smallest_normal, fmt.smallest_normal - fmt.smallest_subnormal]
        magnitudes += [1 - fmt.unit, 1 + 2 * fmt.unit, 1.5 * root, 0.75 / root]
        magnitudes += [1 / fmt.unit - 1, 0.75 * fmt.largest, 100]
    return np.array([math.nan, *(sign * x for x in magnitudes for sign in (1.0, -1.0))])


@cache
def special_integers(low: int, high: int, brief: bool = False) -> Array:
    numbers = {low, low + 1, -2, -1, 0, 1, 2, 3, high - 1, high}
    if not brief:
        # Where a narrower integer or a float's significand runs out.
        edges = [2**bits + step for bits in (7, 8, 15, 16, 24, 31, 32, 53) for step in (0, 1)]
        numbers |= {-7, 7, high // 2, high // 2 + 1, *edges, *(-edge for edge in edges)}
    return np.array(sorted(n for n in numbers if low <= n <= high), np.int64)


@cache
def landmarks(dtype: DType) -> Array:
    """Where implementations switch method, and where functions overflow, vanish or have poles.

    Every unary operator gets all of them, each with its neighbours and with both signs.
    """
    fmt = format_of(dtype)
    points = [k / 64 for k in range(1, 257)] + [k / 4 for k in range(17, 129)]
    points += [k / 10 for k in range(1, 100)] + [float(k) for k in range(33, 160)]
    points += [k * _LN2 / 2 for k in range(1, 64)] + [k * _HALF_PI / 2 for k in range(1, 129)]
    points += [(2**k + odd) * _HALF_PI for k in range(6, 40) for odd in (0, 1)]
    points += [float(f"1e{k}") for k in range(-45, 39)]
    points += [math.sqrt(2), math.sqrt(0.5), math.sqrt(2) - 1, 1 - math.sqrt(0.5)]
    points += [math.ldexp(1, k) for k in range(-160, 130)]
    points += [math.ldexp(1, k) + 0.5 for k in range(54)]
    points += [math.ldexp(1, k) - 0.5 for k in range(54)]
    for other in (fmt, *map(format_of, (FLOAT16, FLOAT32, FLOAT64))):
        edges = [other.largest, other.smallest_normal, other.smallest_subnormal]
        points += [*edges, *map(math.sqrt, edges), 1 / other.smallest_normal]
        lowest = other.lowest_exponent - other.precision
        for exponent in (
            other.highest_exponent + 1,
            other.lowest_exponent,
            lowest,
            other.precision,
        ):
            near = [abs(exponent) + step / 2 for step in range(-4, 13)]
            points += [x * scale for x in near for scale in (1, _LN2, _LN2 / 2)]
    with np.errstate(over="ignore"):
        centres = np.unique(fmt.round(np.array(points)))
        centres = centres[np.isfinite(centres)]
        below, above = fmt.ulp(centres * (1 - fmt.unit)), fmt.ulp(centres)
        around = [centres + step * above for step in range(_NEIGHBOURS + 1)]
        around += [centres - step * below for step in range(1, _NEIGHBOURS + 1)]
        magnitudes = np.unique(np.abs(fmt.round(np.concatenate(around))))
    return np.stack([magnitudes, -magnitudes], axis=1).reshape(-1)
