"""What all tables share."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    MetaData,
    Row,
    text,
)

AnyRow = Row[*tuple[Any, ...]]

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)

# SQLite numbers rows by itself only for a key declared exactly INTEGER.
Key = BigInteger().with_variant(Integer, "sqlite")


def key_column() -> Column[int]:
    """Return a numbered primary key."""
    return Column("id", Key, primary_key=True)


def required(name: str, kind: Any, *more: Any, **options: Any) -> Column[Any]:
    """Return a column that cannot be null."""
    return Column(name, kind, *more, nullable=False, **options)


def partial_index(name: str, where: str, *columns: str) -> Index:
    """Return an index over only some rows."""
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))
