"""The columnar batch in which orders move between layers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from orderwatch import fields
from orderwatch.arrays import Floats, Ints, Mask

Record = dict[str, Any]

_DTYPES = {
    **dict.fromkeys((*fields.TEXT_FIELDS, *fields.LINE_TEXT_FIELDS), "str"),
    **dict.fromkeys((*fields.TIME_FIELDS, *fields.MONEY_FIELDS, *fields.LINE_MONEY_FIELDS), "Int64"),
    "quantity": "float64",
    "items": "float64",
    "order": "int64",
    "pk": "Int64",
    "order_pk": "int64",
    "position": "int64",
    "version": "Int64",
    "received_at": "Int64",
}
_ALWAYS = ("store", "order_id", "placed_at", "total")
_TEXT = pd.StringDtype("pyarrow", np.nan)
_FAILED = r"^(?:payment[ _-]?|wc-)?(?:failed|failure|declined|denied|refused)(?:[ _-]?payment)?$"


@dataclass(frozen=True)
class Batch:
    """Orders and their lines.

    `orders` has a row per order. `lines` has a row per line, sorted by `order`, the position of its
    order. A column that is absent is blank. Times are microseconds and money is ten-thousandths.
    """

    orders: pd.DataFrame
    lines: pd.DataFrame
    # What has been worked out from them already.
    derived: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.orders)

    @classmethod
    def from_records(cls, records: Sequence[Mapping[str, Any]]) -> Batch:
        """Build a batch from a mapping per order, with its lines as a list under `lines`."""
        if not records:
            return NO_ORDERS
        lines = [
            {**line, "order": position}
            for position, record in enumerate(records)
            for line in record.get("lines", ())
        ]
        return cls(_frame(records, _ALWAYS), _frame(lines, ("order",)))

    @classmethod
    def concat(cls, batches: Iterable[Batch]) -> Batch:
        """Join batches end to end."""
        parts = [batch for batch in batches if len(batch)]
        if len(parts) < 2:
            return parts[0] if parts else NO_ORDERS
        offsets = np.cumsum([0, *map(len, parts[:-1])])
        orders = pd.concat([part.orders for part in parts], ignore_index=True)
        if not any(len(part.lines) for part in parts):
            return cls(orders, parts[0].lines)
        owners = np.concatenate([part.owners + at for part, at in zip(parts, offsets, strict=True)])
        return cls(orders, pd.concat([part.lines for part in parts], ignore_index=True).assign(order=owners))

    @cached_property
    def owners(self) -> Ints:
        """The position of each line's order."""
        return self.lines["order"].to_numpy(np.int64) if len(self.lines) else np.zeros(0, np.int64)

    @cached_property
    def line_bounds(self) -> Ints:
        """Order `i` owns the lines from `line_bounds[i]` up to `line_bounds[i + 1]`."""
        return np.searchsorted(self.owners, np.arange(len(self) + 1))

    @property
    def times(self) -> Ints:
        """When each order was placed."""
        return self.whole_numbers("placed_at")

    @cached_property
    def failed(self) -> Mask:
        """Whether each order's payment failed, the only part of a status that is known at the time."""
        if "status" not in self.orders:
            return np.zeros(len(self), bool)
        return text_mask(
            pc.match_substring_regex(arrow_text(self.orders["status"]), _FAILED, ignore_case=True)
        )

    def whole_numbers(self, name: str) -> Ints:
        """Return a column of the orders that has no blanks, such as their keys. It is converted once."""
        if name not in self.derived:
            self.derived[name] = self.orders[name].to_numpy(np.int64) if len(self) else np.zeros(0, np.int64)
        return self.derived[name]

    def take(self, positions: Ints) -> Batch:
        """Return the orders at the given positions, in that order."""
        if len(positions) == len(self) and np.array_equal(positions, np.arange(len(self))):
            return self
        if not len(self.lines):
            return Batch(_taken(self.orders, positions), self.lines)
        rows, owners = spans(self.line_bounds[positions], self.line_bounds[positions + 1])
        return Batch(_taken(self.orders, positions), _taken(self.lines, rows).assign(order=owners))

    def time_order(self) -> Ints:
        """Return the positions sorted by `placed_at` and then id. Shorter ids go first, so 9 precedes 10."""
        if np.all(np.diff(self.times) > 0):
            return np.arange(len(self))
        ids, stores = arrow_text(self.orders["order_id"]), arrow_text(self.orders["store"])
        keys = pa.table({"time": self.times, "length": pc.utf8_length(ids), "id": ids, "store": stores})
        return (
            pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
            .to_numpy()
            .astype(np.int64)
        )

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


