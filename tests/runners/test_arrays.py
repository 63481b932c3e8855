"""Kernels get the values and layouts that a call describes, in each array library."""

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.dtypes import ALL, BFLOAT16
from opmatrix.opdb.layouts import LAYOUTS, LAZY_VIEWS, conform, place
from opmatrix.runners.arrays import open_library, to_numpy
from opmatrix.runners.backend import Backend, BackendUnavailable
from opmatrix.runners.execution import Offer, Unsupported
from opmatrix.runners.invocation import describe
from support import needs_torch
from support.in_process import InProcess

TORCH = pytest.param("torch", marks=needs_torch)
STRIDED = [layout for layout in LAYOUTS if layout not in LAZY_VIEWS]


def sample(dtype, shape=(2, 3, 4)):
    return np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


def run_exp(kernel, arrays, layout="contiguous"):
    backend = Backend("test", arrays, "cpu")
    backend.kernel("exp")(kernel)
    call = Call("exp", {"input": sample(np.float32)}, {"input": layout})
    (outcome,) = InProcess(backend).run("float32", [call])
    assert np.array_equal(call.arguments["input"], sample(np.float32))
    return outcome


@pytest.mark.parametrize("arrays", ["numpy", TORCH, "jax"])
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_every_dtype_survives_the_round_trip(arrays, shape):
    for dtype in ALL:
        array = sample(dtype, shape)
        operand = open_library(arrays, "cpu").build(place(array))
        back = to_numpy(operand.value)
        assert (back.dtype, back.shape, back.tobytes()) == (dtype, shape, array.tobytes())
        assert not operand.modified()


@pytest.mark.parametrize("arrays", ["numpy", TORCH])
@pytest.mark.parametrize("layout", STRIDED)
def test_strides_are_real(arrays, layout):
    array = conform(sample(BFLOAT16), layout)
    placed = place(array, layout)
    operand = open_library(arrays, "cpu").build(placed)
    seen = to_numpy(operand.value)
    assert seen.strides == tuple(2 * stride for stride in placed.strides)
    assert seen.ctypes.data % 64 == 2 * placed.offset
    assert seen.flags.writeable
    assert np.array_equal(seen, array)
    assert not operand.modified()


@needs_torch
def test_lazy_views_carry_pytorchs_bits():
    library = open_library("torch", "cpu")
    array = sample(np.complex64) * (1 + 2j)
    conjugate = library.build(place(array, "conjugate")).value
    negated = library.build(place(sample(BFLOAT16), "negated")).value
    assert conjugate.is_conj()
    assert negated.is_neg()
    assert np.array_equal(to_numpy(conjugate), array)
    assert np.array_equal(to_numpy(negated), sample(BFLOAT16))


@needs_torch
def test_reads_tensors_that_require_gradients():
    import torch

    for dtype in (torch.float32, torch.bfloat16):
        assert to_numpy(torch.ones(2, dtype=dtype, requires_grad=True) * 3).tolist() == [3, 3]


@pytest.mark.parametrize(("arrays", "layout"), [("numpy", "negated"), ("jax", "transposed")])
def test_a_layout_that_the_library_lacks_is_unsupported(arrays, layout):
    assert isinstance(run_exp(lambda x: x, arrays, layout), Unsupported)


@pytest.mark.parametrize("arrays", ["numpy", TORCH])
def test_a_write_to_the_input_shows(arrays):
    def doubling(x):
        x *= 2
        return x

    assert run_exp(doubling, arrays).modified == ("input",)
    assert run_exp(lambda x: x * 2, arrays).modified == ()


def test_a_write_between_the_elements_shows():
    def spilling(x):
        np.lib.stride_tricks.as_strided(x, (2,), (x.itemsize,))[1] = 0
        return x

    assert run_exp(spilling, "numpy", "sliced").modified == ("input",)


@needs_torch
def test_reshaping_the_input_in_place_shows():
    assert run_exp(lambda x: x.transpose_(0, 1), "torch").modified == ("input",)


def test_jax_takes_no_strides_and_flushes_unless_told_otherwise():
    backend = Backend("test", "jax", "cpu")
    backend.kernel("exp")(abs)
    assert InProcess(backend).offer("exp", "float32") == Offer(strides=False)
    assert describe(backend).flush_subnormals == ("bfloat16", "float32", "float64")
    assert describe(Backend("test", "jax", "cpu", flush_subnormals=False)).flush_subnormals == ()


@pytest.mark.parametrize("arrays", [TORCH, "jax"])
def test_a_missing_device_is_never_replaced_by_the_cpu(arrays):
    with pytest.raises(BackendUnavailable, match=r"cannot use the device 'cuda:99'.*install"):
        describe(Backend("test", arrays, "cuda:99"))
