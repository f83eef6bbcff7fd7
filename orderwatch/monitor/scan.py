"""One look at some files, in memory."""

import secrets
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from orderwatch.arrays import Ints
from orderwatch.fields import MIN_ORDERS, Role
from orderwatch.monitor.config import Config
from orderwatch.monitor.recipe import (
    check_detectors,
    decide_roles,
    extra_columns,
    model_recipe,
    read_options,
    shop_rules,
)
from orderwatch.monitor.results import result_table
from orderwatch.orders import NO_ORDERS, Batch, Record, Rejected
from orderwatch.scoring.incidents import Incident, Linkable, incident_title, link_flags
from orderwatch.scoring.model import Model, fit_model
from orderwatch.scoring.policy import Policy
from orderwatch.scoring.score import Scores, score_orders, screen_orders
from orderwatch.sources.columns import Layout
from orderwatch.sources.files import OrderFile, Progress, naming
from orderwatch.sources.formats import file_tables
from orderwatch.sources.options import ReadOptions
from orderwatch.sources.presets import SHOPS, recognised
from orderwatch.sources.reader import Reading
from orderwatch.versions import reconcile

# Unflagged orders stranger than 1 in 30 are given reasons too, since they are the next to be looked at.
_NOTABLE_SCORE = 1.5


@dataclass(frozen=True)
class FileReport:
    """How one file was read. Stripe's charges are `payments`, and not orders, beside a shop's."""

    path: Path
    orders: int
    layout: Layout
    extras: list[str]
    rejected: list[Rejected]
    payments: int = 0
    expired: int = 0


@dataclass(frozen=True)
class Scan:
    """Scored orders. `model` is None when there are too few to fit one."""

    orders: Batch
    scores: Scores
    incidents: list[Incident]
    model: Model | None
    roles: dict[str, Role]

    def ranking(self, everything: bool = False) -> Ints:
        """Return the positions of the flags, or of every order, strangest first."""
        ranked = np.lexsort((-np.nan_to_num(self.scores.score), ~self.scores.flagged))
        return ranked if everything else ranked[: self.scores.flagged.sum()]

    def items(self) -> list[tuple[int, Incident | None]]:
        """Return what there is to review: single flags, and each incident at its strangest flag."""
        numbers = self._incident_numbers()
        leaders: dict[object, int] = {}
        for at in self.ranking().tolist():
            leaders.setdefault(numbers.get(at, ("alone", at)), at)
        return [(at, self.incidents[numbers[at] - 1] if at in numbers else None) for at in leaders.values()]

    def record(self, at: int) -> Record:
        """Return one order."""
        return self.orders.take(np.array([at])).records()[0]

    def title(self, incident: Incident) -> str:
        """Say what an incident's flags share."""
        return incident_title(
            incident.field, self.record(incident.example), self.scores.reasons[incident.example]
        )

    def table(self, positions: Ints) -> pd.DataFrame:
        """Return the orders at some positions as a table of results."""
        places, numbers = positions.tolist(), self._incident_numbers()
        return result_table(
            self.orders.take(positions),
            self.scores.score[positions],
            self.scores.flagged[positions],
            [numbers.get(at) for at in places],
            [self.scores.reasons.get(at) for at in places],
        )

    def _incident_numbers(self) -> dict[int, int]:
        return {at: number for number, incident in enumerate(self.incidents, 1) for at in incident.members}


@dataclass
class Gathered:
    """Orders in memory, by the same rules as importing them would follow, and the roles that presets gave."""

    orders: Batch = field(default_factory=lambda: NO_ORDERS)
    roles: dict[str, Role] = field(default_factory=dict)

    def add(self, path: Path, readings: Iterable[Reading]) -> FileReport:
        """Add a file's orders."""
        count, rejected, extras, layout = 0, [], dict[str, None](), Layout()
        for reading in readings:
            changes, layout = reconcile(self.orders, reading.batch), reading.layout
            count += len(reading.batch) - len(changes.clashes)
            rejected += [*reading.rejected(changes.clashes), *reading.skipped]
            extras |= dict.fromkeys(extra_columns(reading.batch))
            keys = Batch.concat([self.orders, changes.edited]).orders[["store", "order_id"]]
            kept = (
                self.orders.take(np.flatnonzero(~keys.duplicated(keep="last")[: len(self.orders)]))
                if len(changes.edited)
                else self.orders
            )
            self.orders = Batch.concat([kept, changes.edited, changes.new])
        self.roles = {name: role for name, role in layout.roles.items() if name in extras} | self.roles
        return FileReport(path, count, layout, list(extras), rejected)

    def sorted_with(self, config: Config) -> tuple[Batch, Config]:
        """Return the orders in time order, and the settings with the presets' roles under their own."""
        return self.orders.take(self.orders.time_order()), config.model_copy(
            update={"roles": self.roles | config.roles}
        )


def read_files(
    paths: Sequence[Path],
    config: Config,
    report: Callable[[FileReport], None],
    progress: Progress = lambda _: None,
) -> tuple[Batch, Config]:
    """Return the orders in some files, in time order, and the settings to score them with."""
    options, gathered = read_options(config, secrets.token_bytes(32)), Gathered()
    files = {path: OrderFile(path, options) for path in paths}
    platforms = {path: _platform(file, options) for path, file in files.items()} if len(files) > 1 else {}
    beside_a_shop = config.stripe.role != "orders" and not set(SHOPS).isdisjoint(platforms.values())
    for path, file in files.items():
        if beside_a_shop and platforms[path] == "stripe":
            report(FileReport(path, 0, file.layout, [], [], sum(len(each.batch) for each in file.readings())))
        else:
            report(gathered.add(path, file.readings(progress)))
    return gathered.sorted_with(config)


def _platform(file: OrderFile, options: ReadOptions) -> str:
    with naming(file.contents.path):
        preset = recognised(next(file_tables(file.contents, options)).cells)
    return preset.platform if preset else ""


def scan_orders(orders: Batch, config: Config, everything: bool = False) -> Scan:
    """Fit a model on orders that are in time order, and score them with it."""
    check_detectors(config)
    training = latest_orders(orders, len(orders), config)
    roles = decide_roles(training, config.roles)
    recipe, nothing = model_recipe(config, roles), NO_ORDERS
    policy = Policy(rules=shop_rules(config.rules))
    if len(orders) < MIN_ORDERS:
        model, scores = None, screen_orders(orders, nothing, recipe, policy)
    else:
        model = fit_model(training, recipe)
        scores = score_orders(orders, nothing, model, _NOTABLE_SCORE if everything else np.inf, policy=policy)

    incidents = link_flags({at: Linkable(int(orders.times[at]), its) for at, its in scores.causes.items()})
    return Scan(orders, scores, incidents, model, roles)


def latest_orders(orders: Batch, end: int, config: Config) -> Batch:
    """Return the training window that ends just before position `end`."""
    start = max(0, end - config.schedule.training_orders)
    return orders if (start, end) == (0, len(orders)) else orders.take(np.arange(start, end))
