"""The plugin, in a user's project."""

import os
import re
import subprocess
import sys

import pytest

from support.cli import PATIENCE, write_backend

KERNELS = """
backend.kernel("exp", "float32")(lambda x: ctypes.string_at(0))
backend.kernel("sqrt", "float32")(np.sqrt)
backend.kernel("log1p", "float32")(lambda x: np.log(1 + x))
backend.kernel("tanh", "float32")(np.tanh)
"""
TESTS = """
from kernels import backend
from opmatrix.pytest_plugin import conformance_tests

test_cells = conformance_tests(backend, checks="values,grad", expect="known.toml")
test_missing = conformance_tests("missing.py")
"""
KNOWN = "".join(f'[[known]]\nops = "{op}"\nreason = "about {op}"\n' for op in ("log1p", "sqrt"))


def run_pytest(folder, *words):
    command = [sys.executable, "-m", "pytest", "-p", "opmatrix.pytest_plugin", "-q", "-rA", *words]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=PATIENCE
    ).stdout


@pytest.mark.parametrize(
    "words", [[], pytest.param(["-p", "xdist", "-n2"], marks=pytest.mark.sweep)]
)
def test_each_cell_is_a_test_and_a_segfault_fails_only_one(tmp_path, words):
    folder = tmp_path / "tests"
    folder.mkdir()
    write_backend(folder / "kernels.py", KERNELS)
    (folder / "test_kernels.py").write_text(TESTS)
    (folder / "known.toml").write_text(KNOWN)
    shown = run_pytest(tmp_path, "-k", "not tanh", *words)
    outcomes = re.findall(r"^([A-Z]+) tests/test_kernels.py::test_(\S+)", shown, re.MULTILINE)
    assert sorted(outcomes) == [
        ("FAILED", "cells[exp-float32-values]"),
        ("FAILED", "missing[load]"),
        ("PASSED", "cells[sqrt-float32-values]"),
        ("XFAIL", "cells[log1p-float32-values]"),
    ], shown
    assert all(x in shown for x in ("SIGSEGV", "--backend tests/kernels.py", "no file missing.py"))
    assert re.findall(r"NOW PASSES .*known.toml, line (\d)", shown) == ["4"]


def test_a_kernel_of_which_too_little_is_judged_fails_the_session(tmp_path):
    kernels = """
        def limit_size(function, limit):
            def compute(input):
                if input.size > limit:
                    raise NotImplementedError("too large")
                return function(input)

            return compute

        backend.kernel("sqrt", "float32")(limit_size(np.sqrt, 1))
        backend.kernel("neg", "float32")(limit_size(np.negative, 5000))
    """
    write_backend(tmp_path / "kernels.py", kernels)
    (tmp_path / "conftest.py").write_text(
        "def pytest_terminal_summary(terminalreporter):\n"
        "    terminalreporter.write_line(f'exit {terminalreporter._session.exitstatus:d}')\n"
    )
    (tmp_path / "test_kernels.py").write_text(
        "from opmatrix.pytest_plugin import conformance_tests\n"
        'test_cells = conformance_tests("kernels.py", checks="values")\n'
        'test_named = conformance_tests("kernels.py", ops="neg,view", checks="values")'
    )
    shown = run_pytest(tmp_path, "-k", "not named")
    assert "1 passed, 1 skipped, 2 deselected" in shown  # one of those refuses `view`
    assert "INCONCLUSIVE too little was judged of sqrt on mine" in shown
    assert re.search(r"PASSED IN PART .*neg-float32-values\]: \d+ of \d+ cases judged", shown)
    assert "exit 1" in shown


def test_a_project_that_does_not_use_it_imports_nothing_else(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test():\n"
        "    heavy = ('opmatrix', 'numpy', 'pydantic', 'rich')\n"
        "    print(sorted(name for name in sys.modules if name.startswith(heavy)))"
    )
    assert "['opmatrix', 'opmatrix.pytest_plugin']" in run_pytest(tmp_path)
