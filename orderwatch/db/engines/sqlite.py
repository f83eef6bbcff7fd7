"""SQLite, for one machine."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event

_WAIT_SECONDS = 30.0
# Opening a connection costs more than most requests do, and many requests may come at once.
_READERS_KEPT = 24
# Bulk work asks for the lock less often, so that it seldom takes a pause that a verdict is waiting for.
_RETRY_SECONDS, _BULK_RETRY_SECONDS = 0.001, 0.05
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",  # With NORMAL, a power cut can undo what was acknowledged.
    "foreign_keys = ON",
    "secure_delete = ON",  # What `forget` erases must not linger in the file's free space.
    "wal_autocheckpoint = 4000",  # In pages. One that keeps changing is then copied back less often.
    "journal_size_limit = 67108864",
)
# Caches are in kilobytes, for each connection. A reader's is emptied by every commit anyway.
_FOR_WRITING, _FOR_READING = (
    ("busy_timeout = 0", "cache_size = -16000"),
    ("query_only = ON", "cache_size = -4000"),
)


def make_engine(path: Path, *, writing: bool) -> Engine:
    """Return an engine on a file that only its owner can read."""
    if not path.exists():
        path.touch(mode=0o600)  # Its WAL files take the same permissions.
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"timeout": _WAIT_SECONDS, "isolation_level": None},
        pool_size=2 if writing else _READERS_KEPT,
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _PRAGMAS:
            _retrying(connection, f"PRAGMA {pragma}")
        for pragma in _FOR_WRITING if writing else _FOR_READING:
            connection.execute(f"PRAGMA {pragma}")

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


def empty_log(engine: Engine) -> bool:
    """Move the write-ahead log into the file and cut it to nothing. False if a reader is still using it."""
    with closing(engine.raw_connection()) as connection:
        deadline = time.monotonic() + _WAIT_SECONDS
        while connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            if time.monotonic() > deadline:
                return False
            time.sleep(_BULK_RETRY_SECONDS)
    return True


def copy_file(engine: Engine, target: Path) -> None:
    """Write one state of the database to an empty file, while others go on writing."""
    with closing(engine.raw_connection()) as connection:
        connection.cursor().execute("VACUUM INTO ?", [str(target)])


def archive_engine(path: Path) -> Engine:
    """Return an engine that reads a backup, which may be on a read-only disk."""
    has_log = path.with_name(f"{path.name}-wal").exists()
    uri = f"{path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
    return create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=NullPool)
