"""The backtest command and its report."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from orderwatch.cli.options import AsJson, ConfigFile, Mapping, Output, Settings, configured
from orderwatch.cli.output import counted, show, tell_file, write_out
from orderwatch.errors import ConfigError
from orderwatch.times import DAY, HOUR
lazy from orderwatch.monitor.backtest import ROUNDS, read_labelled, replay
lazy from orderwatch.monitor.figures import replay_figures
lazy from orderwatch.monitor.results import encode_tables, format_of
lazy from orderwatch.monitor.scripted import ScriptedReviewer


def backtest(
    file: Annotated[Path, typer.Argument(help="A file of past orders.")],
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The column that marks bad orders. [default: label, if there]"),
    ] = None,
    budget: Annotated[
        str, typer.Option(metavar="SHARE", help="The share of orders there is time to review.")
    ] = "1%",
    verdicts: Annotated[
        bool, typer.Option("--verdicts", help="Learn from the labels of the reviewed orders.")
    ] = False,
    outcomes_after: Annotated[
        str | None,
        typer.Option(metavar="DELAY", help="Learn of every bad order after this long, such as 7d."),
    ] = None,
    as_json: AsJson = False,
    output: Output = None,
    mapping: Mapping = None,
    config: ConfigFile = None,
    settings: Settings = None,
) -> None:
    """Replay history in time order, to see what would have been flagged and, given labels, found.

    Example: orderwatch backtest 2026.csv --label chargeback --budget 2% --verdicts
    """
    chosen, share = configured(config, settings, mapping), _share(budget)
    delay = None if outcomes_after is None else _delay(outcomes_after)
    learns = verdicts or delay is not None
    orders, chosen, bad = read_labelled(file, chosen, label or ("label" if learns else None), tell_file)
    reviewer = ScriptedReviewer(bad, verdicts, delay) if learns and bad is not None else None
    with typer.progressbar(length=ROUNDS, label="Replaying", file=sys.stderr) as bar:
        result = replay(orders, chosen, share, reviewer, lambda: bar.update(1))
    if output:
        write_out(encode_tables([result.table()], format_of(output), chosen.timezone), output, [file])
    figures = replay_figures(result, bad, share, chosen.timezone)
    if as_json:
        typer.echo(json.dumps(figures, indent=2))
    else:
        _show_flags(figures)
        _show_found(figures)


def _share(text: str) -> float:
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = 0
    if not (0 < share < 1 or (share == 1 and text.endswith("%"))):
        raise ConfigError(f"--budget {text} is not a share of the orders. Write it as 1% or 0.01.")
    return share


def _delay(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([dh])(?:ays?|ours?)?", text.lower())):
        raise ConfigError(f"--outcomes-after {text} is not a delay. Write it as 7d or 36h.")
    return round(float(match[1]) * (DAY if match[2] == "d" else HOUR))


def _show_flags(figures: dict[str, Any]) -> None:
    daily = figures["flags_per_day"]
    orders, flags = counted(figures["orders"], "order"), counted(figures["flags"], "flag")
    quiet = f"{daily['days_with_none']:,} of {counted(daily['days'], 'day')}"
    show(f"Replayed {orders} in {figures['rounds']} rounds, after a first fifth as history.")
    show(f"These settings raise {flags} ({figures['flag_share']:.2%} of orders).")
    show(f"That is {daily['mean']:.1f} flags per day, {daily['most']:,} at most, and none on {quiet}.")


def _show_found(figures: dict[str, Any]) -> None:
    show()
    if figures["found"] is None:
        show("To see how many bad orders the reviews would find, name a column that marks them with --label.")
        return
    reviews, bad = counted(figures["reviews"], "review"), counted(figures["bad"], "bad order")
    show(f"{reviews} find {figures['found']:,} of {bad}.", bold=True)
    if not figures["reviews"]:
        show("The rounds are too small for this budget to allow one review. Raise --budget.")
        return
    header = f"{'Found':>8}{'Precision':>11}{'Recall':>8}{'Avg. prec.':>12}{'Lift':>7}"
    show()
    show(f"{'Ranked by':<18}{header}{'95% interval':>17}{'Against ensemble':>19}", bold=True)
    for name, each in figures["rankers"].items():
        interval = "{:,} to {:,}".format(*each["found_interval"])
        against = "{:+,} to {:+,}".format(*each["against_ensemble_interval"]) * (name != "ensemble")
        show(f"{name:<18}{_cells(each)}{interval:>17}{against:>19}".rstrip())
    show()
    show(f"{'Customers':<18}{header}{'Reviews':>9}{'Bad':>8}{'Orders':>10}", bold=True)
    for name, each in figures["customers"].items():
        show(f"{name:<18}{_cells(each)}{each['reviews']:>9,}{each['bad']:>8,}{each['orders']:>10,}")


def _cells(each: dict[str, Any]) -> str:
    columns = (
        ("found", ",", 8),
        ("precision", ".1%", 11),
        ("recall", ".1%", 8),
        ("average_precision", ".3f", 12),
        ("lift", ".1f", 7),
    )
    return "".join(
        ("-" if each[name] is None else format(each[name], form)).rjust(width)
        for name, form, width in columns
    )
