"""Planted memory faults, on the host's guard pages and on a stand-in CUDA device's guard bands."""

import os
import platform
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from backends.samples import call

from opmatrix.opdb.records import Cell, Settings
from opmatrix.runners.examine import examine
from opmatrix.runners.isolation.supervisor import Supervisor
from opmatrix.runners.trial import Bench
from support.cuda import stand_in_driver

SOURCE = Path(__file__).with_name("planted_faults.c")
FAULTS = re.findall(r"^    ([A-Z_]+),$", SOURCE.read_text(), re.MULTILINE)
SLOW = pytest.mark.sweep  # each crash costs a new process


def started(folder, **variables):
    environment = {**os.environ, "XDG_CACHE_HOME": str(folder), "CFLAGS": "", **variables}
    return Supervisor(str(SOURCE), environment=environment)


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    with started(tmp_path_factory.mktemp("host")) as executor:
        yield executor


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("device")
    with started(folder, CFLAGS="-DOM_DEVICE=OM_CUDA", **stand_in_driver(folder)) as executor:
        yield executor


@pytest.fixture(params=["host", "device"])
def either(request):
    return request.getfixturevalue(request.param)


def attempt(executor, sample):
    bench = Bench(executor, sample.arguments["input"].dtype.name, "standard")
    return bench.attempt(bench.ask(sample))


def planted(executor, fault, size=7):
    x = np.arange(size, dtype=np.float32)
    x[0] = FAULTS.index(fault)
    layouts = {"input": "sliced"} if "GAP" in fault else {}
    return attempt(executor, replace(call("neg", x), layouts=layouts))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("WRITE_PAST_END", "write past the end of result: offset 7 in a buffer of 7 elements"),
        ("WRITE_BEFORE_START", "write before the start of result: offset -1 in a buffer of 7"),
        ("READ_PAST_END", "read past the end of input: offset 9 in a buffer of 7 elements"),
        ("READ_BEFORE_START", "read before the start of input: offset -1 in a buffer of 7"),
        ("COPY_PAST_END", "write past the end of result: offset 7"),
        ("WRITE_PAST_INPUT", "write past the end of input: offset 7"),
        ("UNWRITTEN_TAIL", "unwritten elements in result: 2 of 7, the first at offset 5"),
        ("MODIFIED_INPUT", "input modified: input, at offset 3 in a buffer of 7"),
        ("ACCUMULATE", "result is read before it is written"),
        ("RUNNING_MAXIMUM", "result is read before it is written"),
        ("PAST_SCRATCH", "write past the end of scratch memory: offset 10 in a buffer of 10 bytes"),
        ("STALE_SCRATCH", "scratch memory is read before it is written"),
        ("WRITE_IN_GAP", "write between the elements of input: offset 1 in a buffer of 13"),
        ("READ_IN_GAP", "read between the elements of input"),
    ],
    ids=lambda text: text if text.isupper() else "",
)
def test_a_fault_is_named_and_leaves_nothing_behind(fault, cause, either):
    for _ in range(2):
        trial = planted(either, fault)
        assert not trial.ok
        assert not trial.fatal
        assert trial.cause.text.startswith(cause)
    assert planted(either, "RIGHT").judgement.ok


@pytest.mark.parametrize("size", [1, 3, 16, 1023, 1024, 1025, 70_001])
def test_one_element_is_enough_at_any_size(size, host):
    cause = planted(host, "UNUSED_READ", size).cause.text
    assert cause.startswith(f"read past the end of input: offset {size} in")
    assert planted(host, "RIGHT", size).judgement.ok


if platform.machine() == "x86_64":

    def test_a_fault_names_its_line(host):
        lines = SOURCE.read_text().splitlines()
        number = next(n for n, line in enumerate(lines, 1) if "case WRITE_PAST_END" in line)
        assert f"negate at {SOURCE}:{number}" in planted(host, "WRITE_PAST_END").outcome.detail

    @SLOW
    def test_an_undeclared_need_for_alignment_gets_its_remedy(host):
        assert "declare `.alignment`" in planted(host, "ALIGNED_LOAD").cause.text


def test_a_misaligned_view_is_kept_from_a_kernel_that_declares_an_alignment(either):
    sample = replace(call("neg", np.ones(5)), layouts={"input": "misaligned"})
    assert attempt(either, sample).outcome.reason == "the kernel needs alignment to 16 bytes"


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8", "bool"])
def test_a_right_result_may_equal_a_poison(dtype, either):
    values = (0, 1) if dtype == "bool" else (0xFF, 0x7B, 0xFB, 0)
    x = np.repeat(np.array(values, np.uint8), 4).view(dtype)
    assert attempt(either, call("clone", x)).judgement.ok


def test_an_empty_tensor_has_no_element_to_read(host):
    empty = np.zeros((3, 0), np.uint8)
    assert attempt(host, call("clone", empty)).judgement.ok
    cause = attempt(host, call("abs", empty)).cause.text
    assert cause == "read past the end of input: offset 0 in a buffer of 0 elements"


def test_a_cuda_kernel_gets_aligned_device_memory_and_a_stream(device):
    assert planted(device, "ON_DEVICE").judgement.ok
    assert attempt(device, call("clone", np.zeros(0, np.uint8))).judgement.ok
    target = device.target
    assert (target.device, target.accelerator) == ("Stand-in GPU 0", True)
    assert target.versions["cuda driver"] == "12.8"


def test_a_refused_launch_fails_its_own_case_only(device):
    assert planted(device, "REFUSED_LAUNCH").cause.text == "a launch failed: too many threads"
    assert planted(device, "RIGHT").judgement.ok


def test_a_write_ahead_of_the_stream_is_named(device):
    assert planted(device, "OTHER_STREAM").cause == (
        "wrong_stream",
        "ignores call->stream: result was written ahead of the stream's work",
    )


def test_lack_of_device_memory_is_no_refusal_by_design(device):
    outcome = planted(device, "OUT_OF_MEMORY").outcome
    assert outcome.unintended
    assert outcome.reason.startswith("the device is out of memory")


def test_after_a_cuda_fault_the_next_cell_has_a_fresh_context(device):
    outcome = planted(device, "ILLEGAL_ACCESS").outcome
    assert outcome.status == "crash"
    assert outcome.summary == "CUDA fault: illegal memory access (CUDA_ERROR_ILLEGAL_ADDRESS)"
    cell = Cell(op="clone", dtype="int32", check="values")
    assert examine(cell, Settings(), device).status == "pass"


# Last, so that no test waits for a new process after the crash.
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("READ_IN_THREADS", "read past the end of input: offset 7"),
        ("FAR_WRITE", "write past the end of result: offset 100007"),
        ("WRONG_WHEN_ALIGNED", "depends on alignment"),
        ("RUNAWAY", "crashed with SIGSEGV: write past the end of result: offset 7"),
        pytest.param("NULL_POINTER", "crashed with SIGSEGV: an access through a null", marks=SLOW),
    ],
    ids=lambda text: text if text.isupper() else "",
)
def test_what_only_the_host_can_tell(fault, cause, host):
    assert planted(host, fault).cause.text.startswith(cause)
