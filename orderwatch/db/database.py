"""Open the database, bring its schema up to date, and hand out transactions."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, inspect, text
from sqlalchemy.exc import DBAPIError

from orderwatch.db import dialect
from orderwatch.errors import StorageError

# The newest migration. Knowing it here spares every start the import of Alembic.
REVISION = "0001"

_PAUSE_SECONDS = 0.01


class Database:
    """One shop's database."""

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        if not create and not path.exists():
            raise StorageError(
                f"There is no database at {path}. Start one with `orderwatch import FILE` or `orderwatch run "
                "FOLDER`, or go to the folder that has it."
            )
        try:
            self._reader = dialect.make_engine(path, writing=False)
            self._writer = dialect.make_engine(path, writing=True)
        except OSError as error:
            raise StorageError(f"The database {path} cannot be created: {error.strerror}.") from error
        self._migrate()

    def read(self) -> AbstractContextManager[Connection]:
        """Return a transaction that sees one state of the database and cannot change it."""
        return self._transaction(self._reader)

    def write(self) -> AbstractContextManager[Connection]:
        """Return a transaction that commits durably on leaving, or not at all."""
        return self._transaction(self._writer)

    @contextmanager
    def write_chunk(self) -> Iterator[Connection]:
        """Like `write`, for one step of bulk work: after a long one it pauses, to let a verdict through."""
        with self._transaction(self._writer.execution_options(bulk=True)) as connection:
            started = time.monotonic()
            yield connection
        time.sleep(_PAUSE_SECONDS * (time.monotonic() - started > 2 * _PAUSE_SECONDS))

    def close(self) -> None:
        """Close every connection."""
        self._reader.dispose()
        self._writer.dispose()

    @contextmanager
    def _transaction(self, engine: Engine) -> Iterator[Connection]:
        try:
            with engine.begin() as connection:
                yield connection
        except (DBAPIError, dialect.DRIVER_ERROR) as error:
            raise StorageError(
                f"The database {self.path} failed: {getattr(error, 'orig', error)}."
            ) from error

    def _migrate(self) -> None:
        with self.read() as connection:
            names = inspect(connection).get_table_names()
            if names and "alembic_version" not in names:
                raise StorageError(f"{self.path} is not an Orderwatch database. Point `database` elsewhere.")
            found = connection.scalar(text("SELECT version_num FROM alembic_version")) if names else ""
        if found > REVISION:
            raise StorageError(f"{self.path} was written by a newer Orderwatch. Upgrade to open it.")
        if found != REVISION:
            from alembic import command, config

            with self.write() as connection:
                settings = config.Config(attributes={"connection": connection})
                settings.set_main_option("script_location", "orderwatch.db:migrations")
                command.upgrade(settings, REVISION)
