"""Every operator that writes by index, seen as a list of places and a list of values."""

from dataclasses import replace

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.families.addressing import Bins
from opmatrix.opdb.problem import Sum, Writes

OVERWRITING = "scatter index_copy index_put put"
ADDING = "scatter_add scatter scatter_reduce index_add index_put put bincount"


def bins_of(recipe: Sum) -> Bins:
    assert isinstance(recipe.form, Bins)
    return recipe.form


def listed(recipe: Sum | Writes) -> tuple[Array, Array]:
    if isinstance(recipe, Writes):
        return recipe.places, recipe.values
    return bins_of(recipe).places, recipe.factors[0]


def relisted(recipe: Sum | Writes, places: Array, values: Array) -> Sum | Writes:
    if isinstance(recipe, Writes):
        return replace(recipe, places=places, values=values)
    return replace(recipe, form=replace(bins_of(recipe), places=places), factors=(values,))


def chosen(recipe: Sum | Writes, which: Array | slice) -> Sum | Writes:
    """Only these writes, and in this order."""
    return relisted(recipe, *(np.asarray(x[which]) for x in listed(recipe)))
