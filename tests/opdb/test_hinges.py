"""Where a rounding decides the side of a kink, either gradient is right, and only there."""

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.calls import Call
from opmatrix.opdb.derivatives.point import Point
from opmatrix.opdb.derivatives.tables import method_of
from opmatrix.opdb.dtypes import BFLOAT16
from opmatrix.opdb.judge import Question, quietly
from opmatrix.opdb.registry import find_operator

ONE = np.ones((), BFLOAT16)
ROW = np.random.default_rng(0).normal(size=(1, 64)).astype(BFLOAT16)
TILTED = (ROW + np.random.default_rng(1).normal(size=(1, 64)) / 4).astype(BFLOAT16)
LENGTH = float(np.linalg.norm(np.float64(ROW)))
COSINE = float(np.vdot(*np.float64([ROW, TILTED])) / LENGTH / np.linalg.norm(np.float64(TILTED)))


def bf16(values):
    return np.array(values, BFLOAT16)


def asked(op, form="grad", **arguments):
    return Question(Call(f"{find_operator(op).name}@{form}", arguments))


def gaps(second):
    return {"input": bf16([3, 3]), "other": bf16([0, second]), "p": np.inf}


def sums(last):
    return {"input": bf16([[1] * 64, [1] * 48 + [last] * 16]), "ord": np.inf}


# By operator: its call, given how far past the kink that is, and a small and a large distance.
KINKS = {
    "cosine_embedding_loss": (
        lambda x: {"input1": ROW, "input2": TILTED, "target": bf16([-1]), "margin": COSINE - x},
        *(0.002, 0.2),
    ),
    "margin_ranking_loss": (
        lambda x: (
            {"input1": bf16([64]), "input2": bf16([0.01]), "target": bf16([1])}
            | {"margin": 63.99 + x}
        ),
        *(0.05, 20),
    ),
    "triplet_margin_loss": (
        lambda x: {"anchor": 0 * ROW, "positive": ROW, "negative": 2 * ROW, "margin": LENGTH + x},
        *(0.01, 4),
    ),
    "renorm": (lambda x: {"input": ROW, "p": 2, "dim": 0, "maxnorm": LENGTH - x}, 0.02, 1),
    "cosine_similarity": (lambda x: {"x1": ROW, "x2": 2 * TILTED, "eps": LENGTH - x}, 0.02, 1),
    "dist": (gaps, 0.001, 1),
    "linalg.norm": (lambda x: sums(1 - x), 2**-7, 0.5),
}


@pytest.mark.parametrize("op", KINKS)
def test_the_other_side_is_right_only_within_a_rounding(op):
    call, near, far = KINKS[op]
    cotangent = {"renorm": ROW, "cosine_similarity": bf16([1])}.get(op, ONE)
    other_side = asked(op, **call(-near), cotangent=cotangent).expected()
    assert asked(op, **call(near), cotangent=cotangent).judge(other_side).ok
    assert not asked(op, **call(far), cotangent=cotangent).judge(other_side).ok


def test_other_rows_are_judged_as_ever():
    rows = {"input1": bf16([64, 3]), "input2": bf16([0.01, 1]), "target": bf16([1, 1])}
    question = asked("margin_ranking_loss", **rows, margin=64, reduction="sum", cotangent=ONE)
    assert question.judge((bf16([0, -1]), bf16([0, 1]))).ok
    assert not question.judge((bf16([0, -1]), bf16([0, 0]))).ok


def test_a_reduced_result_excuses_no_more_elements():
    pairs = {
        "input1": 3 + 61 * np.eye(4),
        "input2": 1 - 0.99 * np.eye(4),
        "target": np.ones((4, 4)),
    }
    pairs = {name: bf16(x) for name, x in pairs.items()}
    question = asked("margin_ranking_loss", **pairs, margin=64, reduction="sum", cotangent=ONE)
    problem = question.problem
    excused = quietly(problem.method.undecided)(problem.point).columns
    assert (excused.reshape(2, 4, 4) == np.eye(4)).all()


def test_a_large_loser_puts_no_other_element_in_doubt():
    zeros = bf16([0] * 4)
    question = asked("dist", input=bf16([1, 2, 3, 1000]), other=zeros, p=-np.inf, cotangent=ONE)
    assert not question.judge((bf16([0, 1, 0, 0]), bf16([0, -1, 0, 0]))).ok


@pytest.mark.parametrize(("second", "right"), [(1, True), (0, False)])
def test_a_tangent_may_come_from_either_side_in_its_own_row(second, right):
    rows = {"input1": [4096, 1], "input2": [2**-10, 1], "target": [1, 1]}
    operands = {name: np.float32(x) for name, x in rows.items()}
    options = {"margin": 4095.9989, "reduction": "none"}
    tangent = [np.float32([0, 0]), np.float32([1, 1])]
    question = asked("margin_ranking_loss", "jvp", **operands, **options, tangent=tangent)
    assert question.judge((np.float32([1, second]),)).ok == right


