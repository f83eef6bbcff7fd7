"""The table of text cells that every source is turned into before its columns are read."""

import csv
import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from orderwatch.orders import Rejected, text_array

MAX_COLUMNS = 1000
MAX_CELL_LENGTH = 131_072
TOO_MANY_COLUMNS = f"has more than {MAX_COLUMNS:,} columns. Export only the ones that describe orders."

# A spreadsheet keeps 15 digits of a number, so a longer one has lost its end.
_EXACT_BELOW = 1e15


class Numeral(str):
    """A number from JSON, as it was written."""


@dataclass(frozen=True)
class Table:
    """Trimmed text cells with NaN for blanks, indexed by the number of the row in its source.

    Where one record was spread over a row for each of its lines, the index just counts, and `origin` has
    the record's number. `texts` has the records as they came, if they were not delimited rows.
    """

    cells: pd.DataFrame
    rejected: list[Rejected] = field(default_factory=list)
    delimiter: str = ","
    origin: pd.Series | None = None
    texts: Mapping[int, str] | None = None

    def text_of(self, numbers: Iterable[int]) -> dict[int, str]:
        """Return some of the source's rows, as text that could be sent again."""
        if self.texts is not None:
            return {number: self.texts[number] for number in numbers}
        rows = self.cells.loc[np.fromiter(numbers, np.int64)].fillna("")
        return {number: joined(cells, self.delimiter) for number, *cells in rows.itertuples(name=None)}


def joined(cells: Iterable[str], delimiter: str = ",") -> str:
    """Return cells as one delimited row."""
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerow(cells)
    return text.getvalue().removesuffix("\r\n")


def text_frame(rows: Mapping[int, tuple[str | None, ...]], width: int) -> pd.DataFrame:
    """Return rows of equal width as trimmed cells, with numbered columns."""
    cells = _trimmed(pa.array(rows.values(), pa.list_(pa.large_string())).flatten())
    columns = {at: text_array(cells.take(np.arange(at, len(cells), width))) for at in range(width)}
    return pd.DataFrame(columns, np.fromiter(rows, np.int64), copy=False)


def arrow_frame(table: pa.Table, first_row: int) -> pd.DataFrame:
    """Return Arrow's columns of text as `text_frame` would."""
    columns = {at: text_array(_trimmed(cells.combine_chunks())) for at, cells in enumerate(table.columns)}
    return pd.DataFrame(columns, np.arange(first_row, first_row + len(table)), copy=False)


def _trimmed(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    cells = pc.replace_substring(cells, "\0", "\ufffd")  # PostgreSQL cannot store it.
    return pc.if_else(pc.equal(cells, ""), None, cells)


def cell_text(value: object) -> str:
    """Write a typed value so that it is read back as it was meant."""
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if type(value) is int:
        return str(value)
    if type(value) is Numeral:
        return _unambiguous(value)
    if isinstance(value, float):
        if value != value:
            return ""
        exact = abs(value) < _EXACT_BELOW
        return _unambiguous(
            np.format_float_positional(value, 15, fractional=False, trim="-") if exact else f"{value:.5E}"
        )
    if isinstance(value, Decimal):
        return _unambiguous(f"{value:f}")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else value.isoformat() if isinstance(value, date | time) else str(value)


def _unambiguous(number: str) -> str:
    """With three decimals, it could be taken for thousands."""
    return number + "0" * (number[-4:-3] == "." and number[-3:].isdigit())
