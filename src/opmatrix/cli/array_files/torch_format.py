"""The ZIP archive of `torch.save`: a pickle that describes the tensors, and a member per storage.

Every global that the pickle names is replaced by a stand-in from this module, or refused. So
nothing is imported or called on the file's behalf.
"""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from zipfile import ZipFile

import numpy as np

from opmatrix.opdb.dtypes import BY_NAME, UINT8, Array, DType, find_dtype

PICKLE_MEMBER = "data.pkl"

_STORAGE_TYPES = (
    *("Bool", "Byte", "Char", "Short", "Int", "Long"),
    *("Half", "BFloat16", "Float", "Double"),
)
_DTYPE_NAMES = {
    **{f"torch.{name}": name for name in (*BY_NAME, "uint16")},
    **{f"torch.{name}Storage": find_dtype(name).name for name in _STORAGE_TYPES},
    "torch.ComplexFloatStorage": "complex64",
    "torch.ComplexDoubleStorage": "complex128",
    "torch.storage.UntypedStorage": UINT8.name,
}


class _Storage(NamedTuple):
    key: str
    dtype_name: str


@dataclass(frozen=True)
class _Tensor:
    storage: _Storage
    offset: int  # in elements, like `strides`
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    flags: dict[str, bool]  # `conj` and `neg`, of a view that PyTorch has not resolved


class _Mapping(dict[Any, Any]):
    """Unlike a `dict`, it accepts attributes, such as the `_metadata` of a state dict."""


def _rebuild_v2(storage: _Storage, *arguments: Any) -> _Tensor:
    offset, shape, strides, requires_grad, hooks, *flags = arguments
    return _rebuild_v3(
        storage, offset, shape, strides, requires_grad, hooks, storage.dtype_name, *flags
    )


def _rebuild_v3(
    storage: _Storage,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool,
    hooks: object,
    dtype_name: str,
    flags: dict[str, bool] | None = None,
) -> _Tensor:
    return _Tensor(storage, offset, shape, strides, np.dtype(dtype_name), flags or {})


def _get_first_argument(first: Any, *others: Any) -> Any:
    return first


_STAND_INS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": _Mapping,
    "torch.Size": tuple,
    "torch.Tensor": object,
    "torch.device": _get_first_argument,
    "torch._utils._rebuild_tensor_v2": _rebuild_v2,
    "torch._utils._rebuild_tensor_v3": _rebuild_v3,
    "torch._utils._rebuild_parameter": _get_first_argument,
    "torch._utils._rebuild_parameter_with_state": _get_first_argument,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, _, arguments, state: rebuild(*arguments),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f"{module}.{name}"
        if qualified_name in _DTYPE_NAMES:
            return _DTYPE_NAMES[qualified_name]
        is_named_tuple = module == "torch.return_types"
        stand_in = _get_first_argument if is_named_tuple else _STAND_INS.get(qualified_name)
        if stand_in is None:
            raise ValueError(
                f"its pickle refers to {qualified_name}, which is never loaded; save only dense "
                "tensors of supported dtypes, alone or in lists, tuples and dicts"
            )
        # A new function, because a pickle can set attributes of the objects that it names.
        return lambda *arguments: stand_in(*arguments)

    def persistent_load(self, identifier: Any) -> _Storage:
        _, dtype_name, key, *_ = identifier
        return _Storage(key, dtype_name)


def list_torch_tensors(archive: ZipFile, pickle_member: str) -> dict[str, Callable[[], Array]]:
    """By their keys and indices in the saved object, joined by dots."""
    prefix = pickle_member.removesuffix(PICKLE_MEMBER)
    order_member = f"{prefix}byteorder"
    if order_member in archive.namelist() and archive.read(order_member) != b"little":
        raise ValueError("it is big-endian; load and save it again on a little-endian machine")
    with archive.open(pickle_member) as file:
        saved = _Unpickler(file).load()

    def read_tensor(tensor: _Tensor) -> Array:
        data, itemsize = archive.read(f"{prefix}data/{tensor.storage.key}"), tensor.dtype.itemsize
        if 0 in tensor.shape:
            return np.empty(tensor.shape, tensor.dtype)
        steps = zip(tensor.shape, tensor.strides, strict=True)
        last_index = tensor.offset + sum((size - 1) * stride for size, stride in steps)
        if min((tensor.offset, *tensor.strides)) < 0 or last_index >= len(data) // itemsize:
            raise ValueError("a tensor extends beyond its storage")
        strides = [stride * itemsize for stride in tensor.strides]
        array: Array = np.ndarray(
            tensor.shape, tensor.dtype, data, tensor.offset * itemsize, strides
        )
        array = np.conj(array) if tensor.flags.get("conj") else array
        return np.array(-array if tensor.flags.get("neg") else array, order="C")

    tensors = list(_find_tensors(saved, ()))
    if len(dict(tensors)) < len(tensors):
        raise ValueError("two of its tensors have the same name")
    return {name: partial(read_tensor, tensor) for name, tensor in tensors}


def _find_tensors(saved: object, path: tuple[str, ...]) -> Iterator[tuple[str, _Tensor]]:
    if isinstance(saved, _Tensor):
        yield ".".join(path), saved
    elif isinstance(saved, dict | list | tuple):
        for key, item in saved.items() if isinstance(saved, dict) else enumerate(saved):
            yield from _find_tensors(item, (*path, str(key)))
