"""One look at some files, in memory."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from orderwatch.arrays import Ints
from orderwatch.fields import Role
from orderwatch.monitor.config import Config
from orderwatch.monitor.recipe import check_detectors, decide_roles, extra_columns, model_recipe, read_options
from orderwatch.monitor.results import result_table
from orderwatch.orders import Batch, Rejected
from orderwatch.scoring.incidents import Linkable, link_flags
from orderwatch.scoring.model import MIN_ORDERS, Model, fit_model
from orderwatch.scoring.score import Scores, score_orders, screen_orders
from orderwatch.sources.columns import Layout
from orderwatch.sources.reader import read_orders
from orderwatch.versions import reconcile

# Unflagged orders stranger than 1 in 30 are given reasons too, since they are the next to be looked at.
_NOTABLE_SCORE = 1.5


@dataclass(frozen=True)
class FileReport:
    """How one file was read."""

    path: Path
    orders: int
    layout: Layout
    extras: list[str]
    rejected: list[Rejected]


@dataclass(frozen=True)
class Scan:
    """Scored orders. `model` is None when there are too few to fit one."""

    orders: Batch
    scores: Scores
    incidents: dict[int, int]
    model: Model | None
    roles: dict[str, Role]

    def ranking(self, everything: bool = False) -> Ints:
        """Return the positions of the flags, or of every order, strangest first."""
        ranked = np.lexsort((-np.nan_to_num(self.scores.score), ~self.scores.flagged))
        return ranked if everything else ranked[: self.scores.flagged.sum()]

    def table(self, positions: Ints) -> pd.DataFrame:
        """Return the orders at some positions as a table of results."""
        places = positions.tolist()
        return result_table(
            self.orders.take(positions),
            self.scores.score[positions],
            self.scores.flagged[positions],
            [self.incidents.get(at) for at in places],
            [self.scores.reasons.get(at) for at in places],
        )


def read_files(paths: Sequence[Path], config: Config, report: Callable[[FileReport], None]) -> Batch:
    """Return the orders in some files, in time order, by the same rules as importing them would follow."""
    options = read_options(config, secrets.token_bytes(32))
    orders = Batch.from_records([])
    for path in paths:
        reading = read_orders(path, options)
        changes = reconcile(orders, reading.batch)
        keys = Batch.concat([orders, changes.edited]).orders[["store", "order_id"]]
        kept = np.flatnonzero(~keys.duplicated(keep="last")[: len(orders)])
        orders = Batch.concat([orders.take(kept), changes.edited, changes.new])
        rejected = sorted([*reading.rejected, *reading.clashes(changes.clashes)], key=lambda item: item.row)
        count = len(reading.batch) - len(changes.clashes)
        report(FileReport(path, count, reading.position.layout, extra_columns(reading.batch), rejected))
    return orders.take(orders.time_order())


def scan_orders(orders: Batch, config: Config, everything: bool = False) -> Scan:
    """Fit a model on orders that are in time order, and score them with it."""
    check_detectors(config)
    training = latest_orders(orders, len(orders), config)
    roles = decide_roles(training, config.roles)
    recipe, nothing = model_recipe(config, roles), Batch.from_records([])
    if len(orders) < MIN_ORDERS:
        model, scores = None, screen_orders(orders, nothing, recipe)
    else:
        model = fit_model(training, recipe)
        scores = score_orders(orders, nothing, model, _NOTABLE_SCORE if everything else None)

    flagged = list(scores.causes)
    linked = link_flags([Linkable(int(orders.times[at]), scores.causes[at]) for at in flagged])
    incidents = {flagged[at]: number for number, each in enumerate(linked, 1) for at in each.members}
    return Scan(orders, scores, incidents, model, roles)


def latest_orders(orders: Batch, end: int, config: Config) -> Batch:
    """Return the training window that ends just before position `end`."""
    start = max(0, end - config.schedule.training_orders)
    return orders if (start, end) == (0, len(orders)) else orders.take(np.arange(start, end))
