"""Keep a model: fit the first, load the current one, and refit it as the shop moves on."""

import hashlib
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache
from importlib import import_module

import numpy as np
from sqlalchemy import Connection, true

from orderwatch import fields
from orderwatch.db import history, marks, models, orders, sources, stream, upkeep
from orderwatch.db.identities import index_identities
from orderwatch.db.tables import AnyRow
from orderwatch.errors import DetectorError, InputError
from orderwatch.interpreter import release_memory
from orderwatch.monitor import fresh
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import Context, log
from orderwatch.monitor.recipe import decide_roles, detector_specs, model_recipe
from orderwatch.orders import Batch
from orderwatch.scoring.identities import identity_keys
from orderwatch.scoring.model import Model, fit_model
from orderwatch.scoring.packing import FORMAT, pack_model, unpack_model
from orderwatch.scoring.windows import warm_up
from orderwatch.times import HOUR, MINUTE

CAUSES = {
    "first": "The first model",
    "schedule": "On schedule",
    "growth": "Many new orders",
    "drift": "Orders had drifted",
    "settings": "Settings changed",
    "sale": "Some days were left out",
}

# The mark of when the orders that can be learned from begin.
LEARN_FROM = "learn from"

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
    """Return the model to score with, fitting one if there is none, or the settings or sales have changed.

    Returns None while there are too few orders, or another process is fitting it.
    """
    cached: Version | None = context.cache.get("model")
    with context.database.read() as connection:
        current, (settings, sales) = models.current_model(connection), _recipe(context.config, connection)
    if not current:
        return refit(context, "first")
    its_settings, its_sales = current.recipe.split()
    if current.is_held or (its_settings, its_sales) == (settings, sales):
        if cached and cached.id == current.id:
            return cached
        try:
            return _keep(context, load_version(context, current.id))
        except DetectorError as error:
            if current.is_held:
                raise DetectorError(f"{error}. Release the rollback on the Model page.") from error
            log.warning("Refitting the model, because %s", error)
    elif its_settings != settings and cached and context.database.shared and _is_news(context, current):
        # Refitting would start a tug of war with the process that has the other settings.
        headline = "Processes have different settings"
        context.report(
            "model", {headline: f"{headline}. Restart the one on {context.host} with the new ones."}
        )
        return cached
    return refit(context, "sale" if its_settings == settings and its_sales != sales else "settings")


@contextmanager
def preparing(context: Context) -> Iterator[Callable[[], object]]:
    """Yield what starts loading the libraries for scoring and a first fit, in a thread."""
    needs_fit = not _has_model(context)

    def load() -> None:
        warm_up()
        if needs_fit:
            import_module("sklearn.ensemble")

    with ThreadPoolExecutor(1) as thread:
        yield cache(lambda: thread.submit(load))


def load_version(context: Context, model_id: int) -> Version:
    """Return a stored version, or raise DetectorError if it cannot be run as it was."""
    with context.database.read() as connection:
        summary, arrays = (
            models.model_summary(connection, model_id),
            models.model_arrays(connection, model_id),
        )
    try:
        return Version(model_id, unpack_model(summary, arrays, detector_specs(context.config)))
    except DetectorError as error:
        raise DetectorError(f"version {model_id} cannot be used: {error}") from error


def refit_cause(context: Context) -> str | None:
    """Say why the model is due to be replaced, if it is. Downtime counts towards its age."""
    version = current_version(context) if _has_model(context) else None
    with context.database.read() as connection:
        current = models.current_model(connection)
        scored = upkeep.count_received(connection) - upkeep.count_pending(connection)
    if not version or not current or current.is_held or current.id != version.id:
        return None
    fitted_on, new, age = (
        version.model.orders,
        scored - current.orders_known,
        context.clock() - current.trained_at,
    )
    if not refit_is_due(context.config, fitted_on, new, age):
        return None
    return "growth" if refit_is_due(context.config, fitted_on, new, 0) else "schedule"


def refit(context: Context, cause: str) -> Version | None:
    """Fit and store a new version: the first on everything stored, later ones only on what is scored."""
    with context.database.read() as connection:
        before = models.current_model(connection)
        arriving = before is None and sources.held_sources(connection, context.clock())
        if arriving or (before and before.is_held) or upkeep.count_orders(connection) < fields.MIN_ORDERS:
            return None
    if context.clock() < context.cache.get("fit again at", 0):
        return None
    with context.lease("training") as granted:
        if not granted:
            return None
        try:
            version = _fit(context, before, cause)
        except DetectorError as error:
            context.cache["fit again at"] = context.clock() + _RETRY_AFTER
            context.report("model", {"No model could be fitted": f"No model could be fitted: {error}"})
            return None
    return version or current_version(context)


