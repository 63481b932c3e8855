"""`opmatrix audit`, as a user runs it."""

import json
import signal

import psutil
import pytest

from support.cli import PATIENCE, opmatrix, started, still_running, wait_until


def workers_of(process):
    family = psutil.Process(process.pid).children()
    return [child for child in family if "opmatrix.runners.audit.worker" in child.cmdline()]


def test_a_sound_selection_exits_0_and_writes_its_verdicts(tmp_path):
    path = tmp_path / "audit.json"
    done = opmatrix("audit", "--ops", "permute", "--dtypes", "i32,f16", "-j", 2, "--json", path)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(path.read_text())
    assert report["complete"]
    assert report["settings"]["depth"] == "full"
    assert list(dict.fromkeys(x["dtype"] for x in report["verdicts"])) == ["int32", "float16"]
    caught = [verdict for verdict in report["verdicts"] if verdict["fate"] == "caught"]
    assert all(verdict["case_id"] and verdict["witness"] for verdict in caught)
    assert f"{len(caught)} caught, 0 survived; quick caught" in done.stdout
    assert "0 wrongly blamed" in done.stdout


def test_survivors_exit_1():
    done = opmatrix("audit", "--ops", "permute", "--dtypes", "int8", "--checks", "values")
    assert done.returncode == 1
    assert "SURVIVED permute int8: sliced input read as packed" in done.stdout


@pytest.mark.parametrize("words", [("--jobs", "0"), ("--json", "no/such/folder.json")])
def test_wrong_usage_exits_2(words, tmp_path):
    done = opmatrix("audit", "--ops", "neg", *words, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_stop_reports_and_leaves_no_process(number):
    with started("audit", "--jobs", 2) as process:
        wait_until(lambda: len(workers_of(process)) == 2)
        family = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        stdout, stderr = process.communicate(timeout=PATIENCE)
    assert process.returncode == 130
    assert "Interrupted after" in stdout
    assert "Traceback" not in stderr
    wait_until(lambda: not still_running(family))


def test_a_lost_worker_is_an_error_and_the_rest_still_run():
    with started("audit", "--ops", "permute", "--dtypes", "int8,int16", "--jobs", 1) as process:
        wait_until(lambda: workers_of(process))
        workers_of(process)[0].kill()
        stdout, _ = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert "ERROR permute int8: every kernel" in stdout
    assert "1 right kernel: 0 wrongly blamed" in stdout
