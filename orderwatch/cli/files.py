"""Commands that take files in or give them out."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from orderwatch.cli.options import ConfigFile, Files, Mapping, Output, Settings, configured
from orderwatch.cli.output import (
    ProgressBar,
    counted,
    show,
    start_logging,
    tell,
    tell_file,
    tell_rows,
    write_out,
)
from orderwatch.errors import InputError
from orderwatch.fields import MIN_ORDERS
lazy from orderwatch.money import spoken_money
lazy from orderwatch.monitor.context import open_context
lazy from orderwatch.monitor.drift import keep_model
lazy from orderwatch.monitor.export import export_orders, select_orders
lazy from orderwatch.monitor.ingest import Stored, import_paths
lazy from orderwatch.monitor.outcomes import import_outcomes
lazy from orderwatch.monitor.payments import attach_payments
lazy from orderwatch.monitor.ranking import rank_queue
lazy from orderwatch.monitor.recipe import check_detectors
lazy from orderwatch.monitor.results import encode_tables, format_of
lazy from orderwatch.monitor.scan import Scan, read_files, scan_orders
lazy from orderwatch.monitor.scoring import score_pending
lazy from orderwatch.monitor.status import shop_status
lazy from orderwatch.monitor.training import preparing
lazy from orderwatch.orders import order_name
lazy from orderwatch.scoring.reasons import word_reasons
lazy from orderwatch.times import spoken_time

_ITEMS_PRINTED = 20


def scan(
    files: Files,
    everything: Annotated[bool, typer.Option("--all", help="Give every order, not only the flags.")] = False,
    output: Output = None,
    mapping: Mapping = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Look at some files once, and print the top flags with their reasons. Leaves no database.

    Example: orderwatch scan orders.csv --output flags.csv
    """
    chosen = configured(config, settings, mapping)
    orders, chosen = read_files(files, chosen, tell_file, ProgressBar())
    if not len(orders):
        raise InputError(f"No orders could be read from {', '.join(map(str, files))}.")
    result = scan_orders(orders, chosen, everything)
    _tell_scan(result, chosen.timezone)
    if output or everything:
        table = result.table(result.ranking(everything))
        write_out(encode_tables([table], format_of(output), chosen.timezone), output, files)
    if output:
        tell(f"Wrote {counted(len(table), 'order')} to {output}.")
    elif not everything:
        _show_flags(result, chosen.timezone)


def import_files(
    files: Files, mapping: Mapping = None, config: ConfigFile = None, settings: Settings = None
) -> None:
    """Store and score files now, whether or not the service is running.

    Example: orderwatch import 2025.csv 2026.csv
    """
    chosen = configured(config, settings, mapping)
    check_detectors(chosen)
    start_logging()
    with open_context(chosen) as context:
        with preparing(context) as prepare:
            errors = import_paths(context, files, tell_stored, ProgressBar(), prepare)
        attach_payments(context)
        score_pending(context)
        keep_model(context, measuring=False)
        rank_queue(context)
        status = shop_status(context)
    show(
        f"{counted(status['orders'], 'order')} stored, {status['scored']:,} scored, "
        f"{counted(status['rejected'], 'row')} rejected, {counted(status['open_flags'], 'open flag')}."
    )
    if status["orders"] and not status["model"] and not status["problems"]:
        tell(status["inactive"][0])
    if errors:
        raise InputError("\n".join(map(str, errors)))


def export(
    status: Annotated[
        Literal["confirmed", "dismissed", "closed", "open", "flagged", "all"],
        typer.Option(help="Which orders."),
    ] = "confirmed",
    since: Annotated[str | None, typer.Option(metavar="DATE", help="From this day or time on.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Up to and including this one.")] = None,
    kind: Annotated[
        Literal["csv", "jsonl", "xlsx"] | None,
        typer.Option("--format", help="[default: by --output, or csv]"),
    ] = None,
    output: Output = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Export the confirmed anomalies, or other orders.

    For verdicts, the dates are when they were given; otherwise, when the orders were placed.

    Example: orderwatch export --since 2026-03-01 --output confirmed.xlsx
    """
    chosen = configured(config, settings)
    selection = select_orders(status, since, until, chosen.timezone)
    with open_context(chosen, create=False) as context:
        write_out(
            export_orders(context, selection, kind or format_of(output)),
            output,
            [Path(context.database.name)],
        )


def verdicts(
    file: Annotated[
        Path, typer.Argument(help="A CSV file with order_id, verdict, and optionally kind and note.")
    ],
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Import known outcomes, such as chargebacks. A verdict is `confirmed`, `dismissed` or `closed`.

    Example: orderwatch verdicts chargebacks.csv
    """
    with open_context(configured(config, settings)) as context:
        result = import_outcomes(context, file)
        rank_queue(context)
    added = counted(result.added, "verdict")
    show(f"{added} added, {result.repeated:,} known already, {len(result.refused):,} refused.")
    if result.unmatched:
        show(f"{len(result.unmatched):,} match no order yet. Each applies if an order with that id arrives:")
        for outcome in result.unmatched:
            show(f"  row {outcome.row}: {outcome.reference}")
    if result.refused:
        tell(f"{file}: fix these rows and import it again:")
        tell_rows(result.refused)
        raise typer.Exit(1)


def tell_stored(stored: Stored) -> None:
    """Say what reading a file into the database did."""
    tell_file(stored.report, f" ({stored.new:,} new, {stored.edited:,} changed)")


def _tell_scan(result: Scan, timezone: str) -> None:
    if used := [f"{name} ({role})" for name, role in result.roles.items() if role != "shown"]:
        tell(f"Other columns in use: {', '.join(used)}")
    if result.model is None:
        needed = f"{len(result.orders)} of the {MIN_ORDERS} orders needed"
        tell(f"Too little history to score: {needed}. Only double submits are flagged.")
    else:
        for name, why in result.model.ensemble.broken.items():
            tell(f"The detector {name} is left out: {why}")
    flags = int(result.scores.flagged.sum())
    tell(f"{counted(flags, 'flag')} in {counted(len(result.orders), 'order')}. Times are in {timezone}.")


def _show_flags(result: Scan, timezone: str) -> None:
    """Print the top flags, with an incident as one item."""
    items = result.items()
    for at, incident in items[:_ITEMS_PRINTED]:
        order, score = result.record(at), result.scores.score[at]
        total = spoken_money(order["total"], order.get("currency"))
        heading = [order_name(order), spoken_time(order["placed_at"], timezone), total]
        show()
        show("   ".join(heading + [f"score {score:.1f}"] * bool(result.model)), bold=True)
        for reason in word_reasons(result.scores.reasons[at], order):
            show(f"  - {reason}")
        if incident:
            show(f"  Incident of {len(incident.members):,} orders: {result.title(incident)}", dim=True)
    if len(items) > _ITEMS_PRINTED:
        show()
        show(f"{len(items) - _ITEMS_PRINTED:,} more to review. Get every flag with --output flags.csv.")
