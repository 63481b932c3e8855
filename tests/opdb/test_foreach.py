"""Operators on lists: each member is judged as a call of its own would be."""

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.dtypes import ALL, FLOAT32, FLOAT64
from opmatrix.opdb.registry import OPERATORS
from support import needs_torch
from support.verdicts import judge_bounds


def test_the_cause_names_the_member():
    members = [np.zeros((0, 3), FLOAT32), np.full(2, 1e-9, FLOAT32), np.ones(5, FLOAT32)]
    verdict = judge_bounds("_foreach_log1p", [np.log(1 + x) for x in members], [members])
    assert verdict.cause.startswith("cancellation") and verdict.cause.endswith("self[1] of 3")
    assert verdict.worst.subject == "result 1"


def test_a_member_may_be_flushed_only_where_that_is_declared():
    members = [np.ones(3, FLOAT32), np.full(2, 1e-40, FLOAT32)]
    call = "_foreach_sqrt", [members[0], np.zeros(2, FLOAT32)], [members]
    assert judge_bounds(*call, flush_subnormals=True).ok
    assert not judge_bounds(*call).ok


def test_the_control_rounds_each_member_once():
    members = list(np.random.default_rng(0).uniform(1, 2, (2, 20_000)))
    got = OPERATORS["_foreach_sqrt"].control(self=members)
    np.testing.assert_array_equal(got, np.sqrt(members))


@pytest.mark.parametrize("members", [[], [np.ones(1, FLOAT32), np.ones(1, FLOAT64)], np.ones(2)])
def test_anything_but_a_list_of_one_dtype_is_refused(members):
    with pytest.raises(ValueError, match=r"one dtype|needs an array"):
        judge_bounds("_foreach_exp", [np.ones(1)], [members])


@needs_torch
@pytest.mark.filterwarnings("ignore")
def test_pytorch_has_the_same_dtypes_and_conforms_on_its_own_samples():
    import torch
    from torch.testing._internal.common_methods_invocations import foreach_unary_op_db

    entries = [entry for entry in foreach_unary_op_db if entry.name in OPERATORS]
    assert len(entries) == sum(op.family == "foreach" for op in OPERATORS.values())
    for entry in entries:
        ours = {dtype.name for dtype in OPERATORS[entry.name].dtypes}
        for name in {dtype.name for dtype in ALL} - ours:
            with pytest.raises(RuntimeError):
                entry.method_variant([torch.ones(2, dtype=getattr(torch, name))])
        torch.manual_seed(0)
        for sample in entry.sample_inputs("cpu", torch.float32, num_input_tensors=[3]):
            opmatrix.assert_conforms(entry.name, entry.method_variant(sample.input), [sample.input])
