"""The verdict log. Nothing in it is ever changed: taking a verdict back is one more entry."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, and_, exists, func, select

from orderwatch import fields
from orderwatch.db import tables
from orderwatch.db.dialect import among
from orderwatch.db.marks import reserve_keys
from orderwatch.db.tables import AnyRow

OrderKey = tuple[str, str]
UNDONE = "undone"

_VERDICTS, _ORDERS = tables.verdicts.c, tables.orders.c
_SAME_ORDER = and_(_VERDICTS.order_id == _ORDERS.order_id, _VERDICTS.store == _ORDERS.store)


def append_entries(connection: Connection, entries: Sequence[Mapping[str, Any]]) -> range:
    """Add entries, but for outcomes that are there already, and return the run of ids they were given."""
    query = select(_VERDICTS.fingerprint).where(
        among(_VERDICTS.fingerprint, filter(None, (e.get("fingerprint") for e in entries)))
    )
    known = set(connection.scalars(query))
    unique = {entry.get("fingerprint", at): entry for at, entry in enumerate(entries)}
    fresh = [entry for key, entry in unique.items() if key not in known]
    ids = reserve_keys(connection, _VERDICTS.id, len(fresh))
    if fresh:
        connection.execute(
            tables.verdicts.insert(), [{**e, "id": i} for i, e in zip(ids, fresh, strict=True)]
        )
    return ids


def logs_by_order(connection: Connection, *where: ColumnElement[bool]) -> dict[OrderKey, list[AnyRow]]:
    """Return each order's entries, oldest first, with the order's `pk`, or None if it has not arrived."""
    query = select(tables.verdicts, _ORDERS.pk).outerjoin(tables.orders, _SAME_ORDER).where(*where)
    logs: dict[OrderKey, list[AnyRow]] = {}
    for entry in connection.execute(query.order_by(_VERDICTS.id)):
        logs.setdefault((entry.store, entry.order_id), []).append(entry)
    return logs


def logs_of(connection: Connection, pks: Iterable[int]) -> dict[int, list[AnyRow]]:
    """Return the entries of those of some stored orders that have any."""
    return {log[0].pk: log for log in logs_by_order(connection, among(_ORDERS.pk, pks)).values()}


def logs_named(connection: Connection, order_ids: Iterable[str]) -> dict[OrderKey, list[AnyRow]]:
    """Return the entries under some order ids, whether or not those orders have arrived."""
    return logs_by_order(connection, among(_VERDICTS.order_id, order_ids))


def standing(log: Sequence[AnyRow]) -> AnyRow | None:
    """Return the verdict in force: the latest one that has not been undone."""
    undone = {entry.undoes_id for entry in log}
    return next((e for e in reversed(log) if e.verdict != UNDONE and e.id not in undone), None)


def orders_of(connection: Connection, ids: range) -> list[int]:
    """Return the keys of the stored orders that a run of entries is about."""
    query = select(_ORDERS.pk).join_from(tables.verdicts, tables.orders, _SAME_ORDER)
    return list(connection.scalars(query.where(_VERDICTS.id >= ids.start, _VERDICTS.id < ids.stop)))


def latest_id(connection: Connection) -> int:
    """Return the id of the latest entry, or 0."""
    return connection.scalar(select(func.max(_VERDICTS.id))) or 0


def latest_judged(connection: Connection, limit: int) -> set[int]:
    """Return the keys of the stored orders last confirmed or dismissed, whether or not that still stands."""
    query = select(_ORDERS.pk).join_from(tables.verdicts, tables.orders, _SAME_ORDER)
    query = query.where(_VERDICTS.verdict.in_(fields.JUDGEMENTS)).order_by(_VERDICTS.id.desc())
    return set(connection.scalars(query.limit(limit)))


def in_force(verdict: str) -> Select[Any]:
    """Return a query for the `order_pk` of each stored order with one sort of verdict, newest first."""
    undo, later, its_undo = (tables.verdicts.alias(name).c for name in ("undo", "later", "its_undo"))
    overruled = exists().where(
        later.order_id == _VERDICTS.order_id,
        later.store == _VERDICTS.store,
        later.id > _VERDICTS.id,
        later.verdict != UNDONE,
        ~exists().where(its_undo.order_id == later.order_id, its_undo.undoes_id == later.id),
    )
    undone = exists().where(undo.order_id == _VERDICTS.order_id, undo.undoes_id == _VERDICTS.id)
    query = select(_ORDERS.pk.label("order_pk")).join_from(tables.verdicts, tables.orders, _SAME_ORDER)
    return query.where(_VERDICTS.verdict == verdict, ~undone, ~overruled).order_by(_VERDICTS.id.desc())


def match_references(connection: Connection, references: Iterable[str]) -> dict[str, list[AnyRow]]:
    """Return the orders that each reference could mean: by id, or else by name, or else by payment."""
    matches: dict[str, list[AnyRow]] = {}
    wanted = set(references)
    for column in (_ORDERS.order_id, _ORDERS.order_name, _ORDERS.payment_reference):
        spellings = {text: text for text in wanted}
        if column is _ORDERS.order_name:
            spellings = {f"#{text}": text for text in wanted} | spellings
        query = select(column.label("found"), _ORDERS.store, _ORDERS.order_id, _ORDERS.pk)
        for order in connection.execute(query.where(column.is_not(None), among(column, spellings))):
            matches.setdefault(spellings[order.found], []).append(order)
        wanted -= matches.keys()
    return matches
