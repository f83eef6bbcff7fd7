"""Gather the verdicts in force from the database, and keep the learner that they make."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection

from orderwatch import fields
from orderwatch.db import flags, learning, orders, upkeep, verdicts
from orderwatch.monitor.context import Context
from orderwatch.monitor.training import Version
from orderwatch.orders import Batch, float_column
from orderwatch.scoring.learning.cases import Cases, Lessons
from orderwatch.scoring.learning.learner import Learner, background_sample
from orderwatch.scoring.model import Model
from orderwatch.scoring.profiles import unpack_profiles
from orderwatch.scoring.timeline import Timeline

CASE_COLUMNS = ("score", "profile", "received_at", "model_id")

_MOST_LESSONS = 20_000
_LEAST_POPULATION = 1000


@dataclass(frozen=True)
class Taught:
    """The learner as of one `revision` of the verdicts, up to the id `through`, if any of them teaches."""

    learner: Learner | None
    revision: int
    through: int
    model_id: int


def current_learner(context: Context, version: Version) -> Taught:
    """Return the learner for the verdicts now in force, fitting it if they or the model have changed."""
    with context.database.read() as connection:
        state = learning.learning_state(connection)
        revision, cached = state.revision if state else 0, context.cache.get("learner")
        if cached and (cached.revision, cached.model_id) == (revision, version.id):
            return cached
        through, lessons = verdicts.latest_id(connection), _lessons(connection, version.model)
    context.cache["learner"] = taught = Taught(
        Learner(lessons) if lessons else None, revision, through, version.id
    )
    return taught


def cases_of(batch: Batch, model: Model) -> Cases:
    """Return scored orders, loaded with the CASE_COLUMNS, as they were seen on arrival."""
    timeline, frame = Timeline(batch, model.roles, model.timezone), batch.orders
    profiles = unpack_profiles(frame["profile"].tolist())
    seen_at = frame["received_at"].to_numpy(np.int64)
    return Cases(timeline, timeline.places, float_column(frame, "score"), profiles, seen_at, model)


def only_scored(batch: Batch) -> Batch:
    """Leave out the orders that have never been scored."""
    return batch.take(np.flatnonzero(np.isfinite(float_column(batch.orders, "score"))))


def _lessons(connection: Connection, model: Model) -> Lessons | None:
    logs = verdicts.logs_of(connection, verdicts.latest_judged(connection, _MOST_LESSONS))
    standing = {
        pk: v for pk, log in logs.items() if (v := verdicts.standing(log)) and v.verdict in fields.JUDGEMENTS
    }
    judged = only_scored(orders.load_by_keys(connection, sorted(standing), *CASE_COLUMNS))
    if not len(judged):
        return None
    pks, last = orders.keys_of(judged).tolist(), upkeep.count_received(connection)
    unjudged = np.setdiff1d(np.arange(max(1, min(pks[0], last - _LEAST_POPULATION)), last + 1), pks, True)
    sample = background_sample(unjudged).tolist()
    # A flag that is open, or was closed without judging, must not be taken for a fine order.
    sample = sorted(orders.names_of(connection, sample).keys() - flags.live_flags(connection, sample).keys())
    background = orders.load_by_keys(connection, sample, *CASE_COLUMNS)
    cases = cases_of(Batch.concat([judged, only_scored(background)]), model)

    raised, given = flags.latest_flags(connection, pks), [standing[pk] for pk in pks]
    decisions = [(getattr(raised.get(v.pk), "incident_id", None) or -v.pk, v.verdict) for v in given]
    sizes = Counter(decisions)
    return Lessons(
        cases=cases.take(np.arange(len(pks))),
        confirmed=np.array([verdict.verdict == "confirmed" for verdict in given]),
        kinds=[verdict.kind for verdict in given],
        given_at=np.array([verdict.given_at for verdict in given]),
        reviewed=np.array([pk in raised or any(not entry.fingerprint for entry in logs[pk]) for pk in pks]),
        weight=np.array([1 / sizes[decision] for decision in decisions]),
        background=cases.take(np.arange(len(pks), len(cases))),
        population=len(unjudged),
    )
