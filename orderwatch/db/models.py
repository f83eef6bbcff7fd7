"""Model versions."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, select, update

from orderwatch.db import tables
from orderwatch.db.dialect import among
from orderwatch.db.tables import AnyRow

_MODELS = tables.models.c
# Older versions keep their summary, which is all that their flags and scores refer to.
_VERSIONS_WITH_ARRAYS = 30


def latest_model(connection: Connection) -> AnyRow | None:
    """Return the current version's id, time, recipe and count of known orders."""
    query = select(_MODELS.id, _MODELS.trained_at, _MODELS.recipe, _MODELS.orders_known)
    return connection.execute(query.order_by(_MODELS.id.desc()).limit(1)).first()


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
    connection.execute(
        update(tables.models).where(_MODELS.id == model_id - _VERSIONS_WITH_ARRAYS).values(arrays=None)
    )
    return model_id
