"""Faults of factorisations, solvers and functions of matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opmatrix.opdb import factorisations as direct
from opmatrix.opdb import spectra
from opmatrix.opdb.dtypes import ALL, COMPLEXES, FLOAT16, Array
from opmatrix.opdb.factorisations import adjoint, diagonal, identity, lengths
from opmatrix.opdb.families.matrix_cases import LAPACK
from opmatrix.opdb.formats import narrow
from opmatrix.opdb.judge import INVALID_CALL
from opmatrix.runners.audit.mutants import Fault, Kernel, Outputs, Site, only_if, refusal
from opmatrix.runners.audit.witnesses import Witness, along, given

_CHOLESKY, _QR = "cholesky linalg.cholesky", "qr linalg.qr"
_DETERMINANTS, _NORMS = "det slogdet logdet", "vector_norm linalg.norm"
_ON_BATCHES = f"{_CHOLESKY} {_QR} {_DETERMINANTS} svd lu inv solve triangular_solve pinv lstsq"
_ON_BATCHES += " cholesky_inverse eigh eig eigvals matrix_power matrix_exp"
_BLOCK = 32


def _on(rows: Any, **arguments: Any) -> tuple[Witness, ...]:
    """This matrix, under whichever name the operator has for it."""
    matrix = np.array(rows, float)
    sides = {"b": lambda f: f.filled(*matrix.shape[:-1], 2)}
    return tuple(
        Witness(
            shape=(matrix.shape[-2],) * 2,
            arguments={name: lambda f: narrow(matrix, f.rows.dtype), **more, **arguments},
        )
        for name, more in (("A", {}), ("input", sides), ("input", {}))
    )


def _name(site: Site) -> str:
    return "A" if "A" in site.wide else "input"


def _matrix(site: Site, working: bool = False) -> Array:
    matrix: Array = (site.working if working else site.wide)[_name(site)]
    only_if(matrix.size)
    return matrix


def _reading(change: Callable[[Array], Array]) -> Kernel:
    """The right answer for another matrix."""

    def kernel(site: Site) -> Any:
        changed = change(_matrix(site))
        try:
            return site.evaluate(**{_name(site): changed})
        except INVALID_CALL as error:
            return refusal(error)

    return kernel


def _returning(change: Callable[[Array], Array], place: int = 0) -> Kernel:
    def kernel(site: Site) -> Outputs:
        outputs = list(site.question.problem.outputs)
        only_if(outputs[place].size)
        outputs[place] = change(outputs[place])
        return tuple(outputs)

    return kernel


def _first_of_batch(matrices: Array) -> Array:
    return np.broadcast_to(matrices[(0,) * (matrices.ndim - 2)], matrices.shape)


def _only_first_block(matrix: Array) -> Array:
    """What lies between the first diagonal block and the rest is lost."""
    rows, columns = (np.arange(size) < _BLOCK for size in matrix.shape[-2:])
    return np.where(rows[:, None] == columns, matrix, 0)


def _uncleared(site: Site) -> Array:
    matrix = _matrix(site)
    kept = np.tril(matrix, -1) if site.wide["upper"] else np.triu(matrix, 1)
    return np.asarray(site.right[0] + kept)


def _masked(site: Site) -> Outputs:
    """The triangle that is not to be read is multiplied by zero."""
    only_if(np.isnan(_matrix(site)).any())
    return site.right[0] * np.nan, *site.right[1:]


def _unpivoted(site: Site) -> Any:
    matrix = _matrix(site, working=True)
    packed, pivots = direct.lu(matrix, pivot=False)
    if site.name == "lu":
        return packed, pivots, *site.right[2:]
    if site.name == "det":
        return diagonal(packed).prod(-1)
    sides = site.working.get("B", identity(matrix))
    only_if(site.wide.get("left", True) and sides.ndim >= matrix.ndim)
    return direct.solve_factored(packed, pivots, sides)


def _without_exchanges(site: Site) -> Any:
    pivots = direct.lu(_matrix(site))[1]
    odd = (pivots != np.arange(1, pivots.shape[-1] + 1)).sum(-1) % 2
    return np.where(odd, -site.right[0], site.right[0]), *site.right[1:]


def _through_determinant(site: Site) -> Any:
    volume = np.asarray(np.linalg.det(_matrix(site, working=True)))
    only_if(not np.isnan(volume).any())
    return np.log(volume) if site.name == "logdet" else (np.sign(volume), np.log(np.abs(volume)))


def _as_permutation(site: Site) -> Outputs:
    packed, pivots, *rest = site.right
    return packed, direct.row_order(pivots, packed.shape[-2])[..., : pivots.shape[-1]] + 1, *rest


def _normal_equations(site: Site) -> Outputs:
    matrix = _matrix(site, working=True)
    sides = site.working.get("b", site.working.get("B", identity(matrix)))
    only_if(sides.ndim >= matrix.ndim and site.wide.get("left", True))
    only_if(matrix.shape[-2] >= matrix.shape[-1])
    gram = direct.lu(adjoint(matrix) @ matrix)
    return direct.solve_factored(*gram, adjoint(matrix) @ sides), *site.right[1:]


def _times_inverse(site: Site) -> Array:
    matrix, sides = _matrix(site, working=True), site.working["B"]
    only_if(sides.ndim >= matrix.ndim and site.wide["left"])
    return np.asarray(direct.inverse(matrix) @ sides)


def _gram_schmidt(site: Site) -> Outputs:
    matrix = _matrix(site, working=True)
    only_if(site.right[0].shape == matrix.shape)
    basis = np.zeros_like(matrix)
    for j in range(min(matrix.shape[-2:])):
        column = matrix[..., j, None]
        for i in range(j):
            column = column - basis[..., i, None] * (adjoint(basis[..., i, None]) @ column)
        basis[..., j, None] = column / lengths(column, -2)
    return basis, np.triu(adjoint(basis) @ matrix)


def _reflectors_left(site: Site) -> Outputs:
    rows = site.right[1].shape[-2]
    return site.right[0], direct.reflectors(_matrix(site))[0][..., :rows, :]


def _reordered(order: Callable[[Array], Array]) -> Kernel:
    def kernel(site: Site) -> Outputs:
        values, vectors = site.right
        places = np.argsort(order(values))
        values = np.take_along_axis(values, places, -1)
        return values, np.take_along_axis(vectors, places[..., None, :], -1)

    return kernel


def _reflected_backwards(site: Site) -> Array:
    packed, scalars = _matrix(site), site.wide["tau"]
    whole = direct.reflect(packed, scalars.conj(), packed.shape[-2])
    return adjoint(whole)[..., : packed.shape[-1]]


def _with(**changes: Callable[[Site], Any]) -> Kernel:
    return lambda site: site.evaluate(**{name: x(site) for name, x in changes.items()})


def _absolute_cutoff(site: Site) -> Outputs:
    only_if(site.wide["rtol"] is not None and site.wide["atol"] is None)
    return site.evaluate(atol=site.wide["rtol"], rtol=0)


def _no_cutoff(site: Site) -> Any:
    only_if(not site.question.call.arguments.keys() & {"rcond", "rtol", "atol"})
    noise = np.finfo(site.dtype).eps / 4 * np.abs(_matrix(site)).max()
    matrix = _matrix(site) + noise * identity(_matrix(site), _matrix(site).shape[-1])
    return site.evaluate(input=matrix, rcond=0)


def _taylor(site: Site) -> Array:
    matrix = _matrix(site, working=True)
    total = one = identity(matrix)
    for term in range(18, 0, -1):
        total = one + matrix @ total / term
    return total


def _diagonalised(site: Site) -> Array:
    only_if(np.isfinite(_matrix(site)).all())
    values, vectors = (x.astype(np.result_type(site.dtype, 1j)) for x in spectra.eig(_matrix(site)))
    result = (vectors * np.exp(values)[..., None, :]) @ direct.inverse(vectors)
    return np.asarray(result if site.dtype in COMPLEXES else result.real)


def _of_matrix_norm(**changes: Callable[[Any], Any]) -> Kernel:
    def kernel(site: Site) -> Outputs:
        dim = site.wide["dim"]
        only_if(
            site.wide["ord"] and (site.wide["input"].ndim if dim is None else np.size(dim)) == 2
        )
        only_if(site.wide["input"].size)
        return site.evaluate(**{name: x(site.wide[name]) for name, x in changes.items()})

    return kernel


def _squares_stored(site: Site) -> Outputs:
    only_if(site.wide["ord"] in (None, 2, "fro"))
    squares = narrow(np.square(site.wide["input"]), site.dtype)
    return site.evaluate(input=np.sqrt(squares.astype(float)))


def _last_of_three(site: Site) -> Outputs:
    only_if(site.wide["dim"] is None and site.wide["input"].shape[-1] == 3)
    return site.evaluate(dim=-1)


_TILED = (Witness(shape=(35, 35)), *_on(np.eye(35) + np.eye(35)[::-1] / 2))
_BATCH = _on([[[2, 1], [1, 3]], [[5, 2], [2, 1]]])
_NEEDS_PIVOT = _on([[0, 1, 2], [1, 0, 3], [4, 5, 0]])
_EXCHANGED = _on([[1, 2], [3, 4]])
_RECIPROCALS = 1 / (np.arange(4)[:, None] + np.arange(4) + 1)
_HILBERT = _on(_RECIPROCALS)
_SOLVED_BY_IDENTITY = _on(_RECIPROCALS, B=lambda frame: narrow(_RECIPROCALS, frame.rows.dtype))
_FAINT = _on(np.diag([1e-7, 2e-7]))
_NAN_ABOVE = tuple(
    x for upper in ({}, {"upper": False}) for x in _on([[2, np.nan], [1, 3]], **upper)
)
_ROTATION = _on([[0, -1], [1, 0]])
_CUBE = tuple(Witness(shape=(3, 9), arguments={"dim": dim}) for dim in (None, 0))
_MATRIX_NORMS = tuple(x for ord in (1, 2) for x in given(ord=ord, dim=(1, 0)))

FAULTS = (
    Fault("first matrix of the batch for all", _reading(_first_of_batch), _ON_BATCHES, ALL, _BATCH),
    Fault("no update past the first block", _reading(_only_first_block), _ON_BATCHES, ALL, _TILED),
    Fault(
        "column-major read as row-major",
        _reading(lambda x: x.mT),
        f"{_CHOLESKY} inv solve triangular_solve cholesky_inverse eigh eig matrix_power matrix_exp",
    ),
    Fault("matrix conjugated", _reading(np.conj), _ON_BATCHES, COMPLEXES),
    Fault("triangles averaged", _reading(lambda x: (x + adjoint(x)) / 2), f"{_CHOLESKY} eigh"),
    Fault(
        "other triangle masked by a product",
        _masked,
        f"{_CHOLESKY} eigh cholesky_inverse triangular_solve",
        ALL,
        _NAN_ABOVE,
    ),
    Fault(
        "1e-6 added to the diagonal",
        _reading(lambda x: x + 1e-6 * identity(x)),
        f"{_CHOLESKY} inv solve {_DETERMINANTS}",
        ALL,
        _FAINT,
    ),
    Fault("other triangle not cleared", _uncleared, _CHOLESKY),
    Fault("no pivoting", _unpivoted, "lu inv solve det", ALL, _NEEDS_PIVOT),
    Fault("pivots counted from 0", _returning(lambda x: x - 1, 1), "lu"),
    Fault("a permutation for the exchanges", _as_permutation, "lu", ALL, _EXCHANGED),
    Fault("sign of the exchanges lost", _without_exchanges, "det slogdet", ALL, _EXCHANGED),
    Fault(
        "logarithm of the determinant",
        _through_determinant,
        "slogdet logdet",
        ALL,
        _on(np.eye(12) * 1e30),
    ),
    Fault("normal equations", _normal_equations, "solve lstsq pinv", ALL, _HILBERT),
    Fault("a product with the inverse", _times_inverse, "solve", ALL, _SOLVED_BY_IDENTITY),
    Fault("modified Gram-Schmidt", _gram_schmidt, _QR, ALL, _HILBERT),
    Fault("reflectors left below R", _reflectors_left, _QR),
    Fault("reflectors in reverse", _reflected_backwards, "householder_product"),
    Fault(
        "tau conjugated",
        _with(tau=lambda x: x.wide["tau"].conj()),
        "householder_product",
        COMPLEXES,
    ),
    Fault("eigenvalues descend", _reordered(np.negative), "eigh"),
    Fault("eigenvalues by magnitude", _reordered(np.abs), "eigh", ALL, _on(np.diag([-2, 1]))),
    Fault("eigenvectors in rows", _returning(lambda x: x.mT, 1), "eigh eig"),
    Fault("eigenvectors not of unit length", _returning(lambda x: x * 1.01, 1), "eigh eig"),
    Fault(
        "imaginary parts dropped", _returning(lambda x: x.real + 0j), "eig eigvals", ALL, _ROTATION
    ),
    Fault(
        "one of each conjugate pair, twice",
        _returning(lambda x: x.real + 1j * np.abs(x.imag)),
        "eig eigvals",
        ALL,
        _ROTATION,
    ),
    Fault("Vh for V", _returning(np.conj, 2), "svd", COMPLEXES),
    Fault(
        "transpose conjugates",
        _with(A=lambda x: x.wide["A"].conj() if x.wide["transpose"] else x.wide["A"]),
        "triangular_solve",
        COMPLEXES,
        given(transpose=True),
    ),
    Fault("rtol taken as absolute", _absolute_cutoff, "pinv", ALL, given(rtol=2.0)),
    Fault("no cutoff by default", _no_cutoff, "pinv lstsq", ALL, _on(np.ones((9, 9)))),
    Fault(
        "residuals not squared",
        _returning(np.sqrt, 1),
        "lstsq",
        ALL,
        _on([[1], [2], [3]], driver="gels"),
    ),
    Fault("elementwise", lambda site: _matrix(site) ** abs(site.wide["n"]), "matrix_power"),
    Fault(
        "sign of n ignored",
        _with(n=lambda x: abs(x.wide["n"])),
        "matrix_power",
        LAPACK,
        _on([[1, 2], [3, 4]], n=-2),
    ),
    Fault(
        "only three bits of n",
        _with(n=lambda x: int(np.fmod(x.wide["n"], 8))),
        "matrix_power",
        witnesses=_on([[0, 1], [1, 1]], n=9),
    ),
    Fault("Taylor series with no scaling", _taylor, "matrix_exp", LAPACK, _on([[-9]])),
    Fault("by eigenvectors", _diagonalised, "matrix_exp", LAPACK, _on([[1, 1], [0, 1]])),
    Fault(
        "dim sorted",
        _of_matrix_norm(dim=lambda x: x and tuple(sorted(x))),
        "linalg.norm",
        ALL,
        _MATRIX_NORMS,
    ),
    Fault(
        "Frobenius norm for ord=2",
        _of_matrix_norm(ord=lambda x: "fro" if x == 2 else x),
        "linalg.norm",
        LAPACK,
        _MATRIX_NORMS,
    ),
    Fault("squares stored in float16", _squares_stored, _NORMS, (FLOAT16,), (along([300.0, 1]),)),
    Fault("imaginary parts dropped", _reading(lambda x: x.real + 0j), _NORMS, COMPLEXES),
    Fault("last dimension by default", _last_of_three, "cross", ALL, _CUBE),
    Fault("left-handed", _returning(np.negative), "cross"),
    Fault("conjugated", _returning(np.conj), "cross", COMPLEXES),
)
