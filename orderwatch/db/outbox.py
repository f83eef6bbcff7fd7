"""Alerts on their way out, and where they go."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, delete, exists, func, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import among, insert_over
from orderwatch.db.tables import AnyRow

CHAT, WEBHOOK = EVERYWHERE = "chat", "webhook"

_OUTBOX, _DESTINATIONS, _FLAGS = tables.outbox.c, tables.destinations.c, tables.flags.c


def enqueue(
    connection: Connection, kinds: Sequence[str], event: str, facts: Sequence[Mapping[str, Any]], now: int
) -> None:
    """Add alerts for every destination of some kinds. Facts with an `order_pk` are about that order."""
    if not facts:
        return
    query = select(_DESTINATIONS.name, _DESTINATIONS.min_score).where(_DESTINATIONS.kind.in_(kinds))
    fresh = {"event": event, "created_at": now, "attempts": 0, "due_at": 0, "done": False}
    rows = [
        fresh | {"destination": name, "order_pk": each.get("order_pk"), "facts": each}
        for name, min_score in connection.execute(query).all()
        for each in facts
        if each.get("priority", min_score) >= min_score
    ]
    if rows:
        connection.execute(tables.outbox.insert(), rows)


def all_destinations(connection: Connection) -> Sequence[AnyRow]:
    """Return every destination, with how many alerts are `waiting` for it."""
    waiting = select(func.count()).where(~_OUTBOX.done, _OUTBOX.destination == _DESTINATIONS.name)
    query = select(tables.destinations, waiting.scalar_subquery().label("waiting"))
    return connection.execute(query.order_by(_DESTINATIONS.name)).all()


def note_destination(connection: Connection, name: str, kind: str, **values: Any) -> None:
    """Store or change a destination."""
    connection.execute(insert_over(tables.destinations, name=name, kind=kind, **values))


def update_destination(connection: Connection, name: str, **values: Any) -> None:
    """Change a destination."""
    connection.execute(update(tables.destinations).where(_DESTINATIONS.name == name).values(values))


def due_alerts(connection: Connection, destination: str, now: int, limit: int) -> Sequence[AnyRow]:
    """Return what is to be sent now, oldest first, unless the destination is being given a rest."""
    resting = exists().where(_DESTINATIONS.name == destination, _DESTINATIONS.retry_at > now)
    query = select(tables.outbox).where(~_OUTBOX.done, _OUTBOX.destination == destination, ~resting)
    return connection.execute(query.where(_OUTBOX.due_at <= now).order_by(_OUTBOX.id).limit(limit)).all()


def any_refused(connection: Connection, destination: str) -> bool:
    """Tell whether an alert that was tried is still waiting."""
    tried = exists().where(~_OUTBOX.done, _OUTBOX.destination == destination, _OUTBOX.attempts > 0)
    return bool(connection.scalar(select(tried)))


def update_alerts(connection: Connection, ids: Iterable[int], **values: Any) -> None:
    """Change some alerts."""
    connection.execute(update(tables.outbox).where(among(_OUTBOX.id, ids)).values(values))


def already_told(
    connection: Connection, destination: str, pks: Iterable[int], incident_ids: Iterable[int]
) -> tuple[set[int], set[int]]:
    """Return those of some orders, and of some incidents, that a destination has heard of."""
    told = (_OUTBOX.done, _OUTBOX.destination == destination)
    orders = select(_OUTBOX.order_pk).where(among(_OUTBOX.order_pk, pks), *told)
    incidents = select(_FLAGS.incident_id).where(
        among(_FLAGS.incident_id, incident_ids), exists().where(_OUTBOX.order_pk == _FLAGS.order_pk, *told)
    )
    return set(connection.scalars(orders)), set(connection.scalars(incidents.distinct()))


def prune(connection: Connection, before: int) -> None:
    """Delete alerts that were dealt with long ago, and destinations that no service has had since."""
    gone = select(_DESTINATIONS.name).where(_DESTINATIONS.seen_at < before)
    old = _OUTBOX.done & (_OUTBOX.created_at < before)
    connection.execute(delete(tables.outbox).where(old | _OUTBOX.destination.in_(gone)))
    connection.execute(delete(tables.destinations).where(_DESTINATIONS.seen_at < before))
