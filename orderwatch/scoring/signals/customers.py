"""Signals about the customer: repeats, absences, new accounts and changed details."""

import numpy as np

from orderwatch import fields
from orderwatch.arrays import Floats, Ints
from orderwatch.orders import Record
from orderwatch.scoring.lookup import Groups, Lookup
from orderwatch.scoring.past import WHOLE_WITHIN
from orderwatch.scoring.signals.base import (
    Facts,
    Measure,
    Norms,
    Scene,
    Signal,
    amount,
    counted,
    logged,
    times,
)
from orderwatch.scoring.signals.totals import above_own_spend, own_spend_facts
from orderwatch.scoring.timeline import Timeline
from orderwatch.scoring.windows import Windows
from orderwatch.times import DAY, HOUR, MINUTE, spoken_duration

_DETAILS = ("email", "phone", "ip", "device_id", "card_id", "shipping_address", "shipping_country")


class Duplicate(Signal):
    """The same buyer and basket again within minutes. A retry after a failed payment is not one."""

    code, family, unit = "duplicate", "duplicate", 0.1
    title = "Double submit"
    explains = ("pace",)

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if timeline.has_buyer.any() else []

    def measure(self, scene: Scene, subject: str) -> Measure:
        return find_duplicates(scene.timeline, scene.rows)

    def word(self, facts: Facts, order: Record) -> str:
        what = "same basket" if order.get("lines") else "same total"
        other = f"order {facts['other']}, {spoken_duration(facts['gap'])} earlier"
        return f"Possible duplicate: same buyer and {what} as {other}"


def find_duplicates(timeline: Timeline, rows: Ints) -> Measure:
    """Measure how closely each row repeats an earlier order. This needs no model."""

    def last_alike(windows: Windows) -> Ints:
        return windows.within(timeline.times, WHOLE_WITHIN).last_with(timeline.basket)

    other = last_alike(timeline.customer_history(rows))
    for name in timeline.keys.keys() & {"card_id", "phone", "shipping_address"}:
        found, person = last_alike(timeline.sharing(name, rows)), timeline.person
        # Two named people at one address are not one buyer.
        strangers = (person[rows] != 0) & (person[found] != 0) & (name == "shipping_address")
        other = np.maximum(other, np.where(strangers, -1, found))
    gap = timeline.times[rows] - timeline.times[other]
    # With dates alone, two orders on one day may have been hours apart.
    repeated = (other >= 0) & (timeline.timed[rows] | (gap > 0))
    # Equal totals alone are weaker evidence than equal lines.
    certainty = np.where(timeline.line_counts[rows] > 0, 1.0, 0.7)
    values = np.where(repeated, certainty * (2 - gap / WHOLE_WITHIN), 0.0)
    return Measure(values, {"other": other, "gap": gap})


class LongAbsence(Signal):
    """A regular who comes back after far longer than their usual gap."""

    code, family, unit, most = "absence_long", "absence", 0.5, 4.0
    title = "Back after a long time"

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if timeline.person.any() else []

    def measure(self, scene: Scene, subject: str) -> Measure:
        moments, history = scene.timeline.times, scene.history
        gap = moments[scene.rows] - moments[history.latest()]
        usual = (moments[history.latest()] - moments[history.oldest()]) / np.maximum(history.sizes - 1, 1)
        values = np.where(history.sizes >= 3, logged(gap / (usual + 14 * DAY)), np.nan)
        return Measure(values, {"gap": gap, "usual": usual})

    def word(self, facts: Facts, order: Record) -> str:
        gap, usual = spoken_duration(facts["gap"]), spoken_duration(facts["usual"])
        return f"Customer's first order in {gap}; they used to order every {usual}"


