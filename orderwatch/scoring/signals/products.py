"""Signals about an order's lines: each product's quantity and price against its own norm."""

import numpy as np

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.orders import Record, mix
from orderwatch.scoring.identities import DEPTH
from orderwatch.scoring.lookup import Groups, Lookup, repeats
from orderwatch.scoring.past import Lines
from orderwatch.scoring.signals.base import (
    Facts,
    Measure,
    Norms,
    Scene,
    Signal,
    amount,
    excess_surprise,
    logged,
    number,
    share,
    shrunk,
    softened,
)
from orderwatch.scoring.tails import periods_of
from orderwatch.scoring.timeline import Timeline
from orderwatch.times import DAY

# So that one day's glitch or sale cannot become a product's norm.
_LINES_A_DAY = 3
_MATERIAL_SHARE = 0.3
_WORTH_BONUS = 0.15
_QUARTILE_TO_SIGMA = 1 / 0.6745
_LEAST_QUANTITY_SPREAD = 0.6
_BLOCK_LINES = 200_000


class _LineSignal(Signal):
    def subjects(self, timeline: Timeline) -> list[str]:
        return [""] if len(timeline.batch.lines) else []


def _sold(scene: Scene) -> Mask:
    timeline = scene.timeline
    return (scene.sale & ~timeline.failed)[timeline.owners] & (timeline.product != 0)


def _typical(scene: Scene) -> Mask:
    """Pick the lines that norms are learned from: a few for each product, market and day."""
    timeline = scene.timeline
    days = periods_of(timeline.times)[timeline.owners]
    sold = _sold(scene)
    return sold & (repeats(mix(scene.everywhere(_priced_as), days) * sold) < _LINES_A_DAY)


def _priced_as(scene: Scene) -> Ints:
    return mix(scene.timeline.product, scene.market[scene.timeline.owners])


def _highest(scene: Scene, owners: Ints, values: Floats) -> Floats:
    """Return each order's highest line value, or NaN."""
    highest = np.full(len(scene.timeline), np.nan)
    np.fmax.at(highest, owners, np.where(scene.sale[owners], values, np.nan))
    return highest


def _worst_lines(scene: Scene, values: Floats) -> tuple[Floats, Ints]:
    """Return each order's highest line value, or NaN, and where that line is, or -1."""
    owners = scene.timeline.owners
    highest, lines = _highest(scene, owners, values), np.full(len(scene.timeline), -1)
    tops = np.flatnonzero(values == highest[owners])[::-1]
    lines[owners[tops]] = tops
    return highest, lines


def _of_lines(values: Floats, lines: Ints) -> Floats:
    return np.where(lines >= 0, values[lines], np.nan) if len(values) else np.full(len(lines), np.nan)


class HighQuantity(_LineSignal):
    """Far more of a product than is usual, less what the customer's own habit explains."""

    code, family, unit = "quantity_high", "quantity", 0.35
    title = "Large quantity"
    explains = ("total",)

    def learn(self, scene: Scene, subject: str) -> Norms:
        timeline = scene.timeline
        used = scene.everywhere(_typical) & (timeline.quantity > 0)
        channel, value = scene.channel[timeline.owners][used], np.log(timeline.quantity[used])
        tables = {}
        for name, keys in (("quantities", mix(timeline.product[used], channel)), ("any quantity", channel)):
            groups = Groups(keys)
            tables[name] = Lookup.of(groups.keys, groups.counts, *groups.quantiles(value, 0.1, 0.5, 0.8))
        return tables

    def measure(self, scene: Scene, subject: str) -> Measure:
        highest, worst, habits, low, high = scene.everywhere(_quantities)
        settled, lines = scene.history.older_than(scene.timeline.times, DAY), worst[scene.rows]
        orders, habit, _ = settled.quantiles(habits, scene.channel)
        excused = shrunk(np.maximum(habit - 1, 0), orders, 0, 0.5)
        facts = {"actual": scene.timeline.quantity, "low": low, "usual": high}
        return Measure(
            highest[scene.rows] - excused,
            {"line": lines} | {k: _of_lines(v, lines) for k, v in facts.items()},
        )

    def word(self, facts: Facts, order: Record) -> str:
        low, high = number(facts["low"]), number(facts["usual"])
        usual = low if low == high else f"{low} to {high}"
        return f"Quantity {number(facts['actual'])} of {facts['product']}; usually {usual}"


def _quantities(scene: Scene) -> tuple[Floats, Ints, Floats, Floats, Floats]:
    """Return each order's worst line with its place, that as a habit, and each line's usual range."""
    timeline = scene.timeline
    above, usual = _quantity_gaps(scene, timeline.lines)
    highest, worst = _worst_lines(scene, above)
    habits = np.where(timeline.failed, np.nan, highest)
    for start in range(0, len(timeline.past.lines.owners), _BLOCK_LINES):
        lines = timeline.past.lines.take(slice(start, start + _BLOCK_LINES))
        gaps = np.where(timeline.failed[lines.owners], np.nan, _quantity_gaps(scene, lines)[0])
        habits = np.fmax(habits, _highest(scene, lines.owners, gaps))
    return highest, worst, habits, np.exp(usual[0]), np.exp(usual[2])


