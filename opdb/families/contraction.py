"""Sums of products over named dimensions, which may be worked out a pair of operands at a time."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from string import ascii_letters
from typing import Any

import numpy as np

from opmatrix.opdb.drafts import Draft, Tensor, full, quick
from opmatrix.opdb.dtypes import INT64, NUMBERS, Array, DType, Shape, is_inexact
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.product_cases import LEAN, Products, addend_for, flipped
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.operator import Arguments, Operator, to_int64
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.chained import Chained

Chain = tuple[int | None, ...]  # the sizes along a chain; None makes a vector of an end

_PLAN = ("greedy", 2**26)  # the elements of the largest intermediate


@dataclass(frozen=True)
class Contraction:
    """A letter for each dimension of the operands and of the result. A size of 1 broadcasts."""

    inputs: tuple[str, ...]
    output: str

    def __call__(self, *factors: Array) -> Any:
        return np.einsum(f"{','.join(self.inputs)}->{self.output}", *factors, optimize=_PLAN)

    def summed(self, shapes: Sequence[Shape]) -> dict[str, int]:
        """The size of each dimension that the result lacks."""
        sizes: dict[str, int] = {}
        for letters, shape in zip(self.inputs, shapes, strict=True):
            for letter, size in zip(letters, shape, strict=True):
                if letter not in self.output:
                    sizes[letter] = np.broadcast_shapes(sizes.get(letter, 1), size)[0]
        return sizes

    def summed_alone(self, shapes: Sequence[Shape]) -> int:
        """How many operands have a dimension that can be summed before any product is formed."""
        own = [
            {letter for letter, size in zip(letters, shape, strict=True) if size != 1}
            for letters, shape in zip(self.inputs, shapes, strict=True)
        ]
        holders = Counter(letter for letters in own for letter in letters)
        return sum(any(holders[x] == 1 and x not in self.output for x in mine) for mine in own)

    def of(self, *factors: Array) -> Sum:
        if tuple(map(len, self.inputs)) != tuple(factor.ndim for factor in factors):
            raise ValueError(f"the operands do not have the dimensions {', '.join(self.inputs)}")
        alone = self.summed_alone([factor.shape for factor in factors])
        return Sum(self, factors, intermediates=alone + len(factors) - 2 if factors[1:] else 0)


def _parsed(equation: str, ranks: Sequence[int]) -> Contraction:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise ValueError(f"the equation has {len(terms)} operands")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    covered = [
        rank - len(term) + 3 if "..." in term else 0
        for term, rank in zip(terms, ranks, strict=True)
    ]
    batch = spare[: max(0, *covered)]
    inputs = (
        term.replace("...", batch[len(batch) - count :])
        for term, count in zip(terms, covered, strict=True)
    )
    once = "".join(sorted(x for x in left if x.isalpha() and left.count(x) == 1))
    return Contraction(tuple(inputs), right.replace("...", batch) if arrow else batch + once)


def einsum(equation: str, operands: list[Array]) -> Sum:
    return _parsed(equation, [x.ndim for x in operands]).of(*operands)


def _as_a_sum_would(dtype: DType, arguments: Arguments) -> DType:
    """PyTorch adds up a dimension of one operand alone with `sum`, which widens integers."""
    shapes = [x.shape for x in arguments.get("operands", ())]
    alone = shapes and _parsed(arguments["equation"], [*map(len, shapes)]).summed_alone(shapes)
    return to_int64(dtype, arguments) if alone else dtype


def tensordot(a: Array, b: Array, dims: int | Sequence[Any] = 2) -> Sum:
    if isinstance(dims, int):
        if not 0 <= dims <= min(a.ndim, b.ndim):
            raise ValueError("dims must lie between 0 and the operands' ranks")
        dims = range(-dims, 0), range(dims)
    left, right = ascii_letters[: a.ndim], list(ascii_letters[a.ndim : a.ndim + b.ndim])
    for mine, theirs in zip(*dims, strict=True):
        right[theirs] = left[mine]
    if len(set(left) & set(right)) != len(dims[0]):
        raise ValueError("a dimension is named twice")
    kept = [letter for letter in (*left, *right) if (letter in left) != (letter in right)]
    return Contraction((left, "".join(right)), "".join(kept)).of(a, b)


def inner(input: Array, other: Array) -> Sum:
    if not (input.ndim and other.ndim):
        return tensordot(input, other, 0)
    if input.shape[-1] != other.shape[-1]:
        raise ValueError("the last dimensions must have one size")
    return tensordot(input, other, ((-1,), (-1,)))


def multi_dot(tensors: list[Array]) -> Sum:
    """The first may be a vector, which stands for a row, and the last one for a column."""
    if len(tensors) < 2 or any(x.shape[-1] != y.shape[0] for x, y in pairwise(tensors)):
        raise ValueError("it takes two or more matrices, each as wide as the next is high")
    inputs = [ascii_letters[place : place + 2] for place in range(len(tensors))]
    first = inputs[0][0] if tensors[0].ndim != 1 else ""
    last = inputs[-1][1] if tensors[-1].ndim != 1 else ""
    inputs[0], inputs[-1] = first + inputs[0][1], inputs[-1][0] + last
    return Contraction(tuple(inputs), first + last).of(*tensors)


def bilinear(input1: Array, input2: Array, weight: Array, bias: Array | None = None) -> Sum:
    batch, features = input1.shape[:-1], (input1.shape[-1], input2.shape[-1])
    if input2.shape[:-1] != batch or weight.shape[1:] != features:
        raise ValueError("the inputs need one batch, and the weight their numbers of features")
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError("bias needs one element for each output")
    total = einsum("...i,...j,oij->...o", [input1, input2, weight])
    addend = None if bias is None else np.broadcast_to(bias, (*batch, len(weight)))
    return replace(total, addend=addend)


def _inners(dtype: DType) -> Iterator[Draft]:
    yield quick(input=Tensor((2, 3, 5)), other=Tensor((3, 2, 5)))
    yield quick(input=Tensor(()), other=Tensor((3, 4)))
    for left, right in (((19,), (19,)), ((19,), (2, 3, 19)), ((4, 19), (19,)), ((3, 4), ())):
        yield full(input=Tensor(left), other=Tensor(right))


def _pairings(dtype: DType) -> Iterator[Draft]:
    cube = Tensor((4, 4, 4))
    yield quick(a=cube, b=cube)
    yield quick(a=cube, b=cube, dims=((2, 0), (1, 2)))
    yield quick(a=Tensor((3, 4, 5)), b=Tensor((2, 3, 6)), dims=((0,), (-2,)))
    yield full(a=Tensor((2, 3, 17, 5)), b=Tensor((17, 5, 4, 2)))
    yield full(a=Tensor((3, 4, 5, 2)), b=Tensor((4, 6, 3, 2)), dims=((1, -1, 0), (0, 3, 2)))
    yield full(a=cube, b=cube, dims=3)
    yield full(a=cube, b=cube, dims=((0, 1, 2), (2, 0, 1)))
    yield full(a=Tensor((2, 3)), b=Tensor((4, 5)), dims=0)
    yield full(a=Tensor(()), b=Tensor((4,)), dims=0)


def _equation(make: Callable[..., Draft], equation: str, *shapes: Shape) -> Draft:
    return make(equation=equation, operands=[Tensor(shape) for shape in shapes])


def _equations(dtype: DType) -> Iterator[Draft]:
    cube, square = (4, 4, 4), (5, 5)
    yield _equation(quick, "bhqd,bhkd->bhqk", (2, 3, 5, 8), (2, 3, 7, 8))
    yield _equation(quick, "kj,ji", square, square)  # the result's letters come sorted
    yield _equation(quick, "...ij,...jk->...ki", (2, 1, 3, 4), (3, 4, 5))
    yield _equation(quick, "ij,jk,kl->il", (3, 4), (4, 5), (5, 2))
    yield _equation(quick, "iij,jk->ik", cube, (4, 3))
    yield _equation(full, "ijk,kjl->li", cube, cube)
    yield _equation(full, "ijk->kij", cube)
    yield _equation(full, "ii->i", square)
    yield _equation(full, "i,i", (SHORT,), (SHORT,))
    yield _equation(full, "i,j->ji", (5,), (SHORT,))
    yield _equation(full, "ij,ij->ij", (5, 1), (5, SHORT))
    yield _equation(full, ",ij->ij", (), square)
    yield _equation(full, "i...j,j", (2, 3, 4, 5), (5,))
    yield _equation(full, "bij,bjk->bik", (1, 3, 4), (5, 4, 2))
    yield _equation(full, "bi,oij,bj->bo", (5, 9), (3, 9, 17), (5, 17))
    yield _equation(full, "i,i,i->i", (SHORT,), (SHORT,), (SHORT,))
    yield _equation(full, "ab,bc,cd,da", square, square, square, square)
    if is_inexact(dtype) or dtype == INT64:  # for the rest, PyTorch documents no result dtype
        yield _equation(quick, "ii", square)
        yield _equation(quick, "ijk,jl->il", (3, 4, 5), (4, 2))
        yield _equation(full, "ijk->j", (3, 5, SHORT))
        yield _equation(full, "...j->j", (3, 5, 7))
        for fill in ("whole.1", "sparse"):
            yield full(equation="ij->i", operands=[Tensor((3, MEDIUM), fill, 1)])


def _chain(make: Callable[..., Draft], *sizes: int | None, fill: str = "ordinary") -> Draft:
    shapes = [tuple(size for size in pair if size is not None) for pair in pairwise(sizes)]
    return make(tensors=[Tensor(shape, fill) for shape in shapes])


def _chains(dtype: DType) -> Iterator[Draft]:
    """The cheapest order starts from the left, from the right, in the middle or at both ends."""
    common: list[Chain] = [(2, 9, 3, 8), (8, 3, 9, 2), (4, 4, 4, 4, 4), (None, 5, 4, None)]
    rare: list[Chain] = [(7, 2, 9, 2, 7), (5, 7, 1, 7, 5), (None, 5, 4, 3), (3, 5, 4, None)]
    rare += [(None, 19, None), (3, 4, 0, 2), (0, 3, 4, 2), (2,) * 8]
    yield from (_chain(quick if sizes in common else full, *sizes) for sizes in common + rare)
    yield _chain(quick, 5, 2, 6, 1, 4, 3, fill="whole.1")
    yield _chain(full, 33, SHORT, 35, 17, fill="whole.1")


def _as_bilinear(left: Tensor, right: Tensor) -> Variant:
    """Kernels tend to loop over the outputs, so there are never very many."""
    (m, k), n = left.shape, min(right.shape[1], 1025)
    return {
        "bias": addend_for(left, n),
        "input2": Tensor((m, 2), "whole.1" if left.fill.startswith("whole") else "nonzero"),
        "input1": left,
        "weight": Tensor((n, k, 2), right.fill, axis=1),
    }


def _forms(dtype: DType) -> Iterator[Draft]:
    sizes: list[tuple[Callable[..., Draft], Shape, int, int]] = [
        *((quick, (2, 3), 4, 4), (quick, (), 3, 5), (full, (2, 0), 3, 4)),
        *((full, (5,), 3, SHORT), (full, (5,), 1, 1), (full, (3,), 2, 259)),
    ]
    for make, batch, first, second in sizes:
        weight, inputs = Tensor((3, first, second)), (Tensor((*batch, x)) for x in (first, second))
        operands = {"weight": weight, **dict(zip(("input1", "input2"), inputs, strict=True))}
        yield make(**operands)
        yield full(bias=Tensor((3,)), **operands)
    long, weight = Tensor((2, LONG), "sparse", 1), Tensor((2, 1, LONG), "nonzero")
    yield full(input1=Tensor((2, 1), "nonzero"), input2=long, weight=weight)
    if is_inexact(dtype):
        rows = Tensor((2, 3, 4))
        yield quick(
            bias=Tensor((3,), "lone-nan"), weight=Tensor((3, 4, 4)), input1=rows, input2=rows
        )


def _operator(
    reference: Callable[..., Sum],
    call: Callable[[Tensor, Tensor], Variant],
    own: Callable[[DType], Iterator[Draft]],
    strided: Draft,
    prefix: str = "",
    **rest: Any,
) -> Operator:
    name, cases = prefix + reference.__name__, Products(call, own, reach=LEAN, strided=(strided,))
    return Operator(name, "matmul", reference, Chained(), NUMBERS, cases.generators, **rest)


def _as_equation(left: Tensor, right: Tensor) -> Variant:
    return {"equation": "ik,jk->ij", "operands": [left, flipped(right)]}


_ROWS, _BOX = Tensor((3, 4)), Tensor((2, 3, 4))

OPERATORS = (
    _operator(
        inner, lambda a, b: {"input": a, "other": flipped(b)}, _inners, full(input=_BOX, other=_BOX)
    ),
    _operator(
        tensordot, lambda a, b: {"a": a, "b": b, "dims": 1}, _pairings, full(a=_BOX, b=_ROWS)
    ),
    _operator(
        einsum,
        _as_equation,
        _equations,
        _equation(full, "bhqd,bhkd->bhqk", (2, 3, 5, 4), (2, 3, 6, 4)),
        promote=_as_a_sum_would,
    ),
    _operator(
        bilinear,
        _as_bilinear,
        _forms,
        full(input1=_BOX, input2=_BOX, weight=Tensor((3, 4, 4))),
        "nn.functional.",
    ),
    _operator(
        multi_dot,
        lambda a, b: {"tensors": [a, b]},
        _chains,
        _chain(full, 3, 4, 5, 2),
        "linalg.",
        aliases=("chain_matmul",),
    ),
)
