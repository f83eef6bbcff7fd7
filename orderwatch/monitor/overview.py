"""The figures on the overview: the last twelve weeks, and the backlog."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from sqlalchemy import Connection

from orderwatch.db import figures
from orderwatch.scoring.reasons import TOPICS
from orderwatch.times import DAY, HOUR, from_datetime, to_datetime

WEEKS = 12

_AGES = {"Under an hour": 0, "Under a day": HOUR, "Under a week": DAY, "Older": 7 * DAY}


class Tally(NamedTuple):
    """Some flags, and how many of them were judged each way."""

    flags: int
    confirmed: int
    dismissed: int

    @property
    def share(self) -> float | None:
        """The share confirmed, of those judged."""
        return self.confirmed / (self.confirmed + self.dismissed) if self.confirmed + self.dismissed else None


@dataclass(frozen=True)
class Overview:
    """Flags count on the day that their order was placed. Weeks are keyed by their Mondays."""

    days: list[date]
    orders: list[int]
    flags: list[int]
    weeks: dict[date, Tally]
    topics: dict[str, Tally]
    total: Tally
    confirmed_sums: list[tuple[int, str | None]]
    backlog: dict[str, int]
    oldest_open: int | None


def shop_overview(connection: Connection, timezone: str, now: int) -> Overview | None:
    """Return the weeks up to the latest order, or None if there is none."""
    if (latest := figures.latest_quarter(connection, now)) is None:
        return None
    last = to_datetime(latest, timezone).date()
    monday = last - timedelta(days=last.weekday(), weeks=WEEKS - 1)
    days = [monday + timedelta(days=count) for count in range((last - monday).days + 2)]
    bounds = [from_datetime(datetime.combine(day, time.min, ZoneInfo(timezone))) for day in days]
    span = bounds[0], bounds[-1] - 1
    counts = figures.daily_counts(connection, bounds)
    orders, daily, first = counts[0], counts[1:], int(np.argmax(counts[0] > 0))
    weekly = np.add.reduceat(daily, np.arange(0, len(orders), 7), axis=1).T.tolist()
    oldest, older = figures.backlog_ages(connection, [now + 1 - age for age in _AGES.values()])
    return Overview(
        days=days[first:-1],
        orders=orders[first:].tolist(),
        flags=daily[0, first:].tolist(),
        weeks={days[7 * at]: Tally(*week) for at, week in enumerate(weekly) if at >= first // 7},
        topics=_topics(connection, *span),
        total=Tally(*daily.sum(axis=1).tolist()),
        confirmed_sums=[(int(row.total), row.currency) for row in figures.confirmed_sums(connection, *span)],
        backlog=dict(zip(_AGES, (-np.diff([*older, 0])).tolist(), strict=True)),
        oldest_open=oldest,
    )


def _topics(connection: Connection, first: int, last: int) -> dict[str, Tally]:
    counts: dict[str, Counter[str | None]] = {topic: Counter() for topic in TOPICS}
    for topic, verdict, _, count in figures.flag_counts(connection, first, last):
        counts[topic][verdict] += count
    tallies = {t: Tally(c.total(), c["confirmed"], c["dismissed"]) for t, c in counts.items() if c}
    return dict(sorted(tallies.items(), key=lambda item: -item[1].flags))