class YoungAccount(Signal):
    """An account made just before the order, in a shop where that is rare."""

    code, family, unit = "account_young", "account", 0.5
    title = "New account"
    # Fewer ages than this, as when webhooks follow an export without them, cannot show that new is rare.
    _ENOUGH = 100

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if np.isfinite(self._ages(timeline)).sum() >= self._ENOUGH else []

    def learn(self, scene: Scene, subject: str) -> Norms:
        ages = self._ages(scene.timeline)
        groups = Groups(np.zeros(np.isfinite(ages).sum(), np.int64))
        return {"account ages": Lookup.of(groups.keys, *groups.quantiles(ages[np.isfinite(ages)], 0.5))}

    def measure(self, scene: Scene, subject: str) -> Measure:
        ages = self._ages(scene.timeline)[scene.rows]
        usual = scene.norms["account ages"].get(np.zeros(len(ages), np.int64))[0]
        return Measure(np.log((usual + HOUR) / (ages + MINUTE + HOUR / 6)), {"actual": ages, "usual": usual})

    def word(self, facts: Facts, order: Record) -> str:
        age, usual = spoken_duration(facts["actual"]), spoken_duration(facts["usual"])
        return f"Account created {age} before the order; accounts are usually {usual} old"

    def _ages(self, timeline: Timeline) -> Floats:
        ages = timeline.times - timeline.column("account_created_at")
        return np.where(ages >= 0, ages, np.nan)


def _changed(scene: Scene, field: str) -> Floats:
    """Return 1 where a known customer uses a value for the first time, and NaN where that cannot be told.

    A value that first appeared within the day is still new, so that one order does not vouch for the next.
    """
    timeline = scene.timeline
    values = timeline.category(field) if field == "shipping_country" else timeline.key(field)
    settled = scene.history.older_than(timeline.times, DAY)
    comparable = (values[scene.rows] != 0) & (settled.count(values != 0) > 0)
    return np.where(comparable, settled.last_with(values) < 0, np.nan)


def _novelty(scene: Scene) -> tuple[Floats, dict[str, Floats]]:
    """Add up how rare it is, in this shop, for each of the changed details to change."""
    total, changes = np.full(len(scene.rows), np.nan), {}
    for name in [name for name in scene.norms if name.startswith("changes of ")]:
        field = name.removeprefix("changes of ")
        changed, rate = _changed(scene, field), scene.norms[name].values[0, 0]
        total = np.where(np.isnan(changed), total, np.nan_to_num(total) - changed * np.log(max(rate, 0.02)))
        changes[f"new {field}"] = changed * (rate < 0.5)
    # After one or two orders, little is known of what a customer always uses.
    return total * scene.history.sizes / (scene.history.sizes + 1.5), changes


def _new_details(facts: Facts) -> str:
    names = [
        fields.label(name.removeprefix("new ")) for name in facts if name.startswith("new ") and facts[name]
    ]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]])) or "details"


class NewDetails(Signal):
    """A known customer with a device, card, address or other detail that they have not used before."""

    code, family, unit, most = "details_new", "details", 1.5, 7.0
    title = "New details"

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if timeline.person.any() else []

    def learn(self, scene: Scene, subject: str) -> Norms:
        timeline, norms = scene.timeline, {}
        extras = [name for name in timeline.keys if name.startswith(fields.EXTRA)]
        for field in (*(name for name in _DETAILS if name in timeline.batch.orders), *extras):
            changed = _changed(scene, field)
            rate = (np.nansum(changed) + 2) / (np.isfinite(changed).sum() + 4)
            norms[f"changes of {field}"] = Lookup.of(np.zeros(1, np.int64), np.array([rate]))
        return norms

    def measure(self, scene: Scene, subject: str) -> Measure:
        novelty, changes = scene.shared(_novelty)
        return Measure(novelty, {**changes, "orders": scene.history.sizes})

    def word(self, facts: Facts, order: Record) -> str:
        return f"New {_new_details(facts)} for a customer with {counted(facts['orders'], 'earlier order')}"


class Takeover(Signal):
    """New details and a larger total together, each of which alone is mild."""

    code, family, unit, weight = "takeover", "details", 0.5, 1.3
    title = "New details on a large order"
    explains, includes = ("total",), ("spend_high",)

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if timeline.person.any() else []

    def measure(self, scene: Scene, subject: str) -> Measure:
        novelty, changes = scene.shared(_novelty)
        several = np.nansum([np.zeros(len(novelty)), *changes.values()], axis=0) >= 2
        facts = own_spend_facts(scene)
        larger = np.maximum(scene.shared(above_own_spend), 0) * (facts["actual"] > 1.5 * facts["usual"])
        return Measure(np.sqrt(novelty * several * larger), {**changes, **facts})

    def word(self, facts: Facts, order: Record) -> str:
        return (
            f"New {_new_details(facts)} for this customer, and the total {amount(facts['actual'], order)} is "
            f"{times(facts['actual'] / facts['usual'])} their usual {amount(facts['usual'], order)}"
        )
