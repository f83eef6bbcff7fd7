"""Tell a file's format from its contents, and turn it into tables of bounded size."""

import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

import pyarrow as pa
lazy import pyarrow.parquet as pq
lazy from python_calamine import CalamineError, CalamineWorkbook

from orderwatch.errors import InputError
from orderwatch.orders import Rejected
from orderwatch.sources import contents as limits
from orderwatch.sources.contents import Contents
from orderwatch.sources.delimited import delimited_tables, header_rank
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.records import parse_json, records_in, records_table
from orderwatch.sources.table import Table, cell_text, joined

# These two can only be read whole.
MAX_JSON_BYTES, MAX_SHEET_BYTES = 2**27, 2**29
MAX_SHEET_CELLS = 50_000_000
RECORDS_PER_BLOCK = 50_000

_WORKBOOKS, _PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"
_JSON_START = re.compile(rb'[\xef\xbb\xbf\xff\xfe\s]*(?:(?:#|//|```).*\n\s*){0,5}(?:\{\s*["}]|\[\s*[\[{\]])')
_SHEET_SIZE = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]+)(\d+)"')


def file_tables(
    contents: Contents,
    options: ReadOptions,
    first_row: int = 1,
    progress: Callable[[float], None] = lambda _: None,
) -> Iterator[Table]:
    """Yield at least one table. Only a format that grows by lines can start at a later `first_row`."""
    if contents.start.startswith(_WORKBOOKS):
        lines = _sheet_lines(contents, options)
        return delimited_tables(in_blocks(lines, 4 * RECORDS_PER_BLOCK), options)
    if contents.start.startswith(_PARQUET):
        return record_tables(_parquet_records(contents, progress))
    if contents.start.startswith((b"%PDF", b"\x1f\x8b")):
        raise InputError("is not a text file. Save it as CSV, or give a gzip file a name ending in .gz.")
    blocks = contents.line_blocks(options.encoding, progress)
    if _JSON_START.match(contents.start.replace(b"\0", b"")):
        return _json_tables(contents, blocks, first_row)
    if contents.has_endless_line:
        raise InputError(
            f"has a line of more than {limits.BLOCK_BYTES // 2**20} MB. "
            "It needs a row for each order or line."
        )
    return delimited_tables(blocks, options, first_row)


def grows_by_lines(contents: Contents) -> bool:
    """Tell whether a file's last line may be unfinished, which a workbook's or a document's cannot."""
    start = contents.start.replace(b"\0", b"")
    is_document = _JSON_START.match(start) and not re.match(rb"[^\n\[{]*\{[^\n]*\}\s*\n", start)
    return not (is_document or contents.start.startswith((*_WORKBOOKS, _PARQUET)))


def record_tables(records: Iterable[Any]) -> Iterator[Table]:
    """Yield records as one or more tables, numbered from 1."""
    for block in in_blocks(enumerate(records, 1), RECORDS_PER_BLOCK):
        yield records_table(dict(block))


def in_blocks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    """Yield lists of some size, and an empty one if there are no items."""
    remaining = iter(items)
    yield list(islice(remaining, size))
    yield from iter(lambda: list(islice(remaining, size)), [])


def _json_tables(contents: Contents, blocks: Iterator[list[str]], first_row: int) -> Iterator[Table]:
    if contents.has_endless_line and contents.size > MAX_JSON_BYTES:
        raise _too_large_for_json()
    first = next(blocks, [])
    filled = list(islice((line.lstrip("\ufeff") for line in first if line.strip()), 5))
    by_lines = (
        len(filled) > 1
        and sum(line.startswith("{") and line.rstrip().endswith("}") for line in filled) > len(filled) / 2
    )
    if by_lines and not filled[0].lstrip().startswith("["):
        numbered = enumerate(chain(first, chain.from_iterable(blocks)), 1)
        yield from map(_json_lines_table, in_blocks(islice(numbered, first_row - 1, None), RECORDS_PER_BLOCK))
    elif contents.size > MAX_JSON_BYTES:
        raise _too_large_for_json()
    else:
        yield from record_tables(records_in(parse_json("".join(chain(first, *blocks)).lstrip("\ufeff"))))


def _too_large_for_json() -> InputError:
    return InputError(
        f"is a JSON document of more than {MAX_JSON_BYTES // 2**20} MB. Save it as JSON Lines, or split it."
    )


def _json_lines_table(lines: list[tuple[int, str]]) -> Table:
    records, rejected = {}, []
    for number, line in lines:
        try:
            if text := line.lstrip("\ufeff").strip():
                records[number] = parse_json(text)
        except InputError as error:
            rejected.append(Rejected(number, f"it {error}", text))
    return records_table(records, rejected)


def _parquet_records(contents: Contents, progress: Callable[[float], None]) -> Iterator[dict[str, Any]]:
    try:
        with pq.ParquetFile(contents.path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            if sum(group.total_byte_size for group in groups) > limits.MAX_FILE_BYTES:
                raise InputError(
                    f"unpacks to more than {limits.MAX_FILE_BYTES // 2**20:,} MB. Split it, by month say."
                )
            for number, batch in enumerate(file.iter_batches(RECORDS_PER_BLOCK)):
                progress(number * RECORDS_PER_BLOCK / file.metadata.num_rows)
                yield from batch.to_pylist()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"is damaged or incomplete Parquet: {error}") from error


def _sheet_lines(contents: Contents, options: ReadOptions) -> Iterator[str]:
    """Return the rows of the sheet that looks most like orders, as delimited lines."""
    try:
        with contents.opened() as file:
            data = io.BytesIO(file.read(MAX_SHEET_BYTES))
        if contents.start.startswith(b"PK"):
            _check_unpacked_size(data)
        data.seek(0)
        book = CalamineWorkbook.from_filelike(data)
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"is not a spreadsheet that can be read ({error}). Save it as xlsx or CSV."
        ) from error

    def lines(sheet: Any) -> Iterator[str]:
        return (joined(map(cell_text, row)) + "\n" for row in (sheet.iter_rows() if sheet.height else ()))

    return lines(max(sheets, key=lambda sheet: header_rank(list(islice(lines(sheet), 30)), options)))


def _check_unpacked_size(data: io.BytesIO) -> None:
    with zipfile.ZipFile(data) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_SHEET_BYTES:
            raise InputError(f"unpacks to more than {MAX_SHEET_BYTES // 2**20} MB. Save it as CSV.")
        for name in archive.namelist():
            with archive.open(name) as member:
                size = _SHEET_SIZE.search(member.read(4096))
            width = size and sum(26**at * (letter - 64) for at, letter in enumerate(reversed(size[1])))
            if size and width and width * int(size[2]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"has a sheet of more than {MAX_SHEET_CELLS:,} cells. Save the orders as CSV."
                )
