"""Linear algebra, at matrices whose singular values and eigenvalues lie apart."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb import spectra
from opmatrix.opdb.derivatives.differenced import Linear, Smooth
from opmatrix.opdb.derivatives.hinges import Branching
from opmatrix.opdb.derivatives.method import Depending, Method, Slopes
from opmatrix.opdb.derivatives.point import Point, largest
from opmatrix.opdb.derivatives.structures import HERMITIAN, LOWER, UPPER, first_result, rank_ones
from opmatrix.opdb.derivatives.tables import each
from opmatrix.opdb.drafts import Draft
from opmatrix.opdb.dtypes import Array, DType
from opmatrix.opdb.factorisations import inverse
from opmatrix.opdb.families.matrix_cases import flipped, matrix
from opmatrix.opdb.formats import REFERENCE_PRECISION
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.least_squares import Truncated, driver_of

_LARGEST = 110  # elements; each costs several factorisations
_LAPACK = 2.0**-53
# Long double, over a gap between singular values of 1/32 of the largest.
_REFINED = 32 * 2.0**-REFERENCE_PRECISION
_CLEARANCE = 2.0**-10  # of the largest singular value: more than any step moves one


def _refilled(
    fill: str, wanted: Callable[..., bool], drafts: Iterable[Draft], dtype: DType
) -> Iterator[Draft]:
    for draft in (draft for draft in drafts if wanted(**draft.arguments)):
        name = "A" if "A" in draft.arguments else "input"
        regular = matrix(*draft.arguments[name].shape, fill=fill)
        if fill == "definite-half" and draft.arguments.get("upper"):
            regular = flipped(regular)
        yield replace(draft, arguments={**draft.arguments, name: regular})


def _at(fill: str, wanted: Callable[..., bool] = lambda **_: True, **hooks: Any) -> Method:
    return Smooth(cases=partial(_refilled, fill, wanted), largest=_LARGEST, **hooks)


def _hermitian(**arguments: Any) -> Any:
    return {"input": HERMITIAN} if arguments.get("hermitian", True) else {}


def _triangle(name: str, /, upper: bool, **arguments: Any) -> Any:
    return {name: UPPER if upper else LOWER}


def _by_one_triangle(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """Also with other numbers in the triangle that is not to be read."""
    for draft in _refilled("hermitian", lambda **_: True, drafts, dtype):
        yield draft
        half = replace(draft.arguments["input"], fill="hermitian-lower")
        if "UPLO" in draft.arguments or "hermitian" in draft.arguments:
            upper = draft.arguments.get("UPLO") == "u"
            arguments = {**draft.arguments, "input": flipped(half) if upper else half}
            yield replace(draft, arguments=arguments)


def _with_cutoffs(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """A cutoff gets singular values on both sides, and far from it."""
    for draft in drafts:
        cutoff = max(draft.arguments.get(name, 0) for name in ("rcond", "rtol", "atol"))
        if not draft.arguments.get("hermitian"):
            fill = "gapped" if cutoff > _CLEARANCE else "conditioned"
            yield from _refilled(fill, lambda **_: True, [draft], dtype)
        else:
            uncut = {"input": draft.arguments["input"], "hermitian": True}
            yield from _by_one_triangle([replace(draft, arguments=uncut)], dtype)


@dataclass(frozen=True, kw_only=True)
class _Truncating(Smooth):
    """The usual formula is that of constant rank, which takes the dropped singular values for 0.

    If the largest of those is `r` times the least kept one `s`, the formula's slopes lie within
    `r / (1 - r) / s^2` of the true ones. Either is right.
    """

    truncated: Callable[..., Truncated]

    def slopes(self, point: Point) -> Iterator[Slopes]:
        arguments = point.problem.arguments
        matrices = self.truncated(**arguments)
        least = np.where(matrices.kept, matrices.singular, np.inf).min(-1, initial=np.inf)
        ratio = np.where(matrices.kept, 0, matrices.singular).max(-1, initial=0) / least
        sides = arguments.get("b")
        length = 1 if sides is None else np.sqrt(np.square(np.abs(sides)).sum())
        leeway = largest(ratio / (1 - ratio) / least**2) * length
        for slopes in super().slopes(point):
            of_matrix = slopes.columns < point.columns["input"].stop
            yield replace(slopes, doubt=slopes.doubt + leeway * of_matrix)


def _truncating(truncated: Callable[..., Truncated], **hooks: Any) -> Method:
    def undefined(problem: Problem) -> tuple[str, ...]:
        """Where a step may change the rank, or the driver finds no singular values to drop."""
        matrices = truncated(**problem.arguments)
        reach = _CLEARANCE * largest(matrices.singular)
        near = ~matrices.kept & (matrices.cutoff - matrices.singular < reach)
        pivoted = driver_of(problem.arguments.get("driver", "gelsd")) == "gelsy"
        return ("input", "b") * bool(near.any() or (pivoted and not matrices.kept.all()))

    return _Truncating(
        truncated=truncated,
        undefined=undefined,
        cases=_with_cutoffs,
        largest=_LARGEST,
        reference_unit=_LAPACK,
        **hooks,
    )


def _fitted(input: Array, b: Array, rcond: float | None, driver: str | None) -> Truncated:
    return Truncated.for_lstsq(input, rcond, driver_of(driver))


def _qr_lacking(input: Array, mode: str = "reduced", some: bool = True) -> str | None:
    if (mode == "complete" or not some) and input.shape[-2] > input.shape[-1]:
        return "of the columns that complete Q"
    return "without Q" if mode == "r" else None


def _column_times_row(results: Sequence[Any], /, **arguments: Any) -> Sequence[Any]:
    return [rank_ones(*results)]


def _triples_with_vh(results: Sequence[Any], /, **arguments: Any) -> Sequence[Any]:
    return results[1], rank_ones(results[0], results[2])


def _triples_with_v(results: Sequence[Any], /, **arguments: Any) -> Sequence[Any]:
    return results[1], rank_ones(results[0], results[2].conj().mT)


def _projectors(results: Sequence[Any], /, **arguments: Any) -> Sequence[Any]:
    return results[0], rank_ones(results[1], results[1].conj().mT)


def _in_any_order(results: Sequence[Any], /, **arguments: Any) -> Sequence[Any]:
    """Sums over the eigenpairs, with weights that tell them apart."""
    values, *vectors = results
    weights = (values, values * values, values * values.conj(), 1 / (values - 3 - 3j))
    projected = ((x * values[..., None, :]) @ x.conj().mT for x in vectors)
    return *(weight.sum(-1) for weight in weights), *projected


def _eigenvalue_terms(results: Sequence[Array], /, input: Array) -> Any:
    """They cancel in a sum: each has its eigenvalue's condition, and for a vector over a gap."""
    values, vectors = spectra.eig(input)
    condition = spectra.spectral_norm(inverse(vectors)) * spectra.spectral_norm(vectors)
    gaps = np.abs(values[..., None] - values[..., None, :]) + np.eye(values.shape[-1])
    size = np.maximum(spectra.spectral_norm(input), 1)
    return condition**2 * size / (gaps if len(results) > 4 else 1)


