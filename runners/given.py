"""Turning a call as a user wrote it, with arrays of any library, into one the judge takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from opmatrix.opdb.calls import Call, Subscript
from opmatrix.opdb.dtypes import BOOL, INT64, INTEGERS, WITH_FLOAT8, Array, find_dtype
from opmatrix.opdb.judge import INVALID_CALL, Question
from opmatrix.opdb.model import Model
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.operator import Counts, Kept, Operand, Operator, operand_type
from opmatrix.opdb.parameters import LISTS, OWN_DTYPES
from opmatrix.runners.arrays import is_array, observed, to_numpy
from opmatrix.runners.overloads import bind


def given_call(op: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Call:
    """Raises UsageError unless this is a valid call of `op`."""
    if isinstance(op, Model):
        raise UsageError(f"{op.name} is judged step by step; use opmatrix run --ops {op.name}")
    op, bound = bind(op, args, kwargs)
    arguments = {
        name: _argument(op, name, value)
        for name, value in bound.items()
        if value is not None or name not in op.defaults
    }
    call = Call(op.name, arguments)
    if not call.arrays and op.tensors - op.defaults.keys() and "size" not in arguments:
        raise UsageError(f"{op.name} needs an array among its arguments")
    try:
        operands = op.operands(arguments) if call.arrays else {}
        common = operand_type(operands) if operands else op.dtypes[0]
        if arguments.get("dtype", common) not in op.dtypes:
            raise UsageError(f"opmatrix has it for {', '.join(x.name for x in op.dtypes)}")
        _ = Question(call).signature
    except INVALID_CALL as error:
        raise UsageError(f"{call} is not a valid call: {error}") from None
    return call


def given_outputs(got: Any, question: Question) -> tuple[tuple[Array, ...], list[str]]:
    """The outputs to judge, and the labels of the updated operands that `got` omits.

    The new values of updated operands follow the results. The reference's replace omitted ones.
    """
    got = observed(got, question.op.result)
    outputs = got if isinstance(got, tuple | list) else (got,)
    for output in outputs:
        if not is_array(output):
            raise UsageError(
                f"a result is a NumPy, PyTorch or JAX array, or a tuple of them; "
                f"not {type(output).__name__}, which has no dtype to judge by"
            )
    updated = list(question.op.updated(question.call.arguments, np.ndarray))
    if updated and outputs and len(outputs) + len(updated) == len(question.signature):
        return (*map(to_numpy, outputs), *question.expected()[-len(updated) :]), updated
    return tuple(map(to_numpy, outputs)), []


def _argument(op: Operator, name: str, value: Any) -> Any:
    if name in ("dtype", "out_dtype"):
        return find_dtype(value)
    kind = op.annotations[name]
    if value is None and name != next(iter(op.annotations)):  # as `batch_norm` may be given
        return None
    if kind == Subscript:
        return _subscript(name, value)
    if kind == Counts:
        return _tensor(name, value) if is_array(value) else _plain(value)
    if name not in op.tensors:
        plain = _plain(value)
        return (plain,) if kind == Sequence[int] and isinstance(plain, int) else plain
    if (name in LISTS or kind in (Operand, Kept)) and isinstance(value, tuple | list):
        return [_tensor(name, item) for item in value]
    if name in op.operand_names and type(value) in (bool, int, float, complex):
        return value
    return _tensor(name, value)


def _subscript(name: str, value: Any) -> Any:
    """A list is a tensor, unless it is short and holds more than numbers: then it is a tuple."""

    def entry(item: Any) -> Any:
        if isinstance(item, slice):
            return slice(*_plain((item.start, item.stop, item.step)))
        if isinstance(item, list | tuple | range):
            item = np.array(_plain(item), None if len(item) else INT64)
        return _tensor(name, item) if is_array(item) else item

    if isinstance(value, list) and len(value) < 32:
        value = value if all(isinstance(x, int | np.generic) for x in value) else tuple(value)
    return tuple(map(entry, value)) if isinstance(value, tuple) else entry(value)


def _tensor(name: str, value: Any) -> Array:
    if not is_array(value):
        raise UsageError(
            f"{name} must be a NumPy, PyTorch or JAX array, not {type(value).__name__}"
        )
    array = to_numpy(value)
    allowed = {None: WITH_FLOAT8, BOOL: (BOOL,), INT64: INTEGERS}[OWN_DTYPES.get(name)]
    allowed += (BOOL,) if name == "indices" else ()  # `index_put` takes masks
    if array.dtype not in allowed:
        names = ", ".join(dtype.name for dtype in allowed)
        raise UsageError(f"{name} has the dtype {array.dtype}; it can be {names}")
    return np.asarray(array, order="C")


def _plain(value: Any) -> Any:
    if is_array(value):
        value = to_numpy(value).tolist()
    return tuple(map(_plain, value)) if isinstance(value, tuple | list) else value
