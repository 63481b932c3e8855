"""`opmatrix run` loses no work to a signal, a closed terminal or a full disk."""

import json
import os
import pty
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from opmatrix.cli.interrupts import interrupted_once
from opmatrix.cli.main import main
from opmatrix.opdb.reports.exports import FORMATS
from support.cli import PATIENCE, opmatrix, started, wait_until, write_backend

# Logs each operator that is called. The second one blocks while the file `block` exists.
BLOCKING_KERNELS = """
called = []

def make_kernel(name):
    def run_kernel(x):
        called.append(name)
        pathlib.Path("calls", name).touch()
        while name != called[0] and os.path.exists("block"):
            time.sleep(0.01)
        return getattr(np, name)(x)
    return run_kernel

backend.kernel("abs", "float32")(make_kernel("abs"))
backend.kernel("sqrt", "float32")(make_kernel("sqrt"))
"""
COMMAND = "run --backend k.py --ops abs,sqrt --dtypes f32 --checks values -j 1 --json r.json"


@pytest.fixture
def calls_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_backend(tmp_path / "k.py", BLOCKING_KERNELS)
    (tmp_path / "calls").mkdir()
    return tmp_path / "calls"


def interrupt_run(calls_directory, state_directory, signal_number):
    """Closes the run's terminal in the second cell, sends the signal, and returns the status."""
    Path("block").touch()
    controller, terminal = pty.openpty()
    with started(*COMMAND.split(), stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        os.set_blocking(controller, False)

        def is_blocked():
            with suppress(BlockingIOError):
                os.read(controller, 2**16)
            journals = state_directory.glob("journals/*")
            is_journalled = any(b'"result"' in path.read_bytes() for path in journals)
            return is_journalled and len(list(calls_directory.iterdir())) == 2

        wait_until(is_blocked)
        os.close(controller)
        process.send_signal(signal_number)
        status = process.wait(PATIENCE)
    for path in (Path("block"), *calls_directory.iterdir()):
        path.unlink()
    return status


def read_report():
    report = json.loads(Path("r.json").read_text())
    for result in report["results"]:
        del result["kernel_seconds"]
    return report | {"started": None, "finished": None}


def test_sighup_writes_a_partial_report_and_resume_runs_the_rest(calls_directory, state_directory):
    assert interrupt_run(calls_directory, state_directory, signal.SIGHUP) == 130
    partial = read_report()
    (finished,) = partial["results"]
    assert not partial["complete"]

    resumed = opmatrix(*COMMAND.split(), "--resume")
    assert (resumed.returncode, resumed.stderr) == (0, "Resuming from 1 of 2 cells on mine.\n")
    assert {path.name for path in calls_directory.iterdir()} == {"abs", "sqrt"} - {finished["op"]}
    assert read_report()["complete"] and finished in read_report()["results"]
    assert not any(state_directory.glob("journals/*"))


@pytest.mark.sweep
def test_resume_after_sigkill_gives_the_uninterrupted_report(calls_directory, state_directory):
    assert interrupt_run(calls_directory, state_directory, signal.SIGKILL) == -signal.SIGKILL
    assert "Resuming from 1 of 2" in opmatrix(*COMMAND.split(), "--resume").stderr
    resumed = read_report()
    assert "Starting again" in opmatrix(*COMMAND.split(), "--resume").stderr
    assert read_report() == resumed


@pytest.mark.sweep
def test_resume_starts_again_after_an_edit_of_an_imported_module(calls_directory, state_directory):
    Path("helper.py").write_text("VERSION = 1")
    write_backend(Path("k.py"), f"import helper\n{BLOCKING_KERNELS}")
    interrupt_run(calls_directory, state_directory, signal.SIGINT)
    Path("helper.py").write_text("VERSION = 2")
    assert "differs in the target's" in opmatrix(*COMMAND.split(), "--resume").stderr
    assert len(list(calls_directory.iterdir())) == 2


def test_sighup_stays_ignored_under_nohup():
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with interrupted_once():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, handler)


def test_a_failed_export_costs_neither_the_others_nor_the_results(
    calls_directory, monkeypatch, capsys, state_directory
):
    monkeypatch.setitem(FORMATS, "csv", FORMATS["csv"]._replace(generate=lambda *_: 1 / 0))
    outputs = ["--junit", "/dev/full", "--csv", "r.csv", "--html", "r.html", "--badges", "."]
    assert main([*COMMAND.split(), *outputs]) == 2
    printed = capsys.readouterr()
    assert "cannot write /dev/full: No space left" in printed.err
    assert "cannot write r.csv: its exporter raised ZeroDivisionError" in printed.err
    assert "mine: 2 pass" in printed.out and "--resume" in printed.out
    assert all(Path(name).stat().st_size for name in ("r.json", "r.html", "mine.svg"))
    assert any(state_directory.glob("journals/*"))


def test_a_full_standard_output_is_an_error_without_a_traceback(monkeypatch, capsys):
    with Path("/dev/full").open("w") as full_device:
        monkeypatch.setattr(sys, "stdout", full_device)
        assert main(["ops"]) == 2
    assert capsys.readouterr().err.startswith("opmatrix: cannot write to standard output: No space")
