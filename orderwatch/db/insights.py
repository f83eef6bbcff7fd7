"""What segments, patterns, themes and the map are made from, and each flag's pattern."""

from collections.abc import Iterable, Mapping, Sequence

from sqlalchemy import ColumnElement, Connection, Select, delete, func, select

from orderwatch.db import tables
from orderwatch.db.dialect import among, insert_many
from orderwatch.db.tables import AnyRow

_FLAGS, _ORDERS, _PATTERNS = tables.flags.c, tables.orders.c, tables.patterns.c
_VERDICTS, _EVENTS = tables.verdicts.c, tables.events.c
# Random checks were not flagged for anything.
_RAISED = (_FLAGS.open | _FLAGS.verdict.is_not(None)) & ~_FLAGS.audit
_NOTES_AMONG_ORDERS = 100_000


def flag_verdicts(connection: Connection, since: int) -> dict[int, str | None]:
    """Return the verdict, if any, on each flagged order placed from a moment on."""
    query = select(_FLAGS.order_pk, _FLAGS.verdict).where(_RAISED, _FLAGS.placed_at >= since)
    return dict(connection.execute(query).all())


def latest_flags(connection: Connection, since: int, limit: int) -> Sequence[AnyRow]:
    """Return the latest flags placed from a moment on, with their reasons and their orders' profiles."""
    query = select(_FLAGS.order_pk, _FLAGS.incident_id, _FLAGS.reasons, _FLAGS.learned, _ORDERS.profile)
    query = query.join(tables.orders).where(_RAISED, _FLAGS.placed_at >= since, _ORDERS.profile.is_not(None))
    return connection.execute(query.order_by(_FLAGS.placed_at.desc(), _FLAGS.id).limit(limit)).all()


def latest_profiles(connection: Connection, until: int, limit: int) -> dict[int, bytes]:
    """Return the profiles of the last scored orders placed up to a moment."""
    query = select(_ORDERS.pk, _ORDERS.profile).where(
        _ORDERS.placed_at <= until, _ORDERS.profile.is_not(None)
    )
    return dict(connection.execute(query.order_by(_ORDERS.placed_at.desc()).limit(limit)).all())


def map_labels(connection: Connection, pks: Iterable[int]) -> Sequence[AnyRow]:
    """Return the `pk`, `name`, `total` and `currency` of some orders, and any flag's `topic`."""
    name = func.coalesce(_ORDERS.order_name, _ORDERS.order_id).label("name")
    query = select(_ORDERS.pk, name, _ORDERS.total, _ORDERS.currency, _FLAGS.topic)
    query = query.outerjoin(
        tables.flags, (_FLAGS.order_pk == _ORDERS.pk) & _FLAGS.withdrawn_at.is_(None) & ~_FLAGS.audit
    )
    return connection.execute(query.where(among(_ORDERS.pk, pks))).all()


def replace_patterns(connection: Connection, names: Mapping[int, str]) -> None:
    """Make these the orders' patterns."""
    connection.execute(delete(tables.patterns))
    insert_many(connection, tables.patterns, {"order_pk": list(names), "name": list(names.values())})


def pattern_counts(connection: Connection) -> Sequence[AnyRow]:
    """Return each pattern's `flags`, the largest first, and how many are in each state."""
    counts = {
        "flags": func.count(),
        "open": func.count().filter(_FLAGS.open),
        "confirmed": func.count().filter(_FLAGS.verdict == "confirmed"),
        "dismissed": func.count().filter(_FLAGS.verdict == "dismissed"),
    }
    query = select(_PATTERNS.name, *(count.label(name) for name, count in counts.items()))
    query = query.join_from(tables.patterns, tables.flags, _FLAGS.order_pk == _PATTERNS.order_pk)
    query = query.where(_RAISED).group_by(_PATTERNS.name)
    return connection.execute(query.order_by(func.count().desc(), _PATTERNS.name)).all()


def pattern_examples(connection: Connection) -> dict[str, int]:
    """Return the order of each pattern's highest flag."""
    place = func.row_number().over(partition_by=_PATTERNS.name, order_by=_FLAGS.priority.desc())
    ranked = select(tables.patterns, place.label("place"))
    ranked = ranked.join(tables.flags, _FLAGS.order_pk == _PATTERNS.order_pk).where(_RAISED)
    found = ranked.subquery().c
    return dict(connection.execute(select(found.name, found.order_pk).where(found.place == 1)).all())


def in_pattern(pk: ColumnElement[int], name: str) -> ColumnElement[bool]:
    """Return the condition for orders in a pattern."""
    return pk.in_(select(_PATTERNS.order_pk).where(_PATTERNS.name == name))


def order_notes(connection: Connection, last_pk: int, limit: int) -> list[tuple[int, str]]:
    """Return the latest notes on orders, each after its order's key."""
    query = select(_ORDERS.pk, _ORDERS.note).where(_ORDERS.pk > last_pk - _NOTES_AMONG_ORDERS)
    query = query.where(_ORDERS.note.is_not(None)).order_by(_ORDERS.pk.desc())
    return [(pk, note) for pk, note in connection.execute(query.limit(limit))]


def reviewer_notes(connection: Connection, limit: int) -> list[tuple[int, str]]:
    """Return the latest notes that reviewers wrote, each after an order's key. One on many orders is one."""
    same_order = (_VERDICTS.order_id == _ORDERS.order_id) & (_VERDICTS.store == _ORDERS.store)
    given: Select[int, str] = select(func.max(_ORDERS.pk), _VERDICTS.note).join_from(
        tables.verdicts, tables.orders, same_order
    )
    given = given.where(_VERDICTS.note != "").group_by(_VERDICTS.given_at, _VERDICTS.note)
    noted: Select[int, str] = select(func.max(_EVENTS.order_pk), _EVENTS.note).where(_EVENTS.note != "")
    noted = noted.group_by(_EVENTS.happened_at, _EVENTS.note)
    queries = (given.order_by(_VERDICTS.given_at.desc()), noted.order_by(_EVENTS.happened_at.desc()))
    return [(pk, note) for query in queries for pk, note in connection.execute(query.limit(limit // 2))]


def latest_event_id(connection: Connection) -> int:
    """Return the id of the last thing that a reviewer did, other than give a verdict."""
    return connection.scalar(select(func.max(_EVENTS.id))) or 0
