"""Store orders, and the files they come in. Storing comes before anything else is done with them."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orderwatch.db import orders, sources
from orderwatch.errors import InputError
from orderwatch.fields import Role
from orderwatch.monitor.config import Source
from orderwatch.monitor.context import Context
from orderwatch.monitor.recipe import extra_columns, read_options
from orderwatch.monitor.scan import FileReport
from orderwatch.orders import Batch, Rejected
from orderwatch.scoring.identities import identity_keys
from orderwatch.sources.columns import Layout
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.reader import Position, Reading, read_orders
from orderwatch.sources.roles import role_from_name
from orderwatch.times import MINUTE
from orderwatch.versions import Changes, reconcile, seen_before

# Orders and lines in one commit. Larger chunks are quicker, but a verdict may have to wait for one.
_CHUNK_ROWS = 25_000
# How long a file that has stopped coming in keeps its stored part from being scored.
_HOLD = 10 * MINUTE


@dataclass(frozen=True)
class Stored:
    """What reading one file changed. It is `complete` unless its end was left for later."""

    report: FileReport
    new: int
    edited: int
    complete: bool


def store_orders(
    connection: Connection, batch: Batch, roles: Mapping[str, Role], source_id: int | None, now: int
) -> Changes:
    """Store fingerprinted records in the caller's transaction, by the rules for versions."""
    known = orders.find_stored(connection, batch)
    stored = Batch.from_records([])
    if known:
        keys = zip(batch.orders["store"].tolist(), batch.orders["order_id"].tolist(), strict=True)
        matches = [known.get(key) for key in keys]
        unseen = [
            not (m and seen_before(seen, m[1])) for m, seen in zip(matches, batch.orders["seen"], strict=True)
        ]
        pks = {match[0] for match, is_unseen in zip(matches, unseen, strict=True) if match and is_unseen}
        batch, stored = (
            batch.take(np.flatnonzero(unseen)),
            orders.load_by_keys(connection, sorted(pks), "seen"),
        )

    changes = reconcile(stored, batch)
    new, edited = changes.new, changes.edited
    if len(new):
        pks_given = orders.insert_orders(connection, new, source_id, now)
        orders.index_identities(connection, identity_keys(new, roles), new.times, pks_given)
    if len(edited):
        old = stored.take(np.searchsorted(orders.keys_of(stored), orders.keys_of(edited)))
        orders.unindex_identities(connection, identity_keys(old, roles), old.times, orders.keys_of(old))
        orders.update_orders(connection, edited, source_id)
        orders.index_identities(
            connection, identity_keys(edited, roles), edited.times, orders.keys_of(edited)
        )
    return changes


@contextmanager
def holding(context: Context, paths: Sequence[Path]) -> Iterator[None]:
    """Keep some files' orders from being scored, by any process, until all of them are stored."""
    names = [source_name(path) for path in paths]
    with context.database.write() as connection:
        sources.hold_sources(connection, names, context.clock() + _HOLD)
    try:
        yield
    finally:
        with context.database.write() as connection:
            interrupted = sources.abandoned_paths(connection, context.clock() + 1)
            if finished := [name for name in names if name not in interrupted]:
                sources.hold_sources(connection, finished, None)


def import_paths(
    context: Context, paths: Sequence[Path], announce: Callable[[Stored], None]
) -> list[InputError]:
    """Store files from the top, and return why any could not be read. A source's settings apply."""
    errors = []
    with holding(context, paths):
        for path in paths:
            places = (path.resolve(), path.resolve().parent)
            source = next((each for each in context.config.sources if each.path.resolve() in places), None)
            try:
                announce(ingest_file(context, path, source))
            except InputError as error:
                errors.append(error)
    return errors


