"""What is stored comes back unchanged, and the matrix shows the newest of it."""

import math
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from opmatrix.opdb.names import UsageError
from opmatrix.opdb.records import CellResult, Element, Errors, Example, Failure
from opmatrix.service.database import Database
from opmatrix.service.interning import existing_cells
from opmatrix.service.matrix import scores
from opmatrix.service.tables import metadata, targets
from support.service import ScriptedWorker


def test_migrations_build_the_schema_of_the_models(api):
    with api.database.reading() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []
        for name, table in metadata.tables.items():  # Alembic does not compare these
            key = inspect(db).get_pk_constraint(name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()


def test_any_file_name_will_do(tmp_path):
    with Database(tmp_path / "odd name%20?.db") as database, database.reading() as db:
        assert db.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
    assert (tmp_path / "odd name%20?.db").exists()


def test_an_unusable_database_is_explained(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database, and long enough to show it" * 9)
    with Database(tmp_path / "newer.db"), closing(sqlite3.connect(tmp_path / "newer.db")) as db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
        db.commit()
    for location, reason in [
        (tmp_path / "notes.txt", "not a database"),
        (tmp_path / "notes.txt" / "under.db", "cannot make the folder"),
        (tmp_path / "newer.db", "newer opmatrix"),
        ("sqlite://", "needs a file"),
        ("mysql://", "SQLite or PostgreSQL"),
    ]:
        with pytest.raises(UsageError, match=reason):
            Database(location)


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf, 5e-324, 0.0])
def test_a_result_comes_back_unchanged(api, number):
    worst = Element(
        subject="result",
        index=(2**63 - 1,),
        inputs={"input": "nan"},
        got="inf",
        exact="1",
        error=number,
        allowed=number,
        ulp=None,
        wrong=1,
        total=2,
    )
    outcome = {
        "status": "fail",
        "cases": 3,
        "failed_cases": 1,
        "elements": 2**63 - 1,
        "worst_ulp": number,
        "budget_used": None,
        "kernel_seconds": number,
        "composed": True,
        "cause": "a NUL \0, a snowman \N{SNOWMAN} and\na new line",
        "case_id": "case",
        "failure": Failure(found=Example(call="exp(x)", worst=worst)),
    }
    worker = ScriptedWorker(api)
    run_id = api.start_run()
    worker.drain(**outcome)
    sent = CellResult(op="exp", dtype="float32", check="values", backend="jax-cpu", **outcome)
    [stored] = api.results(run_id)
    assert stored.items() >= sent.model_dump(mode="json").items()
    assert api.page(f"/cells/{stored['target_id']}/exp/float32").status_code == 200


def test_results_can_be_filtered_by_status(api):
    worker = ScriptedWorker(api)
    run_id = api.start_run(ops=["exp", "add", "mul"])
    for status in ("crash", "pass", "fail"):
        worker.deliver(worker.lease(), status=status)
    failing = api.results(run_id, status="failing", limit=1)
    assert sorted(result["status"] for result in failing) == ["crash", "fail"]
    assert len(api.results(run_id, status="Pass, crash")) == 2
    assert "fail" in api.get(f"/runs/{run_id}/results?status=fial").json()["detail"]


def verdicts(api, **params):
    statuses = api.columns(**params)["jax-cpu"]["statuses"]
    return {op: by_dtype["float32"]["values"] for op, by_dtype in statuses.items()}


def test_a_partial_run_updates_only_its_cells_and_its_profile(api):
    worker = ScriptedWorker(api)
    for request, status in [
        ({"ops": ["exp", "add"]}, "pass"),
        ({"ops": ["exp"]}, "fail"),
        ({"ops": ["add"], "profile": "strict"}, "crash"),
    ]:
        api.start_run(**request)
        worker.drain(status=status)
    assert verdicts(api) == {"exp": "fail", "add": "pass"}
    assert verdicts(api, profile="strict") == {"add": "crash"}
    assert verdicts(api, profile="relaxed") == {}


def test_an_older_run_that_ends_later_does_not_win(api):
    worker = ScriptedWorker(api)
    api.start_run(), api.start_run()
    older, newer = worker.lease(), worker.lease()
    worker.deliver(newer, status="pass")
    worker.deliver(older, status="fail")
    assert verdicts(api) == {"exp": "pass"}


def test_a_column_shows_its_newest_versions_and_counts_older_verdicts(api):
    for version, ops in [("0.10", ["exp", "add"]), ("0.11", ["exp"])]:
        api.start_run(ops=ops)
        ScriptedWorker(api, versions={"jax": version}).drain()
    column = api.columns()["jax-cpu"]
    assert (column["versions"], column["outdated"]) == ({"jax": "0.11"}, 1)


def test_each_device_has_its_own_column(api):
    for device in ("One", "Other"):
        api.start_run()
        ScriptedWorker(api, device=device).drain()
    assert [target["device"] for target in api.read("/matrix")["targets"]] == ["One", "Other"]


def test_skipping_never_raises_the_score_and_the_control_has_none(api):
    worker = ScriptedWorker(api)
    api.start_run(["jax-cpu", "numpy"], ops=["exp", "add", "mul"])
    for status in ("pass", "unsupported", "fallback"):
        worker.deliver(worker.lease(), status=status)
    ScriptedWorker(api, "numpy", control=True).drain()
    columns = api.columns()
    assert list(columns) == ["numpy", "jax-cpu"]
    assert columns["jax-cpu"]["score"] == 1 / len(existing_cells())
    assert (columns["jax-cpu"]["coverage"], columns["jax-cpu"]["correctness"]) == (
        1 / len(existing_cells()),
        1,
    )
    assert columns["numpy"]["score"] is None
    failing, skipping = (scores({"pass": 3, other: 1}, 8) for other in ("fail", "unsupported"))
    assert (failing, skipping) == ((3 / 8, 1 / 2, 3 / 4), (3 / 8, 3 / 8, 1))


def test_the_matrix_is_paged_by_target(api):
    ScriptedWorker(api, "a", "b", "c")
    first = api.read("/matrix", limit=2)
    second = api.read(first["next"])
    assert [target["backend"] for target in first["targets"] + second["targets"]] == list("abc")
    assert second["next"] is None


def test_only_the_newest_result_of_a_cell_keeps_its_errors(api):
    worker = ScriptedWorker(api)
    ids = [api.start_run(), api.start_run(), api.start_run(profile="strict")]
    for lease in [worker.lease() for _ in ids][::-1]:
        worker.deliver(lease, errors=Errors(ulps={0: lease.run}, magnitude_of="input", bands=[]))
    kept = [api.results(run_id)[0]["errors"] for run_id in ids]
    assert [errors and errors["ulps"]["0"] for errors in kept] == [None, *ids[1:]]


def test_text_that_a_database_cannot_hold_is_replaced(api):
    with api.database.writing() as db:
        db.execute(targets.insert().values(backend="a\0b", device="\ud800"))
        assert db.execute(targets.select()).one()[1:] == ("a\ufffdb", "\ufffd")
