"""native-cpu, native-interp, and the source of native-cuda: compiled by nvcc, and emulated."""

import os
import random
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from backends.samples import call, dtype_of, floats, ints, outputs

from opmatrix.opdb.checks.refusal import complaint_about
from opmatrix.opdb.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from opmatrix.opdb.registry import OPERATORS
from opmatrix.runners.backend import BackendUnavailable
from opmatrix.runners.backends import load_built_in
from opmatrix.runners.backends.native.compiler import build, find_compiler
from opmatrix.runners.backends.native.kernels.loading import source_file
from opmatrix.runners.execution import Broke, Returned, Unsupported
from opmatrix.runners.isolation.supervisor import Supervisor
from opmatrix.runners.trial import Bench
from support.cuda import has_gpu, needs_nvcc
from support.cuda_emulation import HEADER, emulated
from support.in_process import InProcess

TENSOR_EXPRESSIONS = """
nn.functional.relu add div eq ge gt le lt maximum minimum mul sub float addcmul lerp cos erf exp log
log10 log2 neg reciprocal sigmoid tanh
"""
SPECIAL = [0, -0.0, np.inf, -np.inf, np.nan, 1e-42, -3e38, 0.75, -1, 2.5, 88.7, -103.5]


@pytest.fixture(scope="module")
def interpreter():
    return load_built_in("native-interp")


@pytest.fixture(scope="module")
def cpu(native_cpu):
    return InProcess(native_cpu)


@pytest.fixture(scope="module")
def emulation(tmp_path_factory):
    path, variables = emulated(tmp_path_factory.mktemp("emulation"))
    variables["CXXFLAGS"] = "-O0 -g0"  # compiles sooner
    with Supervisor(str(path), environment={**os.environ, **variables}) as executor:
        yield executor


@pytest.fixture(params=["cpu", "emulation"])
def compiled(request):
    return request.getfixturevalue(request.param)


def run(executor, sample):
    (outcome,) = executor.run(dtype_of(sample), [sample])
    return outcome


def assert_conforms(executor, sample):
    bench = Bench(executor, dtype_of(sample), "standard")
    trial = bench.attempt(bench.ask(sample))
    assert isinstance(trial.outcome, Returned), (sample, trial.outcome)
    assert trial.ok, (sample, trial.cause)


def test_what_is_offered(native_cpu, interpreter, emulation):
    for op in TENSOR_EXPRESSIONS.split():
        assert {(op, x) for x in ("float16", "bfloat16", "float32")} <= interpreter.kernels.keys()
    assert interpreter.kernels.keys() < native_cpu.kernels.keys()
    assert len({op for op, _ in native_cpu.kernels}) >= 60
    assert all(emulation.offer(*key) for key in native_cpu.kernels)


def test_the_emitters_and_the_interpreter_give_the_same_bits(compiled, interpreter):
    x = np.append(np.float32(SPECIAL), floats(1001) ** 7)
    column, whole = np.float32(SPECIAL)[:, None], np.int32([-(2**31), 2**31 - 1, -1, 0, 7, -9])
    samples = [
        *(call(op, x) for op in ("exp", "log", "tanh", "sigmoid", "sign", "round", "hardswish")),
        *(call(op, column, x[:30]) for op in ("div", "maximum", "remainder", "le", "ne")),
        *(call(op, whole[:, None], whole) for op in ("mul", "floor_divide", "remainder", "gt")),
        call("gelu", x, approximate="tanh"),
        call("clamp", x.astype(BFLOAT16), max=0.5),
        call("where", x > 0, x.astype(FLOAT64), 3),
        call("add", floats(9, dtype=FLOAT16), ints(9, high=5000), alpha=0.1),
    ]
    for sample in samples:
        (got,), (expected,) = run(compiled, sample).outputs, outputs(interpreter, sample)
        assert got.dtype == expected.dtype, sample
        np.testing.assert_array_equal(got.astype(FLOAT64), expected.astype(FLOAT64), str(sample))


@pytest.mark.parametrize("dtype", [FLOAT32, BFLOAT16, FLOAT64], ids=str)
def test_each_shape_of_kernel_conforms(dtype, compiled):
    """Row lengths give teams of a thread, part of a warp, several warps and a block."""

    def x(*shape):
        return floats(*shape, dtype=dtype)

    def whole(*shape):
        return ints(*shape, dtype=dtype, low=-3, high=4)

    samples = [
        *(
            call(op, make(5, length), dim=1)
            for op, make in (("sum", whole), ("argmin", whole), ("cumsum", whole), ("std", x))
            for length in (3, 19, 259, 1100)
        ),
        call("log_softmax", x(300, 3), dim=0),
        call("softmax", x(70, 33), dim=1),
        call("layer_norm", x(3, 2, 150), (2, 150), x(2, 150), x(2, 150)),
        call("addmm", whole(67), whole(70, 19), whole(19, 67), beta=2, alpha=-1),
        call("matmul", whole(2, 1, 3, 150), whole(4, 150, 2)),
        call("conv2d", whole(2, 4, 9, 11), whole(18, 2, 3, 2), whole(18), 2, (1, 2), 2, 2),
        call("max_pool2d", whole(2, 3, 9, 11), 3, 2, 1, ceil_mode=True, return_indices=True),
        call("avg_pool2d", x(3, 9, 11), (3, 2), padding=1, count_include_pad=False),
        call("adaptive_avg_pool2d", whole(2, 50, 47), (1, 2)),
    ]
    for sample in samples:
        assert_conforms(compiled, sample)
        assert_conforms(compiled, replace(sample, layouts={"input": "sliced"}))


