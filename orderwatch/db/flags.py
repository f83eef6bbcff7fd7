"""Flags, the incidents they belong to, and the queue they make."""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, case, delete, func, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import among, execute_many, insert_new, listed, update_many
from orderwatch.db.marks import reserve_keys
from orderwatch.db.tables import AnyRow

_FLAGS, _CAUSES, _ORDERS = tables.flags.c, tables.flag_causes.c, tables.orders.c
_STANDING = _FLAGS.withdrawn_at.is_(None)
_LIVE = _STANDING | _FLAGS.quieted
RANK = (_FLAGS.tier.desc(), _FLAGS.priority.desc(), _FLAGS.id.desc())
# What platforms call an order that has left, or that nobody needs to stop any more.
_SETTLED = (
    "fulfilled", "shipped", "dispatched", "despatched", "sent", "in transit", "delivered", "collected",
    "complete", "completed", "wc-completed", "closed", "cancelled", "canceled", "wc-cancelled", "refunded",
    "wc-refunded", "voided", "restocked", "returned",
)  # fmt: skip


class Tier(IntEnum):
    """The parts of the queue, from the bottom up. Orders that wait for their customer are off it."""

    WAITING, HISTORY, SETTLED, STOPPABLE, DUE = range(-1, 4)


class Joined(NamedTuple):
    """Flags `joining` the `known` incidents or a new one, with the `field` and `example` for its title."""

    joining: list[int]
    known: list[int]
    field: str
    example: int


def insert_flags(connection: Connection, flags: Sequence[Mapping[str, Any]]) -> None:
    """Store flags, each with its `causes` as mappings."""
    ids = list(reserve_keys(connection, _FLAGS.id, len(flags)))
    if flags:
        rows = [
            {**{k: v for k, v in flag.items() if k != "causes"}, "id": i}
            for i, flag in zip(ids, flags, strict=True)
        ]
        connection.execute(tables.flags.insert(), rows)
    causes = [
        {**cause, "flag_id": flag_id, "placed_at": flag["placed_at"]}
        for flag_id, flag in zip(ids, flags, strict=True)
        for cause in flag["causes"]
    ]
    if causes:
        connection.execute(insert_new(tables.flag_causes), causes)


def withdraw_flags(connection: Connection, pks: Sequence[int], now: int) -> None:
    """Withdraw some orders' flags for good, but for a person's. They keep their score and reasons."""
    chosen = update(tables.flags).where(among(_FLAGS.order_pk, pks), _LIVE, ~_FLAGS.manual)
    if connection.execute(chosen.values(withdrawn_at=now, open=False, quieted=False, verdict=None)).rowcount:
        elect_leaders(connection, pks)


def set_verdict(connection: Connection, pks: Sequence[int], verdict: str | None) -> None:
    """Close some orders' flags with the verdict now in force, or with None open the standing ones."""
    is_open = _STANDING if verdict is None else False
    chosen = update(tables.flags).where(among(_FLAGS.order_pk, pks), _LIVE)
    connection.execute(chosen.values(open=is_open, verdict=verdict))
    place_flags(connection, pks)


def place_flags(connection: Connection, pks: Sequence[int]) -> None:
    """Put some orders' flags in their tiers, after a change to the orders, their holds or their flags."""
    holds, states = tables.holds.c, (func.lower(_ORDERS.status), func.lower(_ORDERS.fulfilment))
    held = select(case((holds.due, Tier.DUE.value), (holds.remind_at > 0, Tier.WAITING.value)))
    settled = states[0].in_(_SETTLED) | states[1].in_(_SETTLED)
    own = select(
        case((~_FLAGS.recent, Tier.HISTORY.value), (settled, Tier.SETTLED.value), else_=Tier.STOPPABLE.value)
    )
    tier = func.coalesce(
        held.where(holds.order_pk == _FLAGS.order_pk).scalar_subquery(),
        own.where(_ORDERS.pk == _FLAGS.order_pk).scalar_subquery(),
    )
    if connection.execute(update(tables.flags).where(among(_FLAGS.order_pk, pks)).values(tier=tier)).rowcount:
        elect_leaders(connection, pks)


def update_undecided(connection: Connection, changes: Sequence[Mapping[str, Any]]) -> None:
    """Change flags, each named by its `flag_id`, unless they have been decided or withdrawn for good."""
    if changes:
        undecided = update(tables.flags).where(_LIVE, _FLAGS.verdict.is_(None))
        connection.execute(undecided.where(_FLAGS.id == bindparam("flag_id")), changes)


def elect_leaders(connection: Connection, pks: Iterable[int]) -> None:
    """Let each incident that some orders are in stand in the queue as its highest open flag."""
    touched = select(_FLAGS.incident_id).where(among(_FLAGS.order_pk, pks), _FLAGS.incident_id.is_not(None))
    if ids := list(connection.scalars(touched.distinct())):
        wanted = listed(ids)
        highest = select(_FLAGS.id).where(_FLAGS.incident_id == wanted.c.value, _FLAGS.open).order_by(*RANK)
        leaders = connection.scalars(select(highest.limit(1).scalar_subquery()).select_from(wanted)).all()
        members = update(tables.flags).where(among(_FLAGS.incident_id, ids), ~_FLAGS.outranked)
        connection.execute(members.values(outranked=True))
        connection.execute(
            update(tables.flags).where(among(_FLAGS.id, filter(None, leaders))).values(outranked=False)
        )


