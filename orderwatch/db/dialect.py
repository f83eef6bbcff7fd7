"""The few pieces of SQL that SQLite and PostgreSQL spell differently."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import (
    BinaryExpression,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Executable,
    FunctionElement,
    Insert,
    Select,
    Table,
    TableValuedAlias,
    Text,
    TypeDecorator,
    bindparam,
    func,
    or_,
    select,
)
from sqlalchemy.dialects.postgresql import insert  # SQLite has the same ON CONFLICT.
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.operators import custom_op

from orderwatch.arrays import Ints

_FETCH_ROWS, _MANY = 20_000, 1000
# Few sizes, so that the statements stay prepared. The largest keeps under SQLite's 32,766 parameters.
_ROWS_AT_ONCE = (500, 25, 1)


class _List(TypeDecorator[list[Any]]):
    """A list as one parameter: JSON for SQLite, and an array's text for PostgreSQL."""

    impl, cache_ok = Text, True

    def process_bind_param(self, value: Any, dialect: Any) -> str:
        if dialect.name == "sqlite":
            return json.dumps(value)
        return "{" + ",".join(map(_array_item, value)) + "}"


_LIST, _IN = _List(), custom_op[bool]("IN", precedence=5, is_comparison=True)


def _array_item(value: int | str) -> str:
    return (
        '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"' if isinstance(value, str) else str(value)
    )


class _Numbers(FunctionElement[Any]):
    name, inherit_cache, kind = "listed", True, "bigint"


class _Texts(_Numbers):
    inherit_cache, kind = True, "text"


@compiles(_Numbers)
def _json_rows(element: _Numbers, compiler: Any, **options: Any) -> str:
    return f"json_each({compiler.process(element.clauses, **options)})"


@compiles(_Numbers, "postgresql")
def _array_rows(element: _Numbers, compiler: Any, **options: Any) -> str:
    array = f"CAST({compiler.process(element.clauses, **options)} AS {element.kind}[])"
    return f"(SELECT unnest({array}) AS value)"


def listed(values: Iterable[int], name: str | None = None) -> TableValuedAlias:
    """Return any count of numbers as a table with the one column `value`, bound as a single parameter."""
    return _Numbers(bindparam(name, list(values), _LIST)).table_valued("value")


def among(column: ColumnElement[Any], values: Iterable[int | str]) -> ColumnElement[bool]:
    """Return `column IN (values)`, with no limit on their number."""
    given: list[Any] = list(values)
    is_text = isinstance(column.type, Text)
    if len(given) > _MANY and not is_text and given == list(range(given[0], given[0] + len(given))):
        return column.between(given[0], given[-1])  # Bulk work mostly has a run of keys.
    rows = (_Texts if is_text else _Numbers)(bindparam(None, given, _LIST))
    return BinaryExpression(column, _Values(rows), _IN, Boolean())


class _Values(FunctionElement[Any]):
    """A subquery that is quicker to build than a `select`."""

    name, inherit_cache = "values_of", True


@compiles(_Values)
def _subquery(element: _Values, compiler: Any, **options: Any) -> str:
    return f"(SELECT value FROM {compiler.process(element.clauses, **options)} AS listed)"


def contains_text(column: ColumnElement[str], text: str) -> ColumnElement[bool]:
    """Return whether a column has some text in it, in any letter case. SQLite knows only ASCII's cases."""
    spellings = {text} if text.isascii() else {text, text.lower(), text.upper(), text.title()}
    escaped = (each.replace("/", "//").replace("%", "/%").replace("_", "/_") for each in sorted(spellings))
    return or_(*(_AnyCase(column, f"%{each}%").as_comparison(1, 2) for each in escaped))


class _AnyCase(FunctionElement[bool]):
    name, inherit_cache = "any_case", True


@compiles(_AnyCase)
def _like(element: _AnyCase, compiler: Any, **options: Any) -> str:
    column, pattern = (compiler.process(each, **options) for each in element.clauses)
    return f"{column} {'LIKE' if compiler.dialect.name == 'sqlite' else 'ILIKE'} {pattern} ESCAPE '/'"


def insert_adding(table: Table, *counts: str) -> Insert:
    """Return an INSERT that, where the key is already there, adds to that row's counts."""
    statement = insert(table)
    sums = {name: table.c[name] + statement.excluded[name] for name in counts}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=sums)