def random_calls(count):
    draw = random.Random(0)

    def size():
        return draw.choice([1, 1, 2, 2, 3, (1, 2), (2, 3), 0, -1, (1, 1, 1), 2**40])

    def tensor(*ranks):
        sizes = draw.choices([0, 1, 2, 3, 5], [1, 4, 12, 4, 4], k=draw.choice(ranks))
        return floats(*sizes)

    for _ in range(count):
        options = {name: size() for name in draw.sample(["stride", "padding", "dilation"], 1)}
        yield call(
            "conv2d",
            tensor(2, 3, 4, 4),
            tensor(3, 4, 4),
            groups=draw.choice([1, 1, 2, 0]),
            **options,
        )
        yield call("max_pool2d", tensor(2, 3, 4), size(), ceil_mode=draw.random() < 0.5, **options)
        yield call("avg_pool2d", tensor(3, 4, 5), size(), padding=size())
        yield call("adaptive_avg_pool2d", tensor(1, 2, 3, 4), draw.choice([1, 4, (0, 2), -1, (3,)]))
        yield call("addmm", tensor(0, 1, 2, 3), tensor(1, 2, 2), tensor(2, 2, 3))
        yield call("matmul", tensor(0, 1, 2, 4), tensor(1, 2, 3))
        yield call("addcmul", tensor(0, 1, 3), tensor(1, 2), tensor(2))
        yield call("layer_norm", tensor(0, 1, 3), tensor(0, 1, 2).shape, tensor(1, 2))
        yield call("amax", tensor(0, 2, 3), dim=size())


def test_any_arguments_give_a_right_result_or_a_refusal(compiled):
    """A stray read meets a guard page on the CPU."""
    seen = set()
    for sample in random_calls(25):
        outcome = run(compiled, sample)
        seen.add(type(outcome))
        if isinstance(outcome, Returned):
            assert_conforms(compiled, sample)
        elif isinstance(outcome, Broke):
            assert outcome.status == "fail", (sample, outcome)
            assert complaint_about(OPERATORS[sample.op], sample.arguments), (sample, outcome)
    assert seen == {Returned, Broke, Unsupported}


def test_the_emulation_shows_a_missing_or_divergent_barrier(tmp_path):
    (tmp_path / "reverse.cc").write_text(f"""
        #include "{HEADER}"
        static unsigned waiting;
        __global__ void reverse(int *wrong) {{
            __shared__ unsigned values[64];
            values[threadIdx.x] = threadIdx.x;
            if (threadIdx.x < waiting) __syncthreads();
            *wrong |= values[63 - threadIdx.x] != 63 - threadIdx.x;
        }}
        int main(int, char **words) {{
            int wrong = 0;
            waiting = atoi(words[1]);
            LAUNCH(reverse, 1, dim3(64), 0, &wrong);
            return wrong;
        }}
    """)
    subprocess.run(["c++", "reverse.cc"], cwd=tmp_path, check=True)
    statuses = [subprocess.call(["./a.out", n], cwd=tmp_path) for n in ("64", "0", "32")]
    assert statuses == [0, 1, -signal.SIGABRT]


@needs_nvcc
@pytest.mark.parametrize("optimised", [False, pytest.param(True, marks=pytest.mark.sweep)])
def test_the_cuda_kernels_compile_for_sm_90(optimised, monkeypatch):
    if not optimised and b"--Ofast-compile" in subprocess.check_output(["nvcc", "--help"]):
        monkeypatch.setenv("NVCCFLAGS", "-O0 --Ofast-compile max")
    library = build(source_file("native-cuda"), find_compiler(".cu", "sm_90a")).read_bytes()
    assert b"sm_90" in library
    assert b"tiled_kernel" in library


@pytest.mark.gpu
def test_native_cuda_computes_on_a_gpu():
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    with Supervisor("native-cuda") as executor:
        assert_conforms(executor, call("softmax", floats(70, 300), dim=1))
        assert_conforms(executor, call("mm", floats(70, 33), floats(33, 67)))


def test_a_damaged_source_is_written_again(cache):
    path = source_file("native-cpu")
    text = path.read_text()
    path.write_text(text[:100])
    assert source_file("native-cpu").read_text() == text


def test_an_unwritable_cache_is_explained(cache):
    cache.write_text("a file, where a folder is needed")
    with pytest.raises(BackendUnavailable, match="XDG_CACHE_HOME"):
        load_built_in("native-cpu")
