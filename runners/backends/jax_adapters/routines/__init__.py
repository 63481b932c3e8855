"""The operators whose arguments need translating, under PyTorch's parameter names and defaults.

`inlining` turns each function into the body of a stand-alone script, so keep to what it reads:
assignments, `return`, `refuse(...)`, and `if` on anything but the elements of an array.
"""

from typing import Any

NO_AXIS = "JAX cannot name an axis of a 0-d array"


def refuse(condition: Any, reason: str) -> None:
    if condition:
        raise NotImplementedError(reason)
