"""The people who may sign in."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select, update

from orderwatch.db import tables
from orderwatch.db.tables import AnyRow


def all_users(connection: Connection) -> Sequence[AnyRow]:
    """Return every user, by name."""
    return connection.execute(select(tables.users).order_by(tables.users.c.name)).all()


def find_user(connection: Connection, **values: Any) -> AnyRow | None:
    """Return the user with the given values."""
    return connection.execute(select(tables.users).filter_by(**values)).first()


def add_user(connection: Connection, **values: Any) -> None:
    """Store a new user."""
    connection.execute(tables.users.insert().values(values))


def update_user(connection: Connection, user_id: int, **values: Any) -> None:
    """Change a user."""
    connection.execute(update(tables.users).where(tables.users.c.id == user_id).values(values))
