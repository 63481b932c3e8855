"""The wheel works away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.service import Api, Command, eventually

ROOT = Path(__file__).parents[1]


def python(*words, **options):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_up_fills_the_matrix_from_an_installed_wheel(tmp_path):
    pytest.importorskip("build", reason="pip install build hatchling")
    if not any(map(shutil.which, ("cc", "gcc", "clang"))):
        pytest.skip("needs a C compiler: apt-get install gcc")
    # By default `build` makes the wheel from the sdist, so a file missing from either shows.
    python("-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", ROOT)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel)
    assert {path.name for path in site.iterdir() if "opmatrix" not in path.name} == {"bin"}

    # A user's project, with packages of its own named like the folders of this one.
    project = tmp_path / "project"
    for name in ("service", "web", "migrations", "runners", "opdb"):
        (project / name).mkdir(parents=True)
        (project / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    environment = {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    where = python("-c", "import opmatrix; print(opmatrix.__file__)", cwd=project, env=environment)
    assert Path(where.strip()).is_relative_to(site)
    markers = python("-m", "pytest", "--markers", cwd=project, env=environment)
    assert "pytest.mark.opmatrix" in markers
    for name in ("pytest_cells.py", "opdb/reports/page.html"):
        assert (site / "opmatrix" / name).is_file()

    with Command(project, "up", "--port", 0, **environment) as up, Api(up.url()) as api:
        assert list(api.columns()) == ["numpy", "jax-cpu", "native-cpu"], up.output
        eventually(lambda: all(column["counts"] for column in api.columns().values()))
        assert all(column["counts"].get("pass") for column in api.columns().values())
        for path in ("/", "/runs/1", "/static/base.css", "/static/page.js"):
            assert api.page(path).status_code == 200
