"""The `forms` check."""

import numpy as np
import pytest

from opmatrix import Backend
from opmatrix.opdb.cases import cases_of, parse_case
from opmatrix.opdb.judge import Question
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Settings
from opmatrix.opdb.registry import OPERATORS
from opmatrix.opdb.selection import select
from opmatrix.runners.audit.campaign import audit
from opmatrix.runners.audit.records import UNSOUND
from opmatrix.runners.audit.spread import plan
from support import needs_torch
from support.cells import not_passing, result, results

pytestmark = pytest.mark.filterwarnings("ignore")
ONLY_PREPACKED = ("nn.functional.conv2d", "nn.functional.layer_norm", "gru", "lstm")
# PyTorch may mishandle a strided or empty `out` of these, or an in-place target that is too small.
DEFECTIVE_IN_PYTORCH = (
    *("nn.functional.gelu", "nn.functional.linear", "nn.functional.avg_pool3d"),
    *("narrow_copy", "normal", "addbmm"),
)


def verdict(op, form, kernel, dtype="float32", **declared):
    backend = Backend("test")
    backend.kernel(op, form=form, **declared)(kernel)
    found = result(backend, op, "forms", dtype)
    return found.status, found.cause


def scaled(input, other, alpha):
    return np.asarray(input, np.float64) + alpha * np.asarray(other, np.float64)


def add_(input, other, alpha=1):
    total = scaled(input, other, alpha)
    if total.shape != input.shape:
        raise ValueError("input is too small")
    np.copyto(input, total)
    return input


def packing(input, other, alpha=1):
    add_(np.ascontiguousarray(input), other, alpha)


def in_two_steps(input, other, alpha=1):
    before = input.copy()
    add_(input, other, alpha)
    input[...] = scaled(before, other, alpha)


def casting_down(input, other, alpha=1):
    input[...] = add_(input.astype(np.float64), other, alpha)


def trimming(input, other, alpha=1):
    np.copyto(input, np.resize(scaled(input, other, alpha), input.shape))


def allocating(input, other, alpha=1):
    return add_(input.copy(), other, alpha)


def idle(input, out):
    np.copyto(out.copy(), input)


def test_one_right_in_place_kernel_answers_every_question():
    assert verdict("add", "inplace", add_) == ("pass", None)
    assert verdict("mul", "inplace", lambda x, y: np.multiply(x, y, x), "float64") == ("pass", None)


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (
            allocating,
            "in place: returned a new tensor, not input",
        ),
        (lambda x, y, alpha=1: add_(x, y), "in place: argument `alpha` ignored"),
        (packing, "only when strided"),
        (in_two_steps, "in place, with input as other too: "),
        (casting_down, "a result in float32 cannot be cast to input in int64"),
        (trimming, "does not fit input of shape [1]"),
    ],
)
def test_a_wrong_in_place_kernel_is_told_why(kernel, cause):
    status, text = verdict("add", "inplace", kernel)
    assert status == "fail" and cause in text


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (lambda x, out: np.sqrt(x, out=out), None),
        (lambda x, out: np.sqrt(x), "with out=: returned a new tensor, not out"),
        (idle, ": nothing was written to out"),
        (lambda x, out: np.sqrt(x, out=out, casting="unsafe"), "accepted an invalid call"),
        (lambda x, out: np.copyto(out, np.sqrt(x), "no"), "raised TypeError"),
    ],
)
def test_out_is_written_and_cast_only_where_that_is_safe(kernel, cause):
    status, text = verdict("sqrt", "out", kernel)
    assert status == "pass" if cause is None else cause in text


@needs_torch
def test_an_in_place_kernel_must_keep_the_storage():
    def rebinding(input):
        input.data = input.neg()
        return input

    backend = Backend("test", arrays="torch")
    backend.kernel("neg", form="inplace")(rebinding)
    assert result(backend, "neg", "forms").cause.startswith("in place: the storage, shape")


