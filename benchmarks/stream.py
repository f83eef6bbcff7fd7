"""The watch on the stream: how soon it raises an outage, and how often it raises nothing real.

python -m benchmarks.stream [RETAIL_FILE]
"""

import logging
import sys
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import numpy as np

from orderwatch.demo.shop import TIMEZONE
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import open_context
from orderwatch.monitor.scan import read_files
from orderwatch.monitor.stream import disruption_title, disruption_words
from orderwatch.times import DAY, HOUR, MINUTE, SECOND, WEEK, from_datetime
from tests.shops import Clock
from tests.streams import order_times, store_times, watch

# The 90 days from here take in the clock change of 29 March.
FIRST_DAY = datetime(2026, 2, 2, tzinfo=ZoneInfo(TIMEZONE))
START = from_datetime(FIRST_DAY)


@contextmanager
def shop(times, failed=None):
    with TemporaryDirectory() as folder:
        config = Config(timezone=TIMEZONE, database=Path(folder, "orders.db"))
        with open_context(config, clock=Clock()) as context:
            store_times(context, times, failed)
            yield context


def clean_days(per_day, seed):
    with shop(order_times(per_day, START - 3 * WEEK, START + 90 * DAY, seed)) as context:
        return len(watch(context, START, START + 90 * DAY, MINUTE))


def outages(per_day, seed):
    """One two-hour outage every third day, starting between 09:00 and 20:00. Returns the minutes to each."""
    random, times = Random(seed), order_times(per_day, START - 3 * WEEK, START + 90 * DAY, seed)
    starts = [
        from_datetime(FIRST_DAY + timedelta(days=day, hours=random.uniform(9, 20))) for day in range(0, 90, 3)
    ]
    lost = np.any([(times >= start) & (times < start + 2 * HOUR) for start in starts], axis=0)
    minutes = []
    with shop(times[~lost]) as context:
        for start in starts:
            raised = [
                d.raised_at
                for d in watch(context, start, start + 4 * HOUR, 30 * SECOND)
                if d.raised_at >= start
            ]
            minutes.append((raised[0] - start) / MINUTE if raised else np.inf)
    return minutes


def main():
    logging.disable()
    if sys.argv[1:]:
        times = read_files([Path(sys.argv[1])], Config(timezone=TIMEZONE), lambda _: None)[0].times
        with shop(times, np.zeros(len(times), bool)) as context:
            raised = watch(context, int(times[0]), int(times[-1]), 5 * MINUTE)
        print(f"{sys.argv[1]}: {len(raised)} incidents")
        for each in raised:
            print(f"  {disruption_title(each)}. {disruption_words(each, TIMEZONE)}", flush=True)
    for per_day in (500, 20_000):
        minutes = outages(per_day, 11)
        taken = f"{np.median(minutes):.1f} min, {max(minutes):.1f} at most"
        print(f"{per_day} a day: {len(minutes)} outages raised in {taken}", flush=True)
        print(f"{per_day} a day: {clean_days(per_day, 12)} incidents in 90 clean days", flush=True)


if __name__ == "__main__":
    main()
