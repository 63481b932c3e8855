"""One call of one kernel, in this process."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from opmatrix.opdb.calls import map_leaves
from opmatrix.opdb.dtypes import Array
from opmatrix.opdb.layouts import CONTIGUOUS, LAZY_VIEWS, Strided
from opmatrix.opdb.names import LONGEST_NAME
from opmatrix.opdb.operator import Operator
from opmatrix.opdb.parameters import parameter_of
from opmatrix.opdb.records import Target
from opmatrix.opdb.registry import operator_named
from opmatrix.opdb.revision import revision
from opmatrix.runners.arrays import (
    Library,
    Operand,
    is_array,
    observed,
    open_library,
    read_back,
    to_numpy,
)
from opmatrix.runners.backend import Backend, FellBack, Kernel, Timed, Unsteady
from opmatrix.runners.execution import (
    Broke,
    Inapplicable,
    KernelError,
    Offer,
    Outcome,
    Returned,
    Suspicion,
    Uncallable,
    Unsupported,
)
from opmatrix.runners.forms import Driver, route
from opmatrix.runners.fp_environment import check_fp_environment
from opmatrix.runners.isolation.tracebacks import one_line, summarize, user_traceback

Bound = tuple[Sequence[Any], Mapping[str, Any]]

# PyTorch's names for parameters of NumPy, JAX and ONNX. Near spellings are matched without a table.
_NUMPY_NAMES = {"axis": "dim", "axes": "dims", "ddof": "correction", "epsilon": "eps"}


def describe(backend: Backend, *, control: bool = False) -> Target:
    """Raises BackendUnavailable if the backend's library or device is missing."""
    library = open_library(backend.arrays, backend.device)
    flushed = library.flushes if backend.flush_subnormals is None else backend.flush_subnormals
    return Target(
        backend=backend.name,
        device=library.device_name[:LONGEST_NAME],
        accelerator=library.accelerator,
        versions=library.versions | backend.versions,
        revision=revision(),
        flush_subnormals=tuple(dtype.name for dtype in flushed),
        control=control,
        profile=backend.profile,
    )


def offers(backend: Backend) -> dict[tuple[str, str], Offer]:
    library = open_library(backend.arrays, backend.device)
    return {
        key: Offer(
            kernel.strides and library.strides, kernel.composed, kernel.transforms, kernel.waived
        )
        for key, kernel in backend.kernels.items()
    }


def invoke(backend: Backend, dtype: str, op_name: str, placed: Mapping[str, Any]) -> Outcome:
    """Call the kernel for `op_name` and `dtype` with the arguments from `Call.placed()`."""
    op, library = operator_named(op_name), open_library(backend.arrays, backend.device)
    served, driver = route(backend, op, dtype)
    kernel = backend.kernel_for(served, dtype)
    if not kernel:
        return Unsupported(f"no kernel for {op_name} in {dtype}")
    if refusal := _refuse_layouts(kernel, library, placed):
        return refusal
    return check_fp_environment(lambda: _call_all(op, kernel, served, driver, library, placed))


def _call_all(
    op: Operator,
    kernel: Kernel,
    served: Operator,
    driver: Driver | None,
    library: Library,
    placed: Mapping[str, Any],
) -> Outcome:
    """Twice, for a kernel that has a second result."""
    caller = _Caller(kernel, served)
    outcome = _call(op, caller, driver, library, placed)
    if not (caller.has_other and isinstance(outcome, Returned)):
        return outcome
    other = _call(op, _Caller(kernel, served, takes_other=True), driver, library, placed)
    return replace(outcome, other_outputs=other.outputs) if isinstance(other, Returned) else other


