"""How a call meets a kernel's signature, and what is made of its result."""

from collections import namedtuple

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.names import UsageError
from opmatrix.runners.backend import Backend
from opmatrix.runners.execution import Unsupported
from support import needs_torch
from support.in_process import InProcess

X = np.array([1, 2], np.float32)


def call(kernel, op="exp", arrays="numpy", **arguments):
    backend = Backend("test", arrays)
    backend.kernel(op)(kernel)
    (outcome,) = InProcess(backend).run("float32", [Call(op, {"input": X, **arguments})])
    return outcome


@pytest.mark.parametrize(
    "kernel",
    [
        lambda input, dim, dtype=None: input * dim,
        lambda input, *, dim: input * dim,
        lambda x, axis: x * axis,
        lambda x, axis=0, /: x * axis,
    ],
)
def test_required_parameters_may_have_any_name(kernel):
    assert call(kernel, "softmax", dim=-1).outputs[0].tolist() == [-1, -2]


def test_builtins_are_just_called():
    assert call(np.add, "add", other=X).outputs[0].tolist() == [2, 4]
    assert call(max).outputs[0] == 2


def test_a_mismatch_in_optional_parameters_is_unsupported():
    lacking = call(lambda a, b: a + b, "add", other=X, alpha=2)
    wanting = call(lambda a, b, alpha: a + alpha * b, "add", other=X)
    assert lacking == Unsupported("the kernel has no parameter `alpha`")
    assert wanting == Unsupported("the kernel has no default for `alpha`")


def test_a_mismatch_in_required_parameters_fails():
    outcome = call(lambda x: x, "add", other=X)
    assert outcome.status == "fail"
    assert outcome.summary == "the kernel takes (x), but add is called with (input, other)"


@pytest.mark.parametrize(
    ("arrays", "spelled"),
    [("numpy", "float64"), pytest.param("torch", "torch.float64", marks=needs_torch)],
)
def test_dtype_arguments_are_the_librarys_own(arrays, spelled):
    seen = []
    call(lambda x, dtype: seen.append(str(dtype)), "sum", arrays, dtype=np.dtype(np.float64))
    assert seen == [spelled]


def test_not_implemented_is_unsupported():
    def kernel(x):
        raise NotImplementedError("only matrices")

    assert call(kernel) == Unsupported("only matrices")


def test_a_traceback_shows_the_users_code_alone():
    outcome = call(lambda x: np.stack([x, x[:1]]))
    assert outcome.status == "fail"
    assert outcome.summary.startswith("raised ValueError: all input arrays must")
    assert outcome.detail.count('File "') == 1
    assert "np.stack([x, x[:1]])" in outcome.detail


@pytest.mark.parametrize(
    ("result", "described"),
    [
        (None, "None"),
        (1.5, "a value of type float"),
        ([1.0, 2.0], "a list that holds a value of type float"),
        ((X, None), "a tuple that holds None"),
        (np.array([None]), "an array of object"),
    ],
)
def test_a_result_that_is_no_array_fails(result, described):
    outcome = call(lambda x: result)
    assert outcome.status == "fail"
    assert outcome.summary.startswith(f"the kernel returned {described}, not ")


def test_results_may_be_scalars_in_a_named_tuple_of_either_byte_order():
    pair = namedtuple("pair", "values indices")
    first, second = call(lambda x: pair(x.astype(">f4"), np.int64(3))).outputs
    assert (first.dtype, first.tolist()) == (np.float32, [1, 2])
    assert (second.dtype, second.shape) == (np.int64, ())


def test_a_result_is_safe_from_the_kernels_next_call():
    buffer = X.copy()
    outcome = call(lambda x: buffer)
    buffer[:] = 0
    assert outcome.outputs[0].tolist() == [1, 2]


def test_registration_names_its_mistakes():
    backend = Backend("test")
    backend.kernel("torch.exp", "fp32")(abs)
    with pytest.raises(UsageError, match="two kernels for exp in float32"):
        backend.kernel("exp")(abs)
    with pytest.raises(UsageError, match="name the operator"):
        backend.kernel(abs)
    with pytest.raises(UsageError, match="nearest: exp"):
        backend.kernel("expp")
