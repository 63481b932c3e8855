"""Other formulas and orders for losses and bags, and other orders of distinct elements."""

from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import FLOATS, INEXACT, Array
from opmatrix.opdb.families.losing import mode_of, reduced, scaled
from opmatrix.opdb.families.loss_classes import by_logsumexp
from opmatrix.opdb.families.loss_probabilities import by_complement, by_one_softplus
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.propagated import Formula
from opmatrix.runners.audit import summation
from opmatrix.runners.audit.mutants import Alternative, Kernel, Outputs, Site, in_working, only_if


def _working(site: Site, **changes: Any) -> Any:
    return site.question.op.reference(**site.working | changes)


def _added(total: summation.Total) -> Kernel:
    def kernel(site: Site) -> Any:
        only_if(mode_of(site.wide) == "sum")
        losses = _working(site, size_average=None, reduce=None, reduction="none")
        return total(np.reshape(losses, -1))[0]

    return kernel


def _textbook(formula: Formula) -> Kernel:
    def kernel(site: Site) -> Any:
        only_if(site.question.profile != "strict")
        return formula(**site.working)

    return kernel


def _by_maximum(input: Array, target: Array, weight: Any, pos_weight: Any, **rest: Any) -> Any:
    only_if(pos_weight is None)
    losses = np.maximum(input, 0) - input * target + np.log1p(np.exp(-np.abs(input)))
    return reduced(scaled(losses, weight), mode_of(rest))


def _factored(input: Array, target: Array, log_target: bool, **rest: Any) -> Any:
    only_if(not log_target and rest["reduction"] != "batchmean")
    return reduced(np.where(target == 0, 0, target * (np.log(target) - input)), mode_of(rest))


def _by_clamping(input: Array, target: Array, beta: float, **rest: Any) -> Any:
    only_if(beta)
    gap = np.abs(input - target)
    inner = np.minimum(gap, beta)
    return reduced(inner * (0.5 / beta) * inner + (gap - inner), mode_of(rest))


def _bags_backwards(site: Site) -> Any:
    recipe = _working(site)
    only_if(isinstance(recipe, Sum))
    terms = np.asarray(np.prod(np.broadcast_arrays(*recipe.factors), 0))
    total = np.zeros(site.right[0].shape, terms.dtype)
    np.add.at(total, np.repeat(np.arange(len(total)), recipe.form.sizes)[::-1], terms[::-1])
    return total if recipe.divisor is None else total * (1 / recipe.divisor.astype(total.dtype))


def _descending(site: Site) -> Outputs:
    only_if(not site.wide["sorted"])
    (values, *rest), dim = site.right, site.wide["dim"] or 0
    inverse = [values.shape[dim] - 1 - rest[0]] if site.wide["return_inverse"] else []
    counts = [rest[-1][::-1]] if site.wide["return_counts"] else []
    return np.flip(values, dim), *inverse, *counts


_LOGITS = "binary_cross_entropy_with_logits"

ALTERNATIVES = (
    Alternative("the formula in the working precision", _working, "family:loss", INEXACT),
    Alternative("lookup in the working precision", _working, "embedding embedding_bag", INEXACT),
    Alternative("losses added in sequence", _added(summation.sequential), "family:loss", FLOATS),
    Alternative("losses added in eight lanes", _added(summation.in_lanes), "family:loss", FLOATS),
    Alternative("logsumexp less the logit", _textbook(by_logsumexp), "cross_entropy"),
    Alternative("log(1 - x)", _textbook(by_complement), "binary_cross_entropy"),
    Alternative("one softplus", _textbook(by_one_softplus), _LOGITS),
    Alternative("max(x, 0) - x y + log1p(exp(-|x|))", _textbook(_by_maximum), _LOGITS),
    Alternative("y (log y - x)", in_working(_factored), "kl_div"),
    Alternative("by clamping the gap", in_working(_by_clamping), "smooth_l1_loss"),
    Alternative("bags added last first", _bags_backwards, "embedding_bag"),
    Alternative("descending where allowed", _descending, "unique"),
)
