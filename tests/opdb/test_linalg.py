"""Linear algebra: names, structured fills, refined references, and what the rules admit."""

import numpy as np
import pytest
import scipy.linalg

from opmatrix.opdb import spectra
from opmatrix.opdb.cases import parse_case
from opmatrix.opdb.dtypes import COMPLEX128, FLOAT32, FLOAT64
from opmatrix.opdb.factorisations import adjoint, lu
from opmatrix.opdb.families.matrix_cases import matrix
from opmatrix.opdb.formats import widen
from opmatrix.opdb.judge import Question
from opmatrix.opdb.registry import OPERATORS, lookup
from support.verdicts import judge_bounds

DOUBLES = pytest.mark.parametrize("dtype", [FLOAT64, COMPLEX128], ids=str)


def built(*shape, fill="conditioned", dtype=FLOAT32):
    return matrix(*shape, fill=fill).build("A", dtype, seed=0)


def cause(op, got, *args, **kwargs):
    verdict = judge_bounds(op, got, args, kwargs)
    return None if verdict.ok else verdict.cause


@pytest.mark.parametrize("name", ["svd", "qr", "cholesky", "norm"])
def test_namesakes_stay_apart(name):
    older, newer = OPERATORS[name], OPERATORS[f"linalg.{name}"]
    assert {lookup(x) for x in (name, f"torch.{name}", f"aten::{name}")} == {older}
    assert {lookup(x) for x in (f"torch.linalg.{name}", f"aten::linalg_{name}")} == {newer}


def test_a_short_name_means_its_own_operator():
    assert [op.name for op in OPERATORS.values() if lookup(op.short_name) is not op] == []


@pytest.mark.parametrize("name", ["linalg.cross", "torch.solve", "torch.lstsq"])
def test_a_namesake_with_other_arguments_is_unknown(name):
    assert lookup(name) is None


@DOUBLES
def test_fills_have_the_structure_that_they_promise(dtype):
    assert 2 < np.linalg.cond(built(3, 9, 9, dtype=dtype)).max() < 4
    for shape in ((6, 6), (20, 6), (6, 20)):
        assert 2**25 < np.linalg.cond(built(*shape, fill="conditioned.50", dtype=dtype)) < 2**30
    definite = built(2, 7, 7, fill="definite", dtype=dtype)
    assert np.array_equal(definite, adjoint(definite)) and definite.all()
    assert np.linalg.eigvalsh(definite).min() > 0.5
    assert np.linalg.matrix_rank(built(9, 5, fill="low-rank.2", dtype=dtype)) == 2


@DOUBLES
@pytest.mark.parametrize(
    "call",
    [
        "svd/{}/values/offset:7x4:axis1,some=False",
        "svd/{}/values/low-rank.2:4x7:axis0",
        "linalg.eigh/{}/values/clustered:7x7:axis1",
        "linalg.eig/{}/values/defective:5x5:axis1",
        "linalg.qr/{}/values/zero-column:7x4:axis1,mode=complete",
        "lu/{}/values/A=hollow:4x7:axis0",
    ],
)
def test_degenerate_matrices_get_right_factors(call, dtype):
    question = Question(parse_case(f"v1/{call.format(dtype)}/0").call(), "strict")
    verdict = question.judge(question.expected())
    assert verdict.ok and verdict.budget_used < 1 / 4


@DOUBLES
def test_refinement_reaches_the_wide_type(dtype):
    a = widen(built(7, 5, dtype=dtype))
    limit, hermitian = 64 * np.finfo(a.dtype).eps, widen(built(6, 6, fill="hermitian", dtype=dtype))
    left, values, right = spectra.svd(a)
    assert np.abs(left * values @ right - a).max() < limit
    assert np.abs(adjoint(left) @ left - np.eye(5)).max() < limit
    for square, decompose in ((hermitian, spectra.eigh), (a[:5], spectra.eig)):
        values, vectors = decompose(square)
        assert np.abs(square @ vectors - vectors * values).max() < limit


@DOUBLES
def test_the_reference_pivots_as_lapack_does(dtype):
    a = built(9, 9, fill="ordinary", dtype=dtype)
    (packed, pivots), (theirs, rows) = lu(a), scipy.linalg.lu_factor(a)
    assert np.array_equal(pivots, rows + 1)
    np.testing.assert_allclose(packed, theirs, rtol=1e-11)


def test_either_of_two_equal_pivots_is_right_and_a_smaller_one_is_not():
    def factored(rows, first):
        a = np.float32(rows)
        packed = lu(a[::-1] if first == 2 else a, pivot=False)[0]
        return cause("lu", (packed, np.int32([first, 2])), a)

    assert [factored([[2, 1], [-2, 3]], first) for first in (1, 2)] == [None, None]
    assert "largest in its column" in factored([[1, 1], [-2, 3]], 1)


def test_eigenvalues_may_come_in_any_order_but_not_twice():
    a = np.float32(np.diag([1, 2, 3]))
    assert cause("linalg.eigvals", np.complex64([3, 1, 2]), a) is None
    assert cause("linalg.eigvals", np.complex64([3, 1, 1]), a)


def test_a_defective_matrix_has_loose_eigenvalues_but_not_arbitrary_ones():
    a = np.float32([[1, 1], [0, 1]])
    assert cause("linalg.eigvals", np.complex64([1.0005, 0.9995]), a) is None
    assert cause("linalg.eigvals", np.complex64([1.1, 0.9]), a)


def test_an_ill_conditioned_solution_may_be_far_off_if_its_residual_is_small():
    a, b = built(5, 5, fill="conditioned.50"), built(5, 1, fill="ordinary")
    exact, right = np.linalg.solve(widen(a), widen(b)), np.linalg.svd(widen(a))[2]
    error = 1e-3 * np.linalg.norm(exact)
    assert cause("solve", np.float32(exact + error * right[-1:].T), a, b) is None
    assert cause("solve", np.float32(exact + error * right[:1].T), a, b)


def test_a_singular_value_at_the_cutoff_may_go_either_way():
    a = np.float32(np.diag([1, 0.25]))
    kept, dropped = np.float32(np.diag([1, 4])), np.float32(np.diag([1, 0]))
    for rtol, right in ((0.25, [True, True]), (0.2, [True, False]), (0.3, [False, True])):
        assert [cause("pinv", x, a, rtol=rtol) is None for x in (kept, dropped)] == right


def test_the_logarithm_of_a_negative_determinant_may_take_either_side_of_the_cut():
    a = np.complex64(np.diag([-1, 1]))
    found = [cause("logdet", np.array(k * np.pi * 1j, a.dtype), a) is None for k in (1, -1, 3)]
    assert found == [True, True, False]