def live_flags(connection: Connection, pks: Iterable[int]) -> dict[int, AnyRow]:
    """Return the flag of each of some orders that has one standing or quieted."""
    query = select(tables.flags).where(among(_FLAGS.order_pk, pks), _LIVE)
    return {flag.order_pk: flag for flag in connection.execute(query)}


def undecided_keys(connection: Connection, most_quieted: int) -> list[int]:
    """Return the keys of the orders with an open flag, and of the latest with a quieted one."""
    quieted = select(_FLAGS.order_pk).where(_FLAGS.quieted).order_by(_FLAGS.id.desc()).limit(most_quieted)
    return sorted(
        {*connection.scalars(select(_FLAGS.order_pk).where(_FLAGS.open)), *connection.scalars(quieted)}
    )


def audited_keys(connection: Connection) -> list[int]:
    """Return the keys of the orders that were drawn at random and have been decided."""
    return list(connection.scalars(select(_FLAGS.order_pk).where(_FLAGS.audit, _STANDING, ~_FLAGS.open)))


def latest_flags(connection: Connection, pks: Iterable[int]) -> dict[int, AnyRow]:
    """Return the latest flag, standing or withdrawn, of each of some orders that has one."""
    query = select(tables.flags).where(among(_FLAGS.order_pk, pks)).order_by(_FLAGS.id)
    return {flag.order_pk: flag for flag in connection.execute(query).all()}


def flagged_keys(connection: Connection, only_open: bool, first: int, last: int) -> list[int]:
    """Return the keys of the flagged orders placed in a span of time, in the queue's order."""
    query = select(_FLAGS.order_pk).where(
        _FLAGS.open if only_open else _STANDING, _FLAGS.placed_at.between(first, last)
    )
    return list(connection.scalars(query.order_by(*RANK)))


def flags_after(connection: Connection, after: int, limit: int, only_open: bool) -> Sequence[AnyRow]:
    """Return the id and order of the standing flags raised after one, oldest first."""
    query = select(_FLAGS.id, _FLAGS.order_pk).where(
        _FLAGS.id > after, _FLAGS.open if only_open else _STANDING
    )
    return connection.execute(query.order_by(_FLAGS.id).limit(limit)).all()


def causes_near(connection: Connection, keys: Iterable[int], first: int, last: int) -> Sequence[AnyRow]:
    """Return every cause of each standing flag that has one of the keys in a span of time."""
    near = select(_CAUSES.flag_id).where(among(_CAUSES.key, keys), _CAUSES.placed_at.between(first, last))
    query = select(tables.flag_causes, _FLAGS.incident_id).join(tables.flags)
    return connection.execute(query.where(_CAUSES.flag_id.in_(near), _STANDING)).all()


def save_incidents(connection: Connection, found: Sequence[Joined], now: int) -> None:
    """Put flags in incidents. Where they were in several, the oldest takes over the others."""
    incidents, new = tables.incidents, [each for each in found if not each.known]
    created = incidents.insert().returning(incidents.c.id, sort_by_parameter_order=True)
    rows = [{"opened_at": now, "field": each.field, "example_flag_id": each.example} for each in new]
    fresh = iter(connection.scalars(created, rows).all() if rows else ())
    kept = [min(each.known) if each.known else next(fresh) for each in found]
    fields, examples = [each.field for each in found], [each.example for each in found]
    update_many(connection, incidents.c.id, {"key": kept, "field": fields, "example_flag_id": examples})
    pairs = list(zip(found, kept, strict=True))
    if merged := {old: into for each, into in pairs for old in each.known if old != into}:
        moving = update(tables.flags).where(_FLAGS.incident_id == bindparam("old"))
        execute_many(connection, moving, {"old": list(merged), "incident_id": list(merged.values())})
        connection.execute(delete(incidents).where(among(incidents.c.id, merged)))
    joining = {flag_id: into for each, into in pairs for flag_id in each.joining}
    update_many(connection, _FLAGS.id, {"key": list(joining), "incident_id": list(joining.values())})


def incident_examples(connection: Connection, ids: Iterable[int]) -> Sequence[AnyRow]:
    """Return each incident's id and field, with its example flag's order and reasons."""
    incidents = tables.incidents.c
    query = select(incidents.id, incidents.field, _FLAGS.order_pk, _FLAGS.reasons).select_from(
        tables.incidents
    )
    query = query.join(tables.flags, _FLAGS.id == incidents.example_flag_id)
    return connection.execute(query.where(among(incidents.id, ids))).all()


def incident_sums(connection: Connection, ids: Iterable[int]) -> Sequence[AnyRow]:
    """Return the number and sum of the open orders in some incidents, by currency, state and tier."""
    sums = (func.count().label("orders"), func.sum(_ORDERS.total).label("total"))
    groups = (_FLAGS.incident_id, _ORDERS.currency, _ORDERS.status, _ORDERS.fulfilment, _FLAGS.tier)
    query = select(*groups, *sums).join_from(tables.flags, tables.orders)
    return connection.execute(
        query.where(among(_FLAGS.incident_id, ids), _FLAGS.open).group_by(*groups)
    ).all()


def incident_flags(connection: Connection, incident_id: int) -> Sequence[AnyRow]:
    """Return an incident's standing flags, in time order."""
    query = select(_FLAGS.id, _FLAGS.order_pk, _FLAGS.placed_at, _FLAGS.priority, _FLAGS.open, _FLAGS.tier)
    query = query.where(_FLAGS.incident_id == incident_id, _STANDING)
    return connection.execute(query.order_by(_FLAGS.placed_at, _FLAGS.id)).all()
