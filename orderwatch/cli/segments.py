"""The command that shows a shop's customer segments."""

import json
from pathlib import Path
from typing import Any

import typer

from orderwatch.cli.options import AsJson, ConfigFile, Output, Settings, opened
from orderwatch.cli.output import counted, show, tell, write_out
lazy from orderwatch.insights.segments import MEASURES, spoken_measure
lazy from orderwatch.monitor.insights import refresh
lazy from orderwatch.monitor.results import format_of
lazy from orderwatch.monitor.segments import MARK, export_members, segment_summary


def segments(
    output: Output = None, as_json: AsJson = False, config: ConfigFile = None, settings: Settings = None
) -> None:
    """Show the customer segments. With --output, also write each customer's.

    Example: orderwatch segments --output customers.csv
    """
    with opened(config, settings) as context:
        refresh(context, MARK)
        with context.database.read() as connection:
            summary = segment_summary(connection) or {}
        if output:
            write_out(export_members(context, format_of(output)), output, [Path(context.database.name)])
            tell(
                f"Wrote {counted(summary['customers'] * bool(summary['profiles']), 'customer')} to {output}."
            )
    fit = summary["segmenter"] if summary["profiles"] else {}
    if as_json:
        facts = {name: summary.get(name) for name in ("customers", "currency", "method", "sentence")}
        quality = {name: fit.get(name) for name in ("silhouette", "stability")}
        typer.echo(json.dumps(facts | quality | {"segments": summary["profiles"]}, indent=2))
        return
    show(summary["sentence"])
    if fit:
        show(f"Stability (bootstrap ARI) {fit['stability']:.2f}, silhouette {fit['silhouette']:.2f}.")
        show("Figures are medians. The index compares averages, with 100 for all customers.")
    for profile in summary["profiles"]:
        _show_profile(profile, summary)


def _show_profile(profile: dict[str, Any], summary: dict[str, Any]) -> None:
    shares = f"{profile['customers'] / summary['customers']:.0%}), {profile['spend_share']:.0%} of sales"
    show()
    show(f"{profile['name']}: {counted(profile['customers'], 'customer')} ({shares}", bold=True)
    for name, median in profile["medians"].items():
        value = spoken_measure(name, median, summary["currency"])
        show(f"  {MEASURES[name]:<20}{value:>16}   index {profile['index'][name]:>5,}")
    judged = profile["confirmed"] + profile["dismissed"]
    confirmed = (
        f"{profile['confirmed']:,} of {judged:,} judged were confirmed" if judged else "none judged yet"
    )
    show(f"  {'Orders flagged':<20}{profile['flags'] / profile['orders']:>16.2%}   {confirmed}")
