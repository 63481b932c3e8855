"""The expected derivatives are right, and their bounds admit just what they should."""

from dataclasses import replace

import numpy as np
import pytest
from mpmath import mp

from opmatrix.opdb.calls import Call
from opmatrix.opdb.cases import cases_of, parse_case
from opmatrix.opdb.derivatives.differenced import Smooth, five_point
from opmatrix.opdb.derivatives.paths import Paths
from opmatrix.opdb.derivatives.pointwise import Pointwise, Stepped
from opmatrix.opdb.derivatives.sparsity import Colouring
from opmatrix.opdb.derivatives.tables import method_of
from opmatrix.opdb.discovery import declared_in
from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.dtypes import COMPLEX128, FLOAT64, INEXACT, is_inexact
from opmatrix.opdb.judge import Question
from opmatrix.opdb.records import Cell, Settings
from opmatrix.opdb.registry import OPERATORS, find_operator, operator_named
from opmatrix.runners.audit.campaign import audit
from opmatrix.runners.audit.records import UNSOUND, Task
from support import exact

BY_FORMULA = [op for op in OPERATORS.values() if type(method_of(op)) in (Pointwise, Stepped)]
POINTS = (-25.25, -12.25, -2.7, -0.6, -1e-3, 1e-9, 0.0111, 0.2, 0.93, 1.5, 7.3, 29.5, 31.5, 3e20)
IN_STEPS = ("nextafter",)  # its reference rounds to the dtype, so differences see only the steps
# Where the wide slope's own formula does most of the work.
DELICATE = "asinh atan tanh sigmoid erfinv erfcx log_ndtr i0 i0e lgamma digamma sinc gelu silu mish"


def asked(op, form="grad", **arguments):
    return Question(Call(f"{find_operator(op).name}@{form}", arguments))


def cases(op, dtype, check="grad", **settings):
    return cases_of(Cell(op=op.name, dtype=dtype.name, check=check), Settings(**settings))


def test_every_operator_has_a_method_or_a_reason():
    tables = declared_in("opmatrix.opdb.derivatives.tables", "WITHOUT")
    lacking = set()
    for op in OPERATORS.values():
        dtype = next((x for x in (FLOAT64, *INEXACT) if x in op.dtypes), None)
        if dtype is not None and op.operand_names and "values" in op.generators:
            if method_of(op) or op.family == "model":
                continue
            call = min(cases(op, dtype, "values"), key=lambda x: (not x.size, x.size)).call()
            if any(is_inexact(dtype) for dtype, _ in Question(call).signature):
                lacking.add(op.name)
    assert lacking == {name for table in tables for name in table}


@pytest.mark.parametrize("name", DELICATE.split())
def test_a_slope_is_mpmaths(name):
    op, points = find_operator(name), np.array(POINTS)
    (claim, *_) = asked(name, input=points, cotangent=np.ones_like(points)).claims
    assert claim.defined.sum() >= 5
    with mp.workprec(exact.PRECISION):
        for x, slope, allowed in zip(points, claim.exact, claim.allowed, strict=True):
            if np.isfinite(allowed):
                step = mp.ldexp(abs(x), -36)
                right = mp.diff(exact.ELEMENTWISE[op.name], exact.to_mp(x), h=step)
                assert abs(exact.to_mp(slope) - right) <= exact.to_mp(allowed) / 16 + 1e-60, x


@pytest.mark.parametrize("op", BY_FORMULA, ids=lambda op: op.short_name)
def test_a_formula_agrees_with_differences_of_the_reference(op):
    compared = 0
    for dtype in (x for x in (FLOAT64, COMPLEX128) if x in op.dtypes):
        for case in cases(op, dtype, "gradgrad"):
            call = case.call().map_arrays(lambda label, x: x[:5] if x.ndim == 1 else x)
            arguments = {k: x for k, x in call.arguments.items() if k != "tangent"}
            form = operator_named(f"{op.name}@grad")
            with np.errstate(all="ignore"):
                own, other = (
                    replace(form, method=x).pose(arguments).estimate
                    for x in (form.method, Smooth(constant=form.method.constant))
                )
            doubt = own.doubt + other.doubt + 1e-11 * (1 + np.abs(own.value))
            compared += np.count_nonzero(doubt < 1e-4)
            assert not (np.abs(own.value - other.value) > doubt).any() or op.name in IN_STEPS
    assert compared or op.name in IN_STEPS


def test_differences_of_softmax_are_within_their_doubt_of_the_closed_form():
    x, g = (Tensor((3, 5), start=k).build("input", FLOAT64, 0) for k in (0, 1))
    problem = asked("softmax", input=x, dim=1, cotangent=g).problem
    with mp.workprec(exact.PRECISION):
        weights = np.vectorize(mp.exp)(exact.to_objects(x))
        y = weights / weights.sum(1, keepdims=True)
        right = y * (g - (g * y).sum(1, keepdims=True))
        error = np.abs(exact.to_objects(problem.exact) - right).astype(float).reshape(-1)
    assert (error <= problem.estimate.doubt).all()
    assert problem.estimate.doubt.max() < 1e-10


