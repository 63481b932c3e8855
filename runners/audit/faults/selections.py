"""Faults in minima, tests of truth, order statistics and searches."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import ALL, COMPLEXES, FLOATS, INTEGERS, NUMBERS, Array, is_inexact
from opmatrix.opdb.formats import format_of
from opmatrix.runners.audit.alternatives.common import last_ties_first
from opmatrix.runners.audit.faults.reductions import SKIPPED, Places, lowest_of
from opmatrix.runners.audit.mutants import Fault, Kernel, Outputs, Site, on_operands, only_if
from opmatrix.runners.audit.summation import by_rows, on_rows
from opmatrix.runners.audit.witnesses import NANS, NEGATIVE, TIES, Witness, along, given, lone

_MINIMA = "amin argmin min cummin"
_TRUTHS = "all any count_nonzero"
_MEDIANS = "median nanmedian"
_QUANTILES = "quantile nanquantile"
_ONLY_INDICES = ("argmin", "argsort", "count_nonzero", "searchsorted")
_PAST_16_BITS = 2**16 + 3


def _highest_of(rows: Array) -> Any:
    return np.inf if is_inexact(rows.dtype) else ~rows.dtype.type(lowest_of(rows))


def _two_values(place: int, length: int) -> list[float]:
    """The greater is the median and the mode by the one at `place`."""
    row: list[float] = [2, 5] * (length // 2)
    return [*row[:place], 5, *row[place:]]


# By operators: what an element counts as when it is skipped, and a row in which that shows.
_UNSEEN: dict[str, tuple[Callable[[Array], Any], Callable[[int, int], list[float]]]] = {
    "max cummax logcumsumexp": (lowest_of, partial(lone, 41, rest=0)),
    _MINIMA: (_highest_of, partial(lone, 0, rest=41)),
    "all prod cumprod": (lambda rows: 1, partial(lone, 0)),
    "any count_nonzero": (lambda rows: 0, partial(lone, 1, rest=0)),
    f"{_MEDIANS} {_QUANTILES} kthvalue mode msort argsort": (lowest_of, _two_values),
}


def _skipping(rows: Array, site: Site, places: Places, least: int, stand_in: Any) -> Outputs:
    only_if(rows.shape[-1] >= least)
    rows = rows.copy()
    rows[:, places(rows.shape[-1])] = stand_in(rows)
    return on_rows(rows, site)


def _dropped() -> Iterator[Fault]:
    for name, (places, least) in SKIPPED.items():
        length = (least + 9) | 1
        for ops, (stand_in, row) in _UNSEEN.items():
            kernel = by_rows(partial(_skipping, places=places, least=least, stand_in=stand_in))
            witness = along(row(places(length).start, length))
            yield Fault(f"{name} dropped", kernel, ops, ALL, (witness,))


def _on_changed(change: Callable[[Array, Site], Any]) -> Kernel:
    return by_rows(lambda rows, site: on_rows(np.asarray(change(rows, site), rows.dtype), site))


def _nan_as(stand_in: float) -> Kernel:
    return _on_changed(lambda rows, site: np.where(np.isnan(rows), stand_in, rows))


def _last_tie(rows: Array, site: Site, least: int = 1) -> Outputs:
    only_if(rows.shape[-1] >= least)
    return last_ties_first(rows, site)


def _short_indices(site: Site, dtype: type) -> Outputs:
    only_if(len(site.right) > 1 or site.name in _ONLY_INDICES)
    return *site.right[:-1], site.right[-1].astype(dtype)


def _wrong_indices(site: Site, change: Callable[[Array], Any]) -> Outputs:
    only_if(len(site.right) > 1)
    return site.right[0], change(site.right[1])


def _at_rank(rows: Array, site: Site, rank: Callable[[int, Site], int]) -> Outputs:
    """The element of that rank in each row, with NaN counted and last."""
    only_if(site.name != "median" or not np.isnan(rows).any())
    indices = np.argsort(rows, stable=True)[:, [rank(rows.shape[-1], site) % rows.shape[-1]]]
    return np.take_along_axis(rows, indices, -1), indices


def _middles_averaged(rows: Array, site: Site) -> Outputs:
    only_if(not np.isnan(rows).any())
    return np.median(rows, -1), on_rows(rows, site)[1]


def _ranked(rank: Callable[[int, Site], int]) -> Kernel:
    return by_rows(partial(_at_rank, rank=rank))


def _as_nanmedian(rows: Array, site: Site) -> Outputs:
    order, middle = np.argsort(rows, stable=True), ((~np.isnan(rows)).sum(-1) - 1) // 2
    indices = np.take_along_axis(order, middle[:, None], -1)
    return np.take_along_axis(rows, indices, -1), indices


def _longest_run(rows: Array, site: Site, sort: bool) -> Outputs:
    """Without sorting first, or else without a look at the last run."""
    order = np.argsort(rows if sort else np.zeros(rows.shape), stable=True)
    ordered, places = np.take_along_axis(rows, order, -1), np.arange(rows.shape[-1])
    runs = places - np.maximum.accumulate((ordered != np.roll(ordered, 1, -1)) * places, -1)
    runs = np.where(sort & (ordered == ordered[:, -1:]), -1, runs)
    indices = np.take_along_axis(order, runs.argmax(-1)[:, None], -1)
    return np.take_along_axis(rows, indices, -1), indices


def _at_other_q(rows: Array, site: Site, moved: Callable[[Array, int], Any]) -> Outputs:
    only_if(rows.shape[-1] > 1)
    q = moved(np.asarray(site.wide["q"], rows.dtype), rows.shape[-1])
    return on_rows(rows, site, q=np.clip(q, 0, 1))


def _halves_upward(rows: Array, site: Site) -> Outputs:
    only_if(site.wide["interpolation"] == "nearest")
    return _at_other_q(rows, site, lambda q, n: q + 1e-6 / n)


def _searching(site: Site, **changes: Callable[[Array], Array]) -> Outputs:
    only_if(all(site.wide[name] is not None and site.wide[name].size for name in changes))
    return site.evaluate(**{name: change(site.wide[name]) for name, change in changes.items()})


def _first_row(rows: Array) -> Array:
    return np.broadcast_to(rows[(0,) * (rows.ndim - 1)], rows.shape)


def _never_past_the_end(site: Site) -> Array:
    return np.asarray(np.minimum(site.right[0], site.wide["sorted_sequence"].shape[-1] - 1))


_STEPS = Witness(lambda dtype: [np.iinfo(dtype).min, 1, 2])
_LATE = (
    along(lone(0, -1, _PAST_16_BITS, 41)),
    along(lone(41, -1, _PAST_16_BITS, 0)),
    along([1, 9] * (_PAST_16_BITS // 2) + [4]),
    along([2] * _PAST_16_BITS + [5] * (_PAST_16_BITS + 1)),
)
_EVEN = (Witness(shape=(2, 6)),)
_INDEXED = "cummax cummin kthvalue median nanmedian mode"

_EXTREMES = (
    Fault("minimum started from 0", _on_changed(lambda rows, site: np.minimum(rows, 0)), _MINIMA),
    Fault(
        "minimum started from the largest finite number",
        _on_changed(lambda rows, site: np.minimum(rows, format_of(site.dtype).largest)),
        *("amin min cummin", FLOATS, (Witness([np.inf]),)),
    ),
    Fault(
        "minimum by negation",
        _on_changed(lambda rows, site: np.where(rows == lowest_of(rows), _highest_of(rows), rows)),
        *(_MINIMA, INTEGERS, (_STEPS,)),
    ),
    Fault("NaN is passed over", _nan_as(np.inf), _MINIMA, FLOATS, NANS),
    Fault(
        "NaN is the least",
        _nan_as(-np.inf),
        *(f"max cummax argsort msort kthvalue {_MEDIANS} {_QUANTILES}", FLOATS, NANS),
    ),
    Fault("last of equal elements", by_rows(_last_tie), "argmin max min", ALL, (TIES,)),
    Fault(
        "last of equal elements, in long rows",
        by_rows(partial(_last_tie, least=1025)),
        *("argmin max min", ALL, (replace(TIES, shape=(2, 1100)),)),
    ),
    *(
        Fault(
            f"indices held in {dtype.__name__}",
            partial(_short_indices, dtype=dtype),
            *(f"max min {_INDEXED} {' '.join(_ONLY_INDICES)}", ALL, _LATE),
        )
        for dtype in (np.int16, np.uint16)
    ),
    Fault(
        "indices counted within a block",
        partial(_wrong_indices, change=lambda indices: indices % 256),
        *(f"max min {_INDEXED}", ALL, _LATE),
    ),
    Fault("indices not written", partial(_wrong_indices, change=np.zeros_like), _INDEXED),
)

_TESTS = (
    Fault(
        "only positive numbers are true",
        on_operands(lambda x, site: np.maximum(x, 0)),
        *(_TRUTHS, NUMBERS, (NEGATIVE,)),
    ),
    Fault(
        "fractions are false",
        on_operands(lambda x, site: np.trunc(x)),
        *(_TRUTHS, (*FLOATS, *COMPLEXES), (Witness([0.5]),)),
    ),
    Fault(
        "only the low byte is tested",
        on_operands(lambda x, site: x.astype(np.uint8).astype(x.dtype)),
        *(_TRUTHS, INTEGERS[2:], (Witness([256]),)),
    ),
    Fault(
        "only the real part is tested",
        _on_changed(lambda rows, site: rows.real),
        *(_TRUTHS, COMPLEXES, (Witness([1j]),)),
    ),
    Fault(
        "minus zero is true",
        on_operands(lambda x, site: np.where((x == 0) & np.signbit(x), 1, x)),
        *(_TRUTHS, FLOATS, (Witness([-0.0]),)),
    ),
    Fault(
        "elements added before the test",
        by_rows(lambda rows, site: rows.sum(-1, rows.dtype) != 0),
        *("any", NUMBERS, (along([1, -1]),)),
    ),
    Fault(
        "count held in the dtype",
        lambda site: site.right[0].astype(site.dtype).astype(np.int64),
        *("count_nonzero", (*INTEGERS[:3], *FLOATS[:2]), _LATE),
    ),
)

_RANKS = (
    Fault("upper median", _ranked(lambda n, site: n // 2), _MEDIANS, ALL, _EVEN),
    Fault("mean of the two middles", by_rows(_middles_averaged), _MEDIANS, FLOATS, _EVEN),
    Fault("NaN is counted", _nan_as(np.inf), "nanmedian nanquantile", FLOATS, NANS),
    Fault("NaN is sorted last", _nan_as(np.inf), "median quantile", FLOATS, NANS),
    Fault("NaN is left out", by_rows(_as_nanmedian), "median", FLOATS, NANS),
    Fault("k counted from 0", _ranked(lambda n, site: site.wide["k"]), "kthvalue"),
    Fault("k-th largest", _ranked(lambda n, site: -site.wide["k"]), "kthvalue", ALL, _EVEN),
    Fault(
        "longest run, unsorted",
        by_rows(partial(_longest_run, sort=False)),
        *("mode", ALL, (along([0, 1, 0, 1, 1, 0, 1, 0, 1, 0, 0, 0, 1, 1]),)),
    ),
    Fault(
        "last run not counted",
        by_rows(partial(_longest_run, sort=True)),
        *("mode", ALL, (along([0, 1, 1]),)),
    ),
    Fault(
        "rank of q n",
        by_rows(partial(_at_other_q, moved=lambda q, n: q * n / (n - 1))),
        _QUANTILES,
    ),
    Fault(
        "q rounded to float32",
        by_rows(partial(_at_other_q, moved=lambda q, n: q.astype(np.float32))),
        *(_QUANTILES, FLOATS[3:], given(q=0.3)),
    ),
    Fault(
        "halves rounded up",
        by_rows(_halves_upward),
        *(_QUANTILES, FLOATS, given(q=0.25, interpolation="nearest")),
    ),
)

_SEARCHES = (
    Fault("never past the end", _never_past_the_end, "searchsorted", ALL, given(right=True)),
    Fault("one row for all", partial(_searching, sorted_sequence=_first_row), "searchsorted"),
    Fault(
        "sorter inverted",
        partial(_searching, sorter=np.argsort),
        *("searchsorted", ALL),
        given(sorted_sequence=lambda f: f.rows, sorter=lambda f: np.argsort(f.rows)),
    ),
    Fault(
        "one step too few in long rows",
        lambda site: site.right[0] & (-2 if site.wide["sorted_sequence"].shape[-1] > 1024 else -1),
        *("searchsorted", ALL, (along(lone(0, 0, 1100)),)),
    ),
)

FAULTS = (*_dropped(), *_EXTREMES, *_TESTS, *_RANKS, *_SEARCHES)
