"""Alerts as JSON events, for the shop's own programs."""

from typing import Any

from sqlalchemy import Connection

from orderwatch.db import orders, stream
from orderwatch.db.tables import AnyRow
from orderwatch.monitor.config import Config
from orderwatch.monitor.rows import OrderRow, assessed_rows, flag_document, order_document
from orderwatch.monitor.stream import disruption_title, disruption_words
from orderwatch.times import iso_time


def event_of(connection: Connection, config: Config, alert: AnyRow) -> dict[str, Any] | None:
    """Return an alert's event, or None if its order has been deleted."""
    if alert.order_pk:
        if not orders.names_of(connection, [alert.order_pk]):
            return None
        data = _about_order(
            config, assessed_rows(connection, [alert.order_pk])[0], alert.facts.get("verdict_id")
        )
    elif "disruption_id" in alert.facts:
        (found,) = stream.latest_disruptions(connection, 1, id=alert.facts["disruption_id"])
        data = {name: getattr(found, name) for name in ("id", "kind", "actual", "usual")} | {
            "started_at": iso_time(found.started_at, config.timezone),
            "ended_at": found.ended_at and iso_time(found.ended_at, config.timezone),
            "summary": f"{disruption_title(found)}. {disruption_words(found, config.timezone)}",
        }
    else:
        data = {"summary": alert.facts["headline"]}
    moment = iso_time(alert.created_at, config.timezone)
    return {
        "id": f"evt_{alert.created_at}_{alert.id}",
        "type": alert.event,
        "timestamp": moment,
        "data": data,
    }


def _about_order(config: Config, row: OrderRow, verdict_id: int | None) -> dict[str, Any]:
    """Retries can put events out of order, so `hold` is always as things stand when one is sent."""
    zone, verdict = config.timezone, row.verdict and row.verdict.verdict
    data = flag_document(row, zone) if row.flag else order_document(row.order, zone) | {"verdict": verdict}
    data["hold"] = verdict == "confirmed" or bool(row.flag and row.flag.open and not row.flag.audit)
    data["url"] = f"{config.web.url()}/orders/{row.order['pk']}"
    for entry in (entry for entry in row.log if entry.id == verdict_id):
        data["given"] = {name: getattr(entry, name) for name in ("verdict", "kind", "reviewer")}
    return data
