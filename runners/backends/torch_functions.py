"""Lookup of PyTorch's functions, some of which the installed release may not have."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from types import ModuleType
from typing import Any, NoReturn

# PyTorch keeps each removed function here, as a stub that raises RuntimeError for any arguments.
_REMOVED_FUNCTIONS_MODULE = "torch._linalg_utils"


@dataclass(frozen=True)
class UnavailableFunction:
    """A kernel that reports every call as unsupported."""

    reason: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(self.reason)


def find_function(torch: ModuleType, path: str) -> Callable[..., Any]:
    """`torch.<path>`, or an `UnavailableFunction` if that is missing or has been removed."""
    try:
        function: Callable[..., Any] = attrgetter(path)(torch)
    except AttributeError:
        return UnavailableFunction(f"PyTorch {torch.__version__} has no torch.{path}")
    if getattr(function, "__module__", None) == _REMOVED_FUNCTIONS_MODULE:
        return UnavailableFunction(f"PyTorch {torch.__version__} has removed torch.{path}")
    return function
