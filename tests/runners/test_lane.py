"""Lanes and pools, with their real processes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from opmatrix.opdb.records import Settings, Shard
from opmatrix.opdb.selection import plan_shards, select
from opmatrix.runners.lane import Lane, LaneClosed
from opmatrix.runners.pool import Pool
from support import needs_compiler, needs_torch
from support.cli import still_running, wait_until, write_backend

HANGING = """
backend.kernel("sqrt", "float32")(np.sqrt)

@backend.kernel("exp", "float32")
def exp(input):
    draft = pathlib.Path(__file__).with_name("draft")
    draft.write_text(str(os.getpid()))
    draft.rename(draft.with_name("pid"))
    ctypes.PyDLL(None).sleep(1000)
"""
# What linking with -Ofast does to every process that loads the library. Recent compilers no
# longer add it to shared libraries, so it is spelled out.
FLUSHING = """
#if defined(__x86_64__)
#include <xmmintrin.h>
__attribute__((constructor)) static void flush(void) { _mm_setcsr(_mm_getcsr() | 0x8040); }
#else
__attribute__((constructor)) static void flush(void) { __asm__("msr fpcr, %0" ::"r"(1UL << 24)); }
#endif
"""


def shard(ops, dtypes="float32", checks="values"):
    return Shard(cells=tuple(select(ops, dtypes, checks)), settings=Settings())


def statuses(results):
    return {result.op: result.status for result in results}


def hung_kernel(folder):
    wait_until((folder / "pid").exists)
    return psutil.Process(int((folder / "pid").read_text()))


@pytest.fixture(scope="module")
def lane():
    with Lane() as lane:
        yield lane


@pytest.mark.parametrize(
    ("arrays", "module"),
    [("numpy", "numpy"), pytest.param("torch", "torch", marks=needs_torch), ("jax", "jax.numpy")],
)
def test_a_right_kernel_passes_in_each_library(lane, tmp_path, arrays, module):
    source = f"import {module} as library\nbackend.kernel('neg', 'float64')(library.negative)"
    spec = write_backend(tmp_path / "kernels.py", source, arrays=arrays)
    assert arrays in lane.probe(spec).versions
    results = list(lane.run(shard("neg,exp", "float64"), spec))
    assert statuses(results) == {"neg": "pass", "exp": "unsupported"}


def test_only_the_built_in_numpy_is_the_control(lane, tmp_path):
    assert lane.probe("numpy").control
    assert not lane.probe(write_backend(tmp_path / "kernels.py", "", name="numpy")).control


def test_kernels_get_the_users_thread_settings_and_not_the_judges(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "3")
    source = "backend.name = os.environ['OMP_NUM_THREADS'] + os.environ['OPENBLAS_NUM_THREADS']"
    with Lane() as lane:
        assert lane.probe(write_backend(tmp_path / "kernels.py", source)).backend == "23"


@needs_compiler
def test_a_fast_math_library_does_not_disturb_the_judge(lane, tmp_path):
    (tmp_path / "fast.c").write_text(FLUSHING)
    compile_it = ["cc", "-Ofast", "-shared", "-fPIC", "fast.c", "-o", "fast.so"]
    subprocess.run(compile_it, cwd=tmp_path, check=True)
    kernel = "backend.kernel('sqrt', 'float64')(np.sqrt)"
    loads_library = f"ctypes.CDLL({str(tmp_path / 'fast.so')!r})\n"
    extremes = shard("sqrt", "float64", "extremes")
    (flushed,) = lane.run(extremes, write_backend(tmp_path / "flushed.py", loads_library + kernel))
    (plain,) = lane.run(extremes, write_backend(tmp_path / "plain.py", kernel))
    assert flushed.status == "fail"
    assert 0 < abs(float(flushed.failure.found.worst.inputs["input"])) < sys.float_info.min
    assert plain.status == "pass"


def test_a_backend_that_cannot_be_loaded_gives_errors(lane):
    results = list(lane.run(shard("exp,sqrt"), "missing.py"))
    assert statuses(results) == {"exp": "error", "sqrt": "error"}
    assert results[0].cause == "there is no file missing.py"


def test_a_dead_judge_costs_one_cell(lane, tmp_path):
    spec = write_backend(tmp_path / "kernels.py", HANGING)
    with ThreadPoolExecutor() as threads:
        running = threads.submit(list, lane.run(shard("exp"), spec))
        kernel = hung_kernel(tmp_path)
        kernel.parent().parent().kill()
    (lost,) = running.result()
    assert (lost.backend, lost.status) == ("mine", "error")
    assert "the judge was killed" in lost.cause
    wait_until(lambda: not still_running([kernel]))
    assert statuses(lane.run(shard("sqrt"), spec)) == {"sqrt": "pass"}


def test_closing_interrupts_another_threads_run(tmp_path):
    spec = write_backend(tmp_path / "kernels.py", HANGING)
    with ThreadPoolExecutor() as threads, Lane(timeout=1000) as lane:
        running = threads.submit(list, lane.run(shard("exp"), spec))
        kernel = hung_kernel(tmp_path)
        processes = [kernel.parent(), *kernel.parent().children()]
    assert isinstance(running.exception(), LaneClosed)
    wait_until(lambda: not still_running(processes))
    with pytest.raises(LaneClosed):
        lane.probe(spec)


def test_a_pool_runs_every_cell_once(tmp_path):
    kernel = "backend.kernel('sqrt', 'float32')(np.sqrt)"
    specs = [write_backend(tmp_path / f"{name}.py", kernel, name) for name in "ab"]
    cells = select("sqrt,exp,sin")
    with Pool(2) as pool:
        results = list(
            pool.run((s, spec) for spec in specs for s in plan_shards(cells, Settings()))
        )
    expected = [(name, cell.op, cell.dtype, cell.check) for name in "ab" for cell in cells]
    assert sorted((r.backend, r.op, r.dtype, r.check) for r in results) == sorted(expected)
    assert {result.status for result in results} == {"pass", "unsupported"}
