"""What happens when an order arrives again: it is ignored, merged or refused."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa

from orderwatch import fields
from orderwatch.arrays import Ints
from orderwatch.orders import (
    NO_ORDERS,
    Batch,
    Record,
    arrow_text,
    float_column,
    hash_text,
    mix,
)
from orderwatch.times import HOUR

SAME_ORDER_WITHIN = 36 * HOUR
CLASH = (
    "order {order_id} already exists, placed more than 36 hours apart from this one; "
    "if they are from different shops, give each source its own `store` setting"
)

# A change in these alone is the order's life going on (shipped, refunded), and is not scored again.
_UNSCORED = ("status", "fulfilment", "updated_at", "note", "order_name", "payment_reference")
_BOOKKEEPING = ("pk", "version", "seen", "row")
_FINGERPRINT_BYTES = 8


@dataclass(frozen=True)
class Changes:
    """What incoming records do to the stored orders."""

    new: Batch
    edited: Batch
    clashes: Batch


def with_fingerprints(batch: Batch) -> Batch:
    """Add the column `seen`, which lists the fingerprints of the records an order was made from."""
    packed = _fingerprints(batch).astype("<i8").view(f"V{_FINGERPRINT_BYTES}").tolist()
    return Batch(batch.orders.assign(seen=pd.Series(packed, dtype=object), version=1), batch.lines)


def seen_before(fingerprint: bytes, seen: bytes) -> bool:
    """Tell whether a record is one of those that an order was made from."""
    return any(seen.startswith(fingerprint, at) for at in range(0, len(seen), _FINGERPRINT_BYTES))


def reconcile(stored: Batch, incoming: Batch) -> Changes:
    """Apply fingerprinted records, in order, to the stored orders that share their keys."""
    ids = [chunk for each in (stored, incoming) for chunk in arrow_text(each.orders["order_id"]).chunks]
    codes = pa.chunked_array(ids, pa.large_string()).combine_chunks().dictionary_encode().indices.to_numpy()
    # Two stores' orders with one id only take the slower way below.
    contested = (np.bincount(codes) > 1)[codes[len(stored) :]]
    if not contested.any():
        return Changes(incoming, NO_ORDERS, NO_ORDERS)

    before = {(record["store"], record["order_id"]): record for record in stored.records()}
    after: dict[tuple[str, str], Record] = {}
    clashes = []
    for record in incoming.take(np.flatnonzero(contested)).records():
        key = (record["store"], record["order_id"])
        current = after.get(key) or before.get(key)
        if current is None:
            after[key] = record
        elif abs(record["placed_at"] - current["placed_at"]) > SAME_ORDER_WITHIN:
            clashes.append(record)
        elif not seen_before(record["seen"], current["seen"]):
            after[key] = _merged(current, record)

    new = Batch.from_records([record for key, record in after.items() if key not in before])
    edited = _with_versions(
        Batch.from_records([before[key] for key in after if key in before]),
        Batch.from_records([record for key, record in after.items() if key in before]),
    )
    uncontested = incoming.take(np.flatnonzero(~contested))
    return Changes(Batch.concat([uncontested, new]), edited, Batch.from_records(clashes))


def _merged(current: Record, record: Record) -> Record:
    """The later `updated_at` wins, a dated version beats an undated one, and otherwise the last read."""
    record_wins = record.get("updated_at", -1) >= current.get("updated_at", -1)
    merged = {**current, **record} if record_wins else {**record, **current}
    return {**merged, "version": current["version"], "seen": current["seen"] + record["seen"]}


def _with_versions(before: Batch, after: Batch) -> Batch:
    if not len(after):
        return after
    changed = (_fingerprints(before, _UNSCORED) != _fingerprints(after, _UNSCORED)) | (
        before.failed != after.failed
    )
    return Batch(after.orders.assign(version=after.orders["version"] + changed), after.lines)


def _fingerprints(batch: Batch, without: tuple[str, ...] = ()) -> Ints:
    """Hash each order's values. The order of columns and of lines does not matter, nor do blank columns."""
    totals = _row_hashes(batch.orders, (*_BOOKKEEPING, *without))
    line_hashes = _row_hashes(batch.lines, ("order",))
    np.add.at(totals, batch.owners, mix(line_hashes, line_hashes))
    return totals


def _row_hashes(frame: pd.DataFrame, without: tuple[str, ...]) -> Ints:
    totals = np.zeros(len(frame), np.int64)
    for name in (name for name in frame.columns.tolist() if name not in without):
        if name.startswith(fields.EXTRA) or name in (*fields.TEXT_FIELDS, *fields.LINE_TEXT_FIELDS):
            totals += hash_text(frame[name], name)
            continue
        values = frame[name].array
        bits = (
            float_column(frame, name).view(np.int64)
            if name == "quantity"
            else values.to_numpy(np.int64, na_value=0)
        )
        totals += mix(bits, _name_hash(name)) * ~values.isna()
    return totals


@cache
def _name_hash(name: str) -> Ints:
    return hash_text(pd.Series([name]))
