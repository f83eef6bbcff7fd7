"""Which orders wait for a score, and which earlier orders they are scored against."""

from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, and_, func, select, true

from orderwatch.db import tables
from orderwatch.db.dialect import among, listed
from orderwatch.times import HISTORY_AFTER, Span

_ORDERS, _IDENTITIES = tables.orders.c, tables.identities.c
PENDING = _ORDERS.scored_version < _ORDERS.version

# A batch may have this many other orders placed in among its own, and as many again for each of those.
_SPARE_ORDERS = 1000


def next_pending(
    connection: Connection,
    limit: int,
    held_sources: Sequence[int],
    only: Sequence[int] | None = None,
    taken: Sequence[Span] = (),
) -> list[tuple[int, int]]:
    """Return the key and time of the earliest waiting orders, outside `taken` spans or among `only`.

    They are cut short where they lie far apart, since every order in between is loaded as their history.
    """
    free = _ORDERS.source_id.is_(None) | _ORDERS.source_id.not_in(held_sources) if held_sources else true()
    chosen = free & outside(taken) if only is None else among(_ORDERS.pk, only)
    query = (
        select(_ORDERS.pk, _ORDERS.placed_at).where(PENDING, chosen).order_by(_ORDERS.placed_at).limit(limit)
    )
    pending = [(pk, placed_at) for pk, placed_at in connection.execute(query)]
    end = min((first for first, _ in taken if pending and first > pending[0][1]), default=None)
    pending = pending if end is None else [each for each in pending if each[1] < end]
    while len(pending) > 1 and more_than(
        connection, 2 * len(pending) + _SPARE_ORDERS, placed(pending[0][1], pending[-1][1])
    ):
        pending = pending[: len(pending) // 2]
    return pending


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
    return list(
        connection.scalars(
            select(_ORDERS.pk).where(placed(first, last)).order_by(_ORDERS.placed_at, _ORDERS.pk)
        )
    )


def keys_where(connection: Connection, where: ColumnElement[bool]) -> list[int]:
    """Return the keys of the orders that meet a condition."""
    return list(connection.scalars(select(_ORDERS.pk).where(where)))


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


def sharing_before(keys: Iterable[int], before: int, depth: int, since: int = 0) -> ColumnElement[bool]:
    """Return the condition for the latest `depth` orders under each identity, with any that tie in time."""
    wanted, inner = listed(keys), tables.identities.alias("earlier")
    start = (
        select(inner.c.placed_at)
        .where(inner.c.key == wanted.c.value, inner.c.placed_at.between(since, before - 1))
        .order_by(inner.c.placed_at.desc())
        .offset(depth - 1)
        .limit(1)
        .correlate(wanted)
        .scalar_subquery()
    )
    within = and_(_IDENTITIES.placed_at >= func.coalesce(start, since), _IDENTITIES.placed_at < before)
    joined = wanted.join(tables.identities, and_(_IDENTITIES.key == wanted.c.value, within))
    return _ORDERS.pk.in_(select(_IDENTITIES.order_pk).select_from(joined))


def sharing_around(connection: Connection, keys: Iterable[int], moment: int, depth: int) -> list[int]:
    """Return the keys of a few orders before and after a moment, under any of the identities."""
    found: set[int] = set()
    for key in keys:
        query = select(_IDENTITIES.order_pk).where(_IDENTITIES.key == key).limit(depth)
        found.update(
            connection.scalars(
                query.where(_IDENTITIES.placed_at <= moment).order_by(_IDENTITIES.placed_at.desc())
            )
        )
        found.update(
            connection.scalars(query.where(_IDENTITIES.placed_at > moment).order_by(_IDENTITIES.placed_at))
        )
    return sorted(found)
