"""Counts over time, for charts and for watching the stream."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, func, select

from orderwatch import fields
from orderwatch.arrays import Ints
from orderwatch.db import tables
from orderwatch.db.dialect import execute_many, insert_adding, listed
from orderwatch.db.tables import AnyRow
from orderwatch.times import QUARTER, SECOND
lazy from orderwatch.orders import Batch

_TALLIES, _FLAGS, _ORDERS = tables.tallies.c, tables.flags.c, tables.orders.c
_ADD_TALLY = insert_adding(tables.tallies, "orders", "failed", "late_seconds")


def tally(connection: Connection, batch: Batch, sign: int = 1, arrived_at: Ints | int = 0) -> None:
    """Add orders to the tallies, or with a `sign` of -1 take them off. New ones say when they arrived."""
    starts, places, counts = np.unique(batch.times // QUARTER, return_inverse=True, return_counts=True)
    failed = np.bincount(places[batch.failed], minlength=len(starts))
    columns = {"start": starts * QUARTER, "orders": sign * counts, "failed": sign * failed}
    delays = np.maximum(arrived_at - batch.times, 0) // SECOND
    columns["late_seconds"] = np.bincount(places, delays).astype(np.int64)
    execute_many(connection, _ADD_TALLY, {name: values.tolist() for name, values in columns.items()})


def tallies_between(connection: Connection, first: int, end: int) -> Ints:
    """Return three rows, of orders, failed ones and seconds late, with a column for each quarter."""
    query = select(tables.tallies).where(_TALLIES.start >= first, _TALLIES.start < end)
    starts, *counts = _columns(connection.execute(query).all(), 4)
    filled = np.zeros((3, (end - first) // QUARTER), np.int64)
    filled[:, (starts - first) // QUARTER] = counts
    return filled


def first_quarter(connection: Connection) -> int | None:
    """Return the start of the first quarter with orders."""
    return connection.scalar(
        select(_TALLIES.start).where(_TALLIES.orders > 0).order_by(_TALLIES.start).limit(1)
    )


def latest_times(connection: Connection, until: int, count: int) -> Ints:
    """Return when the last orders up to a moment were placed, the latest first."""
    query = select(_ORDERS.placed_at).where(_ORDERS.placed_at <= until).order_by(_ORDERS.placed_at.desc())
    return np.array(connection.scalars(query.limit(count)).all(), np.int64)


def daily_counts(connection: Connection, bounds: Sequence[int]) -> Ints:
    """Return four rows, of orders, flags, confirmed and dismissed, with a column between each two bounds."""
    value = listed(bounds).c.value
    span = select(value.label("first"), func.lead(value).over(order_by=value).label("end")).subquery().c
    placed = select(func.sum(_TALLIES.orders)).where(_TALLIES.start >= span.first, _TALLIES.start < span.end)
    flagged = select(func.count()).where(_FLAGS.placed_at >= span.first, _FLAGS.placed_at < span.end)
    kinds = (
        _FLAGS.open | _FLAGS.verdict.is_not(None),
        *(func.coalesce(_FLAGS.verdict, "") == v for v in fields.JUDGEMENTS),
    )
    counts = (func.coalesce(each.scalar_subquery(), 0) for each in (placed, *map(flagged.where, kinds)))
    return _columns(connection.execute(select(span.first, *counts).order_by(span.first)).all()[:-1], 5)[1:]


def latest_quarter(connection: Connection, until: int) -> int | None:
    """Return the start of the last quarter with orders, up to a moment."""
    query = select(_TALLIES.start).where(_TALLIES.start <= until, _TALLIES.orders > 0)
    return connection.scalar(query.order_by(_TALLIES.start.desc()).limit(1))


def flag_counts(connection: Connection, first: int, last: int) -> Sequence[AnyRow]:
    """Return the `count` of open or decided flags placed in a span, by `topic`, `verdict` and `open`."""
    groups = (_FLAGS.topic, _FLAGS.verdict, _FLAGS.open)
    query = select(*groups, func.count().label("count")).where(_FLAGS.placed_at.between(first, last))
    return [row for row in connection.execute(query.group_by(*groups)).all() if row.open or row.verdict]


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


def verdicts_by_model(connection: Connection, first_model: int) -> dict[tuple[int, str], int]:
    """Count the judged flags of each version from one on, by their verdict."""
    query = select(_FLAGS.model_id, _FLAGS.verdict, func.count()).group_by(_FLAGS.model_id, _FLAGS.verdict)
    query = query.where(_FLAGS.verdict.in_(fields.JUDGEMENTS), _FLAGS.model_id >= first_model, ~_FLAGS.audit)
    return {(model_id, verdict): count for model_id, verdict, count in connection.execute(query)}


def latest_scores(connection: Connection, count: int) -> list[float]:
    """Return the scores among the orders last stored."""
    scores = connection.scalars(select(_ORDERS.score).order_by(_ORDERS.pk.desc()).limit(count))
    return [score for score in scores.all() if score is not None]


def judged_chances(connection: Connection, count: int) -> list[tuple[float, bool]]:
    """Return the chance that the latest judged flags showed until then, and whether each was confirmed."""
    query = select(_FLAGS.chance, _FLAGS.verdict).where(
        _FLAGS.verdict.in_(fields.JUDGEMENTS), _FLAGS.chance >= 0
    )
    found = connection.execute(query.order_by(_FLAGS.id.desc()).limit(count))
    return [(chance, verdict == "confirmed") for chance, verdict in found]


def _columns(rows: Sequence[AnyRow], width: int) -> Ints:
    return np.array([tuple(row) for row in rows], np.int64).reshape(-1, width).T