def test_a_cast_allows_one_more_rounding_and_no_second():
    stem = "v1/sqrt@out/float64/forms/positive:67,out=ordinary:67:float32/0"
    question = Question(parse_case(stem).call())
    right = np.sqrt(question.call.arguments["input"]).astype(np.float32)
    assert question.judge((right,)).ok
    assert not question.judge((np.nextafter(right, np.inf),)).ok


def test_a_python_operator_is_tried_reflected():
    def never_reflected(input, other):
        return other - input if np.isscalar(input) else input - other

    assert verdict("sub", "operator", lambda x, y: np.asarray(x - y)) == ("pass", None)
    status, cause = verdict("sub", "operator", lambda x, y: np.asarray(never_reflected(x, y)))
    assert status == "fail" and cause.startswith("as a Python operator: ")


def test_prepacked_weights_must_serve_a_second_call():
    def pack(weight, bias=None):
        packed = weight.T.astype(np.float64)
        return lambda x: np.asarray(x @ packed + (0 if bias is None else bias), np.float32)

    def pack_for_once(weight, bias=None):
        run, first = pack(weight, bias), []
        return lambda x: (first.append(run(x)), first[0])[1]

    assert verdict("linear", "prepacked", pack) == ("pass", None)
    assert verdict("linear", "prepacked", pack_for_once)[0] == "fail"


def test_a_form_that_is_not_registered_is_unsupported():
    backend = Backend("test")
    backend.kernel("neg")(np.negative)
    assert result(backend, "neg", "forms").status == "unsupported"


@needs_torch
@pytest.mark.parametrize(
    ("resized", "cause"),
    [
        (lambda out, shape: out.resize_(shape), None),
        (lambda out, shape: out.resize_(shape.numel()).view(shape), "a new tensor, not out"),
        (lambda out, shape: out.new_empty(shape), "with an empty out: returned a new tensor"),
    ],
)
def test_an_empty_out_is_resized(resized, cause):
    import torch

    def neg(input, out):
        return torch.neg(input, out=out if out.numel() else resized(out, input.shape))

    backend = Backend("test", arrays="torch")
    backend.kernel("neg", form="out")(neg)
    found = result(backend, "neg", "forms")
    assert cause in found.cause if cause else found.status == "pass", found.cause


def test_registering_a_form_that_is_never_tried_is_an_error():
    backend = Backend("test")
    with pytest.raises(UsageError, match="unknown form of sum 'inplace'"):
        backend.kernel("sum", form="inplace")
    with pytest.raises(UsageError, match="tried only in int64, float32"):
        backend.kernel("neg", ["float16"], form="method")


def test_ids_read_back():
    for cell in select("add, sort, where, _foreach_exp, split", "float32", "forms, views"):
        for case in cases_of(cell, Settings()):
            parsed = parse_case(case.id)
            assert (parsed.id, str(parsed.call())) == (case.id, str(case.call()))


def test_the_control_passes():
    ops = "add, eq, abs, sort, linear, transpose, _foreach_exp, nonzero"
    assert not_passing(results("numpy", ops, "int8, bfloat16, float32, float64", "forms")) == {}


@needs_torch
def test_pytorch_passes_but_for_its_known_defects():
    ops = OPERATORS.keys() - {*ONLY_PREPACKED, *DEFECTIVE_IN_PYTORCH}
    found = results("torch-cpu", ops, "float32", "forms")
    assert not_passing(x for x in found if "has removed" not in (x.cause or "")) == {}


def test_jax_has_python_operators_and_nothing_else():
    found = results("jax-cpu", "neg, exp", "float32", "forms")
    assert [x.status for x in found] == ["pass", "unsupported"]


def test_the_audit_is_sound_on_a_sample():
    tasks = plan(select("sub, sort, linear", "float32", "forms"), Settings())
    verdicts = [verdict for task in tasks for verdict in audit(task)]
    assert [x for x in verdicts if x.fate in UNSOUND] == []
    assert sum(x.fate == "caught" for x in verdicts) >= 40
