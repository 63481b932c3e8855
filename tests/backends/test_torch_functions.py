"""A function that the installed PyTorch does not have is unsupported, in every form."""

import pytest

from opmatrix.runners.backends import load_built_in
from support import needs_torch
from support.cells import results

pytestmark = needs_torch


def raise_removed(*args, **kwargs):
    raise RuntimeError("This function is now removed")


@pytest.mark.parametrize("backend_name", ["torch-cpu", "torch-lazy"])
def test_a_removed_function_is_unsupported_in_every_check(backend_name, monkeypatch):
    monkeypatch.setattr(raise_removed, "__module__", "torch._linalg_utils")
    monkeypatch.setattr("torch.qr", raise_removed)
    cells = results(load_built_in(backend_name), "qr", "float32", "values,errors,forms,grad")
    assert {cell.status for cell in cells} == {"unsupported"}
    assert "has removed torch.qr" in cells[0].cause


def test_a_missing_function_does_not_affect_other_operators(monkeypatch):
    monkeypatch.delattr("torch.neg")
    cells = {x.op: x for x in results(load_built_in("torch-cpu"), "neg,abs", "int8", "values")}
    assert (cells["neg"].status, cells["abs"].status) == ("unsupported", "pass")
    assert "has no torch.neg" in cells["neg"].cause


def test_the_installed_pytorch_has_no_unrecognised_stub():
    for function in {kernel.function for kernel in load_built_in("torch-cpu").kernels.values()}:
        constants = getattr(getattr(function, "__code__", None), "co_consts", ())
        assert "is now removed" not in str(constants), function
