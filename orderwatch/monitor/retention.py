"""Delete orders once they are older than the retention setting. Those with a verdict are kept."""

import numpy as np

from orderwatch.db import erasing, figures, flags, marks, orders
from orderwatch.db.identities import unindex_identities
from orderwatch.monitor.context import Context, log
from orderwatch.orders import Batch
from orderwatch.scoring.identities import identity_keys
from orderwatch.times import DAY, HOUR

_MARK = "retention"
_CHUNK = 2000


def retained(context: Context, batch: Batch) -> Batch:
    """Leave out of what was read the orders that would only be deleted again."""
    return (
        batch.take(np.flatnonzero(batch.times >= _oldest_kept(context)))
        if context.config.retention_days
        else batch
    )


def delete_expired(context: Context) -> None:
    """Delete what has expired, about once an hour and in short commits."""
    if not context.config.retention_days:
        return
    with context.database.read() as connection:
        last = marks.find_mark(connection, _MARK)
    if last and context.clock() - last.at < HOUR:
        return
    roles, before, first, deleted = context.roles(), _oldest_kept(context), -(2**62), 0
    while not context.stopping.is_set():
        with context.database.write_chunk() as connection:
            expired = erasing.expired_keys(connection, first, before, _CHUNK)
            if not expired:
                erasing.delete_leftovers(connection, before)
                marks.set_mark(connection, _MARK, context.clock())
                break
            pks = [order.pk for order in expired]
            batch = orders.load_by_keys(connection, pks)
            unindex_identities(connection, identity_keys(batch, roles), batch.times, orders.keys_of(batch))
            figures.tally(connection, batch, -1)
            flags.elect_leaders(connection, erasing.delete_orders(connection, pks))
        first, deleted = expired[-1].placed_at, deleted + len(pks)
    if deleted:
        log.info("Deleted %s orders older than %d days", f"{deleted:,}", context.config.retention_days)


def _oldest_kept(context: Context) -> int:
    return context.clock() - (context.config.retention_days or 0) * DAY
