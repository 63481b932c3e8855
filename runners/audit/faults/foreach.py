"""Slips in walking a list of tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opmatrix.opdb.dtypes import Array, Shape
from opmatrix.runners.audit.mutants import Fault, Outputs, Site
from opmatrix.runners.audit.witnesses import Witness

_LAUNCH, _CHUNK, _VECTOR = 110, 2**16, 4


def _fault(name: str, change: Callable[[int, Outputs], Any], shapes: Sequence[Shape]) -> Fault:
    """`change(place, right)` gives the result for one member, and `shapes` show that."""

    def kernel(site: Site) -> Outputs:
        return tuple(change(place, site.right) for place in range(len(site.right)))

    members = {"self": lambda frame: [np.resize(frame.rows, shape) for shape in shapes]}
    witnesses = (Witness(arguments=members), Witness([1, 0], arguments=members))
    return Fault(name, kernel, "family:foreach", witnesses=witnesses)


def _written(result: Array, count: int) -> Array:
    result = result.copy()
    result.reshape(-1)[count:] = 0
    return result


def _unless(skipped: Callable[[int, Outputs], Any]) -> Callable[[int, Outputs], Array]:
    return lambda place, right: _written(right[place], 0) if skipped(place, right) else right[place]


def _from_member_before(place: int, right: Outputs) -> Array:
    return right[place - 1] if right[place - 1].shape == right[place].shape else right[place]


def _whole_vectors(place: int, right: Outputs) -> Array:
    size = right[place].size
    return _written(right[place], size - size % _VECTOR if place else size)


FAULTS = (
    _fault("last member not written", _unless(lambda k, right: k == len(right) - 1), [(11,)] * 2),
    _fault("one launch alone", _unless(lambda k, right: k >= _LAUNCH), [(5,)] * (_LAUNCH + 1)),
    _fault(
        "ends at an empty member",
        _unless(lambda k, right: not all(x.size for x in right[:k])),
        [(0,), (11,)],
    ),
    _fault("first chunk alone", lambda k, right: _written(right[k], _CHUNK), [(_CHUNK + 11,)]),
    _fault(
        "size of the first member for all",
        lambda k, right: _written(right[k], right[0].size),
        [(1,), (11,)],
    ),
    _fault("tail of a later member not written", _whole_vectors, [(4,), (7,)]),
    _fault("members flattened", lambda k, right: right[k].reshape(-1), [(2, 3)]),
    Fault(
        "result of the member before",
        lambda site: tuple(_from_member_before(k, site.right) for k in range(len(site.right))),
        "family:foreach",
        witnesses=(Witness(arguments={"self": lambda f: [f.rows, f.filled(*f.rows.shape)]}),),
    ),
)
