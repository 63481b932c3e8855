"""The dtype in a file may be only a container, for the bits or the values of another."""

from collections.abc import Sequence

import numpy as np

from opmatrix.cli.array_files.reading import SavedArray
from opmatrix.opdb.dtypes import (
    BFLOAT16,
    FLOAT8S,
    FLOATS,
    HALVES,
    Array,
    DType,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.formats import narrow
from opmatrix.opdb.names import UsageError

_RAW_BYTE = np.dtype("V1")  # how `numpy.save` writes float8_e4m3fn
_NOT_IN_NUMPY = (BFLOAT16, *FLOAT8S)


def check_operand(saved: SavedArray, cast_dtype: DType | None) -> None:
    """Raises UsageError if it may hold bits. `cast_dtype` is the `--dtype` that applies to it."""
    dtype, source = saved.array.dtype, saved.source
    if cast_dtype is not None and _may_hold_bits(saved, cast_dtype) and dtype != _RAW_BYTE:
        raise UsageError(
            f"{source} holds {dtype.name}, which may be the bits of {cast_dtype.name} values or "
            f"integers to convert; write {source}:bits={cast_dtype.name} or "
            f"{source}:cast={cast_dtype.name}"
        )
    if dtype == _RAW_BYTE or (dtype == np.uint16 and cast_dtype is None):
        raise UsageError(_describe_container(saved))


def interpret_result(
    saved: SavedArray, expected: DType, operands: Sequence[SavedArray]
) -> tuple[Array, str | None]:
    """The array to judge, and a note if its dtype is not the saved one.

    Raises UsageError where a wrong dtype cannot be told from the way in which it was saved.
    """
    array, dtype, source = saved.array, saved.array.dtype, saved.source
    if dtype == expected or saved.is_converted:
        return array, None
    if _may_hold_bits(saved, expected):
        return array.view(expected), f"{source} is read as the bits of {expected.name}"
    if dtype in (_RAW_BYTE, np.uint16):
        raise UsageError(f"the result must be {expected.name}, but {_describe_container(saved)}")
    for suspect in (*operands, saved):
        if _may_hold_bits(suspect, BFLOAT16) and (is_inexact(expected) or dtype in HALVES):
            raise UsageError(
                f"the result must be {expected.name}, but {source} holds {dtype.name}; "
                f"{_describe_container(suspect)}; for integers, write {suspect.source}:cast=int16"
            )
    is_same_kind = dtype in FLOATS and is_inexact(expected) and not is_complex(expected)
    is_same_kind |= is_complex(dtype) and is_complex(expected)
    if not (is_same_kind and dtype.itemsize > expected.itemsize):
        return array, None
    narrowed = narrow(array, expected)
    is_exact = np.array_equal(narrowed.astype(dtype), array, equal_nan=True)
    if is_exact and saved.is_numpy_format and expected in _NOT_IN_NUMPY:
        return narrowed, f"{source} is read as {expected.name}, which holds each value exactly"
    raise UsageError(
        f"the result must be {expected.name}, but {source} holds {dtype.name}, "
        f"{'all' if is_exact else 'not all'} of whose values are exact in {expected.name}. If it "
        f"was widened for saving, write {source}:cast={expected.name}; if the kernel returned "
        f"{dtype.name}, that is a wrong dtype; if the operands were {dtype.name} too, add "
        f"--dtype {dtype.name}"
    )


def _may_hold_bits(saved: SavedArray, target: DType) -> bool:
    dtype = saved.array.dtype
    is_container = (dtype.kind in "iu" or dtype == _RAW_BYTE) and not saved.is_converted
    return is_container and target in (*HALVES, *FLOAT8S) and dtype.itemsize == target.itemsize


def _describe_container(saved: SavedArray) -> str:
    dtype = saved.array.dtype
    candidates = FLOAT8S if dtype.itemsize == 1 else HALVES[::-1]
    remedies = " or ".join(f"{saved.source}:bits={candidate.name}" for candidate in candidates)
    content = "raw bytes" if dtype == _RAW_BYTE else dtype.name
    return f"{saved.source} holds {content}, and if those are bits, write {remedies}"
