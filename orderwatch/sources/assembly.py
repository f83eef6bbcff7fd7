"""Typed rows, one for each order or for each line, become a batch of orders."""

from typing import Any

import numpy as np
import pandas as pd

from orderwatch import fields, money
from orderwatch.arrays import Ints
from orderwatch.orders import Batch, float_column, hash_text, mix, text_column
from orderwatch.sources.columns import Layout, Rows
from orderwatch.sources.options import ReadOptions
from orderwatch.versions import CLASH, SAME_ORDER_WITHIN

_PER_LINE, _PER_ORDER = "per line", "per order"


def assemble(rows: Rows, layout: Layout, options: ReadOptions, origin: pd.Series | None = None) -> Batch:
    """Return the orders in the rows, each with its first `row`. Rows left out get a fault.

    Rows with one `origin` are one record, which is taken whole or not at all.
    """
    values, origin = rows.values, None if origin is None else origin.loc[rows.values.index]
    if origin is not None and "order_id" in values and values["order_id"].hasnans:
        values["order_id"] = values["order_id"].groupby(origin).transform("first")
    values["store"] = text_column(values, "store").fillna(options.store)
    has_lines = any(name in layout.mapping for name in fields.LINE_FIELDS)
    if "order_id" not in values:
        values["order_id"] = _made_ids(values)
    elif has_lines and origin is None:
        values["order_id"] = _ids_on_every_line(values)
    rows.fault(values["order_id"], values["order_id"].array.isna(), "it has no order id")

    # Without lines, rows that share an id are versions of one order, which are reconciled later.
    by_id = has_lines and origin is None
    values["key"] = (
        values.groupby(["store", "order_id"], sort=False).ngroup()
        if by_id
        else values.index
        if origin is None
        else origin
    )
    if has_lines:
        _complete_lines(rows, origin is not None)
    _check_orders(rows)

    good = rows.good()
    if origin is not None and rows.faults:
        good = good[~good["key"].isin(origin[list(rows.faults)])]
    owners = pd.factorize(good["key"])[0]
    if np.any(np.diff(owners) < 0):
        good, owners = good.iloc[np.argsort(owners, kind="stable")], np.sort(owners)
    columns = {name: cells.array for name, cells in good.items() if name != "key"}
    good = pd.DataFrame(columns | {"row": good.index.to_numpy()}, copy=False)
    batch = _fold(good, owners, layout)
    batch = _with_totals(batch, good, owners, rows)
    if origin is not None:
        batch.orders["row"] = origin[batch.orders["row"]].to_numpy()
    return batch


def _made_ids(values: pd.DataFrame) -> pd.Series:
    """Name each row by a hash of its values and its count among identical rows."""
    hashes = np.zeros(len(values), np.int64)
    for name in values:
        hashes += hash_text(values[name].astype("str"), name)
    counts = pd.Series(hashes).groupby(hashes).cumcount().to_numpy()
    return pd.Series([f"{n:016x}" for n in mix(hashes, counts).view(np.uint64).tolist()], values.index, "str")


def _ids_on_every_line(values: pd.DataFrame) -> pd.Series:
    """Some exports give the id on an order's first row only, and only its name, or nothing, on the rest."""
    ids = values["order_id"]
    if not ids.hasnans:
        return ids
    blank = values["placed_at"].isna() & (values["total"].isna() if "total" in values else True)
    same_time = (values["placed_at"] == values["placed_at"].ffill().shift()).fillna(False)
    continues = blank | (same_time & (values["total"].isna() if "total" in values else False))
    described = values[[name for name in ("sku", "description") if name in values]].notna().any(axis=1)
    # A row that starts an order but has lost its id must not hand its lines to the order above.
    starts = ids.fillna("").mask(ids.isna() & continues & described).ffill()
    return starts.mask(starts == "")


def _complete_lines(rows: Rows, are_records: bool) -> None:
    values = rows.values
    if values["placed_at"].hasnans:
        values["placed_at"] = values["placed_at"].fillna(_per_order(values, "placed_at"))
    good = rows.good()
    apart = np.abs(
        float_column(good, "placed_at") - _per_order(good, "placed_at").to_numpy(float, na_value=np.nan)
    )
    rows.fault(good["order_id"], apart > SAME_ORDER_WITHIN, lambda order_id: CLASH.format(order_id=order_id))

    if "unit_price" in values:
        quantity = float_column(values, "quantity") if "quantity" in values else np.ones(len(values))
        # A record with no quantities reads the same alone as beside others that have them.
        if are_records and np.isnan(quantity).any():
            quantity = np.where(_per_order(values, "quantity").isna(), 1.0, quantity)
        product = float_column(values, "unit_price") * quantity
        too_large = np.abs(product) >= money.MAX_AMOUNT * money.SCALE
        rows.fault(values["key"], too_large, "quantity times price is too large to be an amount")
        blank = too_large | np.isnan(product)
        whole = (quantity % 1 == 0) & ~blank
        exact = values["unit_price"].to_numpy(np.int64, na_value=0) * np.where(whole, quantity, 0).astype(
            np.int64
        )
        amounts = np.where(whole, exact, np.where(blank, 0, product).round().astype(np.int64))
        computed = pd.Series(pd.arrays.IntegerArray(amounts, blank), values.index)
        values["line_total"] = values["line_total"].fillna(computed) if "line_total" in values else computed


