"""What a rule demands of a result, and the element-by-element test of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import itemgetter
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import BOOL, Array, DType, Shape, is_complex, is_inexact
from opmatrix.opdb.formats import format_of, narrow, widen

Mask = Array | bool

_GLANCE = 64  # elements


@dataclass(frozen=True, eq=False)
class Claim:
    """`observe(outputs)` lies within `allowed` of `exact`. An infinite bound admits anything."""

    exact: Array
    dtype: DType
    allowed: Array | float = 0.0
    only: Array | None = None  # where one value alone is right: that value
    any_zero: Mask = True
    overflows: tuple[Mask, Mask] = (False, False)  # a legitimate order can reach +inf, or -inf
    scale: Array | None = None  # what errors are relative to, where that is not the exact value
    subject: str = "result"
    observe: Callable[[tuple[Array, ...]], Array] = itemgetter(0)

    @cached_property
    def nearest(self) -> Array:
        """The best answer that the dtype can hold."""
        return widen(narrow(self.exact, self.dtype)) if self.only is None else self.only

    @cached_property
    def defined(self) -> Array:
        finite, shape = np.asarray(np.isfinite(self.allowed)), self.exact.shape
        return finite if finite.shape == shape else np.full(shape, finite)

    def waive(self, undefined: Mask) -> "Claim":
        if not np.any(undefined):
            return self
        return replace(self, allowed=np.where(undefined, np.inf, self.allowed))

    def is_conclusive(self, flush: bool) -> bool:
        """False if the bound is so wide that all zeros would pass for a result that is not zero."""
        if self.exact.size > _GLANCE and self._first(_GLANCE)._refutes_zero(flush).any():
            return True
        return not self.exact.size or bool(self.settles(flush, np.ndarray.any))

    def settles(self, flush: bool, some: Callable[[Array], Any]) -> Any:
        """Whether it is conclusive, in each of the parts to which `some` reduces a mask."""
        if (refuting := some(self._refutes_zero(flush))).all():
            return refuting
        all_zero = ~some(np.asarray(self.defined & (self.nearest != 0)))
        return refuting | (some(self.defined) & all_zero)

    def _refutes_zero(self, flush: bool) -> Array:
        if not is_inexact(self.dtype):
            return self.defined
        floor = format_of(self.dtype).smallest_normal if flush else 0
        beyond = ~(np.abs(self.exact) <= self.allowed + floor)
        return np.asarray(beyond & (self.nearest != 0) & self.defined)

    def _first(self, count: int) -> "Claim":
        def first(values: Array | float) -> Array:
            return np.broadcast_to(values, self.exact.shape).flat[:count]

        only = None if self.only is None else first(self.only)
        return Claim(first(self.exact), self.dtype, first(self.allowed), only)


def holds(subject: str, shape: Shape, observe: Callable[[tuple[Array, ...]], Any]) -> Claim:
    """A property of the outputs, which `observe` tests element by element."""
    return Claim(np.ones(shape, BOOL), BOOL, subject=subject, observe=observe)


@dataclass(frozen=True, eq=False)
class Comparison:
    claim: Claim
    got: Array
    wrong: Array
    error: Array  # zero where there is nothing to measure, and infinite for NaN against a number

    def forgive(self, right: Mask) -> "Comparison":
        forgiven = self.wrong & right
        return replace(
            self, wrong=np.asarray(self.wrong & ~forgiven), error=np.where(forgiven, 0, self.error)
        )

    @cached_property
    def is_perfect(self) -> bool:
        return not (self.wrong.any() or self.error.any())

    @cached_property
    def budget(self) -> Array:
        """Error over bound: above 1 exactly where the element is wrong."""
        if self.is_perfect:
            return np.zeros(self.error.shape)
        share = np.asarray(self.error / self.claim.allowed, np.float64)
        if not self.wrong.any():
            np.copyto(share, 0, where=np.isnan(share))
            return share.clip(0, 1, out=share)
        share = np.where(self.error == 0, 0, share)
        beyond = np.where(self.error == 0, np.inf, np.fmax(share, np.nextafter(1, 2)))
        return np.where(self.wrong, beyond, np.fmin(share, 1))

    @cached_property
    def ulps(self) -> Array | None:
        if not is_inexact(self.claim.dtype):
            return None
        if self.is_perfect:
            return np.zeros(self.error.shape)
        return np.asarray(self.error / format_of(self.claim.dtype).ulp(self.claim.exact), float)


def compare(claim: Claim, outputs: tuple[Array, ...], flush: bool) -> Comparison:
    """Test wide `outputs`. Callers silence NumPy's warnings: NaN and overflow are routine here."""
    got = np.asarray(claim.observe(outputs))
    if _is_all_exact(claim, got):
        return Comparison(claim, got, np.zeros(got.shape, BOOL), np.zeros(got.shape))
    if not is_inexact(claim.dtype):
        wrong = np.asarray((got != claim.exact) & claim.defined)
        # Unsigned, so that the distance between any two int64 values fits.
        high, low = (pick(got, claim.exact).astype(np.uint64) for pick in (np.maximum, np.minimum))
        return Comparison(claim, got, wrong, np.where(wrong, high - low, 0).astype(np.float64))

    error = np.abs(got - claim.exact)
    if claim.only is not None:
        right = _identical(got, claim.only, claim.any_zero)
    elif not (right := _within(claim, got, error)).all():
        right = right | _identical(got, claim.nearest, claim.any_zero)
    excused = ~claim.defined
    if not right.all():
        excused = excused | (~right & _excused(claim, got, flush))
    measured = np.isfinite(error) & ~excused
    wrong = np.asarray(~(right | excused))
    if not measured.all():
        error = np.where(measured, error, np.where(wrong, np.inf, 0) if wrong.any() else 0)
    if flush:
        error = _discount_flushing(claim, got, error, right & measured)
    return Comparison(claim, got, wrong, np.asarray(error))


