"""How quickly pages and verdicts answer in a large, busy shop, and while a large file is imported.

python -m benchmarks.desk FOLDER [--orders 1000000] [--seconds 60] [--skip-import]

FOLDER keeps the database between runs. About 2% of its orders are flagged. Times are in milliseconds.
"""

import argparse
import base64
import hmac
import json
import os
import re
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from pathlib import Path
from threading import Event

import pandas as pd

from benchmarks.load import COMMAND, Client, made_up, orderwatch, service, status

SECRET = "benchmark"
SENDERS, ORDERS_A_SECOND = 20, 100
PAGES = {
    "Queue": "/",
    "Queue, page 100": "/?page=100",
    "Queue by value": "/?order=value",
    "Filter by reason": "/?reason=price",
    "Search that finds little": "/?q=buyer77777@example.com",
    "Confirmed": "/?status=confirmed",
    "New flags": "/news?after=1",
    "Overview": "/overview",
    "Lists": "/lists",
    "Rule preview": "/rules?field=total&comparison=>&value=200",
    "Sources": "/sources",
    "Status": "/status",
}


def send_orders(link, token, stop, orders, turn):
    """Send single orders at a steady rate, and return how many were stored."""
    client, started = Client(link, token), time.monotonic() + turn / ORDERS_A_SECOND
    for number, order in enumerate(orders):
        if stop.wait(started + number * SENDERS / ORDERS_A_SECOND - time.monotonic()):
            return number
        placed = {"placed_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
        assert client.send("/api/orders", json.dumps(order | placed)).status == 200
    return len(orders)


def timed(times, name, response):
    assert response.status in (200, 302), (name, response.status)
    times[name].append(response.milliseconds)
    return response


def review_one(client, times, verdict):
    """Open the first item, and decide it."""
    path = client.send("/next").getheader("Location")
    page = timed(times, "Incident" if "incidents" in path else "Order", client.send(path)).text
    item = re.search(r'name="item" value="(.*?)"', page)[1]
    timed(times, "Verdict", client.submit("/verdicts?at=0", item=item, verdict=verdict))


def while_busy(folder, link, client, seconds):
    token, stop, times = orderwatch(folder, "token", "add", time.time_ns()), Event(), defaultdict(list)
    orders = made_up(time.time_ns() // 1000, 2 * seconds * ORDERS_A_SECOND, 0).to_dict("records")
    with ThreadPoolExecutor(SENDERS) as pool:
        sent = [pool.submit(send_orders, link, token, stop, orders[n::SENDERS], n) for n in range(SENDERS)]
        started, verdicts = time.monotonic(), cycle(("confirmed", "dismissed", "dismissed"))
        try:
            while time.monotonic() < started + seconds:
                for name, path in PAGES.items():
                    timed(times, name, client.send(path))
                    time.sleep(0.05)
                review_one(client, times, next(verdicts))
        finally:
            stop.set()
    print(f"{sum(each.result() for each in sent) / (time.monotonic() - started):.0f} orders a second came in")
    return times


def while_importing(folder, link, client, orders):
    made_up(time.time_ns() // 1000, orders, time.time() - 400 * 86400).to_csv(
        folder / "more.csv", index=False
    )
    times, hooks, quiet = (
        defaultdict(list),
        Client(link),
        {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL},
    )
    with subprocess.Popen([COMMAND, "import", "more.csv"], cwd=folder, **quiet) as importing:
        for number in count(time.time_ns()):
            body = json.dumps(
                {"id": number, "created_at": pd.Timestamp.now("UTC").isoformat(), "total_price": "9"}
            )
            signature = base64.b64encode(hmac.digest(SECRET.encode(), body.encode(), "sha256"))
            timed(
                times,
                "Webhook",
                hooks.send("/webhooks/shopify", body, **{"X-Shopify-Hmac-Sha256": signature}),
            )
            review_one(client, times, "dismissed")
            time.sleep(0.3)
            if importing.poll() is not None:
                break
    assert importing.returncode == 0
    return times


def show(times):
    rows = {
        name: pd.Series(each).describe([0.5, 0.95])[["count", "50%", "95%", "max"]]
        for name, each in times.items()
    }
    print(pd.DataFrame(rows).T.round().astype(int).to_string(), flush=True)


def main(folder, orders, seconds, skip_import):
    if not (folder / "orderwatch.db").exists():
        folder.mkdir(exist_ok=True)
        (folder / "config.toml").write_text("[flags]\nfalse_alarm_rate = 0.02\n")
        made_up(0, orders, time.time()).to_csv(folder / "orders.csv", index=False)
        orderwatch(folder, "import", "orders.csv")
    print("{orders:,} orders, {open_flags:,} open flags".format(**status(folder)))
    with service(folder, env=os.environ | {"ORDERWATCH_SHOPIFY_SECRET": SECRET}) as (_, link):
        client = Client(link)
        client.sign_in(link)
        show(while_busy(folder, link, client, seconds))
        if not skip_import:
            print(f"While {orders:,} more are imported")
            show(while_importing(folder, link, client, orders))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--skip-import", action="store_true")
    main(**vars(parser.parse_args()))
