"""The `views` check."""

import numpy as np
import pytest

from opmatrix import Backend
from opmatrix.opdb.cases import parse_case
from opmatrix.opdb.judge import Question
from opmatrix.opdb.records import Settings
from opmatrix.opdb.selection import select
from opmatrix.runners.audit.campaign import audit
from opmatrix.runners.audit.records import UNSOUND
from opmatrix.runners.audit.spread import plan
from opmatrix.runners.backends import load_built_in
from support import needs_torch
from support.cells import not_passing, result, results

pytestmark = pytest.mark.filterwarnings("ignore")


def verdict(op, kernel, **declared):
    backend = Backend("test")
    backend.kernel(op, **declared)(kernel)
    found = result(backend, op, "views")
    return found.status, found.cause


def test_the_reference_maps_a_write_to_just_the_elements_of_the_view():
    call = parse_case("v1/select@view/int64/views/nonzero:2x3,dim=1,index=1,write=all/0").call()
    (a, b, c), (d, e, f) = call.arguments["input"].tolist()
    expected = [x.tolist() for x in Question(call).expected()]
    assert expected == [[b, e], [-b, -e], [b, e], [[-a, b, -c], [-d, e, -f]]]


@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("permute", lambda x, dims: x.transpose(dims)),
        ("reshape", lambda x, shape: x.reshape(shape)),
        ("reshape", lambda x, shape: x.reshape(shape).copy()),
        ("contiguous", lambda x: np.asarray(x, order="C")),
        ("fliplr", lambda x: x[:, ::-1].copy()),
    ],
)
def test_right_numpy_kernels_pass(op, kernel):
    assert verdict(op, kernel) == ("pass", None)


@pytest.mark.parametrize(
    ("op", "kernel", "cause"),
    [
        ("permute", lambda x, dims: x.transpose(dims).copy(), "returned a copy, not a view"),
        ("t", lambda x: np.flip(x.T), "the view shows the wrong elements"),
        ("t", lambda x: np.asarray(x, order="C").T, "only when strided"),
        ("t", lambda x: np.broadcast_to(x.T, x.T.shape), "returned a read-only view"),
        ("contiguous", lambda x: x.copy(), "returned a copy, not a view"),
        ("contiguous", lambda x: x, "only when strided"),
        ("fliplr", lambda x: x[:, ::-1], "returned a view, not a copy"),
        ("cat", lambda x, dim=0: np.concatenate(x, dim) if x[1:] else x[0], "returned a view"),
    ],
)
def test_a_wrong_kernel_is_told_why(op, kernel, cause):
    status, text = verdict(op, kernel)
    assert status == "fail" and text.startswith(cause)


def test_a_kernel_without_strides_is_never_given_its_own_view():
    def transposed(x):
        assert x.flags.c_contiguous
        return x.T

    assert verdict("t", transposed, strides=False)[0] == "pass"


def test_jax_is_not_asked():
    assert result("jax-cpu", "t", "views").status == "unsupported"


@needs_torch
def test_pytorch_passes():
    assert not_passing(results("torch-cpu", (), "float32", "views")) == {}
    assert not_passing(results("torch-cpu", "real, imag, conj, view_as_real", "c64", "views")) == {}


@needs_torch
def test_lazy_tensors_are_written_to_on_their_device():
    assert not_passing(results("torch-lazy", "narrow, transpose, clone", "f32", "views")) == {}


@needs_torch
def test_a_lazy_view_that_is_a_copy_fails(monkeypatch):
    monkeypatch.setattr(
        "torch.transpose", lambda input, dim0, dim1: input.transpose(dim0, dim1) * 1
    )
    assert "returned a copy" in result(load_built_in("torch-lazy"), "transpose", "views").cause


def test_the_audit_is_sound_on_a_sample():
    tasks = plan(select("split, imag, flatten, clone, sum", "float32, c64", "views"), Settings())
    verdicts = [verdict for task in tasks for verdict in audit(task)]
    assert [x for x in verdicts if x.fate in UNSOUND] == []
    assert sum(x.fate == "caught" for x in verdicts) >= 20
