"""The places that an index names, and the shapes on which indexing is tried."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.dtypes import INT64, INTEGERS, Array, DType, Shape, is_complex, is_inexact
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT

Access = tuple[Shape, int, Shape]  # the input's shape, the dimension and the index's shape

COMMON: list[Access] = [
    *(((5, 7), 1, (5, 9)), ((7, 7), 0, (7, 7)), ((4, 5, 6), -2, (3, 7, 4)), ((), 0, ())),
    *(((5, 7), 1, (5, 0)), ((SHORT,), 0, (259,)), ((LONG,), 0, (MEDIUM,))),
    ((257, 259), 0, (SHORT, 259)),
]
_RARE: list[Access] = [
    *(((4, 5, 6), 0, (9, 5, 6)), ((4, 5, 6), 2, (4, 5, 1)), ((4, 5, 6), -1, (1, 1, 8))),
    *(((2, 3, 4, 3, 5), 2, (2, 2, 5, 3, 4)), ((1, 5), 0, (3, 5)), ((MEDIUM,), 0, (LONG,))),
    *(((3, LONG), 1, (3, SHORT)), ((LONG, 2), 1, (LONG, 1)), ((300,), 0, (300,))),
    *(((33, 35), 1, (33, size)) for size in (1, 8, 16, 17, 32, 64, 129, 1025)),
]
_LAID_OUT: list[Access] = [((2, 3, 5, 19), 2, (2, 3, 7, 19)), ((9, 9), 1, (9, 9))]

# Each with whether it is quick.
SAMPLES = [(access, access is _LAID_OUT[0]) for access in _LAID_OUT]


def accesses() -> Iterator[tuple[Access, bool]]:
    return ((access, access in COMMON) for access in (*COMMON, *_RARE))


def index_along(access: Access, fill: str = "below") -> Tensor:
    shape, dim, index = access
    return Tensor(index, f"{fill}.{shape[dim] if shape else 1}")


def flat_index(access: Access) -> Tensor:
    return Tensor(access[2], f"around.{math.prod(access[0])}")


def checked(index: Array, size: int, from_end: bool = False) -> Array:
    """With `from_end`, a negative index counts from there."""
    if index.size and not -size * from_end <= int(index.min()) <= int(index.max()) < size:
        raise ValueError("an index is out of range")
    if index.dtype not in INTEGERS:
        raise ValueError("an index must hold integers")
    return index.astype(INT64, copy=False)


def numbered(input: Array) -> Array:
    """Each element's flat place."""
    return np.arange(input.size).reshape(input.shape)


def addresses(input: Array, dim: int, index: Array) -> tuple[Array, ...]:
    """`index` gives the coordinate along `dim`. In the others it may be smaller than `input`."""
    input, index = np.atleast_1d(input, index)
    if not index.size:  # PyTorch then checks nothing
        return (index.astype(INT64),) * input.ndim
    if input.ndim != index.ndim:
        raise ValueError("input and index need the same number of dimensions")
    coordinates: list[Array] = list(np.indices(index.shape, sparse=True))
    coordinates[dim] = checked(index, input.shape[dim])
    return tuple(coordinates)


@dataclass(frozen=True, eq=False)
class Bins:
    """The form of a sum that adds each term at its flat place in an array of `shape`."""

    shape: Shape
    places: Array

    def __call__(self, terms: Array) -> Array:
        total = np.zeros(math.prod(self.shape), terms.dtype)
        np.add.at(total, self.places, terms)
        return total.reshape(self.shape)


def converted(value: complex | Array, input: Array) -> Array:
    """A number or a 0-d tensor that is to be written into `input`. An integer truncates it."""
    number = np.asarray(value)
    if number.ndim:
        raise ValueError("the value must be a number or have no dimensions")
    if is_complex(number.dtype) and not is_complex(input.dtype):
        if number.imag:
            raise ValueError("a real tensor cannot hold a complex value")
        number = number.real
    if input.dtype in INTEGERS:
        highest = int(np.iinfo(input.dtype).max)
        if not -highest - 1 <= number.item() <= highest:
            raise ValueError(f"{input.dtype} cannot hold the value")
        number = number.astype(INT64)
    return number.astype(input.dtype)


def scalars(dtype: DType) -> tuple[complex | Tensor, ...]:
    """Values to write: those that a narrower type would spoil, or that arithmetic would."""
    if is_inexact(dtype):
        numbers: tuple[complex, ...] = (0.1, -math.inf, math.nan, -0.0, 0)
        return *numbers, *([0.1 - 2j] if is_complex(dtype) else []), Tensor(())
    if dtype not in INTEGERS:
        return True, False, Tensor(())
    return int(np.iinfo(dtype).max) - 2, int(np.iinfo(dtype).min), Tensor(())
