"""An operator: what it computes, how accurately, and on which inputs it is tried."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.cause_codes import Cause
from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import Draft
from opmatrix.opdb.dtypes import (
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT64,
    Array,
    DType,
    is_inexact,
    real_part,
    result_type,
)
from opmatrix.opdb.formats import narrow, wide_type, widen
from opmatrix.opdb.names import CHECKS, Check, Profile, fold
from opmatrix.opdb.parameters import OPERANDS, TENSORS
from opmatrix.opdb.problem import Problem
from opmatrix.opdb.rules.base import Rule

Arguments = Mapping[str, Any]
Promotion = Callable[[DType, Arguments], DType]
Generator = Callable[[DType], Iterable[Draft]]
# Whether PyTorch takes `input` in this layout, and gives what it would for a packed one.
Admission = Callable[[str, Arguments], bool]
# What is judged of a result: its values, a Python number, only its shape, its strides as well, or
# the indices and values of a sparse tensor.
Result = Literal["values", "number", "shape", "strides", "entries"]

# A reference's annotations say what the name of a parameter does not.
Template = Annotated[Array, "a tensor that gives only its shape"]
Spread = Annotated[list[Array], "tensors that PyTorch takes one by one"]
Counts = Annotated[Any, "whole numbers, or a tensor of them"]
Operand = Annotated[Any, "a tensor, or a list of them, that takes part in promotion"]
Kept = Annotated[Any, "a tensor, or a list of them, that keeps its dtype and is not widened"]
OperandIfInexact = Annotated[Any, "an operand, unless it holds classes or a mask"]
Number = Annotated[Any, "never a tensor"]
_ALWAYS_TENSORS = (Template, Counts, Operand, Kept, OperandIfInexact)
_NO_TENSORS = (int, int | None, int | Sequence[int], Number)
# The last word of each is the whole name of another operator.
_KEEP_PREFIX = ("linalg.cholesky", "linalg.norm", "linalg.qr", "linalg.svd")


class _Gathering(inspect.Signature):
    """Takes `f(a, b)` for `f([a, b])`."""

    def bind(self, /, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
        spread = args and not isinstance(args[0], list | tuple)
        return super().bind(*([list(args)] if spread else args), **kwargs)


def operand_type(operands: Arguments) -> DType:
    """The operands' common dtype: the one under which a backend registers its kernel."""
    items = [x for one in operands.values() for x in (one if isinstance(one, list) else [one])]
    return result_type(items) if items else FLOAT32


def _is_inexact(value: Any) -> bool:
    return str(value.dtype).removeprefix("torch.").startswith(("float", "bfloat", "complex"))


def nothing(arguments: Arguments) -> tuple[str, ...]:
    return ()


def any_layout(layout: str, arguments: Arguments) -> bool:
    return True


def keep(dtype: DType, arguments: Arguments) -> DType:
    return dtype


def always(result: DType) -> Promotion:
    return lambda dtype, arguments: result


def like_input(dtype: DType, arguments: Arguments) -> DType:
    """For an `input` that is no operand, or that outranks the others."""
    own = getattr(arguments.get("input"), "dtype", None)
    return own if isinstance(own, np.dtype) else dtype


def to_float(dtype: DType, arguments: Arguments) -> DType:
    return dtype if is_inexact(dtype) else FLOAT32


def to_int64(dtype: DType, arguments: Arguments) -> DType:
    return dtype if is_inexact(dtype) else INT64


