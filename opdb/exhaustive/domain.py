"""The cells that can be tried on every input, and the cases that hold those inputs."""

from dataclasses import replace
from functools import cache
from itertools import groupby

import numpy as np

from opmatrix.opdb.cases import Case
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import BOOL, BY_NAME, FLOAT32, DType
from opmatrix.opdb.judge import Question, quietly
from opmatrix.opdb.names import EXHAUSTIVE
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.records import PIECES, Cell
from opmatrix.opdb.registry import LISTED

CALL_SIZE = 2**20  # consecutive float32 bit patterns in one call
PIECE_SIZE = 2**32 // PIECES

_SAMPLE_SIZE = 2**16
_SAMPLE_STEP = 2**16 + 1  # odd, so that the low bits vary too


@cache
def _usual(op: Operator, dtype: DType) -> Draft:
    """A family's first case has the arguments that are required, and no others."""
    return next(iter(op.generators["values"](dtype)))


def is_exhaustible(op: Operator, dtype: DType) -> bool:
    # `ones_like` and its kin read no input.
    if not op.elementwise or op.family == "creation" or dtype not in op.dtypes:
        return False
    operands = len(_usual(op, dtype).tensors)
    return operands * dtype.itemsize <= 2 or (operands == 1 and dtype == FLOAT32)


def pieces_of(cell: Cell) -> list[int] | list[None]:
    """What the cell's shards have as their `piece`."""
    is_cut = cell.check == EXHAUSTIVE and cell.dtype == FLOAT32.name
    return list(range(PIECES)) if is_cut else [None]


def cases_in(cell: Cell, piece: int | None) -> list[Case]:
    op, dtype = LISTED[cell.op], BY_NAME[cell.dtype]
    if piece is not None:
        starts = range(piece * PIECE_SIZE, (piece + 1) * PIECE_SIZE, CALL_SIZE)
        return [_case(op, dtype, Tensor((CALL_SIZE,), "every", start=x)) for x in starts]
    values = 2 if dtype == BOOL else 256**dtype.itemsize
    if len(_usual(op, dtype).tensors) == 1:
        return [_case(op, dtype, Tensor((values,), "every"))]
    return _pairs(op, dtype, values)


def sample_through(op: Operator, pattern: int) -> Case:
    """Float32 inputs from the whole range, of which the first has this bit pattern."""
    return _case(op, FLOAT32, Tensor((_SAMPLE_SIZE,), f"spaced.{_SAMPLE_STEP}", start=pattern))


@quietly
def _pairs(op: Operator, dtype: DType, values: int) -> list[Case]:
    """A second operand that never has a result, such as a divisor of zero, may be refused."""

    def rows(numbers: range | list[int]) -> Case:
        shape = len(numbers), values
        second = Tensor(shape, "by-row", axis=1, start=numbers[0])
        return _case(op, dtype, Tensor(shape, "every"), second)

    defined = np.any(Question(rows(range(values)).call()).claims[0].defined, axis=1)
    runs = groupby(range(values), key=defined.tolist().__getitem__)
    return [rows(list(numbers)) for has_results, numbers in runs if has_results]


def _case(op: Operator, dtype: DType, *tensors: Tensor) -> Case:
    usual = _usual(op, dtype)
    arguments = {**usual.arguments, **dict(zip(usual.tensors, tensors, strict=True))}
    return Case(op, dtype, EXHAUSTIVE, replace(usual, arguments=arguments), seed=0)
