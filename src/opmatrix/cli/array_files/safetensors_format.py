"""A safetensors file: the length of a JSON header, the header, and then little-endian data."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np

from opmatrix.opdb.dtypes import Array, find_dtype

HEADER_START = 8

_DTYPES = {
    "F8_E4M3": find_dtype("float8_e4m3fn"),
    "F8_E5M2": find_dtype("float8_e5m2"),
    "U16": np.dtype(np.uint16),
    **{
        name: find_dtype(name)
        for name in ("BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64", "C64")
    },
}


def list_safetensors(file: IO[bytes]) -> dict[str, Callable[[], Array]]:
    header_size = int.from_bytes(file.read(HEADER_START), "little")
    data_start, file_size = HEADER_START + header_size, os.fstat(file.fileno()).st_size
    if data_start > file_size:
        raise ValueError("it is truncated")
    header = json.loads(file.read(header_size))
    header.pop("__metadata__", None)

    def read_tensor(entry: dict[str, Any]) -> Array:
        if entry["dtype"] not in _DTYPES:
            raise ValueError(f"opmatrix does not support the dtype {entry['dtype']}")
        start, end = entry["data_offsets"]
        if not 0 <= start <= end <= file_size - data_start:
            raise ValueError("it is truncated")
        file.seek(data_start + start)
        return np.frombuffer(file.read(end - start), _DTYPES[entry["dtype"]]).reshape(
            entry["shape"]
        )

    return {name: partial(read_tensor, entry) for name, entry in header.items()}
