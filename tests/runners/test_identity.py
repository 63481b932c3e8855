"""A target's identity follows the code that its kernels run, and nothing else."""

import base64
import hashlib
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Settings, Shard
from opmatrix.opdb.selection import select
from opmatrix.runners.identity.imports import find_imported_files
from opmatrix.runners.identity.precision import read_precision_settings
from opmatrix.runners.isolation.supervisor import Supervisor
from opmatrix.runners.lane import Lane
from support.cli import write_backend

# Each term of the result comes from a file that is loaded in another way.
KERNELS = """
import importlib, eager, installed

HERE = pathlib.Path(__file__).parent
table = int((HERE / "table.txt").read_text()[-1])
library = ctypes.CDLL(str(HERE / "libvalue.so"))

@backend.kernel("exp")
def get_values(input):
    from package import lazy
    import installed.lazy
    computed = importlib.import_module("comp" + "uted".lower())
    modules = eager, lazy, installed, installed.lazy, computed
    return np.array([table, library.get_value(), *(module.VALUE for module in modules)])
"""
SHARD = Shard(cells=tuple(select("neg", "float32", "values")), settings=Settings())
FILES = (
    *("table.txt", "libvalue.so", "eager.py", "package/lazy.py"),
    *("site-packages/installed/__init__.py", "site-packages/installed/lazy.py", "computed.py"),
)


