"""Faults in products, scans, differences, norms and the sums that pass over something."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb import dtypes as types
from opmatrix.opdb.dtypes import ALL, COMPLEXES, FLOATS, HALVES, INEXACT, INTEGERS, Array, DType
from opmatrix.opdb.families.distance import norm
from opmatrix.opdb.formats import narrow
from opmatrix.opdb.rules.lengths import order_of
from opmatrix.runners.audit.alternatives.reduction import by_matrix_product
from opmatrix.runners.audit.mutants import Fault, Kernel, Outputs, Site, in_wide, only_if
from opmatrix.runners.audit.summation import LENGTHS, by_rows, on_rows, peak_of, whole
from opmatrix.runners.audit.witnesses import (
    CLOSE,
    NANS,
    NEGATIVE,
    SIGNED,
    Witness,
    along,
    given,
    lone,
)

_SCANS = "cumprod cummax cummin logcumsumexp"
_PRODUCTS = "prod cumprod"


def _folded_in(rows: Array, site: Site, held: DType | None = None) -> Any:
    """The running result is held in `held`, or in the dtype itself."""
    dtype = site.dtype if held is None else held
    step = np.logaddexp if site.name == "logcumsumexp" else np.multiply
    running = step.accumulate(rows.astype(dtype), -1, dtype).astype(rows.dtype)
    return running[:, -1] if site.name == "prod" else running


def _in_separate_blocks(rows: Array, site: Site, block: int) -> Outputs:
    only_if(rows.shape[-1] > block)
    head, (values, *indices) = on_rows(rows[:, :block], site), on_rows(rows[:, block:], site)
    tail = (values, *(x + block for x in indices))
    return tuple(np.concatenate(pair, -1) for pair in zip(head, tail, strict=True))


def _zero_ends_it(rows: Array, site: Site) -> Array:
    ended = np.cumsum(rows == 0, -1) > 0
    (product,) = on_rows(rows, site)
    return np.where(
        ended[:, -1].reshape(product.shape) if site.name == "prod" else ended, 0, product
    )


def _of_nothing(site: Site) -> Array:
    only_if(not site.wide["input"].size)
    return np.asarray(site.right[0] == 0)


def _shifted_scan(peak: Callable[[Array], Any]) -> Kernel:
    def scan(rows: Array, site: Site) -> Any:
        shift = np.where(np.isfinite(peak(rows)), peak(rows), 0).astype(rows.dtype)
        return shift + np.log(np.cumsum(np.exp(rows - shift), -1))

    return by_rows(scan, working=True)


def _nan_from_two_infinities(rows: Array, site: Site) -> Array:
    (right,) = on_rows(rows, site)
    return np.where(np.cumsum((rows == right) & np.isinf(rows), -1) > 1, np.nan, right)


def _lag(site: Site) -> Any:
    order, dim, input = (site.wide[name] for name in ("n", "dim", "input"))
    only_if(1 < order < input.shape[dim] and site.wide["prepend"] is site.wide["append"] is None)
    return np.delete(input, range(order), dim) - np.delete(input, range(-order, 0), dim)


def _ends_exchanged(site: Site) -> Outputs:
    return site.evaluate(prepend=site.wide["append"], append=site.wide["prepend"])


def _neighbour_from_own_block(site: Site) -> Array:
    result = np.moveaxis(site.right[0].copy(), site.wide["dim"], 0)
    result[1023::1024] = 0
    return np.moveaxis(result, 0, site.wide["dim"])


def _mean_over_freedom(rows: Array, site: Site) -> Outputs:
    return site.right[0], whole(rows) / (rows.shape[-1] - site.wide["correction"])


def _mean_in_bfloat16(site: Site) -> Outputs:
    return site.right[0], site.right[1].astype(types.BFLOAT16)


def _flat_diagonal(input: Array) -> Any:
    return input.reshape(-1)[:: len(input) + 1][: min(input.shape)].sum(dtype=input.dtype)


def _length_of(change: Callable[[Array], Any]) -> Kernel:
    return by_rows(lambda rows, site: norm(change(rows), _usual_order(site), -1))


def _usual_order(site: Site) -> float:
    p = order_of(site.wide["p"])
    only_if(p)
    return p


def _signed(rows: Array, site: Site, p: float) -> Any:
    only_if(_usual_order(site) == p)
    return np.abs(whole(rows) if p == 1 else peak_of(rows))


def _squares_in_dtype(rows: Array, site: Site) -> Any:
    only_if(_usual_order(site) == 2)
    return np.sqrt(whole(rows**2).astype(site.dtype))


def _eps_outside(x1: Array, x2: Array, p: float, eps: float, keepdim: bool) -> Any:
    only_if(p)
    return norm(x1 - x2, p, -1, keepdim) + eps


def _cosine(divisor: Callable[[Array, Array, float], Any]) -> Kernel:
    def cosine(x1: Array, x2: Array, dim: int, eps: float) -> Any:
        first, second = np.broadcast_arrays(*np.atleast_1d(x1, x2))
        return (first * second).sum(dim) / divisor(norm(first, 2, dim), norm(second, 2, dim), eps)

    return in_wide(cosine)


_ABOVE_ONE = (Witness([1.02, 0.99, 1.01], shape=(2, 300)), Witness([1.0], shape=(2, 3000)))
_LOUD = (along([1000.0, 1001.0]), along([-1000.0, 0.0]))

_FOLDS = (
    Fault(
        "16-bit accumulator", by_rows(_folded_in), f"{_PRODUCTS} logcumsumexp", HALVES, _ABOVE_ONE
    ),
    Fault(
        "float32 accumulator",
        by_rows(partial(_folded_in, held=types.FLOAT32)),
        *(f"{_PRODUCTS} logcumsumexp", (types.FLOAT64,)),
    ),
    Fault(
        "int32 accumulator",
        by_rows(partial(_folded_in, held=INTEGERS[3])),
        *(_PRODUCTS, INTEGERS, (Witness([99]),)),
    ),
    Fault(
        "signs lost",
        lambda site: site.evaluate(input=np.abs(site.wide["input"])),
        _PRODUCTS,
        *((*INTEGERS[1:], *INEXACT), (NEGATIVE,)),
    ),
    Fault("a zero hides a NaN", by_rows(_zero_ends_it), _PRODUCTS, FLOATS, (along([0, np.nan]),)),
    Fault(
        "wrong result for no elements",
        _of_nothing,
        *("prod all any count_nonzero nansum nanmean norm", ALL, (Witness(shape=(2, 0)),)),
    ),
    *(
        Fault(
            f"carry lost after {block:,}",
            by_rows(partial(_in_separate_blocks, block=block)),
            *(_SCANS, ALL),
            (along(lone(41, 0, block + 1, 0)), along(lone(0, 0, block + 1))),
        )
        for block in (32, 4096, 2**16)
    ),
    Fault("no shift", _shifted_scan(lambda rows: 0), "logcumsumexp", FLOATS, _LOUD),
    Fault("one shift for the whole row", _shifted_scan(peak_of), "logcumsumexp", FLOATS, _LOUD),
    Fault(
        "NaN from two equal infinities",
        by_rows(_nan_from_two_infinities),
        *("logcumsumexp", FLOATS, (Witness([-np.inf]),)),
    ),
    Fault("n taken for a lag", _lag, "diff", (*INTEGERS, *INEXACT), given(n=2)),
    Fault("ends exchanged", _ends_exchanged, "diff", ALL, given(append=lambda f: f.filled(5, 2))),
    Fault(
        "no difference across blocks",
        _neighbour_from_own_block,
        *("diff", ALL, (along(lone(0, 1024, 1030)),)),
    ),
)

_SUMS = (
    Fault(
        "infinities passed over too",
        lambda site: site.evaluate(
            input=np.where(np.isinf(site.wide["input"]), np.nan, site.wide["input"])
        ),
        *("nansum nanmean", FLOATS, (along([1, np.inf]),)),
    ),
    Fault(
        "NaN is counted",
        by_rows(lambda rows, site: np.nansum(rows, -1) / rows.shape[-1]),
        *("nanmean", FLOATS, NANS),
    ),
    Fault("mean over the degrees of freedom", by_rows(_mean_over_freedom), "var_mean std_mean"),
    Fault("mean rounded to bfloat16", _mean_in_bfloat16, "var_mean std_mean", FLOATS[2:]),
    Fault("taken for square", in_wide(_flat_diagonal), "trace"),
    Fault(
        "masked by a product",
        in_wide(lambda input: (input * np.eye(*input.shape)).sum()),
        *("trace", INEXACT, (Witness(lone(np.nan, 7)),)),
    ),
)

_LENGTHS = (
    Fault("imaginary parts dropped", _length_of(np.real), LENGTHS, COMPLEXES),
    *(
        Fault(f"signs kept for p={p}", by_rows(partial(_signed, p=p)), LENGTHS, FLOATS, given(p=p))
        for p in (1, np.inf)
    ),
    Fault(
        "sum of squares held in 16 bits",
        by_rows(_squares_in_dtype),
        *(LENGTHS, (types.FLOAT16,), (along([180.0, 240.0]),)),
    ),
    Fault(
        "always by a matrix product",
        by_matrix_product,
        *("cdist", ALL, (CLOSE, SIGNED)),
    ),
    Fault("eps outside the norm", in_wide(_eps_outside), "pairwise_distance", ALL, given(eps=2.0)),
    Fault(
        "eps holds the product of the lengths",
        _cosine(lambda first, second, eps: np.maximum(first * second, eps)),
        *("cosine_similarity", ALL, given(eps=50.0)),
    ),
    Fault(
        "eps added to the lengths",
        _cosine(lambda first, second, eps: (first + eps) * (second + eps)),
        *("cosine_similarity", ALL, given(eps=2.0)),
    ),
    Fault(
        "product of the lengths held in float16",
        _cosine(lambda first, second, eps: narrow(first * second, types.FLOAT16)),
        *("cosine_similarity", (types.FLOAT16,), (along([200.0], [200.0]),)),
    ),
)

FAULTS = (*_FOLDS, *_SUMS, *_LENGTHS)
