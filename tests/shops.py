"""A simulated shop, a clock, and a database to put its orders in."""

import csv
import io
import pickle
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import count

from orderwatch.db import flags, verdicts
from orderwatch.demo.shop import TIMEZONE, Shop
from orderwatch.demo.stream import write_orders
from orderwatch.monitor.alerts.destinations import configured_destinations
from orderwatch.monitor.alerts.sending import register, send_due
from orderwatch.monitor.config import Config
from orderwatch.monitor.export import Selection, export_orders
from orderwatch.monitor.ingest import import_paths
from orderwatch.monitor.payments import attach_payments
from orderwatch.monitor.pulse import beat
from orderwatch.monitor.ranking import rank_queue
from orderwatch.monitor.review import give_verdicts
from orderwatch.monitor.scoring import score_pending
from orderwatch.monitor.status import shop_status
from orderwatch.orders import Batch
from orderwatch.scoring.model import Recipe, fit_model
from orderwatch.scoring.reasons import word_reasons
from orderwatch.scoring.score import score_orders
from orderwatch.times import DAY, HOUR, MINUTE, from_datetime

START = from_datetime(datetime(2026, 1, 5, tzinfo=UTC))
END = START + 40 * DAY
NOON = END + 12 * HOUR


class Clock:
    def __init__(self, now=END + DAY):
        self.now = now

    def __call__(self):
        return self.now


class TrainedShop:
    """Forty days of a shop, and a model fitted on them."""

    def __init__(self, seed=3, orders_per_day=80, wholesale=0.05):
        shop = Shop(seed, orders_per_day, wholesale)
        self.orders = list(shop.orders_between(START, END))
        self.history = Batch.from_records(self.orders)
        self._shop = pickle.dumps(shop)

    def reopened(self):
        return pickle.loads(self._shop)

    @cached_property
    def model(self):
        return fit_model(self.history, Recipe(TIMEZONE))

    def flags(self, orders):
        """Return the reasons, in words, of each of some later orders that is flagged."""
        scores = score_orders(Batch.from_records(orders), self.history, self.model)
        return {orders[at]["order_id"]: word_reasons(its, orders[at]) for at, its in scores.reasons.items()}


trained_shop = cache(TrainedShop)
_file_numbers = count()


@dataclass
class Desk:
    """What a test does to a database, through the same use cases as the commands."""

    context: object
    folder: object

    def configure(self, **settings):
        self.context.config = Config.model_validate(self.context.config.model_dump() | settings)

    def store(self, content, name=None):
        """Store CSV text or simulated orders, and return what that changed."""
        path = self.folder / (name or f"orders-{next(_file_numbers)}.csv")
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        else:
            write_orders(path, content)
        stored = []
        for error in import_paths(self.context, [path], stored.append):
            raise error
        return stored[0]

    def take(self, content, name=None):
        stored = self.store(content, name)
        self.tick()
        return stored

    def tick(self):
        """Do what the service does after reading."""
        attach_payments(self.context)
        score_pending(self.context)
        rank_queue(self.context)

    def alert_to(self, receiver, **settings):
        self.configure(alerts={"webhook_url": f"{receiver.url}/hook", **settings})
        self.destinations = configured_destinations(self.context.config)
        register(self.context, self.destinations)

    def send_alerts(self, after=11 * MINUTE):
        self.context.clock.now += after
        beat(self.context, self.destinations)
        for destination in self.destinations:
            send_due(self.context, destination)

    def status(self):
        return shop_status(self.context)

    def counts(self):
        status = self.status()
        return status["orders"], status["scored"], status["rejected"]

    def export(self, status="all", since=None, until=None):
        text = b"".join(export_orders(self.context, Selection(status, since, until), "csv")).decode()
        return {row["order_id"]: row for row in csv.DictReader(io.StringIO(text, newline=""))}

    def pk(self, order_id):
        with self.context.database.read() as connection:
            return verdicts.match_references(connection, [order_id])[order_id][0].pk

    def flag(self, order_id):
        pk = self.pk(order_id)
        with self.context.database.read() as connection:
            return flags.latest_flags(connection, [pk]).get(pk)

    def decide(self, order_id, verdict, kind=None, note=None):
        given = give_verdicts(self.context, {self.pk(order_id): None}, verdict, "owner", kind, note)
        rank_queue(self.context)
        return given


def ids(orders):
    return [order["order_id"] for order in orders]


def scaled(order, factor):
    lines = [
        each | {name: int(each[name] * factor) for name in ("unit_price", "line_total")}
        for each in order["lines"]
    ]
    return (
        order
        | {name: int(order[name] * factor) for name in ("total", "discount", "shipping_fee")}
        | {"lines": lines}
    )
