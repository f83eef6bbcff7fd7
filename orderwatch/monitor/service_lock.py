"""The lock that a service holds on its SQLite file, and what other commands make of it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock, Timeout

from orderwatch.errors import ConfigError
from orderwatch.monitor.config import Config

# Long enough to outlast a command that is only looking at the lock.
_LOCK_SECONDS = 0.5
_ROWS_ALONE = 100_000


@contextmanager
def only_service(config: Config) -> Iterator[None]:
    """Keep any other service off a SQLite file. The lock goes with the process, however that ends."""
    with ExitStack() as stack:
        if isinstance(config.database, Path):
            try:
                stack.enter_context(_service_lock(config.database).acquire(_LOCK_SECONDS))
            except Timeout:
                raise ConfigError(
                    f"Another `orderwatch run` is using {config.database}. Stop it first, or use "
                    "PostgreSQL to run several. Other commands, such as `import`, work beside it."
                ) from None
        yield


def chunk_size(config: Config, rows: int, beside_a_service: int) -> int:
    """Return how many of some rows to commit at once: few while a service's verdicts may have to wait."""
    if rows > beside_a_service and isinstance(config.database, Path):
        lock = _service_lock(config.database)
        with suppress(Timeout), lock.acquire(0) if Path(lock.lock_file).exists() else nullcontext():
            return _ROWS_ALONE
    return beside_a_service


def _service_lock(database: Path) -> BaseFileLock:
    return FileLock(f"{database.resolve()}.lock", mode=0o600)
