"""Elementwise references against mpmath, over the whole range of each dtype."""

import math
from functools import cache, partial

import numpy as np
import pytest
from mpmath import mp

from opmatrix.opdb import special
from opmatrix.opdb.calls import Call
from opmatrix.opdb.dtypes import COMPLEXES, FLOAT32, FLOAT64, INTEGERS
from opmatrix.opdb.formats import from_parts
from opmatrix.opdb.judge import Question
from opmatrix.opdb.parameters import TENSORS
from opmatrix.opdb.registry import OPERATORS
from opmatrix.opdb.rules.ulp import REFERENCE_ULPS
from support.definitions import declared
from support.exact import ELEMENTWISE, exact_value, to_mp
from support.exact_errors import misses

# Held to REFERENCE_ULPS. The other references are held to a share of their claim's bound.
LIBRARY_FUNCTIONS = {
    *("abs", "exp", "exp2", "expm1", "log", "log1p", "sqrt", "rsqrt", "reciprocal", "sin", "cos"),
    *("sinh", "tanh", "erf", "add", "sub", "mul", "div", "remainder", "pow", "atan2", "hypot"),
    *("log2", "log10", "square", "deg2rad", "rad2deg", "angle", "tan", "asin", "acos", "atan"),
    *("cosh", "asinh", "acosh", "atanh", "erfc", "erfinv", "special.erfcx"),
}
VARIANTS = {
    "add": [{"alpha": -2.5}, {"alpha": 0.1}],
    "sub": [{"alpha": 0.1}],
    "addcmul": [{"value": 0.1}],
    "nn.functional.gelu": [{"approximate": "tanh"}],
    "nn.functional.softplus": [{"beta": 3}, {"beta": -0.5, "threshold": 2}],
    **declared("VARIANTS"),
}
REQUIRED = declared("REQUIRED")
# mpmath is slow on these, so they get one in so many numbers.
THINNED = {"polygamma": 11, "digamma": 5, "erfinv": 5, "mvlgamma": 5, "special.i0e": 3}
# These see a -0 where `support.exact` cannot stand in for one.
SIGNED_ZERO = ("signbit", "angle", "atan", "asinh")
POLES_AT_ZERO = {"reciprocal": "input", "rsqrt": "input", "div": "other", "remainder": "other"}


def _edges(dtype):
    """Where some function overflows, vanishes, has a zero or a pole, or changes its method."""
    info = np.finfo(dtype)
    ends = [float(x) for x in (info.max, info.smallest_normal, info.smallest_subnormal)]
    logs = [abs(math.log(x)) for x in ends]
    points = [*ends, *map(math.sqrt, ends), *logs, *(x / math.log(2) for x in logs)]
    points += [logs[0] + math.log(2), logs[0] + math.log(2 * math.pi * logs[0]) / 2]
    points += [math.sqrt(scale * x) for x in logs for scale in (1, 2)]
    points += [k * math.pi / 2 for k in (1, 2, 3, 4, 29, 2**20 + 1)]
    points += [0.5, 1, 1.25, 2, 4, 8, 16, 20, 30, 2.0**info.nmant]
    # The closest that a float32 and a float64 come to a multiple of pi / 2.
    points += [16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    centres = np.array([x for x in points if x <= ends[0]], dtype)
    return np.concatenate([centres, np.nextafter(centres, 0), np.nextafter(centres, info.max)])


@cache
def reals(dtype):
    """All binades, a dense cover of ordinary numbers, both sides of 1, the edges and both zeros.

    In float64 the binades beyond those of float32 are thinned to one in nine.
    """
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp)
    exponents = exponents[(abs(exponents) < 150) | (exponents % 9 == 0)]
    near_one = 1 + rng.choice([-1, 1], info.nmant) * 2.0 ** -np.arange(1, info.nmant + 1)
    magnitudes = [np.ldexp(rng.uniform(1, 1.99, exponents.size), exponents), near_one]
    magnitudes += [rng.uniform(0, top, 40) for top in (2, 8, 40, 1.1 * math.log(info.max))]
    signed = np.concatenate(magnitudes).astype(dtype)
    signed *= rng.choice([-1, 1], signed.size).astype(dtype)
    return np.concatenate([signed, _edges(dtype), -_edges(dtype), np.array([0.0, -0.0], dtype)])


@cache
def complexes(dtype):
    part = np.finfo(dtype).dtype
    rng, pool = np.random.default_rng(1), reals(part)
    wild, other = rng.choice(pool, (2, 50))
    plain, angles = rng.normal(0, 2, (2, 50)).astype(part)
    zeros = np.copysign(np.zeros_like(plain), angles)
    pairs = [(wild, other), (other, plain), (plain, wild), (plain, angles), (wild, -wild)]
    pairs += [(plain, zeros), (other, zeros), (zeros, wild)]
    # Where log and log1p have no real part, and around the poles of tanh and sigmoid.
    small = np.ldexp(plain[:20], -np.arange(20))
    circle = np.cos(small), np.sin(small)
    pairs += [circle, (circle[0] - 1, circle[1]), (small - 1, small[::-1])]
    pairs += [(small**3, np.full_like(small, k * math.pi)) for k in (0.5, 1, 2)]
    edges = _edges(part)[:16]
    pairs += [(edges, angles[:16]), (-edges, angles[:16]), (angles[:16], edges)]
    return np.concatenate([from_parts(*pair) for pair in pairs])


