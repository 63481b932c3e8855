"""Other orders in which writes by index may arrive, and other places to add them up."""

from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import FLOAT32, HALVES, INEXACT
from opmatrix.opdb.formats import narrow
from opmatrix.opdb.problem import Sum, Writes
from opmatrix.runners.audit.mutants import Alternative, Site, only_if
from opmatrix.runners.audit.summation import completed
from opmatrix.runners.audit.writing import ADDING, OVERWRITING, chosen, listed


def _working(site: Site) -> Sum | Writes:
    recipe: Sum | Writes = site.question.op.reference(**site.working)
    return recipe


def _shuffled(site: Site) -> Any:
    """In the result's own dtype, as atomic operations are, unless `strict` forbids that."""
    recipe = _working(site)
    recipe = chosen(recipe, np.random.default_rng(0).permutation(len(listed(recipe)[0])))
    places, values = listed(recipe)
    dtype = values.dtype if site.question.profile == "strict" else site.dtype
    if isinstance(recipe, Writes):
        return replace(recipe, base=recipe.base.astype(dtype), values=values.astype(dtype))
    if recipe.scale != 1:
        values = values.astype(dtype) * np.asarray(recipe.scale).astype(dtype)
    start = np.zeros(site.right[0].shape) if recipe.addend is None else recipe.addend
    total = Writes(start.astype(dtype), places, values.astype(dtype), np.add).value()
    return Sum(np.asarray, (total.astype(values.dtype),), divisor=recipe.divisor)


def _by_segments(site: Site) -> Any:
    """The values for each place are combined first, as after a sort, and the input comes last."""
    recipe = _working(site)
    if isinstance(recipe, Sum):
        return completed(recipe, recipe.form(*recipe.factors))
    only_if(recipe.combine is np.multiply)
    factors = replace(recipe, base=np.ones_like(recipe.base)).value()
    touched = np.bincount(recipe.places, minlength=factors.size).reshape(factors.shape) > 0
    return np.where(touched, factors * recipe.base, recipe.base)


def _value_through_float32(site: Site) -> Any:
    only_if(isinstance(site.wide["value"], float))
    return site.evaluate(value=narrow(site.wide["value"], FLOAT32))


ALTERNATIVES = (
    Alternative(
        "last write first",
        lambda site: chosen(site.question.problem.returned, slice(None, None, -1)),
        OVERWRITING,
    ),
    Alternative("atomic, in a random order", _shuffled, f"{ADDING} {OVERWRITING}"),
    Alternative("by segments", _by_segments, ADDING, INEXACT),
    Alternative(
        "value through float32", _value_through_float32, "masked_fill index_fill scatter", HALVES
    ),
)
