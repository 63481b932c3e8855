"""The `errors` check."""

import numpy as np
import pytest

from opmatrix import Backend
from opmatrix.opdb.cases import parse_case
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.registry import OPERATORS
from support import needs_torch
from support.cells import not_passing, result, results


def summing(kernel, device=None, **declared):
    backend = Backend("test", device=device)
    backend.kernel("cumsum", ["float32"], **declared)(kernel)
    return backend


@needs_torch
@pytest.mark.filterwarnings("ignore")
def test_pytorch_refuses_what_the_references_refuse():
    # These two would read out of bounds, and could end this process.
    ops = OPERATORS.keys() - {"linalg.eigvals", "lstm"}
    # PyTorch may accept an index that is out of range, and a key and value of different lengths.
    ops -= {"take_along_dim", "nn.functional.scaled_dot_product_attention"}
    found = results("torch-cpu", ops, "float32", "errors")
    assert not_passing(x for x in found if "has removed" not in (x.cause or "")) == {}


def test_a_kernel_that_wraps_any_dim_fails_and_is_told_why():
    found = result(summing(lambda x, dim: x.cumsum(dim % x.ndim)), "cumsum", "errors")
    assert found.status == "fail"
    assert found.cause.startswith("accepted an invalid call: axis")
    assert parse_case(found.case_id).op.name == "cumsum@invalid"


def test_any_exception_is_a_refusal():
    assert result(summing(lambda x, dim: x.cumsum(dim)), "cumsum", "errors").status == "pass"


def test_a_wrong_signature_is_no_refusal():
    assert "the kernel takes" in result(summing(lambda x: x), "cumsum", "errors").cause


def test_a_kernel_can_waive_the_check():
    backend = summing(lambda x, dim: pytest.fail("called"), waive=["errors"])
    assert result(backend, "cumsum", "errors").status == "unsupported"


@pytest.mark.parametrize(("device", "status"), [(None, "fail"), ("my-chip", "pass")])
def test_a_device_is_not_given_indices_out_of_range(device, status):
    def index_select(input, dim, index):
        if index.ndim > 1:
            raise ValueError("index must be a vector")
        return np.take(input, index, dim, mode="clip")

    backend = Backend("test", device=device)
    backend.kernel("index_select")(index_select)
    assert result(backend, "index_select", "errors").status == status


def test_a_valid_call_is_no_case():
    with pytest.raises(UsageError, match="the call is valid"):
        parse_case("v1/cumsum@invalid/float32/errors/ordinary:3,dim=0/0")
