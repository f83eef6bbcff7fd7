"""How fast a running service takes orders over HTTP, durably, and whether scoring keeps up.

python -m benchmarks.intake FOLDER [--seconds 30] [--shapes slim full]

FOLDER keeps a database for each shape: a million slim orders, or 200,000 with every field and several lines.
Every trial runs on a copy. The client shares the machine.
"""

import argparse
import base64
import hmac
import json
import os
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.load import Client, card_orders, orderwatch, service
from orderwatch.demo.shop import Shop
from orderwatch.demo.stream import write_orders
from orderwatch.times import DAY, SECOND
from tests.payloads import as_json, shopify_order
from tests.processes import eventually

SECRET = "benchmark"
POOL = 20_000
# Orders are replayed at their shop's own pace, or every customer would be flagged for theirs.
NOW, APART = np.datetime64("2024-01-01T00:00:00"), np.timedelta64(9, "s")


def prepared(folder, shape):
    """Return a stocked database, and some orders to come as JSON: for the API, and as Shopify sends them."""
    (home := folder / shape).mkdir(parents=True, exist_ok=True)
    if shape == "slim":
        coming = card_orders(POOL, 1).to_dict("records")
        hooks = [{"customer": {"id": o["customer_id"]}, "total_price": str(o["total"])} for o in coming]
    else:
        now, shop = int(NOW.astype(int)) * SECOND, Shop(1, 9600)
        history = list(shop.orders_between(now - 21 * DAY, now))
        orders = [shop.ordinary_order(now) for _ in range(POOL)]
        coming, hooks = list(map(as_json, orders)), list(map(shopify_order, orders))
    if not (home / "orderwatch.db").exists():
        if shape == "slim":
            times = NOW - np.arange(10**6, 0, -1) * APART
            card_orders(10**6, 0).assign(placed_at=times).to_csv(home / "orders.csv", index_label="order_id")
        else:
            write_orders(home / "orders.csv", history)
        orderwatch(home, "import", "orders.csv")
    marked = [each | {"order_id": "@id", "placed_at": "@at"} for each in coming]
    hooks = [each | {"id": "@id", "created_at": "@at", "updated_at": "@at"} for each in hooks]
    return home / "orderwatch.db", list(map(json.dumps, marked)), list(map(json.dumps, hooks))


def filled(pool, numbers):
    times = (NOW + np.array(numbers) * APART).astype(str).tolist()
    pairs = zip(numbers, times, strict=True)
    return ",".join(pool[n % POOL].replace("@id", f"9{n:09}").replace("@at", at) for n, at in pairs)


class Trial:
    def __init__(self, folder, link, orders, hooks):
        self.folder, self.link, self.orders, self.hooks = folder, link, orders, hooks
        self.token, self.numbers = orderwatch(folder, "token", "add", "benchmark"), count()

    def count(self, query):
        with closing(sqlite3.connect(self.folder / "orderwatch.db")) as connection:
            return connection.execute(query).fetchone()[0]

    def pending(self):
        return self.count("SELECT count(*) FROM orders WHERE scored_version < version")

    def call(self, client, path, size):
        texts = filled(self.hooks if "webhooks" in path else self.orders, list(islice(self.numbers, size)))
        body = (f"[{texts}]" if size > 1 else texts).encode()
        signature = base64.b64encode(hmac.digest(SECRET.encode(), body, "sha256")).decode()
        response = client.send(path, body, **{"X-Shopify-Hmac-Sha256": signature})
        assert response.status == 200, response.text
        return response.milliseconds

    def send(self, path, size, clients, seconds, rate=None):
        """Return each call's milliseconds. With a `rate` of orders a second, calls keep to a timetable."""
        started, turns = time.monotonic(), count()

        def keep_sending(_):
            client, times = Client(self.link, self.token), []
            while time.monotonic() < started + seconds:
                time.sleep(max(0, started + next(turns) * size / rate - time.monotonic()) if rate else 0)
                times.append(self.call(client, path, size))
            return times

        with ThreadPoolExecutor(clients) as threads:
            return np.concatenate(list(threads.map(keep_sending, range(clients))))

    def throughput(self, name, *arguments, **options):
        before, started = self.count("SELECT max(pk) FROM orders"), time.monotonic()
        sent = len(self.send(*arguments, **options)) * arguments[1]
        ended, backlog = time.monotonic(), self.pending()
        assert self.count("SELECT max(pk) FROM orders") - before == sent
        while self.pending():
            time.sleep(0.5)
        cleared = f"{backlog:,} waited at the end, and were scored in {time.monotonic() - ended:.0f} s"
        print(f"  {name}: {sent / (ended - started):,.0f} a second; {cleared}")

    def latency(self, name, seconds):
        times = self.send("/api/orders?wait=true", 1, 1, seconds, rate=10)
        print(
            f"  {name}: {np.median(times):.0f} ms, and {np.quantile(times, 0.99):.0f} at p99 of {len(times)}"
        )


@contextmanager
def trial(database, *pools):
    with TemporaryDirectory(dir=database.parent) as name:
        shutil.copy(database, name)
        with service(name, env=os.environ | {"ORDERWATCH_SHOPIFY_SECRET": SECRET}) as (_, link):
            running = Trial(Path(name), link, *pools)
            settled = "SELECT count(*) FROM marks WHERE name = 'segments'"
            eventually(lambda: time.sleep(0.5) or running.count(settled))
            running.send("/api/orders?wait=true", 1, 1, 5, rate=10)
            yield running


def main(folder, seconds, shapes):
    for shape in shapes:
        print(f"{shape.capitalize()} orders")
        shop = prepared(folder.resolve(), shape)
        with trial(*shop) as running:
            running.latency("wait=true", seconds)
            running.throughput("Singly", "/api/orders", 1, 64, seconds)
            running.throughput("Webhooks", "/webhooks/shopify", 1, 64, seconds)
            running.throughput("At a steady 2,000", "/api/orders", 200, 4, seconds, rate=2000)
        with trial(*shop) as running:
            running.throughput("In batches of 1,000", "/api/orders", 1000, 8, seconds)
            running.send("/api/orders", 1000, 4, seconds / 3)
            running.latency(f"wait=true ahead of {running.pending():,}", seconds / 3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--shapes", nargs="+", choices=["slim", "full"], default=["slim", "full"])
    main(**vars(parser.parse_args()))
