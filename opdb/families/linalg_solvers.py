"""Linear systems, inverses and least squares."""

from itertools import product
from typing import Any

import numpy as np

from opmatrix.opdb import factorisations as direct
from opmatrix.opdb.drafts import Tensor
from opmatrix.opdb.dtypes import INT64, Array, Shape
from opmatrix.opdb.factorisations import diagonal, identity, require_matrices, require_square
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.linalg import either_triangle
from opmatrix.opdb.families.matrix_cases import (
    RECTANGULAR,
    SQUARE,
    Matrices,
    flipped,
    matrix,
    under,
    with_one_nan,
)
from opmatrix.opdb.operator import Operand
from opmatrix.opdb.rules import solutions
from opmatrix.opdb.rules.least_squares import (
    LeastSquares,
    Pseudoinverse,
    Truncated,
    driver_of,
    resolve_lstsq_cutoff,
    resolve_pinv_cutoff,
)
from opmatrix.opdb.rules.solutions import Sides


def _require_rows(coefficients: Array, sides: Array) -> None:
    require_matrices(sides)
    if sides.shape[-2] != coefficients.shape[-2]:
        raise ValueError("the matrix and the right-hand sides differ in length")


def _solved(coefficients: Array, sides: Array) -> Array:
    _require_rows(coefficients, sides)
    packed, pivots = direct.lu(coefficients)
    if not diagonal(packed).all():
        raise ValueError("the matrix is singular")
    return direct.solve_factored(packed, pivots, sides)


def inv(A: Array) -> Array:
    require_square(A)
    return _solved(A, identity(A))


def solve(A: Array, B: Operand, *, left: bool = True) -> Array:
    require_square(A)
    layout = Sides.of(A, B, left)
    if layout.vectors and not left:
        raise ValueError("with left=False, B must be a matrix")
    return layout.as_given(_solved(A if left else A.mT, layout.as_columns(B)))


def triangular_solve(
    input: Array, A: Array, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Array, Array]:
    triangle, is_upper = solutions.triangle_of(A, upper, transpose, unitriangular)
    _require_rows(triangle, input)
    solution = direct.substitute(triangle, input, is_upper)
    return solution, np.broadcast_to(A, (*solution.shape[:-2], *A.shape[-2:]))


def cholesky_inverse(input: Array, upper: bool = False) -> Array:
    factor = direct.lower_triangle(input, upper)
    if not diagonal(factor).all():
        raise ValueError("the factor is singular")
    inverse = direct.substitute(factor, identity(factor))
    return np.asarray(direct.adjoint(inverse) @ inverse)


def pinv(
    input: Array, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None
) -> Array:
    return Truncated.for_pinv(input, rcond, hermitian, atol, rtol).inverse


def lstsq(
    input: Array, b: Array, rcond: float | None = None, *, driver: str | None = None
) -> tuple[Array, ...]:
    require_matrices(input)
    driver, layout = driver_of(driver), Sides.of(input, b)
    sides, (height, width) = layout.as_columns(b), input.shape[-2:]
    _require_rows(input, sides)
    if sides.ndim != input.ndim:
        raise ValueError("b must hold a vector or a matrix for each matrix of the input")
    truncated, nothing = Truncated.for_lstsq(input, rcond, driver), np.zeros(0, input.real.dtype)
    solution = truncated.inverse @ sides
    has_residuals = driver == "gels" or (driver != "gelsy" and truncated.kept.all())
    residuals = np.square(np.abs(input @ solution - sides)).sum(-2)
    return (
        layout.as_given(solution),
        residuals if has_residuals and height > width else nothing,
        np.zeros(0, INT64) if driver == "gels" else truncated.rank,
        truncated.factors[1] if driver in ("gelsd", "gelss") else nothing,
    )


def _sides(tensor: Tensor, *columns: int, fill: str = "ordinary") -> Tensor:
    return Tensor((*tensor.shape[:-1], *columns), fill)


def _systems(tensor: Tensor) -> list[Variant]:
    *batch, size, _ = tensor.shape
    rows = Tensor((*batch, 6, size))
    return [
        {"A": tensor, "B": _sides(tensor, 3)},
        {"A": tensor, "B": rows, "left": False},
        {"A": tensor, "B": _sides(tensor)},
    ]


