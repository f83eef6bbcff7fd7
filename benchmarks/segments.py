"""Segments, through the installed command: what is found, how stable it is, and what it costs.

python -m benchmarks.segments [FILE...]
"""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.load import Client, measured, orderwatch, service
from tests.customers import planted_shop, structureless_shop
from tests.processes import eventually


def segments(folder, orders):
    path = orders if isinstance(orders, Path) else Path(folder, "orders.csv")
    if path is not orders:
        orders.to_csv(path, index=False)
    orderwatch(folder, "import", path.resolve())
    found = json.loads(orderwatch(folder, "segments", "--json", "--output", "members.csv"))
    return found, pd.read_csv(Path(folder, "members.csv"))


def agreement(members):
    return adjusted_rand_score(members["customer_id"].str.partition("-")[0], members["segment"])


def small_shops():
    random = np.random.default_rng(9)
    shops = {name: Path(name) for name in sys.argv[1:]}
    shops |= {f"Four kinds, seed {seed}": planted_shop(2000, seed) for seed in (11, 12, 13)}
    shops |= {
        "No structure, Poisson counts": structureless_shop(random.poisson(4, 3000), 11),
        "No structure, one order each": structureless_shop(np.ones(3000, int), 12),
        "No structure, uneven spenders": structureless_shop(random.geometric(0.3, 3000), 13, 0.6),
    }
    for name, orders in shops.items():
        with TemporaryDirectory() as folder:
            found, members = segments(folder, orders)
        stability = f" Bootstrap ARI {found['stability']:.2f}." if found["segments"] else ""
        planted = f" ARI against the kinds {agreement(members):.2f}." if "kinds" in name else ""
        print(f"{name}: {found['sentence']}{stability}{planted}")


def large_shop():
    with TemporaryDirectory() as folder:
        orders = planted_shop(500_000)
        orders.to_csv(Path(folder, "orders.csv"), index=False)
        print("Importing: {:.0f} s, {:.0f} MB".format(*measured(folder, "import", "orders.csv")))
        seconds, megabytes = measured(folder, "segments")
        print(f"500,000 customers, {len(orders):,} orders: {seconds:.1f} s, {megabytes:.0f} MB")
        with service(folder) as (_, link):
            client = Client(link)
            client.sign_in(link)
            eventually(lambda: time.sleep(1) or "No patterns yet" not in client.send("/patterns").text)
            for path in ("/segments", "/patterns", "/map", "/?pattern=none", f"/orders/{len(orders)}"):
                times = [client.send(path).milliseconds for _ in range(40)]
                print(f"  {path}: {np.median(times):.0f} ms, and {np.quantile(times, 0.95):.0f} at p95")


if __name__ == "__main__":
    small_shops()
    large_shop()
