"""The stream's volume and failed payments, against the same hours of earlier weeks."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy.special import betainc

from orderwatch.arrays import Floats, Ints, Mask
from orderwatch.times import DAY, HOUR, MINUTE, QUARTER, SECOND, WEEK, Span, wall_clock

DROP, SURGE, FAILURES = KINDS = "drop", "surge", "failures"
WEEKS, WEEKS_NEEDED = 8, 2
# How far back the start of a disruption is looked for.
REACH = 2 * DAY

_SLOTS = WEEK // QUARTER
# A disruption must be both large and far beyond chance.
_DROP_SHARE, _SURGE_FACTOR, _FAILURE_FACTOR, _FAILURE_POINTS = 0.2, 3.0, 3.0, 0.15
_DROP_CHANCE, _RISE_CHANCE = 1e-5, 1e-7
_SHORTEST_DROP = 5 * MINUTE
_LEAST_SURGE, _LEAST_FAILURES = 20, 8
# No shop's hours are taken to be steadier than this: a spread of 16% on top of chance.
_STEADIEST = 40.0
# It is over when this many orders have come at a pace near the usual.
_ORDERS_TO_END = 5


class Tallies(NamedTuple):
    """Counts for each quarter of an hour from `first` on."""

    first: int
    orders: Ints
    failed: Ints
    late_seconds: Ints

    @property
    def starts(self) -> Ints:
        """When each quarter starts."""
        return self.first + QUARTER * np.arange(len(self.orders))

    def during(self, spans: Sequence[Span]) -> Mask:
        """Tell which quarters touch any of some spans."""
        touching = ((self.starts + QUARTER > first) & (self.starts <= last) for first, last in spans)
        return np.any([np.zeros(len(self.orders), bool), *touching], axis=0)


class Stretch(NamedTuple):
    """Some `orders` from `start` to `end`, with `actual` of what is watched where `usual` would be."""

    start: int
    end: int
    orders: int
    actual: int
    usual: float


@dataclass(frozen=True)
class Norm:
    """What each quarter of the week usually brings, or NaN where too few weeks say.

    `low` and `high` allow for opening hours and mailings that move a little. `steadiness` is the shape
    of the negative binomial that counts follow.
    """

    timezone: str
    usual: Floats
    low: Floats
    high: Floats
    failed_share: Floats
    steadiness: float

    def slots(self, tallies: Tallies) -> Ints:
        """Return each quarter's place in the week."""
        return _wall_quarters(tallies, self.timezone) % _SLOTS


def learn_norm(tallies: Tallies, left_out: Sequence[Span], timezone: str) -> Norm | None:
    """Learn from up to WEEKS whole weeks, by the shop's wall clock. None if there are too few."""
    if len(tallies.orders) < WEEKS_NEEDED * _SLOTS:
        return None
    quarters, kept = _wall_quarters(tallies, timezone), ~tallies.during(left_out)
    weeks, slots = (quarters[-1] - quarters) // _SLOTS, quarters % _SLOTS
    orders, failed = np.full((2, weeks.max() + 1, _SLOTS), np.nan)
    orders[weeks[kept], slots[kept]], failed[weeks[kept], slots[kept]] = (
        tallies.orders[kept],
        tallies.failed[kept],
    )
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Some quarters are in no week.
        typical = _typical_weeks(orders)
        orders, failed = np.where(typical, orders, np.nan), np.where(typical, failed, np.nan)
        seen = np.isfinite(orders).sum(axis=0)
        mean = np.where(seen >= WEEKS_NEEDED, np.nanmean(orders, axis=0), np.nan)
        usual = _around(mean, 2).mean(axis=-1)
        low = np.minimum(usual, _around(mean + 2 * np.sqrt((mean + 1) / seen), 1).min(axis=-1))
        high = np.maximum(_around(mean, 4).max(axis=-1), np.nanmean(mean) / 2)
        overall = (np.nansum(failed) + 1) / (np.nansum(orders) + 20)
        near = [_around(np.nansum(counts, axis=0), 4).sum(axis=-1) for counts in (failed, orders)]
        return Norm(
            timezone, usual, low, high, (near[0] + 50 * overall) / (near[1] + 50), _steadiness(orders)
        )


