"""Replay a file in time order, as the service would have scored it."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.errors import InputError
from orderwatch.fields import MIN_ORDERS
from orderwatch.monitor.config import Config
from orderwatch.monitor.recipe import check_detectors, decide_roles, model_recipe, read_options
from orderwatch.monitor.scan import FileReport, latest_orders, merge_reading
from orderwatch.monitor.training import refit_is_due
from orderwatch.orders import Batch
from orderwatch.scoring.model import Model, fit_model
from orderwatch.scoring.score import score_rows
from orderwatch.scoring.timeline import Timeline
from orderwatch.sources.labels import read_labels
from orderwatch.sources.reader import naming, read_orders

ROUNDS = 40
HISTORY_SHARE = 5  # The first fifth.


@dataclass(frozen=True)
class Replay:
    """What happened to each order after the history. A `returning` customer had ordered before."""

    orders: Batch
    rounds: Ints
    score: Floats
    flagged: Mask
    reviewed: Mask
    returning: Mask
    detectors: dict[str, Floats]
    fits: int

    def table(self) -> pd.DataFrame:
        """Return a row for each order, as text."""
        columns = {
            "order_id": self.orders.orders["order_id"],
            "round": self.rounds + 1,
            "score": [f"{score:.6f}" for score in self.score.tolist()],
            "reviewed": np.where(self.reviewed, "true", "false"),
        }
        return pd.DataFrame(columns).astype("str")


def read_labelled(
    path: Path, config: Config, label: str | None, report: Callable[[FileReport], None]
) -> tuple[Batch, Mask | None]:
    """Return a file's orders in time order, and apart from them which are bad, if a column says so."""
    options = replace(read_options(config, secrets.token_bytes(32)), set_aside=label or "label")
    reading = read_orders(path, options)
    orders = merge_reading(Batch.from_records([]), path, reading, report)
    orders = orders.take(orders.time_order())
    if len(orders) < HISTORY_SHARE * MIN_ORDERS:
        raise InputError(
            f"{path} has {len(orders)} orders, and a backtest needs at least {HISTORY_SHARE * MIN_ORDERS}."
        )
    with naming(path):
        bad = read_labels(reading.table.cells, options.set_aside, required=label is not None)
    return orders, None if bad is None else bad.loc[orders.orders["row"].to_numpy(np.int64)].to_numpy()


def round_edges(count: int) -> Ints:
    """Return where each round begins, and where the last ends."""
    return np.linspace(count // HISTORY_SHARE, count, ROUNDS + 1).astype(np.int64)


def top_of_round(priority: Floats, budget: float) -> Mask:
    """Pick the orders of one round that there is time to review. Of equals, the earlier goes first."""
    picked = np.zeros(len(priority), bool)
    picked[np.argsort(-priority, kind="stable")[: round(budget * len(priority))]] = True
    return picked


def replay(
    orders: Batch, config: Config, budget: float, progress: Callable[[], None] = lambda: None
) -> Replay:
    """Score each round by a model fitted on earlier ones only, refitted by the service's own rule."""
    check_detectors(config)
    edges, models = round_edges(len(orders)), _Models(orders, config)
    score, detectors = np.zeros(len(orders)), dict[str, Floats]()
    flagged, reviewed = np.zeros((2, len(orders)), bool)
    for start, end in pairwise(edges.tolist()):
        model, rows = models.at(start), np.arange(start, end)
        score[rows], each = score_rows(models.timeline, rows, model)
        flagged[rows], reviewed[rows] = score[rows] >= model.line, top_of_round(score[rows], budget)
        for name, column in zip(model.ensemble.members, each.T, strict=True):
            detectors.setdefault(name, np.zeros(len(orders)))[rows] = np.nan_to_num(column)
        progress()
    tested = np.arange(edges[0], len(orders))
    return Replay(
        orders=orders.take(tested),
        rounds=np.repeat(np.arange(ROUNDS), np.diff(edges)),
        score=score[tested],
        flagged=flagged[tested],
        reviewed=reviewed[tested],
        returning=models.timeline.customer_history(tested).sizes > 0,
        detectors={name: column[tested] for name, column in detectors.items()},
        fits=models.fits,
    )


class _Models:
    """Keeps the model that the service would have. The clock is the time of the latest order."""

    def __init__(self, orders: Batch, config: Config) -> None:
        self._orders, self._config = orders, config
        self._model: Model | None = None
        self._known = 0
        self.fits = 0
        # Signals look only backwards, so one timeline of everything serves every round.
        self.timeline = Timeline(orders, config.roles, config.timezone)

    def at(self, end: int) -> Model:
        """Return the model in force once the first `end` orders are in."""
        model, now = self._model, int(self._orders.times[end - 1])
        if model and not refit_is_due(self._config, model.orders, end - self._known, now - model.last_at):
            return model
        training = latest_orders(self._orders, end, self._config)
        roles = decide_roles(training, self.timeline.roles)
        if roles != self.timeline.roles:
            self.timeline = Timeline(self._orders, roles, self._config.timezone)
        self._model, self._known = fit_model(training, model_recipe(self._config, roles)), end
        self.fits += 1
        return self._model
