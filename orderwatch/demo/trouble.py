"""Fraud and faults to plant in the simulated shop. Each kind returns its orders, from a moment on."""

from collections.abc import Callable
from dataclasses import replace
from statistics import median

from orderwatch.demo.shop import CATALOGUE, COFFEES, Shop, line
from orderwatch.orders import Record
from orderwatch.times import DAY, MINUTE, SECOND

Trouble = Callable[[Shop, int], list[Record]]


def quantity_slip(shop: Shop, moment: int) -> list[Record]:
    """Someone means 2 and types 222."""
    quantity = shop.random.choice((44, 100, 111, 222))
    return [shop.order(shop.stranger(moment), moment, [line(shop.random.choice(COFFEES), quantity)])]


def price_slip(shop: Shop, moment: int) -> list[Record]:
    """A product is listed at a tenth of its price, and word gets round."""
    product = shop.random.choice(
        [each for each in CATALOGUE if each.popularity >= 1 and each.price >= 200_000]
    )
    moments = _bursts(shop, moment, shop.random.randint(4, 9), 12 * MINUTE)
    return [
        shop.order(shop.stranger(at), at, [line(product, shop.random.randint(1, 2), 0.1)]) for at in moments
    ]


def double_submit(shop: Shop, moment: int) -> list[Record]:
    """The pay button is pressed twice. The first order is innocent."""
    customer = shop.stranger(moment)
    lines = shop.basket(customer)
    return [shop.order(customer, at, lines) for at in (moment, moment + shop.random.randint(1, 9) * SECOND)]


def card_testing(shop: Shop, moment: int) -> list[Record]:
    """A script tries stolen cards on the cheapest product."""
    source, cheapest = shop.stranger(moment), min(CATALOGUE, key=lambda product: product.price)
    orders = []
    for at in _bursts(shop, moment, shop.random.randint(25, 45), 20 * SECOND):
        buyer = replace(
            shop.stranger(at), ip=source.ip, account_created_at=at - 20 * SECOND, payment_method="card"
        )
        status = "failed" if shop.random.random() < 0.8 else "paid"
        orders.append(shop.order(buyer, at, [line(cheapest, 1)]) | {"status": status})
    return orders


def account_takeover(shop: Shop, moment: int) -> list[Record]:
    """A thief in a regular's account sends dear goods abroad."""

    def earlier(customer_id: str) -> list[int]:
        return [
            order["total"] for order in shop.placed.get(customer_id, ()) if order["placed_at"] < moment - DAY
        ]

    regulars = sorted(
        shop.random.sample(shop.customers, min(len(shop.customers), 60)),
        key=lambda c: len(earlier(c.customer_id)),
    )
    victim, thief = regulars[-1], shop.stranger(moment)
    theirs = {name: getattr(thief, name) for name in ("ip", "device_id", "shipping_address", "postcode")}
    abroad = "NL" if victim.shipping_country != "NL" else "DE"
    product = CATALOGUE[-2]
    quantity = max(2, round(6 * median(earlier(victim.customer_id) or [0]) / product.price))
    return [shop.order(replace(victim, shipping_country=abroad, **theirs), moment, [line(product, quantity)])]


def reshipper(shop: Shop, moment: int) -> list[Record]:
    """New customers with stolen cards all ship to one address, typed in several ways."""
    drop = shop.stranger(moment)
    orders = []
    for at in _bursts(shop, moment, shop.random.randint(6, 9), 25 * MINUTE):
        typed = shop.random.choice((str.upper, str.lower, str.title))(
            drop.shipping_address.replace("Street", shop.random.choice(("St.", "Street")))
        )
        buyer = replace(
            shop.stranger(at),
            shipping_address=typed,
            postcode=drop.postcode,
            shipping_country=drop.shipping_country,
        )
        orders.append(shop.order(buyer, at, [line(shop.random.choice(CATALOGUE[-4:]), 1)]))
    return orders


def coupon_farming(shop: Shop, moment: int) -> list[Record]:
    """One mailbox takes the welcome coupon again and again, with plus tags."""
    mailbox = shop.stranger(moment).email
    orders = []
    for tag, at in enumerate(_bursts(shop, moment, shop.random.randint(5, 8), 15 * MINUTE), 1):
        buyer = replace(shop.stranger(at), email=mailbox.replace("@", f"+{tag}@"))
        orders.append(shop.order(buyer, at, shop.basket(buyer), "WELCOME10"))
    return orders


def wrong_total(shop: Shop, moment: int) -> list[Record]:
    """The checkout charges a fraction of what the basket is worth."""
    order = shop.order(
        shop.stranger(moment), moment, [line(each, 2) for each in shop.random.sample(COFFEES, 3)]
    )
    return [order | {"total": int(round(order["total"] / shop.random.randint(3, 10), -2))}]


KINDS: tuple[Trouble, ...] = (
    quantity_slip, price_slip, double_submit, card_testing, account_takeover, reshipper, coupon_farming,
    wrong_total,
)  # fmt: skip


def _bursts(shop: Shop, moment: int, number: int, gap: int) -> list[int]:
    moments = [moment]
    while len(moments) < number:
        moments.append(moments[-1] + shop.random.randint(1, 2 * gap // SECOND) * SECOND)
    return moments
