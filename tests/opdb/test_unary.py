"""What the rules for functions of one operand accept and refuse at their edges."""

import math

import numpy as np
import pytest

from opmatrix.opdb.dtypes import BFLOAT16, COMPLEX64, FLOAT16, FLOAT32, FLOAT64
from opmatrix.opdb.registry import OPERATORS
from support.verdicts import judge_bounds

inf, nan = math.inf, math.nan


def conforms(op, x, got, dtype=FLOAT32, profile="standard", **kwargs):
    got = np.array([got], dtype)
    return judge_bounds(op, got, (), {"input": np.array([x], dtype), **kwargs}, profile).ok


@pytest.mark.parametrize(
    ("op", "x", "options", "right", "wrong"),
    [
        ("round", 0.25, {"decimals": 1}, [0.2], [0.3, 0.25]),
        ("round", 0.15, {"decimals": 1}, [0.1, 0.2], [0.0, 0.4]),  # the product rounds to a half
        ("round", -0.01, {"decimals": 1}, [-0.0], [0.0, -0.01]),
        ("round", 1234, {"decimals": -2}, [1200], [1230, 1300]),
        ("round", 1e4, {"decimals": 3, "dtype": FLOAT16}, [1e4, inf], [-inf, nan]),
        ("round", 10, {"decimals": 3, "dtype": FLOAT16}, [10], [inf]),
        ("nan_to_num", inf, {"dtype": FLOAT16}, [65504], [inf]),
        ("nan_to_num", -inf, {"neginf": 0.1, "dtype": BFLOAT16}, [0.1], [0.0996]),
        ("nan_to_num", nan, {"nan": inf}, [inf], [np.finfo(FLOAT32).max]),
        ("polygamma", 1, {"n": 1, "dtype": FLOAT64}, [math.pi**2 / 6], [1.6449340676383375]),
        ("polygamma", -2, {"n": 2}, [inf, -inf, nan], []),
        ("polygamma", 0, {"n": 3}, [inf], [-inf, nan]),
        ("lgamma", 1, {}, [0, 5e-7], [1e-4]),
        ("lgamma", 1, {"profile": "strict"}, [0], [5e-7]),
        ("lgamma", -3, {}, [inf], [nan, 16]),
        ("mvlgamma", 0.25, {"p": 2}, [nan, 7], []),
        ("special.ndtr", -6, {}, [9.865876e-10, 0], [1e-5]),
        ("special.ndtr", -6, {"profile": "strict"}, [9.865876e-10], [0]),
        ("special.log_ndtr", 6, {}, [-9.865876e-10], [0]),
        ("logit", 2, {"eps": 0.25}, [math.log(3)], [nan]),
        ("sinc", 1e30, {}, [0, -2.5e-31], [1e-20, nan]),
        (
            "atan",
            complex(-0.0, 2),
            {"dtype": COMPLEX64},
            [-1.5707964 + 0.54930615j],
            [1.57 + 0.55j],
        ),
    ],
    ids=str,
)
def test_a_rule_tells_right_from_wrong(op, x, options, right, wrong):
    assert [got for got in (*right, *wrong) if conforms(op, x, got, **options)] == right


def test_an_exponent_counts_only_for_a_finite_number():
    x = np.array([8, inf], FLOAT64)
    mantissa, exponent = OPERATORS["frexp"].control(x)
    assert (mantissa.tolist(), exponent.dtype) == ([0.5, inf], np.int32)
    verdicts = [
        judge_bounds("frexp", (mantissa, np.array(exponents, np.int32)), x).ok
        for exponents in ([4, 0], [4, -1], [3, 0])
    ]
    assert verdicts == [True, True, False]


@pytest.mark.parametrize(
    ("op", "dtype", "kwargs"),
    [
        ("round", np.int32, {"decimals": 1}),
        ("polygamma", FLOAT32, {"n": -1}),
        ("mvlgamma", FLOAT32, {"p": 0}),
    ],
)
def test_what_pytorch_refuses_is_no_valid_call(op, dtype, kwargs):
    with pytest.raises(ValueError, match="not a valid call"):
        conforms(op, 2, 2, dtype, **kwargs)


VULKAN_FORMULAS = {
    "tan": lambda x: (np.sin(x) + 2.0**-12) / (np.cos(x) - 2.0**-12),
    "asin": lambda x: np.arctan2(x, np.sqrt(1 - x * x)) * (1 + 2.0**-13),
    "acos": lambda x: np.arctan2(np.sqrt(1 - x * x), x) * (1 + 2.0**-13),
    "asinh": lambda x: np.log(x + np.sqrt(x * x + 1)),
    "acosh": lambda x: np.log(x + np.sqrt(x * x - 1)),
    "atanh": lambda x: np.log((1 + x) / (1 - x)) / 2,
    "log10": lambda x: (np.log2(x) + 2.0**-22 * (abs(x - 1) < 0.5)).astype(x.dtype) * math.log10(2),
}


@pytest.mark.parametrize("op", VULKAN_FORMULAS)
def test_vulkans_formula_passes_only_relaxed(op):
    spread = np.geomspace(2.0**-24, 1000, 500)
    x = np.concatenate([spread, -spread, 1 + spread, 1 - spread]).astype(FLOAT32)
    with np.errstate(all="ignore"):
        got = VULKAN_FORMULAS[op](x)
    verdicts = [judge_bounds(op, got, x, profile=name).ok for name in ("relaxed", "standard")]
    assert verdicts == [True, False]
    assert not judge_bounds(op, got * FLOAT32.type(1.01), x, profile="relaxed").ok