def _discount_flushing(claim: Claim, got: Array, error: Array, accepted: Array) -> Array:
    """`error`, less what a declared flush to zero contributes to the `accepted` elements."""
    parts = (np.real, np.imag) if is_complex(claim.dtype) else (np.real,)
    flushed = [accepted & (part(got) == 0) & (error != 0) for part in parts]
    if not any(mask.any() for mask in flushed):
        return error
    # Above this limit a subnormal operand is below one ULP, and flushing it explains no zero.
    fmt = format_of(claim.dtype)
    limit = fmt.smallest_normal / fmt.unit
    flushed = [
        mask & (np.abs(part(claim.exact)) < limit) & (part(claim.nearest) != 0)
        for part, mask in zip(parts, flushed, strict=True)
    ]
    residuals = (
        np.where(mask, 0, np.abs(part(got - claim.exact)))
        for part, mask in zip(parts, flushed, strict=True)
    )
    return np.where(np.any(flushed, axis=0), reduce(np.hypot, residuals), error)


def _is_all_exact(claim: Claim, got: Array) -> bool:
    """A short cut for what only moves values. A long double has padding, and so may miss it."""
    if claim.only is not claim.exact or (got.dtype, got.shape) != (
        claim.exact.dtype,
        claim.exact.shape,
    ):
        return False
    return got.tobytes() == claim.exact.tobytes()


def _identical(got: Array, wanted: Array, any_zero: Mask) -> Array:
    if is_complex(wanted.dtype):
        real = _identical(got.real, wanted.real, any_zero)
        return np.asarray(real & _identical(got.imag, wanted.imag, any_zero))
    equal = got == wanted
    if any_zero is not True:
        equal = equal & _or(np.signbit(got) == np.signbit(wanted), any_zero)
    return np.asarray(equal | (np.isnan(got) & np.isnan(wanted)))


def _within(claim: Claim, got: Array, error: Array) -> Array:
    close = error <= claim.allowed
    if claim.any_zero is not True and not is_complex(claim.dtype):
        # Two zeros that are not identical differ in sign.
        close = close & _or((got != 0) | (claim.exact != 0), claim.any_zero)
    return np.asarray(close)


def _or(mask: Array, other: Mask) -> Array:
    """NumPy has no vector loop for a mask beside a single truth value."""
    return mask if other is False else np.asarray(mask | other)


def _excused(claim: Claim, got: Array, flush: bool) -> Array:
    """Where the edges of the format's range explain a value outside the bound."""
    fmt, magnitude = format_of(claim.dtype), np.abs(claim.exact)
    excused = _overflowed(claim, got)
    if claim.only is None:
        beyond = fmt.overflows(magnitude + claim.allowed)
        if is_complex(claim.dtype):
            # C99 lets any part of an infinite or invalid complex number be infinite or NaN.
            excused = excused | (~np.isfinite(got) & (beyond | np.isnan(magnitude)))
        else:
            excused = excused | (beyond & (got == np.copysign(np.inf, claim.exact)))
    if flush:
        excused = excused | _flushed(claim, got, fmt.smallest_normal)
    return np.asarray(excused)


def _overflowed(claim: Claim, got: Array) -> Array:
    above, below = claim.overflows
    if is_complex(claim.dtype):
        return np.asarray((above | below) & ~np.isfinite(got))
    # An infinite term stays so, or meets an overflow of the other sign.
    opposed = (above | (claim.exact == np.inf)) & (below | (claim.exact == -np.inf))
    reached = np.where(got > 0, above, below) & np.isinf(got) & np.isfinite(claim.exact)
    return np.asarray(reached | (opposed & np.isnan(got)))


def _flushed(claim: Claim, got: Array, smallest_normal: float) -> Array:
    def part(got: Array, exact: Array) -> Array:
        return np.asarray(
            (got == 0) & (exact != 0) & (np.abs(exact) - claim.allowed < smallest_normal)
        )

    if not is_complex(claim.dtype):
        return part(got, claim.exact)
    real, imaginary = (
        part(mine, exact) | (np.abs(mine - exact) <= claim.allowed) | _identical(mine, exact, False)
        for mine, exact in ((got.real, claim.exact.real), (got.imag, claim.exact.imag))
    )
    some = part(got.real, claim.exact.real) | part(got.imag, claim.exact.imag)
    return np.asarray(real & imaginary & some)
