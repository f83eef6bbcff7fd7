"""Options that several commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

lazy from orderwatch.monitor.config import Config
lazy from orderwatch.monitor.config_file import load_config
lazy from orderwatch.monitor.context import Context, open_context

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Settings file. [default: config.toml, if there]"),
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. Can be repeated.")
]
Mapping = Annotated[
    list[str] | None,
    typer.Option("--map", metavar="FIELD=COLUMN", help="Say which column holds a field. Can be repeated."),
]
Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="Files of orders: CSV, xlsx, JSON, JSON Lines or Parquet."),
]
Port = Annotated[int | None, typer.Option(min=0, max=65535, help="The port for the pages. [default: 8080]")]
Output = Annotated[Path | None, typer.Option(metavar="FILE", help="Write to a file: .csv, .jsonl or .xlsx.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def configured(path: Path | None, settings: list[str] | None, mapping: list[str] | None = None) -> Config:
    """Return the settings from the file and the command line together."""
    return load_config(path, [*(settings or ()), *(f"columns.{pair}" for pair in mapping or ())])


def opened(
    path: Path | None, settings: list[str] | None, create: bool = False
) -> AbstractContextManager[Context]:
    """Open the configured database."""
    return open_context(configured(path, settings), create=create)
