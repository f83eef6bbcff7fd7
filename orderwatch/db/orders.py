"""Orders and their lines, stored from and loaded into batches."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, Select, Table, bindparam, delete, func, select, update

from orderwatch import fields
from orderwatch.arrays import Floats, Ints
from orderwatch.db import tables
from orderwatch.db.dialect import among, execute_many, fetch_columns, insert_many, insert_new
from orderwatch.db.marks import reserve_keys
from orderwatch.db.tables import AnyRow
from orderwatch.orders import Batch, Record, python_values, typed_column

_ORDERS, _LINES = tables.orders.c, tables.lines.c
_LOADED = ("pk", "version", *fields.ORDER_FIELDS, "extras")
_PURCHASE = ("pk", "store", "customer_id", "email", "placed_at", "total", "currency", "status", "coupon")


def load_orders(connection: Connection, where: ColumnElement[bool], *more: str) -> Batch:
    """Return the orders that meet a condition, in the order of their keys, with any `more` columns."""
    orders = _frame(connection, select(*(_ORDERS[name] for name in (*_LOADED, *more))).where(where))
    if orders.empty:
        return Batch.from_records([])
    orders = orders.sort_values("pk", ignore_index=True)
    chosen = _LINES.order_pk.in_(select(_ORDERS.pk).where(where))
    lines = _frame(connection, select(tables.lines).where(chosen).order_by(_LINES.order_pk, _LINES.position))
    if lines.empty:
        return Batch(orders, Batch.from_records([]).lines)
    owners = np.searchsorted(orders["pk"].to_numpy(np.int64), lines.pop("order_pk").to_numpy(np.int64))
    return Batch(orders, lines.drop(columns="position").assign(order=owners))


def load_purchases(connection: Connection, where: ColumnElement[bool]) -> Batch:
    """Return orders with only what says who bought, and how much. `items` stands in for their lines."""
    items = select(func.sum(func.coalesce(_LINES.quantity, 1))).where(_LINES.order_pk == _ORDERS.pk)
    query = select(*(_ORDERS[name] for name in _PURCHASE), items.scalar_subquery().label("items"))
    frame, nothing = _frame(connection, query.where(where)), Batch.from_records([])
    return nothing if frame.empty else Batch(frame, nothing.lines)


def load_by_keys(connection: Connection, pks: Sequence[int], *more: str) -> Batch:
    """Return the orders with the given keys, in the order given."""
    batch = load_orders(connection, among(_ORDERS.pk, pks), *more)
    return batch.take(np.searchsorted(keys_of(batch), pks)) if len(batch) else batch


def load_records(connection: Connection, pks: Sequence[int], *more: str, lines: int) -> list[Record]:
    """Return a few orders as `load_by_keys(...).records()` would, but quickly, and with only some lines."""
    query = select(*(_ORDERS[name] for name in (*_LOADED, *more))).where(among(_ORDERS.pk, pks))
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
    return batch.orders["pk"].to_numpy(np.int64) if len(batch) else np.zeros(0, np.int64)


def find_stored(connection: Connection, order_ids: Iterable[str]) -> dict[tuple[str, str], tuple[int, bytes]]:
    """Return the key and fingerprints of each stored order that has one of some ids."""
    query = select(_ORDERS.store, _ORDERS.order_id, _ORDERS.pk, _ORDERS.seen)
    rows = connection.execute(query.where(among(_ORDERS.order_id, order_ids)))
    return {(store, order_id): (pk, seen) for store, order_id, pk, seen in rows}


def insert_orders(connection: Connection, batch: Batch, source_id: int | None, now: int) -> Ints:
    """Store new orders, and return their keys."""
    pks = reserve_keys(connection, _ORDERS.pk, len(batch))
    columns = _columns(batch.orders, tables.orders)
    columns |= {"pk": pks, "source_id": [source_id] * len(batch), "received_at": [now] * len(batch)}
    insert_many(connection, tables.orders, columns)
    _insert_lines(connection, batch, np.array(pks, np.int64))
    return np.array(pks, np.int64)


def update_orders(connection: Connection, batch: Batch, source_id: int | None) -> None:
    """Store new versions of loaded orders."""
    pks = keys_of(batch)
    columns = _columns(batch.orders.drop(columns=["pk", "order_id", "store"]), tables.orders)
    columns |= {"key": pks.tolist()} | ({"source_id": [source_id] * len(batch)} if source_id else {})
    execute_many(connection, update(tables.orders).where(_ORDERS.pk == bindparam("key")), columns)
    connection.execute(delete(tables.lines).where(among(_LINES.order_pk, pks.tolist())))
    _insert_lines(connection, batch, pks)


def index_identities(connection: Connection, keys: Mapping[str, Ints], times: Ints, pks: Ints) -> None:
    """Add orders to the identity index."""
    execute_many(connection, insert_new(tables.identities), _identity_rows(keys, times, pks))


def unindex_identities(connection: Connection, keys: Mapping[str, Ints], times: Ints, pks: Ints) -> None:
    """Take orders out of the identity index."""
    matching = (column == bindparam(column.name) for column in tables.identities.c)
    execute_many(connection, delete(tables.identities).where(*matching), _identity_rows(keys, times, pks))


def pending_versions(connection: Connection, pks: Iterable[int]) -> set[tuple[int, int]]:
    """Return the key and version of those of some orders that still wait for a score."""
    query = select(_ORDERS.pk, _ORDERS.version).where(among(_ORDERS.pk, pks))
    return {
        (pk, version)
        for pk, version in connection.execute(query.where(_ORDERS.scored_version != _ORDERS.version))
    }


def make_pending(connection: Connection, pks: Iterable[int]) -> None:
    """Have some orders scored again, as if they had been edited."""
    connection.execute(
        update(tables.orders).where(among(_ORDERS.pk, pks)).values(version=_ORDERS.version + 1)
    )


def save_scores(
    connection: Connection, pks: Ints, scores: Floats, detectors: Floats, profiles: Floats, model_id: int
) -> None:
    """Record the scores of the orders' present versions."""
    statement = (
        update(tables.orders).where(_ORDERS.pk == bindparam("key")).values(scored_version=_ORDERS.version)
    )
    columns = {"key": pks.tolist(), "score": scores.tolist(), "model_id": [model_id] * len(pks)}
    packed = {"detector_scores": _packed(detectors, "<f4"), "profile": _packed(profiles, "<f2")}
    execute_many(connection, statement, columns | packed)


