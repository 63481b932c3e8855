"""The commonest element, and the nonzero ones."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.derivatives.gathered import Gathered
from opmatrix.opdb.drafts import Draft, refilled
from opmatrix.opdb.dtypes import Array, DType
from opmatrix.opdb.problem import Problem


def _numbered(input: Array) -> Array:
    return np.arange(input.size).reshape(input.shape)


def _commonest(problem: Problem) -> Array:
    input, dim = np.atleast_1d(problem.arguments["input"]), problem.arguments["dim"]
    rows = np.moveaxis(_numbered(input), dim, -1)
    return np.take_along_axis(rows, problem.outputs[1].reshape(*rows.shape[:-1], 1), -1)


def _is_contested(row: Array) -> bool:
    """Whether another value is as common, and so as right."""
    counts = np.unique(row, return_counts=True)[1]
    return bool((counts == counts.max()).sum() > 1 or np.isnan(row).any())


def _contested(problem: Problem) -> dict[str, Array]:
    input, dim = problem.arguments["input"], problem.arguments["dim"]
    rows = np.moveaxis(np.atleast_1d(input), dim, -1)
    unsure = np.apply_along_axis(_is_contested, -1, rows)[..., None] if rows.size else False
    return {"input": np.moveaxis(np.broadcast_to(unsure, rows.shape), -1, dim).reshape(input.shape)}


def _with_majorities(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    for draft in drafts:
        input, dim = draft.arguments["input"], draft.arguments.get("dim", -1)
        rows = replace(input, fill="majority", axis=dim % len(input.shape) if input.shape else None)
        yield replace(draft, arguments={**draft.arguments, "input": rows})


def _stored(problem: Problem) -> Array:
    indices = problem.outputs[0]
    input = problem.arguments["input"]
    return np.asarray(_numbered(input)[tuple(indices)] if input.ndim else indices.sum(0))


def _values(results: Sequence[Any], /, **arguments: Any) -> Sequence[Any]:
    """Of a sparse tensor, or of its indices and values."""
    return results[1:] or [results[0].values()]


def _of_fixed_pattern(drafts: Iterable[Draft], dtype: DType) -> Iterator[Draft]:
    """The shape of the cotangent is drafted, so the places of the zeros take no seed."""
    return (refilled(draft, input="fixed-counts") for draft in drafts)


METHODS = {
    "mode": Gathered(
        places=_commonest, share=True, undefined=_contested, cases=_with_majorities, largest=300
    ),
    "to_sparse": Gathered(places=_stored, observed=_values, cases=_of_fixed_pattern),
}
