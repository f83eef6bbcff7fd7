"""Store files of orders: whole, or from where a growing one was left."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from orderwatch.compiled import prefetched
from orderwatch.db import orders, sources
from orderwatch.errors import InputError
from orderwatch.monitor import fresh
from orderwatch.monitor.config import FileSource
from orderwatch.monitor.context import Context
from orderwatch.monitor.intake import Intake, holding
from orderwatch.monitor.recipe import read_options
from orderwatch.monitor.scan import FileReport
from orderwatch.sources.columns import Layout
from orderwatch.sources.files import OrderFile, Position, Progress
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.reader import Reading


@dataclass(frozen=True)
class Stored:
    """What reading one file changed. It is `complete` unless its end was left for later."""

    report: FileReport
    new: int
    edited: int
    complete: bool


def import_paths(
    context: Context,
    paths: Sequence[Path],
    announce: Callable[[Stored], None],
    progress: Progress = lambda _: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> list[InputError]:
    """Store files from the top, and return why any could not be read. A source's settings apply.

    `meanwhile` is called whenever orders are about to be stored, which leaves the interpreter half idle.
    """
    errors = []
    fresh.start_keeping(context)
    with holding(context, [source_name(path) for path in paths]):
        for path in paths:
            places = (path.resolve(), path.resolve().parent)
            source = next(
                (each for each in context.config.file_sources if each.path.resolve() in places), None
            )
            try:
                announce(ingest_file(context, path, source, progress=progress, meanwhile=meanwhile))
            except InputError as error:
                errors.append(error)
    return errors


def ingest_file(
    context: Context,
    path: Path,
    source: FileSource | None = None,
    *,
    resume: bool = False,
    finished: bool = True,
    name: str | None = None,
    progress: Progress = lambda _: None,
    meanwhile: Callable[[], object] = lambda: None,
) -> Stored:
    """Store a file that is being held. With `resume`, one that has only grown is read from its last order.

    Unless it is `finished`, an order that its writer may still be in the middle of is left for later.
    """
    name, stamp = name or source_name(path), stamp_of(path)
    with context.database.read() as connection:
        record = sources.find_source(connection, name)
    previous = _position(record.position) if resume and record and record.position else None
    options = read_options(context.config, context.card_key(), source)
    file, readings = _read(context, path, options, previous, finished, progress)
    if record and previous and file.previous:
        with context.database.write() as connection:
            sources.reopen_rejected(connection, record.id, previous.digest, previous.last_order_row)

    intake, complete = (
        Intake(context, name, "file", options.store, file.contents.digest),
        not file.contents.unread,
    )
    for reading in prefetched(readings):
        meanwhile()
        if not complete and len(reading.batch.lines) and reading.is_last and reading.table.origin is None:
            whole = np.flatnonzero(reading.batch.orders["row"] != file.last_order_row)
            reading = replace(reading, batch=reading.batch.take(whole))
        intake.take(reading, partly_stored=True)
        if context.stopping.is_set() and not reading.is_last:
            complete = False
            break
    else:
        intake.note(partly_stored=False, position=asdict(file.position()), stamp=stamp if complete else None)
    report = FileReport(
        path,
        intake.orders,
        file.layout,
        list(intake.extras),
        intake.rejected,
        intake.payments,
        intake.expired,
    )
    return Stored(report, len(intake.new), len(intake.edited), complete)


def source_name(path: Path) -> str:
    """Return the name that a file's record is kept under."""
    return os.fsencode(path.resolve()).decode(errors="backslashreplace")


def stamp_of(path: Path) -> str | None:
    """Return something that changes whenever a file does, or None if it cannot be looked at."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _read(
    context: Context,
    path: Path,
    options: ReadOptions,
    previous: Position | None,
    finished: bool,
    progress: Progress,
) -> tuple[OrderFile, Iterable[Reading]]:
    """Read only the end of a grown file, unless that end turns out to depend on what is above it."""
    file = OrderFile(path, options, previous, finished=finished)
    if not file.previous:
        return file, file.readings(progress)
    reading, *more = islice(file.readings(), 2)
    added = reading.batch.take(np.flatnonzero(reading.batch.orders["row"] > file.previous.last_order_row))
    with context.database.read() as connection:
        revisits = orders.find_stored(connection, added.orders["order_id"].tolist())
    # Made-up ids and rejected rows are both counted among identical rows, from the top.
    if more or revisits or reading.rejected() or "order_id" not in file.layout.mapping:
        file = OrderFile(path, options, file.previous.from_the_top(), finished=finished)
        return file, file.readings(progress)
    return file, [reading]


def _position(stored: dict[str, Any]) -> Position:
    return Position(**{**stored, "layout": Layout(**stored["layout"])})
