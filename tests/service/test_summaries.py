"""The queries behind the pages' counts, on both databases."""

from opmatrix.service.overview import find_column, load_failures_below, remarks
from opmatrix.service.runs import get_run
from opmatrix.service.summaries import (
    KnownCounter,
    count_partial_passes,
    get_marked_verdicts,
    list_unjudged_operators,
)
from support.service import ScriptedWorker

OUTCOMES = {
    "abs": {},
    "cos": {"unsupported_cases": 1},
    "sin": {"inconclusive_cases": 1},
    "tan": {"status": "inconclusive", "inconclusive_cases": 1},
    "exp": {"status": "fail", "cause": "too large", "budget_used": 2},
}


def test_counts_tell_partial_passes_and_known_failures_apart(api):
    worker, counter = ScriptedWorker(api), KnownCounter()
    run_id = api.start_run(ops=list(OUTCOMES))
    while lease := worker.lease():
        worker.deliver(lease, **OUTCOMES[lease.shard.cells[0].op]).raise_for_status()
    with api.database.reading() as db:
        run, column = get_run(db, run_id), find_column(db, 1, None)
        assert count_partial_passes(db, run_id) == {1: 2}
        assert {key[0] for key, x in remarks(db, column).items() if x.in_part} == {"cos", "sin"}
        assert list_unjudged_operators(db, run) == ["tan"]
        assert counter.count_failures(db, [run]) == {run_id: {}}
        (failure,) = load_failures_below(db, column, 10)

    ids = failure.model_dump(include={"run_id", "target_id", "cell_id"})
    mark = api.post("/known", json=ids | {"reason": "errata 12"}).raise_for_status().json()
    with api.database.reading() as db:
        assert counter.count_failures(db, [run]) == {run_id: {(1, "fail"): 1}}
        assert get_marked_verdicts(db) == {mark["id"]: ("fail", True)}
