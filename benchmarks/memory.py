"""Memory over 5,000 scoring runs, each with new orders and all of the service's other jobs.

python -m benchmarks.memory
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from orderwatch.demo.shop import TIMEZONE, Shop
from orderwatch.interpreter import tune_interpreter
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import open_context
from orderwatch.monitor.drift import keep_model
from orderwatch.monitor.pulse import beat
from orderwatch.monitor.stream import watch_stream
from orderwatch.times import MINUTE
from tests.shops import END, START, Clock, Desk

RUNS, STEP = 5000, 5 * MINUTE


def main():
    tune_interpreter()
    shop, clock = Shop(5, 300), Clock(END)
    history = list(shop.orders_between(START, END))
    coming = [shop.ordinary_order(END + run * STEP) for run in range(RUNS)]
    with TemporaryDirectory() as home:
        # With a fixed window, a growing model cannot hide a leak or pass for one.
        config = Config(
            timezone=TIMEZONE, database=Path(home, "shop.db"), schedule={"training_orders": 10_000}
        )
        with open_context(config, clock=clock) as context:
            desk = Desk(context, Path(home))
            desk.take(history)
            for run, order in enumerate(coming, 1):
                clock.now += STEP
                Path(home, "new.csv").unlink(missing_ok=True)
                desk.take([order], "new.csv")
                keep_model(context, measuring=run % 100 == 0)
                watch_stream(context)
                beat(context, [])
                if run % 500 == 0:
                    megabytes = psutil.Process().memory_info().rss / 2**20
                    model = desk.status()["model"]["version"]
                    print(
                        f"Run {run}: {megabytes:.0f} MB, {sys.getallocatedblocks():,} objects, model {model}"
                    )


if __name__ == "__main__":
    main()
