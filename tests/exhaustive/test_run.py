"""A sweep in `opmatrix run`: its journal, and what makes it start anew."""

import json
import signal
from contextlib import closing

import pytest

from opmatrix.opdb.records import PIECES, Settings, Sweep, Target
from opmatrix.opdb.selection import select
from opmatrix.runners.backend_run import BackendRun, describe_conditions
from opmatrix.runners.exhaustive.fingerprint import fingerprints
from opmatrix.runners.exhaustive.piece import PieceResult
from opmatrix.runners.journal import Journal
from support.cli import PATIENCE, opmatrix, started, wait_until, write_backend

(CELL,) = select("neg", "float32", "exhaustive")
TARGET = Target(backend="mine", device="CPU", revision="1")
KERNEL = """
@backend.kernel("neg", "float32")
def neg(input):
    import helper
    return np.where(input == helper.WRONG_AT, input, -input)
"""


def start_run(fingerprint="a", target=TARGET, profile="standard", resume=False):
    settings = Settings(profile=profile)
    journal = Journal("spec", describe_conditions("spec", target, [CELL], settings, 30))
    return BackendRun("spec", target, [CELL], settings, journal, {CELL: fingerprint}, resume=resume)


def piece(number, status="pass"):
    figures = {"cases": 64, "elements": 2**26, "sweep": Sweep(inputs=2**26, wrong=0)}
    return PieceResult(**dict(CELL), **figures, backend="mine", status=status, piece=number)


def record_pieces(run, *pieces):
    with closing(run):
        return list(filter(None, map(run.record_result, pieces)))


def test_a_sweep_resumes_from_its_whole_and_steady_pieces_under_the_same_conditions(
    state_directory,
):
    assert record_pieces(start_run(), piece(0), piece(1, "timeout"), piece(2), piece(3)) == []
    (path,) = state_directory.glob("journals/*")
    path.write_bytes(path.read_bytes()[:-9])
    assert record_pieces(start_run(), piece(4)) == []
    upgraded = TARGET.model_copy(update={"versions": {"jax": "9"}})
    for other in (start_run("b"), start_run(target=upgraded), start_run(profile="strict")):
        assert other.finished_piece_count == 0
    assert start_run(resume=True).finished_piece_count == 4

    run = start_run()
    missing = [shard.piece for shard in run.remaining_shards]
    assert missing == [1, 3, *range(5, PIECES)]
    (whole,) = record_pieces(run, *map(piece, missing))
    assert (whole.status, whole.sweep.inputs) == ("pass", 2**32)
    assert start_run().resumed_results == [whole]
    run.delete_journal()
    assert start_run().finished_piece_count == 0


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "wrong-at.txt").write_text("1.2345678")
    (tmp_path / "helper.py").write_text(
        f"WRONG_AT = float(open({str(tmp_path / 'wrong-at.txt')!r}).read())"
    )
    return write_backend(tmp_path / "kernels.py", KERNEL)


def test_a_fingerprint_sees_a_file_that_changes_one_result(spec, tmp_path, monkeypatch):
    first = fingerprints(spec, [CELL], PATIENCE)[CELL]
    monkeypatch.setenv("SSH_TTY", "another")
    assert fingerprints(spec, [CELL], PATIENCE)[CELL] == first
    (tmp_path / "wrong-at.txt").write_text("1.2345679")
    assert fingerprints(spec, [CELL], PATIENCE)[CELL] != first


@pytest.mark.sweep
def test_a_fingerprint_sees_a_module_and_a_variable(spec, tmp_path, monkeypatch):
    seen = {fingerprints(spec, [CELL], PATIENCE)[CELL]}
    (tmp_path / "helper.py").touch()
    seen.add(fingerprints(spec, [CELL], PATIENCE)[CELL])
    monkeypatch.setenv("MY_KERNEL_MODE", "fast")
    seen.add(fingerprints(spec, [CELL], PATIENCE)[CELL])
    assert len(seen) == 3


@pytest.mark.sweep
def test_an_interrupted_run_resumes_and_finds_one_wrong_input_among_all(
    spec, tmp_path, state_directory
):
    journals = state_directory / "journals"
    report = tmp_path / "report.json"
    words = ("run", "--backend", spec, "--checks", "exhaustive", "--ops", "neg", "--json", report)
    with started(*words) as run:
        wait_until(lambda: any(b'"piece"' in x.read_bytes() for x in journals.glob("*")))
        run.send_signal(signal.SIGINT)
        assert "The same command" in run.communicate(timeout=PATIENCE)[0]
    assert run.returncode == 130
    assert "float32" not in {x["dtype"] for x in json.loads(report.read_text())["results"]}

    done = opmatrix(*words)
    assert done.returncode == 1 and "Resuming from" in done.stderr
    (result,) = (x for x in json.loads(report.read_text())["results"] if x["status"] == "fail")
    assert (result["sweep"]["wrong"], result["sweep"]["worst"]["at"]) == (1, {"input": "1.2345678"})
    assert sum(result["errors"]["ulps"].values()) == result["elements"] == 2**32
    assert opmatrix("repro", result["case_id"], "--backend", spec).returncode == 1
    assert not any(journals.iterdir())
