"""Delimited text becomes a table of text cells, and no row goes missing on the way."""

import csv
import gzip
import io
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from orderwatch.errors import InputError
from orderwatch.orders import Rejected
from orderwatch.sources.mapping import guess_mapping
from orderwatch.sources.options import ReadOptions

MAX_FILE_BYTES = 2**30
MAX_COLUMNS = 1000

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_CHUNK_ROWS = 20_000
# Left free to choose, chardet takes mostly-ASCII Western files for rarer code pages.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


@dataclass(frozen=True)
class Table:
    """Trimmed text cells with NaN for blanks, indexed by the line of the file on which each row starts."""

    cells: pd.DataFrame
    rejected: list[Rejected]
    delimiter: str


def read_bytes(path: Path) -> bytes:
    """Return a file's contents, unpacked if its name ends in `.gz`."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = b"".join(islice(iter(lambda: file.read(2**24), b""), MAX_FILE_BYTES // 2**24 + 1))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError("the gzip data is damaged or incomplete. Copy or export it again.") from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"holds more than {MAX_FILE_BYTES // 2**20:,} MB of text. Split it, by month say.")
    return data


def decode_lines(data: bytes, encoding: str | None) -> list[str]:
    """Return the lines of a text file, with their endings."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"%PDF", b"\x1f\x8b")):
        raise InputError("is not a text file. Save it as CSV, or give a gzip file a name ending in .gz.")
    found = (
        encoding or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    try:
        return io.TextIOWrapper(io.BytesIO(data), found or "utf-8", newline="").readlines()
    except UnicodeError as error:
        raise InputError(
            f"is not {found or 'utf-8'} text. Save it as UTF-8, or name its encoding in the setting "
            "files.encoding."
        ) from error


def parse_table(lines: Sequence[str], options: ReadOptions, first_row: int = 1) -> Table:
    """Parse the rows from line `first_row` on, under the header found near the top."""
    header_at, delimiter, header = _find_header(lines, options)
    width = len(header)
    chunks, rejected, short = [], [], {}
    rows = _rows(lines, max(header_at + 1, first_row - 1), delimiter, width)
    kept: dict[int, tuple[str, ...]] = {}
    for number, cells in rows:
        if len(cells) != width:
            if not any(map(str.strip, cells)):
                continue
            if any(map(str.strip, cells[width:])):
                rejected.append(_misshapen(lines, number, len(cells), width))
                continue
            if len(cells) < width:
                short[number] = len(cells)
            cells = (cells + [""] * width)[:width]
        if cells != header:
            kept[number] = tuple(cells)  # The garbage collector soon stops visiting tuples of text.
        if len(kept) == _CHUNK_ROWS:
            chunks.append(_frame(kept, width))
            kept = {}

    table = pd.concat([*chunks, _frame(kept, width)])
    table.columns = _unique_names(header)
    table = table[table.notna().any(axis=1)]
    if _lost_a_cell(table, short):
        rejected += [_misshapen(lines, number, count, width) for number, count in short.items()]
        table = table.drop(index=list(short))
    return Table(table, rejected, delimiter)


def _find_header(lines: Sequence[str], options: ReadOptions) -> tuple[int, str, list[str]]:
    """Take the line and separator that give the most known column names, which passes over titles."""
    candidates = []
    for at, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for delimiter in _DELIMITERS:
            if len(line) > csv.field_size_limit() or line.count(delimiter) >= MAX_COLUMNS:
                continue
            cells = _lenient(line.lstrip("\ufeff"), delimiter)
            names = [cell.strip() for cell in cells]
            rank = (len(guess_mapping(names, options.columns)), sum(map(bool, names)), -at)
            candidates.append((rank, at, delimiter, cells))
    if not any(rank[1] for rank, *_ in candidates):
        raise InputError("is empty. It needs a header row and a row for each order or line.")
    _, at, delimiter, cells = max(candidates, key=lambda candidate: candidate[0])
    if max(map(len, lines[: at + 1])) > csv.field_size_limit() or (
        len(cells) == 1 and max(map(lines[at].count, _DELIMITERS)) >= MAX_COLUMNS
    ):
        raise InputError(f"has more than {MAX_COLUMNS:,} columns. Export only the ones that describe orders.")
    return at, delimiter, cells


def _rows(lines: Sequence[str], start: int, delimiter: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and cells. A stray quote spoils its own line, not the ones after it."""
    while start < len(lines):
        offset = start
        source = map(lines.__getitem__, range(offset, len(lines)))
        reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                end = offset + reader.line_num
                if end > start + 1 and len(cells) != width and lines[start].count(delimiter) >= width - 1:
                    break
                yield start + 1, cells
                start = end
            else:
                return
        except csv.Error:
            pass
        yield start + 1, _alone(lines[start], delimiter, width)
        start += 1


def _alone(line: str, delimiter: str, width: int) -> list[str]:
    """Read one line whose quoting is broken, taking its quotes as plain text if that fits the header."""
    if len(line) > csv.field_size_limit():
        return ["too long"] * (MAX_COLUMNS + 1)
    cells = _lenient(line, delimiter)
    return cells if len(cells) == width else line.rstrip("\r\n").split(delimiter)


def _lenient(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _frame(rows: dict[int, tuple[str, ...]], width: int) -> pd.DataFrame:
    cells = pc.utf8_trim_whitespace(pa.array(rows.values(), pa.list_(pa.large_string())).flatten())
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    columns = {at: pd.array(cells.take(np.arange(at, len(cells), width)), "str") for at in range(width)}
    return pd.DataFrame(columns, np.fromiter(rows, np.int64))


def _lost_a_cell(table: pd.DataFrame, short: dict[int, int]) -> bool:
    """Some programs leave out trailing blanks. A rare short row among full ones has shifted instead."""
    rare = 0 < len(short) <= max(1, len(table) // 50)
    return rare and table.iloc[:, -1].isna().sum() == len(short) < len(table)


def _misshapen(lines: Sequence[str], number: int, count: int, width: int) -> Rejected:
    line = lines[number - 1].rstrip("\r\n")
    if len(line) > csv.field_size_limit():
        return Rejected(number, f"the row is longer than {csv.field_size_limit():,} characters", line)
    reason = f"the row has {count} cells and the header has {width}; check its separators and quotes"
    return Rejected(number, reason, line)


def _unique_names(header: Sequence[str]) -> list[str]:
    names, counts = [], Counter[str]()
    for at, cell in enumerate(header, 1):
        name = cell.strip() or f"unnamed {at}"
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
    return names