def write_value(path, value):
    """Keeps the size and the modification time, which is all that a .pyc file checks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".so":
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path]
        subprocess.run(command, input=f"int get_value() {{ return {value}; }}".encode(), check=True)
        return
    path.write_text(f"VALUE = {value}")
    if "site-packages" not in path.parts:
        os.utime(path, (10**9, 10**9))


def write_project(directory):
    for name in FILES:
        write_value(directory / name, 1)
    digest = base64.urlsafe_b64encode(hashlib.sha256(b"VALUE = 1").digest()).decode().rstrip("=")
    metadata = directory / "site-packages/installed-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: installed\nVersion: 1.0\n")
    rows = (f"installed/{name}.py,sha256={digest},9\n" for name in ("__init__", "lazy"))
    (metadata / "RECORD").write_text("".join(rows))
    return write_backend(directory / "mine.py", KERNELS)


def start_supervisor(directory):
    python_path = os.pathsep.join([str(directory / "site-packages"), *sys.path])
    environment = os.environ | {"PYTHONPATH": python_path, "PYTHONDONTWRITEBYTECODE": ""}
    return Supervisor(str(directory / "mine.py"), environment=environment)


def get_values(supervisor):
    (outcome,) = supervisor.run("float32", [Call("exp", {"input": np.ones(1, np.float32)})])
    return outcome.outputs[0].tolist()


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_each_loaded_file_changes_the_identity_and_a_directory_does_not(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    write_project(first)
    write_project(second)
    with start_supervisor(first) as supervisor, start_supervisor(second) as other:
        assert get_values(supervisor) == [1] * len(FILES)
        assert supervisor.target == other.target
        targets = [supervisor.target]
        for edit_count, name in enumerate(FILES, 1):
            write_value(first / name, 2)
            supervisor.refresh()
            assert supervisor.target not in targets, name
            targets.append(supervisor.target)
            assert get_values(supervisor) == [2] * edit_count + [1] * (len(FILES) - edit_count)

        # An edit between loading and the first call is not attributed to the loaded code.
        write_value(second / "package/lazy.py", 2)
        with pytest.raises(UsageError, match=r"changed while it was being tested \(in .*lazy.py"):
            get_values(other)
        write_value(second / "package/lazy.py", 1)
        assert get_values(other) == [1] * len(FILES)


@pytest.mark.sweep
def test_an_entry_points_module_is_part_of_the_identity(tmp_path, monkeypatch):
    metadata = tmp_path / "plugin-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[opmatrix.backends]\nplugged = plugin:backend\n")
    kernel = "backend.kernel('exp')(lambda input: np.array([{}]))".format
    write_backend(tmp_path / "plugin.py", kernel(1))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    with Lane() as lane:
        before = lane.probe("plugged")
        write_backend(tmp_path / "plugin.py", kernel(2))
        assert lane.probe("plugged").versions["source"] != before.versions["source"]


def test_files_that_the_backend_writes_are_not_its_code(tmp_path):
    kernels = """
    import subprocess

    HERE = pathlib.Path(__file__).parent
    subprocess.run("date +%N > built.txt", shell=True, cwd=HERE)
    (HERE / "built.txt").read_text()

    @backend.kernel("exp")
    def count_calls(input):
        counter = HERE / "counter.txt"
        counter.write_text(counter.read_text() + "x")
        return np.array([len(counter.read_text())])
    """
    (tmp_path / "counter.txt").touch()
    write_backend(tmp_path / "mine.py", kernels)
    with start_supervisor(tmp_path) as supervisor:
        target = supervisor.target
        assert get_values(supervisor) == [1]
        supervisor.restart()
        assert get_values(supervisor) == [2]
        (tmp_path / "mine.py").touch()
        supervisor.refresh()
        assert supervisor.target == target


@pytest.fixture(scope="module")
def lane():
    with Lane() as lane:
        yield lane


def test_a_new_run_rereads_a_file_that_no_tracker_sees(lane, tmp_path):
    kernels = f"""
    sign = int(os.popen("cat '{tmp_path}/sign'").read())
    backend.kernel("neg")(lambda input: input * np.float32(sign))
    """
    spec = write_backend(tmp_path / "mine.py", kernels)
    statuses = []
    for run_id, sign in enumerate(("-1", "1")):
        (tmp_path / "sign").write_text(sign)
        (result,) = lane.complete(SHARD, spec, lane.probe(spec), threading.Event(), run_id)
        statuses.append(result.status)
    assert statuses == ["pass", "fail"]


def test_a_lane_refuses_to_fill_the_column_of_other_code(lane, tmp_path):
    spec = write_backend(tmp_path / "mine.py", "backend.kernel('neg')(np.negative)")
    target = lane.probe(spec)
    earlier = target.model_copy(update={"versions": target.versions | {"source": "earlier"}})
    (result,) = lane.run(SHARD, spec, earlier)
    assert result.status == "error"
    assert "was changed while it was being tested" in result.cause


@pytest.mark.parametrize(
    "statement",
    [
        "import os, helper_package.inner as name",
        "from helper_package import (\n    missing,  # a comment\n    inner,\n)",
        "def call(): from .helper_package.inner import *",
        "lazy import helper_package.inner",
        "importlib.import_module('helper_package.inner')",
    ],
)
def test_imports_are_found_without_running_them(statement, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "helper_package").mkdir()
    (tmp_path / "helper_package/__init__.py").write_text("raise SystemExit")
    (tmp_path / "helper_package/inner.py").write_text("from . import leaf")
    (tmp_path / "helper_package/leaf.py").touch()
    (tmp_path / "helper_package/unused.py").touch()
    (tmp_path / "main.py").write_text(statement)
    found = find_imported_files([str(tmp_path / "main.py")])
    names = {path.rpartition("/")[2] for path in found if path.startswith(str(tmp_path))}
    assert names == {"main.py", "__init__.py", "inner.py", "leaf.py"}


def test_pytorchs_precision_settings_are_recorded():
    torch = pytest.importorskip("torch")
    assert read_precision_settings(accelerator=True)["cudnn.conv.fp32_precision"] == "tf32"
    default = read_precision_settings(accelerator=False)
    conv, matmul = torch.backends.cudnn.conv, torch.backends.cuda.matmul
    conv.fp32_precision, matmul.allow_bf16_reduced_precision_reduction = "ieee", False
    try:
        changed = read_precision_settings(accelerator=False)
    finally:
        conv.fp32_precision, matmul.allow_bf16_reduced_precision_reduction = "tf32", True
    assert dict(changed.items() - default.items()) == {
        "cudnn.conv.fp32_precision": "ieee",
        "cuda.matmul.allow_bf16_reduced_precision_reduction": "False",
    }


def test_jaxs_precision_and_long_variables_are_recorded(monkeypatch):
    jax = pytest.importorskip("jax")
    with jax.default_matmul_precision("bfloat16"):
        settings = read_precision_settings(accelerator=False)
    assert settings["jax_default_matmul_precision"] == "bfloat16"
    values = set()
    for last_flag in "ab":
        monkeypatch.setenv("XLA_FLAGS", "--flag " * 50 + last_flag)
        values.add(read_precision_settings(accelerator=False)["XLA_FLAGS"])
    assert [len(value) for value in values] == [200, 200]
