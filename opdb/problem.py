"""One call as an accuracy rule sees it: wide operands, a dtype and a profile."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import (
    FLOAT32,
    Array,
    DType,
    complex_of,
    is_complex,
    is_inexact,
    real_part,
)
from opmatrix.opdb.formats import REFERENCE_PRECISION, Format, accumulator_of, format_of, wide_type
from opmatrix.opdb.names import Profile


@dataclass(frozen=True, eq=False)
class Sum:
    """`scale * form(*factors) / divisor + addend`: what an accumulating reference returns.

    `form` adds up products of one element from each factor, with no coefficient. So the same
    function gives the sum of the terms' magnitudes, and their number. `intermediates` counts the
    partial results that a kernel may store, and then multiply by further factors.
    """

    form: Callable[..., Any]
    factors: tuple[Array, ...]
    scale: complex = 1
    divisor: Array | int | None = None
    addend: Array | None = None
    intermediates: int = 0

    def value(self) -> Array:
        total = np.asarray(self.form(*self.factors))
        if self.scale != 1:
            total = total * np.asarray(self.scale).astype(total.dtype)
        if self.divisor is not None:
            total = (
                total / self.divisor if is_inexact(total.dtype) else _floored(total, self.divisor)
            )
        return np.asarray(total if self.addend is None else self.addend + total)


def _floored(total: Array, divisor: Array | int) -> Array:
    return np.asarray(total // np.asarray(divisor), total.dtype)


@dataclass(frozen=True, eq=False)
class Writes:
    """`values` for flat `places` of `base`: what a scattering reference returns.

    `combine` merges each value with what is there. Without it, a value overwrites.
    """

    base: Array
    places: Array
    values: Array
    combine: np.ufunc | None = None

    def value(self) -> Array:
        result = self.base.flatten()
        if self.combine is None:
            result[self.places] = self.values
        else:
            self.combine.at(result, self.places, self.values)
        return result.reshape(self.base.shape)


def as_outputs(returned: Any) -> tuple[Array, ...]:
    if isinstance(returned, Sum | Writes):
        return (returned.value(),)
    return tuple(map(np.asarray, returned if isinstance(returned, tuple) else [returned]))


@dataclass(frozen=True, eq=False)
class Problem:
    reference: Callable[..., Any]
    arguments: Mapping[str, Any]  # all of them, with operands cast to `dtype` and then widened
    dtype: DType
    profile: Profile
    flush: bool  # subnormals may count as zero
    _: KW_ONLY
    given: Mapping[str, Any] = field(default_factory=dict)  # the arguments before any cast
    flushed: tuple[DType, ...] = ()  # every dtype whose subnormals may count as zero

    @cached_property
    def returned(self) -> Any:
        return self.reference(**self.arguments)

    @cached_property
    def outputs(self) -> tuple[Array, ...]:
        return as_outputs(self.returned)

    @property
    def exact(self) -> Array:
        return self.outputs[0]

    @property
    def operands(self) -> dict[str, Array]:
        wide = wide_type(self.dtype)
        return {
            name: value
            for name, value in self.arguments.items()
            if isinstance(value, np.ndarray) and value.dtype == wide
        }

    def evaluate(self, **changes: Any) -> Array:
        return as_outputs(self.reference(**{**self.arguments, **changes}))[0]

    def dtype_of(self, output: Array) -> DType:
        """The dtype in which a kernel is to return this output of the reference.

        No wide type is float32, so a reference that returns it means that very dtype.
        """
        if not is_inexact(output.dtype) or output.dtype == FLOAT32:
            return output.dtype
        return complex_of(self.dtype) if is_complex(output.dtype) else real_part(self.dtype)

    def may_return(self, place: int, dtype: DType) -> bool:
        """Whether this other dtype is right too for the output at `place`."""
        return False

    @property
    def format(self) -> Format:
        return format_of(self.dtype)

    @property
    def accumulator(self) -> Format:
        return self.format if self.profile == "relaxed" else accumulator_of(self.format)

    @property
    def rounds_each_step(self) -> bool:
        """Whether a 16-bit kernel may keep its intermediates, other than sums, in 16 bits."""
        return self.profile != "strict" and self.format != accumulator_of(self.format)

    @property
    def wide_unit(self) -> float:
        """The unit roundoff of the reference, whose own error counts in every bound."""
        return max(float(np.finfo(wide_type(self.dtype)).eps) / 2, 2.0**-REFERENCE_PRECISION)

    def underflow(self, fmt: Format) -> float:
        """The absolute error of one step in `fmt` whose result is below the normal range."""
        return fmt.smallest_normal if self.flush else fmt.smallest_subnormal
