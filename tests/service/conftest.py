"""A test that takes `api` or `location` runs on SQLite and on a real PostgreSQL.

One that is about no query takes `any_api`, and runs once.
"""

from contextlib import ExitStack
from functools import cache

import pytest

from opmatrix.service.tables import metadata
from support.postgres import Postgres
from support.service import running_service

RESTART_IDS = {
    "sqlite": "DELETE FROM sqlite_sequence",
    "postgresql": "SELECT setval(oid, 1, false) FROM pg_class WHERE relkind = 'S'",
}


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def new_location(request, tmp_path_factory):
    def location(kind):
        if kind == "sqlite":
            return str(tmp_path_factory.mktemp("database") / "service.db")
        return request.getfixturevalue("postgres").new_database()

    return location


@pytest.fixture(scope="session")
def services(request, new_location):
    """Starting a service costs more than most tests do, so they share one of each kind."""

    @cache
    def started(kind, **options):
        location, stack = new_location(kind), ExitStack()
        api = stack.enter_context(running_service(location, **options))
        request.addfinalizer(stack.close)
        api.location = location
        return api

    def emptied(kind, **options):
        api = started(kind, **options)
        api.cookies.clear()
        with api.database.writing() as db:
            for table in reversed(metadata.sorted_tables):
                db.execute(table.delete())
            db.exec_driver_sql(RESTART_IDS[kind])
        return api

    return emptied


@pytest.fixture(params=RESTART_IDS)
def kind(request):
    return request.param


@pytest.fixture
def location(kind, new_location):
    """An empty database."""
    return new_location(kind)


@pytest.fixture
def api(kind, services):
    """A service with no log-in and nothing stored."""
    return services(kind)


@pytest.fixture
def any_api(services):
    return services("sqlite")


@pytest.fixture
def twin(api, _twins):
    """A second service on the database of `api`."""
    return _twins(api.location)


@pytest.fixture(scope="session")
def _twins(services):
    with ExitStack() as stack:
        yield cache(lambda location: stack.enter_context(running_service(location)))
