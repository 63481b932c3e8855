"""Faults of methods, Python operators and aliases, and of in-place and `out=` kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opmatrix.opdb.checks import spellings
from opmatrix.opdb.dtypes import BOOL, FLOAT32, FLOAT64, INT64, Array, DType
from opmatrix.opdb.operator import Arguments, Operator
from opmatrix.runners.audit.driven import (
    Extended,
    address_of,
    at_address,
    driven,
    results_of,
    targets_of,
    write,
)
from opmatrix.runners.audit.mutants import Fault, Kernel, Site, only_if
from opmatrix.runners.audit.witnesses import Witness
from opmatrix.runners.execution import Returned


def _out(op: Operator, arguments: Arguments, dtype: DType | None = None) -> Arguments:
    blanks = [np.full(x.shape, 7, dtype or x.dtype) for x in results_of(op, arguments)]
    return {"out": blanks if len(blanks) > 1 else blanks[0]}


def _empty_out(op: Operator, arguments: Arguments) -> Arguments:
    blanks = [np.zeros(0, x.dtype) for x in results_of(op, arguments)]
    return {"out": blanks if len(blanks) > 1 else blanks[0]}


def _unsafe_out(op: Operator, arguments: Arguments) -> Arguments:
    own, *others = (x.dtype for x in results_of(op, arguments))
    refuses = own in (FLOAT32, INT64) and not others and op.name not in spellings.COMPUTED_AS_OUT
    return _out(op, arguments, BOOL if refuses else None)


def _partner(op: Operator, arguments: Arguments) -> list[str]:
    others = [name for name in op.operands(arguments) if name != "input"]
    return others[:1] if op.elementwise and "input" in arguments else []


def _twice(op: Operator, arguments: Arguments) -> Arguments:
    return dict.fromkeys(_partner(op, arguments), "input")


def _too_small(op: Operator, arguments: Arguments) -> Arguments:
    return {"input": arguments["input"][0]} if _partner(op, arguments) else {}


def _integral(op: Operator, arguments: Arguments) -> Arguments:
    floating = _partner(op, arguments) and arguments["input"].dtype == FLOAT32
    return {"input": arguments["input"].astype(INT64)} if floating else {}


def _returns_a_copy(op: Operator, arguments: Arguments) -> Any:
    return tuple(x.copy() for x in write(op, arguments))


def _writes_as_packed(op: Operator, arguments: Arguments) -> None:
    for target, result in zip(targets_of(arguments), results_of(op, arguments), strict=True):
        at_address(target, address_of(target), target)[...] = result


def _writes_to_a_packed_copy(op: Operator, arguments: Arguments) -> None:
    for target, result in zip(targets_of(arguments), results_of(op, arguments), strict=True):
        np.asarray(target, order="C")[...] = result


def _clears_a_gap(op: Operator, arguments: Arguments) -> None:
    for target in write(op, arguments):
        if target.size > 1 and min(target.strides) > target.itemsize:
            zero = np.zeros((), target.dtype)
            at_address(target, address_of(target) + target.itemsize, zero)[...] = zero


def _reads_what_it_wrote(op: Operator, arguments: Arguments) -> None:
    """It uses its target as scratch space, while it still needs the other operand."""
    only_input = {"input": arguments["input"].copy()}
    arguments["input"][...] = arguments["input"] == 0
    arguments["input"][...] = results_of(op, {**arguments, **only_input})[0]


def _clears_out_first(op: Operator, arguments: Arguments) -> None:
    for target in targets_of(arguments):
        target[...] = 0
    write(op, arguments)


def _adds_to_out(op: Operator, arguments: Arguments) -> None:
    for target, result in zip(targets_of(arguments), results_of(op, arguments), strict=True):
        target[...] = target + result


def _refuses_any_cast(op: Operator, arguments: Arguments) -> None:
    for target, result in zip(targets_of(arguments), results_of(op, arguments), strict=True):
        np.copyto(target, result, "no")


def _checking(test: Callable[[Array, Array], bool], op: Operator, arguments: Arguments) -> None:
    if not all(map(test, targets_of(arguments), results_of(op, arguments))):
        raise ValueError("the target does not fit")


def _writing(function: Callable[[Operator, Arguments], Any]) -> Kernel:
    def kernel(site: Site) -> Any:
        only_if(site.name not in spellings.RESTRIDING)
        return driven(function)(site)

    return kernel


def _of_targets(form: str, target: str, **more: Any) -> list[Fault]:
    packed = Extended(**more)
    strided = Extended(**more, strided=("out",) if target == "out" else ("input", "self"))
    return [
        Fault(name, _writing(function), witnesses=(witness,), form=form)
        for name, function, witness in (
            (f"allocates its result, and leaves {target} alone", results_of, packed),
            (f"writes nothing to {target}", lambda op, arguments: None, packed),
            (f"returns a copy of {target}", _returns_a_copy, packed),
            (f"a strided {target} written as packed", _writes_as_packed, strided),
            (f"a strided {target} packed first", _writes_to_a_packed_copy, strided),
            (f"a gap in a strided {target} overwritten", _clears_a_gap, strided),
        )
    ]


def _zeros(site: Site) -> Any:
    return tuple(map(np.zeros_like, site.right))


def _reshaped(site: Site, shape: Callable[[Array], Array]) -> Returned:
    return Returned(tuple(map(shape, site.right)))


def _exchanged(site: Site) -> Any:
    """`__rsub__` that is `__sub__`."""
    given = site.question.call.arguments
    only_if(not isinstance(given["input"], np.ndarray))
    left, right = given
    return site.question.op.plain.control(given[right], given[left])


def _stale_pack(site: Site) -> Any:
    """The second call gives the first one's result, which is for the negated input."""
    return site.evaluate(input=-site.wide["input"])


