"""Keep the orders that an import has just stored, so that scoring them need not read them back."""

from sqlalchemy import ColumnElement, Connection

from orderwatch.db import orders
from orderwatch.monitor.context import Context
from orderwatch.orders import Batch
from orderwatch.versions import Changes

_KEY, _MOST_ROWS = "just stored", 1_000_000


def start_keeping(context: Context) -> None:
    """Keep what is stored from now on."""
    context.cache[_KEY] = []


def stop_keeping(context: Context) -> None:
    """Let go of what was kept."""
    context.cache.pop(_KEY, None)


def keep(context: Context, changes: Changes, now: int) -> None:
    """Add new orders. An edit ends the keeping, and so do more orders than are scored in one go."""
    if len(changes.edited):
        stop_keeping(context)
    if (kept := context.cache.get(_KEY)) is not None and len(changes.new):
        kept.append(orders.as_loaded(changes.new, now))
        too_many = sum(map(len, kept)) > context.config.schedule.training_orders
        if too_many or sum(len(each.lines) for each in kept) > _MOST_ROWS:
            stop_keeping(context)


def load_orders(context: Context, connection: Connection, where: ColumnElement[bool]) -> Batch:
    """Return the orders that meet a condition, from memory if they are just those that were kept."""
    if kept := context.cache.get(_KEY):
        kept[:] = [batch := Batch.concat(kept)]
        pks, versions = orders.keys_of(batch), batch.orders["version"]
        if orders.signature(connection, where) == (len(batch), pks.sum(), versions.sum()):
            return batch
    return orders.load_orders(connection, where, "received_at")
