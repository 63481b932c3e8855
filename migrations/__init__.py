"""Alembic revisions. The service applies them when it opens a database."""
