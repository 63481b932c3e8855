"""Writing, adding and reducing at given indices."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.dtypes import (
    ALL,
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    INTEGERS,
    REAL_NUMBERS,
    Array,
    DType,
    is_complex,
    is_inexact,
)
from opmatrix.opdb.families import scatter_cases as cases
from opmatrix.opdb.families.addressing import Bins, addresses, checked, converted, numbered
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Arguments, Generator, Operator
from opmatrix.opdb.problem import Sum, Writes
from opmatrix.opdb.rules.accumulated import Accumulated
from opmatrix.opdb.rules.base import Rule
from opmatrix.opdb.rules.written import Written

MOST_BINS = 2**24  # beside float32 weights the bins are cast to that, which holds no more

_EXTREMES = {"amax": np.maximum, "max": np.maximum, "amin": np.minimum, "min": np.minimum}


def _writes(input: Array, places: Array, values: Array) -> Writes:
    return Writes(input, places.reshape(-1), np.broadcast_to(values, places.shape).reshape(-1))


def _added(writes: Writes, alpha: complex = 1) -> Sum:
    bins = Bins(writes.base.shape, writes.places)
    return Sum(bins, (writes.values,), scale=alpha, addend=writes.base)


def _scattered(input: Array, dim: int, index: Array, src: Array) -> Writes:
    """`src` may be larger than `index`, or one value for all."""
    places = np.atleast_1d(numbered(input))[addresses(input, dim, index)]
    if not index.size:
        return _writes(input, places, np.zeros((), input.dtype))
    if src.ndim and src.ndim != places.ndim:
        raise ValueError("src and index need the same number of dimensions")
    used = src[tuple(map(slice, places.shape))] if src.ndim else src
    if src.ndim and used.shape != places.shape:
        raise ValueError("src is smaller than index")
    return _writes(input, places, used)


def scatter_add(input: Array, dim: int, index: Array, src: Array) -> Sum:
    return _added(_scattered(input, dim, index, np.atleast_1d(src)))


def scatter(
    input: Array,
    dim: int,
    index: Array,
    src: Array | None = None,
    *,
    value: complex | None = None,
    reduce: str | None = None,
) -> Writes | Sum:
    if src is None and value is not None:
        src = converted(value, input)
    elif src is None or value is not None:
        raise ValueError("give either src or value")
    if reduce not in (None, "add", "multiply"):
        raise ValueError("reduce is 'add' or 'multiply'")
    writes = _scattered(input, dim, index, src)
    if reduce == "add":
        return _added(writes)
    return replace(writes, combine=np.multiply) if reduce else writes


def _of_input(dtype: DType, arguments: Arguments) -> DType:
    """A number in place of `src` promotes nothing."""
    return np.dtype(arguments["input"].dtype) if "input" in arguments else dtype


def _seeded(writes: Writes, start: Array | int) -> Writes:
    """With `start` in place of the input wherever something is written."""
    base = writes.base.copy()
    base.reshape(-1)[writes.places] = start
    return replace(writes, base=base)


def _averaged(writes: Writes, include_self: bool) -> Sum:
    """The input's own elements are terms like the others, where they count."""
    base = writes.base.reshape(-1)
    untouched = np.bincount(writes.places, minlength=base.size) == 0
    own = np.flatnonzero(untouched | include_self)
    bins = Bins(writes.base.shape, np.concatenate([own, writes.places]))
    terms = np.concatenate([base[own], writes.values])
    return Sum(bins, (terms,), divisor=bins(np.ones(terms.shape, INT64)))


def scatter_reduce(
    input: Array, dim: int, index: Array, src: Array, reduce: str, *, include_self: bool = True
) -> Writes | Sum:
    writes = _scattered(input, dim, index, np.atleast_1d(src))
    if reduce == "sum":
        return _added(writes if include_self else _seeded(writes, 0))
    if reduce == "prod":
        return replace(writes if include_self else _seeded(writes, 1), combine=np.multiply)
    if reduce == "mean" and input.dtype != BOOL:
        return _averaged(writes, include_self)
    if reduce in _EXTREMES and not is_complex(input.dtype):
        seeded = writes if include_self else _seeded(writes, writes.values)
        return replace(seeded, combine=_EXTREMES[reduce])
    raise ValueError(f"there is no reduction {reduce!r} for this dtype")


