"""Activation functions, and the softmaxes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft, Tensor, quick
from opmatrix.opdb.dtypes import FLOATS, INEXACT, REAL_NUMBERS, Array, DType
from opmatrix.opdb.families.along import Along, axes
from opmatrix.opdb.families.binary import Lean
from opmatrix.opdb.families.elementwise import Pointwise, Variant, refusing
from opmatrix.opdb.families.unary import sigmoid
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.rules.base import Exact, Rule, if_complex
from opmatrix.opdb.rules.propagated import Propagated
from opmatrix.opdb.rules.scaled import ComplexGate
from opmatrix.opdb.special import erf, erfc, pi


def activation(
    reference: Callable[..., Any],
    rule: Rule,
    *variants: Variant,
    dtypes: tuple[DType, ...] = FLOATS,
    cases: Pointwise | Lean | None = None,
    **rest: Any,
) -> Operator:
    name = f"nn.functional.{reference.__name__}"
    generators = (cases or Lean(_points(variants))).generators
    return Operator(
        name, "activation", reference, rule, dtypes, generators, elementwise=True, **rest
    )


def _points(variants: Sequence[Variant]) -> Pointwise:
    return Pointwise({"input": "ordinary"}, lambda dtype: variants)


def briefly(*variants: Variant) -> Lean:
    """For arguments that take no other path through a kernel, and so need no dense cover."""
    return Lean(_points(variants), lambda dtype, draft: len(draft.arguments) > 1)


def relu(input: Array) -> Array:
    return np.asarray(np.maximum(input, 0))


def _gelu_cubic(x: Any) -> Any:
    return np.sqrt(2 / pi(x)) * (x + x.dtype.type("0.044715") * (x * x * x))


def gelu(input: Any, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise ValueError("approximate is 'none' or 'tanh'")
    if approximate == "tanh":
        return input * sigmoid(2 * _gelu_cubic(input))
    return input * (0.5 * erfc(-input * np.sqrt(input.dtype.type(0.5))))


def _textbook_gelu(input: Any, approximate: str) -> Any:
    if approximate == "tanh":
        return 0.5 * input * (1 + np.tanh(_gelu_cubic(input)))
    return 0.5 * input * (1 + erf(input * np.sqrt(input.dtype.type(0.5))))


def silu(input: Any) -> Any:
    return input * sigmoid(input)


def at_minus_infinity(input: Array, **rest: Any) -> Mask:
    """The limit is zero, and the defining product is NaN."""
    return np.asarray(input == -np.inf)


def softplus(input: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    scaled = input * beta
    smooth = (np.maximum(scaled, 0) + np.log1p(np.exp(-np.abs(scaled)))) / beta
    return np.where(scaled > threshold, input, smooth)


def logsigmoid(input: Any) -> Any:
    return np.minimum(input, 0) - np.log1p(np.exp(-np.abs(input)))


def mish(input: Any) -> Any:
    return input * np.tanh(-logsigmoid(-input))


def elu(input: Any, alpha: float = 1.0) -> Any:
    return np.where(input > 0, input, alpha * np.expm1(input))


def celu(input: Any, alpha: float = 1.0) -> Any:
    if not alpha:
        raise ValueError("alpha cannot be 0")
    return np.where(input > 0, input, alpha * np.expm1(input / alpha))


def selu(input: Any) -> Any:
    scale, alpha = map(input.dtype.type, ("1.0507009873554804934193", "1.6732632423543772848170"))
    return scale * elu(input, alpha)


def _shifted(input: Any, dim: int) -> Any:
    return input - input.max(axes(input, dim), keepdims=True, initial=-np.inf)


def softmax(input: Any, dim: int, dtype: DType | None = None) -> Any:
    weights = np.exp(_shifted(input, dim))
    return weights / weights.sum(axes(input, dim), keepdims=True)


def log_softmax(input: Any, dim: int, dtype: DType | None = None) -> Any:
    shifted = _shifted(input, dim)
    return shifted - np.log(np.exp(shifted).sum(axes(input, dim), keepdims=True))


def _beside_infinity(input: Array, dim: int, dtype: DType | None) -> Mask:
    """inf / inf: kernels give NaN in the whole row, in one place, or the limit."""
    return np.asarray(np.isposinf(input).any(axes(input, dim), keepdims=True))


def _empty_rows(dtype: DType) -> Iterator[Draft]:
    yield quick(input=Tensor((3, 0)), dim=1)


def _softmax(reference: Callable[..., Any]) -> Operator:
    name, generators = reference.__name__, Along(_empty_rows).generators
    return Operator(
        *(name, "activation", reference, Propagated(), FLOATS, generators),
        aliases=(f"_{name}",),
        undefined=_beside_infinity,
    )


OPERATORS = (
    activation(relu, Exact(any_zero=lambda input: input == 0), dtypes=REAL_NUMBERS),
    activation(
        gelu,
        Propagated(textbook=(_textbook_gelu,)),
        {"approximate": "tanh"},
        invalid=refusing({"approximate": "sigmoid"}),
        undefined=at_minus_infinity,
    ),
    activation(
        silu, if_complex(Propagated(), ComplexGate()), dtypes=INEXACT, undefined=at_minus_infinity
    ),
    activation(
        softplus, Propagated(), {"beta": 3}, {"threshold": 1}, {"beta": 0.5, "threshold": 2}
    ),
    activation(logsigmoid, Propagated(), aliases=("log_sigmoid", "log_sigmoid_forward")),
    activation(mish, Propagated(), undefined=at_minus_infinity),
    activation(elu, Propagated(), cases=briefly({"alpha": 2.7}, {"alpha": -0.5})),
    activation(
        celu,
        Propagated(),
        cases=briefly(*({"alpha": x} for x in (2.7, 0.5, -2.7, -0.5))),
        invalid=refusing({"alpha": 0.0}),
    ),
    activation(selu, Propagated()),
    _softmax(softmax),
    _softmax(log_softmax),
)
