"""`sparse`: operands in a sparse format give what dense ones do."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.checks.deriving import few_dtypes, form_of, signed
from opmatrix.opdb.claims import Claim
from opmatrix.opdb.drafts import Draft, Tensor
from opmatrix.opdb.dtypes import BFLOAT16, COMPLEX64, FLOAT32, FLOAT64, INT64, DType, is_complex
from opmatrix.opdb.names import Profile
from opmatrix.opdb.operator import Number, Operator
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import Rule

# In `duplicates`, a COO tensor lists each element as two entries that add up to it.
FORMATS = ("coo", "duplicates", "csr", "csc", "bsr", "bsc")
BLOCK = (2, 2)

_MATRIX = (6, 10)
_WIDE = (4, 70)  # a short row of `floor` or `signbit` is too often all zeros
_ZERO_AT_ZERO = (
    "abs neg sign sgn floor ceil round trunc frac conj nan_to_num isnan isinf signbit sqrt expm1 "
    "log1p sin tan asin atan sinh tanh asinh atanh erf erfinv deg2rad rad2deg nn.functional.relu "
    "clone t"
)
_OF_SPECIALS = ("nan_to_num", "isnan", "isinf")


def _scattered(shape: tuple[int, ...] = _MATRIX, start: int = 0) -> Tensor:
    return Tensor(shape, "scattered", start=start)


def _unary(fill: str) -> list[dict[str, Any]]:
    return [{"input": Tensor(shape, fill)} for shape in (_MATRIX, _WIDE)]


_PAIR = {"input": _scattered(), "other": _scattered(start=1)}
# By operator: its calls, in which the scattered tensors are made sparse.
_CALLS: dict[str, list[dict[str, Any]]] = {
    **{name: _unary("scattered") for name in _ZERO_AT_ZERO.split()},
    **{name: _unary("scattered.3") for name in ("round", "trunc")},
    **{name: _unary("scattered-specials") for name in _OF_SPECIALS},
    "add": [_PAIR, {**_PAIR, "alpha": 3}, {**_PAIR, "input": Tensor(_MATRIX)}],
    "sub": [_PAIR, {**_PAIR, "alpha": 3}],
    "mul": [_PAIR, {**_PAIR, "other": Tensor(_MATRIX)}, {**_PAIR, "other": 3}],
    "sum": [{"input": _scattered(), **x} for x in ({}, {"dim": 0}, {"dim": 1, "keepdim": True})],
    "transpose": [{"input": _scattered(), "dim0": 0, "dim1": 1}],
    "index_select": [{"input": _scattered(), "dim": 1, "index": Tensor((13,), "below.10")}],
    "mm": [
        {"input": _scattered(), "mat2": Tensor((10, 4))},
        {"input": Tensor((4, 6)), "mat2": _scattered()},
        {"input": _scattered(), "mat2": _scattered((10, 4))},
        {"input": _scattered((66, 130)), "mat2": Tensor((130, 35))},
    ],
    "mv": [{"input": _scattered(), "vec": Tensor((10,))}],
    "addmm": [
        {"input": Tensor((6, 4)), "mat1": _scattered(), "mat2": Tensor((10, 4)), **x}
        for x in ({}, {"beta": 3, "alpha": -2})
    ],
}


@dataclass(frozen=True)
class _AnyZero:
    """An element that is not stored is +0, whatever a dense kernel would have made of it."""

    rule: Rule

    def claims(self, problem: Problem) -> list[Claim]:
        return [replace(claim, any_zero=True) for claim in self.rule.claims(problem)]

    def describe(self, profile: Profile) -> str:
        return f"{self.rule.describe(profile)}, and either zero"


@dataclass(frozen=True, eq=False)
class _Sparse(Operator):
    def pose(self, arguments: Any, profile: Profile = "standard", flush: Any = ()) -> Problem:
        dense = {name: x for name, x in arguments.items() if name not in ("sparse", "format")}
        if arguments["format"] not in FORMATS:
            raise ValueError(f"the format is one of {', '.join(FORMATS)}")
        for name in arguments["sparse"]:
            shape = arguments[name].shape
            if len(shape) != 2 or (arguments["format"][0] == "b" and any(n % 2 for n in shape)):
                raise ValueError("a sparse operand is a matrix, of whole blocks if it has blocks")
        return self.plain.pose(dense, profile, flush)


def _whole(label: str, tensor: Tensor) -> Tensor:
    fills = {"scattered": "scattered.3", "ordinary": "whole.1"}
    return replace(tensor, fill=fills.get(tensor.fill, tensor.fill))


def _drafts(op: Operator, dtype: DType) -> Iterator[Draft]:
    for call in _CALLS[op.name]:
        names = tuple(k for k, x in call.items() if isinstance(x, Tensor) and "scattered" in x.fill)
        empty = {names[0]: replace(call[names[0]], fill="constant.0")}
        for name in FORMATS:
            if name == "duplicates" and op.name in _OF_SPECIALS and is_complex(dtype):
                continue  # adding them up is complex arithmetic on an infinity, which is undefined
            # A linear kernel may take duplicates one by one, which rounds more unless all is exact.
            exact = name == "duplicates" and op.name not in _ZERO_AT_ZERO.split()
            filled = map_leaves(call, Tensor, _whole) if exact else call
            yield Draft({**filled, "sparse": names, "format": name}, quick=True)
            yield Draft({**call, **empty, "sparse": names, "format": name}, quick=False)


def _sparse(op: Operator) -> Iterator[Operator]:
    if op.name in _CALLS:
        yield form_of(
            *(op, "sparse", _Sparse),
            reference=signed(lambda **arguments: None, op, sparse=Number, format=Number),
            rule=_AnyZero(op.rule),
            dtypes=few_dtypes(op, INT64, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64),
            generators={"sparse": partial(_drafts, op)},
        )


DERIVATIONS = (_sparse,)
