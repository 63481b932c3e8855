"""`errors`: a valid call with one thing spoiled, or a family's own invalid call, is refused."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain, islice
from typing import Any

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.checks.deriving import few_dtypes, representatives
from opmatrix.opdb.checks.refusal import complaint_about, refusal
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import FLOAT32, INT64, DType
from opmatrix.opdb.operator import Arguments, Operator

_LARGEST = 1500  # elements
_WAYS = 12
_FAR = 97
_DIMS = {"dim", "dims", "dim0", "dim1", "dim2", "dimension", "start_dim", "end_dim"}
_DIMS |= {"source", "destination"}
_LIMITED = {"k", "start", "length", "index", "kernel_size", "groups", "num_groups"}  # by a shape
_INDICES = {"index", "indices"}
_HARMLESS_FILLS = ("zeros", "constant.5", "constant.10")

# These take tensors of any shape.
_ALWAYS_VALID = {
    *("clone", "contiguous", "diagflat", "imag", "kron", "msort", "nonzero", "ravel"),
    *("real", "resize_as_", "rand_like", "randn_like", "view_as_real"),
}

# Arguments, of which the first that is invalid is taken. Each spoils one thing in a valid call.
Attempts = list[Arguments]


def _wrong_dims(name: str, value: Any, rank: int) -> Iterator[tuple[str, Attempts]]:
    """The nearest on each side that is out of range."""

    def first_is(dim: int) -> Arguments:
        return {name: (dim, *value[1:]) if isinstance(value, tuple) else dim}

    yield "above", [first_is(dim) for dim in range(rank, rank + 3)]
    yield "below", [first_is(-dim - 1) for dim in range(rank, rank + 3)]
    if isinstance(value, tuple) and len(value) > 1:
        yield "twice", [first_is(value[1])]


def _wrong_shapes(name: str, value: Any, reduces: bool) -> Iterator[tuple[str, Attempts]]:
    tensor = value[-1] if isinstance(value, list) else value
    if not isinstance(tensor, Tensor) or not tensor.shape:
        return
    shape = tensor.shape

    def shaped(*sizes: int) -> Arguments:
        axis = tensor.axis and max(tensor.axis % len(shape) + len(sizes) - len(shape), 0)
        changed = replace(tensor, shape=sizes, axis=axis)
        return {name: [*value[:-1], changed] if isinstance(value, list) else changed}

    yield "wider", [shaped(*shape[:-1], shape[-1] + 1)]
    yield "taller", [shaped(shape[0] + 1, *shape[1:])]
    yield "more dimensions", [shaped(*(2,) * count, *shape) for count in (1, 2)]
    yield "fewer dimensions", [shaped(*shape[count:]) for count in range(1, len(shape))]
    if reduces:  # elsewhere PyTorch often returns early from an empty call, with no test of it
        yield "empty", [shaped(*shape[:-1], 0)]


def _wrong_numbers(name: str, value: Any) -> Iterator[tuple[str, Attempts]]:
    def first_is(number: int) -> Arguments:
        return {name: (number, *value[1:]) if isinstance(value, tuple) else number}

    yield "negative", [first_is(-2), first_is(-_FAR)]
    if name != "kernel_size":  # with which an unpooling has an empty result, and no test
        yield "zero", [first_is(0)]
    if name in _LIMITED:
        yield "large", [first_is(_FAR)]


def _wrong_indices(name: str, tensor: Tensor, sizes: list[int]) -> Iterator[tuple[str, Attempts]]:
    def filled(index: int) -> Arguments:
        return {name: replace(tensor, fill=f"constant.{10 * index}")}

    yield "past the end", [filled(size) for size in sizes]
    yield "before the start", [filled(-sizes[-1] - 1)]


def _spoilings(op: Operator, draft: Draft) -> Iterator[tuple[tuple[str, str], Attempts]]:
    shapes = [tensor.shape for tensor in draft.tensors.values()]
    sizes = sorted({*shapes[0], draft.size}) if shapes else []
    for name, value in draft.arguments.items():
        found: list[tuple[str, Attempts]] = []
        if isinstance(value, Tensor | list) and value:
            found += _wrong_shapes(name, value, op.family == "reduction")
        if name in _INDICES and isinstance(value, Tensor):
            found += _wrong_indices(name, value, sizes)
        elif name in _DIMS and type(value) in (int, tuple) and value != () and shapes:
            found += _wrong_dims(name, value, len(shapes[0]))
        elif type(value[0] if isinstance(value, tuple) and value else value) is int:
            found += _wrong_numbers(name, value)
        elif isinstance(value, str) and name != "equation":
            found.append(("unknown", [{name: "unheard-of"}]))
        yield from (((name, what), attempts) for what, attempts in found)


def _is_invalid(op: Operator, dtype: DType, arguments: Arguments) -> bool:
    try:
        built = map_leaves(arguments, Tensor, lambda label, tensor: tensor.build(label, dtype, 0))
    except ValueError:  # a fill of matrices has no values for this shape
        return False
    return complaint_about(op, built) is not None


def _spoiled(op: Operator, dtype: DType) -> Iterator[Draft]:
    """One call for each argument and way to spoil it."""
    done = set()
    for draft in islice(representatives(op, dtype, _LARGEST), _WAYS):
        for kind, attempts in _spoilings(op, draft):
            calls = ({**draft.arguments, **changes} for changes in attempts if kind not in done)
            if invalid := next(filter(partial(_is_invalid, op, dtype), calls), None):
                done.add(kind)
                yield Draft(invalid, quick=True)


def _is_bad_data(op: Operator, dtype: DType, draft: Draft) -> bool:
    """Whether other values in the same tensors would make the call valid."""

    def refilled(fill: str) -> Arguments:
        return map_leaves(draft.arguments, Tensor, lambda _, tensor: replace(tensor, fill=fill))

    return not all(_is_invalid(op, dtype, refilled(fill)) for fill in _HARMLESS_FILLS)


@cache
def _by_form(op: Operator, dtype: DType) -> dict[str, list[Draft]]:
    found: dict[str, list[Draft]] = {"invalid": [], "bad-data": []}
    for draft in chain(op.invalid(dtype) if op.invalid else (), _spoiled(op, dtype)):
        found["bad-data" if _is_bad_data(op, dtype, draft) else "invalid"].append(draft)
    return found


def _drafts(op: Operator, form: str, dtype: DType) -> list[Draft]:
    return _by_form(op, dtype)[form]


def _refusals(op: Operator) -> Iterator[Operator]:
    lone = (op.elementwise and len(op.tensors) == 1) or op.family == "foreach"
    if op.invalid or not (lone or op.name in _ALWAYS_VALID):
        dtypes = few_dtypes(op, FLOAT32, INT64)
        for form in ("invalid", "bad-data"):
            yield refusal(
                op, form, dtypes=dtypes, generators={"errors": partial(_drafts, op, form)}
            )


DERIVATIONS = (_refusals,)
