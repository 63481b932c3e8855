"""What only NVIDIA's compiler, or a real GPU, can show."""

import json
from pathlib import Path

import pytest

from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends.native.compiler import find_compiler
from support.cli import opmatrix
from support.cuda import has_gpu, needs_nvcc

EXAMPLE = (Path(__file__).parents[2] / "examples" / "relu.cu").read_text()
STREAM = "static_cast<cudaStream_t>(call->stream)"
LAST_ARGUMENT = "size);\n    return OM_OK;"


@needs_nvcc
def test_hopper_instructions_compile_for_a_hopper_device(tmp_path):
    source = tmp_path / "fence.cu"
    source.write_text('__global__ void fence() { asm volatile("wgmma.fence.sync.aligned;"); }\n')
    find_compiler(".cu", "sm_90a").run(source, "-c", "-o", str(tmp_path / "fence.o"))
    assert b"sm_90a" in (tmp_path / "fence.o").read_bytes()


@needs_nvcc
def test_an_architecture_that_nvcc_lacks_is_not_attributed_to_the_source():
    with pytest.raises(BackendUnavailable, match=r"architecture, sm_20; it supports sm_\d+"):
        find_compiler(".cu", "sm_20")


@needs_nvcc
@pytest.mark.parametrize(
    ("old", "new", "cause_code"),
    [
        (STREAM, "0", "wrong_stream"),
        (STREAM, "cudaStreamPerThread", "wrong_stream"),
        (LAST_ARGUMENT, f"size);\n    cudaStreamSynchronize({STREAM});\n    return OM_OK;", None),
        ("i + 4 <= size", "i < size", "out_of_bounds_write"),
        ("; i < size; i++", "; i < size - 1; i++", "unwritten_output"),
        ("out[i] = rectify(in[i])", "out[i + (1ll << 40)] = rectify(in[i])", "crash"),
        ("<<<blocks, THREADS", "<<<blocks, 8 * THREADS", "exception"),
    ],
    ids=["default-stream", "other-stream", "synchronised", "overrun", "tail", "illegal", "launch"],
)
def test_an_edit_of_the_example_gets_its_verdict_on_a_gpu(old, new, cause_code, tmp_path):
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    assert EXAMPLE.count(old) == 1
    (tmp_path / "relu.cu").write_text(EXAMPLE.replace(old, new))
    options = "--checks", "values", "--jobs", 1, "--json", "report.json"
    opmatrix("run", "--backend", "relu.cu", *options, cwd=tmp_path)
    (result,) = (
        x for x in json.loads((tmp_path / "report.json").read_text())["results"] if x["cases"]
    )
    assert result["cause_code"] == cause_code
    assert (result["status"] == "pass") == (cause_code is None)
