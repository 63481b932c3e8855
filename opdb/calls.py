"""One call of an operator, with its operands' values and layouts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.layouts import CONTIGUOUS, conform, place

Subscript = Annotated[Any, "an integer, slice, None, Ellipsis or tensor, or a tuple of them"]
_SEQUENCES = (list, tuple)


def map_leaves(
    arguments: Mapping[str, Any], kind: Any, convert: Callable[[str, Any], Any]
) -> dict[str, Any]:
    """Apply `convert(label, leaf)` to each `kind`. One in a list has a label like `tensors[0]`."""
    return {name: _visit(name, value, kind, convert) for name, value in arguments.items()}


def _visit(label: str, value: Any, kind: Any, convert: Callable[[str, Any], Any]) -> Any:
    if isinstance(value, kind):
        return convert(label, value)
    if isinstance(value, _SEQUENCES):
        items = [_visit(f"{label}[{k}]", item, kind, convert) for k, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    return value


@dataclass(frozen=True, eq=False)
class Call:
    """`arguments` go by PyTorch's parameter names, in its order, and omit what is left default.

    Arrays hold the logical values. `layouts` says, by label, how the kernel is to receive them.
    """

    op: str
    arguments: Mapping[str, Any]
    layouts: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def arrays(self) -> dict[str, Array]:
        found: dict[str, Array] = {}
        map_leaves(self.arguments, np.ndarray, found.setdefault)
        return found

    @cached_property
    def size(self) -> int:
        return sum(array.size for array in self.arrays.values())

    def map_arrays(self, convert: Callable[[str, Array], Array]) -> "Call":
        def conformed(label: str, array: Array) -> Array:
            return conform(np.asarray(convert(label, array)), self.layouts.get(label, CONTIGUOUS))

        return replace(self, arguments=map_leaves(self.arguments, np.ndarray, conformed))

    def placed(self) -> dict[str, Any]:
        """The arguments, with a `Strided` for each array."""
        return map_leaves(
            self.arguments,
            np.ndarray,
            lambda label, array: place(array, self.layouts.get(label, CONTIGUOUS)),
        )

    def __str__(self) -> str:
        def outline(label: str, array: Array) -> _Outline:
            layout = f" {self.layouts[label]}" if label in self.layouts else ""
            return _Outline(f"{array.dtype.name}{list(array.shape)}{layout}")

        shown = map_leaves(self.arguments, np.ndarray, outline)
        words = [
            f"{name}={value.name if isinstance(value, np.dtype) else repr(value)}"
            for name, value in shown.items()
        ]
        return f"{self.op}({', '.join(words).removeprefix('input=')})"


class _Outline(str):
    __repr__ = str.__str__
