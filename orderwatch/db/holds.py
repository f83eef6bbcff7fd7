"""Claims, waits for the customer, and the trail of what people did to an order."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, delete, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import among
from orderwatch.db.tables import AnyRow

_HOLDS, _EVENTS, _FLAGS = tables.holds.c, tables.events.c, tables.flags.c


def holds_of(connection: Connection, pks: Iterable[int], incident_ids: Iterable[int] = ()) -> list[AnyRow]:
    """Return the holds on some open flags' orders and in some incidents, each with its `incident_id`."""
    wanted, incidents = set(pks), set(incident_ids)
    # There are few holds, and may be very many flags in an incident.
    incident = select(_FLAGS.incident_id).where(_FLAGS.order_pk == _HOLDS.order_pk).order_by(_FLAGS.id.desc())
    rows = connection.execute(select(tables.holds, incident.limit(1).scalar_subquery().label("incident_id")))
    return [hold for hold in rows.all() if hold.order_pk in wanted or hold.incident_id in incidents]


def release(connection: Connection, pks: Iterable[int]) -> None:
    """Remove the holds on some orders."""
    connection.execute(delete(tables.holds).where(among(_HOLDS.order_pk, pks)))


def hold(connection: Connection, pks: Sequence[int], **values: Any) -> None:
    """Put some orders on hold, in place of any hold that they had."""
    release(connection, pks)
    connection.execute(tables.holds.insert(), [{"order_pk": pk, "due": False, **values} for pk in pks])


def keep_active(connection: Connection, pks: Iterable[int], reviewer: str, now: int) -> None:
    """Note that someone is still working on the orders that they hold."""
    own = update(tables.holds).where(among(_HOLDS.order_pk, pks), _HOLDS.reviewer == reviewer)
    connection.execute(own.values(active_at=now))


def falling_due(connection: Connection, now: int) -> Sequence[AnyRow]:
    """Return the holds whose reminder has come and is not yet shown."""
    return connection.execute(select(tables.holds).where(_HOLDS.remind_at <= now, ~_HOLDS.due)).all()


def mark_due(connection: Connection, pks: Iterable[int], now: int) -> None:
    """Bring back some orders whose reminder has come."""
    chosen = update(tables.holds).where(among(_HOLDS.order_pk, pks), _HOLDS.remind_at <= now)
    connection.execute(chosen.values(due=True))


def add_events(connection: Connection, pks: Iterable[int], **values: Any) -> None:
    """Add one event to the trail of each of some orders."""
    connection.execute(tables.events.insert(), [{"order_pk": pk, **values} for pk in pks])


def events_of(connection: Connection, pk: int) -> Sequence[AnyRow]:
    """Return an order's events, oldest first."""
    return connection.execute(select(tables.events).where(_EVENTS.order_pk == pk).order_by(_EVENTS.id)).all()