def _quantity_gaps(scene: Scene, lines: Lines) -> tuple[Floats, Floats]:
    """Return how many spreads each quantity lies above its product's, and the logged usual quantiles."""
    channel, market = scene.channel[lines.owners], scene.market[lines.owners]
    own, shop = (
        scene.norms["quantities"].get(mix(lines.product, channel)),
        scene.norms["any quantity"].get(channel),
    )
    # One line is taken off, since it may be the very line that is being judged.
    count = np.nan_to_num(own[0] - 1)
    spread = np.maximum(shrunk(own[3] - own[2], count, shop[3] - shop[2], 10) / 0.84, _LEAST_QUANTITY_SPREAD)
    above = (logged(lines.quantity) - shrunk(own[2], count, shop[2], 2)) / spread
    # Between two odd quantities, the one that is worth more matters more.
    usual = np.exp(scene.norms["prices"].get(mix(lines.product, market))[0])
    price = np.fmax(np.where(np.isnan(usual), lines.price, usual), 0)
    worth = logged(lines.quantity * price) - scene.norms["totals"].get(market)[0]
    return above * (1 + _WORTH_BONUS * np.fmax(worth, 0)), np.where(count >= 5, own[1:], shop[1:])


def _worst_prices(scene: Scene, sign: int) -> tuple[Floats, Ints]:
    return _worst_lines(scene, sign * scene.everywhere(_price_gaps)[0])


def _price_gaps(scene: Scene) -> tuple[Floats, Floats]:
    """Return how many spreads each line's price lies from its product's usual one, and that price.

    A gap counts for less when the money at stake is small for this shop, as with a free sample.
    """
    timeline, keys = scene.timeline, scene.everywhere(_priced_as)
    median, down, up = scene.norms["prices"].get(keys)
    usual = np.exp(median)
    gap = np.log(np.where(timeline.price <= 0, usual / 10, timeline.price)) - median
    gap -= np.clip(gap, np.log(timeline.sale_factor[timeline.owners]), 0)
    at_stake = np.abs((timeline.price - usual) * np.nan_to_num(timeline.quantity, nan=1))
    usual_totals = np.exp(scene.norms["totals"].get(scene.market[timeline.owners])[0])
    gap *= np.sqrt(np.fmin(at_stake / (_MATERIAL_SHARE * usual_totals), 1))
    established = np.isfinite(scene.norms["established prices"].get(price_points(keys, timeline.price))[0])
    gap = softened(gap / np.where(gap < 0, down, up))
    # A negative price is a discount written as a line.
    return np.where(established | (timeline.price < 0), 0.0, gap), usual


def price_points(keys: Ints, prices: Floats) -> Ints:
    """Return a key for each product at each price."""
    return mix(keys, np.rint(np.nan_to_num(prices, nan=-1.0).clip(-1, 1e14) * 10_000).astype(np.int64))


class LowPrice(_LineSignal):
    """A product sold far under its usual price."""

    code, family, unit, weight = "price_low", "price", 0.4, 2.0
    title = "Price too low"
    explains = ("small total",)
    _SIGN = -1
    _LEAST_SPREAD = 0.12
    _ESTABLISHED_DAYS, _ESTABLISHED_SHARE = 4, 0.25

    def learn(self, scene: Scene, subject: str) -> Norms:
        timeline = scene.timeline
        used = scene.everywhere(_typical) & (timeline.price >= 0)
        keys, prices = scene.everywhere(_priced_as)[used], timeline.price[used]
        days = timeline.times[timeline.owners][used] // DAY
        return {
            "prices": self._spreads(keys, prices),
            "established prices": self._established(keys, prices, days),
        }

    def measure(self, scene: Scene, subject: str) -> Measure:
        highest, worst = scene.everywhere(_worst_prices, self._SIGN)
        usual, lines = scene.everywhere(_price_gaps)[1], worst[scene.rows]
        facts = {
            "line": lines,
            "quantity": _of_lines(scene.timeline.quantity, lines),
            "actual": _of_lines(scene.timeline.price, lines),
            "usual": _of_lines(usual, lines),
        }
        return Measure(highest[scene.rows], facts)

    def word(self, facts: Facts, order: Record) -> str:
        actual, usual = amount(facts["actual"], order), amount(facts["usual"], order)
        each = f" each for {number(facts['quantity'])} of" if facts["quantity"] > 1 else " for"
        return f"Price {actual}{each} {facts['product']}; usually {usual}"

    def _spreads(self, keys: Ints, prices: Floats) -> Lookup:
        groups = Groups(keys[prices > 0])
        logs = np.log(prices[prices > 0])
        lowest, low, median, high, highest = groups.quantiles(logs, 0.05, 0.25, 0.5, 0.75, 0.95)
        # Postage and the like mostly have one price, and yet often another.
        varied = np.where(groups.counts >= 80, (highest - lowest) / 3.3, 0)
        keep = groups.counts >= 3
        spreads = []
        for side in (median - low, high - median):
            pooled = np.median(side[keep]) if keep.any() else 0.0
            spread = shrunk((side + (high - low) / 2) / 2, groups.counts, pooled, 60) * _QUARTILE_TO_SIGMA
            spreads.append(
                np.maximum(np.maximum(spread, varied), self._LEAST_SPREAD) * np.sqrt(1 + 3 / groups.counts)
            )
        return Lookup.of(groups.keys, median, *spreads, keep=keep)

    def _established(self, keys: Ints, prices: Floats, days: Ints) -> Lookup:
        """Find prices that held for days, for a fair share of sales: a new price, a tier, a free gift."""
        points = Groups(price_points(keys, prices))
        days_sold = points.sums(repeats(mix(points.codes, days)) == 0)
        first, last = points.quantiles(repeats(keys), 0, 1)
        keep = (days_sold >= self._ESTABLISHED_DAYS) & (
            points.counts >= self._ESTABLISHED_SHARE * (last - first + 1)
        )
        return Lookup.of(points.keys, days_sold, keep=keep)


