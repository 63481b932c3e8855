"""Functions that put a number together from its parts, or step to its neighbour."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, quick
from opmatrix.opdb.dtypes import (
    ALL,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    Array,
    DType,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.families.binary import PAIRS, Lean, binary
from opmatrix.opdb.families.elementwise import Elementwise, Fills
from opmatrix.opdb.families.sizes import MEDIUM
from opmatrix.opdb.formats import format_of, from_parts, map_parts, narrow, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments, Operator, to_float
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import EXACT, Either
from opmatrix.opdb.rules.conditioned import Conditioned
from opmatrix.opdb.rules.scaled import Polar, PowerOfTwo

_INT32: DType = np.dtype(np.int32)
_SATURATING = 2**16  # an exponent that takes any number out of the range of long double


def complex_from(real: Array, imag: Array) -> Array:
    return from_parts(*np.broadcast_arrays(real, imag))


def polar(abs: Array, angle: Array) -> Array:
    return complex_from(abs * np.cos(angle), abs * np.sin(angle))


def _no_point(abs: Array, angle: Array) -> Mask:
    return np.asarray(~np.isfinite(abs) | (abs < 0) | np.isinf(angle))


def _far_points(dtype: DType) -> list[Fills]:
    angles = [("positive", fill) for fill in ("sweep.17", "binades", "landmark")]
    return [*angles, ("magnitudes", "ordinary")]


_POINTS = Elementwise(
    {"abs": "positive", "angle": "ordinary"},
    more={"values": lambda dtype: [("magnitudes.12", "sweep.5")], "extremes": _far_points},
)


def ldexp(input: Array, other: Array) -> Array:
    whole = np.rint(np.clip(other.real, -_SATURATING, _SATURATING))
    scaled = np.where(np.abs(whole) == _SATURATING, input, input * np.exp2(other - whole))
    exponent = np.nan_to_num(whole).astype(_INT32)
    return map_parts(scaled, lambda x: np.ldexp(x, exponent))


def _zero_times_infinity(input: Array, other: Array) -> Mask:
    """A scaling leaves zero and infinity alone, and the defining product is NaN."""
    return np.asarray(((input == 0) & (other == np.inf)) | (np.isinf(input) & (other == -np.inf)))


def _is_no_scaling(problem: Problem) -> bool:
    return is_complex(problem.dtype) or bool((problem.arguments["other"] % 1 > 0).any())


_SCALING = Either(
    PowerOfTwo("arithmetic"),
    "if complex or with a fractional exponent",
    _is_no_scaling,
    Conditioned(angle=lambda input, other: other.imag),
    by_values=True,
)


class _Scalings(Elementwise):
    """Beside floats, the fill `exponents` is a tensor of integers, as it is in most uses."""

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        yield from super().extremes(dtype)
        if is_inexact(dtype):
            yield quick(input=Tensor((MEDIUM,)), other=Tensor((MEDIUM,), "special", dtype=INT64))

    def _drafter(self, dtype: DType) -> Callable[..., Draft]:
        usual = super()._drafter(dtype)

        def draft(*args: Any, **kwargs: Any) -> Draft:
            plain = usual(*args, **kwargs)
            other = plain.arguments["other"]
            if is_inexact(dtype) and other.fill.startswith("exponents"):
                other = replace(other, dtype=_INT32)
            return replace(plain, arguments={**plain.arguments, "other": other})

        return draft


def _far_scalings(dtype: DType) -> list[Fills]:
    """Exponents that carry a number from one end of the range to the other."""
    fmt = format_of(dtype if is_inexact(dtype) else FLOAT32)
    exponents = f"exponents.{fmt.highest_exponent - fmt.lowest_exponent + fmt.precision + 3}"
    fills = ("ordinary", "binades", "special", *(("subnormal", "huge") * is_inexact(dtype)))
    return [(fill, exponents) for fill in fills]


_SCALINGS = _Scalings(
    {"input": "ordinary", "other": "exponents.9"},
    more={
        "values": lambda dtype: (
            [("ordinary", "whole.9"), ("ordinary", "ordinary")] * is_inexact(dtype)
        ),
        "extremes": _far_scalings,
    },
)


def nextafter(input: Array, other: Array) -> Array:
    return np.where(input == other, other, np.nextafter(input, other))


class _InOwnFormat(Operator):
    """The result depends on the format, so the reference gets its operands in that."""

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        problem = super().pose(arguments, profile, flush)

        def reference(**operands: Array) -> Array:
            held = {name: narrow(x, problem.dtype) for name, x in operands.items()}
            return widen(self.reference(**held))

        return replace(problem, reference=reference)


def _steps(dtype: DType) -> list[Fills]:
    starts = "every" if dtype.itemsize == 2 else "landmark"
    return [(starts, "huge"), (starts, "zeros"), ("subnormal", "subnormal")]


_STEPS = replace(PAIRS, more={**PAIRS.more, "extremes": _steps})
_PARTS = Elementwise({"real": "ordinary", "imag": "ordinary"})

OPERATORS = (
    binary("complex", complex_from, EXACT, (FLOAT32, FLOAT64), cases=_PARTS),
    binary("polar", polar, Polar(), (FLOAT32, FLOAT64), cases=_POINTS, undefined=_no_point),
    binary(
        *("ldexp", ldexp, _SCALING, ALL),
        cases=Lean(_SCALINGS, lambda dtype, draft: dtype not in FLOATS),
        promote=to_float,
        undefined=_zero_times_infinity,
    ),
    _InOwnFormat(
        "nextafter", "binary", nextafter, EXACT, FLOATS, _STEPS.generators, elementwise=True
    ),
)
