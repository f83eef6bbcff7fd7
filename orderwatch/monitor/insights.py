"""Keep the segments, patterns, themes and map fresh in the background, at a small share of the time."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sqlalchemy import Connection
from threadpoolctl import threadpool_limits

from orderwatch.db import history, insights, learning, marks, models, queue, upkeep
from orderwatch.insights.patterns import find_patterns
from orderwatch.insights.projection import Method, project
from orderwatch.insights.themes import find_themes
from orderwatch.monitor import segments
from orderwatch.monitor.context import Context
from orderwatch.scoring.profiles import logged_strengths
from orderwatch.scoring.reasons import reason_title, with_learned
from orderwatch.times import DAY, MINUTE, WEEK

PATTERNS, THEMES, MAP, _MAP_METHOD = "patterns", "themes", "map", "map method"

# Each is worked out again after this many times as long as it took, and never sooner than a minute.
_REST = 30
_BACKLOG = 1000
_MOST_FLAGS, _MOST_NOTES, _EXAMPLES = 20_000, 2000, 3
_MAP_ORDERS, _MAP_FLAGS = 1000, 500


def keep_insights(context: Context) -> None:
    """Refresh whatever is out of date and has rested. Scoring a backlog goes first."""
    for name in _WORK:
        with context.database.read() as connection:
            if not models.current_model(connection):
                return
            if context.stopping.is_set() or history.more_than(connection, _BACKLOG, history.PENDING):
                return
            last, stamp = marks.find_mark(connection, name), _stamp(context, connection)
            is_asked_for = name == MAP and last and last.state["found"]["method"] != map_method(connection)
        rested = not last or context.clock() - last.at >= max(MINUTE, _REST * last.state["took"])
        if is_asked_for or (rested and (not last or last.state["stamp"] != stamp)):
            with context.turn("insights") as ours:
                if ours:
                    refresh(context, name)


def refresh(context: Context, name: str) -> None:
    """Work one of them out now."""
    with context.database.read() as connection:
        last, stamp = marks.find_mark(connection, name), _stamp(context, connection)
    started = context.clock()
    with threadpool_limits(1, "openmp"):
        found = _WORK[name](context, last.state["found"] if last else {})
    with context.database.write() as connection:
        now = context.clock()
        marks.set_mark(connection, name, now, {"found": found, "stamp": stamp, "took": now - started})


def last_found(connection: Connection, name: str) -> dict[str, Any] | None:
    """Return what one of them last came to, with when it was `updated_at`."""
    mark = marks.find_mark(connection, name)
    return mark.state["found"] | {"updated_at": mark.at} if mark else None


def map_method(connection: Connection) -> Method:
    """Return how the map is to be drawn."""
    mark = marks.find_mark(connection, _MAP_METHOD)
    return mark.state if mark else "pca"


def choose_map_method(context: Context, method: Method) -> None:
    """Have the map drawn another way, for everyone."""
    with context.database.write() as connection:
        marks.set_mark(connection, _MAP_METHOD, context.clock(), method)


def _stamp(context: Context, connection: Connection) -> str:
    changes = (
        upkeep.count_changes(connection),
        upkeep.count_orders(connection) - upkeep.count_pending(connection),
        queue.latest_flag_id(connection),
        insights.latest_event_id(connection),
        getattr(learning.learning_state(connection), "revision", 0),
    )
    return json.dumps(
        [changes, context.config.model_dump(include={"segments", "currency", "exchange_rates"})]
    )


def _patterns(context: Context, _: Mapping[str, Any]) -> dict[str, Any]:
    with context.database.read() as connection:
        until = history.newest_time(connection, context.clock() + DAY)
        raised = insights.latest_flags(connection, until - WEEK, _MOST_FLAGS)
    names = find_patterns(
        [list(map(reason_title, with_learned(f.reasons, f.learned))) or ["Other"] for f in raised],
        logged_strengths([flag.profile for flag in raised]),
        np.array([flag.incident_id or -flag.order_pk for flag in raised]),
    )
    with context.database.write() as connection:
        insights.replace_patterns(
            connection, {f.order_pk: n or "" for f, n in zip(raised, names, strict=True)}
        )
    return {"since": until - WEEK, "until": until}


def _themes(context: Context, _: Mapping[str, Any]) -> dict[str, Any]:
    """Only words and order keys are kept, never a note."""
    with context.database.read() as connection:
        written = {
            "orders": insights.order_notes(connection, upkeep.count_received(connection), _MOST_NOTES),
            "reviewers": insights.reviewer_notes(connection, _MOST_NOTES),
        }
    return {
        whose: {
            "notes": len(notes),
            "themes": [
                {"words": words, "notes": len(own), "examples": [notes[at][0] for at in own[:_EXAMPLES]]}
                for words, own in find_themes([text for _, text in notes])
            ],
        }
        for whose, notes in written.items()
    }


def _map(context: Context, _: Mapping[str, Any]) -> dict[str, Any]:
    with context.database.read() as connection:
        until, method = history.newest_time(connection, context.clock() + DAY), map_method(connection)
        profiles = insights.latest_profiles(connection, until, _MAP_ORDERS)
        profiles |= {
            f.order_pk: f.profile for f in insights.latest_flags(connection, until - WEEK, _MAP_FLAGS)
        }
    drawn = project(logged_strengths(list(profiles.values())), method)
    return {"method": method, "pks": list(profiles) if drawn else [], **(drawn or {})}


_WORK: dict[str, Callable[[Context, Mapping[str, Any]], dict[str, Any]]] = {
    PATTERNS: _patterns,
    MAP: _map,
    THEMES: _themes,
    segments.MARK: segments.segments_now,
}