def typed_column(name: str, values: Sequence[Any]) -> Any:
    """Return plain values, with None for blanks, as the type that a batch holds that column in."""
    dtype = "str" if name.startswith(fields.EXTRA) else _DTYPES.get(name, "object")
    if dtype == "Int64":  # Arrow is the quick way in for integers with gaps.
        numbers = pa.array(values, pa.int64())
        blank = numbers.is_null().to_numpy(zero_copy_only=False)
        return pd.arrays.IntegerArray(numbers.fill_null(0).to_numpy().copy(), blank)
    if dtype == "str":
        return text_array(pa.array(values, pa.large_string()))
    return pd.Series(values, dtype=dtype) if dtype == "object" else np.array(values, dtype)


def text_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return a text column, all blank if the frame has none."""
    if name in frame:
        return frame[name]
    return pd.Series(text_array(pa.nulls(len(frame), pa.large_string())), frame.index)


def float_column(frame: pd.DataFrame, name: str) -> Floats:
    """Return a numeric column as floats, with NaN for blanks."""
    if name not in frame:
        return np.full(len(frame), np.nan)
    return frame[name].to_numpy(np.float64, na_value=np.nan)


def python_values(column: pd.Series) -> list[Any]:
    """Return a column as plain Python values, with None for blanks."""
    if column.dtype == _TEXT:
        return arrow_text(column).to_pylist()
    return column.to_numpy(dtype=object, na_value=None).tolist()


def text_mask(answers: pa.ChunkedArray) -> Mask:
    """Return Arrow's answers about some cells, with False for the blanks."""
    return answers.fill_null(False).to_numpy()


def text_array(texts: pa.Array) -> Any:
    """Return Arrow's text as pandas holds it."""
    return pd.arrays.ArrowStringArray(texts, dtype=_TEXT)


def arrow_text(column: pd.Series) -> pa.ChunkedArray:
    """Return a text column for Arrow's own functions, which cost a tenth of pandas' on a few rows."""
    return (column if column.dtype == _TEXT else column.astype("str")).array.__arrow_array__()


def distinct_texts(column: pd.Series) -> tuple[Ints, list[str]]:
    """Return a text column's different values, and each cell's place among them, or -1 for a blank."""
    encoded = arrow_text(column).combine_chunks().dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy().astype(np.int64), encoded.dictionary.to_pylist()


def hash_text(values: pd.Series, salt: str = "", spelling: Callable[[str], str] | None = None) -> Ints:
    """Return a 64-bit hash of each value, the same in every process, and 0 for blanks.

    With a `spelling`, what is hashed is its result, and an empty one counts as blank.
    """
    codes, distinct = distinct_texts(values)
    texts = np.array([*(map(spelling, distinct) if spelling else distinct), salt], object)
    hashes = pd.util.hash_array(texts, categorize=False).view(np.int64)
    mixed = mix(hashes, hashes[-1:])
    mixed[-1] = 0
    return (np.where(texts == "", 0, mixed) if spelling else mixed)[codes]


def mix(first: Ints, second: Ints) -> Ints:
    """Return a 64-bit hash of each pair."""
    return _scrambled(_scrambled(first) + second)


def _scrambled(values: Ints) -> Ints:
    """The last step of SplitMix64 (Steele, Lea and Flood, 2014). These hashes are stored, so it must stay."""
    bits = np.asarray(values).astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> shift
        bits *= factor
    bits ^= bits >> 31
    return bits.view(np.int64)


def spans(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Return every index in the ranges `starts[i]:ends[i]`, and the `i` that each came from."""
    sizes = ends - starts
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(owners)) + (starts - (np.cumsum(sizes) - sizes))[owners], owners


def _taken(frame: pd.DataFrame, positions: Ints) -> pd.DataFrame:
    is_run = len(positions) > 0 and positions[0] >= 0 and (np.diff(positions) == 1).all()
    taken = frame.iloc[positions[0] : positions[-1] + 1] if is_run else frame.take(positions)
    taken.index = pd.RangeIndex(len(positions))
    return taken


def _frame(records: Sequence[Mapping[str, Any]], required: Sequence[str]) -> pd.DataFrame:
    names = dict.fromkeys([*required, *(name for record in records for name in record if name != "lines")])
    columns = {name: typed_column(name, [record.get(name) for record in records]) for name in names}
    return pd.DataFrame(columns, copy=False)


def _records(frame: pd.DataFrame) -> list[Record]:
    names = list(frame.columns)
    rows = zip(*(python_values(frame[name]) for name in names), strict=True)
    return [{n: value for n, value in zip(names, row, strict=True) if value is not None} for row in rows]


NO_ORDERS = Batch(_frame([], _ALWAYS), _frame([], ("order",)))
