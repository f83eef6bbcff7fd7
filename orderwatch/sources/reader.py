"""Read a file of orders, from the top or from where it was left."""

import csv
import hashlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from orderwatch.errors import InputError
from orderwatch.orders import Batch, Rejected
from orderwatch.sources.assembly import assemble
from orderwatch.sources.cards import hash_card_numbers, holds_card_numbers
from orderwatch.sources.columns import Layout, read_columns
from orderwatch.sources.labels import columns_named
from orderwatch.sources.mapping import guess_mapping, require_fields
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.table import Table, decode_lines, parse_table, read_bytes
from orderwatch.versions import CLASH, with_fingerprints

_ID_FIELDS = ("order_id", "sku")


@dataclass(frozen=True)
class Position:
    """How far a file has been read: a digest of its first `size` bytes, and where its last order starts."""

    size: int
    digest: str
    last_order_row: int
    layout: Layout

    def from_the_top(self) -> "Position":
        """Return a position that reads everything again, in the same way."""
        return replace(self, last_order_row=1)


@dataclass(frozen=True)
class Reading:
    """What was read. It has `grown` if it still begins with everything that was read before."""

    batch: Batch
    rejected: list[Rejected]
    position: Position
    grown: bool
    unread_bytes: int
    table: Table

    def all_rejected(self, clashes: Batch) -> list[Rejected]:
        """Return the rejected rows, with those of orders whose ids turned out to belong to other orders."""
        if not len(clashes):
            return self.rejected
        cells = self.table.cells
        column = self.position.layout.mapping.get("order_id")
        reasons = {record["row"]: CLASH.format(order_id=record["order_id"]) for record in clashes.records()}
        if column and len(self.batch.lines):
            ids = cells[column].ffill()
            by_id = {ids[row]: reason for row, reason in reasons.items()}
            reasons = ids[ids.isin(by_id)].map(by_id).to_dict()
        rejected = {each.row: each for each in [*_rejected(self.table, reasons), *self.rejected]}
        return [rejected[row] for row in sorted(rejected)]


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put a file's name in front of any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_orders(
    path: Path, options: ReadOptions, previous: Position | None = None, *, finished: bool = True
) -> Reading:
    """Read a file, going on from `previous` if it has only grown since.

    Unless the file is `finished`, a last line with no ending is left for later, since it may be cut short.
    """
    with naming(path):
        data = read_bytes(path)
        size = len(data) if finished else _complete_length(data)
        if previous and _digest(data, previous.size) != previous.digest:
            previous = None
        first_row = previous.last_order_row if previous else 1
        digest, unread = _digest(data, size), len(data) - size
        lines = decode_lines(data[:size], options.encoding)
        del data
        table = parse_table(lines, options, first_row)
        del lines
        batch, rejected, layout, table = orders_in(table, options, previous.layout if previous else None)
    last_row = int(batch.orders["row"].max()) if len(batch) else first_row
    return Reading(
        batch, rejected, Position(size, digest, last_row, layout), previous is not None, unread, table
    )


def orders_in(
    table: Table, options: ReadOptions, known: Layout | None = None
) -> tuple[Batch, list[Rejected], Layout, Table]:
    """Return a table's orders and rejected rows, how it was read, and the table without card numbers."""
    header = list(table.cells.columns.drop(columns_named(table.cells, options.set_aside)))
    layout = deepcopy(known) or Layout(guess_mapping(header, options.columns))
    require_fields(header, layout.mapping, options.columns)
    table = _without_card_numbers(table, layout, options.card_key)
    rows = read_columns(table.cells[header], layout, options)
    batch = with_fingerprints(assemble(rows, layout, options))
    rejected = sorted([*table.rejected, *_rejected(table, rows.faults)], key=lambda item: item.row)
    return batch, rejected, layout, table


def _without_card_numbers(table: Table, layout: Layout, key: bytes) -> Table:
    spared = [layout.mapping.get(name) for name in _ID_FIELDS]
    found = [name for name in table.cells if name not in spared and holds_card_numbers(table.cells[name])]
    if not found:
        return table
    cells = table.cells.copy()
    for name in found:
        hashes = {cell: hash_card_numbers(cell, key) for cell in cells[name].dropna().unique()}
        cells[name] = cells[name].map(hashes).astype("str")
    rejected = [replace(item, text=hash_card_numbers(item.text, key)) for item in table.rejected]
    return replace(table, cells=cells, rejected=rejected)


def _rejected(table: Table, reasons: dict[int, str]) -> list[Rejected]:
    rows: pd.DataFrame = table.cells.loc[np.fromiter(reasons, np.int64)].fillna("")
    found = []
    for number, *cells in rows.itertuples(name=None):
        text = io.StringIO()
        csv.writer(text, delimiter=table.delimiter).writerow(cells)
        found.append(Rejected(number, reasons[number], text.getvalue().removesuffix("\r\n")))
    return found


def _complete_length(data: bytes) -> int:
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    # In little-endian UTF-16 a line ending is followed by its zero byte.
    return end + (end % 2 if data[end : end + 1] == b"\0" else 0)


def _digest(data: bytes, size: int) -> str:
    return hashlib.sha256(memoryview(data)[:size]).hexdigest()
