"""What each release stored still opens whole, and what it offered is still there."""

import json
import shutil
from importlib.metadata import version

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, func, make_url, select

from opmatrix.cli.sources import read_report
from opmatrix.opdb.records import Report
from opmatrix.runners.expectations import read_entries, with_expectations
from opmatrix.service.database import Database, migration_config
from opmatrix.service.marks import mark_of
from opmatrix.service.open_failures import load_open_failures
from opmatrix.service.results import run_results
from opmatrix.service.tables import latest
from support.releases import FOLDER, RELEASES, TOKEN, as_far_as, case_digest, public_names
from support.service import Api, running_service

every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
# Each has an upgrade step in the changelog.
REMOVED_NAMES = {"opmatrix.InconclusiveWarning"}


def lines(path):
    return path.read_text().splitlines()


def test_this_version_is_recorded():
    assert FOLDER / version("opmatrix") in RELEASES, "run tests/data/freeze_release.py"


@every_release
def test_no_public_name_has_gone(release, any_api):
    today = public_names(any_api.read("/openapi.json"))
    assert set(lines(release / "public-names.txt")) - today <= REMOVED_NAMES


@every_release
def test_a_case_id_gives_the_same_call(release):
    recorded = dict(line.split()[::-1] for line in lines(release / "case-ids.txt"))
    assert {case_id: case_digest(case_id) for case_id in recorded} == recorded


@every_release
def test_a_report_opens_whole(release):
    written = json.loads((release / "report.json").read_text())
    opened = read_report(release / "report.json").model_dump(mode="json")
    assert as_far_as(written, opened) == written


@every_release
def test_expectations_excuse_the_same_failures(release):
    written = json.loads((release / "report.json").read_text())
    reasons = [result.pop("known") for result in written["results"]]
    entries = read_entries(str(release / "known.toml"))
    marked = with_expectations(Report.model_validate(written), entries)
    assert [result.known for result in marked.results] == reasons
    assert len(set(reasons) - {None}) == len(entries)


def copy_to_postgresql(file, location):
    """At the schema that the file has, which leaves the migrations for the service to apply."""
    sqlite = create_engine(f"sqlite:///{file}")
    postgresql = create_engine(make_url(location).set(drivername="postgresql+psycopg"))
    with sqlite.connect() as source, postgresql.begin() as db:
        (old := MetaData()).reflect(source)
        stamp = old.tables["alembic_version"]
        command.upgrade(migration_config(db), source.scalar(select(stamp)))
        for table in old.sorted_tables:
            if table is not stamp:
                db.execute(table.insert(), source.execute(select(table)).mappings().all())
    sqlite.dispose()
    postgresql.dispose()


def copy_database(release, kind, location):
    if kind == "sqlite":
        shutil.copy(release / "database.sqlite", location)
    else:
        copy_to_postgresql(release / "database.sqlite", location)


@every_release
def test_a_database_opens_whole(release, kind, location):
    copy_database(release, kind, location)
    with running_service(location, local=False) as api, Api(api.root, TOKEN) as user:
        for path, recorded in map(json.loads, lines(release / "answers.jsonl")):
            assert as_far_as(recorded, api.read(path)) == recorded, path
        column = api.columns()["sample"]
        assert column["statuses"]["neg"]["float16"]["values"] == "crash"
        page = api.page(f"/cells/{column['id']}/log1p/float16?check=values")
        assert "<svg" in page.raise_for_status().text  # its plots
        again = user.post("/reports", content=(release / "report.json").read_bytes())
        assert (again.status_code, again.json()["run_id"]) == (200, 1)


def test_the_newest_sample_has_rows_in_every_table():
    """A migration that works only on an empty table must fail here, and not at a user's."""
    engine = create_engine(f"sqlite:///{FOLDER / version('opmatrix') / 'database.sqlite'}")
    with engine.connect() as db:
        (schema := MetaData()).reflect(db)
        count = select(func.count())
        assert [k for k, x in schema.tables.items() if not db.scalar(count.select_from(x))] == []
    engine.dispose()


def test_the_failures_and_marks_of_0_1_0_are_migrated(kind, location):
    copy_database(FOLDER / "0.1.0", kind, location)
    with Database(location) as database, database.reading() as db:
        failures = load_open_failures(db, "standard", 1, range(1, 10))
        known = db.scalars(select(latest.c.cell_id).where(latest.c.known)).all()
        plots = [x.errors for x in run_results(db, 1, limit=10, errors=True)]
        mark = mark_of(db, "standard", 1, 8)
    recorded = read_report(FOLDER / "0.1.0" / "report.json").results
    recorded.sort(key=lambda result: (result.op, result.check))  # the order of the cell ids
    expected = {cell_id: [[x.case_id]] for cell_id, x in enumerate(recorded[:6], 1)}
    assert {key: [x.case_ids for x in own] for key, own in failures.items()} == expected
    assert set(known) == {cell_id for cell_id, x in enumerate(recorded, 1) if x.known} | {8}
    assert plots == [result.errors for result in recorded]
    assert (mark.cause, mark.failure_kinds) == ("SIGSEGV", ())
