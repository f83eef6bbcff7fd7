"""Signals about one identity across orders: its pace, who shares it, and how its payments went."""

import numpy as np

from orderwatch import fields
from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.orders import Record, mix
from orderwatch.scoring.identities import DEPTH
from orderwatch.scoring.lookup import Groups, Lookup, repeats
from orderwatch.scoring.signals.base import (
    Facts,
    Measure,
    Norms,
    Scene,
    Signal,
    counted,
    excess_surprise,
    number,
    share,
)
from orderwatch.scoring.timeline import Timeline
from orderwatch.scoring.windows import Windows
from orderwatch.times import DAY, spoken_duration

# A habit is something seen on this many different days.
_HABIT_DAYS = 5
# Orders a day, beyond which an identity is more than one buyer.
_BUSY_PACE = 5
_PERSONAL = ("customer_id", "email", "phone", "device_id", "card_id")
# Households share these, and they change hands.
_PLACES = ("ip", "shipping_address")
# In a table of public identities, this key says that the whole field is, as a till or a warehouse is.
_ALL = 0


def _today(scene: Scene, field: str) -> Windows:
    return scene.timeline.sharing(field, scene.rows).within(scene.timeline.times, DAY)


def _span(scene: Scene, windows: Windows) -> Ints:
    return scene.timeline.times[scene.rows] - scene.timeline.times[windows.oldest()]


def _judged(scene: Scene, field: str, values: Floats) -> Floats:
    """Blank out the rows that lack the identity, and clear those where it is a public one."""
    return np.where((scene.timeline.key(field) != 0)[scene.rows], values * ~is_public(scene, field), np.nan)


def is_public(scene: Scene, field: str) -> Mask:
    """Tell which rows' identity has long been shared by many customers, as a mobile carrier's IP is."""
    public = scene.norms.get(f"public {field}")
    if public is None:
        return np.zeros(len(scene.rows), bool)
    everywhere = _ALL in public.keys
    return everywhere | np.isfinite(public.get(scene.timeline.key(field)[scene.rows])[0])


def personal_share(norms: Norms, field: str, keys: Ints) -> Floats:
    """Return how far each key stands for one party: 0 for a carrier's IP, and little for a busy till."""
    nothing = Lookup.of(np.zeros(0, np.int64), np.zeros(0))
    public, pace = (norms.get(f"{name} {field}", nothing).get(keys)[0] for name in ("public", "pace of"))
    return np.isnan(public) / np.fmax(pace / _BUSY_PACE, 1) ** 2


def _this_lately(facts: Facts) -> str:
    return f"this {fields.label(facts['subject'])} in {spoken_duration(facts['span'])}"


class Pace(Signal):
    """Far more orders in a day from one identity than is usual for it."""

    code, family, unit = "pace", "pace", 0.25
    title = "Many orders from one {}"

    def subjects(self, timeline: Timeline) -> list[str]:
        return [name for name in timeline.keys if name != "coupon"]

    def learn(self, scene: Scene, subject: str) -> Norms:
        """Learn how many orders each identity places on a day when it is active."""
        timeline = scene.timeline
        known = (timeline.key(subject) != 0) & scene.sale
        keys, days = timeline.key(subject)[known], timeline.times[known] // DAY
        daily = Groups(mix(keys, days))
        owners = np.zeros(len(daily.keys), np.int64)
        owners[daily.codes] = keys
        groups = Groups(owners)
        (usual,) = groups.quantiles(daily.counts, 0.6)
        keep = (groups.counts >= _HABIT_DAYS) & (usual > 1)
        return {f"pace of {subject}": Lookup.of(groups.keys, usual, keep=keep)}

    def measure(self, scene: Scene, subject: str) -> Measure:
        today = scene.shared(_today, subject)
        count = today.count(scene.sale) + 1
        usual = np.nan_to_num(
            scene.norms[f"pace of {subject}"].get(scene.timeline.key(subject)[scene.rows])[0], nan=1
        )
        # A public identity gets busier whenever the shop does.
        allowed = (usual + np.sqrt(usual)) * np.where(is_public(scene, subject), 4, 1)
        judged = (scene.timeline.key(subject) != 0)[scene.rows] & scene.sale[scene.rows]
        judged &= ~(scene.timeline.on_sale[scene.rows] & (is_public(scene, subject) | (usual > _BUSY_PACE)))
        facts = {"actual": count, "usual": usual, "span": _span(scene, today)}
        return Measure(np.where(judged, np.log(count / allowed), np.nan), facts)

    def word(self, facts: Facts, order: Record) -> str:
        return f"{facts['actual']} orders from {_this_lately(facts)}; usually {number(facts['usual'])} a day"


