"""Kernels derived from a reference, and what they are given to work with."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.dtypes import ALL, FLOAT32, HALVES, Array, DType
from opmatrix.opdb.formats import map_parts, narrow, widen
from opmatrix.opdb.judge import Question, quietly
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.problem import as_outputs
from opmatrix.runners.audit.witnesses import GENERAL, Witness
from opmatrix.runners.execution import Broke, Outcome, Returned

Outputs = tuple[Array, ...]

# Gives what a reference would, which is then rounded to the result's dtype, or else an Outcome.
Kernel = Callable[["Site"], Any]


class Unaffected(Exception):
    """On this call the kernel is no different from the reference."""


def only_if(condition: Any) -> None:
    if not condition:
        raise Unaffected


def same_bits(first: Outputs, second: Outputs) -> bool:
    return len(first) == len(second) and all(
        (x.dtype, x.shape) == (y.dtype, y.shape) and x.tobytes() == y.tobytes()
        for x, y in zip(first, second, strict=True)
    )


@dataclass(frozen=True, eq=False)
class Site:
    """One call, shared by all the mutants of its operator. They must leave its arrays alone."""

    question: Question

    @property
    def name(self) -> str:
        return self.question.op.short_name

    @property
    def dtype(self) -> DType:
        """After promotion."""
        return self.question.problem.dtype

    @cached_property
    def right(self) -> Outputs:
        return tuple(map(np.asarray, self.question.expected()))

    @property
    def wide(self) -> dict[str, Any]:
        """All the arguments, as the reference gets them."""
        return dict(self.question.problem.arguments)

    @cached_property
    def working(self) -> dict[str, Any]:
        """The same in the precision of a real kernel, which is float32 for 16-bit types."""
        dtype = FLOAT32 if self.dtype in HALVES else self.dtype
        return self.converted(lambda x: x.astype(dtype))

    @cached_property
    def operands(self) -> dict[str, Array]:
        found: dict[str, Array] = {}
        named = self.question.op.operands(self.wide)
        map_leaves(named, np.ndarray, found.setdefault)
        return found

    def converted(self, convert: Callable[[Array], Any], only: str | None = None) -> dict[str, Any]:
        def visit(label: str, array: Array) -> Array:
            wanted = label in self.operands and only in (None, label)
            return np.asarray(convert(array)) if wanted else array

        return map_leaves(self.wide, np.ndarray, visit)

    def evaluate(self, /, **changes: Any) -> Outputs:
        return as_outputs(self.question.problem.reference(**(self.wide | changes)))

    def finish(self, returned: Any) -> Outputs:
        outputs, problem = as_outputs(returned), self.question.problem
        rounded = [narrow(x, dtype) for x, dtype in zip(outputs, self._dtypes, strict=False)]
        if outputs[0].dtype == np.longdouble and outputs[0].shape == problem.exact.shape:
            # Long double rounds twice, which must not be what gives a fault away.
            untouched = (outputs[0] == problem.exact) & (outputs[0] != 0)
            rounded[0] = np.where(untouched, self.right[0], rounded[0])
        return tuple(rounded)

    @property
    def _dtypes(self) -> Iterator[DType]:
        return (dtype for dtype, _ in self.question.signature)


@dataclass(frozen=True, eq=False)
class Mutant:
    """`ops` are short names, or `family:NAME`; none means every operator.

    One for a `form` runs on that form of them, and no other does.
    """

    name: str
    kernel: Kernel
    ops: str = ""
    dtypes: tuple[DType, ...] = ALL
    form: str = field(default="", kw_only=True)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(self.ops.split())

    def applies(self, op: Operator, dtype: DType) -> bool:
        if self.form != op.form:
            return False
        named = not self.ops or not self.names.isdisjoint((op.short_name, f"family:{op.family}"))
        return named and dtype in self.dtypes

    @quietly
    def run(self, site: Site) -> Outcome:
        try:
            returned = self.kernel(site)
        except Unaffected:
            return Returned(site.right)
        return returned if isinstance(returned, Outcome) else Returned(site.finish(returned))


@dataclass(frozen=True, eq=False)
class Fault(Mutant):
    """A wrong kernel. One of its `witnesses` must show that, or no case is expected to."""

    witnesses: tuple[Witness, ...] = GENERAL


@dataclass(frozen=True, eq=False)
class Alternative(Mutant):
    """A right kernel that differs from the reference."""

    flushes: bool = False  # and declares it


def refusal(error: Exception) -> Broke:
    """What becomes of a kernel whose fault has made the call invalid."""
    return Broke("fail", f"raised {error}")


def in_wide(formula: Callable[..., Any]) -> Kernel:
    """For a fault of logic, so that no rounding error helps to catch it."""
    return lambda site: formula(**site.wide)


def in_working(formula: Callable[..., Any]) -> Kernel:
    return lambda site: formula(**site.working)


def on_operands(convert: Callable[[Array, Site], Any], which: int | None = None) -> Kernel:
    """The reference on changed operands: the real parts and the imaginary, of all or of one."""

    def kernel(site: Site) -> Outputs:
        only = None if which is None else list(site.operands)[which]
        changed = site.converted(lambda x: map_parts(x, lambda part: convert(part, site)), only)
        return site.evaluate(**changed)

    return kernel


def on_result(convert: Callable[[Array, Site], Any]) -> Kernel:
    """The right answer with its first output changed. `convert` gets a wide copy to write to."""

    def kernel(site: Site) -> Outputs:
        first, *rest = site.right
        only_if(first.size)
        changed = map_parts(np.array(widen(first), order="C"), lambda part: convert(part, site))
        return narrow(changed, first.dtype), *rest

    return kernel
