"""Delimited text becomes tables of text cells, and no row goes missing on the way."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from pyarrow import csv as arrow_csv

from orderwatch.errors import InputError
from orderwatch.orders import Rejected
from orderwatch.sources.mapping import guess_mapping
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.table import (
    MAX_CELL_LENGTH,
    MAX_COLUMNS,
    TOO_MANY_COLUMNS,
    Table,
    arrow_frame,
    text_frame,
)

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 30
_CHUNK_ROWS = 20_000
_LEAST_TIDY_LINES = 2000
# A row that starts this near the end of a block waits for the next, as a quoted cell may run on.
_LOOK_AHEAD_LINES = 2000


def delimited_tables(
    blocks: Iterator[list[str]], options: ReadOptions, first_row: int = 1
) -> Iterator[Table]:
    """Parse blocks of lines, from line `first_row` on, under the header found near the top."""
    lines, passed = next(blocks, []), 0
    header_at, delimiter, header = _find_header(lines, options)
    start = max(header_at + 1, first_row - 1)
    for following in chain(blocks, [[]]):
        stop = len(lines) - _LOOK_AHEAD_LINES * bool(following)
        if start < stop or not following:
            tidy = _tidy_table(lines[start:stop], passed + start + 1, delimiter, header)
            table, start = (
                (tidy, stop) if tidy else _table(lines, range(start, stop), passed, delimiter, header)
            )
            yield table
        done = min(start, len(lines))
        lines, passed, start = lines[done:] + following, passed + done, start - done


def header_rank(lines: Sequence[str], options: ReadOptions) -> tuple[int, ...]:
    """Return how much the best of some lines looks like a header of orders."""
    return max((rank for rank, *_ in _headers(lines, options)), default=(0,))


def cells_of(line: str, delimiter: str) -> list[str]:
    """Split one line, forgiving its quotes."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _tidy_table(lines: list[str], first_row: int, delimiter: str, header: list[str]) -> Table | None:
    """Return the lines if each is one whole row with nothing to forgive. Arrow splits those much faster."""
    if len(lines) < _LEAST_TIDY_LINES or max(map(len, lines)) > MAX_CELL_LENGTH:
        return None
    cell = f'(?:[^"{delimiter}\\r\\n]*|"(?:[^"\\r\\n]|"")*")'
    whole_row = f"^{cell}(?:[{delimiter}]{cell}){{{len(header) - 1}}}[\\r\\n]*$"
    texts = pa.array(lines, pa.large_string())
    if not pc.all(pc.match_substring_regex(texts, whole_row)).as_py():
        return None
    names = _unique_names(header)
    parsed = arrow_csv.read_csv(
        texts.buffers()[2],
        arrow_csv.ReadOptions(use_threads=False, column_names=list(map(str, range(len(names))))),
        arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
        arrow_csv.ConvertOptions(column_types={str(at): pa.large_string() for at in range(len(names))}),
    )
    cells = arrow_frame(parsed, first_row).set_axis(names, axis=1)
    at = next(at for at, name in enumerate(header) if name.strip())
    if (cells[names[at]] == header[at].strip()).any():  # Perhaps the header again.
        return None
    return Table(cells if cells[names[0]].notna().all() else cells.dropna(how="all"), [], delimiter)


def _table(
    lines: Sequence[str], span: range, passed: int, delimiter: str, header: list[str]
) -> tuple[Table, int]:
    """Return the rows that start in a span of the lines, and where the next starts."""
    width, after = len(header), max(len(lines), span.start)
    chunks, rejected, short = [], [], {}
    kept: dict[int, tuple[str, ...]] = {}
    for at, cells in _rows(lines, span.start, delimiter, width):
        if at >= span.stop:
            after = at
            break
        if len(cells) != width:
            if not any(map(str.strip, cells)):
                continue
            if any(map(str.strip, cells[width:])):
                rejected.append(_misshapen(lines[at], passed + at + 1, len(cells), width))
                continue
            if len(cells) < width:
                short[passed + at + 1] = len(cells)
            cells = (cells + [""] * width)[:width]
        if cells != header:
            kept[passed + at + 1] = tuple(cells)  # The garbage collector soon stops visiting tuples of text.
        if len(kept) == _CHUNK_ROWS:
            chunks.append(text_frame(kept, width))
            kept = {}

    table = pd.concat([*chunks, text_frame(kept, width)])
    table.columns = _unique_names(header)
    table = table[table.notna().any(axis=1)]
    if _lost_a_cell(table, short):
        rejected += [_misshapen(lines[row - passed - 1], row, count, width) for row, count in short.items()]
        table = table.drop(index=list(short))
    return Table(table, rejected, delimiter), after


