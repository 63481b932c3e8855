"""The `jit`, `batching` and `sparse` checks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from opmatrix import Backend
from opmatrix.opdb.cases import cases_of, parse_case
from opmatrix.opdb.causes import diagnose
from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.execution import Unsupported
from opmatrix.runners.trial import Bench
from support import needs_torch
from support.cells import built_in, not_passing, result, results

pytestmark = pytest.mark.filterwarnings("ignore")

SAMPLE = "nextafter,clamp,softmax,topk,addmm,conv2d,cat,gather,split,linalg.svd"


@needs_torch
@pytest.mark.parametrize("backend", ["numpy", "torch-cpu"])
def test_a_sample_passes(backend):
    assert not_passing(results(backend, SAMPLE + ",sqrt", "float32", "jit,batching,sparse")) == {}


def test_jax_is_jitted_and_mapped_but_not_where_a_shape_depends_on_values():
    found = results("jax-cpu", "clamp,nonzero", "float32", "jit,batching")
    assert not_passing(found) == {
        "nonzero": ("unsupported", "JAX needs the values of an array here")
    }


def declared(op, kernel, arrays, *transforms):
    backend = Backend("test", arrays)
    backend.kernel(op, transforms=transforms)(kernel)
    return backend


def test_a_transform_that_is_not_declared_is_not_applied():
    backend = declared("exp", lambda input: pytest.fail("called"), "jax")
    assert {x.status for x in results(backend, "exp", "f32", "jit,batching")} == {"unsupported"}


@needs_torch
def test_a_value_that_tracing_makes_a_constant_shows():
    def logsumexp(input, dim, keepdim=False):
        return (input - float(input.numpy().max())).logsumexp(dim, keepdim) + input.max()

    found = result(declared("logsumexp", logsumexp, "torch", "jit"), "logsumexp", "jit")
    assert found.status == "fail" and "raised" not in found.cause


@needs_torch
def test_a_kernel_that_pytorch_refuses_to_trace_is_unsupported():
    backend = declared("neg", lambda input: -input if input.any().item() else input, "torch", "jit")
    found = result(backend, "neg", "jit")
    assert (found.status, found.cause) == (
        "unsupported",
        "PyTorch needs the values of a tensor here",
    )


@needs_torch
@pytest.mark.parametrize(("op", "dtype"), [("neg", "int64"), ("sign", "f32"), ("argmax", "f32")])
def test_a_constant_shows_where_only_signs_or_order_count(op, dtype):
    import torch

    def kernel(*args, **kwargs):
        result = getattr(torch, op)(*args, **kwargs)
        return result * 0 + torch.from_numpy(result.numpy())

    backend = declared(op, kernel, "torch", "jit")
    assert result(backend, op, "values", dtype).status == "pass"
    assert result(backend, op, "jit", dtype).status == "fail"


@needs_torch
def test_a_sparse_input_that_is_written_to_shows():
    backend = declared("neg", lambda input: input.neg_(), "torch", "sparse")
    found = result(backend, "neg", "sparse")
    assert found.status == "fail"
    assert "input" in found.cause


@needs_torch
def test_a_weight_gradient_that_is_summed_over_the_samples_shows():
    cell = Cell(op="nn.functional.linear", dtype="float32", check="batching")
    case, *_ = cases_of(cell, Settings(), lambda variant: variant.form == "per-sample-grad")
    bench = Bench(built_in("torch-cpu"), "float32", "standard")
    trial = bench.attempt(bench.ask(case.call()))
    of_input, of_weight, *rest = trial.outcome.outputs
    summed = np.broadcast_to(of_weight.sum(0), of_weight.shape)
    assert trial.ok
    assert "weight" in diagnose(trial.question.judge((of_input, summed, *rest))).text


def test_jax_is_not_asked_for_a_sample_s_gradient_that_is_not_the_true_one():
    call = "below.7:3x9:int64,weight=ordinary:7x5,padding_idx=0,cotangent=nonzero:3x9x5"
    case = parse_case(
        f"v1/embedding@per-sample-grad/float32/batching/{call},batched=input+cotangent/0"
    )
    bench = Bench(built_in("jax-cpu"), "float32", "standard")
    assert isinstance(bench.attempt(bench.ask(case.call())).outcome, Unsupported)


def test_a_wrong_batching_rule_shows():
    kernel = jax.custom_batching.custom_vmap(lambda input: jnp.negative(input))
    kernel.def_vmap(lambda size, batched, input: (-input.at[-1].set(input[0]), True))
    backend = declared("neg", lambda input: kernel(input), "jax", "vmap")
    assert result(backend, "neg", "batching").cause.endswith(", in slice 2 of the batch")


@needs_torch
def test_duplicates_that_are_not_added_up_show():
    import torch

    def sin(input):
        if input.layout != torch.sparse_coo:
            raise NotImplementedError
        return torch.sparse_coo_tensor(input._indices(), input._values().sin(), input.shape)

    found = result(declared("sin", sin, "torch", "sparse"), "sin", "sparse")
    assert (found.failed_cases, found.cases) == (2, 4)
    assert "format=duplicates" in found.case_id
