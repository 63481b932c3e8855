"""Right derivatives, as backward kernels find them: in working precision, from rounded results."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.derivatives.method import stage_of
from opmatrix.opdb.dtypes import FLOAT32, FLOATS, HALVES, INEXACT, Array, complex_of
from opmatrix.opdb.families.along import axes
from opmatrix.opdb.formats import narrow
from opmatrix.runners.audit.directed import posed, shaped, terms
from opmatrix.runners.audit.mutants import Alternative, Kernel, Outputs, Site, only_if


def _term_by_term(site: Site) -> Outputs:
    problem = posed(site)
    only_if(not problem.method.weighted(**problem.point.problem.arguments))
    total = np.zeros(problem.estimate.value.shape, complex_of(site.dtype))
    for places, products in reversed(list(terms(site, total.dtype))):
        np.add.at(total, places[::-1], products[::-1])
    return shaped(site, total)


def _stepwise(formula: Callable[..., Any]) -> Kernel:
    """`formula(g, x, y, **arguments)`, with each step rounded as coarsely as the profile allows."""

    def kernel(site: Site) -> Outputs:
        problem = posed(site)
        only_if(problem.point.x.size)
        dtype = site.dtype if stage_of(problem) == problem.format else FLOAT32
        arguments = {
            name: narrow(x, dtype) if isinstance(x, np.ndarray) else x
            for name, x in problem.arguments.items()
        }
        g, x = arguments.pop("cotangent"), arguments.pop("input")
        first = formula(g, x, narrow(problem.point.results[0], dtype), **arguments)
        return np.asarray(first), *site.right[1:]

    return kernel


def _sum(x: Array, along: Any) -> Array:
    accumulator = FLOAT32 if x.dtype in HALVES else x.dtype
    return np.asarray(x.astype(accumulator).sum(along, keepdims=True)).astype(x.dtype)


def _mean(x: Array, along: Any) -> Array:
    total = _sum(x, along)
    return np.asarray(total / x.dtype.type(x.size // total.size))


def _kept(reduced: Array, x: Array, dim: Any) -> Array:
    return reduced.reshape(_sum(x, axes(x, dim)).shape)


def _layer_norm(g: Array, x: Array, y: Array, weight: Any, eps: float, **others: Any) -> Any:
    along = tuple(range(-len(others["normalized_shape"]), 0))
    centred, scaled = x - _mean(x, along), g if weight is None else g * weight
    spread = np.sqrt(np.mean(centred.astype(float) ** 2, along, keepdims=True) + eps)
    unit = centred / spread.astype(x.dtype)
    inner = scaled - _mean(scaled, along) - unit * _mean(scaled * unit, along)
    return inner / spread.astype(x.dtype)


def _var(g: Array, x: Array, y: Array, dim: Any, correction: float, keepdim: bool) -> Any:
    scale = 2 / np.float64(x.size // y.size - correction)
    return _kept(g, x, dim) * x.dtype.type(scale) * (x - _mean(x, axes(x, dim)))


def _shared(g: Array, x: Array, y: Array, dim: Any, keepdim: bool) -> Any:
    tied = (x == _kept(y, x, dim)).astype(x.dtype)
    return _kept(g, x, dim) / _sum(tied, axes(x, dim)) * tied


def _silu(g: Array, x: Array, y: Array) -> Any:
    # The sigmoid is one call: in float16 its exponential overflows long before it reaches zero.
    gate = (1 / (1 + np.exp(-x.astype(FLOAT32 if x.dtype in HALVES else x.dtype)))).astype(x.dtype)
    return g * (gate + y * (x.dtype.type(1) - gate))


_FORMULAS: dict[str, Callable[..., Any]] = {
    "tanh": lambda g, x, y: g * (1 - y * y),
    "tan": lambda g, x, y: g * (1 + y * y),
    "sigmoid": lambda g, x, y: g * y * (1 - y),
    "expm1": lambda g, x, y: g * (y + 1),
    "sqrt": lambda g, x, y: g / (y + y),
    "rsqrt": lambda g, x, y: -(y / 2) * y * y * g,
    "reciprocal": lambda g, x, y: -g * (y * y),
    "asin": lambda g, x, y: g / np.sqrt(1 - x * x),
    "relu": lambda g, x, y: g * (x >= 0),
    "abs": lambda g, x, y: np.where(x < 0, -g, g),
    "silu": _silu,
    "softmax": lambda g, x, y, dim, dtype: y * (g - _sum(g * y, axes(x, dim))),
    "log_softmax": lambda g, x, y, dim, dtype: g - np.exp(y) * _sum(g, axes(x, dim)),
    "logsumexp": lambda g, x, y, dim, keepdim: _kept(g, x, dim) * np.exp(x - _kept(y, x, dim)),
    "layer_norm": _layer_norm,
    "var": _var,
    "amax": _shared,
    "amin": _shared,
}
_in_order = partial(Alternative, "term by term, last first", _term_by_term, "", INEXACT)

ALTERNATIVES = (
    _in_order(form="grad"),
    _in_order(form="jvp"),
    *(
        Alternative("the usual backward formula", _stepwise(formula), name, FLOATS, form="grad")
        for name, formula in _FORMULAS.items()
    ),
)
