"""A result that the backend had something else compute is `fallback`, and never `pass`."""

import numpy as np
import pytest

from opmatrix import Backend
from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.backend import FellBack
from opmatrix.runners.backends import load_built_in
from opmatrix.runners.backends.torch_compile import compiled
from opmatrix.runners.examine import examine
from support import needs_torch
from support.cli import opmatrix
from support.in_process import InProcess

pytestmark = pytest.mark.filterwarnings("ignore")
CHECKS = ("--checks", "values,extremes")


def run(backend, op, check="values"):
    return examine(Cell(op=op, dtype="float32", check=check), Settings(), InProcess(backend), 0)


@pytest.mark.parametrize(("function", "status"), [(np.negative, "fallback"), (np.abs, "fail")])
def test_falling_back_on_some_cases_marks_the_cell_and_excuses_nothing(function, status):
    backend = Backend("partial")
    backend.kernel("neg")(lambda x: FellBack(function(x), "on the host") if x.size > 99 else -x)
    assert run(backend, "neg").status == status


@needs_torch
def test_lazy_counters_tell_lowered_from_eager():
    backend = load_built_in("torch-lazy")
    lowered, eager = run(backend, "exp"), run(backend, "sin")
    assert (lowered.status, eager.status) == ("pass", "fallback")
    assert eager.cause.startswith("aten::sin ran eagerly")
    assert run(backend, "exp", "layout").status == "unsupported"


@needs_torch
def test_a_fallback_is_shown_and_is_no_failure():
    done = opmatrix("run", "--backend", "torch-lazy", "--ops", "sin", "--dtypes", "f32", *CHECKS)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 fallback" in done.stdout and "aten::sin ran eagerly" in done.stdout


@needs_torch
@pytest.mark.sweep
def test_compiled_calls_outlast_the_recompile_limit():
    import torch

    kernel = compiled(torch.neg)
    for rank in range(1, torch._dynamo.config.recompile_limit + 3):
        x = torch.ones((1,) * (rank - 1) + (3,))
        assert torch.equal(kernel(x), -x)


@needs_torch
def test_graph_breaks_and_eager_kernels_are_fallbacks():
    import torch

    x = torch.tensor([3.0, 0.0, 1.0])
    assert compiled(torch.nonzero)(x).reason.startswith("graph break")
    assert compiled(torch.sort)(x).reason == "aten::sort ran eagerly"
    with torch._dynamo.config.patch(disable=True):
        assert compiled(torch.neg)(x).reason == "no graph was compiled"
