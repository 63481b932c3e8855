"""CI must not pass because a test quietly skipped."""

import os
import shutil
import subprocess
import sys

from support import ROOT

TESTS = """
import pytest

def test_optional_part():
    pytest.skip("install it")

@pytest.mark.gpu
def test_gpu():
    pytest.skip("no GPU")
"""


def test_skips_fail_on_request_except_for_a_gpu(tmp_path):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_module.py").write_text("import pytest\npytest.importorskip('no_such_part')")

    def outcome(no_skips, *options):
        environment = os.environ | {"OPMATRIX_TEST_NO_SKIPS": no_skips}
        command = [sys.executable, "-m", "pytest", "-q", "--color=no", *options]
        ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return ran.returncode, ran.stdout.splitlines()[-1].partition(" in ")[0]

    assert outcome("") == (0, "3 skipped")
    assert outcome("1", "--numprocesses=1") == (1, "1 failed, 1 skipped, 1 error")
