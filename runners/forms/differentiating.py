"""Derivatives of a plain kernel, by PyTorch's autograd or JAX's transformations."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.derivatives.forms import Derivative, holds_inexact, listed
from opmatrix.opdb.dtypes import is_complex
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.runners.arrays import Library
from opmatrix.runners.execution import Inapplicable
from opmatrix.runners.forms import Driver, Plain

Arrays = Sequence[Any]
Function = Callable[..., list[Any]]  # from the differentiable operands to the inexact results

# How the libraries say that they have no such derivative, where it is no NotImplementedError.
_LACKING = re.compile(
    r"derivative for .* is not implemented|does not support automatic differentiation"
    r"|is not differentiable|differentiation does not work|does not support differentiation"
    r"|can't apply forward-mode autodiff|marked with @once_differentiable|backward is unsupported"
)


class _Torch:
    def __init__(self) -> None:
        import torch

        self.torch, self.array = torch, torch.Tensor

    def _back(self, outputs: Arrays, inputs: Arrays, weights: Arrays, again: bool) -> list[Any]:
        """What the graph does not reach has a gradient of zero."""
        pairs = [(x, w) for x, w in zip(outputs, weights, strict=True) if x.requires_grad]
        found: Arrays = [None] * len(inputs)
        if pairs:
            outputs, weights = zip(*pairs, strict=True)
            found = self.torch.autograd.grad(
                outputs, inputs, weights, create_graph=again, allow_unused=True
            )
        return self._dense(found, inputs)

    def _dense(self, found: Arrays, likes: Arrays) -> list[Any]:
        return [
            self.torch.zeros_like(like) if x is None or x._is_zerotensor() else x.to_dense()
            for x, like in zip(found, likes, strict=True)
        ]

    def grad(self, function: Function, operands: Arrays, cotangent: Arrays) -> list[Any]:
        leaves = [x.detach().requires_grad_() for x in operands]
        return self._back(function(*leaves), leaves, cotangent, again=False)

    def jvp(self, function: Function, operands: Arrays, tangent: Arrays) -> list[Any]:
        forward = self.torch.autograd.forward_ad
        with forward.dual_level():
            results = function(*map(forward.make_dual, operands, tangent))
            primals, tangents = zip(*map(forward.unpack_dual, results), strict=True)
            return self._dense(tangents, primals)

    def gradgrad(
        self, function: Function, operands: Arrays, cotangent: Arrays, tangent: Arrays
    ) -> list[Any]:
        weights, leaves = (
            [x.detach().requires_grad_() for x in xs] for xs in (cotangent, operands)
        )
        gradients = self._back(function(*leaves), leaves, weights, again=True)
        return self._back(gradients, [*weights, *leaves], tangent, again=False)


class _Jax:
    def __init__(self) -> None:
        import jax

        self.jax, self.array = jax, jax.Array

    def grad(self, function: Function, operands: Arrays, cotangent: Arrays) -> list[Any]:
        """JAX's cotangents and gradients are the conjugates of PyTorch's."""
        _, pull_back = self.jax.vjp(function, *operands)
        return self._conjugates(pull_back(self._conjugates(cotangent)))

    def _conjugates(self, arrays: Arrays) -> list[Any]:
        """JAX would compile even the conjugate of a real array."""
        return [x.conj() if is_complex(x.dtype) else x for x in arrays]

    def jvp(self, function: Function, operands: Arrays, tangent: Arrays) -> list[Any]:
        return list(self.jax.jvp(function, list(operands), list(tangent))[1])

    def gradgrad(
        self, function: Function, operands: Arrays, cotangent: Arrays, tangent: Arrays
    ) -> list[Any]:
        def gradients(*arrays: Any) -> list[Any]:
            return self.grad(function, arrays[len(cotangent) :], arrays[: len(cotangent)])

        return self.grad(gradients, [*cotangent, *operands], tangent)


@contextmanager
def _lacking_as_unsupported() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, TypeError, ValueError) as error:
        if _LACKING.search(str(error)):
            raise NotImplementedError(str(error)) from error
        raise


def ask_only_true_gradients(op: Derivative, library: Library, forward: Arguments) -> None:
    """Of JAX, which derives them from the plain kernel."""
    complete = {**op.plain.defaults, **forward}
    if (
        library.name == "jax"
        and op.form != "jvp"
        and op.method.chosen(complete).weighted(**complete)
    ):
        raise Inapplicable("PyTorch defines this gradient to differ from the true one")


def _differentiate(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    assert isinstance(op, Derivative)
    if library.name == "numpy":
        raise NotImplementedError(f'NumPy has no autograd; register a kernel with form="{op.form}"')
    autograd = _Torch() if library.name == "torch" else _Jax()
    forward, operands = op.forward(arguments), op.differentiable(arguments, autograd.array)
    complete = {**op.plain.defaults, **forward}
    ask_only_true_gradients(op, library, forward)
    written = op.plain.updated(forward, autograd.array) if library.mutable else {}

    def function(*values: Any) -> list[Any]:
        changed = dict(zip(operands, values, strict=True))
        # Autograd refuses a write to what it differentiates by.
        changed |= {label: changed[label].clone() for label in changed if label in written}
        results = listed(plain(**map_leaves(forward, autograd.array, changed.get)))
        if op.method.observed:
            results = list(op.method.observed(results, **complete))
        return list(filter(holds_inexact, results))

    directions = [listed(x) for name, x in arguments.items() if name not in forward]
    with _lacking_as_unsupported():
        return tuple(getattr(autograd, op.form)(function, list(operands.values()), *directions))


DRIVERS = {
    "grad": Driver(_differentiate, frozenset({"grad"})),
    "jvp": Driver(_differentiate, frozenset({"jvp"})),
    "gradgrad": Driver(_differentiate, frozenset({"grad"})),
}
