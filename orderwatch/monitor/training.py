"""Keep a model: fit the first, load the current one, and refit it as the shop moves on."""

import hashlib
import json
from dataclasses import asdict, dataclass

import numpy as np
from sqlalchemy import true

from orderwatch import fields
from orderwatch.db import history, models, orders, sources, upkeep
from orderwatch.errors import DetectorError
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import Context, log
from orderwatch.monitor.recipe import decide_roles, detector_specs, model_recipe
from orderwatch.orders import Batch
from orderwatch.scoring.identities import identity_keys
from orderwatch.scoring.model import Model, fit_model
from orderwatch.scoring.packing import FORMAT, pack_model, unpack_model
from orderwatch.times import HOUR, MINUTE

_GROWTH = 0.25
_RETRY_AFTER = MINUTE
_INDEX_CHUNK = 10_000


@dataclass(frozen=True)
class Version:
    """A stored model."""

    id: int
    model: Model


def refit_is_due(config: Config, fitted_on: int, new_orders: int, age: int) -> bool:
    """Tell whether a model of some age should be replaced. Without new orders it never is."""
    aged = age >= config.schedule.retrain_hours * HOUR
    return new_orders > 0 and (aged or new_orders >= _GROWTH * fitted_on)


def current_version(context: Context) -> Version | None:
    """Return the model to score with, fitting one if there is none or the settings have changed.

    Returns None while there are too few orders, or another process is fitting it.
    """
    with context.database.read() as connection:
        latest = models.latest_model(connection)
        cached: Version | None = context.cache.get("model")
        if latest and latest.recipe == _recipe_digest(context.config):
            if cached and cached.id == latest.id:
                return cached
            stored = models.model_summary(connection, latest.id), models.model_arrays(connection, latest.id)
            try:
                return _keep(
                    context, Version(latest.id, unpack_model(*stored, detector_specs(context.config)))
                )
            except DetectorError as error:
                log.warning("Refitting the model, because %s", error)
    return refit(context)


def refit_if_due(context: Context) -> None:
    """Refit when the model is old or outgrown. What is due is read from the database, so downtime counts."""
    version = current_version(context) if _has_model(context) else None
    with context.database.read() as connection:
        latest = models.latest_model(connection)
        scored = upkeep.count_orders(connection) - upkeep.count_pending(connection)
    if (
        version
        and latest
        and refit_is_due(
            context.config,
            version.model.orders,
            scored - latest.orders_known,
            context.clock() - latest.trained_at,
        )
    ):
        refit(context)


def refit(context: Context) -> Version | None:
    """Fit and store a new version: the first on everything stored, later ones only on what is scored."""
    with context.database.read() as connection:
        before = models.latest_model(connection)
        arriving = before is None and sources.held_sources(connection, context.clock())
        if arriving or upkeep.count_orders(connection) < fields.MIN_ORDERS:
            return None
    if context.clock() < context.cache.get("fit again at", 0):
        return None
    with context.lease("training") as granted:
        if not granted:
            return None
        try:
            version = _fit(context, before.id if before else None)
        except DetectorError as error:
            context.cache["fit again at"] = context.clock() + _RETRY_AFTER
            context.report("model", {"fit": f"No model could be fitted: {error}"})
            return None
    context.report("model", {})
    return version or current_version(context)


def report_detectors(context: Context, model: Model) -> None:
    """Show which detectors are left out, and why."""
    broken = model.ensemble.broken.items()
    context.report("detector", {name: f"The detector {name} is left out: {why}" for name, why in broken})


def _fit(context: Context, replacing: int | None) -> Version | None:
    """Returns None if another process stored a version first."""
    config = context.config
    with context.database.read() as connection:
        if getattr(models.latest_model(connection), "id", None) != replacing:
            return None
        stored, pending = upkeep.count_orders(connection), upkeep.count_pending(connection)
        everything = replacing is None or stored - pending < fields.MIN_ORDERS
        eligible = true() if everything else ~history.PENDING
        start = history.start_of_latest(connection, config.schedule.training_orders, eligible)
        batch = orders.load_orders(connection, eligible & history.placed_from(start))
    batch = batch.take(batch.time_order()[-config.schedule.training_orders :])
    roles = _settle_roles(context, batch)
    model = fit_model(batch, model_recipe(config, roles))
    summary, arrays = pack_model(model)
    with context.database.write() as connection:
        if getattr(models.latest_model(connection), "id", None) != replacing:
            return None
        known = stored if everything else stored - pending
        model_id = models.add_model(
            connection,
            trained_at=context.clock(),
            recipe=_recipe_digest(config),
            orders_known=known,
            summary=summary,
            arrays=arrays,
        )
    log.info("Fitted model %d on %s orders", model_id, f"{model.orders:,}")
    return _keep(context, Version(model_id, model))


def _settle_roles(context: Context, batch: Batch) -> dict[str, fields.Role]:
    """Decide the roles that are still open, and index any column that has become an identity."""
    roles = decide_roles(batch, context.roles())
    with context.database.write() as connection:
        sources.decide_columns(connection, {n: r for n, r in roles.items() if n not in context.config.roles})
        names = [name for name in sources.unindexed_columns(connection) if roles.get(name) == "identity"]
        stored = upkeep.count_orders(connection)
    for start in range(0, stored if names else 0, _INDEX_CHUNK):
        with context.database.write_chunk() as connection:
            chunk = orders.load_stretch(connection, start, _INDEX_CHUNK)
            keys = identity_keys(chunk, roles)
            added = {name: keys.get(fields.EXTRA + name, np.zeros(len(chunk), np.int64)) for name in names}
            orders.index_identities(connection, added, chunk.times, orders.keys_of(chunk))
    if names:
        with context.database.write() as connection:
            sources.mark_indexed(connection, names, True)
    return roles


def _has_model(context: Context) -> bool:
    with context.database.read() as connection:
        return models.latest_model(connection) is not None


def _keep(context: Context, version: Version) -> Version:
    context.cache["model"] = version
    report_detectors(context, version.model)
    return version


def _recipe_digest(config: Config) -> str:
    recipe = [FORMAT, asdict(model_recipe(config, config.roles))]
    return hashlib.sha256(json.dumps(recipe, sort_keys=True, default=str).encode()).hexdigest()
