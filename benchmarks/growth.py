"""Does importing, scoring a batch or opening a page cost more for each order as the database grows?

python -m benchmarks.growth [--sizes 300000 3000000] [--shapes cards regulars growing]

Each size is imported from one file by the command. The other times are medians, in milliseconds.
"""

import argparse
import re
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.load import card_orders, measured
from orderwatch.interpreter import tune_interpreter
from orderwatch.monitor.accounts import first_link
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import open_context
from orderwatch.monitor.ingest import import_paths
from orderwatch.monitor.scoring import score_pending
from orderwatch.web.app import create_app

REPEATS = {1: 15, 100: 15, 5000: 3}


def shop_orders(count, seed, customers, busiest_share):
    """The busiest customer and the busiest product each have a share of the orders."""
    random = np.random.default_rng(seed)
    people, products = (
        random.integers(1, n, count) * (random.random(count) > busiest_share) for n in (customers, 500)
    )
    table = {
        "customer_id": np.char.add("c", people.astype(str)),
        "sku": np.char.add("p", products.astype(str)),
        "quantity": random.geometric(0.6, count),
        "unit_price": ((10 + products % 40) * random.lognormal(0, 0.2, count)).round(2),
    }
    return pd.DataFrame(table)


SHAPES = {
    "cards": lambda count, seed, _: card_orders(count, seed),
    "regulars": lambda count, seed, _: shop_orders(count, seed, 50_000, 0.6),
    "growing": lambda count, seed, size: shop_orders(count, seed, size // 6, 0),
}


def written(folder, shape, size, first, count):
    numbers = np.arange(first, first + count)
    times = np.datetime64("2025-01-01") + numbers * np.timedelta64(20, "s")
    SHAPES[shape](count, first, size).assign(order_id=numbers, placed_at=times).to_csv(
        folder / "orders.csv", index=False
    )
    return folder / "orders.csv"


def milliseconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - started)


def measure(folder, shape, size):
    seconds, megabytes = measured(folder, "import", written(folder, shape, size, 0, size))
    figures, stored = {"Import, microseconds an order": 1e6 * seconds / size, "Import, MB": megabytes}, size
    with open_context(Config(database=folder / "orderwatch.db")) as context:
        for count, repeats in REPEATS.items():
            times = []
            for _ in range(repeats):
                assert not import_paths(
                    context, [written(folder, shape, size, stored, count)], lambda _: None
                )
                times.append(milliseconds(score_pending, context))
                stored += count
            figures[f"Score {count:,} new"] = median(times)

        def opened(path):
            assert client.get(path).status_code == 200

        client = create_app(context).test_client()
        client.get(first_link(context))
        for name, path in {
            "Queue": "/",
            "Order": re.search(r'"(/orders/\d+)', client.get("/").text)[1],
        }.items():
            figures[f"{name} page"] = median(milliseconds(opened, path) for _ in range(15))
    return figures


def main(sizes, shapes):
    tune_interpreter()
    for shape in shapes:
        results = {}
        for size in sizes:
            with TemporaryDirectory() as name:
                results[f"{size:,}"] = measure(Path(name), shape, size)
        table = pd.DataFrame(results).rename_axis(shape)
        print(table.assign(ratio=table.iloc[:, -1] / table.iloc[:, 0]).round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300_000, 3_000_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    main(**vars(parser.parse_args()))
