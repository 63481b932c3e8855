"""Failure kinds in marks, removed marks, open failures, and Zstandard for large values."""

import json
import zlib
from compression import zstd

import sqlalchemy as sa
from alembic import op

from opmatrix.opdb.reports.gist import fits, gist

revision = "0002"
down_revision = "0001"

_BATCH_SIZE = 2000
_CELL_KEY = ("profile", "target_id", "cell_id")


def upgrade() -> None:
    # Columns are only added. SQLite then rebuilds no table, so foreign keys can stay enforced.
    op.add_column("results", sa.Column("failure_detail", sa.LargeBinary))
    op.add_column("latest", sa.Column("newer_run_id", sa.Integer))
    op.add_column(
        "latest", sa.Column("known", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.add_column("marks", sa.Column("failure_kinds", sa.Text, nullable=False, server_default="[]"))
    op.create_index("ix_runs_as_of", "runs", ["as_of"])
    _create_tables()
    schema = sa.MetaData()
    schema.reflect(
        op.get_bind(), only=["error_plots", "latest", "marks", "open_failures", "results"]
    )
    _fill_failures(schema)
    _recompress_plots(schema.tables["error_plots"])


def _create_tables() -> None:
    op.create_table(
        "open_failures",
        sa.Column("profile", sa.String, primary_key=True),
        sa.Column("target_id", sa.Integer, sa.ForeignKey("targets.id"), primary_key=True),
        sa.Column("cell_id", sa.Integer, sa.ForeignKey("cells.id"), primary_key=True),
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("as_of", sa.DateTime, nullable=False),
        sa.Column("case_ids", sa.JSON, nullable=False),
    )
    op.create_table(
        "removed_marks",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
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
        sa.Column("failure_kinds", sa.Text, nullable=False, server_default="[]"),
        sa.Column("removed", sa.DateTime, nullable=False),
    )


def _fill_failures(schema: sa.MetaData) -> None:
    """Set `latest.known`, and open the one case that each failing result of 0.1.0 names."""
    db = op.get_bind()
    latest, results, marks = (schema.tables[name] for name in ("latest", "results", "marks"))
    same_result = (latest.c[name] == results.c[name] for name in ("run_id", "target_id", "cell_id"))
    same_cell = (latest.c[name] == marks.c[name] for name in _CELL_KEY)
    query = (
        sa.select(latest, results.c.detail, marks.c.cause.label("marked_cause"))
        .select_from(latest.join(results, sa.and_(*same_result)))
        .outerjoin(marks, sa.and_(*same_cell))
        .where(latest.c.status.in_(("fail", "crash", "timeout", "flaky")))
    )
    for row in db.execute(query).mappings().all():
        key, detail = {name: row[name] for name in _CELL_KEY}, json.loads(row["detail"] or "{}")
        if case_id := detail.get("case_id"):
            failure = {"run_id": row["run_id"], "as_of": row["as_of"], "case_ids": [case_id]}
            db.execute(schema.tables["open_failures"].insert(), key | failure)
        cause = row["marked_cause"]
        if detail.get("known") or (cause is not None and fits(detail.get("cause"), gist(cause))):
            db.execute(latest.update().filter_by(**key).values(known=True))


def _recompress_plots(plots: sa.Table) -> None:
    db, key = op.get_bind(), list(plots.primary_key)
    first_page = sa.select(*key, plots.c.errors).order_by(*key).limit(_BATCH_SIZE)
    statement = plots.update().where(*(x == sa.bindparam(f"key_{x.name}") for x in key))
    query = first_page
    while rows := db.execute(query).all():
        changes = [
            {f"key_{column.name}": value for column, value in zip(key, values, strict=True)}
            | {"errors": zstd.compress(zlib.decompress(errors))}
            for *values, errors in rows
        ]
        db.execute(statement, changes)
        query = first_page.where(sa.tuple_(*key) > tuple(rows[-1][:-1]))
