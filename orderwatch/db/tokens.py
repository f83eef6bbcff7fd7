"""The tokens that programs sign in with."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, select

from orderwatch.db import tables
from orderwatch.db.tables import AnyRow

_BY_HASH = select(tables.tokens).where(tables.tokens.c.hash == bindparam("hash"))


def token_with(connection: Connection, digest: str) -> AnyRow | None:
    """Return the token that has a hash."""
    return connection.execute(_BY_HASH, {"hash": digest}).first()


def find_tokens(connection: Connection, **values: Any) -> Sequence[AnyRow]:
    """Return the tokens with the given values, by name."""
    return connection.execute(select(tables.tokens).filter_by(**values).order_by(tables.tokens.c.name)).all()


def add_token(connection: Connection, **values: Any) -> None:
    """Store a new token."""
    connection.execute(tables.tokens.insert().values(values))


def remove_token(connection: Connection, name: str) -> bool:
    """Delete a token, and tell whether there was one."""
    return connection.execute(delete(tables.tokens).where(tables.tokens.c.name == name)).rowcount == 1
