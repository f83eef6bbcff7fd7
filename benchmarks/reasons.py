"""When one field of an ordinary order is made abnormal, does the first reason name that field?

python -m benchmarks.reasons [--seed N] [--trials N]

An order that gets no reason at all counts as a miss.
"""

import argparse
import re
from copy import deepcopy
from datetime import UTC, datetime

from orderwatch.demo.shop import TIMEZONE, Shop
from orderwatch.orders import Batch
from orderwatch.scoring.model import Recipe, fit_model
from orderwatch.scoring.reasons import word_reasons
from orderwatch.scoring.score import score_orders
from orderwatch.times import DAY, HOUR, MINUTE, SECOND, from_datetime

START = from_datetime(datetime(2026, 1, 5, tzinfo=UTC))
END = START + 60 * DAY


def scale_line(field, factor):
    def change(order, shop):
        line = order["lines"][0]
        before = line["line_total"]
        line[field] = type(line[field])(line[field] * factor)
        line["line_total"] = round(line["unit_price"] * line["quantity"])
        order["total"] += line["line_total"] - before

    return change


def setting(field, value):
    return lambda order, shop: order.update({field: value(order)})


def deep_discount(order, shop):
    extra = order["total"] * 9 // 10
    order.update(discount=order["discount"] + extra, total=order["total"] - extra)


def shared(*names):
    """Give the order an identity that eight other customers have just used."""

    def change(order, shop):
        source = shop.stranger(END)
        values = {name: getattr(source, name) for name in names}
        order.update(values)
        others = [shop.stranger(END) for _ in range(8)]
        moments = [order["placed_at"] - 20 * MINUTE * (at + 1) for at in range(8)]
        return [
            dressed(shop.order(c, at, shop.basket(c)), shop) | values
            for c, at in zip(others, moments, strict=True)
        ]

    return change


# What is changed, and the words that name it.
CHANGES = {
    "quantity": (scale_line("quantity", 60), "^Quantity"),
    "price, low": (scale_line("unit_price", 0.1), "^Price"),
    "price, high": (scale_line("unit_price", 20), "^Price"),
    "total, low": (setting("total", lambda order: order["total"] // 5), "^Total"),
    "total, high": (setting("total", lambda order: order["total"] * 20), "^Total"),
    "discount": (deep_discount, "^Discount"),
    "shipping fee": (
        lambda o, _: o.update(shipping_fee=o["shipping_fee"] + 900_000, total=o["total"] + 900_000),
        "^Shipping fee",
    ),
    "hour": (setting("placed_at", lambda order: END + DAY + 3 * HOUR + 30 * MINUTE), "hour"),
    "account age": (setting("account_created_at", lambda order: order["placed_at"] - 2 * SECOND), "^Account"),
    "shipping country": (setting("shipping_country", lambda order: "BR"), "shipping country"),
    "billing country": (setting("billing_country", lambda order: "BR"), "illing country"),
    "payment method": (setting("payment_method", lambda order: "crypto"), "payment method"),
    "extra number": (setting("extra:weight", lambda order: "90000"), "^weight"),
    "extra category": (setting("extra:browser", lambda order: "curl"), "browser"),
    "IP address": (shared("ip"), "IP address"),
    "device": (shared("device_id"), "device"),
    "card": (shared("card_id"), "this card"),
    "e-mail": (shared("email"), "e-mail"),
    "address": (shared("shipping_address", "postcode"), "shipping address"),
}


def dressed(order, shop):
    """Add two extra columns."""
    browser = shop.random.choices(("Chrome", "Safari", "Firefox", "Edge"), (55, 30, 8, 7))[0]
    return order | {
        "extra:weight": str(round(shop.random.lognormvariate(6.3, 0.5))),
        "extra:browser": browser,
    }


def main(seed, trials):
    shop = Shop(seed, 200)
    history = Batch.from_records([dressed(order, shop) for order in shop.orders_between(START, END)])
    model = fit_model(history, Recipe(TIMEZONE, {"weight": "number", "browser": "category"}))
    candidates = [dressed(order, shop) for order in shop.orders_between(END + 8 * HOUR, END + 22 * HOUR)]
    flagged = score_orders(Batch.from_records(candidates), history, model).flagged
    ordinary = [order for order, is_flagged in zip(candidates, flagged, strict=True) if not is_flagged]
    right = 0
    for name, (change, words) in CHANGES.items():
        named, raised, missed = 0, 0, ""
        for order in deepcopy(shop.random.sample(ordinary, trials)):
            others = change(order, shop) or []
            scores = score_orders(Batch.from_records([order, *others]), history, model, explain_from=0)
            first = "".join(word_reasons(scores.reasons[0], order)[:1])
            named, raised = named + bool(re.search(words, first)), raised + scores.flagged[0]
            missed = missed if re.search(words, first) else f"   for example: {first}"
        print(f"{name:<18} named first {named}/{trials}, flagged {raised}/{trials}{missed}", flush=True)
        right += named
    print(f"All fields: {right} of {trials * len(CHANGES)} ({right / trials / len(CHANGES):.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--trials", type=int, default=40)
    main(**vars(parser.parse_args()))
