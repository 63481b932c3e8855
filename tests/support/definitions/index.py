"""Writing by index, one value at a time. Of several for one place, the last is the result."""

from collections import defaultdict

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor as T
from opmatrix.opdb.dtypes import INT64
from support.exact_loops import _replaced, greatest

_REDUCTIONS = {
    None: lambda values: values[-1],
    **dict.fromkeys(("sum", "add"), mp.fsum),
    **dict.fromkeys(("prod", "multiply"), mp.fprod),
    "mean": lambda values: mp.fsum(values) / len(values),
    "amax": greatest,
    "amin": lambda values: -greatest([-x for x in values]),
}


def _written(input, writes, reduce=None, include_self=True):
    arrivals, result = defaultdict(list), input.copy()
    for at, value in writes:
        arrivals[tuple(int(x) % size for x, size in zip(at, input.shape, strict=True))] += [value]
    for at, values in arrivals.items():
        result[at] = _REDUCTIONS[reduce]([input[at]] * include_self + values)
    return result


def _scatter(input, dim, index, src=None, value=None, reduce=None, include_self=True):
    writes = (
        (_replaced(at, dim, index[at]), mp.convert(value) if src is None else src[at])
        for at in np.ndindex(*index.shape)
    )
    return _written(input, writes, reduce, include_self)


def _index_add(input, dim, index, source, alpha=1):
    writes = (
        (at and _replaced(at, dim, index[at[dim]]), alpha * source[at])
        for at in np.ndindex(*source.shape)
    )
    return _written(input, writes, "sum")


def _index_put(input, indices, values, accumulate=False):
    """For indices of integers. Masks are held to PyTorch's own samples."""
    indices = np.broadcast_arrays(*indices)
    rank = indices[0].ndim
    values = np.broadcast_to(values, indices[0].shape + input.shape[len(indices) :])
    writes = (
        ((*(index[at[:rank]] for index in indices), *at[rank:]), values[at])
        for at in np.ndindex(*values.shape)
    )
    return _written(input, writes, "sum" if accumulate else None)


def _put(input, index, source, accumulate=False):
    writes = zip(zip(index.flat), source.flat, strict=True)
    return _written(input.reshape(-1), writes, "sum" if accumulate else None).reshape(input.shape)


def _bincount(input, weights=None, minlength=0):
    empty = np.full(max([minlength, *(int(x) + 1 for x in input)]), mp.zero)
    weights = [mp.one] * len(input) if weights is None else weights
    return _written(empty, zip(zip(input), weights, strict=True), "sum")


LOOPS = {
    "scatter": _scatter,
    "scatter_reduce": _scatter,
    "index_add": _index_add,
    "index_put": _index_put,
    "put": _put,
    "bincount": _bincount,
}

_BOX = T((2, 3, 4))
_PLACES = {"input": _BOX, "dim": -2, "index": T((2, 5, 3), "below.3")}
_SCATTERED = _PLACES | {"src": T((3, 6, 3))}
_INDICES = {"input": _BOX, "indices": [T((3, 1), "around.2"), T((2,), "around.3")]}
_FLAT = {"input": _BOX, "index": T((3, 5), "around.24"), "source": T((15,))}
_BINS = T((20,), "below.7", dtype=INT64)

CALLS = {
    "scatter": [
        _SCATTERED | {"reduce": "multiply"},
        _SCATTERED | {"reduce": "add"},
        _PLACES | {"value": 3},
    ],
    "scatter_reduce": [
        _SCATTERED | {"reduce": reduce, "include_self": include_self}
        for reduce in ("sum", "prod")
        for include_self in (False, True)
    ],
    "index_add": [
        {"input": _BOX, "dim": 1, "index": T((5,), "below.3"), "source": T((2, 5, 4)), "alpha": -2}
    ],
    "index_put": [_INDICES | {"values": T((3, 1, 4)), "accumulate": True}],
    "put": [_FLAT | {"accumulate": True}],
    "bincount": [{"input": _BINS, "weights": T((20,))}, {"input": _BINS, "minlength": 9}],
}
