"""Writing to a kernel's operands and results, to see which of them share memory.

Only indexing, negation and copies are used, so that it works on tensors with no address too.
"""

from typing import Any

import numpy as np

from opmatrix.opdb.checks.views import VIEW_IF_PACKED, base_of, bases
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.runners.arrays import Library, is_array, to_numpy
from opmatrix.runners.execution import Broke, Inapplicable, Uncallable
from opmatrix.runners.forms import Driver, Plain


def _results(plain: Plain, library: Library, arguments: Arguments) -> list[Any]:
    if not library.mutable:
        raise NotImplementedError("these arrays cannot be written to")
    returned = plain(**arguments)
    results = list(returned) if isinstance(returned, tuple | list) else [returned]
    if not (results and all(map(is_array, results))):
        raise Uncallable(
            Broke(
                "fail", "the kernel returned no array, nor a tuple of arrays", code="invalid_return"
            )
        )
    return [np.asarray(x) if isinstance(x, np.generic) else x for x in results]


def _copies(arrays: list[Any]) -> list[Any]:
    return [x.copy() if isinstance(x, np.ndarray) else x.to("cpu", copy=True) for x in arrays]


def _is_read_only(array: Any) -> bool:
    return isinstance(array, np.ndarray) and not array.flags.writeable


def _last(array: Any) -> tuple[Any, ...]:
    return (*(slice(-1, None) for _ in array.shape), ...)


def _view(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    arguments = dict(arguments)
    nested, write = arguments.pop("nested", None), arguments.pop("write", None)

    def take() -> list[Any]:
        # `resize_` changes the tensor that it is given, which therefore is an alias of the base.
        alias = {name: arguments[name][...] for name in op.plain.spoils}
        views = _results(plain, library, {**arguments, **alias})
        return _results(plain, library, {**arguments, base_of(op): views[-1]}) if nested else views

    views, siblings = take(), take()
    first = _copies(views)
    for base in bases(op, arguments):
        base[...] = -base
    second = _copies(views)
    if write:
        piece = -1 if write == "all" else 0
        _write(views[piece], first[piece], write)
    return *first, *second, *_copies(siblings)


def _write(view: Any, values: Any, write: str) -> None:
    if _is_read_only(view):
        raise Uncallable(Broke("fail", "returned a read-only view", code="wrong_aliasing"))
    where = ... if write == "all" else _last(view)
    view[where] = values[where] if isinstance(view, np.ndarray) else values[where].to(view.device)


def _bytes(arrays: list[Any]) -> list[bytes]:
    return [to_numpy(x).tobytes() for x in arrays]


def _overwrite(array: Any) -> None:
    """Its last element alone if it cannot be written whole, since its elements overlap."""
    if not _is_read_only(array):
        strides = array.strides if isinstance(array, np.ndarray) else array.stride()
        where = _last(array) if 0 in strides else ...
        array[where] = array[where] == 0


def _is_packed(array: Any) -> bool:
    if isinstance(array, np.ndarray):
        return array.flags.c_contiguous
    return bool(array.is_contiguous())


def _copy(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    results = _results(plain, library, arguments)
    if op.plain.name in VIEW_IF_PACKED and _is_packed(arguments["input"]):
        raise Inapplicable("a packed input need not be copied")
    operands = [x for value in op.operands(arguments).values() for x in _arrays(value)]
    outlasts = []
    for written, other in ((operands, results), (results, operands)):
        before = _bytes(other)
        for array in written:
            _overwrite(array)
        outlasts.append(np.bool_(_bytes(other) == before))
    return tuple(outlasts)


def _arrays(value: Any) -> list[Any]:
    return list(filter(is_array, value if isinstance(value, list) else [value]))


DRIVERS = {"view": Driver(_view), "copy": Driver(_copy)}