def ingest_file(
    context: Context, path: Path, source: Source | None = None, *, resume: bool = False, finished: bool = True
) -> Stored:
    """Store a file that is being held. With `resume`, one that has only grown is read from its last order.

    Unless it is `finished`, an order that its writer may still be in the middle of is left for later.
    """
    with context.database.read() as connection:
        record = sources.source_at(connection, source_name(path))
    previous = _position(record.position) if resume and record.position else None
    stamp = stamp_of(path)
    options = read_options(context.config, _card_key(context), source)
    reading = _read(context, path, options, previous, finished)
    batch, complete = reading.batch, not reading.unread_bytes
    if not complete and len(batch.lines):
        batch = batch.take(np.flatnonzero(batch.orders["row"] != reading.position.last_order_row))

    roles = _note_columns(context, batch)
    new, edited, clashes = 0, 0, []
    for chunk in _chunks(batch):
        with context.database.write_chunk() as connection:
            now = context.clock()
            changes = store_orders(connection, chunk, roles, record.id, now)
            sources.update_source(
                connection, record.id, partly_stored=True, last_read_at=now, held_until=now + _HOLD
            )
        new, edited = new + len(changes.new), edited + len(changes.edited)
        clashes.append(changes.clashes)

    clashing = Batch.concat(clashes)
    rejected = reading.all_rejected(clashing)
    with context.database.write() as connection:
        now = context.clock()
        if previous and reading.grown:
            sources.reopen_rejected(connection, record.id, previous.digest, previous.last_order_row)
        where = {"source_id": record.id, "file_digest": reading.position.digest, "rejected_at": now}
        sources.add_rejected(connection, [row | where for row in _rejected_rows(rejected, options.store)])
        progress = {"position": asdict(reading.position), "stamp": stamp if complete else None}
        sources.update_source(connection, record.id, partly_stored=False, last_read_at=now, **progress)
    report = FileReport(
        path, len(batch) - len(clashing), reading.position.layout, extra_columns(batch), rejected
    )
    return Stored(report, new, edited, complete)


def source_name(path: Path) -> str:
    """Return the name that a file's record is kept under."""
    return os.fsencode(path.resolve()).decode(errors="backslashreplace")


def stamp_of(path: Path) -> str | None:
    """Return something that changes whenever a file does, or None if it cannot be looked at."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read(
    context: Context, path: Path, options: ReadOptions, previous: Position | None, finished: bool
) -> Reading:
    """Read only the end of a grown file, unless that end turns out to depend on what is above it."""
    reading = read_orders(path, options, previous, finished=finished)
    if not (previous and reading.grown):
        return reading
    added = reading.batch.take(np.flatnonzero(reading.batch.orders["row"] > previous.last_order_row))
    with context.database.read() as connection:
        revisits = orders.find_stored(connection, added)
    # Made-up ids and rejected rows are both counted among identical rows, from the top.
    if revisits or reading.rejected or "order_id" not in previous.layout.mapping:
        return read_orders(path, options, previous.from_the_top(), finished=finished)
    return reading


def _note_columns(context: Context, batch: Batch) -> dict[str, Role]:
    names = extra_columns(batch)
    by_name = {name: role for name in names if (role := role_from_name(name))}
    roles = by_name | context.roles()
    with context.database.write() as connection:
        sources.note_columns(connection, {name: roles.get(name) == "identity" for name in names})
        sources.decide_columns(connection, by_name)
    return roles


def _chunks(batch: Batch) -> Iterator[Batch]:
    rows_before = np.arange(len(batch)) + batch.line_bounds[:-1]
    for positions in np.split(np.arange(len(batch)), np.flatnonzero(np.diff(rows_before // _CHUNK_ROWS)) + 1):
        if len(positions):
            yield batch.take(positions)


def _rejected_rows(rejected: Sequence[Rejected], store: str) -> Iterator[dict[str, Any]]:
    """A row is known by its text, so it is not kept twice when its file is renamed or exported again."""
    counts = Counter[str]()
    for each in rejected:
        counts[each.text] += 1
        fingerprint = hashlib.sha256(f"{store}\n{counts[each.text]}\n{each.text}".encode()).hexdigest()
        yield {"fingerprint": fingerprint, "row": each.row, "reason": each.reason, "text": each.text}


def _position(stored: dict[str, Any]) -> Position:
    return Position(**{**stored, "layout": Layout(**stored["layout"])})


def _card_key(context: Context) -> bytes:
    return os.environ.get("ORDERWATCH_CARD_KEY", "").encode() or context.secret("card numbers")
