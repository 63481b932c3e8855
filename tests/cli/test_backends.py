import os

import pytest

from opmatrix.opdb.names import BUILT_IN_BACKENDS
from support.cli import opmatrix, write_backend

ENTRY_POINTS = """
[opmatrix.backends]
plugged = plugin:backend
broken = no_such_module:backend
"""


@pytest.mark.sweep
def test_lists_built_ins_and_plugins_with_reasons(tmp_path):
    write_backend(tmp_path / "plugin.py", "backend.versions['sdk'] = '1.2'")
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info" / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (tmp_path / "plugin-1.dist-info" / "entry_points.txt").write_text(ENTRY_POINTS)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    ran = opmatrix("backends", env={"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""})
    rows = {line.split()[0]: line.split()[1:] for line in ran.stdout.splitlines()}
    assert ran.returncode == 0
    assert set(BUILT_IN_BACKENDS) <= rows.keys()
    assert rows["numpy"][0] == rows["jax-cpu"][0] == rows["plugged"][0] == "available"
    assert rows["torch-cuda"][0] == rows["jax-gpu"][0] == rows["broken"][0] == "unavailable"
    assert rows["native-interp"][0] == rows["native-cpu"][0] == "available"
    assert rows["native-cuda"][0] == "unavailable"
    assert "sdk 1.2" in ran.stdout
    assert "No module named 'no_such_module'" in ran.stdout
