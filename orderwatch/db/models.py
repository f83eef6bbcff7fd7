"""Model versions."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, bindparam, func, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import among
from orderwatch.db.tables import AnyRow

# The mark that has the id of the version that someone has rolled back to.
HELD = "model held"

_MODELS = tables.models.c
# Older versions keep their summary, which is all that their flags and scores refer to.
_VERSIONS_WITH_ARRAYS = 30
_COUNT = (
    update(tables.models)
    .where(_MODELS.id == bindparam("key"))
    .values(scored=_MODELS.scored + bindparam("more"), flagged=_MODELS.flagged + bindparam("more_flagged"))
)


def current_model(connection: Connection) -> AnyRow | None:
    """Return the id, time, recipe and count of known orders of the version held, or else the newest."""
    return connection.execute(_current()).first()


@cache
def _current() -> Executable:
    held = select(tables.marks.c.at).where(tables.marks.c.name == HELD).scalar_subquery()
    newest = select(func.max(_MODELS.id)).scalar_subquery()
    query = select(_MODELS.id, _MODELS.trained_at, _MODELS.recipe, _MODELS.orders_known)
    query = query.add_columns(held.is_not(None).label("is_held"))
    return query.where(_MODELS.id == func.coalesce(held, newest))


def newest_id(connection: Connection) -> int:
    """Return the id of the version fitted last, or 0."""
    return connection.scalar(select(func.max(_MODELS.id))) or 0


def restorable_models(connection: Connection) -> Sequence[AnyRow]:
    """Return the versions that still have their arrays, newest first, each with its count of `orders`."""
    kept = (column for column in _MODELS if column.name not in ("arrays", "summary"))
    query = select(*kept, _MODELS.summary["orders"].as_integer().label("orders"))
    query = query.where(_MODELS.arrays.is_not(None)).order_by(_MODELS.id.desc())
    return connection.execute(query.limit(_VERSIONS_WITH_ARRAYS)).all()


def count_scores(connection: Connection, model_id: int, scored: int, flagged: int) -> None:
    """Add to the orders that a version has scored, and to those that reached its line."""
    connection.execute(_COUNT, {"key": model_id, "more": scored, "more_flagged": flagged})


def replace_arrays(connection: Connection, model_id: int, arrays: bytes) -> None:
    """Change the part of a version that is arrays."""
    connection.execute(update(tables.models).where(_MODELS.id == model_id).values(arrays=arrays))


def model_summary(connection: Connection, model_id: int) -> dict[str, Any]:
    """Return the part of a version that is JSON."""
    return connection.execute(select(_MODELS.summary).where(_MODELS.id == model_id)).scalar_one()


def flag_lines(connection: Connection, model_ids: Iterable[int | None]) -> dict[int | None, float]:
    """Return the flag line of each of some versions."""
    query = select(_MODELS.id, _MODELS.summary["line"].as_float()).where(
        among(_MODELS.id, filter(None, model_ids))
    )
    return dict(connection.execute(query).all())


def model_arrays(connection: Connection, model_id: int) -> bytes:
    """Return the part of a version that is arrays."""
    return connection.execute(select(_MODELS.arrays).where(_MODELS.id == model_id)).scalar_one()


def add_model(connection: Connection, **values: Any) -> int:
    """Store a version, which becomes the current one, and return its id."""
    model_id = connection.execute(tables.models.insert().values(values).returning(_MODELS.id)).scalar_one()
    kept = select(_MODELS.id).order_by(_MODELS.id.desc()).offset(_VERSIONS_WITH_ARRAYS).limit(1)
    connection.execute(update(tables.models).where(_MODELS.id == kept.scalar_subquery()).values(arrays=None))
    return model_id
