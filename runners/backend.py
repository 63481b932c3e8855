"""A backend: a named set of kernels over one array library."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from opmatrix.opdb import dtypes as types
from opmatrix.opdb.dtypes import DType, find_dtype
from opmatrix.opdb.model import Model
from opmatrix.opdb.names import CHECKS, LONGEST_NAME, PROFILES, UsageError, one_of, split
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.registry import find_form, find_operator
from opmatrix.opdb.signatures import read_signature
from opmatrix.runners.execution import Suspicion

TRANSFORMS = ("grad", "jvp", "vmap", "jit", "sparse", "host")


class BackendUnavailable(UsageError):
    """A device, compiler or library is missing. The message gives the reason and the remedy."""


@dataclass(frozen=True)
class FellBack:
    """What an adapter returns when its library had something else compute `result`."""

    result: Any
    reason: str


@dataclass(frozen=True)
class Timed:
    """What a kernel returns when it knows its own time, without copies to and from its device."""

    result: Any
    seconds: float
    launches: Mapping[str, float] = field(default_factory=dict)  # seconds, by shader


@dataclass(frozen=True)
class Unsteady:
    """What a native kernel returns when its result changes with the memory that it is given."""

    results: Sequence[Callable[[], Timed]]  # one or two; each writes the operands that it updates
    suspicion: Suspicion | None


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any]
    strides: bool
    composed: bool
    transforms: frozenset[str] = frozenset()
    waived: frozenset[str] = frozenset()

    @cached_property
    def signature(self) -> inspect.Signature | None:
        """None for a built-in function that does not tell its parameters."""
        try:
            return read_signature(self.function)
        except (TypeError, ValueError):
            return None


class Backend:
    """Kernels to be tested, each called as PyTorch's function of that name would be.

    `arrays` is the library whose arrays they take and return: "numpy", "torch" or "jax".
    `device` is where PyTorch or JAX puts them, such as "cuda"; with NumPy arrays it is a label.
    `flush_subnormals` declares that subnormals may count as zero: True, or a list of dtypes.
    Left out, it is what the array library does: only JAX on a CPU flushes.
    `versions` of compilers, drivers and libraries are recorded with each run.
    `profile` is the one that the backend is judged under unless a run names another.
    """

    def __init__(
        self,
        name: str,
        arrays: str = "numpy",
        device: Any = None,
        *,
        flush_subnormals: bool | Iterable[Any] | None = None,
        versions: Mapping[str, str] | None = None,
        profile: str = "standard",
    ) -> None:
        if not (isinstance(name, str) and name.isprintable() and name.strip()):
            raise UsageError(f"a backend's name must be one line of text, not {name!r}")
        if len(name) > LONGEST_NAME:
            raise UsageError(f"a backend's name has at most {LONGEST_NAME} characters")
        self.name = name.strip()
        self.arrays = one_of("array library", arrays, ("numpy", "torch", "jax"))
        self.device = device
        self.flush_subnormals = (
            None if flush_subnormals is None else flushed_dtypes(flush_subnormals)
        )
        self.versions = {
            str(library)[:LONGEST_NAME]: str(version)[:LONGEST_NAME] or "unknown"
            for library, version in (versions or {}).items()
        }
        self.profile = one_of("profile", profile, PROFILES)
        self.sources: list[Path] = []  # of native kernels, which an edit makes stale
        self.kernels: dict[tuple[str, str], Kernel] = {}

    def kernel[Function: Callable[..., Any]](
        self,
        op: str,
        dtypes: Iterable[Any] | None = None,
        *,
        strides: bool = True,
        composed: bool = False,
        form: str | None = None,
        transforms: Iterable[str] = (),
        waive: Iterable[str] = (),
    ) -> Callable[[Function], Function]:
        """Register the decorated function for `op`, by default for every dtype that `op` has.

        With `strides=False` it is given contiguous arrays only, and `layout` is unsupported.
        `composed` marks an adapter that combines several of its library's routines.
        `form` registers the function as that form of `op`, such as "inplace", "out" or "grad".
        `transforms` are those that the array library can apply to the function, such as "grad".
        `waive` names checks that the kernel does not claim, such as "errors".
        """
        if not isinstance(op, str):
            raise UsageError('name the operator, as in @backend.kernel("exp")')
        operator = find_operator(op)
        if isinstance(operator, Model):
            raise UsageError(f"{op} is a model; it runs on kernels for {', '.join(operator.uses)}")
        if operator.implied_by(op):
            raise UsageError(
                f"{op} is only a part of {operator.name}; register the kernel under that name, "
                "and raise NotImplementedError for the calls that it does not take"
            )
        served = operator if form is None else find_form(operator, form)
        applied = frozenset(one_of("transform", name, TRANSFORMS) for name in split(transforms))
        waived = frozenset(one_of("check", name, CHECKS) for name in split(waive))
        chosen = operator.dtypes if dtypes is None else _find_dtypes(dtypes)
        if not chosen:
            raise UsageError(f"`dtypes` is empty for {operator.name}; leave it out to mean all")
        if undefined := [dtype.name for dtype in chosen if dtype not in operator.dtypes]:
            raise UsageError(
                f"{operator.name} is not defined for {', '.join(undefined)}; "
                f"it has {', '.join(dtype.name for dtype in operator.dtypes)}"
            )
        tried = [dtype for dtype in chosen if dtype in served.dtypes]
        if not tried:
            raise UsageError(
                f"{served.name} is tried only in {', '.join(x.name for x in served.dtypes)}"
            )

        def register(function: Function) -> Function:
            self.add(served, Kernel(function, strides, composed, applied, waived), tried)
            return function

        return register

    def add(self, op: Operator, kernel: Kernel, dtypes: Iterable[DType] | None = None) -> None:
        for dtype in op.dtypes if dtypes is None else dtypes:
            key = op.name, _name(dtype)
            if key in self.kernels:
                raise UsageError(f"{self.name} has two kernels for {op.name} in {dtype}")
            self.kernels[key] = kernel

    def kernel_for(self, op: Operator, dtype: str) -> Kernel | None:
        return self.kernels.get((op.name, dtype))


@cache
def _name(dtype: DType) -> str:
    """NumPy works a name out each time, which would be most of the time that loading takes."""
    return dtype.name


def flushed_dtypes(declared: bool | Iterable[Any]) -> tuple[DType, ...]:
    """The real dtypes that a `flush_subnormals` argument covers."""
    if isinstance(declared, bool):
        return types.FLOATS if declared else ()
    covered = {types.real_part(dtype) for dtype in _find_dtypes(declared)}
    return tuple(dtype for dtype in types.FLOATS if dtype in covered)


def _find_dtypes(spellings: Any) -> tuple[DType, ...]:
    if isinstance(spellings, str):
        spellings = split(spellings)
    elif not isinstance(spellings, Iterable):
        spellings = [spellings]
    return tuple(dict.fromkeys(find_dtype(spelling) for spelling in spellings))
