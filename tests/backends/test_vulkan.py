import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from opmatrix.opdb.cases import cases_of
from opmatrix.opdb.records import Settings
from opmatrix.opdb.registry import find_operator
from opmatrix.opdb.selection import select
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends import load_built_in
from opmatrix.runners.backends.vulkan.device import Device, choose, find_adapter
from opmatrix.runners.backends.vulkan.loading import backend_on
from opmatrix.runners.examine import examine
from opmatrix.runners.execution import Returned, Unsupported
from opmatrix.runners.trial import Bench
from support.in_process import InProcess
from support.vulkan import attempt, needs_vulkan

_NAMES = """
    abs exp log sigmoid sqrt tanh add sub mul div floor_divide pow clamp lerp masked_fill
    F.gelu F.glu F.hardshrink F.hardsigmoid F.hardswish F.hardtanh F.leaky_relu F.relu F.threshold
    softmax log_softmax sum mean var cumsum native_layer_norm F.layer_norm F.batch_norm
    addmm baddbmm bmm matmul mm F.linear F.conv1d F.conv2d F.conv_transpose2d gru lstm
    F.adaptive_avg_pool2d F.avg_pool2d F.max_pool2d F.interpolate F.pad
    normal rand rand_like randn_like uniform item to empty zero_ zeros
    cat clone flip repeat stack tile expand expand_as permute reshape select slice t transpose
    unbind unsqueeze view
"""
OPERATORS = _NAMES.replace("F.", "nn.functional.").split()
RELAXED = Settings(profile="relaxed")


@pytest.fixture(scope="module")
def backend():
    needs_vulkan()
    return load_built_in("vulkan")


def numbers(*shape):
    return np.random.default_rng(shape).uniform(-2, 2, shape).astype(np.float32)


def whole(*shape):
    return np.rint(numbers(*shape))


def assert_right(trial):
    assert isinstance(trial.outcome, Returned), trial.outcome
    assert trial.ok, trial.cause.text


def test_it_serves_76_operators_under_its_own_profile(backend):
    assert len(set(OPERATORS)) == 76
    plain = {(op, dtype) for op, dtype in backend.kernels if "@" not in op}
    assert plain == {(op, dtype.name) for op in OPERATORS for dtype in needs_vulkan().dtypes}
    assert InProcess(backend).target.profile == "relaxed"