@pytest.mark.parametrize("distance", np.linspace(-2.5, 2.5, 31))
def test_the_doubt_covers_a_kink_anywhere_among_the_samples(distance):
    slope, doubt, _ = five_point([np.maximum(k - distance, 0.0) for k in range(-2, 3)], 1, 1e-15)
    assert abs(slope - (distance < 0)) <= doubt


def test_a_colouring_moves_together_only_what_no_result_shares():
    shape = (3, 40)  # each result is the sum of three neighbours in a row
    reads = np.arange(120).reshape(shape)[:, np.arange(38)[:, None] + np.arange(3)].reshape(-1, 3)
    colouring = Colouring(shape, len(reads), lambda mask: mask.reshape(-1)[reads].any(1))
    assert len(colouring.used) <= 14
    for colour, owners in zip(colouring.used, colouring.owners(colouring.used), strict=True):
        moved = colouring.mask(colour).reshape(-1)[reads]
        assert moved.sum(1).max() == 1
        assert (reads[moved] == owners[moved.any(1)]).all()


@pytest.mark.parametrize(
    ("slope", "ok"), [(0, True), (0.5, True), (1, True), (-0.1, False), (1.1, False)]
)
def test_any_subgradient_is_right_at_a_kink(slope, ok):
    one = np.ones(1, "float32")
    assert asked("relu", input=0 * one, cotangent=one).judge((slope * one,)).ok == ok
    found = asked("l1_loss", input=one, target=one, cotangent=one.reshape(()))
    assert found.judge(((2 * slope - 1) * one, 0 * one)).ok == ok


def test_any_value_is_right_at_a_jump_and_at_a_pole():
    x, got = np.float32([1, 1.5]), np.float32([np.nan, 0])
    assert asked("floor", input=x, cotangent=x).judge((got,)).ok
    assert not asked("floor", input=x, cotangent=x).judge((got[::-1],)).ok
    assert not asked("reciprocal", input=0 * x, cotangent=x).claims[0].defined.any()


@pytest.mark.parametrize("op", ["amax", "median"])
@pytest.mark.parametrize(
    ("shares", "ok"),
    [
        *(((1, 0, 0, 0), True), ((0, 0, 1, 0), True), ((0.5, 0.25, 0.25, 0), True)),
        *(((1, 1, 1, 0), False), ((0, 0, 0, 0), False), ((0, 0, 0, 1), False)),
    ],
)
def test_equal_elements_share_one_gradient(op, shares, ok):
    question = asked(op, input=np.float32([2, 2, 2, 1]), cotangent=np.ones((), "float32"))
    assert question.judge((np.float32(shares),)).ok == ok


def test_only_the_hermitian_part_of_a_gradient_counts():
    a, g = np.array([[4.0, 1], [1, 3]]), np.array([[1.0, 0], [2, -1]])
    question = asked("linalg.cholesky", input=a, cotangent=g)
    (right,) = question.expected()
    assert question.judge((np.tril(right) + np.tril(right, -1),)).ok
    assert not question.judge((np.tril(right),)).ok


def test_a_second_derivative_is_the_closed_form():
    x, g, t = np.array([[0.3, -1.2, 2.0], [1.5, -0.5, 0.7], [0.4, 1.1, -0.9]])
    question = asked("sin", "gradgrad", input=x, cotangent=g, tangent=t)
    assert question.judge((t * np.cos(x), -g * t * np.sin(x))).ok
    assert not question.judge((t * np.cos(x), -g * t * np.sin(x) * (1 + 1e-5))).ok


@pytest.mark.parametrize("name", ["masked_select", "repeat_interleave", "__getitem__", "split"])
def test_a_case_fits_its_cotangent_at_any_seed_and_reopens_by_its_id(name):
    for case in cases(OPERATORS[name], FLOAT64, seed=5):
        assert parse_case(case.id).id == case.id


@pytest.mark.parametrize(
    ("op", "dtype", "form"),
    [
        ("tanh", "bfloat16", "grad"),
        ("mul", "complex64", "jvp"),
        ("softmax", "bfloat16", "grad"),
        ("amax", "float16", "grad"),
        ("gather", "float64", "grad"),
        ("mm", "complex128", "gradgrad"),
        ("qr", "float32", "grad"),
        ("linalg.pinv", "float32", "jvp"),
        ("mode", "float32", "grad"),
    ],
)
def test_the_audit_is_sound(op, dtype, form):
    verdicts = audit(Task(op=f"{op}@{form}", dtype=dtype, checks=(form,), settings=Settings()))
    assert [verdict for verdict in verdicts if verdict.fate in UNSOUND] == []
    assert sum(verdict.fate == "caught" for verdict in verdicts) >= 6