def arrival_delay(tallies: Tallies, first_delivery: int) -> int | None:
    """Return how long to wait before an hour's orders can be taken to have all arrived.

    It is judged over the shortest span that holds several deliveries, leaving out the first, which is
    the backfill. Returns None unless orders have kept coming.
    """
    live = np.flatnonzero((tallies.orders > 0) & (tallies.starts >= first_delivery))
    if len(live) < 8:
        return None
    ages = (live[-1] - live) * QUARTER
    delays = tallies.late_seconds[live] / tallies.orders[live] * SECOND
    for span in (DAY, 3 * DAY, 2 * WEEK, WEEKS * WEEK):
        recent = delays[-max(8, int((ages <= span).sum())) :]
        if 4 * (delay := float(np.quantile(recent, 0.95))) <= min(span, ages[0]):
            # Each delay is a quarter's mean, and the longest in it may be twice that.
            return round(1.25 * delay + min(delay, QUARTER) + MINUTE)
    return None


class View:
    """The stream up to a `horizon` in the last of some tallies. `latest` has its last orders' times."""

    def __init__(
        self, norm: Norm, tallies: Tallies, latest: Ints, horizon: int, sales: Sequence[Span]
    ) -> None:
        self._tallies, self._horizon = tallies, horizon
        self._latest = latest[latest >= tallies.first]
        self._slots, self._on_sale = norm.slots(tallies), tallies.during(sales)
        # Just after a clock change, some people still keep the old hours.
        changed = (np.diff(self._slots) % _SLOTS != 1).any()
        self._norm = replace(norm, low=_around(norm.low, HOUR // QUARTER).min(axis=-1)) if changed else norm
        self._edges = np.append(tallies.starts, tallies.starts[-1] + QUARTER)

    def find(self, kind: str, after: int) -> Stretch | None:
        """Return the least likely stretch that begins after a moment and is still going on, if any is odd."""
        if self.is_over(kind, after):
            return None
        starts, ends, orders, actual, usual, chances = (
            self._drops() if kind == DROP else self._surges() if kind == SURGE else self._failures()
        )
        chances = np.where((starts >= after) & (starts > self._horizon - REACH), chances, np.nan)
        if not (chances < (_DROP_CHANCE if kind == DROP else _RISE_CHANCE)).any():
            return None
        at = int(np.nanargmin(chances))
        return Stretch(int(starts[at]), int(ends[at]), int(orders[at]), int(actual[at]), float(usual[at]))

    def is_over(self, kind: str, start: int) -> bool:
        """Tell whether the stream has been near its usual again, lately and after a moment."""
        norm, tallies = self._norm, self._tallies
        if kind == DROP:
            times = self._latest[:_ORDERS_TO_END]
            pace = len(times) == _ORDERS_TO_END and len(times) >= 0.5 * self._between(norm.low, times[-1])
            return bool(pace and times[-1] > start)
        since = self._edges[-4] if kind == SURGE else self._edges[-3]
        enough = np.flatnonzero(_to_end(tallies.orders) >= 2 * _ORDERS_TO_END)
        since = min(since, tallies.starts[enough[-1]] if kind == FAILURES and len(enough) else since)
        last = tallies.starts >= since
        if kind == SURGE:
            actual, allowed = tallies.orders[last] * ~self._on_sale[last], 1.5 * norm.high[self._slots[last]]
        else:
            allowed = (2 * norm.failed_share[self._slots[last]] + _FAILURE_POINTS / 2) * tallies.orders[last]
            actual = tallies.failed[last]
        return bool(since > start and actual.sum() <= np.nansum(allowed))

    def count(self, kind: str, start: int, end: int) -> Stretch:
        """Return the whole quarters of a span."""
        tallies, norm = self._tallies, self._norm
        inside = (tallies.starts >= start) & (tallies.starts + QUARTER <= end)
        orders, slots = tallies.orders[inside], self._slots[inside]
        usual = norm.failed_share[slots] * orders if kind == FAILURES else norm.usual[slots]
        actual = tallies.failed[inside] if kind == FAILURES else orders
        return Stretch(
            start, end // QUARTER * QUARTER, int(orders.sum()), int(actual.sum()), np.nansum(usual)
        )

    def _between(self, rates: Floats, starts: Ints | int, ends: Ints | None = None) -> Floats:
        sums = np.append(0, np.cumsum(np.nan_to_num(rates[self._slots])))
        until = self._horizon if ends is None else ends
        return np.interp(until, self._edges, sums) - np.interp(starts, self._edges, sums)

    def _drops(self) -> tuple[Ints, Ints, Ints, Ints, Floats, Floats]:
        """Try a start just after each of the last orders, and at each quarter for a busier shop."""
        whole, end = self._tallies.orders[:-1], self._edges[-2]
        starts = np.concatenate([self._latest + 1, self._edges[:-2]])
        ends = np.concatenate([np.full(len(self._latest), self._horizon), np.full(len(whole), end)])
        counts = np.concatenate([np.arange(len(self._latest)), _to_end(whole)])
        low, shape = self._between(self._norm.low, starts, ends), self._norm.steadiness
        large = (counts <= _DROP_SHARE * low) & (ends - starts >= _SHORTEST_DROP)
        chances = np.where(large, betainc(shape, counts + 1, shape / (shape + low)), 1)
        return starts, ends, counts, counts, self._between(self._norm.usual, starts, ends), chances

    def _surges(self) -> tuple[Ints, Ints, Ints, Ints, Floats, Floats]:
        starts, shape = self._tallies.starts, self._norm.steadiness
        counts = _to_end(self._tallies.orders)
        high = _to_end(np.where(self._on_sale, np.nan, self._norm.high[self._slots]))
        large = (counts >= _SURGE_FACTOR * high) & (counts >= _LEAST_SURGE)
        chances = np.where(large, betainc(counts, shape, high / (shape + high)), 1)
        ends = np.full(len(starts), self._horizon)
        return starts, ends, counts, counts, self._between(self._norm.usual, starts), chances

    def _failures(self) -> tuple[Ints, Ints, Ints, Ints, Floats, Floats]:
        tallies = self._tallies
        orders, failed = _to_end(tallies.orders), _to_end(tallies.failed)
        usual = _to_end(self._norm.failed_share[self._slots] * tallies.orders)
        least = np.maximum(_FAILURE_FACTOR * usual, usual + _FAILURE_POINTS * orders)
        large = (failed >= least) & (failed >= _LEAST_FAILURES)
        chances = np.where(large, betainc(failed, orders - failed + 1, usual / np.maximum(orders, 1)), 1)
        return tallies.starts, np.full(len(orders), self._horizon), orders, failed, usual, chances


def _to_end(counts: Ints | Floats) -> np.ndarray:
    return np.cumsum(counts[::-1])[::-1]


def _wall_quarters(tallies: Tallies, timezone: str) -> Ints:
    return wall_clock(tallies.starts, timezone) // QUARTER


def _around(values: Floats, reach: int) -> Floats:
    """Return each slot's neighbours on a last axis. The week's end leads on to its start."""
    padding = [(0, 0)] * (values.ndim - 1) + [(reach, reach)]
    return sliding_window_view(np.pad(values, padding, "wrap"), 2 * reach + 1, axis=-1)


def _typical_weeks(orders: Floats) -> Mask:
    """Leave out the hours of an earlier holiday, outage or rush, which are far from their other weeks'."""
    hours = np.nansum(_around(orders, 6), axis=-1)
    hours[np.isnan(orders)] = np.nan
    median = np.nanmedian(hours, axis=0)
    margin = 3 * np.sqrt(median + 1)
    return (hours <= 2 * median + margin) & (hours >= median / 2 - margin)


def _steadiness(orders: Floats) -> float:
    """Estimate from how much more whole hours differ between weeks than chance would have them."""
    hours = orders.reshape(len(orders), -1, HOUR // QUARTER).sum(axis=-1)
    mean, variance = np.nanmean(hours, axis=0), np.nanvar(hours, axis=0, ddof=1)
    known = np.isfinite(variance)
    excess = (variance - mean)[known].sum() / max(float((mean[known] ** 2).sum()), 1)
    return 1 / max(float(excess), 1 / _STEADIEST)
