"""The schema. A change here needs a revision in migrations/, and a test says so."""

import re
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
)


class Moment(TypeDecorator[datetime]):
    """A time in UTC. SQLite keeps no zone, so none is stored on any database."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class FreeText(TypeDecorator[str]):
    """Text from outside. PostgreSQL takes no NUL, and neither database a lone surrogate."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and re.sub("[\0\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", value)


def now() -> datetime:
    return datetime.now(UTC)


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

cells = Table(
    "cells",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("op", FreeText, nullable=False),
    Column("dtype", FreeText, nullable=False),
    Column("check", String, nullable=False),
    UniqueConstraint("op", "dtype", "check"),
)

# A column of the matrix, which outlives upgrades of the software under it.
targets = Table(
    "targets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("backend", FreeText, nullable=False),
    Column("device", FreeText, nullable=False),
    UniqueConstraint("backend", "device"),
)

# A target with one set of versions and declarations: a whole `Target` record.
environments = Table(
    "environments",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("target_id", ForeignKey("targets.id"), nullable=False),
    Column("digest", String, nullable=False, unique=True),
    Column("record", JSON, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", FreeText, nullable=False),
    Column("role", String, nullable=False),
    Column("digest", String, nullable=False, unique=True),
    Column("created", Moment, nullable=False),
    Column("revoked", Moment),
)

# A browser that has logged in with a token.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", String, primary_key=True),
    Column("token_id", ForeignKey("tokens.id"), nullable=False),
    Column("expires", Moment, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", FreeText, nullable=False),
    Column("key", String, nullable=False, unique=True),
    Column("token_id", ForeignKey("tokens.id")),
    Column("jobs", Integer, nullable=False),
    Column("revision", FreeText, nullable=False),
    Column("hardware", JSON, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("unavailable", JSON, nullable=False),
    Column("registered", Moment, nullable=False),
    Column("last_seen", Moment, nullable=False),
    Column("stopped", Moment),
    sqlite_autoincrement=True,
)

offers = Table(
    "offers",
    metadata,
    Column("worker_id", ForeignKey("workers.id"), primary_key=True),
    Column("environment_id", ForeignKey("environments.id"), primary_key=True),
    Column("spec", FreeText, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("state", String, nullable=False, index=True),
    Column("priority", Integer, nullable=False),
    Column("depth", String, nullable=False),
    Column("profile", String),  # as asked for; what was used is in `run_columns`
    Column("seed", Integer, nullable=False),
    Column("revision", FreeText, nullable=False),
    Column("selection", JSON, nullable=False),
    Column("labels", JSON, nullable=False),
    Column("worker_labels", JSON, nullable=False),
    Column("rerun_of", Integer),  # no foreign key, as that run may be pruned
    Column("report_digest", String, unique=True),  # of an uploaded run's content
    Column(
        "as_of", Moment, nullable=False, index=True
    ),  # of its first lease, or its report's start
    Column("note", FreeText),
    Column("created", Moment, nullable=False),
    Column("started", Moment),
    Column("finished", Moment),
    sqlite_autoincrement=True,
)

# One target's part of a run. Its first lease ties it to one environment for good.
run_columns = Table(
    "run_columns",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False, index=True),
    Column("backend", FreeText, nullable=False),
    Column("target_id", ForeignKey("targets.id")),  # open while no worker has offered the backend
    Column("profile", String),
    Column("environment_id", ForeignKey("environments.id")),
    Column("spec", FreeText),
    Column("total", Integer, nullable=False),
    Column("completed", Integer, nullable=False),
    Column("counts", JSON, nullable=False),  # by status, so that listing runs reads no results
)

shards = Table(
    "shards",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("column_id", ForeignKey("run_columns.id"), nullable=False),
    Column("position", Integer, nullable=False),  # in the order of leasing
    Column("cell_ids", JSON, nullable=False),
    Column("piece", Integer),  # where the shard is only this much of its one cell
    Column("state", String, nullable=False),  # queued, leased, done or abandoned
    Column("attempt", Integer, nullable=False),
    Column("losses", Integer, nullable=False),  # attempts that ended without a clean handback
    Column("worker_id", Integer),  # of the newest attempt; its worker may be pruned
    Column("expires", Moment),
    Index(None, "column_id", "state", "position"),
    Index(None, "state", "expires"),
    sqlite_autoincrement=True,
)

# The results of such shards, until they make up a cell.
pieces = Table(
    "pieces",
    metadata,
    Column("column_id", ForeignKey("run_columns.id"), primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("piece", Integer, primary_key=True),
    Column("result", Text, nullable=False),  # JSON
)

results = Table(
    "results",
    metadata,
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("target_id", ForeignKey("targets.id"), primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("status", String, nullable=False),
    Column("cases", BigInteger, nullable=False),
    Column("elements", BigInteger, nullable=False),
    Column("worst_ulp", Double),
    Column("budget_used", Double),
    Column("kernel_seconds", Double),
    Column("detail", Text),  # JSON: the record's other fields but `errors`, and any NaN
    Column("failure_detail", LargeBinary),  # JSON in Zstandard: examples and lists of cases
    Index(None, "target_id", "cell_id", "run_id"),
    sqlite_with_rowid=False,
)

# The current verdict for each cell, so that the matrix costs the same at any history.
latest = Table(
    "latest",
    metadata,
    Column("profile", String, primary_key=True),
    Column("target_id", ForeignKey("targets.id"), primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False),
    Column("as_of", Moment, nullable=False),  # of the newest result
    Column("environment_id", ForeignKey("environments.id"), nullable=False),
    Column("status", String, nullable=False),
    Column("in_part", Boolean, nullable=False),  # it passes, but has unsupported cases
    Column("newer_run_id", Integer),  # of the newest result, while `run_id` is an older failure's
    Column("known", Boolean, nullable=False, server_default=false()),
    sqlite_with_rowid=False,
)

# For each failing result, those of its failing cases that no newer result has run.
open_failures = Table(
    "open_failures",
    metadata,
    Column("profile", String, primary_key=True),
    Column("target_id", ForeignKey("targets.id"), primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("run_id", ForeignKey("runs.id"), primary_key=True),
    Column("as_of", Moment, nullable=False),
    Column("case_ids", JSON, nullable=False),
)

# `CellResult.errors` outweighs the rest of a result, so only the newest is kept for each cell.
error_plots = Table(
    "error_plots",
    metadata,
    Column("target_id", ForeignKey("targets.id"), primary_key=True),
    Column("cell_id", ForeignKey("cells.id"), primary_key=True),
    Column("profile", String, primary_key=True),
    Column("run_id", ForeignKey("runs.id"), nullable=False),
    Column("as_of", Moment, nullable=False),
    Column("errors", LargeBinary, nullable=False),  # JSON in Zstandard
)


def _build_mark_columns() -> list[Column[Any]]:
    return [
        Column("profile", String, nullable=False),
        Column("target_id", ForeignKey("targets.id"), nullable=False),
        Column("cell_id", ForeignKey("cells.id"), nullable=False),
        Column("environment_id", ForeignKey("environments.id"), nullable=False),
        Column("depth", String, nullable=False),
        Column("status", String, nullable=False),
        Column("cause", FreeText, nullable=False),
        Column("reason", FreeText, nullable=False),
        Column("link", FreeText, nullable=False),
        Column("token_id", ForeignKey("tokens.id")),
        Column("created", Moment, nullable=False),
        Column("failure_kinds", Text, nullable=False, server_default="[]"),  # JSON
    ]


# A failure that someone has accepted, with the reason.
marks = Table(
    "marks",
    metadata,
    Column("id", Integer, primary_key=True),
    *_build_mark_columns(),
    UniqueConstraint("profile", "target_id", "cell_id"),
    sqlite_autoincrement=True,
)

# Marks that can be restored, under the ids that they had.
removed_marks = Table(
    "removed_marks",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    *_build_mark_columns(),
    Column("removed", Moment, nullable=False),
)