def test_the_terms_of_a_slope_are_measured_before_they_cancel():
    x = np.array([[0.5, 2.0]])
    moving = Paths(x, np.array([[1.0, 0]]))
    assert np.allclose((np.exp(moving) - np.exp(moving)).slope, [[2 * np.exp(0.5), 0]])
    assert np.allclose((moving - moving.sum(-1, keepdims=True) / 2).slope, [[1.5, 0.5]])
    assert np.allclose((moving - moving.max(-1)).slope, [[1, 0]])
    assert np.allclose((np.stack([moving, moving])[:, 0].mT @ np.array([3.0, -3])).slope, [6, 0])
    assert np.allclose(np.where(moving < 1, -moving, 7).slope, [[1, 0]])


def test_several_jumps_within_a_step_give_no_curvature():
    x, ones = np.float32([2.4167829, -0.0057130395]), np.ones(2, np.float32)
    question = asked("frexp", "gradgrad", input=x, cotangent=ones, tangent=np.float32([1, -2.2]))
    assert not question.problem.outputs[-1].any()


def test_a_float64_gradient_may_reach_16_bits_by_way_of_float32():
    x, cotangent = np.float16([0.5]), np.float64([1 + 2**-11 + 2**-30])
    question = asked("float_power", input=x, exponent=2, cotangent=cotangent)
    verdicts = [question.judge((np.float16([1 + k * 2**-10]),)).ok for k in (-1, 0, 1, 2)]
    assert verdicts == [False, True, True, False]


@pytest.mark.parametrize("p", [2.3, 2.5, 3])
def test_a_norm_has_no_second_derivative_along_a_zero(p):
    x, along = np.array([0.0, 1.0]), np.array([1.0, 0.0])
    question = asked("norm", "gradgrad", input=x, p=p, cotangent=np.array(1.0), tangent=along)
    assert question.judge((np.array(0.0), np.zeros(2))).ok
    assert not question.judge((np.array(0.0), np.array([0.5, 0]))).ok


def test_a_flushed_part_of_the_sigmoid_is_magnified_in_the_slope_of_silu():
    x, tangent = (
        np.array([z], np.complex64) for z in (-82.87909 - 0.04394656j, 0.9762182 - 0.18861058j)
    )
    got = (np.array([-8.097841e-35 + 1.9163016e-35j], np.complex64),)
    question = asked("silu", "jvp", input=x, tangent=tangent)
    assert replace(question, flush=(np.dtype(np.float32),)).judge(got).ok
    assert not question.judge(got).ok


@pytest.mark.parametrize(("x", "y", "may"), [(0.014081072, 21.491783, True), (1e-30, 2, False)])
def test_the_slope_of_a_power_may_vanish_only_with_its_own_factor(x, y, may):
    """That is `x ** (y - 1)`. In the second row only `x ** y` underflows."""
    x, y, one, zero = (np.float32([number]) for number in (x, y, 1, 0))
    question = asked("pow", input=x, exponent=y, cotangent=one)
    assert replace(question, flush=(np.dtype(np.float32),)).judge((zero, zero)).ok == may


def test_the_usual_formula_is_right_at_a_large_imaginary_part():
    x, one = np.complex128([44.5 + 4.6e8j]), np.complex128([1])
    gate = 1 / (1 + np.exp(-x))
    gate = np.where(abs(gate - 1) < 2.0**-53, 1, gate)  # as a complex division may leave it
    question = asked("silu", "jvp", input=x, tangent=one)
    assert question.judge((gate * (1 + x * (1 - gate)),)).ok
    assert not question.judge((one + 1e-7,)).ok

    x, y, one = (np.complex64([z]) for z in (0.007 + 4021.0923j, -1592, 1))
    slope = np.exp(x - np.log(np.exp(x.astype(complex))).astype(x.dtype))
    question = asked("logaddexp", "jvp", input=x, other=y, tangent=[one, one])
    assert question.judge((slope,)).ok
    assert not question.judge((1.1 * one,)).ok


@pytest.mark.parametrize(("left_over", "right"), [(2**-9, True), (0.1, False)])
def test_the_slopes_of_two_distances_cancel_at_an_anchor_only_to_a_rounding(left_over, right):
    rows = {"anchor": [[0]], "positive": [[1]], "negative": [[0.1]]}
    operands = {name: np.float16(row) for name, row in rows.items()}
    question = asked("triplet_margin_loss", **operands, cotangent=np.ones((), np.float16))
    assert question.judge(tuple(np.float16([[x]]) for x in (left_over, 1, -1))).ok == right


def test_a_product_with_a_root_of_unity_rounds():
    x, cotangent = np.zeros(3, np.float32), np.array([0.21637903 - 0.1394j, 1 + 1j], np.complex64)
    question = asked("fft.ihfft", input=x, norm="forward", cotangent=cotangent)
    (right,) = question.expected()
    assert question.judge((right + 4 * np.spacing(right),)).ok
    assert not question.judge((right * np.float32(1 + 2**-12),)).ok
