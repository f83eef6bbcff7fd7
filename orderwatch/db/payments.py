"""Stripe's charges and disputes, where they are not the orders themselves but belong to them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import among
from orderwatch.db.tables import AnyRow

_PAYMENTS = tables.payments.c
_UNMATCHED = _PAYMENTS.order_pk.is_(None)


def save_payments(connection: Connection, payments: Sequence[Mapping[str, Any]]) -> int:
    """Store new or changed ones, as unmatched, and return how many were. The later `updated_at` wins."""
    query = select(tables.payments).where(among(_PAYMENTS.id, (each["id"] for each in payments)))
    latest: dict[str, Mapping[str, Any]] = {
        row["id"]: dict(row) for row in connection.execute(query).mappings()
    }
    changed = {}
    for payment in payments:
        known = latest.get(payment["id"], {})
        older, newer = sorted((known, payment), key=lambda each: each.get("updated_at") or 0)
        merged = dict.fromkeys(_PAYMENTS.keys()) | {
            k: v for each in (older, newer) for k, v in each.items() if v is not None
        }
        if merged != known:
            latest[payment["id"]], changed[payment["id"]] = merged, merged | {"order_pk": None}
    if changed:
        connection.execute(delete(tables.payments).where(among(_PAYMENTS.id, changed)))
        connection.execute(tables.payments.insert(), list(changed.values()))
    return len(changed)


def unmatched_payments(connection: Connection, limit: int, offset: int = 0) -> Sequence[AnyRow]:
    """Return those that have no order yet, the latest first."""
    query = select(tables.payments).where(_UNMATCHED).order_by(_PAYMENTS.happened_at.desc(), _PAYMENTS.id)
    return connection.execute(query.offset(offset).limit(limit)).all()


def count_unmatched(connection: Connection) -> int:
    """Count those that have no order yet."""
    return connection.execute(select(func.count()).where(_UNMATCHED)).scalar_one()


def orders_by_reference(connection: Connection, references: Iterable[str]) -> dict[str, int]:
    """Return the order of each charge or payment intent that one matched payment has already led to."""
    wanted, found = list(references), dict[str, int]()
    for column in (_PAYMENTS.charge, _PAYMENTS.intent):
        found |= dict(
            connection.execute(
                select(column, _PAYMENTS.order_pk).where(among(column, wanted), ~_UNMATCHED)
            ).all()
        )
    return found


def match_payments(connection: Connection, matches: Mapping[str, int]) -> None:
    """Record the order of each of some payments."""
    changes = [{"payment": payment, "order_pk": pk} for payment, pk in matches.items()]
    connection.execute(update(tables.payments).where(_PAYMENTS.id == bindparam("payment")), changes)


def payments_of(connection: Connection, pks: Iterable[int]) -> Sequence[AnyRow]:
    """Return the payments of some orders, oldest first."""
    query = select(tables.payments).where(among(_PAYMENTS.order_pk, pks))
    return connection.execute(query.order_by(_PAYMENTS.happened_at, _PAYMENTS.id)).all()
