"""Which results a resumed run reuses, and how journals survive errors and other runs."""

import os
import resource
from contextlib import closing

import pytest

from opmatrix.opdb.records import CellResult, Settings, Target
from opmatrix.opdb.selection import select
from opmatrix.runners import journal
from opmatrix.runners.backend_run import BackendRun, describe_conditions
from opmatrix.runners.failure_store import FailureStore
from opmatrix.runners.journal import Journal

CELLS = select("neg,exp,sqrt", "float32", "values")
TARGET = Target(backend="mine", device="CPU", revision="1", versions={"source": "1"})
SETTINGS = Settings()


def start_run(spec="k.py", target=TARGET, cells=CELLS, settings=SETTINGS, timeout=30, resume=True):
    run_journal = Journal(spec, describe_conditions(spec, target, cells, settings, timeout))
    return BackendRun(spec, target, cells, settings, run_journal, {}, resume=resume)


def make_result(index, status="pass", **fields):
    return CellResult(**dict(CELLS[index]), backend="mine", status=status, **fields)


def record_results(run, *results):
    with closing(run):
        assert [run.record_result(result) for result in results] == list(results)


def get_remaining_cells(run):
    return [cell for shard in run.remaining_shards for cell in shard.cells]


def test_only_resume_reuses_cells_and_never_an_error():
    results = [make_result(0, worst_ulp=float("inf")), make_result(1, "flaky")]
    record_results(start_run(), *results, make_result(2, "error"))
    run = start_run()
    assert (run.resumed_results, get_remaining_cells(run)) == (results, CELLS[2:])
    assert get_remaining_cells(start_run(resume=False)) == CELLS


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"settings": Settings(seed=1)}, "--seed"),
        ({"settings": Settings(depth="full")}, "--depth"),
        ({"timeout": 5}, "--timeout"),
        ({"cells": CELLS[:2]}, "the selected cells"),
        ({"target": TARGET.model_copy(update={"revision": "2"})}, "the target's revision"),
        ({"target": TARGET.model_copy(update={"versions": {}})}, "the target's source"),
    ],
)
def test_a_changed_condition_is_named_and_nothing_is_reused(change, name):
    record_results(start_run(), make_result(0))
    run = start_run(**change)
    assert (run.resumed_results, run.journal.changed_conditions) == ([], [name])
    run.delete_journal()
    assert start_run().resumed_results


def test_a_cell_without_a_kernel_is_not_journalled():
    declined = make_result(1, "unsupported", unsupported_cases=3)
    record_results(start_run(), make_result(0, "unsupported"), declined)
    assert start_run().resumed_results == [declined]


def test_variables_are_compared_but_not_stored(monkeypatch, state_directory):
    monkeypatch.setenv("KERNEL_MODE", "secret-value")
    record_results(start_run(), make_result(0))
    (path,) = state_directory.glob("journals/*")
    assert "secret-value" not in path.read_text()
    monkeypatch.setenv("SSH_TTY", "another")
    assert start_run().resumed_results
    monkeypatch.delenv("KERNEL_MODE")
    assert start_run().journal.changed_conditions == ["the variable 'KERNEL_MODE'"]


def test_a_pass_is_not_reused_after_another_run_has_failed_in_its_cell():
    record_results(start_run(), make_result(0))
    failure = make_result(0, "fail", case_id="v1/neg/float32/values/ordinary:12345/0")
    FailureStore("k.py", TARGET, Settings(depth="full")).record_result(failure)
    run = start_run()
    assert run.resumed_results == []
    assert run.remaining_shards[0].recheck_case_ids == (failure.case_id,)


def test_concurrent_runs_keep_their_results_and_a_failure_takes_precedence():
    first, second = start_run(), start_run()
    first.record_result(make_result(0, "flaky"))
    record_results(second, make_result(0), make_result(1))
    assert start_run().resumed_results == [make_result(0, "flaky"), make_result(1)]
    start_run().delete_journal()  # a third run finishes while the first still runs
    record_results(first, make_result(2))
    assert start_run().resumed_results == [make_result(0, "flaky"), make_result(2)]


@pytest.mark.parametrize("kept_count", [0, 1])
def test_a_full_disk_loses_only_the_entry_that_did_not_fit(state_directory, caplog, kept_count):
    run, limits = start_run(), resource.getrlimit(resource.RLIMIT_FSIZE)
    kept = [run.record_result(make_result(index)) for index in range(kept_count)]
    size = sum(path.stat().st_size for path in state_directory.glob("journals/*"))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size + 20, limits[1]))
    try:
        run.record_result(make_result(1))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    record_results(run, make_result(2))
    assert start_run().resumed_results == [*kept, make_result(2)]
    assert "--resume will repeat" in caplog.text


def test_journals_are_evicted_by_age_and_by_total_size(state_directory, monkeypatch):
    paths = []
    for index, spec in enumerate(["expired.py", "old.py", "new.py"]):
        record_results(start_run(spec), make_result(0))
        paths += set(state_directory.glob("journals/*")) - set(paths)
        os.utime(paths[-1], (0, paths[-1].stat().st_mtime - 100 + index))
    os.utime(paths[0], (0, 0))
    record_results(start_run(), make_result(0))
    assert [path.exists() for path in paths] == [False, True, True]
    monkeypatch.setattr(journal, "MAX_TOTAL_BYTES", paths[2].stat().st_size)
    record_results(start_run(), make_result(1))
    assert [path.exists() for path in paths] == [False, False, True]
    assert len(start_run().resumed_results) == 2
