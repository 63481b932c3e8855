"""The plain kernel under its array library's `jit` or `vmap`, or with an operand on the host."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.derivatives.forms import Derivative
from opmatrix.opdb.layouts import place
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.opdb.parameters import parameter_of
from opmatrix.opdb.registry import operator_named
from opmatrix.runners.arrays import Library
from opmatrix.runners.execution import Inapplicable
from opmatrix.runners.forms import Driver, Plain
from opmatrix.runners.forms.differentiating import ask_only_true_gradients

# How PyTorch says that a transform does not cover a call.
_NOT_COVERED = re.compile(
    r"Batching rule not implemented|vmap: .*(not support|do not yet support|NYI)|NYI: querying",
    re.DOTALL,
)
_DATA_DEPENDENT = "trying to get value out of a tracing tensor"  # from `make_fx`


def _library(library: Library) -> tuple[Any, Any]:
    """Its module, and the class of its arrays."""
    if library.name == "numpy":
        raise NotImplementedError("NumPy has no transforms")
    module = import_module(library.name)
    return module, module.Tensor if library.name == "torch" else module.Array


def _of_arrays(
    function: Callable[..., Any], library: Library, arguments: Arguments
) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The call as a function of its arrays alone, by position, and those arrays by label."""
    _, kind = _library(library)
    arrays: dict[str, Any] = {}
    map_leaves(arguments, kind, arrays.setdefault)

    def call(*values: Any) -> Any:
        given = dict(zip(arrays, values, strict=True))
        result = function(**map_leaves(arguments, kind, lambda label, _: given[label]))
        return tuple(result) if isinstance(result, tuple | list) else result

    return call, arrays


@contextmanager
def _covered(library: Library) -> Iterator[None]:
    """What a library documents that it cannot trace or map is unsupported, and not wrong."""
    untraceable: Any = ()
    if library.name == "jax":
        errors = import_module("jax.errors")
        untraceable = errors.JAXTypeError, errors.NonConcreteBooleanIndexError
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except untraceable as error:
        raise NotImplementedError("JAX needs the values of an array here") from error
    except RuntimeError as error:
        if _DATA_DEPENDENT in str(error):
            raise NotImplementedError("PyTorch needs the values of a tensor here") from error
        if _NOT_COVERED.search(str(error)):
            raise NotImplementedError(str(error)) from error
        raise


def _other_values(op: Operator, label: str, x: Any) -> Any:
    """To trace on, so that a value, a sign or an order which became a constant shows.

    The call stays valid: halving keeps the structure of a matrix, and reversing the set of values.
    """
    if x.is_floating_point() and x.itemsize == 1:  # PyTorch has no arithmetic on float8
        return x
    if parameter_of(label) in op.operand_names and op.family != "linalg":
        x = x.flip(tuple(range(x.ndim)))
    return x / 2 if x.is_floating_point() or x.is_complex() else x


def _jit(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    call, arrays = _of_arrays(plain, library, arguments)
    module = import_module(library.name)
    with _covered(library):
        if library.name == "jax":
            return module.jit(call)(*arrays.values())
        examples = tuple(_other_values(op, label, x) for label, x in arrays.items())
        make_fx = import_module("torch.fx.experimental.proxy_tensor").make_fx
        return make_fx(call)(*examples)(*arrays.values())


def _mapped(function: Callable[..., Any], library: Library, arguments: Arguments) -> Any:
    """`function` over the slices of the arguments named in `batched`, moved to `batch_dim`."""
    rest = dict(arguments)
    names, dim = rest.pop("batched"), rest.pop("batch_dim", 0)
    call, arrays = _of_arrays(function, library, rest)
    dims = tuple(dim if label.partition("[")[0] in names else None for label in arrays)
    module = import_module(library.name)

    def moved(array: Any, to: int | None) -> Any:
        if to is None:
            return array
        if library.name == "jax":
            # On the host, which saves compiling a transposition that is not under test.
            return library.build(place(np.moveaxis(np.asarray(array), 0, to))).value
        return array.movedim(0, to).contiguous()

    with _covered(library):
        return module.vmap(call, dims)(*map(moved, arrays.values(), dims))


def _vmap(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    return _mapped(plain, library, arguments)


def _per_sample(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    gradient = operator_named(f"{op.plain.name}@grad")
    assert isinstance(gradient, Derivative)
    forward = {name: x for name, x in arguments.items() if name in op.plain.signature.parameters}
    ask_only_true_gradients(gradient, library, forward)

    def gradients(cotangent: Any, **sample: Any) -> Any:
        module, kind = _library(library)
        operands = gradient.differentiable(sample, kind)

        def function(*values: Any) -> Any:
            return plain(**map_leaves(sample, kind, dict(zip(operands, values, strict=True)).get))

        vjp = module.func.vjp if library.name == "torch" else module.vjp
        return vjp(function, *operands.values())[1](cotangent)

    return _mapped(gradients, library, arguments)


def _host(op: Operator, plain: Plain, library: Library, arguments: Arguments) -> Any:
    """PyTorch lets a 0-d operand stay on the host, beside operands on a device."""
    if library.name != "torch":
        raise Inapplicable("only PyTorch mixes host and device operands")
    _, kind = _library(library)
    return plain(**map_leaves(arguments, kind, lambda _, x: x if x.ndim else x.cpu()))


DRIVERS = {
    "jit": Driver(_jit, frozenset({"jit"})),
    "vmap": Driver(_vmap, frozenset({"vmap"})),
    "per-sample-grad": Driver(_per_sample, frozenset({"vmap", "grad"})),
    "host": Driver(_host, frozenset({"host"})),
}
