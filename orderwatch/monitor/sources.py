"""How each source is doing, and its rejected rows in a form that can be sent again."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection

from orderwatch.db import payments, sources
from orderwatch.money import to_decimal
from orderwatch.monitor.context import Context
from orderwatch.sources.presets import presets
from orderwatch.times import SECOND, iso_time

UNMATCHED_SHOWN = 50

_NEEDS = {
    "anything odd for one customer": ("customer_id", "email"),
    "wrong prices and quantities": ("sku", "description"),
    "shared or many cards": ("card_id",),
    "rings on one IP address or device": ("ip", "device_id"),
    "rings at one address": ("shipping_address",),
    "failed payments": ("status",),
}


def blind_spots(fields: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Return what orders with only these fields cannot reveal, each with the fields that would."""
    return {what: needed for what, needed in _NEEDS.items() if not set(needed).intersection(fields)}


def source_summaries(connection: Connection, timezone: str) -> list[dict[str, Any]]:
    """Return every source that has been read, the latest first, as plain data."""
    summaries = []
    for source in sources.all_sources(connection):
        layout = source.layout or {"mapping": {}, "formats": {}, "preset": ""}
        summaries.append(
            {
                name: getattr(source, name)
                for name in ("id", "name", "kind", "orders", "rejected", "skipped", "fields")
            }
            | {
                "format": getattr(presets().get(layout["preset"]), "name", None),
                "last_read_at": iso_time(source.last_read_at, timezone),
                "newest_order_at": source.newest_at and iso_time(source.newest_at, timezone),
                "lag_seconds": None if source.lag is None else source.lag // SECOND,
                "mapping": layout["mapping"],
                "formats": layout["formats"],
                "cannot_reveal": list(blind_spots(source.fields)) if source.fields else [],
            }
        )
    return summaries


def unmatched_summary(connection: Connection, timezone: str) -> dict[str, Any]:
    """Return how many payments have no order, and the latest of them."""
    latest = [
        {name: getattr(each, name) for name in ("id", "kind", "intent", "order_reference", "currency")}
        | {"amount": str(to_decimal(each.amount, each.currency)), "at": iso_time(each.happened_at, timezone)}
        for each in payments.unmatched_payments(connection, UNMATCHED_SHOWN)
    ]
    return {"count": payments.count_unmatched(connection), "latest": latest}


def rows_to_mend(context: Context, source_id: int) -> tuple[list[str], bool] | None:
    """Return a source's rejected rows as they came, with their orders' other lines, and if they are CSV."""
    with context.database.read() as connection:
        source = next((each for each in sources.all_sources(connection) if each.id == source_id), None)
        rows = sources.latest_rejected(connection, None, source_id)
    if not source:
        return None
    header = (source.layout or {}).get("header")
    texts = [text for row in rows for text in (row.others, row.text) if text]
    return ([header, *texts], True) if header else ([" ".join(text.splitlines()) for text in texts], False)


def waiting_sources(context: Context, read: Collection[str]) -> Iterator[str]:
    """Yield a sentence for each webhook whose deliveries are refused, and each source not heard from."""
    for platform, count in context.cache.get("refused", {}).items():
        if count:
            yield (
                f"The last {count:,} sent to the {platform} webhook had a wrong signature. "
                "If they were yours, check the secret."
            )
    for source in context.config.polled_sources:
        if source.name not in read:
            yield f"Nothing has come from {source.name} yet."
