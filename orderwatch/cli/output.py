"""What commands print. Results go to standard output, and everything else to standard error."""

import logging
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import typer

from orderwatch.errors import ConfigError
lazy from orderwatch.monitor.scan import FileReport
lazy from orderwatch.orders import Rejected
lazy from orderwatch.sources.presets import presets

_ROWS_LISTED = 10
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """Return text from an order with nothing in it that a terminal would act on."""
    return _CONTROL.sub(" ", str(text))


def show(line: str = "", **style: Any) -> None:
    """Print a line of the result."""
    typer.secho(plain(line), **style)


def tell(line: str) -> None:
    """Print a line about the work."""
    typer.echo(plain(line), err=True)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun: `1 order`, `1,200 orders`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def describe_layout(mapping: Mapping[str, str], formats: Mapping[str, str]) -> str:
    """Return the columns in use, and any format that was not the plain one."""
    columns = ", ".join(
        field if field == column else f"{field}={column}" for field, column in mapping.items()
    )
    notes = {",": "decimal comma", "day-first": "day first", "month-first": "month first"}
    assumed = list(dict.fromkeys(notes[kind] for kind in formats.values() if kind in notes))
    assumed += [f"{name.split()[0]} is per line" for name, kind in formats.items() if kind == "per line"]
    return columns + (f" ({'; '.join(assumed)})" if assumed else "")


def tell_file(report: FileReport, changes: str = "") -> None:
    """Say how a file was read."""
    rejected = f", {counted(len(report.rejected), 'row')} rejected" if report.rejected else ""
    if report.payments:
        payments = f"{counted(report.payments, 'payment')} for the shop's orders{rejected}"
        tell(f"{report.path}: {payments}. To count them as orders: --set stripe.role=orders")
    else:
        tell(f"{report.path}: {counted(report.orders, 'order')}{changes}{rejected}")
    if report.expired:
        tell(f"  not stored: {counted(report.expired, 'order')} older than the setting retention_days")
    if report.layout.preset:
        tell(f"  format: {presets()[report.layout.preset].name}")
    tell(f"  columns: {describe_layout(report.layout.mapping, report.layout.formats)}")
    if report.extras:
        tell(f"  also kept: {', '.join(report.extras)}")
    tell_rows(report.rejected)


def tell_rows(rejected: Sequence[Rejected]) -> None:
    """List the first few bad rows."""
    for each in rejected[:_ROWS_LISTED]:
        tell(f"  row {each.row}: {each.reason}")
    if len(rejected) > _ROWS_LISTED:
        tell(f"  and {len(rejected) - _ROWS_LISTED:,} more")


def write_out(pieces: Iterable[bytes], path: Path | None, spare: Sequence[Path] = ()) -> None:
    """Write to standard output, or to a file that appears only once it is whole."""
    if path is None:
        sys.stdout.buffer.writelines(pieces)
        sys.stdout.buffer.flush()
        return
    if path.exists() and any(other.exists() and path.samefile(other) for other in spare):
        raise ConfigError(f"--output {path} would overwrite what is being read. Choose another name.")
    partial = path.with_name(f".{path.name}.partial") if path.is_file() or not path.exists() else path
    try:
        with partial.open("wb") as file:
            file.writelines(pieces)
        if partial != path:
            partial.replace(path)
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        if partial != path:
            partial.unlink(missing_ok=True)


class ProgressBar:
    """Draws a bar on a terminal, for each file that is large enough to report its progress in steps."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, share: float) -> None:
        if self._bar is None and 0 < share < 1 and sys.stderr.isatty():
            self._bar = typer.progressbar(length=100, label="Reading", file=sys.stderr).__enter__()
        if self._bar is not None:
            self._bar.update(round(100 * share) - self._bar.pos)
            if share >= 1:
                self._bar.render_finish()
                self._bar = None


def start_logging(timed: bool = False) -> None:
    """Send the log to standard error."""
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s" if timed else "%(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
    )
    logging.getLogger("orderwatch").setLevel(logging.INFO)
