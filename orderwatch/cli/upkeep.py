"""Commands that look after a shop's data and its alerts."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from orderwatch.cli.options import ConfigFile, Settings, configured, opened
from orderwatch.cli.output import counted, show, tell
from orderwatch.errors import AlertError, ConfigError, StorageError
lazy from orderwatch.monitor import backups, forgetting
lazy from orderwatch.monitor.alerts.destinations import configured_destinations, send_test
lazy from orderwatch.monitor.backups import back_up

alerts = typer.Typer(help="Check where alerts go.", no_args_is_help=True)


def backup(
    path: Annotated[Path | None, typer.Argument(help="A new file, or a folder. [default: backups/]")] = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Back the database up to one file, whether or not the service is running, and print its name."""
    with opened(config, settings) as context:
        show(str(back_up(context, path)))


def restore(
    file: Annotated[Path, typer.Argument(help="A backup.")],
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Restore a backup into a new database. This is also how to move from SQLite to PostgreSQL, or back."""
    backups.restore(configured(config, settings), file)
    show(f"Restored {file}. `orderwatch status` shows what it holds.")


def forget(
    customer: Annotated[str, typer.Argument(help="An e-mail address or a customer id.")],
    store: Annotated[str | None, typer.Option(help="The store that the customer id belongs to.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Erase one customer's personal details for good. Their orders' amounts and verdicts stay.

    Example: orderwatch forget someone@example.com
    """
    with opened(config, settings) as context:
        found = forgetting.find_customer(context, customer, store)
        tell(
            f"{counted(len(found.orders), 'order')} under {', '.join(found.names[:10])}"
            + " and more" * bool(found.names[10:])
        )
        if not yes and not sys.stdin.isatty():
            raise ConfigError("Nothing was erased. This cannot be undone, so add --yes to go ahead.")
        if not yes:
            typer.confirm("Erase their personal details? This cannot be undone", abort=True, err=True)
        rows = forgetting.forget(context, found)
        erased = f"{counted(len(found.orders), 'order')} and {counted(rows, 'rejected row')}"
        show(f"Erased the details of {erased}.")
        if not context.database.drop_old_copies():
            raise StorageError(
                "A long export is keeping old copies in the database's log. Run this again later."
            )
    tell("Earlier backups, and the files that the orders came from, still have them.")


@alerts.command("test")
def try_destinations(config: ConfigFile = None, settings: Settings = None) -> None:
    """Send a test to every destination now, and say how each went."""
    destinations, failed = configured_destinations(configured(config, settings)), False
    if not destinations:
        raise ConfigError("Alerts go nowhere yet. Set ORDERWATCH_ALERT_URLS, or alerts.webhook_url.")
    for destination in destinations:
        try:
            send_test(destination)
            show(f"{destination.name}: sent")
        except AlertError as error:
            show(f"{destination.name}: {error}")
            failed = True
    raise typer.Exit(failed)
