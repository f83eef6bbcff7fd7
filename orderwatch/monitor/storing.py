"""Store orders by the rules for versions, and keep the identity index, tallies and queue in step."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sqlalchemy import Connection

from orderwatch.db import figures, flags, orders, queue
from orderwatch.db.identities import index_identities, unindex_identities
from orderwatch.fields import Role
from orderwatch.monitor.forgotten import without_forgotten
from orderwatch.orders import NO_ORDERS, Batch
from orderwatch.scoring.identities import identity_keys
from orderwatch.versions import Changes, reconcile, seen_before


def store_orders(
    connection: Connection, batch: Batch, roles: Mapping[str, Role], source_id: int | None, now: int
) -> Changes:
    """Store fingerprinted records in the caller's transaction. The new ones come back with their `pk`."""
    batch = without_forgotten(connection, batch)
    known = orders.find_stored(connection, batch.orders["order_id"].tolist())
    stored = NO_ORDERS
    if known:
        keys = zip(batch.orders["store"].tolist(), batch.orders["order_id"].tolist(), strict=True)
        matches = [known.get(key) for key in keys]
        unseen = [
            not (m and seen_before(seen, m[1])) for m, seen in zip(matches, batch.orders["seen"], strict=True)
        ]
        pks = {match[0] for match, is_unseen in zip(matches, unseen, strict=True) if match and is_unseen}
        batch, stored = (
            batch.take(np.flatnonzero(unseen)),
            orders.load_by_keys(connection, sorted(pks), "seen"),
        )

    changes = reconcile(stored, batch)
    new, edited = changes.new, changes.edited
    if len(new):
        pks_given = orders.insert_orders(connection, new, source_id, now)
        index_identities(connection, identity_keys(new, roles), new.times, pks_given)
        figures.tally(connection, new, arrived_at=now)
        changes = replace(changes, new=Batch(new.orders.assign(pk=pks_given), new.lines))
    if len(edited):
        old = stored.take(np.searchsorted(orders.keys_of(stored), orders.keys_of(edited)))
        unindex_identities(connection, identity_keys(old, roles), old.times, orders.keys_of(old))
        orders.update_orders(connection, edited, source_id)
        index_identities(connection, identity_keys(edited, roles), edited.times, orders.keys_of(edited))
        figures.tally(connection, old, -1)
        figures.tally(connection, edited)
        flags.place_flags(connection, orders.keys_of(edited).tolist())
        queue.index_for_search(connection, orders.keys_of(edited).tolist(), only_again=True)
    return changes
