"""`opmatrix.h` in ctypes. The structs are filled directly: NumPy's DLPack refuses bfloat16."""

import ctypes as c
from enum import IntEnum

from opmatrix.opdb.dtypes import BFLOAT16, FLOAT8_E4M3, FLOAT8_E5M2, WITH_FLOAT8, Array, DType

VERSION = 1
ENTRY_POINT = "opmatrix_library"
CPU = 1
CUDA = 2
STRIDES = 1


class Status(IntEnum):
    OK = 0
    UNSUPPORTED = 1
    ERROR = 2


class Kind(IntEnum):
    TENSOR = 0
    TENSORS = 1
    BOOL = 2
    INT = 3
    INTS = 4
    FLOAT = 5
    FLOATS = 6
    COMPLEX = 7
    STRING = 8
    DTYPE = 9


class Device(c.Structure):
    _fields_ = (("device_type", c.c_int32), ("device_id", c.c_int32))


class DataType(c.Structure):
    _fields_ = (("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16))


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", Device),
        ("ndim", c.c_int32),
        ("dtype", DataType),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class Arg(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("kind", c.c_int32),
        ("count", c.c_int32),
        ("value", c.c_void_p),
    )


Allocate = c.CFUNCTYPE(c.c_void_p, c.c_void_p, DataType, c.c_int32, c.POINTER(c.c_int64))
Scratch = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_int64)


class Call(c.Structure):
    _fields_ = (
        ("size", c.c_uint32),
        ("arg_count", c.c_int32),
        ("args", c.POINTER(Arg)),
        ("allocate", Allocate),
        ("scratch", Scratch),
        ("device", Device),
        ("stream", c.c_void_p),
        ("message", c.c_char_p),
    )


class Kernel(c.Structure):
    _fields_ = (
        ("op", c.c_char_p),
        ("dtypes", c.c_char_p),
        ("flags", c.c_uint32),
        ("run", c.CFUNCTYPE(c.c_int32, c.POINTER(Call))),
        ("form", c.c_char_p),
        ("waive", c.c_char_p),
        ("alignment", c.c_uint64),
    )


class Library(c.Structure):
    _fields_ = (
        ("abi_version", c.c_uint32),
        ("size", c.c_uint32),
        ("kernel_size", c.c_uint32),
        ("kernel_count", c.c_uint32),
        ("kernels", c.c_void_p),
        ("name", c.c_char_p),
        ("flush_subnormals", c.c_char_p),
        ("launch_error", c.CFUNCTYPE(c.c_char_p)),
        ("device_type", c.c_int64),
    )


_CODES_OF_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_OWN_CODES = {BFLOAT16: 4, FLOAT8_E4M3: 10, FLOAT8_E5M2: 12}


def data_type(dtype: DType) -> DataType:
    code = _OWN_CODES.get(dtype) or _CODES_OF_KINDS[dtype.kind]
    return DataType(code, 8 * dtype.itemsize, 1)


_DTYPES = {bytes(data_type(dtype)): dtype for dtype in WITH_FLOAT8}


def numpy_dtype(described: DataType) -> DType:
    if bytes(described) not in _DTYPES:
        raise ValueError(
            f"no dtype has code {described.code}, {described.bits} bits and {described.lanes} lanes"
        )
    return _DTYPES[bytes(described)]


def tensor(array: Array, address: int, device: Device) -> Tensor:
    """Describes a copy of `array`, with its strides."""
    Sizes = c.c_int64 * array.ndim
    strides = Sizes(*(stride // array.itemsize for stride in array.strides))
    dtype = data_type(array.dtype)
    return Tensor(address, device, array.ndim, dtype, Sizes(*array.shape), strides)
