"""Operators that users declare, and the entry point through which their packages offer them."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial, wraps
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.claims import Mask
from opmatrix.opdb.drafts import FILLS, Draft, Tensor, laid_out, refilled
from opmatrix.opdb.dtypes import ALL, FLOATS, Array, DType, find_dtype, is_inexact
from opmatrix.opdb.families.elementwise import Elementwise, Variant
from opmatrix.opdb.names import LONGEST_NAME, Check, UsageError, choose, one_of, split
from opmatrix.opdb.operator import Generator, Number, Operand, Operator
from opmatrix.opdb.parameters import OWN_DTYPES
from opmatrix.opdb.problem import as_outputs
from opmatrix.opdb.rules.base import EXACT_WITH_ANY_ZERO, Rule
from opmatrix.opdb.rules.propagated import Propagated
from opmatrix.opdb.signatures import read_signature

GROUP = "opmatrix.operators"
FAMILY = "custom"

_RULES: dict[str, Rule] = {"propagated": Propagated(), "exact": EXACT_WITH_ANY_ZERO}
_MOST_ELEMENTWISE = 3  # operands
_DRAWS = 3
_TINY, _CHEAP = 3, 30_000  # elements; one in each operand would pass for a constant
_EXTREME_FILLS = ("offset", "large", "small", "lone-nan", "zeros")


@dataclass(frozen=True, eq=False)
class Custom(Operator):
    constant: tuple[str, ...] = ()  # the tensors that get no gradient


def operator(
    name: str,
    *,
    tensors: Mapping[str, str],
    calls: Sequence[Mapping[str, Any]] = (),
    dtypes: Iterable[Any] = FLOATS,
    rule: str = "propagated",
    constant: Iterable[str] = (),
) -> Callable[[Callable[..., Any]], Operator]:
    """Declare the decorated NumPy function to be the reference of the operator `package.name`.

    `tensors` gives the parameters that are tensors, each with the fill of its ordinary values,
    such as "ordinary" or "positive". In `calls`, a tensor is given by its shape. Without `calls`
    the operator is elementwise. `rule` is "propagated" or "exact". `constant` names the tensors
    that get no gradient.
    """
    words = name.split(".")
    if len(words) < 2 or len(name) > LONGEST_NAME or not all(map(_is_word, words)):
        raise UsageError(f"name an operator after its package, as in acme.swiglu, not {name!r}")
    fills = {key: _fill(fill) for key, fill in tensors.items()}
    if not 0 < len(fills) <= (len(fills) if calls else _MOST_ELEMENTWISE):
        raise UsageError(f"{name} needs 1 to {_MOST_ELEMENTWISE} tensors, or more with `calls`")
    chosen = {find_dtype(x) for x in (split(dtypes) if isinstance(dtypes, str) else dtypes)}
    given = split(constant) if isinstance(constant, str) else constant
    fixed = tuple(choose("tensor", key, {x: x for x in fills}) for key in given)

    def adapt(dtype: DType, variant: Variant, operand: str, fill: str) -> str:
        return fills[operand] if operand in OWN_DTYPES else fill

    cases = _Listed(fills, calls) if calls else Elementwise(fills, adapt=adapt)

    def declare(function: Callable[..., Any]) -> Operator:
        reference = _annotated(name, function, fills)
        declared = Custom(
            *(name, FAMILY, reference, choose("rule", rule, _RULES)),
            tuple(dtype for dtype in ALL if dtype in chosen),
            cases.generators,
            undefined=partial(_formula_breaks_down, reference),
            elementwise=not calls,
            constant=fixed,
        )
        _try_out(declared)
        return declared

    return declare


def _is_word(word: str) -> bool:
    return word.isascii() and word.isidentifier()


def _fill(typed: str) -> str:
    name, dot, parameter = typed.strip().partition(".")
    return f"{one_of('fill', name, FILLS)}{dot}{parameter}"


def _annotated(name: str, function: Callable[..., Any], tensors: Iterable[str]) -> Any:
    parameters = read_signature(function).parameters
    if missing := [key for key in tensors if key not in parameters]:
        raise UsageError(f"the reference of {name} has no parameter `{missing[0]}`")

    @wraps(function)
    def reference(**arguments: Any) -> Any:
        return function(**map_leaves(arguments, np.ndarray, _read_only))

    kinds: dict[str, Any] = {key: Array if key in OWN_DTYPES else Operand for key in tensors}
    roles = [p.replace(annotation=kinds.get(key, Number)) for key, p in parameters.items()]
    reference.__signature__ = inspect.Signature(roles)  # type: ignore[attr-defined]
    return reference


def _read_only(label: str, array: Array) -> Array:
    """The bound is derived from the same arrays, after the value."""
    return np.broadcast_to(array, array.shape)


def _formula_breaks_down(reference: Callable[..., Any], **arguments: Any) -> Mask:
    """A NaN that no operand brought may be the formula's own, as in `inf / inf`."""
    result = as_outputs(reference(**arguments))[0]
    brought: list[Any] = []
    map_leaves(arguments, np.ndarray, lambda _, x: brought.append(np.isnan(x).any()))
    return np.isnan(result) & (not any(brought))


