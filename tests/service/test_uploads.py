"""A report from a machine with no network becomes one run, and never hides newer verdicts."""

import gzip
import json
import math
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import Band, CellResult, Errors, Report, Settings, Target
from opmatrix.opdb.revision import revision
from opmatrix.service import report_reading
from opmatrix.service.errors import TooLarge
from opmatrix.service.results import pack
from support.service import ScriptedWorker

GZIP = {"Content-Encoding": "gzip"}
ERRORS = Errors(
    ulps={-1: 7, 64: 1},
    magnitude_of="input",
    bands=[Band(low=-3, high=0, worst_ulp=math.inf, allowed_ulp=3)],
)


def report(ops=("exp",), backends=("jax-cpu",), *, hours_ago=0, own=None, head=(), **outcome):
    time = datetime.now(UTC) - timedelta(hours=hours_ago)
    outcome = {"status": "fail", "dtype": "float32", "check": "values"} | outcome
    return Report(
        started=time,
        finished=time,
        settings=Settings(),
        targets=[
            Target(backend=b, device="Test CPU", revision=own or revision()) for b in backends
        ],
        results=[CellResult(op=op, backend=b, **outcome) for b in backends for op in ops],
        **{"complete": True} | dict(head),
    ).model_dump(mode="json")


def verdicts(api, backend="jax-cpu", **params):
    statuses = api.columns(**params)[backend]["statuses"]
    return {op: by_dtype["float32"]["values"] for op, by_dtype in statuses.items()}


def test_a_report_is_stored_once_however_it_is_written(api):
    sent = report(
        ["exp", "add"],
        ["mine", "jax-cpu"],
        head={"profiles": {"mine": "relaxed"}},
        worst_ulp=math.nan,
        cause="a NUL \0",
        errors=ERRORS,
    )
    reordered = sent | {"results": sent["results"][::-1]}
    bodies = [
        {"json": sent},
        {"content": gzip.compress(json.dumps(sent).encode()), "headers": GZIP},
        {"content": json.dumps(reordered, indent=2, sort_keys=True).encode("utf-8-sig")},
    ]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda body: api.post("/reports", **body), bodies))
    assert sorted(answer.status_code for answer in answers) == [200, 200, 201]
    [run] = api.read("/runs")["runs"]
    assert {answer.json()["run_id"] for answer in answers} == {run["id"]}
    assert (run["state"], run["uploaded"], run["counts"]) == ("done", True, {"fail": 4})
    assert [(c["backend"], c["profile"]) for c in run["columns"]] == [
        ("jax-cpu", "standard"),
        ("mine", "relaxed"),
    ]
    stored = [
        {name: found[name] for name in CellResult.model_fields} for found in api.results(run["id"])
    ]
    assert sorted(stored, key=str) == sorted(sent["results"], key=str)
    assert verdicts(api, "mine", profile="relaxed") == {"exp": "fail", "add": "fail"}


def test_only_newer_verdicts_of_this_revision_enter_the_matrix(api):
    worker = ScriptedWorker(api)
    api.start_run()
    worker.drain()
    old = api.post("/reports", json=report(["exp", "add"], hours_ago=1)).json()
    assert "newer verdicts for 1 of its 2 cells" in old["note"]
    foreign = api.post("/reports", json=report(["exp", "gone"], own="0123", status="crash")).json()
    assert "'0123'" in foreign["note"] == api.run(foreign["run_id"])["note"]
    assert len(api.results(foreign["run_id"])) == 2
    assert verdicts(api) == {"exp": "pass", "add": "fail"}

    ahead = api.post("/reports", json=report(hours_ago=-99, head={"complete": False})).json()
    assert (api.run(ahead["run_id"])["state"], verdicts(api)["exp"]) == ("cancelled", "fail")
    api.start_run()
    worker.drain()
    assert verdicts(api)["exp"] == "pass"


def test_a_pass_with_declined_cases_has_no_score_however_it_arrives(api):
    api.start_run(ops=["exp", "add"])
    worker = ScriptedWorker(api)
    for op, declined in (("sin", 0), ("cos", 1)):
        worker.deliver(worker.lease(), unsupported_cases=declined)
        api.post("/reports", json=report([op], status="pass", unsupported_cases=declined))
    column = api.columns()["jax-cpu"]
    assert (column["counts"], column["passes_in_part"]) == ({"pass": 4}, 2)


def test_a_broken_report_is_explained_and_leaves_nothing(api):
    good = report()
    text = json.dumps(good)
    for body, headers, reason in [
        ("", {}, "expected '{'"),
        (text[:-30], {}, "not a JSON object"),
        (text + text, {}, "one at a time"),
        ('{"results": ' + "[" * 100_000, {}, "nested too deeply"),
        (text.replace('"fail"', '"fial"'), {}, "results.0.status"),
        (text.replace("Test CPU", "\\ud800"), {}, "no report of"),
        (text.replace("Test CPU", "\\n"), {}, "one line"),
        (text.replace("exp", "\\u0000"), {}, "one line"),
        (json.dumps(good | {"format": 2, "results": [{"check": "new"}]}), {}, "upgrade opmatrix"),
        (json.dumps(good | {"targets": []}), {}, "0 such targets"),
        (json.dumps(good | {"results": []}), {}, "no results"),
        (json.dumps(good | {"results": good["results"] * 2}), {}, "a second result"),
        (json.dumps(good | {"started": "0001-01-01T00:00:00+01:00"}), {}, "year 1"),
        (gzip.compress(text.encode()), {}, "Content-Encoding: gzip"),
        (gzip.compress(text.encode())[:-9], GZIP, "not gzip"),
        (text, GZIP, "not gzip"),
    ]:
        answer = api.post("/reports", content=body, headers=headers)
        assert answer.status_code == 422, reason
        assert reason in answer.json()["detail"]
    assert api.read("/runs")["runs"] == []


def test_a_body_that_swells_past_the_limit_is_refused(any_api, monkeypatch):
    monkeypatch.setattr(report_reading, "LARGEST_REPORT", 3 * 2**20)
    answer = any_api.post("/reports", content=gzip.compress(b" " * 2**23), headers=GZIP)
    assert answer.status_code == 413
    assert "3 MiB, once decompressed" in answer.json()["detail"]


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(codec="utf-8"), max_size=9), st.integers(0, 40), st.integers(0, 999))
def test_no_edge_of_the_window_changes_what_is_read(cause, indent, padding):
    sent = report(["exp", "add", "mul", "sin", "cos"], cause=cause)
    text = " " * padding + json.dumps(sent, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_reading, "LARGEST_VALUE", 900 + 90 * indent)
        head, found = report_reading.read_report(StringIO(text))
        whole = Report.model_validate(sent)
        assert head == whole.model_copy(update={"results": []})
        assert list(found["jax-cpu"].values()) == list(map(pack, whole.results))
        with pytest.raises((TooLarge, UsageError), match=r"characters|long"):
            report_reading.read_report(StringIO(json.dumps(report(cause="x" * 9999))))