@pytest.mark.parametrize("op", OPERATORS)
def test_each_operator_is_computed_by_shaders(backend, op):
    """In each dtype by turns, since compiling takes the time. The sweep has all in both."""
    dtypes = needs_vulkan().dtypes
    (cell,) = select(op, dtypes[OPERATORS.index(op) % len(dtypes)].name, "values")
    cases = cases_of(cell, RELAXED, lambda variant: variant is find_operator(op))
    small = [case for case in cases if case.size < 2000]
    bench = Bench(InProcess(backend), cell.dtype, "relaxed")
    trials = list(bench.run([case.call() for case in small[:: 1 + len(small) // 4]]))
    assert [trial.cause.text for trial in trials if not trial.ok] == []
    assert any(isinstance(x.outcome, Returned) and x.outcome.launches for x in trials)


@pytest.mark.sweep
@pytest.mark.parametrize("op", OPERATORS)
def test_each_operator_passes_every_check_that_it_claims(backend, op):
    executor = InProcess(backend)
    found = [examine(cell, RELAXED, executor) for cell in select(op, "float32,float16", "")]
    assert [(x.check, x.cause) for x in found if x.status not in ("pass", "unsupported")] == []
    assert found[0].status == "pass"


@pytest.mark.parametrize(
    ("op", "check"),
    [
        ("model.mobilenet_v2", "values"),
        ("lstm", "forms"),
        ("mul", "forms"),
        ("nn.functional.conv2d", "errors"),
        ("zero_", "layout"),
    ],
)
def test_cells_that_take_more_than_a_plain_call(backend, op, check):
    (cell,) = select(op, "float32", check)
    found = examine(cell, RELAXED, InProcess(backend))
    assert (found.status, found.failed_cases) == ("pass", 0), found.cause


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 7, 9])
def test_channels_need_not_fill_their_texels(backend, channels):
    image = numbers(2, 2 * channels, 5, 4)
    for filters, groups in ((3, 1), (10, 2), (2 * channels, 2 * channels)):
        weight = numbers(filters, 2 * channels // groups, 3, 2)
        given = {"input": image, "weight": weight, "bias": numbers(filters), "groups": groups}
        assert_right(attempt(backend, "nn.functional.conv2d", profile="standard", **given))
    given = {"input": numbers(2, channels, 5, 4), "kernel_size": 2}
    assert_right(attempt(backend, "nn.functional.max_pool2d", **given, return_indices=True))
    assert_right(attempt(backend, "nn.functional.avg_pool2d", **given))


def test_prepacked_weights_stay_on_the_device(backend):
    x, weight, bias = whole(3, 5), whole(6, 5), whole(6)
    expected = x @ weight.T + bias
    packing = backend.kernels["nn.functional.linear@prepacked", "float32"].function(weight, bias)
    weight[:], bias[:] = 0, 0
    ran = packing.result(x)
    np.testing.assert_array_equal(ran.result[0], expected)
    assert (list(packing.launches), list(ran.launches)) == (["pack_weights"], ["pack", "matmul"])


def test_any_strides_make_the_round_trip(backend):
    clone, rng = backend.kernels["clone", "float32"].function, np.random.default_rng(0)
    for _ in range(30):
        box = numbers(*rng.integers(1, 6, rng.integers(1, 6)).tolist())
        cuts = tuple(slice(None, None, rng.choice([-2, -1, 1, 3])) for _ in box.shape)
        view = box[cuts].transpose(rng.permutation(box.ndim))
        np.testing.assert_array_equal(clone(view).result[0], view, strict=True)


def test_new_shapes_compile_nothing(backend):
    def convolve(size):
        given = {"input": numbers(1, size, 6, size + 3), "weight": numbers(size, size, 2, 3)}
        assert_right(attempt(backend, "nn.functional.conv2d", **given, stride=size))
        return len(needs_vulkan().pipelines)

    assert convolve(2) == convolve(5) == convolve(8)


def test_every_dispatch_is_timed_however_many_there_are(backend):
    trial = attempt(backend, "cat", tensors=[numbers(k + 1) for k in range(200)])
    assert_right(trial)
    assert trial.outcome.launches == {"copy": trial.outcome.seconds}
    assert trial.outcome.seconds > 0


def lesser(features=(), **limits):
    """A device that wgpu holds to these limits."""
    needs_vulkan()
    adapter = find_adapter()
    limited = SimpleNamespace(
        features=adapter.features & set(features),
        info=adapter.info,
        request_device_sync=lambda **own: adapter.request_device_sync(
            required_limits=limits, **own
        ),
    )
    return backend_on(Device(limited), "lesser")


def test_a_device_without_float16_or_timestamps_does_the_rest():
    backend = lesser()
    assert {dtype for _, dtype in backend.kernels} == {"float32"}
    trial = attempt(backend, "sum", input=numbers(9))
    assert_right(trial)
    assert not trial.outcome.launches
    narrowed = attempt(backend, "to", input=numbers(9), dtype=np.dtype("float16"))
    assert narrowed.outcome == Unsupported("the device computes in float32 only")


def test_workgroups_spill_into_a_second_dimension_and_then_are_refused():
    backend = lesser(max_compute_workgroups_per_dimension=4)
    assert_right(attempt(backend, "abs", input=numbers(13 * 128 + 1)))
    assert_right(attempt(backend, "sum", input=numbers(11, 1100), dim=1))
    refused = attempt(backend, "abs", input=numbers(16 * 128 + 1))
    assert "max-compute-workgroups-per-dimension, which is 4" in refused.outcome.reason


def test_too_large_a_binding_or_too_many_are_unsupported():
    backend = lesser(max_storage_buffer_binding_size=8192, max_storage_buffers_per_shader_stage=2)
    assert_right(attempt(backend, "abs", input=numbers(1024)))
    large = attempt(backend, "abs", input=numbers(1025))
    assert "max-storage-buffer-binding-size, which is 8,192" in large.outcome.reason
    many = attempt(backend, "mul", input=numbers(3), other=numbers(3))
    assert "3 of the device's max-storage-buffers-per-shader-stage" in many.outcome.reason


@pytest.mark.parametrize("depth", [4 * 65_279, 4 * 65_536])
def test_a_long_loop_is_right_or_refused_but_never_cut_short(backend, depth):
    ones = np.ones((1, depth), np.float32)
    outcome = attempt(backend, "mm", input=ones, mat2=ones.T.copy()).outcome
    if needs_vulkan().most_steps and depth // 4 > 65_535:
        assert "lavapipe stops at 65,535" in outcome.reason
    else:
        assert outcome.outputs[0].item() == depth


def test_a_real_gpu_is_preferred_and_only_through_vulkan():
    def adapter(api, kind):
        return SimpleNamespace(info={"backend_type": api, "adapter_type": kind})

    software, built_in = adapter("Vulkan", "CPU"), adapter("Vulkan", "IntegratedGPU")
    card, opengl = adapter("Vulkan", "DiscreteGPU"), adapter("OpenGL", "DiscreteGPU")
    assert choose([opengl, software, built_in, card]) is card
    assert choose([opengl, software]) is software
    with pytest.raises(BackendUnavailable, match="mesa-vulkan-drivers"):
        choose([opengl])


def test_without_wgpu_it_gives_the_remedy(monkeypatch):
    monkeypatch.setitem(sys.modules, "wgpu", None)
    with pytest.raises(BackendUnavailable, match="pip install wgpu"):
        find_adapter.__wrapped__()


@pytest.mark.sweep
def test_without_a_driver_it_gives_the_remedy(tmp_path):
    needs_vulkan()
    code = "from opmatrix.runners.backends import load_built_in; load_built_in('vulkan')"
    nowhere = dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), str(tmp_path / "none.json"))
    command, env = [sys.executable, "-c", code], os.environ | nowhere
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert "mesa-vulkan-drivers" in done.stderr.partition("BackendUnavailable:")[2]


def test_the_suite_tells_relaxed_from_standard(backend):
    """Pooling compares as fast math may, and so a NaN never wins."""
    given = {"input": np.array([[[1, np.nan], [2, 3]]], np.float32), "kernel_size": 2}
    assert attempt(backend, "nn.functional.max_pool2d", **given).ok
    assert not attempt(backend, "nn.functional.max_pool2d", profile="standard", **given).ok
