"""Read a column that says which orders turned out bad."""

import pandas as pd

from orderwatch.errors import InputError, suggestion
from orderwatch.sources.table import Table

_BAD = ("1", "1.0", "1,0", "true", "t", "yes", "y", "bad", "fraud", "confirmed")
_FINE = ("0", "0.0", "0,0", "false", "f", "no", "n", "ok", "good", "fine", "legit", "dismissed", "")


def columns_named(cells: pd.DataFrame, name: str) -> list[str]:
    """Return the columns with a name, in any letter case."""
    return [column for column in cells if column.casefold() == name.casefold()]


def read_labels(table: Table, name: str, *, required: bool) -> pd.Series | None:
    """Return whether each row is labelled bad, or None if there is no such column. A blank is fine."""
    cells = table.cells
    columns = columns_named(cells, name)
    if not columns:
        if required:
            raise InputError(f"there is no column {name!r} for --label. {suggestion(name, cells)}")
        return None
    words = cells[columns[0]].fillna("").str.lower()
    if len(unknown := words[~words.isin((*_BAD, *_FINE))]):
        raise InputError(
            f"row {unknown.index[0]}, column {columns[0]!r}: {unknown.iloc[0][:40]!r} is not a label. Write "
            "1 or true for a bad order, and 0, false or nothing for a fine one."
        )
    return words.isin(_BAD) if table.origin is None else words.isin(_BAD).groupby(table.origin).any()
