"""`opmatrix token`: works on the database itself, so it needs no token and no running service."""

import argparse
import os
from pathlib import Path

from sqlalchemy import Connection

from opmatrix.cli import daemon
from opmatrix.opdb.names import UsageError, one_of
from opmatrix.service.database import Database
from opmatrix.service.tokens import (
    PREFIX,
    ROLES,
    Role,
    Token,
    create_token,
    list_tokens,
    revoke_token,
    token_holder,
)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    create = actions.add_parser("create", help="print a new token; it cannot be shown again")
    create.add_argument("name", metavar="NAME")
    create.add_argument(
        "--role",
        required=True,
        metavar="|".join(ROLES),
        help="a worker runs shards, a user starts and cancels runs, and an admin does both",
    )
    create.add_argument(
        "--file",
        type=Path,
        metavar="PATH",
        help="write the token there instead, unless the file already holds a working one",
    )
    listing = actions.add_parser("list", help="list names and roles")
    revoke = actions.add_parser("revoke", help="stop a token from working, at once")
    revoke.add_argument("name", metavar="NAME")
    for each in (parser, create, listing, revoke):
        daemon.add_database(each)


def main(options: argparse.Namespace) -> int:
    lines = []
    with Database(daemon.database_location(options)) as database, database.writing() as db:
        if options.action == "create":
            role = one_of("role", options.role, ROLES)
            if options.file:
                _provide(db, options.name, role, options.file.expanduser())
            else:
                lines = [create_token(db, options.name, role)]
        elif options.action == "revoke":
            revoke_token(db, options.name)
        else:
            lines = _table(list_tokens(db))
    for line in lines:  # only after the commit, so that a token that was printed works
        print(line)
    return 0


def _provide(db: Connection, name: str, role: Role, path: Path) -> None:
    """Safe to run at every start of a deployment. A failed write leaves no token behind."""
    try:
        kept = path.read_text("utf-8-sig", "replace").strip() if path.exists() else ""
        if holder := token_holder(db, kept):
            if (holder.name, holder.role) == (name.strip(), role):
                return
            raise UsageError(f"{path} holds the {holder.role} token {holder.name!r}")
        if kept and not kept.startswith(PREFIX):
            raise UsageError(f"{path} holds something other than a token; name another file")
        secret = create_token(db, name, role)
        path.unlink(missing_ok=True)  # or it would keep its old permissions
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            print(secret, file=file)
    except OSError as error:
        raise UsageError(f"cannot keep the token in {path}: {error.strerror}") from error


def _table(tokens: list[Token]) -> list[str]:
    width = max((len(token.name) for token in tokens), default=0)
    return [
        f"{token.name:{width}}  {token.role:6}  created {token.created:%Y-%m-%d %H:%M} UTC"
        + (f", revoked {token.revoked:%Y-%m-%d %H:%M} UTC" if token.revoked else "")
        for token in tokens
    ]
