"""Reading and writing where a mask is true, and finding the elements that are not zero."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, full, quick, refilled
from opmatrix.opdb.dtypes import ALL, Array, DType, Shape, is_inexact
from opmatrix.opdb.families.addressing import converted, scalars
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.moving import moving
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.operator import Generator, Operator
from opmatrix.opdb.problem import Writes
from opmatrix.opdb.rules.base import EXACT, Rule
from opmatrix.opdb.rules.written import Written

_ALL_TRUE, _LARGE = "constant.10", (257, 259)
_COMMON: list[Shape] = [(), (0, 3), (SHORT,), (5, 7), _LARGE]
_RARE: list[Shape] = [(33, 35), (2, 3, 4, 3, 5), (3, 1, 4), (LONG,), (MEDIUM, 2)]
_RARE += [(size,) for size in (1, 8, 17, 32, 64, 129, 256, 1025)]
_SHAPES = [(shape, shape in _COMMON) for shape in _COMMON + _RARE]
_SAMPLES = [((2, 3, 5, 19), True), ((9, 9), False)]


def masked_fill(input: Array, mask: Array, value: complex | Array) -> Writes:
    input, mask = np.broadcast_arrays(input, mask)
    places = np.flatnonzero(mask)
    return Writes(input, places, np.broadcast_to(converted(value, input), places.shape))


def masked_select(input: Array, mask: Array) -> Array:
    input, mask = np.broadcast_arrays(input, mask)
    return np.asarray(input[mask])


def masked_scatter(input: Array, mask: Array, source: Array) -> Array:
    input, mask = np.broadcast_arrays(input, mask)
    count, result = np.count_nonzero(mask), input.copy()
    if source.size < count:
        raise ValueError("source has fewer elements than the mask selects")
    result[mask] = source.reshape(-1)[:count]
    return result


def nonzero(input: Array, *, as_tuple: bool = False) -> Array | tuple[Array, ...]:
    return np.nonzero(np.atleast_1d(input)) if as_tuple else np.argwhere(input)


def _masked(shape: Shape, mask: Tensor) -> Variant:
    return {"input": Tensor(shape), "mask": mask}


def _filled(shape: Shape, mask: Tensor) -> Variant:
    """As a bool, the value is true; in any other dtype, the input never holds it."""
    return {**_masked(shape, mask), "value": 25}


def _with_source(shape: Shape, mask: Tensor) -> Variant:
    both = np.broadcast_shapes(shape, mask.shape)
    return {**_masked(shape, mask), "source": Tensor(both[::-1])}


def _maskings(
    call: Callable[[Shape, Tensor], Variant], own: Generator, dtype: DType
) -> Iterator[Draft]:
    for shape, common in _SHAPES:
        yield Draft(call(shape, Tensor(shape)), common)
    for shape, fill in ((SHORT,), "zeros"), ((SHORT,), _ALL_TRUE), (_LARGE, _ALL_TRUE):
        yield quick(**call(shape, Tensor(shape, fill)))
    for fill in ("zeros", _ALL_TRUE):
        yield full(**call((), Tensor((), fill)))
        yield full(**call((5, 7), Tensor((), fill)))
    for length, start in ((SHORT, 0), (SHORT, 1), (MEDIUM, 2), (LONG, 0)):
        yield full(**call((length,), Tensor((length,), "spike", start=start)))
    yield quick(**call((7, 9, 9), Tensor((7, 1, 9))))
    yield quick(**call((9,), Tensor((4, 9))))
    for shape, mask in (((9, 9), (9,)), ((17, SHORT), (17, 1)), ((5, 1, 7), (6, 7))):
        yield full(**call(shape, Tensor(mask)))
    # Half the input is NaN, which a blend by multiplication lets through.
    yield refilled(quick(**call((SHORT,), Tensor((SHORT,)))), input="holes")
    yield from own(dtype)


def _values(dtype: DType) -> Iterator[Draft]:
    return (quick(**_masked((SHORT,), Tensor((SHORT,))), value=x) for x in scalars(dtype))


def _sources(dtype: DType) -> Iterator[Draft]:
    yield full(**_masked((5, 7), Tensor((5, 7))), source=Tensor((SHORT,), "holes"))
    yield full(**_masked((5, 7), Tensor((5, 7), "zeros")), source=Tensor((0,)))
    yield full(**_masked((SHORT,), Tensor((SHORT,), "spike")), source=Tensor((1,)))


def _searches(dtype: DType) -> Iterator[Draft]:
    for shape, common in _SHAPES:
        yield Draft({"input": Tensor(shape, "ties" if math.prod(shape) > 1 else "whole.1")}, common)
    yield quick(input=Tensor((SHORT,), "zeros"))
    yield quick(input=Tensor(_LARGE, "whole.1"))
    yield quick(input=Tensor((3, 4, 5), "ties"), as_tuple=True)
    for shape, fill in ((), "zeros"), ((), "whole.1"), ((SHORT,), "ties"), ((5, 0), "ties"):
        yield full(input=Tensor(shape, fill), as_tuple=True)
    yield full(input=Tensor((), "zeros"))
    yield full(input=Tensor((2, LONG), "sparse", axis=1))
    yield full(input=Tensor((LONG,), "whole.1"))
    if is_inexact(dtype):
        yield quick(input=Tensor((SHORT,), "fraction"))


def _operator(
    reference: Callable[..., Writes | Array],
    rule: Rule,
    call: Callable[[Shape, Tensor], Variant],
    own: Generator = lambda dtype: (),
) -> Operator:
    samples = [Draft(call(shape, Tensor(shape)), common) for shape, common in _SAMPLES]
    generators = moving(partial(_maskings, call, own), *samples)
    return Operator(reference.__name__, "index", reference, rule, ALL, generators)


_SEARCHES = moving(_searches, *(Draft({"input": Tensor(x, "ties")}, q) for x, q in _SAMPLES))

OPERATORS = (
    _operator(masked_fill, Written(), _filled, _values),
    _operator(masked_select, EXACT, _masked),
    _operator(masked_scatter, EXACT, _with_source, _sources),
    Operator("nonzero", "index", nonzero, EXACT, ALL, _SEARCHES),
)
