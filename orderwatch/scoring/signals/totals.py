"""Signals about an order's total, against the shop's and against its customer's own."""

from typing import NamedTuple

import numpy as np

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.orders import Record
from orderwatch.scoring.lookup import Groups, Lookup
from orderwatch.scoring.signals.base import (
    Facts,
    Measure,
    Norms,
    Scene,
    Signal,
    amount,
    counted,
    logged,
    shrunk,
    times,
)
from orderwatch.times import DAY

_ENOUGH_ORDERS = 8
_LEAST_SPREAD = 0.3


class Spend(NamedTuple):
    """Each row's logged total, its market's median and spreads, and its customer's earlier totals."""

    value: Floats
    usual: Floats
    down: Floats
    up: Floats
    orders: Floats
    own: Floats
    own_high: Floats


def _paid(scene: Scene) -> Floats:
    return logged(np.where(scene.sale & ~scene.timeline.failed, scene.timeline.total, np.nan))


def _spend(scene: Scene) -> Spend:
    """Only orders over a day old count as a habit, so that a thief's first orders do not excuse the next."""
    rows, timeline = scene.rows, scene.timeline
    usual, down, up = scene.norms["totals"].get(scene.market[rows])
    settled = scene.history.older_than(timeline.times, DAY)
    value = logged(np.where(scene.sale[rows], timeline.total[rows], np.nan))
    return Spend(value, usual, down, up, *settled.quantiles(scene.everywhere(_paid), scene.market))


def above_own_spend(scene: Scene) -> Floats:
    """Return how many spreads each total lies above its customer's, shrunk where their history is short."""
    spend = scene.shared(_spend)
    centre = shrunk(spend.own, spend.orders, spend.usual, 0.5)
    pooled = np.fmin(scene.norms["own spreads"].get(scene.market[scene.rows])[0], spend.up)
    # A spread from a few dozen orders is mostly noise, so that of all customers counts for more.
    spread = shrunk(spend.own_high - spend.own, np.maximum(spend.orders - 1, 0), pooled, 200)
    spread = np.maximum(spread, _LEAST_SPREAD) * np.sqrt(1 + 1.5 / np.maximum(spend.orders, 1))
    return np.where(spend.orders > 0, (spend.value - centre) / spread, np.nan)


def own_spend_facts(scene: Scene) -> dict[str, Floats]:
    """Return the numbers that compare a total with its customer's."""
    spend = scene.shared(_spend)
    return {"actual": np.exp(spend.value), "usual": np.exp(spend.own), "orders": spend.orders}


def _spreads(keys: Ints, values: Floats) -> Lookup:
    known = np.isfinite(values)
    groups = Groups(keys[known])
    low, median, high = groups.quantiles(values[known], 0.16, 0.5, 0.84)
    down, up = np.maximum(median - low, _LEAST_SPREAD), np.maximum(high - median, _LEAST_SPREAD)
    return Lookup.of(groups.keys, median, down, up, keep=groups.counts >= _ENOUGH_ORDERS)


def _against_usual(facts: Facts, order: Record) -> str:
    ratio = times(facts["actual"] / facts["usual"])
    return f"{amount(facts['actual'], order)} is {ratio} the usual {amount(facts['usual'], order)}"


class HighTotal(Signal):
    """A large total for the shop, less what the customer's own habit explains."""

    code, family, unit, weight = "total_high", "total", 0.3, 0.9
    title = "Large total"

    def learn(self, scene: Scene, subject: str) -> Norms:
        return {"totals": _spreads(scene.market, scene.everywhere(_paid))}

    def measure(self, scene: Scene, subject: str) -> Measure:
        spend = scene.shared(_spend)
        habit = shrunk(np.maximum(spend.own - spend.usual - spend.up, 0), spend.orders, 0, 0.5)
        facts = {"actual": np.exp(spend.value), "usual": np.exp(spend.usual), "first": _first(scene)}
        return Measure((spend.value - spend.usual - habit) / spend.up, facts)

    def word(self, facts: Facts, order: Record) -> str:
        return f"Total {_against_usual(facts, order)}" + ", on a first order" * facts["first"]


def _first(scene: Scene) -> Mask:
    return scene.has_customer & (scene.history.sizes == 0)


class LargeFirstOrder(HighTotal):
    """A large total from a customer never seen before, which is rarer than a large total."""

    code, weight = "first_order_high", 1.0
    title = "Large first order"

    def learn(self, scene: Scene, subject: str) -> Norms:
        return {}

    def measure(self, scene: Scene, subject: str) -> Measure:
        measure = super().measure(scene, subject)
        return Measure(np.where(scene.has_customer, measure.values * _first(scene), np.nan), measure.facts)


class LowTotal(Signal):
    """A tiny total, as when stolen cards are tried out."""

    code, family, unit, weight = "total_low", "small total", 0.5, 0.7
    title = "Tiny total"

    def measure(self, scene: Scene, subject: str) -> Measure:
        spend, total = scene.shared(_spend), scene.timeline.total[scene.rows]
        floored = np.log(np.maximum(total, np.exp(spend.usual) / 100))
        expected = spend.usual + np.log(scene.timeline.sale_factor[scene.rows])
        values = np.where(scene.sale[scene.rows], (expected - floored) / spend.down, np.nan)
        return Measure(values, {"actual": total, "usual": np.exp(spend.usual)})

    def word(self, facts: Facts, order: Record) -> str:
        return f"Total is only {amount(facts['actual'], order)}; usually {amount(facts['usual'], order)}"


class AboveOwnSpend(Signal):
    """A total far above the customer's own."""

    code, family, unit, weight = "spend_high", "total", 0.3, 1.2
    title = "Above their usual spend"

    def learn(self, scene: Scene, subject: str) -> Norms:
        spend = scene.shared(_spend)
        regular = spend.orders >= 5
        groups = Groups(scene.market[scene.rows][regular])
        (spread,) = groups.quantiles((spend.own_high - spend.own)[regular], 0.5)
        return {"own spreads": Lookup.of(groups.keys, spread, keep=groups.counts >= _ENOUGH_ORDERS)}

    def measure(self, scene: Scene, subject: str) -> Measure:
        facts = own_spend_facts(scene)
        return Measure(scene.shared(above_own_spend) * (facts["actual"] > 1.5 * facts["usual"]), facts)

    def word(self, facts: Facts, order: Record) -> str:
        earlier = counted(facts["orders"], "earlier order")
        return f"Total {_against_usual(facts, order)} for this customer ({earlier})"


class LargeCredit(Signal):
    """A credit note that is large even next to the shop's sales. Being one is no reason in itself."""

    code, family, unit = "credit_high", "total", 0.3
    title = "Large credit note"

    def measure(self, scene: Scene, subject: str) -> Measure:
        spend, size = scene.shared(_spend), -scene.timeline.total[scene.rows]
        values = np.where(size > 0, (logged(size) - spend.usual) / spend.up - 2, 0.0)
        return Measure(np.maximum(values, 0), {"actual": size, "usual": np.exp(spend.usual)})

    def word(self, facts: Facts, order: Record) -> str:
        return f"Credit of {_against_usual(facts, order)} total of a sale"
