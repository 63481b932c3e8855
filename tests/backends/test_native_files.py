"""Files of kernels as a user names them to a command, and the examples."""

import json
import os
import shlex
import subprocess
from importlib.util import find_spec

import numpy as np
import pytest

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends.native import cuda
from opmatrix.runners.backends.native.compiler import build, find_compiler
from opmatrix.runners.backends.native.loading import load_file
from opmatrix.runners.examine import examine
from opmatrix.runners.isolation.supervisor import Supervisor
from opmatrix.runners.lane import Lane
from opmatrix.runners.loading import load
from support import ROOT
from support.cells import result
from support.cli import PATIENCE, opmatrix
from support.cuda import DRIVER_SOURCE, has_gpu, needs_nvcc, stand_in_driver
from support.in_process import InProcess
from support.service import Api, Command, eventually

pytestmark = pytest.mark.usefixtures("cache")

EXAMPLES = ROOT / "examples"
FIXED = (EXAMPLES / "relu.c").read_text()
TAIL = "    for (; i < size; i++) out[i] = rectify(in[i]);\n"
VALUES = Cell(op="nn.functional.relu", dtype="float32", check="values")


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((EXAMPLES / "relu_tail_bug.c").read_text(), "write past the end of result"),
        (FIXED.replace(TAIL, ""), "unwritten elements in result"),
        (
            FIXED.replace(TAIL, f"if (i < size) (void)((volatile float *)in)[i + 7];\n{TAIL}"),
            "read past the end of input",
        ),
    ],
    ids=["overrun", "unwritten tail", "over-read"],
)
def test_a_tail_bug_is_named_and_shrunk(source, cause, tmp_path):
    executor = InProcess(load_file(written(tmp_path / "relu.c", source)))
    found = examine(VALUES, Settings(), executor, PATIENCE)
    assert found.status == "fail"
    assert found.cause.startswith(cause)
    assert found.failure.shrunk.call == "nn.functional.relu(float32[1])"


@pytest.mark.parametrize("check", ["values", "extremes", "determinism"])
@pytest.mark.parametrize(
    "name", ["relu.c", pytest.param("pallas_relu.py", marks=pytest.mark.sweep)]
)
def test_an_example_passes(name, check):
    assert result(load(str(EXAMPLES / name)), "relu", check).status == "pass"


def test_the_pallas_example_gives_a_right_result():
    (kernel,) = load(str(EXAMPLES / "pallas_relu.py")).kernels.values()
    x = np.linspace(-1, 1, 1500, dtype=np.float32).reshape(3, 500)
    np.testing.assert_array_equal(kernel.function(x), np.maximum(x, 0))


