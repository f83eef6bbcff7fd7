"""The `orderwatch` command. Commands import lazily, so that `--help` is instant."""

import os
import sys

import typer

from orderwatch.cli import backtest, files, segments, service, setup, tokens, upkeep
from orderwatch.errors import OrderwatchError
from orderwatch.interpreter import tune_interpreter

app = typer.Typer(
    help="Watch a shop's orders, and put the few that deserve a look in front of a person.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(service.demo)
app.command()(files.scan)
app.command()(service.run)
app.command("import")(files.import_files)
app.command()(files.export)
app.command()(files.verdicts)
app.command()(backtest.backtest)
app.command()(setup.status)
app.command()(segments.segments)
app.command()(setup.rules)
app.command()(setup.init)
app.command()(upkeep.backup)
app.command()(upkeep.restore)
app.command()(upkeep.forget)
app.add_typer(upkeep.alerts, name="alerts")
app.add_typer(setup.user, name="user")
app.add_typer(tokens.token, name="token")


def main() -> None:
    """Run the command line. A fault the user can fix is one message, with no traceback."""
    # As with `python -m`, a detector in the working folder can be named as module:Class.
    sys.path.append(os.curdir)
    tune_interpreter()
    try:
        app(prog_name="orderwatch")
    except OrderwatchError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
