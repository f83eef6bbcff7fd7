"""What is known about each source: its position, its rejected rows and its extra columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import among, insert_new
from orderwatch.db.tables import AnyRow
from orderwatch.fields import Role

_SOURCES, _REJECTED, _COLUMNS = tables.sources.c, tables.rejected.c, tables.extra_columns.c
_NAMED = select(tables.sources).where(_SOURCES.name == bindparam("name"))
_CHANGE = update(tables.sources).where(_SOURCES.id == bindparam("key"))
_ROLES = select(_COLUMNS.name, _COLUMNS.role).order_by(_COLUMNS.name)
_UNINDEXED = select(_COLUMNS.name).where(~_COLUMNS.indexed)


def all_sources(connection: Connection) -> Sequence[AnyRow]:
    """Return every source ever read, the latest first, each with its count of `rejected` rows."""
    rejected = select(func.count()).where(_REJECTED.source_id == _SOURCES.id).scalar_subquery()
    query = select(tables.sources, rejected.label("rejected")).where(_SOURCES.last_read_at.is_not(None))
    return connection.execute(query.order_by(_SOURCES.last_read_at.desc(), _SOURCES.id.desc())).all()


def stamps(connection: Connection) -> dict[str, str | None]:
    """Return each file's size and time as they were when it was last read to its end, and then released."""
    return dict(
        connection.execute(select(_SOURCES.name, _SOURCES.stamp).where(_SOURCES.held_until.is_(None))).all()
    )


def hold_sources(connection: Connection, names: Sequence[str], kind: str, until: int | None) -> None:
    """Keep the sources' orders from being scored until a moment, or release them with None."""
    connection.execute(insert_new(tables.sources), [{"name": name, "kind": kind} for name in names])
    connection.execute(update(tables.sources).where(among(_SOURCES.name, names)).values(held_until=until))


def held_sources(connection: Connection, now: int) -> list[int]:
    """Return the ids of the sources that are on their way in."""
    return list(connection.scalars(select(_SOURCES.id).where(_SOURCES.held_until > now)))


def abandoned_names(connection: Connection, since: int) -> list[str]:
    """Return the files that were left partly stored before a moment."""
    return list(
        connection.scalars(select(_SOURCES.name).where(_SOURCES.partly_stored, _SOURCES.last_read_at < since))
    )


def last_read(connection: Connection) -> int:
    """Return when any source was last read, or 0."""
    return connection.scalar(select(func.max(_SOURCES.last_read_at))) or 0


def first_delivery(connection: Connection) -> int | None:
    """Return when the very first order arrived."""
    return connection.scalar(select(func.min(_SOURCES.first_order_at)))


def regular_sources(connection: Connection, span: int, orders: int) -> Sequence[AnyRow]:
    """Return the sources that have brought at least some orders, over at least a span of time."""
    lasting = _SOURCES.last_order_at - _SOURCES.first_order_at >= span
    steady = 4 * _SOURCES.longest_pause <= _SOURCES.last_order_at - _SOURCES.first_order_at
    return connection.execute(select(tables.sources).where(lasting, steady, _SOURCES.orders >= orders)).all()


def find_source(connection: Connection, name: str) -> AnyRow | None:
    """Return a source's record."""
    return connection.execute(_NAMED, {"name": name}).first()


def source_with(connection: Connection, source_id: int) -> AnyRow:
    """Return a source's record by its id."""
    return connection.execute(select(tables.sources).where(_SOURCES.id == source_id)).one()


def source_named(connection: Connection, name: str, kind: str) -> AnyRow:
    """Return a source's record, making it if this is the first time."""
    if found := find_source(connection, name):
        return found
    return connection.execute(
        tables.sources.insert().values(name=name, kind=kind).returning(tables.sources)
    ).one()


def any_from(connection: Connection, platforms: Sequence[str]) -> bool:
    """Tell whether one of some platforms has delivered orders."""
    return bool(
        connection.scalar(select(func.count()).where(_SOURCES.platform.in_(platforms), _SOURCES.orders > 0))
    )


def update_source(connection: Connection, source_id: int, **values: Any) -> None:
    """Change a source's record."""
    connection.execute(_CHANGE, {"key": source_id, **values})


def add_rejected(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Keep rejected rows, but for those that are kept already."""
    if rows:
        connection.execute(insert_new(tables.rejected), rows)


def reopen_rejected(connection: Connection, source_id: int, file_digest: str, first_row: int) -> None:
    """Forget the rejections at the end of a file that has since grown, as those rows have been read again."""
    same_reading = (_REJECTED.source_id == source_id, _REJECTED.file_digest == file_digest)
    connection.execute(delete(tables.rejected).where(*same_reading, _REJECTED.row >= first_row))


def latest_rejected(
    connection: Connection, limit: int | None, source_id: int | None = None
) -> Sequence[AnyRow]:
    """Return rejected rows with their source's `name`, from the latest reading back."""
    query = select(tables.rejected, _SOURCES.name).join(tables.sources)
    query = query.where(_REJECTED.source_id == source_id) if source_id else query
    return connection.execute(query.order_by(_REJECTED.rejected_at.desc(), _REJECTED.id).limit(limit)).all()


def column_roles(connection: Connection) -> dict[str, Role | None]:
    """Return every extra column seen, with the role decided for it, if one is."""
    return dict(connection.execute(_ROLES).all())


def note_columns(connection: Connection, indexed: Mapping[str, bool]) -> None:
    """Record extra columns, and whether the orders being stored are indexed by each."""
    if indexed:
        connection.execute(
            insert_new(tables.extra_columns), [{"name": n, "indexed": i} for n, i in indexed.items()]
        )
        mark_indexed(connection, [name for name, is_indexed in indexed.items() if not is_indexed], False)


def decide_columns(connection: Connection, roles: Mapping[str, Role]) -> None:
    """Give roles to the columns that have none yet."""
    for name, role in roles.items():
        undecided = update(tables.extra_columns).where(_COLUMNS.name == name, _COLUMNS.role.is_(None))
        connection.execute(undecided.values(role=role))


def unindexed_columns(connection: Connection) -> set[str]:
    """Return the extra columns whose values are not all in the identity index."""
    return set(connection.scalars(_UNINDEXED))


def mark_indexed(connection: Connection, names: Iterable[str], indexed: bool) -> None:
    """Record whether all of some columns' values are in the identity index."""
    connection.execute(
        update(tables.extra_columns).where(among(_COLUMNS.name, names)).values(indexed=indexed)
    )
