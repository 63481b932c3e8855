"""Cases for elementwise operators of one, two or three operands."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, product
from typing import Any

from opmatrix.opdb.drafts import Draft, Tensor, laid_out
from opmatrix.opdb.dtypes import FLOAT32, FLOAT64, DType, Shape, is_complex, is_inexact, real_part
from opmatrix.opdb.families.sizes import BLOCK_EDGES, LONG, MEDIUM, SHORT, TILE_EDGES, VERY_LONG
from opmatrix.opdb.inputs.landmarks import landmarks
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Generator

Variant = Mapping[str, Any]
Fills = Sequence[str]

_SHAPES: tuple[Shape, ...] = ((SHORT,), (), (0, 3), (3,), (4, 8, 32), (LONG,))
_MORE_SHAPES: tuple[Shape, ...] = (
    *((size,) for size in (*TILE_EDGES, *BLOCK_EDGES)),
    *((5, 7), (257, 259), (2, 3, 2, 3, 2, 5), (512, 256)),
)
_BROADCASTS: tuple[tuple[Shape, Shape], ...] = (((6, 6), (6,)), ((5, 1), (1, 35)), ((SHORT,), ()))
_MORE_BROADCASTS: tuple[tuple[Shape, Shape], ...] = (
    *(((6, 6), (6, 1)), ((SHORT,), (1,)), ((0, 3), (1, 3)), ((2, 3, 5, 7), (3, 1, 1))),
    *(
        ((2, 1, 4, 1, 3), (3, 1, 5, 1)),
        ((257, 259), (259,)),
        ((3, MEDIUM), (3, 1)),
        ((MEDIUM,), ()),
    ),
)
_TAIL = SHORT % 4  # the elements that a loop over vectors of any width leaves over
_SPECIAL_COUNT, _CORNER_COUNT = 37, 15
# By an operand's usual fill, those that cover its domain. Any other stands for positive numbers.
_COVERS = {
    "ordinary": ("sweep.0", "sweep.3", "sweep.4", "halves", "binades.4"),
    "within-one": ("sweep.0", "sweep.-4"),
    "above-one": ("above-one.-3", "above-one.3", "above-one.10"),
    "probability": ("fraction",),
}
_POSITIVE_COVER = ("fraction", "magnitudes.4", "magnitudes.12", "below.1000")


def _dense(draft: Callable[..., Draft], count: int, *arguments: Any) -> Iterator[Draft]:
    """Enough elements to meet the rarer values and, at full depth, many more."""
    yield draft([(MEDIUM,)] * count, *arguments)
    yield draft([(LONG,)] * count, *arguments, quick=False)


@dataclass(frozen=True)
class Elementwise:
    """`fills` gives each operand's ordinary values.

    `variants(dtype)` are the other arguments to try. `more` adds, by check, tuples of fills with
    one for each operand. `adapt(dtype, variant, operand, fill)` swaps a fill that would make the
    call invalid.
    """

    fills: Mapping[str, str]
    variants: Callable[[DType], Sequence[Variant]] = lambda dtype: ()
    more: Mapping[Check, Callable[[DType], Sequence[Fills]]] = field(default_factory=dict)
    adapt: Callable[[DType, Variant, str, str], str] = lambda dtype, variant, operand, fill: fill

    @property
    def generators(self) -> dict[Check, Generator]:
        return {"values": self.values, "extremes": self.extremes, "layout": self.layout}

    def values(self, dtype: DType) -> Iterator[Draft]:
        draft, count = self._drafter(dtype), len(self.fills)
        yield from (draft([shape] * count) for shape in _SHAPES)
        yield from (draft([shape] * count, quick=False) for shape in _MORE_SHAPES)
        # A result of few values, such as a comparison's, is often right by luck in a short tail.
        yield from (draft([(SHORT,)] * count, start=start) for start in range(1, 4))
        if dtype.itemsize <= 4:
            yield draft([(VERY_LONG,)] * count, quick=False)
        for pair, odd in product((*_BROADCASTS, *_MORE_BROADCASTS), range(count * (count > 1))):
            shapes = [pair[place == odd] for place in range(count)]
            wanted = pair in _BROADCASTS and (odd == count - 1 or pair == _BROADCASTS[0])
            yield draft(shapes, quick=wanted)
        for variant in ({}, *self.variants(dtype)):
            yield draft([(SHORT,)] * count, variant=variant)
            yield draft([(_TAIL,)] * count, variant=variant, quick=False)
            for small, odd in product(((6, 1), (6,), ()), range(count * (count > 1))):
                shapes = [small if place == odd else (6, 6) for place in range(count)]
                yield draft(shapes, variant=variant, quick=small == (6, 1) and odd == 1)
            for fills in (None, *self._more("values", dtype)):
                yield from _dense(draft, count, fills, variant)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        draft, count = self._drafter(dtype), len(self.fills)
        grid = [f"{'special' if count < 3 else 'corners'}.{pace}" for pace in range(count)]
        kinds = ["binades", "huge", "sprinkled"]
        kinds += ["subnormal", "small", "large"] if is_inexact(dtype) else []
        for variant in ({}, *self.variants(dtype)):
            everything = _CORNER_COUNT**4 if is_complex(dtype) and count > 1 else MEDIUM
            yield draft([(everything,)] * count, grid, variant, everything == MEDIUM or not variant)
            for kind in kinds:
                yield draft([(MEDIUM,)] * count, [kind] * count, variant)
                yield draft([(SHORT,)] * count, [kind] * count, variant, quick=False)
            for fills in self._more("extremes", dtype):
                yield from _dense(draft, count, fills, variant)
            for kinds_apart in product(kinds, repeat=2) if count > 1 else ():
                fills = [kinds_apart[min(place, 1)] for place in range(count)]
                yield draft([(MEDIUM,)] * count, fills, variant, quick=False)
            yield from self._specials_at_the_edges(draft, variant)

    def _specials_at_the_edges(
        self, draft: Callable[..., Draft], variant: Variant
    ) -> Iterator[Draft]:
        """Tails and broadcast operands have code of their own, which must handle them too."""
        count, usual = len(self.fills), list(self.fills.values())
        if count == 1:
            for start in range(0, _SPECIAL_COUNT, _TAIL):
                yield draft([(SHORT,)], ["special"], variant, start=start)
                yield draft([(_TAIL,)], ["special"], variant, start=start)
        for first, second in combinations(range(count), 2):
            fills = list(usual)
            fills[first], fills[second] = "corners.0", "corners.1"
            for start in range(0, _CORNER_COUNT ** (1 if variant else 2), _TAIL):
                yield draft([(SHORT,)] * count, fills, variant, count == 2 and not variant, start)
        for odd, start in product(range(count * (count > 1)), range(_CORNER_COUNT)):
            shapes = [() if place == odd else (SHORT,) for place in range(count)]
            fills = ["corners.0" if place == odd else "sprinkled.1" for place in range(count)]
            yield draft(shapes, fills, variant, odd == count - 1 and not variant, start)

    def layout(self, dtype: DType) -> Iterator[Draft]:
        draft, count = self._drafter(dtype), len(self.fills)
        yield from laid_out(
            dtype,
            draft([(2, 3, 5, 19)] * count),
            draft([(SHORT,)] * count, quick=False),
            draft([(33, 33)] * count, quick=False),
            draft([(257, 259)] * count, quick=False),
            draft([(3, 5, 19), *[(5, 1)] * (count - 1)], quick=False),
            *(draft([(5, 19)] * count, None, variant, False) for variant in self.variants(dtype)),
        )

    def _more(self, check: Check, dtype: DType) -> Sequence[Fills]:
        return self.more[check](dtype) if check in self.more else ()

    def _drafter(self, dtype: DType) -> Callable[..., Draft]:
        def draft(
            shapes: Sequence[Shape],
            fills: Fills | None = None,
            variant: Variant | None = None,
            quick: bool = True,
            start: int = 0,
        ) -> Draft:
            variant = variant or {}
            tensors = {
                name: Tensor(shape, self.adapt(dtype, variant, name, fill), start=start)
                for name, shape, fill in zip(
                    self.fills, shapes, fills or self.fills.values(), strict=True
                )
            }
            # A variant may stand a scalar in for an operand, or leave it out with None.
            arguments = {**tensors, **variant}
            return Draft({name: x for name, x in arguments.items() if x is not None}, quick)

        return draft


@dataclass(frozen=True)
class Pointwise(Elementwise):
    """One operand, whose whole range can be covered densely."""

    def values(self, dtype: DType) -> Iterator[Draft]:
        yield from super().values(dtype)
        if not is_inexact(dtype):
            return
        fills = _COVERS.get(self.fills["input"], _POSITIVE_COVER)
        for variant, fill in product(({}, *self.variants(dtype)), fills):
            yield from _cover(dtype, fill, variant, densely=fill in ("sweep.3", "magnitudes.4"))

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        yield from super().extremes(dtype)
        for variant in ({}, *self.variants(dtype)):
            if dtype.itemsize <= 2:
                yield Draft({"input": Tensor((LONG,), "every"), **variant}, quick=True)
            elif not is_inexact(dtype):
                yield Draft({"input": Tensor((LONG,), "binades"), **variant}, quick=False)
            else:
                yield from _whole_range(dtype, variant)


@dataclass(frozen=True)
class Sparing(Pointwise):
    """Fewer long cases, where the reference is slow or the operator approximates nothing.

    Only the dtypes in `dense` get them all, and no variant does. `required` are arguments that
    every call has, unless its variant gives others.
    """

    required: Variant = field(default_factory=dict)
    dense: tuple[DType, ...] = (FLOAT32,)

    @property
    def generators(self) -> dict[Check, Generator]:
        return {check: partial(self._spared, x) for check, x in super().generators.items()}

    def _spared(self, generator: Generator, dtype: DType) -> Iterator[Draft]:
        for draft in generator(dtype):
            dense = dtype in self.dense and len(draft.arguments) == 1
            if dense or draft.quick or draft.size < LONG:
                yield replace(draft, arguments={**self.required, **draft.arguments})


def refusing(*variants: Variant) -> Generator:
    """The invalid calls of an operator that takes any one tensor, but not these options."""
    return lambda dtype: (Draft({"input": Tensor((SHORT,)), **x}, quick=True) for x in variants)


def _cover(dtype: DType, fill: str, variant: Variant, densely: bool = False) -> Iterator[Draft]:
    """Rounds of one fill: more where values are many, and fewer where the reference is slow."""
    rounds = 4 if dtype == FLOAT32 else 2 if dtype == FLOAT64 else 1
    yield Draft({"input": Tensor((MEDIUM,), fill), **variant}, quick=True)
    for start in range(4):  # for the tail's own code
        yield Draft({"input": Tensor((SHORT,), fill, start=start), **variant}, quick=not start)
    for start in range(rounds):
        tensor = Tensor((4 * MEDIUM if is_complex(dtype) else LONG,), fill, start=start)
        yield Draft({"input": tensor, **variant}, densely and not start and dtype == FLOAT32)


def _whole_range(dtype: DType, variant: Variant) -> Iterator[Draft]:
    for fill in (
        "binades",
        "binades.12",
        "binades.30",
        "near-one.1",
        "sweep.0",
        "sweep.7",
        "sweep.10",
    ):
        yield from _cover(dtype, fill, variant, densely=fill in ("binades", "sweep.7"))
    if is_complex(dtype):
        yield from _cover(dtype, "axes", variant)
    else:
        yield Draft({"input": Tensor((MEDIUM,), "payloads"), **variant}, quick=True)
        for reach in (-8, -4, 5, 14, 20):
            yield Draft({"input": Tensor((LONG,), f"sweep.{reach}"), **variant}, quick=False)
    count = len(landmarks(real_part(dtype)))
    for fill in ("landmark.0", "landmark.1") if is_complex(dtype) else ("landmark",):
        yield Draft({"input": Tensor((count,), fill), **variant}, quick=not is_complex(dtype))
