"""The profiles admit what their specifications permit, and reject other results."""

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.formats import format_of
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import find_operator
from opmatrix.runners.examine import examine
from support.in_process import InProcess
from support.verdicts import judge_bounds

INTEGER_PARTS = {"fmod": np.trunc, "remainder": np.floor}


@pytest.mark.parametrize(
    ("name", "dtype", "profile", "limit"),
    [
        ("erf", "float16", "standard", 4),
        ("erfc", "float16", "standard", 4),
        ("tan", "float16", "standard", 2.5),
        ("sqrt", "float16", "standard", 1.5),
        ("reciprocal", "float16", "standard", 1),
        ("erf", "bfloat16", "standard", 2),
        ("sqrt", "bfloat16", "standard", 0.5),
        *(("rsqrt", "float32", profile, 2.5) for profile in ("strict", "standard", "relaxed")),
        *(("acosh", "float32", profile, 4.5) for profile in ("strict", "standard")),
        ("rsqrt", "float64", "standard", 2),
        ("exp", "float64", "strict", 1.5),
        ("tan", "float64", "strict", 2.5),
        ("erfc", "float64", "strict", 5.5),
    ],
)
def test_the_judge_applies_the_specified_limit(name, dtype, profile, limit):
    if dtype == "float64" and np.finfo(np.longdouble).nmant == 52:
        pytest.skip("needs a long double that is wider than float64")
    x = np.linspace(1.05, 1.45, 64).astype(dtype)
    exact = find_operator(name).pose({"input": x}).exact
    fmt = format_of(x.dtype)
    within = fmt.round(exact + (limit - 0.03) * fmt.ulp(exact), np.floor).astype(dtype)
    if limit == 0.5:
        within = fmt.round(exact).astype(dtype)
    beyond = fmt.round(exact + (limit + 0.03) * fmt.ulp(exact), np.ceil).astype(dtype)
    assert judge_bounds(name, within, (x,), profile=profile).ok
    for index in range(0, x.size, 8):
        assert not judge_bounds(name, beyond[[index]], (x[[index]],), profile=profile).ok


def run_binary_kernel(name, formula, dtype, profile, check="values"):
    def kernel(input, other):
        with np.errstate(all="ignore"):
            return np.asarray(formula(np.asarray(input, dtype), np.asarray(other, dtype)))

    backend = opmatrix.Backend("formula")
    backend.kernel(name, [dtype])(kernel)
    cell = Cell(op=name, dtype=dtype, check=check)
    return examine(cell, Settings(profile=profile), InProcess(backend), 0).status


def make_vulkan_formula(to_integer, direction, factored):
    """Each step takes the largest error that Vulkan permits, towards `direction`."""

    def formula(x, y):
        fmt, dtype = format_of(x.dtype), x.dtype
        outward, inward = (np.ceil, np.floor)[::direction]
        x, y = x.astype(np.float64), y.astype(np.float64)
        quotient = fmt.round(x / y + direction * 2.5 * fmt.ulp(x / y), inward)
        quotient = np.where(fmt.is_subnormal(x / y) | (quotient * x * y <= 0), 0, quotient)
        if factored:
            result = y * fmt.round(quotient - to_integer(quotient), outward)
        else:
            result = x - fmt.round(y * to_integer(quotient), outward)
        return fmt.round(result, outward).astype(dtype)

    return formula


@pytest.mark.parametrize("factored", [False, True])
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", INTEGER_PARTS)
def test_vulkans_remainder_formula_passes_under_relaxed(name, dtype, direction, factored):
    formula = make_vulkan_formula(INTEGER_PARTS[name], direction, factored)
    for check in ("values", "extremes"):
        assert run_binary_kernel(name, formula, dtype, "relaxed", check) == "pass"


@pytest.mark.parametrize(("dtype", "profile"), [("float32", "standard"), ("float64", "relaxed")])
def test_vulkans_remainder_formula_fails_elsewhere(dtype, profile):
    assert run_binary_kernel("fmod", lambda x, y: x - y * np.trunc(x / y), dtype, profile) == "fail"


WRONG_REMAINDERS = {
    "sign of the other operand": lambda x, y, f: (
        x - y * (np.trunc(x / y) + np.floor(x / y) - f(x / y))
    ),
    "nearest integer": lambda x, y, f: x - y * np.rint(x / y),
    "zero": lambda x, y, f: 0 * (x + y),
    "magnitude": lambda x, y, f: np.abs(x - y * f(x / y)),
    "16 ULP in the product": lambda x, y, f: x - y * f(x / y) * np.float32(1 + 2**-19),
    "float16 quotient": lambda x, y, f: x - y * f((x / y).astype(np.float16)),
}


@pytest.mark.parametrize("formula", WRONG_REMAINDERS.values(), ids=WRONG_REMAINDERS)
@pytest.mark.parametrize(("name", "to_integer"), INTEGER_PARTS.items())
def test_a_wrong_remainder_fails_under_relaxed(name, to_integer, formula):
    status = run_binary_kernel(name, lambda x, y: formula(x, y, to_integer), "float32", "relaxed")
    assert status == "fail"


def test_relaxed_follows_vulkans_other_limits_and_domains():
    def is_accepted(name, actual, *operands):
        arrays = tuple(np.array([*x], actual.dtype) for x in operands)
        return judge_bounds(name, actual, arrays, profile="relaxed").ok

    # exp(2) is 1891.6 float16 ULP, and the limit there is 1 + 2 * 2.
    assert is_accepted("exp", np.float16([1896 / 256]), [2])
    assert not is_accepted("exp", np.float16([1897 / 256]), [2])
    # cosh(88.5) and 2^127 are outside the domain of a divisor.
    assert is_accepted("tanh", np.float32([0, 1]), [88.5, 20])
    assert not is_accepted("tanh", np.float32([0, 1]), [87.5, 20])
    assert is_accepted("floor_divide", np.float32([0, 3]), [3e38, 7], [2.0**127, 2])
    assert not is_accepted("floor_divide", np.float32([0, 3]), [3e38, 7], [2.0**126, 2])


@pytest.mark.parametrize(("name", "constant"), [("deg2rad", np.pi / 180), ("rad2deg", 180 / np.pi)])
@pytest.mark.parametrize("to_integer", [np.floor, np.ceil])
def test_relaxed_admits_an_angle_constant_rounded_either_way(name, constant, to_integer):
    x = np.linspace(1, 2, 1000, dtype=np.float32)
    fmt = format_of(x.dtype)
    product = fmt.round(x * fmt.round(np.array([constant]), to_integer), to_integer)
    assert judge_bounds(name, product.astype(np.float32), (x,), profile="relaxed").ok
