"""How far the queue has been ranked by the verdicts. What they teach is worked out afresh, never stored."""

from typing import Any

from sqlalchemy import Connection, case, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import insert_new
from orderwatch.db.tables import AnyRow

_LEARNING = tables.learning.c
_STATE = select(tables.learning)


def learning_state(connection: Connection) -> AnyRow | None:
    """Return the state, or None if there has never been a verdict, a list or a rule."""
    return connection.execute(_STATE).first()


def mark_changed(connection: Connection, first_id: int = 2**62) -> None:
    """Ask for a new ranking, in which the verdicts from an id on, if any, have something new to teach."""
    connection.execute(insert_new(tables.learning).values(id=1, revision=0, spread_through=0))
    through = case((_LEARNING.spread_through < first_id, _LEARNING.spread_through), else_=first_id - 1)
    connection.execute(
        update(tables.learning).values(revision=_LEARNING.revision + 1, spread_through=through)
    )


def mark_ranked(connection: Connection, revision: int, **values: Any) -> None:
    """Record a finished ranking, unless there is more to learn already."""
    connection.execute(update(tables.learning).where(_LEARNING.revision == revision).values(values))
