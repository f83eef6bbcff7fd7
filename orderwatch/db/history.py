"""Which orders wait for a score, and which earlier orders they are scored against."""

from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, and_, select, true

from orderwatch.arrays import Ints
from orderwatch.db import tables
from orderwatch.db.dialect import among, fetch_numbers
from orderwatch.times import HISTORY_AFTER, Span

_ORDERS = tables.orders.c
PENDING = _ORDERS.scored_version < _ORDERS.version

# A batch may have this many other orders placed in among its own, and as many again for each of those.
_SPARE_ORDERS = 1000


def next_pending(
    connection: Connection,
    limit: int,
    held_sources: Sequence[int],
    only: Sequence[int] | None = None,
    taken: Sequence[Span] = (),
) -> tuple[Ints, Ints]:
    """Return the keys and times of the earliest waiting orders, outside `taken` spans or among `only`.

    They are cut short where they lie far apart, since every order in between is loaded as their history.
    """
    free = _ORDERS.source_id.is_(None) | _ORDERS.source_id.not_in(held_sources) if held_sources else true()
    chosen = PENDING & free & outside(taken) if only is None else pending_among(only)
    pks, times = keys_and_times(connection, chosen, limit)
    end = min((first for first, _ in taken if len(pks) and first > times[0]), default=None)
    count = len(pks) if end is None else int(times.searchsorted(end))
    while count > 1 and more_than(
        connection, 2 * count + _SPARE_ORDERS, placed(int(times[0]), int(times[count - 1]))
    ):
        count //= 2
    return pks[:count], times[:count]


def keys_and_times(connection: Connection, where: ColumnElement[bool], limit: int | None = None) -> Ints:
    """Return two rows, with the keys and the times of the earliest orders that meet a condition."""
    query = select(_ORDERS.pk, _ORDERS.placed_at).where(where).order_by(_ORDERS.placed_at)
    return fetch_numbers(connection, query.limit(limit))


def pending_among(pks: Iterable[int]) -> ColumnElement[bool]:
    """Return the condition for those of some orders that wait for a score. It does not scan the backlog."""
    return among(_ORDERS.pk, pks) & (_ORDERS.scored_version != _ORDERS.version)


def placed(first: int, last: int) -> ColumnElement[bool]:
    """Return the condition for orders placed in a span of time, ends included."""
    return _ORDERS.placed_at.between(first, last)


def placed_unindexed(first: int, last: int) -> ColumnElement[bool]:
    """Like `placed`, where another condition has the better index."""
    return (_ORDERS.placed_at + 0).between(first, last)


def keyed(after: int, count: int) -> ColumnElement[bool]:
    """Return the condition for the orders with the next `count` keys."""
    return _ORDERS.pk.between(after + 1, after + count)


def recent_among(pks: Iterable[int]) -> ColumnElement[bool]:
    """Return the condition for those of some orders that were not yet history when they arrived."""
    return among(_ORDERS.pk, pks) & (_ORDERS.received_at - _ORDERS.placed_at <= HISTORY_AFTER)


def outside(spans: Iterable[Span]) -> ColumnElement[bool]:
    """Return the condition for orders placed in none of some spans."""
    return and_(true(), *(~placed(*span) for span in spans))


def placed_from(first: int) -> ColumnElement[bool]:
    """Return the condition for orders placed at or after a moment."""
    return _ORDERS.placed_at >= first


def keys_placed(connection: Connection, first: int, last: int) -> list[int]:
    """Return the keys of the orders placed in a span of time, oldest first."""
    query = select(_ORDERS.pk).where(placed(first, last)).order_by(_ORDERS.placed_at, _ORDERS.pk)
    return fetch_numbers(connection, query)[0].tolist()


def keys_where(connection: Connection, where: ColumnElement[bool]) -> list[int]:
    """Return the keys of the orders that meet a condition."""
    return fetch_numbers(connection, select(_ORDERS.pk).where(where))[0].tolist()


def more_than(connection: Connection, count: int, where: ColumnElement[bool]) -> bool:
    """Tell whether more than `count` orders meet a condition, without counting past that."""
    return connection.scalar(select(_ORDERS.placed_at).where(where).offset(count).limit(1)) is not None


def start_of_latest(connection: Connection, count: int, where: ColumnElement[bool]) -> int:
    """Return when the latest `count` orders that meet a condition begin."""
    query = select(_ORDERS.placed_at).where(where).order_by(_ORDERS.placed_at.desc())
    return connection.scalar(query.offset(count - 1).limit(1)) or 0


def newest_time(connection: Connection, until: int = 2**62) -> int:
    """Return when the latest order up to a moment was placed, or 0."""
    return start_of_latest(connection, 1, _ORDERS.placed_at <= until)
