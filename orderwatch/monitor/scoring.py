"""Score the orders that wait, and raise their flags."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from itertools import compress
from typing import Any

import numpy as np
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.arrays import Ints
from orderwatch.compiled import ahead
from orderwatch.db import flags, history, learning, models, orders, sources, upkeep, verdicts
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import Context
from orderwatch.monitor.flagging import Flag, flag_chances, new_flag, order_values, replace_flags
from orderwatch.monitor.lessons import Taught, current_learner
from orderwatch.monitor.lists import current_policy
from orderwatch.monitor.recipe import model_recipe
from orderwatch.monitor.service_lock import chunk_size
from orderwatch.monitor.steps import Sweep, next_step
from orderwatch.monitor.training import Version, current_version, refit, report_detectors
from orderwatch.orders import Batch, hash_text
from orderwatch.scoring.learning.learner import Learner
from orderwatch.scoring.reasons import adjustments
from orderwatch.scoring.score import Scores, score_within, screen_orders
from orderwatch.scoring.timeline import Timeline
from orderwatch.scoring.words import AUDIT

# A backlog that does not fit in one step goes in smaller ones, since each brings its past along.
_LARGEST_STEP, _BACKLOG_STEP = 400_000, 200_000
_CHUNK = 33_000
# A call that waits for its score may have to wait for two such commits.
_SCORES_A_COMMIT = 1500
_LARGEST_CLAIM = 10_000
_SMALLEST_STEP = 10_000
# Where a flag ranks before there is a model to score it.
_UNSCORED_PRIORITY = 5.0


def score_pending(context: Context, only: Sequence[int] | None = None, *, sharing: bool = False) -> int:
    """Score the orders that are waiting, or `only` some, oldest first, and return how many were.

    When `sharing` the work with other processes, the orders that they have claimed are left to them.

    A backlog far larger than the model's history is scored in steps, with a refit between them on what
    has been scored, so that a model from a small trial does not judge years of orders.
    """
    done = since_fit = 0
    with context.database.read() as connection:
        waiting = upkeep.count_pending(connection) if only is None else len(only)
        if not waiting:
            return 0
        # A sweep loads every earlier order once, which pays only if the backlog is a fair part of them.
        sweeps = waiting > _LARGEST_STEP and 4 * waiting > upkeep.count_orders(connection)
    version = current_version(context)
    if version is None:
        _screen(context)
    largest = _LARGEST_STEP if waiting <= _LARGEST_STEP else _BACKLOG_STEP
    with closing(Sweep()) if sweeps and not sharing else nullcontext() as sweep:
        # Chasing a stream that never pauses would keep the other jobs from their turn.
        while version and done < waiting and not context.stopping.is_set():
            if since_fit >= _between_fits(version):
                version, since_fit = refit(context, "growth") or version, 0
            limit = min(_between_fits(version) - since_fit, largest)
            with _claimed(context) if sharing else nullcontext(only) as chosen:
                committed = _score_next(context, version, limit, chosen, sweep)
            if committed is None:
                break
            done, since_fit = done + committed, since_fit + committed
            if done < waiting:
                version = current_version(context) or version  # Someone may have rolled back meanwhile.
    return done


def _between_fits(version: Version) -> int:
    return max(_SMALLEST_STEP, 2 * version.model.orders)


@contextmanager
def _claimed(context: Context) -> Iterator[list[int]]:
    """Yield the earliest waiting orders that nobody else is scoring, with a lease on their span of time."""
    while True:
        with context.database.read() as connection:
            held = sources.held_sources(connection, context.clock())
            taken = upkeep.leased_spans(connection, "scoring", context.clock())
            pks, times = history.next_pending(connection, _LARGEST_CLAIM, held, taken=taken)
        claim = context.lease("scoring", (int(times[0]), int(times[-1]))) if len(pks) else nullcontext(True)
        with claim as ours:
            if ours:
                yield pks.tolist()
                return


def _score_next(
    context: Context, version: Version, limit: int, only: Sequence[int] | None, sweep: Sweep | None
) -> int | None:
    """Score one step, and return how many of its orders still waited, or None if there is no step."""
    model = version.model
    if not (step := next_step(context, limit, model.roles, only, sweep)):
        return None
    taught = _taught(context, version)
    learner, policy = taught.learner if taught else None, current_policy(context)
    model.ensemble.try_again()
    timeline = Timeline(step.orders, model.roles, model.timezone, policy.sales, step.past)
    size = chunk_size(context.config, len(step.waiting), _SCORES_A_COMMIT)

    def scored() -> Iterator[tuple[Batch, Scores]]:
        for chunk in _split(step.waiting, _CHUNK):
            if not context.stopping.is_set():
                rows = timeline.places[chunk]
                yield step.orders.take(chunk), score_within(timeline, rows, model, np.inf, learner, policy)
        if sweep:
            sweep.follow(step, timeline)

    def commit(chunk: tuple[Batch, Scores]) -> int:
        batch, scores = chunk
        parts = _split(np.arange(len(batch)), size)
        return sum(_commit(context, batch, part, scores, version, taught) for part in parts)

    # SQLite needs no interpreter while it works, so one chunk is committed while the next is scored.
    committed = sum((ahead if len(step.waiting) > _CHUNK else map)(commit, scored()))
    report_detectors(context, model)
    return committed


def _split(positions: Ints, size: int) -> list[Ints]:
    return np.split(positions, range(size, len(positions), size))


def _taught(context: Context, version: Version) -> Taught | None:
    """If learning fails, orders are still scored and flagged, by the detectors alone."""
    return context.attempt("Learning", lambda: current_learner(context, version))


def _screen(context: Context) -> None:
    """In a shop too new for a model, flag what needs none. The orders go on waiting for their scores."""
    with context.database.read() as connection:
        if upkeep.count_orders(connection) >= fields.MIN_ORDERS:
            return
    roles = context.roles()
    if step := next_step(context, fields.MIN_ORDERS, roles):
        others = np.setdiff1d(np.arange(len(step.orders)), step.waiting)
        batch, earlier = step.orders.take(step.waiting), step.orders.take(others)
        scores = screen_orders(batch, earlier, model_recipe(context.config, roles), current_policy(context))
        pks, versions = orders.keys_of(batch).tolist(), batch.orders["version"].tolist()
        with context.database.read() as connection:
            latest = flags.latest_flags(connection, pks)
        raised = {pk: flag.order_version for pk, flag in latest.items() if not flag.withdrawn_at}
        by_hand = {pk for pk, flag in latest.items() if flag.manual}
        changed = [
            at
            for at, pk in enumerate(pks)
            if pk not in by_hand and raised.get(pk) != (versions[at] if scores.flagged[at] else None)
        ]
        if changed:
            _commit(context, batch, np.array(changed), scores, None, None)


def _commit(
    context: Context,
    batch: Batch,
    positions: Ints,
    scores: Scores,
    version: Version | None,
    taught: Taught | None,
) -> int:
    """Commit scores, flags and incidents together, for the orders that still wait in the version scored."""
    pks, versions = orders.keys_of(batch), batch.whole_numbers("version")
    new = _flags(context.config, batch, positions, scores, version, taught.learner if taught else None)
    with context.database.write_chunk() as connection:
        positions = positions[orders.still_pending(connection, pks[positions], versions[positions])]
        if version:
            results = (scores.score[positions], scores.detectors[positions], scores.profiles[positions])
            orders.save_scores(connection, pks[positions], versions[positions], version.id, *results)
            over = int((scores.score[positions] >= version.model.line).sum())
            models.count_scores(connection, version.id, len(positions), over)
            _note_lessons(connection, pks[positions].tolist(), taught)
        new = list(compress(new, np.isin([flag["order_pk"] for flag in new], pks[positions])))
        replace_flags(connection, pks[positions].tolist(), new, context.clock())
    return len(positions)


def _flags(
    config: Config,
    batch: Batch,
    positions: Ints,
    scores: Scores,
    version: Version | None,
    learner: Learner | None,
) -> list[Flag]:
    """An order that only verdicts keep under the line gets a quieted flag, which an undo can bring back."""
    marked = [at for at in positions.tolist() if at in scores.reasons]
    if not marked and not config.flags.audit_share:
        return []
    if not version:
        return [
            new_flag(
                batch, at, scores.reasons[at], scores.causes[at], score=None, priority=_UNSCORED_PRIORITY
            )
            | {"learned": adjustments(scores.reasons[at])}
            for at in marked
        ]

    def ranked(at: int) -> dict[str, Any]:
        return {
            "score": float(scores.score[at]),
            "priority": float(scores.priority[at]),
            "model_id": version.id,
        }

    values = order_values(batch.take(np.array(marked, np.int64)), config, version.model.usual_totals).tolist()
    chances = flag_chances(learner, scores.priority[marked], [scores.reasons[at] for at in marked])
    raised = [
        new_flag(batch, at, scores.reasons[at], scores.causes[at], **ranked(at), value=value, chance=chance)
        | {"learned": adjustments(scores.reasons[at]), "quieted": not scores.flagged[at]}
        for at, value, chance in zip(marked, values, chances, strict=True)
    ]
    sampled = [
        at for at in _audit_sample(batch, positions, config.flags.audit_share) if at not in scores.reasons
    ]
    audits = [
        new_flag(batch, at, [{"code": AUDIT, "subject": ""}], [], **ranked(at), audit=True) for at in sampled
    ]
    return raised + [flag for flag in audits if flag["recent"]]


def _audit_sample(batch: Batch, positions: Ints, share: float) -> list[int]:
    """Draw by a hash of the id, so that the same orders are drawn however they are batched."""
    if not share:
        return []
    draws = hash_text(batch.orders["order_id"].take(positions), AUDIT).view(np.uint64) / 2.0**64
    return positions[draws < share].tolist()


def _note_lessons(connection: Connection, pks: list[int], taught: Taught | None) -> None:
    """Ask for a new ranking if these orders were judged first, or verdicts came while they were scored."""
    if state := learning.learning_state(connection):
        firsts = [log[0].id for log in verdicts.logs_of(connection, pks).values()]
        if taught and taught.revision != state.revision and taught.through < verdicts.latest_id(connection):
            firsts.append(taught.through + 1)
        if firsts:
            learning.mark_changed(connection, min(firsts))
        elif taught and taught.revision != state.revision:  # A list has changed.
            learning.mark_changed(connection)
