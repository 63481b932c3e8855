"""Bearer tokens. Only a hash is stored, and a fast one is enough for 256 random bits."""

import hashlib
import secrets
from datetime import datetime, timedelta
from typing import Literal, get_args

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from opmatrix.opdb.names import LONGEST_NAME, UsageError, unknown
from opmatrix.opdb.records import Record
from opmatrix.service.errors import Forbidden, Unauthenticated
from opmatrix.service.tables import now, sessions, tokens

Role = Literal["worker", "user", "admin"]
ROLES: tuple[Role, ...] = get_args(Role)
PREFIX = "opm_"  # lets people and secret scanners tell what it is
SESSION_TERM = timedelta(days=30)

_ACTIVE = select(*tokens.c["id", "name", "role"]).where(tokens.c.revoked.is_(None))
_BY_SECRET = _ACTIVE.where(tokens.c.digest == bindparam("digest"))


class Caller(Record):
    """The token that a request acts with."""

    id: int
    name: str
    role: Role


class Token(Record):
    name: str
    role: Role
    created: datetime
    revoked: datetime | None


def create_token(db: Connection, name: str, role: Role) -> str:
    """The new secret, which cannot be shown again."""
    name = name.strip()
    if not (name.isprintable() and 0 < len(name) <= LONGEST_NAME):
        raise UsageError(f"a token's name is one line of 1 to {LONGEST_NAME} characters")
    if name in _active_names(db):
        raise UsageError(f"there is a token named {name!r}; revoke it or choose another name")
    secret = PREFIX + secrets.token_urlsafe(32)
    db.execute(insert(tokens).values(name=name, role=role, digest=digest(secret), created=now()))
    return secret


def list_tokens(db: Connection) -> list[Token]:
    rows = db.execute(select(tokens).order_by(tokens.c.id))
    return [Token.model_validate(row, from_attributes=True) for row in rows]


def revoke_token(db: Connection, name: str) -> None:
    name = name.strip()
    active = _active_names(db)
    if name not in active:
        raise unknown("token", name, active) if active else UsageError("no token is active")
    db.execute(update(tokens).filter_by(name=name, revoked=None).values(revoked=now()))


def token_holder(db: Connection, secret: str) -> Caller | None:
    token = db.execute(_BY_SECRET, {"digest": digest(secret)}).first()
    return Caller.model_validate(token._asdict()) if token else None


def authorize(caller: Caller | None, role: Role) -> Caller:
    """The caller, if it may act in this role. An admin may act in any."""
    if caller is None:
        raise Unauthenticated("the token is unknown or was revoked")
    if caller.role not in (role, "admin"):
        raise Forbidden(f"this needs a token with the role {role} or admin, not {caller.role}")
    return caller


def open_session(db: Connection, token_id: int) -> str:
    """A secret for a cookie, so that a browser never keeps the token itself."""
    secret = secrets.token_urlsafe(32)
    expires = now() + SESSION_TERM
    db.execute(insert(sessions).values(digest=digest(secret), token_id=token_id, expires=expires))
    return secret


def session_holder(db: Connection, secret: str) -> Caller | None:
    current = sessions.c.digest == digest(secret), sessions.c.expires > now()
    token = db.execute(_ACTIVE.join(sessions).where(*current)).first()
    return Caller.model_validate(token._asdict()) if token else None


def close_session(db: Connection, secret: str) -> None:
    db.execute(delete(sessions).filter_by(digest=digest(secret)))


def _active_names(db: Connection) -> list[str]:
    return list(db.scalars(select(tokens.c.name).filter_by(revoked=None)))


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