def _smallest_of_each_kind(drafts: Iterable[Draft]) -> Iterable[Draft]:
    """Other options may take other steps. Every process pays for these calls when it starts."""
    *others, smallest = sorted(drafts, key=lambda x: -x.size if x.size > _TINY else -np.inf)
    cheap = (*(draft for draft in others if draft.size <= _CHEAP), smallest)
    return {
        repr(map_leaves(x.arguments, Tensor, lambda label, _: label)): x for x in cheap
    }.values()


def _try_out(op: Operator) -> None:
    """So that a mistake shows where the operator is declared, and not in a run."""
    try:
        dtype = op.dtypes[0]
        for draft in _smallest_of_each_kind(op.generators["values"](dtype)):
            built = map_leaves(draft.arguments, Tensor, lambda k, x: x.build(k, dtype, 0))
            with np.errstate(all="ignore"):
                problem = op.pose(op.signature.bind(**built).arguments)
                if len(problem.outputs) != 1:
                    raise ValueError("it must return one array")
                op.rule.claims(problem)
    except KeyError as error:
        raise UsageError(f"{op.name}: no error bound is known for {error}") from error
    except Exception as error:
        raise UsageError(f"{op.name}: the reference fails on a first call: {error!r}") from error


@dataclass(frozen=True)
class _Listed:
    """The user's calls, on several draws, on extreme values and in every layout."""

    fills: Mapping[str, str]
    calls: Sequence[Mapping[str, Any]]

    @property
    def generators(self) -> dict[Check, Generator]:
        return {"values": self.values, "extremes": self.extremes, "layout": self.layout}

    def values(self, dtype: DType) -> Iterator[Draft]:
        return (draft for start in range(_DRAWS) for draft in self._drafts(start))

    def extremes(self, dtype: DType) -> Iterator[Draft]:
        """Only an operand that takes ordinary values is known to take any."""
        for name in (k for k, x in self.fills.items() if x == "ordinary" and k not in OWN_DTYPES):
            for fill in _EXTREME_FILLS if is_inexact(dtype) else ("huge", "zeros"):
                yield from (refilled(draft, **{name: fill}) for draft in self._drafts())

    def layout(self, dtype: DType) -> Iterator[Draft]:
        return laid_out(dtype, *self._drafts())

    def _drafts(self, start: int = 0) -> Iterator[Draft]:
        for call in self.calls:
            tensors = {
                name: Tensor(tuple(call[name]), fill, start=start)
                for name, fill in self.fills.items()
                if name in call
            }
            yield Draft({**call, **tensors}, quick=not start)


@cache
def installed() -> tuple[Operator, ...]:
    """A package that fails to load costs its own operators, and no others."""
    found: dict[str, Operator] = {}
    for entry in sorted(entry_points(group=GROUP), key=lambda entry: entry.value):
        try:
            found |= {op.name: op for op in _offered(entry)}
        except Exception as error:
            warnings.warn(f"no operator from {entry.value} is loaded: {error}", stacklevel=1)
    return tuple(found.values())


def _offered(entry: EntryPoint) -> list[Operator]:
    loaded = entry.load()
    candidates = vars(loaded).values() if inspect.ismodule(loaded) else [loaded]
    if found := [x for x in candidates if isinstance(x, Operator)]:
        return found
    raise UsageError("it declares none with @opmatrix.operator before it uses the rest of opmatrix")
