"""A file uploaded on the page: first a look at how it would be read, and then the import."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from orderwatch.errors import InputError
from orderwatch.monitor.config import FileSource
from orderwatch.monitor.context import Context
from orderwatch.monitor.ingest import Stored, ingest_file
from orderwatch.monitor.intake import holding
from orderwatch.monitor.recipe import read_options
from orderwatch.orders import Record, Rejected
from orderwatch.sources.columns import Layout
from orderwatch.sources.files import OrderFile
from orderwatch.sources.formats import file_tables

_ORDERS_SHOWN = 5


@dataclass(frozen=True)
class Preview:
    """How the start of a file reads. With an `error` it has no orders, and perhaps still its columns."""

    columns: list[str]
    layout: Layout
    count: int
    is_whole: bool
    orders: list[Record]
    rejected: list[Rejected]
    error: str | None


def preview_upload(context: Context, source: FileSource) -> Preview:
    """Read a file's first part, and store nothing."""
    options, columns, layout = read_options(context.config, context.card_key(), source), [], Layout()
    try:
        file = OrderFile(source.path, options)
        columns, layout = list(next(file_tables(file.contents, options)).cells), file.layout
        reading = next(file.readings())
    except InputError as error:
        return Preview(columns, layout, 0, False, [], [], _without_path(error, source.path))
    first = reading.batch.take(np.arange(min(_ORDERS_SHOWN, len(reading.batch)))).records()
    return Preview(
        columns,
        layout,
        len(reading.batch),
        reading.is_last,
        first,
        [*reading.rejected(), *reading.skipped],
        None,
    )


def import_upload(context: Context, source: FileSource) -> Stored:
    """Store an uploaded file, under the name that it had."""
    name = f"upload {source.path.name}"
    try:
        with holding(context, [name], "upload"):
            return ingest_file(context, source.path, source, name=name)
    except InputError as error:
        raise InputError(_without_path(error, source.path)) from error


def _without_path(error: InputError, path: Path) -> str:
    return str(error).replace(str(path), path.name)
