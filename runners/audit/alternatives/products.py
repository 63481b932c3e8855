"""Products computed in steps, with each step's result stored."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import INEXACT, Array
from opmatrix.opdb.families.contraction import Contraction
from opmatrix.opdb.formats import narrow
from opmatrix.opdb.problem import Sum
from opmatrix.runners.audit.mutants import Alternative, Site, only_if
from opmatrix.runners.audit.summation import completed

_WITH_ADDEND = "linear addmv addr baddbmm addbmm"


def _working(site: Site) -> Sum:
    recipe: Sum = site.question.op.reference(**site.working)
    return recipe


def _stored(site: Site, values: Any) -> Array:
    """In the dtype itself, unless `strict` forbids that."""
    array = np.asarray(values)
    strict = site.question.profile == "strict"
    return array if strict else narrow(array, site.dtype).astype(array.dtype)


def _product_first(site: Site) -> Array:
    recipe = _working(site)
    return completed(recipe, _stored(site, recipe.form(*recipe.factors)))


def _scaled_first(site: Site) -> Array:
    """As BLAS does while it packs a matrix."""
    recipe = _working(site)
    only_if(recipe.scale != 1)
    left, right = recipe.factors
    total = recipe.form(left, right * np.asarray(recipe.scale).astype(right.dtype))
    return completed(replace(recipe, scale=1), total)


def _in_pairs(site: Site, step: int) -> Array:
    """Each operand is first summed over the dimensions that no other has."""
    recipe = _working(site)
    only_if(recipe.intermediates and isinstance(recipe.form, Contraction))
    assert isinstance(recipe.form, Contraction)
    pending, output = list(zip(recipe.form.inputs, recipe.factors, strict=True)), recipe.form.output

    def contracted(taken: list[tuple[str, Array]], others: list[tuple[str, Array]]) -> Any:
        letters, factors = zip(*taken, strict=True)
        needed = output + "".join(x for x, _ in others)
        kept = "".join(x for x in dict.fromkeys("".join(letters)) if x in needed)
        return kept, _stored(site, Contraction(letters, kept)(*factors))

    pending = [contracted([x], pending[:k] + pending[k + 1 :]) for k, x in enumerate(pending)][
        ::step
    ]
    while len(pending) > 2:
        pending = [contracted(pending[:2], pending[2:]), *pending[2:]]
    letters, factors = zip(*pending, strict=True)
    total = np.asarray(Contraction(letters, output)(*factors))
    return completed(recipe, total if recipe.addend is None else _stored(site, total))


_CHAINED = "einsum bilinear multi_dot"

ALTERNATIVES = (
    Alternative("product stored, then completed", _product_first, _WITH_ADDEND, INEXACT),
    Alternative("a factor scaled first", _scaled_first, _WITH_ADDEND, INEXACT),
    Alternative("in pairs from the left", partial(_in_pairs, step=1), _CHAINED, INEXACT),
    Alternative("in pairs from the right", partial(_in_pairs, step=-1), _CHAINED, INEXACT),
)
