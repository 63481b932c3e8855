"""Signatures of users' callables, read without evaluating their annotations."""

import inspect
from collections.abc import Callable
from functools import partial
from types import FunctionType, MethodType
from typing import Any


def read_signature(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature(function)`, without annotations.

    Python 3.14 and later evaluate annotations on first access, so `inspect.signature` raises
    NameError for a name imported under `TYPE_CHECKING`. Its `annotation_format` parameter avoids
    that, but does not exist in Python 3.12.
    """
    return inspect.signature(_copy_without_annotations(function))


def _copy_without_annotations(function: Any) -> Any:
    function = inspect.unwrap(function, stop=_has_own_signature)
    if isinstance(function, MethodType):
        return MethodType(_copy_without_annotations(function.__func__), function.__self__)
    if getattr(function, "__signature__", None) is not None:
        return function
    if isinstance(function, partial):
        inner = _copy_without_annotations(function.func)
        return partial(inner, *function.args, **function.keywords)
    if isinstance(function, FunctionType):
        copy = FunctionType(
            function.__code__, {}, argdefs=function.__defaults__, closure=function.__closure__
        )
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy
    if callable(function) and isinstance(type(function).__call__, FunctionType):
        return _copy_without_annotations(function.__call__)
    return function


def _has_own_signature(function: Any) -> bool:
    """Where `inspect.signature` stops following `__wrapped__`."""
    return hasattr(function, "__signature__") or isinstance(function, MethodType)
