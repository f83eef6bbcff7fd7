"""Nested records, from JSON or anywhere else, become a table with a row for each line."""

import json
from collections import UserDict
from collections.abc import Collection, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any

import pandas as pd

from orderwatch.errors import InputError
from orderwatch.orders import Rejected
from orderwatch.sources.mapping import AMOUNT_FIELDS, LINES, guess_mapping, words_of
from orderwatch.sources.table import (
    MAX_CELL_LENGTH,
    MAX_COLUMNS,
    TOO_MANY_COLUMNS,
    Numeral,
    Table,
    cell_text,
    text_frame,
)

MAX_DEPTH = 32
MAX_LINES = 10_000

_LINE_LISTS = ("lines", "lineitems", "items", "orderlines", "orderitems", "products")
_WRAPPERS = ("orders", "order", "data", "object", "body", "results", "records", "rows", "items")
_MOST_CELLS = 30_000_000
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


class _Texts(UserDict[int, Any]):
    """Records, written as JSON only if one is asked for."""

    def __getitem__(self, number: int) -> str:
        return cell_text(json.dumps(self.data[number], ensure_ascii=False, default=cell_text))


def parse_json(text: str | bytes) -> Any:
    """Parse JSON, keeping every number exactly as it was written."""
    try:
        return json.loads(text, parse_float=Numeral, parse_constant=lambda _: None)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        raise InputError(f"is not valid JSON: {error}") from None


def records_in(document: Any) -> list[Any]:
    """Return the orders in a document: itself, its items, or those in a wrapper such as `{"orders": []}`."""
    for _ in range(MAX_DEPTH):
        if (
            not isinstance(document, dict)
            or guess_mapping(list(document)[:MAX_COLUMNS], {}).keys() & AMOUNT_FIELDS
        ):
            break
        lower = {key.lower(): value for key, value in document.items()}
        inner = next((lower[key] for key in _WRAPPERS if isinstance(lower.get(key), dict | list)), None)
        if inner is None or (
            inner is lower.get("items") and "placed_at" in guess_mapping(list(document), {})
        ):
            break
        document = inner
    return document if isinstance(document, list) else [document]


def records_table(
    records: Mapping[int, Any], rejected: list[Rejected] | None = None, keep: Collection[str] = ()
) -> Table:
    """Flatten numbered records: `customer.email`, `lines.sku`. With columns to `keep`, drop the others."""
    texts, rejected = _Texts(records), list(rejected or ())
    rows: list[dict[str, str]] = []
    origins: list[int] = []
    nested = False
    for number, record in records.items():
        try:
            order, lines = _flattened(record, keep)
        except InputError as error:
            rejected.append(Rejected(number, f"it {error}", _shallow_text(texts, number)))
            continue
        nested |= lines is not None
        rows += [order | lines[0], *lines[1:]] if lines else [order]
        origins += [number] * len(lines or [order])
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    if len(names) > MAX_COLUMNS or len(names) * len(rows) > _MOST_CELLS:
        raise InputError(TOO_MANY_COLUMNS)
    index = range(len(rows)) if nested else origins
    cells = text_frame(
        dict(zip(index, (tuple(map(row.get, names)) for row in rows), strict=True)), len(names)
    )
    return Table(
        cells.set_axis(names, axis=1),
        rejected,
        ",",
        pd.Series(origins, dtype="int64") if nested else None,
        texts,
    )


def _shallow_text(texts: _Texts, number: int) -> str:
    try:
        return texts[number]
    except RecursionError:
        return ""


def _flattened(record: Any, keep: Collection[str]) -> tuple[dict[str, str], list[dict[str, str]] | None]:
    if not isinstance(record, dict):
        raise InputError("is not an object with an order's fields")
    lists = list in map(type, record.values())
    name = lists and next(
        (key for key, value in record.items() if type(value) is list and _names_lines(key)), None
    )
    if not name:
        return _cells("", record, keep, 0), None
    lines = record[name]
    if len(lines) > MAX_LINES:
        raise InputError(f"has more than {MAX_LINES:,} lines")
    if not all(isinstance(line, dict) for line in lines):
        raise InputError(f"has something under `{name}` that is not an object with a line's fields")
    order = _cells("", {key: value for key, value in record.items() if key != name}, keep, 0)
    return order, [_cells(LINES, line, keep, 0) for line in lines]


def _names_lines(key: str) -> bool:
    return "".join(words_of(key)) in _LINE_LISTS


def _cells(prefix: str, part: dict[str, Any], keep: Collection[str], depth: int) -> dict[str, str]:
    """Of a list of objects, only the first is kept. Plain values in a list are joined."""
    if depth >= MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    cells: dict[str, str] = {}
    for name, value in zip(_column_names(prefix, *part), part.values(), strict=True):
        if type(value) is list:
            if any(isinstance(item, list) for item in value):
                raise InputError(f"has a list within a list under `{name[:60]}`")
            value = value[0] if value and isinstance(value[0], dict) else ", ".join(map(cell_text, value))
        if type(value) is dict:
            cells |= _cells(f"{name}.", value, keep, depth + 1)
        elif not keep or name in keep:
            cells[name] = text = value if type(value) is str and value.isascii() else cell_text(value)
            if len(text) > MAX_CELL_LENGTH:
                raise InputError(f"has a value of more than {MAX_CELL_LENGTH:,} characters")
    return cells


@lru_cache(maxsize=64)
def _column_names(prefix: str, *keys: str) -> list[str]:
    return [prefix + cell_text(key).strip() for key in keys]
