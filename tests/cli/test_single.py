"""`opmatrix repro` and `opmatrix judge`."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

from support.cli import opmatrix, write_backend

CASE = "v1/neg/float32/values/ordinary:3/0"


def test_repro_replays_the_command_that_a_run_prints(tmp_path):
    kernels = "backend.kernel('log1p', ['float32'])(lambda x: np.log(1 + x))"
    spec = write_backend(tmp_path / "mine.py", kernels)
    ran = opmatrix("run", "--backend", spec, "--checks", "extremes", "--jobs", 1)
    line = next(line for line in ran.stdout.splitlines() if line.startswith("  repro"))
    again = opmatrix(*line.split()[2:])
    assert again.returncode == 1
    assert "shrunk   log1p(float32[1])" in again.stdout
    assert opmatrix("repro", line.split()[3], "--backend", "numpy").returncode == 0


def test_repro_writes_a_script_that_shows_the_defect(tmp_path):
    case, script = "v1/exp2/float32/values/constant.100:1/0", tmp_path / "bug.py"
    assert opmatrix("repro", case, "--backend", "jax-cpu", "--script", script).returncode == 0
    assert "opmatrix" not in script.read_text()
    planted = f"import jax.numpy as jnp\njnp.exp2 = lambda x: 100 * x\n{script.read_text()}"
    shown = subprocess.run([sys.executable, "-c", planted], capture_output=True, text=True)
    assert "1000.0" in shown.stdout and "1024.0" in shown.stdout, shown.stderr


def test_judge_runs_a_backend_on_saved_arrays(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((1, 2, 5, 5), ">f4"))
    np.save(tmp_path / "w=1.npy", np.ones((3, 2, 2, 2), np.float32, order="F"))
    np.save(tmp_path / "b.npy", np.ones(3))
    words = ["conv2d", "x.npy", "w=1.npy", "bias=b.npy", "stride=2,1", "--dtype", "bf16"]
    result = opmatrix("judge", *words, "--backend", "numpy", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "bias=bfloat16[3], stride=(2, 1))" in result.stdout


def test_judge_takes_a_saved_result(tmp_path):
    for name, value in (("x", 10), ("right", 1024), ("wrong", 1000)):
        np.save(tmp_path / f"{name}.npy", np.array([value], ml_dtypes.bfloat16))
    assert opmatrix("judge", "exp2", "x.npy", "--got", "right.npy", cwd=tmp_path).returncode == 0
    wrong = opmatrix("judge", "exp2", "x.npy", "--got", "wrong.npy", cwd=tmp_path)
    assert wrong.returncode == 1 and "(3 ULP)" in wrong.stdout


@pytest.mark.parametrize(
    "words",
    [
        f"repro --backend numpy {CASE}",
        "judge --backend numpy softmax x.npy dim=0",
        "judge softmax --backend numpy x.npy dim=0",
        "judge softmax x.npy --got x.npy dim=0",
    ],
)
def test_options_may_come_first(tmp_path, words):
    np.save(tmp_path / "x.npy", np.ones(1))
    result = opmatrix(*words.split(), cwd=tmp_path)
    assert result.returncode == 0 and result.stdout.startswith("PASS"), result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("judge exp missing.npy --backend numpy", "cannot read missing.npy"),
        ("judge exp text.npy --backend numpy", "not in the .npy, .npz, .pt or"),
        ("judge exp x.npy x.npy --backend numpy", "no use for 2 tensors"),
        ("judge exp x.npy", "name a backend"),
        ("judge exp --backend numpy", "name an operator and its input"),
        ("judge softmax x.npy -1 --got x.npy", "go by name, as NAME=VALUE"),
        ("judge sum x.npy dim=0 axis=0 --got x.npy", "the same parameter"),
        ("judge exp records.npy --dtype f32 --got x.npy", "input has the dtype"),
        ("repro --backend numpy", "name one case id"),
        (f"repro {CASE} --backend numpy --script nowhere/bug.py", "there is no folder nowhere"),
        (f"repro {CASE} --backend loud.py", r"OSError: \x1b[2J"),
        ("repro exp --backend numpy", "is no case id"),
    ],
)
def test_wrong_usage(tmp_path, words, message):
    np.save(tmp_path / "x.npy", np.ones(3))
    np.save(tmp_path / "records.npy", np.zeros(3, "f4,f4"))
    (tmp_path / "loud.py").write_text("raise OSError(chr(27) + '[2J')")
    (tmp_path / "text.npy").write_text("1, 2, 3\n")
    result = opmatrix(*words.split(), cwd=tmp_path)
    assert result.returncode == 2 and message in result.stderr
