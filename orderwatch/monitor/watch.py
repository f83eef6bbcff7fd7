"""Watch files and folders, and read each file once its writer seems to have paused."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from orderwatch.db import sources
from orderwatch.errors import InputError, StorageError
from orderwatch.monitor.config import FileSource
from orderwatch.monitor.context import Context, log
from orderwatch.monitor.ingest import Stored, ingest_file, source_name, stamp_of
from orderwatch.monitor.intake import holding
from orderwatch.times import SECOND

# A file is read once it has been still for this long, or has been changing for too long to wait.
SETTLE = SECOND
PATIENCE = 30 * SECOND
# A last line with no ending may be cut short. It is believed once the file has been still for this long.
FINISH = 15 * SECOND

# Archives are picked up too, so that whoever drops one in is told that it cannot be read.
_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".gz",
    ".xlsx",
    ".xls",
    ".ods",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".zip",
)


@dataclass
class _Waiting:
    """A file that differs from what was last read of it."""

    stamp: str | None
    still_since: int
    waiting_since: int
    tried: bool = False
    tried_as_finished: bool = False
    error: str | None = None


class Watcher:
    """Each `poll` reads what has changed, and reports what cannot be read."""

    def __init__(
        self,
        context: Context,
        watched: Sequence[FileSource],
        announce: Callable[[Stored], None] = lambda _: None,
    ) -> None:
        self._context = context
        self._watched = watched
        self._announce = announce
        self._waiting: dict[Path, _Waiting] = {}

    def poll(self) -> None:
        """Look at every watched path once."""
        problems: dict[str, str] = {}
        changed = self._changed(problems)
        now = self._context.clock()
        ready = [path for path in changed if self._is_ready(self._waiting[path], now)]
        if ready:
            with holding(self._context, [source_name(path) for path in ready]):
                for path in ready:
                    if not self._context.stopping.is_set():
                        self._read(path, changed[path], now)
        failed = {source_name(path): each.error for path, each in self._waiting.items() if each.error}
        problems |= {f"{name} cannot be read": error for name, error in failed.items()}
        self._context.report("source", problems)

    def _changed(self, problems: dict[str, str]) -> dict[Path, FileSource]:
        """Return the files that are new or different, oldest first, and note since when."""
        with self._context.database.read() as connection:
            read = sources.stamps(connection)
        now, changed, waiting = self._context.clock(), {}, {}
        for path, source in self._files(problems):
            stamp = stamp_of(path)
            if stamp != read.get(source_name(path)):
                before = self._waiting.get(path)
                if before is None or before.stamp != stamp:
                    since = before.waiting_since if before and not before.tried else now
                    before = _Waiting(stamp, now, since, error=before.error if before else None)
                changed[path], waiting[path] = source, before
        self._waiting = waiting
        return changed

    def _files(self, problems: dict[str, str]) -> Iterator[tuple[Path, FileSource]]:
        for source in self._watched:
            try:
                paths = (
                    [p for p in source.path.iterdir() if _looks_like_orders(p)]
                    if source.path.is_dir()
                    else [source.path]
                )
                dated = sorted((path.stat().st_mtime_ns, path) for path in paths)
            except OSError as error:
                headline = f"{source_name(source.path)} cannot be watched"
                problems[headline] = f"{source.path} cannot be watched: {error.strerror}."
                continue
            yield from ((path, source) for _, path in dated)

    def _is_ready(self, waiting: _Waiting, now: int) -> bool:
        if waiting.tried:
            return not waiting.tried_as_finished and now - waiting.still_since >= FINISH
        return now - waiting.still_since >= SETTLE or now - waiting.waiting_since >= PATIENCE

    def _read(self, path: Path, source: FileSource, now: int) -> None:
        waiting = self._waiting[path]
        # Files ahead of this one may have taken a while, and its writer may have gone on meanwhile.
        finished = now - waiting.still_since >= FINISH and stamp_of(path) == waiting.stamp
        try:
            self._announce(ingest_file(self._context, path, source, resume=True, finished=finished))
            waiting.error = None
        except StorageError:
            raise  # Not this file's fault, so it stays untried.
        except InputError as error:
            waiting.error = str(error)
        except Exception as error:  # One file must never stop the others.
            log.exception("Reading %s failed", path)
            waiting.error = f"{path}: could not be read: {type(error).__name__}: {error}"
        waiting.tried, waiting.tried_as_finished = True, finished


def _looks_like_orders(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith((".", "~")) and path.is_file()
