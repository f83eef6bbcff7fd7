"""Weeks of a shop's order times, stored in advance, for the watch on the stream to be run over."""

import numpy as np
import pandas as pd

from orderwatch.db import figures, orders, sources, stream
from orderwatch.demo.shop import Shop
from orderwatch.monitor.stream import watch_stream
from orderwatch.orders import Batch, typed_column
from orderwatch.times import SECOND


class _Times(Shop):
    def ordinary_order(self, moment):
        return moment


def order_times(orders_per_day, start, end, seed=0):
    """Return when the demo's shop would take orders."""
    return np.fromiter(_Times(seed, orders_per_day).orders_between(start, end), np.int64)


def store_times(context, times, failed=None, arrivals=None):
    """Store bare orders, as if each had arrived at its own time. The watch reads none from its future."""
    failed = np.random.default_rng(0).random(len(times)) < 0.015 if failed is None else failed
    arrivals = times + 5 * SECOND if arrivals is None else arrivals
    columns = {"order_id": [f"{at}-{n}" for n, at in enumerate(times.tolist())], "placed_at": times.tolist()}
    columns["status"] = np.where(failed, "failed", "paid").tolist()
    frame = pd.DataFrame({name: typed_column(name, values) for name, values in columns.items()})
    batch = Batch(frame.assign(store="default", total=0, version=1, seen=b""), Batch.from_records([]).lines)
    with context.database.write() as connection:
        source = sources.source_named(connection, "checkout", "api")
        sources.update_source(
            connection, source.id, first_order_at=source.first_order_at or int(arrivals.min())
        )
        orders.insert_orders(connection, batch, source.id, 0)
        figures.tally(connection, batch, arrived_at=arrivals)


def watch(context, start, end, step):
    """Run the watch over a span, and return every disruption so far, oldest first."""
    for context.clock.now in range(start, end, step):
        watch_stream(context)
    with context.database.read() as connection:
        return stream.latest_disruptions(connection, 10_000)[::-1]