def _overflowing_mean(input: Array, reduce: str, **rest: Any) -> Mask:
    """Whether the total of integers wraps before it is divided is not documented."""
    if reduce != "mean" or input.dtype not in INTEGERS:
        return False
    writes = _scattered(input, rest["dim"], rest["index"], rest["src"])
    mean, limits = _averaged(writes, rest["include_self"]), np.iinfo(input.dtype)
    total = mean.form(mean.factors[0].astype(object))
    return np.asarray((total < limits.min) | (total > limits.max), BOOL)


def _slices(input: Array, dim: int, index: Array, from_end: bool = False) -> Array:
    if index.ndim > 1:
        raise ValueError("index must be a vector")
    places = np.atleast_1d(numbered(input))
    return places.take(checked(index.reshape(-1), places.shape[dim], from_end), dim)


def index_copy(input: Array, dim: int, index: Array, source: Array) -> Writes:
    places = _slices(input, dim, index)
    if np.atleast_1d(source).shape != places.shape:
        raise ValueError("source needs one slice of input's shape for each index")
    return _writes(input, places, source)


def index_add(input: Array, dim: int, index: Array, source: Array, *, alpha: complex = 1) -> Sum:
    return _added(index_copy(input, dim, index, source), alpha)


def index_fill(input: Array, dim: int, index: Array, value: complex | Array) -> Writes:
    return _writes(input, _slices(input, dim, index, from_end=True), converted(value, input))


def index_put(
    input: Array, indices: list[Array] | Array, values: Array, accumulate: bool = False
) -> Writes | Sum:
    """Each of `indices` holds integers for one leading dimension, or is a mask over several."""
    key = tuple(indices) if isinstance(indices, list) else (indices,)
    if not key or any(index.dtype.kind == "u" for index in key):
        raise ValueError("indices are one or more tensors of signed integers or of bool")
    writes = _writes(input, np.asarray(numbered(input)[key]), values)
    return _added(writes) if accumulate else writes


def put(input: Array, index: Array, source: Array, accumulate: bool = False) -> Writes | Sum:
    if index.size != source.size:
        raise ValueError("index and source need the same number of elements")
    places = np.arange(input.size)[checked(index, input.size, from_end=True).reshape(-1)]
    writes = _writes(input, places, source.reshape(-1))
    return _added(writes) if accumulate else writes


def bincount(input: Array, weights: Array | None = None, minlength: int = 0) -> Sum:
    if input.ndim != 1 or (weights is not None and weights.shape != input.shape):
        raise ValueError("input must be a vector, and weights as long")
    if not (0 <= minlength <= MOST_BINS and ((input >= 0) & (input < MOST_BINS)).all()):
        raise ValueError(f"opmatrix has bins from 0 to {MOST_BINS - 1:,}")
    places = input.astype(INT64)
    bins = Bins((max(minlength, int(places.max(initial=-1)) + 1),), places)
    return Sum(bins, (np.ones(input.shape, INT64) if weights is None else weights,))


def _of_counts(dtype: DType, arguments: Arguments) -> DType:
    if "input" in arguments and is_inexact(np.dtype(arguments["input"].dtype)):
        raise ValueError("input must hold integers")
    if arguments["weights"] is None:
        return INT64
    return FLOAT32 if dtype == FLOAT32 else FLOAT64


def _operator(
    reference: Callable[..., Writes | Sum],
    rule: Rule,
    generators: Mapping[Check, Generator],
    dtypes: tuple[DType, ...] = ALL,
    **rest: Any,
) -> Operator:
    return Operator(reference.__name__, "index", reference, rule, dtypes, generators, **rest)


_ADDED, _WRITTEN = Accumulated(in_place=True), Written()

OPERATORS = (
    _operator(scatter_add, _ADDED, cases.SCATTER_ADD),
    _operator(scatter, _WRITTEN, cases.SCATTER, promote=_of_input),
    _operator(scatter_reduce, _WRITTEN, cases.SCATTER_REDUCE, undefined=_overflowing_mean),
    _operator(index_add, _ADDED, cases.INDEX_ADD),
    _operator(index_copy, _WRITTEN, cases.INDEX_COPY),
    _operator(index_fill, _WRITTEN, cases.INDEX_FILL),
    _operator(index_put, _WRITTEN, cases.INDEX_PUT, aliases=("_index_put_impl_",)),
    _operator(put, _WRITTEN, cases.PUT),
    _operator(bincount, _ADDED, cases.BINCOUNT, REAL_NUMBERS, promote=_of_counts),
)
