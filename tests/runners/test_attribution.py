"""A failure is attributed to the call that caused it."""

import json
import platform
import shlex

import pytest

from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.examine import examine
from opmatrix.runners.isolation.supervisor import Supervisor
from support.cli import opmatrix, write_backend

FE_DOWNWARD = {"x86_64": 0x400, "aarch64": 0x800000}[platform.machine()]


def examine_values(executor, op):
    return examine(Cell(op=op, dtype="float32", check="values"), Settings(), executor, 0)


def test_the_kernel_that_leaks_a_rounding_mode_fails_and_the_next_passes(tmp_path):
    kernels = f"""
        @backend.kernel("floor", ["float32"])
        def compute_floor(input):
            ctypes.CDLL(None).fesetround({FE_DOWNWARD})
            return np.floor(input)

        backend.kernel("sqrt", ["float32"])(lambda input: np.sqrt(input))
    """
    with Supervisor(write_backend(tmp_path / "mine.py", kernels)) as executor:
        leaking = examine_values(executor, "floor")
        assert leaking.cause_code == "fp_environment_changed"
        assert "the rounding mode is downward" in leaking.cause
        assert examine_values(executor, "sqrt").status == "pass"


def test_a_failure_that_needs_an_earlier_call_names_it_and_repro_replays_both(tmp_path):
    kernels = """
        offset = 0

        @backend.kernel("abs", ["float32"])
        def compute_abs(input):
            global offset
            offset |= input.shape == (4, 8, 32)
            return np.abs(input)

        backend.kernel("neg", ["float32"])(lambda input: 1 - input if offset else -input)
    """
    spec = write_backend(tmp_path / "mine.py", kernels)
    options = "--checks", "values", "--jobs", 1, "--json", tmp_path / "r.json"
    ran = opmatrix("run", "--backend", spec, *options)
    results = {
        x["op"]: x for x in json.loads((tmp_path / "r.json").read_text())["results"] if x["cases"]
    }
    (kind,) = results["neg"]["failure_kinds"]
    assert (kind["status"], kind["cause_code"]) == ("fail", "earlier_call")
    assert kind["after_case_id"] == "v1/abs/float32/values/ordinary:4x8x32/0"
    words = shlex.split(ran.stdout.partition("opmatrix repro")[2].splitlines()[0])
    assert opmatrix("repro", *words).returncode == 1
    assert opmatrix("repro", kind["case_id"], "--backend", spec).returncode == 0


def test_a_timeout_does_not_hide_the_cases_of_other_sizes(tmp_path):
    kernels = """
        @backend.kernel("neg", ["float32"])
        def compute_neg(input):
            time.sleep(0 if input.size else 1000)
            return 1 - input
    """
    with Supervisor(write_backend(tmp_path / "mine.py", kernels), timeout=1) as executor:
        found = examine_values(executor, "neg")
    assert found.status == "timeout"
    assert "fail" in [kind.status for kind in found.failure_kinds]
    assert found.failed_cases >= 19


@pytest.mark.parametrize("offset", [0, 1])
def test_a_crash_does_not_hide_the_cases_after_it(offset, tmp_path):
    kernels = f"""
        @backend.kernel("neg", ["float32"])
        def compute_neg(input):
            if input.shape == (3,):
                os._exit(3)
            return -input + np.float32(1) if {offset} and input.size > 4000 else -input
    """
    with Supervisor(write_backend(tmp_path / "mine.py", kernels)) as executor:
        found = examine_values(executor, "neg")
    assert found.status == found.cause_code == "crash"
    assert len(found.failure_kinds) == 1 + offset
