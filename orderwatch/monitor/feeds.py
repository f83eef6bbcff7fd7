"""Store orders that programs hand over as JSON."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orderwatch import fields
from orderwatch.monitor.context import Context
from orderwatch.monitor.intake import Intake
from orderwatch.monitor.recipe import feed_options
from orderwatch.orders import Rejected
from orderwatch.sources.columns import Layout
from orderwatch.sources.presets import OWN, presets
from orderwatch.sources.reader import Reading, read_table
from orderwatch.sources.records import records_table


def take_records(
    context: Context,
    intake: Intake,
    records: Sequence[Any],
    preset: str = OWN,
    *,
    store: str = fields.DEFAULT_STORE,
    columns: Mapping[str, str] | None = None,
    also_keep: Collection[str] = (),
    rejected: list[Rejected] | None = None,
    **noted: Any,
) -> Reading:
    """Store records of a known format, numbered from 1. They are committed when this returns."""
    known = presets()[preset]
    options = replace(feed_options(context.config, context.card_key(), store, columns or {}), preset=preset)
    keep = () if known.keep is None else {*known.wanted, *options.columns.values(), *also_keep}
    reading = read_table(records_table(dict(enumerate(records, 1)), rejected, keep), options, Layout())
    intake.take(reading, **noted)
    return reading
