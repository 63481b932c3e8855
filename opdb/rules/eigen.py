"""Rules for eigenvalues and eigenvectors, and for the older form of the SVD."""

__lazy_modules__ = ["scipy"]

from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any

import numpy as np
import scipy  # which imports a subpackage on first use

from opmatrix.opdb import spectra
from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.factorisations import adjoint, diagonal, hermitian_from, inverse, lengths
from opmatrix.opdb.names import Profile
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.backward import Iterative, Outputs, as_number, as_vector
from opmatrix.opdb.rules.properties import SingularValueDecomposition


class HermitianEigen:
    """By Weyl's inequality, no eigenvalue moves further than the matrix does."""

    def claims(self, problem: Problem) -> list[Claim]:
        matrix, upper = problem.arguments["input"], problem.arguments["UPLO"].upper() == "U"
        backward, values = Iterative(problem, hermitian_from(matrix, upper)), problem.exact
        slack = problem.flush * problem.format.smallest_normal

        def ascending(outputs: Outputs) -> Any:
            return np.diff(outputs[0], prepend=-np.inf) >= -slack

        def rebuilt(outputs: Outputs) -> Any:
            return (outputs[1] * outputs[0][..., None, :]) @ adjoint(outputs[1])

        return [
            backward.claim(values, backward.radius, "eigenvalues", shaped=as_vector),
            backward.holds("the eigenvalues ascend", values, ascending),
            backward.claim(backward.matrix, backward.radius, "Q diag(L) Qh", rebuilt),
            backward.orthonormal("Qh Q", 1),
        ]

    def describe(self, profile: Profile) -> str:
        return "ascending eigenvalues, and any orthonormal eigenvectors that rebuild the matrix"


def _matched(got: Array, exact: Array, allowed: Array) -> Array:
    """`got` in the order that leaves the fewest outside their bounds."""
    shares = np.abs(got[..., None, :] - exact[..., None]) / allowed[..., None]
    costs = np.where(shares <= 1, shares, exact.shape[-1] + np.log(shares)).astype(float)
    costs, matched = np.nan_to_num(costs, nan=1e6, posinf=1e6), got.copy()
    for at in np.ndindex(*exact.shape[:-1]):
        matched[at] = got[at][scipy.optimize.linear_sum_assignment(costs[at])[1]]
    return matched


def _discs(values: Array, moves: Array) -> tuple[Array, Array]:
    """How far each eigenvalue can be from its match, and whether it is alone in its disc.

    Discs of `n` times the first-order movement hold all the perturbed eigenvalues, and each
    connected group holds as many as it has discs.
    """
    radii = values.shape[-1] * np.where(np.isnan(moves), np.inf, moves)
    linked = np.abs(values[..., None] - values[..., None, :]) <= radii + radii.mT
    for _ in range(values.shape[-1].bit_length()):
        linked = linked @ linked
    alone = linked.sum(-1, keepdims=True) == 1
    across = 2 * np.where(linked, radii.mT, 0).sum(-1, keepdims=True)
    return np.where(alone, 2 * moves, across).mT, alone[..., 0]


class Eigen:
    """In any order. Each eigenvalue has the condition number that its left eigenvector gives."""

    def claims(self, problem: Problem) -> list[Claim]:
        backward, values = Iterative(problem, problem.arguments["input"]), problem.exact
        matrix, radius, with_vectors = backward.matrix, backward.radius, len(problem.outputs) > 1
        vectors = problem.outputs[1] if with_vectors else spectra.eig(matrix)[1]
        allowed, alone = _discs(values, radius * lengths(inverse(vectors), -1))

        def in_order(outputs: Outputs) -> Array:
            return _matched(outputs[0], values, as_vector(allowed))

        def nearly_singular(outputs: Outputs) -> Array:
            """This holds a defective matrix, whose discs are too wide to say much."""
            right = np.isfinite(outputs[0])
            for at in map(tuple, np.argwhere(~alone.all(-1))):
                shifted = matrix[at] - outputs[0][at][:, None, None] * np.eye(backward.size)
                right[at] &= spectra.singular_values(shifted)[:, -1] <= radius[at][0]
            return np.asarray(right)

        def residual(outputs: Outputs) -> Any:
            return matrix @ outputs[1] - outputs[1] * outputs[0][..., None, :]

        def sizes(outputs: Outputs) -> Array:
            return lengths(outputs[1], -2)

        trace = np.asarray(diagonal(matrix).sum(-1), values.dtype)
        claims = [
            backward.claim(values, allowed, "eigenvalues", in_order, shaped=as_vector),
            backward.claim(
                *(trace, backward.size * radius, "the eigenvalues' sum", lambda x: x[0].sum(-1)),
                shaped=as_number,
            ),
        ]
        if not with_vectors:
            subject = "each is an eigenvalue of a matrix within rounding of the input"
            return [*claims, backward.holds(subject, values, nearly_singular)]
        ones = np.ones_like(sizes(problem.outputs))
        return [
            *claims,
            backward.claim(ones, backward.relative, "the eigenvectors' lengths", sizes),
            backward.claim(np.zeros_like(vectors), radius, "A V - V diag(L)", residual),
        ]

    def describe(self, profile: Profile) -> str:
        return "in any order, the eigenvalues and unit eigenvectors of a matrix within rounding"


@dataclass(frozen=True)
class OlderSvd:
    """`torch.svd` returns V and not its adjoint, or zeros for both factors."""

    newer: Any

    def claims(self, problem: Problem) -> list[Claim]:
        matrix, some, compute_uv = problem.arguments.values()
        arguments = {"A": matrix, "full_matrices": not some}
        newer = replace(problem, reference=self.newer, arguments=arguments)

        def translated(claim: Claim) -> Claim:
            return replace(claim, observe=lambda x: claim.observe((x[0], x[1], adjoint(x[2]))))

        def zeros(subject: str, place: int) -> Claim:
            return Claim(
                problem.outputs[place], problem.dtype, subject=subject, observe=itemgetter(place)
            )

        claims = [translated(x) for x in SingularValueDecomposition().claims(newer)]
        return claims if compute_uv else [*claims[:2], zeros("U", 0), zeros("V", 2)]

    def describe(self, profile: Profile) -> str:
        return "any orthonormal U and V and descending S that rebuild the matrix"
