"""Normalisation over the last dimensions, and of slices to a greatest norm."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, quick
from opmatrix.opdb.dtypes import FLOATS, INEXACT, Array, DType, Shape, is_complex
from opmatrix.opdb.families.along import BOX, Along, Lean, each
from opmatrix.opdb.families.autocast import Layer
from opmatrix.opdb.families.elementwise import Variant
from opmatrix.opdb.families.sizes import SHORT
from opmatrix.opdb.formats import accumulator_of, format_of
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.opdb.rules.base import if_complex
from opmatrix.opdb.rules.cancelling import ComplexRootMeanSquare
from opmatrix.opdb.rules.moments import WithMoments
from opmatrix.opdb.rules.propagated import Propagated

RENORM_EPS = 1e-7  # which PyTorch adds to the norm in every dtype


def moments(input: Any, along: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """The mean, the deviations from it, and their mean square."""
    count = math.prod(input.shape[axis] for axis in along)
    mean = input.sum(along, keepdims=True) / count
    centred = input - mean
    return mean, centred, np.square(centred).sum(along, keepdims=True) / count


def affine(result: Any, weight: Any, bias: Any) -> Any:
    result = result if weight is None else result * weight
    return result if bias is None else result + bias


def _last_axes(input: Any, normalized_shape: Sequence[int], *parameters: Any) -> tuple[int, ...]:
    shape = tuple(np.atleast_1d(normalized_shape))
    given = [input.shape[-len(shape) :], *(x.shape for x in parameters if x is not None)]
    if not shape or any(other != shape for other in given):
        raise ValueError("normalized_shape must end input's shape, and equal weight's and bias's")
    return tuple(range(-len(shape), 0))


def layer_norm(
    input: Any,
    normalized_shape: Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Any:
    return native_layer_norm(input, normalized_shape, weight, bias, eps)[0]


def native_layer_norm(
    input: Any, normalized_shape: Sequence[int], weight: Any, bias: Any, eps: float
) -> tuple[Any, Any, Any]:
    mean, centred, variance = moments(input, _last_axes(input, normalized_shape, weight, bias))
    spread = np.sqrt(variance + eps)
    return affine(centred / spread, weight, bias), mean, 1 / spread


def rms_norm(
    input: Any, normalized_shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Any:
    along = _last_axes(input, normalized_shape, weight)
    count = math.prod(input.shape[axis] for axis in along)
    mean_square = np.square(input).sum(along, keepdims=True) / count
    return affine(input / np.sqrt(mean_square + eps), weight, None)


def _resolve_eps(dtype: DType, arguments: Arguments) -> Arguments:
    """By default, the `eps` of `rms_norm` is the machine epsilon of the accumulator."""
    if arguments["eps"] is not None:
        return {}
    return {"eps": 2 * accumulator_of(format_of(dtype)).unit}


def _other_axes(input: Any, dim: int) -> tuple[int, ...]:
    kept = normalize_axis_index(dim, input.ndim)
    return tuple(axis for axis in range(input.ndim) if axis != kept)


def renorm(input: Any, p: float, dim: int, maxnorm: float) -> Any:
    if input.ndim < 2 or not p > 0 or not maxnorm >= 0:
        raise ValueError("renorm needs two dimensions or more, p > 0 and maxnorm >= 0")
    along = _other_axes(input, dim)
    size = np.hypot(input.real, input.imag) if is_complex(input.dtype) else np.abs(input)
    if p == math.inf:
        if any(input.shape[axis] == 0 for axis in along):
            raise ValueError("an empty slice has no greatest element")
        norm = size.max(along, keepdims=True)
    else:
        norm = (size**p).sum(along, keepdims=True) ** (1 / size.dtype.type(p))
    return np.where(norm > maxnorm, input * (maxnorm / (norm + RENORM_EPS)), input)


def _beside_nan(input: Array, p: float, dim: int, maxnorm: float) -> Mask:
    """A norm of NaN is neither above `maxnorm` nor below it. A complex infinity has no product."""
    lost = np.isnan(input) | (np.isinf(input) & is_complex(input.dtype))
    return np.asarray(lost.any(_other_axes(input, dim), keepdims=True) & ~np.isnan(input))


def _of_nothing(input: Array, **others: Any) -> Mask:
    return not input.size


def _over_last_dim(tensor: Tensor, dim: int) -> list[Variant]:
    if not tensor.shape or tensor.axis != len(tensor.shape) - 1:
        return []
    shape = tensor.shape[-1:]
    plain: Variant = {"input": tensor, "normalized_shape": shape}
    scaled = {**plain, "weight": Tensor(shape, "nonzero"), "bias": Tensor(shape)}
    return [plain, scaled] if tensor.fill == "ordinary" else [plain]


def _arguments(dtype: DType) -> Iterator[Draft]:
    for shape, always in ((BOX[1:], True), (BOX[2:], False), (BOX, False)):
        weight, bias = Tensor(shape, "nonzero"), Tensor(shape)
        variants: list[dict[str, Any]] = [{}, {"weight": weight}, {"bias": bias}, {"eps": 0.5}]
        variants.append({"weight": weight, "bias": bias, "eps": 2.0**-3})
        yield from each(
            Tensor(BOX), *({"normalized_shape": shape, **x} for x in variants), quick=always
        )
    # A variance near eps, where it matters how large eps is and where it is added.
    faint = Tensor(BOX, "ordinary.-9")
    yield from each(faint, *({"normalized_shape": BOX[2:], **x} for x in ({}, {"eps": 2.0**-14})))


def _row_scales(dtype: DType) -> Iterator[Draft]:
    """The last two have a mean square near the machine epsilon of float32 and of float64."""
    yield from _arguments(dtype)
    for fill in ("graded", "staggered.2", "ordinary.3", "ordinary.-12", "ordinary.-26"):
        yield quick(input=Tensor((9, 17), fill, axis=1), normalized_shape=(17,))


class _LastDims(Lean):
    def extremes(self, dtype: DType) -> Iterator[Draft]:
        yield from super().extremes(dtype)
        yield from self._drafts([((9, SHORT), 1), ((3, 1025), 1)], "loud-channel")
        yield from self._drafts([((9, 17), 1)], "offset.65 constant.0")


def _like_layer_norm(change: Any) -> dict[Any, Any]:
    """`change(arguments)` turns those of `layer_norm` into the operator's own."""

    def changed(generator: Any, dtype: DType) -> Iterator[Draft]:
        return (replace(x, arguments=change(x.arguments)) for x in generator(dtype))

    generators = _LastDims(_row_scales, _over_last_dim, [{"eps": 0.5}]).generators
    return {check: partial(changed, generator) for check, generator in generators.items()}


