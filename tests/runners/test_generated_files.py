"""Files that a backend writes are not its code, and files that appear later are."""

import threading

import numpy as np
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.records import Settings, Shard
from opmatrix.opdb.selection import select
from opmatrix.runners.identity.locations import Location, get_location
from opmatrix.runners.isolation.supervisor import Supervisor
from opmatrix.runners.lane import Lane, TargetLost
from support.cli import write_backend


def call_kernel(supervisor, value=0):
    (outcome,) = supervisor.run("float32", [Call("exp", {"input": np.full(1, value, np.float32)})])
    return outcome.outputs[0].item()


@pytest.mark.parametrize("load_statement", ["", "CACHE.read_text()"])
def test_an_autotuning_cache_changes_the_identity_in_no_lane(tmp_path, load_statement):
    kernels = f"""
    CACHE = pathlib.Path(__file__).with_name("tune.json")
    {load_statement}

    @backend.kernel("exp")
    def tune(input):
        count = int(CACHE.read_text())
        if input[0]:
            CACHE.with_suffix(".tmp").write_text(str(count + 1))
            os.replace(CACHE.with_suffix(".tmp"), CACHE)
        return np.array([count])
    """
    (tmp_path / "tune.json").write_text("0")
    spec = write_backend(tmp_path / "mine.py", kernels)
    with Supervisor(spec) as reader, Supervisor(spec) as writer:
        target = reader.target
        assert [call_kernel(reader), call_kernel(writer), call_kernel(writer, 1)] == [0, 0, 0]
        reader.restart()
        assert call_kernel(reader) == 1
        (tmp_path / "mine.py").touch()
        reader.refresh()
        assert reader.target == writer.target == target


@pytest.mark.parametrize(
    ("directory", "expected"),
    [
        (".cache/torch_extensions", Location.JIT_CACHE),
        (".cache/flashinfer", Location.JIT_CACHE),
        (".tilelang", Location.JIT_CACHE),
        ("checkouts/flashinfer", Location.SOURCE),
    ],
)
def test_jit_caches_are_not_source(directory, expected):
    assert get_location(f"/home/user/{directory}/kernel.so") is expected


def test_a_module_that_each_load_generates_is_not_source(tmp_path):
    kernels = """
    import time

    HERE = pathlib.Path(__file__).parent
    (HERE / "generated.py").write_text(f"# {time.time()}\\n" + (HERE / "template").read_text())
    import generated

    backend.kernel("exp")(lambda input: np.array([generated.VALUE]))
    """
    (tmp_path / "template").write_text("VALUE = 1")
    with Supervisor(write_backend(tmp_path / "mine.py", kernels)) as supervisor:
        target = supervisor.target
        supervisor.restart()
        assert call_kernel(supervisor) == 1
        (tmp_path / "mine.py").touch()
        supervisor.refresh()
        assert supervisor.target == target
        (tmp_path / "template").write_text("VALUE = 2")
        supervisor.refresh()
        assert supervisor.target != target
        assert call_kernel(supervisor) == 2


def test_a_new_run_sees_a_module_that_did_not_exist(tmp_path):
    kernels = """
    try:
        from fast import negative
    except ImportError:
        negative = np.negative
    backend.kernel("neg")(negative)
    """
    spec = write_backend(tmp_path / "mine.py", kernels)
    shard = Shard(cells=tuple(select("neg", "float32", "values")), settings=Settings())
    with Lane() as lane:
        targets = [lane.probe(spec)]
        lane.complete(shard, spec, targets[0], threading.Event(), run_id=1)
        for run_id, name, expected in [(2, "negative", "pass"), (3, "positive", "fail")]:
            (tmp_path / "fast.py").write_text(f"from numpy import {name} as negative")
            with pytest.raises(TargetLost, match="now has source"):
                lane.complete(shard, spec, targets[-1], threading.Event(), run_id)
            targets.append(lane.probe(spec))
            (result,) = lane.complete(shard, spec, targets[-1], threading.Event(), run_id)
            assert result.status == expected
    assert len({target.versions["source"] for target in targets}) == 3
