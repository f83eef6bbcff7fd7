"""Read a file of orders, from the top or from where it was left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

from orderwatch.errors import InputError
from orderwatch.sources.columns import Layout
from orderwatch.sources.contents import survey
from orderwatch.sources.formats import file_tables, grows_by_lines
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.reader import Reading, read_tables

Progress = Callable[[float], None]

# The share of the time that goes on splitting a large file, before its first order is ready.
_SPLITTING = 0.3


@dataclass(frozen=True)
class Position:
    """How far a file has been read: a digest of its first `size` bytes, and where its last order starts."""

    size: int
    digest: str
    last_order_row: int
    layout: Layout

    def from_the_top(self) -> Position:
        """Return a position that reads everything again, in the same way."""
        return replace(self, last_order_row=1)


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put a file's name in front of any complaint about it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{path}: {error}") from error


class OrderFile:
    """A file, read on from `previous` if it has only grown since.

    Unless it is `finished`, a last line with no ending is left for later, since it may be cut short.
    """

    def __init__(
        self, path: Path, options: ReadOptions, previous: Position | None = None, *, finished: bool = True
    ) -> None:
        self._options = options
        with naming(path):
            earlier = (previous.size, previous.digest) if previous else None
            self.contents = survey(path, earlier, finished=finished)
            if self.contents.unread and not grows_by_lines(self.contents):
                self.contents = survey(path, earlier)
        self.previous = previous if self.contents.grown else None
        self.layout = deepcopy(self.previous.layout) if self.previous else Layout()
        self.last_order_row = self._first_row = self.previous.last_order_row if self.previous else 1

    def readings(self, progress: Progress = lambda _: None) -> Iterator[Reading]:
        """Yield the orders, a part of the file at a time."""
        with naming(self.contents.path):
            tables = file_tables(
                self.contents, self._options, self._first_row, lambda share: progress(_SPLITTING * share)
            )
            for reading in read_tables(
                tables,
                self._options,
                self.layout,
                lambda share: progress(_SPLITTING + (1 - _SPLITTING) * share),
            ):
                if len(reading.batch):
                    self.last_order_row = max(self.last_order_row, int(reading.batch.orders["row"].max()))
                yield reading

    def position(self) -> Position:
        """Return how far the readings so far have got."""
        return Position(self.contents.size, self.contents.digest, self.last_order_row, self.layout)
