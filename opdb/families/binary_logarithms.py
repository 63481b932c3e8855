"""Functions of two operands that are built on a logarithm."""

from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import FLOATS, INEXACT, REALS, Array, DType, is_complex, is_inexact
from opmatrix.opdb.families.binary import Lean, binary, paired_extremes
from opmatrix.opdb.families.elementwise import Elementwise, Fills
from opmatrix.opdb.families.unary import log1p
from opmatrix.opdb.formats import from_parts
from opmatrix.opdb.operator import to_float
from opmatrix.opdb.rules.base import if_complex
from opmatrix.opdb.rules.branches import AnyBranch
from opmatrix.opdb.rules.conditioned import Conditioned
from opmatrix.opdb.rules.propagated import Propagated, value_of


def _peak_and_gap(input: Any, other: Any) -> tuple[Any, Any]:
    peak = np.maximum(input, other)
    return peak, np.where(np.isfinite(peak), np.minimum(input, other) - peak, 0)


def logaddexp(input: Any, other: Any) -> Any:
    if is_complex(input.dtype):
        return _complex_logaddexp(input, other)
    peak, gap = _peak_and_gap(input, other)
    return peak + np.log1p(np.exp(gap))


def _complex_logaddexp(input: Array, other: Array) -> Array:
    first = input.real > other.real
    peak, rest = np.where(first, input, other), np.where(first, other, input)
    total = peak + log1p(np.asarray(np.exp(rest - peak)))
    return from_parts(total.real, np.arctan2(np.sin(total.imag), np.cos(total.imag)))


def logaddexp2(input: Any, other: Any) -> Any:
    peak, gap = _peak_and_gap(input, other)
    ln2 = np.log(input.dtype.type(2))
    return peak + np.log1p(np.exp(gap * ln2)) / ln2


def _sums(dtype: DType) -> list[Fills]:
    """Beside a zero, the result is the small logarithm alone."""
    return [("twin", "twin"), ("ties", "ties"), ("ordinary.3", "ordinary.3"), ("zeros", "sweep.4")]


def _extreme_sums(dtype: DType) -> list[Fills]:
    offsets = [(fill, fill) for fill in ("offset", "offset.-50", "ordinary.6")]
    return [*paired_extremes(dtype), *offsets, ("sweep.7", "zeros"), ("zeros", "sweep.10")]


_SUMS = Lean(
    Elementwise(
        {"input": "ordinary", "other": "ordinary"},
        more={"values": _sums, "extremes": _extreme_sums},
    )
)
_LOG_OF_SUM = if_complex(
    Propagated(),
    AnyBranch(Conditioned(angle=lambda input, other: np.abs(input.imag) + np.abs(other.imag))),
)


def xlogy(input: Any, other: Any) -> Any:
    return np.where((value_of(input) == 0) & ~np.isnan(value_of(other)), 0, input * np.log(other))


def _logarithms(dtype: DType) -> list[Fills]:
    pairs: list[Fills] = [("ties", "ties"), ("binades.6", "magnitudes.12")]
    return [*pairs, ("ordinary", "near-one")] if is_inexact(dtype) else pairs


def _extreme_logarithms(dtype: DType) -> list[Fills]:
    return [("ordinary", "magnitudes"), ("binades", "positive"), ("zeros", "sprinkled")]


_LOGARITHMS = Elementwise(
    {"input": "ordinary", "other": "positive"},
    more={"values": _logarithms, "extremes": _extreme_logarithms},
)

OPERATORS = (
    binary("logaddexp", logaddexp, _LOG_OF_SUM, INEXACT, cases=_SUMS),
    binary("logaddexp2", logaddexp2, Propagated(), FLOATS, cases=_SUMS),
    binary(
        *("xlogy", xlogy, Propagated(), REALS, "special.xlogy"),
        cases=Lean(_LOGARITHMS, lambda dtype, draft: not is_inexact(dtype)),
        promote=to_float,
    ),
)
