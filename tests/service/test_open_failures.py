"""A failure stands until its own case passes."""

from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from opmatrix.opdb.records import Errors
from opmatrix.service import open_failures, pruning
from opmatrix.service.tables import now
from support.failures import (
    FULL_CASE,
    QUICK_CASE,
    build_failure,
    build_kind,
    get_verdict,
    mark_result,
    upload_result,
)
from support.service import ScriptedWorker

FULL_FAILURE = build_failure(build_kind(FULL_CASE))
QUICK_FAILURE = build_failure(build_kind(QUICK_CASE, cause_code="nan_dropped"))


def lease_cell(api, worker, **request):
    api.start_run(**request)
    return worker.lease()


def test_a_lease_carries_the_failing_cases_until_they_pass(api):
    worker = ScriptedWorker(api)
    worker.deliver(lease_cell(api, worker, depth="full"), **FULL_FAILURE).raise_for_status()
    assert lease_cell(api, worker, profile="strict").shard.recheck_case_ids == ()
    for rechecked, expected in (((), "fail"), ((FULL_CASE,), "pass")):
        lease = lease_cell(api, worker)
        assert lease.shard.recheck_case_ids == (FULL_CASE,)
        worker.deliver(lease, rechecked_case_ids=rechecked).raise_for_status()
        assert get_verdict(api) == expected
    assert lease_cell(api, worker).shard.recheck_case_ids == ()


def test_a_declined_case_is_no_failure_but_is_rechecked_until_it_passes(api):
    worker = ScriptedWorker(api)
    worker.deliver(lease_cell(api, worker, depth="full"), **FULL_FAILURE).raise_for_status()
    for unjudged in ((FULL_CASE,), (FULL_CASE,), ()):
        lease = lease_cell(api, worker)
        assert lease.shard.recheck_case_ids == (FULL_CASE,)
        fields = {"rechecked_case_ids": (FULL_CASE,), "unjudged_case_ids": unjudged}
        worker.deliver(lease, unsupported_cases=1, **fields).raise_for_status()
        assert get_verdict(api) == "pass"
    assert lease_cell(api, worker).shard.recheck_case_ids == ()


@pytest.mark.parametrize("status", ["error", "unsupported", "inconclusive"])
def test_a_result_without_a_verdict_closes_no_case(any_api, status):
    upload_result(any_api, depth="full", **FULL_FAILURE)
    upload_result(any_api, depth="full", status=status)
    assert get_verdict(any_api) == ("fail" if status == "error" else status)
    assert "keeps an earlier failure in 1 cell" in upload_result(any_api)["note"]
    assert get_verdict(any_api) == "fail"
    assert upload_result(any_api, depth="full")["note"] is None
    assert get_verdict(any_api) == "pass"


def test_a_pass_with_another_seed_closes_no_case(any_api):
    upload_result(any_api, **QUICK_FAILURE)
    upload_result(any_api, depth="full", seed=1)
    assert get_verdict(any_api) == "fail"


@pytest.mark.parametrize(("middle_depth", "expected"), [("quick", "fail"), ("full", "pass")])
def test_the_order_of_arrival_does_not_matter(services, middle_depth, expected):
    uploads = [
        {"age_minutes": 3, "depth": "full", **FULL_FAILURE},
        {"age_minutes": 2, "depth": middle_depth},
        {"age_minutes": 1, "status": "fallback" if expected == "fail" else "pass"},
    ]
    for ordered in permutations(uploads):
        api = services("sqlite")
        for upload in ordered:
            upload_result(api, **upload)
        assert get_verdict(api) == expected, ordered


def test_a_run_that_waited_in_the_queue_counts_from_its_first_lease(any_api):
    worker = ScriptedWorker(any_api)
    any_api.start_run()
    worker.deliver(lease_cell(any_api, worker, priority=1)).raise_for_status()
    worker.drain(**QUICK_FAILURE)
    assert get_verdict(any_api) == "fail"


def test_simultaneous_deliveries_to_two_services_keep_the_failure(api, twin):
    workers = [ScriptedWorker(service) for service in (api, twin)]
    leases = lease_cell(api, workers[0], depth="full"), lease_cell(api, workers[1])
    with ThreadPoolExecutor() as pool:
        quick = pool.submit(workers[1].deliver, leases[1])
        full = pool.submit(workers[0].deliver, leases[0], **FULL_FAILURE)
    assert (quick.result().status_code, full.result().status_code) == (200, 200)
    assert get_verdict(api) == "fail"


def test_a_cell_is_known_only_if_every_open_failure_is(api):
    full = upload_result(api, depth="full", **FULL_FAILURE)["run_id"]
    mark_result(api, upload_result(api, **QUICK_FAILURE)["run_id"])
    assert get_verdict(api) == "fail"
    mark_result(api, full)
    assert get_verdict(api) == "known"
    upload_result(api, **build_failure(build_kind(QUICK_CASE, cause_code="wrong_sign")))
    assert get_verdict(api) == "fail"


def test_a_displaced_result_does_not_replace_the_plots_of_the_failure(any_api):
    errors = Errors(ulps={5: 1}, magnitude_of="input", bands=[])
    upload_result(any_api, errors=errors)
    full = upload_result(any_api, age_minutes=1, depth="full", errors=errors, **FULL_FAILURE)
    upload_result(any_api, errors=errors)
    assert any_api.results(full["run_id"])[0]["errors"]["ulps"] == {"5": 1}


def test_pruning_keeps_open_failures_and_the_newest_result(api):
    upload_result(api, depth="full", **FULL_FAILURE)
    superseded = [upload_result(api)["run_id"], upload_result(api, status="unsupported")["run_id"]]
    with api.database.reading() as db:
        assert pruning.prunable_runs(db, now()) == superseded[:1]
    upload_result(api)
    with api.database.reading() as db:
        assert pruning.prunable_runs(db, now()) == superseded
    for run_id in superseded:
        pruning.delete_run(api.database, run_id)
    assert lease_cell(api, ScriptedWorker(api)).shard.recheck_case_ids == (FULL_CASE,)


def test_cases_beyond_the_limit_of_a_lease_stay_open(any_api, monkeypatch):
    monkeypatch.setattr(open_failures, "MAX_RECHECK_CASES", 1)
    upload_result(any_api, depth="full", **build_failure(build_kind(FULL_CASE, QUICK_CASE)))
    worker = ScriptedWorker(any_api)
    for case_id, expected in ((FULL_CASE, "fail"), (QUICK_CASE, "pass")):
        lease = lease_cell(any_api, worker, seed=1)
        assert lease.shard.recheck_case_ids == (case_id,)
        worker.deliver(lease, rechecked_case_ids=[case_id]).raise_for_status()
        assert get_verdict(any_api) == expected
