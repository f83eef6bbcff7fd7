"""Orders and their lines, stored from and loaded into batches."""

import json
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Table,
    bindparam,
    delete,
    func,
    select,
    update,
)

from orderwatch import fields
from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.db import tables
from orderwatch.db.dialect import among, execute_many, fetch_columns, insert_many, update_many
from orderwatch.db.history import pending_among
from orderwatch.db.marks import find_mark, reserve_keys, set_mark
from orderwatch.db.tables import AnyRow
from orderwatch.orders import NO_ORDERS, Batch, Record, distinct_texts, python_values, typed_column

_ORDERS, _LINES = tables.orders.c, tables.lines.c
_LOADED = ("pk", "version", *fields.ORDER_FIELDS, "extras")
# The mark that lists the columns that any order has ever had a value in.
_FILLED, _HAS_LINES = "columns filled", "lines"
_SIGNATURE = select(func.count(), func.sum(_ORDERS.pk), func.sum(_ORDERS.version))
_PURCHASE = ("pk", "store", "customer_id", "email", "placed_at", "total", "currency", "status", "coupon")


def load_orders(connection: Connection, where: ColumnElement[bool], *more: str) -> Batch:
    """Return the orders that meet a condition, in the order of their keys, with any `more` columns."""
    filled = _filled_names(connection)
    orders = _frame(connection, _selected(*(name for name in _LOADED if name in filled), *more).where(where))
    if orders.empty:
        return NO_ORDERS
    batch = Batch(orders, NO_ORDERS.lines)
    batch = batch.take(np.argsort(keys_of(batch), kind="stable"))
    if _HAS_LINES not in filled:
        return batch
    chosen = _LINES.order_pk.in_(select(_ORDERS.pk).where(where))
    lines = _frame(connection, select(tables.lines).where(chosen).order_by(_LINES.order_pk, _LINES.position))
    if lines.empty:
        return batch
    owners = np.searchsorted(keys_of(batch), lines.pop("order_pk").to_numpy(np.int64))
    return Batch(batch.orders, lines.drop(columns="position").assign(order=owners))


@lru_cache(maxsize=32)
def _selected(*names: str) -> Select[Any]:
    return select(*(_ORDERS[name] for name in names))


def load_purchases(connection: Connection, where: ColumnElement[bool]) -> Batch:
    """Return orders with only what says who bought, and how much. `items` stands in for their lines."""
    items = select(func.sum(func.coalesce(_LINES.quantity, 1))).where(_LINES.order_pk == _ORDERS.pk)
    query = select(*(_ORDERS[name] for name in _PURCHASE), items.scalar_subquery().label("items"))
    frame = _frame(connection, query.where(where))
    return NO_ORDERS if frame.empty else Batch(frame, NO_ORDERS.lines)


def load_by_keys(connection: Connection, pks: Sequence[int], *more: str) -> Batch:
    """Return the orders with the given keys, in the order given."""
    batch = load_orders(connection, among(_ORDERS.pk, pks), *more)
    return batch.take(np.searchsorted(keys_of(batch), pks)) if len(batch) else batch


def load_records(connection: Connection, pks: Sequence[int], *more: str, lines: int) -> list[Record]:
    """Return a few orders as `load_by_keys(...).records()` would, but quickly, and with only some lines."""
    query = _selected(*_LOADED, *more).where(among(_ORDERS.pk, pks))
    records = {row.pk: _record(row) for row in connection.execute(query).all()}
    chosen = select(tables.lines).where(among(_LINES.order_pk, pks), _LINES.position < lines)
    for line in map(_record, connection.execute(chosen.order_by(_LINES.order_pk, _LINES.position)).all()):
        del line["position"]
        records[line.pop("order_pk")].setdefault("lines", []).append(line)
    return [records[pk] for pk in pks]


def _record(row: AnyRow) -> Record:
    record = {name: value for name, value in zip(row._fields, row, strict=True) if value is not None}
    extras = json.loads(record.pop("extras", "{}"))
    return record | {fields.EXTRA + name: value for name, value in extras.items()}


def names_of(connection: Connection, pks: Iterable[int]) -> dict[int, tuple[str, str]]:
    """Return the store and id of some orders."""
    query = select(_ORDERS.pk, _ORDERS.store, _ORDERS.order_id).where(among(_ORDERS.pk, pks))
    return {pk: (store, order_id) for pk, store, order_id in connection.execute(query)}


def keys_of(batch: Batch) -> Ints:
    """Return the database keys of loaded orders."""
    return batch.whole_numbers("pk")


def find_stored(connection: Connection, order_ids: Iterable[str]) -> dict[tuple[str, str], tuple[int, bytes]]:
    """Return the key and fingerprints of each stored order that has one of some ids."""
    query = select(_ORDERS.store, _ORDERS.order_id, _ORDERS.pk, _ORDERS.seen)
    rows = connection.execute(query.where(among(_ORDERS.order_id, order_ids)))
    return {(store, order_id): (pk, seen) for store, order_id, pk, seen in rows}


def insert_orders(connection: Connection, batch: Batch, source_id: int | None, now: int) -> Ints:
    """Store new orders, and return their keys."""
    pks = reserve_keys(connection, _ORDERS.pk, len(batch))
    columns = _columns(batch.orders, tables.orders)
    _note_filled(connection, columns, batch)
    columns |= {"pk": pks, "source_id": [source_id] * len(batch), "received_at": [now] * len(batch)}
    insert_many(connection, tables.orders, columns)
    _insert_lines(connection, batch, np.array(pks, np.int64))
    return np.array(pks, np.int64)


