"""The files of `numpy.save` and `numpy.savez`."""

import io
from collections.abc import Callable
from functools import partial
from typing import IO
from zipfile import ZipFile

import numpy as np

from opmatrix.opdb.dtypes import BFLOAT16, FLOAT8_E5M2, Array

# `numpy.save` gives float8_e5m2 this descriptor, which NumPy itself cannot read.
_E5M2_HEADER = b"{'descr': '<f1'"


def read_npy(file: IO[bytes]) -> Array:
    is_e5m2 = _E5M2_HEADER in file.read(32)
    file.seek(0)
    if is_e5m2:
        patched = file.read().replace(b"'<f1'", b"'|u1'", 1)
        return read_npy(io.BytesIO(patched)).view(FLOAT8_E5M2)
    array = np.lib.format.read_array(file, allow_pickle=False)
    # The format has no name for bfloat16, which `numpy.save` writes as two raw bytes.
    return array.view(BFLOAT16) if array.dtype == np.dtype("V2") else array


def list_npz_arrays(archive: ZipFile) -> dict[str, Callable[[], Array]]:
    def read_member(member: str) -> Array:
        with archive.open(member) as file:
            return read_npy(file)

    members = (member for member in archive.namelist() if member.endswith(".npy"))
    return {member.removesuffix(".npy"): partial(read_member, member) for member in members}
