"""NumPy has fast paths for a scalar operand, and no reference may inherit their quirks."""

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.dtypes import FLOAT32, FLOAT64
from opmatrix.opdb.formats import format_of
from opmatrix.opdb.inputs.landmarks import special_floats
from opmatrix.opdb.judge import Question
from opmatrix.opdb.parameters import OPERANDS
from opmatrix.opdb.registry import OPERATORS

BINARY = [op for op in OPERATORS.values() if op.family == "binary" and FLOAT32 in op.dtypes]


def expected(name, **arguments):
    return [repr(x) for x in Question(Call(name, arguments)).expected()[0].tolist()]


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("op", BINARY, ids=lambda op: op.name)
def test_a_broadcast_operand_gives_what_a_full_one_does(op, dtype):
    first, second = (name for name in op.signature.parameters if name in OPERANDS)
    values = special_floats(format_of(dtype)).astype(dtype)
    for value in values:
        scalar, full = (
            expected(op.name, **{first: values, second: np.full(shape, value)})
            for shape in ((), values.shape)
        )
        assert scalar == full, value


@pytest.mark.parametrize("shape", [(), (1,), (3,)])
def test_a_power_of_one_half_is_no_square_root(shape):
    bases, half = np.array([-0.0, -np.inf, -4], FLOAT32), np.full(shape, 0.5, FLOAT32)
    assert expected("pow", input=bases, exponent=half) == ["0.0", "inf", "nan"]