def _per_order(values: pd.DataFrame, name: str) -> pd.Series:
    """Return, on each row, the first value that its order has in a column."""
    owners = pd.factorize(values["key"].to_numpy(), use_na_sentinel=False)[0]
    return pd.Series(_first(values[name], owners).take(owners), values.index)


def _check_orders(rows: Rows) -> None:
    values = rows.values
    rows.fault(values["key"], values["placed_at"].array.isna(), "it has no date")
    good = rows.good()
    unpriced = np.isnan(float_column(good, "total")) & np.isnan(float_column(good, "line_total"))
    if "total" in good and unpriced.any():
        unpriced &= _per_order(good, "total").array.isna()
    rows.fault(good["key"], unpriced, "it has no total, nor a quantity and a price")


def _fold(good: pd.DataFrame, owners: Ints, layout: Layout) -> Batch:
    """Split rows into orders, which take the first value given for each field, and their lines."""
    line_columns = [name for name in fields.LINE_FIELDS if name in good]
    lines = good[line_columns].assign(order=owners)
    orders = good.drop(columns=line_columns)
    several = len(owners) > 0 and owners[-1] + 1 < len(owners)
    if several:
        grouped = orders.groupby(owners)
        orders = pd.DataFrame({name: _first(orders[name], owners) for name in orders}, copy=False)
        orders["placed_at"] = grouped["placed_at"].min()
        for name in fields.MONEY_FIELDS:
            if name in good and _scope(good, owners, name, layout) == _PER_LINE:
                orders[name] = grouped[name].sum(min_count=1)
        for name in (name for name in good if name.startswith(fields.EXTRA)):
            # A line keeps its own value where it differs from the order's.
            differs = good[name].notna() & (good[name] != orders[name].array.take(owners))
            if differs.any():
                lines[name] = good[name].where(differs)
    if layout.formats.get("total scope") == _PER_LINE:
        lines["line_total"] = good["total"]
    if "discount" in orders:
        orders["discount"] = orders["discount"].abs()
    blank = np.all(
        [np.ones(len(lines), bool), *(lines[n].array.isna() for n in lines if n != "order")], axis=0
    )
    return Batch(orders, lines[~blank].reset_index(drop=True) if blank.any() else lines)


def _first(column: pd.Series, owners: Ints) -> Any:
    """Return an array of each order's first value that is not blank."""
    values = column.array
    filled = np.flatnonzero(~values.isna())[::-1]
    positions = np.full(owners.max(initial=-1) + 1, -1)
    positions[owners[filled]] = filled
    firsts = values.take(positions, allow_fill=len(filled) < len(values))
    return firsts if column.dtype != np.int64 else np.asarray(firsts)


def _scope(good: pd.DataFrame, owners: Ints, name: str, layout: Layout) -> str | None:
    """Decide, once for the file, whether an amount belongs to each line or is the order's, repeated."""
    repeated = np.bincount(owners, np.nan_to_num(float_column(good, name)) != 0) > 1
    if f"{name} scope" not in layout.formats and repeated.any():
        grouped = good[name].where(good[name] != 0).groupby(owners)
        varies = (grouped.min() != grouped.max())[repeated].mean() > 0.25
        if name == "total" and "line_total" in good:
            varies |= (good["total"] == good["line_total"])[repeated[owners]].fillna(False).all()
        layout.formats[f"{name} scope"] = _PER_LINE if varies else _PER_ORDER
    return layout.formats.get(f"{name} scope")


def _with_totals(batch: Batch, good: pd.DataFrame, owners: Ints, rows: Rows) -> Batch:
    """Where the file gives no total, the buyer paid the lines less discount, plus shipping and tax."""
    orders = batch.orders
    if "line_total" not in good or ("total" in orders and not orders["total"].hasnans):
        return batch
    total = good["line_total"].groupby(owners).sum()
    for name, sign in (("discount", -1), ("shipping_fee", 1), ("tax", 1)):
        if name in orders:
            total += sign * orders[name].fillna(0)
    orders["total"] = orders["total"].fillna(total) if "total" in orders else total

    size = np.bincount(owners, np.nan_to_num(np.abs(float_column(good, "line_total"))))
    too_large = size >= 10 * money.MAX_AMOUNT * money.SCALE
    lines = pd.Series(owners, good["row"])
    rows.fault(lines, too_large[owners], "its order's lines add up to too large an amount")
    return batch.take(np.flatnonzero(~too_large)) if too_large.any() else batch