def _call(
    op: Operator,
    caller: "_Caller",
    driver: Driver | None,
    library: Library,
    placed: Mapping[str, Any],
) -> Outcome:
    operands: dict[str, Operand] = {}

    def build(label: str, strided: Strided) -> Any:
        operands[label] = library.build(strided)
        return operands[label].value

    arguments = map_leaves(placed, np.dtype, lambda _, value: library.dtype(value))
    arguments = map_leaves(arguments, Strided, build)
    try:
        with library.calling():
            library.synchronize()
            start = time.perf_counter()
            result = driver.run(op, caller, library, arguments) if driver else caller(**arguments)
            library.synchronize(result)
            seconds = time.perf_counter() - start
        updated = op.updated(placed, Strided) if library.mutable else {}
        result = _other_than(result, [operands[label].value for label in updated])
        if op.skips_none and isinstance(result, tuple | list):
            result = [x for x in result if x is not None]  # as for a bias that was not given
        # A form with a rule of its own has results of its own.
        outputs = _outputs(observed(result, op.result) if op.rule is op.plain.rule else result)
        if isinstance(outputs, Broke):
            return outputs
        after = {label: read_back(strided, operands[label]) for label, strided in updated.items()}
        outputs += tuple(values for values, _ in after.values())
        modified = tuple(
            label
            for label, operand in operands.items()
            if parameter_of(label) not in op.spoils
            if (after[label][1] if label in after else operand.modified())
        )
    except Uncallable as mismatch:
        return mismatch.outcome
    except NotImplementedError as error:
        reason = one_line(str(error)) or "the kernel raised NotImplementedError"
        return Unsupported(reason, applies=not isinstance(error, Inapplicable))
    except KernelError as error:
        return Broke("fail", one_line(str(error)))
    except SystemExit as error:
        return Broke("crash", one_line(f"called sys.exit({error.code!r})"), user_traceback(error))
    except Exception as error:
        summary = f"raised {summarize(error)}"
        return Broke("fail" if _survived(library) else "crash", summary, user_traceback(error))
    seconds = seconds if caller.seconds is None else caller.seconds
    launches, suspicion = dict(caller.launches), caller.suspicion
    return Returned(outputs, modified, seconds, caller.fallback, launches, suspicion=suspicion)


@dataclass
class _Caller:
    """The kernel, as a function of PyTorch's parameter names."""

    kernel: Kernel
    op: Operator
    takes_other: bool = False  # of an unsteady kernel's results
    has_other: bool = False
    suspicion: Suspicion | None = None
    fallback: str | None = None
    seconds: float | None = None  # by the kernel's own account
    launches: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def __call__(self, /, **arguments: Any) -> Any:
        ordered = {k: arguments[k] for k in self.op.signature.parameters if k in arguments}
        bound = _bind(self.kernel.signature, self.op, ordered)
        if isinstance(bound, Unsupported | Broke):
            raise Uncallable(bound)
        return self._unwrapped(self.kernel.function(*bound[0], **bound[1]))

    def _unwrapped(self, result: Any) -> Any:
        if isinstance(result, Unsteady):
            self.has_other |= len(result.results) > 1
            self.suspicion = self.suspicion or result.suspicion
            result = result.results[-1 if self.takes_other else 0]()
        if isinstance(result, Timed):
            self.seconds = (self.seconds or 0) + result.seconds
            for name, seconds in result.launches.items():
                self.launches[name] += seconds
            result = result.result
        if isinstance(result, FellBack):
            result, self.fallback = result.result, one_line(result.reason)
        if self.op.form == "prepacked" and callable(result):
            return lambda *operands: self._unwrapped(result(*operands))
        return result


def _other_than(result: Any, updated: list[Any]) -> Any:
    """A call that updates an operand may return it, or nothing."""
    if updated and (result is None or any(result is operand for operand in updated)):
        return ()
    return result


