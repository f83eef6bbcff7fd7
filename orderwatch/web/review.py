"""One order or one incident, and the verdict on it."""

from typing import Any

import numpy as np
from flask import Blueprint, abort, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_login import current_user
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import flags, history, models, orders, payments
from orderwatch.errors import ConflictError
from orderwatch.monitor.review import give_verdicts, undo_verdicts
from orderwatch.orders import Batch, Record, order_name
from orderwatch.scoring.identities import identity_keys
from orderwatch.web.rows import OrderRow, incident_rows, order_rows
from orderwatch.web.state import (
    KEY,
    LARGEST_KEY,
    PAGE_SIZE,
    by_value,
    page_number,
    place_in_queue,
    queue_url,
    shop,
)

pages = Blueprint("review", __name__)

_HISTORY_SHOWN = 10
_MISTAKES = {
    "quantity_high": "data error",
    "duplicate": "duplicate",
    **dict.fromkeys(("price_low", "price_high", "total_mismatch"), "pricing"),
}
_DETAILS = (
    "customer_id", "email", "phone", "account_created_at", "shipping_address", "postcode", "shipping_country",
    "billing_country", "payment_method", "payment_reference", "card_id", "ip", "device_id", "coupon",
    "channel", "fulfilment", "updated_at", "note",
)  # fmt: skip


@pages.get(f"/orders/<{KEY}:pk>")
def order(pk: int) -> str:
    """Show an order: why it was flagged, its lines, and its customer's other orders."""
    with shop().database.read() as connection:
        if not orders.names_of(connection, [pk]):
            abort(404, "There is no such order.")
        (row,) = order_rows(connection, [pk], "score", "detector_scores", "model_id")
        incident = row.flag.incident_id if row.flag else None
        return render_template(
            "order.html",
            row=row,
            order=row.order,
            details=[name for name in _DETAILS if name in row.order]
            + [name for name in row.order if name.startswith(fields.EXTRA)],
            likely_kind=_likely_kind(row),
            payments=payments.payments_of(connection, [pk]),
            odd_lines=_odd_lines(row),
            history=_customer_orders(connection, row.order),
            incident=incident_rows(connection, [incident]).get(incident or 0),
            model=_model_view(connection, row.order),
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
        example = order_rows(connection, [flag.order_pk for flag in strangest])
        return render_template(
            "incident.html",
            incident=found,
            members=members,
            example=example,
            likely_kind=_likely_kind(example[0]) if example else None,
            rows=order_rows(connection, [flag.order_pk for flag in shown]),
            page=page,
            more=len(members) > page * PAGE_SIZE,
        )


@pages.post(f"/orders/<{KEY}:pk>/verdict")
def decide_order(pk: int) -> ResponseReturnValue:
    """Confirm or dismiss an order."""
    return _decide({pk: request.form.get("seen", None, int)}, url_for("review.order", pk=pk))


@pages.post(f"/incidents/<{KEY}:incident_id>/verdict")
def decide_incident(incident_id: int) -> ResponseReturnValue:
    """Confirm or dismiss an incident's open orders, but not any that joined it after the page was shown."""
    newest = request.form.get("seen", 0, int)
    with shop().database.read() as connection:
        pks = [
            flag.order_pk
            for flag in flags.incident_flags(connection, incident_id)
            if flag.open and flag.id <= newest
        ]
    return _decide(dict.fromkeys(pks), url_for("review.incident", incident_id=incident_id))


@pages.post("/verdicts/undo")
def undo() -> ResponseReturnValue:
    """Take back a verdict, or a run of them given together, and return to what they were about."""
    first, last = (min(max(request.form.get(end, 0, int), 0), LARGEST_KEY) for end in ("first", "last"))
    try:
        pks = undo_verdicts(shop(), range(first, last + 1), current_user.name)
    except ConflictError as error:
        flash(str(error), "error")
        return redirect(url_for("queue.open_flags"))
    flash("Verdict undone.")
    with shop().database.read() as connection:
        flag = flags.latest_flags(connection, pks[:1]).get(pks[0])
    return redirect(_item_url(flag) if flag and len(pks) > 1 else url_for("review.order", pk=pks[0]))


def _decide(seen: dict[int, int | None], back: str) -> ResponseReturnValue:
    form = request.form
    try:
        ids = give_verdicts(
            shop(), seen, form["verdict"], current_user.name, form.get("kind"), form.get("note", "").strip()
        )
    except ConflictError as error:
        flash(str(error), "error")
        return redirect(back)
    with shop().database.read() as connection:
        first = orders.load_by_keys(connection, list(seen)[:1]).records()[0]
        # The decided item has left its place to the next, so what a reviewer skipped does not come back.
        following = flags.queue_items(connection, place_in_queue(), 1, by_value())
    subject = f"{len(ids):,} orders" if len(ids) > 1 else f"Order {order_name(first)[:80]}"
    flash(f"{subject} {form['verdict']}.", f"undo {ids[0]} {ids[-1]}")
    return redirect(_item_url(following[0]) if following else queue_url("queue.open_flags", at=None))


def _item_url(flag: Any) -> str:
    if flag.incident_id:
        return queue_url("review.incident", incident_id=flag.incident_id)
    return queue_url("review.order", pk=flag.order_pk)


def _likely_kind(row: OrderRow) -> str | None:
    """Suggest a kind where the leading reason points to a mistake, since that must not brand the customer."""
    return _MISTAKES.get(row.flag.reasons[0]["code"]) if row.flag and row.flag.reasons else None


def _odd_lines(row: OrderRow) -> set[int]:
    if not row.flag or row.flag.order_version != row.order["version"]:
        return set()
    return {reason["line"] for reason in row.flag.reasons if "line" in reason}


def _customer_orders(connection: Connection, record: Record) -> list[OrderRow]:
    """Return the orders around this one under its customer's id or mailbox, newest first."""
    who: Record = {
        name: record[name] for name in ("store", "order_id", "customer_id", "email") if name in record
    }
    keys = [int(key[0]) for key in identity_keys(Batch.from_records([who]), {}).values() if key[0]]
    rows = order_rows(
        connection, history.sharing_around(connection, keys, record["placed_at"], _HISTORY_SHOWN)
    )
    return sorted(rows, key=lambda row: row.order["placed_at"], reverse=True)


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
