"""From a word of the command line, `FILE[:NAME][:bits=DTYPE|:cast=DTYPE]`, to arrays."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from zipfile import ZipFile

import numpy as np

from opmatrix.cli.array_files.numpy_format import list_npz_arrays, read_npy
from opmatrix.cli.array_files.safetensors_format import HEADER_START, list_safetensors
from opmatrix.cli.array_files.torch_format import PICKLE_MEMBER, list_torch_tensors
from opmatrix.opdb.dtypes import Array, DType, find_dtype, is_complex
from opmatrix.opdb.formats import narrow
from opmatrix.opdb.names import UsageError
from opmatrix.runners.arrays import to_numpy
from opmatrix.runners.loading import is_file

_KNOWN_SUFFIX = re.compile(r"(.*?\.(?:np[yz]|pth?|safetensors))(?::(.*))?", re.I | re.S)
_CONVERSION = re.compile(r"(.*):(bits|cast)=([^:]*)", re.I | re.S)
_MAX_LISTED_NAMES = 12

type _Readers = dict[str, Callable[[], Array]]


@dataclass(frozen=True, eq=False)
class SavedArray:
    source: str  # `FILE` or `FILE:NAME`
    array: Array
    is_numpy_format: bool  # which has no names for bfloat16 and float8
    is_converted: bool  # the user has stated its dtype


def has_array_suffix(word: str) -> bool:
    return bool(_KNOWN_SUFFIX.fullmatch(word))


def read_arrays(word: str) -> list[SavedArray]:
    """One array, or all those of a file that holds a sequence."""
    conversion = None if is_file(word) else _CONVERSION.fullmatch(word)
    filename, name = _split_name(conversion[1] if conversion else word)
    saved_arrays = []
    arrays, is_numpy_format = _read_file(filename, name)
    for source, array in arrays.items():
        if conversion:
            convert = view_bits if conversion[2].casefold() == "bits" else cast_values
            array = convert(source, array, find_dtype(conversion[3]))
        saved_arrays.append(SavedArray(source, array, is_numpy_format, bool(conversion)))
    return saved_arrays


def view_bits(source: str, array: Array, dtype: DType) -> Array:
    if array.dtype.itemsize != dtype.itemsize:
        raise UsageError(
            f"{source} cannot hold the bits of {dtype.name}: its elements have "
            f"{8 * array.dtype.itemsize} bits, not {8 * dtype.itemsize}"
        )
    return array.view(dtype)


def cast_values(source: str, array: Array, dtype: DType) -> Array:
    if not np.can_cast(array.dtype, np.clongdouble):
        raise UsageError(f"{source} has the dtype {array.dtype}, which holds no numbers to cast")
    if is_complex(array.dtype) and not is_complex(dtype):
        raise UsageError(f"{source} is complex, and {dtype.name} would lose its imaginary part")
    return narrow(array, dtype)


def _split_name(word: str) -> tuple[str, str | None]:
    if is_file(word):
        return word, None
    if match := _KNOWN_SUFFIX.fullmatch(word):
        return match[1], match[2]
    filename, colon, name = word.rpartition(":")
    return (filename, name) if colon else (word, None)


def _read_file(filename: str, name: str | None) -> tuple[dict[str, Array], bool]:
    """The selected arrays by source, and whether the file has one of NumPy's formats."""
    try:
        with Path(filename).expanduser().open("rb") as file:
            readers, is_numpy_format = _list_arrays(file)
            names = _select_names(filename, list(readers), name)
            sources = {f"{filename}:{x}" if len(readers) > 1 else filename: x for x in names}
            return {
                source: to_numpy(readers[x]()) for source, x in sources.items()
            }, is_numpy_format
    except UsageError:
        raise
    except Exception as error:  # `pickle` and `zipfile` raise almost any type for a corrupt file
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UsageError(f"cannot read {filename}: {reason}") from None


def _list_arrays(file: IO[bytes]) -> tuple[_Readers, bool]:
    signature = file.read(HEADER_START + 1)
    file.seek(0)
    if signature.startswith(np.lib.format.MAGIC_PREFIX):
        return {"": lambda: read_npy(file)}, True
    if signature[HEADER_START:] == b"{" and signature[4:HEADER_START] == bytes(4):
        return list_safetensors(file), False
    if signature.startswith(b"PK"):
        archive = ZipFile(file)
        for member in archive.namelist():
            if member.partition("/")[2] == PICKLE_MEMBER:
                return list_torch_tensors(archive, member), False
        return list_npz_arrays(archive), True
    if signature.startswith(b"\x80"):
        raise ValueError(
            "it is a plain pickle, or in torch.save's format from before PyTorch 1.6, and is never "
            "loaded; save it again with torch.save or numpy.save"
        )
    if signature.startswith(b"version h"):
        raise ValueError("it is a Git LFS pointer; run `git lfs pull`")
    raise ValueError("it is not in the .npy, .npz, .pt or .safetensors format")


def _select_names(filename: str, names: list[str], name: str | None) -> list[str]:
    if name in names:
        return [name]
    if not names:
        raise UsageError(f"{filename} holds no tensor")
    indices = [x.removeprefix("arr_") for x in names]  # as `numpy.savez` names positional arrays
    if name is None and (len(names) == 1 or indices == list(map(str, range(len(names))))):
        return names
    if names == [""]:
        raise UsageError(f"{filename} holds one tensor, which has no name; remove ':{name}'")
    listed = ", ".join(names[:_MAX_LISTED_NAMES]) + ", ..." * (len(names) > _MAX_LISTED_NAMES)
    problem = f"holds {len(names)} tensors" if name is None else f"has no tensor {name!r}"
    raise UsageError(f"{filename} {problem}; name one of {listed}, as in {filename}:{names[0]}")