def _triangles(tensor: Tensor) -> list[Variant]:
    sides = _sides(tensor, 3)
    calls: list[Variant] = [
        {"input": sides, "A": flipped(tensor)},
        {"input": sides, "A": tensor, "upper": False},
    ]
    options = ({"transpose": True}, {"unitriangular": True})
    return [*calls, *({**x, **y} for x in calls for y in (*options, options[0] | options[1]))]


def _fits(tensor: Tensor) -> list[Variant]:
    call = {"input": tensor, "b": _sides(tensor, 2)}
    vector = {"input": tensor, "b": _sides(tensor)}
    return [{**call, "driver": "gelsd"}, call, {**vector, "driver": "gelss"}, vector]


def _fits_of_full_rank(tensor: Tensor) -> list[Variant]:
    return [{"input": tensor, "b": _sides(tensor, *x), "driver": "gels"} for x in ((2,), ())]


# The shapes of a matrix and its right-hand sides.
_PAIRS: tuple[tuple[Shape, Shape], ...] = (
    *(((3, 3), (2, 3, 2)), ((2, 3, 3), (3, 2)), ((2, 1, 3, 3), (4, 3, 2)), ((5, 5), (5, 1))),
    *(((3, 3), (3, 0)), ((3, 3), (0, 3, 2)), ((5, 5), (5, 67)), ((35, 35), (35, 35))),
)
_MISMATCHED = (((3, 3), (4, 2)), ((2, 3, 3), (4, 3, 2)))
_SCALED = "conditioned-large conditioned-small"
_PIVOTING = "ordinary hollow hollow.12 cyclic definite conditioned.30"
_SINGULAR = [matrix(*batch, 1, 1, fill="zeros") for batch in ((), (2,))]
_SIDE_FILLS = ("large", "small", "subnormal", "zeros", "binades.12")
_TALL, _WIDE = (2, 9, 4), (2, 4, 9)

