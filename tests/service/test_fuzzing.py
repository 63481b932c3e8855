"""Seeded schemathesis, against a service on loopback that has something in every table."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support.service import SQLITE_IN_SWEEP, ScriptedWorker

# Random ids find nothing, so these lead past the 404 to the code behind it.
KNOWN_IDS = """
[parameters]
"path.run_id" = 1
"path.key" = "{key}"
"query.base" = 1
"query.head" = 2
"query.target_id" = 1
"query.op" = "exp"
"query.dtype" = "float32"
"query.check" = "values"
"query.backend" = "jax-cpu"
"""


def fuzz(api, folder, *options, known_ids):
    worker = ScriptedWorker(api)
    for status in ("fail", "pass"):
        api.start_run(ops=["exp", "add"])
        worker.drain(status=status, cause="wrong", worst_ulp=float("inf"))
    api.start_run(ops=["exp", "add"])
    worker.lease()
    (folder / "schemathesis.toml").write_text(KNOWN_IDS.format(key=worker.key) * known_ids)
    program = Path(sys.executable).with_name("schemathesis")
    fixed = [
        "--checks=not_a_server_error,response_schema_conformance,content_type_conformance",
        "--seed=1",
        "--generation-database=none",
        "--suppress-health-check=all",
        "--request-timeout=120",
        "--no-shrink",
    ]
    done = subprocess.run(
        [program, "run", f"{api.root}/api/v1/openapi.json", *fixed, *options],
        cwd=folder,
        env=os.environ | {"NO_PROXY": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    routes = sum(map(len, api.read("/openapi.json")["paths"].values()))
    assert f"Tested: {routes}\n" in done.stdout


@SQLITE_IN_SWEEP
def test_a_short_run_finds_no_server_error(api, tmp_path):
    fuzz(api, tmp_path, "--phases=fuzzing", "--max-examples=2", known_ids=True)


@pytest.mark.sweep
@pytest.mark.parametrize("known_ids", [True, False])
def test_a_long_run_finds_no_server_error(api, tmp_path, known_ids):
    fuzz(api, tmp_path, "--phases=coverage,fuzzing", "--max-examples=50", known_ids=known_ids)
