"""Rules for pseudoinverses and least squares, which drop the singular values below a cutoff."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, Self

import numpy as np

from opmatrix.opdb import spectra
from opmatrix.opdb.claims import Claim
from opmatrix.opdb.dtypes import INT64, Array, DType
from opmatrix.opdb.factorisations import adjoint, hermitian_from, lengths, require_matrices
from opmatrix.opdb.formats import format_of
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Arguments
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.backward import (
    FIRST,
    Iterative,
    Outputs,
    anywhere,
    as_number,
    as_vector,
    greatest,
)
from opmatrix.opdb.rules.solutions import Sides

_NOISE = 16  # roundings of the largest singular value, below which a computed zero stays


def resolve_pinv_cutoff(dtype: DType, arguments: Arguments) -> Arguments:
    """The relative cutoff is `eps * max(m, n)` by default, or 0 where `atol` is positive."""
    if arguments["rcond"] is not None or arguments["rtol"] is not None:
        return {}
    cutoff = _compute_default_cutoff(dtype, arguments["input"])
    if arguments["atol"] is None:
        return {"rcond": cutoff}
    return {"rtol": np.where(np.asarray(arguments["atol"]) > 0, 0, cutoff).tolist()}


def resolve_lstsq_cutoff(dtype: DType, arguments: Arguments) -> Arguments:
    """LAPACK replaces a negative `rcond` with the unit roundoff."""
    if arguments["rcond"] is None:
        return {"rcond": _compute_default_cutoff(dtype, arguments["input"])}
    return {"rcond": format_of(dtype).unit} if arguments["rcond"] < 0 else {}


def _compute_default_cutoff(dtype: DType, matrix: Array) -> float:
    require_matrices(matrix)
    return float(2 * format_of(dtype).unit * max(matrix.shape[-2:]))


@dataclass(frozen=True, eq=False)
class Truncated:
    """A matrix without its singular values up to `max(atol, rtol * largest)`."""

    matrix: Array
    atol: Any
    rtol: Any

    @classmethod
    def for_pinv(cls, input: Array, rcond: Any, hermitian: bool, atol: Any, rtol: Any) -> Self:
        require_matrices(input)
        if rcond is not None and (atol is not None or rtol is not None):
            raise ValueError("rcond cannot be given with atol or rtol")
        rtol, atol = rtol if rcond is None else rcond, np.asarray(0 if atol is None else atol)
        return cls(hermitian_from(input, upper=False) if hermitian else input, atol, rtol)

    @classmethod
    def for_lstsq(cls, input: Array, rcond: float | None, driver: str) -> Self:
        return cls(input, 0, 0 if driver == "gels" else rcond)

    @cached_property
    def factors(self) -> tuple[Array, Array, Array]:
        return spectra.svd(self.matrix)

    @property
    def singular(self) -> Array:
        return self.factors[1][..., None, :]

    @cached_property
    def cutoff(self) -> Array:
        atol, rtol = (np.asarray(x)[..., None, None] for x in (self.atol, self.rtol))
        return np.asarray(np.maximum(atol, rtol * greatest(self.singular)))

    @property
    def kept(self) -> Array:
        return np.asarray(self.singular > self.cutoff)

    @property
    def rank(self) -> Array:
        return np.asarray(self.kept.sum((-2, -1)), INT64)

    @cached_property
    def inverse(self) -> Array:
        left, _, right = self.factors
        scaled = adjoint(right) / np.where(self.kept, self.singular, np.inf)
        return np.asarray(scaled @ adjoint(left))


@dataclass(frozen=True, eq=False)
class Truncation(Iterative):
    """`blur` is the factor by which a method that finds no singular values may misjudge one."""

    truncated: Truncated
    blur: float = 1

    @cached_property
    def least(self) -> Array:
        values = np.where(self.truncated.kept, self.truncated.singular, np.inf)
        return np.asarray(values.min(-1, keepdims=True, initial=np.inf))

    @cached_property
    def dropped(self) -> Array:
        return greatest(np.where(self.truncated.kept, 0, self.truncated.singular))

    @cached_property
    def change(self) -> Array:
        return np.asarray(self.radius + (self.blur - 1) * self.dropped)

    @cached_property
    def turn(self) -> Array:
        """Of the subspaces that are kept, by Wedin's theorem."""
        return np.asarray(2 * self.change / (self.least - self.dropped))

    @cached_property
    def unsure(self) -> Array:
        """Where the rank may be another. The default cutoff is meant to drop exact zeros."""
        values, cutoff = self.truncated.singular, self.truncated.cutoff
        above = values - 2 * self.radius > cutoff * self.blur
        below = (values + 2 * self.radius) * self.blur <= cutoff
        rounding = self.problem.format.unit * self.norm
        zero = (values <= rounding / _NOISE) & (cutoff >= _NOISE * rounding)
        zero &= (self.norm == 0) | (rounding > self.underflow)
        wild = ~(self.turn < 1 / 2) | self.overflows(1 / self.least)
        return np.asarray(anywhere(~(above | below | zero)) | wild)


