"""Results as tables of text, and those tables as CSV, JSON Lines or xlsx."""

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
import pyarrow as pa
import pyarrow.compute as pc
lazy import xlsxwriter

from orderwatch import fields, money
from orderwatch.arrays import Floats, Mask
from orderwatch.compiled import ahead
from orderwatch.errors import ConfigError
from orderwatch.orders import (
    Batch,
    arrow_text,
    distinct_texts,
    python_values,
    text_array,
    text_column,
    typed_column,
)
from orderwatch.scoring.reasons import Reason, word_reasons
from orderwatch.times import MINUTE, SECOND, wall_clock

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
_FORMULA_START = "^[=+\\-@\\t\\r\\n\\x00\uff1d\uff0b\uff0d\uff20]"
_PLAIN_NUMBER = r"^-\d+(\.\d+)?$"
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
    frame, units = orders.orders, np.rint(np.nan_to_num(score) * money.SCALE)
    return pd.DataFrame(
        {
            "order_id": frame["order_id"],
            "placed_at": frame["placed_at"],
            "total": money_text(frame, "total"),
            "currency": text_column(frame, "currency"),
            "score": text_array(_with_decimals(pa.array(units.astype(np.int64), mask=np.isnan(score)))),
            "flagged": text_array(pa.array(flagged).cast(pa.large_string())),
            "incident": text_array(pa.array(incidents, pa.int64()).cast(pa.large_string())),
            "reasons": typed_column("note", worded),
        }
    )


def money_text(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return a money column as `money.to_decimal` writes each amount."""
    if name not in frame:
        return text_column(frame, name)
    places, codes = distinct_texts(text_column(frame, "currency"))
    usual = np.array([money.currency_decimals(code) for code in (*codes, None)])[places]
    texts = _with_decimals(pa.array(frame[name].array, pa.int64()))
    for decimals in np.unique(usual[usual < money.DECIMALS]).tolist():
        spare = f"0{{1,{money.DECIMALS - decimals}}}$" if decimals else r"\.?0{1,4}$"
        texts = pc.if_else(usual == decimals, pc.replace_substring_regex(texts, spare, ""), texts)
    return pd.Series(text_array(texts), frame.index)


def _with_decimals(units: pa.Array) -> pa.Array:
    """Return whole ten-thousandths as text with four decimals."""
    return units.cast(pa.decimal128(19, 0)).view(pa.decimal128(19, money.DECIMALS)).cast(pa.large_string())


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
        utc, blank = table[name].to_numpy(np.int64, na_value=0), table[name].isna().to_numpy()
        local = wall_clock(utc, timezone)
        places, minutes = pd.factorize((local - utc) // MINUTE)
        offsets = [f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in minutes.tolist()]
        plain = pa.array(local // SECOND, pa.timestamp("s"), mask=blank).cast(pa.string())
        text = pc.binary_replace_slice(plain, len("2026-01-31"), len("2026-01-31 "), "T")
        joined = pc.binary_join_element_wise(text, pa.array(offsets, pa.string()).take(places), "")
        texts[name] = text_array(joined.cast(pa.large_string()))
    return table.assign(**texts)


def _rows(table: pd.DataFrame) -> Iterator[tuple[str | None, ...]]:
    return zip(*(python_values(table[name]) for name in table), strict=True)


def _csv(tables: Iterator[pd.DataFrame]) -> Iterator[bytes]:
    first = next(tables)
    yield _csv_rows(pd.DataFrame([first.columns], dtype="str"))
    yield from ahead(_csv_rows, chain([first], tables))


def _csv_rows(table: pd.DataFrame) -> bytes:
    """Arrow's own writer would put quotes around every cell."""
    columns = (arrow_text(cells).combine_chunks().cast(pa.string()) for _, cells in table.items())
    rows = pc.binary_join_element_wise(*map(_csv_cells, columns), ",", null_handling="replace")
    return "\r\n".join([*rows.to_pylist(), ""]).encode()


def _csv_cells(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula, and quotes where needed."""
    if cells.null_count == len(cells):
        return cells
    if pc.any(risky := pc.match_substring_regex(cells, _FORMULA_START)).as_py():
        risky = pc.and_not(risky, pc.match_substring_regex(cells, _PLAIN_NUMBER))
        cells = pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)
    text = bytes(cells.buffers()[2] or b"")
    if any(mark in text for mark in b'",\r\n'):
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
        cells = pc.if_else(pc.match_substring_regex(cells, '[",\\r\\n]'), quoted, cells)
    return cells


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
