"""Rank the queue again when verdicts, lists or rules change, and raise recent orders that are in doubt."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orderwatch.db import flags, history, learning, models, orders, verdicts
from orderwatch.db.identities import sharing_before
from orderwatch.monitor.context import Context
from orderwatch.monitor.flagging import (
    Flag,
    announce_flags,
    flag_chances,
    new_flag,
    order_values,
    raise_flags,
)
from orderwatch.monitor.lessons import CASE_COLUMNS, Taught, cases_of, current_learner, only_scored
from orderwatch.monitor.lists import current_policy
from orderwatch.monitor.training import Version, current_version
from orderwatch.orders import Batch
from orderwatch.scoring.identities import DEPTH
from orderwatch.scoring.incidents import find_causes
from orderwatch.scoring.learning.cases import NOW, Cases
from orderwatch.scoring.learning.learner import Learner
from orderwatch.scoring.model import Model
from orderwatch.scoring.policy import ruled
from orderwatch.scoring.reasons import Reason, topic_of, with_learned
from orderwatch.scoring.signals.base import Scene
from orderwatch.times import DAY

# A confirmed fraud raises the orders of this long before the shop's latest one.
LOOK_BACK = 30 * DAY

_QUIETED_KEPT_IN_VIEW = 5000
_CHUNK = 2000


def rank_queue(context: Context) -> None:
    """Bring the priorities of undecided flags up to date. This is quick when they are."""
    with context.database.read() as connection:
        state, latest = learning.learning_state(connection), models.current_model(connection)
    if not state and context.config.rules:
        with context.database.write() as connection:
            learning.mark_changed(connection)
            state = learning.learning_state(connection)
    if not state or not latest or state.ranked_for == _stamp(context, state.revision, latest.id):
        return
    with context.turn("ranking") as ours:
        if ours and (version := current_version(context)):
            _rank(context, version, state.spread_through)


def _rank(context: Context, version: Version, spread_through: int) -> None:
    taught = current_learner(context, version)
    with context.database.read() as connection:
        undecided = flags.undecided_keys(connection, _QUIETED_KEPT_IN_VIEW)
        suspects = _suspects(connection, taught, spread_through)
    for pks, work in ((undecided, _rank_again), (suspects, _raise_suspects)):
        for start in range(0, len(pks), _CHUNK):
            with context.database.read() as connection:
                batch = only_scored(
                    orders.load_by_keys(connection, pks[start : start + _CHUNK], *CASE_COLUMNS)
                )
            if context.stopping.is_set():
                return
            if len(batch):
                work(context, batch, version.model, taught.learner)
    with context.database.write() as connection:
        stamp, summary = _stamp(context, taught.revision, version.id), _summary(taught.learner)
        learning.mark_ranked(
            connection, taught.revision, ranked_for=stamp, spread_through=taught.through, summary=summary
        )


def _stamp(context: Context, revision: int, model_id: int) -> str:
    settings = context.config.model_dump(include={"currency", "exchange_rates", "rules"})
    return json.dumps([revision, model_id, settings])


def _summary(learner: Learner | None) -> dict[str, Any] | None:
    if not learner:
        return None
    confirmed = int(learner.lessons.confirmed.sum())
    counts = {"confirmed": confirmed, "dismissed": len(learner.lessons.cases) - confirmed}
    return counts | {"fitted_weight": learner.weight, "chances": learner.chances is not None}


def _suspects(connection: Connection, taught: Taught, after_id: int) -> list[int]:
    """Return the recent orders, with no flag or verdict, that share an identity with a newly judged one."""
    if not taught.learner:
        return []
    lessons = taught.learner.lessons
    cases, changed = lessons.cases, verdicts.orders_of(connection, range(after_id + 1, taught.through + 1))
    is_new = np.isin(orders.keys_of(cases.timeline.batch)[cases.rows], changed)
    # Undoing a dismissal leaves no lesson, and can bring back the doubt from any earlier one.
    is_new |= is_new.sum() < len(set(changed))
    frauds = cases.take(lessons.dishonest & is_new)
    keys = {
        key for field in frauds.identities for key in frauds.keys(field)[frauds.personal(field) > 0].tolist()
    }
    since = history.newest_time(connection) - LOOK_BACK
    pks = history.keys_where(connection, sharing_before(keys - {0}, NOW, DEPTH, since))
    judged = {pk for pk, log in verdicts.logs_of(connection, pks).items() if verdicts.standing(log)}
    return sorted(set(pks) - judged - flags.live_flags(connection, pks).keys())


def _as_of_now(batch: Batch, model: Model) -> Cases:
    return replace(cases_of(batch, model), seen_at=np.full(len(batch), NOW))


def _rank_again(context: Context, batch: Batch, model: Model, learner: Learner | None) -> None:
    """The changes are worked out before the write, which then makes those whose flag is still undecided."""
    cases, pks = _as_of_now(batch, model), orders.keys_of(batch).tolist()
    priority = learner.priorities(cases) if learner else cases.score.copy()
    learned = learner.reasons(cases) if learner else [[] for _ in pks]
    with context.database.read() as connection:
        live = flags.live_flags(connection, pks)
        lines = models.flag_lines(connection, {flag.model_id for flag in live.values()})
    own: list[list[Reason]] = [live[pk].reasons if pk in live else [] for pk in pks]
    for at, rulings in current_policy(context).rulings(cases.timeline, cases.rows).items():
        priority[at], ruling = ruled(priority[at], model.line, with_learned(own[at], learned[at]), rulings)
        learned[at] = ruling + learned[at]
    reasons = list(map(with_learned, own, learned, strict=True))
    chances, values = (
        flag_chances(learner, priority, reasons),
        order_values(batch, context.config, model.usual_totals),
    )
    changes, flipped, now = [], [], context.clock()
    for at, (pk, version) in enumerate(zip(pks, batch.orders["version"].tolist(), strict=True)):
        flag = live.get(pk)
        if flag and flag.order_version == version and not flag.verdict and not flag.manual:
            # A refit that moved the line withdraws nothing by itself.
            quieted = bool(not flag.audit and priority[at] < min(model.line, lines.get(flag.model_id, 0)))
            change = {
                "priority": float(priority[at]),
                "learned": learned[at],
                "topic": topic_of(reasons[at]),
                "chance": chances[at],
                "value": float(values[at]),
                "quieted": quieted,
                "open": not quieted,
                "withdrawn_at": (flag.withdrawn_at or now) if quieted else None,
            }
            if any(getattr(flag, name) != value for name, value in change.items()):
                changes.append(change | {"flag_id": flag.id})
                flipped += [flag._asdict() | {"priority": change["priority"]}] * (flag.quieted != quieted)
    if changes:
        with context.database.write_chunk() as connection:
            flags.update_undecided(connection, changes)
            flags.elect_leaders(connection, pks)
            announce_flags(connection, "flag.raised", (f for f in flipped if f["quieted"]), now)
            announce_flags(connection, "flag.withdrawn", (f for f in flipped if not f["quieted"]), now)


def _raise_suspects(context: Context, batch: Batch, model: Model, learner: Learner | None) -> None:
    """Only evidence along identities raises an order later, since only that is a reason by itself."""
    assert learner
    cases = _as_of_now(batch, model)
    picks = np.flatnonzero(learner.priorities(cases, fitted=False) >= model.line)
    cases, batch = cases.take(picks), batch.take(picks)
    priority, learned = learner.priorities(cases), learner.reasons(cases)
    causes = find_causes(Scene(cases.timeline, model.features.norms, cases.rows), learned)
    for at, rulings in current_policy(context).rulings(cases.timeline, cases.rows).items():
        priority[at], _ = ruled(priority[at], model.line, learned[at], rulings)
    chances, values = (
        learner.chances_of(priority),
        order_values(batch, context.config, model.usual_totals).tolist(),
    )
    new: list[Flag] = [
        new_flag(
            batch, at, learned[at], causes[at], learned=learned[at], chance=chances[at], value=values[at]
        )
        | {
            "score": float(cases.score[at]),
            "priority": float(priority[at]),
            "model_id": int(batch.orders["model_id"].iat[at]),
        }
        for at in np.flatnonzero(priority >= model.line).tolist()
        if learned[at]
    ]
    with context.database.write_chunk() as connection:
        edited = history.keys_where(connection, history.pending_among(flag["order_pk"] for flag in new))
        raise_flags(connection, [flag for flag in new if flag["order_pk"] not in edited], context.clock())
