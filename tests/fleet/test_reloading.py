"""A worker reloads each backend independently of the others."""

import pytest

from support.cli import wait_until, write_backend
from support.service import Api, Command


@pytest.mark.sweep
def test_a_backend_that_hangs_on_import_does_not_block_the_reload_of_another(tmp_path):
    for name in ("hanging", "mine"):
        write_backend(tmp_path / f"{name}.py", "backend.kernel('neg')(np.negative)", name)
    words = ["up", "--port", 0, "--jobs", 1, "--no-first-run", "--backend", "hanging.py,mine.py"]
    selection = {"ops": ["neg"], "dtypes": ["float32"], "checks": ["values"]}
    with Command(tmp_path, *words) as up, Api(up.url()) as api:
        hang = "import signal\npathlib.Path(__file__).with_name('started').touch()\nsignal.pause()"
        write_backend(tmp_path / "hanging.py", hang, "hanging")
        wait_until((tmp_path / "started").exists)
        write_backend(tmp_path / "mine.py", "backend.kernel('neg')(np.positive)")
        assert api.finished(api.start_run(["mine"], **selection))[0]["status"] == "fail"
        assert up.stop() == 0
