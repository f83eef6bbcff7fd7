"""Open the database, bring its schema up to date, and hand out transactions."""

import logging
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from tempfile import mkstemp

from sqlalchemy import Connection, Engine, MetaData, exc, inspect, text
lazy from alembic import command, config

from orderwatch.db import dialect, engines
from orderwatch.db.engines import Location, sqlite
from orderwatch.errors import StorageError

# The newest migration. Knowing it here spares every start the import of Alembic.
REVISION = "0001"
MIGRATIONS = "orderwatch.db:migrations"

_PAUSE_SECONDS = 0.01
_COPY_ROWS = 5000


class Database:
    """One shop's database. It is `shared` if it is on a server, where several services may use it."""

    def __init__(self, location: Location, *, archived: bool = False) -> None:
        """Connect, and look at nothing yet. An `archived` file is only read, and left exactly as it is."""
        self.location, self.shared = location, not isinstance(location, Path)
        self.name = str(location) if isinstance(location, Path) else str(location.set(query={}))
        if archived:
            self._reader = self._writer = sqlite.archive_engine(Path(self.name))
            return
        try:
            self._reader = engines.make_engine(location, writing=False)
            self._writer = engines.make_engine(location, writing=True)
        except OSError as error:
            raise StorageError(f"The database {self.name} cannot be created: {error.strerror}.") from error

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

    def version(self, connection: Connection) -> str:
        """Return the database's make and version."""
        number = ".".join(map(str, connection.dialect.server_version_info or ()))
        return f"{'PostgreSQL' if self.shared else 'SQLite'} {number}"

    def revision(self) -> str:
        """Return the schema's version, which is blank for an empty database. Refuses what is not ours."""
        with self.read() as connection:
            names = inspect(connection).get_table_names()
            if names and not {"alembic_version", "identities"}.issubset(names):
                raise StorageError(f"{self.name} is not an Orderwatch database. Point `database` elsewhere.")
            found = connection.scalar(text("SELECT version_num FROM alembic_version")) if names else ""
        if found > REVISION:
            raise StorageError(
                f"{self.name} was written by a newer Orderwatch. Upgrade to open it, or restore the backup "
                "that was made before its upgrade."
            )
        return found

    def back_up(self, path: Path) -> None:
        """Write one state of the database to a SQLite file, which appears only once it is whole."""
        handle, name = mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".partial")
        try:
            if self.shared:
                copy = Database(Path(name))
                try:
                    copy.fill_from(self)
                finally:
                    copy.close()
            else:
                with self._failures():
                    sqlite.copy_file(self._writer, Path(name))
            os.fsync(handle)
            Path(name).replace(path)
        finally:
            os.close(handle)
            Path(name).unlink(missing_ok=True)

    def fill_from(self, source: Database) -> None:
        """Copy everything from another database into this empty one, in its own version of the schema."""
        revision, theirs, ours = source.revision(), MetaData(), MetaData()
        with source.read() as reading, self.write() as writing:
            upgrade(writing, revision)
            theirs.reflect(reading)
            ours.reflect(writing)
            for table in (table for table in ours.sorted_tables if table.name != "alembic_version"):
                query = theirs.tables[table.name].select().order_by(*theirs.tables[table.name].primary_key)
                streamed = reading.execute(query, execution_options={"yield_per": _COPY_ROWS})
                for rows in streamed.mappings().partitions():
                    writing.execute(table.insert(), list(map(dict, rows)))
                dialect.resume_numbering(writing, table)

    def drop_old_copies(self) -> bool:
        """Clear SQLite's log of what has been erased, and tell whether that could be done."""
        with self._failures():
            return self.shared or sqlite.empty_log(self._writer)

    @contextmanager
    def _transaction(self, engine: Engine) -> Iterator[Connection]:
        with self._failures(), engine.begin() as connection:
            yield connection

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (
            exc.DBAPIError,
            exc.TimeoutError,
            sqlite3.Error,
            self._writer.dialect.loaded_dbapi.Error,
        ) as error:
            # Further lines may quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            raise StorageError(f"The database {self.name} failed: {cause}.") from error


def open_database(location: Location, backups: Path, *, create: bool = True) -> Database:
    """Return a database in the newest schema. An older one is first copied into the folder `backups`."""
    if not create and isinstance(location, Path) and not location.exists():
        raise StorageError(
            f"There is no database at {location}. Start one with `orderwatch import FILE` or `orderwatch run "
            "FOLDER`, or go to the folder that has it."
        )
    database = Database(location)
    try:
        if (found := database.revision()) != REVISION:
            if found:
                _back_up_before_upgrade(database, backups, found)
            with database.write() as connection:
                upgrade(connection, REVISION)
    except BaseException:
        database.close()
        raise
    return database


def upgrade(connection: Connection, revision: str) -> None:
    """Run the migrations up to a version, in the caller's transaction."""
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", MIGRATIONS)
    command.upgrade(settings, revision)


def _back_up_before_upgrade(database: Database, folder: Path, revision: str) -> None:
    path = folder / f"before-upgrade-{revision}-{time.strftime('%Y%m%d-%H%M%S')}.db"
    logging.getLogger("orderwatch").warning("Upgrading the database, after a backup to %s", path)
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        database.back_up(path)
    except OSError as error:
        raise StorageError(
            f"The database was not upgraded, as its backup cannot be written to {folder}: {error.strerror}."
        ) from error
