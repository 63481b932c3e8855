"""Reductions, scans and sorts."""

from collections import Counter
from itertools import accumulate, pairwise
from math import inf
from operator import mul

import numpy as np
from mpmath import mp

from opmatrix.opdb.drafts import Tensor as T
from support.exact_loops import (
    _along,
    _logsumexp,
    _mean,
    _rank,
    _reduction,
    _sort,
    _tabulate,
    _var,
    greatest,
)


def _place_of_least(row):
    return max(range(len(row)), key=lambda k: _rank(-row[k]))


def _least(row):
    return row[_place_of_least(row)]


def _numbers(row):
    return [x for x in row if not mp.isnan(x)]


def _truth(test):
    def reduce(input, dim=None, keepdim=False):
        if dim == ():
            return _tabulate(input.shape, lambda *at: int(input[at] != 0))
        return _reduction(lambda row: int(test(x != 0 for x in row)))(input, dim, keepdim)

    return reduce


def _std(row, correction=1):
    return mp.sqrt(_var(row, correction))


def _sum_to_size(input, size):
    totals = _tabulate(size, lambda *at: 0)
    for at in np.ndindex(*input.shape):
        totals[tuple(k % n for k, n in zip(at[input.ndim - len(size) :], size, strict=True))] += (
            input[at]
        )
    return totals


def _diff(input, n=1, dim=-1, prepend=None, append=None):
    def differences(row):
        for _ in range(n):
            row = [after - before for before, after in pairwise(row)]
        return row

    parts = [x for x in (prepend, input, append) if x is not None]
    return _along(differences)(np.concatenate(parts, dim), dim) if n else input


def _argsort(row, descending=False, stable=False):
    return sorted(range(len(row)), key=lambda k: _rank(row[k]), reverse=descending)


def _median(row):
    return _sort(row)[(len(row) - 1) // 2] if row and _numbers(row) == row else mp.nan


def _mode(row):
    counts = Counter(row)
    return min(counts, key=lambda x: (-counts[x], x))


def _quantile(row, q, interpolation="linear"):
    if not row or _numbers(row) != row:
        return mp.nan
    rank, row = q * mp.mpf(len(row) - 1), sorted(row)
    low, high = row[int(mp.floor(rank))], row[int(mp.ceil(rank))]
    return {
        "linear": low + (high - low) * mp.frac(rank),
        "midpoint": (low + high) / 2,
        "lower": low,
        "higher": high,
        "nearest": row[int(mp.nint(rank))],
    }[interpolation]


def _for_each_q(of_row):
    def quantiles(input, q, **options):
        found = [_reduction(of_row)(input, q=x, **options) for x in np.ravel(q)]
        return np.stack(found) if np.ndim(q) else found[0]

    return quantiles


def _searchsorted(sorted_sequence, values, out_int32=False, right=False, side=None, sorter=None):
    """A count, for which the order does not matter."""

    def count(*at):
        row = sorted_sequence[at[:-1]] if sorted_sequence.ndim > 1 else sorted_sequence
        inclusive = right or side == "right"
        return sum(x < values[at] or (inclusive and x == values[at]) for x in row)

    return _tabulate(values.shape, count)


def _length(row, p=2):
    sizes, p = [abs(x) for x in row], mp.mpf(2 if p == "fro" else p)
    if mp.isinf(p):
        return greatest(sizes) if p > 0 else _least(sizes)
    if p < 0 and 0 in sizes:
        return 0
    return mp.fsum(x**p for x in sizes) ** (1 / p) if p else sum(x != 0 for x in sizes)


def _pairwise_distance(x1, x2, p=2, eps=1e-6, keepdim=False):
    return _reduction(_length)(np.asarray(x1 - x2 + eps), -1, keepdim, p=p)


def _cdist(x1, x2, p=2, compute_mode=None):
    batch = np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
    x1, x2 = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (x1, x2))
    shape = (*batch, x1.shape[-2], x2.shape[-2])
    return _tabulate(shape, lambda *at: _length(x1[at[:-1]] - x2[at[:-2]][at[-1]], p))


def _cosine_similarity(x1, x2, dim=1, eps=1e-8):
    x1, x2 = (np.moveaxis(np.atleast_1d(x), dim, -1) for x in np.broadcast_arrays(x1, x2))

    def cosine(*at):
        return mp.fdot(x1[at], x2[at]) / max(_length(x1[at]), eps) / max(_length(x2[at]), eps)

    return _tabulate(x1.shape[:-1], cosine)


def _prefixes(of_row):
    return _along(lambda row: [of_row(row[: k + 1]) for k in range(len(row))])


def _last_dim_by_default(of_row):
    return lambda input, dim=-1, **options: _reduction(of_row)(input, dim, **options)


