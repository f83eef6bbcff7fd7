"""Results as tables of text, and those tables as CSV, JSON Lines or xlsx."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal

import numpy as np
import pandas as pd
lazy import xlsxwriter

from orderwatch import fields, money
from orderwatch.arrays import Floats, Mask
from orderwatch.errors import ConfigError
from orderwatch.orders import Batch, python_values, text_column
from orderwatch.scoring.reasons import Reason, word_reasons

Format = Literal["csv", "jsonl", "xlsx"]

MEDIA_TYPES: dict[Format, str] = {
    "csv": "text/csv",
    "jsonl": "application/x-ndjson",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
REASON_SEPARATOR = " | "
XLSX_ROWS = 1_048_575

_NUMBERS = (*fields.MONEY_FIELDS, "score", "incident")
_TIMES = (*fields.TIME_FIELDS, "verdict_at")
_FORMULA_STARTS = (*"=+-@\t\r\n\0", *"\uff1d\uff0b\uff0d\uff20")
_PLAIN_NUMBER = r"-\d+(\.\d+)?"
_FORMULA_IN_ROW = re.compile(
    r'((?:^|[,;\t|\r\n]) *"? *)(?=[=+\-@\uff1d\uff0b\uff0d\uff20])(?!-[\d.]+(?:,\d+)?"?(?:[,;\t|\r\n]|$))'
)


def result_table(
    orders: Batch,
    score: Floats,
    flagged: Mask,
    incidents: Sequence[int | None],
    reasons: Sequence[Sequence[Reason] | None],
) -> pd.DataFrame:
    """Return the columns that every output begins with. Times are still numbers, and the rest is text."""
    explained = np.array([at for at, its in enumerate(reasons) if its], np.int64)
    worded: list[str | None] = [None] * len(orders)
    for at, order in zip(explained.tolist(), orders.take(explained).records(), strict=True):
        worded[at] = REASON_SEPARATOR.join(word_reasons(reasons[at] or (), order))
    frame = orders.orders
    return pd.DataFrame(
        {
            "order_id": frame["order_id"],
            "placed_at": frame["placed_at"],
            "total": money_text(frame, "total"),
            "currency": text_column(frame, "currency"),
            "score": pd.Series([f"{value:.4f}" for value in score.tolist()], dtype="str").mask(
                np.isnan(score)
            ),
            "flagged": pd.Series(np.where(flagged, "true", "false"), dtype="str"),
            "incident": pd.Series(incidents, dtype="Int64").astype("str"),
            "reasons": pd.Series(worded, dtype="str"),
        }
    )


def money_text(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return a money column as exact decimal text."""
    if name not in frame:
        return text_column(frame, name)
    pairs = list(zip(python_values(frame[name]), python_values(text_column(frame, "currency")), strict=True))
    texts = {pair: str(money.to_decimal(*pair)) for pair in set(pairs) if pair[0] is not None}
    return pd.Series(map(texts.get, pairs), frame.index, dtype="str")


def format_of(path: Path | None) -> Format:
    """Return the format that a file's name suggests."""
    suffix = path.suffix.lower() if path else ""
    return "xlsx" if suffix == ".xlsx" else "jsonl" if suffix in (".jsonl", ".ndjson", ".json") else "csv"


def encode_tables(tables: Iterable[pd.DataFrame], kind: Format, timezone: str) -> Iterator[bytes]:
    """Yield one file, piece by piece, from one or more tables with the same columns."""
    shown = (_with_local_times(table, timezone) for table in tables)
    return {"csv": _csv, "jsonl": _jsonl, "xlsx": _xlsx}[kind](shown)


def defused_rows(rows: Sequence[str]) -> Iterator[str]:
    """Yield delimited rows as they are, but with an apostrophe before anything that could start a formula.

    A rejected row may not split as it should, so every place after any separator counts as a cell's start.
    """
    for row in rows:
        yield _FORMULA_IN_ROW.sub(r"\1'", row)


def _with_local_times(table: pd.DataFrame, timezone: str) -> pd.DataFrame:
    texts = {}
    for name in table.columns.intersection(_TIMES):
        known = table[name].dropna()
        utc = known.to_numpy(np.int64).astype("datetime64[us]")
        local = pd.DatetimeIndex(utc, tz="UTC").tz_convert(timezone).tz_localize(None).to_numpy()
        minutes = pd.Series((local - utc) // np.timedelta64(1, "m"))
        offsets = {m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes.unique()}
        text = pd.Series(np.datetime_as_string(local, "s"), dtype="str") + minutes.map(offsets).astype("str")
        texts[name] = text.set_axis(known.index).reindex(table.index)
    return table.assign(**texts)


def _rows(table: pd.DataFrame) -> Iterator[tuple[str | None, ...]]:
    return zip(*(python_values(table[name]) for name in table), strict=True)


def _csv(tables: Iterator[pd.DataFrame]) -> Iterator[bytes]:
    for at, table in enumerate(tables):
        text = io.StringIO()
        writer = csv.writer(text)
        if at == 0:
            writer.writerow(_defused(pd.Series(table.columns, dtype="str")))
        writer.writerows(_rows(pd.DataFrame({name: _defused(table[name]) for name in table})))
        yield text.getvalue().encode()


def _defused(cells: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = cells.str.startswith(_FORMULA_STARTS)
    return cells.mask(risky & ~cells.str.fullmatch(_PLAIN_NUMBER), "'" + cells) if risky.any() else cells


def _jsonl(tables: Iterator[pd.DataFrame]) -> Iterator[bytes]:
    """Money stays a string, which every JSON reader keeps exact."""
    convert: dict[str, Callable[[str], object]] = {"score": float, "incident": int, "flagged": "true".__eq__}
    for table in tables:
        lines = []
        for row in _rows(table):
            record = dict(zip(table.columns, row, strict=True))
            typed = {name: kind(str(record[name])) for name, kind in convert.items() if record.get(name)}
            lines.append(json.dumps(record | typed, ensure_ascii=False) + "\n")
        yield "".join(lines).encode()


def _xlsx(tables: Iterator[pd.DataFrame]) -> Iterator[bytes]:
    first = next(tables)
    with TemporaryFile() as file:
        with xlsxwriter.Workbook(file, {"constant_memory": True}) as book:
            sheet, bold = book.add_worksheet("Orders"), book.add_format({"bold": True})
            sheet.freeze_panes(1, 1)
            for column, name in enumerate(first.columns):
                sheet.set_column(column, column, {"reasons": 80}.get(name, 25 if name in _TIMES else 14))
                sheet.write_string(0, column, name, bold)
            numeric = first.columns.isin(_NUMBERS)
            for number, row in enumerate(chain.from_iterable(map(_rows, chain([first], tables))), 1):
                if number > XLSX_ROWS:
                    raise ConfigError(
                        f"An xlsx file holds {XLSX_ROWS:,} rows at most. Export as csv instead."
                    )
                for column, cell in enumerate(row):
                    if cell is not None and numeric[column]:
                        sheet.write_number(number, column, Decimal(cell))
                    elif cell is not None:
                        sheet.write_string(number, column, cell)
        file.seek(0)
        yield from iter(lambda: file.read(2**20), b"")