def test_tied_gaps_may_share_their_gradient():
    x, thirds = np.float32([1, 2, 3]), np.float32([1 / 3] * 3)
    question = asked("pairwise_distance", x1=x, x2=x, p=-np.inf, cotangent=np.ones((), np.float32))
    assert question.judge((thirds, -thirds)).ok


def test_a_row_of_zeros_has_a_slope_that_no_step_resolves():
    x1, x2 = np.float32([[0, 0], [1, 0]]), np.float32([[3, 4], [0, 2]])
    question = asked("cosine_similarity", x1=x1, x2=x2, cotangent=np.float32([1, 1]))
    of_x2 = np.float32([[0, 0], [0.5, 0]])
    assert question.judge((np.float32([[0.6e8, 0.8e8], [0, 1]]), of_x2)).ok


@pytest.mark.parametrize(("margin", "either"), [(2.3, True), (2.8, False)])
def test_rounded_distances_may_put_a_triplet_on_either_side_of_its_hinge(margin, either):
    rows = {"anchor": [-1.93, -0.504, 0.143], "positive": [-0.723, -0.598, 1.07]}
    rows |= {"negative": [0.727, -0.375, -1.742]}
    operands = {name: np.array([row], BFLOAT16) for name, row in rows.items()}
    options = {"margin": margin, "p": 1, "eps": 0.125, "swap": True}
    question = asked("triplet_margin_loss", **operands, **options, cotangent=np.ones((), BFLOAT16))
    assert question.judge(tuple(map(np.zeros_like, operands.values()))).ok == either


def test_a_tie_of_distances_excuses_nothing_where_the_loss_is_clamped():
    rows = {"anchor": [0, 0, 0], "positive": [0.01, 0.02, 0.01], "negative": [8, 8, 8]}
    operands = {name: bf16([row]) for name, row in rows.items()}
    question = asked("triplet_margin_loss", **operands, swap=True, cotangent=ONE)
    assert not question.judge(tuple(map(np.ones_like, operands.values()))).ok


def softmax(scores):
    shifted = np.exp(scores - scores.max(-1, keepdims=True))
    return shifted / shifted.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("formula", "of_x", "of_w"),
    [
        (lambda x, w: (x @ w).max(-1), [0, 1, 0, 0], [1, 1, 0] * 2),
        (lambda x, w: np.where(x @ w > 1.001, x @ w, 0), [1, 1, 0, 0], [1, 1, 0] * 2),
        (lambda x, w: abs(x @ w - 1.001), [1, 1, 0, 0], [1, 1, 0] * 2),
        (lambda x, w: np.where((x @ w > 1.001).max(0), x @ w, 0), [1] * 4, [1, 0, 0] * 2),
        (
            lambda x, w: (x @ w - 1).max(-1, initial=0)[: np.isfinite(x[0]).sum()],
            [1, 1, 0, 0],
            [1, 1, 0] * 2,
        ),
        (
            lambda x, w: np.where(x @ w > 1.002, np.where(x @ w < 1.003, x @ w, 0), 0),
            [1, 1, 0, 0],
            [1, 1, 0] * 2,
        ),
        (lambda x, w: softmax(x @ w), [0] * 4, [0] * 6),  # its shift cancels, whichever it is
    ],
)
def test_the_kinks_of_a_users_formula_excuse_just_what_reaches_them(formula, of_x, of_w):
    tensors, calls = {"x": "ordinary", "w": "ordinary"}, [{"x": (2, 2), "w": (2, 3)}]
    op = opmatrix.operator("own.kinked", tensors=tensors, calls=calls)(formula)
    operands = {"x": bf16([[1, 0.001], [3, 5]]), "w": bf16([[1, 1, -1], [-1, 2, 0.5]])}
    point = Point(op, op.pose(operands), ("x", "w"), None)
    assert quietly(method_of(op).undecided)(point).columns.tolist() == [*of_x, *of_w]


def test_a_constant_tensor_can_leave_a_comparison_in_doubt():
    tensors = {"x": "ordinary", "u": "ordinary"}
    declare = opmatrix.operator("own.gated", tensors=tensors, constant=["u"])
    op = declare(lambda x, u: np.where(u > 0.1, x, 0))
    point = Point(op, op.pose({"x": bf16([1, 1]), "u": bf16([0.1, 0.5])}), ("x",), None)
    assert quietly(method_of(op).undecided)(point).columns.tolist() == [True, False]
