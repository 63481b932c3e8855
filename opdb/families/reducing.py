"""The forms of a reduction's arguments, and how an operator is declared with them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import DType
from opmatrix.opdb.families.along import BOX, Along, Lean, each
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.sizes import MEDIUM
from opmatrix.opdb.operator import Operator, Promotion, keep
from opmatrix.opdb.rules.base import Rule

Cases = Callable[[DType], Iterator[Draft]]
Swaps = Mapping[str, str]

# For `Lean`: the fills that do for another kind of operator what those named do for a maximum.
# An empty one drops the case.
MAXIMA: Swaps = dict.fromkeys(("whole", "whole.1", "sparse"), "")
MINIMA: Swaps = {
    **MAXIMA,
    "spike": "dip",
    "twin-peaks": "twin-dips",
    "negative": "positive",
    "lowest": "highest",
    "positive": "negative",
}
SUMS: Swaps = {**MAXIMA, "spike": "sparse", "twin-peaks": "whole.1", "negative": "positive"}
MOMENTS: Swaps = {**MAXIMA, "twin-peaks": "sparse", "negative": "staggered.2"}
PRODUCTS: Swaps = {
    **MAXIMA,
    "ordinary": "factors",
    "spike": "few-factors",
    "twin-peaks": "factors",
    "negative": "",
    "lowest": "lowest lone-false",
}
WITH_HOLES: Swaps = {"lone-nan": "lone-nan holes"}


def one_dim(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {"dim": 1, "keepdim": True})
    yield from each(
        Tensor(BOX), {"dim": -1, "keepdim": True}, {"dim": 0, "keepdim": False}, quick=False
    )


def several_dims(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {"dim": (0, 2)}, {"dim": (-1, 1), "keepdim": True})
    yield from each(
        Tensor(BOX),
        {"dim": (0, 1, 2)},
        {"dim": (1,)},
        {"dim": (2, 0), "keepdim": True},
        quick=False,
    )
    for fill in ("ordinary", "whole", "spike"):
        yield from each(
            Tensor((5, 3, 33, 35), fill), {"dim": (0, 2, 3)}, {"dim": (2, 3)}, quick=False
        )


def whole_tensor(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor(BOX), {})
    yield from each(Tensor((12, MEDIUM), "spike"), {})
    yield from each(Tensor(()), {}, quick=False)
    for fill in ("ordinary", "negative", "whole.1", "sparse", "twin-peaks"):
        for shape in ((17,), (257, 259)):
            yield from each(Tensor(shape, fill), {}, quick=False)


def nothing_to_reduce(dtype: DType) -> Iterator[Draft]:
    yield from each(Tensor((3, 0)), {"dim": 1})


def corrections(dtype: DType) -> Iterator[Draft]:
    corrections = ({"correction": 0}, {"dim": 1, "correction": 0}, {"dim": 2, "correction": 2.5})
    yield from each(Tensor(BOX), *corrections)
    yield from each(Tensor(BOX), {"dim": (0, 2), "correction": 3, "keepdim": True}, quick=False)


def with_or_without_dim(tensor: Tensor, dim: int) -> list[Variant]:
    """Reducing everything is often a kernel of its own."""
    without: list[Variant] = [{"input": tensor}] if len(tensor.shape) == 1 else []
    return [{"input": tensor, "dim": dim}, *without]


def reduction(
    reference: Callable[..., Any],
    rule: Rule,
    dtypes: tuple[DType, ...],
    *own: Cases,
    promote: Promotion = keep,
    family: str = "reduction",
    lean: Swaps | None = None,
) -> Operator:
    kind: Callable[..., Along] = Along if lean is None else partial(Lean, swaps=lean)
    along = partial(kind, lambda dtype: (draft for cases in own for draft in cases(dtype)))
    cases = along(with_or_without_dim) if whole_tensor in own else along()
    if corrections in own:
        cases = replace(cases, variants=[{"correction": 100}])
    elif one_dim in own:
        cases = replace(cases, variants=[{"keepdim": True}])
    return Operator(reference.__name__, family, reference, rule, dtypes, cases.generators, promote)


ANY_DIMS = (one_dim, several_dims, whole_tensor)
