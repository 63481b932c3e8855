"""An outside check that signatures and semantics are PyTorch's: its own samples must conform."""

from functools import cache

import pytest

from opmatrix.opdb.dtypes import ALL
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.registry import OPERATORS
from support import needs_torch
from support.definitions import declared
from support.verdicts import judge_bounds

pytestmark = [needs_torch, pytest.mark.filterwarnings("ignore")]

DTYPES = ("float32", "int64", "bool", "bfloat16", "complex64", "float8_e4m3fn")
# By operator: a part of the complaint, and why it stands.
DISAGREEMENTS = declared("DISAGREEMENTS")
# By operator: the dtypes that PyTorch has on the CPU and opmatrix lacks.
LACKING_DTYPES = declared("LACKING_DTYPES")
WITHOUT_SAMPLES = """copy_ _dim_arange hann_window hamming_window blackman_window bartlett_window
    gru lstm rand random_ randperm _amp_foreach_non_finite_check_and_unscale_ _amp_update_scale_
    cholesky qr"""
# Samples that are not in the order of PyTorch's own function.
REORDERED = {"where": lambda input, condition, other: (condition, input, other)}
REORDERED |= declared("REORDERED")


@cache
def entries():
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db


def entries_of(name):
    return [entry for entry in entries() if entry.name.removeprefix("torch.") == name]


def dtypes_of(entry):
    return {str(dtype).removeprefix("torch.") for dtype in entry.supported_dtypes("cpu")}


def complaints(entry, dtype):
    import torch

    torch.manual_seed(0)
    for sample in entry.sample_inputs("cpu", getattr(torch, dtype), set_seed=False):
        args = (sample.input, *sample.args)
        got = entry(*args, **sample.kwargs)
        args = REORDERED[entry.name](*args) if entry.name in REORDERED else args
        try:
            verdict = judge_bounds(entry.name, got, args, sample.kwargs)
        except UsageError as error:
            yield str(error)
        else:
            yield None if verdict.ok else str(verdict)


def test_no_operator_is_passed_over_for_its_name():
    """The `_foreach_` ones have samples of another kind, which `test_foreach.py` judges."""
    without = {x for x in OPERATORS if not entries_of(x) and not x.startswith("_foreach_")}
    assert without == set(WITHOUT_SAMPLES.split())


@pytest.mark.parametrize("count", [1, pytest.param(len(DTYPES), marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", OPERATORS)
def test_pytorch_conforms_on_its_own_samples(name, count):
    """In the first `count` dtypes that both have."""
    ours = {dtype.name for dtype in OPERATORS[name].dtypes}
    found = [
        complaint
        for entry in entries_of(name)
        for dtype in [x for x in DTYPES if x in ours & dtypes_of(entry)][:count]
        for complaint in complaints(entry, dtype)
    ]
    assert None in found or not entries_of(name)
    known, found = DISAGREEMENTS.get(name, {}), list(filter(None, found))
    assert [text for text in found if not any(part in text for part in known)] == []


def test_operators_have_the_dtypes_that_pytorch_has():
    lacking = {}
    for name, op in OPERATORS.items():
        # A variant with `dtype=` takes any input, and casts it first.
        theirs = [dtypes_of(x) for x in entries_of(name) if x.variant_test_name != "with_dtype"]
        if names := set().union(*theirs) & {x.name for x in ALL if x not in op.dtypes}:
            lacking[name] = names
    assert lacking == {name: set(names.split()) for name, names in LACKING_DTYPES.items()}
