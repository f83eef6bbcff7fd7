"""Counts over time, for charts and for watching the stream."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from sqlalchemy import Connection, bindparam, func, select

from orderwatch import fields
from orderwatch.arrays import Ints
from orderwatch.db import tables
from orderwatch.db.dialect import execute_many, insert_adding
from orderwatch.db.tables import AnyRow
from orderwatch.orders import Batch, payment_failed, text_column
from orderwatch.times import QUARTER

_TALLIES, _FLAGS, _ORDERS = tables.tallies.c, tables.flags.c, tables.orders.c


def tally(connection: Connection, batch: Batch, sign: int = 1) -> None:
    """Add orders to the tallies, or with a `sign` of -1 take them off."""
    starts, places, counts = np.unique(batch.times // QUARTER, return_inverse=True, return_counts=True)
    failed = np.bincount(places[payment_failed(text_column(batch.orders, "status"))], minlength=len(starts))
    columns = {"start": starts * QUARTER, "orders": sign * counts, "failed": sign * failed}
    statement = insert_adding(tables.tallies, "orders", "failed")
    execute_many(connection, statement, {name: values.tolist() for name, values in columns.items()})


def tallies_between(connection: Connection, first: int, last: int) -> Ints:
    """Return three rows: the starts of the quarters that had orders, their orders, and their failures."""
    query = select(tables.tallies).where(_TALLIES.start.between(first, last), _TALLIES.orders > 0)
    return _columns(connection.execute(query.order_by(_TALLIES.start)).all(), 3)


def latest_quarter(connection: Connection, until: int) -> int | None:
    """Return the start of the last quarter with orders, up to a moment."""
    query = select(_TALLIES.start).where(_TALLIES.start <= until, _TALLIES.orders > 0)
    return connection.scalar(query.order_by(_TALLIES.start.desc()).limit(1))


def flag_counts(connection: Connection, first: int, last: int) -> Sequence[AnyRow]:
    """Return the `count` of open or decided flags placed in a span, by `topic`, `verdict` and `open`."""
    groups = (_FLAGS.topic, _FLAGS.verdict, _FLAGS.open)
    query = select(*groups, func.count().label("count")).where(_FLAGS.placed_at.between(first, last))
    return [row for row in connection.execute(query.group_by(*groups)).all() if row.open or row.verdict]


def flags_between(connection: Connection, bounds: Sequence[int]) -> Ints:
    """Return three rows, of flags, confirmed and dismissed, with a column for each span between bounds."""
    counts = (
        func.count().filter(_FLAGS.open | _FLAGS.verdict.is_not(None)),
        *(func.count().filter(_FLAGS.verdict == verdict) for verdict in fields.JUDGEMENTS),
    )
    query = select(*counts).where(_FLAGS.placed_at >= bindparam("first"), _FLAGS.placed_at < bindparam("end"))
    spans = [{"first": first, "end": end} for first, end in pairwise(bounds)]
    return _columns([connection.execute(query, span).one() for span in spans], 3)


def backlog_ages(connection: Connection, moments: Sequence[int]) -> tuple[int | None, list[int]]:
    """Return when the oldest open flag was raised, and how many were raised before each of some moments."""
    counts = (func.count().filter(_FLAGS.raised_at < moment) for moment in moments)
    oldest, *older = connection.execute(select(func.min(_FLAGS.raised_at), *counts).where(_FLAGS.open)).one()
    return oldest, older


def confirmed_sums(connection: Connection, first: int, last: int) -> Sequence[AnyRow]:
    """Return the `total` of the confirmed flags placed in a span, for each `currency`."""
    total = func.sum(func.abs(_ORDERS.total)).label("total")
    query = select(_ORDERS.currency, total).join_from(tables.flags, tables.orders)
    query = query.where(_FLAGS.verdict == "confirmed", _FLAGS.placed_at.between(first, last))
    return connection.execute(query.group_by(_ORDERS.currency).order_by(func.count().desc())).all()


def latest_decided(connection: Connection, limit: int) -> Sequence[AnyRow]:
    """Return the `order_pk`, `incident_id` and `profile` of the latest flags of each judgement."""
    query = select(_FLAGS.order_pk, _FLAGS.incident_id, _ORDERS.profile).join(tables.orders)
    query = query.where(_ORDERS.profile.is_not(None)).order_by(_FLAGS.id.desc()).limit(limit)
    return [
        row for v in fields.JUDGEMENTS for row in connection.execute(query.where(_FLAGS.verdict == v)).all()
    ]


def _columns(rows: Sequence[AnyRow], width: int) -> Ints:
    return np.array([tuple(row) for row in rows], np.int64).reshape(-1, width).T