_INVERSES = Matrices(
    *(under("A"), SQUARE, "conditioned", _PIVOTING, f"{_SCALED} conditioned.50"),
    own_extremes=with_one_nan(under("A")),
    refused=[{"A": x} for x in _SINGULAR],
    needs_rank=True,
)
_SYSTEMS = Matrices(
    *(_systems, SQUARE, "conditioned", _PIVOTING, f"{_SCALED} conditioned.50"),
    own=[
        *({"A": matrix(*a), "B": Tensor(b)} for a, b in _PAIRS),
        # The second could be one matrix for the whole batch, but is a vector for each.
        *({"A": matrix(3, 3, 3), "B": Tensor(b)} for b in ((3,), (3, 3), (1, 3, 3))),
        {"A": matrix(2, 1, 3, 3), "B": Tensor((4, 2, 3)), "left": False},
    ],
    own_extremes=[
        *with_one_nan(_systems),
        *({"A": matrix(5, 5), "B": Tensor((5, 3), x)} for x in _SIDE_FILLS),
        {"A": matrix(5, 4, 4), "B": Tensor((5, 4, 3), "lone-nan")},
        # A product with the inverse leaves a large residual only where the solution is short.
        dict.fromkeys("AB", matrix(5, 5, fill="conditioned-alike.50")),
    ],
    refused=[
        *(_systems(x)[0] for x in _SINGULAR),
        *({"A": matrix(*a), "B": Tensor(b)} for a, b in _MISMATCHED),
        {"A": matrix(3, 3), "B": Tensor((3,)), "left": False},
    ],
    needs_rank=True,
)
_TRIANGLES = Matrices(
    *(_triangles, SQUARE, "triangular-lower", "triangular.30"),
    "triangular-nan triangular-large triangular-small triangular-graded",
    own=[{"input": Tensor(b), "A": matrix(*a, fill="triangular")} for a, b in _PAIRS],
    own_extremes=[
        *(x for x in _triangles(matrix(5, 5, fill="triangular-unit")) if "unitriangular" in x),
        *_triangles(matrix(2, 7, 7, fill="triangular-nan")),
        *({"input": Tensor((5, 3), x), "A": matrix(5, 5, fill="triangular")} for x in _SIDE_FILLS),
        {"input": Tensor((5, 3)), "A": Tensor((5, 5), "subnormal"), "unitriangular": True},
    ],
    refused=[{"input": Tensor(b), "A": matrix(*a)} for a, b in (*_MISMATCHED, ((3, 3), (3,)))],
    needs_rank=True,
)
_FACTORS = Matrices(
    *(either_triangle, SQUARE, "definite-lower", "definite.30"),
    "definite-nan definite-large definite-graded definite-faint",
    refused=[{"input": x} for x in _SINGULAR],
    needs_rank=True,
)
_CUTOFFS: tuple[Variant, ...] = (
    *({}, {"rcond": 0.02}, {"rtol": 0.02}, {"atol": 0.02}, {"rtol": 0.0}, {"atol": 5.0}),
    *({"atol": 0.02, "rtol": 1e-6}, {"atol": 1e-6, "rtol": 0.02}),
)
_PSEUDOINVERSES = Matrices(
    *(under("input"), RECTANGULAR, "conditioned", "ordinary conditioned.30 conditioned.45"),
    f"{_SCALED} conditioned.50 zeros",
    own=[
        *({"input": matrix(*_TALL, fill="gapped"), **x} for x in _CUTOFFS),
        # Each matrix has a cutoff of its own, and only `atol` is absolute.
        *({"input": matrix(12, 3, 3, fill="ladder"), x: 0.02} for x in ("atol", "rtol")),
        *(
            {"input": matrix(*shape, fill=fill)}
            for shape, fill in product((_TALL, _WIDE, (35, 33)), ("low-rank.2", "zero-column"))
        ),
        *(
            {"input": matrix(*shape, fill=fill), "hermitian": True}
            for shape, fill in product(((2, 4, 4), (35, 35)), ("hermitian", "hermitian-lower"))
        ),
        {"input": matrix(6, 6, fill="clustered"), "hermitian": True, "rtol": 0.4},
    ],
    own_extremes=[{"input": matrix(5, 5, fill="hermitian-nan"), "hermitian": True}],
    refused=[{"input": matrix(3, 4), "hermitian": True}],
)
_FITS = Matrices(
    *(_fits, RECTANGULAR, "conditioned", "ordinary conditioned.30 conditioned.45"),
    f"{_SCALED} conditioned.50 zeros",
    own=[
        *(
            call
            for shape in (_TALL, _WIDE, (5, 5), (35, 33), (33, 35))
            for call in _fits_of_full_rank(matrix(*shape))
        ),
        *(
            {**call, **cutoff}
            for shape in (_TALL, _WIDE)
            for fill, cutoff in (("gapped", {"rcond": 0.02}), ("low-rank.2", {}))
            for call in _fits(matrix(*shape, fill=fill))[:3]
        ),
        *(
            {"input": matrix(*a), "b": Tensor(b), "driver": "gelsd"}
            for a, b in (((1, 5, 3), (2, 5, 2)), ((2, 5, 3), (1, 5, 2)), ((7, 4), (7, 67)))
        ),
    ],
    own_extremes=[
        *(
            {"input": matrix(7, 4), "b": Tensor((7, 2), x), "driver": driver}
            for x, driver in product(_SIDE_FILLS, ("gels", "gelsy"))
        ),
        *_fits_of_full_rank(matrix(7, 4, fill="conditioned.50")),
    ],
    refused=[
        *({"input": matrix(*a), "b": Tensor(b)} for a, b in (*_MISMATCHED, ((3, 3), (2, 3, 2)))),
        {"input": matrix(3, 3), "b": Tensor((3, 2)), "driver": "gesv"},
    ],
    needs_rank=True,
)

OPERATORS = (
    _INVERSES.operator("linalg.inv", inv, solutions.Inverse(), aliases=("inverse",)),
    _SYSTEMS.operator("linalg.solve", solve, solutions.Solution(), aliases=("solve",)),
    _TRIANGLES.operator("triangular_solve", triangular_solve, solutions.TriangularSolution()),
    _FACTORS.operator("cholesky_inverse", cholesky_inverse, solutions.CholeskyInverse()),
    _PSEUDOINVERSES.operator(
        "linalg.pinv",
        pinv,
        Pseudoinverse(),
        aliases=("pinverse",),
        resolve_defaults=resolve_pinv_cutoff,
    ),
    _FITS.operator("linalg.lstsq", lstsq, LeastSquares(), resolve_defaults=resolve_lstsq_cutoff),
)
