"""A full disk is reported, and loses nothing."""

import logging
from contextlib import contextmanager
from functools import partial

import pytest
from sqlalchemy import event

from opmatrix.service import bodies, database
from support.service import ScriptedWorker

RAISE_DISK_FULL = """
CREATE FUNCTION raise_disk_full() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN RAISE disk_full USING MESSAGE = 'No space left on device'; END $$;
CREATE CONSTRAINT TRIGGER disk_full AFTER INSERT OR UPDATE ON shards
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION raise_disk_full()
"""


@contextmanager
def fill_disk(api):
    """SQLite may add no page. PostgreSQL raises its error at the commit."""
    engine = api.database.engine
    if engine.dialect.name == "postgresql":
        with engine.begin() as db:
            db.exec_driver_sql(RAISE_DISK_FULL)
        yield
        with engine.begin() as db:
            db.exec_driver_sql("DROP FUNCTION raise_disk_full CASCADE")
        return

    def limit_pages(connection, *_):
        connection.execute("VACUUM")  # free pages would still take rows
        connection.execute("PRAGMA max_page_count = 1")

    engine.dispose()
    event.listen(engine, "connect", limit_pages)
    yield
    event.remove(engine, "connect", limit_pages)
    engine.dispose()


def test_writes_are_refused_until_there_is_space(api, caplog, monkeypatch):
    monkeypatch.setattr(api.database, "_write_failure", None)  # other tests share this service
    worker, run_id = ScriptedWorker(api), api.start_run()
    deliver = partial(worker.deliver, worker.lease(), status="fail", cause="wrong " * 3000)
    caplog.set_level(logging.INFO, "opmatrix.service")
    caplog.clear()
    with fill_disk(api):
        refusals = [api.post("/runs", json={"backends": ["jax-cpu"], "ops": ["unary"]}), deliver()]
        health = api.page("/healthz")
        assert [(x["id"], x["completed"]) for x in api.read("/runs")["runs"]] == [(run_id, 0)]
    assert [response.status_code for response in (*refusals, health)] == [503] * 3
    assert all("free space on its disk" in response.json()["detail"] for response in refusals)
    assert "cannot be written" in caplog.text
    assert "is queued" not in caplog.text and "is done" not in caplog.text

    assert deliver().json() == {"stored": True}
    assert f"run {run_id} is done" in caplog.text
    monkeypatch.setattr(database, "WRITE_FAILURE_SECONDS", 0)
    assert api.page("/healthz").status_code == 200


def test_health_fails_before_any_write_does(any_api, monkeypatch):
    monkeypatch.setattr(database, "MIN_FREE_BYTES", 2**62)
    response = any_api.get(any_api.root + "/healthz")
    assert (response.status_code, "disk is full" in response.json()["detail"]) == (503, True)


@pytest.mark.parametrize(("method", "path"), [("POST", "/reports"), ("GET", "/runs/1/report.csv")])
def test_a_full_temporary_directory_is_named(any_api, monkeypatch, method, path):
    any_api.start_run()
    monkeypatch.setattr(bodies, "TemporaryFile", partial(open, "/dev/full", "r+b"))
    response = any_api.request(method, path, content=b"{}")
    assert response.status_code == 503
    assert "No space left on device" in response.json()["detail"]
