"""Read the rows that have changed in the shop's own table or query, and miss none that commits late."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Connection,
    NullPool,
    column,
    create_engine,
    func,
    literal_column,
    make_url,
    select,
    table,
    text,
)
from sqlalchemy.exc import SQLAlchemyError

from orderwatch.errors import SourceError, suggestion
from orderwatch.sources.mapping import guess_mapping

# Each poll reads this many of the latest rows again.
OVERLAP_ROWS = 1000

_READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = ON",
    **dict.fromkeys(("mysql", "mariadb"), "START TRANSACTION READ ONLY"),
}
_TYPES: dict[str, Any] = {
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "int": int,
    "float": float,
    "Decimal": Decimal,
}


@dataclass(frozen=True)
class Query:
    """Where the rows are. `changed` is a column that is higher for rows written later, or None to guess."""

    url: str
    password: str | None
    table: str | None
    query: str | None
    changed: str | None
    columns: Mapping[str, str]


@contextmanager
def changed_rows(
    source: Query, cursor: dict[str, Any]
) -> Iterator[tuple[Iterator[dict[str, Any]], dict[str, Any]]]:
    """Yield the rows from a cursor's mark on, and the cursor to keep once they are stored.

    Ids and times are drawn before a commit, so a row can appear under a mark that has been passed. Hence
    the mark stays some rows back. On PostgreSQL it also waits for the transactions that were open when it
    was chosen. And if there are ever more rows under it than there were, everything is read again.
    """
    with _connected(source) as connection:
        rows = _selectable(source)
        everything: Any = select(literal_column("*")).select_from(rows)
        changed: Any = column(_changed_column(source, list(connection.execute(everything.limit(0)).keys())))

        def count_under(mark: Any) -> int:
            return (
                connection.scalar(
                    select(func.count()).select_from(rows).where(changed.is_(None) | (changed < mark))
                )
                or 0
            )

        latest = select(changed).select_from(rows).where(changed.is_not(None)).order_by(changed.desc())
        candidate = _packed(connection.scalar(latest.offset(OVERLAP_ROWS).limit(1)))
        oldest_open, next_transaction = _transactions(connection)
        mark = cursor.get("mark")
        waiting: list[Any] = [
            each for each in (cursor.get("waiting"), [candidate, next_transaction]) if each and each[0]
        ]
        settled = [each[0] for each in waiting if each[1] <= oldest_open]
        following: dict[str, Any] = {"mark": settled[-1] if settled else mark}
        following["waiting"] = next((each for each in waiting if each[1] > oldest_open), None)
        # Counted before the rows are read, so that whatever is counted is also read.
        following["under"] = count_under(_unpacked(following["mark"])) if following["mark"] else 0
        if (
            mark
            and (following["under"] if following["mark"] == mark else count_under(_unpacked(mark)))
            <= cursor["under"]
        ):
            everything = everything.where(changed >= _unpacked(mark))
        result = connection.execute(everything.order_by(changed), execution_options={"yield_per": 10_000})
        yield map(dict, result.mappings()), following


@contextmanager
def _connected(source: Query) -> Iterator[Connection]:
    try:
        url = make_url(source.url)
        url = (
            url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url
        )
        backend = url.get_backend_name()
        if backend not in _READ_ONLY:
            raise SourceError(f"cannot be opened read-only. Use one of: {', '.join(_READ_ONLY)}.")
        if backend == "sqlite" and not Path(url.database or "").is_file():
            raise SourceError(f"there is no file {url.database}.")
        waits = {} if backend == "sqlite" else {"connect_timeout": 15}
        engine = create_engine(
            url.set(password=source.password), poolclass=NullPool, hide_parameters=True, connect_args=waits
        )
        with engine.connect() as connection:
            connection.exec_driver_sql(_READ_ONLY[backend])
            yield connection
    except ImportError as error:
        raise SourceError(
            f"needs its driver: {error}. For PostgreSQL, install Orderwatch with the extra `postgres`."
        ) from error
    except SQLAlchemyError as error:
        raise SourceError(str(getattr(error, "orig", error)).strip().splitlines()[0]) from error


def _selectable(source: Query) -> Any:
    if source.table:
        schema, _, name = source.table.rpartition(".")
        return table(name, schema=schema or None)
    return (
        text((source.query or "").strip().rstrip(";").replace(":", r"\:") + "\n").columns().subquery("orders")
    )


def _changed_column(source: Query, names: list[str]) -> str:
    mapping = guess_mapping(names, source.columns)
    name = source.changed or mapping.get("updated_at") or mapping.get("placed_at") or ""
    if name not in names:
        raise SourceError(
            f"has no column {name!r} to tell changed rows by. Set `changed`. {suggestion(name, names)}"
        )
    return name


def _transactions(connection: Connection) -> tuple[int, int]:
    """Return the oldest transaction still open, and the next to start, where the database tells."""
    if connection.dialect.name != "postgresql":
        return 0, 0
    snapshot = func.txid_current_snapshot()
    oldest, following = connection.execute(
        select(func.txid_snapshot_xmin(snapshot), func.txid_snapshot_xmax(snapshot))
    ).one()
    # A snapshot ends at the last commit, and open transactions may lie beyond it. Their ids are 32 bits.
    open_ids = connection.scalars(text("SELECT backend_xid::text::bigint FROM pg_stat_activity"))
    beyond = [(xid - following) % 2**32 + 1 for xid in open_ids if xid is not None]
    return oldest, following + max((distance for distance in beyond if distance < 2**31), default=0)


def _packed(value: Any) -> list[str] | None:
    return None if value is None else [type(value).__name__, str(value)]


def _unpacked(packed: list[str]) -> Any:
    return _TYPES.get(packed[0], str)(packed[1])