_OTHER_CALLS = ("method", "operator", *spellings.ALIASES)
_SAME_SHAPE = partial(_checking, lambda target, result: target.shape == result.shape)
_SAME_DTYPE = partial(_checking, lambda target, result: target.dtype == result.dtype)
_REFLECTED = Extended(more=lambda op, arguments: {"input": 3} if _partner(op, arguments) else {})
_WIDER_OUT = Extended(more=partial(_out, dtype=FLOAT64))
_OUT_IS_INPUT = Extended(more=lambda op, _: {"out": "input"} if op.elementwise else {})
_TWICE = (Extended(more=_twice), Extended((2, 3), more=_twice))


def _fault(name: str, kernel: Kernel, form: str, *witnesses: Witness, **more: Any) -> Fault:
    return Fault(name, kernel, witnesses=witnesses, form=form, **more)


FAULTS = (
    *(_fault("gives zeros", _zeros, x, Extended()) for x in _OTHER_CALLS),
    _fault("operands not exchanged when reflected", _exchanged, "operator", _REFLECTED),
    _fault("the packed weights serve one call", _stale_pack, "prepacked", Extended()),
    *_of_targets("inplace", "input"),
    *_of_targets("augmented", "input"),
    *_of_targets("out", "out", more=_out),
    *(
        _fault(
            *("an operand given twice is read late", driven(_reads_what_it_wrote), x, *_TWICE),
            ops="family:binary family:ternary",
        )
        for x in ("inplace", "augmented")
    ),
    _fault("out is cleared before input is read", driven(_clears_out_first), "out", _OUT_IS_INPUT),
    _fault("the result is added to out", driven(_adds_to_out), "out", Extended(more=_out)),
    _fault("a safe cast refused", driven(_refuses_any_cast), "out", _WIDER_OUT, dtypes=(FLOAT32,)),
    *(
        _fault(name, kernel, "out-empty", Extended(more=_empty_out))
        for name, kernel in (
            ("out is left empty", partial(_reshaped, shape=lambda x: x.reshape(-1)[:0])),
            ("out gets the size, and not the shape", partial(_reshaped, shape=np.ravel)),
            ("out is resized, and not written", _zeros),
        )
    ),
    _fault("casts down", driven(_SAME_SHAPE), "inplace-invalid", Extended(more=_integral)),
    _fault("casts down", driven(_SAME_SHAPE), "out-invalid", Extended(more=_unsafe_out)),
    _fault(
        *("broadcasts its target", driven(_SAME_DTYPE), "inplace-invalid"),
        Extended(more=_too_small),
        dtypes=(FLOAT32,),
    ),
)
