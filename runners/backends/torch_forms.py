"""PyTorch's methods, Python operators, aliases, and in-place and `out=` functions."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from opmatrix.opdb.checks import spellings
from opmatrix.opdb.checks.calling import other_calls
from opmatrix.opdb.checks.targets import writing_forms
from opmatrix.opdb.operator import Operator
from opmatrix.runners.backend import Backend, Kernel
from opmatrix.runners.backends.torch_functions import UnavailableFunction, find_function

Function = Callable[..., Any]


def register_forms(backend: Backend, torch: ModuleType, op: Operator, plain: Function) -> None:
    for form in (*other_calls(op), *writing_forms(op)):
        backend.add(form, Kernel(_function(torch, form, plain), strides=True, composed=False))


def _function(torch: ModuleType, form: Operator, plain: Function) -> Function:
    if isinstance(plain, UnavailableFunction):  # the method of a removed function is a stub too
        return plain
    op = form.plain
    match form.form:
        case "out":
            return plain
        case "operator" | "augmented":
            return _by_position(op, spellings.python_operator(form))
        case "method":
            return _on_input(torch, op, spellings.method_name(op))
        case "inplace" if op.family == "foreach":
            return find_function(torch, f"{op.name}_")
        case "inplace" if op.name.startswith("nn.functional."):
            return partial(plain, inplace=True)
        case "inplace":
            return _on_input(torch, op, f"{op.short_name}_")
    return _by_position(op, find_function(torch, form.form))


def _by_position(op: Operator, function: Function, first: str | None = None) -> Function:
    """The forms of an operator differ in the names of what it requires, but not in its order."""
    parameters = op.signature.parameters.items()
    required = [k for k, p in parameters if k not in op.defaults and p.kind is not p.KEYWORD_ONLY]
    order = sorted(required, key=lambda name: name != first)
    leading = list(op.signature.parameters)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        named = dict(zip(leading, args, strict=False)) | kwargs
        return function(*[named.pop(name) for name in order], **named)

    return kernel


def _on_input(torch: ModuleType, op: Operator, name: str) -> Function:
    if isinstance(attribute := find_function(torch, f"Tensor.{name}"), UnavailableFunction):
        return attribute

    def method(tensor: Any, /, *args: Any, **kwargs: Any) -> Any:
        found = getattr(tensor, name)
        return found(*args, **kwargs) if callable(found) else found  # `real` is an attribute

    return _by_position(op, method, first="input")
