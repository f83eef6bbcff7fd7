"""Score the orders that wait, and raise their flags."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.arrays import Ints
from orderwatch.db import flags, history, orders, sources, upkeep, verdicts
from orderwatch.monitor.context import Context
from orderwatch.monitor.recipe import model_recipe
from orderwatch.monitor.training import Version, current_version, refit, report_detectors
from orderwatch.orders import Batch
from orderwatch.scoring.identities import DEPTH, identity_keys
from orderwatch.scoring.incidents import LINK_WITHIN, Cause, Linkable, link_flags
from orderwatch.scoring.score import Scores, score_orders, screen_orders
from orderwatch.times import DAY

HISTORY_AFTER = 7 * DAY

_LARGEST_BATCH = 400_000
_SMALLEST_STEP = 10_000
_COMMIT_ORDERS = 25_000
# Where a double submit ranks before there is a model to score it.
_UNSCORED_PRIORITY = 5.0


def score_pending(context: Context, progress: Callable[[int], None] = lambda _: None) -> int:
    """Score every waiting order, oldest first, and return how many were.

    A backlog far larger than the model's history is scored in steps, with a refit between them on what
    has been scored, so that a model from a small trial does not judge years of orders.
    """
    done = since_fit = 0
    with context.database.read() as connection:
        if not history.more_than(connection, 0, history.PENDING):
            return 0
    version = current_version(context)
    if version is None:
        _screen(context)
    while version and not context.stopping.is_set():
        step = max(_SMALLEST_STEP, 2 * version.model.orders)
        batch, earlier = _next_batch(context, min(step, _LARGEST_BATCH), version.model.roles)
        if not len(batch):
            break
        if since_fit >= step:
            version, since_fit = refit(context) or version, 0
            continue
        scores = score_orders(batch, earlier, version.model)
        report_detectors(context, version.model)
        for start in range(0, len(batch), _COMMIT_ORDERS):
            committed = _commit(
                context, batch, np.arange(start, min(start + _COMMIT_ORDERS, len(batch))), scores, version
            )
            done, since_fit = done + committed, since_fit + committed
            progress(committed)
    return done


def _screen(context: Context) -> None:
    """In a shop too new for a model, flag double submits. The orders go on waiting for their scores."""
    with context.database.read() as connection:
        if upkeep.count_orders(connection) >= fields.MIN_ORDERS:
            return
    roles = context.roles()
    batch, earlier = _next_batch(context, fields.MIN_ORDERS, roles)
    if len(batch):
        scores = screen_orders(batch, earlier, model_recipe(context.config, roles))
        pks, versions = orders.keys_of(batch).tolist(), batch.orders["version"].tolist()
        with context.database.read() as connection:
            latest = flags.latest_flags(connection, pks)
        raised = {pk: flag.order_version for pk, flag in latest.items() if not flag.withdrawn_at}
        fresh = [
            at
            for at, pk in enumerate(pks)
            if raised.get(pk) != (versions[at] if scores.flagged[at] else None)
        ]
        if fresh:
            _commit(context, batch, np.array(fresh), scores, None)


def _next_batch(context: Context, limit: int, roles: Mapping[str, fields.Role]) -> tuple[Batch, Batch]:
    """Return the earliest waiting orders, and the stored orders that they are scored against."""
    with context.database.read() as connection:
        pending = history.next_pending(connection, limit, sources.held_sources(connection, context.clock()))
        if not pending:
            return Batch.from_records([]), Batch.from_records([])
        first, last = pending[0][1], pending[-1][1]
        before = history.placed(0, first - 1)
        # When little came before, loading all of it is quicker than asking the index.
        indexed = history.more_than(connection, len(pending), before)
        start = history.start_of_latest(connection, DEPTH, before) if indexed else 0
        span = orders.load_orders(connection, history.placed(start, last), "received_at")
        waiting = np.isin(orders.keys_of(span), [pk for pk, _ in pending])
        batch, earlier = span.take(np.flatnonzero(waiting)), span.take(np.flatnonzero(~waiting))
        if indexed:
            keys = np.unique(np.concatenate([[0], *identity_keys(batch, roles).values()]))
            sharing = history.sharing_before(keys[keys != 0].tolist(), start, DEPTH)
            earlier = Batch.concat([earlier, orders.load_orders(connection, sharing)])
    return batch, earlier


def _commit(context: Context, batch: Batch, positions: Ints, scores: Scores, version: Version | None) -> int:
    """Commit scores, flags and incidents together, for the orders that still wait in the version scored."""
    pks, versions = orders.keys_of(batch), batch.orders["version"].to_numpy(np.int64)
    scored = list(zip(pks[positions].tolist(), versions[positions].tolist(), strict=True))
    with context.database.write_chunk() as connection:
        now, still = context.clock(), orders.pending_versions(connection, pks[positions].tolist())
        positions = positions[[each in still for each in scored]]
        if version:
            orders.save_scores(
                connection, pks[positions], scores.score[positions], scores.detectors[positions], version.id
            )
        flags.withdraw_flags(connection, pks[positions].tolist(), now)
        raised = positions[scores.flagged[positions]].tolist()
        logs = verdicts.logs_of(connection, pks[raised].tolist())
        common = {"raised_at": now, "model_id": version.id if version else None}
        new = [
            _flag(batch, at, scores) | common | {"open": verdicts.standing(logs.get(pks[at], ())) is None}
            for at in raised
        ]
        flags.raise_flags(connection, new)
        _link(connection, new, now)
    return len(positions)


def _flag(batch: Batch, at: int, scores: Scores) -> dict[str, Any]:
    placed_at, score = int(batch.times[at]), float(scores.score[at])
    return {
        "order_pk": int(batch.orders["pk"].iat[at]),
        "order_version": int(batch.orders["version"].iat[at]),
        "placed_at": placed_at,
        "recent": int(batch.orders["received_at"].iat[at]) - placed_at <= HISTORY_AFTER,
        "score": None if np.isnan(score) else score,
        "priority": _UNSCORED_PRIORITY if np.isnan(score) else score,
        "reasons": scores.reasons[at],
        "causes": [cause._asdict() for cause in scores.causes[at]],
    }


def _link(connection: Connection, new: list[dict[str, Any]], now: int) -> None:
    """Put the new flags into incidents, with each other and with flags raised before."""
    if not new:
        return
    keys, times = (
        {cause["key"] for flag in new for cause in flag["causes"]},
        [flag["placed_at"] for flag in new],
    )
    near: dict[int, Linkable] = {}
    for cause in flags.causes_near(connection, keys, min(times) - LINK_WITHIN, max(times) + LINK_WITHIN):
        flag = near.setdefault(cause.flag_id, Linkable(cause.placed_at, [], cause.incident_id))
        flag.causes.append(Cause(cause.key, cause.field, cause.named))
    for incident in link_flags(near):
        known = {near[flag_id].incident for flag_id in incident.members}
        if len(known) > 1 or None in known:
            flags.save_incident(
                connection, incident.members, list(filter(None, known)), incident.field, incident.example, now
            )
