"""Diffs, marks, history and downloads of stored runs."""

from itertools import product

import pytest

from opmatrix.cli.main import main
from opmatrix.opdb.records import Cell, CellResult, Errors, Report
from opmatrix.opdb.reports.comparison import compare
from opmatrix.opdb.selection import select
from opmatrix.runners.expectations import read_entries, with_expectations
from opmatrix.service import reports
from opmatrix.service.history import cell_history
from opmatrix.service.reports import diff_runs
from support.reports import WRONG, ops, report, result, stored
from support.service import ScriptedWorker


def mark(api, run_id, **fields):
    place = {name: api.results(run_id)[0][name] for name in ("run_id", "target_id", "cell_id")}
    return api.post("/known", json=place | {"reason": "A short\npolynomial."} | fields)


def test_the_route_agrees_with_a_comparison_of_whole_reports(api):
    outcomes = [
        {"budget_used": 0.1},
        {"budget_used": 0.6},
        {"budget_used": 0.1, "unsupported_cases": 1},
        {"status": "unsupported"},
        {"status": "fallback"},
        {"status": "error"},
        WRONG | {"budget_used": float("inf")},
    ]
    pairs = list(zip(select("unary", "f32"), product(outcomes, repeat=2), strict=False))
    for side in (0, 1):
        run = report(*(result(**dict(cell), **pair[side]) for cell, pair in pairs))
        api.post("/reports", content=run.model_dump_json()).raise_for_status()
    expected = compare(*(Report(**api.read(f"/runs/{n}/report.json")) for n in (1, 2)))
    assert expected.compared == len(outcomes) ** 2 - 1  # unsupported in both
    assert api.read("/diff", base=1, head=2) == expected.model_dump(mode="json")
    assert api.get("/diff", params={"base": 1, "head": 99}).status_code == 404


def test_a_mark_excuses_that_failure_until_it_is_removed(api, tmp_path):
    worker = ScriptedWorker(api, versions={"jax": "0.10.2"})
    good, bad = stored(api, worker), stored(api, worker, **WRONG)
    assert mark(api, good).status_code == 409
    for mistake in ({"link": "javascript:alert(1)"}, {"reason": " "}, {"reasn": "x"}):
        assert mark(api, bad, **mistake).status_code == 422
    mark(api, bad, reason="replaced").raise_for_status()
    made = mark(api, bad, link="https://example.org/7").raise_for_status().json()
    assert [x["reason"] for x in api.read("/known")["known"]] == ["A short polynomial."]
    assert ops(api.read("/diff", base=good, head=bad)["known"]) == ["exp"]
    assert "1 known" in api.get("/badge.svg?backend=jax-cpu").text

    other = stored(api, worker, **WRONG | {"cause": "NaN dropped"})
    assert ops(api.read("/diff", base=good, head=other)["regressions"]) == ["exp"]
    assert "1 fail" in api.get("/badge.svg?backend=jax-cpu").text

    path = tmp_path / "known.toml"
    for _ in range(2):
        assert main(["expect", "--marked", "--server", api.root, "--to", str(path)]) == 0
    assert api.get("/known.toml").text.strip() in path.read_text()
    assert path.read_text().count("[[known]]") == 1
    assert api.delete(f"/known/{made['id']}").status_code == 204
    assert main(["diff", str(good), str(bad), "--server", api.root]) == 1
    run = with_expectations(Report(**api.read(f"/runs/{bad}/report.json")), read_entries(str(path)))
    assert run.results[0].known == "A short polynomial. (https://example.org/7)"


def test_history_is_newest_first_with_the_versions_of_its_time(api):
    for version, outcome in (("1", {"worst_ulp": 0.5}), ("2", WRONG | {"worst_ulp": 1e999})):
        worker = ScriptedWorker(api, versions={"driver": version})
        run_id = stored(api, worker, **outcome)
    api.start_run(profile="strict")
    worker.drain()
    cell = {"op": "torch.exp", "dtype": "f32", "check": "values"}
    cell["target_id"] = api.results(run_id)[0]["target_id"]
    page = api.read("/history", **cell, profile="standard", limit=1)
    found = page["history"] + api.read(page["next"])["history"]
    assert [(x["status"], x["worst_ulp"], x["target"]["versions"]["driver"]) for x in found] == [
        ("fail", "inf", "2"),
        ("pass", 0.5, "1"),
    ]
    assert api.read("/history", **cell)["history"][0]["profile"] == "strict"


def test_a_download_holds_every_page_of_each_device(api, monkeypatch):
    monkeypatch.setattr(reports, "ROWS_AT_ONCE", 2)
    workers = [ScriptedWorker(api, device=name) for name in ("One", "Other")]
    run_id = api.start_run(ops=["exp", "add", "mul"])
    assert Report(**api.read(f"/runs/{run_id}/report.json")).results == []
    for worker in workers:
        worker.drain(errors=Errors(ulps={0: 1}, magnitude_of="input", bands=[]), **WRONG)
    assert api.read(f"/runs/{run_id}/report.json")["results"] == [
        {name: found[name] for name in CellResult.model_fields}
        | {"backend": f"jax-cpu @ {found['device']}"}
        for found in api.results(run_id)
    ]


def test_a_stored_run_downloads_in_every_format(api):
    run_id = stored(api, ScriptedWorker(api), **WRONG)
    for suffix in ("json", "xml", "csv", "md", "html"):
        response = api.get(f"/runs/{run_id}/report.{suffix}").raise_for_status()
        assert "error of 7.5 ULP" in response.text
        assert response.headers["content-disposition"].startswith("attachment")


@pytest.mark.parametrize("kind", ["sqlite"])
def test_a_diff_and_a_history_take_no_more_steps_as_results_pile_up(api):
    worker = ScriptedWorker(api)
    base, head = stored(api, worker), stored(api, worker, **WRONG)
    first = api.results(base)[0]

    def steps():
        taken = []
        with api.database.reading() as db:
            driver = db.connection.driver_connection
            driver.set_progress_handler(lambda: taken.append(1), 1)
            assert diff_runs(db, base, head).regressions
            assert len(cell_history(db, first["target_id"], Cell(**first))) == 2
            driver.set_progress_handler(None, 1)
        return len(taken)

    steps()  # the first query on a connection also reads the schema
    few = steps()
    cells = select("sin,cos,tan", checks="values,extremes")
    for seed in range(5):
        others = report(*(result(**dict(cell), backend="jax-cpu") for cell in cells), seed=seed)
        api.post("/reports", content=others.model_dump_json()).raise_for_status()
    assert steps() < 1.1 * few
