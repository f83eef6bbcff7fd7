"""Small things that jobs keep between runs, and the keys that deleted rows have used up."""

from functools import cache
from typing import Any

from sqlalchemy import Column, Connection, Executable, bindparam, delete, func, select

from orderwatch.db import tables
from orderwatch.db.dialect import insert_over
from orderwatch.db.tables import AnyRow

_MARKS = tables.marks.c
# Building a statement takes longer than running it, so those on every order's way are built once.
_FIND = select(_MARKS.at, _MARKS.state).where(_MARKS.name == bindparam("name"))


def find_mark(connection: Connection, name: str) -> AnyRow | None:
    """Return a mark's `at` and `state`."""
    return connection.execute(_FIND, {"name": name}).first()


def marks_named(connection: Connection, prefix: str) -> dict[str, int]:
    """Return the `at` of each mark whose name begins in a certain way, by the rest of its name."""
    found = connection.execute(select(_MARKS.name, _MARKS.at).where(_MARKS.name.startswith(prefix)))
    return {name.removeprefix(prefix): at for name, at in found}


def set_mark(connection: Connection, name: str, at: int, state: Any = None) -> None:
    """Store a mark."""
    connection.execute(insert_over(tables.marks, name=name, at=at, state=state))


def drop_mark(connection: Connection, name: str) -> None:
    """Delete a mark."""
    connection.execute(delete(tables.marks).where(_MARKS.name == name))


def last_key(connection: Connection, column: Column[int]) -> int:
    """Return the highest key that a table has given, even if its row has been deleted since."""
    return max(key or 0 for key in connection.execute(_last_keys(column)).one())


@cache
def _last_keys(column: Column[int]) -> Executable:
    retired = select(_MARKS.at).where(_MARKS.name == f"last of {column.table.name}").scalar_subquery()
    return select(func.max(column), retired)


def keep_last_key(connection: Connection, column: Column[int]) -> None:
    """Before deleting rows, see to it that their keys are never given again."""
    set_mark(connection, f"last of {column.table.name}", last_key(connection, column))


def reserve_keys(connection: Connection, column: Column[int], count: int) -> range:
    """Return unused keys for rows that this transaction will insert."""
    first = last_key(connection, column) + 1 if count else 1
    return range(first, first + count)