@cache
def integers(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(2)
    ends = [x for x in (info.min, info.min + 1, -2, -1, 0, 1, 2, info.max) if x >= info.min]
    spread = rng.integers(info.min, info.max, 40, dtype) >> rng.integers(0, info.bits, 40, dtype)
    return np.concatenate([np.array(ends, dtype), spread])


def operands(op, dtype):
    """Operands meet at random, and also as near equals, near opposites and ordinary numbers."""
    pool = {"f": reals, "c": complexes}.get(dtype.kind, integers)(dtype)
    names = [name for name in op.signature.parameters if name in TENSORS]
    arrays, rng = {"input": pool}, np.random.default_rng(3)
    if len(names) > 1:
        twin, arrays = rng.choice(pool, 60), {}
        for name in names:
            nudged = twin * rng.choice([-1, 1], 60) * (1 - rng.integers(0, 3, 60) * 2.0**-23)
            plain = rng.integers(-40, 40, 60) / rng.choice([1, 2, 7], 60)
            parts = [rng.choice(pool, 150), *((nudged, plain) if dtype.kind in "fc" else (twin,))]
            arrays[name] = np.concatenate([part.astype(dtype) for part in parts])
    if "condition" in arrays:
        arrays["condition"] = rng.random(arrays["input"].size) < 0.5
    if op.name == "pow":
        arrays = _powers(rng, dtype, **arrays)
    if op.name in SIGNED_ZERO:
        parts = np.stack([pool.real, pool.imag])
        arrays = {"input": pool[~((parts == 0) & np.signbit(parts)).any(0)]}
    if op.name in ("digamma", "mvlgamma"):
        arrays = {"input": pool[pool != 0] if op.name == "digamma" else np.abs(pool[pool != 0]) + 2}
    if op.name in THINNED:
        arrays = {"input": arrays["input"][:: THINNED[op.name]]} | REQUIRED.get(op.name, {})
    if op.name in POLES_AT_ZERO:
        arrays = {k: x[arrays[POLES_AT_ZERO[op.name]] != 0] for k, x in arrays.items()}
    return arrays


def _powers(rng, dtype, input, exponent):
    """Half of the exponents are aimed so that the result falls anywhere in the finite range."""
    input = np.where(input == 0, dtype.type(3), input)
    if dtype.kind in "iu":
        return {"input": input, "exponent": (exponent & 3).astype(dtype)}
    with np.errstate(all="ignore"):
        aimed = rng.uniform(-1.2, 1.05, input.size) * np.log(np.finfo(dtype).max)
        aimed = np.nan_to_num(aimed / np.log(np.abs(input)), posinf=1, neginf=-1)
    aimed = np.where(input.real < 0, np.rint(aimed), aimed)
    tame = (np.abs(exponent) < 2.0**70) & (rng.random(input.size) < 0.5)
    return {"input": input, "exponent": np.where(tame, exponent, aimed).astype(dtype)}


def _calls(dtypes):
    for name in sorted(ELEMENTWISE):
        for dtype in (x for x in dtypes if x in OPERATORS[name].dtypes):
            for options in [{}, *(VARIANTS.get(name, []) if dtype.kind in "fc" else [])]:
                label = "-".join([name, dtype.name, *map(str, options.values())])
                yield pytest.param(name, dtype, options, id=label)


@pytest.mark.parametrize(("name", "dtype", "options"), list(_calls([FLOAT32, FLOAT64, *COMPLEXES])))
def test_inexact_reference_is_far_closer_than_its_rule_demands(name, dtype, options):
    question = Question(Call(name, operands(OPERATORS[name], dtype) | options), "strict")
    problem, tolerance = question.problem, None
    # The phase of a complex power is a rounded product, and its rule allows for that.
    is_power = dtype.kind == "c" and name in ("pow", "exp2")
    if name in LIBRARY_FUNCTIONS and not options and not is_power:
        with np.errstate(all="ignore"):
            spacing = problem.format.ulp(problem.exact)
        tolerance = REFERENCE_ULPS * problem.wide_unit / problem.format.unit * spacing
    assert question.claims[0].defined.mean() > 0.6
    assert misses(question, tolerance) == []


@pytest.mark.parametrize("dtype", [INTEGERS[0], INTEGERS[1], INTEGERS[-1]], ids=str)
def test_integer_references_are_exact_and_wrap(dtype):
    calls = [(name, {}) for name in ELEMENTWISE if dtype in OPERATORS[name].dtypes]
    calls += [("div", {"rounding_mode": mode}) for mode in ("floor", "trunc")]
    calls += [("add", {"alpha": 3}), ("sub", {"alpha": 3}), ("addcmul", {"value": 3})]
    questions = [Question(Call(name, operands(OPERATORS[name], dtype) | x)) for name, x in calls]
    integral = [question for question in questions if question.problem.dtype == dtype]
    assert len(integral) > 20
    assert [line for question in integral for line in misses(question)] == []


@pytest.mark.parametrize("mode", ["floor", "trunc"])
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_exact_integer_part_of_a_quotient_is_accepted(dtype, mode):
    arguments = operands(OPERATORS["div"], dtype) | {"rounding_mode": mode}
    with np.errstate(over="ignore"):
        exact = np.array([float(x) for x in exact_value("div", arguments)]).astype(dtype)
    assert Question(Call("div", arguments), "strict").judge((exact,)).ok


@pytest.mark.parametrize(
    ("function", "definition", "top"),
    [
        (special.erf, mp.erf, 7),
        (special.erfc, mp.erfc, 26),
        (special.i0, partial(mp.besseli, 0), 700),
    ],
    ids=["erf", "erfc", "i0"],
)
def test_long_double_special_function_is_accurate_across_its_methods(function, definition, top):
    rng = np.random.default_rng(4)
    joins = np.array([0.5, 2, 4, 16, 30], np.longdouble)
    spread = [rng.uniform(-reach, reach, 100) for reach in (2, 5, min(top, 35), top)]
    x = np.concatenate([*spread, joins, np.nextafter(joins, 0), -joins]).astype(np.longdouble)
    x = x * (1 - np.ldexp(rng.integers(0, 2, x.size).astype(np.longdouble), -60))
    with mp.workprec(120):
        pairs = zip(map(to_mp, x), map(to_mp, function(x)), strict=True)
        worst = max(abs(got / definition(point) - 1) for point, got in pairs)
    assert worst <= REFERENCE_ULPS * to_mp(np.finfo(np.longdouble).eps)


inf, nan, pi = math.inf, math.nan, math.pi
AT_SPECIAL_VALUES = {  # at -inf, -1, -0, +0 and inf; None where the value is ordinary
    "exp": (0.0, None, 1, 1, inf),
    "exp2": (0.0, 0.5, 1, 1, inf),
    "expm1": (-1, None, -0.0, 0.0, inf),
    "log": (nan, nan, -inf, -inf, inf),
    "log1p": (nan, -inf, -0.0, 0.0, inf),
    "sqrt": (nan, nan, -0.0, 0.0, inf),
    "rsqrt": (nan, nan, -inf, inf, 0.0),
    "reciprocal": (-0.0, -1, -inf, inf, 0.0),
    "sin": (nan, None, -0.0, 0.0, nan),
    "cos": (nan, None, 1, 1, nan),
    "sinh": (-inf, None, -0.0, 0.0, inf),
    "tanh": (-1, None, -0.0, 0.0, 1),
    "erf": (-1, None, -0.0, 0.0, 1),
    "sigmoid": (0.0, None, 0.5, 0.5, 1),
    "i0": (inf, None, 1, 1, inf),
    "round": (-inf, -1, -0.0, 0.0, inf),
    "trunc": (-inf, -1, -0.0, 0.0, inf),
    "frac": (nan, None, None, None, nan),
    "log2": (nan, nan, -inf, -inf, inf),
    "log10": (nan, nan, -inf, -inf, inf),
    "angle": (None, None, 0.0, 0.0, 0.0),
    "tan": (nan, None, -0.0, 0.0, nan),
    "asin": (nan, None, -0.0, 0.0, nan),
    "atan": (None, None, -0.0, 0.0, None),
    "cosh": (inf, None, 1, 1, inf),
    "asinh": (-inf, None, -0.0, 0.0, inf),
    "acosh": (nan, nan, nan, nan, inf),
    "atanh": (nan, -inf, -0.0, 0.0, nan),
    "erfc": (2, None, 1, 1, 0.0),
    "erfinv": (nan, -inf, -0.0, 0.0, nan),
    "special.erfcx": (inf, None, 1, 1, 0.0),
    "special.ndtr": (0.0, None, 0.5, 0.5, 1),
    "special.log_ndtr": (-inf, None, None, None, -0.0),
    "special.i0e": (0.0, None, 1, 1, 0.0),
    "special.entr": (-inf, -inf, 0.0, 0.0, -inf),
    "lgamma": (inf, inf, inf, inf, inf),
    "digamma": (nan, nan, inf, -inf, inf),
    "logit": (nan, nan, -inf, -inf, nan),
    "nn.functional.gelu": (None, None, -0.0, 0.0, inf),
    "nn.functional.silu": (None, None, -0.0, 0.0, inf),
    "nn.functional.softplus": (0.0, None, None, None, inf),
}


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("name", AT_SPECIAL_VALUES)
def test_infinities_poles_and_zeros_follow_c99(name, dtype):
    points = np.array([-inf, -1, -0.0, 0.0, inf, nan], dtype)
    got = Question(Call(name, {"input": points})).expected()[0].tolist()
    pairs = [x for x in zip(got, (*AT_SPECIAL_VALUES[name], nan), strict=True) if x[1] is not None]
    assert [repr(x) for x, _ in pairs] == [repr(float(x)) for _, x in pairs]
