"""Take in what was read from any source. Storing comes before anything else is done with an order."""

import hashlib
import math
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import payments, sources
from orderwatch.fields import Role
from orderwatch.monitor import fresh
from orderwatch.monitor.context import Context
from orderwatch.monitor.forgotten import ERASED_ROW, naming_forgotten
from orderwatch.monitor.payments import payments_in, stripe_is_payments
from orderwatch.monitor.recipe import extra_columns
from orderwatch.monitor.retention import retained
from orderwatch.monitor.service_lock import chunk_size
from orderwatch.monitor.storing import store_orders
from orderwatch.orders import NO_ORDERS, Batch, Rejected
from orderwatch.sources.presets import platform_of
from orderwatch.sources.reader import Reading
from orderwatch.sources.roles import role_from_name
from orderwatch.times import MINUTE

# How long a source that has stopped in mid-delivery keeps its stored part from being scored.
_HOLD = 10 * MINUTE
_ROWS_A_COMMIT = 15_000


@contextmanager
def holding(context: Context, names: Sequence[str], kind: str = "file") -> Iterator[None]:
    """Keep some sources' orders from being scored, by any process, until all of them are stored."""
    with context.database.write() as connection:
        sources.hold_sources(connection, names, kind, context.clock() + _HOLD)
    try:
        yield
    finally:
        with context.database.write() as connection:
            interrupted = sources.abandoned_names(connection, context.clock() + 1)
            if finished := [name for name in names if name not in interrupted]:
                sources.hold_sources(connection, finished, kind, None)


class Intake:
    """One delivery from one source, and what it has changed so far. `digest` names a file's content."""

    def __init__(
        self, context: Context, name: str, kind: str, store: str = fields.DEFAULT_STORE, digest: str = ""
    ) -> None:
        self._context, self._name, self._kind, self._store, self._digest = context, name, kind, store, digest
        self._texts = Counter[str]()
        self.orders = self.payments = self.expired = 0
        # The rows of the orders that were new, and of those that changed one.
        self.new, self.edited = array("q"), array("q")
        self.rejected: list[Rejected] = []
        self.extras: dict[str, None] = {}

    def take(self, reading: Reading, **noted: Any) -> None:
        """Store a reading in short commits. Each also sets `noted` on the source, but for a `position`.

        That goes in with the last, so that it is never ahead of the orders.
        """
        database, batch = self._context.database, retained(self._context, reading.batch)
        expired = len(reading.batch) - len(batch)
        self.expired += expired
        if platform_of(reading.layout.preset) == "stripe" and stripe_is_payments(self._context):
            with database.write() as connection:
                self.payments += payments.save_payments(
                    connection, payments_in(reading, self._context.config.stripe)
                )
            batch = NO_ORDERS
        roles, chunks, clashes = (
            self._roles(reading, batch),
            _chunks(batch, chunk_size(self._context.config, len(batch) + len(batch.lines), _ROWS_A_COMMIT)),
            [],
        )
        described = {"layout": asdict(reading.layout), "platform": platform_of(reading.layout.preset)}
        for number, chunk in enumerate(chunks, 1):
            last = number == len(chunks)
            with database.write() if last else database.write_chunk() as connection:
                source, now = sources.source_named(connection, self._name, self._kind), self._context.clock()
                values = {name: value for name, value in noted.items() if last or name != "position"}
                if len(chunk):
                    changes = store_orders(connection, chunk, roles, source.id, now)
                    fresh.keep(self._context, changes, now)
                    clashes.append(changes.clashes)
                    self.orders += len(chunk) - len(changes.clashes)
                    for rows, changed in ((self.new, changes.new), (self.edited, changes.edited)):
                        rows.extend(changed.orders["row"].tolist() if len(changed) else ())
                    values |= described | _progress(source, chunk, changes.new, now)
                elif not source.layout:
                    values |= described
                if last:
                    # Every row of a file is accounted for. A platform's drafts are only counted.
                    kept = reading.skipped if self._kind in ("file", "upload") else []
                    self._reject(connection, source.id, [*reading.rejected(Batch.concat(clashes)), *kept])
                    values["skipped"] = source.skipped + len(reading.skipped) - len(kept) + expired
                held = {"held_until": now + _HOLD} if source.held_until else {}
                sources.update_source(connection, source.id, last_read_at=now, **values, **held)

    def note(self, rejected: Sequence[Rejected] = (), skipped: int = 0, **values: Any) -> None:
        """Record a delivery that had no orders: what was not understood, and anything about the source."""
        with self._context.database.write() as connection:
            source = sources.source_named(connection, self._name, self._kind)
            self._reject(connection, source.id, rejected)
            sources.update_source(
                connection,
                source.id,
                last_read_at=self._context.clock(),
                skipped=source.skipped + skipped,
                **values,
            )

    def _roles(self, reading: Reading, batch: Batch) -> dict[str, Role]:
        """Record any new columns, with the roles that a preset or their names settle."""
        names = extra_columns(batch)
        self.extras |= dict.fromkeys(names)
        settled = {
            name: role for name in names if (role := reading.layout.roles.get(name) or role_from_name(name))
        }
        roles = settled | self._context.roles()
        indexed = {name: roles.get(name) == "identity" for name in names}
        with self._context.database.read() as connection:
            known, unindexed = sources.column_roles(connection), sources.unindexed_columns(connection)
        if any(
            n not in known or (n in settled and not known[n]) or not (indexed[n] or n in unindexed)
            for n in names
        ):
            with self._context.database.write() as connection:
                sources.note_columns(connection, indexed)
                sources.decide_columns(connection, settled)
        return roles

    def _reject(self, connection: Connection, source_id: int, rejected: Sequence[Rejected]) -> None:
        """A row is known by its text, so it is not kept twice when its file is renamed or exported again."""
        rows, where = (
            [],
            {"source_id": source_id, "file_digest": self._digest, "rejected_at": self._context.clock()},
        )
        for each in rejected:
            self._texts[each.text] += 1
            key = f"{self._store}\n{self._texts[each.text]}\n{each.text}"
            rows.append(asdict(each) | where | {"fingerprint": hashlib.sha256(key.encode()).hexdigest()})
        named = naming_forgotten(connection, [f"{each.text}\n{each.others}" for each in rejected])
        sources.add_rejected(
            connection, [row | ERASED_ROW if gone else row for row, gone in zip(rows, named, strict=True)]
        )
        self.rejected += rejected


def _progress(source: Any, chunk: Batch, new: Batch, now: int) -> dict[str, Any]:
    filled = {
        name
        for frame in (chunk.orders, chunk.lines)
        for name in set(fields.MAPPABLE).intersection(frame.columns.tolist()).difference(source.fields)
        if frame[name].count()
    }
    values = {"fields": sorted(filled.union(source.fields)), "orders": source.orders + len(new)}
    if len(new):
        pause = max(source.longest_pause, now - (source.last_order_at or now))
        values |= {
            "first_order_at": source.first_order_at or now,
            "last_order_at": now,
            "longest_pause": pause,
        }
    if len(new) and (newest := int(new.times.max())) > (source.newest_at or 0):
        values |= {"newest_at": newest, "lag": max(0, now - newest)}
    return values


def _chunks(batch: Batch, size: int) -> list[Batch]:
    rows_before = np.arange(len(batch)) + batch.line_bounds[:-1]
    rows = max(len(batch) + len(batch.lines), 1)
    cuts = np.flatnonzero(np.diff(rows_before * math.ceil(rows / size) // rows)) + 1
    return (
        [batch.take(positions) for positions in np.split(np.arange(len(batch)), cuts)]
        if len(cuts)
        else [batch]
    )
