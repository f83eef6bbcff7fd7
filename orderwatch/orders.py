"""The columnar batch in which orders move between layers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from orderwatch import fields
from orderwatch.arrays import Floats, Ints, Mask

Record = dict[str, Any]

_DTYPES = {
    **dict.fromkeys((*fields.TEXT_FIELDS, *fields.LINE_TEXT_FIELDS), "str"),
    **dict.fromkeys((*fields.TIME_FIELDS, *fields.MONEY_FIELDS, *fields.LINE_MONEY_FIELDS), "Int64"),
    "quantity": "float64",
    "order": "int64",
    "pk": "Int64",
    "version": "Int64",
}
_FAILED = r"(?:payment[ _-]?|wc-)?(?:failed|failure|declined|denied|refused)(?:[ _-]?payment)?"


@dataclass(frozen=True)
class Batch:
    """Orders and their lines.

    `orders` has a row per order. `lines` has a row per line, sorted by `order`, the position of its
    order. A column that is absent is blank. Times are microseconds and money is ten-thousandths.
    """

    orders: pd.DataFrame
    lines: pd.DataFrame

    def __len__(self) -> int:
        return len(self.orders)

    @classmethod
    def from_records(cls, records: Sequence[Mapping[str, Any]]) -> "Batch":
        """Build a batch from a mapping per order, with its lines as a list under `lines`."""
        lines = [
            {**line, "order": position}
            for position, record in enumerate(records)
            for line in record.get("lines", ())
        ]
        return cls(_frame(records, ("store", "order_id", "placed_at", "total")), _frame(lines, ("order",)))

    @classmethod
    def concat(cls, batches: Iterable["Batch"]) -> "Batch":
        """Join batches end to end."""
        parts = [batch for batch in batches if len(batch)]
        if len(parts) < 2:
            return parts[0] if parts else cls.from_records([])
        offsets = np.cumsum([0, *map(len, parts[:-1])])
        lines = [part.lines.assign(order=part.owners + at) for part, at in zip(parts, offsets, strict=True)]
        orders = pd.concat([part.orders for part in parts], ignore_index=True)
        return cls(orders, pd.concat(lines, ignore_index=True))

    @cached_property
    def owners(self) -> Ints:
        """The position of each line's order."""
        return self.lines["order"].to_numpy(np.int64)

    @cached_property
    def line_bounds(self) -> Ints:
        """Order `i` owns the lines from `line_bounds[i]` up to `line_bounds[i + 1]`."""
        return np.searchsorted(self.owners, np.arange(len(self) + 1))

    @cached_property
    def times(self) -> Ints:
        """When each order was placed."""
        return self.orders["placed_at"].to_numpy(np.int64)

    def take(self, positions: Ints) -> "Batch":
        """Return the orders at the given positions, in that order."""
        rows, owners = spans(self.line_bounds[positions], self.line_bounds[positions + 1])
        lines = self.lines.take(rows).reset_index(drop=True).assign(order=owners)
        return Batch(self.orders.take(positions).reset_index(drop=True), lines)

    def time_order(self) -> Ints:
        """Return the positions sorted by `placed_at` and then id. Shorter ids go first, so 9 precedes 10."""
        if np.all(np.diff(self.times) > 0):
            return np.arange(len(self))
        keys = self.orders[["placed_at", "order_id", "store"]]
        keys = keys.assign(length=keys["order_id"].str.len())
        return keys.sort_values(["placed_at", "length", "order_id", "store"]).index.to_numpy(np.int64)

    def records(self) -> list[Record]:
        """Return a dict per order, without its blanks and with its lines under `lines`."""
        records = _records(self.orders)
        for line in _records(self.lines):
            records[line.pop("order")].setdefault("lines", []).append(line)
        return records


@dataclass(frozen=True)
class Rejected:
    """An input row that could not become an order, kept with the reason and its order's `others`."""

    row: int
    reason: str
    text: str
    others: str = ""


def order_name(order: Record) -> str:
    """Return the label that people know an order by."""
    return order.get("order_name") or order["order_id"]


def order_names(frame: pd.DataFrame) -> list[str]:
    """Return `order_name` for each of a table of orders."""
    return python_values(text_column(frame, "order_name").fillna(frame["order_id"]))


def typed_column(name: str, values: Sequence[Any]) -> pd.Series:
    """Return plain values, with None for blanks, as the type that a batch holds that column in."""
    dtype = "str" if name.startswith(fields.EXTRA) else _DTYPES.get(name, "object")
    if dtype == "Int64":  # Arrow is the quick way in for integers with gaps.
        return pa.array(values, pa.int64()).to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    return pd.Series(values, dtype=dtype)


def text_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return a text column, all blank if the frame has none."""
    return frame[name] if name in frame else pd.Series(index=frame.index, dtype="str")


def float_column(frame: pd.DataFrame, name: str) -> Floats:
    """Return a numeric column as floats, with NaN for blanks."""
    if name not in frame:
        return np.full(len(frame), np.nan)
    return frame[name].to_numpy(np.float64, na_value=np.nan)


def python_values(column: pd.Series) -> list[Any]:
    """Return a column as plain Python values, with None for blanks."""
    return column.to_numpy(dtype=object, na_value=None).tolist()


def payment_failed(status: pd.Series) -> Mask:
    """Tell which statuses mean that the payment failed, the only part of a status known at the time."""
    return status.str.fullmatch(_FAILED, case=False).to_numpy(bool)


def hash_text(values: pd.Series, salt: str = "") -> Ints:
    """Return a 64-bit hash of each value, the same in every process, and 0 for blanks."""
    codes, distinct = pd.factorize(values)
    hashes = pd.util.hash_array(np.append(distinct.to_numpy(object), salt), categorize=False).view(np.int64)
    return np.append(mix(hashes[:-1], hashes[-1:]), 0)[codes]


def mix(first: Ints, second: Ints) -> Ints:
    """Return a 64-bit hash of each pair."""
    return pd.util.hash_array(pd.util.hash_array(first).view(np.int64) + second).view(np.int64)


def spans(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Return every index in the ranges `starts[i]:ends[i]`, and the `i` that each came from."""
    sizes = ends - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(owners)) + (starts - (np.cumsum(sizes) - sizes))[owners], owners


def _frame(records: Sequence[Mapping[str, Any]], required: Sequence[str]) -> pd.DataFrame:
    names = dict.fromkeys([*required, *(name for record in records for name in record if name != "lines")])
    columns = {name: typed_column(name, [record.get(name) for record in records]) for name in names}
    return pd.DataFrame(columns)


def _records(frame: pd.DataFrame) -> list[Record]:
    names = list(frame.columns)
    rows = zip(*(python_values(frame[name]) for name in names), strict=True)
    return [{n: value for n, value in zip(names, row, strict=True) if value is not None} for row in rows]