def update_orders(connection: Connection, batch: Batch, source_id: int | None) -> None:
    """Store new versions of loaded orders."""
    pks = keys_of(batch)
    columns = _columns(batch.orders.drop(columns=["pk", "order_id", "store"]), tables.orders, or_blank=True)
    _note_filled(connection, columns, batch)
    columns |= {"key": pks.tolist()} | ({"source_id": [source_id] * len(batch)} if source_id else {})
    execute_many(connection, update(tables.orders).where(_ORDERS.pk == bindparam("key")), columns)
    connection.execute(delete(tables.lines).where(among(_LINES.order_pk, pks.tolist())))
    _insert_lines(connection, batch, pks)


def still_pending(connection: Connection, pks: Ints, versions: Ints) -> Mask:
    """Tell which of some orders still wait for a score in those versions."""
    waiting = pending_among(pks.tolist())
    # Versions only go up, so if their sum is the same, each is.
    if signature(connection, waiting) == (len(pks), pks.sum(), versions.sum()):
        return np.ones(len(pks), bool)
    now = dict(connection.execute(select(_ORDERS.pk, _ORDERS.version).where(waiting)).all())
    return np.array([now.get(pk) for pk in pks.tolist()]) == versions


def make_pending(connection: Connection, pks: Iterable[int]) -> None:
    """Have some orders scored again, as if they had been edited."""
    connection.execute(
        update(tables.orders).where(among(_ORDERS.pk, pks)).values(version=_ORDERS.version + 1)
    )


def save_scores(connection: Connection, pks: Ints, versions: Ints, model_id: int, *results: Floats) -> None:
    """Record the score, the detectors' scores and the profile of some versions of orders."""
    scores, detectors, profiles = results
    columns = {"key": pks.tolist(), "scored_version": versions.tolist(), "model_id": [model_id] * len(pks)}
    packed = {"detector_scores": _packed(detectors, "<f4"), "profile": _packed(profiles, "<f2")}
    update_many(connection, _ORDERS.pk, {**columns, "score": scores.tolist(), **packed})


def as_loaded(batch: Batch, received_at: int) -> Batch:
    """Return orders that were just inserted as `load_orders` would, with `received_at`."""
    orders = _filled(batch.orders.drop(columns=["row", "seen"], errors="ignore"))
    return Batch(orders.assign(received_at=received_at), _filled(batch.lines))


def signature(connection: Connection, where: ColumnElement[bool]) -> tuple[int, int, int]:
    """Return the count of some orders, and the sums of their keys and of their versions."""
    count, keys, versions = connection.execute(_SIGNATURE.where(where)).one()
    return count, int(keys or 0), int(versions or 0)


def _filled(frame: pd.DataFrame) -> pd.DataFrame:
    blank = [name for name, column in frame.items() if column.array.isna().all()] if len(frame) else []
    return frame.drop(columns=blank) if blank else frame


def _filled_names(connection: Connection) -> list[str]:
    """Most shops fill few of the columns, and fetching a blank costs as much as fetching a value."""
    return getattr(find_mark(connection, _FILLED), "state", ["pk"])


def _note_filled(connection: Connection, columns: Iterable[str], batch: Batch) -> None:
    known, names = _filled_names(connection), [*columns, *[_HAS_LINES] * bool(len(batch.lines))]
    if new := [name for name in names if name not in known]:
        set_mark(connection, _FILLED, 0, [*known, *new])


def _packed(rows: Floats, dtype: str) -> list[bytes]:
    rows = np.ascontiguousarray(rows, dtype)
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()


def _insert_lines(connection: Connection, batch: Batch, pks: Ints) -> None:
    if not len(batch.lines):
        return
    positions = np.arange(len(batch.lines)) - batch.line_bounds[batch.owners]
    columns = {"order_pk": pks[batch.owners].tolist(), "position": positions.tolist()}
    insert_many(connection, tables.lines, _columns(batch.lines, tables.lines) | columns)


def _columns(frame: pd.DataFrame, table: Table, *, or_blank: bool = False) -> dict[str, Sequence[Any]]:
    """Return what to store, with the extra columns as one of JSON. A blank column goes in only if asked."""
    columns: dict[str, Sequence[Any]] = {}
    members = []
    for name, cells in frame.items():
        if name.startswith(fields.EXTRA):
            codes, distinct = distinct_texts(cells)
            start = f",{_quoted(name.removeprefix(fields.EXTRA))}:"
            members.append(
                pa.array([*(start + _quoted(text) for text in distinct), ""]).take(
                    codes % (len(distinct) + 1)
                )
            )
        elif name in table.c and (or_blank or not cells.array.isna().all()):
            columns[name] = python_values(cells)
    if members:
        texts = pc.binary_replace_slice(pc.binary_join_element_wise(*members, "}", ""), 0, 1, "{")
        columns["extras"] = pc.if_else(pc.equal(texts, "{"), None, texts).to_pylist()
    return columns


_quoted = json.encoder.encode_basestring


def _frame(connection: Connection, query: Select[Any]) -> pd.DataFrame:
    chunks = []
    for chunk in fetch_columns(connection, query):
        filled = {
            name: values
            for name, values in chunk.items()
            if values[0] is not None or values.count(None) < len(values)
        }
        if extras := filled.pop("extras", None):
            records = json.loads("[" + ",".join([text or "{}" for text in extras]) + "]")
            for name in dict.fromkeys(chain.from_iterable(records)):
                filled[fields.EXTRA + name] = tuple(map(dict.get, records, repeat(name), strict=False))
        chunks.append(
            pd.DataFrame({name: typed_column(name, values) for name, values in filled.items()}, copy=False)
        )
    return chunks[0] if len(chunks) == 1 else pd.concat(chunks or [pd.DataFrame()], ignore_index=True)
