"""The `promotion` check."""

import numpy as np
import pytest

from opmatrix import Backend
from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.operator import operand_type
from opmatrix.opdb.records import Settings
from opmatrix.opdb.selection import select
from support import needs_torch
from support.cells import not_passing, result, results


@needs_torch
@pytest.mark.filterwarnings("ignore")
def test_pytorch_promotes_as_the_references_do():
    found = results("torch-cpu", (), "int16,float32", "promotion")
    assert not_passing(found).keys() <= {"prod"}  # to float16, in which it then multiplies


def test_the_cell_has_the_operands_common_dtype():
    for cell in select("add,where,cat", (), "promotion"):
        cases = cases_of(cell, Settings(depth="full"))
        found = {operand_type(x.op.operands(x.call().arguments)).name for x in cases}
        assert found == {cell.dtype}


def multiplying(dtypes):
    backend = Backend("test")
    backend.kernel("mul", dtypes)(lambda input, other: np.multiply(input, other))
    return backend


def test_promoting_as_numpy_does_fails():
    found = result(multiplying("int64 float32"), "mul", "promotion")
    assert (found.status, found.cause) == ("fail", "wrong dtype: float64, expected float32")


def test_a_kernel_meets_no_dtype_that_it_is_not_registered_for():
    assert result(multiplying("float32"), "mul", "promotion").status == "pass"


@needs_torch
@pytest.mark.filterwarnings("ignore")
def test_no_case_expects_complex64_where_pytorch_gives_complex32():
    import torch

    (cell,) = select("add", "complex64", "promotion")
    for case in cases_of(cell, Settings(depth="full")):
        operands = (
            torch.ones(x.shape, dtype=getattr(torch, x.dtype.name)) if hasattr(x, "shape") else x
            for x in case.op.operands(case.call().arguments).values()
        )
        assert torch.result_type(*operands) == torch.complex64, case.id