def _all_given(arguments: Variant) -> Variant:
    return {"weight": None, "bias": None, "eps": 1e-5, **arguments}


def _without_bias(arguments: Variant) -> Variant:
    return {name: value for name, value in arguments.items() if name != "bias"}


def _misfits(dtype: DType, change: Any = dict) -> Iterator[Draft]:
    wrong: list[Variant] = [{"normalized_shape": x} for x in ((5,), (), (2, *BOX), (6, 5))]
    wrong += [{"normalized_shape": (6,), "weight": Tensor(x)} for x in ((5,), (1, 6))]
    return each(Tensor(BOX), *map(change, wrong))


def _slices(tensor: Tensor, dim: int) -> list[Variant]:
    """Each row along `dim` is one slice."""
    if len(tensor.shape) < 2:
        return []
    return [{"input": tensor, "p": 2, "dim": (dim + 1) % len(tensor.shape), "maxnorm": 0.75}]


def _orders(dtype: DType) -> Iterator[Draft]:
    shape: Shape = (4, 3, 5)
    for p, (dim, fill) in product((1, 2, 3, 0.5, math.inf), ((0, "graded"), (-1, "ordinary"))):
        yield quick(input=Tensor(shape, fill), p=p, dim=dim, maxnorm=1.5)
    rows = Tensor((9, 17), "graded", axis=1)
    yield from each(rows, *({"p": 2, "dim": 0, "maxnorm": x} for x in (0, 0.1, 2, 1000)))
    yield quick(input=Tensor(shape), p=2, dim=1, maxnorm=4.25)
    yield quick(input=Tensor(shape, "ordinary.-12"), p=1, dim=1, maxnorm=2.0**-10)


def _bad_renorms(dtype: DType) -> Iterator[Draft]:
    valid = {"input": Tensor((3, 4)), "p": 2, "dim": 0, "maxnorm": 1}
    changes: list[Variant] = [{"input": Tensor((4,))}, {"p": 0}, {"p": -1}, {"dim": 2}]
    return (quick(**{**valid, **change}) for change in (*changes, {"maxnorm": -1}))


_ROOT_MEAN_SQUARE = if_complex(Propagated(), ComplexRootMeanSquare())

OPERATORS = (
    Layer(
        *("nn.functional.layer_norm", "norm", layer_norm, Propagated(), FLOATS),
        Along(_arguments, _over_last_dim, [{"eps": 0.5}]).generators,
        invalid=_misfits,
    ),
    Layer(
        *("native_layer_norm", "norm", native_layer_norm, WithMoments(), FLOATS),
        _like_layer_norm(_all_given),
        undefined=_of_nothing,
        invalid=partial(_misfits, change=_all_given),
    ),
    Layer(
        *("nn.functional.rms_norm", "norm", rms_norm, _ROOT_MEAN_SQUARE, INEXACT),
        _like_layer_norm(_without_bias),
        invalid=_misfits,
        resolve_defaults=_resolve_eps,
    ),
    Operator(
        *("renorm", "norm", renorm, Propagated(), INEXACT),
        Lean(_orders, _slices, swaps={"twin-peaks": "sparse"}).generators,
        undefined=_beside_nan,
        invalid=_bad_renorms,
    ),
)
