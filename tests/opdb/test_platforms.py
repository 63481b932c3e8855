"""Behaviour on processors other than x86."""

import subprocess
import sys

import numpy as np
import pytest

from opmatrix.opdb.derivatives import differenced
from opmatrix.runners.arrays import parse_cpu_model

WITH_FLOAT64_AS_LONG_DOUBLE = """
import numpy as np

np.longdouble, np.clongdouble = np.float64, np.complex128

from opmatrix import judge
from opmatrix.opdb.registry import find_operator

for dtype, bits in ((np.float32, 23), (np.float64, 52)):
    x = np.full(4, 2.0**-26, dtype)
    for eps_bits in (23, 52):
        actual = x / np.sqrt(x * x + dtype(2.0**-eps_bits))
        assert judge("rms_norm", actual, (x, [4])).ok == (eps_bits == bits), (dtype, eps_bits)

    # The default cutoff keeps the second singular value in float64, and drops it in float32.
    matrix = np.diag([1, 2.0**-35]).astype(dtype)
    expected = 2.0**35 if bits == 52 else 0
    assert find_operator("linalg.pinv").control(matrix)[1, 1] == expected, dtype
    assert find_operator("linalg.lstsq").control(matrix, x[:2] / x[0])[0][1] == expected, dtype

# The reference's own product overflows in the first element, and in no other.
x, y = np.array([1e300, 3]), np.array([1e300, 4])
assert judge("addcmul", np.array([1e300, 12e-300]), (0 * x, x, y), {"value": 1e-300}).ok
assert not judge("addcmul", np.array([1e300, 13e-300]), (0 * x, x, y), {"value": 1e-300}).ok
assert not judge("add", np.array([3e300, 7]), (x, y)).ok
"""


def test_verdicts_hold_where_long_double_is_float64():
    command = [sys.executable, "-P", "-c", WITH_FLOAT64_AS_LONG_DOUBLE]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr


def test_the_step_of_a_linear_difference_absorbs_a_sum():
    step = np.longdouble(differenced._FAR)
    assert step + 32 == step


def format_arm_cpuinfo(*parts, header=""):
    core = "processor\t: 0\n{}CPU implementer\t: 0x41\nCPU architecture: 8\nCPU part\t: {}\n\n"
    return "".join(core.format(header, part) for part in parts)


@pytest.mark.parametrize(
    ("cpuinfo", "expected"),
    [
        ("cpu family\t: 25\nmodel\t: 1\nmodel name\t: AMD  EPYC 7763\n" * 2, "AMD EPYC 7763"),
        (format_arm_cpuinfo("0xd0c", "0xd0c"), " CPU 0x41:0xd0c"),
        (format_arm_cpuinfo("0xd4f", header="model name\t: ARMv8 Processor\n"), " CPU 0x41:0xd4f"),
        (format_arm_cpuinfo("0xd0b", "0xd05", "0xd0b"), " CPU 0x41:0xd05 + 0x41:0xd0b"),
        ("processor\t: 0\ncpu\t\t: POWER9, altivec supported\n", "POWER9, altivec supported"),
        ("", " CPU"),
    ],
)
def test_each_cpu_model_has_its_own_name(cpuinfo, expected):
    assert parse_cpu_model(cpuinfo).endswith(expected)
