"""Runs, shards, workers, tokens, results and the matrix."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_vocabulary()
    _create_fleet()
    _create_runs()
    _create_results()
    _create_marks()


def _create_vocabulary() -> None:
    op.create_table(
        "cells",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("op", sa.Text, nullable=False),
        sa.Column("dtype", sa.Text, nullable=False),
        sa.Column("check", sa.String, nullable=False),
        sa.UniqueConstraint("op", "dtype", "check"),
    )
    op.create_table(
        "targets",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("backend", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.UniqueConstraint("backend", "device"),
    )
    op.create_table(
        "environments",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("target_id", sa.Integer, sa.ForeignKey("targets.id"), nullable=False),
        sa.Column("digest", sa.String, nullable=False, unique=True),
        sa.Column("record", sa.JSON, nullable=False),
    )


def _create_fleet() -> None:
    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("digest", sa.String, nullable=False, unique=True),
        sa.Column("created", sa.DateTime, nullable=False),
        sa.Column("revoked", sa.DateTime),
    )
    op.create_table(
        "sessions",
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("token_id", sa.Integer, sa.ForeignKey("tokens.id"), nullable=False),
        sa.Column("expires", sa.DateTime, nullable=False),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("key", sa.String, nullable=False, unique=True),
        sa.Column("token_id", sa.Integer, sa.ForeignKey("tokens.id")),
        sa.Column("jobs", sa.Integer, nullable=False),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("hardware", sa.JSON, nullable=False),
        sa.Column("labels", sa.JSON, nullable=False),
        sa.Column("unavailable", sa.JSON, nullable=False),
        sa.Column("registered", sa.DateTime, nullable=False),
        sa.Column("last_seen", sa.DateTime, nullable=False),
        sa.Column("stopped", sa.DateTime),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "offers",
        sa.Column("worker_id", sa.Integer, sa.ForeignKey("workers.id"), primary_key=True),
        sa.Column("environment_id", sa.Integer, sa.ForeignKey("environments.id"), primary_key=True),
        sa.Column("spec", sa.Text, nullable=False),
    )


def _create_runs() -> None:
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("state", sa.String, nullable=False, index=True),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("depth", sa.String, nullable=False),
        sa.Column("profile", sa.String),
        sa.Column("seed", sa.Integer, nullable=False),
        sa.Column("revision", sa.Text, nullable=False),
        sa.Column("selection", sa.JSON, nullable=False),
        sa.Column("labels", sa.JSON, nullable=False),
        sa.Column("worker_labels", sa.JSON, nullable=False),
        sa.Column("rerun_of", sa.Integer),
        sa.Column("report_digest", sa.String, unique=True),
        sa.Column("as_of", sa.DateTime, nullable=False),
        sa.Column("note", sa.Text),
        sa.Column("created", sa.DateTime, nullable=False),
        sa.Column("started", sa.DateTime),
        sa.Column("finished", sa.DateTime),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "run_columns",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False, index=True),
        sa.Column("backend", sa.Text, nullable=False),
        sa.Column("target_id", sa.Integer, sa.ForeignKey("targets.id")),
        sa.Column("profile", sa.String),
        sa.Column("environment_id", sa.Integer, sa.ForeignKey("environments.id")),
        sa.Column("spec", sa.Text),
        sa.Column("total", sa.Integer, nullable=False),
        sa.Column("completed", sa.Integer, nullable=False),
        sa.Column("counts", sa.JSON, nullable=False),
    )
    op.create_table(
        "shards",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("column_id", sa.Integer, sa.ForeignKey("run_columns.id"), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("cell_ids", sa.JSON, nullable=False),
        sa.Column("piece", sa.Integer),
        sa.Column("state", sa.String, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("losses", sa.Integer, nullable=False),
        sa.Column("worker_id", sa.Integer),
        sa.Column("expires", sa.DateTime),
        sa.Index("ix_shards_column_id", "column_id", "state", "position"),
        sa.Index("ix_shards_state", "state", "expires"),
        sqlite_autoincrement=True,
    )


def _create_results() -> None:
    op.create_table(
        "pieces",
        sa.Column("column_id", sa.Integer, sa.ForeignKey("run_columns.id"), primary_key=True),
        sa.Column("cell_id", sa.Integer, sa.ForeignKey("cells.id"), primary_key=True),
        sa.Column("piece", sa.Integer, primary_key=True),
        sa.Column("result", sa.Text, nullable=False),
    )
    op.create_table(
        "results",
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("target_id", sa.Integer, sa.ForeignKey("targets.id"), primary_key=True),
        sa.Column("cell_id", sa.Integer, sa.ForeignKey("cells.id"), primary_key=True),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("cases", sa.BigInteger, nullable=False),
        sa.Column("elements", sa.BigInteger, nullable=False),
        sa.Column("worst_ulp", sa.Double),
        sa.Column("budget_used", sa.Double),
        sa.Column("kernel_seconds", sa.Double),
        sa.Column("detail", sa.Text),
        sa.Index("ix_results_target_id", "target_id", "cell_id", "run_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "latest",
        sa.Column("profile", sa.String, primary_key=True),
        sa.Column("target_id", sa.Integer, sa.ForeignKey("targets.id"), primary_key=True),
        sa.Column("cell_id", sa.Integer, sa.ForeignKey("cells.id"), primary_key=True),
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("as_of", sa.DateTime, nullable=False),
        sa.Column("environment_id", sa.Integer, sa.ForeignKey("environments.id"), nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("in_part", sa.Boolean, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "error_plots",
        sa.Column("target_id", sa.Integer, sa.ForeignKey("targets.id"), primary_key=True),
        sa.Column("cell_id", sa.Integer, sa.ForeignKey("cells.id"), primary_key=True),
        sa.Column("profile", sa.String, primary_key=True),
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("as_of", sa.DateTime, nullable=False),
        sa.Column("errors", sa.LargeBinary, nullable=False),
    )


def _create_marks() -> None:
    op.create_table(
        "marks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("profile", sa.String, nullable=False),
        sa.Column("target_id", sa.Integer, sa.ForeignKey("targets.id"), nullable=False),
        sa.Column("cell_id", sa.Integer, sa.ForeignKey("cells.id"), nullable=False),
        sa.Column("environment_id", sa.Integer, sa.ForeignKey("environments.id"), nullable=False),
        sa.Column("depth", sa.String, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("cause", sa.Text, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("link", sa.Text, nullable=False),
        sa.Column("token_id", sa.Integer, sa.ForeignKey("tokens.id")),
        sa.Column("created", sa.DateTime, nullable=False),
        sa.UniqueConstraint("profile", "target_id", "cell_id"),
        sqlite_autoincrement=True,
    )
