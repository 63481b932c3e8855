"""A judgement in words and numbers: the call, its operands and the worst element."""

from typing import Any

import numpy as np

from opmatrix.opdb.calls import Call
from opmatrix.opdb.claims import Comparison
from opmatrix.opdb.dtypes import (
    BOOL,
    FLOAT8S,
    HALVES,
    Array,
    DType,
    Shape,
    is_complex,
    is_inexact,
    real_part,
)
from opmatrix.opdb.formats import format_of, narrow, widen
from opmatrix.opdb.judge import Judgement, quietly
from opmatrix.opdb.records import EXCERPT, LONGEST_TEXT, Element, Entry, Example

INCONCLUSIVE = "inconclusive: the bound on this input is so wide that all zeros would pass too"

_OPERANDS_SHOWN = 8
_ELEMENTS_SHOWN = 40
_EXCEPTIONS_SHOWN = 8


def spell(value: Any, dtype: DType, spare_digits: int = 0) -> str:
    """The shortest text that reads back as `value` in `dtype`, or with digits to spare."""
    if not is_inexact(dtype):
        return str(value)
    if is_complex(dtype):
        real, imaginary = (
            spell(x, real_part(dtype), spare_digits) for x in (value.real, value.imag)
        )
        return f"({real}{'' if imaginary.startswith('-') else '+'}{imaginary}j)"
    digits = int(format_of(dtype).precision * np.log10(2)) + 2 + spare_digits
    if value.dtype == np.longdouble and np.isfinite(value) and spare_digits:
        style = (
            np.format_float_positional if 1e-4 <= abs(value) < 1e16 else np.format_float_scientific
        )
        return str(style(value[()], digits, trim="-")) if value else f"{float(value):g}"
    if dtype.itemsize >= 4 and not spare_digits:
        return str(narrow(value, dtype)).removesuffix(".0")
    return f"{float(value):.{max(digits, 6)}g}"


def abridge(array: Array) -> str:
    """A long array by its ends or, if nearly constant, as one value and the exceptions."""
    if array.size > _ELEMENTS_SHOWN:
        flat = array.reshape(-1)
        raw = flat.view(f"V{array.itemsize}")
        for usual in (0, len(flat) // 2, -1):
            odd = np.flatnonzero(raw != raw[usual])
            if len(odd) <= _EXCEPTIONS_SHOWN:
                places = np.transpose(np.unravel_index(odd, array.shape)).tolist()
                but = ", ".join(f"{at} = {spell(array[*at], array.dtype)}" for at in places)
                return f"all {spell(flat[usual], array.dtype)}{but and ', but '}{but}"
    text = np.array2string(
        widen(array) if array.dtype in (*HALVES, *FLOAT8S) else array,
        separator=", ",
        threshold=_ELEMENTS_SHOWN,
        edgeitems=3 if array.ndim < 3 else 1,
        formatter={"all": lambda x: spell(x, array.dtype)},
    )
    return text[:LONGEST_TEXT]


@quietly
def worst_index(comparison: Comparison) -> Shape:
    """Of equally bad elements, the one with the largest error, and then the first."""
    budget = np.where(comparison.wrong, comparison.budget, -1)
    badness = comparison.error if comparison.ulps is None else comparison.ulps
    place = np.argmax(np.where(budget == budget.max(), badness, -1))
    return tuple(map(int, np.unravel_index(place, budget.shape)))


@quietly
def worst_element(judgement: Judgement) -> Element | None:
    comparison, question = judgement.failed, judgement.question
    if comparison is None:
        return None
    claim, index = comparison.claim, worst_index(comparison)
    if claim.dtype == BOOL and not index and question.op.cause:
        return None  # one property of the whole call, of which the cause says all

    def at(array: Array | float) -> Array:
        return np.asarray(np.broadcast_to(array, comparison.wrong.shape)[index])

    operands = question.call.arrays if question.op.elementwise else {}
    error = float(at(comparison.error))
    measurable = comparison.ulps is not None and np.isfinite(at(comparison.got) - at(claim.exact))
    return Element(
        subject=claim.subject,
        index=index,
        inputs={name: spell(at(operand), operand.dtype) for name, operand in operands.items()},
        got=spell(at(comparison.got), claim.dtype),
        exact=spell(at(claim.exact), claim.dtype, spare_digits=3),
        error=error,
        allowed=float(at(claim.allowed)),
        ulp=float(at(comparison.ulps)) if measurable and comparison.ulps is not None else None,
        wrong=int(np.count_nonzero(comparison.wrong)),
        total=comparison.wrong.size,
    )


def _excerpt(comparison: Comparison) -> tuple[Entry, ...]:
    """Neighbours in row-major order, which show a wrong tail or every other lane at a glance."""
    claim, shape = comparison.claim, comparison.wrong.shape
    middle = int(np.ravel_multi_index(worst_index(comparison), shape)) if shape else 0
    start = max(0, min(middle - EXCERPT // 2, comparison.wrong.size - EXCERPT))
    got, exact = (np.broadcast_to(x, shape) for x in (comparison.got, claim.exact))
    places = range(start, min(start + EXCERPT, comparison.wrong.size))
    return tuple(
        Entry(
            index=index,
            got=spell(np.asarray(got[index]), claim.dtype),
            exact=spell(np.asarray(exact[index]), claim.dtype, spare_digits=3),
            wrong=bool(comparison.wrong[index]),
        )
        for index in (tuple(map(int, np.unravel_index(place, shape))) for place in places)
    )


@quietly
def example(call: Call, judgement: Judgement | None = None, detail: str = "") -> Example:
    shown = list(call.arrays.items())[:_OPERANDS_SHOWN]
    worst = worst_element(judgement) if judgement else None
    return Example(
        call=str(call)[:LONGEST_TEXT],
        operands={label: abridge(array) for label, array in shown},
        worst=worst,
        excerpt=_excerpt(judgement.failed) if worst and judgement and judgement.failed else (),
        detail=detail[-LONGEST_TEXT:],
    )


def describe(element: Element) -> str:
    place = f"{element.subject}{list(element.index) if element.index else ''}"
    inputs = ", ".join(f"{name} = {value}" for name, value in element.inputs.items())
    ulp = "" if element.ulp is None else f" ({element.ulp:.4g} ULP)"
    return (
        f"{place}{f' at {inputs}' if inputs else ''}: got {element.got}, exact {element.exact}, "
        f"error {element.error:.3g}{ulp}, allowed {element.allowed:.3g}; "
        f"{element.wrong:,} of {element.total:,} elements wrong"
    )
