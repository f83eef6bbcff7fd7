"""Load the next orders that wait for a score, with the stored ones that they are scored against."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sqlalchemy import ColumnElement, Connection

from orderwatch.arrays import Ints
from orderwatch.db import history, orders, sources
from orderwatch.db.identities import sharing_before
from orderwatch.fields import Role
from orderwatch.monitor import fresh
from orderwatch.monitor.context import Context
from orderwatch.orders import Batch
from orderwatch.scoring.identities import DEPTH, identity_keys
from orderwatch.scoring.past import NO_PAST, WHOLE_WITHIN, Past, joined, latest_sharing
from orderwatch.scoring.timeline import Timeline
from orderwatch.spool import Spool

Roles = Mapping[str, Role]

# Of earlier orders, about this many are whole in memory at once. More are cut down to a Past.
_WHOLE_ORDERS = 50_000


class Step(NamedTuple):
    """Loaded orders, which are all that there are from `start` on, and the positions of those `waiting`."""

    orders: Batch
    waiting: Ints
    start: int
    past: Past


class Sweep:
    """The whole past, kept on disk through a long backlog, whose steps would each load much of it again."""

    def __init__(self) -> None:
        self._spool, self._roles = Spool[Past](), dict[str, Role]()
        self._pieces: list[int] = []
        self._end = 0

    def sharing(self, connection: Connection, roles: Roles, keys: Mapping[str, Ints], before: int) -> Past:
        """Return what some identities look back on from a moment."""
        self._use(roles)
        if self._end < before:
            missing = _pieces(connection, history.placed(self._end, before - 1), roles)
            self._pieces += map(self._spool.save, missing)
            self._end = before
        return latest_sharing(map(self._spool.load, reversed(self._pieces)), keys, before)

    def follow(self, step: Step, timeline: Timeline) -> None:
        """Take over a step's orders, if they join on."""
        self._use(timeline.roles)
        if step.start <= self._end <= timeline.times[-1]:
            past = timeline.as_past()
            self._pieces.append(self._spool.save(past.where(past.times >= self._end)))
            self._end = int(timeline.times[-1]) + 1

    def close(self) -> None:
        """Free the disk space."""
        self._spool.close()

    def _use(self, roles: Roles) -> None:
        if roles != self._roles:
            self._roles, self._pieces, self._end = dict(roles), [], 0


def next_step(
    context: Context, limit: int, roles: Roles, only: Sequence[int] | None = None, sweep: Sweep | None = None
) -> Step | None:
    """Return the earliest waiting orders, if any, with what they look back on."""
    with context.database.read() as connection:
        held = sources.held_sources(connection, context.clock()) if only is None else ()
        pending, times = history.next_pending(connection, limit, held, only)
        if not len(pending):
            return None
        start, whole_from = _starts(connection, len(pending), int(times[0]))
        span = fresh.load_orders(context, connection, history.placed(start, int(times[-1])))
        fresh.stop_keeping(context)
        waiting = np.flatnonzero(np.isin(orders.keys_of(span), pending))
        if not start:
            return Step(span, waiting, start, NO_PAST)
        keys = {
            field: each[waiting] for field, each in identity_keys(span, roles).items() if field != "coupon"
        }
        wanted = np.setdiff1d(np.concatenate([[0], *keys.values()]), [0]).tolist()
        past = NO_PAST
        if whole_from and sweep:
            past = sweep.sharing(connection, roles, keys, whole_from)
        elif whole_from:
            past = joined(list(_pieces(connection, sharing_before(wanted, whole_from, DEPTH), roles)))
        if whole_from == start:
            return Step(span, waiting, start, past)
        earlier = orders.load_orders(
            connection, sharing_before(wanted, start, DEPTH, whole_from), "received_at"
        )
    return Step(Batch.concat([earlier, span]), waiting + len(earlier), start, past)


def _starts(connection: Connection, count: int, first: int) -> tuple[int, int]:
    """Return from when every order is loaded, and from when those that share an identity are loaded whole."""
    before = history.placed(0, first - 1)
    # When little came before, loading all of it is quicker than asking the index.
    if not history.more_than(connection, min(count, _WHOLE_ORDERS), before):
        return 0, 0
    start = history.start_of_latest(connection, DEPTH, before)
    if count * DEPTH <= _WHOLE_ORDERS:
        return start, 0
    whole_from = min(start, first - WHOLE_WITHIN)
    is_busy = history.more_than(connection, count, history.placed(whole_from, start))
    return start if is_busy else whole_from, whole_from


def _pieces(connection: Connection, where: ColumnElement[bool], roles: Roles) -> Iterator[Past]:
    """Yield some orders as the past, in time order. Those placed at one moment stay together."""
    pks, times = history.keys_and_times(connection, where)
    for piece in np.split(pks, np.unique(times.searchsorted(times[::_WHOLE_ORDERS]))[1:]):
        if len(piece):
            yield Timeline(orders.load_by_keys(connection, piece.tolist()), roles, "UTC").as_past()
