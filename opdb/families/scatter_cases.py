"""The cases of the operators that write at given indices."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, deep, full, laid_out, quick, refilled
from opmatrix.opdb.dtypes import BOOL, INT64, DType, Shape, is_complex, is_inexact
from opmatrix.opdb.families.addressing import (
    COMMON,
    SAMPLES,
    Access,
    accesses,
    flat_index,
    index_along,
    scalars,
)
from opmatrix.opdb.families.binary import coefficients
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.moving import moving
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Generator

Call = Callable[[Access], Variant]

_INT32 = np.dtype(np.int32)
_ONES = "constant.10"
_PLAIN, _NARROW, _CROWDED = COMMON[0], COMMON[2], COMMON[5]
_MANY: Access = ((MEDIUM,), 0, (LONG,))


def _elements(access: Access, spare: int = 0) -> Variant:
    shape, dim, index = access
    source = Tensor(tuple(size + spare for size in index))
    return {"input": Tensor(shape), "dim": dim, "index": index_along(access), "src": source}


def _slices(access: Access) -> Variant:
    shape, dim, index = access
    count, sizes = index and (index[dim],), list(shape)
    if shape:
        sizes[dim] = index[dim]
    indices, source = index_along((shape, dim, count)), Tensor(tuple(sizes))
    return {"input": Tensor(shape), "dim": dim, "index": indices, "source": source}


def _some_slices(access: Access) -> Variant:
    """Few enough that others are left. Only as a bool does the input ever hold the value."""
    shape, dim, index = access
    count = index and (min(index[dim], (shape[dim] + 1) // 2),)
    indices = index_along((shape, dim, count), "around")
    return {"input": Tensor(shape), "dim": dim, "index": indices, "value": 25}


def _leading(access: Access) -> Variant:
    """An index for each dimension up to `dim`, and whole slices of the rest."""
    shape, dim, index = access if access[0] else ((1,), 0, (1,))
    count, rank = index[dim], dim % len(shape) + 1
    indices = [Tensor((count,), f"around.{size}") for size in shape[:rank]]
    return {"input": Tensor(shape), "indices": indices, "values": Tensor((count, *shape[rank:]))}


def _flat(access: Access) -> Variant:
    return {"input": Tensor(access[0]), "index": flat_index(access), "source": Tensor(access[2])}


def _with(call: Call, **arguments: Any) -> Call:
    """The same call with other arguments. One that is None is left out."""
    return lambda access: {k: x for k, x in {**call(access), **arguments}.items() if x is not None}


def _everywhere(call: Call, fill: str = "ordinary") -> Iterator[Draft]:
    return (refilled(Draft(call(access), common), others=fill) for access, common in accesses())


def _briefly(call: Call) -> Iterator[Draft]:
    """For a variant that shares its addressing with one that is tried everywhere."""
    return (Draft(call(access), access == _PLAIN) for access in COMMON[:-1])


def _permuted(call: Call, length: int) -> Draft:
    """Indices that are all different invite shortcuts, and leave no write a stand-in."""
    draft = quick(**call(((length,), 0, (length,))))
    return refilled(draft, **dict.fromkeys(("index", "indices[0]"), "scrambled"))


def _overwrites(call: Call, dtype: DType) -> Iterator[Draft]:
    yield from _everywhere(call)
    yield _permuted(call, SHORT)
    yield from deep(_permuted(call, length) for length in (32, 1025))
    for length in (SHORT, LONG):  # each write shows, even in bool
        yield refilled(_permuted(call, length), input="zeros", others=_ONES)
    # Half the input is NaN, which a blend by multiplication lets through.
    yield refilled(quick(**call(_PLAIN)), input="holes")


def _collisions(call: Call) -> Iterator[Draft]:
    # A count that wraps to zero in a byte.
    yield refilled(quick(**call(((1,), 0, (256,)))), input="zeros", others=_ONES)
    yield _permuted(call, SHORT)
    yield refilled(quick(**call(((3,), 0, (MEDIUM,)))), others="whole.1")  # heavy contention


def _sums(call: Call) -> Iterator[Draft]:
    yield from _briefly(call)
    yield refilled(quick(**call(_CROWDED)), others="whole")
    yield refilled(full(**call(_MANY)), others="whole")
    yield from _collisions(call)


def _products(call: Call, dtype: DType) -> Iterator[Draft]:
    yield from _briefly(call)
    yield refilled(quick(**call(_CROWDED)), others="nonzero")
    if is_inexact(dtype) and not is_complex(dtype):
        yield refilled(full(**call(((3,), 0, (259,)))), others="near-one.1")


def _scatter_add(dtype: DType) -> Iterator[Draft]:
    for pair in zip(_everywhere(_elements), _everywhere(_elements, "whole"), strict=True):
        yield from pair
    yield quick(**_elements(_NARROW, spare=2))
    yield from _collisions(_elements)


def _scatter(dtype: DType) -> Iterator[Draft]:
    yield from _overwrites(_elements, dtype)
    yield refilled(quick(**_elements(_NARROW, spare=2)), src="holes")
    yield from _sums(_with(_elements, reduce="add"))
    yield from _products(_with(_elements, reduce="multiply"), dtype)
    yield from _briefly(_with(_elements, src=None, value=25))
    numbers = [x for x in scalars(dtype) if not isinstance(x, Tensor)]
    for value in numbers:
        yield quick(**_with(_elements, src=None, value=value)(_PLAIN))
    for reduce in ("add", "multiply"):
        yield quick(**_with(_elements, src=None, value=numbers[0], reduce=reduce)(_PLAIN))


def _has_reduction(dtype: DType, reduce: str) -> bool:
    lacking = ("amax", "amin") if is_complex(dtype) else ("mean",) if dtype == BOOL else ()
    return reduce not in lacking


_REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")


def _scatter_reduce(dtype: DType) -> Iterator[Draft]:
    for reduce in filter(partial(_has_reduction, dtype), _REDUCTIONS):
        call = _with(_elements, reduce=reduce)
        alone = _with(call, include_self=False)
        if reduce in ("sum", "mean"):
            yield from _sums(call) if reduce == "sum" else deep(_sums(call))
            # More terms than a byte can count, with a total that it holds.
            yield refilled(quick(**call(((1,), 0, (256,)))), input="whole", src="sparse")
        elif reduce == "prod":
            yield from _products(call, dtype)
        else:
            yield from _briefly(call)
            yield from deep([_permuted(call, SHORT), _permuted(call, LONG)])
            # A reduction that starts from zero, or from the largest finite number, shows on these.
            for fill in ("negative", "positive", "lowest", "sprinkled"):
                yield refilled(quick(**alone(_PLAIN)), src=fill)
        yield from _briefly(alone)
        yield full(**_with(partial(_elements, spare=2), reduce=reduce)(_NARROW))
        yield refilled(quick(**alone(_PLAIN)), input="holes")
    yield quick(**_elements(COMMON[6]), reduce="sum")
    yield quick(**_elements(_NARROW, spare=2), reduce="sum")
    yield full(**_elements(COMMON[7]), reduce="sum", include_self=False)


def _index_add(dtype: DType) -> Iterator[Draft]:
    yield from _everywhere(_slices)
    yield from _sums(_slices)
    yield refilled(full(**_slices(COMMON[7])), others="whole")
    for alpha in coefficients(dtype):
        yield quick(**_slices(_PLAIN), alpha=alpha)
        yield from (full(**_slices(access), alpha=alpha) for access in (_CROWDED, COMMON[3]))
    yield full(**_slices(((5, SHORT), 0, (9, SHORT))), alpha=2)
    yield full(**_with(_slices, index=Tensor((9,), "below.7", dtype=_INT32))(_PLAIN))


def _index_fill(dtype: DType) -> Iterator[Draft]:
    yield from _everywhere(_some_slices)
    for length in (SHORT, LONG):
        index = Tensor((length,), "scrambled")
        yield quick(input=Tensor((length + 9,), "zeros"), dim=0, index=index, value=25)
    yield refilled(quick(**_some_slices(_PLAIN)), input="holes")
    yield from (quick(**_with(_some_slices, value=value)(_PLAIN)) for value in scalars(dtype))


def _index_put(dtype: DType) -> Iterator[Draft]:
    yield from _overwrites(_leading, dtype)
    yield from _sums(_with(_leading, accumulate=True))
    rows, columns = Tensor((3, 1), "around.4"), Tensor((4,), "around.5")
    mask = partial(Tensor, dtype=BOOL)
    forms: list[tuple[bool, list[Tensor], Shape]] = [
        (True, [rows, columns], (3, 4, 6)),
        (True, [Tensor((3,), "around.4")], (5, 1)),
        (True, [mask((4, 5))], (6,)),
        (False, [mask((4, 5, 6))], ()),
        (False, [mask((4, 5), _ONES)], (20, 6)),
        (False, [mask((4,), "zeros")], (5, 6)),
        (False, [mask((4,), _ONES), columns], (4, 6)),
        (False, [rows, columns, Tensor((), "around.6")], ()),
        (False, [Tensor((), "around.4")], (5, 6)),
        (False, [replace(rows, dtype=_INT32), replace(columns, dtype=_INT32)], (4, 1)),
    ]
    for common, indices, shape in forms:
        arguments = {"input": Tensor((4, 5, 6)), "indices": indices, "values": Tensor(shape)}
        yield Draft(arguments, common)
        yield full(**arguments, accumulate=True)


def _put(dtype: DType) -> Iterator[Draft]:
    yield from _overwrites(_flat, dtype)
    yield from _sums(_with(_flat, accumulate=True))
    yield full(**_with(_flat, source=Tensor((3, 15)))(_PLAIN))


def _checks(values: Generator, call: Call, *variants: Variant) -> dict[Check, Generator]:
    """Each variant meets the extremes. The first also runs in every layout."""
    samples = [Draft(call(access), common) for access, common in SAMPLES]
    varied = [quick(**_with(call, **variant)(SAMPLES[0][0])) for variant in variants]
    extremes = moving(values, *samples, *varied)["extremes"]

    def offered(dtype: DType) -> Iterable[Draft]:
        return (x for x in extremes(dtype) if _has_reduction(dtype, x.arguments.get("reduce", "")))

    return moving(values, *samples, *deep(varied[:1])) | {"extremes": offered}


def _counted(dtype: DType, length: int, bins: int, fill: str = "ordinary") -> Variant:
    """An integer dtype is the input's. Any other is the weights'."""
    if is_inexact(dtype):
        input = Tensor((length,), f"below.{bins}", dtype=INT64)
        return {"input": input, "weights": Tensor((length,), fill)}
    return {"input": Tensor((length,), f"below.{min(bins, np.iinfo(dtype).max + 1)}")}


def _counts(dtype: DType) -> Iterator[Draft]:
    common = [(SHORT, 35), (259, 259), (MEDIUM, LONG), (LONG, 1), (LONG, MEDIUM)]
    rare = [(1, 1), (1, 9), (256, 1), (MEDIUM, 3), *((size, 17) for size in (8, 32, 129, 1025))]
    for (length, bins), fill in product(common + rare, ("ordinary", "whole")):
        yield Draft(_counted(dtype, length, bins, fill), (length, bins) in common)
    for make, minlength in (
        (quick, 41),
        (quick, 9),
        (full, 34),
        (full, 35),
        (full, 36),
        (full, LONG),
    ):
        yield make(**_counted(dtype, SHORT, 35), minlength=minlength)
    if not is_inexact(dtype):
        yield quick(**_counted(dtype, SHORT, 35), weights=Tensor((SHORT,)))
        yield quick(**_counted(dtype, 0, 1), minlength=3)
        yield full(**_counted(dtype, 0, 1))


def _extreme_counts(dtype: DType) -> Iterator[Draft]:
    fills = ["sprinkled", "binades", "huge"]
    for fill in [*fills, "subnormal", "sprinkled.4", "lone-nan"] if is_inexact(dtype) else fills:
        yield quick(**{**_counted(dtype, 259, 259), "weights": Tensor((259,), fill)})


SCATTER_ADD = _checks(_scatter_add, _elements)
SCATTER = _checks(_scatter, _elements, {"reduce": "add"}, {"reduce": "multiply"})
SCATTER_REDUCE = _checks(
    _scatter_reduce,
    _with(_elements, reduce="sum"),
    {"reduce": "prod", "include_self": False},
    *({"reduce": reduce} for reduce in _REDUCTIONS[1:]),
)
INDEX_ADD = _checks(_index_add, _slices, {"alpha": 2})
INDEX_COPY = _checks(partial(_overwrites, _slices), _slices)
INDEX_FILL = _checks(_index_fill, _some_slices)
INDEX_PUT = _checks(_index_put, _leading, {"accumulate": True})
PUT = _checks(_put, _flat, {"accumulate": True})
BINCOUNT: dict[Check, Generator] = {
    "values": _counts,
    "extremes": _extreme_counts,
    "layout": lambda dtype: laid_out(dtype, quick(**_counted(dtype, SHORT, 35))),
}
