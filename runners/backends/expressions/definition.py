"""What a definition of an elementwise kernel consists of."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from opmatrix.runners.backends.expressions.nodes import Expr, Type, load

CONDITION = "condition"  # the one operand that takes no part in promotion; it loads as 0 or 1


class Integers(Enum):
    """What becomes of operands whose common dtype is an integer."""

    KEPT = auto()
    TO_FLOAT = auto()
    REFUSED = auto()


@dataclass(frozen=True, eq=False)
class Definition:
    """One kernel. An operator has several if its options or optional operands change the formula.

    The positional parameters of `formula` are operands, which promote and broadcast, and those
    after `*` are scalars. All have PyTorch's names and defaults, and load in one type.
    """

    op: str
    formula: Callable[..., Expr]
    integers: Integers = Integers.TO_FLOAT
    # The option that picks this definition, and its value. None stands for the default.
    when: tuple[str, str | None] | None = None
    ascending: bool = False  # whether a call is invalid if its first scalar exceeds its second
    always_float32: bool = False

    @cached_property
    def operands(self) -> tuple[str, ...]:
        return tuple(inspect.getfullargspec(self.formula).args)

    @cached_property
    def scalars(self) -> dict[str, float | None]:
        """Each with its default, or None if it has none."""
        spec = inspect.getfullargspec(self.formula)
        return {name: (spec.kwonlydefaults or {}).get(name) for name in spec.kwonlyargs}

    def expression(self, type: Type) -> Expr:
        """Its type is `type`, or BOOL."""
        return self.formula(**{name: load(name, type) for name in (*self.operands, *self.scalars)})
