from dataclasses import replace

import numpy as np
import pytest
from backends.samples import call, floats, ints, outputs

from opmatrix.opdb.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS, HALVES

DTYPES = [*FLOATS, np.dtype(np.int32), np.dtype(np.int64)]
LAYOUTS = ["contiguous", "transposed", "sliced", "padded", "expanded", "overlapping", "misaligned"]


def exact_calls(dtype):
    """Small integers, so that any order of summation gives the same bits. Sizes straddle tiles."""

    def x(*shape):
        return ints(*shape, dtype=dtype, low=-3, high=4)

    return [
        *(call(op, x(size), x(size)) for op in ("add", "mul") for size in (0, 1, 7, 256, 515)),
        call("add", x(3, 1, 5), x(70, 1), alpha=-2),
        call("add", x(), x(2, 0)),
        call("add", x(9), 2),
        call("mul", x(9), 0.5),
        call("sum", x(3, 700), dim=-1),
        call("sum", x(30, 4, 21), dim=(0, 2), keepdim=True),
        call("sum", x(5, 9), dtype=FLOAT64),
        call("sum", x(0, 3), dim=0),
        call("sum", x(), dim=-1),
        call("matmul", x(49, 97), x(97, 53)),
        call("matmul", x(2, 1, 3, 5), x(4, 5, 9)),
        call("matmul", x(5), x(2, 5, 3)),
        call("matmul", x(2, 3, 5), x(5)),
        call("matmul", x(50), x(50)),
        call("matmul", x(3, 0), x(0, 2)),
        call("bmm", x(2, 3, 5), x(2, 5, 4)),
    ]


def laid_out(sample, layout):
    sample = replace(sample, layouts=dict.fromkeys(sample.arrays, layout))
    return sample.map_arrays(lambda _, array: array)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_exact_results_are_exact(dtype, layout, native_cpu, control):
    for sample in exact_calls(dtype):
        sample = laid_out(sample, layout)
        (got,), (expected,) = outputs(native_cpu, sample), outputs(control, sample)
        np.testing.assert_array_equal(got, expected, str(sample), strict=True)


def test_integers_wrap(native_cpu):
    x = np.array([2**31 - 1, -(2**31), 65537], np.int32)
    np.testing.assert_array_equal(outputs(native_cpu, call("mul", x, x))[0], x * x, strict=True)
    np.testing.assert_array_equal(outputs(native_cpu, call("add", x, x))[0], x + x, strict=True)


@pytest.mark.parametrize("factor", [1, 1.5, 0.375, 2.0**-10, 127])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_every_16_bit_value_rounds_to_nearest_even(dtype, factor, native_cpu):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    (got,) = outputs(native_cpu, call("mul", x, factor))
    with np.errstate(all="ignore"):
        expected = (x.astype(FLOAT32) * factor).astype(dtype)
        nan = np.isnan(expected)
        np.testing.assert_array_equal(np.isnan(got), nan)
    assert got[~nan].tobytes() == expected[~nan].tobytes()


@pytest.mark.parametrize(("dtype", "reach"), [(FLOAT32, 120), (FLOAT64, 760)], ids=str)
def test_exp_is_within_one_step_from_underflow_to_overflow(dtype, reach, native_cpu, control):
    special = [0.0, -0.0, np.inf, -np.inf, np.finfo(dtype).max, np.finfo(dtype).min, np.nan]
    sample = call("exp", np.append(np.linspace(-reach, reach, 100_000), special).astype(dtype))
    (got,), (expected,) = outputs(native_cpu, sample), outputs(control, sample)
    bits = f"i{dtype.itemsize}"
    assert abs(got.view(bits) - expected.view(bits))[:-1].max() <= 1
    assert np.isnan(got[-1])


@pytest.mark.parametrize("layout", ["contiguous", "sliced"])
@pytest.mark.parametrize(
    ("dtype", "rtol"), [(FLOAT16, 2e-3), (BFLOAT16, 1e-2), (FLOAT32, 1e-6), (FLOAT64, 2e-15)]
)
def test_softmax_survives_offsets_and_keeps_nan(dtype, rtol, layout, native_cpu, control):
    x = floats(4, 301, 2, dtype=FLOAT64) + 1000
    x[1, 300, 0], x[2, 0, 1], x[3, 7, 0] = np.nan, -np.inf, np.inf
    for dim in range(3):
        sample = laid_out(call("softmax", x.astype(dtype), dim=dim), layout)
        (got,), (expected,) = outputs(native_cpu, sample), outputs(control, sample)
        assert got.dtype == dtype
        np.testing.assert_allclose(got.astype(FLOAT64), expected.astype(FLOAT64), rtol)
