"""Cases for operators that work along a dimension: reductions, scans, softmax, norms and sorts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from opmatrix.opdb.drafts import Draft, Tensor, deep, laid_out, refilled
from opmatrix.opdb.dtypes import FLOAT32, Array, DType, Shape, is_complex, is_inexact
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.sizes import BLOCK_EDGES, LONG, MEDIUM, SHORT, TILE_EDGES, VERY_LONG
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Generator

Dims = int | Sequence[int] | None
Rows = tuple[Shape, int]  # a shape, and the dimension to work along

BOX: Shape = (4, 5, 6)
_FEW: Rows = ((9, 17), 1)
_EVERY_PLACE: Rows = ((SHORT, SHORT), -1)
_COLUMNS: Rows = ((SHORT, SHORT), 0)
_BLOCKS: Rows = ((12, MEDIUM), 1)
_TALL: Rows = ((MEDIUM, 9), 0)
_VECTOR: Rows = ((MEDIUM,), 0)
_LONG: Rows = ((LONG,), 0)
_PAIRS: Rows = ((MEDIUM, 2), 1)


def axes(input: Array, dim: Dims) -> tuple[int, ...]:
    """NumPy's axes for PyTorch's `dim`, where none means all and a 0-d tensor has a dimension 0."""
    dims = [] if dim is None else list(dim) if isinstance(dim, Sequence) else [dim]
    if not input.ndim and set(dims) <= {0, -1}:
        return ()
    return tuple(dims or range(input.ndim))


def _by_dim(tensor: Tensor, dim: int) -> Iterable[Variant]:
    return [{"input": tensor, "dim": dim}]


@dataclass(frozen=True)
class Along:
    """`calls(tensor, dim)` gives the arguments of each call to make on one tensor.

    `own(dtype)` adds the `values` cases for the operator's other arguments. `variants` are tried
    on long rows too, which often have a kernel of their own.
    """

    own: Callable[[DType], Iterable[Draft]] = lambda dtype: ()
    calls: Callable[[Tensor, int], Iterable[Variant]] = _by_dim
    variants: Sequence[Variant] = ()

    @property
    def generators(self) -> dict[Check, Generator]:
        return {"values": self.values, "extremes": self.extremes, "layout": self.layout}

    def _drafts(
        self, places: Iterable[Rows], fills: str, quick: bool = True, starts: Iterable[int] = (0,)
    ) -> Iterator[Draft]:
        for (shape, dim), fill, start in product(places, fills.split(), starts):
            axis = dim % len(shape) if shape else None
            for arguments in self.calls(Tensor(shape, fill, axis, start), dim):
                yield Draft(arguments, quick)

    def values(self, dtype: DType) -> Iterator[Draft]:
        drafts, exact = self._drafts, "whole sparse spike"
        shapes: list[Rows] = [(BOX, 1), ((), 0), ((0, 3), 1), ((5, 1), 1), ((8, 256), 1)]
        yield from drafts(shapes, "ordinary")
        yield from drafts([_FEW], "ordinary negative ties positive")
        yield from drafts([_EVERY_PLACE, _COLUMNS], "ordinary spike twin-peaks negative")
        yield from drafts([_BLOCKS], f"ordinary positive twin-peaks negative rising.4 {exact}")
        yield from drafts([_TALL], "whole spike")
        yield from drafts([_LONG], "whole.1 sparse spike")
        yield from drafts([_PAIRS], "ordinary")
        if is_inexact(dtype):
            yield from drafts([_FEW], "ordinary.3 ordinary.-8 graded staggered.2")
        yield from self.own(dtype)
        for draft, variant in product(
            drafts([_BLOCKS, _TALL, ((12, 257), 1)], "ordinary sparse"), self.variants
        ):
            yield Draft({**draft.arguments, **variant}, draft.size == 12 * MEDIUM)

        yield from drafts([(BOX, 0), (BOX, -1), (BOX, -3), ((2, 3, 4, 3, 5), 2)], "ordinary", False)
        for length in (*TILE_EDGES, *BLOCK_EDGES):
            rows = length if length < SHORT else 12
            yield from drafts([((rows, length), 1)], f"ordinary negative twin-peaks {exact}", False)
        for length in (2, 16, 33, 128, 257, 1025):
            yield from drafts([((3, length, 35), 1)], f"ordinary twin-peaks {exact}", False)
        yield from drafts([_BLOCKS], "sparse spike twin-peaks", False, [12])
        yield from drafts([_TALL], "ordinary sparse twin-peaks negative falling.4", False)
        yield from drafts([_VECTOR, _LONG], "spike sparse twin-peaks", False, range(5))
        yield from drafts([_VECTOR, _LONG], "ordinary negative rising.4 falling.4", False)
        yield from drafts([((LONG, 3), 1)], "ordinary", dtype == FLOAT32)
        yield from drafts([((3, LONG), 0), ((2, 2**16), 1)], "ordinary whole.1", False)
        yield from drafts([((3, LONG), 1)], exact, False)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        drafts = self._drafts
        yield from drafts([_FEW, _EVERY_PLACE], "huge binades lowest offset offset.-50")
        yield from drafts([_PAIRS], "sprinkled huge binades")
        yield from drafts([_BLOCKS], "huge offset constant.10000")
        yield from drafts([_LONG], "constant.10")
        yield from drafts([_COLUMNS, _TALL], "huge offset lowest", False)
        if dtype.itemsize <= 4:
            yield from drafts([((VERY_LONG,), 0)], "whole.1 spike constant.1", False)
        if not is_inexact(dtype):
            return
        lone = "lone-nan" if is_complex(dtype) else "lone-nan lone-inf lone-minus-inf masked"
        scales = "subnormal small large zeros minus-zero ordinary.6 staggered.7 sprinkled.4"
        offsets = "offset.30 offset.50 offset.65 offset.80 constant.1 constant.0"
        yield from drafts([_EVERY_PLACE, _BLOCKS], lone)
        yield from drafts([_COLUMNS, _LONG], "lone-nan")
        yield from drafts([_VECTOR], "lone-nan", starts=range(3))
        yield from drafts([_FEW], f"{scales} {offsets} nan")
        yield from drafts([_BLOCKS], "offset.65 rising.8 staggered.7 constant.1")
        yield from drafts([_PAIRS], "subnormal large")
        yield from drafts([_LONG], "constant.0")

        yield from deep(refilled(draft, input="sprinkled.5") for draft in self.own(dtype))
        yield from drafts([_COLUMNS, _TALL, _FEW, _PAIRS], lone, False)
        yield from drafts([((17,), 0), _VECTOR, _LONG], lone, False, range(3))
        yield from drafts([_EVERY_PLACE, _COLUMNS, ((12, 257), 1)], f"{scales} {offsets}", False)
        yield from drafts([((12, 1025), 1), _BLOCKS], f"{lone} {offsets} ordinary.6 large", False)
        yield from drafts([_LONG], "constant.1 falling.8", False)

    def layout(self, dtype: DType) -> Iterator[Draft]:
        shape = (2, 3, 5, 19)
        yield from laid_out(
            dtype,
            *self._drafts([(shape, 3), (shape, 1)], "ordinary"),
            *self._drafts([(shape, 0), ((SHORT,), 0), _EVERY_PLACE, _COLUMNS], "ordinary", False),
            *self._drafts([((12, 1025), 1)], "spike", False),
        )


@dataclass(frozen=True)
class Lean(Along):
    """The same lengths with fewer fills on each, for the near twins of an operator with all.

    The cases are written for a maximum. `swaps` gives the fills that take the place of one there.
    """

    swaps: Mapping[str, str] = field(default_factory=dict)

    def _drafts(
        self, places: Iterable[Rows], fills: str, quick: bool = True, starts: Iterable[int] = (0,)
    ) -> Iterator[Draft]:
        swapped = " ".join(self.swaps.get(fill, fill) for fill in fills.split())
        return super()._drafts(places, swapped, quick, starts)

    def _own(self, dtype: DType) -> Iterator[Draft]:
        for draft in self.own(dtype):
            label, tensor = next(iter(draft.tensors.items()))
            for fill in self.swaps.get(tensor.fill, tensor.fill).split()[:1]:
                yield refilled(draft, **{label: fill})

    def values(self, dtype: DType) -> Iterator[Draft]:
        drafts, telling = self._drafts, "spike twin-peaks"
        shapes: list[Rows] = [(BOX, 1), ((), 0), ((0, 3), 1), ((5, 1), 1), ((8, 256), 1), _PAIRS]
        yield from drafts(shapes, "ordinary")
        yield from drafts([_FEW], "ordinary negative ties positive")
        yield from drafts([_EVERY_PLACE, _COLUMNS, _BLOCKS], f"ordinary negative {telling}")
        yield from drafts([_TALL, _LONG], "spike")
        yield from self._own(dtype)
        for draft, variant in product(drafts([_BLOCKS], "ordinary"), self.variants):
            yield Draft({**draft.arguments, **variant}, quick=True)

        yield from drafts([(BOX, 0), (BOX, -1), (BOX, -3), ((2, 3, 4, 3, 5), 2)], "ordinary", False)
        for length in (*TILE_EDGES, *BLOCK_EDGES):
            rows = length if length < SHORT else 12 if length < MEDIUM else 3
            fills = telling if length in TILE_EDGES else "spike"
            yield from drafts([((rows, length), 1)], fills, False)
        yield from drafts([((3, length, 35), 1) for length in (16, 33, 257)], telling, False)
        yield from drafts([_BLOCKS], "spike", False, [12])
        yield from drafts([_VECTOR], telling, False, range(5))
        yield from drafts([_TALL, _LONG], "twin-peaks", False)
        yield from drafts([_LONG], "spike", False, [1, 3])
        yield from drafts([((LONG, 2), 1)], "ordinary", dtype == FLOAT32)
        yield from drafts([((2, LONG), 0)], "ordinary", False)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        drafts = self._drafts
        yield from drafts([_FEW, _EVERY_PLACE], "huge binades lowest offset")
        yield from drafts([_PAIRS], "sprinkled binades")
        yield from drafts([_LONG], "constant.10")
        yield from drafts([_COLUMNS, ((12, 1025), 1)], "huge offset lowest", False)
        if dtype == FLOAT32:
            yield from drafts([((VERY_LONG,), 0)], "spike", False)
        if not is_inexact(dtype):
            return
        lone = "lone-nan" if is_complex(dtype) else "lone-nan lone-inf lone-minus-inf"
        scales = "subnormal small large zeros minus-zero ordinary.6 sprinkled.4"
        offsets = "offset.30 offset.-65 offset.80 constant.1"
        yield from drafts([_EVERY_PLACE], lone)
        yield from drafts([_COLUMNS, _BLOCKS], "lone-nan")
        yield from drafts([_VECTOR], "lone-nan", starts=range(3))
        yield from drafts([_FEW], f"{scales} {offsets} nan")
        yield from drafts([_PAIRS], "subnormal")

        small = (draft for draft in self.own(dtype) if draft.size < MEDIUM)
        yield from deep(refilled(draft, others="sprinkled.5", q="fraction") for draft in small)
        yield from drafts([_TALL, _LONG], "lone-nan", False)
        yield from drafts([_COLUMNS, ((17,), 0), ((12, 257), 1)], f"{lone} {scales}", False)
        yield from drafts([((12, 1025), 1)], f"{lone} {offsets}", False)


def each(tensor: Tensor, *variants: dict[str, Any], quick: bool = True) -> Iterator[Draft]:
    return (Draft({"input": tensor, **variant}, quick) for variant in variants)
