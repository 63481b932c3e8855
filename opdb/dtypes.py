"""The element types, their other spellings, and PyTorch's promotion between them."""

from collections.abc import Iterable
from functools import reduce
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from opmatrix.opdb.names import UsageError, choose

type Array = npt.NDArray[Any]
type DType = np.dtype[Any]
type Shape = tuple[int, ...]

BOOL: DType = np.dtype(np.bool_)
UINT8: DType = np.dtype(np.uint8)
INT16: DType = np.dtype(np.int16)
INT64: DType = np.dtype(np.int64)
FLOAT8_E4M3: DType = np.dtype(ml_dtypes.float8_e4m3fn)
FLOAT8_E5M2: DType = np.dtype(ml_dtypes.float8_e5m2)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

INTEGERS: tuple[DType, ...] = (UINT8, np.dtype(np.int8), INT16, np.dtype(np.int32), INT64)
HALVES = (FLOAT16, BFLOAT16)
FLOATS = (*HALVES, FLOAT32, FLOAT64)
COMPLEXES = (COMPLEX64, COMPLEX128)
INTEGRAL = (BOOL, *INTEGERS)
INEXACT = (*FLOATS, *COMPLEXES)
REAL_NUMBERS = (*INTEGERS, *FLOATS)
NUMBERS = (*INTEGERS, *INEXACT)
REALS = (BOOL, *REAL_NUMBERS)
ALL = (BOOL, *NUMBERS)
# These are only stored, converted and multiplied as matrices, so `ALL` leaves them out.
FLOAT8S = (FLOAT8_E4M3, FLOAT8_E5M2)
WITH_FLOAT8 = (*ALL, *FLOAT8S)

_OTHER_SPELLINGS = {
    "bool": "bool_ boolean pred i1",
    "uint8": "u8 byte",
    "int8": "i8 s8 char",
    "int16": "i16 s16 short",
    "int32": "i32 s32 int",
    "int64": "i64 s64 long",
    "float16": "f16 fp16 half",
    "bfloat16": "bf16 bfloat",
    "float32": "f32 fp32 float single",
    "float64": "f64 fp64 double",
    "complex64": "c64 cfloat",
    "complex128": "c128 cdouble",
    "float8_e4m3fn": "e4m3 e4m3fn f8e4m3 f8e4m3fn fp8e4m3 fp8e4m3fn fp8_e4m3 fp8_e4m3fn",
    "float8_e5m2": "e5m2 f8e5m2 fp8e5m2 fp8_e5m2",
}
BY_NAME = {dtype.name: dtype for dtype in WITH_FLOAT8}
_SPELLINGS = BY_NAME | {
    spelling: BY_NAME[name]
    for name, spellings in _OTHER_SPELLINGS.items()
    for spelling in spellings.split()
}
_LIBRARY_PREFIXES = ("torch.", "jax.numpy.", "jnp.", "numpy.", "np.", "ml_dtypes.")


def find_dtype(spelling: Any) -> DType:
    """The dtype meant by a name such as `fp32`, or by a NumPy, JAX or PyTorch dtype object."""
    name = np.dtype(spelling).name if isinstance(spelling, type | np.dtype) else str(spelling)
    name = name.strip().casefold()
    for prefix in _LIBRARY_PREFIXES:
        name = name.removeprefix(prefix)
    if name in ("float8", "fp8", "f8"):
        raise UsageError(f"{name} is two dtypes; choose float8_e4m3fn or float8_e5m2")
    return choose("dtype", name, _SPELLINGS if name in _SPELLINGS else BY_NAME)


def is_complex(dtype: DType) -> bool:
    return dtype.kind == "c"


def is_inexact(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def real_part(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if is_complex(dtype) else dtype


def complex_of(dtype: DType) -> DType:
    return COMPLEX128 if real_part(dtype) == FLOAT64 else COMPLEX64


def short_name(dtype: DType) -> str:
    """At most four letters, to head a narrow column."""
    name = dtype.name.removeprefix("float8_").removesuffix("fn")
    for word in ("float", "uint", "int", "complex"):
        name = name.replace(word, word[0])
    return name


def _category(dtype: DType) -> int:
    return {"b": 0, "i": 1, "u": 1, "c": 3}.get(dtype.kind, 2)


def promote_types(first: DType, second: DType) -> DType:
    """Like `torch.promote_types`: unlike NumPy, an integer never widens a float."""
    low, high = sorted((first, second), key=lambda dtype: (_category(dtype), dtype.itemsize))
    if low != high and (low in FLOAT8S or high in FLOAT8S):
        raise ValueError(f"{first.name} and {second.name} have no common dtype")
    if low == high or (not is_inexact(low) and is_inexact(high)):
        return high
    if low in HALVES:
        return FLOAT32 if high in HALVES else high
    return np.promote_types(low, high)


def result_type(operands: Iterable[Array | complex]) -> DType:
    """Like `torch.result_type`: 0-d arrays, then scalars, count only from a higher category."""
    defaults = {bool: BOOL, int: INT64, float: FLOAT32, complex: COMPLEX64}
    ranks: tuple[list[DType], ...] = ([], [], [])
    for operand in operands:
        if isinstance(operand, np.ndarray):
            ranks[1 if operand.ndim else 0].append(operand.dtype)
        else:
            ranks[2].append(defaults[type(operand)])
    zero_dimensional, dimensioned, scalars = ranks
    strongest_first = [
        reduce(promote_types, rank) for rank in (dimensioned, zero_dimensional, scalars) if rank
    ]
    return reduce(lambda weak, strong: _outrank(strong, weak), reversed(strongest_first))


def _outrank(strong: DType, weak: DType) -> DType:
    if _category(weak) <= _category(strong):
        return strong
    return complex_of(strong) if is_inexact(strong) else weak