def _refuse_layouts(
    kernel: Kernel, library: Library, placed: Mapping[str, Any]
) -> Unsupported | None:
    layouts: set[str] = set()
    map_leaves(placed, Strided, lambda _, strided: layouts.add(strided.layout))
    if layouts - {CONTIGUOUS} and not (kernel.strides and library.strides):
        return Unsupported("the kernel takes contiguous arrays only")
    if layouts & LAZY_VIEWS.keys() and not library.lazy_views:
        return Unsupported("only PyTorch has conjugate and negated views", applies=False)
    return None


def _survived(library: Library) -> bool:
    """After an illegal access, a GPU refuses every later call from the same process."""
    try:
        library.check_device()
    except Exception:
        return False
    return True


def _bind(
    signature: Signature | None, operator: Operator, arguments: Mapping[str, Any]
) -> Bound | Unsupported | Broke:
    variadic = signature is None or any(
        p.kind is Parameter.VAR_POSITIONAL for p in signature.parameters.values()
    )
    usual: Bound = operator.split(arguments, spread=variadic)
    if signature is None or _accepts(signature, usual):
        return usual
    parameters = operator.signature.parameters
    optional = [name for name, p in parameters.items() if p.default is not Parameter.empty]
    # The kernel may have its own names for what PyTorch requires, as in `softmax(x, axis)`.
    required = [name for name in parameters if name not in optional and name in arguments]
    by_position: Bound = (
        [arguments[name] for name in required],
        {name: value for name, value in arguments.items() if name not in required},
    )
    if _accepts(signature, by_position):
        return by_position
    # A backward kernel may put its cotangent first.
    if operator.form and _accepts(signature, ((), arguments)):
        return (), arguments

    own = signature.parameters
    named = [name for name, p in own.items() if p.kind is not Parameter.POSITIONAL_ONLY]
    lacking = [name for name in optional if name in arguments and name not in named]
    wanting = [
        name
        for name in optional
        if name in named and name not in arguments and own[name].default is Parameter.empty
    ]
    for args, kwargs in (usual, by_position, *([((), arguments)] if operator.form else [])):
        kept = {name: value for name, value in kwargs.items() if name not in lacking}
        if _accepts(signature, (args, kept | dict.fromkeys(wanting))):
            if lacking:
                return _decline_parameters(lacking, [x for x in named if x not in parameters])
            return Unsupported(f"the kernel has no default for `{wanting[0]}`")
    return Broke(
        "fail",
        one_line(
            f"the kernel takes ({', '.join(own)}), "
            f"but {operator.short_name} is called with ({', '.join(arguments)})"
        ),
    )


def _decline_parameters(missing: Sequence[str], unknown: Sequence[str]) -> Unsupported:
    """`missing` are PyTorch's names that the kernel lacks, and `unknown` the kernel's own."""
    for name in unknown:
        if meant := get_close_matches(_NUMPY_NAMES.get(name, name), missing, n=1, cutoff=0.8):
            reason = f"the kernel's parameter `{name}` is a misspelling of PyTorch's `{meant[0]}`"
            return Unsupported(reason, unintended=True)
    return Unsupported(f"the kernel has no parameter `{missing[0]}`")


def _accepts(signature: Signature, bound: Bound) -> bool:
    try:
        signature.bind(*bound[0], **bound[1])
    except TypeError:
        return False
    return True


def _outputs(result: Any) -> tuple[Array, ...] | Broke:
    several = isinstance(result, tuple | list)
    outputs = []
    for part in result if several else (result,):
        if not is_array(part):
            what = "None" if part is None else f"a value of type {type(part).__name__}"
            what = f"a {type(result).__name__} that holds {what}" if several else what
            summary = f"the kernel returned {what}, not an array or a tuple of arrays"
            return Broke("fail", summary, code="invalid_return")
        array = to_numpy(part)
        if array.dtype.hasobject or array.dtype.names or array.dtype.kind in "SUTMm":
            summary = f"the kernel returned an array of {array.dtype}, not of numbers"
            return Broke("fail", summary, code="invalid_return")
        outputs.append(array.copy())  # the kernel may use its buffer again
    return tuple(outputs)
