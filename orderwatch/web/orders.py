"""The page of one order, and of one incident."""

from typing import Any
from urllib.parse import quote

import numpy as np
from flask import Blueprint, abort, render_template
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import flags, holds, lists, models, orders, payments, sources
from orderwatch.monitor.desk import hold_in_force
from orderwatch.monitor.rows import OrderRow, incident_rows, order_rows
from orderwatch.monitor.segments import segment_of
from orderwatch.orders import Record
from orderwatch.scoring.pictures import picture
from orderwatch.sources.records import MAX_LINES
from orderwatch.web.related import keys_of_order, related_orders
from orderwatch.web.state import KEY, PAGE_SIZE, page_number, shop

pages = Blueprint("orders", __name__)

_MISTAKES = {
    "quantity_high": "data error",
    "duplicate": "duplicate",
    **dict.fromkeys(("price_low", "price_high", "total_mismatch"), "pricing"),
}
_DETAILS = (
    "customer_id", "email", "phone", "account_created_at", "shipping_address", "postcode", "shipping_country",
    "billing_country", "payment_method", "payment_reference", "card_id", "ip", "device_id", "coupon",
    "channel", "updated_at", "note",
)  # fmt: skip
_COLUMNS = ("score", "detector_scores", "model_id", "profile", "received_at", "source_id")


@pages.get(f"/orders/<{KEY}:pk>")
def order(pk: int) -> str:
    """Show an order: why it was flagged, what is in it, what bears on it, and what was done about it."""
    with shop().database.read() as connection:
        row = stored_order(connection, pk)
        record, keys, now = row.order, keys_of_order(row.order), shop().clock()
        incident_id = row.flag.incident_id if row.flag else None
        source = sources.source_with(connection, record["source_id"]) if "source_id" in record else None
        entries = [each for each in lists.kept_entries(connection) if (each.expires_at or now) >= now]
        return render_template(
            "order.html",
            row=row,
            order=record,
            pictures=[picture(reason, record) for reason in row.facts],
            details=[name for name in _DETAILS if name in record]
            + [name for name in record if name.startswith(fields.EXTRA)],
            listable=keys,
            listed={each.field: each for each in entries if keys.get(each.field) == each.key},
            listed_products={each.value.lower(): each for each in entries if each.field == "sku"},
            likely_kind=_likely_kind(row),
            payments=payments.payments_of(connection, [pk]),
            odd_lines=_odd_lines(row),
            related=related_orders(connection, row, keys),
            segment=segment_of(shop(), connection, pk, keys),
            incident=incident_rows(connection, [incident_id]).get(incident_id or 0),
            model=_model_view(connection, record),
            hold=hold_in_force(holds.holds_of(connection, [pk]), now),
            trail=_trail(connection, row, source),
            admin_url=_admin_url(record, source),
        )


@pages.get(f"/incidents/<{KEY}:incident_id>")
def incident(incident_id: int) -> str:
    """Show the orders of an incident."""
    page = page_number()
    with shop().database.read() as connection:
        found = incident_rows(connection, [incident_id]).get(incident_id) or abort(
            404, "There is no such incident. It may have been joined to an earlier one."
        )
        members = flags.incident_flags(connection, incident_id)
        shown = members[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
        strangest = sorted(members, key=lambda flag: (flag.open, flag.priority))[-1:]
        example = next(iter(order_rows(connection, [flag.order_pk for flag in strangest])), None)
        held = holds.holds_of(connection, [], [incident_id])
        all_held = len(held) >= sum(flag.open for flag in members)
        return render_template(
            "incident.html",
            incident=found,
            members=members,
            example=example,
            pictures=[picture(reason, example.order) for reason in example.facts] if example else [],
            likely_kind=_likely_kind(example) if example else None,
            notes=[e for flag in strangest for e in holds.events_of(connection, flag.order_pk) if e.note],
            hold=hold_in_force((each for each in held if all_held or not each.remind_at), shop().clock()),
            rows=order_rows(connection, [flag.order_pk for flag in shown]),
            page=page,
            more=len(members) > page * PAGE_SIZE,
        )


def stored_order(connection: Connection, pk: int) -> OrderRow:
    """Return an order with all its lines, or answer 404."""
    if not orders.names_of(connection, [pk]):
        abort(404, "There is no such order.")
    return order_rows(connection, [pk], *_COLUMNS, lines=MAX_LINES)[0]


def _likely_kind(row: OrderRow) -> str | None:
    """Suggest a kind where the leading reason points to a mistake, since that must not brand the customer."""
    return _MISTAKES.get(row.flag.reasons[0]["code"]) if row.flag and row.flag.reasons else None


def _odd_lines(row: OrderRow) -> set[int]:
    if not row.flag or row.flag.order_version != row.order["version"]:
        return set()
    return {reason["line"] for reason in row.facts if "line" in reason}


def _trail(connection: Connection, row: OrderRow, source: Any) -> list[tuple[int, str, Any]]:
    """Return everything that has happened to an order, oldest first, each with its time and its sort."""
    trail = [(row.order["received_at"], "received", source)]
    if row.flag and not row.flag.manual:
        trail.append((row.flag.raised_at, "raised", row.flag))
    if row.flag and row.flag.withdrawn_at:
        trail.append((row.flag.withdrawn_at, "withdrawn", row.flag))
    trail += [(event.happened_at, "event", event) for event in holds.events_of(connection, row.order["pk"])]
    trail += [(entry.given_at, "verdict", entry) for entry in row.log]
    return sorted(trail, key=lambda each: each[0])


def _admin_url(record: Record, source: Any) -> str | None:
    pattern = shop().config.web.admin_url.get(record["store"])
    if source and source.platform == "stripe":
        pattern = "https://dashboard.stripe.com/payments/{order_id}"
    elif source and source.kind == "woocommerce" and not pattern:
        pattern = source.name.rstrip("/") + "/wp-admin/post.php?action=edit&post={order_id}"
    return pattern and pattern.replace("{order_id}", quote(record["order_id"], safe=""))


def _model_view(connection: Connection, record: Record) -> dict[str, Any] | None:
    if "model_id" not in record:
        return None
    summary = models.model_summary(connection, record["model_id"])
    scores = np.frombuffer(record["detector_scores"], "<f4").tolist()
    detectors = {
        name: None if np.isnan(score) else score
        for name, score in zip(summary["detectors"], scores, strict=True)
    }
    return {"version": record["model_id"], "line": summary["line"], "detectors": detectors}
