"""The trust and watch lists. An entry that is removed stays on record."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select, update

from orderwatch.db import tables
from orderwatch.db.tables import AnyRow

_ENTRIES = tables.list_entries.c
_KEPT = select(tables.list_entries).where(_ENTRIES.removed_at.is_(None)).order_by(_ENTRIES.id)


def kept_entries(connection: Connection) -> Sequence[AnyRow]:
    """Return the entries that nobody has removed, expired ones too, oldest first."""
    return connection.execute(_KEPT).all()


def add_entry(connection: Connection, **values: Any) -> None:
    """Store an entry."""
    connection.execute(tables.list_entries.insert().values(values))


def remove_entries(connection: Connection, reviewer: str, now: int, **matching: Any) -> None:
    """Remove the entries with some values."""
    chosen = update(tables.list_entries).filter_by(removed_at=None, **matching)
    connection.execute(chosen.values(removed_by=reviewer, removed_at=now))
