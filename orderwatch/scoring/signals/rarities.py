"""Signals about values that are simply rare: the hour, a category, a pair of countries, an extra number."""

import numpy as np

from orderwatch import fields
from orderwatch.arrays import Ints
from orderwatch.orders import Record, mix
from orderwatch.scoring.lookup import Groups, Lookup
from orderwatch.scoring.signals.base import Facts, Measure, Norms, Scene, Signal, number, share, softened
from orderwatch.scoring.timeline import Timeline
from orderwatch.times import DAY, HOUR

_CATEGORIES = ("payment_method", "shipping_country", "billing_country", "channel")
_ENOUGH_ORDERS = 30


def _extras(timeline: Timeline, role: fields.Role) -> list[str]:
    names = (fields.EXTRA + name for name, its_role in sorted(timeline.roles.items()) if its_role == role)
    return [name for name in names if name in timeline.batch.orders]


class RareCategory(Signal):
    """A value that few orders have. A new country or payment method is news, so it cannot flag alone."""

    code, family, unit, most = "category_rare", "rarity", 0.7, 5.0
    title = "Rare {}"

    def subjects(self, timeline: Timeline) -> list[str]:
        return [
            *(name for name in _CATEGORIES if name in timeline.batch.orders),
            *_extras(timeline, "category"),
        ]

    def learn(self, scene: Scene, subject: str) -> Norms:
        keys = self._keys(scene, subject)
        groups = Groups(keys[keys != 0])
        enough = np.full(len(groups.keys), groups.counts.sum() >= _ENOUGH_ORDERS)
        return {f"{self.code} {subject}": Lookup.of(groups.keys, groups.counts, keep=enough)}

    def measure(self, scene: Scene, subject: str) -> Measure:
        table, keys = scene.norms[f"{self.code} {subject}"], self._keys(scene, subject)[scene.rows]
        if not len(table.keys):
            return Measure(np.full(len(keys), np.nan))
        counts = np.nan_to_num(table.get(keys)[0])
        values = np.where(keys != 0, np.log((table.values.max() + 2) / (counts + 2)), np.nan)
        return Measure(values, {"usual": counts / table.values.sum(), **self._facts(keys)})

    def word(self, facts: Facts, order: Record) -> str:
        seen = f"on {share(facts['usual'])} of orders" if facts["usual"] else "never seen before"
        return f"Rare {fields.label(facts['subject'])} {order.get(facts['subject'], '')}: {seen}"

    def _keys(self, scene: Scene, subject: str) -> Ints:
        return scene.timeline.category(subject)

    def _facts(self, keys: Ints) -> Facts:
        return {}


class RareHour(RareCategory):
    """An hour, on the shop's clock, at which it seldom sells."""

    code, family, unit, most = "hour_rare", "hour", 0.6, 5.0
    title = "Odd hour"

    def subjects(self, timeline: Timeline) -> list[str]:
        # Over less than a few days, an hour with no orders may just not have come round yet.
        return [""] if timeline.times[-1] - timeline.times[0] >= 3 * DAY else []

    def word(self, facts: Facts, order: Record) -> str:
        seen = f"{share(facts['usual'])} of orders are" if facts["usual"] else "no earlier order was"
        return f"Unusual hour: placed between {facts['hour']:02}:00 and {facts['hour']:02}:59, when {seen}"

    def _keys(self, scene: Scene, subject: str) -> Ints:
        timeline = scene.timeline
        return np.where(timeline.timed, 1 + timeline.local_times % DAY // HOUR, 0)

    def _facts(self, keys: Ints) -> Facts:
        return {"hour": keys - 1}


class CountryMismatch(RareCategory):
    """Billed in one country and shipped to another, as far as that pair is rare."""

    code, family, unit, most = "country_mismatch", "countries", 0.6, 6.0
    title = "Countries differ"

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if {"shipping_country", "billing_country"} <= set(timeline.batch.orders) else []

    def measure(self, scene: Scene, subject: str) -> Measure:
        measure = super().measure(scene, subject)
        return Measure(measure.values * (self._keys(scene, subject)[scene.rows] != 1), measure.facts)

    def word(self, facts: Facts, order: Record) -> str:
        seen = f"as on {share(facts['usual'])} of orders" if facts["usual"] else "a pair never seen before"
        billing, shipping = order.get("billing_country", ""), order.get("shipping_country", "")
        return f"Billing country {billing} but shipping country {shipping}, {seen}"

    def _keys(self, scene: Scene, subject: str) -> Ints:
        shipping, billing = (scene.timeline.category(f"{side}_country") for side in ("shipping", "billing"))
        return np.select(
            [(shipping == 0) | (billing == 0), shipping == billing], [0, 1], mix(shipping, billing)
        )


class HighNumber(Signal):
    """An extra numeric column far above its usual range."""

    code, family, unit = "number_high", "numbers", 0.4
    title = "High {}"
    _SIGN = 1

    def subjects(self, timeline: Timeline) -> list[str]:
        return _extras(timeline, "number")

    def learn(self, scene: Scene, subject: str) -> Norms:
        """Learn within each market, since the number may be an amount of money."""
        values = scene.timeline.number(subject)
        known = np.isfinite(values) & scene.sale
        groups = Groups(scene.market[known])
        lowest, low, median, high, highest = groups.quantiles(values[known], 0.01, 0.1, 0.5, 0.9, 0.99)
        spread = np.maximum((high - low) / 2.56, (highest - lowest) / 10)
        spread = np.where(spread > 0, spread, np.maximum(np.abs(median), 1))
        table = Lookup.of(groups.keys, low, median, high, spread, keep=groups.counts >= _ENOUGH_ORDERS)
        return {f"numbers in {subject}": table}

    def measure(self, scene: Scene, subject: str) -> Measure:
        values = np.where(scene.sale, scene.timeline.number(subject), np.nan)[scene.rows]
        low, median, high, spread = scene.norms[f"numbers in {subject}"].get(scene.market[scene.rows])
        gaps = softened(self._SIGN * (values - median) / spread)
        return Measure(gaps, {"actual": values, "low": low, "usual": high})

    def word(self, facts: Facts, order: Record) -> str:
        low, high = number(facts["low"]), number(facts["usual"])
        usual = low if low == high else f"{low} to {high}"
        return f"{fields.label(facts['subject'])} is {number(facts['actual'])}; usually {usual}"


class LowNumber(HighNumber):
    """An extra numeric column far below its usual range."""

    code = "number_low"
    title = "Low {}"
    _SIGN = -1

    def learn(self, scene: Scene, subject: str) -> Norms:
        return {}
