"""Back the database up while it is in use, and restore it. A backup of either kind is one SQLite file."""

from contextlib import closing
from pathlib import Path

from orderwatch.db.database import Database
from orderwatch.errors import ConfigError, InputError
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import Context
from orderwatch.times import to_datetime


def back_up(context: Context, path: Path | None = None) -> Path:
    """Write a backup, by default under a dated name in the backups folder, and return where."""
    if path is None:
        context.config.backups.mkdir(mode=0o700, exist_ok=True)
        path = context.config.backups
    if path.is_dir():
        path /= f"orderwatch-{to_datetime(context.clock(), context.config.timezone):%Y%m%d-%H%M%S}.db"
    if path.exists():
        raise ConfigError(f"{path} already exists, and a backup never overwrites. Choose another name.")
    try:
        context.database.back_up(path)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from error
    return path


def restore(config: Config, path: Path) -> None:
    """Fill the configured database, which must be new or empty, from a backup. A failure leaves it empty."""
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"There is no backup at {path}.")
    with closing(Database(path, archived=True)) as backup:
        backup.revision()
        with closing(Database(config.database)) as target:
            if target.revision():
                aside = (
                    "Create an empty database, and point `database` at it"
                    if target.shared
                    else "Stop the service, and move that file away"
                )
                raise ConfigError(f"{target.name} is in use, and a restore never overwrites. {aside}.")
            target.fill_from(backup)