def insert_over(table: Table, **values: Any) -> Insert:
    """Return an INSERT of one row that, where the key is already there, changes that row."""
    return insert(table).values(values).on_conflict_do_update(index_elements=table.primary_key, set_=values)


def insert_new(table: Table) -> Insert:
    """Return an INSERT that passes over rows whose key is already there."""
    return insert(table).on_conflict_do_nothing()


def execute_many(connection: Connection, statement: Any, columns: Mapping[str, Sequence[Any]]) -> None:
    """Run a statement once for each row of some columns of plain Python values, straight on the driver."""
    compiled = _compiled(statement, connection.dialect, *columns)
    names = compiled.positiontup or list(columns)
    if rows := list(zip(*(columns[name] for name in names), strict=True)):
        named = None if compiled.positional else [dict(zip(names, row, strict=True)) for row in rows]
        connection.exec_driver_sql(str(compiled), named or rows)


@lru_cache(maxsize=16)
def _compiled(statement: Any, dialect: Any, *names: str) -> Any:
    return statement.compile(dialect=dialect, column_keys=list(names))


def insert_many(
    connection: Connection, table: Table, columns: Mapping[str, Sequence[Any]], *, if_new: bool = False
) -> None:
    """Insert columns of plain Python values, by the database's quickest way."""
    if connection.dialect.name == "sqlite":
        verb = "INSERT OR IGNORE" if if_new else "INSERT"
        _over_values(connection, f"{verb} INTO {table.name} ({_names(connection, columns)}) {{}}", columns)
        return
    if if_new:
        execute_many(connection, insert_new(table), columns)
        return
    cursor: Any = connection.connection.cursor()
    with cursor, cursor.copy(f"COPY {table.name} ({_names(connection, columns)}) FROM STDIN") as copy:
        for row in zip(*columns.values(), strict=True):
            copy.write_row(row)


def update_many(connection: Connection, key: Column[int], columns: Mapping[str, Sequence[Any]]) -> None:
    """Change the rows that the first of some columns of plain Python values has the keys of."""
    table, (keys, *others) = key.table, columns
    if connection.dialect.name != "sqlite":
        execute_many(connection, table.update().where(key == bindparam(keys)), columns)
        return
    changes = ", ".join(f"{name} = column{at}" for at, name in enumerate(others, 2))
    _over_values(
        connection, f"UPDATE {table.name} SET {changes} FROM ({{}}) WHERE {key.name} = column1", columns
    )


def _names(connection: Connection, names: Iterable[str]) -> str:
    return ", ".join(map(connection.dialect.identifier_preparer.quote, names))


def _over_values(connection: Connection, statement: str, columns: Mapping[str, Sequence[Any]]) -> None:
    """Run a statement with VALUES in its gap. SQLite takes many rows in one half again as fast as singly."""
    width, done = len(columns), 0
    cells: list[Any] = [None] * width * len(next(iter(columns.values())))
    for at, values in enumerate(columns.values()):
        cells[at::width] = values
    for rows in _ROWS_AT_ONCE:
        size, values_sql = rows * width, "VALUES " + ",".join([f"({','.join('?' * width)})"] * rows)
        if starts := range(done, len(cells) - size + 1, size):
            groups = [tuple(cells[start : start + size]) for start in starts]
            connection.exec_driver_sql(statement.format(values_sql), groups)
            done = starts[-1] + size


def fetch_columns(connection: Connection, query: Executable) -> Iterator[dict[str, tuple[Any, ...]]]:
    """Yield a query's plain values, a chunk of rows at a time, as columns."""
    with connection.execute(query) as result:
        names = list(result.keys())
        while rows := result.cursor.fetchmany(_FETCH_ROWS):
            yield dict(zip(names, zip(*rows, strict=True), strict=True))


def fetch_numbers(connection: Connection, query: Select[*tuple[Any, ...]]) -> Ints:
    """Return a query's whole numbers as an array with a row for each column."""
    chunks = [np.array(list(chunk.values()), np.int64) for chunk in fetch_columns(connection, query)]
    return np.hstack([np.zeros((len(query.selected_columns), 0), np.int64), *chunks])


def resume_numbering(connection: Connection, table: Table) -> None:
    """After rows were copied in with their keys, let the table number new ones from there."""
    if connection.dialect.name != "sqlite" and (key := table.autoincrement_column) is not None:
        sequence = func.pg_get_serial_sequence(table.name, key.name)
        connection.execute(select(func.setval(sequence, func.max(key))))
