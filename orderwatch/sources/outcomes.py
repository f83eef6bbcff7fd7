"""Read a file of known outcomes: an order, a verdict, and perhaps a kind and a note."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from orderwatch.errors import InputError
from orderwatch.orders import Rejected, python_values, text_column
from orderwatch.sources.columns import cleaned_text
from orderwatch.sources.contents import survey
from orderwatch.sources.files import naming
from orderwatch.sources.formats import file_tables
from orderwatch.sources.mapping import guess_mapping, words_of
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.table import Table, cell_text

_REFERENCES = ("order_id", "order_name", "payment_reference")
_OWN_COLUMNS = {"verdict": "verdict", "kind": "kind"}


@dataclass(frozen=True)
class Outcome:
    """One row. `reference` is an order's id, name or payment reference."""

    row: int
    reference: str
    store: str | None
    verdict: str
    kind: str | None
    note: str | None


def read_outcomes(path: Path, encoding: str | None) -> tuple[list[Outcome], list[Rejected]]:
    """Return a file's outcomes, and the rows that do not fit its header."""
    with naming(path):
        tables = list(file_tables(survey(path), ReadOptions(encoding=encoding, columns=_OWN_COLUMNS)))
        table = Table(
            pd.concat([each.cells for each in tables]), [row for each in tables for row in each.rejected]
        )
        mapping = guess_mapping(list(table.cells), _OWN_COLUMNS)
        if "verdict" not in mapping or not mapping.keys() & set(_REFERENCES):
            raise InputError(
                f"needs the columns order_id and verdict. Its columns are: {', '.join(table.cells)}"
            )
    cells = table.cells[list(mapping.values())].set_axis(list(mapping), axis=1)
    reference = text_column(cells, "")
    for name in _REFERENCES:
        reference = reference.fillna(cleaned_text(text_column(cells, name), name))
    columns = (python_values(text_column(cells, name)) for name in ("store", "verdict", "kind", "note"))
    outcomes = [
        Outcome(row, text or "", store, _plain(verdict), _plain(kind) or None, note)
        for row, text, store, verdict, kind, note in zip(
            cells.index, python_values(reference), *columns, strict=True
        )
    ]
    return outcomes, table.rejected


def _plain(cell: str | None) -> str:
    return " ".join(words_of((cell or "").lower()))


def outcomes_in(records: Sequence[Any]) -> list[Outcome]:
    """Return the outcomes in JSON objects, numbered from 1. Anything else names no order."""
    outcomes = []
    for number, record in enumerate(records, 1):
        given = record if isinstance(record, dict) else {}
        reference, store, verdict, kind, note = (
            cell_text(value).strip() if isinstance(value, str | int) else ""
            for value in map(given.get, ("order_id", "store", "verdict", "kind", "note"))
        )
        outcomes.append(
            Outcome(number, reference, store or None, _plain(verdict), _plain(kind) or None, note or None)
        )
    return outcomes
