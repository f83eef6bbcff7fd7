"""Disruptions of the stream, and the sales that people have declared."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, delete, select, update

from orderwatch.db import tables
from orderwatch.db.tables import AnyRow
from orderwatch.times import Span

_DISRUPTIONS, _SALES = tables.disruptions.c, tables.sales.c
_ALL_SALES = select(tables.sales).order_by(_SALES.starts_at.desc(), _SALES.id)


def latest_disruptions(connection: Connection, limit: int, **values: Any) -> Sequence[AnyRow]:
    """Return the disruptions with some values, the latest first."""
    query = select(tables.disruptions).filter_by(**values)
    return connection.execute(query.order_by(_DISRUPTIONS.id.desc()).limit(limit)).all()


def add_disruption(connection: Connection, **values: Any) -> int:
    """Store a disruption, and return its id."""
    return connection.execute(
        tables.disruptions.insert().values(values).returning(_DISRUPTIONS.id)
    ).scalar_one()


def update_disruption(connection: Connection, disruption_id: int, **values: Any) -> None:
    """Change a disruption."""
    connection.execute(update(tables.disruptions).where(_DISRUPTIONS.id == disruption_id).values(values))


def all_sales(connection: Connection) -> Sequence[AnyRow]:
    """Return every sale, the latest first."""
    return connection.execute(_ALL_SALES).all()


def sale_spans(connection: Connection) -> list[Span]:
    """Return when each sale ran."""
    return [(sale.starts_at, sale.ends_at) for sale in all_sales(connection)]


def add_sale(connection: Connection, **values: Any) -> None:
    """Store a sale."""
    connection.execute(tables.sales.insert().values(values))


def remove_sale(connection: Connection, sale_id: int) -> AnyRow | None:
    """Delete a sale, and return it."""
    return connection.execute(
        delete(tables.sales).where(_SALES.id == sale_id).returning(tables.sales)
    ).first()