def _packed(rows: Floats, dtype: str) -> list[bytes]:
    rows = np.ascontiguousarray(rows, dtype)
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()


def _insert_lines(connection: Connection, batch: Batch, pks: Ints) -> None:
    positions = np.arange(len(batch.lines)) - batch.line_bounds[batch.owners]
    columns = {"order_pk": pks[batch.owners].tolist(), "position": positions.tolist()}
    insert_many(connection, tables.lines, _columns(batch.lines, tables.lines) | columns)


def _identity_rows(keys: Mapping[str, Ints], times: Ints, pks: Ints) -> dict[str, list[int]]:
    """Sorted by key, so that the index is written front to back."""
    flat = np.concatenate([np.zeros(0, np.int64), *keys.values()])
    used = np.flatnonzero(flat)
    used = used[np.argsort(flat[used], kind="stable")]
    owners = used % max(len(pks), 1)
    return {"key": flat[used].tolist(), "placed_at": times[owners].tolist(), "order_pk": pks[owners].tolist()}


def _columns(frame: pd.DataFrame, table: Table) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {
        name: python_values(frame[name]) for name in frame if name in table.c
    }
    members = None
    for name in (name for name in frame if name.startswith(fields.EXTRA)):
        codes, distinct = pd.factorize(frame[name])
        start = f",{_quoted(name.removeprefix(fields.EXTRA))}:"
        pieces = pd.array([*(start + _quoted(value) for value in distinct.tolist()), ""], "str")[codes]
        members = pieces if members is None else members + pieces
    if members is not None:
        texts = pd.Series(members)
        columns["extras"] = python_values(("{" + texts.str.slice(1) + "}").where(texts != ""))
    return columns


_quoted = json.JSONEncoder(ensure_ascii=False).encode


def _frame(connection: Connection, query: Select[Any]) -> pd.DataFrame:
    chunks = []
    for chunk in fetch_columns(connection, query):
        filled = {name: values for name, values in chunk.items() if values.count(None) < len(values)}
        if extras := filled.pop("extras", None):
            records = json.loads("[" + ",".join(text or "{}" for text in extras) + "]")
            for name in dict.fromkeys(name for record in records for name in record):
                filled[fields.EXTRA + name] = tuple(record.get(name) for record in records)
        chunks.append(
            pd.DataFrame({name: typed_column(name, values) for name, values in filled.items()}, copy=False)
        )
    return pd.concat(chunks, ignore_index=True) if len(chunks) > 1 else next(iter(chunks), pd.DataFrame())
