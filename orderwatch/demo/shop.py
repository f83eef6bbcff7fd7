"""The ordinary life of a made-up coffee roaster: regulars, newcomers, households, cafes and mobile IPs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import accumulate
from random import Random

from orderwatch.money import SCALE
from orderwatch.orders import Record
from orderwatch.times import DAY, HOUR, from_datetime, to_datetime

TIMEZONE = "Europe/London"


@dataclass(frozen=True)
class Product:
    """Something on sale, and how popular it is."""

    sku: str
    description: str
    price: int
    popularity: float


@dataclass(frozen=True)
class Customer:
    """Someone who orders. `appetite` scales their basket, and a cafe buys at `trade` prices."""

    customer_id: str
    email: str
    ip: str
    device_id: str
    card_id: str
    shipping_address: str
    postcode: str
    shipping_country: str
    billing_country: str
    account_created_at: int
    payment_method: str
    appetite: float
    trade: bool


def _catalogue() -> list[Product]:
    origins = (
        "House Blend", "Espresso Blend", "Colombia Huila", "Ethiopia Guji", "Brazil Cerrado", "Kenya Nyeri",
        "Guatemala Antigua", "Decaf Peru", "Rwanda Huye", "Sumatra Gayo",
    )  # fmt: skip
    goods = [
        (f"{origin} {size}", (8.5 + 0.5 * rank) * factor, popularity / (1 + rank / 2))
        for rank, origin in enumerate(origins)
        for size, factor, popularity in (("250 g", 1, 10), ("1 kg", 3, 3))
    ]
    goods += [
        ("Paper filters, 100", 5.5, 6), ("Drinking chocolate", 7, 2), ("Stoneware mug", 14, 2),
        ("Descaler", 9, 1), ("Pour-over dripper", 22, 1.5), ("French press", 32, 1),
        ("Tasting gift box", 36, 1.5), ("Scales", 45, 0.6), ("Gooseneck kettle", 69, 0.6),
        ("Hand grinder", 89, 0.7), ("Electric grinder", 189, 0.4),
    ]  # fmt: skip
    return [
        Product(f"RC-{101 + at}", name, round(price * SCALE), share)
        for at, (name, price, share) in enumerate(goods)
    ]


CATALOGUE = _catalogue()
COFFEES = CATALOGUE[:20]
_POPULARITY = list(accumulate(product.popularity for product in CATALOGUE))
_HOURS = (6, 3, 2, 1, 1, 3, 12, 35, 55, 62, 64, 66, 74, 70, 60, 56, 56, 60, 68, 80, 82, 66, 40, 16)
_WEEKDAYS = (1.15, 1.05, 1.0, 1.0, 0.9, 0.8, 1.1)
_PLACES = ("Mill", "Station", "Orchard", "Chapel", "Quarry", "Harbour", "Meadow", "Kiln", "Beacon", "Weaver")
_STREETS = [f"{name} {kind}" for name in _PLACES for kind in ("Road", "Lane", "Street")]
_WORDS = ("amber", "birch", "cedar", "dune", "fern", "heron", "larch", "maple", "otter", "pebble", "wren")
# Addresses are from the ranges kept for documentation.
_CARRIER_IPS = [f"198.51.100.{number}" for number in (14, 77, 130, 201)]


class Shop:
    """Makes ordinary orders, the same ones for the same seed. `wholesale` is the share that cafes place."""

    def __init__(self, seed: int = 0, orders_per_day: float = 300, wholesale: float = 0.03) -> None:
        self.random = Random(seed)
        self.orders_per_day = orders_per_day
        self.wholesale = wholesale
        self.customers: list[Customer] = []
        self.cafes: list[Customer] = []
        self.placed: dict[str, list[Record]] = {}
        self._last_customer, self._last_order = 1000, 100_000

    def orders_between(self, start: int, end: int) -> Iterator[Record]:
        """Yield the orders of a span of time, in time order."""
        midnight = to_datetime(start, TIMEZONE).replace(hour=0, minute=0, second=0, microsecond=0)
        for days in range((end - start) // DAY + 2):
            day = midnight + timedelta(days=days)
            expected = self.orders_per_day * _WEEKDAYS[day.weekday()] * self.random.lognormvariate(0, 0.06)
            number = max(0, round(self.random.gauss(expected, math.sqrt(expected))))
            hours = self.random.choices(range(24), _HOURS, k=number)
            for moment in sorted(
                from_datetime(day) + hour * HOUR + self.random.randrange(1, 3600) * 10**6 for hour in hours
            ):
                if start <= moment < end:
                    yield self.ordinary_order(moment)

    def ordinary_order(self, moment: int) -> Record:
        """Return an order from whoever happens to come."""
        chance = self.random.random
        customer, is_new = self._visitor(moment)
        customer = replace(customer, ip=self.random.choice(_CARRIER_IPS)) if chance() < 0.12 else customer
        if not is_new and chance() < 0.12:  # Away from home, a new phone or card, or a gift.
            field = self.random.choices(("ip", "device_id", "card_id", "shipping_address"), (6, 2, 1, 2))[0]
            customer = replace(customer, **{field: getattr(self.stranger(moment), field)})
        order = self.order(
            customer, moment, self.basket(customer), "WELCOME10" if is_new and chance() < 0.3 else None
        )
        if chance() < 0.015:
            order["status"] = "failed"
        if chance() < 0.08 and not customer.trade:  # Checked out as a guest.
            del order["customer_id"], order["account_created_at"]
        self.placed.setdefault(customer.customer_id, []).append(
            {"placed_at": moment, "total": order["total"]}
        )
        return order

    def stranger(self, moment: int) -> Customer:
        """Return someone who has never ordered."""
        self._last_customer += 1
        random, number = self.random, self._last_customer
        country = random.choices(("GB", "IE", "DE", "FR", "NL"), (90, 5, 2, 2, 1))[0]
        mailbox = f"{random.choice(_WORDS)}.{random.choice(_WORDS)}{number}"
        area = f"Z{random.choice('ABCDEFGH')}{random.randint(1, 99)}"
        return Customer(
            customer_id=f"C{number}",
            email=f"{mailbox}@example.{random.choice(('com', 'org', 'net'))}",
            ip=f"2001:db8:{random.getrandbits(16):x}:{random.getrandbits(16):x}::1",
            device_id=f"{random.getrandbits(40):010x}",
            card_id=f"fp_{random.getrandbits(40):010x}",
            shipping_address=f"{random.randint(1, 240)} {random.choice(_STREETS)}",
            postcode=f"{area} {random.randint(1, 9)}{random.choice('JLNPQR')}X",
            shipping_country=country,
            billing_country=country if random.random() < 0.985 else "GB",
            account_created_at=moment
            - random.choice((random.randint(120, 900), random.randint(3600, 6 * 10**7))) * 10**6,
            payment_method=random.choices(("card", "paypal", "apple pay"), (70, 18, 12))[0],
            appetite=random.lognormvariate(0, 0.4),
            trade=False,
        )

    def basket(self, customer: Customer) -> list[Record]:
        """Return the lines that a customer might well order."""
        random = self.random
        if customer.trade:
            products = random.sample(COFFEES[1:8:2], random.randint(1, 3))
            return [
                line(p, max(4, round(12 * customer.appetite * random.lognormvariate(0, 0.25))), 0.7)
                for p in products
            ]
        size = 1 + min(5, int(random.expovariate(1) * customer.appetite))
        products = list(dict.fromkeys(random.choices(CATALOGUE, cum_weights=_POPULARITY, k=size)))
        return [
            line(p, 1 if p.price > 40 * SCALE else random.choices((1, 2, 3, 4), (70, 21, 6, 3))[0])
            for p in products
        ]

    def order(
        self, customer: Customer, moment: int, lines: list[Record], coupon: str | None = None
    ) -> Record:
        """Return a paid order whose sums add up."""
        goods = sum(each["line_total"] for each in lines)
        discount = round(goods / 10, -2) if coupon else 0
        shipping_fee = 0 if goods >= 30 * SCALE else 35_000
        details = {name: value for name, value in vars(customer).items() if name not in ("appetite", "trade")}
        self._last_order += 1
        return {
            "order_id": str(self._last_order),
            "store": "default",
            "placed_at": moment,
            "status": "paid",
            "channel": "wholesale" if customer.trade else "web",
            **details,
            "currency": "GBP",
            "coupon": coupon,
            "discount": int(discount),
            "shipping_fee": shipping_fee,
            "total": int(goods - discount + shipping_fee),
            "lines": lines,
        }

    def _visitor(self, moment: int) -> tuple[Customer, bool]:
        random = self.random
        if random.random() < self.wholesale:
            # A cafe orders about once a week.
            if len(self.cafes) < 7 * self.wholesale * self.orders_per_day:
                self.cafes.append(replace(self.stranger(moment), trade=True, payment_method="invoice"))
                return self.cafes[-1], False
            return random.choice(self.cafes), False
        # The shop is older than its history, so its regulars turn up one by one.
        if random.random() < 0.7 and (pick := int(random.random() ** 1.5 * 16 * self.orders_per_day)) < len(
            self.customers
        ):
            return self.customers[pick], False
        customer = self.stranger(moment)
        if self.customers and random.random() < 0.03:
            home = random.choice(self.customers)
            shared = ("ip", "shipping_address", "postcode", "shipping_country", "billing_country")
            customer = replace(customer, **{name: getattr(home, name) for name in shared})
        self.customers.insert(random.randint(0, len(self.customers)), customer)
        return customer, True


def line(product: Product, quantity: int, price_factor: float = 1.0) -> Record:
    """Return an order line."""
    price = int(round(product.price * price_factor, -2))
    return {
        "sku": product.sku,
        "description": product.description,
        "quantity": float(quantity),
        "unit_price": price,
        "line_total": price * quantity,
    }
