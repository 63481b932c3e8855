"""A mark covers only the failures that it was made for."""

import pytest

from opmatrix.service.matrix import change_stamp
from support.failures import (
    FULL_CASE,
    OTHER_QUICK_CASE,
    QUICK_CASE,
    build_failure,
    build_kind,
    get_verdict,
    mark_result,
    upload_result,
)
from support.reports import ops

MARKED = build_kind(QUICK_CASE)
NAN_DROPPED = build_kind(OTHER_QUICK_CASE, cause_code="nan_dropped", cause="NaN dropped")


def upload_failure(api, *kinds, **options):
    return upload_result(api, **build_failure(*kinds), **options)["run_id"]


@pytest.mark.parametrize(
    ("kinds", "is_known"),
    [
        ([build_kind(QUICK_CASE, cause="reworded", error=20.0)], True),
        ([build_kind(QUICK_CASE, error=167_704.0)], False),
        ([build_kind(QUICK_CASE, OTHER_QUICK_CASE)], False),
        ([MARKED, NAN_DROPPED], False),
    ],
    ids=["same failure", "larger error", "new case", "new kind"],
)
def test_a_mark_has_the_same_coverage_in_every_output(any_api, kinds, is_known):
    api = any_api
    passing = upload_result(api)["run_id"]
    mark = mark_result(api, upload_failure(api, MARKED))
    assert mark["failure_kinds"] == [MARKED.model_dump(mode="json") | {"failure": None}]
    head = upload_failure(api, *kinds)
    assert get_verdict(api) == ("known" if is_known else "fail")
    assert bool(api.read(f"/runs/{head}/report.json")["results"][0]["known"]) == is_known
    diff = api.read("/diff", base=passing, head=head)
    assert ops(diff["known" if is_known else "regressions"]) == ["exp"]


def test_marking_again_keeps_only_the_cases_that_the_result_did_not_run(api):
    mark_result(api, upload_failure(api, build_kind(QUICK_CASE, FULL_CASE), depth="full"))
    upload_result(api, depth="full")  # closes both cases, so only the mark records them
    mark = mark_result(api, upload_failure(api, NAN_DROPPED))
    cases = [(x["cause_code"], [c["case_id"] for c in x["cases"]]) for x in mark["failure_kinds"]]
    assert cases == [("nan_dropped", [OTHER_QUICK_CASE]), ("inaccurate", [FULL_CASE])]
    upload_failure(api, NAN_DROPPED, build_kind(FULL_CASE), depth="full")
    assert get_verdict(api) == "known"


def test_a_mark_without_kinds_matches_by_text_until_it_is_tightened(api):
    text_only = {"status": "fail", "cause": "error of 3 ULP", "case_id": QUICK_CASE}
    before = mark_result(api, upload_result(api, **text_only)["run_id"])
    assert api.post("/known/tighten").json() == {"tightened": 0, "remaining": 1}
    upload_failure(api, MARKED, NAN_DROPPED)
    assert get_verdict(api) == "fail"
    with api.database.reading() as db:
        stamp = change_stamp(db)

    assert api.post("/known/tighten").json() == {"tightened": 1, "remaining": 0}
    (after,) = api.read("/known")["known"]
    assert [kind["cause_code"] for kind in after["failure_kinds"]] == ["inaccurate"]
    assert after | {"failure_kinds": None} == before | {"failure_kinds": None}
    with api.database.reading() as db:
        assert change_stamp(db) != stamp
    for error, expected in ((17.0, "known"), (1e5, "fail")):
        upload_failure(api, build_kind(QUICK_CASE, error=error))
        assert get_verdict(api) == expected
    assert api.post("/known/tighten").json() == {"tightened": 0, "remaining": 0}


def test_a_removed_mark_is_restored_exactly(api):
    run_id = upload_failure(api, MARKED)
    mark = mark_result(api, run_id)
    path = f"/known/{mark['id']}"
    assert [api.delete(path).status_code for _ in range(2)] == [204, 404]
    assert (get_verdict(api), api.read("/known")["known"]) == ("fail", [])
    assert [api.post(f"{path}/restore").json() for _ in range(2)] == [mark, mark]
    assert get_verdict(api) == "known"

    api.delete(path).raise_for_status()
    newer = mark_result(api, run_id)
    assert api.post(f"{path}/restore").status_code == 409
    assert api.read("/known")["known"] == [newer]
    assert api.post("/known/999/restore").status_code == 404


def test_nested_names_are_not_taken_for_the_fields_of_a_result(api):
    partly_known = MARKED.model_copy(update={"known": "Expected."})
    upload_failure(api, partly_known, NAN_DROPPED)
    assert get_verdict(api) == "fail"
    upload_result(api, launches={"unsupported_cases": 1.0})
    assert api.columns()["jax-cpu"]["passes_in_part"] == 0
    upload_result(api, unsupported_cases=1, worst_ulp=float("nan"))
    assert api.columns()["jax-cpu"]["passes_in_part"] == 1
