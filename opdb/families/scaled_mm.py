"""The product of two float8 matrices, each with a scale for all of it or for each row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.drafts import Draft, Tensor, deep, laid_out, quick
from opmatrix.opdb.dtypes import BFLOAT16, FLOAT8S, FLOAT16, FLOAT32, FLOATS, Array, DType
from opmatrix.opdb.families.moving import demand
from opmatrix.opdb.families.sizes import LONG, MEDIUM, SHORT
from opmatrix.opdb.formats import widen
from opmatrix.opdb.operator import Arguments, Kept, Operator, like_input
from opmatrix.opdb.problem import Sum
from opmatrix.opdb.rules.float8_products import Float8Product

if TYPE_CHECKING:
    from opmatrix.opdb.judge import Judgement

_Sizes = tuple[int, int, int]  # of the result's rows, of each sum, and of its columns
_SMALL = (3, 7, 5)
_TILE = (16, 32, 16)
_COMMON = [_SMALL, _TILE, (9, 1, 9), (9, 2, 9), (SHORT, 9, 35), (0, 4, 3), (3, 0, 4), (257, 3, 259)]
_RARE = [(1, 1, 1), (1, SHORT, 1), (33, 65, 17), (64, 128, 64), (129, 16, 4), (4, 16, 129)]


def _scaled_mm(
    input: Kept,
    mat2: Kept,
    scale_a: Kept,
    scale_b: Kept,
    bias: Kept = None,
    scale_result: Kept = None,
    out_dtype: DType | None = None,
    use_fast_accum: bool = False,
) -> Sum:
    """`scale_result` multiplies a float8 result, and has no effect on any other."""
    demand(input.ndim == mat2.ndim == 2, "the operands must be matrices")
    demand(input.shape[1] == len(mat2), "the matrices' inner sizes differ")
    demand(input.dtype in FLOAT8S and mat2.dtype in FLOAT8S, "the matrices must be float8")
    dtype = input.dtype if out_dtype is None else out_dtype
    demand(dtype in (*FLOAT8S, *FLOATS), "opmatrix takes a floating-point out_dtype")
    scales = [scale_a, scale_b, *([] if scale_result is None else [scale_result])]
    demand(all(scale.dtype == FLOAT32 for scale in scales), "a scale must be float32")
    demand(all(scale.size == 1 for scale in scales[2:]), "scale_result must have one element")
    if scale_a.size == scale_b.size == 1:
        scale_a, scale_b = scale_a.reshape(()), scale_b.reshape(())
    else:
        by_row = (scale_a.shape, scale_b.shape) == ((len(input), 1), (1, mat2.shape[1]))
        demand(by_row, "the scales must be single numbers, or a column and a row")
    demand(bias is None or bias.size == mat2.shape[1], "the bias needs an element for each column")
    gain = scale_result.item() if scale_result is not None and dtype in FLOAT8S else 1
    factors = (widen(input) * widen(scale_a), widen(mat2) * widen(scale_b))
    return Sum(_product, factors, gain, addend=None if bias is None else gain * widen(bias))


def _product(left: Array, right: Array) -> Array:
    """BLAS may skip a zero, and so lose the NaN that it makes with an infinity."""
    if np.isfinite(left).all() and np.isfinite(right).all():
        return np.asarray(left @ right)
    return np.asarray(np.einsum("ik,kj->ij", left, right))


def _of_result(dtype: DType, arguments: Arguments) -> DType:
    wanted: DType | None = arguments.get("out_dtype")
    return like_input(dtype, arguments) if wanted is None else wanted


def _cause(judgement: "Judgement") -> Cause | None:
    question = judgement.question
    gain = question.call.arguments.get("scale_result")
    if gain is None:
        return None
    inverse = {**question.call.arguments, "scale_result": np.asarray(1 / gain)}
    divided = replace(question, call=replace(question.call, arguments=inverse))
    cause = Cause("wrong_factor", "divided by scale_result, not multiplied")
    return cause if divided.judge(judgement.outputs).ok else None


def _single(shape: tuple[int, ...], fill: str = "positive") -> Tensor:
    return Tensor(shape, fill, dtype=FLOAT32)


def _call(
    sizes: _Sizes,
    fill: str = "ordinary",
    scales: str = "positive",
    by_row: bool = False,
    **more: Any,
) -> Draft:
    rows, depth, columns = sizes
    usual = {
        "input": Tensor((rows, depth), fill),
        "mat2": Tensor((depth, columns), fill),
        "scale_a": _single((rows, 1) if by_row else (), scales),
        "scale_b": _single((1, columns) if by_row else (), scales),
        "out_dtype": FLOAT32,
    }
    return quick(**{name: x for name, x in (usual | more).items() if x is not None})


def _values(dtype: DType) -> Iterator[Draft]:
    (other,) = set(FLOAT8S) - {dtype}
    yield from map(_call, _COMMON)
    yield from deep(map(_call, _RARE))
    yield from (_call(sizes, by_row=True) for sizes in (_SMALL, (9, 9, 9), (SHORT, 9, 35)))
    # Whole numbers, whose sums even a matrix unit has exactly.
    yield from (_call((5, depth, 6), "whole.2", "whole") for depth in (SHORT, 1031))
    yield _call((2, 3001, 3), "whole.2", "constant.10")
    yield _call((9, SHORT, 9), "whole.7", by_row=True)
    yield _call(_SMALL, mat2=Tensor((7, 5), dtype=other))
    yield _call(_SMALL, use_fast_accum=True)
    yield _call(_SMALL, scale_result=_single((), "constant.30"))
    for result in (None, other, FLOAT16, BFLOAT16):
        yield _call((17, 5, 35), out_dtype=result)
    for result, bias in (
        (FLOAT32, FLOAT32),
        (BFLOAT16, BFLOAT16),
        (FLOAT16, FLOAT16),
        (None, FLOAT16),
    ):
        yield _call((5, 7, 5), bias=Tensor((5,), "ordinary.2", dtype=bias), out_dtype=result)
    yield _call((5, 7, 5), by_row=True, bias=Tensor((5,), dtype=BFLOAT16), out_dtype=BFLOAT16)


def _extremes(dtype: DType) -> Iterator[Draft]:
    for fill in ("binades", "subnormal", "huge", "sprinkled.5", "lone-nan"):
        yield _call((17, 5, 35), fill)
    # Every product of two values.
    yield _call((256, 1, 256), "every", "constant.10")
    yield _call((2, LONG, 3), "sparse", "constant.10", mat2=Tensor((LONG, 3), "whole.2"))
    yield _call((2, MEDIUM, 3), "positive")
    for result in (None, FLOAT16):
        # The unscaled sum is out of the result's range, and then the result itself.
        yield _call((17, 5, 35), "huge", "ordinary.-14", out_dtype=result)
        yield _call((17, 5, 35), "huge", out_dtype=result)
        yield _call((17, 5, 35), "subnormal", "positive.6", out_dtype=result)
    for bias in (None, Tensor((5,), dtype=FLOAT16)):
        gain = _single((), "constant.30")
        yield _call(_SMALL, scale_result=gain, bias=bias, out_dtype=dtype)


def _layout(dtype: DType) -> Iterator[Draft]:
    """Only the matrices: PyTorch wants packed scales, and cannot negate float8."""
    for sizes in ((17, 19, 35), _TILE):
        draft = _call(sizes, by_row=sizes == _TILE)
        matrices = {name: draft.arguments[name] for name in ("input", "mat2")}
        for placed in laid_out(dtype, Draft(matrices, quick=sizes != _TILE)):
            if all(x.layout != "negated" for x in placed.tensors.values()):
                yield replace(placed, arguments={**draft.arguments, **placed.arguments})


def _invalid(dtype: DType) -> Iterator[Draft]:
    yield _call(_SMALL, mat2=Tensor((6, 5)))
    yield _call(_SMALL, input=Tensor((2, 3, 7)))
    yield _call(_SMALL, mat2=Tensor((7, 5), dtype=FLOAT32))
    yield _call(_SMALL, scale_a=_single((3, 1)))
    yield _call(_SMALL, scale_a=Tensor((), dtype=FLOAT16))
    yield _call(_SMALL, bias=_single((3,)))
    yield _call(_SMALL, scale_result=_single((2,)))


OPERATORS = (
    Operator(
        *("_scaled_mm", "matmul", _scaled_mm, Float8Product(), FLOAT8S),
        {"values": _values, "extremes": _extremes, "layout": _layout},
        _of_result,
        invalid=_invalid,
        cause=_cause,
    ),
)
