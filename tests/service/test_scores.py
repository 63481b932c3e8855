"""Scores and badges count only what today's code was seen to do."""

import re

from support.failures import upload_result
from support.reports import WRONG, stored
from support.service import ScriptedWorker, registration


def get_badge(api):
    return api.get("/badge.svg?backend=jax-cpu").raise_for_status().text


def test_an_inconclusive_cell_is_counted_but_has_no_score_or_coverage(any_api):
    api = any_api
    run_id = stored(api, ScriptedWorker(api), status="inconclusive")
    column = api.columns()["jax-cpu"]
    assert (column["score"], column["coverage"], column["correctness"]) == (0, 0, None)
    assert column["counts"] == api.run(run_id)["counts"] == {"inconclusive": 1}
    assert [len(api.results(run_id, status=x)) for x in ("inconclusive", "failing")] == [1, 0]
    assert 'status="inconclusive"} 1.0' in api.page("/metrics").text
    schema = api.read("/openapi.json")["components"]["schemas"]["StoredResult"]
    assert "inconclusive" in schema["properties"]["status"]["enum"]


def test_a_pass_by_older_code_has_no_score_and_its_failures_stand(api):
    for op, outcome in (("sin", {}), ("cos", WRONG), ("exp", {})):
        upload_result(api, op=op, versions={"source": "new" if op == "exp" else "old"}, **outcome)
    matrix = api.read("/matrix")
    (column,) = matrix["targets"]
    assert (column["outdated"], column["correctness"]) == (2, 0.5)
    assert column["score"] == 1 / matrix["cells"]
    assert all(text in get_badge(api) for text in ("1 pass", "1 fail", "1 outdated"))
    assert re.search(r"opmatrix_outdated_cells\{.*\} 2.0", api.page("/metrics").text)


def test_a_pass_under_another_revision_is_outdated(api, monkeypatch):
    upload_result(api)
    monkeypatch.setattr("opmatrix.service.matrix.revision", lambda: "upgraded")
    assert api.columns()["jax-cpu"]["score"] == 0
    assert "1 outdated" in get_badge(api)


def test_verdicts_are_outdated_once_only_changed_code_is_offered(api):
    green = "#1b7f3b"
    worker = ScriptedWorker(api, versions={"source": "old"})
    stored(api, worker)
    ScriptedWorker(api, versions={"source": "new"})
    assert green in get_badge(api)
    worker.call("leave").raise_for_status()
    column = api.columns()["jax-cpu"]
    assert (column["versions"], column["outdated"], column["score"]) == ({"source": "new"}, 1, 0)
    assert green not in get_badge(api)

    upload_result(api, versions={"source": "newest"})
    assert green in get_badge(api)


def test_passes_are_outdated_while_no_worker_can_load_the_backend(api):
    worker = ScriptedWorker(api, "mine")
    api.start_run(["mine"], ops=["neg"], dtypes=["float32"], checks=["values"])
    worker.drain()
    broken = registration("other", unavailable={"mine": "SyntaxError"})
    worker.call("offers", broken.model_dump(mode="json")).raise_for_status()
    column = api.columns()["mine"]
    assert (column["load_error"], column["outdated"], column["score"]) == ("SyntaxError", 1, 0)
    assert "1 outdated" in api.get("/badge.svg?backend=mine").text

    ScriptedWorker(api, "mine")
    column = api.columns()["mine"]
    assert (column["load_error"], column["outdated"]) == (None, 0)
