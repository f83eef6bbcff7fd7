"""Everything that is particular to SQLite."""

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Executable,
    Insert,
    Table,
    TableValuedAlias,
    create_engine,
    event,
    func,
    or_,
    select,
)
from sqlalchemy.dialects.sqlite import insert

_WAIT_SECONDS = 30.0
# Bulk work asks for the lock less often, so that it seldom takes a pause that a verdict is waiting for.
_RETRY_SECONDS, _BULK_RETRY_SECONDS = 0.001, 0.05
_FETCH_ROWS = 20_000
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # With NORMAL, a power cut can undo what was acknowledged.
    "foreign_keys = ON",
    "cache_size = -32000",
    "journal_size_limit = 67108864",
)


def make_engine(path: Path, *, writing: bool) -> Engine:
    """Return an engine whose transactions either only read, or hold the write lock from their start."""
    if not path.exists():
        path.touch(mode=0o600)  # Its WAL files take the same permissions.
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _WAIT_SECONDS, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            _retrying(connection, f"PRAGMA {pragma}")
        connection.execute("PRAGMA busy_timeout = 0" if writing else "PRAGMA query_only = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        pause = _BULK_RETRY_SECONDS if connection.get_execution_options().get("bulk") else _RETRY_SECONDS
        _retrying(connection.connection.driver_connection, "BEGIN IMMEDIATE" if writing else "BEGIN", pause)

    return engine


def _retrying(connection: Any, statement: str, pause: float = _RETRY_SECONDS) -> None:
    """SQLite's own wait backs off to 100 ms, and would miss the short pauses in bulk work."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            connection.execute(statement)
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(pause)


DRIVER_ERROR = sqlite3.Error


def listed(values: Iterable[int | str]) -> TableValuedAlias:
    """Return any number of values as a table with the one column `value`, bound as a single parameter."""
    return func.json_each(json.dumps(list(values))).table_valued("value")


def among(column: ColumnElement[Any], values: Iterable[int | str]) -> ColumnElement[bool]:
    """Return `column IN (values)`, with no limit on their number."""
    return column.in_(select(listed(values).c.value))


def contains_text(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """Return whether a column has some text in it, in any letter case. LIKE knows only ASCII's cases."""
    spellings = {text} if text.isascii() else {text, text.lower(), text.upper(), text.title()}
    return or_(*(column.contains(each, autoescape=True) for each in sorted(spellings)))


def insert_adding(table: Table, *counts: str) -> Insert:
    """Return an INSERT that, where the key is already there, adds to that row's counts."""
    statement = insert(table)
    sums = {name: table.c[name] + statement.excluded[name] for name in counts}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=sums)


def insert_new(table: Table) -> Insert:
    """Return an INSERT that passes over rows whose key is already there."""
    return insert(table).on_conflict_do_nothing()


def reserve_keys(connection: Connection, column: ColumnElement[int], count: int) -> range:
    """Return unused keys for rows that this transaction will insert."""
    first = (connection.scalar(select(func.max(column))) or 0) + 1
    return range(first, first + count)


def execute_many(connection: Connection, statement: Any, columns: Mapping[str, Sequence[Any]]) -> None:
    """Run a statement once for each row of some columns of plain Python values, straight on the driver."""
    compiled: Any = statement.compile(connection, column_keys=list(columns))
    if rows := list(zip(*(columns[name] for name in compiled.positiontup), strict=True)):
        connection.exec_driver_sql(str(compiled), rows)


def fetch_columns(connection: Connection, query: Executable) -> Iterator[dict[str, tuple[Any, ...]]]:
    """Yield a query's plain values, a chunk of rows at a time, as columns."""
    with connection.execute(query) as result:
        names = list(result.keys())
        while rows := result.cursor.fetchmany(_FETCH_ROWS):
            yield dict(zip(names, zip(*rows, strict=True), strict=True))