@dataclass(frozen=True, eq=False)
class Operator:
    """`reference` has PyTorch's signature and gets wide operands. `undefined(**arguments)` marks
    the elements of the result for which any value is right. `implied` holds the arguments that
    an alias stands for.

    `updates(arguments)` names the operands that a call writes to. The reference returns their new
    values after its results, and leaves out a result that is only such an operand again.
    `spoils` are operands that a call may change in any way. `invalid` drafts calls that must be
    refused. `cause(judgement)` explains a failure that the general detectors cannot.
    `resolve_defaults(dtype, arguments)` gives the defaults that depend on the dtype. A reference
    cannot infer that from its wide operands, because long double may be float64.

    A form, such as `add@grad`, is an operator that a check derives from its `base`.
    """

    name: str
    family: str
    reference: Callable[..., Any]
    rule: Rule
    dtypes: tuple[DType, ...]
    generators: Mapping[Check, Generator]
    promote: Promotion = keep
    aliases: tuple[str, ...] = ()
    undefined: Callable[..., Mask] | None = None
    elementwise: bool = False
    admits: Admission = any_layout
    implied: Mapping[str, Arguments] = field(default_factory=dict)
    updates: Callable[[Arguments], tuple[str, ...]] = nothing
    spoils: tuple[str, ...] = ()
    invalid: Generator | None = None
    cause: Callable[[Any], Cause | None] | None = None
    result: Result = "values"
    resolve_defaults: Callable[[DType, Arguments], Arguments] | None = None
    base: "Operator | None" = None
    shrinkable: ClassVar[bool] = True

    @property
    def plain(self) -> "Operator":
        return self.base or self

    @cached_property
    def form(self) -> str:
        return self.name.partition("@")[2]

    @cached_property
    def short_name(self) -> str:
        name = self.plain.name
        return name if name in _KEEP_PREFIX else name.rpartition(".")[2]

    @property
    def skips_none(self) -> bool:
        """Whether a kernel may return None among its results, for an operand that is not given."""
        return False

    @property
    def is_random(self) -> bool:
        return "distribution" in self.plain.generators

    @property
    def checks(self) -> tuple[Check, ...]:
        return tuple(check for check in CHECKS if check in self.generators)

    @cached_property
    def annotations(self) -> dict[str, Any]:
        parameters = inspect.signature(self.reference).parameters.values()
        return {p.name: p.annotation for p in parameters}

    @cached_property
    def signature(self) -> inspect.Signature:
        parameters = inspect.signature(self.reference).parameters.values()
        kind = _Gathering if Spread in self.annotations.values() else inspect.Signature
        return kind([p.replace(annotation=p.empty) for p in parameters])

    @cached_property
    def tensors(self) -> frozenset[str]:
        """The parameters that can be tensors: the `end` of `lerp`, but not that of `slice`."""
        return frozenset(
            name
            for name, kind in self.annotations.items()
            if kind in _ALWAYS_TENSORS or (name in TENSORS and kind not in _NO_TENSORS)
        )

    @cached_property
    def operand_names(self) -> frozenset[str]:
        return frozenset(
            name
            for name, kind in self.annotations.items()
            if kind in (Operand, OperandIfInexact)
            or (name in self.tensors & OPERANDS and kind not in (Template, Kept))
        )

    @cached_property
    def defaults(self) -> dict[str, Any]:
        parameters = self.signature.parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}

    def implied_by(self, typed: str) -> Arguments:
        """The arguments that follow from asking for the operator by this name."""
        return next((x for alias, x in self.implied.items() if fold(alias) in fold(typed)), {})

    def operands(self, arguments: Arguments) -> dict[str, Any]:
        """The arguments that take part in promotion."""
        return {
            name: x
            for name, x in arguments.items()
            if name in self.operand_names and x is not None
            if self.annotations[name] != OperandIfInexact or _is_inexact(x)
        }

    def split(
        self, arguments: Arguments, spread: bool = True
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The leading required tensors, or an equation, by position, and the rest by name."""
        rest = dict(arguments)
        leading: list[Any] = []
        for name, kind in self.annotations.items():
            if name not in {*self.tensors, "equation"} or name in self.defaults:
                break
            value = rest.pop(name)
            leading += value if spread and kind == Spread else [value]
        return tuple(leading), rest

    def pose(
        self, arguments: Arguments, profile: Profile = "standard", flush: Iterable[DType] = ()
    ) -> Problem:
        complete = {**self.defaults, **arguments}
        dtype, operands = arguments.get("dtype"), self.operands(arguments)
        if dtype is None:
            dtype = self.promote(operand_type(operands), complete)

        def cast(label: str, operand: Any) -> Array:
            return widen(narrow(operand, dtype))

        complete |= map_leaves(operands, np.ndarray | int | float | complex, cast)
        if self.resolve_defaults:
            complete |= self.resolve_defaults(dtype, complete)
        for name, kind in self.annotations.items():
            if kind == Template:  # so that no rule sees a NaN in it
                complete[name] = np.zeros(complete[name].shape, wide_type(dtype))
        ordered = {name: complete[name] for name in self.signature.parameters}
        flushed = FLOATS if profile == "relaxed" else tuple(flush)
        flushes = real_part(dtype) in flushed
        return Problem(
            self.reference, ordered, dtype, profile, flushes, given=arguments, flushed=flushed
        )

    def control(self, /, *args: Any, **kwargs: Any) -> Array | tuple[Array, ...]:
        """The reference, rounded once: the kernel of the `numpy` backend."""
        with np.errstate(all="ignore"):
            arguments = self.signature.bind(*args, **kwargs).arguments
            problem = self.pose(arguments)
            outputs = problem.outputs
            if problem.dtype == FLOAT64 and self.elementwise:  # long double would round twice
                outputs = (self.rule.claims(problem)[0].nearest, *outputs[1:])
        rounded = [np.array(narrow(output, problem.dtype_of(output))) for output in outputs]
        for operand in reversed(self.updated(arguments, np.ndarray).values()):
            operand[...] = rounded.pop()
        return rounded[0] if len(rounded) == 1 else tuple(rounded)

    def updated(self, arguments: Arguments, kind: Any) -> dict[str, Any]:
        """By label, each `kind` that the call writes to."""
        found: dict[str, Any] = {}
        names = self.updates({**self.defaults, **arguments})
        map_leaves({name: arguments[name] for name in names}, kind, found.setdefault)
        return found
