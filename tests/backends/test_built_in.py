import os
import subprocess
import sys

import numpy as np
import pytest
from backends.samples import call, floats, needs_torch, outputs, select_available_calls

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.registry import OPERATORS
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends import load_built_in, require
from opmatrix.runners.backends.jax_adapters.tables import LACKING
from opmatrix.runners.invocation import describe

EVERY_KERNEL = {(op.name, dtype.name) for op in OPERATORS.values() for dtype in op.dtypes}


def plain_kernels(backend):
    return {(op, dtype) for op, dtype in backend.kernels if "@" not in op}


def test_the_control_and_jax_offer_every_operator_and_dtype(control, jax_cpu):
    assert plain_kernels(control) == EVERY_KERNEL
    assert plain_kernels(jax_cpu) == {key for key in EVERY_KERNEL if key[0] not in LACKING}


def test_pytorch_kernels_are_its_own_functions():
    torch = needs_torch()
    backend = load_built_in("torch-cpu")
    assert plain_kernels(backend) == EVERY_KERNEL
    assert backend.kernels["exp2", "bfloat16"].function is torch.exp2
    assert backend.kernels["linalg.svd", "float32"].function is torch.linalg.svd


def test_pytorch_takes_every_sample_call(control):
    needs_torch()
    backend = load_built_in("torch-cpu")
    for sample in select_available_calls(backend):
        got, expected = outputs(backend, sample), outputs(control, sample)
        assert [(a.dtype, a.shape) for a in got] == [(a.dtype, a.shape) for a in expected], sample


def test_jax_on_the_cpu_declares_that_it_flushes_all_but_float16(jax_cpu):
    assert describe(jax_cpu).flush_subnormals == ("bfloat16", "float32", "float64")


def test_an_unknown_name_gets_the_valid_ones():
    with pytest.raises(UsageError, match="jax-cpu"):
        load_built_in("jaxcpu")


@pytest.mark.parametrize(("name", "remedy"), [("jax-gpu", "pip install"), ("torch-cuda", "CUDA")])
def test_without_a_gpu_a_gpu_backend_is_unavailable(name, remedy):
    if name == "torch-cuda":
        needs_torch()
    code = f"from opmatrix.runners.backends import load_built_in; load_built_in({name!r})"
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", code], env=hidden, capture_output=True, text=True)
    assert remedy in done.stderr.partition("BackendUnavailable:")[2]


def test_a_missing_library_comes_with_its_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(BackendUnavailable, match=r"PyTorch is not installed; run `pip install"):
        load_built_in("torch-cpu")


def test_a_broken_library_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "half_installed.py").write_text("import its_own_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BackendUnavailable, match=r"fails to import .*its_own_dependency"):
        require("half_installed", title="It", install="pip install it")


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["jax-gpu", "torch-cuda"])
def test_a_gpu_backend_computes_on_the_gpu(name):
    try:
        backend = load_built_in(name)
    except BackendUnavailable as error:
        pytest.skip(f"needs a GPU: {error}")
    x = floats(100)
    assert describe(backend).accelerator
    np.testing.assert_array_equal(outputs(backend, call("neg", x))[0], -x)
