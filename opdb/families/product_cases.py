"""The cases of a product, whose operands are made from a left and a right matrix."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import product

from opmatrix.opdb.drafts import Draft, Tensor, laid_out, refilled
from opmatrix.opdb.dtypes import BOOL, HALVES, DType, Shape, is_complex, is_inexact
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT, TILE_EDGES
from opmatrix.opdb.names import Check
from opmatrix.opdb.operator import Generator

Sizes = tuple[int, int, int]  # M, K and N

SMALL, ODD, TILED = (5, 16, 7), (33, SHORT, 35), (64, 64, 64)


@dataclass(frozen=True)
class Reach:
    """The sizes that take most of the time."""

    large: Sizes
    deep: Sizes
    edges: tuple[int, ...]
    cubes: tuple[int, ...]
    largest: tuple[Sizes, ...]
    laid_out: tuple[Sizes, ...]


THOROUGH = Reach(
    large=(129, 259, 131),
    deep=(12, MEDIUM, 5),
    edges=(*TILE_EDGES, 513, 1025),
    cubes=(16, 32, 128),
    largest=((256, 512, 256), (257, 1025, 259)),
    laid_out=((33, 33, 33), (1, 19, 7), (9, 19, 1)),
)
# For an operator that libraries build on their kernel for `mm`.
LEAN = Reach(
    large=(65, 259, 9),
    deep=(6, MEDIUM, 2),
    edges=(2, 8, 17, 31, 129, 256, 1025),
    cubes=(16,),
    largest=(),
    laid_out=((9, 9, 9),),
)


@dataclass(frozen=True)
class Products:
    """`call(left, right)` names two matrices as arguments; `own(dtype)` adds `values` cases.

    `strided` are more calls to try in every layout, and `faint` on subnormal values.
    """

    call: Callable[[Tensor, Tensor], Variant]
    own: Callable[[DType], Iterable[Draft]] = lambda dtype: ()
    batch: Shape = ()
    reach: Reach = THOROUGH
    strided: tuple[Draft, ...] = ()
    faint: tuple[Draft, ...] = ()

    @property
    def generators(self) -> dict[Check, Generator]:
        return {"values": self.values, "extremes": self.extremes, "layout": self.layout}

    def _drafts(self, sizes: Iterable[Sizes], fills: str, quick: bool = True) -> Iterator[Draft]:
        """Each word of `fills` is `left*right`, or one fill for both."""
        rank = len(self.batch)
        for (m, k, n), pair in product(sizes, fills.split()):
            first, _, second = pair.partition("*")
            left = Tensor((*self.batch, m, k), first, axis=rank + 1)
            right = Tensor((*self.batch, k, n), second or first, axis=rank)
            yield Draft(self.call(left, right), quick)

    def values(self, dtype: DType) -> Iterator[Draft]:
        drafts, reach = self._drafts, self.reach
        yield from drafts([SMALL, ODD, TILED, (1, 1, 1), (3, 0, 4), (0, 3, 4)], "ordinary")
        yield from drafts([SMALL, ODD], "whole positive")
        yield from drafts([reach.large, reach.deep], "whole sparse*ordinary")
        yield from drafts([(2, LONG, 2)], "whole.1 sparse*nonzero")
        yield from drafts([(LONG, 2, 2)], "ordinary")
        yield from self.own(dtype)
        if dtype == BOOL:
            # A factor of two truth values is all false too often to show anything of the other.
            yield from drafts([(LONG, 2, 2)], "ordinary*nonzero")
            yield from drafts([(2, 2, LONG)], "nonzero*ordinary", False)

        for size in reach.edges:
            sizes = [(size, 19, 9), (9, size, 19), (19, 9, size)]
            yield from drafts(sizes if size % 8 < 2 else sizes[1:2], "ordinary whole", False)
        yield from drafts([(size, size, size) for size in reach.cubes], "ordinary whole", False)
        yield from drafts([(1, 259, SHORT), (SHORT, 259, 1), (SHORT, 1, 65)], "ordinary", False)
        yield from drafts([reach.large, reach.deep], "ordinary ordinary*sparse", False)
        yield from drafts([(2, 2, LONG)], "ordinary", False)
        if dtype.itemsize <= 4 and is_inexact(dtype):
            yield from drafts(reach.largest, "whole sparse*ordinary", False)

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        drafts, reach = self._drafts, self.reach
        yield from drafts([SMALL, ODD], "large huge*ordinary binades.12 offset*ordinary")
        yield from drafts([TILED], "huge")
        pairs = [("sprinkled.3", "ties"), ("ties", "sprinkled.3")]
        pairs += [("lone-nan", "zeros"), ("zeros", "lone-nan")] if is_inexact(dtype) else []
        # Vectors, batches and scalings meet the extremes too.
        for draft, fills in product(self.own(dtype), pairs):
            matrices = list(draft.tensors)[-2:]
            if draft.size < MEDIUM:
                yield refilled(draft, **dict(zip(matrices, fills, strict=False)))
        if not is_inexact(dtype):
            return
        yield from (refilled(draft, input="subnormal") for draft in self.faint)
        # Zero times NaN is NaN, which a kernel that skips zeros forgets.
        special = "lone-nan*ordinary sparse*lone-nan lone-nan*sparse sprinkled.7*ordinary"
        special += "" if is_complex(dtype) else " lone-inf*nonzero nonzero*sprinkled.7"
        scales = "small subnormal*large large*subnormal large*small graded zeros*ordinary"
        yield from drafts([SMALL, ODD], f"{special} {scales}")
        yield from drafts([(9, 19, 1), (1, 19, 7)], special, False)
        yield from drafts([reach.deep], "constant.10 constant.1 lone-nan*ordinary")
        yield from drafts([reach.large, TILED], "sprinkled.9*nonzero nonzero*sprinkled.9", False)
        yield from drafts([(2, LONG, 2)], "constant.1", False)
        if dtype in HALVES:
            yield from drafts([(2, MEDIUM, 2)], "cancelling*constant.10")

    def layout(self, dtype: DType) -> Iterator[Draft]:
        # An expanded vector is a single truth value, and only false differs from its surroundings.
        fills = "ordinary zeros*nonzero nonzero*zeros" if dtype == BOOL else "ordinary"
        yield from laid_out(
            dtype,
            *self._drafts([(9, 19, 7)], fills),
            *self._drafts(self.reach.laid_out, "ordinary", False),
            *self.strided,
        )


def addend_for(left: Tensor, *shape: int) -> Tensor:
    """An addend that does not swamp the product."""
    alike = {"whole": "whole", "small": "subnormal", "subnormal": "zeros", "graded": "zeros"}
    return Tensor(shape, alike.get(left.fill.partition(".")[0], "ordinary"))


def line(matrix: Tensor, dim: int) -> Tensor:
    """A vector as long as the matrix is along `dim`."""
    return Tensor((matrix.shape[dim],), matrix.fill)


def flipped(right: Tensor) -> Tensor:
    """The right matrix with K last."""
    return replace(right, shape=right.shape[::-1], axis=1)
