import numpy as np
import pytest
from backends.fitting import PROBLEMS, minimax
from scipy import special

from opmatrix.runners.backends.expressions import nodes, polynomials, portable
from opmatrix.runners.backends.expressions.emitting import steps
from opmatrix.runners.backends.expressions.interpreter import PaddedBuffer, evaluate
from opmatrix.runners.backends.expressions.nodes import Type, apply, load
from opmatrix.runners.backends.expressions.operators import DEFINITIONS

X, Y, N = load("x", Type.FLOAT32), load("y", Type.FLOAT32), load("n", Type.INT32)
SUBSTITUTES = {**portable.BITWISE, **portable.FLOAT32_FUNCTIONS}
SPECIAL = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2, -3, 0.5, -2.5], np.float32)
SPREAD = np.append(np.arange(0, 2**32, 20011).astype(np.uint32).view(np.float32), SPECIAL)


@np.errstate(all="ignore")
def worst_ulp(expression, function, x=SPREAD):
    got, exact = evaluate(steps(expression, SUBSTITUTES), {"x": x}), function(x.astype(float))
    rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[exact == 0]), np.signbit(exact[exact == 0]))
    return (abs(got - exact) / np.spacing(abs(rounded)))[finite].max()


@pytest.mark.parametrize(
    ("expression", "function", "limit"),
    [
        (polynomials.fast_exp(X), np.exp, 1.5),
        (polynomials.fast_log(X), np.log, 1.5),
        (polynomials.fast_tanh(X), np.tanh, 1.5),
        (polynomials.fast_sigmoid(X), special.expit, 3),
        (apply("expm1", X), np.expm1, 3),
        (apply("log1p", X), np.log1p, 2),
        (apply("log10", X), np.log10, 3),
        (apply("erf", X), special.erf, 16),
        (apply("erfc", X), special.erfc, 16),
    ],
    ids=lambda x: getattr(x, "__name__", ""),
)
def test_polynomials_hold_over_the_whole_range(expression, function, limit):
    assert not {node.op for node in steps(expression, SUBSTITUTES)} & set(nodes.INTRINSICS)
    assert worst_ulp(expression, function) < limit


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_coefficients_are_as_good_as_a_new_fit(name):
    target, weight, low, high, _ = PROBLEMS[name]
    x = np.linspace(low, high, 1000)[1:]

    def error(coefficients):
        value = np.polynomial.polynomial.polyval(x, np.float32(coefficients))
        return abs((value - target(x)) * weight(x)).max()

    assert error(getattr(polynomials, name)) < 1.5 * error(minimax(*PROBLEMS[name]))


@pytest.mark.parametrize("op", ["exp", "log", "tanh", "sigmoid"])
def test_the_operators_use_the_polynomials(op):
    (definition,) = (x for x in DEFINITIONS if x.op == op)
    used = {node.op for node in steps(definition.expression(Type.FLOAT32), {})}
    assert not used & {"exp", "log", "tanh"}


@pytest.mark.parametrize("op", ["min", "max", "copysign", "pow"])
@np.errstate(all="ignore")
def test_substitutes_agree_on_special_values(op):
    loaded = {"x": SPECIAL[:, None], "y": SPECIAL}
    got, expected = (evaluate(steps(apply(op, X, Y), x), loaded) for x in (SUBSTITUTES, {}))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    "build",
    [
        lambda: X + N,
        lambda: N + 0.5,
        lambda: X & X,
        lambda: apply("sqrt", N),
        lambda: apply("pow", X),
        lambda: nodes.select(X, X, X),
        lambda: nodes.bitcast(X, Type.INT64),
        lambda: 0 < X < 1,
    ],
)
def test_types_are_checked(build):
    with pytest.raises(TypeError):
        build()


def test_equal_subexpressions_are_computed_once_but_the_zeros_differ():
    assert [x.op for x in steps((X + 1) * (X + 1), {})] == ["load", "constant", "add", "mul"]
    assert len(steps((X + 0.0) * (X + -0.0), {})) == 6


@pytest.mark.parametrize(("index", "side"), [(-1, "before"), (5, "after")])
def test_the_padding_shows_a_stray_load_or_store(index, side):
    buffer = PaddedBuffer(5, np.dtype(np.float32))
    buffer.store(np.arange(5), np.ones(5))
    buffer.check()
    assert np.isnan(buffer.load(np.array([index]))).all()
    buffer.store(np.array([index]), np.ones(1))
    with pytest.raises(IndexError, match=side):
        buffer.check()
