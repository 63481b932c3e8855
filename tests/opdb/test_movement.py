"""Operators that move data: the ways in which they are called, and their less obvious results."""

from operator import attrgetter

import numpy as np
import pytest

import opmatrix
from opmatrix.opdb.calls import Call
from opmatrix.opdb.cases import cases_of, parse_case
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.backends import load_built_in
from support import needs_torch
from support.in_process import InProcess
from support.verdicts import judge_bounds

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch: pip install torch")


def test_methods_are_judged_as_people_write_them(torch):
    x = torch.tensor(X)
    for name, args, kwargs in [
        ("view", (3, 2), {}),
        ("view", (-1,), {}),
        ("reshape", (torch.Size([3, 2]),), {}),
        ("permute", (1, 0), {}),
        ("expand", (4, -1, 3), {}),
        ("repeat", (2, 1), {}),
        ("flip", (0,), {}),
        ("squeeze", (0, 1), {}),
        ("swapaxes", (), {"axis0": 0, "axis1": 1}),
        ("split", (), {"split_size": 2, "dim": 1}),
        ("tensor_split", (), {"sections": 2, "dim": 1}),
        ("clone", (), {"memory_format": torch.contiguous_format}),
        ("repeat_interleave", (torch.tensor([2, 1]), 0), {"output_size": 3}),
    ]:
        got = getattr(x, name)(*args, **kwargs)
        assert judge_bounds(name, got, (x, *args), kwargs), name


def test_tensors_come_one_by_one_or_in_a_list():
    got = np.broadcast_arrays(X, X[0])
    assert judge_bounds("broadcast_tensors", got, (X, X[0]))
    assert judge_bounds("broadcast_tensors", got, ([X, X[0]],))
    assert not judge_bounds("broadcast_tensors", (X, X), (X, X[0]))


@pytest.mark.parametrize("kernel", [lambda *tensors: tensors, lambda tensors: tensors])
def test_a_kernel_takes_them_either_way(kernel):
    backend = opmatrix.Backend("mine")
    backend.kernel("broadcast_tensors")(kernel)
    for tensors in ([X], [X, X]):
        call = Call("broadcast_tensors", {"tensors": tensors})
        (outcome,) = InProcess(backend).run("float32", [call])
        assert [output.shape for output in outcome.outputs] == [X.shape] * len(tensors)


def test_shapes_and_bounds_take_no_part_in_promotion():
    row, other = X[0].astype(np.int8), np.full((2, 3), np.nan, np.complex128)
    assert judge_bounds("expand_as", np.stack([row, row]), (row, other))
    assert judge_bounds("slice", row[:2] > 0, (row > 0, 0, 0, 2))
    assert not judge_bounds("expand_as", X, (X[0], other), profile="relaxed")


def test_a_0d_tensor_counts_in_full_in_a_stack():
    tensors = [X[0], np.array(0.1)]
    assert judge_bounds("hstack", np.array([0, 1, 2, 0.1]), (tensors,))


def test_as_strided_reads_the_storage_under_a_view(torch):
    x = torch.arange(20.0).reshape(4, 5)[1:3].T
    for offset in (None, 0, 12):
        arguments = (x, (2, 2), (1, 3), offset)
        assert judge_bounds("as_strided", torch.as_strided(*arguments), arguments)


def test_a_padding_value_is_rounded_directly_or_through_float32():
    x, value = np.ones(1, np.float16), 1 + 2.0**-11 + 2.0**-40
    verdicts = [
        judge_bounds("constant_pad_nd", np.array(got, np.float16), (x, (0, 1), value)).ok
        for got in ([1, 1], [1, 1 + 2.0**-10], [1, 1 + 2.0**-9], [1 + 2.0**-10, 1])
    ]
    assert verdicts == [True, True, False, False]


def test_an_alias_of_pad_stands_for_its_mode():
    got = np.pad(X, ((0, 0), (2, 1)), "edge")
    assert judge_bounds("aten::replication_pad1d", got, (X, (2, 1)))
    with pytest.raises(UsageError, match="only a part of"):
        opmatrix.Backend("mine").kernel("reflection_pad2d")


def test_a_wrong_offset_is_not_put_down_to_a_lost_element():
    row = np.arange(9, dtype=np.float32)
    assert judge_bounds("narrow", row[3:7], (row, 0, -5, 4)).cause == "wrong values"


@pytest.mark.parametrize(
    ("op", "args", "message"),
    [
        ("as_strided", (X.T, (2,), (1,)), "contiguous"),
        ("as_strided", (X, (2,), (6,)), "leaves the storage"),
        ("broadcast_tensors", (X, X > 0), "one dtype"),
        ("constant_pad_nd", (X.astype(np.float16), (1, 1), 1e9), "cannot hold"),
        ("pad", (X, (3, 0), "reflect"), "not smaller"),
        ("unbind", (X[:0],), "no result"),
        ("view", (X, np.dtype(np.int32)), "another dtype"),
    ],
)
def test_what_cannot_be_judged_is_refused(op, args, message):
    with pytest.raises(UsageError, match=message):
        judge_bounds(op, X, args)


def test_an_id_cannot_name_strides_that_pytorch_refuses():
    stem = "v1/view/float32/layout/ordinary:4x6:transposed,size="
    assert parse_case(f"{stem}4+2+3/0")
    with pytest.raises(UsageError, match="transposed"):
        parse_case(f"{stem}6+4/0")


@needs_torch
@pytest.mark.parametrize("op", ["view", "view_as", "as_strided", "view_as_complex", "view_as_real"])
def test_pytorch_takes_each_layout_that_is_tried(op):
    dtype = "float32" if op == "view_as_complex" else "complex64"
    cases = cases_of(Cell(op=op, dtype=dtype, check="layout"), Settings(depth="full"))
    calls = [case.call() for case in cases]
    outcomes = InProcess(load_built_in("torch-cpu")).run(dtype, calls)
    for call, outputs in zip(calls, map(attrgetter("outputs"), outcomes), strict=True):
        assert judge_bounds(op, outputs, (), call.arguments), call
