"""Each kernel process is a fresh fork, and nothing that a kernel starts outlives it."""

import os
import signal

import numpy as np
import psutil
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.runners.isolation.supervisor import Supervisor
from support.cli import started, still_running, wait_until, write_backend

KERNELS = """
import subprocess

calls = []

@backend.kernel("exp")
def get_state(input):
    calls.append(input)
    np.call_count = getattr(np, "call_count", 0) + 1
    return np.array([len(calls), np.call_count, os.getppid(), np.random.random()])

@backend.kernel("neg")
def fork_and_return(input):
    if pid := os.fork():
        os.waitpid(pid, 0)
        return -input
    return np.zeros(7)

@backend.kernel("sin")
def start_daemon(input):
    script = "setsid sleep 1000 >/dev/null & echo $!"
    return np.array([int(subprocess.check_output(script, shell=True))])

@backend.kernel("cos")
def crash(input):
    print("printed before the crash")
    ctypes.string_at(0)

@backend.kernel("tan")
def kill_parent(input):
    os.kill(os.getppid(), 9)
    time.sleep(1000)
"""


def run_calls(supervisor, op, *values):
    calls = [Call(op, {"input": np.array([value], np.float32)}) for value in values or [1]]
    return list(supervisor.run("float32", calls))


def get_output(supervisor, op):
    return run_calls(supervisor, op)[0].outputs[0].tolist()


@pytest.fixture(scope="module")
def supervisor(tmp_path_factory):
    spec = write_backend(tmp_path_factory.mktemp("kernels") / "forking.py", KERNELS)
    with Supervisor(spec) as supervisor:
        yield supervisor


def test_restart_reuses_the_server_and_discards_all_state(supervisor):
    supervisor.restart()
    *first, first_random = get_output(supervisor, "exp")
    assert get_output(supervisor, "exp")[:2] == [2, 2]
    supervisor.restart()
    *second, second_random = get_output(supervisor, "exp")
    assert first == second == [1, 1, first[2]]
    assert first_random != second_random


def test_a_forked_child_that_returns_sends_no_outcome(supervisor):
    outcomes = run_calls(supervisor, "neg", 1, 2, 3)
    assert [outcome.outputs[0].tolist() for outcome in outcomes] == [[-1], [-2], [-3]]


def test_restart_kills_a_daemon(supervisor):
    daemon = psutil.Process(*get_output(supervisor, "sin"))
    assert still_running([daemon])
    supervisor.restart()
    assert not still_running([daemon])


def test_a_segfault_shows_the_users_frame_and_then_the_prints(supervisor):
    (crash,) = run_calls(supervisor, "cos")
    frame, printed, *native_frames = crash.detail.splitlines()
    assert frame.endswith('forking.py", line 30 in crash')
    assert printed == "printed before the crash"
    assert len(native_frames) < 3


def test_a_killed_server_is_replaced(supervisor):
    assert run_calls(supervisor, "tan")[0].status == "crash"
    assert get_output(supervisor, "exp")[:2] == [1, 1]


def test_a_daemon_does_not_outlive_a_killed_run(tmp_path):
    kernels = """
    import subprocess

    @backend.kernel("exp")
    def start_daemon(input):
        pid = subprocess.Popen(["sleep", "1000"], start_new_session=True).pid
        pathlib.Path(f"{pid}.pid").touch()
        time.sleep(1000)
    """
    spec = write_backend(tmp_path / "daemon.py", kernels)
    with started("run", "--backend", spec, "--ops", "exp", "--jobs", 1, cwd=tmp_path) as run:
        wait_until(lambda: any(tmp_path.glob("*.pid")))
        processes = psutil.Process(run.pid).children(recursive=True)
        assert int(next(tmp_path.glob("*.pid")).stem) in {process.pid for process in processes}
        run.send_signal(signal.SIGKILL)
        wait_until(lambda: not still_running(processes))


@pytest.mark.parametrize(
    ("setup", "library_body", "is_preloaded"),
    [
        ("", "", True),
        ("os.environ['MODE'] = 'fast'", "", False),
        # Like a plug-in that opens its device on import.
        ("", "def check_device(): assert os.getpid() == importer_pid", False),
    ],
)
def test_a_library_is_preloaded_only_where_that_changes_nothing(
    tmp_path, setup, library_body, is_preloaded
):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/jax.py").write_text(
        f"import os\nimporter_pid = os.getpid()\nclass Array: ...\n"
        f"check_device = int\n{library_body}"
    )
    kernels = f"""
    {setup}
    import jax
    jax.check_device()
    backend.kernel("exp")(lambda input: np.array([jax.importer_pid == os.getppid()]))
    """
    python_path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])
    spec = write_backend(tmp_path / "mine.py", kernels)
    with Supervisor(spec, environment=os.environ | {"PYTHONPATH": python_path}) as supervisor:
        assert get_output(supervisor, "exp") == [False]
        supervisor.restart()
        assert get_output(supervisor, "exp") == [is_preloaded]
