"""Faults in reading and writing by index or by mask."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.dtypes import (
    ALL,
    BOOL,
    COMPLEX128,
    COMPLEXES,
    FLOAT64,
    FLOATS,
    INEXACT,
    INT64,
    INTEGERS,
    NUMBERS,
    REAL_NUMBERS,
    REALS,
    Array,
)
from opmatrix.opdb.judge import INVALID_CALL
from opmatrix.opdb.problem import Sum, Writes
from opmatrix.runners.audit import witnesses as shown
from opmatrix.runners.audit.faults.products import TENTHS, coefficients_in_float32
from opmatrix.runners.audit.frame import Frame
from opmatrix.runners.audit.mutants import Fault, Kernel, Outputs, Site, only_if, refusal
from opmatrix.runners.audit.witnesses import GENERAL, Witness, given
from opmatrix.runners.audit.writing import ADDING, OVERWRITING, chosen, listed, relisted

_INDEXED = "gather index_select take take_along_dim scatter_add scatter_reduce index_add index_fill"
_FILLING = "masked_fill index_fill scatter"
_MASKED = "masked_fill masked_select masked_scatter"
_BLOCK = 1024


def _on_indices(convert: Callable[[Array], Array]) -> Kernel:
    def kernel(site: Site) -> Outputs:
        named = {k: x for k, x in site.wide.items() if k in ("index", "indices")}
        changed = map_leaves(named, np.ndarray, lambda _, x: x if x.dtype == BOOL else convert(x))
        return site.evaluate(**changed)

    return kernel


def _in_bits(index: Array, bits: int) -> Array:
    return np.asarray(np.fmod(index, 2**bits))


def _on_writes(pick: Callable[[Array], Any]) -> Kernel:
    """`pick(places)` gives the writes that are made."""

    def kernel(site: Site) -> Any:
        recipe = site.question.problem.returned
        return chosen(recipe, pick(listed(recipe)[0]))

    return kernel


def _last_of_each(places: Array) -> Any:
    return len(places) - 1 - np.unique(places[::-1], return_index=True)[1]


def _losing_races(site: Site, reduces: Callable[[Sum | Writes], bool]) -> Any:
    only_if(reduces(site.question.problem.returned))
    return _on_writes(_last_of_each)(site)


def _combined_by(combine: np.ufunc) -> Callable[[Sum | Writes], bool]:
    return lambda recipe: isinstance(recipe, Writes) and recipe.combine is combine


def _overwritten(site: Site) -> Writes:
    writes = site.question.problem.returned
    only_if(isinstance(writes, Writes) and writes.combine is None)
    assert isinstance(writes, Writes)
    return writes


def _duplicates_added(site: Site) -> Any:
    """As a product with a one-hot matrix does."""
    writes = _overwritten(site)
    cleared = replace(writes, values=np.zeros_like(writes.values)).value()
    return replace(writes, base=cleared, combine=np.add)


def _blended(site: Site) -> Any:
    """`input * (1 - mask) + value * mask`, as far as the input goes."""
    writes = _overwritten(site)
    return replace(writes, values=writes.values + 0 * writes.base.reshape(-1)[writes.places])


def _torn(site: Site) -> Any:
    """The real part of the last value for a place, and the imaginary part of the first."""
    writes = _overwritten(site)
    result = writes.value()
    result.imag = chosen(writes, slice(None, None, -1)).value().imag
    return result


def _without_input(site: Site) -> Outputs:
    return site.evaluate(input=np.zeros_like(site.wide["input"]))


def _source_as_packed(site: Site) -> Outputs:
    """`src` is read with the strides of `index`, which may be smaller."""
    index, source = site.wide["index"], site.wide["src"]
    only_if(source is not None)
    return site.evaluate(src=source.reshape(-1)[: index.size].reshape(index.shape))


def _value_through_float64(site: Site) -> Any:
    value = site.wide["value"]
    only_if(isinstance(value, int))
    try:
        return site.evaluate(value=float(value))
    except INVALID_CALL as error:
        return refusal(error)


def _infinity_clamped(site: Site) -> Outputs:
    only_if(isinstance(site.wide["value"], float) and site.wide["value"] == -np.inf)
    return site.evaluate(value=-site.question.problem.format.largest)


def _started_from(site: Site, start: Callable[[Site], float]) -> Any:
    only_if(site.wide["reduce"] == "amax" and not site.wide["include_self"])
    writes = site.question.problem.returned
    return relisted(writes, writes.places, np.maximum(writes.values, start(site)))


def _skipping_nan(site: Site) -> Any:
    writes = site.question.problem.returned
    only_if(site.wide["reduce"] in ("amax", "amin"))
    return replace(writes, combine=np.fmax if writes.combine is np.maximum else np.fmin)


def _cleared_by_product(site: Site) -> Any:
    only_if(not site.wide["include_self"])
    return site.question.problem.exact + 0 * np.where(
        np.isnan(site.wide["input"]), site.wide["input"], 0
    )


def _untouched_cleared(site: Site) -> Outputs:
    only_if(not site.wide["include_self"])
    return _without_input(site)


def _mean(site: Site) -> Sum:
    only_if(site.wide["reduce"] == "mean")
    mean: Sum = site.question.problem.returned
    return mean


def _miscounted(site: Site) -> Any:
    only_if(site.wide["include_self"])
    mean = _mean(site)
    return replace(mean, divisor=np.maximum(np.asarray(mean.divisor) - 1, 1))


def _mean_truncated(site: Site) -> Any:
    mean = _mean(site)
    total = mean.form(*mean.factors)
    return mean.value() + ((total < 0) & (total % mean.divisor != 0))


def _mask_repeated_flat(site: Site) -> Outputs:
    input, mask = site.wide["input"], site.wide["mask"]
    only_if(mask.size)
    return site.evaluate(mask=np.resize(mask, np.broadcast_shapes(input.shape, mask.shape)))


def _mask_cut(site: Site, length: int) -> Outputs:
    _, mask = np.broadcast_arrays(site.wide["input"], site.wide["mask"])
    only_if(mask.size > length)
    return site.evaluate(mask=mask & (np.arange(mask.size).reshape(mask.shape) < length))


def _source_by_position(site: Site) -> Any:
    source = site.wide["source"]
    only_if(source.size)
    return np.where(site.wide["mask"], np.resize(source, site.right[0].shape), site.wide["input"])


def _scan_restarted(site: Site) -> Any:
    """The count of selected elements starts again in each block."""
    input, mask = np.broadcast_arrays(site.wide["input"], site.wide["mask"])
    places = np.flatnonzero(mask)
    ranks = np.arange(len(places)) - np.searchsorted(places, places // _BLOCK * _BLOCK)
    if site.name == "masked_scatter":
        return Writes(input, places, site.wide["source"].reshape(-1)[ranks])
    return Writes(np.zeros(len(places), input.dtype), ranks, input.reshape(-1)[places])


def _by_columns(site: Site) -> Any:
    if site.name == "nonzero":
        only_if(not site.wide["as_tuple"])
        return np.argwhere(site.wide["input"].T)[:, ::-1]
    input, mask = np.broadcast_arrays(site.wide["input"], site.wide["mask"])
    return input.T[mask.T]


def _tested_by(test: Callable[[Array], Any]) -> Kernel:
    return lambda site: site.evaluate(input=np.asarray(test(site.wide["input"])))


def _bins_cut(site: Site) -> Any:
    only_if(site.wide["minlength"])
    return site.right[0][: site.wide["minlength"]]


def _held_in(site: Site, dtype: type) -> Any:
    only_if(site.right[0].dtype == INT64)
    return tuple(output.astype(dtype) for output in site.right)


def _range(length: int) -> Callable[[Frame], Array]:
    return lambda frame: np.arange(length)


def _nan(frame: Frame) -> Any:
    return frame.rows * frame.rows.dtype.type(np.nan)


def _scalar(value: complex) -> tuple[Witness, ...]:
    return given(value=value) + given(src=None, value=value)


def _reducing(reduce: str, values: Witness = shown.PLAIN, **arguments: Any) -> tuple[Witness, ...]:
    return (replace(values, arguments={"reduce": reduce, **arguments}, tame=False),)


_LENGTH = 2**16 + 9
_FAR = (Witness(shape=(1, _LENGTH)), Witness(shape=(_LENGTH, 1)))
_ONTO_ZEROS = Witness([1], [0])
_SUMMED = tuple(
    replace(witness, arguments=arguments, tame=False)
    for arguments in ({}, {"reduce": "add"}, {"accumulate": True})
    for witness in (*GENERAL, Witness([1, 0], [0]), Witness([1, 1, 0], [0]))
)
_COLUMN = given(mask=lambda frame: np.arange(5)[:, None] % 2 == 0)
_FROM_END = (
    *given(index=lambda frame: np.array([-2]), source=lambda frame: frame.filled(1)),
    *given(index=lambda frame: np.array([-2])),
    *given(indices=lambda frame: np.full((5, 1), -2), dim=1),
    *given(indices=lambda frame: [np.full(5, -2)], values=lambda frame: frame.rows),
)

_ADDRESSES = (
    *(
        Fault(
            f"{bits}-bit indices",
            _on_indices(partial(_in_bits, bits=bits)),
            *(f"{_INDEXED} {OVERWRITING}", ALL, _FAR),
        )
        for bits in (8, 16)
    ),
    Fault(
        "negative indices clamped",
        _on_indices(lambda index: np.maximum(index, 0)),
        *("take take_along_dim put index_put index_fill", ALL, _FROM_END),
    ),
    Fault(
        "`src` read with the index's strides",
        _source_as_packed,
        *("scatter_add scatter scatter_reduce", ALL, given(src=lambda frame: frame.filled(7, 13))),
    ),
)

_WRITES = (
    Fault(
        "last write lost",
        _on_writes(lambda places: places != places[-1:].sum()),
        *(f"{ADDING} {OVERWRITING} {_FILLING}", ALL, (*GENERAL, _ONTO_ZEROS)),
    ),
    Fault(
        "writes past 2^16 lost",
        _on_writes(lambda places: slice(2**16)),
        f"{ADDING} {OVERWRITING} {_FILLING}",
        witnesses=(replace(_ONTO_ZEROS, shape=(2, 2**17)),),
    ),
    Fault(
        "duplicate indices overwrite",
        partial(_losing_races, reduces=lambda recipe: isinstance(recipe, Sum)),
        *(ADDING, ALL, _SUMMED),
    ),
    Fault(
        "one factor of several",
        partial(_losing_races, reduces=_combined_by(np.multiply)),
        *("scatter scatter_reduce", ALL, _reducing("multiply") + _reducing("prod")),
    ),
    Fault(
        "the last value for the largest",
        partial(_losing_races, reduces=_combined_by(np.maximum)),
        *("scatter_reduce", REALS, _reducing("amax") + _reducing("amax", Witness([1, 0], [0]))),
    ),
    Fault("duplicates added", _duplicates_added, f"{OVERWRITING} index_fill", NUMBERS),
    Fault("parts of different values", _torn, OVERWRITING, COMPLEXES),
    Fault(
        "blended by multiplication",
        _blended,
        *(f"{OVERWRITING} {_FILLING}", INEXACT, (Witness([np.nan], [1]), Witness([1], [np.nan]))),
    ),
    Fault("input not added", _without_input, "scatter_add scatter_reduce index_add"),
    Fault("input not copied", _without_input, f"{OVERWRITING} {_FILLING} masked_scatter"),
    Fault(
        "`alpha` scales input too",
        lambda site: site.evaluate(input=site.wide["input"] * site.wide["alpha"]),
        *("index_add", NUMBERS, given(alpha=3)),
    ),
    Fault(
        "number rounded to float32",
        coefficients_in_float32,
        *(f"{_FILLING} index_add", (FLOAT64, COMPLEX128), TENTHS + _scalar(0.1)),
    ),
    Fault("value through float64", _value_through_float64, _FILLING, (INT64,), _scalar(2**53 + 1)),
    Fault("infinite value clamped", _infinity_clamped, _FILLING, FLOATS, _scalar(-np.inf)),
)

_REDUCTIONS = tuple(
    Fault(name, kernel, "scatter_reduce", dtypes, witnesses)
    for name, kernel, dtypes, witnesses in (
        (
            "maximum started from 0",
            partial(_started_from, start=lambda site: 0),
            (*INTEGERS[1:], *FLOATS),
            _reducing("amax", shown.NEGATIVE, include_self=False),
        ),
        (
            "maximum started from the lowest finite number",
            partial(_started_from, start=lambda site: -site.question.problem.format.largest),
            FLOATS,
            _reducing("amax", shown.LEAST, include_self=False),
        ),
        ("NaN loses a comparison", _skipping_nan, FLOATS, _reducing("amin", shown.NANS[0])),
        (
            "input cleared by multiplication",
            _cleared_by_product,
            INEXACT,
            given(input=_nan, include_self=False),
        ),
        ("untouched input cleared", _untouched_cleared, ALL, given(include_self=False)),
        ("input not counted in a mean", _miscounted, NUMBERS, _reducing("mean")),
        ("mean truncated", _mean_truncated, INTEGERS[1:], _reducing("mean", shown.NEGATIVE)),
    )
)

_MASKS = (
    Fault("mask broadcast by `i % size`", _mask_repeated_flat, _MASKED, ALL, _COLUMN),
    Fault("mask read up to 2^16", partial(_mask_cut, length=2**16), _MASKED, ALL, _FAR),
    Fault("source read at the mask's places", _source_by_position, "masked_scatter"),
    Fault(
        f"count lost between blocks of {_BLOCK:,}",
        _scan_restarted,
        *("masked_select masked_scatter", ALL, _FAR),
    ),
    Fault("in column-major order", _by_columns, "masked_select nonzero"),
    Fault("positive for nonzero", _tested_by(lambda x: x > 0), "nonzero", REAL_NUMBERS),
    Fault("real part alone", _tested_by(np.real), "nonzero", COMPLEXES, (Witness([1j, 1]),)),
    Fault(
        "-0 is not zero",
        _tested_by(lambda x: (x != 0) | np.signbit(x)),
        *("nonzero", FLOATS, (Witness([-0.0, 1]),)),
    ),
    Fault(
        "cast to an integer first",
        _tested_by(lambda x: ~(np.abs(x) < 1)),
        *("nonzero", FLOATS, (Witness([0.5, 1]),)),
    ),
    Fault(
        "low 32 bits alone",
        _tested_by(lambda x: x.astype(np.int32)),
        *("nonzero", (INT64,), (Witness([2**32, 1]),)),
    ),
)

_COUNTS = (
    Fault(
        "results held in uint16",
        partial(_held_in, dtype=np.uint16),
        *("nonzero bincount", ALL, (Witness([1], shape=(1, _LENGTH)),)),
    ),
    Fault(
        "16-bit bins",
        lambda site: site.evaluate(input=site.wide["input"].astype(INT64) % 2**16),
        "bincount",
        (*INTEGERS[3:], *FLOATS),
        (Witness(shape=(1, _LENGTH), arguments={"input": _range(_LENGTH)}),),
    ),
    Fault("`minlength` is the length", _bins_cut, "bincount", ALL, given(minlength=2)),
)

FAULTS = (*_ADDRESSES, *_WRITES, *_REDUCTIONS, *_MASKS, *_COUNTS)
