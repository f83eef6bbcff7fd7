"""Stripe beside a shop: its charges, failures and disputes attach to its orders, and are never sales."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import orders, payments, sources, upkeep, verdicts
from orderwatch.db.tables import AnyRow
from orderwatch.monitor.config import Stripe, WooCommerceSource
from orderwatch.monitor.context import Context, webhook_secrets
from orderwatch.monitor.outcomes import fingerprinted
from orderwatch.monitor.review import record
from orderwatch.monitor.storing import store_orders
from orderwatch.orders import Batch, Record, python_values, text_column
from orderwatch.sources.mapping import name_key
from orderwatch.sources.presets import SHOPS
from orderwatch.sources.reader import Reading
from orderwatch.versions import with_fingerprints

FAILED_PAYMENTS = "failed payments"

_CHUNK = 2000


def stripe_is_payments(context: Context) -> bool:
    """Tell whether Stripe's charges belong to a shop's orders. Unless set, they do once there is one."""
    config = context.config
    if config.stripe.role != "auto":
        return config.stripe.role == "payments"
    if config.stripe.metadata_key or any(map(webhook_secrets, SHOPS)):
        return True
    with context.database.read() as connection:
        return any(isinstance(each, WooCommerceSource) for each in config.sources) or sources.any_from(
            connection, SHOPS
        )


def metadata_columns(stripe: Stripe) -> list[str]:
    """Return what a webhook and an export call the metadata that names the shop's order."""
    return (
        [f"metadata.{stripe.metadata_key}", f"{stripe.metadata_key} (metadata)"]
        if stripe.metadata_key
        else []
    )


def payments_in(reading: Reading, stripe: Stripe) -> list[dict[str, Any]]:
    """Return the charges that were read as orders, as payments."""
    cells, charges = reading.table.cells, reading.batch.orders
    wanted = set(map(name_key, metadata_columns(stripe)))
    named = text_column(cells, next((name for name in cells if name_key(name) in wanted), ""))
    failed = reading.batch.failed.tolist()
    return [
        {
            "id": charge["order_id"],
            "charge": charge["order_id"],
            "intent": charge.get("payment_reference"),
            "order_reference": reference,
            "kind": "failed" if has_failed else "charge",
            "happened_at": charge["placed_at"],
            "amount": charge["total"],
            **{name: charge.get(name) for name in ("updated_at", "currency", "card_id", "billing_country")},
        }
        for charge, has_failed, reference in zip(
            reading.batch.records(), failed, python_values(named.loc[charges["row"]]), strict=True
        )
    ]


def attach_payments(context: Context) -> None:
    """Match waiting payments to their orders. This is quick while neither have changed."""
    with context.database.read() as connection:
        waiting, state = payments.count_unmatched(connection), upkeep.count_changes(connection)
    if not waiting or context.cache.get("payments tried") == (waiting, state):
        return
    roles, passed = context.roles(), 0
    while True:
        with context.database.read() as connection:
            chunk = payments.unmatched_payments(connection, _CHUNK, passed)
            matches = _matches(connection, chunk)
        if matches:
            with context.database.write_chunk() as connection:
                payments.match_payments(connection, matches)
                _apply(connection, sorted(set(matches.values())), roles, context.clock())
        if len(chunk) < _CHUNK and not matches:
            break
        # One match can lead to others, such as earlier failed attempts, so the chunk is tried again.
        passed += 0 if matches else len(chunk)
    context.cache["payments tried"] = (waiting, state)


def _matches(connection: Connection, chunk: Sequence[AnyRow]) -> dict[str, int]:
    leads = {each.id: [r for r in (each.charge, each.intent, each.order_reference) if r] for each in chunk}
    references = {reference for its in leads.values() for reference in its}
    found = {
        r: hits[0].pk
        for r, hits in verdicts.match_references(connection, references).items()
        if len(hits) == 1
    }
    found = payments.orders_by_reference(connection, references) | found
    return {
        payment: pk for payment, its in leads.items() if (pk := next(filter(None, map(found.get, its)), None))
    }


def _apply(connection: Connection, pks: list[int], roles: dict[str, fields.Role], now: int) -> None:
    """Give orders their card and their count of failed payments, and confirm those disputed as fraud."""
    by_order: dict[int, list[AnyRow]] = {}
    for payment in payments.payments_of(connection, pks):
        by_order.setdefault(payment.order_pk, []).append(payment)
    edits, outcomes = [], []
    for order in orders.load_by_keys(connection, pks).records():
        key = {name: order[name] for name in ("store", "order_id")}
        if charges := [each for each in by_order[order["pk"]] if each.kind != "dispute"]:
            edits.append(key | _with_charges(order, charges))
        for dispute in (each for each in by_order[order["pk"]] if each.is_fraud):
            entry = key | {
                "verdict": "confirmed",
                "kind": "fraud",
                "note": f"Disputed as fraudulent: {dispute.id}",
            }
            outcomes.append(fingerprinted(entry) | {"reviewer": "Stripe", "given_at": now})
    if edits:
        sources.note_columns(connection, {FAILED_PAYMENTS: False})
        sources.decide_columns(connection, {FAILED_PAYMENTS: "number"})
        store_orders(connection, with_fingerprints(Batch.from_records(edits)), roles, None, now)
    record(connection, outcomes)


def _with_charges(order: Record, charges: list[AnyRow]) -> Record:
    """Return a version of the order with the same date, so that it wins now and loses to the shop's next."""
    paid = max(reversed(charges), key=lambda each: each.kind == "charge")
    edit = {name: order.get(name) for name in ("placed_at", "updated_at", "total")}
    edit |= {"card_id": paid.card_id, "billing_country": order.get("billing_country") or paid.billing_country}
    return edit | {fields.EXTRA + FAILED_PAYMENTS: str(sum(each.kind == "failed" for each in charges))}