def _headers(
    lines: Sequence[str], options: ReadOptions
) -> Iterator[tuple[tuple[int, ...], int, str, list[str]]]:
    for at, line in enumerate(lines[:_HEADER_WITHIN_LINES]):
        for delimiter in _DELIMITERS:
            if len(line) <= MAX_CELL_LENGTH and line.count(delimiter) < MAX_COLUMNS:
                cells = cells_of(line.lstrip("\ufeff"), delimiter)
                names = [cell.strip() for cell in cells]
                yield (
                    (len(guess_mapping(names, options.columns)), sum(map(bool, names)), -at),
                    at,
                    delimiter,
                    cells,
                )


def _find_header(lines: Sequence[str], options: ReadOptions) -> tuple[int, str, list[str]]:
    """Take the line and separator that give the most known column names, which passes over titles."""
    candidates = list(_headers(lines, options))
    if not any(rank[1] for rank, *_ in candidates):
        raise InputError("is empty. It needs a header row and a row for each order or line.")
    _, at, delimiter, cells = max(candidates, key=lambda candidate: candidate[0])
    if max(map(len, lines[: at + 1])) > MAX_CELL_LENGTH or (
        len(cells) == 1 and max(map(lines[at].count, _DELIMITERS)) >= MAX_COLUMNS
    ):
        raise InputError(TOO_MANY_COLUMNS)
    return at, delimiter, cells


def _rows(lines: Sequence[str], start: int, delimiter: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's place among the lines, and its cells. A stray quote spoils only its own line."""
    while start < len(lines):
        offset = start
        source = map(lines.__getitem__, range(offset, len(lines)))
        reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                end = offset + reader.line_num
                if end > start + 1 and len(cells) != width and lines[start].count(delimiter) >= width - 1:
                    break
                yield start, cells
                start = end
            else:
                return
        except csv.Error:
            pass
        yield start, _alone(lines[start], delimiter, width)
        start += 1


def _alone(line: str, delimiter: str, width: int) -> list[str]:
    """Read one line whose quoting is broken, taking its quotes as plain text if that fits the header."""
    if len(line) > MAX_CELL_LENGTH:
        return ["too long"] * (MAX_COLUMNS + 1)
    cells = cells_of(line, delimiter)
    return cells if len(cells) == width else line.rstrip("\r\n").split(delimiter)


def _lost_a_cell(table: pd.DataFrame, short: dict[int, int]) -> bool:
    """Some programs leave out trailing blanks. A rare short row among full ones has shifted instead."""
    rare = 0 < len(short) <= max(1, len(table) // 50)
    return rare and table.iloc[:, -1].isna().sum() == len(short) < len(table)


def _misshapen(line: str, number: int, count: int, width: int) -> Rejected:
    line = line.rstrip("\r\n")
    if len(line) > MAX_CELL_LENGTH:
        return Rejected(number, f"the row is longer than {MAX_CELL_LENGTH:,} characters", line)
    reason = f"the row has {count} cells and the header has {width}; check its separators and quotes"
    return Rejected(number, reason, line)


def _unique_names(header: Sequence[str]) -> list[str]:
    names, counts = [], Counter[str]()
    for at, cell in enumerate(header, 1):
        name = cell.strip() or f"unnamed {at}"
        counts[name] += 1
        names.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
    return names
