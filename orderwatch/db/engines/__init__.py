"""Connections to each kind of database.

Both give the same guarantees, so no query has to know which it runs on: a reader sees one state, and
writers take turns. That is what lets keys be given without gaps, and in the order of their commits.
"""

from pathlib import Path

from sqlalchemy import URL, Engine

from orderwatch.db.engines import postgresql, sqlite

# A SQLite file, or a PostgreSQL server's URL.
Location = Path | URL


def make_engine(location: Location, *, writing: bool) -> Engine:
    """Return an engine whose transactions either only read, or hold the write lock from their start."""
    if isinstance(location, Path):
        return sqlite.make_engine(location, writing=writing)
    return postgresql.make_engine(location, writing=writing)
