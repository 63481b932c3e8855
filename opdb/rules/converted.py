"""The rule for a conversion from one dtype to another."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.claims import Claim, compare
from opmatrix.opdb.dtypes import (
    BOOL,
    FLOAT32,
    INT64,
    INTEGERS,
    Array,
    DType,
    is_complex,
    is_inexact,
    real_part,
)
from opmatrix.opdb.formats import Format, format_of, map_parts, narrow, widen
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem

if TYPE_CHECKING:
    from opmatrix.opdb.judge import Judgement

_ENOUGH = 4  # wrong elements, so that they do not fit a mistake by chance


@dataclass(frozen=True)
class Converted:
    """The result is the argument named `source`, broadcast and converted to the result's dtype."""

    source: str = "input"

    def claims(self, problem: Problem) -> list[Claim]:
        source, dtype = self.values(problem), problem.dtype
        only = widen(narrow(source, dtype))
        claim = Claim(only, dtype, only=only, any_zero=problem.profile == "relaxed")
        is_number = isinstance(problem.given.get(self.source), int)

        def observe(outputs: tuple[Array, ...]) -> Array:
            """Any other right answer stands for the nearest."""
            got = outputs[0]
            for other in _other_answers(problem, source, is_number):
                wrong = compare(replace(claim, exact=other, only=other), outputs, False).wrong
                got = np.where(wrong, got, only)
            return got

        if dtype in INTEGERS:
            return [claim.waive(_out_of_range(source, *_limits(dtype)))]
        if dtype == BOOL or is_complex(dtype) or source.dtype == dtype:
            return [replace(claim, observe=observe)]
        # Errors are measured from the source, which may need more bits than the wide type has.
        exact = source.real.astype(np.longdouble if source.real.itemsize == 8 else only.dtype)
        half_ulp = np.where(np.isfinite(only), format_of(dtype).ulp(exact) / 2, 0)
        return [replace(claim, exact=exact, allowed=half_ulp, observe=observe)]

    def values(self, problem: Problem) -> Array:
        """The source of each element of the result, in its own dtype."""
        given = problem.given.get(self.source, problem.arguments[self.source])
        return np.broadcast_to(given, problem.exact.shape)

    def describe(self, profile: Profile) -> str:
        rounded = "to nearest or towards zero" if profile == "relaxed" else "to nearest"
        return f"rounded {rounded}, perhaps by way of float32; integers truncate and wrap"


def _out_of_range(source: Array, low: int, high: int) -> Array | bool:
    """C leaves these undefined, and processors differ."""
    if not is_inexact(source.dtype):
        return False
    whole = np.trunc(widen(source).real)
    return np.asarray(~((whole >= float(low)) & (whole < float(high + 1))))


def _flush(fmt: Format, values: Array) -> Array:
    return np.where(fmt.is_subnormal(values), values * 0, values)


def _other_answers(problem: Problem, source: Array, is_number: bool) -> Iterator[Array]:
    dtype = problem.dtype
    # A number below the normal range may be flushed although it would round up into it.
    for flushed in {real_part(source.dtype), real_part(dtype)} & set(problem.flushed):
        yield widen(narrow(map_parts(widen(source), partial(_flush, format_of(flushed))), dtype))
    if not is_inexact(dtype):
        return
    fmt = format_of(dtype)
    if dtype.itemsize < FLOAT32.itemsize <= source.itemsize:
        yield widen(narrow(narrow(source, FLOAT32), dtype))
    if is_number:  # it may be passed as a double
        yield widen(narrow(source + 0.0, dtype))
    if not fmt.has_infinity:  # an overflow gives NaN, or saturates
        yield widen(narrow(np.clip(narrow(source, FLOAT32), -fmt.largest, fmt.largest), dtype))
    if problem.profile == "relaxed":
        wide = widen(source).astype(np.clongdouble)
        yield widen(narrow(map_parts(wide, lambda x: fmt.round(x, np.trunc)), dtype))


def cause_of_conversion(judgement: "Judgement") -> Cause | None:
    """The conversion that the wrong elements agree with, if it is a common mistake."""
    problem, rule, failed = judgement.question.problem, judgement.question.op.rule, judgement.failed
    if not isinstance(rule, Converted) or failed is None or is_complex(problem.dtype):
        return None
    source, got = rule.values(problem)[failed.wrong], failed.got[failed.wrong]
    for text, values in _mistakes(source, problem.dtype) if len(got) >= _ENOUGH else ():
        if np.array_equal(widen(narrow(values, problem.dtype)), got, equal_nan=True):
            conversion = f"from {source.dtype.name} to {problem.dtype.name}"
            return Cause("wrong_conversion", f"{conversion}: {text}")
    return None


def _mistakes(source: Array, dtype: DType) -> Iterator[tuple[str, Array]]:
    wide = widen(source).real.astype(np.longdouble)
    if dtype == BOOL:
        yield "only the real part is tested", wide if is_complex(source.dtype) else source
        yield "only the low byte of the whole part is tested", narrow(wide, INT64) % 256
    elif dtype in INTEGERS and not is_inexact(source.dtype):
        yield "saturates, where it should wrap", np.clip(wide, *_limits(dtype))
    elif dtype in INTEGERS:
        yield "rounds down, not towards zero", np.floor(wide)
        yield "rounds to nearest, not towards zero", np.rint(wide)
    else:
        fmt = format_of(dtype)
        if fmt.overflows(np.abs(wide)).all():
            yield "saturates, where it should overflow", np.clip(wide, -fmt.largest, fmt.largest)
        elif not fmt.is_subnormal(wide).all() and np.isfinite(wide).all() and wide.all():
            yield "ties round away from zero", fmt.round(wide, _away)
            yield "truncation in place of rounding to nearest", fmt.round(wide, np.trunc)


def _limits(dtype: DType) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _away(values: Array) -> Array:
    return np.asarray(np.trunc(values + np.copysign(0.5, values)))
