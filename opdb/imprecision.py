"""The causes that describe how imprecise a result is, once no other fault explains it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opmatrix.opdb.cause_codes import Cause, CauseCode
from opmatrix.opdb.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    Array,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.evidence import Evidence
from opmatrix.opdb.explain import spell
from opmatrix.opdb.formats import TF32, Format, format_of, map_parts, narrow, widen
from opmatrix.opdb.problem import Sum

_COARSEST = 6.5  # bits, which a few steps in bfloat16 still keep
_ENOUGH = 8  # wrong elements, to speak of a pattern in them
COINCIDENCE = 0.005  # the chance that scattered errors may have of looking like a pattern
_NARROWER = (format_of(FLOAT32), TF32, format_of(FLOAT16), format_of(BFLOAT16))


def _rounding_mode(evidence: Evidence) -> str | None:
    fmt, claim = evidence.format, evidence.comparison.claim
    if fmt is None or is_complex(claim.dtype) or len(evidence.got) < _ENOUGH:
        return None
    if not np.any(claim.allowed):
        return None  # an exact operator rounds nothing
    normal = (np.abs(claim.exact) >= fmt.smallest_normal) & (np.abs(claim.exact) <= fmt.largest)
    # One rounding to float32 on the way can carry a rare element up.
    chopped = evidence.comparison.got == fmt.round(claim.exact, np.trunc)
    truncates = chopped[normal].mean() > 0.98 and chopped[normal & evidence.focus].mean() > 0.98
    return "truncation in place of rounding to nearest" if truncates else None


def _narrower_formats(fmt: Format, multiplies: bool) -> Iterator[Format]:
    for narrower in _NARROWER:
        if narrower.precision < fmt.precision and (narrower != TF32 or multiplies):
            yield narrower


def _multiplies(evidence: Evidence) -> bool:
    returned = evidence.question.problem.returned
    return isinstance(returned, Sum) and len(returned.factors) > 1


def _narrow_operands(evidence: Evidence) -> str | None:
    dtype = evidence.question.problem.dtype
    integral = not is_inexact(dtype)
    formats = [format_of(FLOAT64), format_of(FLOAT32)] if integral else []
    if is_inexact(dtype):
        formats = list(_narrower_formats(format_of(dtype), _multiplies(evidence)))
    if dtype == BOOL or evidence.comparison.claim.dtype == BOOL:
        return None
    near = np.prod(1 / evidence.at_focus(evidence.comparison.budget)) > 10 * COINCIDENCE
    if near and not integral and not evidence.question.op.elementwise:
        return None  # a few results just past their bounds would fit some rounding by chance
    # Rounding costs the last bits. A result that is far off matches only by luck, as through zero.
    far = (
        np.abs(evidence.got - evidence.wanted) > np.abs(evidence.wanted) / 8
        if not integral
        else False
    )
    for fmt in formats if np.mean(far) < 0.5 else ():
        for to_integer in (np.rint, np.trunc):

            def coarse(
                label: str, array: Array, fmt: Format = fmt, mode: Any = to_integer
            ) -> Array:
                if array.dtype != dtype or (label == "input" and "mat1" in evidence.call.arguments):
                    return array
                wide = array.astype(np.longdouble) if integral else widen(array)
                return narrow(map_parts(wide, lambda part: fmt.round(part, mode)), dtype)

            if evidence.explained_by(evidence.call.map_arrays(coarse)):
                return f"accuracy of about {fmt.precision} bits: operands rounded to {fmt.name}"
    return None


def _stalled(evidence: Evidence) -> str | None:
    fmt, got = evidence.format, evidence.got
    if (
        fmt is None
        or is_complex(got.dtype)
        or not isinstance(evidence.question.problem.returned, Sum)
    ):
        return None
    powers = (np.abs(np.frexp(got)[0]) == 0.5) & (np.abs(got) < np.abs(evidence.wanted) / 1.5)
    if powers.all() and evidence.inputs.size > 2**fmt.precision:
        return f"the sum stalls at {got[0]:g}, as in an accumulator of {fmt.precision} bits"
    return None


def _common_factor(evidence: Evidence) -> str | None:
    """As from a wrong count or constant, which can be as slight as a loss of precision."""
    got, wanted = evidence.got, evidence.wanted
    if evidence.format is None or is_complex(got.dtype) or len(np.unique(wanted)) < _ENOUGH:
        return None
    ratios = got / wanted
    factor = np.median(ratios)
    if not factor or not np.abs(ratios - factor).max() < min(abs(factor - 1), abs(factor)) / 16:
        return None
    return f"{_unnamed(evidence)}: {factor:.7g} times the right values"


def _accuracy(evidence: Evidence) -> str | None:
    fmt, claim = evidence.format, evidence.comparison.claim
    if fmt is None:
        return None
    scale = evidence.at_focus(np.abs(claim.exact) if claim.scale is None else claim.scale)
    error = evidence.at_focus(evidence.comparison.error)
    relative = error / np.maximum(scale, fmt.smallest_normal)
    bits = -np.log2(relative.max())
    sums = (
        isinstance(evidence.question.problem.returned, Sum) and not evidence.question.op.elementwise
    )
    if sums and fmt.precision < 24 and bits >= 3.5 and evidence.explained_by(profile="relaxed"):
        return (
            f"accuracy of about {min(round(bits), fmt.precision)} bits, like a 16-bit accumulator"
        )
    if not 3.5 <= bits < fmt.precision - 3:
        return None
    # A whole format's worth of error shows in most elements, and not only in the worst.
    typical = -np.log2(np.median(relative))
    widespread = evidence.focus.mean() > 0.25 and len(error) >= _ENOUGH
    like = [
        other.name
        for other in _narrower_formats(fmt, _multiplies(evidence))
        if widespread and -1.5 <= typical - other.precision <= 2.5
    ]
    hint = f", like {' or '.join(like)}" if like else f", where {fmt.name} has {fmt.precision}"
    if bits < _COARSEST and fmt.precision >= 24 and not evidence.question.op.elementwise:
        return None  # a wrong formula comes as near in some of its cases
    return f"accuracy of about {round(bits)} bits{_where(evidence)}{hint}{_input_range(evidence)}"


def _where(evidence: Evidence) -> str:
    subject = evidence.comparison.claim.subject
    return "" if subject in ("result", "values") else f" in {subject}"


def _input_range(evidence: Evidence) -> str:
    operands = list(evidence.question.problem.operands.values())
    if not evidence.question.op.elementwise or len(operands) != 1 or is_complex(operands[0].dtype):
        return ""
    dtype, wrong = evidence.question.problem.dtype, evidence.inputs
    for name, measure in (("input", np.asarray), ("|input|", np.abs)):
        low, high, tried = measure(wrong).min(), measure(wrong).max(), measure(operands[0])
        if len(wrong) >= _ENOUGH and 0 < np.mean((low <= tried) & (tried <= high)) < 0.4:
            return f", for {name} from {spell(low, dtype)} to {spell(high, dtype)}"
    return ""


def _unnamed(evidence: Evidence) -> str:
    comparison = evidence.comparison
    subject = comparison.claim.subject
    if comparison.claim.dtype == BOOL and subject != "result":
        return f"this does not hold: {subject}"
    got, wanted, where = evidence.got, evidence.wanted, _where(evidence)
    if not (np.isfinite(got).all() and np.isfinite(wanted).all()):
        return f"got {evidence.shown(got)} for {evidence.shown(wanted)}{where}"
    if comparison.ulps is None or (
        comparison.claim.only is not None and not np.any(comparison.claim.allowed)
    ):
        return f"wrong values{where}{_input_range(evidence)}"
    worst = evidence.at_focus(comparison.ulps).max()
    if comparison.claim.only is not None and worst <= 1:
        return f"not correctly rounded: error of {worst:.3g} ULP"
    return f"error of {worst:.3g} ULP{where}{_input_range(evidence)}"


def get_generic_code(evidence: Evidence) -> CauseCode:
    claim = evidence.comparison.claim
    if claim.dtype == BOOL and claim.subject != "result":
        return "property_violated"
    finite = np.isfinite(evidence.got).all() and np.isfinite(evidence.wanted).all()
    return "inaccurate" if finite else "wrong_non_finite"


def describe_error(evidence: Evidence) -> Cause:
    """For a result that no detector explains."""
    return Cause(get_generic_code(evidence), _accuracy(evidence) or _unnamed(evidence))


# The most specific first.
DETECTORS: tuple[tuple[CauseCode, Callable[[Evidence], str | None]], ...] = (
    ("truncation", _rounding_mode),
    ("narrow_operands", _narrow_operands),
    ("narrow_accumulator", _stalled),
    ("wrong_factor", _common_factor),
)
