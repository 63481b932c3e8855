"""The generators find, unaided, defects that JAX and PyTorch have had.

Each is planted in a NumPy kernel, so that a fix in the library does not affect the test.
"""

import numpy as np
import pytest
import scipy.special

from opmatrix import Backend
from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.examine import examine
from support import needs_torch
from support.cells import result
from support.in_process import InProcess

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run_planted_kernel(op, kernel, dtype, check, profile="standard"):
    backend = Backend("planted")
    backend.kernel(op, [dtype])(kernel)
    cell = Cell(op=op, dtype=dtype, check=check)
    return examine(cell, Settings(profile=profile), InProcess(backend), 0)


def compute_exp2_by_exp(input):
    return np.exp(input * input.dtype.type(np.log(2)))


def compute_sqrt_without_signed_zero(input):
    return np.sqrt(input.astype(np.complex128) + 0j).astype(input.dtype)


def compute_softmax_with_narrow_sum(input, dim):
    wide = np.atleast_1d(input).astype(np.float64)
    powers = np.exp(wide - wide.max(dim, keepdims=True, initial=-np.inf))
    total = powers.sum(dim, keepdims=True).astype(input.dtype)
    return (powers / total).astype(input.dtype).reshape(input.shape)


def compute_cumsum_in_input_dtype(input, dim):
    sums = np.atleast_1d(input).swapaxes(0, dim).copy()
    for level in range(len(sums).bit_length()):
        sums[2**level :] = sums[2**level :] + sums[: -(2**level)]
    return sums.swapaxes(0, dim).reshape(input.shape)


def compute_i0_with_early_overflow(input):
    scaled = scipy.special.i0e(input.astype(np.float64))
    return np.where(np.isinf(input), np.inf, np.exp(np.abs(input)) * scaled).astype(input.dtype)


@pytest.mark.parametrize(
    ("op", "kernel", "dtype", "check", "cause"),
    [
        ("exp2", compute_exp2_by_exp, "bfloat16", "values", "accuracy of about"),
        ("sqrt", compute_sqrt_without_signed_zero, "complex64", "extremes", "branch cut"),
        ("softmax", compute_softmax_with_narrow_sum, "float16", "extremes", "overflow in an inter"),
        ("cumsum", compute_cumsum_in_input_dtype, "bfloat16", "values", "16-bit accumulator"),
        ("i0", compute_i0_with_early_overflow, "float32", "extremes", "overflow"),
    ],
)
def test_a_defect_is_found_and_named(op, kernel, dtype, check, cause):
    found = run_planted_kernel(op, kernel, dtype, check)
    assert found.status == "fail" and cause in found.cause, found.cause


def test_cancellation_in_the_tail_of_gelu_fails_only_strict():
    def compute_gelu(input):
        return input / 2 * (1 + scipy.special.erf(input * np.float32(0.5**0.5)))

    gelu = ("nn.functional.gelu", compute_gelu, "float32", "values")
    statuses = [run_planted_kernel(*gelu, profile).status for profile in ("standard", "strict")]
    assert statuses == ["pass", "fail"]


def test_declared_flushing_keeps_jax_green():
    assert result("jax-cpu", "sqrt", "extremes").status == "pass"


@needs_torch
def test_torch_passes_exp2_in_bfloat16():
    for check in ("values", "extremes", "layout"):
        assert result("torch-cpu", "exp2", check, "bfloat16").status == "pass"
