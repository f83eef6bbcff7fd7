"""Signals about how an order's total is made up: its lines, discount, shipping and tax."""

import numpy as np

from orderwatch import fields
from orderwatch.arrays import Floats
from orderwatch.orders import Record
from orderwatch.scoring.lookup import Groups, Lookup
from orderwatch.scoring.signals.base import Facts, Measure, Norms, Scene, Signal, amount, logged, share
from orderwatch.scoring.timeline import Timeline


class TotalMismatch(Signal):
    """A total that no usual reading of the lines gives.

    Shops differ in whether discount, shipping and tax are inside the lines, so any mix of them will do.
    A total above the lines is given more room, for fees, tips and taxes that the source does not list.
    """

    code, family, unit, weight = "total_mismatch", "sums", 0.08, 2.0
    title = "Total does not add up"
    explains = ("total", "small total")
    _ROOM_BELOW, _ROOM_ABOVE = 0.03, 0.3

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if "line_total" in timeline.batch.lines else []

    def measure(self, scene: Scene, subject: str) -> Measure:
        timeline, rows = scene.timeline, scene.rows
        lines = np.bincount(timeline.owners, timeline.line_total, len(timeline))[rows]
        discount, shipping, tax = (
            np.nan_to_num(timeline.amount(name))[rows] for name in ("discount", "shipping_fee", "tax")
        )
        lowest, highest = lines - discount - tax, lines + shipping + tax
        total = timeline.total[rows]
        # A coupon of unknown size can explain a lower total.
        hidden = (timeline.key("coupon") != 0)[rows] & np.isnan(timeline.amount("discount"))[rows]
        below = (
            logged(lowest) - logged(np.maximum(total, lowest / 20)) - self._ROOM_BELOW - np.log(2) * hidden
        )
        # So can a sale, where the source lists no discount.
        below += np.log(timeline.sale_factor[rows]) * (discount == 0)
        above = (
            logged(total)
            - logged(highest)
            - self._ROOM_ABOVE * (1 + np.isnan(timeline.amount("shipping_fee"))[rows])
        )
        values = np.where((lines > 0) & scene.sale[rows], np.fmax(np.fmax(below, above), 0), np.nan)
        return Measure(
            values, {"actual": total, "usual": lines - discount + shipping + tax, "plain": lowest == highest}
        )

    def word(self, facts: Facts, order: Record) -> str:
        how = "" if facts["plain"] and not order.get("discount") else " with discount, shipping and tax"
        total, lines = amount(facts["actual"], order), amount(facts["usual"], order)
        return f"Total is {total}, but its lines add up to {lines}{how}"


class DeepDiscount(Signal):
    """A discount that takes off much of the order."""

    code, family, unit = "discount_deep", "sums", 0.1
    title = "Deep discount"
    explains = ("small total",)

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if "discount" in timeline.batch.orders else []

    def learn(self, scene: Scene, subject: str) -> Norms:
        depth = self._depth(scene)
        return {
            "discounts": Lookup.of(
                np.zeros(1, np.int64), np.array([np.median(depth[depth > 0]) if (depth > 0).any() else 0])
            )
        }

    def measure(self, scene: Scene, subject: str) -> Measure:
        depth = self._depth(scene)[scene.rows]
        facts = {"actual": depth, "usual": np.full(len(depth), scene.norms["discounts"].values[0, 0])}
        paid = (1 - np.minimum(depth, 0.95)) / scene.timeline.sale_factor[scene.rows]
        return Measure(-np.log(np.minimum(paid, 1)), facts)

    def word(self, facts: Facts, order: Record) -> str:
        usual = (
            f"discounts are usually {share(facts['usual'])}"
            if 0 < facts["usual"] < facts["actual"]
            else "most orders have none"
        )
        return f"Discount of {share(facts['actual'])}; {usual}"

    def _depth(self, scene: Scene) -> Floats:
        discount = scene.timeline.amount("discount")
        before = np.where(scene.sale, scene.timeline.total + discount, np.nan)
        return discount / np.where(before > 0, before, np.nan)


class HighCharge(Signal):
    """A shipping fee, or a rate of tax, far above what nine orders in ten have."""

    code, family, unit = "charge_high", "sums", 0.2
    title = "High {}"
    explains = ("total",)
    _ENOUGH_ORDERS = 30

    def subjects(self, timeline: Timeline) -> list[str]:
        return [name for name in ("shipping_fee", "tax") if name in timeline.batch.orders]

    def learn(self, scene: Scene, subject: str) -> Norms:
        charges = self._charges(scene, subject)
        known = np.isfinite(charges)
        groups = Groups(scene.market[known])
        (high,) = groups.quantiles(charges[known], 0.9)
        return {
            f"charges of {subject}": Lookup.of(groups.keys, high, keep=groups.counts >= self._ENOUGH_ORDERS)
        }

    def measure(self, scene: Scene, subject: str) -> Measure:
        market, charges = scene.market[scene.rows], self._charges(scene, subject)[scene.rows]
        high = scene.norms[f"charges of {subject}"].get(market)[0]
        # Keeps a small charge ordinary in a shop that seldom makes one.
        cushion = 0.1 * (1 if subject == "tax" else np.exp(scene.norms["totals"].get(market)[0]))
        return Measure(logged((charges + cushion) / (high + cushion)), {"actual": charges, "usual": high})

    def word(self, facts: Facts, order: Record) -> str:
        name = fields.label(facts["subject"]).capitalize()
        if facts["subject"] == "tax":
            return f"{name} is {share(facts['actual'])} of the total; usually {facts['usual']:.0%} at most"
        return f"{name} {amount(facts['actual'], order)}; usually {amount(facts['usual'], order)} at most"

    def _charges(self, scene: Scene, subject: str) -> Floats:
        timeline = scene.timeline
        charges = np.where(scene.sale & (timeline.total > 0), np.abs(timeline.amount(subject)), np.nan)
        return charges / timeline.total if subject == "tax" else charges
