"""A failure of a full run stands in quick runs and under pytest, until its own case passes."""

import subprocess
import sys

import pytest

from opmatrix.cli.main import main
from support.cli import PATIENCE, write_backend

COMMAND = "run --backend k.py --ops neg --dtypes f32 --checks values -j 1"
WRONG_IF_LARGE = "backend.kernel('neg', 'float32')(lambda x: np.array(x if x.size > 2**20 else -x))"


@pytest.fixture(autouse=True)
def failed_full_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_backend(tmp_path / "k.py", WRONG_IF_LARGE)
    assert main([*COMMAND.split(), "--depth", "full"]) == 1
    assert "Added" not in capsys.readouterr().out


def test_a_quick_run_includes_the_failing_case_of_a_full_run(capsys):
    assert main(COMMAND.split()) == 1
    assert "that failed in earlier runs on mine; 1 failed again" in capsys.readouterr().out


@pytest.mark.sweep
def test_the_case_is_dropped_once_it_passes(tmp_path, capsys):
    write_backend(tmp_path / "k.py", "backend.kernel('neg', 'float32')(np.negative)")
    assert main(COMMAND.split()) == 0
    assert "; 0 failed again" in capsys.readouterr().out
    assert main(COMMAND.split()) == 0
    assert "Added" not in capsys.readouterr().out


@pytest.mark.sweep
def test_pytest_includes_it_too(tmp_path, monkeypatch):
    (tmp_path / "test_k.py").write_text(
        "from opmatrix.pytest_plugin import conformance_tests\n"
        "test_cells = conformance_tests('k.py', checks='values')\n"
    )
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-p", "opmatrix.pytest_plugin", "-q"]
    session = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert "FAILED test_k.py::test_cells[neg-float32-values]" in session.stdout
