"""Write the simulated shop's orders to a folder, as its platform would: a history, then a growing file."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Event, Thread
from typing import Any

from orderwatch import fields
from orderwatch.demo.shop import TIMEZONE, Shop
from orderwatch.demo.trouble import KINDS
from orderwatch.money import to_decimal
from orderwatch.monitor.context import system_clock
from orderwatch.orders import Record
from orderwatch.times import DAY, HOUR, SECOND, to_datetime

__all__ = ["TIMEZONE", "history_with_trouble", "streaming", "write_orders"]

_COLUMNS = (
    "order_id", "placed_at", "status", "channel", "customer_id", "email", "account_created_at", "ip",
    "device_id", "card_id", "payment_method", "shipping_address", "postcode", "shipping_country",
    "billing_country", "currency", "coupon", "discount", "shipping_fee", "total", "sku", "description",
    "quantity", "unit_price", "fulfilment",
)  # fmt: skip
_HISTORY_DAYS = 42
_SHIPPED_AFTER = 2 * DAY
# Quicker than the shop's real pace, so that there is something to watch.
_SECONDS_PER_ORDER = 5
_ORDERS_PER_TROUBLE = 9


@contextmanager
def streaming(folder: Path) -> Iterator[None]:
    """Write the history, and keep adding orders until the block ends."""
    folder.mkdir()
    shop, stop = Shop(seed=7), Event()
    write_orders(folder / "orders.csv", history_with_trouble(shop, system_clock()))
    writer = Thread(target=_keep_selling, args=(shop, folder / "orders.csv", stop), daemon=True)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def history_with_trouble(shop: Shop, now: int) -> list[Record]:
    """Return some weeks of orders, with each kind of trouble in the last two days.

    The kinds that take only an order or two have also come up on several days before.
    """
    orders = list(shop.orders_between(now - _HISTORY_DAYS * DAY, now))
    for turn, kind in enumerate(KINDS):
        moment = now // SECOND * SECOND - (8 + 5 * turn) * HOUR
        orders += (latest := kind(shop, moment))
        for days in range(2, 5) if len(latest) <= 2 else ():
            orders += kind(shop, moment - days * DAY)
    orders.sort(key=lambda order: order["placed_at"])
    numbers = sorted(order["order_id"] for order in orders)
    return [_as_of(order, now) | {"order_id": number} for order, number in zip(orders, numbers, strict=True)]


def _as_of(order: Record, now: int) -> Record:
    shipped = order["status"] == "paid" and order["placed_at"] < now - _SHIPPED_AFTER
    return order | {"fulfilment": "shipped" if shipped else "unfulfilled"}


def write_orders(path: Path, orders: Iterable[Record]) -> None:
    """Append orders to a CSV file, a row for each line."""
    with path.open("a", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _COLUMNS, extrasaction="ignore")
        if file.tell() == 0:
            writer.writeheader()
        for order in orders:
            cells = _cells(order)
            writer.writerows(cells | _cells(line) for line in order["lines"])


def _cells(record: Record) -> dict[str, Any]:
    cells = dict(record)
    for name in cells.keys() & fields.TIME_FIELDS:
        cells[name] = to_datetime(cells[name], TIMEZONE).isoformat()
    for name in cells.keys() & (*fields.MONEY_FIELDS, *fields.LINE_MONEY_FIELDS):
        cells[name] = to_decimal(cells[name])
    return cells | ({"quantity": f"{cells['quantity']:g}"} if "quantity" in cells else {})


def _keep_selling(shop: Shop, path: Path, stop: Event) -> None:
    for turn in count(1):
        if stop.wait(_SECONDS_PER_ORDER):
            return
        now = system_clock() // SECOND * SECOND
        orders = [shop.ordinary_order(now)]
        if turn % _ORDERS_PER_TROUBLE == 0:
            # Nobody watches a demo for hours, so a slow attack is told as having just come to its end.
            trouble = shop.random.choice(KINDS)(shop, now)
            late = trouble[-1]["placed_at"] - now
            orders += [_earlier(order, late) for order in trouble]
        write_orders(path, (_as_of(order, now) for order in orders))


def _earlier(order: Record, by: int) -> Record:
    return order | {name: order[name] - by for name in order.keys() & fields.TIME_FIELDS}