def roll_back(context: Context, model_id: int, reviewer: str) -> None:
    """Score with an earlier version from now on, and fit no new one, until someone releases it."""
    with context.database.read() as connection:
        if model_id not in (each.id for each in models.restorable_models(connection)):
            raise InputError(f"Version {model_id} is not kept.")
    try:
        load_version(context, model_id)
    except DetectorError as error:
        raise InputError(f"Nothing was changed, as {error}.") from error
    with context.database.write() as connection:
        marks.set_mark(connection, models.HELD, model_id, {"by": reviewer, "since": context.clock()})
    log.info("%s rolled back to model %d", reviewer, model_id)


def release_model(context: Context, reviewer: str) -> None:
    """End a rollback, so that the newest version is used and refits go on."""
    with context.database.write() as connection:
        marks.drop_mark(connection, models.HELD)
    log.info("%s released the rollback", reviewer)


def report_detectors(context: Context, model: Model) -> None:
    """Show which detectors are left out, and why."""
    left_out = {f"The detector {name} is left out": why for name, why in model.ensemble.broken.items()}
    context.report("detector", {headline: f"{headline}: {why}" for headline, why in left_out.items()})


def _fit(context: Context, replacing: AnyRow | None, cause: str) -> Version | None:
    """Returns None if another process stored a version first, or someone rolled back."""
    config = context.config
    with context.database.read() as connection:
        if models.current_model(connection) != replacing:
            return None
        received, pending = upkeep.count_received(connection), upkeep.count_pending(connection)
        everything = replacing is None or upkeep.count_orders(connection) - pending < fields.MIN_ORDERS
        eligible, recipe = true() if everything else ~history.PENDING, _recipe(config, connection)
        ordinary = eligible & history.outside(stream.sale_spans(connection))
        ordinary &= history.placed_from(_learn_from(connection))
        eligible = ordinary if history.more_than(connection, fields.MIN_ORDERS, ordinary) else eligible
        start = history.start_of_latest(connection, config.schedule.training_orders, eligible)
        batch = fresh.load_orders(context, connection, eligible & history.placed_from(start))
    batch = batch.take(batch.time_order()[-config.schedule.training_orders :])
    roles = _settle_roles(context, batch)
    release_memory()
    model = fit_model(batch, model_recipe(config, roles))
    release_memory()
    summary, arrays = pack_model(model)
    with context.database.write() as connection:
        if models.current_model(connection) != replacing:
            return None
        model_id = models.add_model(
            connection,
            trained_at=context.clock(),
            recipe=" ".join(recipe),
            orders_known=received if everything else received - pending,
            summary=summary,
            arrays=arrays,
            cause=cause,
        )
    log.info("Fitted model %d on %s orders (%s)", model_id, f"{model.orders:,}", CAUSES[cause].lower())
    return _keep(context, Version(model_id, model))


def _settle_roles(context: Context, batch: Batch) -> dict[str, fields.Role]:
    """Decide the roles that are still open, and index any column that has become an identity."""
    roles = decide_roles(batch, context.roles())
    with context.database.write() as connection:
        sources.decide_columns(connection, {n: r for n, r in roles.items() if n not in context.config.roles})
        names = [name for name in sources.unindexed_columns(connection) if roles.get(name) == "identity"]
        stored = upkeep.count_received(connection)
    for start in range(0, stored if names else 0, _INDEX_CHUNK):
        with context.database.write_chunk() as connection:
            chunk = orders.load_orders(connection, history.keyed(start, _INDEX_CHUNK))
            keys = identity_keys(chunk, roles)
            added = {name: keys.get(fields.EXTRA + name, np.zeros(len(chunk), np.int64)) for name in names}
            index_identities(connection, added, chunk.times, orders.keys_of(chunk))
    if names:
        with context.database.write() as connection:
            sources.mark_indexed(connection, names, True)
    return roles


def _learn_from(connection: Connection) -> int:
    return getattr(marks.find_mark(connection, LEARN_FROM), "at", -(2**62))


def _is_news(context: Context, current: AnyRow) -> bool:
    """Tell whether a version was fitted, by another process, since this one last took one up."""
    return current.id > context.cache["newest model"]


def _has_model(context: Context) -> bool:
    with context.database.read() as connection:
        return models.current_model(connection) is not None


def _keep(context: Context, version: Version) -> Version:
    with context.database.read() as connection:
        context.cache.update({"model": version, "newest model": models.newest_id(connection)})
    context.report("model", {})
    report_detectors(context, version.model)
    return version


def _recipe(config: Config, connection: Connection) -> list[str]:
    """Return digests of what shapes a model: the settings, and the spans that it leaves out."""
    parts = (
        [FORMAT, asdict(model_recipe(config, config.roles))],
        [_learn_from(connection), stream.sale_spans(connection)],
    )
    return [
        hashlib.sha256(json.dumps(part, sort_keys=True, default=str).encode()).hexdigest() for part in parts
    ]
