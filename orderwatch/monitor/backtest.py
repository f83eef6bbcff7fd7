"""Replay a file in time order, as the service would have scored it."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.compiled import prefetched
from orderwatch.errors import InputError
from orderwatch.fields import MIN_ORDERS
from orderwatch.monitor.config import Config
from orderwatch.monitor.recipe import check_detectors, decide_roles, model_recipe, read_options
from orderwatch.monitor.scan import FileReport, Gathered, latest_orders
from orderwatch.monitor.scripted import ScriptedReviewer
from orderwatch.monitor.training import refit_is_due
from orderwatch.orders import Batch
from orderwatch.scoring.learning.cases import Cases
from orderwatch.scoring.learning.learner import Learner
from orderwatch.scoring.model import Model, fit_model
from orderwatch.scoring.profiles import COLUMNS
from orderwatch.scoring.score import score_rows
from orderwatch.scoring.timeline import Timeline
from orderwatch.sources.files import OrderFile, naming
from orderwatch.sources.labels import read_labels
from orderwatch.sources.reader import Reading

ROUNDS = 40
HISTORY_SHARE = 5  # The first fifth.


@dataclass(frozen=True)
class Replay:
    """What happened to each order after the history. A `returning` customer had ordered before."""

    orders: Batch
    rounds: Ints
    score: Floats
    priority: Floats
    flagged: Mask
    reviewed: Mask
    returning: Mask
    detectors: dict[str, Floats]
    fits: int
    taught: bool

    def table(self) -> pd.DataFrame:
        """Return a row for each order, as text. Its `score` is what the round was ranked by."""
        columns = {
            "order_id": self.orders.orders["order_id"],
            "round": self.rounds + 1,
            "score": [f"{score:.6f}" for score in self.priority.tolist()],
            "reviewed": np.where(self.reviewed, "true", "false"),
        }
        return pd.DataFrame(columns).astype("str")


def read_labelled(
    path: Path, config: Config, label: str | None, report: Callable[[FileReport], None]
) -> tuple[Batch, Config, Mask | None]:
    """Return a file's orders in time order, their settings and, apart, which are bad if a column says."""
    options = replace(read_options(config, secrets.token_bytes(32)), set_aside=label or "label")
    gathered, labels = Gathered(), []

    def labelled(reading: Reading) -> Reading:
        with naming(path):
            labels.append(read_labels(reading.table, options.set_aside, required=label is not None))
        return reading

    report(gathered.add(path, map(labelled, OrderFile(path, options).readings())))
    orders, config = gathered.sorted_with(config)
    if len(orders) < HISTORY_SHARE * MIN_ORDERS:
        raise InputError(
            f"{path} has {len(orders)} orders, and a backtest needs at least {HISTORY_SHARE * MIN_ORDERS}."
        )
    return (
        orders,
        config,
        None
        if labels[0] is None
        else pd.concat(labels).loc[orders.orders["row"].to_numpy(np.int64)].to_numpy(),
    )


def round_edges(count: int) -> Ints:
    """Return where each round begins, and where the last ends."""
    return np.linspace(count // HISTORY_SHARE, count, ROUNDS + 1).astype(np.int64)


def top_of_round(priority: Floats, budget: float) -> Mask:
    """Pick the orders of one round that there is time to review. Of equals, the earlier goes first."""
    picked = np.zeros(len(priority), bool)
    picked[np.argsort(-priority, kind="stable")[: round(budget * len(priority))]] = True
    return picked


def replay(
    orders: Batch,
    config: Config,
    budget: float,
    reviewer: ScriptedReviewer | None = None,
    progress: Callable[[], None] = lambda: None,
) -> Replay:
    """Score each round by a model fitted on earlier ones only, refitted by the service's own rule.

    With a reviewer, each round is then ranked by what their verdicts on earlier ones have taught.
    """
    check_detectors(config)
    edges, models, everything = round_edges(len(orders)), _Models(orders, config), np.arange(len(orders))
    (score, priority), detectors = np.zeros((2, len(orders))), dict[str, Floats]()
    flagged, reviewed = np.zeros((2, len(orders)), bool)
    profiles = np.zeros((len(orders), len(COLUMNS)), np.float16)
    # Each order is seen when its round starts, and positions serve as the clock.
    seen_at = edges[np.searchsorted(edges, everything, "right") - 1]

    def scored(rows: Ints) -> tuple[Ints, Model, Timeline, tuple[Floats, Floats, Floats]]:
        model = models.at(int(rows[0]))
        return rows, model, models.timeline, score_rows(models.timeline, rows, model)

    # Models owe nothing to verdicts, so the next round's is fitted while this round's are learned from.
    for rows, model, timeline, results in prefetched(map(scored, np.split(everything, edges[:-1])[1:])):
        score[rows], each, profiles[rows] = results
        cases = Cases(timeline, everything, score, profiles, seen_at, model)
        lessons = reviewer.lessons(cases, reviewed, edges[0], int(rows[0])) if reviewer else None
        priority[rows] = Learner(lessons).priorities(cases.take(rows)) if lessons else score[rows]
        flagged[rows], reviewed[rows] = priority[rows] >= model.line, top_of_round(priority[rows], budget)
        for name, column in zip(model.ensemble.members, each.T, strict=True):
            detectors.setdefault(name, np.zeros(len(orders)))[rows] = np.nan_to_num(column)
        progress()
    tested = np.arange(edges[0], len(orders))
    return Replay(
        orders=orders.take(tested),
        rounds=np.repeat(np.arange(ROUNDS), np.diff(edges)),
        score=score[tested],
        priority=priority[tested],
        flagged=flagged[tested],
        reviewed=reviewed[tested],
        returning=models.timeline.customer_history(tested).sizes > 0,
        detectors={name: column[tested] for name, column in detectors.items()},
        fits=models.fits,
        taught=reviewer is not None,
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