def _compares_sums(ord: Any, **arguments: Any) -> bool:
    return ord in (1, -1, np.inf, -np.inf)


METHODS: dict[str, Method] = {
    **each(_at("conditioned"), "linalg.inv linalg.solve linalg.det linalg.slogdet lu matrix_exp"),
    **each(_at("definite", structures=_hermitian), "cholesky linalg.cholesky"),
    **each(_at("conditioned", lacking=_qr_lacking, observed=_column_times_row), "linalg.qr qr"),
    "svd": _at("conditioned", observed=_triples_with_v, reference_unit=_REFINED),
    "linalg.svd": _at("conditioned", observed=_triples_with_vh, reference_unit=_REFINED),
    "linalg.eigh": replace(
        _at("hermitian", structures=_hermitian, observed=_projectors, reference_unit=_LAPACK),
        cases=_by_one_triangle,
    ),
    **each(
        _at("conditioned", observed=_in_any_order, terms=_eigenvalue_terms, reference_unit=_LAPACK),
        "linalg.eig linalg.eigvals",
    ),
    "linalg.householder_product": _at("ordinary.-3"),
    "triangular_solve": _at(
        "triangular", structures=partial(_triangle, "A"), observed=first_result
    ),
    "cholesky_inverse": _at("definite-half", structures=partial(_triangle, "input")),
    "linalg.pinv": _truncating(Truncated.for_pinv, structures=_hermitian),
    "linalg.lstsq": _truncating(_fitted, observed=first_result),
    "logdet": _at("definite"),
    "linalg.matrix_power": _at("conditioned", lambda n, **_: abs(n) <= 5),
    "linalg.vector_norm": Smooth(),
    "linalg.norm": Depending(
        usual=Smooth(reference_unit=_LAPACK), applies=_compares_sums, other=Branching(hinged=True)
    ),
    "cross": Linear(),
}
