"""Whatever a kernel does to its process costs only that call."""

import numpy as np
import psutil
import pytest

from opmatrix.opdb.calls import Call
from opmatrix.opdb.dtypes import BFLOAT16
from opmatrix.opdb.names import UsageError
from opmatrix.runners.execution import Offer, Returned
from opmatrix.runners.isolation import supervisor as supervision
from opmatrix.runners.isolation.supervisor import Supervisor
from support.cli import still_running, wait_until, write_backend

# The operand says what the kernel is to do.
KERNELS = """
import subprocess

def hang():
    ctypes.PyDLL(None).sleep(1000)  # holds the interpreter's lock

def crash_leaving_a_fork():
    if not os.fork():
        time.sleep(1000)
    os.abort()

TRICKS = {
    -1: lambda: ctypes.string_at(0),
    -2: os.abort,
    -3: lambda: os._exit(0),
    -4: lambda: sys.exit(3),
    -5: crash_leaving_a_fork,
    -6: hang,
    -7: lambda: 1 / 0,
}

@backend.kernel("exp")
def exp(input):
    print("about to handle", input.flat[0])
    TRICKS.get(float(input.flat[0]), lambda: None)()
    return input

@backend.kernel("sin", "float32", strides=False, composed=True)
def pids(input):
    return np.array([os.getpid(), subprocess.Popen(["sleep", "1000"]).pid])
"""


def calls(*values):
    return [Call("exp", {"input": np.array([value], np.float32)}) for value in values]


def values(outcomes):
    return [outcome.outputs[0].item() for outcome in outcomes]


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return write_backend(tmp_path_factory.mktemp("kernels") / "tricks.py", KERNELS)


@pytest.fixture(scope="module")
def supervisor(spec):
    with Supervisor(spec) as supervisor:
        yield supervisor


def test_describes_the_backend(supervisor):
    assert supervisor.target.backend == "mine"
    assert not supervisor.target.control
    assert supervisor.offer("sin", "float32") == Offer(strides=False, composed=True)
    assert supervisor.offer("sin", "float64") is None


@pytest.mark.parametrize(
    ("trick", "summary"),
    [
        (-1, "crashed with SIGSEGV"),
        (-2, "crashed with SIGABRT"),
        (-3, "ended its process with exit status 0"),
        (-4, "called sys.exit(3)"),
        (-5, "crashed with SIGABRT"),
    ],
)
def test_a_crash_is_laid_on_its_own_call(supervisor, trick, summary):
    *before, crash = supervisor.run("float32", calls(1, 2, trick, 4))
    assert values(before) == [1, 2]
    assert (crash.status, crash.summary) == ("crash", summary)
    assert f"about to handle {trick}" in crash.detail
    assert "about to handle 2" not in crash.detail
    assert "kernel_process" not in crash.detail
    assert values(supervisor.run("float32", calls(5))) == [5]


def test_a_hang_times_out_and_shows_where(spec):
    with Supervisor(spec, timeout=2) as supervisor:
        *before, hang = supervisor.run("float32", calls(1, -6, 3))
    assert values(before) == [1]
    assert (hang.status, hang.summary) == ("timeout", "did not return within 2 s")
    assert 'tricks.py", line 8 in hang' in hang.detail


def test_the_control_gets_ten_times_the_limit():
    slow = Call("linalg.svd", {"A": np.random.default_rng(0).normal(size=(400, 400))})
    with Supervisor("NumPy", timeout=0.001) as control:
        (outcome,) = control.run("float64", [slow])
    assert outcome.summary == "did not return within 0.01 s"


def test_an_exception_does_not_end_the_batch(supervisor):
    raised, after = supervisor.run("float32", calls(-7, 2))
    assert (raised.status, raised.summary) == ("fail", "raised ZeroDivisionError: division by zero")
    assert "about to handle -7" in raised.detail
    assert "about to handle 2" not in raised.detail
    assert values([after]) == [2]


@pytest.mark.parametrize("unread", [2, -1, -6])
def test_calls_left_unread_do_not_touch_the_next_run(supervisor, unread):
    assert values([next(supervisor.run("float32", calls(1, unread, 3)))]) == [1]
    assert values(supervisor.run("float32", calls(7, 8))) == [7, 8]


def test_a_run_can_go_on_after_another(supervisor):
    outer = supervisor.run("float32", calls(*range(300)))
    assert values([next(outer)]) == [0]
    assert values(supervisor.run("float32", calls(1000))) == [1000]
    assert values(outer) == list(range(1, 300))


@pytest.mark.parametrize("dtype", [np.dtype(np.float64), BFLOAT16])
def test_large_arrays_cross_intact(supervisor, dtype):
    arrays = [np.random.default_rng(seed).random(1_500_000).astype(dtype) for seed in range(3)]
    outcomes = list(supervisor.run(dtype.name, [Call("exp", {"input": x}) for x in arrays]))
    for array, outcome in zip(arrays, outcomes, strict=True):
        assert isinstance(outcome, Returned)
        assert outcome.outputs[0].dtype == dtype
        assert outcome.outputs[0].tobytes() == array.tobytes()


def test_restart_ends_what_the_kernel_started_and_leaks_nothing(supervisor):
    supervisor.restart()
    descriptors = psutil.Process().num_fds()
    (outcome,) = supervisor.run("float32", [Call("sin", calls(1)[0].arguments)])
    processes = [psutil.Process(int(pid)) for pid in outcome.outputs[0]]
    supervisor.restart()
    wait_until(lambda: not still_running(processes))
    assert psutil.Process().num_fds() <= descriptors


def test_a_crash_while_loading_is_the_files_fault(tmp_path):
    spec = write_backend(tmp_path / "bad.py", "ctypes.string_at(0)")
    with Supervisor(spec) as supervisor, pytest.raises(UsageError) as raised:
        supervisor.offer("exp", "float32")
    assert "bad.py crashed with SIGSEGV while it was being loaded" in str(raised.value)
    assert 'bad.py", line 5' in str(raised.value)


def test_loading_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(supervision, "SHORTEST_LOAD_LIMIT", 0.5)
    spec = write_backend(tmp_path / "slow.py", "time.sleep(1000)")
    with Supervisor(spec, 0.01) as supervisor, pytest.raises(UsageError, match="did not load"):
        supervisor.offer("exp", "float32")


def test_a_process_that_has_grown_is_replaced_between_calls(tmp_path, monkeypatch):
    hoarding = """
hoard = []

@backend.kernel("exp")
def exp(input):
    hoard.append(np.ones(int(input[0]), np.uint8))
    return np.array([len(hoard)])
"""
    monkeypatch.setattr(supervision, "_MOST_GROWTH", 2**26)
    with Supervisor(write_backend(tmp_path / "hoarding.py", hoarding)) as supervisor:
        counts = [values(supervisor.run("float32", calls(size))) for size in (1, 1, 2**27, 1)]
        monkeypatch.setattr(supervision, "_SECONDS_BETWEEN_WEIGHINGS", -1)
        for loads, expected in ((0, [1, 1, 2]), (10**6, [1, 2, 3])):
            monkeypatch.setattr(supervision, "_LOADS_BEFORE_WEIGHING", loads)
            supervisor.restart()
            assert values(supervisor.run("float32", calls(2**27, 1, 1))) == expected
    assert counts == [[1], [2], [3], [1]]