LOOPS = {
    "amin": _reduction(_least),
    "argmin": _reduction(_place_of_least),
    "max": _reduction(greatest),
    "min": _reduction(_least),
    "all": _truth(all),
    "any": _truth(any),
    "count_nonzero": _reduction(lambda row: sum(x != 0 for x in row)),
    "nansum": _reduction(lambda row: mp.fsum(_numbers(row))),
    "nanmean": _reduction(lambda row: _mean(_numbers(row))),
    "sum_to_size": _sum_to_size,
    "trace": lambda input: mp.fsum(input[k, k] for k in range(min(input.shape))),
    "prod": _reduction(mp.fprod),
    "std": _reduction(_std),
    "var_mean": _reduction(_var),
    "std_mean": _reduction(_std),
    "norm": _reduction(_length),
    "dist": lambda input, other, p=2: _length(np.ravel(input - other), p),
    "cdist": _cdist,
    "nn.functional.pairwise_distance": _pairwise_distance,
    "nn.functional.cosine_similarity": _cosine_similarity,
    "cumprod": _along(lambda row: list(accumulate(row, mul))),
    "cummax": _prefixes(greatest),
    "cummin": _prefixes(_least),
    "logcumsumexp": _prefixes(_logsumexp),
    "diff": _diff,
    "argsort": _along(_argsort),
    "msort": lambda input: _along(_sort)(input, 0),
    "kthvalue": _last_dim_by_default(lambda row, k: _sort(row)[k - 1]),
    "median": _reduction(_median),
    "nanmedian": _reduction(lambda row: _median(_numbers(row))),
    "mode": _last_dim_by_default(_mode),
    "quantile": _for_each_q(_quantile),
    "nanquantile": _for_each_q(lambda row, **options: _quantile(_numbers(row), **options)),
    "searchsorted": _searchsorted,
}

BOX, HOLED, TIED = T((2, 3, 4)), T((5, 4), "holes"), T((3, 9), "ties")
ALONG = [{"input": BOX, "dim": 1}, {"input": T((20,)), "dim": -1}, {"input": T(()), "dim": 0}]
ONE_OR_ALL = [*ALONG, {"input": TIED, "dim": 1, "keepdim": True}, {"input": BOX}]
OVER_ALL = [*ONE_OR_ALL, {"input": BOX, "dim": (-1, 0), "keepdim": True}, {"input": BOX, "dim": ()}]
NOTHING, WITH_NAN = {"input": T((2, 0)), "dim": 1}, {"input": HOLED, "dim": 1}
ORDERS = [{}, *({"p": p} for p in (0, 1, 3, 0.5, inf))]
PAIR = {"x1": BOX, "x2": T((3, 4))}
SEARCH = {"sorted_sequence": T((2, 9), "sorted-halves", 1), "values": T((2, 30), "halves")}
QUANTILES = [
    *(call | {"q": 0.3} for call in (*ONE_OR_ALL, WITH_NAN)),
    {"input": BOX, "q": T((3,), "fraction"), "dim": 0, "keepdim": True},
    *(
        {"input": T((2, 5)), "q": q, "dim": 1, "interpolation": interpolation}
        for q in (0.375, 0.625)
        for interpolation in ("lower", "higher", "nearest", "midpoint")
    ),
]

CALLS = {
    "amin": [*OVER_ALL, WITH_NAN],
    **dict.fromkeys(("argmin", "max", "min", "median", "nanmedian"), (*ONE_OR_ALL, WITH_NAN)),
    **dict.fromkeys(
        ("all", "any"), (*OVER_ALL, NOTHING, {"input": T((9, 3), "patchy", 1), "dim": 1})
    ),
    "count_nonzero": [*ALONG, {"input": TIED}, {"input": TIED, "dim": (0,)}, NOTHING, WITH_NAN],
    **dict.fromkeys(("nansum", "nanmean"), (*OVER_ALL, NOTHING, WITH_NAN)),
    "sum_to_size": [{"input": BOX, "size": size} for size in ((3, 1), (), (2, 3, 4), (1, 3, 4))],
    "trace": [{"input": T(shape)} for shape in ((5, 5), (2, 4), (4, 2), (0, 2))],
    "prod": [*ONE_OR_ALL, NOTHING],
    **dict.fromkeys(
        ("std", "var_mean", "std_mean"), (*OVER_ALL, {"input": BOX, "correction": 2.5})
    ),
    "norm": [*OVER_ALL, NOTHING, *(ALONG[0] | p for p in (*ORDERS, {"p": -1.5}, {"p": -inf}))],
    "dist": [{"input": BOX, "other": T((3, 1))} | p for p in ORDERS],
    "cdist": [PAIR | p for p in ORDERS],
    "nn.functional.pairwise_distance": [PAIR, PAIR | {"p": 3, "eps": 0.5, "keepdim": True}],
    "nn.functional.cosine_similarity": [PAIR, PAIR | {"x2": T((3, 1)), "dim": -1, "eps": 2.0}],
    **dict.fromkeys(("cumprod", "logcumsumexp"), ALONG),
    **dict.fromkeys(("cummax", "cummin"), (*ALONG, WITH_NAN)),
    "diff": [
        *({"input": BOX, "n": n} for n in (2, 1, 0, 5)),
        {"input": BOX, "dim": 1, "prepend": T((2, 1, 4)), "append": T((2, 2, 4))},
    ],
    "argsort": [*ALONG, {"input": TIED, "descending": True, "stable": True}],
    "msort": [{"input": BOX}, {"input": HOLED}, {"input": T(())}],
    "kthvalue": [{"input": BOX, "k": 2}, {"input": HOLED, "k": 3, "dim": 0, "keepdim": True}],
    "mode": [*ALONG, {"input": TIED, "keepdim": True}],
    **dict.fromkeys(("quantile", "nanquantile"), QUANTILES),
    "searchsorted": [
        SEARCH,
        SEARCH | {"sorted_sequence": T((9,), "sorted-halves"), "right": True, "out_int32": True},
        SEARCH
        | {
            "sorted_sequence": T((2, 9), "shuffled-halves", 1),
            "sorter": T((2, 9), "unshuffling", 1),
        },
    ],
}

DISAGREEMENTS = {
    "nansum": {"nansum(bfloat16": "over dimensions apart, PyTorch gives 256 for 256 + 1 + 1"},
    "prod": {"prod(bfloat16": "PyTorch multiplies in 16 bits"},
}