class Pseudoinverse:
    def claims(self, problem: Problem) -> list[Claim]:
        truncated = Truncated.for_pinv(**problem.arguments)
        backward = Truncation(problem, truncated.matrix, truncated)
        allowed = 2 * backward.turn / backward.least + backward.underflow
        return [backward.claim(problem.exact, allowed, undefined=backward.unsure)]

    def describe(self, profile: Profile) -> str:
        return "as near as the pseudoinverse of a matrix within rounding, where its rank is plain"


def driver_of(driver: str | None) -> str:
    """The default is that of PyTorch on the CPU."""
    name = (driver or "gelsy").lower()
    if name not in ("gels", "gelsy", "gelsd", "gelss"):
        raise ValueError("driver must be gels, gelsy, gelsd or gelss")
    return name


class LeastSquares:
    """The error grows with the condition number, and with its square times the residual."""

    def claims(self, problem: Problem) -> list[Claim]:
        matrix, given, rcond, driver = problem.arguments.values()
        driver, layout = driver_of(driver), Sides.of(matrix, given)
        truncated = Truncated.for_lstsq(matrix, rcond, driver)
        blur = max(*matrix.shape[-2:], 1) if driver == "gelsy" else 1
        backward = Truncation(problem, matrix, truncated, blur)
        solution, residuals, rank, singular = problem.outputs
        columns, sides = layout.as_columns(solution), layout.as_columns(given)
        size, misfit = lengths(columns, -2), lengths(matrix @ columns - sides, -2)
        rounded = backward.relative * lengths(sides, -2) + backward.underflow
        moved = 2 * backward.turn * (size + misfit / backward.least) + rounded / backward.least
        unsure = backward.unsure | ((driver == "gels") & anywhere(~truncated.kept))
        reach = np.maximum(size * np.maximum(backward.norm, 1), lengths(sides, -2))
        wild = unsure | anywhere(backward.overflows(reach))
        # The fit loses one factor of the condition number less, unlike that of normal equations.
        shifted = 4 * backward.change * size + 2 * backward.turn * misfit + rounded
        shifted = shifted + backward.dropped * moved + backward.underflow * backward.norm

        def fitted(outputs: Outputs) -> Array:
            return layout.as_given(matrix @ layout.as_columns(outputs[0]))

        claims = [
            backward.claim(exact, allowed, subject, observe, wild, layout.as_given)
            for exact, allowed, subject, observe in (
                (solution, moved + backward.underflow, "solution", FIRST),
                (fitted(problem.outputs), shifted, "A X", fitted),
            )
        ]
        if residuals.size:
            slip = 2 * backward.radius * size + rounded
            allowed = slip * (2 * misfit + slip) + backward.underflow
            claims.append(
                backward.claim(residuals, allowed, "residuals", itemgetter(1), wild, as_vector)
            )
        if rank.size:
            claim = Claim(rank, INT64, subject="rank", observe=itemgetter(2))
            claims.append(claim.waive(as_number(unsure | backward.undefined)))
        if singular.size:
            subject, allowed = "singular_values", backward.radius
            claims.append(
                backward.claim(singular, allowed, subject, itemgetter(3), False, as_vector)
            )
        return claims

    def describe(self, profile: Profile) -> str:
        return "as near as the shortest solution of a problem within rounding, if its rank is plain"
