"""Operator conformance: does this backend compute this operator correctly, on this hardware?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opmatrix.api import Backend, Verdict, assert_conforms, judge
    from opmatrix.opdb.custom import operator

__all__ = ["Backend", "Verdict", "assert_conforms", "judge", "operator"]


def __getattr__(name: str) -> Any:
    # On first use, so that `opmatrix --help` and the service do not pay for the runners.
    if name in __all__:
        # A module that declares operators is loaded by the registry, so it must not need that.
        home = "opmatrix.opdb.custom" if name == "operator" else "opmatrix.api"
        return getattr(import_module(home), name)
    raise AttributeError(f"module 'opmatrix' has no attribute {name!r}")
