"""The only queries that erase anything: for forgetting a customer, and for retention."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any

from sqlalchemy import Column, Connection, Table, Text, cast, delete, exists, func, or_, select, update

from orderwatch.db import identities, marks, tables, upkeep
from orderwatch.db.dialect import among, contains_text, insert_over
from orderwatch.db.tables import AnyRow

_ORDERS, _FLAGS, _VERDICTS, _FORGOTTEN = (
    tables.orders.c,
    tables.flags.c,
    tables.verdicts.c,
    tables.forgotten.c,
)
# Wherever someone could have typed a customer's details.
FREE_TEXTS = (
    _ORDERS.note,
    _VERDICTS.note,
    tables.events.c.note,
    tables.list_entries.c.reason,
    tables.problems.c.message,
)
_ANY_FORGOTTEN = select(exists().select_from(tables.forgotten))


def any_forgotten(connection: Connection) -> bool:
    """Tell whether anyone has been forgotten."""
    return bool(connection.scalar(_ANY_FORGOTTEN))


def forgotten_until(connection: Connection, keys: Iterable[int]) -> dict[int, int]:
    """Return those of some keys that are forgotten, and for orders placed until when."""
    return dict(
        connection.execute(select(_FORGOTTEN.key, _FORGOTTEN.until).where(among(_FORGOTTEN.key, keys))).all()
    )


def note_forgotten(connection: Connection, keys: Iterable[int], until: int) -> None:
    """Record keys as forgotten."""
    for key in keys:
        connection.execute(insert_over(tables.forgotten, key=key, until=until))


def blank_orders(
    connection: Connection, pks: Sequence[int], names: Sequence[str], keys: Sequence[int]
) -> None:
    """Blank some fields and all extras of some orders, and what was written or derived about them."""
    theirs, its_flags = among(_ORDERS.pk, pks), select(_FLAGS.id).where(among(_FLAGS.order_pk, pks))
    judged = exists().where(theirs, _ORDERS.order_id == _VERDICTS.order_id, _ORDERS.store == _VERDICTS.store)
    connection.execute(update(tables.orders).where(theirs).values(dict.fromkeys((*names, "extras"))))
    connection.execute(update(tables.verdicts).where(judged).values(note=None))
    for table, name in ((tables.lines, "extras"), (tables.events, "note"), (tables.payments, "card_id")):
        connection.execute(update(table).where(among(table.c.order_pk, pks)).values({name: None}))
    causes = tables.flag_causes.c
    connection.execute(
        delete(tables.flag_causes).where(causes.flag_id.in_(its_flags), among(causes.key, keys))
    )
    identities.unindex_keys(connection, keys, pks)


def delete_entries(connection: Connection, keys: Iterable[int]) -> None:
    """Delete the list entries, removed ones too, for some identities."""
    connection.execute(delete(tables.list_entries).where(among(tables.list_entries.c.key, keys)))


def rows_mentioning(connection: Connection, column: Column[Any], texts: Sequence[str]) -> Sequence[AnyRow]:
    """Return the key and the `value` of the rows where a column has any of some texts."""
    having = or_(*(contains_text(column, text) for text in texts))
    return connection.execute(select(*column.table.primary_key, column.label("value")).where(having)).all()


def rewrite(connection: Connection, column: Column[Any], row: AnyRow, **values: Any) -> None:
    """Change a row that `rows_mentioning` gave."""
    key = {each.name: getattr(row, each.name) for each in column.table.primary_key}
    connection.execute(update(column.table).filter_by(**key).values(values))


def rewrite_reasons(connection: Connection, reworded: Callable[[int, str], str]) -> None:
    """Change the typed text that reasons quote, given each one's order and text."""
    quoting = or_(*(cast(column, Text).like('%"why"%') for column in (_FLAGS.reasons, _FLAGS.learned)))
    for flag in connection.execute(
        select(_FLAGS.id, _FLAGS.order_pk, _FLAGS.reasons, _FLAGS.learned).where(quoting)
    ).all():
        values = {name: deepcopy(getattr(flag, name)) for name in ("reasons", "learned")}
        for reason in (r for its in values.values() for r in its if r["subject"] and r.get("why")):
            reason["why"] = reworded(flag.order_pk, reason["why"])
        if list(values.values()) != [flag.reasons, flag.learned]:
            connection.execute(update(tables.flags).where(_FLAGS.id == flag.id).values(values))


def expired_keys(connection: Connection, first: int, before: int, limit: int) -> Sequence[AnyRow]:
    """Return the `pk` and `placed_at` of the oldest orders in a span that never had a verdict."""
    judged = exists().where(_VERDICTS.order_id == _ORDERS.order_id, _VERDICTS.store == _ORDERS.store)
    query = select(_ORDERS.pk, _ORDERS.placed_at).where(_ORDERS.placed_at.between(first, before - 1), ~judged)
    return connection.execute(query.order_by(_ORDERS.placed_at).limit(limit)).all()


def delete_orders(connection: Connection, pks: Sequence[int]) -> list[int]:
    """Delete orders and all that hangs on them, and return an order of each incident that they were in."""
    for column in (_ORDERS.pk, _FLAGS.id):
        marks.keep_last_key(connection, column)
    marks.set_mark(
        connection, upkeep.DELETED, getattr(marks.find_mark(connection, upkeep.DELETED), "at", 0) + len(pks)
    )
    theirs, incidents = among(_FLAGS.order_pk, pks), tables.incidents.c
    touched = list(
        connection.scalars(select(_FLAGS.incident_id).where(theirs, _FLAGS.incident_id > 0).distinct())
    )
    connection.execute(
        delete(tables.flag_causes).where(tables.flag_causes.c.flag_id.in_(select(_FLAGS.id).where(theirs)))
    )
    dependants: tuple[Table, ...] = (
        tables.flags,
        tables.lines,
        tables.events,
        tables.holds,
        tables.search_texts,
        tables.payments,
        tables.outbox,
    )
    for table in dependants:
        connection.execute(delete(table).where(among(table.c.order_pk, pks)))
    connection.execute(delete(tables.orders).where(among(_ORDERS.pk, pks)))
    # An incident's title is worded from its example, so one whose example is gone takes another flag.
    remaining = select(func.max(_FLAGS.id)).where(_FLAGS.incident_id == incidents.id).scalar_subquery()
    orphaned = among(incidents.id, touched) & ~exists().where(_FLAGS.id == incidents.example_flag_id)
    connection.execute(update(tables.incidents).where(orphaned).values(example_flag_id=remaining))
    connection.execute(
        delete(tables.incidents).where(among(incidents.id, touched), incidents.example_flag_id.is_(None))
    )
    return list(
        connection.scalars(
            select(func.max(_FLAGS.order_pk))
            .where(among(_FLAGS.incident_id, touched))
            .group_by(_FLAGS.incident_id)
        )
    )


def delete_leftovers(connection: Connection, before: int) -> None:
    """Delete old rejected rows, payments that found no order, and list entries that were removed."""
    payments = tables.payments.c
    connection.execute(delete(tables.rejected).where(tables.rejected.c.rejected_at < before))
    connection.execute(
        delete(tables.payments).where(payments.order_pk.is_(None), payments.happened_at < before)
    )
    connection.execute(delete(tables.list_entries).where(tables.list_entries.c.removed_at < before))
    connection.execute(
        delete(tables.tallies).where(tables.tallies.c.start < before, tables.tallies.c.orders == 0)
    )