class Sharing(Signal):
    """Several customers behind one identity. A household has a few, and a carrier's IP always had many."""

    code, family, unit, weight = "shared", "sharing", 0.25, 3.0
    title = "Shared {}"
    explains = ("pace", "declines", "small total")

    def subjects(self, timeline: Timeline) -> list[str]:
        return [
            name for name in timeline.keys if name not in ("customer_id", "coupon") and timeline.person.any()
        ]

    def learn(self, scene: Scene, subject: str) -> Norms:
        """An identity is public if new customers kept arriving on it, day after day."""
        if subject in _PERSONAL:
            return {}
        timeline = scene.timeline
        known = (timeline.key(subject) != 0) & (timeline.person != 0)
        keys, days = timeline.key(subject)[known], timeline.times[known] // DAY
        arrivals = repeats(mix(keys, timeline.person[known])) == 0
        keys, days = keys[arrivals], days[arrivals]
        groups = Groups(keys)
        arrival_days = groups.sums(repeats(mix(keys, days)) == 0)
        if subject not in _PLACES and groups.counts[arrival_days >= 3].sum() > groups.counts.sum() / 2:
            return {f"public {subject}": Lookup.of(np.array([_ALL]), np.ones(1))}
        return {f"public {subject}": Lookup.of(groups.keys, arrival_days, keep=arrival_days >= _HABIT_DAYS)}

    def measure(self, scene: Scene, subject: str) -> Measure:
        timeline = scene.timeline
        recent = timeline.sharing(subject, scene.rows).within(
            timeline.times, (30 if subject in _PLACES else 365) * DAY
        )
        count, today = (
            self._customers(scene, subject, each) for each in (recent, scene.shared(_today, subject))
        )
        # Customers who all turn up on one day are likelier to be one person.
        values = np.log(np.maximum(count / (2 if subject in _PLACES else 1), 1) * np.sqrt(today))
        return Measure(_judged(scene, subject, values), {"actual": count, "span": _span(scene, recent)})

    def _customers(self, scene: Scene, subject: str, windows: Windows) -> Ints:
        accounts = scene.timeline.codes("customer_id")
        if subject == "email":
            # A guest order and an account with one mailbox are one customer.
            return np.maximum(windows.others(accounts) + (accounts[scene.rows] != 0), 1)
        return windows.others(scene.timeline.person, accounts) + 1

    def word(self, facts: Facts, order: Record) -> str:
        who = "customer accounts" if facts["subject"] == "email" else "customers"
        return f"{facts['actual']} {who} used {_this_lately(facts)}; usually one does"


class ManyCards(Signal):
    """Many cards tried by one customer, device or IP address."""

    code, family, unit, weight = "cards_many", "cards", 0.3, 2.5
    title = "Many cards"
    explains = ("pace", "declines", "small total")

    def subjects(self, timeline: Timeline) -> list[str]:
        users = ("customer_id", "email", "ip", "device_id")
        return [name for name in users if name in timeline.keys and "card_id" in timeline.keys]

    def measure(self, scene: Scene, subject: str) -> Measure:
        timeline = scene.timeline
        recent = timeline.sharing(subject, scene.rows).within(timeline.times, 7 * DAY)
        count = recent.others(timeline.codes("card_id")) + 1
        spare = 1.5 if subject in _PLACES else 0.5
        values = np.log(np.maximum(count - spare, 1))
        values[(timeline.key("card_id") == 0)[scene.rows]] = np.nan
        return Measure(_judged(scene, subject, values), {"actual": count, "span": _span(scene, recent)})

    def word(self, facts: Facts, order: Record) -> str:
        return f"{facts['actual']} different cards from {_this_lately(facts)}; usually one"


class FailedPayments(Signal):
    """Several failed payments in a day from one identity."""

    code, family, unit, weight = "failures", "declines", 0.25, 1.5
    title = "Failed payments"

    def subjects(self, timeline: Timeline) -> list[str]:
        return [name for name in timeline.keys if name != "coupon" and "status" in timeline.batch.orders]

    def measure(self, scene: Scene, subject: str) -> Measure:
        today, failed = scene.shared(_today, subject), scene.timeline.failed
        count = today.count(failed) + failed[scene.rows]
        values = _judged(scene, subject, np.log(np.maximum(count, 1)))
        return Measure(values, {"actual": count, "span": _span(scene, today)})

    def word(self, facts: Facts, order: Record) -> str:
        return f"{facts['actual']} failed payments from {_this_lately(facts)}; usually none"


