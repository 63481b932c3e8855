"""In-place, `out=` and prepacked kernels, which a backend registers and these drivers question."""

from typing import Any

import numpy as np

from opmatrix.opdb.checks.calling import Prepacked
from opmatrix.opdb.checks.targets import Writing, resolved
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.runners.arrays import Library, is_array
from opmatrix.runners.execution import Broke, Inapplicable, Uncallable
from opmatrix.runners.forms import Driver, Plain
from opmatrix.runners.forms.refusing import refused


def _passed(library: Library, arguments: Arguments) -> dict[str, Any]:
    if not library.mutable:
        raise NotImplementedError("these arrays cannot be written to")
    passed = resolved(arguments)
    if isinstance(passed.get("out"), list):
        passed["out"] = tuple(passed["out"])
    return passed


def _place(array: Any) -> tuple[Any, ...]:
    """What decides which memory an array's elements are read from, and how."""
    if isinstance(array, np.ndarray | np.generic):
        start, strides, marks = array.__array_interface__["data"][0], array.strides, (False, False)
    else:
        start, strides, marks = array.data_ptr(), array.stride(), (array.is_conj(), array.is_neg())
    steps = [step for step, size in zip(strides, array.shape, strict=True) if size > 1]
    return tuple(array.shape), array.dtype, 0 in array.shape or (start, steps, marks)


def _are_or_nothing(returned: Any, targets: list[Any]) -> bool:
    if returned is None or (isinstance(returned, tuple) and not returned):
        return True
    parts = returned if isinstance(returned, tuple | list) else [returned]
    return len(parts) == len(targets) and all(
        is_array(part) and _place(part) == _place(target)
        for part, target in zip(parts, targets, strict=True)
    )


def _write(op: Operator, kernel: Plain, library: Library, arguments: Arguments) -> Any:
    """The kernel may return its target, or nothing. The harness reads the target back."""
    passed = _passed(library, arguments)
    if not isinstance(op, Writing):
        return _restride(kernel, library, passed)
    targets = op.targets(arguments)
    places = list(map(_place, targets))
    returned = kernel(**passed)
    how = "with out=" if op.target == "out" else "in place"
    if list(map(_place, targets)) != places:
        changed = f"the storage, shape, strides or conjugate bit of {op.target} changed"
        raise Uncallable(Broke("fail", f"{how}: {changed}", code="wrong_aliasing"))
    if not _are_or_nothing(returned, targets):
        raise Uncallable(
            Broke("fail", f"{how}: returned a new tensor, not {op.target}", code="wrong_aliasing")
        )
    return None


def _restride(kernel: Plain, library: Library, arguments: Arguments) -> Any:
    if library.name == "numpy":  # whose arrays keep their strides for life
        return kernel(**arguments)
    target = arguments["input"]
    storage = target.untyped_storage().data_ptr()
    kernel(**arguments)
    if target.untyped_storage().data_ptr() != storage:
        raise Uncallable(
            Broke("fail", "in place: input was given another storage", code="wrong_aliasing")
        )
    return target


def _resize(op: Operator, kernel: Plain, library: Library, arguments: Arguments) -> Any:
    if library.name != "torch":
        raise Inapplicable("only PyTorch's tensors can be resized")
    passed = _passed(library, arguments)
    returned, out = kernel(**passed), passed["out"]
    targets = list(out) if isinstance(out, tuple) else [out]
    if not _are_or_nothing(returned, targets):
        raise Uncallable(
            Broke(
                "fail", "with an empty out: returned a new tensor, not out", code="wrong_aliasing"
            )
        )
    return out


def _misfit(op: Operator, kernel: Plain, library: Library, arguments: Arguments) -> Any:
    passed = _passed(library, arguments)
    return refused(library, lambda: kernel(**passed))


def _prepacked(op: Operator, kernel: Plain, library: Library, arguments: Arguments) -> Any:
    """The second call is judged, since weights are packed to be used again."""
    assert isinstance(op, Prepacked)
    run = kernel(**{name: x for name, x in arguments.items() if name not in op.unpacked})
    input, *rest = (arguments[name] for name in op.unpacked)
    run(-input, *rest)
    return run(input, *rest)


DRIVERS = {
    **{form: Driver(_write, on=form) for form in ("inplace", "augmented", "out")},
    **{f"{form}-invalid": Driver(_misfit, on=form) for form in ("inplace", "out")},
    "out-empty": Driver(_resize, on="out"),
    "prepacked": Driver(_prepacked, on="prepacked"),
}
