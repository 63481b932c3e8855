"""What a fill is asked for, and the random numbers it may use."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opmatrix.opdb.dtypes import BOOL, Array, DType, Shape, is_inexact
from opmatrix.opdb.formats import Format, format_of


@dataclass(frozen=True)
class Draw:
    """A request for `rows` by `length` real values of `dtype`."""

    dtype: DType
    rows: int
    length: int
    parameter: int | None
    key: str  # the same for operands that differ only by name
    operand: str
    start: int = 0  # the place in a cycle of values at which to begin
    part: int | None = None  # of a complex number: 0 real, 1 imaginary

    @property
    def shape(self) -> Shape:
        return self.rows, self.length

    @property
    def inexact(self) -> bool:
        return is_inexact(self.dtype)

    @property
    def format(self) -> Format:
        return format_of(self.dtype)

    @property
    def limits(self) -> tuple[int, int]:
        if self.dtype == BOOL:
            return 0, 1
        return int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max)

    @cached_property
    def _stream(self) -> np.random.PCG64:
        digest = hashlib.sha256(f"{self.key} {self.operand} {self.part}".encode()).digest()
        return np.random.PCG64(int.from_bytes(digest, "little"))

    def shared(self) -> "Draw":
        """The same request, with the random numbers that sibling operands get too."""
        return replace(self, operand="")

    def places(self) -> Array:
        return self.start + np.arange(math.prod(self.shape)).reshape(self.shape)

    def bits(self) -> Array:
        # NumPy promises that this stream never changes. It does not for its distributions.
        return np.asarray(self._stream.random_raw(self.shape), np.uint64)

    def integers(self, low: int, high: int) -> Array:
        """From `low` to `high`, both included, and fewer than 2^32 apart."""
        scaled = (self.bits() >> np.uint64(32)) * np.uint64(high - low + 1) >> np.uint64(32)
        return np.asarray(scaled.astype(np.int64) + low)

    def uniform(self) -> Array:
        return np.asarray((self.bits() >> np.uint64(11)).astype(np.int64) * 2.0**-53)

    def signs(self) -> Array:
        return np.asarray(1 - 2 * self.integers(0, 1))

    def scaled(self, low: int, high: int) -> Array:
        """Either sign and a random significand, in the binades from 2^low up to 2^high."""
        steps = 2.0 ** (self.format.precision - 1)
        significand = 1 + np.floor(self.uniform() * steps) / steps
        return np.asarray(np.ldexp(significand * self.signs(), self.integers(low, high - 1)))
