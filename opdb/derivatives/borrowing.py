"""The cases that a differenced operator borrows from its `values`."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from opmatrix.opdb.checks.deriving import representatives
from opmatrix.opdb.drafts import Draft, Tensor, deep
from opmatrix.opdb.dtypes import FLOAT32, DType, is_complex
from opmatrix.opdb.operator import Operator

_MOST_WAYS = 48
_LONGER = 4  # times the usual size, to pass the width of a kernel's vectors and tiles
_ENOUGH = 60  # elements
_BLOCK = 32  # rows


def borrowed(op: Operator, dtype: DType, largest: int, variety: int) -> Iterator[Draft]:
    ways = list(covering(representatives(op, dtype, largest), variety))
    spare = [draft for draft in ways if not draft.quick]
    yield from (draft for draft in ways if draft.quick)
    yield from spare[:: len(spare) // _MOST_WAYS + 1]
    longer = [x for x in op.generators["values"](dtype) if 0 < x.size <= _LONGER * largest]
    ordinary = [x for x in longer if next(iter(x.tensors.values())).fill == "ordinary"] or longer
    for place, draft in enumerate(sorted(ordinary, key=_length, reverse=True)[:3]):
        yield replace(draft, quick=not place and variety > 1 and dtype == FLOAT32)
    # The gradient of a weight is a sum over rows, which kernels split into blocks.
    tallest = max(ordinary, key=_height, default=None)
    if tallest and len(tallest.tensors) > 1 and _rows(tallest) > _BLOCK:
        yield replace(tallest, quick=variety > 2 and not is_complex(dtype))


def _rows(draft: Draft) -> int:
    return math.prod(next(iter(draft.tensors.values())).shape[:-1])


def _height(draft: Draft) -> tuple[bool, int, int, int]:
    return _rows(draft) > _BLOCK, len(draft.tensors), min(_rows(draft), 2 * _BLOCK + 1), -draft.size


def _length(draft: Draft) -> tuple[int, int]:
    """Past a vector's width, a longer row shows no more than a second one does."""
    return min(max(next(iter(draft.tensors.values())).shape, default=0), 64), -draft.size


def covering(drafts: Iterable[Draft], variety: int) -> Iterator[Draft]:
    """The drafts, of which those are quick, and come first, that try something new.

    That is each mode, the first `variety` values of each other argument and, at the greatest
    variety, each argument in each mode. Drafts too small to show a wrong term are tried last.
    """
    spare = sorted(drafts, key=lambda draft: -min(draft.size, _ENOUGH))
    modes = {name for draft in spare for name, x in draft.arguments.items() if _is_mode(name, x)}
    seen: defaultdict[Any, set[str]] = defaultdict(set)

    def alone(draft: Draft) -> dict[Any, str]:
        return {k: repr(_outline(draft.arguments.get(k))) for k in {*modes, *draft.arguments}}

    def paired(draft: Draft) -> dict[Any, str]:
        return {(k, mode): alone(draft)[mode] for k in draft.arguments for mode in modes}

    for features in (alone, paired)[: 1 + (variety > 2)]:
        chosen = []
        for draft in spare:
            found = features(draft)
            if any(
                x not in seen[k] and (len(seen[k]) < variety or k in modes or features is paired)
                for k, x in found.items()
            ):
                chosen.append(draft)
                for key, outline in (alone(draft) | paired(draft)).items():
                    seen[key].add(outline)
        spare = [draft for draft in spare if draft not in chosen]
        yield from (replace(draft, quick=True) for draft in chosen)
    yield from deep(spare)


def _is_mode(name: str, value: Any) -> bool:
    """Whether each value of an argument has a kernel of its own."""
    return isinstance(value, str | bool) or name in ("p", "ord")


def _outline(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_outline, value))
    return f"rank {len(value.shape)}" if isinstance(value, Tensor) else value