@needs_nvcc
def test_the_cuda_example_passes():
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    done = opmatrix("run", "--backend", EXAMPLES / "relu.cu", "--jobs", 1)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.gpu  # Triton comes with PyTorch's builds for a GPU
@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
@pytest.mark.sweep
def test_the_triton_example_passes():
    words = "--backend", EXAMPLES / "triton_softmax.py", "--checks", "values", "--jobs", 1
    done = opmatrix("run", *words, env={} if has_gpu() else {"TRITON_INTERPRET": "1"})
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("replays", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_a_run_finds_the_tail_bug_and_gives_a_line_that_shows_it_again(replays, tmp_path):
    path = written(tmp_path / "my, dir" / "bug.c", (EXAMPLES / "relu_tail_bug.c").read_text())
    done = opmatrix("run", "--backend", path, "--checks", "values", "--jobs", 1)
    assert done.returncode == 1
    assert "write past the end of result" in done.stdout
    words = shlex.split(done.stdout.partition("opmatrix repro")[2].splitlines()[0])
    assert words[-1] == str(path)
    if replays:
        again = opmatrix("repro", *words)
        assert again.returncode == 1
        assert "write past the end of result" in again.stdout


@pytest.mark.sweep
def test_a_library_built_with_the_printed_include_path_is_judged(tmp_path):
    include = opmatrix("backends", "--include-dir").stdout.strip()
    command = ["cc", "-shared", "-fPIC", "-I", include, EXAMPLES / "relu.c", "-o", "librelu.so.1"]
    subprocess.run(command, cwd=tmp_path, check=True)
    np.save(tmp_path / "x.npy", np.arange(-5, 6, dtype=np.float32))
    done = opmatrix("judge", "relu", "x.npy", "--backend", "librelu.so.1", cwd=tmp_path)
    assert (done.returncode, done.stdout.split()[0]) == (0, "PASS")


@pytest.mark.sweep
def test_up_runs_a_c_file(tmp_path):
    words = "up", "--port", 0, "--data", tmp_path, "--backend", EXAMPLES / "relu_tail_bug.c"
    with Command(tmp_path, *words) as process:
        api = Api(process.url())
        eventually(lambda: api.read("/runs")["runs"])
        assert "write past the end of result" in json.dumps(api.finished(1))


@pytest.mark.sweep
def test_an_edit_to_a_header_reaches_a_lane_that_has_the_old_code_loaded(tmp_path):
    header = written(tmp_path / "name.h", '#define OM_NAME "before"')
    spec = str(written(tmp_path / "relu.c", f'#include "name.h"\n{FIXED}'))
    with Lane() as lane:
        before = lane.probe(spec)
        header.write_text('#define OM_NAME "after!"')
        after = lane.probe(spec)
    assert (before.backend, after.backend) == ("before", "after!")
    assert before.versions["source"] != after.versions["source"]


@pytest.mark.sweep
def test_two_edits_are_never_mixed_in_one_column(tmp_path):
    path = written(tmp_path / "relu.c", FIXED)
    with Supervisor(str(path)) as executor:
        assert executor.target.backend == "relu.c"
        path.write_text(FIXED.replace(TAIL, ""))
        executor.restart()
        with pytest.raises(UsageError, match="was changed while"):
            examine(VALUES, Settings(), executor)


def test_without_a_driver_a_cuda_file_says_so(monkeypatch):
    monkeypatch.setattr(cuda, "DRIVER", "libabsent.so.1")
    with pytest.raises(BackendUnavailable, match=r"need an NVIDIA GPU.*install the driver"):
        cuda.CudaMemory()


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CUDA_VISIBLE_DEVICES", "", "CUDA_ERROR_NO_DEVICE from cuInit"),
        ("NVCC", "no-such-nvcc", "NVCC names 'no-such-nvcc'"),
    ],
)
def test_without_a_device_or_nvcc_a_cuda_file_says_so(variable, value, message, tmp_path):
    environment = {**os.environ, **stand_in_driver(tmp_path), variable: value}
    executor = Supervisor(str(EXAMPLES / "relu.cu"), environment=environment)
    with executor, pytest.raises(BackendUnavailable, match=message):
        _ = executor.target


@needs_nvcc
def test_the_driver_calls_agree_with_nvidias_header(tmp_path):
    renamed = "".join(
        f'_Static_assert(sizeof TEXT({name.removesuffix("_v2")}) == sizeof "{name}", "{name}");'
        for name in cuda.FUNCTIONS
    )
    check = f"""
        #define WITH_CUDA_H
        #include "{DRIVER_SOURCE}"
        #define QUOTED(name) #name
        #define TEXT(name) QUOTED(name)
        {renamed}
        CONSTANT(CUDA_ERROR_OUT_OF_MEMORY, {cuda.OUT_OF_MEMORY})
        CONSTANT(CUDA_ERROR_NOT_READY, {cuda.NOT_READY})
        CONSTANT(CU_STREAM_NON_BLOCKING, {cuda.STREAM_NON_BLOCKING})
    """
    path = written(tmp_path / "check.c", check)
    subprocess.run(["nvcc", "-c", path, "-o", tmp_path / "check.o"], check=True)


@needs_nvcc
def test_the_cuda_example_compiles_for_sm_90_and_is_not_blamed_for_an_old_driver(tmp_path, cache):
    """NVIDIA's runtime does not accept the stand-in driver."""
    path = written(tmp_path / "my kernels" / "relu.cu", (EXAMPLES / "relu.cu").read_text())
    environment = {**os.environ, **stand_in_driver(tmp_path), "NVCCFLAGS": "-std=c++20"}
    executor = Supervisor(str(path), environment=environment)
    with executor, pytest.raises(BackendUnavailable, match=r"does not start.*upgrade the driver"):
        _ = executor.target
    (library,) = cache.rglob("*.so")
    assert b"sm_90" in library.read_bytes()


@needs_nvcc
@pytest.mark.sweep
def test_the_cache_sees_what_only_the_host_side_of_cuda_includes(tmp_path):
    path = written(tmp_path / "a.cu", '#ifndef __CUDA_ARCH__\n#include "host only.h"\n#endif\n')
    keys = set()
    for value in (1, 2):
        written(tmp_path / "host only.h", f"int value = {value};")
        keys.add(build(path, find_compiler(".cu", "sm_90")).name[:32])
    assert len(keys) == 2
