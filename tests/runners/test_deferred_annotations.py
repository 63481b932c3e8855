"""Annotations of users' functions are never evaluated, so they may name what is not imported."""

import functools
import inspect
from typing import TYPE_CHECKING

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.signatures import read_signature
from support.cells import result

if TYPE_CHECKING:
    from numpy.typing import NDArray


def negate(input: NDArray, /, sign: NDArray = -1, *, offset: NDArray = 0) -> NDArray:
    return sign * input - offset


@functools.wraps(negate)
def call_negate(*args, **kwargs):
    return negate(*args, **kwargs)


class Negator:
    def __call__(self, input: NDArray) -> NDArray:
        return -input

    @functools.wraps(__call__)
    def negate(self, *args):
        return self(*args)


CALLABLES = {
    "function": (negate, "(input, /, sign=-1, *, offset=0)"),
    "decorated": (call_negate, "(input, /, sign=-1, *, offset=0)"),
    "partial": (functools.partial(call_negate, sign=-1), "(input, /, *, sign=-1, offset=0)"),
    "instance": (Negator(), "(input)"),
    "decorated method": (Negator().negate, "(input)"),
}


@pytest.mark.parametrize(("function", "expected"), CALLABLES.values(), ids=CALLABLES)
def test_a_kernel_with_unresolvable_annotations_passes(function, expected):
    with pytest.raises(NameError, match="NDArray"):
        inspect.signature(function)
    assert str(read_signature(function)) == expected
    backend = opmatrix.Backend("annotated")
    backend.kernel("neg")(function)
    assert result(backend, "neg", "values", "int32").status == "pass"


def test_an_explicit_signature_takes_precedence():
    wrapper = functools.wraps(negate)(lambda *args: negate(*args))
    wrapper.__signature__ = inspect.signature(lambda x: x)
    assert str(read_signature(wrapper)) == "(x)"


def test_a_reference_with_unresolvable_annotations_declares_an_operator():
    @opmatrix.operator("acme.scale", tensors={"input": "ordinary"})
    def scale(input: NDArray, factor: NDArray = 2.0) -> NDArray:
        return input * factor

    assert scale.control(np.float32([1, 3]), factor=4.0).tolist() == [4, 12]