class HighPrice(LowPrice):
    """A product sold far over its usual price."""

    code = "price_high"
    title = "Price too high"
    explains = ("total",)
    _SIGN = 1

    def learn(self, scene: Scene, subject: str) -> Norms:
        return {}


class ManyLines(_LineSignal):
    """A basket with far more different products than is usual."""

    code, family, unit, weight = "lines_many", "quantity", 0.25, 0.8
    title = "Many lines"
    explains = ("total",)

    def learn(self, scene: Scene, subject: str) -> Norms:
        sizes = scene.timeline.line_counts
        used = scene.sale & (sizes > 0)
        groups = Groups(scene.channel[used])
        return {"baskets": Lookup.of(groups.keys, *groups.quantiles(sizes[used], 0.5))}

    def measure(self, scene: Scene, subject: str) -> Measure:
        sizes = (scene.timeline.line_counts * scene.sale)[scene.rows]
        usual = scene.norms["baskets"].get(scene.channel[scene.rows])[0]
        return Measure(logged(sizes / (usual + 1)), {"actual": sizes, "usual": usual})

    def word(self, facts: Facts, order: Record) -> str:
        return f"Basket of {facts['actual']:,} lines; usually {number(facts['usual'])}"


class ProductRush(_LineSignal):
    """One product in far more of the latest orders than its usual share. A promotion does that too."""

    code, family, unit, most = "product_rush", "rush", 2.0, 5.0
    title = "Rush on a product"

    def learn(self, scene: Scene, subject: str) -> Norms:
        timeline = scene.timeline
        groups = Groups(timeline.product[_once_an_order(scene)])
        shares = groups.counts / len(timeline)
        return {"product shares": Lookup.of(groups.keys, shares, keep=groups.counts >= 10)}

    def measure(self, scene: Scene, subject: str) -> Measure:
        highest, worst, count, usual = scene.everywhere(_rushes)
        lines = worst[scene.rows]
        return Measure(
            highest[scene.rows] * ~scene.timeline.on_sale[scene.rows],
            {"line": lines, "actual": _of_lines(count, lines), "usual": _of_lines(usual, lines)},
        )

    def word(self, facts: Facts, order: Record) -> str:
        latest = f"{facts['actual']:.0f} of the last {DEPTH} orders"
        return f"Rush on product {facts['product']}: in {latest}; usually in {share(facts['usual'])}"


def _rushes(scene: Scene) -> tuple[Floats, Ints, Floats, Floats]:
    """Return each order's worst line with its place, and each line's recent count and usual share."""
    timeline = scene.timeline
    # Sorted by product and then order, a product's lines in the latest orders are one stretch.
    marks = Groups(timeline.product).codes * (len(timeline) + DEPTH) + timeline.owners
    ordered, usual = (
        np.sort(marks[_once_an_order(scene)]),
        scene.norms["product shares"].get(timeline.product)[0],
    )
    count = (np.searchsorted(ordered, marks) - np.searchsorted(ordered, marks - DEPTH)).astype(np.float64)
    return *_worst_lines(scene, excess_surprise(count, 1 + DEPTH * usual)), count, usual


def _once_an_order(scene: Scene) -> Mask:
    timeline = scene.timeline
    return (timeline.product != 0) & (repeats(mix(timeline.product, timeline.owners)) == 0)