class RunOfDeclines(Signal):
    """A failed payment among far more of them than usual, from all over."""

    code, family, unit = "declines_run", "declines", 1.2
    title = "Failed payments"

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if "status" in timeline.batch.orders else []

    def learn(self, scene: Scene, subject: str) -> Norms:
        timeline = scene.timeline
        days = Groups(timeline.times // DAY)
        # The busiest days of failures are left out, as they may be the very attacks to find.
        rates = days.sums(timeline.failed) / days.counts
        calm = rates <= np.quantile(rates, 0.9)
        usual = np.average(rates[calm], weights=days.counts[calm])
        return {"failures": Lookup.of(np.zeros(1, np.int64), np.array([usual]))}

    def measure(self, scene: Scene, subject: str) -> Measure:
        failed, usual = scene.timeline.failed, scene.norms["failures"].values[0, 0]
        latest = scene.timeline.shop_history(scene.rows)
        count, orders = latest.count(failed) + 1, latest.sizes + 1
        # Failures from one IP address count once, or an attack would make every other failure look odd.
        values = excess_surprise(latest.others(scene.timeline.failure_sources) + 1, orders * usual + 1)
        values *= failed[scene.rows]
        return Measure(values, {"actual": count, "orders": orders, "usual": np.full(len(count), usual)})

    def word(self, facts: Facts, order: Record) -> str:
        latest = f"{facts['actual']} of the shop's last {facts['orders']} payments"
        return f"{latest} failed, this one too; usually {share(facts['usual'])} do"


class CouponReuse(Signal):
    """One mailbox, device, card or address taking a coupon again and again, which others take once."""

    code, family, unit = "coupon_reuse", "coupon", 0.25
    title = "Coupon reuse"

    def subjects(self, timeline: Timeline) -> list[str]:
        users = ("email", "device_id", "card_id", "shipping_address")
        return [name for name in users if name in timeline.keys and "coupon" in timeline.keys]

    def measure(self, scene: Scene, subject: str) -> Measure:
        timeline = scene.timeline
        recent = timeline.sharing(subject, scene.rows).within(timeline.times, 7 * DAY)
        coupons = timeline.key("coupon")
        uses = recent.quantiles(np.where(timeline.failed | (coupons == 0), np.nan, 0.0), coupons)[0] + 1
        values = _judged(
            scene, subject, np.log(np.maximum(uses - 0.5, 1)) * ~timeline.sale_coupon[scene.rows]
        )
        return Measure(values, {"actual": uses, "span": _span(scene, recent)})

    def word(self, facts: Facts, order: Record) -> str:
        uses = counted(facts["actual"], "time")
        return f"Coupon {order.get('coupon', '')} used {uses} with {_this_lately(facts)}; usually once"


class CouponRush(Signal):
    """A known coupon on far more of the latest orders than usual, as when it leaks. A sale does that too."""

    code, family, unit, most = "coupon_rush", "rush", 2.0, 5.0
    title = "Rush on a coupon"

    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if "coupon" in timeline.keys else []

    def learn(self, scene: Scene, subject: str) -> Norms:
        timeline = scene.timeline
        coupons = timeline.key("coupon")
        groups = Groups(coupons)
        days = groups.sums(repeats(mix(coupons, timeline.times // DAY)) == 0)
        first, last = groups.quantiles(np.arange(len(coupons)), 0, 1)
        keep = (days >= _HABIT_DAYS) & (groups.keys != 0)
        return {"coupon shares": Lookup.of(groups.keys, groups.counts / (last - first + 1), keep=keep)}

    def measure(self, scene: Scene, subject: str) -> Measure:
        coupons = scene.timeline.key("coupon")
        count = scene.timeline.shop_history(scene.rows).quantiles(np.zeros(len(coupons)), coupons)[0]
        usual = scene.norms["coupon shares"].get(coupons[scene.rows])[0]
        values = (
            np.nan_to_num(excess_surprise(count, 1 + DEPTH * usual)) * ~scene.timeline.on_sale[scene.rows]
        )
        return Measure(values, {"actual": count, "usual": usual})

    def word(self, facts: Facts, order: Record) -> str:
        latest = f"{facts['actual']:.0f} of the last {DEPTH} orders"
        return f"Coupon {order.get('coupon', '')} is on {latest}; usually on {share(facts['usual'])}"
