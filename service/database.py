"""Connections and transactions. What differs between SQLite and PostgreSQL is kept here."""

import logging
import re
import shutil
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Self

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.engine.interfaces import DBAPIConnection
from sqlalchemy.exc import ArgumentError, DBAPIError

from opmatrix.opdb.names import UsageError
from opmatrix.service.errors import StorageFailure

BUSY_MILLISECONDS = 30_000
CONNECTIONS = 16  # for each process, so that six fit PostgreSQL's default of 100
MIGRATION_LOCK = 0x6F706D6174726978  # "opmatrix", as the number of an advisory lock
MIN_FREE_BYTES = 16 * 2**20  # on the disk of a SQLite database
WRITE_FAILURE_SECONDS = 30  # for which a failed write counts against the database's health

_SQLITE_STORAGE_ERRORS = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY)
_POSTGRESQL_STORAGE_ERRORS = ("53100", "25006")  # disk_full, read_only_sql_transaction

# Without these, libpq waits for ever on a host that has gone. The URL can override them.
_PATIENCE = {"connect_timeout": "5", "keepalives_idle": "30", "tcp_user_timeout": "60000"}
_NO_URL = "the database must be a file, or a URL like postgresql://USER@HOST/NAME or sqlite:///FILE"


class Database:
    """An open database at the current schema. Callers commit by leaving a `writing()` block."""

    def __init__(self, location: str | Path) -> None:
        url = _url(location)
        self.name = _without_secrets(url)
        self._one_writer: AbstractContextManager[object] = nullcontext()
        self._write_failure: tuple[float, str] | None = None  # its time and message
        if url.get_backend_name() == "sqlite":
            self.engine = self._snapshots = _engine(url)
            # SQLite's own wait polls with growing sleeps, and starves writers under load.
            self._one_writer = threading.Lock()
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            self.engine = _engine(url, pool_pre_ping=True)
            event.listen(self.engine, "connect", _configure_postgresql)
            self._snapshots = self.engine.execution_options(isolation_level="REPEATABLE READ")
        try:
            self._migrate()
        except UsageError:
            self.engine.dispose()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Every query in the block sees the same state."""
        with self._snapshots.connect() as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        callbacks: list[Callable[[], None]] = []
        try:
            with self._one_writer, self.engine.connect() as db:
                db.execution_options(writing=True, after_commit=callbacks)
                with db.begin():
                    yield db
        except DBAPIError as error:
            if not _is_storage_error(error.orig):
                raise
            reason = str(error.orig).partition("\n")[0]
            message = f"the database cannot be written ({reason})"
            self._write_failure = time.monotonic(), message
            raise StorageFailure(
                f"{message}, so nothing was changed; free space on its disk and try again"
            ) from error
        for callback in callbacks:
            callback()

    def get_recent_write_failure(self) -> str | None:
        """Small writes can still succeed on a full disk, so a success does not clear it."""
        failure = self._write_failure
        is_recent = failure and time.monotonic() - failure[0] < WRITE_FAILURE_SECONDS
        return failure[1] if failure and is_recent else None

    def check_health(self) -> None:
        """Raises if the database cannot be read, or has no space for writes."""
        if failure := self.get_recent_write_failure():
            raise StorageFailure(failure)
        if self.engine.dialect.name == "sqlite":
            free_bytes = shutil.disk_usage(Path(self.name).resolve().parent).free
            if free_bytes < MIN_FREE_BYTES:
                raise StorageFailure(f"the database's disk is full: {free_bytes:,} bytes are free")
        with self.reading() as db:
            db.execute(select(1))

    def _migrate(self) -> None:
        try:
            with self.writing() as db:
                if db.dialect.name == "postgresql":  # services may start at the same time
                    db.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
                command.upgrade(migration_config(db), "head")
        except DBAPIError as error:
            raise UsageError(f"cannot open the database {self.name}: {error.orig}") from None
        except CommandError as error:
            raise UsageError(
                f"the database {self.name} belongs to a newer opmatrix or to another program "
                f"({error}); upgrade opmatrix or name another database"
            ) from error


def log_after_commit(
    db: Connection, logger: logging.Logger, level: int, message: str, *arguments: object
) -> None:
    """Inside `Database.writing`. A transaction that is rolled back logs nothing."""
    callback = partial(logger.log, level, message, *arguments)
    db.get_execution_options()["after_commit"].append(callback)


def migration_config(db: Connection) -> Config:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(files("opmatrix.migrations")).replace("%", "%%"))
    return config


def upsert(db: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that takes an ON CONFLICT clause."""
    return upsert_on(db.dialect.name, table)


def upsert_on(dialect: str, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


def _is_storage_error(error: BaseException | None) -> bool:
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # of an extended result code
    sqlstate = getattr(error, "sqlstate", None)
    return primary_code in _SQLITE_STORAGE_ERRORS or sqlstate in _POSTGRESQL_STORAGE_ERRORS


def _engine(url: URL, **options: bool) -> Engine:
    try:
        # Parameters hold users' text and the digests of tokens, so errors leave them out.
        return create_engine(
            url, pool_size=CONNECTIONS, max_overflow=0, hide_parameters=True, **options
        )
    except ImportError as error:
        raise UsageError(
            'PostgreSQL needs psycopg; run `pip install ".[postgres]"` in opmatrix\'s checkout'
        ) from error
    except ArgumentError, ValueError:
        raise UsageError(f"cannot use the options in the URL of {_without_secrets(url)}") from None


def _without_secrets(url: URL) -> str:
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    return str(URL.create("postgresql", url.username, None, url.host, url.port, url.database))


def _url(location: str | Path) -> URL:
    if isinstance(location, str) and re.search(r"(^|\s)(host|dbname|password)\s*=", location):
        raise UsageError(_NO_URL)  # libpq's other notation, which would become a file's name
    if isinstance(location, Path) or "://" not in location:
        url = URL.create("sqlite", database=str(location))
    else:
        scheme, _, rest = location.strip().partition("://")
        try:
            url = make_url(f"{scheme.lower()}://{rest}")
        except ArgumentError, ValueError:
            raise UsageError(_NO_URL) from None  # the cause may quote a password
    if url.get_backend_name() in ("postgresql", "postgres"):
        if "@" in f"{url.host}{url.database}{url.query}":  # they hold the end of a password
            raise UsageError("the database's URL has a second @; write one in a password as %40")
        return url.set(drivername="postgresql+psycopg", query={**_PATIENCE, **url.query})
    if url.get_backend_name() != "sqlite":
        raise UsageError(f"the database must be SQLite or PostgreSQL, not {url.drivername!r}")
    if not url.database or url.database == ":memory:":
        raise UsageError("a SQLite database needs a file, as in sqlite:///opmatrix.db")
    path = Path(url.database).expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {path.parent}: {error.strerror}") from error
    return url.set(database=str(path))


def _configure_postgresql(connection: DBAPIConnection, _: object) -> None:
    # A service that freezes inside a transaction must not hold the others up for ever.
    connection.cursor().execute("SET idle_in_transaction_session_timeout = '5min'")
    connection.commit()


def _configure_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # leaves BEGIN to `_begin_sqlite`
    connection.execute(f"PRAGMA busy_timeout = {BUSY_MILLISECONDS}")
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_sqlite(db: Connection) -> None:
    # A reader that turns writer fails at once if another wrote meanwhile, so writers lock first.
    db.exec_driver_sql("BEGIN IMMEDIATE" if db.get_execution_options().get("writing") else "BEGIN")
