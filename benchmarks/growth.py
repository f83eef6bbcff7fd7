"""Does scoring a batch, or opening a page, cost more as the database grows?

python -m benchmarks.growth [--sizes 300000 3000000]

One customer and one product each have six orders in ten. Times are medians, in milliseconds.
"""

import argparse
import re
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from orderwatch.monitor.accounts import first_link
from orderwatch.monitor.config import Config
from orderwatch.monitor.context import open_context
from orderwatch.monitor.ingest import import_paths
from orderwatch.monitor.scoring import score_pending
from orderwatch.web.app import create_app

PIECE = 300_000
REPEATS = 15


def store(context, folder, first, count):
    random, numbers = np.random.default_rng(first), np.arange(first, first + count)
    customers, products = (random.integers(1, n, count) * (random.random(count) > 0.6) for n in (50_000, 500))
    table = {
        "order_id": numbers,
        "placed_at": np.datetime64("2025-01-01") + numbers * np.timedelta64(20, "s"),
        "customer_id": np.char.add("c", customers.astype(str)),
        "sku": np.char.add("p", products.astype(str)),
        "quantity": random.geometric(0.6, count),
        "unit_price": ((10 + products % 40) * random.lognormal(0, 0.2, count)).round(2),
    }
    pd.DataFrame(table).to_csv(folder / "orders.csv", index=False)
    for error in import_paths(context, [folder / "orders.csv"], lambda _: None):
        raise error


def milliseconds(work, *arguments):
    started = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - started)


def measure(context, folder, stored, client):
    def opened(path):
        assert client.get(path).status_code == 200

    figures = {}
    for size in (1, 100, 5000):
        times = []
        for _ in range(REPEATS):
            store(context, folder, stored, size)
            times.append(milliseconds(score_pending, context))
            stored += size
        figures[f"Score {size:,} new"] = median(times)
    order = re.search(r'href="(/orders/\d+)', client.get("/").text)[1]
    for name, path in {
        "Queue": "/",
        "Flagged order": order,
        "Latest order": f"/orders/{stored}",
        "Status": "/status",
    }.items():
        figures[f"{name} page"] = median(milliseconds(opened, path) for _ in range(REPEATS))
    return figures, stored


def main(sizes):
    results, stored = {}, 0
    with TemporaryDirectory() as name, open_context(Config(database=Path(name, "orders.db"))) as context:
        client = create_app(context).test_client()
        client.get(first_link(context))
        for size in sizes:
            while stored < size:
                count = min(PIECE, size - stored)
                store(context, Path(name), stored, count)
                score_pending(context)
                stored += count
            results[f"{size:,}"], stored = measure(context, Path(name), stored, client)
    table = pd.DataFrame(results)
    print(table.assign(ratio=table.iloc[:, -1] / table.iloc[:, 0]).round(2).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[300_000, 3_000_000])
    main(parser.parse_args().sizes)
